// The error functions and the gamma functions.
#pragma once

#include <dyn/kernel/math/erf.hpp>
#include <dyn/kernel/math/erf_tails.hpp>
#include <dyn/kernel/math/gamma.hpp>
#include <dyn/ops/apply.hpp>
#include <numbers>

namespace dyn {

namespace op {

struct erf : detail::families::real {
  static constexpr std::string_view name = "erf";
  static constexpr std::uint32_t cost = 10;
  DYN_INLINE static auto apply(auto x) { return detail::simd::erf(x); }
};
struct erfc : detail::families::real {
  static constexpr std::string_view name = "erfc";
  static constexpr std::uint32_t cost = 35;
  DYN_INLINE static auto apply(auto x) { return detail::simd::erfc(x); }
};
struct erfinv : detail::families::real {
  static constexpr std::string_view name = "erfinv";
  static constexpr std::uint32_t cost = 30;
  DYN_INLINE static auto apply(auto x) { return detail::simd::erfinv(x); }
};
struct lgamma : detail::families::real {
  static constexpr std::string_view name = "lgamma";
  static constexpr std::uint32_t cost = 70;
  DYN_INLINE static auto apply(auto x) { return detail::simd::lgamma(x); }
};
struct digamma : detail::families::real {
  static constexpr std::string_view name = "digamma";
  static constexpr std::uint32_t cost = 70;
  DYN_INLINE static auto apply(auto x) { return detail::simd::digamma(x); }
};
/// The derivative of `digamma`. It has none of its own.
struct trigamma : detail::families::real {
  static constexpr std::string_view name = "trigamma";
  static constexpr std::uint32_t cost = 55;
  DYN_INLINE static auto apply(auto x) { return detail::simd::trigamma(x); }
};

}  // namespace op

DYN_UNARY_FUNCTION(erf)
/// `1 - erf(x)`, which stays accurate where it is tiny.
DYN_UNARY_FUNCTION(erfc)
DYN_UNARY_FUNCTION(erfinv)
/// The logarithm of the size of the gamma function.
DYN_UNARY_FUNCTION(lgamma)
/// The derivative of `lgamma`.
DYN_UNARY_FUNCTION(digamma)

// clang-format off
DYN_DERIVATIVE(op::erf, g * exp(-x * x) * (2 * std::numbers::inv_sqrtpi_v<T>))
DYN_DERIVATIVE(op::erfc, g * exp(-x * x) * (-2 * std::numbers::inv_sqrtpi_v<T>))
DYN_DERIVATIVE(op::erfinv, g * exp(y * y) * (T{0.5} / std::numbers::inv_sqrtpi_v<T>))
DYN_DERIVATIVE(op::lgamma, g * digamma(x))
DYN_DERIVATIVE(op::digamma, g * apply_pointwise<op::trigamma>({}, x))
// clang-format on

}  // namespace dyn
