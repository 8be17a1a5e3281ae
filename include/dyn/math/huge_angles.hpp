// Reduces an angle of any size by multiples of pi, in integer arithmetic (Payne and Hanek, 1983).
//
// An angle is m 2^e for an integer m. In its product with 1 / pi, the early digits of 1 / pi only add whole
// turns and the late ones are too small to matter, so a window of digits that starts at e is enough.
#pragma once

#include <cstdint>
#include <dyn/math/blocks.hpp>
#include <dyn/math/coefficients.hpp>

namespace dyn::detail::simd {

/// 1 / pi in base 2^24. The point comes after the two zeros.
inline constexpr std::uint32_t inverse_pi_digits[] = {
    0x000000, 0x000000, 0x517cc1, 0xb72722, 0x0a94fe, 0x13abe8, 0xfa9a6e, 0xe06db1, 0x4acc9e,
    0x21c820, 0xff28b1, 0xd5ef5d, 0xe2b0db, 0x92371d, 0x2126e9, 0x700324, 0x977504, 0xe8c90e,
    0x7f0ef5, 0x8e5894, 0xd39f74, 0x411afa, 0x975da2, 0x4274ce, 0x38135a, 0x2fbf20, 0x9cc8eb,
    0x1cc1a9, 0x9cfa4e, 0x422fc5, 0xdefc94, 0x1d8ffc, 0x4bffef, 0x02cc07, 0xf79788, 0xc5ad05,
    0x368fb6, 0x9b3f67, 0x93e584, 0xdba7a3, 0x1fb34f, 0x2ff516, 0xba93dd, 0x63f5f2, 0xf8bd9e,
    0x839cfb, 0xc52949, 0x7535fd, 0xafd88f, 0xc6ae84, 0x2b0198, 0x237e3d};
inline constexpr int bits_before_point = 48;

/// An angle as `turns` times the period, plus `rest`. Only the lowest bit of `turns` is known.
template <class P>
struct reduced_angle {
  P rest;
  bits_of<P> turns;
};

/// The 12 bits of `inverse_pi_digits` from number `12 * position` on.
template <class I>
[[gnu::noinline]] I twelve_bits_of_inverse_pi(I position) {
  const I digit = look_up(inverse_pi_digits, position >> 1);
  return select((position & 1) == 0, digit >> 12, digit & 0xfff);
}

/// Reduces `angle`, plus half a period if `leads`, to within half a period of zero. The period is pi over
/// `2^halvings`. Lanes below 2^12 give nothing of use, and infinity gives NaN.
template <class P, class T = lane_in<P>>
[[gnu::noinline, gnu::cold]] reduced_angle<P> reduce_huge_angle(P angle, int halvings, bool leads) {
  using I = mask_of<P>;
  using integer = lane_in<I>;
  // Long numbers are held in limbs so short that the sum of a few products of two fits a lane.
  constexpr int limb_bits = ieee<T>::single ? 12 : 24, limbs = 8, fraction_bits = ieee<T>::fraction_bits;
  constexpr integer limb_mask = (integer{1} << limb_bits) - 1, unit = integer{1} << fraction_bits;
  const I bits = bits_as<integer>(angle), significand = (bits & (unit - 1)) | unit;

  // The window starts at the bit that makes the product count periods. 43691 / 2^19 divides by 12.
  const I exponent = (bits >> fraction_bits) - (ieee<T>::bias + fraction_bits - halvings);
  const I start = max_or_second(exponent + (bits_before_point - 1), 0);
  const I first = (start * 43691) >> 19, shift = start - first * 12;
  I window[limbs];  // the lowest limb first
  I ahead = twelve_bits_of_inverse_pi(first);
  for (int k = limbs, position = 1; k-- > 0;) {
    window[k] = integer{0};
    for (int filled = 0; filled < limb_bits; filled += 12) {
      const I next = twelve_bits_of_inverse_pi(first + position++);
      window[k] = window[k] << 12 | (((ahead << 12 | next) >> (12 - shift)) & 0xfff);
      ahead = next;
    }
  }

  // The top bit of the product is worth one period, and the carry past it an even number of them.
  I product[limbs], carry = integer{0};
  for (int k = 0; k < limbs; ++k) {
    for (int j = 0; j <= k && j * limb_bits <= fraction_bits; ++j)
      carry = carry + ((significand >> (j * limb_bits)) & limb_mask) * window[k - j];
    product[k] = carry & limb_mask;
    carry = carry >> limb_bits;
  }
  constexpr integer half = integer{1} << (limb_bits - 2);
  product[limbs - 1] = product[limbs - 1] + (leads ? half : 0);
  const I turns = (product[limbs - 1] + half) >> (limb_bits - 1);
  product[limbs - 1] = product[limbs - 1] - (turns << (limb_bits - 1));

  // Only the top limb can be negative, and while the limbs cancel, these sums are exact.
  wide<P> fraction{T{0}, T{0}};
  T weight = T{0.5} / T(half << halvings);
  for (int k = limbs; k-- > 0; weight /= T(limb_mask + 1)) {
    const wide<P> sum = two_sum(fraction.high, convert<T>(product[k]) * weight);
    fraction = {sum.high, fraction.low + sum.low};
  }
  constexpr auto& pi = coefficients<T>::pi;
  const wide<P> rest = two_product(fraction.high, pi[0]);
  const P low = fma(fraction.low, pi[0], fma(fraction.high, pi[1], rest.low));
  return {select(angle < ieee<T>::infinity, rest.high + low, ieee<T>::nan), to_bits(bits_as<T>(turns))};
}

}  // namespace dyn::detail::simd
