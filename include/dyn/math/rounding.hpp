// Signs, rounding to integers, and division with a remainder. All are exact, and take integer lanes too.
#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <dyn/math/blocks.hpp>

namespace dyn::detail::simd {

template <class P, class T = lane_in<P>>
DYN_INLINE mask_of<P> is_finite([[maybe_unused]] P x) {
  if constexpr (std::integral<T>)
    return -1;
  else
    return abs(x) < ieee<T>::infinity;
}

template <class P, class T = lane_in<P>>
DYN_INLINE mask_of<P> is_infinite([[maybe_unused]] P x) {
  if constexpr (std::integral<T>)
    return 0;
  else
    return abs(x) == ieee<T>::infinity;
}

template <class P, class T = lane_in<P>>
DYN_INLINE P sign(P x) {
  return (bits_as<T>(x > 0) & T{1}) | (bits_as<T>(x < 0) & T{-1});
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P copysign(P size, like<P> sign) {
  return abs(size) | sign_bit(sign);
}

template <class P, std::integral T = lane_in<P>>
DYN_INLINE P floor(P x) {
  return x;
}

template <class P>
DYN_INLINE P ceil(P x) {
  return -floor(-x);
}

template <class P, class T = lane_in<P>>
DYN_INLINE P trunc(P x) {
  if constexpr (std::integral<T>)
    return x;
  else
    return floor(abs(x)) | sign_bit(x);
}

/// The nearest integer, and the even one of two.
template <class P, class T = lane_in<P>>
DYN_INLINE P round(P x) {
  if constexpr (std::integral<T>) {
    return x;
  } else {
    constexpr T big = ieee<T>::first_whole;
    return select(abs(x) < big, (abs(x) + big - big) | sign_bit(x), x);
  }
}

/// The quotient rounded towards zero. An integer divisor of 0 has been reported, or is in a padding lane.
template <class P, std::integral T = lane_in<P>>
[[gnu::noinline]] P trunc_divide(P a, P b) {
  // The processor traps on a divisor of 0, and on the lowest value over -1, which wraps here.
  const P divisor = select((b == 0) | (b == -1), P(1), b);
  return out_of_line(select(b == -1, -a, a), divisor, [](auto x, auto y) { return divide_lanes(x, y); });
}
template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P trunc_divide(P a, P b) {
  return trunc(a / b);
}

/// The remainder with the sign of `a`.
template <class P, class T = lane_in<P>>
DYN_INLINE P fmod(P a, like<P> b) {
  if constexpr (std::integral<T>) {
    return a - trunc_divide(a, b) * b;
  } else {
    // Below this the quotient is at most 1 too high, and `two_product` by it is exact.
    constexpr T limit = P::has_fma ? ieee<T>::first_whole : T(1 << (ieee<T>::fraction_bits / 2));
    const P size = abs(a), step = abs(b), quotient = floor(size / step);
    const auto exactly = [](auto x, auto y) { return fmod_lanes(x, y); };
    const auto by_product = [&]() __attribute__((always_inline)) {
      const wide<P> product = two_product(quotient, step);
      const P rest = size - product.high - product.low;
      return select(rest < 0, rest + step, rest) | sign_bit(a);
    };
    return if_any((quotient >= limit) | (max_or_second(size, step) > ieee<T>::max / 2),
                  DYN_BRANCH(out_of_line(a, b, exactly)), by_product);
  }
}

/// Where rounding a quotient down differs from rounding it towards zero, which leaves `rest`.
template <class P>
DYN_INLINE mask_of<P> rounds_further(P rest, P divisor) {
  return (rest != 0) & ((rest < 0) ^ (divisor < 0));
}

/// The remainder with the sign of `b`.
template <class P>
DYN_INLINE P remainder(P a, like<P> b) {
  const P rest = fmod(a, b);
  return select(rounds_further(rest, b), rest + b, rest);
}

template <class P, class T = lane_in<P>>
DYN_INLINE P floor_divide(P a, like<P> b) {
  if constexpr (std::integral<T>) {
    const P quotient = trunc_divide(a, b);
    return quotient + rounds_further(a - quotient * b, b);  // a mask is -1
  } else {
    // As in Python: a / b may round up to an integer that the true quotient is short of.
    const P plain = a / b, rest = fmod(a, b), nearly = (a - rest) / b;
    const P quotient = select(rounds_further(rest, b), nearly - 1, nearly), below = floor(quotient);
    return select(b == 0, plain, copysign(select(quotient - below > T{0.5}, below + 1, below), plain));
  }
}

}  // namespace dyn::detail::simd
