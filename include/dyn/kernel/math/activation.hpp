// The activation functions that are faster or more accurate whole than composed.
#pragma once

#include <concepts>
#include <numbers>

#include "dyn/kernel/math/blocks.hpp"
#include "dyn/kernel/math/erf.hpp"
#include "dyn/kernel/math/exp.hpp"

namespace dyn::detail::simd {

/// 1 / sqrt(x).
template <std::floating_point T>
DYN_INLINE packet<T> rsqrt(packet<T> x) {
  return 1 / sqrt(x);
}

/// 1 / (1 + exp(-x)).
template <std::floating_point T>
DYN_INLINE packet<T> sigmoid(packet<T> x) {
  // exp(-x) would overflow where the result is subnormal, and exp(-|x|) cannot.
  const auto [n, r] = reduce_by_ln2(at_least(x | T{-0.0}, -exp_limit<T>));
  const packet<T> e = scale(fine_exp_near_zero(r), n);
  return select(x < 0, e, 1) / (1 + e);
}

/// x (1 + erf(x / sqrt(2))) / 2.
template <std::floating_point T>
DYN_INLINE packet<T> gelu(packet<T> x) {
  // max(x, 0) - |x| erfc(|x| / sqrt(2)) / 2 is the same, and does not cancel for negative x.
  const packet<T> size = abs(x), scaled = size * (std::numbers::sqrt2_v<T> / 2);
  const packet<T> w = erf_before_last_square(at_most(scaled, erf_limit<T>)) * T{0.5};
  // erfc is (1 - w)^2. The two factors are rounded differently, or one error would count twice.
  const packet<T> half = zero_where(scaled > erf_limit<T>, size) * T{-0.5};
  return fma(fma(-half, w, half), 1 - w, at_least(x, 0));
}

/// x (1 + tanh(u)) / 2 with u = sqrt(2 / pi) (x + 0.044715 x^3), computed as x / (1 + exp(-2 u)).
template <std::floating_point T>
DYN_INLINE packet<T> gelu_tanh(packet<T> x) {
  constexpr long double slope =
      -2 * std::numbers::sqrt2_v<long double> * std::numbers::inv_sqrtpi_v<long double>;
  // Beyond this the result is x or 0, and within it 2^n is a normal number.
  constexpr T saturated = 10;
  const packet<T> a = at_most(x, saturated);
  const packet<T> v = a * fma(a * a, T(slope * 0.044715L), T(slope));
  const whole<T> n = round_product(v, std::numbers::log2e_v<T>, ieee<T>::bias);
  // One term of ln(2) is enough: its error is less than the rounding error of v.
  const packet<T> r = fma(n.value, -std::numbers::ln2_v<T>, v);
  return zero_where(x < -saturated, x / fma(fine_exp_near_zero(r), power_of_two(n), 1));
}

}  // namespace dyn::detail::simd
