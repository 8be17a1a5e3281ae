// Convolutions through cuDNN, where its header was found at build time and its library at run time.
#pragma once

#include <dyn/targets/cuda/commands.hpp>

#if __has_include(<cudnn.h>)
#include <cudnn.h>

#include <algorithm>
#include <array>

namespace dyn::detail::cuda {

struct cudnn_api {
  gpu::shared_library library{join({"libcudnn.so.", CUDNN_MAJOR})};
  DYN_IMPORT(cudnnCreate);
  DYN_IMPORT(cudnnDestroy);
  DYN_IMPORT(cudnnSetStream);
  DYN_IMPORT(cudnnGetErrorString);
  DYN_IMPORT(cudnnCreateTensorDescriptor);
  DYN_IMPORT(cudnnSetTensor4dDescriptorEx);
  DYN_IMPORT(cudnnDestroyTensorDescriptor);
  DYN_IMPORT(cudnnTransformTensor);
  DYN_IMPORT(cudnnCreateFilterDescriptor);
  DYN_IMPORT(cudnnSetFilter4dDescriptor);
  DYN_IMPORT(cudnnDestroyFilterDescriptor);
  DYN_IMPORT(cudnnCreateConvolutionDescriptor);
  DYN_IMPORT(cudnnSetConvolution2dDescriptor);
  DYN_IMPORT(cudnnSetConvolutionGroupCount);
  DYN_IMPORT(cudnnSetConvolutionMathType);
  DYN_IMPORT(cudnnDestroyConvolutionDescriptor);
  DYN_IMPORT(cudnnGetConvolutionForwardAlgorithm_v7);
  DYN_IMPORT(cudnnGetConvolutionForwardWorkspaceSize);
  DYN_IMPORT(cudnnConvolutionForward);
  DYN_IMPORT(cudnnGetConvolutionBackwardDataAlgorithm_v7);
  DYN_IMPORT(cudnnGetConvolutionBackwardDataWorkspaceSize);
  DYN_IMPORT(cudnnConvolutionBackwardData);
  DYN_IMPORT(cudnnGetConvolutionBackwardFilterAlgorithm_v7);
  DYN_IMPORT(cudnnGetConvolutionBackwardFilterWorkspaceSize);
  DYN_IMPORT(cudnnConvolutionBackwardFilter);
};

DYN_SHARED inline constinit immortal<cudnn_api> cudnn;

/// cuDNN's deterministic algorithms want all three arrays in one layout, and tensor cores want that to be
/// channels-last. So an array that lies otherwise, as a weight usually does, is copied through the workspace.
class cudnn_convolution final : public vendor_call {
  using unknown = gpu::convolution_problem::unknown;

 public:
  cudnn_convolution(cudnnHandle_t handle, const gpu::convolution_problem& problem)
      : handle_(handle),
        problem_(problem),
        type_(problem.input.type),
        arrays_{problem.input, problem.weight, problem.output} {
    library = "cuDNN";
  }

  /// Null if the library is missing or does not start.
  static cudnnHandle_t create_handle() {
    cudnnHandle_t made = nullptr;
    return cudnn->library.problem().empty() && cudnn->cudnnCreate(&made) == CUDNN_STATUS_SUCCESS ? made
                                                                                                 : nullptr;
  }
  static void destroy_handle(cudnnHandle_t handle) { cudnn->cudnnDestroy(handle); }

  /// Null unless cuDNN has a deterministic algorithm for these types and sizes.
  static std::shared_ptr<const cudnn_convolution> plan(cudnnHandle_t handle,
                                                       const gpu::convolution_problem& problem) {
    const auto fresh = std::make_shared<cudnn_convolution>(handle, problem);
    if (!fresh->can_be_described() || !fresh->choose_algorithm()) return nullptr;
    fresh->place_copies();
    return fresh;
  }

  void run(span<const std::uint64_t> words, CUstream stream) const override {
    check(cudnn->cudnnSetStream(handle_, stream), "take a stream");
    const std::size_t result = problem_.computes == unknown::input    ? 0
                               : problem_.computes == unknown::weight ? 1
                                                                      : 2;
    std::array<void*, 3> given{}, used{};
    for (std::size_t k = 0; k < 3; ++k) {
      given[k] = address_of(words, k, type_);
      used[k] = copy_at_[k] ? workspace_of(words, *copy_at_[k]) : given[k];
      if (copy_at_[k] && k != result) copy(channels_last(arrays_[k]), used[k], arrays_[k], given[k]);
    }
    check(convolve(used[0], used[1], used[2], workspace_of(words)), "run a convolution");
    if (copy_at_[result]) copy(arrays_[result], given[result], channels_last(arrays_[result]), used[result]);
  }

 private:
  template <class Handle>
  using held = library_object<Handle, cudnnStatus_t>;

