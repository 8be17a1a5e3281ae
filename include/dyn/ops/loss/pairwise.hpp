// Losses that compare each element of the input with one of the target.
#pragma once

#include <dyn/ops/loss/common.hpp>
#include <dyn/ops/pointwise/activation.hpp>

namespace dyn {

namespace detail::families {

/// A loss on `input - target`. Its operands are those two, its scalars, and the weight if it has one.
struct regression {
  static constexpr attribute_spec attributes[] = {reduction_of_loss, attr::flag("weight")};
  static constexpr op_form form{.types = dtypes::floats,
                                .overload_types = dtypes::wide_floats,
                                .operands = {takes::tensor, takes::tensor, takes::if_flag(1, takes::tensor)},
                                .mixes = mixed_types::promoted};

  static extents infer(const op_info& op, operand_shapes shapes, attribute_values values) {
    extents sizes = *shapes[0];
    if (!broadcast_with(sizes, *shapes[1])) {
      fail<shape_error>({op.name, ": the input's shape ", *shapes[0], " and the target's shape ", *shapes[1],
                         " do not broadcast; give them one shape"});
    }
    check_sizes(op.name, sizes);
    if (values[1] != 0) check_same_shape(op, "the weight", *shapes.back(), *shapes[0]);
    return reduction_of(values) == loss_reduction::none ? sizes : extents{};
  }

  template <class T, class Input, class Target>
  static tensor<widened<T>> difference(std::span<const any_tensor> in) {
    return converted<widened<T>, Input>(in[0]) - converted<widened<T>, Target>(in[1]);
  }

  /// Half of it, which cannot overflow.
  template <class T, class Input, class Target>
  static tensor<widened<T>> half_difference(std::span<const any_tensor> in) {
    return converted<widened<T>, Input>(in[0]) * 0.5 - converted<widened<T>, Target>(in[1]) * 0.5;
  }

  /// The loss, before it is rounded to `T`.
  template <class T>
  static tensor<widened<T>> weighted(tensor<widened<T>> terms, std::span<const any_tensor> in,
                                     attribute_values values) {
    if (values[1] == 0) return reduced_loss(std::move(terms), values);
    const tensor<widened<T>> weight = widen<T>(in.back());
    return reduced_loss<widened<T>>(std::move(terms) * weight, weight, values);
  }
};

}  // namespace detail::families

namespace detail {

/// `mse_loss` at the element types of its input and its target, on which its derivative depends.
template <class Input, class Target>
struct squared_error {};

template <class Input, class Target>
struct derivative<squared_error<Input, Target>> {
  static constexpr unsigned all = reads_operand(0) | reads_operand(1) | reads_operand(2);
  static constexpr unsigned reads[] = {all, all, all};
  template <class T>
  static void backward(backward_step& step) {
    const bool is_weighted = step.attributes[1] != 0;
    const bool averages = reduction_of(step.attributes) == loss_reduction::mean;
    const tensor<T> input = converted<T, widened<Input>>(step.any_operand(0));
    const tensor<T> target = converted<T, widened<Target>>(step.any_operand(1));
    const tensor<T> half_gap = input * 0.5 - target * 0.5;
    const tensor<T> weight = is_weighted ? step.operand<T>(2) : tensor<T>();
    const extents& sizes = sizes_of(half_gap);
    tensor<T> g = step.grad<T>();
    if (averages)
      g = g / (is_weighted ? tensor<T>(dyn::sum(weight)) : folded_count<T>(sizes, first_dims(sizes.size())));
    if (is_weighted && step.wants(2)) {
      const tensor<T> gap = half_gap * 2;
      step.give(2, gap * g * gap);
      if (averages) step.give(2, -g * reduced_loss<T>(gap * weight * gap, weight, step.attributes));
    }
    if (is_weighted) g = g * weight;
    if (step.wants(0)) step.give(0, half_gap * tensor<T>(g * 4));
    if (step.wants(1)) step.give(1, half_gap * tensor<T>(g * -4));
  }
};

}  // namespace detail

namespace op {

struct mse_loss : detail::families::regression {
  static constexpr std::string_view name = "mse_loss";

