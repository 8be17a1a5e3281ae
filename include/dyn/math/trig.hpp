// Sine, cosine and tangent.
//
// The first two are plus or minus sin(r) with |r| <= pi / 2, so that each needs one polynomial.
#pragma once

#include <concepts>
#include <dyn/math/blocks.hpp>
#include <dyn/math/coefficients.hpp>
#include <dyn/math/huge_angles.hpp>
#include <numbers>

namespace dyn::detail::simd {

/// Up to here `reduce_by_pi` is accurate even for the numbers nearest to a multiple of pi / 2.
template <class P, class T = lane_in<P>>
inline constexpr T trig_limit =
    ieee<T>::single ? (P::has_fma ? 0x1p17 : 0x1p12) : (P::has_fma ? 0x1p31 : 0x1p24);

/// `x - n pi`, where 2 n is an integer (Cody and Waite, 1980).
template <class P, class T = lane_in<P>>
DYN_INLINE P reduce_by_pi(P x, P n) {
  if constexpr (P::has_fma) {
    constexpr auto& pi = coefficients<T>::pi;
    return fma(n, -pi[2], fma(n, -pi[1], fma(n, -pi[0], x)));
  } else {
    constexpr auto& pi = coefficients<T>::pi_short;
    return x - n * pi[0] - n * pi[1] - n * pi[2] - n * pi[3];
  }
}

/// (-1)^n sin(r) for |r| <= pi / 2.
template <class P, class T = lane_in<P>>
DYN_INLINE P signed_sine(P r, bits_of<P> n) {
  const P z = r * r;
  // Adding zero makes the cube of -0.0 positive, so that the last sum is -0.0 + -0.0.
  const P sine = fma(fma(r, z, 0), polynomial(z, coefficients<T>::sin), r);
  // Rounding errors can lift the peak above 1, which would make sqrt(1 - sin^2) NaN.
  return at_least(at_most(sine, 1), -1) ^ bits_as<T>(n << ieee<T>::sign_position);
}

/// `result`, which is the sine or the cosine of `x`, with the lanes beyond `trig_limit` computed again.
template <class P, class T = lane_in<P>>
[[gnu::noinline, gnu::cold]] P redo_huge_sine(P x, P result, bool is_cosine) {
  const reduced_angle<P> part = reduce_huge_angle(abs(x), 0, is_cosine);
  const P sine = signed_sine(part.rest, part.turns);
  return select(abs(x) > trig_limit<P>, is_cosine ? sine : sine ^ sign_bit(x), result);
}

inline constexpr auto mend_sine = [](auto x, auto result) { return redo_huge_sine(x, result, false); };
inline constexpr auto mend_cosine = [](auto x, auto result) { return redo_huge_sine(x, result, true); };

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P sin(P x) {
  const whole<P> n = round_product(x, std::numbers::inv_pi_v<T>, 0);
  const P result = signed_sine(reduce_by_pi(x, n.value), n.bits);
  return if_any(abs(x) > trig_limit<P>, DYN_BRANCH(out_of_line(x, result, mend_sine)), DYN_BRANCH(result));
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P cos(P x) {
  // cos(x) = (-1)^n sin(x - (n - 1/2) pi).
  const P angle = abs(x);
  const whole<P> n = round_product(angle + std::numbers::pi_v<T> / 2, std::numbers::inv_pi_v<T>, 0);
  const P result = signed_sine(reduce_by_pi(angle, n.value - T{0.5}), n.bits);
  return if_any(angle > trig_limit<P>, DYN_BRANCH(out_of_line(x, result, mend_cosine)), DYN_BRANCH(result));
}

/// tan(r + n pi / 2) for |r| <= pi / 4. That is tan(r) for an even n, and -1 / tan(r) for an odd one.
template <class P, class T = lane_in<P>>
DYN_INLINE P turned_tangent(P r, bits_of<P> n) {
  const P t = odd_series(r, r * r, coefficients<T>::tan);
  return select((n & 1) == 0, t, -1 / t);
}

template <class P>
[[gnu::noinline, gnu::cold]] P redo_huge_tangent(P x, P result) {
  const reduced_angle<P> part = reduce_huge_angle(abs(x), 1, false);
  return select(abs(x) > trig_limit<P>, turned_tangent(part.rest, part.turns) ^ sign_bit(x), result);
}

inline constexpr auto mend_tangent = [](auto x, auto result) { return redo_huge_tangent(x, result); };

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P tan(P x) {
  const P angle = abs(x);
  const whole<P> n = round_product(angle, 2 * std::numbers::inv_pi_v<T>, 0);
  const P result = turned_tangent(reduce_by_pi(angle, n.value * T{0.5}), n.bits) ^ sign_bit(x);
  return if_any(angle > trig_limit<P>, DYN_BRANCH(out_of_line(x, result, mend_tangent)), DYN_BRANCH(result));
}

}  // namespace dyn::detail::simd
