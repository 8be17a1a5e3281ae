// Losses that score a choice among classes.
#pragma once

#include <dyn/core/floats.hpp>
#include <dyn/core/types.hpp>
#include <dyn/ops/loss/labels.hpp>
#include <dyn/ops/reduction/softmax.hpp>

namespace dyn {

namespace detail {

namespace families {

/// A loss on labels, whose input holds logits or else log-probabilities.
template <bool Logits>
struct label_loss : formula {
  using attributes = class_loss_attributes;
  static constexpr auto infer = &class_loss_sizes<false>;

  template <class T>
  static tensor<T> define(inputs<T> in, attributes given) {
    tensor<T> x = in[0];
    labelled_rows<T> rows(sizes_of(x), in.untyped[1], given.ignore_index());
    // An ignored row may hold anything, such as only -inf, whose slope would be NaN.
    if (is_being_transformed()) x = rows.unless_ignored(x);
    if (given.weight()) rows.weigh(in[2], sizes_of(x));
    const tensor<T> picked = rows.pick(x);
    tensor<T> terms;
    if constexpr (Logits) {
      const tensor<T> peak = peak_of(x, rows.axis);
      const tensor<T> total = log_total(x, peak, rows.axis);
      terms = (peak - picked + total) * rows.weights;
      if (given.smoothing()) {
        const tensor<T> amount = in.back();
        tensor<T> logs = x - peak - total;
        if (given.weight()) logs = logs * rows.class_weights;
        const tensor<T> even = dyn::mean(logs, rows.axis, true) * amount;
        const tensor<T> rest = 1 - amount;
        terms = tensor<T>(terms * rest) - even;
      }
    } else {
      terms = -picked * rows.weights;
    }
    terms = rows.unless_ignored(terms);
    if (given.reduction() == loss_reduction::none) return dyn::squeeze(terms, rows.axis);
    return reduced_loss(terms, rows.weights, given.reduction());
  }

  template <class T>
  static constexpr void amend(op_info& info) {
    info.check = &check_labels<later<void, T>>;
    info.checked = 1;
  }
};

}  // namespace families

template <bool Logits>
struct label_loss_derivative {
  static constexpr unsigned reads[] = {(Logits ? reads_operand(0) : 0) | reads_operand(1) | reads_operand(2)};
  template <class T>
  static void backward(backward_step& step) {
    const auto given = class_loss_attributes::of(step.attributes);
    const bool is_weighted = given.weight();
    if (is_weighted && step.wants(2)) {
      fail<error>({Logits ? "cross_entropy" : "nll_loss",
                   ": with labels, the class weights have no gradient; pass dyn::detach(weight)"});
    }
    const extents sizes = step.sizes(0);
    labelled_rows<T> rows(sizes, step.any_operand(1), given.ignore_index());
    if (is_weighted) rows.weigh(step.operand<T>(2), sizes);
    tensor<T> g = step.grad<T>();
    if (given.reduction() == loss_reduction::none) g = dyn::unsqueeze(g, rows.axis);
    if (given.reduction() == loss_reduction::mean) g = g / dyn::sum(rows.weights);
    g = rows.unless_ignored(g);
    tensor<T> own = g * rows.weights;  // the gradient's factor for the label's class
    if constexpr (Logits) {
      const bool is_smoothed = given.smoothing();
      tensor<T> all = own;  // its factor for the softmax of every class
      tensor<T> even;       // what smoothing adds for each class
      if (is_smoothed) {
        const T amount = step.scalar<T>(step.operand_count() - 1);
        const tensor<T> spread = g * amount;
        own = own * (1 - amount);
        even = spread / folded_count<T>(sizes, dim_bit(rows.axis));
        if (is_weighted) even = even * rows.class_weights;
        all = own + (is_weighted ? tensor<T>(spread * dyn::mean(rows.class_weights)) : spread);
      }
      // Computing the exponentials again is cheaper than storing them.
      const tensor<T> x = step.operand<T>(0);
      const tensor<T> peak = peak_of(x, rows.axis);
      const tensor<T> total = log_total(x, peak, rows.axis);
      // An ignored row may hold anything, such as only -inf, so its zero is selected and not multiplied.
      const tensor<T> dx = dyn::where(rows.kept, dyn::exp(x - peak - total) * all, 0) -
                           dyn::where(rows.classes == rows.labels, own, 0);
      step.give(0, is_smoothed ? tensor<T>(dx - even) : dx);
    } else {
      own = -own;
      step.give(0, dyn::where(rows.classes == rows.labels, own, 0));
    }
  }
};

}  // namespace detail

namespace op {

struct nll_loss : detail::families::label_loss<false> {
  static constexpr std::string_view name = "nll_loss";
  static constexpr detail::op_form form = detail::class_loss_form(takes::labels, dtypes::integers);
};

struct cross_entropy : detail::families::label_loss<true> {
  static constexpr std::string_view name = "cross_entropy";
  static constexpr detail::op_form form = detail::class_loss_form(takes::labels, dtypes::numbers);
};

}  // namespace op

namespace detail {

template <>
struct derivative<op::nll_loss> : label_loss_derivative<false> {};
template <>
struct derivative<op::cross_entropy> : label_loss_derivative<true> {};

/// The cross entropy with a target of the input's shape.
struct probability_loss : families::formula {
  static constexpr std::string_view name = op::cross_entropy::name;
  using attributes = class_loss_attributes;
  static constexpr op_form form = class_loss_form(takes::tensor, dtypes::floats);
  static constexpr auto infer = &class_loss_sizes<true>;