  template <class T, class Input, class Target>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    using wide = detail::widened<T>;
    const tensor<wide> gap = difference<T, Input, Target>(in);
    const tensor<wide> loss = weighted<T>(gap * gap, in, values);
    if (detail::reduction_of(values) != detail::loss_reduction::mean ||
        (detail::runs_at_once() && detail::is_finite(loss.item())))
      return detail::narrow<T>(loss);
    // One square can overflow though the mean fits, so the same pass also adds smaller ones.
    constexpr wide step = 0x1p20;
    const tensor<wide> shrunk = gap * (1 / step);
    const tensor<wide> shrunk_loss = weighted<T>(shrunk * shrunk, in, values);
    return detail::narrow<T>(dyn::where(dyn::isfinite(loss), loss, shrunk_loss * (step * step)));
  }
  template <class T, class Input, class Target>
  static constexpr void amend(detail::op_info& info) {
    info.derivative = detail::derivative_for<detail::squared_error<Input, Target>, T>();
  }
};

struct l1_loss : detail::families::regression {
  static constexpr std::string_view name = "l1_loss";

  template <class T, class Input, class Target>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    return detail::narrow<T>(tensor<detail::widened<T>>(
        weighted<T>(dyn::abs(half_difference<T, Input, Target>(in)), in, values) * 2));
  }
};

struct huber_loss : detail::families::regression {
  static constexpr std::string_view name = "huber_loss";
  static constexpr detail::op_form form{
      .types = dtypes::floats,
      .overload_types = dtypes::wide_floats,
      .operands = {takes::tensor, takes::tensor, takes::scalar, takes::if_flag(1, takes::tensor)},
      .mixes = detail::mixed_types::promoted};

  template <class T, class Input, class Target>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    using wide = detail::widened<T>;
    const tensor<wide> half_gap = half_difference<T, Input, Target>(in);
    const tensor<wide> delta = in[2].as<wide>();
    const tensor<wide> slope = dyn::clamp(tensor<wide>(half_gap * 2), tensor<wide>(-delta), delta);
    tensor<wide> terms = (half_gap - slope * 0.25) * slope;
    if (values[1] != 0) terms = std::move(terms) * detail::widen<T>(in.back());
    return detail::narrow<T>(tensor<wide>(detail::reduced_loss(std::move(terms), values) * 2));
  }
};

/// Its operands are the input, the target, and then the weight and `pos_weight` where it has them.
struct binary_cross_entropy_with_logits {
  static constexpr std::string_view name = "binary_cross_entropy_with_logits";
  static constexpr detail::attribute_spec attributes[] = {detail::reduction_of_loss, attr::flag("weight"),
                                                          attr::flag("pos_weight")};
  static constexpr detail::op_form form{
      .types = dtypes::floats,
      .overload_types = dtypes::wide_floats,
      .operands = {takes::tensor, takes::tensor, takes::if_flag(1, takes::tensor),
                   takes::if_flag(2, takes::tensor)},
      .mixes = detail::mixed_types::promoted};

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    detail::check_same_shape(op, "the target", *shapes[1], *shapes[0]);
    for (const detail::extents* sizes : shapes.subspan(2)) {
      if (!detail::broadcasts_to(*sizes, *shapes[0])) {
        detail::fail<shape_error>({name, ": weight and pos_weight must broadcast to the input's shape ",
                                   *shapes[0], ", but one has the shape ", *sizes});
      }
    }
    return detail::reduction_of(values) == detail::loss_reduction::none ? *shapes[0] : detail::extents{};
  }

  /// Each side has its own logarithm. Taking one from the other would cancel on a confident right answer.
  template <class T, class Input, class Target>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    using wide = detail::widened<T>;
    const tensor<wide> x = detail::converted<wide, Input>(in[0]);
    const tensor<wide> target = detail::converted<wide, Target>(in[1]);
    const tensor<wide> opposite = -x;
    const tensor<wide> log_yes = dyn::logsigmoid(x);
    const tensor<wide> log_no = dyn::logsigmoid(opposite);
    tensor<wide> yes = target;
    if (values[2] != 0) yes = target * detail::widen<T>(in.back());
    tensor<wide> terms = (target - 1) * log_no - yes * log_yes;
    if (values[1] != 0) terms = std::move(terms) * detail::widen<T>(in[2]);
    return detail::narrow<T>(detail::reduced_loss(std::move(terms), values));
  }
};

}  // namespace op

