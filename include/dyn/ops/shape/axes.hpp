// Views that merge, divide and move axes. Each is a reshape or a permutation under a name of its own.
#pragma once

#include <dyn/ops/shape/views.hpp>

namespace dyn {

namespace op {

struct flatten {
  static constexpr std::string_view name = "flatten";
  DYN_ATTRIBUTES(attributes, (attr::dim, start_dim), (attr::dim, end_dim));

  static bool is_in_order(const detail::op_use& use) {
    const auto given = attributes::of(use.attributes);
    return given.start_dim() <= given.end_dim();
  }
  static constexpr detail::op_form form{.operands = {takes::exact}, .fits = &is_in_order};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    return merged(*shapes[0], values);
  }
  static bool view(detail::layout& view, detail::attribute_values values) {
    return reshape::view(view, detail::as_attributes(merged(view.sizes, values)));
  }

 private:
  static detail::extents merged(const detail::extents& from, detail::attribute_values values) {
    if (from.empty()) return {1, 1};
    const auto given = attributes::of(values);
    detail::extents sizes;
    detail::extents run;
    for (std::size_t d = 0; d < from.size(); ++d) {
      (given.start_dim() <= d && d <= given.end_dim() ? run : sizes).push_back(from[d]);
      if (d == given.end_dim()) sizes.push_back(detail::product(run));
    }
    return sizes;
  }
};

/// Its attributes are those of `reshape`.
struct unflatten : reshape {
  static constexpr std::string_view name = "unflatten";
};

/// Its attributes are those of `permute`.
struct movedim : permute {
  static constexpr std::string_view name = "movedim";
};

}  // namespace op

namespace detail {

inline extents unflattened_sizes(const extents& from, std::int64_t axis, const extents& asked) {
  if (from.empty() || asked.empty())
    fail<shape_error>(
        {"unflatten: the shape ", from, " and the sizes ", asked, " must each have a dimension"});
  const std::size_t dim = wrap_dim("unflatten", axis, from.size());
  check_rank("unflatten", from.size() + asked.size() - 1);
  const extents parts = resolve_sizes("unflatten", extents(1, from[dim]), asked);
  check_sizes("unflatten", parts);
  if (product(parts) != from[dim]) {
    fail<shape_error>({"unflatten: the sizes ", parts, " must multiply to ", from[dim], ", the size of axis ",
                       dim, " of the shape ", from});
  }
  extents sizes = from;
  sizes[dim] = parts[0];
  for (std::size_t k = 1; k < parts.size(); ++k) sizes = with_dim(sizes, dim + k, parts[k]);
  return sizes;
}

inline extents moved_order(const dims& source, const dims& destination, std::size_t rank) {
  if (source.size() != destination.size()) {
    fail<shape_error>({"movedim: there are ", source.size(), " sources and ", destination.size(),
                       " destinations; give one destination for each source"});
  }
  const dim_set moved = to_set("movedim", source, rank);
  const dim_set taken = to_set("movedim", destination, rank);
  extents order(rank, 0);
  for (auto to = destination.begin(); const std::int64_t from : source)
    order[wrap_dim("movedim", *to++, rank)] = wrap_dim("movedim", from, rank);
  for (std::size_t d = 0, next = 0; d < rank; ++d) {
    if (has(taken, d)) continue;
    while (has(moved, next)) ++next;
    order[d] = next++;
  }
  return order;
}

template <>
struct derivative<op::flatten> : derivative<op::reshape> {};
template <>
struct derivative<op::unflatten> : derivative<op::reshape> {};
template <>
struct derivative<op::movedim> : derivative<op::permute> {};

}  // namespace detail

/// Merges the axes from `start_dim` to `end_dim`, both included. It copies only if no strides fit.
template <detail::tensor_like X>
detail::op_expr<op::flatten, X> flatten(X&& x, detail::one_axis start_dim = 0, detail::one_axis end_dim = -1,
                                        std::source_location where = std::source_location::current()) {
  const std::size_t rank = detail::sizes_of(x).size();
  const std::size_t first = detail::wrap_dim("flatten", start_dim, rank);
  const std::size_t last = detail::wrap_dim("flatten", end_dim, rank);
  const sym_int attributes[] = {first, last};
  if (first > last) {
    detail::fail<index_error>({"flatten: start_dim ", start_dim.value, " comes after end_dim ", end_dim.value,
                               " at rank ", rank, "; swap them"});
  }
  return detail::apply_view<op::flatten>(std::forward<X>(x), attributes, where);
}

/// Divides the axis `dim` into several with these sizes; one may be -1.
template <detail::tensor_like X>
detail::op_expr<op::unflatten, X> unflatten(X&& x, detail::one_axis dim, const shape& sizes,
                                            std::source_location where = std::source_location::current()) {
  const detail::extents resolved = detail::unflattened_sizes(detail::sizes_of(x), dim, extents_of(sizes));
  return detail::apply_view<op::unflatten>(std::forward<X>(x), detail::as_attributes(resolved), where);
}

/// Moves each source axis to its destination. The other axes keep their order.
template <detail::tensor_like X>
detail::op_expr<op::movedim, X> movedim(X&& x, const dims& source, const dims& destination,
                                        std::source_location where = std::source_location::current()) {
  const detail::extents order = detail::moved_order(source, destination, detail::sizes_of(x).size());
  return detail::apply_view<op::movedim>(std::forward<X>(x), detail::as_attributes(order), where);
}

DYN_OVERRIDABLE(flatten)
DYN_OVERRIDABLE(unflatten)
DYN_OVERRIDABLE(movedim)

/// `unflatten` of an `any_tensor`, a complex tensor or a type with overrides, with the sizes in braces.
template <detail::intercepting X>
auto unflatten(X&& x, detail::one_axis dim, shape&& sizes) {
  return detail::intercept<op::unflatten>(std::forward<X>(x), dim.value, sizes);
}
/// `movedim` of an `any_tensor`, a complex tensor or a type with overrides, with the axes in braces.
template <detail::intercepting X>
auto movedim(X&& x, dims&& source, dims&& destination) {
  return detail::intercept<op::movedim>(std::forward<X>(x), source, destination);
}

}  // namespace dyn
