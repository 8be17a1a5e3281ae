// What a loop asks of a code generator: one kernel that does the work of several passes over a tile.
#pragma once

#include <dyn/core/dtype.hpp>
#include <dyn/ir/loop_kernel.hpp>

// MemorySanitizer would take all that generated code writes for uninitialised.
#ifdef __has_feature
#if __has_feature(memory_sanitizer)
#define DYN_NO_CODEGEN
#endif
#endif

// Generated code has the bits of instantiated kernels only if those use fused multiply-add too.
#if !defined(DYN_NO_CODEGEN) && defined(__x86_64__) && __SIZEOF_POINTER__ == 8 && !defined(__CYGWIN__) && \
    defined(EIGEN_VECTORIZE_AVX2) && defined(EIGEN_VECTORIZE_FMA) && defined(__F16C__) &&                 \
    (!defined(EIGEN_VECTORIZE_AVX512) ||                                                                  \
     (defined(__AVX512DQ__) && defined(__AVX512BW__) && defined(__AVX512VL__))) &&                        \
    __has_include(<xbyak/xbyak.h>)
#define DYN_GENERATES_X86
#endif

// Generated functions follow the System V calling convention everywhere. On Windows the compiler, told so,
// moves their arguments and saves the registers that only Windows expects a function to keep.
#ifdef _WIN32
#define DYN_SYSTEM_V __attribute__((sysv_abi))
#else
#define DYN_SYSTEM_V
#endif

namespace dyn::detail {

#ifdef DYN_GENERATES_X86
inline constexpr bool has_code_generator = true;
#else
inline constexpr bool has_code_generator = false;
#endif

/// What a generated kernel computes for each element of a block of rows. It has no sizes, strides or scalars,
/// so one kernel serves all of them.
struct kernel_recipe {
  /// How the elements of an operand lie along a row.
  enum class access : std::uint8_t {
    fixed,       // one element serves the whole block
    per_row,     // one element serves each row
    contiguous,  // they follow one another
    strided,     // they lie any distance apart
    // Three consecutive operands, of 4 or 8 bytes, that are interleaved as in x0 y0 z0 x1 y1 z1.
    first_of_three,
    second_of_three,
    third_of_three,
    // A result that is folded along each row. It gets a packet of totals for each block of the row.
    partial_totals,
    // The terms of the previous result, which is a sum. They are contiguous, and are stored only for a row
    // whose sum may overflow. Such a row runs twice.
    on_demand,
    // Two consecutive results that describe a scatter into one array. Each value is added to the element at
    // its distance from the start. A negative distance is reported as a bad position.
    scatter_distance,
    scatter_value,
  };
  struct operand {
    dtype type;
    access how;

    bool moves_along_row() const { return how >= access::contiguous && how <= access::third_of_three; }
  };
  enum class action : std::uint32_t {
    map,   // `kernel` on its arguments
    fold,  // of its arguments, in order
    // The three below take a position, a size that is not 0, and a stride unless that is 1.
    distance,        // the position times the stride, or -1 if it is out of range
    gather,          // takes the array to read first
    checked_gather,  // a gather that reports a position that is out of range
  };
  struct call {
    action what;
    std::uint32_t argument_count;
    const loop_kernel* kernel = nullptr;
    const reducer* fold = nullptr;
  };
  /// A value is the number of a call, or this flag with the number of an input.
  static constexpr id input_flag = id{1} << 31;

  list<operand> operands;  // the results, and then the inputs
  list<call> calls;
  list<id> arguments;          // the values that each call takes, one call after another
  list<id> results;            // the value of each result
  list<const reducer*> folds;  // for each result that is partial totals
};

struct generated_kernel {
  /// Runs on `rows` rows of `count` elements, at least one of each. An operand's `stride` is the distance
  /// between its rows, and `element_strides` has the distance between its elements. A result may replace an
  /// input that lies exactly where it does, unless one is `on_demand`. Returns 0 unless a position was out of
  /// range.
  std::uint32_t(DYN_SYSTEM_V* run)(const kernel_operand* operands, const std::int64_t* element_strides,
                                   std::size_t count, std::size_t rows, std::byte* frame) = nullptr;
  std::size_t frame_bytes = 0;  // of scratch memory, aligned as a packet
};

/// Many threads may use one generator at once. Its kernels last as long as it does.
class kernel_generator {
 public:
  virtual ~kernel_generator() = default;
  /// Whether a recipe may call this kernel. A kernel is refused if it runs faster as it was instantiated.
  virtual bool accepts(const loop_kernel& kernel, span<const dtype> operands) = 0;
  /// Generates the kernel unless it has done so before. `run` is null if the system refuses the memory.
  /// `nodes` are the values of the graph that the loop computes, and name the kernel for a profiler.
  virtual generated_kernel kernel_for(const kernel_recipe& recipe, span<const id> nodes) = 0;
};

}  // namespace dyn::detail
