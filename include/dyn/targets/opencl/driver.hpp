// One OpenCL device behind the driver interface. It needs OpenCL 1.2.
#pragma once

#include <bit>
#include <cstdlib>
#include <dyn/targets/gpu/dialects.hpp>
#include <dyn/targets/opencl/clblast.hpp>
#include <mutex>
#include <tuple>

namespace dyn::detail::opencl {

/// Owns an OpenCL object. OpenCL keeps what queued work still uses.
template <class Handle, auto Release>
struct release_with {
  void operator()(Handle object) const {
    if (loader->process.is_same_process()) ((*loader).*Release)(object);
  }
};
template <class Handle, auto Release>
using held = std::unique_ptr<std::remove_pointer_t<Handle>, release_with<Handle, Release>>;

struct compiled_kernel final : gpu::kernel {
  held<cl_program, &api::clReleaseProgram> program;
  held<cl_kernel, &api::clReleaseKernel> function;
};

/// Makes a thread wait, as it ends, for the queues that it has used. PoCL crashes if it is still compiling a
/// kernel while the program's statics are destroyed, and the main thread's own variables are destroyed first.
class unfinished_queues {
 public:
  unfinished_queues() = default;
  unfinished_queues(const unfinished_queues&) = delete;
  unfinished_queues& operator=(const unfinished_queues&) = delete;
  ~unfinished_queues() {
    for (cl_command_queue queue : queues_) {
      if (queue != nullptr && loader->process.is_same_process()) loader->clFinish(queue);
    }
  }

  /// The queue must last until the program ends.
  void add(cl_command_queue queue) {
    *std::ranges::find_if(queues_,
                          [&](cl_command_queue known) { return known == queue || known == nullptr; }) = queue;
  }

 private:
  cl_command_queue queues_[max_devices] = {};
};

class driver final : public gpu::driver {
 public:
  explicit driver(cl_device_id device) : device_(device) {
    describe_device();
    cl_int status = CL_SUCCESS;
    context_.reset(cl().clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status));
    check(status, "create a context");
    queue_.reset(cl().clCreateCommandQueue(context_.get(), device_, 0, &status));
    check(status, "create a queue");
  }

  gpu::memory_handle allocate(std::size_t bytes) override {
    // Many implementations take no memory until a buffer is used, so this one keeps count, and uses it at
    // once.
    if (bytes > largest_buffer_ || allocated_ + bytes > all_memory_) return 0;
    cl_int status = CL_SUCCESS;
    held<cl_mem, &api::clReleaseMemObject> memory(
        cl().clCreateBuffer(context_.get(), CL_MEM_READ_WRITE, bytes, nullptr, &status));
    cl_mem buffer = memory.get();
    if (status == CL_SUCCESS) {
      status = cl().clEnqueueMigrateMemObjects(queue_.get(), 1, &buffer,
                                               CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, nullptr);
    }
    if (is_out_of_memory(status)) return 0;
    check(status, "allocate memory");
    allocated_ += bytes;
    return std::bit_cast<gpu::memory_handle>(memory.release());
  }

  void release(gpu::memory_handle memory, std::size_t bytes) noexcept override {
    const held<cl_mem, &api::clReleaseMemObject> released(std::bit_cast<cl_mem>(memory));
    allocated_ -= bytes;
  }

  /// A small upload goes from a copy, so that it need not wait for the work before it.
  void upload(gpu::memory_handle to, std::size_t byte_offset, const void* from, std::size_t bytes) override {
    const auto write = [&](const void* source, cl_bool waits, cl_event* event) {
      check(cl().clEnqueueWriteBuffer(queue_.get(), std::bit_cast<cl_mem>(to), waits, byte_offset, bytes,
                                      source, 0, nullptr, event),
            "upload");
    };
    if (staged_ + bytes > most_staged) return write(from, CL_TRUE, nullptr);
    const auto* const first = static_cast<const std::byte*>(from);
    auto copy = std::make_unique<staged_upload>(staged_, first, first + bytes);
    cl_event done = nullptr;
    write(copy->bytes.data(), CL_FALSE, &done);
    const held<cl_event, &api::clReleaseEvent> event(done);
    const auto free_copy = [](cl_event /*event*/, cl_int /*status*/, void* staged) {
      delete static_cast<staged_upload*>(staged);
    };
    if (cl().clSetEventCallback(done, CL_COMPLETE, free_copy, copy.get()) == CL_SUCCESS)
      std::ignore = copy.release();
    else
      check(cl().clWaitForEvents(1, &done), "upload");
  }

  void download(void* to, gpu::memory_handle from, std::size_t byte_offset, std::size_t bytes) override {
    check(cl().clEnqueueReadBuffer(queue_.get(), std::bit_cast<cl_mem>(from), CL_TRUE, byte_offset, bytes, to,
                                   0, nullptr, nullptr),
          "download");
  }

  void synchronize() override { check(cl().clFinish(queue_.get()), "finish its work"); }

