// The double's cuDNN, which convolves on the host just as its descriptors say.
#if __has_include(<cudnn.h>)
#include <cudnn.h>

#include <array>
#include <cstring>

#include "machine.hpp"

struct cudnnContext {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
};

struct cudnnTensorStruct {
  using index = std::array<std::int64_t, 4>;

  std::size_t element() const { return type == CUDNN_DATA_DOUBLE ? 8 : 4; }
  std::size_t byte_at(const index& at) const {
    return (at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3]) * element();
  }
  std::size_t bytes() const {
    return byte_at({sizes[0] - 1, sizes[1] - 1, sizes[2] - 1, sizes[3] - 1}) + element();
  }
  index channels_last() const { return {sizes[1] * sizes[2] * sizes[3], 1, sizes[1] * sizes[3], sizes[1]}; }

  template <class Visit>
  void for_each(Visit visit) const {
    for (std::int64_t k = 0; k < sizes[0] * sizes[1] * sizes[2] * sizes[3]; ++k)
      visit(index{k / sizes[3] / sizes[2] / sizes[1], k / sizes[3] / sizes[2] % sizes[1],
                  k / sizes[3] % sizes[2], k % sizes[3]});
  }

  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  index sizes{}, strides{};
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  std::array<int, 2> padding{}, stride{}, dilation{};
  int groups = 1;
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace fake {

namespace {

using position = cudnnTensorStruct::index;

constexpr std::size_t convolution_workspace = 1000;
/// The one algorithm that is deterministic and narrows nothing. It has this number in all three directions.
constexpr int sound_algorithm = 1;

template <class Body>
cudnnStatus_t cudnn_call(const char* function, Body body) {
  return library_call(function, CUDNN_STATUS_BAD_PARAM, body);
}

double read_number(cudnnDataType_t type, const void* at) {
  return type == CUDNN_DATA_DOUBLE ? *static_cast<const double*>(at) : *static_cast<const float*>(at);
}

/// An array in the host's copy of device memory.
struct placed {
  placed(const cudnnTensorStruct& described, const void* address, work& user)
      : layout(described), data(reach(address, described.bytes(), user)) {}

  double get(const position& at) const { return read_number(layout.type, data + layout.byte_at(at)); }
  void set(const position& at, double value) const {
    const auto narrow = static_cast<float>(value);
    std::memcpy(data + layout.byte_at(at), layout.element() == 8 ? static_cast<const void*>(&value) : &narrow,
                layout.element());
  }

  cudnnTensorStruct layout;
  std::byte* data;
};

void require_overwrite(cudnnHandle_t handle, cudnnDataType_t type, const void* alpha, const void* beta) {
  require(use(handle).context == current_context(), "the handle is another context's");
  require(read_number(type, alpha) == 1 && read_number(type, beta) == 0, "the factors are not 1 and 0");
}

void require_match(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
                   cudnnConvolutionDescriptor_t c) {
  require(use(x).type == use(c).type && use(w).type == c->type && use(y).type == c->type, "the types differ");
  bool fits =
      x->sizes[0] == y->sizes[0] && x->sizes[1] == w->sizes[1] * c->groups && y->sizes[1] == w->sizes[0];
  for (int k = 0; k < 2; ++k) {
    const std::int64_t window = (w->sizes[2 + k] - 1) * c->dilation[k] + 1;
    fits = fits && y->sizes[2 + k] == (x->sizes[2 + k] + 2 * c->padding[k] - window) / c->stride[k] + 1;
  }
  require(fits, "the sizes do not match");
  require(x->strides == x->channels_last() && y->strides == y->channels_last() &&
              w->strides == w->channels_last(),
          "the arrays are not all channels-last");
}

/// Lists the algorithms with the unacceptable ones first, so that dyn has to skip them.
template <class Candidate>
void rank(int room, int* count, Candidate* ranked) {
  const auto candidate = [](int number, cudnnStatus_t status, cudnnDeterminism_t order,
                            cudnnMathType_t math) {
    return Candidate{
        static_cast<decltype(Candidate::algo)>(number), status, 0, convolution_workspace, order, math, {}};
  };
  const Candidate all[] = {
      candidate(0, CUDNN_STATUS_SUCCESS, CUDNN_NON_DETERMINISTIC, CUDNN_DEFAULT_MATH),
      candidate(2, CUDNN_STATUS_SUCCESS, CUDNN_DETERMINISTIC, CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION),
      candidate(3, CUDNN_STATUS_NOT_SUPPORTED, CUDNN_DETERMINISTIC, CUDNN_DEFAULT_MATH),
      candidate(sound_algorithm, CUDNN_STATUS_SUCCESS, CUDNN_DETERMINISTIC, CUDNN_DEFAULT_MATH)};
  for (*count = 0; *count < room && *count < std::ssize(all); ++*count) ranked[*count] = all[*count];
}

/// `arrays` are the input, the weight and the output, and the one at `unknown` is found from the others.
void add_terms(const std::array<placed, 3>& arrays, std::size_t unknown, const cudnnConvolutionStruct& c) {
  const position &x = arrays[0].layout.sizes, &w = arrays[1].layout.sizes;
  arrays[unknown].layout.for_each([&](const position& at) { arrays[unknown].set(at, 0); });
  cudnnTensorStruct window;
  window.sizes = {1, w[1], w[2], w[3]};
  arrays[2].layout.for_each([&](const position& out) {
    window.for_each([&](const position& tap) {
      const position in{out[0], out[1] / (w[0] / c.groups) * w[1] + tap[1],
                        out[2] * c.stride[0] + tap[2] * c.dilation[0] - c.padding[0],
                        out[3] * c.stride[1] + tap[3] * c.dilation[1] - c.padding[1]};
      if (in[2] < 0 || in[2] >= x[2] || in[3] < 0 || in[3] >= x[3]) return;
      const position at[] = {in, {out[1], tap[1], tap[2], tap[3]}, out};
      const std::size_t a = (unknown + 1) % 3, b = (unknown + 2) % 3;
      arrays[unknown].set(at[unknown],
                          arrays[unknown].get(at[unknown]) + arrays[a].get(at[a]) * arrays[b].get(at[b]));
    });
  });
}

struct convolution_call {
  cudnnHandle_t handle;
  const void *alpha, *beta;
  cudnnConvolutionDescriptor_t windows;
  int algorithm;
  void* workspace;
  std::size_t workspace_bytes;

  void enqueue_for(std::size_t unknown, cudnnTensorDescriptor_t x_layout, const void* x,
                   cudnnFilterDescriptor_t w_layout, const void* w, cudnnTensorDescriptor_t y_layout,
                   const void* y) const {
    require_match(x_layout, w_layout, y_layout, windows);
    require_overwrite(handle, windows->type, alpha, beta);
    require(algorithm == sound_algorithm,
            "the algorithm is unsupported, not deterministic, or converts to half");
    require(workspace_bytes >= convolution_workspace, "the workspace is too small");
    for (const void* each : {x, w, y})
      require(reinterpret_cast<std::uintptr_t>(each) % 16 == 0, "an array is misaligned");
    seen.may_have_narrowed = windows->type == CUDNN_DATA_FLOAT && windows->math != CUDNN_FMA_MATH;
    work next{{handle}, {}};
    const std::array arrays{placed(*x_layout, x, next), placed(*w_layout, w, next),
                            placed(*y_layout, y, next)};
    next.run = [arrays, unknown, c = *windows, scratch = reach(workspace, workspace_bytes, next)] {
      std::memset(scratch, 0xff, convolution_workspace);
      add_terms(arrays, unknown, c);
    };
    enqueue(handle->stream, next);
  }
};

}  // namespace

extern "C" {

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "CUDNN_STATUS_OF_THE_DOUBLE"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return cudnn_call(__func__, [&] { *handle = make<cudnnContext>({current_context()}); });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return cudnn_call(__func__, [&] { destroy(handle); });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return cudnn_call(__func__, [&] { use(handle).stream = &use(stream); });
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* made) {
  return cudnn_call(__func__, [&] { *made = make<cudnnTensorStruct>(); });
}

cudnnStatus_t cudnnSetTensor4dDescriptorEx(cudnnTensorDescriptor_t x, cudnnDataType_t type, int n, int c,
                                           int h, int w, int n_stride, int c_stride, int h_stride,
                                           int w_stride) {
  return cudnn_call(__func__, [&] {
    for (const int each : {n, c, h, w, n_stride, c_stride, h_stride, w_stride})
      require(each > 0, "a size or a stride is not positive");
    use(x) = {type, {n, c, h, w}, {n_stride, c_stride, h_stride, w_stride}};
  });
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t x) {
  return cudnn_call(__func__, [&] { destroy(x); });
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* made) {
  return cudnn_call(__func__, [&] { *made = make<cudnnFilterStruct>(); });
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return cudnn_call(__func__, [&] {
    use(filter) = {{type, {k, c, h, w}, {c * h * w, h * w, w, 1}}};
    if (format == CUDNN_TENSOR_NHWC) filter->strides = filter->channels_last();
  });
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) {
  return cudnn_call(__func__, [&] { destroy(filter); });
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* made) {
  return cudnn_call(__func__, [&] { *made = make<cudnnConvolutionStruct>(); });
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t c, int pad_h, int pad_w,
                                              int stride_h, int stride_w, int dilation_h, int dilation_w,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t type) {
  return cudnn_call(__func__, [&] {
    require(mode == CUDNN_CROSS_CORRELATION, "the weight would be flipped");
    use(c) = {{pad_h, pad_w}, {stride_h, stride_w}, {dilation_h, dilation_w}, c->groups, type, c->math};
  });
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t c, int groups) {
  return cudnn_call(__func__, [&] { use(c).groups = groups; });
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t c, cudnnMathType_t math) {
  return cudnn_call(__func__, [&] {
    require(math != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, "floats would overflow as halves");
    use(c).math = math;
  });
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t c) {
  return cudnn_call(__func__, [&] { destroy(c); });
}

cudnnStatus_t cudnnTransformTensor(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_layout,
                                   const void* x, const void* beta, cudnnTensorDescriptor_t y_layout,
                                   void* y) {
  return cudnn_call(__func__, [&] {
    require(use(x_layout).sizes == use(y_layout).sizes && x_layout->type == y_layout->type,
            "the arrays differ");
    require_overwrite(handle, x_layout->type, alpha, beta);
    work next{{handle}, {}};
    next.run = [from = placed(*x_layout, x, next), to = placed(*y_layout, y, next)] {
      to.layout.for_each([&](const position& at) { to.set(at, from.get(at)); });
    };
    enqueue(handle->stream, next);
  });
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x,
                                                     cudnnFilterDescriptor_t w,
                                                     cudnnConvolutionDescriptor_t c,
                                                     cudnnTensorDescriptor_t y, int room, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* ranked) {
  return cudnn_call(__func__, [&] {
    require_match(x, w, y, c);
    rank(room, count, ranked);
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t w,
                                                          cudnnTensorDescriptor_t y,
                                                          cudnnConvolutionDescriptor_t c,
                                                          cudnnTensorDescriptor_t x, int room, int* count,
                                                          cudnnConvolutionBwdDataAlgoPerf_t* ranked) {
  return cudnn_call(__func__, [&] {
    require_match(x, w, y, c);
    rank(room, count, ranked);
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(cudnnHandle_t /*handle*/,
                                                            cudnnTensorDescriptor_t x,
                                                            cudnnTensorDescriptor_t y,
                                                            cudnnConvolutionDescriptor_t c,
                                                            cudnnFilterDescriptor_t w, int room, int* count,
                                                            cudnnConvolutionBwdFilterAlgoPerf_t* ranked) {
  return cudnn_call(__func__, [&] {
    require_match(x, w, y, c);
    rank(room, count, ranked);
  });
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t w,
                                                      cudnnConvolutionDescriptor_t c,
                                                      cudnnTensorDescriptor_t y,
                                                      cudnnConvolutionFwdAlgo_t /*algorithm*/,
                                                      std::size_t* bytes) {
  *bytes = convolution_workspace;
  return cudnn_call(__func__, [&] { require_match(x, w, y, c); });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t c, cudnnTensorDescriptor_t x, cudnnConvolutionBwdDataAlgo_t /*algorithm*/,
    std::size_t* bytes) {
  *bytes = convolution_workspace;
  return cudnn_call(__func__, [&] { require_match(x, w, y, c); });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t c, cudnnFilterDescriptor_t w, cudnnConvolutionBwdFilterAlgo_t /*algorithm*/,
    std::size_t* bytes) {
  *bytes = convolution_workspace;
  return cudnn_call(__func__, [&] { require_match(x, w, y, c); });
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x_layout, const void* x,
                                      cudnnFilterDescriptor_t w_layout, const void* w,
                                      cudnnConvolutionDescriptor_t c, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, std::size_t bytes, const void* beta,
                                      cudnnTensorDescriptor_t y_layout, void* y) {
  const convolution_call call{handle, alpha, beta, c, algorithm, workspace, bytes};
  return cudnn_call(__func__, [&] { call.enqueue_for(2, x_layout, x, w_layout, w, y_layout, y); });
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t w_layout, const void* w,
                                           cudnnTensorDescriptor_t y_layout, const void* y,
                                           cudnnConvolutionDescriptor_t c,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           std::size_t bytes, const void* beta,
                                           cudnnTensorDescriptor_t x_layout, void* x) {
  const convolution_call call{handle, alpha, beta, c, algorithm, workspace, bytes};
  return cudnn_call(__func__, [&] { call.enqueue_for(0, x_layout, x, w_layout, w, y_layout, y); });
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                             cudnnTensorDescriptor_t x_layout, const void* x,
                                             cudnnTensorDescriptor_t y_layout, const void* y,
                                             cudnnConvolutionDescriptor_t c,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace,
                                             std::size_t bytes, const void* beta,
                                             cudnnFilterDescriptor_t w_layout, void* w) {
  const convolution_call call{handle, alpha, beta, c, algorithm, workspace, bytes};
  return cudnn_call(__func__, [&] { call.enqueue_for(1, x_layout, x, w_layout, w, y_layout, y); });
}

}  // extern "C"

}  // namespace fake

#endif
