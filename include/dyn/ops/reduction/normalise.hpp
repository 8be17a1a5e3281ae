// Variance, softmax and layer norm. Each is recorded as one op, and planned as the simpler ops that define
// it.
#pragma once

#include <dyn/ops/composite.hpp>
#include <dyn/ops/pointwise/arithmetic.hpp>
#include <dyn/ops/pointwise/math.hpp>
#include <dyn/ops/reduction/reduce.hpp>

namespace dyn {

namespace op {

struct var {
  static constexpr std::string_view name = "var";
  static constexpr std::span<const detail::attribute_spec> attributes = detail::reduction_attributes;
  static constexpr auto infer = &detail::reduced_sizes<true>;

  /// Two passes, because the one-pass formula cancels when the mean is large.
  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    using wide = detail::widened<T>;
    const tensor<wide> x = detail::widen<T>(in[0]);
    const dims axes = detail::as_dims(values[0]);
    sym_int count = 1;
    for (const std::int64_t dim : axes) count = count * size_of(x, dim);
    const tensor<wide> centred = x - dyn::mean(x, axes, true);
    const tensor<wide> freedom = dyn::cast<wide>(detail::size_tensor(count));
    const tensor<wide> surplus = freedom - in[1].as<wide>();
    const tensor<wide> divisor = dyn::relu(surplus);
    return detail::narrow<T>(dyn::sum(centred * centred, axes, values[1] != 0) / divisor);
  }
};

struct softmax {
  static constexpr std::string_view name = "softmax";
  static constexpr detail::attribute_spec attributes[] = {{"dim", detail::attribute_kind::fixed}};
  static constexpr decltype(detail::op_info::infer) infer = nullptr;

  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    using wide = tensor<detail::widened<T>>;
    const wide x = detail::widen<T>(in[0]);
    const std::int64_t dim = values[0].value();
    if (x.rank() != 0 && size_of(x, dim) == 0) return detail::narrow<T>(dyn::exp(x));
    wide powers = dyn::exp(x - dyn::amax(x, dim, true));
    const wide scale = 1 / dyn::sum(powers, dim, true);
    return detail::narrow<T>(std::move(powers) * scale);
  }
};

/// Its operands are the input, eps, and then the weight and the bias where it has them.
struct layer_norm {
  static constexpr std::string_view name = "layer_norm";
  static constexpr detail::attribute_spec attributes[] = {{"dims", detail::attribute_kind::axes},
                                                          {"weight", detail::attribute_kind::fixed},
                                                          {"bias", detail::attribute_kind::fixed}};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    detail::extents normalised;
    for (const std::int64_t dim : detail::as_dims(values[0]))
      normalised.push_back((*shapes[0])[static_cast<std::size_t>(dim)]);
    for (const detail::extents* sizes : shapes.subspan(2)) {
      if (!std::equal(sizes->begin(), sizes->end(), normalised.begin(), normalised.end())) {
        detail::fail<shape_error>(
            {"layer_norm: the weight and the bias must have the shape ", normalised, ", not ", *sizes});
      }
    }
    return *shapes[0];
  }

  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    using wide = tensor<detail::widened<T>>;
    const wide x = detail::widen<T>(in[0]);
    const dims axes = detail::as_dims(values[0]);
    wide y = x - dyn::mean(x, axes, true);
    const wide spread = dyn::mean(y * y, axes, true) + in[1].as<detail::widened<T>>();
    const wide scale = dyn::rsqrt(spread);
    if (in.size() == 4)
      return detail::narrow<T>(std::move(y) * scale * detail::widen<T>(in[2]) + detail::widen<T>(in[3]));
    y *= scale;
    if (values[1] != 0) y *= detail::widen<T>(in[2]);
    if (values[2] != 0) y += detail::widen<T>(in[2]);
    return detail::narrow<T>(std::move(y));
  }
};

}  // namespace op

namespace detail {
template <class Op, class X>
using composite_expr = expr<element_of<X>, Op, absorbed<X>>;

template <class Op, class X>
composite_expr<Op, X> apply_composite(std::span<const operand> operands, attribute_values attributes,
                                      location where) {
  static_assert(floating<element_of<X>>,
                "dyn: var, softmax and layer_norm need a floating tensor; convert it with dyn::cast<float>");
  return access::wrap<composite_expr<Op, X>>(
      dispatch(composite_info<Op, float_if_integral<element_of<X>>>, operands, attributes, where));
}
}  // namespace detail

