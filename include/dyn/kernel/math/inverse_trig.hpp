// Polar coordinates: hypot, and each inverse trigonometric function as a multiple of pi / 4 plus a series.
#pragma once

#include <concepts>
#include <dyn/kernel/math/blocks.hpp>
#include <dyn/kernel/math/coefficients.hpp>

namespace dyn::detail::simd {

/// `count * pi / 4 + rest`.
template <class T>
DYN_INLINE packet<T> plus_eighth_turns(packet<T> count, packet<T> rest) {
  constexpr auto& pi = coefficients<T>::pi;
  return fma(count, pi[0] / 4, fma(count, pi[1] / 4, rest));
}

/// asin(a) for 0 <= a <= 1/2, and acos(a) above that, which is 2 asin(sqrt((1 - a) / 2)).
template <class T>
DYN_INLINE packet<T> smaller_arc(packet<T> a) {
  const mask<T> large = a > T{0.5};
  const packet<T> z = select(large, (1 - a) * T{0.5}, a * a);
  return odd_series(select(large, sqrt(z) * 2, a), z, coefficients<T>::asin);
}

template <std::floating_point T>
DYN_INLINE packet<T> asin(packet<T> x) {
  const packet<T> arc = smaller_arc(abs(x));
  return select(abs(x) > T{0.5}, plus_eighth_turns(packet<T>(2), -arc), arc) | sign_bit(x);
}

template <std::floating_point T>
DYN_INLINE packet<T> acos(packet<T> x) {
  const packet<T> arc = smaller_arc(abs(x)) ^ sign_bit(x);
  const mask<T> large = abs(x) > T{0.5};
  return plus_eighth_turns(select(large, zero_where(x > 0, packet<T>(4)), 2), select(large, arc, -arc));
}

/// The angle of the point (x, y).
template <std::floating_point T>
DYN_INLINE packet<T> atan2(packet<T> y, operand<T> x) {
  const mask<T> steep = abs(y) > abs(x), left = bits_as<int_like<T>>(x) < 0;
  const packet<T> low = select(steep, abs(x), abs(y)), high = select(steep, abs(y), abs(x));
  // Near the diagonal the angle is measured from it. Halving keeps the sum finite.
  const mask<T> diagonal = (low + low > high) | ((low == high) & (high > 0));
  const packet<T> shrink = select(high > 1, packet<T>(T{0.5}), 1), a = low * shrink, b = high * shrink;
  const packet<T> t = zero_where(low == high, select(diagonal, a - b, low) / select(diagonal, a + b, high));

  packet<T> count = zero_where(~diagonal, packet<T>(1));
  count = select(steep, 2 - count, count);
  count = select(left, 4 - count, count);
  const packet<T> rest = odd_series(t, t * t, coefficients<T>::atan) ^ sign_bit(bits_as<T>(steep ^ left));
  return plus_eighth_turns(count, rest) | sign_bit(y);
}

template <std::floating_point T>
DYN_INLINE packet<T> atan(packet<T> x) {
  return atan2(x, 1);
}

/// sqrt(a^2 + b^2), scaled so that the squares neither overflow nor vanish.
template <std::floating_point T>
DYN_INLINE packet<T> hypot(packet<T> a, operand<T> b) {
  constexpr T far = T(ieee<T>::single ? 0x1p40 : 0x1p300), step = T(ieee<T>::single ? 0x1p90 : 0x1p700);
  const packet<T> larger = max_or_second(abs(a), abs(b));
  const auto factor = [&](T for_huge) {
    return select(larger > far, packet<T>(for_huge), select(larger < 1 / far, packet<T>(1 / for_huge), 1));
  };
  const packet<T> x = a * factor(1 / step), y = b * factor(1 / step);
  const mask<T> infinite = (abs(a) == ieee<T>::infinity) | (abs(b) == ieee<T>::infinity);  // even beside NaN
  return select(infinite, packet<T>(ieee<T>::infinity), sqrt(x * x + y * y) * factor(step));
}

}  // namespace dyn::detail::simd
