// Sine, cosine and tangent. The first two are plus or minus sin(r) with |r| <= pi / 2, so that each needs one
// polynomial.
#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <dyn/kernel/math/blocks.hpp>
#include <dyn/kernel/math/coefficients.hpp>
#include <numbers>
#include <type_traits>
#include <utility>

namespace dyn::detail::simd {

/// Up to here `reduce_by_pi` is accurate even for the numbers nearest to a multiple of pi / 2.
template <class T>
inline constexpr T trig_limit = ieee<T>::single ? (has_fma ? 0x1p17 : 0x1p12) : (has_fma ? 0x1p31 : 0x1p24);

/// `x - n pi`, where 2 n is an integer (Cody and Waite, 1980).
template <class T>
DYN_INLINE packet<T> reduce_by_pi(packet<T> x, packet<T> n) {
  if constexpr (has_fma) {
    constexpr auto& pi = coefficients<T>::pi;
    return fma(n, -pi[2], fma(n, -pi[1], fma(n, -pi[0], x)));
  } else {
    constexpr auto& pi = coefficients<T>::pi_short;
    return x - n * pi[0] - n * pi[1] - n * pi[2] - n * pi[3];
  }
}

/// (-1)^n sin(r) for |r| <= pi / 2.
template <class T>
DYN_INLINE packet<T> signed_sine(packet<T> r, whole<T> n) {
  const packet<T> z = r * r;
  // Adding zero makes the cube of -0.0 positive, so that the last sum is -0.0 + -0.0.
  const packet<T> sine = fma(fma(r, z, 0), polynomial(z, coefficients<T>::sin), r);
  // Rounding errors can lift the peak above 1, which would make sqrt(1 - sin^2) NaN.
  return at_least(at_most(sine, 1), -1) ^ bits_as<T>(n.bits << ieee<T>::sign_position);
}

/// Hands the lanes beyond `trig_limit` to the C library, which knows enough digits of pi.
template <class T>
[[gnu::noinline, gnu::cold]] packet<T> redo_huge_angles(packet<T> x, packet<T> result,
                                                        float (*of_float)(float),
                                                        long double (*of_long)(long double)) {
  // Under -ffast-math, g++ would replace a known function with an x87 instruction that does not.
  const volatile auto exact = std::get<ieee<T>::single ? 0 : 1>(std::pair{of_float, of_long});
  for (std::size_t i = 0; i < packet<T>::lanes; ++i) {
    // glibc's double cos is 8 ulp off at the number nearest to a multiple of pi / 2.
    const std::conditional_t<ieee<T>::single, float, long double> angle = x[i];
    if (std::abs(angle) > trig_limit<T>) result.v[i] = static_cast<T>(exact(angle));
  }
  return result;
}

template <std::floating_point T>
DYN_INLINE packet<T> sin(packet<T> x) {
  const whole<T> n = round_product(x, std::numbers::inv_pi_v<T>, 0);
  const packet<T> result = signed_sine(reduce_by_pi(x, n.value), n);
  if (any(abs(x) > trig_limit<T>)) [[unlikely]]
    return redo_huge_angles(x, result, ::sinf, ::sinl);
  return result;
}

template <std::floating_point T>
DYN_INLINE packet<T> cos(packet<T> x) {
  // cos(x) = (-1)^n sin(x - (n - 1/2) pi).
  const packet<T> angle = abs(x);
  const whole<T> n = round_product(angle + std::numbers::pi_v<T> / 2, std::numbers::inv_pi_v<T>, 0);
  const packet<T> result = signed_sine(reduce_by_pi(angle, n.value - T{0.5}), n);
  if (any(angle > trig_limit<T>)) [[unlikely]]
    return redo_huge_angles(x, result, ::cosf, ::cosl);
  return result;
}

template <std::floating_point T>
DYN_INLINE packet<T> tan(packet<T> x) {
  // tan(r + n pi / 2) is tan(r) for an even n, and -1 / tan(r) for an odd one.
  const packet<T> angle = abs(x);
  const whole<T> n = round_product(angle, 2 * std::numbers::inv_pi_v<T>, 0);
  const packet<T> r = reduce_by_pi(angle, n.value * T{0.5}), t = odd_series(r, r * r, coefficients<T>::tan);
  const packet<T> result = select((n.bits & 1) == 0, t, -1 / t) ^ sign_bit(x);
  if (any(angle > trig_limit<T>)) [[unlikely]]
    return redo_huge_angles(x, result, ::tanf, ::tanl);
  return result;
}

}  // namespace dyn::detail::simd
