// The hyperbolic sine and cosine, and the three inverse functions, from the exponential and the logarithm.
#pragma once

#include <concepts>
#include <dyn/kernel/math/blocks.hpp>
#include <dyn/kernel/math/coefficients.hpp>
#include <dyn/kernel/math/exp.hpp>
#include <dyn/kernel/math/log.hpp>

namespace dyn::detail::simd {

/// exp(|x|) / 2, which is finite for longer than exp is.
template <class T>
DYN_INLINE packet<T> half_exp_of_size(packet<T> x) {
  const auto [n, r] = reduce_by_ln2(at_most(abs(x), exp_limit<T>));
  return scale(fine_exp_near_zero(r), whole<T>{n.value - 1, n.bits - 1});
}

template <std::floating_point T>
DYN_INLINE packet<T> sinh(packet<T> x) {
  const packet<T> a = abs(x), half = half_exp_of_size(x);
  return select(a < 1, odd_series(a, a * a, coefficients<T>::sinh), half - T{0.25} / half) | sign_bit(x);
}

template <std::floating_point T>
DYN_INLINE packet<T> cosh(packet<T> x) {
  const packet<T> half = half_exp_of_size(x);
  return at_least(half + T{0.25} / half, 1);
}

/// log(1 + u), where 1 + u is `a + sqrt(a^2 +- 1)`. For a huge `a` that may have overflowed, and is 2 a.
template <class T>
DYN_INLINE packet<T> hyperbolic_area(packet<T> a, packet<T> u) {
  const mask<T> huge = a > ieee<T>::first_whole;
  const packet<T> sum = select(huge, a, u + 1);
  const auto [e, m] = split_exponent(sum);
  const packet<T> area =
      fine_log_of_parts<T>({select(huge, e + 1, e), m}, zero_where(huge, (u - (sum - 1)) / sum));
  return select(a == ieee<T>::infinity, a, area);
}

template <std::floating_point T>
DYN_INLINE packet<T> asinh(packet<T> x) {
  const packet<T> a = abs(x);
  return hyperbolic_area(a, a + a * a / (1 + sqrt(fma(a, a, 1)))) | sign_bit(x);
}

template <std::floating_point T>
DYN_INLINE packet<T> acosh(packet<T> x) {
  const packet<T> t = x - 1;
  return select(x >= 1, hyperbolic_area(x, t + sqrt(fma(t, t, t + t))), ieee<T>::nan);
}

template <std::floating_point T>
DYN_INLINE packet<T> atanh(packet<T> x) {
  const packet<T> a = abs(x), u = fma(a, a / (1 - a), a) * 2;  // 1 + u = (1 + a) / (1 - a)
  const packet<T> beyond = select(a == 1, packet<T>(ieee<T>::infinity), ieee<T>::nan);
  return select(a < 1, log1p_of_ordinary(u) * T{0.5}, beyond) | sign_bit(x);
}

}  // namespace dyn::detail::simd
