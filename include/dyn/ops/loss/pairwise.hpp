// Losses that compare each element of the input with one of the target.
#pragma once

#include <dyn/ops/loss/common.hpp>
#include <dyn/ops/pointwise/activation.hpp>

namespace dyn {

namespace detail::families {

/// A loss on `input - target`. Its operands are those two, its scalars, and the weight if it has one.
struct regression : formula {
  DYN_ATTRIBUTES(attributes, (reduction_field, reduction), (attr::flag, weight));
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
    const auto given = attributes::of(values);
    if (given.weight()) check_same_shape(op, "the weight", *shapes.back(), *shapes[0]);
    return given.reduction() == loss_reduction::none ? sizes : extents{};
  }

  /// Half of the difference, which cannot overflow.
  template <class T>
  static tensor<T> half_difference(inputs<T> in) {
    return in[0] * 0.5 - in[1] * 0.5;
  }

  template <class T>
  static tensor<T> weighted(tensor<T> terms, inputs<T> in, attributes given) {
    if (!given.weight()) return reduced_loss(std::move(terms), given.reduction());
    const tensor<T> weight = in.back();
    return reduced_loss<T>(std::move(terms) * weight, weight, given.reduction());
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
    const auto given = families::regression::attributes::of(step.attributes);
    const bool is_weighted = given.weight();
    const bool averages = given.reduction() == loss_reduction::mean;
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
      if (averages) step.give(2, -g * reduced_loss<T>(gap * weight * gap, weight, given.reduction()));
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

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    const tensor<T> gap = in[0] - in[1];
    tensor<T> loss = weighted<T>(gap * gap, in, given);
    if (given.reduction() != detail::loss_reduction::mean ||
        (detail::runs_at_once() && detail::is_finite(loss.item())))
      return loss;
    // One square can overflow though the mean fits, so the same pass also adds smaller ones.
    constexpr T step = 0x1p20;
    const tensor<T> shrunk = gap * (1 / step);
    const tensor<T> shrunk_loss = weighted<T>(shrunk * shrunk, in, given);
    return dyn::where(dyn::isfinite(loss), loss, shrunk_loss * (step * step));
  }
  template <class T, class Input, class Target>
  static constexpr void amend(detail::op_info& info) {
    info.derivative = detail::derivative_for<detail::squared_error<Input, Target>, T>();
  }
};

struct l1_loss : detail::families::regression {
  static constexpr std::string_view name = "l1_loss";

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    return weighted<T>(dyn::abs(half_difference(in)), in, given) * 2;
  }
};

struct huber_loss : detail::families::regression {
  static constexpr std::string_view name = "huber_loss";
  static constexpr detail::op_form form{
      .types = dtypes::floats,
      .overload_types = dtypes::wide_floats,
      .operands = {takes::tensor, takes::tensor, takes::scalar, takes::if_flag(1, takes::tensor)},
      .mixes = detail::mixed_types::promoted};

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    const tensor<T> half_gap = half_difference(in);
    const tensor<T> delta = in[2];
    const tensor<T> slope = dyn::clamp(tensor<T>(half_gap * 2), tensor<T>(-delta), delta);
    tensor<T> terms = (half_gap - slope * 0.25) * slope;
    if (given.weight()) terms = std::move(terms) * in.back();
    return detail::reduced_loss(std::move(terms), given.reduction()) * 2;
  }
};

/// Its operands are the input, the target, and then the weight and `pos_weight` where it has them.
struct binary_cross_entropy_with_logits : detail::families::formula {
  static constexpr std::string_view name = "binary_cross_entropy_with_logits";
  DYN_ATTRIBUTES(attributes, (detail::reduction_field, reduction), (attr::flag, weight),
                 (attr::flag, pos_weight));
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
    return attributes::of(values).reduction() == detail::loss_reduction::none ? *shapes[0]
                                                                              : detail::extents{};
  }

  /// The targets 1 and 0 each have their own logarithm. Deriving one from the other would cancel on a
  /// confident right answer.
  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    const tensor<T> x = in[0];
    const tensor<T> target = in[1];
    const tensor<T> opposite = -x;
    const tensor<T> log_yes = dyn::logsigmoid(x);
    const tensor<T> log_no = dyn::logsigmoid(opposite);
    tensor<T> yes = target;
    if (given.pos_weight()) yes = target * in.back();
    tensor<T> terms = (target - 1) * log_no - yes * log_yes;
    if (given.weight()) terms = std::move(terms) * in[2];
    return detail::reduced_loss(std::move(terms), given.reduction());
  }
};

}  // namespace op

namespace detail {
template <class T>
inline constexpr overload_set overloads<op::mse_loss, T> = {composite_info<op::mse_loss, T, T, T>};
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

/// `binary_cross_entropy_with_logits` on `any_tensor`. It names its parameters' types so that arguments can
/// be braces.
template <detail::erased X>
any_tensor binary_cross_entropy_with_logits(X&& x, const any_tensor& target, detail::maybe_erased weight,
                                            std::string_view reduction = "mean",
                                            detail::maybe_erased pos_weight = {}) {
  return detail::call_erased<op::binary_cross_entropy_with_logits>(std::forward<X>(x), target, weight,
                                                                   reduction, pos_weight);
}

}  // namespace dyn
