// Ops on sums of exponentials. Each subtracts the largest element first, so that none overflows.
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

/// `peak_of`, but 0 in place of an infinity, which would give NaN when subtracted from itself.
template <class T>
tensor<T> finite_peak_of(const tensor<T>& x, const dims& axes) {
  const tensor<T> peak = peak_of(x, axes);
  return dyn::where(dyn::abs(peak) == top_value<T>(), 0, peak);
}

/// The logarithm of a softmax's denominator.
template <class T>
tensor<T> log_total(const tensor<T>& x, const tensor<T>& peak, const dims& axes, bool keepdim = true) {
  return dyn::log(dyn::sum(dyn::exp(x - peak), axes, keepdim));
}

}  // namespace detail

namespace op {

struct softmax : detail::families::formula {
  static constexpr std::string_view name = "softmax";
  DYN_ATTRIBUTES(attributes, (attr::dim, dim));
  static constexpr detail::op_form form{
      .types = dtypes::floats, .overload_types = dtypes::wide_floats, .operands = {takes::tensor}};

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    const tensor<T> x = in[0];
    const std::size_t dim = given.dim();
    const tensor<T> peak = detail::peak_of(x, dim);
    tensor<T> powers = dyn::exp(x - peak);
    const tensor<T> scale = 1 / dyn::sum(powers, dim, true);
    return std::move(powers) * scale;
  }
};

struct log_softmax : detail::families::formula {
  static constexpr std::string_view name = "log_softmax";
  using attributes = softmax::attributes;
  static constexpr detail::op_form form = softmax::form;

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    const tensor<T> x = in[0];
    const tensor<T> peak = detail::peak_of(x, given.dim());
    const tensor<T> total = detail::log_total(x, peak, given.dim());
    return x - peak - total;  // peak + total would round the total away
  }
};

struct logsumexp : detail::families::formula {
  static constexpr std::string_view name = "logsumexp";
  using attributes = detail::reduction_attributes;
  static constexpr detail::op_form form = detail::reduction_form(dtypes::all, dtypes::wide_floats);
  static constexpr auto infer = &detail::reduced_sizes<true>;

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    const tensor<T> x = in[0];
    const dims axes = detail::as_dims(given.dims());
    const tensor<T> shift = detail::finite_peak_of(x, axes);
    return detail::as_reduced<T>(detail::log_total(x, shift, axes) + shift, given);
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

namespace detail {

template <>
struct derivative<op::softmax> {
  static constexpr unsigned reads[] = {reads_result};
  template <class T>
  static void from_result(backward_step& step, const tensor<T>& y) {
    const tensor<T> g = step.grad<T>();
    const tensor<T> along = dyn::sum(g * y, op::softmax::attributes::of(step.attributes).dim(), true);
    step.give(0, (g - along) * y);
  }
  template <class T>
  static void backward(backward_step& step) {
    from_result(step, step.result<T>());
  }
};

template <>
struct derivative<op::log_softmax> {
  static constexpr unsigned reads[] = {reads_result};
  template <class T>
  static void from_result(backward_step& step, const tensor<T>& y) {
    const tensor<T> g = step.grad<T>();
    step.give(0, g - dyn::exp(y) * dyn::sum(g, op::softmax::attributes::of(step.attributes).dim(), true));
  }
  template <class T>
  static void backward(backward_step& step) {
    from_result(step, step.result<T>());
  }
};

template <one_of<op::softmax, op::log_softmax> Op>
struct derivative<on_narrow_floats<Op>> {
  static constexpr unsigned reads[] = {reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    derivative<Op>::from_result(
        step, apply_op<tensor<T>>(composite_info<Op, T>, {tensor_operand(step.operand<T>(0))},
                                  step.attributes, {}));
  }
};

/// This derivative does not read the result, in which a large peak has rounded the logarithm of the total
/// away.
template <>
struct derivative<op::logsumexp> {
  static constexpr bool is_reduction = true;
  static constexpr unsigned reads[] = {reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    const dims axes = as_dims(reduced_in(step));
    const tensor<T> x = step.operand<T>(0);
    const tensor<T> shift = finite_peak_of(x, axes);
    const tensor<T> total = log_total(x, shift, axes);
    step.give(0, dyn::exp(x - shift - total) * unreduced(step.grad<T>(), step.attributes));
  }
};

}  // namespace detail
}  // namespace dyn
