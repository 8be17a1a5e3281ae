// Roots, powers, exponentials and logarithms. docs/accuracy.md has their measured errors.
#pragma once

#include <dyn/math/activation.hpp>
#include <dyn/math/exp.hpp>
#include <dyn/math/log.hpp>
#include <dyn/math/pow.hpp>
#include <dyn/ops/pointwise/activation.hpp>
#include <dyn/ops/pointwise/define.hpp>
#include <dyn/ops/pointwise/rounding.hpp>
#include <numbers>

namespace dyn {

// clang-format off
/// The square root; NaN below 0.
DYN_UNARY_OP(sqrt, real, 5, simd::sqrt(x), g / (y + y))
/// `1 / sqrt(x)`.
DYN_UNARY_OP(rsqrt, real, 9, simd::rsqrt(x), g * T{-0.5} * y * y * y)
/// e to the power `x`.
DYN_UNARY_OP(exp, real, 9, simd::exp(x), g * y)
/// `exp(x) - 1`, which stays accurate near 0.
DYN_UNARY_OP(expm1, real, 11, simd::expm1(x), g * exp(x))
/// 2 to the power `x`.
DYN_UNARY_OP(exp2, real, 9, simd::exp2(x), g * y * std::numbers::ln2_v<T>)
/// The natural logarithm; NaN below 0.
DYN_UNARY_OP(log, real, 11, simd::log(x), g / x)
/// `log(1 + x)`, which stays accurate near 0.
DYN_UNARY_OP(log1p, real, 18, simd::log1p(x), g / (x + T{1}))
/// The logarithm to the base 2.
DYN_UNARY_OP(log2, real, 22, simd::log2(x), g * std::numbers::log2e_v<T> / x)
/// The logarithm to the base 10.
DYN_UNARY_OP(log10, real, 22, simd::log10(x), g * std::numbers::log10e_v<T> / x)
/// `log(exp(a) + exp(b))`, without overflow.
DYN_BINARY_OP(logaddexp, real, 26, simd::logaddexp(a, b), g * sigmoid(a - b), g * sigmoid(b - a))
// clang-format on

namespace op {

struct pow : detail::families::numeric {
  static constexpr std::string_view name = "pow";
  static constexpr bool wide_scalars = true;
  static constexpr std::uint32_t cost = 60;

  template <class P, std::floating_point T = detail::simd::lane_in<P>>
  [[gnu::noinline]] static P apply(P x, P y) {
    return detail::simd::pow(x, y);
  }

  /// Integer powers, by repeated squaring. A negative power is 0 unless the base is 1 or -1, as in PyTorch.
  template <class P, std::integral T = detail::simd::lane_in<P>>
  [[gnu::noinline]] static P apply(P x, P y) {
    using detail::simd::select;
    P result = select((y < T{0}) & (detail::simd::abs(x) != T{1}), P(T{0}), T{1});
    y = select(y < T{0}, y & T{1}, y);
    for (int bit = 0; bit < std::numeric_limits<T>::digits && detail::simd::may_hold(y != T{0}); ++bit) {
      result = select((y & T{1}) != T{0}, result * x, result);
      y = y >> 1;
      x = x * x;
    }
    return result;
  }
};

}  // namespace op

namespace detail::families {
/// `pow` with one exponent for every element. The common ones are arithmetic, as in PyTorch, which also makes
/// `pow(x, 0.5)` exactly `sqrt(x)`.
struct uniform_pow : numeric {
  static constexpr std::string_view name = op::pow::name;
  static constexpr bool wide_scalars = true;
  static constexpr std::uint32_t cost = 9;

  template <class P>
  DYN_INLINE static P apply(P x, P y) {
    return power_is(2, y, DYN_BRANCH(x * x),
                    DYN_BRANCH(power_is(3, y, DYN_BRANCH(x * x * x), DYN_BRANCH(other_power(x, y)))));
  }

 private:
  template <class P, class Yes, class No>
  DYN_INLINE static P power_is(simd::lane_in<P> exponent, P y, Yes yes, No no) {
    return simd::if_uniform(y == exponent, yes, no);
  }

  template <class P>
  DYN_INLINE static P other_power(P x, P y) {
    const auto general = DYN_BRANCH(power_is(1, y, DYN_BRANCH(x), DYN_BRANCH(op::pow::apply(x, y))));
    if constexpr (std::floating_point<simd::lane_in<P>>) {
      const auto inverse = DYN_BRANCH(power_is(-1, y, DYN_BRANCH(1 / x), general));
      const auto inverse_root = DYN_BRANCH(power_is(-0.5F, y, DYN_BRANCH(simd::rsqrt(x)), inverse));
      return power_is(0.5F, y, DYN_BRANCH(simd::sqrt(x)), inverse_root);
    } else {
      return general();
    }
  }
};
}  // namespace detail::families

namespace detail {
template <class T>
inline constexpr overload_set overloads<op::pow, T> = {pointwise_overload<families::uniform_pow, T, 0b10>(),
                                                       pointwise_overload<op::pow, T>()};
}  // namespace detail

/// `base` to the power `exponent`.
template <detail::operand_like A, detail::tensor_like B>
detail::pointwise_expr<op::pow, A, B> pow(A&& base, B&& exponent,
                                          std::source_location where = std::source_location::current()) {
  return detail::apply_pointwise<op::pow>(where, std::forward<A>(base), std::forward<B>(exponent));
}

/// `base` to the power of a scalar. For integers, a negative exponent throws.
template <detail::tensor_like A, detail::scalar_like B>
detail::pointwise_expr<detail::families::uniform_pow, A, B&> pow(
    A&& base, B exponent, std::source_location where = std::source_location::current()) {
  if constexpr (!detail::floating<detail::element_of<A>> && !detail::floating<B>) {
    if (detail::convert_scalar<std::int64_t>("pow", exponent) < 0) {
      detail::fail<error>(
          {"pow: integers cannot take the negative power ", exponent, "; use a floating exponent"});
    }
  }
  return detail::apply_pointwise<detail::families::uniform_pow>(where, std::forward<A>(base), exponent);
}

DYN_OVERRIDABLE(pow)

// clang-format off
// x^0 and 0^b are constant, which the general formulas would make NaN. A base of 1 stands in there, so that the
// formulas still have the right derivatives of their own everywhere else.
DYN_DERIVATIVE(op::pow,
               g * (b * pow(where(logical_and(b == T{0}, !isfinite(reciprocal(a))), T{1}, a), b - T{1})),
               g * (y * log(where(logical_and(a == T{0}, b >= T{0}), T{1}, a))))
DYN_DERIVATIVE(detail::families::uniform_pow, b == 0 ? any_tensor() : any_tensor(g * (pow(x, b - 1) * b)))
// clang-format on

}  // namespace dyn