/// The sum of squared deviations, over the count less `correction`.
template <detail::tensor_like X>
detail::composite_expr<op::var, X> var(X&& x, const dims& dim = {}, double correction = 1,
                                       bool keepdim = false,
                                       std::source_location where = std::source_location::current()) {
  const sym_int attributes[] = {detail::reduced_axes("var", dim, static_cast<std::size_t>(x.rank())),
                                keepdim};
  const detail::operand operands[] = {
      detail::tensor_operand(std::forward<X>(x)),
      detail::scalar_operand(static_cast<detail::widened<detail::element_of<X>>>(correction))};
  return detail::apply_composite<op::var, X>(operands, attributes, where);
}

template <detail::tensor_like X>
detail::composite_expr<op::softmax, X> softmax(X&& x, std::int64_t dim,
                                               std::source_location where = std::source_location::current()) {
  const sym_int attributes[] = {detail::wrap_dim("softmax", dim, static_cast<std::size_t>(x.rank()))};
  const detail::operand operands[] = {detail::tensor_operand(std::forward<X>(x))};
  return detail::apply_composite<op::softmax, X>(operands, attributes, where);
}

/// Normalises over the last dimensions, whose sizes must be `normalized_shape`.
template <detail::tensor_like X>
detail::composite_expr<op::layer_norm, X> layer_norm(
    X&& x, const shape& normalized_shape, optional_tensor<detail::element_of<X>> weight = {},
    optional_tensor<detail::element_of<X>> bias = {}, double eps = 1e-5,
    std::source_location where = std::source_location::current()) {
  const detail::extents& sizes = detail::access::data(x).view.sizes;
  const detail::extents& last = extents_of(normalized_shape);
  if (last.empty() || last.size() > sizes.size() ||
      !std::equal(last.begin(), last.end(), sizes.end() - last.size())) {
    detail::fail<shape_error>({"layer_norm: normalized_shape is ", last,
                               ", but must be the last sizes of the input's shape ", sizes});
  }
  const sym_int attributes[] = {
      detail::first_dims(sizes.size()) & ~detail::first_dims(sizes.size() - last.size()),
      weight.value.has_value(), bias.value.has_value()};
  detail::operand operands[4] = {
      detail::tensor_operand(std::forward<X>(x)),
      detail::scalar_operand(static_cast<detail::widened<detail::element_of<X>>>(eps))};
  std::size_t count = 2;
  if (weight.value) operands[count++] = detail::tensor_operand(std::move(*weight.value));
  if (bias.value) operands[count++] = detail::tensor_operand(std::move(*bias.value));
  return detail::apply_composite<op::layer_norm, X>({operands, count}, attributes, where);
}

DYN_OVERRIDABLE_WITH(var, dims)
DYN_OVERRIDABLE(softmax)
DYN_OVERRIDABLE_WITH(layer_norm, shape)

template <>
struct detail::derivative<op::softmax> {
  static constexpr unsigned reads[] = {reads_result};
  template <class T>
  static void backward(backward_step& step) {
    const tensor<T> g = step.grad<T>();
    const tensor<T> y = step.result<T>();
    const tensor<T> along = dyn::sum(g * y, step.attributes[0].value(), true);
    step.give(0, (g - along) * y);
  }
};

template <>
struct detail::derivative<op::layer_norm> {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_operand(2), 0, reads_operand(0), 0};
  template <class T>
  static void backward(backward_step& step) {
    const bool has_weight = step.attributes[1] != 0;
    const dims axes = as_dims(step.attributes[0]);
    tensor<T> g = step.grad<T>();
    const std::size_t bias = step.operand_count() - 1;
    if (step.attributes[2] != 0 && step.wants(bias)) step.give(bias, g);
    if (!step.wants(0) && !(has_weight && step.wants(2))) return;
    const tensor<T> x = step.operand<T>(0);
    const tensor<T> centred = x - dyn::mean(x, axes, true);
    const tensor<T> spread = dyn::mean(centred * centred, axes, true) + step.scalar<T>(1);
    const tensor<T> scale = dyn::rsqrt(spread);
    const tensor<T> unit = centred * scale;
    if (has_weight && step.wants(2)) step.give(2, g * unit);
    if (!step.wants(0)) return;
    if (has_weight) g = g * step.operand<T>(2);
    step.give(0, (g - dyn::mean(g, axes, true) - unit * dyn::mean(g * unit, axes, true)) * scale);
  }
};

}  // namespace dyn
