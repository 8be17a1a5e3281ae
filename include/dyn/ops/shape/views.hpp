// The functions and derivatives of the views, which rearrange a tensor without copying its elements.
#pragma once

#include <dyn/ops/shape/view_rules.hpp>
#include <dyn/tensor/foreign.hpp>

namespace dyn {

namespace detail {

/// Fills in a size of -1.
inline extents resolve_sizes(std::string_view op, const extents& from, extents sizes) {
  sym_int* const unknown =
      std::find_if(sizes.begin(), sizes.end(), [](sym_int size) { return same(size, -1); });
  if (unknown == sizes.end()) return sizes;
  const extents asked = sizes;
  *unknown = 1;
  if (std::any_of(sizes.begin(), sizes.end(), [](sym_int size) { return hint(size) < 0; })) {
    fail<shape_error>({op, ": the shape ", asked, " has more than one negative size; only one may be -1"});
  }
  check_sizes(op, sizes);
  const sym_int known = product(sizes);
  if (known == 0 || product(from) % known != 0) {
    fail<shape_error>({op, ": no single size for the -1 in ", asked, " gives the ", product(from),
                       " elements of the shape ", from, "; the other sizes must divide that, and not be 0"});
  }
  *unknown = product(from) / known;
  return sizes;
}

inline extents expanded_sizes(const extents& from, extents sizes) {
  for (std::size_t back = 1; back <= std::min(from.size(), sizes.size()); ++back) {
    if (same(sizes[sizes.size() - back], -1)) sizes[sizes.size() - back] = from[from.size() - back];
  }
  return sizes;
}

inline extents permutation(const dims& axes, std::size_t rank) {
  if (axes.size() != rank)
    fail<shape_error>(
        {"permute: ", axes.size(), " axes were given for rank ", rank, "; name each axis once"});
  to_set("permute", axes, rank);  // throws if one repeats
  extents order;
  for (const std::int64_t dim : axes) order.push_back(wrap_dim("permute", dim, rank));
  return order;
}

/// The dimensions in `among` that have the size 1.
inline dim_set unit_dims(const extents& sizes, dim_set among) {
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (has(among, d) && sizes[d] != 1) among &= ~dim_bit(d);
  }
  return among;
}

}  // namespace detail

/// The same elements in row-major order, with other sizes; one may be -1. It copies only if no strides fit.
template <detail::tensor_like X>
detail::op_expr<op::reshape, X> reshape(X&& x, const shape& sizes,
                                        std::source_location where = std::source_location::current()) {
  const detail::extents resolved = detail::resolve_sizes("reshape", detail::sizes_of(x), extents_of(sizes));
  return detail::apply_view<op::reshape>(std::forward<X>(x), detail::as_attributes(resolved), where);
}

/// Swaps two axes.
template <detail::tensor_like X>
detail::op_expr<op::transpose, X> transpose(X&& x, detail::one_axis dim0, detail::one_axis dim1,
                                            std::source_location where = std::source_location::current()) {
  const std::size_t rank = detail::sizes_of(x).size();
  const sym_int attributes[] = {detail::wrap_dim("transpose", dim0, rank),
                                detail::wrap_dim("transpose", dim1, rank)};
  return detail::apply_view<op::transpose>(std::forward<X>(x), attributes, where);
}

/// Dimension `i` of the result is dimension `order[i]` of `x`.
template <detail::tensor_like X>
detail::op_expr<op::permute, X> permute(X&& x, const dims& order,
                                        std::source_location where = std::source_location::current()) {
  const detail::extents checked = detail::permutation(order, detail::sizes_of(x).size());
  return detail::apply_view<op::permute>(std::forward<X>(x), detail::as_attributes(checked), where);
}

/// Reverses the order of the elements along each of the axes.
template <detail::tensor_like X>
detail::op_expr<op::flip, X> flip(X&& x, const dims& axes,
                                  std::source_location where = std::source_location::current()) {
  const sym_int attributes[] = {detail::to_set("flip", axes, detail::sizes_of(x).size())};
  return detail::apply_view<op::flip>(std::forward<X>(x), attributes, where);
}

/// Repeats dimensions of size 1, and adds new ones in front. A size of -1 keeps its dimension.
template <detail::tensor_like X>
detail::op_expr<op::expand, X> expand(X&& x, const shape& sizes,
                                      std::source_location where = std::source_location::current()) {
  const detail::extents resolved = detail::expanded_sizes(detail::sizes_of(x), extents_of(sizes));
  return detail::apply_view<op::expand>(std::forward<X>(x), detail::as_attributes(resolved), where);
}

