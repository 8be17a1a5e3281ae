// Views of parts along one axis. Each part is one node, with the attributes of `index`.
#pragma once

#include <dyn/ops/shape/parts.hpp>
#include <vector>

namespace dyn {

namespace op {

struct narrow : index {
  static constexpr std::string_view name = "narrow";
};
struct select : index {
  static constexpr std::string_view name = "select";
};
struct split : index {
  static constexpr std::string_view name = "split";
};
struct chunk : index {
  static constexpr std::string_view name = "chunk";
};
struct unbind : index {
  static constexpr std::string_view name = "unbind";
};

}  // namespace op

namespace detail {

template <class Op>
  requires one_of<Op, op::narrow, op::select, op::split, op::chunk, op::unbind>
struct derivative<Op> : derivative<op::index> {};

template <class X>
using parts_of = std::vector<tensor<element_of<X>>>;

/// `count` parts of `size` elements, of which the last may be short.
template <class Op, class T>
std::vector<tensor<T>> equal_parts(const tensor<T>& x, std::size_t dim, sym_int size, sym_int count,
                                   location where) {
  constexpr auto mode = std::same_as<Op, op::unbind> ? op::index::dropped : op::index::sliced;
  std::vector<tensor<T>> parts;
  parts.reserve(static_cast<std::size_t>(hint(count)));
  for (std::int64_t k = 0; k < count; ++k) {
    const sym_int length = k + 1 < count || mode == op::index::dropped ? size : sizes_of(x)[dim] - k * size;
    parts.push_back(apply_view<Op>(x, part_along(dim, k * size, length, mode).values(), where));
  }
  return parts;
}

template <class T, class Sizes>
std::vector<tensor<T>> given_parts(const tensor<T>& x, const Sizes& sizes, std::int64_t axis,
                                   location where) {
  const std::size_t dim = axis_to_cut("split", axis, sizes_of(x));
  sym_int total = 0;
  for (const sym_int size : sizes) {
    if (size < 0) fail<shape_error>({"split: the size ", size, " is negative; give each part's length"});
    total = total + size;
  }
  if (total != sizes_of(x)[dim]) {
    fail<shape_error>({"split: the sizes add up to ", total, ", but must add up to ", sizes_of(x)[dim],
                       ", the size of axis ", dim, " of the shape ", sizes_of(x)});
  }
  std::vector<tensor<T>> parts;
  parts.reserve(std::size(sizes));
  sym_int start = 0;
  for (const sym_int size : sizes) {
    parts.push_back(apply_view<op::split>(x, part_along(dim, start, size).values(), where));
    start = start + size;
  }
  return parts;
}

}  // namespace detail

/// `length` elements along `dim`, from `start`, which counts from the end if it is negative.
template <detail::tensor_like X>
detail::op_expr<op::narrow, X> narrow(X&& x, detail::one_axis dim, sym_int start, sym_int length,
                                      std::source_location where = std::source_location::current()) {
  const detail::extents& sizes = detail::sizes_of(x);
  const std::size_t axis = detail::axis_to_cut("narrow", dim, sizes);
  const sym_int first = start < 0 ? start + sizes[axis] : start;
  if (first < 0 || length < 0 || length > sizes[axis] - first) {
    detail::fail<index_error>({"narrow: ", length, " elements from ", start, " are out of range for axis ",
                               axis, " of the shape ", sizes, "; they must all lie within it"});
  }
  return detail::apply_view<op::narrow>(std::forward<X>(x), detail::part_along(axis, first, length).values(),
                                        where);
}

/// The slice at one position along `dim`, without that axis.
template <detail::tensor_like X>
detail::op_expr<op::select, X> select(X&& x, detail::one_axis dim, sym_int index,
                                      std::source_location where = std::source_location::current()) {
  const detail::extents& sizes = detail::sizes_of(x);
  const std::size_t axis = detail::axis_to_cut("select", dim, sizes);
  const sym_int at = index < 0 ? index + sizes[axis] : index;
  if (at < 0 || at >= sizes[axis]) {
    detail::fail<index_error>({"select: the index ", index, " is out of range for axis ", axis,
                               " of the shape ", sizes, detail::index_advice});
  }
  return detail::apply_view<op::select>(std::forward<X>(x),
                                        detail::part_along(axis, at, 1, op::index::dropped).values(), where);
}

/// Parts of `size` elements along `dim`; the last may be shorter.
template <detail::tensor_like X>
detail::parts_of<X> split(X&& x, sym_int size, detail::one_axis dim = 0,
                          std::source_location where = std::source_location::current()) {
  const tensor<detail::element_of<X>> whole = std::forward<X>(x);
  const std::size_t axis = detail::axis_to_cut("split", dim, detail::sizes_of(whole));
  const sym_int total = detail::sizes_of(whole)[axis];
  if (size < 0 || (size == 0 && total != 0))
    detail::fail<shape_error>(
        {"split: parts of the size ", size, " cannot cover ", total, " elements; give a positive size"});
  return detail::equal_parts<op::split>(whole, axis, size, total == 0 ? 1 : (total - 1) / size + 1, where);
}

/// Parts of these sizes, which must add up to that of `dim`.
template <detail::tensor_like X>
detail::parts_of<X> split(X&& x, std::initializer_list<sym_int> sizes, detail::one_axis dim = 0,
                          std::source_location where = std::source_location::current()) {
  return detail::given_parts<detail::element_of<X>>(std::forward<X>(x), sizes, dim, where);
}
/// Parts whose sizes are in a vector, array or span, and must add up to that of `dim`.
template <detail::tensor_like X, detail::size_range Sizes>
detail::parts_of<X> split(X&& x, const Sizes& sizes, detail::one_axis dim = 0,
                          std::source_location where = std::source_location::current()) {
  return detail::given_parts<detail::element_of<X>>(std::forward<X>(x), sizes, dim, where);
}

/// At most `chunks` parts along `dim`, of one size but for the last: 5 elements in 4 chunks are 2, 2 and 1.
template <detail::tensor_like X>
detail::parts_of<X> chunk(X&& x, sym_int chunks, detail::one_axis dim = 0,
                          std::source_location where = std::source_location::current()) {
  const tensor<detail::element_of<X>> whole = std::forward<X>(x);
  const std::size_t axis = detail::axis_to_cut("chunk", dim, detail::sizes_of(whole));
  if (chunks <= 0) detail::fail<shape_error>({"chunk: ", chunks, " chunks are too few; ask for at least 1"});
  const sym_int total = detail::sizes_of(whole)[axis];
  if (total == 0) return detail::equal_parts<op::chunk>(whole, axis, 0, chunks, where);
  const sym_int size = (total - 1) / chunks + 1;
  return detail::equal_parts<op::chunk>(whole, axis, size, (total - 1) / size + 1, where);
}

/// The slice at each position along `dim`, without that axis.
template <detail::tensor_like X>
detail::parts_of<X> unbind(X&& x, detail::one_axis dim = 0,
                           std::source_location where = std::source_location::current()) {
  const tensor<detail::element_of<X>> whole = std::forward<X>(x);
  const std::size_t axis = detail::axis_to_cut("unbind", dim, detail::sizes_of(whole));
  return detail::equal_parts<op::unbind>(whole, axis, 1, detail::sizes_of(whole)[axis], where);
}

DYN_OVERRIDABLE(narrow)
DYN_OVERRIDABLE(select)
DYN_OVERRIDABLE(chunk)
DYN_OVERRIDABLE(unbind)
DYN_OVERRIDABLE_WITH(split, std::initializer_list<sym_int>)

}  // namespace dyn
