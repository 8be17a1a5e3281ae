// The four operations, negation, and the assignments that go with them.
#pragma once

#include <dyn/ops/apply.hpp>

namespace dyn {

namespace op {

struct add : detail::families::pointwise {
  static constexpr std::string_view name = "add";
  static constexpr bool wide_scalars = true;
  DYN_INLINE static auto apply(auto a, auto b) { return a + b; }
};

struct sub : detail::families::numeric {
  static constexpr std::string_view name = "sub";
  static constexpr bool wide_scalars = true;
  DYN_INLINE static auto apply(auto a, auto b) { return a - b; }
};

struct mul : detail::families::pointwise {
  static constexpr std::string_view name = "mul";
  static constexpr bool wide_scalars = true;
  DYN_INLINE static auto apply(auto a, auto b) { return a * b; }
};

struct div : detail::families::real {
  static constexpr std::string_view name = "div";
  static constexpr bool wide_scalars = true;
  static constexpr std::uint32_t cost = 4;
  DYN_INLINE static auto apply(auto a, auto b) { return a / b; }
};

struct neg : detail::families::numeric {
  static constexpr std::string_view name = "neg";
  DYN_INLINE static auto apply(auto x) { return -x; }
};

struct square : detail::families::pointwise {
  static constexpr std::string_view name = "square";
  template <class T>
  using computes_in = std::conditional_t<std::same_as<T, bool>, std::int64_t, T>;
  DYN_INLINE static auto apply(auto x) { return x * x; }
};

struct reciprocal : detail::families::real {
  static constexpr std::string_view name = "reciprocal";
  static constexpr std::uint32_t cost = 4;
  DYN_INLINE static auto apply(auto x) { return 1 / x; }
};

struct lerp : detail::families::floating_only {
  static constexpr std::string_view name = "lerp";
  static constexpr bool wide_scalars = true;
  static constexpr std::uint32_t cost = 3;
  /// It starts from the nearer end, so that a weight of 0 or 1 gives that end exactly.
  DYN_INLINE static auto apply(auto start, auto end, auto weight) {
    using detail::simd::select;
    const auto near_start = detail::simd::abs(weight) < 0.5F;
    return detail::simd::fma(select(near_start, weight, weight - 1), end - start,
                             select(near_start, start, end));
  }
};

}  // namespace op

namespace detail {

namespace families {
/// `add` and `sub` with a factor for their second operand.
struct scaled_add : op::add {
  DYN_INLINE static auto apply(auto a, auto b, auto alpha) { return a + b * alpha; }
};
struct scaled_sub : op::sub {
  DYN_INLINE static auto apply(auto a, auto b, auto alpha) { return a - b * alpha; }
};
}  // namespace families

/// `x = x op y`, for `+=` and its kin.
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

}  // namespace detail

DYN_BINARY_OPERATOR(+, add)
DYN_BINARY_OPERATOR(-, sub)
DYN_BINARY_OPERATOR(*, mul)
DYN_BINARY_OPERATOR(/, div)
DYN_UNARY_FUNCTION(neg)
DYN_UNARY_OPERATOR(-, neg)
DYN_UNARY_FUNCTION(square)
DYN_UNARY_FUNCTION(reciprocal)

/// `a + alpha * b`.
template <class A, class B, detail::scalar_like Alpha>
  requires detail::operands<A, B>
detail::pointwise_expr<detail::families::scaled_add, A, B, Alpha&> add(
    A&& a, B&& b, Alpha alpha, std::source_location where = std::source_location::current()) {
  return detail::apply_pointwise<detail::families::scaled_add>(where, std::forward<A>(a), std::forward<B>(b),
                                                               alpha);
}

/// `a - alpha * b`.
template <class A, class B, detail::scalar_like Alpha>
  requires detail::operands<A, B>
detail::pointwise_expr<detail::families::scaled_sub, A, B, Alpha&> sub(
    A&& a, B&& b, Alpha alpha, std::source_location where = std::source_location::current()) {
  return detail::apply_pointwise<detail::families::scaled_sub>(where, std::forward<A>(a), std::forward<B>(b),
                                                               alpha);
}

/// `start + weight * (end - start)`.
template <detail::tensor_like A, detail::operand_like B, detail::operand_like W>
detail::pointwise_expr<op::lerp, A, B, W> lerp(A&& start, B&& end, W&& weight,
                                               std::source_location where = std::source_location::current()) {
  return detail::apply_pointwise<op::lerp>(where, std::forward<A>(start), std::forward<B>(end),
                                           std::forward<W>(weight));
}
DYN_OVERRIDABLE(lerp)

template <class T>
template <detail::operand_like X>
tensor<T>& tensor<T>::operator+=(X&& x) & {
  return detail::update<op::add>(*this, std::forward<X>(x));
}
template <class T>
template <detail::operand_like X>
tensor<T>& tensor<T>::operator-=(X&& x) & {
  return detail::update<op::sub>(*this, std::forward<X>(x));
}
template <class T>
template <detail::operand_like X>
tensor<T>& tensor<T>::operator*=(X&& x) & {
  return detail::update<op::mul>(*this, std::forward<X>(x));
}
template <class T>
template <detail::operand_like X>
tensor<T>& tensor<T>::operator/=(X&& x) & {
  return detail::update<op::div>(*this, std::forward<X>(x));
}

// clang-format off
DYN_DERIVATIVE(op::add, g, g)
DYN_DERIVATIVE(op::sub, g, -g)
DYN_DERIVATIVE(detail::families::scaled_add, g, g * c)
DYN_DERIVATIVE(detail::families::scaled_sub, g, g * -c)
DYN_DERIVATIVE(op::mul, g * b, g * a)
DYN_DERIVATIVE(op::div, g / b, -g * (y / b))
DYN_DERIVATIVE(op::neg, -g)
DYN_DERIVATIVE(op::square, g * (x + x))
DYN_DERIVATIVE(op::reciprocal, -g * (y * y))
DYN_DERIVATIVE(op::lerp, g * (T{1} - c), g * c, g * (b - a))
// clang-format on

}  // namespace dyn

/// A compound assignment that is not a member of `tensor`.
#define DYN_UPDATE_OPERATOR(symbol, name)                          \
  template <class T, detail::operand_like X>                       \
  tensor<T>& operator symbol(tensor<T>& variable, X && x) {        \
    return detail::update<op::name>(variable, std::forward<X>(x)); \
  }