/// Drops each of `axes` that has the size 1. Without `axes`, it drops every axis of the size 1.
template <detail::tensor_like X>
detail::op_expr<op::squeeze, X> squeeze(X&& x, const dims& axes = {},
                                        std::source_location where = std::source_location::current()) {
  const detail::extents& sizes = detail::sizes_of(x);
  const sym_int attributes[] = {
      detail::unit_dims(sizes, axes.empty() ? detail::first_dims(sizes.size())
                                            : detail::to_set("squeeze", axes, sizes.size()))};
  return detail::apply_view<op::squeeze>(std::forward<X>(x), attributes, where);
}

/// Adds an axis of the size 1, which is axis `dim` of the result.
template <detail::tensor_like X>
detail::op_expr<op::unsqueeze, X> unsqueeze(X&& x, detail::one_axis dim,
                                            std::source_location where = std::source_location::current()) {
  detail::check_rank("unsqueeze", detail::sizes_of(x).size() + 1);
  const sym_int attributes[] = {detail::wrap_dim("unsqueeze", dim, detail::sizes_of(x).size() + 1)};
  return detail::apply_view<op::unsqueeze>(std::forward<X>(x), attributes, where);
}

DYN_OVERRIDABLE(transpose)
DYN_OVERRIDABLE(unsqueeze)
DYN_OVERRIDABLE_WITH(permute, dims)
DYN_OVERRIDABLE_WITH(flip, dims)
DYN_OVERRIDABLE_WITH(squeeze, dims)
DYN_OVERRIDABLE_WITH(reshape, shape)
DYN_OVERRIDABLE_WITH(expand, shape)

/// A copy of the array with other sizes, read in row-major order; one size may be -1.
template <class X>
  requires requires(const X& array) { dyn::from(array); }
detail::typed_tensor auto from(const X& array, const shape& sizes) {
  auto copy = dyn::from(array);
  const detail::not_recording at_once;
  return decltype(copy)(dyn::reshape(std::move(copy), sizes));
}

namespace detail {

/// A view from its attributes, which are known to be valid.
template <class Op, class T>
tensor<T> viewed(const tensor<T>& x, attribute_values attributes) {
  return apply_view<Op>(x, attributes, {});
}
template <class Op, erased Tensor>
Tensor viewed(const Tensor& x, attribute_values attributes) {
  return apply_op<Tensor>(overload_for<Op>(x.dtype()), {tensor_operand(x)}, attributes, {});
}

/// `x` with an axis of the size 1 at each of `axes`, which are numbered as in the result.
template <one_tensor Tensor>
Tensor with_unit_axes(Tensor x, dim_set axes) {
  for (std::size_t d = 0; d < max_rank; ++d) {
    const sym_int dim[] = {d};
    if (has(axes, d)) x = viewed<op::unsqueeze>(x, dim);
  }
  return x;
}

/// The derivative of a view that undoes itself.
template <class Op>
struct same_view_back {
  template <erased Tensor>
  static void backward(backward_step& step) {
    step.give(0, viewed<Op>(step.grad<Tensor>(), step.attributes));
  }
};
template <>
struct derivative<op::transpose> : same_view_back<op::transpose> {};
template <>
struct derivative<op::flip> : same_view_back<op::flip> {};

template <>
struct derivative<op::reshape> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    step.give(0, viewed<op::reshape>(step.grad<Tensor>(), as_attributes(step.sizes(0))));
  }
};

template <>
struct derivative<op::permute> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    extents back(step.attributes.size(), 0);
    for (std::size_t d = 0; d < back.size(); ++d) back[static_cast<std::size_t>(step.attributes[d])] = d;
    step.give(0, viewed<op::permute>(step.grad<Tensor>(), as_attributes(back)));
  }
};

template <>
struct derivative<op::expand> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    step.give(0, step.grad<Tensor>());
  }
};

template <>
struct derivative<op::squeeze> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    step.give(0, with_unit_axes(step.grad<Tensor>(), op::squeeze::attributes::of(step.attributes).dims()));
  }
};

template <>
struct derivative<op::unsqueeze> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    const sym_int added[] = {dim_bit(op::unsqueeze::attributes::of(step.attributes).dim())};
    step.give(0, viewed<op::squeeze>(step.grad<Tensor>(), added));
  }
};

}  // namespace detail
}  // namespace dyn
