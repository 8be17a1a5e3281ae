// The complementary and the inverse error function, which stay accurate far into the tails.
#pragma once

#include <concepts>
#include <dyn/kernel/math/blocks.hpp>
#include <dyn/kernel/math/coefficients.hpp>
#include <dyn/kernel/math/exp.hpp>
#include <dyn/kernel/math/log.hpp>
#include <numbers>

namespace dyn::detail::simd {

/// As exp(-x^2) / (1 + 2 x) times a factor that is nearly constant (Shepherd and Laframboise, 1981).
template <std::floating_point T>
[[gnu::noinline]] packet<T> erfc(packet<T> x) {
  const packet<T> a = at_most(abs(x), ieee<T>::single ? 11 : 28), u = a / (a + 3);
  const packet<T> excess = u * fine_polynomial(u - T{0.5}, coefficients<T>::erfc);
  // The quotient's remainder undoes the roundings of its two sums.
  const packet<T> inverse = 1 / fma(a, 2, 1), quotient = fma(excess, inverse, inverse);
  const wide<T> product = two_product(quotient, a + a), unit = two_sum(packet<T>(1), -quotient);
  const packet<T> low = (unit.high - product.high + excess + (unit.low - product.low)) * inverse;

  const wide<T> square = two_product(a, a);
  const auto [n, r] = reduce_by_ln2(-square.high);
  const packet<T> growth = expm1_near_zero(r - square.low);
  const packet<T> tail = scale(quotient + fma(quotient, growth, fma(low, growth, low)), n);
  return select(x < 0, 2 - tail, tail);
}

/// As a polynomial in log(1 - x^2), or in its square root for the tails (Giles, 2011).
template <std::floating_point T>
[[gnu::noinline]] packet<T> erfinv(packet<T> x) {
  constexpr T below_one = T(0.5L / std::numbers::inv_sqrtpi_v<long double> - 1);
  const packet<T> a = abs(x), w = -fine_log_of_parts(split_exponent(fma(1 - a, a, 1 - a)), 0);
  packet<T> size = fma(a, fma(w, fine_polynomial(w - 3, coefficients<T>::erfinv), below_one), a);
  if (const mask<T> far = w > T{6.25}; any(far)) {
    const packet<T> s = sqrt(w);
    size =
        select(far, s + fine_polynomial(s - (ieee<T>::single ? 3 : 4), coefficients<T>::erfinv_tail), size);
  }
  return select(a < 1, size, select(a == 1, packet<T>(ieee<T>::infinity), ieee<T>::nan)) | sign_bit(x);
}

}  // namespace dyn::detail::simd
