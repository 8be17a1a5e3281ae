// The type-erased kernels that the tile loop calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <dyn/core/containers.hpp>

namespace dyn::detail {

/// The most operands of one kernel. A statement with more runs op by op.
inline constexpr std::size_t max_kernel_operands = 32;

inline constexpr std::size_t repeated_packets = 4;

/// A run of elements, `stride` bytes apart. That is their size, or else 0 to repeat one element, which must
/// then fill `repeated_packets` packets.
struct kernel_operand {
  const std::byte* data;
  std::size_t stride;

  const std::byte* at(std::size_t i) const { return data + i * stride; }
};

/// A pointwise kernel. It sees only whole packets of contiguous elements: the tile loop does the rest.
struct loop_kernel {
  void (*run)(const kernel_operand* in, std::byte* out, std::size_t count);
  std::uint32_t lanes;    // `count` is a multiple of this power of two
  std::uint32_t cost;     // cycles for each packet, roughly
  std::uint32_t scalars;  // a bit for each operand that is a single element, read once
  /// Appends what it computes to `simd::traced_function`, given the instruction behind each operand.
  id (*trace)(const id* operands);
  bool shares_work = false;  // between neighbouring elements, so it is faster than code made from its trace
};

/// A kernel for a whole statement, and the ops that it computes.
struct statement {
  const loop_kernel* kernel;
  /// The kernel of each op, before those of its operands; null for a leaf.
  span<const loop_kernel* const> pattern;
  /// A product that is about to be summed has no kernel or pattern, only these for its two operands, or null.
  const statement* factors[2] = {};
};

/// The order of the terms in a long row, which suits instantiated and generated code alike. The row is cut
/// into blocks of `fold_block_packets`. In a block, each `fold_group` packets are folded pairwise and join a
/// running total; so does each packet that is left, and then the row's last elements, in the last lanes. The
/// totals of the blocks are folded pairwise, and at last the lanes.
inline constexpr std::size_t fold_group = 4, fold_block_packets = 64;

enum class row_order : std::uint8_t {
  by_length,      // short rows have orders of their own
  in_blocks,      // as a long row, however short the part of it that is in this tile
  from_partials,  // as `in_blocks`, from the block totals that a generated kernel has left in `factors`
};

/// A block of elements whose rows are contiguous, to be folded along one of its two axes.
struct fold_block {
  const std::byte* in;
  std::int64_t row_stride;  // in bytes
  std::size_t rows, columns;
  std::byte* out;  // contiguous, with room for three results more
  double divisor;  // of each result, for a mean
  /// For a sum of products, the block of the other factors.
  const std::byte* factors = nullptr;
  std::int64_t factor_row_stride = 0;
  row_order order = row_order::by_length;
};

struct block_call;
struct op_info;

/// The most pairs of positions and values that one scatter has in a loop.
inline constexpr std::size_t most_scatter_terms = 8;

struct scatter_kernels {
  /// Its inputs are as `loop_body::op` says. For each element it adds the terms in order.
  /// Returns whether every position was in range; it passes over the others.
  bool (*add_terms)(const block_call&);
  const op_info *add, *multiply;  // of the element type, for the base and for `alpha`
};

/// The kernels of one reduction. A reduction that spans tiles keeps its totals in 8-byte accumulators.
struct reducer {
  void (*fold_rows)(const fold_block&) = nullptr;     // a result for each row
  void (*fold_columns)(const fold_block&) = nullptr;  // a result for each column
  void (*reset)(std::byte* totals, std::size_t count) = nullptr;
  void (*accumulate)(std::byte* totals, std::int64_t total_stride, const std::byte* in,
                     std::size_t count) = nullptr;
  /// Merges `parts` sets of `count` totals, in order.
  void (*finish)(std::byte* out, std::byte* totals, std::size_t count, std::size_t parts,
                 double divisor) = nullptr;
  bool averages = false;
  /// Appends to `simd::traced_function` the identity, and then the combination of the instructions 0 and 1.
  /// Returns that combination.
  id (*trace)() = nullptr;
  /// Appends the fold of a few terms, in the order that the kernels above have for a column, or with `is_row`
  /// for a row of up to `longest_traced_row`. Null for a product.
  id (*trace_in_order)(span<const id> terms, bool averages, bool is_row) = nullptr;
  /// If set, the pointwise kernel whose results `fold_product_rows` and `fold_product_columns` fold straight
  /// from its two operands, to the same bits.
  const loop_kernel* product = nullptr;
  void (*fold_product_rows)(const fold_block&) = nullptr;
  void (*fold_product_columns)(const fold_block&) = nullptr;
  /// `fold_product_rows` and `fold_product_columns` do not round the products, and `trace_in_order` takes the
  /// two factors of each term.
  bool contracts = false;
  /// A result that is out of range is folded again from its terms, with no limit on the exponent.
  bool refolds = false;
  /// If set, each term is added to the total that its position names, and no kernel above folds rows.
  const scatter_kernels* scatter = nullptr;
};

inline constexpr std::size_t accumulator_size = 8;
/// The terms of a column up to the first length, and of a row up to the second, are folded one after another.
inline constexpr std::int64_t longest_ordered_column = 16, longest_ordered_row = 7;
inline constexpr std::int64_t longest_traced_row = 64;

/// An operand of `run_kernel`: `count` elements, or one that is repeated.
struct run_operand {
  const std::byte* data;
  std::uint32_t item_size;
  bool repeated;
};

/// Runs a kernel on any number of elements, without touching memory past them. The last elements go through
/// the same packet code as the rest, so a result never depends on its position.
void run_kernel(const loop_kernel& kernel, span<const run_operand> in, std::byte* out,
                std::size_t out_item_size, std::size_t count);
/// `run_kernel` for a `count` that does not fill its last packet, on operands that are ready for the kernel.
void run_ragged(const loop_kernel& kernel, span<const kernel_operand> in, std::byte* out,
                std::size_t out_item_size, std::size_t count);

}  // namespace dyn::detail
