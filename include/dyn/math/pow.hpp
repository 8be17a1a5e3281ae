// Powers, as exp(y log(x)) with the logarithm in extra precision.
#pragma once

#include <concepts>
#include <dyn/math/blocks.hpp>
#include <dyn/math/coefficients.hpp>
#include <dyn/math/exp.hpp>
#include <dyn/math/log.hpp>

namespace dyn::detail::simd {

/// Half the logarithm, with a dozen extra bits: exp multiplies its relative error by up to `exp_limit`.
template <class P, class T = lane_in<P>>
DYN_INLINE wide<P> wide_half_log(log_argument<P> x) {
  using c = coefficients<T>;
  // log(m) / 2 = atanh(s) with s = f / (2 + f). The quotient's remainder is f - 2 s - s f.
  const P f = x.m - 1, inverse = 1 / (x.m + 1), s = f * inverse;
  const wide<P> sf = two_product(s, f);
  const P s_low = (fma(s, -2, f) - sf.high - sf.low) * inverse;

  // The term s^3 / 3 is up to 1% of the whole, so it needs extra precision too. Later ones do not.
  const wide<P> square = two_product(s, s);
  const P z = square.high;
  wide<P> third = two_product(s, c::third[0]);
  third.low = fma(s, c::third[1], third.low);
  const wide<P> cubic = two_product(third.high, z);
  P low = fma(third.low, z, fma(third.high, square.low, cubic.low));
  low = low + fma(s_low, fma(z, z, z), s_low);  // The slope of atanh is 1 + z + z^2 + ...
  low = fma(x.e, c::ln2[1] / 2, low);
  low = fma(s * z * z, polynomial(z, c::atanh_tail), low);

  const wide<P> first = two_sum(x.e * (c::ln2[0] / 2), s);
  const wide<P> second = two_sum(first.high, cubic.high);
  return two_sum(second.high, first.low + second.low + low);
}

/// x^y for a positive finite x and a finite y.
template <class P, class T = lane_in<P>>
DYN_INLINE P pow_of_parts(log_argument<P> x, P y) {
  const wide<P> half_log = wide_half_log(x);
  const wide<P> product = two_product(y, half_log.high + half_log.high);
  const P low = fma(y, half_log.low + half_log.low, product.low);
  const auto [n, r] = reduce_by_ln2(at_most(at_least(product.high, -exp_limit<T>), exp_limit<T>));
  // The low part of a product that was clamped can be anything.
  return scale(fine_exp_near_zero(r + zero_where(abs(product.high) > exp_limit<T>, low)), n);
}

/// `pow` for any input, with the special cases of C99. Other lanes get the same bits as in the fast path.
template <class P, class T = lane_in<P>>
[[gnu::noinline]] P pow_of_any(P x, P y) {
  constexpr T infinity = ieee<T>::infinity;
  const P base = abs(x);
  // The largest finite number is an even integer that overflows every power, so it serves for infinity.
  const P power = at_most(at_least(y, -ieee<T>::max), ieee<T>::max);
  const mask_of<P> ordinary = (base > 0) & (base < infinity);
  const P extreme = zero_where((base > 1) ^ (y > 0), P(infinity));
  const P size = select(ordinary, pow_of_parts(split_exponent_of_any(base), power), extreme);

  const mask_of<P> integer = floor(power) == power;
  const mask_of<P> even = floor(power * T{0.5}) * 2 == power;
  const P result = size | zero_where(even | ~integer, sign_bit(x));
  const mask_of<P> undefined = (x != x) | (y != y) | (ordinary & (x < 0) & ~integer);
  return select((y == 0) | (x == 1), P(1), select(undefined, P(ieee<T>::nan), result));
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P pow(P x, like<P> y) {
  const mask_of<P> ordinary = is_positive_normal(x) & (abs(y) <= ieee<T>::max);
  return if_all(ordinary, DYN_BRANCH(pow_of_parts(split_exponent(x), y)), DYN_BRANCH(pow_of_any(x, y)));
}

}  // namespace dyn::detail::simd
