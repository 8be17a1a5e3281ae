// The macros that define a pointwise op: its type in `dyn::op`, its function and its derivative.
//
//     DYN_UNARY_OP(sin, real, 10, simd::sin(x), g * cos(x))
//
// The arguments are the op's name, its base from families.hpp, its cost, its value on the packet `x` (or `a`
// and `b`), and the formulas of its derivative as formula.hpp describes them. An op with more to say is a
// struct in `dyn::op` that is followed by its function and a `DYN_DERIVATIVE`. Either kind must be named in
// list.hpp.
#pragma once

#include <dyn/ops/pointwise/formula.hpp>
#include <dyn/ops/pointwise/overloads.hpp>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, parameters and whole expressions

#define DYN_POINTWISE_TYPE(id, family, cycles, parameters, value) \
  namespace op {                                                  \
  struct id : detail::families::family {                          \
    static constexpr std::string_view name = #id;                 \
    static constexpr std::uint32_t cost = cycles;                 \
    DYN_INLINE static auto apply parameters {                     \
      namespace simd = detail::simd;                              \
      return value;                                               \
    }                                                             \
  };                                                              \
  }

#define DYN_UNARY_OP(id, family, cycles, value, ...)      \
  DYN_POINTWISE_TYPE(id, family, cycles, (auto x), value) \
  DYN_UNARY_FUNCTION(id) __VA_OPT__(DYN_DERIVATIVE(op::id, __VA_ARGS__))

#define DYN_BINARY_OP(id, family, cycles, value, ...)             \
  DYN_POINTWISE_TYPE(id, family, cycles, (auto a, auto b), value) \
  DYN_BINARY_FUNCTION(id) __VA_OPT__(DYN_DERIVATIVE(op::id, __VA_ARGS__))

/// The function of an op on one operand, which has the op's name.
#define DYN_UNARY_FUNCTION(name)                                                                           \
  template <detail::tensor_like X>                                                                         \
  detail::pointwise_expr<op::name, X> name(X&& x,                                                          \
                                           std::source_location where = std::source_location::current()) { \
    return detail::apply_pointwise<op::name>(where, std::forward<X>(x));                                   \
  }                                                                                                        \
  DYN_OVERRIDABLE(name)

/// An operator for an op on one operand. It records no source location.
#define DYN_UNARY_OPERATOR(symbol, name)                              \
  template <detail::tensor_like X>                                    \
  detail::pointwise_expr<op::name, X> operator symbol(X && x) {       \
    return detail::apply_pointwise<op::name>({}, std::forward<X>(x)); \
  }                                                                   \
  template <detail::intercepting X>                                   \
  auto operator symbol(X&& x) {                                       \
    return detail::intercept<op::name>(std::forward<X>(x));           \
  }

/// The function of an op on two operands, of which one may be a scalar.
#define DYN_BINARY_FUNCTION(name)                                                            \
  template <class A, class B>                                                                \
    requires detail::operands<A, B>                                                          \
  detail::pointwise_expr<op::name, A, B> name(                                               \
      A&& a, B&& b, std::source_location where = std::source_location::current()) {          \
    return detail::apply_pointwise<op::name>(where, std::forward<A>(a), std::forward<B>(b)); \
  }                                                                                          \
  DYN_OVERRIDABLE(name)

/// An operator for an op on two operands. It records no source location.
#define DYN_BINARY_OPERATOR(symbol, name)                                                 \
  template <class A, class B>                                                             \
    requires detail::operands<A, B>                                                       \
  detail::pointwise_expr<op::name, A, B> operator symbol(A && a, B && b) {                \
    return detail::apply_pointwise<op::name>({}, std::forward<A>(a), std::forward<B>(b)); \
  }                                                                                       \
  DYN_OVERRIDABLE_OPERATOR(symbol, name)

// NOLINTEND(bugprone-macro-parentheses)
