// Where a tensor's elements lie in its buffer: sizes, strides and an offset.
#pragma once

#include <cstddef>
#include <dyn/core/containers.hpp>
#include <dyn/core/dtype.hpp>
#include <dyn/core/sym_int.hpp>
#include <string_view>

namespace dyn {

/// The most elements a tensor can have. Sizes of 0 count as 1 here, so that no stride overflows.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 48;

namespace detail {

using extents = per_dim<sym_int>;
/// Dimensions from the slowest in memory to the fastest.
using dim_order = per_dim<std::uint8_t>;

/// Strides and offset count elements.
struct layout {
  extents sizes;
  extents strides;
  sym_int offset;

  std::size_t rank() const { return sizes.size(); }
  void push_back(sym_int size, sym_int stride) {
    sizes.push_back(size);
    strides.push_back(stride);
  }
};

/// Elements in memory, in one call: no symbols, no ownership.
struct array_ref {
  std::byte* data = nullptr;
  dtype type = dtype::float32;
  per_dim<std::int64_t> sizes;
  per_dim<std::int64_t> strides;

  bool is_empty() const {
    return any_of(sizes, [](std::int64_t size) { return size == 0; });
  }
};

sym_int product(const extents& sizes);
/// The number of elements in the call being traced.
std::int64_t volume(const extents& sizes);
/// Throws unless the sizes are non-negative and within `max_elements`.
void check_sizes(std::string_view op, const extents& sizes);
[[noreturn]] void refuse_rank(std::string_view op, std::size_t rank);
/// Inline, so that the compiler sees the bound and does not warn of an overflow in the loops that follow.
inline void check_rank(std::string_view op, std::size_t rank) {
  if (rank > max_rank) refuse_rank(op, rank);
}
/// Turns a negative axis into a position. A rank-0 tensor has the axes 0 and -1, as in PyTorch.
std::size_t wrap_dim(std::string_view op, std::int64_t dim, std::size_t rank);

/// Whether the sizes are equal in this call. Where that depends on a symbol, it becomes a guard.
inline bool equal_sizes(const extents& a, const extents& b) {
  bool equal = a.size() == b.size();
  for (std::size_t d = 0; equal && d < a.size(); ++d) equal = a[d] == b[d];
  return equal;
}
/// Whether the sizes are equal in every call, without adding a guard.
bool same(const extents& a, const extents& b);
/// Equal sizes and offsets, and equal strides wherever the size is not 1.
bool same(const layout& a, const layout& b);

dim_order row_major(std::size_t rank);
dim_order column_major(std::size_t rank);
/// The order in which a layout's dimensions lie in memory. Broadcast and unit dimensions keep their place.
dim_order memory_order(const layout& view);
/// A layout with no gaps, whose dimensions lie in memory in this order.
layout dense(const extents& sizes, const dim_order& order);
inline layout dense(const extents& sizes) { return dense(sizes, row_major(sizes.size())); }
/// Whether the elements fill their span with no gap or repeat, in some order of the dimensions.
bool is_dense(const layout& view);

/// Widens `sizes` so that `other` broadcasts to it. Returns false if they clash.
bool broadcast_with(extents& sizes, const extents& other);
/// Whether `from` broadcasts to `to` without changing it.
bool broadcasts_to(const extents& from, const extents& to);
/// `view`, repeated to fill `sizes`.
layout expanded(const layout& view, const extents& sizes);
/// How many distinct elements a view reads. The operand with the most decides the memory order of an op's
/// result.
std::int64_t footprint(const layout& view);

/// The elements that `view` picks in the buffer at `base`. `value_of` resolves symbolic sizes.
array_ref locate(std::byte* base, dtype type, const layout& view, size_values value_of = {});
/// The first byte of the array and the one past its last.
std::pair<const std::byte*, const std::byte*> byte_range(const array_ref& array);
bool may_overlap(const array_ref& a, const array_ref& b);

template <>
struct formatter<extents> {
  static void append(std::string& out, const extents& sizes);
};

}  // namespace detail
}  // namespace dyn
