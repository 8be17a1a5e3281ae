// The norms that work on each sample alone: layer, root-mean-square and group norm.
#pragma once

#include <dyn/ops/reduction/standardise.hpp>

namespace dyn {

namespace op {

struct layer_norm : detail::families::formula {
  static constexpr std::string_view name = "layer_norm";
  DYN_ATTRIBUTES(attributes, (attr::axes, dims), (attr::flag, weight), (attr::flag, bias));

  static bool reduces_last_axes(const detail::op_use& use) {
    const detail::dim_set axes = attributes::of(use.attributes).dims();
    return axes != 0 && (axes | (axes - 1)) == detail::first_dims(use.rank());
  }
  static constexpr detail::op_form form{
      .types = dtypes::floats,
      .overload_types = dtypes::wide_floats,
      .operands = {takes::tensor, takes::scalar, takes::if_flag(1, takes::tensor),
                   takes::if_flag(2, takes::tensor)},
      .fits = &reduces_last_axes};

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    detail::extents normalised;
    for (const std::int64_t dim : detail::as_dims(attributes::of(values).dims()))
      normalised.push_back((*shapes[0])[static_cast<std::size_t>(dim)]);
    detail::check_parameters(op, shapes, normalised,
                             values.size() == 3 ? "the weight and the bias" : "the weight");
    return *shapes[0];
  }

  static detail::norm_frame frame(const detail::extents& sizes, attributes given) {
    const detail::dim_set axes = given.dims();
    return {sizes, axes, detail::first_dims(sizes.size()) & ~axes};
  }

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    return detail::standardise(frame(detail::sizes_of(in[0]), given), in, {given.weight(), given.bias()});
  }
};

/// Its operands are the input, eps, and the weight if it has one.
struct rms_norm : detail::families::formula {
  static constexpr std::string_view name = "rms_norm";
  DYN_ATTRIBUTES(attributes, (attr::axes, dims), (attr::flag, weight));
  static constexpr detail::op_form form{
      .types = dtypes::floats,
      .overload_types = dtypes::wide_floats,
      .operands = {takes::tensor, takes::scalar, takes::if_flag(1, takes::tensor)},
      .fits = &layer_norm::reduces_last_axes};
  static constexpr auto infer = &layer_norm::infer;

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    const tensor<T> eps = in[1];
    detail::squared_elements<T> of(in[0], given.dims(), eps);
    const tensor<T> scale = of.standardising_scales(eps).for_terms;
    if (!given.weight()) return of.take_terms() * scale;
    return of.take_terms() * scale * in[2];
  }
};

struct group_norm : detail::families::formula {
  static constexpr std::string_view name = "group_norm";
  DYN_ATTRIBUTES(attributes, (attr::between<std::int64_t, 0, max_elements>, num_groups), (attr::flag, weight),
                 (attr::flag, bias));
  static constexpr detail::op_form form{
      .types = dtypes::floats,
      .overload_types = dtypes::wide_floats,
      .operands = {takes::tensor, takes::scalar, takes::if_flag(1, takes::tensor),
                   takes::if_flag(2, takes::tensor)}};

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const sym_int channels = detail::channels_of(op, *shapes[0]);
    const std::int64_t groups = attributes::of(values).num_groups();
    if (groups <= 0 || channels % groups != 0) {
      detail::fail<shape_error>({"group_norm: the ", channels, " channels of the shape ", *shapes[0],
                                 " cannot form ", groups, " groups; num_groups must divide them"});
    }
    detail::check_parameters(op, shapes, detail::extents(1, channels));
    return *shapes[0];
  }

  /// Views the input as [batch, group, channel in the group, position].
  static detail::norm_frame frame(const detail::extents& sizes, attributes given) {
    const sym_int positions = detail::product(detail::kept_sizes(sizes, 0b11));
    return {extents_of(shape{sizes[0], given.num_groups(), sizes[1] / given.num_groups(), positions}), 0b1100,
            0b1001};
  }

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    return detail::standardise(frame(detail::sizes_of(in[0]), given), in, {given.weight(), given.bias()});
  }
};

}  // namespace op

namespace detail {

/// The last axes of `sizes`, which must have the sizes `last`.
inline dim_set normalised_axes(std::string_view op, const extents& sizes, const extents& last) {
  if (last.empty() || last.size() > sizes.size() ||
      !std::equal(last.begin(), last.end(), sizes.end() - last.size())) {
    fail<shape_error>(
        {op, ": normalized_shape is ", last, ", but must be the last sizes of the input's shape ", sizes});
  }
  return first_dims(sizes.size()) & ~first_dims(sizes.size() - last.size());
}

/// A norm whose attributes are `first`, and whether it has each of the parameters.
template <class Op, class X, class... T>
op_expr<Op, X> apply_norm(X&& x, sym_int first, double eps, location where,
                          const optional_tensor<T>&... parameters) {
  const sym_int attributes[] = {first, parameters.value.has_value()...};
  const given_operands operands(
      {tensor_operand(std::forward<X>(x)), scalar_operand(static_cast<widened<element_of<X>>>(eps))},
      parameters...);
  return apply_composite<Op, X>(operands.all(), attributes, where);
}

}  // namespace detail

