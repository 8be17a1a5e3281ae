// Ops on the parts of a number: its sign, its magnitude, its integer part, and whether it is finite.
#pragma once

#include <cmath>
#include <dyn/math/rounding.hpp>
#include <dyn/ops/pointwise/define.hpp>
#include <limits>
#include <optional>

namespace dyn {

// clang-format off
/// The absolute value of each element.
DYN_UNARY_OP(abs, numeric, 1, simd::abs(x), g * sign(x))
/// -1, 0 or 1. It is 0 for NaN, as in PyTorch.
DYN_UNARY_OP(sign, pointwise, 2, simd::sign(x), {})
/// The magnitude of `a` with the sign of `b`.
DYN_BINARY_OP(copysign, real, 1, simd::copysign(a, b), g * sign(x) * sign(y))
/// The nearest integer that is not above `x`, in the same element type.
DYN_UNARY_OP(floor, numeric, 1, simd::floor(x), {})
/// The nearest integer that is not below `x`, in the same element type.
DYN_UNARY_OP(ceil, numeric, 1, simd::ceil(x), {})
/// `x` rounded towards 0 to an integer, in the same element type.
DYN_UNARY_OP(trunc, numeric, 1, simd::trunc(x), {})
/// The nearest integer. A tie goes to the even one.
DYN_UNARY_OP(round, numeric, 2, simd::round(x), {})
/// Whether each element is NaN.
DYN_UNARY_OP(isnan, comparison, 1, simd::is_nan(x))
/// Whether each element is an infinity of either sign.
DYN_UNARY_OP(isinf, comparison, 1, simd::is_infinite(x))
/// Whether each element is neither NaN nor an infinity.
DYN_UNARY_OP(isfinite, comparison, 1, simd::is_finite(x))
// clang-format on

namespace op {

struct nan_to_num : detail::families::pointwise {
  static constexpr std::string_view name = "nan_to_num";
  static constexpr std::uint32_t cost = 3;
  DYN_INLINE static auto apply(auto x, auto nan, auto posinf, auto neginf) {
    using detail::simd::select;
    return select(detail::simd::is_finite(x), x, select(x > 0, posinf, select(x < 0, neginf, nan)));
  }
};

}  // namespace op

namespace detail::families {
/// `round` to a multiple of a power of ten, or of its reciprocal if the last operand says so.
struct decimal_round : floating_only {
  static constexpr std::string_view name = op::round::name;
  static constexpr unsigned conditions = 0b100;
  static constexpr bool wide_scalars = true;
  static constexpr std::uint32_t cost = 7;
  DYN_INLINE static auto apply(auto x, auto power, auto fractional) {
    return simd::if_uniform(fractional, DYN_BRANCH(simd::round(x * power) / power),
                            DYN_BRANCH(simd::round(x / power) * power));
  }
};
}  // namespace detail::families

namespace detail {
template <class T>
inline constexpr overload_set overloads<op::round, T> = {
    pointwise_overload<families::decimal_round, T, 0b110>(), pointwise_overload<op::round, T>()};
}  // namespace detail

/// Rounds to this many decimal places. A negative number rounds to tens, hundreds and so on.
template <detail::tensor_like X>
detail::pointwise_expr<detail::families::decimal_round, X, double, bool> round(
    X&& x, std::int64_t decimals, std::source_location where = std::source_location::current()) {
  const volatile double ten = 10;  // -ffast-math would turn a constant's power into an inexact exponential
  return detail::apply_pointwise<detail::families::decimal_round>(
      where, std::forward<X>(x), std::pow(ten, std::abs(static_cast<double>(decimals))), decimals >= 0);
}

/// Replaces NaN and the infinities: by default with 0 and with the type's largest and lowest numbers.
template <detail::tensor_like X, class W = detail::widened<detail::element_of<X>>>
detail::pointwise_expr<op::nan_to_num, X, W, W, W> nan_to_num(
    X&& x, std::optional<double> nan = 0.0, std::optional<double> posinf = std::nullopt,
    std::optional<double> neginf = std::nullopt,
    std::source_location where = std::source_location::current()) {
  using limits = std::numeric_limits<detail::element_of<X>>;
  const auto given_or = [](std::optional<double> value, W otherwise) {
    return detail::floating<W> && value ? static_cast<W>(*value) : otherwise;
  };
  return detail::apply_pointwise<op::nan_to_num>(where, std::forward<X>(x), given_or(nan, 0),
                                                 given_or(posinf, limits::max()),
                                                 given_or(neginf, limits::lowest()));
}
DYN_OVERRIDABLE(nan_to_num)

// clang-format off
DYN_DERIVATIVE(detail::families::decimal_round, {})
DYN_DERIVATIVE(op::nan_to_num, where(isfinite(x), g, T{0}))
// clang-format on

}  // namespace dyn
