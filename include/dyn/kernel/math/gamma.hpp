// The logarithm of the gamma function, and its first two derivatives.
//
// Each has an asymptotic series from `gamma_far` on, a recurrence below that, and a reflection for negative
// x.
#pragma once

#include <concepts>
#include <dyn/kernel/math/blocks.hpp>
#include <dyn/kernel/math/coefficients.hpp>
#include <dyn/kernel/math/log.hpp>
#include <dyn/kernel/math/rounding.hpp>
#include <dyn/kernel/math/trig.hpp>
#include <numbers>

namespace dyn::detail::simd {

inline constexpr int gamma_far = 8;

/// log(x) + `small` for a positive finite x.
template <class T>
[[gnu::noinline]] packet<T> fine_log(packet<T> x, operand<T> small) {
  return fine_log_of_parts(split_exponent_of_any(x), small);
}

/// pi times the distance from `x` to the nearest integer, with its sign.
template <class T>
DYN_INLINE packet<T> angle_from_integer(packet<T> x) {
  return (x - round(x)) * std::numbers::pi_v<T>;
}

/// lgamma(x) for a finite x >= -1/2 that is not zero.
template <class T>
DYN_INLINE packet<T> lgamma_unreflected(packet<T> x) {
  using c = coefficients<T>;
  const packet<T> n = round(x), t = x - n;
  const mask<T> far = x >= gamma_far;
  // gamma(n + t) is gamma(1 + t) / t if n is 0, and (2 + t) ... (n - 1 + t) gamma(2 + t) if n is above 2.
  packet<T> product = select(n == 0, abs(x), 1);
  for (int k = 2; k < gamma_far; ++k) product = select(n > T(k), product * (t + T(k)), product);
  const packet<T> logarithm = fine_log(select(far, x, product), zero_where(~far, packet<T>(-1)));

  const packet<T> base = select(n < 2, t * (t - 1) * fine_polynomial(t, c::lgamma_near_one),
                                t * fine_polynomial(t, c::lgamma_near_two));
  constexpr T constant = T(0.418938533204672741780L);  // (log(2 pi) - 1) / 2
  const packet<T> inverse = 1 / x,
                  tail = fma(inverse, polynomial(inverse * inverse, c::lgamma_far), constant);
  return select(far, fma(x, logarithm, fma(logarithm, T{-0.5}, tail)),
                base + select(n == 0, -logarithm, logarithm));
}

/// log |gamma(x)|. Below -1/2 its terms cancel, at its zeros completely, so the error is only absolute.
template <std::floating_point T>
[[gnu::noinline]] packet<T> lgamma(packet<T> x) {
  const mask<T> reflected = x < T{-0.5};
  packet<T> result = lgamma_unreflected(select(reflected, -x, x));
  if (any(reflected)) {
    // gamma(x) gamma(-x) = -pi / (x sin(pi x)).
    const packet<T> size = abs(x * sin(angle_from_integer(x))) * std::numbers::inv_pi_v<T>;
    result = select(reflected, -(result + fine_log(size, 0)), result);
  }
  const mask<T> infinite = ((x <= 0) & (x == floor(x))) | (x == ieee<T>::infinity);
  return select(infinite, packet<T>(ieee<T>::infinity), select(x == x, result, x));
}

/// Raises `x` by steps of 1 to `gamma_far`, and gives the sum of the reciprocals, or their squares, on the
/// way.
template <bool Squares, class T>
DYN_INLINE packet<T> sum_on_the_way(packet<T>& x) {
  const packet<T> steps = at_least(gamma_far - floor(x), 0);
  packet<T> sum = 0;
  for (int k = gamma_far; k-- > 0;) {  // the smallest terms first
    const packet<T> inverse = zero_where(steps <= T(k), 1 / (x + T(k)));
    sum = sum + (Squares ? inverse * inverse : inverse);
  }
  x = x + steps;
  return sum;
}

template <std::floating_point T>
[[gnu::noinline]] packet<T> digamma(packet<T> x) {
  const mask<T> reflected = x < 0;
  packet<T> far = select(reflected, 1 - x, x);
  const packet<T> sum = sum_on_the_way<false>(far), inverse = 1 / far;
  const packet<T> tail = fma(inverse, polynomial(inverse * inverse, coefficients<T>::digamma_far), T{0.5});
  packet<T> result = with_log_limits(far, fine_log(far, -inverse * tail)) - sum;
  if (any(reflected)) {
    const packet<T> mirrored = result - std::numbers::pi_v<T> / tan(angle_from_integer(x));
    result = select(reflected, select(x == floor(x), packet<T>(ieee<T>::nan), mirrored), result);
  }
  return select(x == 0, -1 / x, result);
}

template <std::floating_point T>
[[gnu::noinline]] packet<T> trigamma(packet<T> x) {
  const mask<T> reflected = x < 0;
  packet<T> far = select(reflected, 1 - x, x);
  const packet<T> sum = sum_on_the_way<true>(far), inverse = 1 / far, square = inverse * inverse;
  const packet<T> tail = fma(inverse, polynomial(square, coefficients<T>::trigamma_far), T{0.5});
  const packet<T> result = sum + fma(square, tail, inverse);
  if (!any(reflected)) return result;
  const packet<T> pole = std::numbers::pi_v<T> / sin(angle_from_integer(x));
  return select(reflected, fma(pole, pole, -result), result);
}

}  // namespace dyn::detail::simd
