// The error functions and the gamma functions.
#pragma once

#include <dyn/math/erf.hpp>
#include <dyn/math/erf_tails.hpp>
#include <dyn/math/gamma.hpp>
#include <dyn/ops/pointwise/define.hpp>
#include <numbers>

namespace dyn {

namespace op {

/// The derivative of `digamma`. It has none of its own.
struct trigamma : detail::families::real {
  static constexpr std::string_view name = "trigamma";
  static constexpr std::uint32_t cost = 55;
  DYN_INLINE static auto apply(auto x) { return detail::simd::trigamma(x); }
};

}  // namespace op

// clang-format off
/// The error function.
DYN_UNARY_OP(erf, real, 10, simd::erf(x), g * exp(-x * x) * (2 * std::numbers::inv_sqrtpi_v<T>))
/// `1 - erf(x)`, which stays accurate where it is tiny.
DYN_UNARY_OP(erfc, real, 35, simd::erfc(x), g * exp(-x * x) * (-2 * std::numbers::inv_sqrtpi_v<T>))
/// The inverse of `erf`; NaN outside [-1, 1].
DYN_UNARY_OP(erfinv, real, 30, simd::erfinv(x), g * exp(y * y) * (T{0.5} / std::numbers::inv_sqrtpi_v<T>))
/// The logarithm of the absolute value of the gamma function.
DYN_UNARY_OP(lgamma, real, 70, simd::lgamma(x), g * digamma(x))
/// The derivative of `lgamma`.
DYN_UNARY_OP(digamma, real, 70, simd::digamma(x), g * apply_pointwise<op::trigamma>({}, x))
// clang-format on

}  // namespace dyn
