// The natural logarithm, as e ln(2) + log(m) with m within sqrt(2) of 1.
#pragma once

#include <bit>
#include <concepts>
#include <numbers>

#include "dyn/kernel/math/blocks.hpp"
#include "dyn/kernel/math/coefficients.hpp"

namespace dyn::detail::simd {

template <class T>
struct log_argument {
  packet<T> e, m;
};

/// Writes a positive normal `x` as 2^e m, with sqrt(1/2) <= m < sqrt(2).
template <class T>
DYN_INLINE log_argument<T> split_exponent(packet<T> x) {
  using bits = typename ieee<T>::bits;
  constexpr bits lowest = std::bit_cast<bits>(std::numbers::sqrt2_v<T> / 2);
  constexpr bits fraction = (bits{1} << ieee<T>::fraction_bits) - 1;
  // The sum carries into the exponent field just when the significand reaches sqrt(2).
  const packet<bits> moved = to_bits(x) + (std::bit_cast<bits>(T{1}) - lowest);
  // AVX2 cannot convert 64-bit integers, so the field is planted in a number whose last bit is worth 1.
  const packet<T> field = bits_as<T>(moved >> ieee<T>::fraction_bits) | ieee<T>::first_whole;
  return {field - (ieee<T>::first_whole + ieee<T>::bias), bits_as<T>((moved & fraction) + lowest)};
}

/// The same for any positive finite `x`.
template <class T>
DYN_INLINE log_argument<T> split_exponent_of_any(packet<T> x) {
  const mask<T> subnormal = x < ieee<T>::min_normal;
  const auto [e, m] = split_exponent(x * select(subnormal, packet<T>(ieee<T>::first_whole), 1));
  return {select(subnormal, e - T{ieee<T>::fraction_bits}, e), m};
}

template <class T>
DYN_INLINE mask<T> is_positive_normal(packet<T> x) {
  return (x >= ieee<T>::min_normal) & (x <= ieee<T>::max);
}

template <class T>
DYN_INLINE packet<T> log_of_parts(log_argument<T> x) {
  const packet<T> f = x.m - 1;
  if constexpr (ieee<T>::single) {
    return fma(x.e, std::numbers::ln2_v<T>, fma(f * f, polynomial(f, coefficients<T>::log), f));
  } else {
    // log(m) = 2 atanh(s) needs a third as many terms. With 2 s = f - s f, the leading term is exact.
    const packet<T> s = f / (x.m + 1), z = s * s;
    return fma(x.e, std::numbers::ln2_v<T>, fma(s, fma(z, polynomial(z, coefficients<T>::log), -f), f));
  }
}

/// `log` for any input. It gives a positive normal lane the same bits as the fast path does.
template <class T>
[[gnu::noinline]] packet<T> log_of_any(packet<T> x) {
  const packet<T> special = select(x == 0, packet<T>(-ieee<T>::infinity), select(x > 0, x, ieee<T>::nan));
  return select((x > 0) & (x <= ieee<T>::max), log_of_parts(split_exponent_of_any(x)), special);
}

template <std::floating_point T>
DYN_INLINE packet<T> log(packet<T> x) {
  if (!all(is_positive_normal(x))) [[unlikely]]
    return log_of_any(x);
  return log_of_parts(split_exponent(x));
}

}  // namespace dyn::detail::simd
