// The trigonometric and hyperbolic functions, and their inverses.
#pragma once

#include <dyn/math/hyperbolic.hpp>
#include <dyn/math/inverse_trig.hpp>
#include <dyn/math/tanh.hpp>
#include <dyn/math/trig.hpp>
#include <dyn/ops/pointwise/define.hpp>

namespace dyn {

namespace detail {
/// A factor for both `a` and `b`, with which their `hypot` cannot overflow.
template <class T, class A, class B>
tensor<T> scale_for_hypot(const A& a, const B& b) {
  constexpr T huge = std::numeric_limits<T>::max() / 2;
  return where(logical_or(as_tensor(a) * a > huge, as_tensor(b) * b > huge), T{0.5}, T{1});
}

/// `g * side / (a * a + b * b)`, with no square that could overflow or vanish. It is zero at the origin, as
/// in PyTorch. Any operand but `g` and one of `a` and `b` may be a scalar.
template <class T, class Side, class A, class B>
tensor<T> over_squared_radius(const tensor<T>& g, const Side& side, const A& a, const B& b) {
  const tensor<T> scale = scale_for_hypot<T>(a, b);
  const tensor<T> length = hypot(a * scale, b * scale);
  const tensor<T> radius = where(length == T{0}, T{1}, length);
  return g * (side * scale / radius) * scale / radius;
}

/// `side / hypot(a, b)`.
template <class T, class Side, class A, class B>
tensor<T> over_radius(const Side& side, const A& a, const B& b) {
  const tensor<T> scale = scale_for_hypot<T>(a, b);
  return side * scale / hypot(a * scale, b * scale);
}
}  // namespace detail

// clang-format off
/// The sine of an angle in radians.
DYN_UNARY_OP(sin, real, 10, simd::sin(x), g * cos(x))
/// The cosine of an angle in radians.
DYN_UNARY_OP(cos, real, 11, simd::cos(x), g * -sin(x))
/// The tangent of an angle in radians.
DYN_UNARY_OP(tan, real, 15, simd::tan(x), g * (y * y + T{1}))
/// The angle from -pi/2 to pi/2 that has this sine.
DYN_UNARY_OP(asin, real, 14, simd::asin(x), g * rsqrt((T{1} - x) * (T{1} + x)))
/// The angle from 0 to pi that has this cosine.
DYN_UNARY_OP(acos, real, 15, simd::acos(x), -g * rsqrt((T{1} - x) * (T{1} + x)))
/// The angle from -pi/2 to pi/2 that has this tangent.
DYN_UNARY_OP(atan, real, 20, simd::atan(x), over_squared_radius(g, T{1}, x, T{1}))
/// The angle of the point whose y is `a` and whose x is `b`.
DYN_BINARY_OP(atan2, real, 22, simd::atan2(a, b),
              over_squared_radius(g, b, a, b), -over_squared_radius(g, a, a, b))
/// `sqrt(a * a + b * b)`, without overflow.
DYN_BINARY_OP(hypot, real, 12, simd::hypot(a, b), g * detail::over_radius<T>(a, a, b), g * detail::over_radius<T>(b, a, b))
/// The hyperbolic sine.
DYN_UNARY_OP(sinh, real, 16, simd::sinh(x), g * cosh(x))
/// The hyperbolic cosine.
DYN_UNARY_OP(cosh, real, 13, simd::cosh(x), g * sinh(x))
/// The hyperbolic tangent.
DYN_UNARY_OP(tanh, real, 9, simd::tanh(x), g * (T{1} - y * y))
/// The inverse of `sinh`.
DYN_UNARY_OP(asinh, real, 30, simd::asinh(x), g / hypot(x, T{1}))
/// The inverse of `cosh`; NaN below 1.
DYN_UNARY_OP(acosh, real, 27, simd::acosh(x), g * rsqrt(x - T{1}) * rsqrt(x + T{1}))
/// The inverse of `tanh`; NaN outside [-1, 1].
DYN_UNARY_OP(atanh, real, 24, simd::atanh(x), g / ((T{1} - x) * (T{1} + x)))
// clang-format on

}  // namespace dyn
