// What the compound assignments share: a variable keeps its shape and its element type.
#pragma once

#include <dyn/ops/pointwise/signature.hpp>

namespace dyn::detail {

/// `x = x op y`, for compound assignments such as `+=`.
template <class Op, class T, class Y>
tensor<T>& update(tensor<T>& x, Y&& y) {
  using result = typename signature<Op, tensor<T>, absorbed<Y>>::result;
  static_assert((floating<T> || !floating<result>) && (!std::same_as<T, bool> || std::same_as<result, bool>),
                "dyn: this update would lose its result's fraction or range in the tensor's element type; "
                "assign the result to a new tensor, or convert with dyn::cast");
  if constexpr (tensor_like<Y>) {
    const extents& sizes = access::data(x).view.sizes;
    if (!broadcasts_to(access::data(y).view.sizes, sizes)) {
      fail<shape_error>({Op::name, ": the shape ", access::data(y).view.sizes, " does not broadcast to ",
                         sizes,
                         ", the shape of the tensor being updated; assign the result to change the shape"});
    }
  }
  if constexpr (std::same_as<result, T>)
    return update_with(x, apply_pointwise<Op, true>({}, x, std::forward<Y>(y)));
  else
    return update_with(x, dyn::cast<T>(apply_pointwise<Op>({}, x, std::forward<Y>(y)), {}));
}

}  // namespace dyn::detail

/// A compound assignment that is not a member of `tensor`.
#define DYN_UPDATE_OPERATOR(symbol, name)                          \
  template <class T, detail::operand_like X>                       \
  tensor<T>& operator symbol(tensor<T>& variable, X && x) {        \
    return detail::update<op::name>(variable, std::forward<X>(x)); \
  }
