// One CUDA device behind the driver interface.
#pragma once

#include <dyn/targets/cuda/cublas.hpp>
#include <dyn/targets/cuda/cudnn.hpp>
#include <dyn/targets/cuda/nvrtc.hpp>
#include <dyn/targets/cuda/replay.hpp>
#include <dyn/targets/cuda/uploader.hpp>
#include <dyn/targets/gpu/dialects.hpp>

namespace dyn::detail::cuda {

/// A driver must outlive the kernels, library calls and replay states that it makes.
class driver final : public gpu::driver {
 public:
  driver(CUdevice device, int index)
      : compiler_(name_of_device(device), architecture_of(device)), context_(device), uploader_(context_) {
    facts.description = name_of_device(device);
    facts.compiler = join({facts.description, " ", compiler_.identity()});
    facts.dialect = join({gpu::cuda_dialect, gpu::common_definitions});
    facts.most_argument_words = most_argument_bytes / sizeof(std::uint64_t);
    facts.cuda_index = index;
  }

  ~driver() override {
    context_.clean_up_when_idle([&] {
      products_.close();
      convolutions_.close();
    });
  }

  gpu::memory_handle allocate(std::size_t bytes) override {
    const context::scope current(context_);
    CUdeviceptr memory = 0;
    const CUresult status = loader->cuMemAlloc(&memory, bytes);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return 0;
    check(status, "allocate memory");
    return memory;
  }

  void release(gpu::memory_handle memory, std::size_t /*bytes*/) noexcept override {
    context_.clean_up_when_idle([&] { loader->cuMemFree(memory); });
  }

  void upload(gpu::memory_handle to, std::size_t byte_offset, const void* from, std::size_t bytes) override {
    uploader_.upload(to + byte_offset, from, bytes);
  }

  void download(void* to, gpu::memory_handle from, std::size_t byte_offset, std::size_t bytes) override {
    const context::scope current(context_);
    check(loader->cuMemcpyDtoHAsync(to, from + byte_offset, bytes, context_.stream()), "download");
    context_.wait();
  }

  void synchronize() override {
    const context::scope current(context_);
    context_.wait();
  }

  void synchronize_all() override {
    const context::scope current(context_);
    const std::lock_guard lock(mutex_);  // CUDA refuses this during a capture
    check(loader->cuCtxSynchronize(), "finish its work");
  }

  std::shared_ptr<const gpu::kernel> compile(const std::string& source, std::string* binary) override {
    loader->process.check("CUDA");
    std::string compiled = compiler_.compile(source);
    const auto fresh = std::make_shared<loaded_kernel>(context_);
    check(fresh->load(compiled), "load a kernel");
    if (binary != nullptr) *binary = std::move(compiled);
    return fresh;
  }

  std::shared_ptr<const gpu::kernel> load(const std::string& binary) override {
    const auto fresh = std::make_shared<loaded_kernel>(context_);
    return fresh->load(binary) == CUDA_SUCCESS ? fresh : nullptr;
  }

  std::shared_ptr<const gpu::library_call> plan_product(const gpu::product_problem& problem) override {
    const context::scope current(context_);
    const std::lock_guard lock(mutex_);
    return products_.plan(problem);
  }

  std::shared_ptr<const gpu::library_call> plan_convolution(
      const gpu::convolution_problem& problem) override {
    const context::scope current(context_);
    const std::lock_guard lock(mutex_);
    return convolutions_.plan(problem);
  }

  void submit(const gpu::command_list& work, std::unique_ptr<gpu::replay_state>* replay) override {
    const context::scope current(context_);
    const std::lock_guard lock(mutex_);
    if (replay != nullptr) {
      if (!*replay) *replay = std::make_unique<replayer>(context_);
      if (static_cast<replayer&>(**replay).launch(work)) return;
    }
    for (const gpu::command& next : work.commands) enqueue(next, work.words_of(next), context_.stream());
  }

 private:
  /// Every architecture takes this many bytes of arguments.
  static constexpr std::size_t most_argument_bytes = 4096;

  static std::string name_of_device(CUdevice device) {
    char name[256] = {};
    check(loader->cuDeviceGetName(name, sizeof name - 1, device), "describe a device");
    return name;
  }

  static int architecture_of(CUdevice device) {
    int major = 0, minor = 0;
    check(loader->cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
          "describe a device");
    check(loader->cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device),
          "describe a device");
    return 10 * major + minor;
  }

  compiler compiler_;
  context context_;
  uploader uploader_;
  fork_safe_mutex mutex_;  // for the libraries and the capture stream
  product_library products_;
  convolution_library convolutions_;
};

/// Throws a `device_error` that says why the device cannot be used.
inline std::unique_ptr<gpu::driver> open_driver(std::size_t index) {
  const std::size_t present = start_driver();
  if (index >= present)
    fail<device_error>({"there is no device \"cuda:", index, "\": CUDA has ", present, ", counted from 0"});
  CUdevice device = 0;
  check(loader->cuDeviceGet(&device, static_cast<int>(index)), "find a device");
  return std::make_unique<driver>(device, static_cast<int>(index));
}

}  // namespace dyn::detail::cuda
