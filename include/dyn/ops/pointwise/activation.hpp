// The activation functions of neural networks. Their gradients stay finite where they saturate.
#pragma once

#include <dyn/kernel/math/activation.hpp>
#include <dyn/ops/apply.hpp>
#include <numbers>

namespace dyn {

namespace op {

struct relu : detail::families::numeric {
  static constexpr std::string_view name = "relu";
  DYN_INLINE static auto apply(auto x) { return detail::simd::at_least(x, 0); }
};
struct sigmoid : detail::families::real {
  static constexpr std::string_view name = "sigmoid";
  static constexpr std::uint32_t cost = 13;
  DYN_INLINE static auto apply(auto x) { return detail::simd::sigmoid(x); }
};
struct logsigmoid : detail::families::floating_only {
  static constexpr std::string_view name = "logsigmoid";
  static constexpr std::uint32_t cost = 25;
  DYN_INLINE static auto apply(auto x) { return detail::simd::logsigmoid(x); }
};
struct softplus : detail::families::floating_only {
  static constexpr std::string_view name = "softplus";
  static constexpr std::uint32_t cost = 30;
  static constexpr bool wide_scalars = true;
  DYN_INLINE static auto apply(auto x, auto beta, auto threshold) {
    return detail::simd::softplus(x, beta, threshold);
  }
};
struct gelu : detail::families::floating_only {
  static constexpr std::string_view name = "gelu";
  static constexpr std::uint32_t cost = 13;
  DYN_INLINE static auto apply(auto x) { return detail::simd::gelu(x); }
};

// A gradient `g` times the slope of an activation at `x`.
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

}  // namespace op

namespace detail {

namespace families {
/// `gelu` with a second operand, which says whether to approximate it by tanh.
struct either_gelu : op::gelu {
  static constexpr unsigned conditions = 0b10;
  DYN_INLINE static auto apply(auto x, auto by_tanh) {
    return by_tanh[0] != 0 ? simd::gelu_tanh(x) : simd::gelu(x);
  }
};
}  // namespace families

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

template <class T>
tensor<T> gelu_tanh_curvature(const tensor<T>& x) {
  constexpr T linear = simd::gelu_tanh_linear<T>, cubic = simd::gelu_tanh_cubic<T>;
  const tensor<T> square = x * x, first = square * (3 * cubic) + linear, second = x * (6 * cubic);
  return gated_curvature<T>(x, x * (square * cubic + linear), first, second);
}

}  // namespace detail

DYN_UNARY_FUNCTION(relu)
DYN_UNARY_FUNCTION(sigmoid)
/// `log(sigmoid(x))`, without overflow.
DYN_UNARY_FUNCTION(logsigmoid)
DYN_UNARY_FUNCTION(gelu)

/// `approximate` is "none" or "tanh".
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

// clang-format off
DYN_DERIVATIVE(op::relu, where(y <= T{0}, T{0}, g))
DYN_DERIVATIVE(op::sigmoid, g * (T{1} - y) * y)
DYN_DERIVATIVE(op::logsigmoid, g * sigmoid(-x))
DYN_DERIVATIVE(op::softplus, where(x * b > c, g, g * sigmoid(x * b)))
DYN_DERIVATIVE(op::gelu, times_slope<op::gelu_backward>(g, x))
DYN_DERIVATIVE(detail::families::either_gelu,
               b ? times_slope<op::gelu_tanh_backward>(g, x) : times_slope<op::gelu_backward>(g, x))
DYN_DERIVATIVE(op::gelu_backward, times_slope<op::gelu_backward>(g, b),
               g * a * exp(b * b * T{-0.5}) * (T{2} - b * b) * simd::inv_sqrt_2pi<T>)
DYN_DERIVATIVE(op::gelu_tanh_backward, times_slope<op::gelu_tanh_backward>(g, b), g * a * gelu_tanh_curvature(b))
// clang-format on

}  // namespace dyn
