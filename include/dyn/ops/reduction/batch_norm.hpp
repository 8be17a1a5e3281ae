// Batch norm: by the statistics of the batch in training, and by running ones in evaluation.
#pragma once

#include <dyn/ops/reduction/running_statistic.hpp>
#include <dyn/ops/reduction/standardise.hpp>
#include <dyn/ops/reduction/statistics.hpp>
#include <dyn/trace/contexts.hpp>

namespace dyn {

namespace op {

struct batch_norm : detail::families::formula {
  static constexpr std::string_view name = "batch_norm";
  DYN_ATTRIBUTES(attributes, (attr::flag, training), (attr::flag, weight), (attr::flag, bias));

  static bool is_training(const detail::op_use& use) { return attributes::of(use.attributes).training(); }
  static constexpr detail::op_form form{
      .types = dtypes::floats,
      .overload_types = dtypes::wide_floats,
      .operands = {takes::tensor, takes::scalar, takes::if_flag(1, takes::tensor),
                   takes::if_flag(2, takes::tensor)},
      .fits = &is_training,
      .updates_arguments = true};

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::extents& sizes = *shapes[0];
    detail::check_parameters(op, shapes, detail::extents(1, detail::channels_of(op, sizes)),
                             "the weight, the bias and the running statistics");
    if (attributes::of(values).training() && detail::product(detail::kept_sizes(sizes, 0b10)) == 1) {
      detail::fail<shape_error>({"batch_norm: the shape ", sizes,
                                 " has one value for each channel, and so no variance; train on a larger "
                                 "batch, or turn training off"});
    }
    return sizes;
  }

  static detail::norm_frame frame(const detail::extents& sizes, attributes /*given*/ = {}) {
    const detail::dim_set others = detail::first_dims(sizes.size()) & ~detail::dim_bit(1);
    return {sizes, others, others};
  }

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    return detail::standardise(frame(detail::sizes_of(in[0])), in, {given.weight(), given.bias()});
  }
};

}  // namespace op

namespace detail {

/// In evaluation, the last two operands are the running mean and variance.
struct running_batch_norm : op::batch_norm {
  static bool is_evaluating(const op_use& use) { return !is_training(use); }
  static constexpr op_form form{.operands = {takes::tensor, takes::scalar, takes::if_flag(1, takes::tensor),
                                             takes::if_flag(2, takes::tensor), takes::tensor, takes::tensor},
                                .fits = &is_evaluating};

  template <class T>
  static tensor<T> define(inputs<T> in, attributes given) {
    const norm_frame axes = frame(sizes_of(in[0]));
    const tensor<T> centre = axes.parameter(in[in.size() - 2]);
    const tensor<T> spread = axes.parameter(in.back()) + in[1];
    // Half of the distance from the mean cannot overflow.
    return scale_and_shift(in[0] * 0.5 - tensor<T>(centre * 0.5), tensor<T>(dyn::rsqrt(spread) * 2), axes, in,
                           {given.weight(), given.bias()});
  }
};

template <class T>
inline constexpr overload_set overloads<op::batch_norm, T> = {
    composite_info<op::batch_norm, T>, {composite_info<running_batch_norm, T>, running_batch_norm::form}};

}  // namespace detail

template <>
struct detail::derivative<op::batch_norm> : standardising_derivative<op::batch_norm> {};

/// Normalises each channel of [batch, channels, ...]. In evaluation it uses the running statistics. In
/// training it uses the batch's, and moves the running ones, if they are given, `momentum` of the way towards
/// them; no gradient flows through that.
template <detail::tensor_like X>
detail::op_expr<op::batch_norm, X> batch_norm(X&& x,
                                              detail::running_statistic<detail::element_of<X>> running_mean,
                                              detail::running_statistic<detail::element_of<X>> running_var,
                                              optional_tensor<detail::element_of<X>> weight = {},
                                              optional_tensor<detail::element_of<X>> bias = {},
                                              bool training = false, double momentum = 0.1, double eps = 1e-5,
                                              std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  using result = detail::op_expr<op::batch_norm, X>;
  static_assert(detail::floating<T>,
                "dyn::batch_norm needs a floating tensor; convert it with dyn::cast<float>");
  const bool has_running = running_mean.current.value.has_value();
  if (has_running != running_var.current.value.has_value() || (!has_running && !training))
    detail::fail<error>(
        {"batch_norm: give both running_mean and running_var; only training can do with neither"});
  if (training ? !(eps > 0) : !(eps >= 0))
    detail::fail<error>({"batch_norm: eps is ", eps, ", but must be positive, or 0 in evaluation"});

  const tensor<T> input = std::forward<X>(x);
  const sym_int attributes[] = {training, weight.value.has_value(), bias.value.has_value()};
  const detail::given_operands operands(
      {detail::tensor_operand(input), detail::scalar_operand(static_cast<detail::widened<T>>(eps))}, weight,
      bias, running_mean.current, running_var.current);
  if (!training) {
    return detail::access::wrap<result>(detail::dispatch(
        detail::composite_info<detail::running_batch_norm, T>, operands.all(), attributes, where));
  }

  const detail::op_info& info = detail::composite_info<op::batch_norm, T>;
  const detail::extents& sizes = detail::sizes_of(input);
  if (has_running) {
    if (running_mean.variable == nullptr || running_var.variable == nullptr) {
      detail::fail<error>(
          {"batch_norm: training updates running_mean and running_var, but one is const or "
           "temporary; pass variables, or std::nullopt for both"});
    }
    const detail::extents* const shapes[] = {&sizes, nullptr, &detail::sizes_of(*running_mean.current.value),
                                             &detail::sizes_of(*running_var.current.value)};
    op::batch_norm::infer(info, shapes, attributes);
  }
  const std::size_t count = operands.all().size() - (has_running ? 2 : 0);
  auto y =
      detail::access::wrap<result>(detail::dispatch(info, operands.all().first(count), attributes, where));
  if (has_running && detail::product(sizes) != 0) {
    const no_grad untracked;
    const dims axes = detail::as_dims(op::batch_norm::frame(sizes).axes);
    const tensor<detail::widened<T>> wide = detail::widen<T>(input);
    running_mean.move_towards(dyn::mean(wide, axes, false, where), momentum);
    running_var.move_towards(dyn::var(wide, axes, 1, false, where), momentum);
  }
  return y;
}

DYN_OVERRIDABLE(batch_norm)

/// `batch_norm` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X, class M = std::optional<any_tensor>, class V = M>
any_tensor batch_norm(X&& x, M&& running_mean, V&& running_var, detail::maybe_erased weight,
                      detail::maybe_erased bias = {}, bool training = false, double momentum = 0.1,
                      double eps = 1e-5) {
  return detail::call_erased<op::batch_norm>(std::forward<X>(x), std::forward<M>(running_mean),
                                             std::forward<V>(running_var), weight, bias, training, momentum,
                                             eps);
}

}  // namespace dyn
