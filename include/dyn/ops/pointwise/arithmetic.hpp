// Addition, subtraction, multiplication, division and related ops, with their compound assignments.
#pragma once

#include <dyn/ops/pointwise/define.hpp>
#include <dyn/ops/pointwise/update.hpp>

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

struct square : detail::families::pointwise {
  static constexpr std::string_view name = "square";
  template <class T>
  using computes_in = std::conditional_t<std::same_as<T, bool>, std::int64_t, T>;
  DYN_INLINE static auto apply(auto x) { return x * x; }
};

struct lerp : detail::families::floating_only {
  static constexpr std::string_view name = "lerp";
  static constexpr bool wide_scalars = true;
  static constexpr std::uint32_t cost = 5;
  /// It starts from the nearer end, so that a weight of 0 or 1 gives that end exactly. A distance that
  /// overflows is taken in two halves.
  DYN_INLINE static auto apply(auto start, auto end, auto weight) {
    using detail::simd::select;
    const auto near_start = detail::simd::abs(weight) < 0.5F;
    const auto step = select(near_start, weight, weight - 1);
    const auto distance = end - start;
    const auto fits =
        detail::simd::abs(distance) <= std::numeric_limits<detail::simd::lane_in<decltype(start)>>::max();
    return detail::simd::fma(select(fits, step, step + step),
                             select(fits, distance, end * 0.5F - start * 0.5F),
                             select(near_start, start, end));
  }
};

}  // namespace op

namespace detail::families {
/// `add` and `sub` with a factor for their second operand.
struct scaled_add : op::add {
  DYN_INLINE static auto apply(auto a, auto b, auto alpha) { return a + b * alpha; }
};
struct scaled_sub : op::sub {
  DYN_INLINE static auto apply(auto a, auto b, auto alpha) { return a - b * alpha; }
};
}  // namespace detail::families

namespace detail {

/// An overload whose operands in `Scalars` are C++ scalars, which its kernel keeps in a register. Only
/// floating types have one.
template <class Op, class T, unsigned Scalars>
constexpr op_overload with_scalar() {
  if constexpr (floating<T>) return pointwise_overload<Op, T, Scalars>();
  return {};
}

template <class T>
inline constexpr overload_set overloads<op::add, T> = {
    with_scalar<op::add, T, 0b10>(), with_scalar<op::add, T, 0b01>(),
    pointwise_overload<families::scaled_add, T>(), pointwise_overload<op::add, T>()};

template <class T>
inline constexpr overload_set overloads<op::sub, T> = {
    with_scalar<op::sub, T, 0b10>(), with_scalar<op::sub, T, 0b01>(),
    pointwise_overload<families::scaled_sub, T>(), pointwise_overload<op::sub, T>()};

template <class T>
inline constexpr overload_set overloads<op::mul, T> = {
    with_scalar<op::mul, T, 0b10>(), with_scalar<op::mul, T, 0b01>(), pointwise_overload<op::mul, T>()};

}  // namespace detail

/// `a + b`. As in every pointwise op, the two broadcast and are promoted to one type.
DYN_BINARY_FUNCTION(add)
DYN_BINARY_OPERATOR(+, add)
/// `a - b`.
DYN_BINARY_FUNCTION(sub)
DYN_BINARY_OPERATOR(-, sub)
/// `a * b`, element by element; the matrix product is `matmul`.
DYN_BINARY_FUNCTION(mul)
template <class A, class B>
  requires detail::operands<A, B> && (!detail::matrix_product_in_eigen<A, B>)
detail::pointwise_expr<op::mul, A, B> operator*(A&& a, B&& b) {
  return detail::apply_pointwise<op::mul>({}, std::forward<A>(a), std::forward<B>(b));
}
template <detail::tensor_like A, detail::tensor_like B,
          class Advice = detail::says<"dyn: " DYN_MATRIX_PRODUCT_ADVICE>>
  requires detail::matrix_product_in_eigen<A, B>
void operator*(A&&, B&&) = DYN_DELETE_BECAUSE("dyn: " DYN_MATRIX_PRODUCT_ADVICE);
DYN_OVERRIDABLE_OPERATOR(*, mul)
/// `a / b`. Integers become `float`.
DYN_BINARY_FUNCTION(div)
DYN_BINARY_OPERATOR(/, div)
/// `x * x`.
DYN_UNARY_FUNCTION(square)

// clang-format off
/// `-x`.
DYN_UNARY_OP(neg, numeric, 1, -x, -g)
DYN_UNARY_OPERATOR(-, neg)
/// `1 / x`.
DYN_UNARY_OP(reciprocal, real, 4, 1 / x, -g * y * y)
// clang-format on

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
DYN_DERIVATIVE(op::square, g * (x + x))
DYN_DERIVATIVE(op::lerp, g * (T{1} - c), g * c, g * (b * T{0.5} - a * T{0.5}) * T{2})
// clang-format on

}  // namespace dyn
