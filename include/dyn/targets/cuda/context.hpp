// A device's primary context, which the user's own CUDA code shares, and dyn's stream in it.
#pragma once

#include <dyn/targets/cuda/api.hpp>

namespace dyn::detail::cuda {

class context {
 public:
  /// Makes the context current on this thread while it lives, and then puts the user's back.
  class scope {
   public:
    [[nodiscard]] explicit scope(const context& entered) {
      loader->process.check("CUDA");
      check(loader->cuCtxPushCurrent(entered.primary_), "enter its context");
    }
    scope(const scope&) = delete;
    scope& operator=(const scope&) = delete;
    ~scope() { leave(); }
  };

  explicit context(CUdevice device) : device_(device) {
    check(loader->cuDevicePrimaryCtxRetain(&primary_, device), "create its context");
    try {
      const scope current(*this);
      // With this flag, work on CUDA's default stream and work on this one wait for each other.
      check(loader->cuStreamCreate(&stream_, CU_STREAM_DEFAULT), "create a stream");
      check(loader->cuStreamCreate(&capture_stream_, CU_STREAM_NON_BLOCKING), "create a stream");
    } catch (...) {
      close();
      throw;
    }
  }
  context(const context&) = delete;
  context& operator=(const context&) = delete;
  ~context() { close(); }

  /// All of dyn's work runs on this stream.
  CUstream stream() const { return stream_; }
  /// Nothing runs on this one. Library calls are captured from it, while other threads go on using `stream`.
  CUstream capture_stream() const { return capture_stream_; }

  /// The context must be current.
  void wait() const { check(loader->cuStreamSynchronize(stream_), "finish its work"); }

  /// For destructors: calls `release` with the context current. It does nothing in a forked child, or once
  /// the driver has shut down at exit.
  template <class Release>
  void clean_up(Release release) const noexcept {
    if (!loader->process.is_same_process() || loader->cuCtxPushCurrent(primary_) != CUDA_SUCCESS) return;
    release();
    leave();
  }

  /// Waits for dyn's stream and then cleans up, for something that queued work may still use. CUDA does not
  /// promise to wait for that work.
  template <class Release>
  void clean_up_when_idle(Release release) const noexcept {
    clean_up([&] {
      loader->cuStreamSynchronize(stream_);  // a kernel's failure is reported again by the next call
      release();
    });
  }

 private:
  static void leave() {
    CUcontext left = nullptr;
    loader->cuCtxPopCurrent(&left);
  }

  void close() const noexcept {
    clean_up([&] {
      for (CUstream each : {stream_, capture_stream_}) {
        if (each != nullptr) loader->cuStreamDestroy(each);
      }
    });
    if (loader->process.is_same_process()) loader->cuDevicePrimaryCtxRelease(device_);
  }

  CUdevice device_;
  CUcontext primary_ = nullptr;
  CUstream stream_ = nullptr, capture_stream_ = nullptr;
};

}  // namespace dyn::detail::cuda
