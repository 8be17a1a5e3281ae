// The exponential, as 2^n exp(r) with |r| <= ln(2) / 2.
#pragma once

#include <concepts>
#include <dyn/math/blocks.hpp>
#include <dyn/math/coefficients.hpp>
#include <numbers>

namespace dyn::detail::simd {

/// exp overflows above this, and below its negative it is far too small for a subnormal.
template <class T>
inline constexpr T exp_limit = ieee<T>::single ? 128 : 800;

template <class P>
struct exp_argument {
  whole<P> n;
  P r;
};

/// Writes `x`, which must be within `exp_limit` of zero, as n ln(2) + r, with n ready for `scale`.
template <class P, class T = lane_in<P>>
DYN_INLINE exp_argument<P> reduce_by_ln2(P x) {
  const whole<P> n = round_product(x, std::numbers::log2e_v<T>, 2 * ieee<T>::bias);
  return {n, fma(n.value, -coefficients<T>::ln2[1], fma(n.value, -coefficients<T>::ln2[0], x))};
}

/// exp(r) for |r| <= ln(2) / 2, within about 2.5 ulp.
template <class P, class T = lane_in<P>>
DYN_INLINE P exp_near_zero(P r) {
  return fma(r, polynomial(r, coefficients<T>::exp), 1);
}

/// exp(r) - 1 for |r| <= ln(2) / 2, within 1 ulp.
template <class P, class T = lane_in<P>>
DYN_INLINE P expm1_near_zero(P r) {
  return fma(r * r, polynomial(r, coefficients<T>::exp_fine), r);
}

/// exp(r) within 1 ulp, for callers that add errors of their own.
template <class P>
DYN_INLINE P fine_exp_near_zero(P r) {
  return 1 + expm1_near_zero(r);
}

/// There is no slow path, because a masked softmax is full of -inf.
template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P exp(P x) {
  const auto [n, r] = reduce_by_ln2(at_most(at_least(x, -exp_limit<T>), exp_limit<T>));
  return scale(exp_near_zero(r), n);
}

/// exp(-|x|) within 1 ulp.
template <class P, class T = lane_in<P>>
DYN_INLINE P decay(P x) {
  const auto [n, r] = reduce_by_ln2(at_least(x | minus_zero<P>(), -exp_limit<T>));
  return scale(fine_exp_near_zero(r), n);
}

/// exp(x) - 1.
template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P expm1(P x) {
  // Beyond these the result is -1 or overflows, and between them 2^(n - 1) is a normal number.
  const auto [n, r] = reduce_by_ln2(at_most(at_least(x, -40), ieee<T>::single ? 89 : 710));
  const P small = expm1_near_zero(r);
  const P half_power = bits_as<T>((n.bits - (ieee<T>::bias + 1)) << ieee<T>::fraction_bits);
  const P half = fma(half_power, small, half_power - T{0.5});
  return select(n.value == 0, small, half + half) | sign_bit(x);
}

/// 2^x, which is exact for an integer.
template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P exp2(P x) {
  constexpr T limit = exp_limit<T> * std::numbers::log2e_v<T>;
  const P a = at_most(at_least(x, -limit), limit);
  const whole<P> n = round_product(a, 1, 2 * ieee<T>::bias);
  return scale(fine_exp_near_zero((a - n.value) * std::numbers::ln2_v<T>), n);
}

}  // namespace dyn::detail::simd