  template <class T>
  static tensor<T> define(inputs<T> in, attributes given) {
    const tensor<T> x = in[0];
    const std::size_t axis = class_axis({}, sizes_of(x));
    tensor<T> target = in[1];
    if (given.smoothing()) {
      const tensor<T> amount = in.back();
      const tensor<T> even = amount / folded_count<T>(sizes_of(x), dim_bit(axis));
      target = target * tensor<T>(1 - amount) + even;
    }
    if (given.weight()) target = target * per_class(in[2], sizes_of(x));
    const tensor<T> logs = dyn::log_softmax(x, static_cast<std::int64_t>(axis));
    const tensor<bool> ruled_out = dyn::logical_and(target == 0, logs == bottom_value<T>());
    return reduced_loss<T>(-dyn::sum(dyn::where(ruled_out, 0, logs) * target, axis), given.reduction());
  }
};

template <class T>
inline constexpr overload_set overloads<op::cross_entropy, T> = {
    composite_info<op::cross_entropy, T>, {composite_info<probability_loss, T>, probability_loss::form}};

template <class Op, class X, class Y, class T>
loss_expr<Op, X, Y> apply_class_loss(X&& input, Y&& target, const optional_tensor<T>& weight,
                                     std::int64_t ignore_index, std::string_view reduction, double smoothing,
                                     location where) {
  static_assert(!std::same_as<element_of<Y>, bool>,
                "dyn: class labels must be integers; convert them with dyn::cast<std::int64_t>");
  const extents& sizes = sizes_of(input);
  const sym_int attributes[] = {reduction_named(Op::name, reduction), weight.value.has_value(),
                                smoothing != 0, ignore_index, sizes[class_axis(Op::name, sizes)]};
  decltype(auto) labels = as_labels(std::forward<Y>(target), where);
  given_operands operands(
      {tensor_operand(std::forward<X>(input)), tensor_operand(std::forward<decltype(labels)>(labels))},
      weight);
  if (smoothing != 0) operands.add(scalar_operand(static_cast<widened<T>>(smoothing)));
  if constexpr (floating<element_of<Y>>) {
    return apply_loss<Op, X, Y, probability_loss>(operands, attributes, where);
  } else {
    static_assert(floating<T>, "dyn: a loss needs a floating input; convert it with dyn::cast<float>");
    return access::wrap<loss_expr<Op, X, Y>>(
        dispatch(composite_info<Op, float_if_integral<T>>, operands.all(), attributes, where));
  }
}

}  // namespace detail

/// Minus the log-probability of each label. The input is [classes] or [batch, classes, ...], and the labels
/// have its shape without the classes. `weight` holds one number for each class. "mean" divides by the total
/// weight of the labels other than `ignore_index`.
template <detail::tensor_like X, detail::tensor_like Y>
detail::loss_expr<op::nll_loss, X, Y> nll_loss(X&& input, Y&& target,
                                               optional_tensor<detail::loss_element<X, Y>> weight = {},
                                               std::int64_t ignore_index = -100,
                                               std::string_view reduction = "mean",
                                               std::source_location where = std::source_location::current()) {
  static_assert(!detail::floating<detail::element_of<Y>>,
                "dyn::nll_loss: the labels must be integers; convert them with dyn::cast<std::int64_t>");
  return detail::apply_class_loss<op::nll_loss>(std::forward<X>(input), std::forward<Y>(target), weight,
                                                ignore_index, reduction, 0, where);
}

/// `nll_loss` of the `log_softmax` over the classes. A floating target holds each class's probability
/// instead, and "mean" then divides by the number of rows. `label_smoothing` mixes that much of the uniform
/// distribution into the target. A class with no share of the target may have a logit of -inf.
template <detail::tensor_like X, detail::tensor_like Y>
detail::loss_expr<op::cross_entropy, X, Y> cross_entropy(
    X&& input, Y&& target, optional_tensor<detail::loss_element<X, Y>> weight = {},
    std::int64_t ignore_index = -100, std::string_view reduction = "mean", double label_smoothing = 0,
    std::source_location where = std::source_location::current()) {
  if (!(label_smoothing >= 0 && label_smoothing <= 1))
    detail::fail<error>({"cross_entropy: label_smoothing is ", label_smoothing, ", but must be from 0 to 1"});
  if (detail::floating<detail::element_of<Y>> && ignore_index >= 0) {
    detail::fail<error>({"cross_entropy: ignore_index is ", ignore_index,
                         ", but a target of probabilities has no labels to ignore; leave it at -100"});
  }
  return detail::apply_class_loss<op::cross_entropy>(std::forward<X>(input), std::forward<Y>(target), weight,
                                                     ignore_index, reduction, label_smoothing, where);
}

DYN_OVERRIDABLE(nll_loss)
DYN_OVERRIDABLE(cross_entropy)

/// `nll_loss` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X>
any_tensor nll_loss(X&& x, const any_tensor& target, detail::maybe_erased weight,
                    std::int64_t ignore_index = -100, std::string_view reduction = "mean") {
  return detail::call_erased<op::nll_loss>(std::forward<X>(x), target, weight, ignore_index, reduction);
}
/// `cross_entropy` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X>
any_tensor cross_entropy(X&& x, const any_tensor& target, detail::maybe_erased weight,
                         std::int64_t ignore_index = -100, std::string_view reduction = "mean",
                         double label_smoothing = 0) {
  return detail::call_erased<op::cross_entropy>(std::forward<X>(x), target, weight, ignore_index, reduction,
                                                label_smoothing);
}

}  // namespace dyn
