// Ops that only rearrange: each is a rule on sizes and strides, and takes constant time.
#pragma once

#include <dyn/ops/apply.hpp>
#include <dyn/tensor/foreign.hpp>

namespace dyn {

namespace op {

struct reshape {
  static constexpr std::string_view name = "reshape";
  static constexpr detail::attribute_spec attributes[] = {{"size", detail::attribute_kind::size}};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::extents sizes = extents_of(shape(values));
    detail::check_sizes(name, sizes);
    if (detail::product(sizes) != detail::product(*shapes[0])) {
      detail::fail<shape_error>({"reshape: the shape ", *shapes[0], " has ", detail::product(*shapes[0]),
                                 " elements, but ", sizes, " has ", detail::product(sizes),
                                 "; one size may be -1 to take up the rest"});
    }
    return sizes;
  }

  /// Each new dimension must lie within a run of old ones that are evenly spaced. If one does not, `view` is
  /// left as it was, for the caller to copy.
  static bool view(detail::layout& view, detail::attribute_values values) {
    detail::layout packed = detail::dense(view.sizes);
    detail::layout result = detail::dense(extents_of(shape(values)));
    packed.offset = result.offset = view.offset;
    if (!detail::same(view, packed) && detail::product(view.sizes) != 0 && !find_strides(view, result))
      return false;
    view = result;
    return true;
  }

 private:
  static bool find_strides(const detail::layout& from, detail::layout& to) {
    std::size_t old_dim = from.rank();
    sym_int run = 1;    // elements in the current run
    sym_int taken = 1;  // of them, by the new dimensions so far
    sym_int stride = 1;
    for (std::size_t d = to.rank(); d-- > 0;) {
      if (to.sizes[d] == 1) continue;
      if (taken == run) run = taken = 1;
      while (run < taken * to.sizes[d]) {
        if (from.sizes[--old_dim] == 1) continue;
        if (detail::same(run, 1))
          stride = from.strides[old_dim];
        else if (from.strides[old_dim] != stride * run)
          return false;
        run = run * from.sizes[old_dim];
      }
      to.strides[d] = stride * taken;
      taken = taken * to.sizes[d];
    }
    return true;
  }
};

struct transpose {
  static constexpr std::string_view name = "transpose";
  static constexpr detail::attribute_spec attributes[] = {{"dim0", detail::attribute_kind::fixed},
                                                          {"dim1", detail::attribute_kind::fixed}};

  static bool view(detail::layout& view, detail::attribute_values values) {
    const auto a = static_cast<std::size_t>(values[0]);
    const auto b = static_cast<std::size_t>(values[1]);
    std::swap(view.sizes[a], view.sizes[b]);
    std::swap(view.strides[a], view.strides[b]);
    return true;
  }
};

struct permute {
  static constexpr std::string_view name = "permute";
  static constexpr detail::attribute_spec attributes[] = {{"dims", detail::attribute_kind::fixed}};

  static bool view(detail::layout& view, detail::attribute_values values) {
    detail::layout result{{}, {}, view.offset};
    for (const sym_int dim : values)
      result.push_back(view.sizes[static_cast<std::size_t>(dim)],
                       view.strides[static_cast<std::size_t>(dim)]);
    view = result;
    return true;
  }
};

struct flip {
  static constexpr std::string_view name = "flip";
  static constexpr detail::attribute_spec attributes[] = {{"dims", detail::attribute_kind::axes}};

  static bool view(detail::layout& view, detail::attribute_values values) {
    for (std::size_t d = 0; d < view.rank(); ++d) {
      if (!detail::has(static_cast<detail::dim_set>(values[0]), d)) continue;
      view.offset = view.offset + detail::max_of(view.sizes[d] - 1, 0) * view.strides[d];
      view.strides[d] = -view.strides[d];
    }
    return true;
  }
};

struct expand {
  static constexpr std::string_view name = "expand";
  static constexpr detail::attribute_spec attributes[] = {{"size", detail::attribute_kind::size}};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::extents sizes = extents_of(shape(values));
    if (!detail::broadcasts_to(*shapes[0], sizes)) {
      detail::fail<shape_error>({"expand: the shape ", *shapes[0], " does not broadcast to ", sizes,
                                 "; only a size of 1 can grow"});
    }
    return sizes;
  }
  static bool view(detail::layout& view, detail::attribute_values values) {
    view = detail::expanded(view, extents_of(shape(values)));
    return true;
  }
};

