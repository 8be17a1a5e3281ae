// Logarithms, from e ln(2) + log(m) with m within sqrt(2) of 1.
#pragma once

#include <bit>
#include <concepts>
#include <dyn/math/blocks.hpp>
#include <dyn/math/coefficients.hpp>
#include <dyn/math/exp.hpp>
#include <numbers>

namespace dyn::detail::simd {

template <class P>
struct log_argument {
  P e, m;
};

/// Writes a positive normal `x` as 2^e m, with sqrt(1/2) <= m < sqrt(2).
template <class P, class T = lane_in<P>>
DYN_INLINE log_argument<P> split_exponent(P x) {
  using bits = typename ieee<T>::bits;
  constexpr bits lowest = std::bit_cast<bits>(std::numbers::sqrt2_v<T> / 2);
  constexpr bits fraction = (bits{1} << ieee<T>::fraction_bits) - 1;
  // The sum carries into the exponent field just when the significand reaches sqrt(2).
  const bits_of<P> moved = to_bits(x) + (std::bit_cast<bits>(T{1}) - lowest);
  // AVX2 cannot convert 64-bit integers, so the field is planted in a number whose last bit is worth 1.
  const P field = bits_as<T>(moved >> ieee<T>::fraction_bits) | ieee<T>::first_whole;
  return {field - (ieee<T>::first_whole + ieee<T>::bias), bits_as<T>((moved & fraction) + lowest)};
}

/// `split_exponent` for any positive finite `x`, even a subnormal one.
template <class P, class T = lane_in<P>>
DYN_INLINE log_argument<P> split_exponent_of_any(P x) {
  const mask_of<P> subnormal = x < ieee<T>::min_normal;
  const auto [e, m] = split_exponent(x * select(subnormal, P(ieee<T>::first_whole), 1));
  return {select(subnormal, e - T{ieee<T>::fraction_bits}, e), m};
}

template <class P, class T = lane_in<P>>
DYN_INLINE mask_of<P> is_positive_normal(P x) {
  return (x >= ieee<T>::min_normal) & (x <= ieee<T>::max);
}

template <class P, class T = lane_in<P>>
DYN_INLINE P log_of_parts(log_argument<P> x) {
  const P f = x.m - 1;
  if constexpr (ieee<T>::single) {
    return fma(x.e, std::numbers::ln2_v<T>, fma(f * f, polynomial(f, coefficients<T>::log), f));
  } else {
    // log(m) = 2 atanh(s) needs a third as many terms. With 2 s = f - s f, the leading term is exact.
    const P s = f / (x.m + 1), z = s * s;
    return fma(x.e, std::numbers::ln2_v<T>, fma(s, fma(z, polynomial(z, coefficients<T>::log), -f), f));
  }
}

/// `result` where the logarithm of `x` is finite, and that logarithm elsewhere.
template <class P, class T = lane_in<P>>
DYN_INLINE P with_log_limits(P x, P result) {
  const P special = select(x == 0, P(-ieee<T>::infinity), select(x > 0, x, ieee<T>::nan));
  return select((x > 0) & (x <= ieee<T>::max), result, special);
}

/// `log` for any input. It gives a positive normal lane the same bits as the fast path does.
template <class P>
[[gnu::noinline]] P log_of_any(P x) {
  return with_log_limits(x, log_of_parts(split_exponent_of_any(x)));
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P log(P x) {
  return if_all(is_positive_normal(x), DYN_BRANCH(log_of_parts(split_exponent(x))),
                DYN_BRANCH(log_of_any(x)));
}

/// log(m) - (m - 1), so that the larger part of the logarithm stays exact.
template <class P, class T = lane_in<P>>
DYN_INLINE P log_tail(P m) {
  const P f = m - 1, s = f / (m + 1), z = s * s;
  return s * fma(z + z, fma(z, polynomial(z, coefficients<T>::atanh_tail), T{1} / 3), -f);
}

/// The logarithm plus a `small` correction, within 1 ulp.
template <class P, class T = lane_in<P>>
DYN_INLINE P fine_log_of_parts(log_argument<P> x, like<P> small) {
  constexpr auto& ln2 = coefficients<T>::ln2;
  return fma(x.e, ln2[0], (x.m - 1) + (log_tail(x.m) + fma(x.e, ln2[1], small)));
}

/// log(1 + x) for a finite x above -1, or NaN.
template <class P>
DYN_INLINE P log1p_of_ordinary(P x) {
  const P sum = x + 1;
  return fine_log_of_parts(split_exponent(sum), (x - (sum - 1)) / sum);
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P log1p(P x) {
  return with_log_limits(x + 1, log1p_of_ordinary(x) | sign_bit(x));
}

/// The logarithm to a base in which 2 and e have these logarithms. Extra precision makes it exact at the
/// base's powers.
template <class P, class T = lane_in<P>>
DYN_INLINE P log_to_base(P x, const T (&of_two)[2], const T (&of_e)[2]) {
  const auto [e, m] = split_exponent_of_any(x);
  const wide<P> first = two_product(m - 1, of_e[0]), sum = two_sum(e * of_two[0], first.high);
  const P low = fma(m - 1, of_e[1], fma(e, of_two[1], first.low + sum.low));
  return with_log_limits(x, sum.high + fma(log_tail(m), of_e[0], low));
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P log2(P x) {
  return log_to_base<P, T>(x, {1, 0}, coefficients<T>::log2_e);
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P log10(P x) {
  return log_to_base(x, coefficients<T>::log10_2, coefficients<T>::log10_e);
}

/// log(exp(a) + exp(b)).
template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P logaddexp(P a, like<P> b) {
  // Equal infinities have no difference.
  return max_or_second(a, b) + log1p_of_ordinary(decay(zero_where(a == b, a - b)));
}

}  // namespace dyn::detail::simd
