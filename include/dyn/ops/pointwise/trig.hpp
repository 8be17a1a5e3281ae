// The trigonometric and hyperbolic functions, and their inverses.
#pragma once

#include <dyn/kernel/math/hyperbolic.hpp>
#include <dyn/kernel/math/inverse_trig.hpp>
#include <dyn/kernel/math/tanh.hpp>
#include <dyn/kernel/math/trig.hpp>
#include <dyn/ops/apply.hpp>

namespace dyn {

namespace op {

struct sin : detail::families::real {
  static constexpr std::string_view name = "sin";
  static constexpr std::uint32_t cost = 10;
  DYN_INLINE static auto apply(auto x) { return detail::simd::sin(x); }
};
struct cos : detail::families::real {
  static constexpr std::string_view name = "cos";
  static constexpr std::uint32_t cost = 11;
  DYN_INLINE static auto apply(auto x) { return detail::simd::cos(x); }
};
struct tan : detail::families::real {
  static constexpr std::string_view name = "tan";
  static constexpr std::uint32_t cost = 15;
  DYN_INLINE static auto apply(auto x) { return detail::simd::tan(x); }
};
struct asin : detail::families::real {
  static constexpr std::string_view name = "asin";
  static constexpr std::uint32_t cost = 14;
  DYN_INLINE static auto apply(auto x) { return detail::simd::asin(x); }
};
struct acos : detail::families::real {
  static constexpr std::string_view name = "acos";
  static constexpr std::uint32_t cost = 15;
  DYN_INLINE static auto apply(auto x) { return detail::simd::acos(x); }
};
struct atan : detail::families::real {
  static constexpr std::string_view name = "atan";
  static constexpr std::uint32_t cost = 20;
  DYN_INLINE static auto apply(auto x) { return detail::simd::atan(x); }
};
struct atan2 : detail::families::real {
  static constexpr std::string_view name = "atan2";
  static constexpr std::uint32_t cost = 22;
  DYN_INLINE static auto apply(auto y, auto x) { return detail::simd::atan2(y, x); }
};
struct hypot : detail::families::real {
  static constexpr std::string_view name = "hypot";
  static constexpr std::uint32_t cost = 12;
  DYN_INLINE static auto apply(auto a, auto b) { return detail::simd::hypot(a, b); }
};

struct sinh : detail::families::real {
  static constexpr std::string_view name = "sinh";
  static constexpr std::uint32_t cost = 16;
  DYN_INLINE static auto apply(auto x) { return detail::simd::sinh(x); }
};
struct cosh : detail::families::real {
  static constexpr std::string_view name = "cosh";
  static constexpr std::uint32_t cost = 13;
  DYN_INLINE static auto apply(auto x) { return detail::simd::cosh(x); }
};
struct tanh : detail::families::real {
  static constexpr std::string_view name = "tanh";
  static constexpr std::uint32_t cost = 9;
  DYN_INLINE static auto apply(auto x) { return detail::simd::tanh(x); }
};
struct asinh : detail::families::real {
  static constexpr std::string_view name = "asinh";
  static constexpr std::uint32_t cost = 30;
  DYN_INLINE static auto apply(auto x) { return detail::simd::asinh(x); }
};
struct acosh : detail::families::real {
  static constexpr std::string_view name = "acosh";
  static constexpr std::uint32_t cost = 27;
  DYN_INLINE static auto apply(auto x) { return detail::simd::acosh(x); }
};
struct atanh : detail::families::real {
  static constexpr std::string_view name = "atanh";
  static constexpr std::uint32_t cost = 24;
  DYN_INLINE static auto apply(auto x) { return detail::simd::atanh(x); }
};

}  // namespace op

DYN_UNARY_FUNCTION(sin)
DYN_UNARY_FUNCTION(cos)
DYN_UNARY_FUNCTION(tan)
DYN_UNARY_FUNCTION(asin)
DYN_UNARY_FUNCTION(acos)
DYN_UNARY_FUNCTION(atan)
/// The angle of the point whose y is `a` and whose x is `b`.
DYN_BINARY_FUNCTION(atan2)
/// `sqrt(a * a + b * b)`, without overflow.
DYN_BINARY_FUNCTION(hypot)
DYN_UNARY_FUNCTION(sinh)
DYN_UNARY_FUNCTION(cosh)
DYN_UNARY_FUNCTION(tanh)
DYN_UNARY_FUNCTION(asinh)
DYN_UNARY_FUNCTION(acosh)
DYN_UNARY_FUNCTION(atanh)

namespace detail {
/// Gives the angle a gradient of zero at the origin, as PyTorch does.
template <class T>
tensor<T> inverse_or_zero(const tensor<T>& x) {
  return where(x == T{0}, T{0}, reciprocal(x));
}
}  // namespace detail

// clang-format off
DYN_DERIVATIVE(op::sin, g * cos(x))
DYN_DERIVATIVE(op::cos, g * -sin(x))
DYN_DERIVATIVE(op::tan, g * (y * y + T{1}))
DYN_DERIVATIVE(op::asin, g * rsqrt(T{1} - x * x))
DYN_DERIVATIVE(op::acos, -g * rsqrt(T{1} - x * x))
DYN_DERIVATIVE(op::atan, g / (x * x + T{1}))
DYN_DERIVATIVE(op::atan2, g * b * inverse_or_zero<T>(a * a + b * b), -g * a * inverse_or_zero<T>(a * a + b * b))
DYN_DERIVATIVE(op::hypot, g * (a / y), g * (b / y))
DYN_DERIVATIVE(op::sinh, g * cosh(x))
DYN_DERIVATIVE(op::cosh, g * sinh(x))
DYN_DERIVATIVE(op::tanh, g * (T{1} - y * y))
DYN_DERIVATIVE(op::asinh, g * rsqrt(x * x + T{1}))
DYN_DERIVATIVE(op::acosh, g * rsqrt(x * x - T{1}))
DYN_DERIVATIVE(op::atanh, g / (T{1} - x * x))
// clang-format on

}  // namespace dyn
