// The hyperbolic tangent, by its addition formula around the multiples of ln(2) / 2.
#pragma once

#include <concepts>
#include <dyn/math/blocks.hpp>
#include <dyn/math/coefficients.hpp>
#include <numbers>

namespace dyn::detail::simd {

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P tanh(P x) {
  constexpr T saturated = ieee<T>::single ? 10 : 20;
  const P a = at_most(abs(x), saturated);
  const whole<P> n = round_product(a, 2 * std::numbers::log2e_v<T>, ieee<T>::bias);
  // One term of ln(2) is enough: its error grows as n, but the slope of tanh falls as 2^-n.
  const P r = fma(n.value, -std::numbers::ln2_v<T> / 2, a), z = r * r;
  const P t = fma(r * z, polynomial(z, coefficients<T>::tanh), r);
  // tanh(n ln(2) / 2) = (2^n - 1) / (2^n + 1).
  const P power = power_of_two(n), below = power - 1, above = power + 1;
  return (fma(above, t, below) / fma(below, t, above)) | sign_bit(x);
}

}  // namespace dyn::detail::simd