/// Its attribute holds the dimensions that it drops, which all have the size 1.
struct squeeze {
  static constexpr std::string_view name = "squeeze";
  static constexpr detail::attribute_spec attributes[] = {{"dims", detail::attribute_kind::axes}};

  static bool view(detail::layout& view, detail::attribute_values values) {
    const auto dropped = static_cast<detail::dim_set>(values[0]);
    for (std::size_t d = 0; d < view.rank(); ++d) {
      if (detail::has(dropped, d) && view.sizes[d] != 1)
        detail::fail<shape_error>({"squeeze: axis ", d, " of ", view.sizes, " is not 1"});
    }
    view = detail::without_dims(view, dropped);
    return true;
  }
};

struct unsqueeze {
  static constexpr std::string_view name = "unsqueeze";
  static constexpr detail::attribute_spec attributes[] = {{"dim", detail::attribute_kind::fixed}};

  static bool view(detail::layout& view, detail::attribute_values values) {
    view.push_back(1, 0);
    for (std::size_t d = view.rank() - 1; d > static_cast<std::size_t>(values[0]); --d) {
      std::swap(view.sizes[d], view.sizes[d - 1]);
      std::swap(view.strides[d], view.strides[d - 1]);
    }
    return true;
  }
};

}  // namespace op

namespace detail {

/// The sizes that a view's rule leaves.
inline extents viewed_sizes(const op_info& op, operand_shapes shapes, attribute_values attributes) {
  layout view{*shapes[0], extents(shapes[0]->size(), 0), 0};
  op.view(view, attributes);
  return view.sizes;
}

/// A view defines `name`, `attributes` and `view`, and `infer` if it can fail.
template <class Op, class T>
inline constexpr op_info view_info = [] {
  op_info info{.name = Op::name,
               .kind = op_kind::view,
               .result = dtype_of<T>,
               .attributes = Op::attributes,
               .infer = &viewed_sizes,
               .view = &Op::view,
               .derivative = derivative_for<Op, T>()};
  if constexpr (requires { &Op::infer; }) info.infer = &Op::infer;
  return info;
}();

template <class Op, class X>
using view_expr = expr<element_of<X>, Op, absorbed<X>>;

template <class Op, class X>
view_expr<Op, X> apply_view(X&& x, attribute_values attributes, location where) {
  return apply_op<view_expr<Op, X>>(view_info<Op, element_of<X>>, {tensor_operand(std::forward<X>(x))},
                                    attributes, where);
}

/// Fills in a size of -1.
inline extents resolve_sizes(const extents& from, extents sizes) {
  sym_int* const unknown =
      std::find_if(sizes.begin(), sizes.end(), [](sym_int size) { return same(size, -1); });
  if (unknown == sizes.end()) return sizes;
  const extents asked = sizes;
  *unknown = 1;
  if (std::any_of(sizes.begin(), sizes.end(), [](sym_int size) { return hint(size) < 0; })) {
    fail<shape_error>({"reshape: the shape ", asked, " has more than one negative size; only one may be -1"});
  }
  check_sizes("reshape", sizes);
  const sym_int known = product(sizes);
  if (known == 0 || product(from) % known != 0) {
    fail<shape_error>({"reshape: no single size for the -1 in ", asked, " gives the ", product(from),
                       " elements of the shape ", from});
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
  to_set("permute", axes, rank);
  extents order;
  for (const std::int64_t dim : axes) order.push_back(wrap_dim("permute", dim, rank));
  return order;
}

inline dim_set unit_dims(const extents& sizes, dim_set among) {
  for (std::size_t d = 0; d < sizes.size(); ++d) among &= has(among, d) && sizes[d] == 1 ? ~0U : ~dim_bit(d);
  return among;
}

}  // namespace detail

/// The same elements in row-major order, with other sizes; one may be -1. It copies only if no strides fit.
template <detail::tensor_like X>
detail::view_expr<op::reshape, X> reshape(X&& x, const shape& sizes,
                                          std::source_location where = std::source_location::current()) {
  const detail::extents resolved = detail::resolve_sizes(detail::sizes_of(x), extents_of(sizes));
  return detail::apply_view<op::reshape>(std::forward<X>(x), detail::as_attributes(resolved), where);
}

template <detail::tensor_like X>
detail::view_expr<op::transpose, X> transpose(X&& x, std::int64_t dim0, std::int64_t dim1,
                                              std::source_location where = std::source_location::current()) {
  const std::size_t rank = detail::sizes_of(x).size();
  const sym_int attributes[] = {detail::wrap_dim("transpose", dim0, rank),
                                detail::wrap_dim("transpose", dim1, rank)};
  return detail::apply_view<op::transpose>(std::forward<X>(x), attributes, where);
}

/// Dimension `i` of the result is dimension `order[i]` of `x`.
template <detail::tensor_like X>
detail::view_expr<op::permute, X> permute(X&& x, const dims& order,
                                          std::source_location where = std::source_location::current()) {
  const detail::extents checked = detail::permutation(order, detail::sizes_of(x).size());
  return detail::apply_view<op::permute>(std::forward<X>(x), detail::as_attributes(checked), where);
}

template <detail::tensor_like X>
detail::view_expr<op::flip, X> flip(X&& x, const dims& axes,
                                    std::source_location where = std::source_location::current()) {
  const sym_int attributes[] = {detail::to_set("flip", axes, detail::sizes_of(x).size())};
  return detail::apply_view<op::flip>(std::forward<X>(x), attributes, where);
}

/// Repeats dimensions of size 1, and adds new ones in front. A size of -1 keeps its dimension.
template <detail::tensor_like X>
detail::view_expr<op::expand, X> expand(X&& x, const shape& sizes,
                                        std::source_location where = std::source_location::current()) {
  const detail::extents resolved = detail::expanded_sizes(detail::sizes_of(x), extents_of(sizes));
  return detail::apply_view<op::expand>(std::forward<X>(x), detail::as_attributes(resolved), where);
}

/// Drops those of the dimensions, or of all, that have the size 1.
template <detail::tensor_like X>
detail::view_expr<op::squeeze, X> squeeze(X&& x, const dims& axes = {},
                                          std::source_location where = std::source_location::current()) {
  const detail::extents& sizes = detail::sizes_of(x);
  const sym_int attributes[] = {
      detail::unit_dims(sizes, axes.empty() ? detail::first_dims(sizes.size())
                                            : detail::to_set("squeeze", axes, sizes.size()))};
  return detail::apply_view<op::squeeze>(std::forward<X>(x), attributes, where);
}

template <detail::tensor_like X>
detail::view_expr<op::unsqueeze, X> unsqueeze(X&& x, std::int64_t dim,
                                              std::source_location where = std::source_location::current()) {
  detail::check_rank("unsqueeze", detail::sizes_of(x).size() + 1);
  const sym_int attributes[] = {detail::wrap_dim("unsqueeze", dim, detail::sizes_of(x).size() + 1)};
  return detail::apply_view<op::unsqueeze>(std::forward<X>(x), attributes, where);
}

/// A copy of the array with other sizes, read in row-major order; one size may be -1.
template <class X>
  requires requires(const X& array) { dyn::from(array); }
detail::tensor_like auto from(const X& array, const shape& sizes) {
  auto copy = dyn::from(array);
  const detail::not_recording at_once;
  return decltype(copy)(dyn::reshape(std::move(copy), sizes));
}

DYN_OVERRIDABLE(transpose)
DYN_OVERRIDABLE(unsqueeze)
DYN_OVERRIDABLE_WITH(permute, dims)
DYN_OVERRIDABLE_WITH(flip, dims)
DYN_OVERRIDABLE_WITH(squeeze, dims)
DYN_OVERRIDABLE_WITH(reshape, shape)
DYN_OVERRIDABLE_WITH(expand, shape)

}  // namespace dyn