namespace detail {
template <one_of<op::mse_loss, op::l1_loss, op::huber_loss, op::binary_cross_entropy_with_logits> Op, class T>
inline constexpr overload_set overloads<Op, T> = {composite_info<Op, T, T, T>};
}  // namespace detail

#define DYN_REGRESSION(name)                                                                               \
  template <detail::tensor_like X, detail::tensor_like Y>                                                  \
  detail::loss_expr<op::name, X, Y> name(X&& input, Y&& target, std::string_view reduction = "mean",       \
                                         optional_tensor<detail::loss_element<X, Y>> weight = {},          \
                                         std::source_location where = std::source_location::current()) {   \
    detail::check_columns(#name, input, target);                                                           \
    const sym_int attributes[] = {detail::reduction_named(#name, reduction), weight.value.has_value()};    \
    const detail::given_operands operands(                                                                 \
        {detail::tensor_operand(std::forward<X>(input)), detail::tensor_operand(std::forward<Y>(target))}, \
        weight);                                                                                           \
    return detail::apply_loss<op::name, X, Y>(operands, attributes, where);                                \
  }                                                                                                        \
  DYN_OVERRIDABLE(name)

/// The squared and the absolute error. Each takes `(input, target, reduction = "mean", weight)`, where the
/// reduction may also be "sum" or "none". With a weight for each element, "mean" divides by their sum.
DYN_REGRESSION(mse_loss)
DYN_REGRESSION(l1_loss)

#undef DYN_REGRESSION

/// Half the squared error up to `delta`, and a straight line beyond. "mean" divides by the number of
/// elements, with a weight too.
template <detail::tensor_like X, detail::tensor_like Y>
detail::loss_expr<op::huber_loss, X, Y> huber_loss(
    X&& input, Y&& target, std::string_view reduction = "mean", double delta = 1,
    optional_tensor<detail::loss_element<X, Y>> weight = {},
    std::source_location where = std::source_location::current()) {
  if (!(delta > 0)) detail::fail<error>({"huber_loss: delta is ", delta, ", but must be positive"});
  detail::check_columns("huber_loss", input, target);
  const sym_int attributes[] = {detail::reduction_named("huber_loss", reduction), weight.value.has_value()};
  const detail::given_operands operands(
      {detail::tensor_operand(std::forward<X>(input)), detail::tensor_operand(std::forward<Y>(target)),
       detail::scalar_operand(static_cast<detail::widened<detail::loss_element<X, Y>>>(delta))},
      weight);
  return detail::apply_loss<op::huber_loss, X, Y>(operands, attributes, where);
}

/// The cross entropy between `sigmoid(input)` and a target from 0 to 1. `weight` scales each term, and
/// `pos_weight` only its part for a target of 1.
template <detail::tensor_like X, detail::tensor_like Y>
detail::loss_expr<op::binary_cross_entropy_with_logits, X, Y> binary_cross_entropy_with_logits(
    X&& input, Y&& target, optional_tensor<detail::loss_element<X, Y>> weight = {},
    std::string_view reduction = "mean", optional_tensor<detail::loss_element<X, Y>> pos_weight = {},
    std::source_location where = std::source_location::current()) {
  using loss = op::binary_cross_entropy_with_logits;
  const sym_int attributes[] = {detail::reduction_named(loss::name, reduction), weight.value.has_value(),
                                pos_weight.value.has_value()};
  const detail::given_operands operands(
      {detail::tensor_operand(std::forward<X>(input)), detail::tensor_operand(std::forward<Y>(target))},
      weight, pos_weight);
  return detail::apply_loss<loss, X, Y>(operands, attributes, where);
}

DYN_OVERRIDABLE(huber_loss)
DYN_OVERRIDABLE(binary_cross_entropy_with_logits)

/// On `any_tensor`, with arguments in braces, which have no type to deduce.
template <detail::erased X>
any_tensor binary_cross_entropy_with_logits(X&& x, const any_tensor& target, detail::maybe_erased weight,
                                            std::string_view reduction = "mean",
                                            detail::maybe_erased pos_weight = {}) {
  return detail::call_erased<op::binary_cross_entropy_with_logits>(std::forward<X>(x), target, weight,
                                                                   reduction, pos_weight);
}

}  // namespace dyn
