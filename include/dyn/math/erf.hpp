// The error function, from one polynomial for the eighth root of erfc, with no division and no branch.
//
// Squaring the root back up wipes out the polynomial's error for large x. To keep small results accurate
// too, what is carried is E(m) = m (1 - erfc^(1/m)), which is about 2 x / sqrt(pi) near zero whatever m is.
// One squaring is E(m / 2) = E(m) - E(m)^2 / (2 m), and E(1) is erf.
#pragma once

#include <concepts>
#include <dyn/math/blocks.hpp>
#include <dyn/math/coefficients.hpp>

namespace dyn::detail::simd {

/// From here on erf rounds to 1.
template <class T>
inline constexpr T erf_limit = ieee<T>::single ? 4 : 6;

/// E(2) = 2 (1 - sqrt(erfc(x))) for 0 <= x <= `erf_limit`.
template <class P, class T = lane_in<P>>
DYN_INLINE P erf_before_last_square(P x) {
  const P e = fma(x, polynomial(x, coefficients<T>::erf), x), e2 = e * e;
  // Two squarings multiplied out, which saves a rounding.
  return fma(e2, fma(e2, T{-1} / 2048, fma(e, T{1} / 64, T{-3} / 16)), e);
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P erf(P x) {
  const P e = erf_before_last_square(at_most(abs(x), erf_limit<T>));
  return fma(e * T{-0.25}, e, e) | sign_bit(x);
}

}  // namespace dyn::detail::simd
