// One run of an op that works on whole arrays, such as a matrix product or a sort.
#pragma once

#include <algorithm>
#include <dyn/core/packed.hpp>
#include <dyn/core/parallel.hpp>
#include <dyn/ir/shared_attributes.hpp>

namespace dyn::detail {

/// Part of a dense result, as it lies in memory: `rows` runs of `columns` elements, `row_stride` apart, from
/// element number `first`. `columns` is at most `row_stride`.
struct result_box {
  std::int64_t first, rows, row_stride, columns;
};

/// The pointwise ops that follow an op, and run on each part of its result while that is in cache.
struct epilogue {
  void (*run)(const epilogue&, int member, const result_box&);
  double cycles;  // for the whole result
};

/// The cache blocks of a product, in percent of their usual size: 50 to 400. No result depends on them.
struct product_blocks {
  std::int64_t depth = 100;  // along k
  std::int64_t bytes = 100;  // of the right operand
};

struct op_info;

struct external_call {
  array_ref out;             // dense; it overlaps no operand, but see `op_info::updates_first`
  span<const array_ref> in;  // with any strides, negative and 0 too; a C++ scalar has rank 0
  span<const std::int64_t> attributes;
  int threads = 1;               // the most that may be used
  std::byte* scratch = nullptr;  // on a cache line, and as large as the op asked for
  const epilogue* tail = nullptr;
  /// For each of the first operands, its buffer if packed copies may be kept there.
  storage* homes[2] = {};
  product_blocks tuned = {};
  /// For an op that a pass has put in the place of another, that one.
  const op_info* replaced = nullptr;

  /// The threads to start for `cycles` of work in `tasks` independent pieces.
  int team(double cycles, std::int64_t tasks) const {
    return std::min(threads, team_size(cycles + (tail != nullptr ? tail->cycles : 0), tasks));
  }

  /// An op whose `op_info::supports_epilogue` is set calls this once for each element of its result, on the
  /// thread that wrote it, and does not touch those elements again. A few thousand elements for each call
  /// work well.
  void finished(int member, const result_box& box) const {
    if (tail != nullptr) tail->run(*tail, member, box);
  }

  /// A copy of operand 0 or 1 that `fill(std::byte*)` made in this call or an earlier one, on a cache line.
  /// It is null unless the operand has proved constant, and the result must not depend on that. `format`
  /// holds all that the copy depends on, other than the operand's type, sizes, strides and elements.
  /// Call it once, outside any parallel region; `fill` may start one.
  template <class Fill>
  const std::byte* packed(std::size_t operand, std::uint64_t format, std::size_t bytes,
                          const Fill& fill) const {
    if (homes[operand] == nullptr) return nullptr;
    packed_copy* fresh = nullptr;
    const std::byte* known = find_packed(*homes[operand], in[operand], format, bytes, fresh);
    if (fresh == nullptr) return known;
    fill(fresh->elements->data);
    return keep_packed(*homes[operand], fresh);
  }
  /// The packed copy of an operand that is mapped from a file, or null if there is none. Reading the operand
  /// itself would bring its pages back into memory. Asking does not count as a use.
  const std::byte* packed_in_its_place(std::size_t operand, std::uint64_t format) const {
    const storage* const home = homes[operand];
    const bool is_mapped = home != nullptr && home->kind == storage::ownership::mapped;
    return is_mapped ? known_packed(*home, in[operand], format) : nullptr;
  }
};

/// A `format` for `external_call::packed`: a letter for the op, and 56 bits of its own.
constexpr std::uint64_t pack_format(char op, std::uint64_t variant = 0) {
  return variant << 8 | static_cast<std::uint8_t>(op);
}

}  // namespace dyn::detail
