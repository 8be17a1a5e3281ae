// Comparisons, logic, and the ops that choose between values. A NaN is never dropped.
#pragma once

#include <dyn/core/floats.hpp>
#include <dyn/math/choose.hpp>
#include <dyn/ops/pointwise/define.hpp>
#include <optional>

namespace dyn {

// clang-format off
/// Whether `a == b`, element by element. A NaN equals nothing.
DYN_BINARY_OP(eq, comparison, 1, a == b)
DYN_BINARY_OPERATOR(==, eq)
/// Whether `a != b`.
DYN_BINARY_OP(ne, comparison, 1, a != b)
DYN_BINARY_OPERATOR(!=, ne)
/// Whether `a < b`.
DYN_BINARY_OP(lt, comparison, 1, a < b)
DYN_BINARY_OPERATOR(<, lt)
/// Whether `a <= b`.
DYN_BINARY_OP(le, comparison, 1, a <= b)
DYN_BINARY_OPERATOR(<=, le)
/// Whether `a > b`.
DYN_BINARY_OP(gt, comparison, 1, a > b)
DYN_BINARY_OPERATOR(>, gt)
/// Whether `a >= b`.
DYN_BINARY_OP(ge, comparison, 1, a >= b)
DYN_BINARY_OPERATOR(>=, ge)
/// Whether both are true. A number is true unless it is 0.
DYN_BINARY_OP(logical_and, logical, 1, a & b)
/// Whether either is true.
DYN_BINARY_OP(logical_or, logical, 1, a | b)
/// Whether just one is true.
DYN_BINARY_OP(logical_xor, logical, 1, a ^ b)
/// Whether each element is false.
DYN_UNARY_OP(logical_not, logical, 1, ~x)
DYN_UNARY_OPERATOR(!, logical_not)
/// The larger of each pair. Equal operands share the gradient.
DYN_BINARY_OP(maximum, pointwise, 1, simd::maximum(a, b),
              where(a < b, T{0}, where(a == b, g * T{0.5}, g)),
              where(b < a, T{0}, where(a == b, g * T{0.5}, g)))
/// The smaller of each pair. Equal operands share the gradient.
DYN_BINARY_OP(minimum, pointwise, 1, simd::minimum(a, b),
              where(b < a, T{0}, where(a == b, g * T{0.5}, g)),
              where(a < b, T{0}, where(a == b, g * T{0.5}, g)))
// clang-format on

namespace op {

struct where : detail::families::pointwise {
  static constexpr std::string_view name = "where";
  static constexpr detail::op_form form{.overload_types = pointwise::form.overload_types,
                                        .mixes = detail::mixed_types::promoted,
                                        .independent = {0, dtypes::boolean}};
  static constexpr unsigned conditions = 0b001;
  static constexpr bool takes_masks = true;
  DYN_INLINE static auto apply(auto condition, auto a, auto b) {
    return detail::simd::select(condition, a, b);
  }
};

struct masked_fill : detail::families::pointwise {
  static constexpr std::string_view name = "masked_fill";
  static constexpr detail::op_form form{.overload_types = pointwise::form.overload_types,
                                        .mixes = detail::mixed_types::cast_to_first,
                                        .independent = {1, dtypes::boolean}};
  static constexpr unsigned conditions = 0b010;
  static constexpr bool takes_masks = true;
  DYN_INLINE static auto apply(auto x, auto mask, auto value) { return detail::simd::select(mask, value, x); }
};

struct clamp : detail::families::pointwise {
  static constexpr std::string_view name = "clamp";
  static constexpr std::uint32_t cost = 2;
  DYN_INLINE static auto apply(auto x, auto low, auto high) { return detail::simd::clamp(x, low, high); }
};

}  // namespace op

/// `a` where the condition holds, `b` elsewhere.
template <detail::tensor_like C, detail::operand_like A, detail::operand_like B>
detail::pointwise_expr<op::where, C, A, B> where(C&& condition, A&& a, B&& b,
                                                 std::source_location at = std::source_location::current()) {
  static_assert(std::same_as<detail::element_of<C>, bool>,
                "dyn::where: the condition must be a tensor of bool, such as x > 0");
  return detail::apply_pointwise<op::where>(at, std::forward<C>(condition), std::forward<A>(a),
                                            std::forward<B>(b));
}

DYN_REFUSE_FOR(std::same_as<bool> C,
               "the condition is one bool; to combine masks, write a & b and a | b, not && and ||",
               void where(C, const detail::tensor_like auto&, const auto&));

/// `x` with `value`, a scalar or a tensor, where the mask holds. The result has the element type of `x`.
template <detail::tensor_like X, detail::tensor_like M, detail::operand_like V>
detail::tensor_like auto masked_fill(X&& x, M&& mask, V&& value,
                                     std::source_location at = std::source_location::current()) {
  static_assert(std::same_as<detail::element_of<M>, bool>,
                "dyn::masked_fill: the mask must be a tensor of bool, such as x > 0");
  using T = detail::element_of<X>;
  if constexpr (detail::scalar_like<V>) {
    return detail::apply_pointwise<op::masked_fill>(
        at, std::forward<X>(x), std::forward<M>(mask),
        detail::convert_scalar<detail::widened<T>>(op::masked_fill::name, value));
  } else if constexpr (detail::tensor_of<V, T>) {
    return detail::apply_pointwise<op::masked_fill>(at, std::forward<X>(x), std::forward<M>(mask),
                                                    std::forward<V>(value));
  } else {
    return dyn::masked_fill(std::forward<X>(x), std::forward<M>(mask),
                            dyn::cast<T>(std::forward<V>(value), at), at);
  }
}

namespace detail {

template <class X>
concept no_bound = std::same_as<std::remove_cvref_t<X>, std::nullopt_t>;
template <class X>
concept optional_scalar =
    std::same_as<std::remove_cvref_t<X>, std::optional<typename std::remove_cvref_t<X>::value_type>> &&
    number<typename std::remove_cvref_t<X>::value_type>;
template <class X>
concept bound_like = operand_like<X> || no_bound<X> || optional_scalar<X>;

template <class X>
constexpr operand_type type_of_bound() {
  if constexpr (no_bound<X>)
    return {dtype::boolean, true};
  else if constexpr (optional_scalar<X>)
    return type_of_operand<typename std::remove_cvref_t<X>::value_type>();
  else
    return type_of_operand<std::remove_cvref_t<X>>();
}

/// A bound of `clamp` on elements of `T`. An absent one becomes the extreme value of `T`.
template <class T, bool Upper, class X>
decltype(auto) bound_or_limit(X&& bound) {
  [[maybe_unused]] const widened<T> limit = Upper ? top_value<widened<T>>() : bottom_value<widened<T>>();
  if constexpr (no_bound<X>)
    return widened<T>{limit};
  else if constexpr (optional_scalar<X>)
    return widened<T>{bound ? convert_scalar<widened<T>>("clamp", *bound) : limit};
  else
    return std::forward<X>(bound);
}

}  // namespace detail

/// `minimum(maximum(x, low), high)`. Either bound may be `std::nullopt`. Write `dyn::clamp`, or `std::clamp`
/// may be chosen.
template <detail::tensor_like X, detail::bound_like Low, detail::bound_like High = const std::nullopt_t&>
detail::tensor_like auto clamp(X&& x, Low&& low, High&& high = std::nullopt,
                               std::source_location where = std::source_location::current()) {
  static_assert(!detail::no_bound<Low> || !detail::no_bound<High>,
                "dyn::clamp: give at least one of the two bounds");
  using T = detail::type_named<detail::common_type(
      {detail::type_of_bound<X>(), detail::type_of_bound<Low>(), detail::type_of_bound<High>()})>;
  return detail::apply_pointwise<op::clamp>(where, std::forward<X>(x),
                                            detail::bound_or_limit<T, false>(std::forward<Low>(low)),
                                            detail::bound_or_limit<T, true>(std::forward<High>(high)));
}

DYN_OVERRIDABLE(where)
DYN_OVERRIDABLE(masked_fill)
DYN_OVERRIDABLE(clamp)

// clang-format off
DYN_DERIVATIVE(op::where, {}, where(a, g, T{0}), where(a, T{0}, g))
DYN_DERIVATIVE(op::masked_fill, where(b, T{0}, g), {}, where(b, g, T{0}))
DYN_DERIVATIVE(op::clamp, where(logical_and(x >= b, x <= c), g, T{0}),
                          where(logical_and(x < b, b < c), g, T{0}),
                          where(logical_or(x > c, c < b), g, T{0}))
// clang-format on

}  // namespace dyn
