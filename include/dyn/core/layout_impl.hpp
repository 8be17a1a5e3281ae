// Shape and stride arithmetic. It works on symbolic sizes, where each comparison becomes a guard.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <dyn/core/layout.hpp>
#include <functional>

namespace dyn::detail {

DYN_CORE sym_int product(const extents& sizes) {
  sym_int total = 1;
  for (std::size_t d = sizes.size(); d-- > 0;) total = total * sizes[d];  // in the order that `dense` uses
  return total;
}

DYN_CORE std::int64_t volume(const extents& sizes) {
  std::int64_t total = 1;
  for (const sym_int size : sizes) total *= hint(size);
  return total;
}

DYN_CORE void check_sizes(std::string_view op, const extents& sizes) {
  std::int64_t total = 1;
  for (const sym_int size : sizes) {
    if (hint(size) < 0)
      fail<shape_error>({op, ": the shape ", sizes, " has a negative size; each must be 0 or more"});
    if (__builtin_mul_overflow(total, std::max<std::int64_t>(hint(size), 1), &total) ||
        total > max_elements) {
      fail<shape_error>(
          {op, ": the shape ", sizes, " overflows the limit of ", max_elements, " elements; work in parts"});
    }
  }
}

DYN_COLD void refuse_rank(std::string_view op, std::size_t rank) {
  fail<shape_error>(
      {op, ": ", rank, " dimensions are more than the limit of ", max_rank, "; merge some with reshape"});
}

DYN_CORE std::size_t wrap_dim(std::string_view op, std::int64_t dim, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(std::max<std::size_t>(rank, 1));
  if (dim < -count || dim >= count) {
    fail<index_error>(
        {op, ": axis ", dim, " is out of range for rank ", rank, "; use ", -count, " to ", count - 1});
  }
  return static_cast<std::size_t>(dim < 0 ? dim + count : dim);
}

DYN_CORE bool same(const extents& a, const extents& b) {
  if (a.size() != b.size()) return false;
  for (std::size_t d = 0; d < a.size(); ++d) {
    if (!same(a[d], b[d])) return false;
  }
  return true;
}

DYN_CORE bool same(const layout& a, const layout& b) {
  if (!same(a.sizes, b.sizes) || !same(a.offset, b.offset)) return false;
  for (std::size_t d = 0; d < a.rank(); ++d) {
    if (!same(a.sizes[d], 1) && !same(a.strides[d], b.strides[d])) return false;
  }
  return true;
}

DYN_CORE dim_order row_major(std::size_t rank) {
  dim_order order;
  for (std::size_t d = 0; d < rank; ++d) order.push_back(static_cast<std::uint8_t>(d));
  return order;
}

DYN_COLD dim_order column_major(std::size_t rank) {
  dim_order order;
  for (std::size_t d = rank; d-- > 0;) order.push_back(static_cast<std::uint8_t>(d));
  return order;
}

DYN_CORE dim_order memory_order(const layout& view) {
  dim_order order = row_major(view.rank());
  const auto step = [&](std::size_t at) {
    return hint(view.sizes[order[at]]) > 1 ? std::abs(hint(view.strides[order[at]])) : 0;
  };
  for (std::size_t i = 0; i < order.size(); ++i) {
    for (std::size_t j = i + 1; j < order.size(); ++j) {
      if (step(i) != 0 && step(i) < step(j)) std::swap(order[i], order[j]);
    }
  }
  return order;
}

DYN_CORE layout dense(const extents& sizes, const dim_order& order) {
  layout result{sizes, sizes, 0};
  sym_int stride = 1;
  for (std::size_t at = order.size(); at-- > 0;) {
    result.strides[order[at]] = stride;
    if (at != 0) stride = stride * sizes[order[at]];
  }
  return result;
}

DYN_CORE bool is_dense(const layout& view) {
  layout packed = dense(view.sizes, memory_order(view));
  packed.offset = view.offset;
  return same(view, packed);
}

DYN_CORE bool broadcast_with(extents& sizes, const extents& other) {
  extents result(std::max(sizes.size(), other.size()), 1);
  for (std::size_t back = 1; back <= result.size(); ++back) {
    const sym_int a = back <= sizes.size() ? sizes[sizes.size() - back] : 1;
    const sym_int b = back <= other.size() ? other[other.size() - back] : 1;
    // The tests that need no guard come first, so that a size which merely happens to be 1 stays dynamic.
    sym_int& merged = result[result.size() - back];
    const bool keeps_a = !same(a, 1) && (same(b, 1) || a == b || b == 1);
    if (!keeps_a && !same(a, 1) && a != 1) return false;
    merged = keeps_a ? a : b;
  }
  sizes = result;
  return true;
}

DYN_CORE bool broadcasts_to(const extents& from, const extents& to) {
  if (from.size() > to.size()) return false;
  for (std::size_t d = 0; d < from.size(); ++d) {
    if (!same(from[d], 1) && from[d] != to[d + to.size() - from.size()] && from[d] != 1) return false;
  }
  return true;
}

DYN_CORE layout expanded(const layout& view, const extents& sizes) {
  layout result{sizes, extents(sizes.size(), 0), view.offset};
  const std::size_t added = sizes.size() - view.rank();
  for (std::size_t d = 0; d < view.rank(); ++d) {
    if (!same(view.sizes[d], 1) && view.sizes[d] == sizes[added + d])
      result.strides[added + d] = view.strides[d];
  }
  return result;
}

DYN_CORE std::int64_t footprint(const layout& view) {
  std::int64_t total = 1;
  for (std::size_t d = 0; d < view.rank(); ++d) {
    if (!same(view.strides[d], 0)) total *= hint(view.sizes[d]);
  }
  return total;
}

DYN_CORE array_ref locate(std::byte* base, dtype type, const layout& view, size_values value_of) {
  array_ref array{base, type, {}, {}};
  bool empty = false;
  for (std::size_t d = 0; d < view.rank(); ++d) {
    array.sizes.push_back(value_of(view.sizes[d]));
    array.strides.push_back(value_of(view.strides[d]));
    empty = empty || array.sizes[d] == 0;
  }
  if (!empty && base != nullptr)
    array.data += value_of(view.offset) * static_cast<std::int64_t>(element_size(type));
  return array;
}

DYN_CORE std::pair<const std::byte*, const std::byte*> byte_range(const array_ref& array) {
  std::int64_t low = 0;
  std::int64_t high = 1;
  for (std::size_t d = 0; d < array.sizes.size(); ++d) {
    if (array.sizes[d] == 0) return {array.data, array.data};
    (array.strides[d] < 0 ? low : high) += (array.sizes[d] - 1) * array.strides[d];
  }
  const auto bytes = static_cast<std::int64_t>(element_size(array.type));
  return {array.data + low * bytes, array.data + high * bytes};
}

DYN_CORE bool may_overlap(const array_ref& a, const array_ref& b) {
  const auto [a_first, a_last] = byte_range(a);
  const auto [b_first, b_last] = byte_range(b);
  return std::less<>{}(a_first, b_last) && std::less<>{}(b_first, a_last);
}

DYN_COLD void formatter<extents>::append(std::string& out, const extents& sizes) {
  out += '[';
  for (std::size_t d = 0; d < sizes.size(); ++d) detail::append(out, {d == 0 ? "" : ", ", sizes[d]});
  out += ']';
}

}  // namespace dyn::detail
