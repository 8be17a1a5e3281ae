// Powers, as exp(y log(x)) with the logarithm in extra precision.
#pragma once

#include <concepts>
#include <dyn/kernel/math/blocks.hpp>
#include <dyn/kernel/math/coefficients.hpp>
#include <dyn/kernel/math/exp.hpp>
#include <dyn/kernel/math/log.hpp>

namespace dyn::detail::simd {

/// Half the logarithm, with a dozen extra bits: exp multiplies its relative error by up to `exp_limit`.
template <class T>
DYN_INLINE wide<T> wide_half_log(log_argument<T> x) {
  using c = coefficients<T>;
  // log(m) / 2 = atanh(s) with s = f / (2 + f). The quotient's remainder is f - 2 s - s f.
  const packet<T> f = x.m - 1, inverse = 1 / (x.m + 1), s = f * inverse;
  const wide<T> sf = two_product(s, f);
  const packet<T> s_low = (fma(s, -2, f) - sf.high - sf.low) * inverse;

  // The term s^3 / 3 is up to 1% of the whole, so it needs extra precision too. Later ones do not.
  const wide<T> square = two_product(s, s);
  const packet<T> z = square.high;
  wide<T> third = two_product(s, c::third[0]);
  third.low = fma(s, c::third[1], third.low);
  const wide<T> cubic = two_product(third.high, z);
  packet<T> low = fma(third.low, z, fma(third.high, square.low, cubic.low));
  low = low + fma(s_low, fma(z, z, z), s_low);  // The slope of atanh is 1 + z + z^2 + ...
  low = fma(x.e, c::ln2[1] / 2, low);
  low = fma(s * z * z, polynomial(z, c::atanh_tail), low);

  const wide<T> first = two_sum(x.e * (c::ln2[0] / 2), s);
  const wide<T> second = two_sum(first.high, cubic.high);
  return two_sum(second.high, first.low + second.low + low);
}

/// x^y for a positive finite x and a finite y.
template <class T>
DYN_INLINE packet<T> pow_of_parts(log_argument<T> x, packet<T> y) {
  const wide<T> half_log = wide_half_log(x);
  const wide<T> product = two_product(y, half_log.high + half_log.high);
  const packet<T> low = fma(y, half_log.low + half_log.low, product.low);
  const auto [n, r] = reduce_by_ln2(at_most(at_least(product.high, -exp_limit<T>), exp_limit<T>));
  // The low part of a product that was clamped can be anything.
  return scale(fine_exp_near_zero(r + zero_where(abs(product.high) > exp_limit<T>, low)), n);
}

/// `pow` for any input, with the special cases of C99. Other lanes get the same bits as in the fast path.
template <class T>
[[gnu::noinline]] packet<T> pow_of_any(packet<T> x, packet<T> y) {
  constexpr T infinity = ieee<T>::infinity;
  const packet<T> base = abs(x);
  // The largest finite number is an even integer that overflows every power, so it serves for infinity.
  const packet<T> power = at_most(at_least(y, -ieee<T>::max), ieee<T>::max);
  const mask<T> ordinary = (base > 0) & (base < infinity);
  const packet<T> extreme = zero_where((base > 1) ^ (y > 0), packet<T>(infinity));
  const packet<T> size = select(ordinary, pow_of_parts(split_exponent_of_any(base), power), extreme);

  const mask<T> integer = floor(power) == power;
  const mask<T> even = floor(power * T{0.5}) * 2 == power;
  const packet<T> result = size | zero_where(even | ~integer, sign_bit(x));
  const mask<T> undefined = (x != x) | (y != y) | (ordinary & (x < 0) & ~integer);
  return select((y == 0) | (x == 1), packet<T>(1), select(undefined, packet<T>(ieee<T>::nan), result));
}

template <std::floating_point T>
DYN_INLINE packet<T> pow(packet<T> x, operand<T> y) {
  if (!all(is_positive_normal(x) & (abs(y) <= ieee<T>::max))) [[unlikely]]
    return pow_of_any(x, y);
  return pow_of_parts(split_exponent(x), y);
}

}  // namespace dyn::detail::simd
