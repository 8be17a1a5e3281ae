// The activation functions of neural networks. Their gradients stay finite where they saturate.
#pragma once

#include <dyn/math/activation.hpp>
#include <dyn/math/choose.hpp>
#include <dyn/ops/pointwise/define.hpp>

namespace dyn {

namespace op {

struct softplus : detail::families::floating_only {
  static constexpr std::string_view name = "softplus";
  static constexpr std::uint32_t cost = 30;
  static constexpr bool wide_scalars = true;
  DYN_INLINE static auto apply(auto x, auto beta, auto threshold) {
    return detail::simd::softplus(x, beta, threshold);
  }
};
struct leaky_relu : detail::families::floating_only {
  static constexpr std::string_view name = "leaky_relu";
  static constexpr std::uint32_t cost = 2;
  static constexpr bool wide_scalars = true;
  DYN_INLINE static auto apply(auto x, auto slope) { return detail::simd::select(x > 0, x, x * slope); }
};
struct elu : detail::families::floating_only {
  static constexpr std::string_view name = "elu";
  static constexpr std::uint32_t cost = 13;
  static constexpr bool wide_scalars = true;
  DYN_INLINE static auto apply(auto x, auto alpha) {
    return detail::simd::select(x > 0, x, detail::simd::expm1(x) * alpha);
  }
};
struct hardtanh : detail::families::numeric {
  static constexpr std::string_view name = "hardtanh";
  static constexpr std::uint32_t cost = 2;
  DYN_INLINE static auto apply(auto x, auto low, auto high) { return detail::simd::clamp(x, low, high); }
};
// Each `_backward` op is a gradient `g` times the slope of its activation at `x`.
struct gelu_backward : detail::families::floating_only {
  static constexpr std::string_view name = "gelu_backward";
  static constexpr std::uint32_t cost = 22;
  DYN_INLINE static auto apply(auto g, auto x) { return g * detail::simd::gelu_slope(x); }
};
struct gelu_tanh_backward : detail::families::floating_only {
  static constexpr std::string_view name = "gelu_tanh_backward";
  static constexpr std::uint32_t cost = 18;
  DYN_INLINE static auto apply(auto g, auto x) { return g * detail::simd::gelu_tanh_slope(x); }
};
struct silu_backward : detail::families::floating_only {
  static constexpr std::string_view name = "silu_backward";
  static constexpr std::uint32_t cost = 16;
  DYN_INLINE static auto apply(auto g, auto x) { return g * detail::simd::silu_slope(x); }
};

}  // namespace op

namespace detail {

template <class Op, class T>
tensor<T> times_slope(const tensor<T>& g, const tensor<T>& x) {
  return apply_pointwise<Op>({}, g, x);
}

/// The second derivative of x sigmoid(v(x)), given v and its first two derivatives.
template <class T, class First, class Second>
tensor<T> gated_curvature(const tensor<T>& x, const tensor<T>& v, const First& first, const Second& second) {
  const tensor<T> open = sigmoid(v), shut = sigmoid(-v), slope = open * shut;
  const tensor<T> bend = slope * x, rise = slope * first, tilt = (shut - open) * first;
  return rise + rise + bend * tilt * first + bend * second;
}

/// Clamps `x`. Past these bounds both forms of `gelu` are straight, and a power of `x` could overflow and
/// meet a zero.
template <class T>
tensor<T> within_bend(const tensor<T>& x) {
  return hardtanh(x, -40, 40);
}

template <class T>
tensor<T> gelu_curvature(const tensor<T>& at) {
  const tensor<T> x = within_bend(at), square = x * x;
  return exp(square * T{-0.5}) * (T{2} - square) * simd::inv_sqrt_2pi<T>;
}

template <class T>
tensor<T> gelu_tanh_curvature(const tensor<T>& at) {
  const tensor<T> x = within_bend(at);
  constexpr T linear = simd::gelu_tanh_linear<T>, cubic = simd::gelu_tanh_cubic<T>;
  const tensor<T> square = x * x, first = square * (3 * cubic) + linear, second = x * (6 * cubic);
  return gated_curvature<T>(x, x * (square * cubic + linear), first, second);
}

template <class T>
tensor<T> mish_slope(const tensor<T>& x) {
  const tensor<T> gate = tanh(softplus(x));
  return gate + x * sigmoid(x) * (T{1} - gate * gate);
}

}  // namespace detail

// clang-format off
/// `x`, or 0 where that is negative.
DYN_UNARY_OP(relu, numeric, 1, simd::at_least(x, 0), where(y <= T{0}, T{0}, g))
/// `1 / (1 + exp(-x))`.
DYN_UNARY_OP(sigmoid, real, 13, simd::sigmoid(x), g * (T{1} - y) * y)
/// `log(sigmoid(x))`, without overflow.
DYN_UNARY_OP(logsigmoid, floating_only, 25, simd::logsigmoid(x), g * sigmoid(-x))
/// `x` times the probability that a standard normal number is below `x`.
DYN_UNARY_OP(gelu, floating_only, 13, simd::gelu(x), times_slope<op::gelu_backward>(g, x))
/// `x * sigmoid(x)`.
DYN_UNARY_OP(silu, floating_only, 14, simd::silu(x), times_slope<op::silu_backward>(g, x))
/// `x * tanh(softplus(x))`.
DYN_UNARY_OP(mish, floating_only, 17, simd::mish(x), g * mish_slope(x))
/// `x * clamp(x + 3, 0, 6) / 6`.
DYN_UNARY_OP(hardswish, floating_only, 6, simd::select(x >= 3, x, x * simd::at_least(x + 3, 0) / 6),
             where(x <= T{-3}, T{0}, where(x < T{3}, g * (x / T{3} + T{0.5}), g)))
// clang-format on

namespace detail::families {
/// `gelu` with a second operand, which says whether to approximate it by tanh.
struct either_gelu : op::gelu {
  static constexpr unsigned conditions = 0b10;
  DYN_INLINE static auto apply(auto x, auto by_tanh) {
    return simd::if_uniform(by_tanh, DYN_BRANCH(simd::gelu_tanh(x)), DYN_BRANCH(simd::gelu(x)));
  }
};
}  // namespace detail::families

namespace detail {
template <class T>
inline constexpr overload_set overloads<op::gelu, T> = {pointwise_overload<families::either_gelu, T, 0b10>(),
                                                        pointwise_overload<op::gelu, T>()};
}  // namespace detail

/// `gelu`, or its approximation by tanh. `approximate` is "none" or "tanh".
template <detail::tensor_like X>
detail::pointwise_expr<detail::families::either_gelu, X, bool> gelu(
    X&& x, std::string_view approximate, std::source_location where = std::source_location::current()) {
  if (approximate != "none" && approximate != "tanh") {
    detail::fail<error>({"gelu: there is no approximation \"", approximate, "\"; use \"none\" or \"tanh\""});
  }
  return detail::apply_pointwise<detail::families::either_gelu>(where, std::forward<X>(x),
                                                                approximate == "tanh");
}

/// `log(1 + exp(beta * x)) / beta`, and `x` where `beta * x` is above the threshold.
template <detail::tensor_like X>
detail::pointwise_expr<op::softplus, X, double, double> softplus(
    X&& x, double beta = 1, double threshold = 20,
    std::source_location where = std::source_location::current()) {
  return detail::apply_pointwise<op::softplus>(where, std::forward<X>(x), beta, threshold);
}
DYN_OVERRIDABLE(softplus)

/// `x` where it is positive, and `negative_slope * x` elsewhere.
template <detail::tensor_like X>
detail::pointwise_expr<op::leaky_relu, X, double> leaky_relu(
    X&& x, double negative_slope = 0.01, std::source_location where = std::source_location::current()) {
  return detail::apply_pointwise<op::leaky_relu>(where, std::forward<X>(x), negative_slope);
}
DYN_OVERRIDABLE(leaky_relu)

/// `x` where it is positive, and `alpha * expm1(x)` elsewhere.
template <detail::tensor_like X>
detail::pointwise_expr<op::elu, X, double> elu(X&& x, double alpha = 1,
                                               std::source_location where = std::source_location::current()) {
  return detail::apply_pointwise<op::elu>(where, std::forward<X>(x), alpha);
}
DYN_OVERRIDABLE(elu)

/// Like `clamp`, but it keeps the element type, and its gradient is 0 at the bounds.
template <detail::tensor_like X, class W = detail::widened<detail::element_of<X>>>
detail::pointwise_expr<op::hardtanh, X, W, W> hardtanh(
    X&& x, double min_val = -1, double max_val = 1,
    std::source_location where = std::source_location::current()) {
  if (min_val > max_val) {
    detail::fail<error>(
        {"hardtanh: min_val ", min_val, " is above max_val ", max_val, "; give the lower bound first"});
  }
  return detail::apply_pointwise<op::hardtanh>(where, std::forward<X>(x),
                                               detail::convert_scalar<W>(op::hardtanh::name, min_val),
                                               detail::convert_scalar<W>(op::hardtanh::name, max_val));
}
DYN_OVERRIDABLE(hardtanh)

// clang-format off
DYN_DERIVATIVE(op::softplus, where(x * b > c, g, g * sigmoid(x * b)))
DYN_DERIVATIVE(detail::families::either_gelu,
               b ? times_slope<op::gelu_tanh_backward>(g, x) : times_slope<op::gelu_backward>(g, x))
DYN_DERIVATIVE(op::gelu_backward, times_slope<op::gelu_backward>(g, b), g * a * gelu_curvature(b))
DYN_DERIVATIVE(op::gelu_tanh_backward, times_slope<op::gelu_tanh_backward>(g, b), g * a * gelu_tanh_curvature(b))
DYN_DERIVATIVE(op::silu_backward, times_slope<op::silu_backward>(g, b), g * a * gated_curvature(b, b, T{1}, T{0}))
DYN_DERIVATIVE(op::leaky_relu, where(x > T{0}, g, g * b))
DYN_DERIVATIVE(op::elu, where(x > T{0}, g, g * b * exp(where(x > T{0}, T{0}, x))))
DYN_DERIVATIVE(op::hardtanh, where(logical_or(x <= b, x >= c), T{0}, g))
// clang-format on

}  // namespace dyn
