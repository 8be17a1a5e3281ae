// Signs, rounding to integers, and division with a remainder. All are exact, and take integer lanes too.
#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <dyn/kernel/math/blocks.hpp>

namespace dyn::detail::simd {

template <class T>
DYN_INLINE mask<T> is_finite([[maybe_unused]] packet<T> x) {
  if constexpr (std::integral<T>)
    return -1;
  else
    return abs(x) < ieee<T>::infinity;
}

template <class T>
DYN_INLINE mask<T> is_infinite([[maybe_unused]] packet<T> x) {
  if constexpr (std::integral<T>)
    return 0;
  else
    return abs(x) == ieee<T>::infinity;
}

template <class T>
DYN_INLINE packet<T> sign(packet<T> x) {
  return (bits_as<T>(x > 0) & T{1}) | (bits_as<T>(x < 0) & T{-1});
}

template <std::floating_point T>
DYN_INLINE packet<T> copysign(packet<T> size, operand<T> sign) {
  return abs(size) | sign_bit(sign);
}

template <std::integral T>
DYN_INLINE packet<T> floor(packet<T> x) {
  return x;
}

template <class T>
DYN_INLINE packet<T> ceil(packet<T> x) {
  return -floor(-x);
}

template <class T>
DYN_INLINE packet<T> trunc(packet<T> x) {
  if constexpr (std::integral<T>)
    return x;
  else
    return floor(abs(x)) | sign_bit(x);
}

/// The nearest integer, and the even one of two.
template <class T>
DYN_INLINE packet<T> round(packet<T> x) {
  if constexpr (std::integral<T>) {
    return x;
  } else {
    constexpr T big = ieee<T>::first_whole;
    return select(abs(x) < big, (abs(x) + big - big) | sign_bit(x), x);
  }
}

/// The quotient rounded towards zero. An integer divisor of 0 has been reported, or is in a padding lane.
template <std::integral T>
[[gnu::noinline]] packet<T> trunc_divide(packet<T> a, packet<T> b) {
  // The processor traps on a divisor of 0, and on the lowest value over -1, which wraps here.
  const packet<T> divisor = select((b == 0) | (b == -1), packet<T>(1), b);
  return packet<T>(select(b == -1, -a, a).v / divisor.v);
}
template <std::floating_point T>
DYN_INLINE packet<T> trunc_divide(packet<T> a, packet<T> b) {
  return trunc(a / b);
}

template <class T>
[[gnu::noinline, gnu::cold]] packet<T> fmod_by_lanes(packet<T> a, packet<T> b) {
  for (std::size_t i = 0; i < packet<T>::lanes; ++i) a.v[i] = std::fmod(a[i], b[i]);
  return a;
}

/// The remainder with the sign of `a`.
template <class T>
DYN_INLINE packet<T> fmod(packet<T> a, operand<T> b) {
  if constexpr (std::integral<T>) {
    return a - trunc_divide(a, b) * b;
  } else {
    // Below this the quotient is at most 1 too high, and `two_product` by it is exact.
    constexpr T limit = has_fma ? ieee<T>::first_whole : T(1 << (ieee<T>::fraction_bits / 2));
    const packet<T> size = abs(a), step = abs(b), quotient = floor(size / step);
    if (any((quotient >= limit) | (max_or_second(size, step) > ieee<T>::max / 2))) [[unlikely]]
      return fmod_by_lanes(a, b);
    const wide<T> product = two_product(quotient, step);
    const packet<T> rest = size - product.high - product.low;
    return select(rest < 0, rest + step, rest) | sign_bit(a);
  }
}

/// Where rounding a quotient down differs from rounding it towards zero, which leaves `rest`.
template <class T>
DYN_INLINE mask<T> rounds_further(packet<T> rest, packet<T> divisor) {
  return (rest != 0) & ((rest < 0) ^ (divisor < 0));
}

/// The remainder with the sign of `b`.
template <class T>
DYN_INLINE packet<T> remainder(packet<T> a, operand<T> b) {
  const packet<T> rest = fmod(a, b);
  return select(rounds_further(rest, b), rest + b, rest);
}

template <class T>
DYN_INLINE packet<T> floor_divide(packet<T> a, operand<T> b) {
  if constexpr (std::integral<T>) {
    const packet<T> quotient = trunc_divide(a, b);
    return quotient + rounds_further(a - quotient * b, b);  // a mask is -1
  } else {
    // As in Python: a / b may round up to an integer that the true quotient is short of.
    const packet<T> plain = a / b, rest = fmod(a, b), nearly = (a - rest) / b;
    const packet<T> quotient = select(rounds_further(rest, b), nearly - 1, nearly), below = floor(quotient);
    return select(b == 0, plain, copysign(select(quotient - below > T{0.5}, below + 1, below), plain));
  }
}

}  // namespace dyn::detail::simd
