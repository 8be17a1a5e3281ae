// What all the losses share: their element type, and how their terms become one number.
#pragma once

#include <dyn/ops/optional_tensor.hpp>
#include <dyn/ops/pointwise/math.hpp>
#include <dyn/ops/reduction/reduce.hpp>

namespace dyn::detail {

/// The first attribute of every loss.
enum class loss_reduction : std::uint8_t { none, mean, sum };
using reduction_field = attr::choice<loss_reduction::sum>;

inline sym_int reduction_named(std::string_view op, std::string_view word) {
  int code = 0;
  for (const std::string_view known : {"none", "mean", "sum"}) {
    if (word == known) return code;
    ++code;
  }
  fail<error>({op, ": there is no reduction \"", word, "\"; use \"mean\", \"sum\" or \"none\""});
}

template <class T>
tensor<T> reduced_loss(tensor<T> terms, loss_reduction how) {
  if (how == loss_reduction::none) return terms;
  if (how == loss_reduction::sum) return dyn::sum(std::move(terms));
  return dyn::mean(std::move(terms));
}

/// Reduces terms that are already weighted. "mean" divides by the sum of `weights`.
template <class T>
tensor<T> reduced_loss(tensor<T> terms, const tensor<T>& weights, loss_reduction how) {
  if (how != loss_reduction::mean) return reduced_loss(std::move(terms), how);
  // The sum of the terms can overflow where their mean does not.
  const extents& sizes = sizes_of(terms);
  const tensor<T> weight_of_each = dyn::sum(weights) / folded_count<T>(sizes, first_dims(sizes.size()));
  return dyn::mean(std::move(terms)) / weight_of_each;
}

inline void check_same_shape(const op_info& op, std::string_view what, const extents& sizes,
                             const extents& input) {
  if (!equal_sizes(sizes, input))
    fail<shape_error>({op.name, ": ", what, " must have the input's shape ", input, ", not ", sizes});
}

template <class X, class Y>
using loss_element = type_named<promote(dtype_of<element_of<X>>, dtype_of<element_of<Y>>)>;

template <class Op, class X, class Y>
using loss_expr = expr<loss_element<X, Y>, Op, absorbed<X>, absorbed<Y>>;

/// Applies the formula `Loss`, to which an input and a target of any element types are cast.
template <class Op, class X, class Y, class Loss = Op>
loss_expr<Op, X, Y> apply_loss(const given_operands& operands, attribute_values attributes, location where) {
  using T = loss_element<X, Y>;
  static_assert(floating<T>, "dyn: a loss needs a floating input; convert it with dyn::cast<float>");
  return access::wrap<loss_expr<Op, X, Y>>(
      dispatch(composite_info<Loss, float_if_integral<T>, element_of<X>, element_of<Y>>, operands.all(),
               attributes, where));
}

}  // namespace dyn::detail
