// The reciprocal root, and the activation functions that are faster or more accurate whole than composed.
#pragma once

#include <concepts>
#include <dyn/math/blocks.hpp>
#include <dyn/math/erf.hpp>
#include <dyn/math/exp.hpp>
#include <dyn/math/log.hpp>
#include <numbers>

namespace dyn::detail::simd {

/// 1 / sqrt(x). For floats, products are faster than the divider. The processors' own estimates are not used,
/// because they differ between makers.
template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P rsqrt(P x) {
  if constexpr (ieee<T>::single && P::has_fma) {
    // Halving the exponent, and one Newton step with Kadlec's constants (2010), come within 6.6e-4.
    const P guess = bits_as<T>(0x5F1FFFF9U - (to_bits(x) >> 1));
    const P y = guess * 0.703952253F * fma(x * guess, -guess, 2.38924456F);
    const P e = fma(x * y, -y, 1);
    const P result = fma(y * e, fma(e, 0.375F, 0.5F), y);
    const mask_of<P> ordinary =
        bits_as<std::int32_t>(to_bits(x) + 0x00800000U) > 0x00ffffff;  // positive and normal
    return if_all(ordinary, DYN_BRANCH(result), DYN_BRANCH(select(ordinary, result, 1 / sqrt(x))));
  } else {
    return 1 / sqrt(x);
  }
}

/// 1 / (1 + exp(-x)).
template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P sigmoid(P x) {
  // exp(-x) would overflow where the result is subnormal, and exp(-|x|) cannot.
  const P e = decay(x);
  return select(x < 0, e, 1) / (1 + e);
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P logsigmoid(P x) {
  return -(at_least(-x, 0) + log1p_of_ordinary(decay(x)));
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P softplus(P x, like<P> beta, like<P> threshold) {
  const P z = x * beta;
  return select(z > threshold, x, (at_least(z, 0) + log1p_of_ordinary(decay(z))) / beta);
}

/// The slope of x sigmoid(v(x)), given v and x v'(x).
template <class P>
DYN_INLINE P gated_slope(P v, P x_times_slope) {
  const P e = decay(v), larger = 1 / (1 + e), smaller = e * larger;
  return fma(larger * smaller, x_times_slope, select(v < 0, smaller, larger));
}

/// x sigmoid(x). The clamps keep infinity from meeting zero.
template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P silu(P x) {
  return at_least(x, -exp_limit<T>) * sigmoid(x);
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P silu_slope(P x) {
  return gated_slope(x, at_most(at_least(x, -exp_limit<T>), exp_limit<T>));
}

/// x tanh(log(1 + e)) with e = exp(x), where the second factor is n / (n + 2) with n = e (e + 2).
template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P mish(P x) {
  // For a positive x, both parts of the fraction are divided by e^2.
  const P e = decay(x), twice_square = e * e * 2;
  const P n = select(x < 0, fma(e, e, e + e), fma(e, 2, 1));
  return at_least(x, -exp_limit<T>) * (n / (n + select(x < 0, P(2), twice_square)));
}

/// x (1 + erf(x / sqrt(2))) / 2.
template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P gelu(P x) {
  // max(x, 0) - |x| erfc(|x| / sqrt(2)) / 2 is the same, and does not cancel for negative x.
  const P size = abs(x), scaled = size * (std::numbers::sqrt2_v<T> / 2);
  const P w = erf_before_last_square(at_most(scaled, erf_limit<T>)) * T{0.5};
  // erfc is (1 - w)^2. The two factors are rounded differently, or one error would count twice.
  const P half = zero_where(scaled > erf_limit<T>, size) * T{-0.5};
  return fma(fma(-half, w, half), 1 - w, at_least(x, 0));
}

template <class T>
inline constexpr T inv_sqrt_2pi =
    T(std::numbers::inv_sqrtpi_v<long double> / std::numbers::sqrt2_v<long double>);

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P gelu_slope(P x) {
  const P a = at_most(at_least(x, -40), 40);  // beyond this the density is 0
  const P below = fma(erf(a * (std::numbers::sqrt2_v<T> / 2)), T{0.5}, T{0.5});
  return fma(a * inv_sqrt_2pi<T>, decay(a * a * T{0.5}), below);
}

/// The coefficients of 2 u in `gelu_tanh`.
template <class T>
inline constexpr T gelu_tanh_linear = T(4 * inv_sqrt_2pi<long double>);
template <class T>
inline constexpr T gelu_tanh_cubic = T(0.044715L * gelu_tanh_linear<long double>);

/// x (1 + tanh(u)) / 2 with u = sqrt(2 / pi) (x + 0.044715 x^3), computed as x / (1 + exp(-2 u)).
template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P gelu_tanh(P x) {
  // Beyond this the result is x or 0, and within it 2^n is a normal number.
  constexpr T saturated = 10;
  const P a = at_most(x, saturated);
  const P v = a * fma(a * a, -gelu_tanh_cubic<T>, -gelu_tanh_linear<T>);
  const whole<P> n = round_product(v, std::numbers::log2e_v<T>, ieee<T>::bias);
  // One term of ln(2) is enough: its error is less than the rounding error of v.
  const P r = fma(n.value, -std::numbers::ln2_v<T>, v);
  return zero_where(x < -saturated, x / fma(fine_exp_near_zero(r), power_of_two(n), 1));
}

template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P gelu_tanh_slope(P x) {
  const P a = at_most(at_least(x, -40), 40), square = a * a;
  return gated_slope(a * fma(square, gelu_tanh_cubic<T>, gelu_tanh_linear<T>),
                     a * fma(square, 3 * gelu_tanh_cubic<T>, gelu_tanh_linear<T>));
}

}  // namespace dyn::detail::simd
