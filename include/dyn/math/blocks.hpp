// The pieces that the math functions share: polynomials, rounding, powers of two and exact arithmetic.
#pragma once

#include <concepts>
#include <cstddef>
#include <dyn/core/floats.hpp>
#include <dyn/math/lanewise.hpp>
#include <dyn/math/symbolic.hpp>
#include <limits>
#include <type_traits>

namespace dyn::detail::simd {

/// The layout of an IEEE 754 number.
template <std::floating_point T>
struct ieee {
  using bits = std::make_unsigned_t<int_like<T>>;
  static constexpr bool single = sizeof(T) == 4;
  static constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
  static constexpr int sign_position = 8 * sizeof(T) - 1;
  static constexpr int bias = std::numeric_limits<T>::max_exponent - 1;
  /// From here to twice this, numbers are one apart.
  static constexpr T first_whole = T(bits{1} << fraction_bits);
  /// Adding this rounds a number to an integer, which appears in the low bits of the sum.
  static constexpr T rounder = T(1.5) * first_whole;
  static constexpr T min_normal = std::numeric_limits<T>::min();
  static constexpr T max = std::numeric_limits<T>::max();
  static constexpr T infinity = top_value<T>();
  static constexpr T nan = quiet_nan<T>();
};

template <class P>
using bits_of = packet_of<P, typename ieee<lane_in<P>>::bits>;

template <class P, class T = lane_in<P>>
DYN_INLINE bits_of<P> to_bits(P x) {
  return bits_as<typename ieee<T>::bits>(x);
}

/// -0.0 where the sign bit of `x` is set and +0.0 elsewhere, to be combined with `|` or `^`.
template <class P>
DYN_INLINE P sign_bit(P x) {
  return x & minus_zero<P>();
}

/// `x` in the lanes where `m` is clear and +0.0 in the others: cheaper than `select`.
template <class P, class T = lane_in<P>>
DYN_INLINE P zero_where(mask_of<P> m, P x) {
  return x & bits_as<T>(~m);
}

/// `x`, but no less than `low`. NaN passes through.
template <class P>
DYN_INLINE P at_least(P x, lane_in<P> low) {
  return max_or_second(P(low), x);
}
/// `x`, but no more than `high`. NaN passes through.
template <class P>
DYN_INLINE P at_most(P x, lane_in<P> high) {
  return min_or_second(P(high), x);
}

/// The terms of a polynomial from `c[First]` on, in groups of four that do not wait for each other.
template <std::size_t First, class P, class T, std::size_t N>
DYN_INLINE P terms_from(P x, P x2, P x4, const T (&c)[N]) {
  constexpr std::size_t count = N - First;
  if constexpr (count == 1) {
    return c[First];
  } else {
    const P pair = fma(x, c[First + 1], c[First]);
    if constexpr (count == 2) {
      return pair;
    } else if constexpr (count <= 8) {
      return fma(x2, terms_from<First + 2>(x, x2, x4, c), pair);
    } else {
      const P four = fma(x2, fma(x, c[First + 3], c[First + 2]), pair);
      return fma(x4, terms_from<First + 4>(x, x2, x4, c), four);
    }
  }
}

/// `c[0] + c[1] x + c[2] x^2 + ...`, with well under half the latency of Horner's rule when it is long.
template <class P, class T, std::size_t N>
DYN_INLINE P polynomial(P x, const T (&c)[N]) {
  const P x2 = x * x;
  return terms_from<0>(x, x2, x2 * x2, c);
}

/// `polynomial` with the constant term added last, which rounds less where that term is most of the result.
template <class P, class T, std::size_t N>
DYN_INLINE P fine_polynomial(P x, const T (&c)[N]) {
  const P x2 = x * x;
  return fma(x, terms_from<1>(x, x2, x2 * x2, c), c[0]);
}

/// `x + x^3 (c[0] + c[1] z + ...)`, where `z` is the square of `x`.
template <class P, class T, std::size_t N>
DYN_INLINE P odd_series(P x, P z, const T (&c)[N]) {
  return fma(x * z, fine_polynomial(z, c), x);
}

/// A small integer in two forms, so that neither needs a conversion.
template <class P>
struct whole {
  P value;
  /// The low bits hold the integer plus the offset given to `round_product`.
  bits_of<P> bits;
};

/// The integer nearest to `x * factor`, which must be below a quarter of `first_whole` to mean anything.
template <class P, class T = lane_in<P>>
DYN_INLINE whole<P> round_product(P x, lane_in<P> factor, int offset) {
  const T rounder = ieee<T>::rounder + T(offset);
  const P sum = fma(x, factor, rounder);
  return {sum - rounder, to_bits(sum)};
}

/// 2^n, where n was rounded with the offset `bias` and 2^n is a normal number.
template <class P, class T = lane_in<P>>
DYN_INLINE P power_of_two(whole<P> n) {
  return bits_as<T>(n.bits << ieee<T>::fraction_bits);
}

/// `x * 2^n` for `x` near 1, rounded once even if it is subnormal. n was rounded with the offset `2 * bias`.
template <class P, class T = lane_in<P>>
DYN_INLINE P scale(P x, whole<P> n) {
#if defined(EIGEN_VECTORIZE_AVX512)
  if constexpr (std::same_as<P, packet<float>>) return P(_mm512_maskz_scalef_ps(0xffff, x.v, n.value.v));
  if constexpr (std::same_as<P, packet<double>>) return P(_mm512_maskz_scalef_pd(0xff, x.v, n.value.v));
#endif
  // 2^n itself may be out of range, but its two halves are not.
  const auto half = (n.bits << (ieee<T>::fraction_bits - 1)) & to_bits(P(ieee<T>::infinity));
  return x * bits_as<T>(half) * bits_as<T>((n.bits << ieee<T>::fraction_bits) - half);
}

/// A number of twice the precision, as a sum that is left unevaluated.
template <class P>
struct wide {
  P high, low;
};

/// `a + b` exactly, if `a` is zero or its exponent is no smaller than that of `b` (Dekker, 1971).
template <class P>
DYN_INLINE wide<P> two_sum(P a, P b) {
  const P sum = a + b;
  return {sum, b - (sum - a)};
}

/// `a * b` to twice the precision.
template <class P, class T = lane_in<P>>
DYN_INLINE wide<P> two_product(P a, like<P> b) {
  const P product = a * b;
  if constexpr (P::has_fma) {
    return {product, fma(a, b, -product)};
  } else {
    // Splitting by a mask, unlike splitting by a product, cannot overflow.
    const P upper = bits_as<T>(mask_of<P>(-1) << (ieee<T>::fraction_bits / 2 + 1));
    const P a1 = a & upper, a2 = a - a1, b1 = b & upper, b2 = b - b1;
    return {product, a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2};
  }
}

}  // namespace dyn::detail::simd