  struct descriptors {
    held<cudnnTensorDescriptor_t> input;
    held<cudnnFilterDescriptor_t> weight;
    held<cudnnTensorDescriptor_t> output;
    held<cudnnConvolutionDescriptor_t> windows;
  };

  static constexpr std::size_t most_workspace = std::size_t{1} << 30, copy_alignment = 256;
  static constexpr std::int64_t least_alignment = 16, largest_int = std::numeric_limits<int>::max();

  static void check(cudnnStatus_t status, std::string_view doing = "describe a convolution") {
    if (status != CUDNN_STATUS_SUCCESS)
      fail<device_error>({"cuDNN failed to ", doing, " (", cudnn->cudnnGetErrorString(status), ")"});
  }

  static std::int64_t count_of(const gpu::library_array& array) {
    return array.sizes[0] * array.sizes[1] * array.sizes[2] * array.sizes[3];
  }

  static gpu::library_array channels_last(gpu::library_array array) {
    std::int64_t stride = 1;
    for (const int d : {1, 3, 2, 0}) array.strides[d] = std::exchange(stride, stride * array.sizes[d]);
    return array;
  }

  /// cuDNN counts with `int`, and takes only positive strides. It cannot add 16-bit operands into a `float`
  /// result, which is what dyn asks of those types.
  bool can_be_described() const {
    bool fits = type_ == dtype::float32 || type_ == dtype::float64;
    for (const gpu::library_array& array : arrays_) {
      std::int64_t reach = 0;
      for (std::size_t d = 0; d < 4; ++d) {
        fits = fits && (array.sizes[d] == 1 || array.strides[d] > 0);
        reach += (array.sizes[d] - 1) * array.strides[d];
      }
      fits = fits && array.type == type_ && std::max(reach, count_of(array)) < largest_int;
    }
    for (std::size_t k = 0; k < 2; ++k) {
      fits = fits && problem_.padding[k] >= 0 &&
             std::max({problem_.stride[k], problem_.dilation[k],
                       problem_.input.sizes[2 + k] + 2 * problem_.padding[k]}) < largest_int;
    }
    return fits;
  }

  /// The copies follow the algorithm's own part of the workspace.
  void place_copies() {
    workspace_bytes = algorithm_bytes_;
    for (std::size_t k = 0; k < 3; ++k) {
      gpu::library_array& array = arrays_[k];
      const gpu::library_array wanted = channels_last(array);
      for (std::size_t d = 0; d < 4; ++d) {
        if (array.sizes[d] == 1) array.strides[d] = wanted.strides[d];  // it could be anything
      }
      if (std::ranges::equal(array.strides, wanted.strides) && array.alignment >= least_alignment) continue;
      copy_at_[k] = round_up(workspace_bytes, copy_alignment);
      workspace_bytes = *copy_at_[k] + count_of(array) * element_size(type_);
    }
  }

  cudnnDataType_t cudnn_type() const {
    return type_ == dtype::float64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
  }

  /// cuDNN's default would narrow floats to TF32, which holds them exactly only once they have been rounded.
  cudnnMathType_t math_type() const {
    return type_ == dtype::float64 ? CUDNN_DEFAULT_MATH
           : problem_.rounded_to   ? CUDNN_TENSOR_OP_MATH
                                   : CUDNN_FMA_MATH;
  }

  template <class Handle>
  static held<Handle> make(cudnnStatus_t (*create)(Handle*), cudnnStatus_t (*destroy)(Handle)) {
    Handle made = nullptr;
    check(create(&made));
    return {made, destroy};
  }

  held<cudnnTensorDescriptor_t> describe(const gpu::library_array& array) const {
    auto made = make(cudnn->cudnnCreateTensorDescriptor, cudnn->cudnnDestroyTensorDescriptor);
    const std::int64_t *const sizes = array.sizes, *const strides = array.strides;
    check(cudnn->cudnnSetTensor4dDescriptorEx(made.get(), cudnn_type(), sizes[0], sizes[1], sizes[2],
                                              sizes[3], strides[0], strides[1], strides[2], strides[3]));
    return made;
  }

  descriptors describe_all() const {
    descriptors all{describe(channels_last(problem_.input)),
                    make(cudnn->cudnnCreateFilterDescriptor, cudnn->cudnnDestroyFilterDescriptor),
                    describe(channels_last(problem_.output)),
                    make(cudnn->cudnnCreateConvolutionDescriptor, cudnn->cudnnDestroyConvolutionDescriptor)};
    const std::int64_t* const sizes = problem_.weight.sizes;
    check(cudnn->cudnnSetFilter4dDescriptor(all.weight.get(), cudnn_type(), CUDNN_TENSOR_NHWC, sizes[0],
                                            sizes[1], sizes[2], sizes[3]));
    check(cudnn->cudnnSetConvolution2dDescriptor(
        all.windows.get(), problem_.padding[0], problem_.padding[1], problem_.stride[0], problem_.stride[1],
        problem_.dilation[0], problem_.dilation[1], CUDNN_CROSS_CORRELATION, cudnn_type()));
    check(cudnn->cudnnSetConvolutionGroupCount(all.windows.get(), problem_.groups));
    check(cudnn->cudnnSetConvolutionMathType(all.windows.get(), math_type()));
    return all;
  }

