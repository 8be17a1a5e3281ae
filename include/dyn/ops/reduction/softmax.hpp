// Ops on sums of exponentials. Each takes the largest element off first, so that none overflows.
#pragma once

#include <dyn/core/floats.hpp>
#include <dyn/ops/pointwise/math.hpp>
#include <dyn/ops/reduction/reduce.hpp>
#include <dyn/ops/shape/factories.hpp>

namespace dyn {

namespace detail {

/// The largest elements, or 0 where there are none.
template <class T>
tensor<T> peak_of(const tensor<T>& x, const dims& axes) {
  if (product(sizes_of(x)) == 0) return dyn::zeros<T>({});
  return dyn::amax(x, axes, true);
}

/// The logarithm of a softmax's denominator.
template <class T>
tensor<T> log_total(const tensor<T>& x, const tensor<T>& peak, const dims& axes, bool keepdim = true) {
  return dyn::log(dyn::sum(dyn::exp(x - peak), axes, keepdim));
}

}  // namespace detail

namespace op {

struct softmax {
  static constexpr std::string_view name = "softmax";
  static constexpr detail::attribute_spec attributes[] = {{"dim", detail::attribute_kind::fixed}};
  static constexpr decltype(detail::op_info::infer) infer = nullptr;

  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    using wide = tensor<detail::widened<T>>;
    const wide x = detail::widen<T>(in[0]);
    const std::int64_t dim = values[0].value();
    const wide peak = detail::peak_of(x, dim);
    wide powers = dyn::exp(x - peak);
    const wide scale = 1 / dyn::sum(powers, dim, true);
    return detail::narrow<T>(std::move(powers) * scale);
  }
};

struct log_softmax {
  static constexpr std::string_view name = "log_softmax";
  static constexpr detail::span<const detail::attribute_spec> attributes = softmax::attributes;
  static constexpr decltype(detail::op_info::infer) infer = nullptr;

  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    using wide = tensor<detail::widened<T>>;
    const wide x = detail::widen<T>(in[0]);
    const wide peak = detail::peak_of(x, values[0].value());
    const wide total = detail::log_total(x, peak, values[0].value());
    return detail::narrow<T>(x - peak - total);  // peak + total would round the total away
  }
};

struct logsumexp {
  static constexpr std::string_view name = "logsumexp";
  static constexpr detail::span<const detail::attribute_spec> attributes = detail::reduction_attributes;
  static constexpr auto infer = &detail::reduced_sizes<true>;

  template <class T, class From>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    using wide = detail::widened<T>;
    const tensor<wide> x = detail::converted<wide, From>(in[0]);
    const dims axes = detail::as_dims(values[0]);
    const tensor<wide> peak = detail::peak_of(x, axes);
    // An infinite peak would be taken from itself.
    const tensor<wide> shift = dyn::where(dyn::abs(peak) == detail::top_value<wide>(), 0, peak);
    tensor<wide> y = detail::log_total(x, shift, axes) + shift;
    if (values[1] == 0) y = dyn::squeeze(std::move(y), axes);
    return detail::narrow<T>(std::move(y));
  }
};

}  // namespace op

/// `exp(x)` over its sum along `dim`. A row of only -inf gives NaN.
template <detail::tensor_like X>
detail::op_expr<op::softmax, X> softmax(X&& x, detail::one_axis dim,
                                        std::source_location where = std::source_location::current()) {
  const sym_int attributes[] = {detail::wrap_dim("softmax", dim, detail::sizes_of(x).size())};
  const detail::operand operands[] = {detail::tensor_operand(std::forward<X>(x))};
  return detail::apply_composite<op::softmax, X>(operands, attributes, where);
}

/// `log(softmax(x, dim))`, accurate where the softmax would round to 0.
template <detail::tensor_like X>
detail::op_expr<op::log_softmax, X> log_softmax(
    X&& x, detail::one_axis dim, std::source_location where = std::source_location::current()) {
  const sym_int attributes[] = {detail::wrap_dim("log_softmax", dim, detail::sizes_of(x).size())};
  const detail::operand operands[] = {detail::tensor_operand(std::forward<X>(x))};
  return detail::apply_composite<op::log_softmax, X>(operands, attributes, where);
}

/// `log(sum(exp(x), dim, keepdim))` without overflow. Integers become `float`.
template <detail::tensor_like X, class T = detail::float_if_integral<detail::element_of<X>>>
expr<T, op::logsumexp, detail::absorbed<X>> logsumexp(
    X&& x, const dims& dim, detail::keep_flag keepdim = false,
    std::source_location where = std::source_location::current()) {
  const sym_int attributes[] = {detail::reduced_axes("logsumexp", dim, detail::sizes_of(x).size()),
                                keepdim.value};
  return detail::apply_op<expr<T, op::logsumexp, detail::absorbed<X>>>(
      detail::composite_info<op::logsumexp, T, detail::element_of<X>>,
      {detail::tensor_operand(std::forward<X>(x))}, attributes, where);
}

DYN_OVERRIDABLE(softmax)
DYN_OVERRIDABLE(log_softmax)
DYN_OVERRIDABLE_WITH(logsumexp, dims)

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
struct detail::derivative<op::log_softmax> {
  static constexpr unsigned reads[] = {reads_result};
  template <class T>
  static void backward(backward_step& step) {
    const tensor<T> g = step.grad<T>();
    step.give(0, g - dyn::exp(step.result<T>()) * dyn::sum(g, step.attributes[0].value(), true));
  }
};

template <>
struct detail::derivative<op::logsumexp> {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_result};
  template <class T>
  static void backward(backward_step& step) {
    const tensor<T> g = unreduced(step.grad<T>(), step.attributes);
    step.give(0, dyn::exp(step.operand<T>(0) - unreduced(step.result<T>(), step.attributes)) * g);
  }
};

}  // namespace dyn
