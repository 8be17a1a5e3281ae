// Roots, powers, exponentials and logarithms. docs/accuracy.md has their measured errors.
#pragma once

#include <dyn/kernel/math/activation.hpp>
#include <dyn/kernel/math/exp.hpp>
#include <dyn/kernel/math/log.hpp>
#include <dyn/kernel/math/pow.hpp>
#include <dyn/ops/apply.hpp>
#include <dyn/ops/pointwise/activation.hpp>
#include <dyn/ops/pointwise/rounding.hpp>
#include <dyn/ops/pointwise/special.hpp>
#include <dyn/ops/pointwise/trig.hpp>
#include <numbers>

namespace dyn {

namespace op {

struct sqrt : detail::families::real {
  static constexpr std::string_view name = "sqrt";
  static constexpr std::uint32_t cost = 5;
  DYN_INLINE static auto apply(auto x) { return detail::simd::sqrt(x); }
};
struct rsqrt : detail::families::real {
  static constexpr std::string_view name = "rsqrt";
  static constexpr std::uint32_t cost = 9;
  DYN_INLINE static auto apply(auto x) { return detail::simd::rsqrt(x); }
};
struct exp : detail::families::real {
  static constexpr std::string_view name = "exp";
  static constexpr std::uint32_t cost = 9;
  DYN_INLINE static auto apply(auto x) { return detail::simd::exp(x); }
};
struct log : detail::families::real {
  static constexpr std::string_view name = "log";
  static constexpr std::uint32_t cost = 11;
  DYN_INLINE static auto apply(auto x) { return detail::simd::log(x); }
};
struct expm1 : detail::families::real {
  static constexpr std::string_view name = "expm1";
  static constexpr std::uint32_t cost = 11;
  DYN_INLINE static auto apply(auto x) { return detail::simd::expm1(x); }
};
struct log1p : detail::families::real {
  static constexpr std::string_view name = "log1p";
  static constexpr std::uint32_t cost = 18;
  DYN_INLINE static auto apply(auto x) { return detail::simd::log1p(x); }
};
struct exp2 : detail::families::real {
  static constexpr std::string_view name = "exp2";
  static constexpr std::uint32_t cost = 9;
  DYN_INLINE static auto apply(auto x) { return detail::simd::exp2(x); }
};
struct log2 : detail::families::real {
  static constexpr std::string_view name = "log2";
  static constexpr std::uint32_t cost = 22;
  DYN_INLINE static auto apply(auto x) { return detail::simd::log2(x); }
};
struct log10 : detail::families::real {
  static constexpr std::string_view name = "log10";
  static constexpr std::uint32_t cost = 22;
  DYN_INLINE static auto apply(auto x) { return detail::simd::log10(x); }
};
struct logaddexp : detail::families::real {
  static constexpr std::string_view name = "logaddexp";
  static constexpr std::uint32_t cost = 26;
  DYN_INLINE static auto apply(auto a, auto b) { return detail::simd::logaddexp(a, b); }
};

struct pow : detail::families::numeric {
  static constexpr std::string_view name = "pow";
  static constexpr bool wide_scalars = true;
  static constexpr std::uint32_t cost = 60;

  template <std::floating_point T>
  [[gnu::noinline]] static detail::simd::packet<T> apply(detail::simd::packet<T> x,
                                                         detail::simd::packet<T> y) {
    return detail::simd::pow(x, y);
  }
  /// By squaring. A negative power is 0 unless the base is 1 or -1, as in PyTorch.
  template <std::integral T>
  [[gnu::noinline]] static detail::simd::packet<T> apply(detail::simd::packet<T> x,
                                                         detail::simd::packet<T> y) {
    using detail::simd::select;
    detail::simd::packet<T> result =
        select((y < T{0}) & (detail::simd::abs(x) != T{1}), detail::simd::packet<T>(T{0}), T{1});
    for (y = select(y < T{0}, y & T{1}, y); detail::simd::any(y != T{0}); y = y >> 1, x = x * x) {
      result = select((y & T{1}) != T{0}, result * x, result);
    }
    return result;
  }
};

}  // namespace op

namespace detail::families {
/// `pow` with one exponent for every element. The common ones are arithmetic, as in PyTorch, which also makes
/// `pow(x, 0.5)` exactly `sqrt(x)`.
struct uniform_pow : numeric {
  static constexpr std::string_view name = op::pow::name;
  static constexpr bool wide_scalars = true;
  static constexpr std::uint32_t cost = 9;