/// Normalises over the last dimensions, whose sizes must be `normalized_shape`.
template <detail::tensor_like X>
detail::op_expr<op::layer_norm, X> layer_norm(X&& x, const shape& normalized_shape,
                                              optional_tensor<detail::element_of<X>> weight = {},
                                              optional_tensor<detail::element_of<X>> bias = {},
                                              double eps = 1e-5,
                                              std::source_location where = std::source_location::current()) {
  const sym_int axes =
      detail::normalised_axes("layer_norm", detail::sizes_of(x), extents_of(normalized_shape));
  return detail::apply_norm<op::layer_norm>(std::forward<X>(x), axes, eps, where, weight, bias);
}

/// Divides by the root mean square over the last dimensions, whose sizes must be `normalized_shape`. By
/// default `eps` is the machine epsilon of `double` for `double`, and of `float` otherwise.
template <detail::tensor_like X>
detail::op_expr<op::rms_norm, X> rms_norm(X&& x, const shape& normalized_shape,
                                          optional_tensor<detail::element_of<X>> weight = {},
                                          std::optional<double> eps = std::nullopt,
                                          std::source_location where = std::source_location::current()) {
  const sym_int axes = detail::normalised_axes("rms_norm", detail::sizes_of(x), extents_of(normalized_shape));
  constexpr double least = std::numeric_limits<detail::widened<detail::element_of<X>>>::epsilon();
  return detail::apply_norm<op::rms_norm>(std::forward<X>(x), axes, eps.value_or(least), where, weight);
}

/// Normalises each sample of [batch, channels, ...] over each group of its channels. The weight and the bias
/// hold one number for each channel.
template <detail::tensor_like X>
detail::op_expr<op::group_norm, X> group_norm(X&& x, std::int64_t num_groups,
                                              optional_tensor<detail::element_of<X>> weight = {},
                                              optional_tensor<detail::element_of<X>> bias = {},
                                              double eps = 1e-5,
                                              std::source_location where = std::source_location::current()) {
  return detail::apply_norm<op::group_norm>(std::forward<X>(x), num_groups, eps, where, weight, bias);
}

DYN_OVERRIDABLE_WITH(layer_norm, shape)
DYN_OVERRIDABLE_WITH(rms_norm, shape)
DYN_OVERRIDABLE(group_norm)

/// `layer_norm` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X>
any_tensor layer_norm(X&& x, const shape& normalized_shape, detail::maybe_erased weight,
                      detail::maybe_erased bias = {}, double eps = 1e-5) {
  return detail::call_erased<op::layer_norm>(std::forward<X>(x), normalized_shape, weight, bias, eps);
}
/// `rms_norm` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X>
any_tensor rms_norm(X&& x, const shape& normalized_shape, detail::maybe_erased weight,
                    std::optional<double> eps = std::nullopt) {
  return detail::call_erased<op::rms_norm>(std::forward<X>(x), normalized_shape, weight, eps);
}
/// `group_norm` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X>
any_tensor group_norm(X&& x, std::int64_t num_groups, detail::maybe_erased weight,
                      detail::maybe_erased bias = {}, double eps = 1e-5) {
  return detail::call_erased<op::group_norm>(std::forward<X>(x), num_groups, weight, bias, eps);
}

template <>
struct detail::derivative<op::layer_norm> : standardising_derivative<op::layer_norm> {};

template <>
struct detail::derivative<op::group_norm> : standardising_derivative<op::group_norm> {};

template <>
struct detail::derivative<op::rms_norm> {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_operand(2), 0, reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    const auto given = op::rms_norm::attributes::of(step.attributes);
    const bool has_weight = given.weight();
    const dims axes = as_dims(given.dims());
    const T eps = step.scalar<T>(1);
    squared_elements<T> of(step.operand<T>(0), given.dims(), eps);
    const auto scales = of.standardising_scales(eps);
    const tensor<T> unit = of.take_terms() * scales.for_terms;
    tensor<T> g = step.grad<T>();
    if (has_weight && step.wants(2)) step.give(2, g * unit);
    if (!step.wants(0)) return;
    if (has_weight) g = g * step.operand<T>(2);
    step.give(0, (g - unit * dyn::mean(g * unit, axes, true)) * scales.for_elements);
  }
};

}  // namespace dyn
