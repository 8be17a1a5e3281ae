// Copies host memory to the device, in such a way that the caller may change that memory at once.
#pragma once

#include <cstring>
#include <dyn/core/integers.hpp>
#include <dyn/targets/cuda/context.hpp>
#include <mutex>

namespace dyn::detail::cuda {

/// A small upload goes by way of a page-locked buffer, so that it need not wait for the work before it. The
/// buffer is filled from its start, and the stream is waited for only when it is full.
class uploader {
 public:
  static constexpr std::size_t buffer_bytes = std::size_t{16} << 20, most_staged = buffer_bytes / 4;

  explicit uploader(const context& owner) : context_(owner) {}
  uploader(const uploader&) = delete;
  uploader& operator=(const uploader&) = delete;
  ~uploader() {
    if (buffer_ != nullptr) context_.clean_up_when_idle([&] { loader->cuMemFreeHost(buffer_); });
  }

  void upload(CUdeviceptr to, const void* from, std::size_t bytes) {
    const context::scope current(context_);
    if (bytes <= most_staged && upload_staged(to, from, bytes)) return;
    check(loader->cuMemcpyHtoDAsync(to, from, bytes, context_.stream()), "upload");
    context_.wait();
  }

 private:
  static constexpr std::size_t cache_line = 64;

  /// False if the system has no page-locked memory to give.
  bool upload_staged(CUdeviceptr to, const void* from, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (buffer_ == nullptr) {
      void* locked = nullptr;
      if (loader->cuMemAllocHost(&locked, buffer_bytes) != CUDA_SUCCESS) return false;
      buffer_ = static_cast<std::byte*>(locked);
    }
    if (used_ + bytes > buffer_bytes) {
      context_.wait();
      used_ = 0;
    }
    std::memcpy(buffer_ + used_, from, bytes);
    check(loader->cuMemcpyHtoDAsync(to, buffer_ + used_, bytes, context_.stream()), "upload");
    used_ += round_up(bytes, cache_line);
    return true;
  }

  const context& context_;
  fork_safe_mutex mutex_;
  std::byte* buffer_ = nullptr;
  std::size_t used_ = 0;
};

}  // namespace dyn::detail::cuda