  template <class T>
  DYN_INLINE static simd::packet<T> apply(simd::packet<T> x, simd::packet<T> y) {
    if (y[0] == 2) [[likely]]
      return x * x;
    if (y[0] == 3) return x * x * x;
    if (y[0] == 1) return x;
    if constexpr (std::floating_point<T>) {
      if (y[0] == T{0.5}) return simd::sqrt(x);
      if (y[0] == T{-0.5}) return simd::rsqrt(x);
      if (y[0] == -1) return T{1} / x;
    }
    return op::pow::apply(x, y);
  }
};
}  // namespace detail::families

DYN_UNARY_FUNCTION(sqrt)
DYN_UNARY_FUNCTION(rsqrt)
DYN_UNARY_FUNCTION(exp)
DYN_UNARY_FUNCTION(log)
DYN_UNARY_FUNCTION(expm1)
DYN_UNARY_FUNCTION(log1p)
DYN_UNARY_FUNCTION(exp2)
DYN_UNARY_FUNCTION(log2)
DYN_UNARY_FUNCTION(log10)
/// `log(exp(a) + exp(b))`, without overflow.
DYN_BINARY_FUNCTION(logaddexp)

template <detail::operand_like A, detail::tensor_like B>
detail::pointwise_expr<op::pow, A, B> pow(A&& base, B&& exponent,
                                          std::source_location where = std::source_location::current()) {
  return detail::apply_pointwise<op::pow>(where, std::forward<A>(base), std::forward<B>(exponent));
}

template <detail::tensor_like A, detail::scalar_like B>
detail::pointwise_expr<detail::families::uniform_pow, A, B&> pow(
    A&& base, B exponent, std::source_location where = std::source_location::current()) {
  if constexpr (!detail::floating<detail::element_of<A>> && !detail::floating<B>) {
    if (detail::convert_scalar<std::int64_t>("pow", exponent) < 0) {
      detail::fail<error>(
          {"pow: integers cannot take the negative power ", exponent, "; use a floating exponent"});
    }
  }
  return detail::apply_pointwise<detail::families::uniform_pow>(where, std::forward<A>(base), exponent);
}

DYN_OVERRIDABLE(pow)

// clang-format off
DYN_DERIVATIVE(op::sqrt, g / (y + y))
DYN_DERIVATIVE(op::rsqrt, g * T{-0.5} * (y * y * y))
DYN_DERIVATIVE(op::exp, g * y)
DYN_DERIVATIVE(op::expm1, g * (y + T{1}))
DYN_DERIVATIVE(op::log, g / x)
DYN_DERIVATIVE(op::log1p, g / (x + T{1}))
DYN_DERIVATIVE(op::exp2, g * y * std::numbers::ln2_v<T>)
DYN_DERIVATIVE(op::log2, g / (x * std::numbers::ln2_v<T>))
DYN_DERIVATIVE(op::log10, g / (x * std::numbers::ln10_v<T>))
DYN_DERIVATIVE(op::logaddexp, g * sigmoid(a - b), g * sigmoid(b - a))
// x^0 and 0^b are constant, which the general formulas would make NaN.
DYN_DERIVATIVE(op::pow, where(b == T{0}, T{0}, g * (b * pow(a, b - T{1}))),
                        g * where(logical_and(a == T{0}, b >= T{0}), T{0}, y * log(as_tensor(a))))
DYN_DERIVATIVE(detail::families::uniform_pow, b == 0 ? any_tensor() : any_tensor(g * (pow(x, b - 1) * b)))
// clang-format on

}  // namespace dyn
