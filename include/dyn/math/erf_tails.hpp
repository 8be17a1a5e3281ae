// The complementary and the inverse error function, which stay accurate far into the tails.
#pragma once

#include <concepts>
#include <dyn/math/blocks.hpp>
#include <dyn/math/coefficients.hpp>
#include <dyn/math/exp.hpp>
#include <dyn/math/log.hpp>
#include <numbers>

namespace dyn::detail::simd {

/// Computed as exp(-x^2) / (1 + 2 x) times a factor that is nearly constant (Shepherd and Laframboise, 1981).
template <class P, std::floating_point T = lane_in<P>>
[[gnu::noinline]] P erfc(P x) {
  const P a = at_most(abs(x), ieee<T>::single ? 11 : 28), u = a / (a + 3);
  const P excess = u * fine_polynomial(u - T{0.5}, coefficients<T>::erfc);
  // The quotient's remainder undoes the roundings of its two sums.
  const P inverse = 1 / fma(a, 2, 1), quotient = fma(excess, inverse, inverse);
  const wide<P> product = two_product(quotient, a + a), unit = two_sum(P(1), -quotient);
  const P low = (unit.high - product.high + excess + (unit.low - product.low)) * inverse;

  const wide<P> square = two_product(a, a);
  const auto [n, r] = reduce_by_ln2(-square.high);
  const P growth = expm1_near_zero(r - square.low);
  const P tail = scale(quotient + fma(quotient, growth, fma(low, growth, low)), n);
  return select(x < 0, 2 - tail, tail);
}

/// Computed as a polynomial in log(1 - x^2), or in its square root for the tails (Giles, 2011).
template <class P, std::floating_point T = lane_in<P>>
[[gnu::noinline]] P erfinv(P x) {
  constexpr T below_one = T(0.5L / std::numbers::inv_sqrtpi_v<long double> - 1);
  const P a = abs(x), w = -fine_log_of_parts(split_exponent(fma(1 - a, a, 1 - a)), 0);
  const P central = fma(a, fma(w, fine_polynomial(w - 3, coefficients<T>::erfinv), below_one), a);
  const mask_of<P> in_tail = w > T{6.25};
  const auto with_tails = [&] {
    const P s = sqrt(w);
    const P tail = s + fine_polynomial(s - (ieee<T>::single ? 3 : 4), coefficients<T>::erfinv_tail);
    return select(in_tail, tail, central);
  };
  const P size = if_any(in_tail, with_tails, DYN_BRANCH(central));
  return select(a < 1, size, select(a == 1, P(ieee<T>::infinity), ieee<T>::nan)) | sign_bit(x);
}

}  // namespace dyn::detail::simd
