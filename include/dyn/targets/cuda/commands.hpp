// What a command is on CUDA, a loaded kernel or a library's call, and how one is put on a stream.
#pragma once

#include <bit>
#include <dyn/targets/cuda/context.hpp>
#include <dyn/targets/gpu/driver.hpp>
#include <limits>

namespace dyn::detail::cuda {

class loaded_kernel final : public gpu::kernel {
 public:
  explicit loaded_kernel(const context& owner) : context_(owner) {}
  loaded_kernel(const loaded_kernel&) = delete;
  loaded_kernel& operator=(const loaded_kernel&) = delete;
  ~loaded_kernel() override {
    if (module_ != nullptr) context_.clean_up_when_idle([&] { loader->cuModuleUnload(module_); });
  }

  /// Takes a cubin or PTX.
  CUresult load(const std::string& binary) {
    const context::scope current(context_);
    CUmodule loaded = nullptr;
    if (const CUresult status = loader->cuModuleLoadData(&loaded, binary.c_str()); status != CUDA_SUCCESS)
      return status;
    module_ = loaded;
    return loader->cuModuleGetFunction(&function_, module_, gpu::kernel_name);
  }

  CUfunction function() const { return function_; }

 private:
  const context& context_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
};

/// A kernel's launch as the driver takes it. The words are passed as one buffer, which the driver copies.
class launch_parameters {
 public:
  launch_parameters(const gpu::command& launch, span<const std::uint64_t> words)
      : bytes_(words.size() * sizeof words[0]),
        buffer_{CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<std::uint64_t*>(words.data()),
                CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes_, CU_LAUNCH_PARAM_END} {
    if (launch.groups > std::numeric_limits<int>::max()) {
      fail<device_error>({"a kernel needs ", launch.groups,
                          " blocks of threads, which is more than CUDA can launch; work in smaller parts"});
    }
    node.func = static_cast<const loaded_kernel&>(*launch.code).function();
    node.gridDimX = static_cast<unsigned>(launch.groups);
    node.blockDimX = gpu::group_size;
    node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1;
    node.extra = buffer_;
  }
  launch_parameters(const launch_parameters&) = delete;
  launch_parameters& operator=(const launch_parameters&) = delete;

  CUDA_KERNEL_NODE_PARAMS node{};

 private:
  std::size_t bytes_;
  void* buffer_[5];
};

/// A call of cuBLASLt or cuDNN. It keeps none of the library's descriptors, so it can be destroyed at any
/// time, even after the library has shut down at exit.
class vendor_call : public gpu::library_call {
 public:
  virtual void run(span<const std::uint64_t> words, CUstream stream) const = 0;

 protected:
  /// The first element of the problem's array number `k`.
  static void* address_of(span<const std::uint64_t> words, std::size_t k, dtype type) {
    return std::bit_cast<void*>(words[2 * k] + words[2 * k + 1] * element_size(type));
  }
  static void* workspace_of(span<const std::uint64_t> words, std::size_t byte_offset = 0) {
    return std::bit_cast<void*>(words[6] + byte_offset);
  }

  /// Both libraries compute `alpha * result + beta * old`, with factors of the type that they add in.
  struct factors {
    const void *alpha, *beta;
  };
  static factors overwriting(dtype type) {
    static constexpr float floats[] = {1, 0};
    static constexpr double doubles[] = {1, 0};
    return type == dtype::float64 ? factors{&doubles[0], &doubles[1]} : factors{&floats[0], &floats[1]};
  }
};

/// The handle of cuBLASLt or cuDNN on one device, where `Call` is that library's `vendor_call`. The library
/// is loaded for the first problem. One thread at a time may use it, with the context current.
template <class Call>
class vendor_library {
 public:
  template <class Problem>
  std::shared_ptr<const gpu::library_call> plan(const Problem& problem) {
    if (handle_ == nullptr) handle_ = Call::create_handle();
    return handle_ != nullptr ? Call::plan(handle_, problem) : nullptr;
  }

  /// No call may still be queued.
  void close() {
    if (handle_ != nullptr) Call::destroy_handle(std::exchange(handle_, nullptr));
  }

 private:
  decltype(Call::create_handle()) handle_ = nullptr;
};

/// Owns a library's descriptor. The constructor takes the function that destroys it.
template <class Handle, class Status>
using library_object = std::unique_ptr<std::remove_pointer_t<Handle>, Status (*)(Handle)>;

/// The context must be current.
inline void enqueue(const gpu::command& next, span<const std::uint64_t> words, CUstream stream) {
  if (next.call) return static_cast<const vendor_call&>(*next.call).run(words, stream);
  const launch_parameters launch(next, words);
  check(loader->cuLaunchKernel(launch.node.func, launch.node.gridDimX, 1, 1, launch.node.blockDimX, 1, 1, 0,
                               stream, nullptr, launch.node.extra),
        "launch a kernel");
}

}  // namespace dyn::detail::cuda
