// The hyperbolic sine and cosine, and the three inverse functions, from the exponential and the logarithm.
#pragma once

#include <concepts>
#include <dyn/math/blocks.hpp>
#include <dyn/math/coefficients.hpp>
#include <dyn/math/exp.hpp>
#include <dyn/math/log.hpp>

namespace dyn::detail::simd {

/// exp(|x|) / 2, which is finite for longer than exp is.
template <class P, class T = lane_in<P>>
DYN_INLINE P half_exp_of_size(P x) {
  const auto [n, r] = reduce_by_ln2(at_most(abs(x), exp_limit<T>));
  return scale(fine_exp_near_zero(r), whole<P>{n.value - 1, n.bits - 1});
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P sinh(P x) {
  const P a = abs(x), half = half_exp_of_size(x);
  return select(a < 1, odd_series(a, a * a, coefficients<T>::sinh), half - T{0.25} / half) | sign_bit(x);
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P cosh(P x) {
  const P half = half_exp_of_size(x);
  return at_least(half + T{0.25} / half, 1);
}

/// log(1 + u), where 1 + u is `a + sqrt(a^2 +- 1)`. For a huge `a` that may have overflowed, and is 2 a.
template <class P, class T = lane_in<P>>
DYN_INLINE P hyperbolic_area(P a, P u) {
  const mask_of<P> huge = a > ieee<T>::first_whole;
  const P sum = select(huge, a, u + 1);
  const auto [e, m] = split_exponent(sum);
  const P area = fine_log_of_parts<P>({select(huge, e + 1, e), m}, zero_where(huge, (u - (sum - 1)) / sum));
  return select(a == ieee<T>::infinity, a, area);
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P asinh(P x) {
  const P a = abs(x);
  return hyperbolic_area(a, a + a * a / (1 + sqrt(fma(a, a, 1)))) | sign_bit(x);
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P acosh(P x) {
  const P t = x - 1;
  return select(x >= 1, hyperbolic_area(x, t + sqrt(fma(t, t, t + t))), ieee<T>::nan);
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P atanh(P x) {
  const P a = abs(x), u = fma(a, a / (1 - a), a) * 2;  // 1 + u = (1 + a) / (1 - a)
  const P beyond = select(a == 1, P(ieee<T>::infinity), ieee<T>::nan);
  return select(a < 1, log1p_of_ordinary(u) * T{0.5}, beyond) | sign_bit(x);
}

}  // namespace dyn::detail::simd
