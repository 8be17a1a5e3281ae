// The thin layer that differs between CUDA and OpenCL: memory, compiling, launching, and vendors' libraries.
//
// Everything above it is shared. A driver has one queue, whose work is asynchronous and runs in order. Many
// threads may call it at once, and each failure is a `device_error`.
#pragma once

#include <cstdint>
#include <dyn/core/containers.hpp>
#include <dyn/core/dtype.hpp>
#include <memory>
#include <optional>
#include <string>

namespace dyn::detail::gpu {

/// An allocation: a `CUdeviceptr` or a `cl_mem`. Places within it are given as separate offsets.
using memory_handle = std::uint64_t;

/// A `memory_handle` is aligned to this many bytes.
inline constexpr std::uint64_t memory_alignment = 256;

/// Every kernel runs in groups of this many threads.
inline constexpr std::int64_t group_size = 256;

/// The one function in each generated source.
inline constexpr const char* kernel_name = "dyn_kernel";

struct device_facts {
  std::string description;
  /// All that a compiled kernel depends on besides its source: the device, the compiler and its options.
  std::string compiler;
  /// The definitions that each source starts with. See dialects.hpp.
  std::string dialect;
  /// Each argument of a kernel is one 8-byte word.
  std::size_t most_argument_words = 128;
  bool has_double = true;
  /// CUDA's number for the device, or -1. On CUDA a `memory_handle` is an address, which other libraries can
  /// use.
  int cuda_index = -1;
};

/// A compiled kernel, which is unloaded when it is destroyed. Launches that are still queued must survive
/// that.
struct kernel {
  virtual ~kernel() = default;
};

/// How a library sees an array: its strides count elements.
struct library_array {
  dtype type = dtype::float32;
  std::int64_t sizes[4] = {1, 1, 1, 1};
  std::int64_t strides[4] = {};
  /// The bytes that its first element's address is a multiple of: a power of two, up to 256.
  std::int64_t alignment = 1;
};

/// A batch of matrices as BLAS describes one.
struct blas_layout {
  bool is_row_major;
  std::int64_t pitch;  // from one row to the next, or one column to the next
};

/// Nothing if the rows and the columns both have gaps, overlap or run backwards.
inline std::optional<blas_layout> blas_layout_of(const library_array& array) {
  for (const bool is_row_major : {true, false}) {
    const std::size_t inner = is_row_major ? 2 : 1, outer = 3 - inner;
    const std::int64_t pitch = array.sizes[outer] == 1 ? array.sizes[inner] : array.strides[outer];
    if ((array.sizes[inner] == 1 || array.strides[inner] == 1) && pitch >= array.sizes[inner] &&
        array.strides[0] >= 0)
      return blas_layout{is_row_major, pitch};
  }
  return std::nullopt;
}

/// `result = a b` for each of a batch. Each array has the sizes [batch, rows, columns], and none is empty.
struct product_problem {
  library_array a, b, result;
  /// Under autocast, the narrow type that the `float` operands have been rounded to. Otherwise a product of
  /// floats must use their full precision.
  std::optional<dtype> rounded_to;
};

/// One of the three arrays of a convolution, from the other two. The images are [batch, channels, height,
/// width], and the weight is [out_channels, in_channels / groups, height, width]. None is empty.
struct convolution_problem {
  enum class unknown : std::uint8_t { output, input, weight };
  unknown computes = unknown::output;
  library_array input, weight, output;
  std::int64_t stride[2] = {1, 1}, padding[2] = {}, dilation[2] = {1, 1}, groups = 1;
  std::optional<dtype> rounded_to;  // as for a product
};

/// A library's way to solve one problem, which gives the same bits on every run. Calls that are still queued
/// must survive its destruction.
struct library_call {
  virtual ~library_call() = default;
  std::string_view library;  // its name, for `explain`
  std::size_t workspace_bytes = 0;
};

/// The launch of a kernel, or else a library call. The words of a library call are a `memory_handle` and an
/// offset in elements for each array, in the order that its problem lists them, and then the workspace's
/// handle.
struct command {
  std::shared_ptr<const kernel> code;
  std::shared_ptr<const library_call> call;
  std::int64_t groups = 0;
  id first_word = 0, word_count = 0;
};

/// Some commands, and the list that holds their words.
struct command_list {
  span<const command> commands;
  span<const std::uint64_t> words;

  span<const std::uint64_t> words_of(const command& each) const {
    return words.subspan(each.first_word, each.word_count);
  }
};

/// What a driver keeps so that it can submit much the same commands again at less cost.
struct replay_state {
  virtual ~replay_state() = default;
};

class driver {
 public:
  virtual ~driver() = default;

  /// Gives 0 if the device has no room.
  virtual memory_handle allocate(std::size_t bytes) = 0;
  /// Queued work may still use the memory, and must survive this.
  virtual void release(memory_handle memory, std::size_t bytes) noexcept = 0;
  /// The caller may change or free the host memory as soon as this returns.
  virtual void upload(memory_handle to, std::size_t byte_offset, const void* from, std::size_t bytes) = 0;
  /// Waits for the copy, and so for all the work before it.
  virtual void download(void* to, memory_handle from, std::size_t byte_offset, std::size_t bytes) = 0;
  virtual void synchronize() = 0;
  /// Also waits for other libraries' work on the device, if they can share its memory.
  virtual void synchronize_all() { synchronize(); }

  /// If `binary` is not null, it receives what `load` needs. The error for a bad source has the compiler's
  /// log.
  virtual std::shared_ptr<const kernel> compile(const std::string& source, std::string* binary) = 0;
  /// Gives null if the device refuses the binary.
  virtual std::shared_ptr<const kernel> load(const std::string& binary) = 0;

  /// These give null if the library is absent, or cannot solve the problem.
  virtual std::shared_ptr<const library_call> plan_product(const product_problem& problem) = 0;
  virtual std::shared_ptr<const library_call> plan_convolution(const convolution_problem& problem) = 0;

  /// Queues the commands. Under `reduce_overhead`, `replay` is the caller's own place for this part of its
  /// plan; otherwise it is null.
  virtual void submit(const command_list& work, std::unique_ptr<replay_state>* replay) = 0;

  device_facts facts;
};

}  // namespace dyn::detail::gpu