  bool choose_algorithm() {
    const descriptors all = describe_all();
    const auto x = all.input.get(), y = all.output.get();
    const auto w = all.weight.get();
    if (problem_.computes == unknown::output) {
      return choose<cudnnConvolutionFwdAlgoPerf_t>(cudnn->cudnnGetConvolutionForwardAlgorithm_v7,
                                                   cudnn->cudnnGetConvolutionForwardWorkspaceSize, x, w,
                                                   all.windows.get(), y);
    }
    if (problem_.computes == unknown::input) {
      return choose<cudnnConvolutionBwdDataAlgoPerf_t>(cudnn->cudnnGetConvolutionBackwardDataAlgorithm_v7,
                                                       cudnn->cudnnGetConvolutionBackwardDataWorkspaceSize, w,
                                                       y, all.windows.get(), x);
    }
    return choose<cudnnConvolutionBwdFilterAlgoPerf_t>(cudnn->cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                                                       cudnn->cudnnGetConvolutionBackwardFilterWorkspaceSize,
                                                       x, y, all.windows.get(), w);
  }

  /// Takes the first algorithm that suits in cuDNN's ranking. That times nothing, so every run chooses alike.
  template <class Candidate, class Rank, class Measure, class... Descriptors>
  bool choose(Rank rank, Measure measure_workspace, Descriptors... described) {
    std::array<Candidate, 16> ranked{};
    int count = 0;
    if (rank(handle_, described..., static_cast<int>(ranked.size()), &count, ranked.data()) !=
        CUDNN_STATUS_SUCCESS)
      return false;
    for (int k = 0; k < count; ++k) {
      const Candidate& next = ranked[k];
      const bool needs_other_math =
          next.mathType == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION ||
          (next.mathType == CUDNN_TENSOR_OP_MATH && math_type() != CUDNN_TENSOR_OP_MATH);
      if (next.status != CUDNN_STATUS_SUCCESS || next.determinism != CUDNN_DETERMINISTIC ||
          needs_other_math ||
          measure_workspace(handle_, described..., next.algo, &algorithm_bytes_) != CUDNN_STATUS_SUCCESS ||
          algorithm_bytes_ > most_workspace)
        continue;
      algorithm_ = next.algo;
      return true;
    }
    return false;
  }

  void copy(const gpu::library_array& to, void* to_address, const gpu::library_array& from,
            const void* from_address) const {
    const auto [alpha, beta] = overwriting(type_);
    check(cudnn->cudnnTransformTensor(handle_, alpha, describe(from).get(), from_address, beta,
                                      describe(to).get(), to_address),
          "change the layout of an array");
  }

  cudnnStatus_t convolve(void* x, void* w, void* y, void* workspace) const {
    const auto [alpha, beta] = overwriting(type_);
    const auto [input, weight, output, windows] = describe_all();
    if (problem_.computes == unknown::output) {
      return cudnn->cudnnConvolutionForward(handle_, alpha, input.get(), x, weight.get(), w, windows.get(),
                                            static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_), workspace,
                                            algorithm_bytes_, beta, output.get(), y);
    }
    if (problem_.computes == unknown::input) {
      return cudnn->cudnnConvolutionBackwardData(handle_, alpha, weight.get(), w, output.get(), y,
                                                 windows.get(),
                                                 static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm_),
                                                 workspace, algorithm_bytes_, beta, input.get(), x);
    }
    return cudnn->cudnnConvolutionBackwardFilter(handle_, alpha, input.get(), x, output.get(), y,
                                                 windows.get(),
                                                 static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm_),
                                                 workspace, algorithm_bytes_, beta, weight.get(), w);
  }

  cudnnHandle_t handle_;
  gpu::convolution_problem problem_;
  dtype type_;
  std::array<gpu::library_array, 3> arrays_;           // the input, the weight and the output
  std::array<std::optional<std::size_t>, 3> copy_at_;  // where each has its copy in the workspace
  int algorithm_ = 0;
  std::size_t algorithm_bytes_ = 0;
};

using convolution_library = vendor_library<cudnn_convolution>;

}  // namespace dyn::detail::cuda

#else

namespace dyn::detail::cuda {

/// Without cuDNN's header, every convolution is a generated kernel.
struct convolution_library {
  std::shared_ptr<const gpu::library_call> plan(const gpu::convolution_problem& /*problem*/) {
    return nullptr;
  }
  void close() {}
};

}  // namespace dyn::detail::cuda

#endif