  std::shared_ptr<const gpu::kernel> compile(const std::string& source, std::string* binary) override {
    const auto fresh = std::make_shared<compiled_kernel>();
    const char* text = source.c_str();
    cl_int status = CL_SUCCESS;
    fresh->program.reset(cl().clCreateProgramWithSource(context_.get(), 1, &text, nullptr, &status));
    check(status, "read a kernel");
    status = build(*fresh);
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      fail<device_error>({"OpenCL failed to compile a kernel for ", facts.description, ":\n",
                          query_text([&](std::size_t size, void* to, std::size_t* needed) {
                            return cl().clGetProgramBuildInfo(fresh->program.get(), device_,
                                                              CL_PROGRAM_BUILD_LOG, size, to, needed);
                          })});
    }
    check(status, "compile a kernel");
    if (binary != nullptr) *binary = binary_of(fresh->program.get());
    return fresh;
  }

  std::shared_ptr<const gpu::kernel> load(const std::string& binary) override {
    const auto fresh = std::make_shared<compiled_kernel>();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    const std::size_t size = binary.size();
    cl_int status = CL_SUCCESS;
    fresh->program.reset(
        cl().clCreateProgramWithBinary(context_.get(), 1, &device_, &size, &bytes, nullptr, &status));
    return status == CL_SUCCESS && build(*fresh) == CL_SUCCESS ? fresh : nullptr;
  }

  std::shared_ptr<const gpu::library_call> plan_product(const gpu::product_problem& problem) override {
    return clblast_product::plan(problem);
  }

  /// CLBlast has no gradients, groups or layouts for its convolution.
  std::shared_ptr<const gpu::library_call> plan_convolution(
      const gpu::convolution_problem& /*problem*/) override {
    return nullptr;
  }

  void submit(const gpu::command_list& work, std::unique_ptr<gpu::replay_state>* /*replay*/) override {
    const api& functions = cl();
    static thread_local unfinished_queues of_this_thread;
    of_this_thread.add(queue_.get());
    const std::lock_guard lock(mutex_);  // a kernel's arguments are part of the kernel
    for (const gpu::command& next : work.commands) {
      const span<const std::uint64_t> words = work.words_of(next);
      if (next.call) {
        static_cast<const clblast_product&>(*next.call).run(queue_.get(), words);
        continue;
      }
      cl_kernel function = static_cast<const compiled_kernel&>(*next.code).function.get();
      for (cl_uint k = 0; k < words.size(); ++k)
        check(functions.clSetKernelArg(function, k, sizeof words[k], &words[k]), "set a kernel's argument");
      const std::size_t group = gpu::group_size, threads = group * static_cast<std::size_t>(next.groups);
      check(functions.clEnqueueNDRangeKernel(queue_.get(), function, 1, nullptr, &threads, &group, 0, nullptr,
                                             nullptr),
            "launch a kernel");
    }
    check(functions.clFlush(queue_.get()), "start its work");
  }

 private:
  /// The most bytes that may wait in copies.
  static constexpr std::size_t most_staged = std::size_t{16} << 20;

  struct staged_upload {
    staged_upload(std::atomic<std::size_t>& count, const std::byte* first, const std::byte* last)
        : bytes(first, last), total(count) {
      total += bytes.size();
    }
    staged_upload(const staged_upload&) = delete;
    staged_upload& operator=(const staged_upload&) = delete;
    ~staged_upload() { total -= bytes.size(); }

    std::vector<std::byte> bytes;
    std::atomic<std::size_t>& total;
  };

  static const api& cl() {
    loader->process.check("OpenCL");
    return *loader;
  }

  void describe_device() {
    facts.description = device_text(device_, CL_DEVICE_NAME);
    if (device_info<std::size_t>(device_, CL_DEVICE_MAX_WORK_GROUP_SIZE) < gpu::group_size)
      fail<device_error>(
          {facts.description, " cannot run the groups of ", gpu::group_size, " threads that dyn needs"});
    // Without this option, a quotient or a square root of floats may be off by a few ulp.
    if ((device_info<cl_device_fp_config>(device_, CL_DEVICE_SINGLE_FP_CONFIG) &
         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0)
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
    facts.compiler = join({facts.description, " ", device_text(device_, CL_DEVICE_VERSION), " ",
                           device_text(device_, CL_DRIVER_VERSION), " ", options_});
    facts.dialect = join({"#define UNROLL", is_real_gpu(device_) ? " _Pragma(\"unroll\")" : "",
                          gpu::opencl_dialect, gpu::common_definitions});
    facts.most_argument_words = device_info<std::size_t>(device_, CL_DEVICE_MAX_PARAMETER_SIZE) / 8;
    facts.has_double = device_info<cl_device_fp_config>(device_, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
    largest_buffer_ = device_info<cl_ulong>(device_, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    all_memory_ = device_info<cl_ulong>(device_, CL_DEVICE_GLOBAL_MEM_SIZE);
  }

  cl_int build(compiled_kernel& fresh) const {
    cl_int status = cl().clBuildProgram(fresh.program.get(), 1, &device_, options_.c_str(), nullptr, nullptr);
    if (status == CL_SUCCESS)
      fresh.function.reset(cl().clCreateKernel(fresh.program.get(), gpu::kernel_name, &status));
    return status;
  }

  static std::string binary_of(cl_program program) {
    std::size_t size = 0;
    check(cl().clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
          "give the size of a kernel");
    std::string binary(size, '\0');
    char* to = binary.data();
    check(cl().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof to, static_cast<void*>(&to), nullptr),
          "give a compiled kernel");
    return binary;
  }

  cl_device_id device_;
  std::string options_ = "-cl-std=CL1.2 -w";
  held<cl_context, &api::clReleaseContext> context_;
  held<cl_command_queue, &api::clReleaseCommandQueue> queue_;
  std::uint64_t largest_buffer_ = 0, all_memory_ = 0;
  std::atomic<std::size_t> allocated_{0}, staged_{0};
  fork_safe_mutex mutex_;
};

}  // namespace dyn::detail::opencl
