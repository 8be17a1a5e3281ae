// Ops on the parts of a number: its sign, its size, its whole part, and whether it is finite.
#pragma once

#include <dyn/kernel/math/rounding.hpp>
#include <dyn/ops/apply.hpp>

namespace dyn {

namespace op {

struct abs : detail::families::numeric {
  static constexpr std::string_view name = "abs";
  DYN_INLINE static auto apply(auto x) { return detail::simd::abs(x); }
};
struct sign : detail::families::pointwise {
  static constexpr std::string_view name = "sign";
  static constexpr std::uint32_t cost = 2;
  DYN_INLINE static auto apply(auto x) { return detail::simd::sign(x); }
};

struct floor : detail::families::numeric {
  static constexpr std::string_view name = "floor";
  DYN_INLINE static auto apply(auto x) { return detail::simd::floor(x); }
};
struct ceil : detail::families::numeric {
  static constexpr std::string_view name = "ceil";
  DYN_INLINE static auto apply(auto x) { return detail::simd::ceil(x); }
};
struct trunc : detail::families::numeric {
  static constexpr std::string_view name = "trunc";
  DYN_INLINE static auto apply(auto x) { return detail::simd::trunc(x); }
};

struct isnan : detail::families::comparison {
  static constexpr std::string_view name = "isnan";
  DYN_INLINE static auto apply(auto x) { return detail::simd::is_nan(x); }
};
struct isinf : detail::families::comparison {
  static constexpr std::string_view name = "isinf";
  DYN_INLINE static auto apply(auto x) { return detail::simd::is_infinite(x); }
};
struct isfinite : detail::families::comparison {
  static constexpr std::string_view name = "isfinite";
  DYN_INLINE static auto apply(auto x) { return detail::simd::is_finite(x); }
};

}  // namespace op

DYN_UNARY_FUNCTION(abs)
/// -1, 0 or 1. It is 0 for NaN, as in PyTorch.
DYN_UNARY_FUNCTION(sign)
DYN_UNARY_FUNCTION(floor)
DYN_UNARY_FUNCTION(ceil)
DYN_UNARY_FUNCTION(trunc)
DYN_UNARY_FUNCTION(isnan)
DYN_UNARY_FUNCTION(isinf)
DYN_UNARY_FUNCTION(isfinite)

// clang-format off
DYN_DERIVATIVE(op::abs, g * sign(x))
DYN_DERIVATIVE(op::sign, {})
DYN_DERIVATIVE(op::floor, {})
DYN_DERIVATIVE(op::ceil, {})
DYN_DERIVATIVE(op::trunc, {})
// clang-format on

}  // namespace dyn
