// Logarithms, from e ln(2) + log(m) with m within sqrt(2) of 1.
#pragma once

#include <bit>
#include <concepts>
#include <dyn/kernel/math/blocks.hpp>
#include <dyn/kernel/math/coefficients.hpp>
#include <dyn/kernel/math/exp.hpp>
#include <numbers>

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

/// `result` where the logarithm of `x` is finite, and that logarithm elsewhere.
template <class T>
DYN_INLINE packet<T> with_log_limits(packet<T> x, packet<T> result) {
  const packet<T> special = select(x == 0, packet<T>(-ieee<T>::infinity), select(x > 0, x, ieee<T>::nan));
  return select((x > 0) & (x <= ieee<T>::max), result, special);
}

/// `log` for any input. It gives a positive normal lane the same bits as the fast path does.
template <class T>
[[gnu::noinline]] packet<T> log_of_any(packet<T> x) {
  return with_log_limits(x, log_of_parts(split_exponent_of_any(x)));
}

template <std::floating_point T>
DYN_INLINE packet<T> log(packet<T> x) {
  if (!all(is_positive_normal(x))) [[unlikely]]
    return log_of_any(x);
  return log_of_parts(split_exponent(x));
}

/// log(m) - (m - 1), so that the larger part of the logarithm stays exact.
template <class T>
DYN_INLINE packet<T> log_tail(packet<T> m) {
  const packet<T> f = m - 1, s = f / (m + 1), z = s * s;
  return s * fma(z + z, fma(z, polynomial(z, coefficients<T>::atanh_tail), T{1} / 3), -f);
}

/// The logarithm plus a `small` correction, within 1 ulp.
template <class T>
DYN_INLINE packet<T> fine_log_of_parts(log_argument<T> x, operand<T> small) {
  constexpr auto& ln2 = coefficients<T>::ln2;
  return fma(x.e, ln2[0], (x.m - 1) + (log_tail(x.m) + fma(x.e, ln2[1], small)));
}

/// log(1 + x) for a finite x above -1, or NaN.
template <class T>
DYN_INLINE packet<T> log1p_of_ordinary(packet<T> x) {
  const packet<T> sum = x + 1;
  return fine_log_of_parts(split_exponent(sum), (x - (sum - 1)) / sum);
}

template <std::floating_point T>
DYN_INLINE packet<T> log1p(packet<T> x) {
  return with_log_limits(x + 1, log1p_of_ordinary(x) | sign_bit(x));
}

/// The logarithm to a base in which 2 and e have these logarithms. Extra precision makes it exact at the
/// base's powers.
template <class T>
DYN_INLINE packet<T> log_to_base(packet<T> x, const T (&of_two)[2], const T (&of_e)[2]) {
  const auto [e, m] = split_exponent_of_any(x);
  const wide<T> first = two_product(m - 1, of_e[0]), sum = two_sum(e * of_two[0], first.high);
  const packet<T> low = fma(m - 1, of_e[1], fma(e, of_two[1], first.low + sum.low));
  return with_log_limits(x, sum.high + fma(log_tail(m), of_e[0], low));
}

template <std::floating_point T>
DYN_INLINE packet<T> log2(packet<T> x) {
  return log_to_base<T>(x, {1, 0}, coefficients<T>::log2_e);
}

template <std::floating_point T>
DYN_INLINE packet<T> log10(packet<T> x) {
  return log_to_base(x, coefficients<T>::log10_2, coefficients<T>::log10_e);
}

/// log(exp(a) + exp(b)).
template <std::floating_point T>
DYN_INLINE packet<T> logaddexp(packet<T> a, operand<T> b) {
  // Equal infinities have no difference.
  return max_or_second(a, b) + log1p_of_ordinary(decay(zero_where(a == b, a - b)));
}

}  // namespace dyn::detail::simd
