// Arithmetic, comparisons and reductions on the values of an ONNX graph.
#pragma once

#include <dyn/io/onnx/by_name.hpp>

namespace dyn::detail::onnx {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline value cast(const value& x, dtype type) { return x.type() == type ? x : call("cast", {x}, {}, type); }

/// The same elements, through which no gradient flows.
inline value detached(const value& x) { return value(tensor_handle{x.handle().data, {}}, x.is_known); }

/// The type that a formula of several steps computes in, so that a 16-bit float is rounded only once.
inline dtype real_type(dtype type) { return type == dtype::float64 ? type : dtype::float32; }
inline value as_real(const value& x) { return cast(x, real_type(x.type())); }

/// A pointwise op on two operands, of which one may be a number.
inline value binary(std::string_view name, term a, term b, std::optional<dtype> result = std::nullopt) {
  if (a.tensor != nullptr && b.tensor != nullptr) require_one_type(*a.tensor, *b.tensor);
  return call(name, {a, b}, {}, result);
}

/// Integers are divided toward zero.
inline value divide(term a, term b) {
  if (is_floating((a.tensor != nullptr ? a.tensor : b.tensor)->type())) return binary("div", a, b);
  if (a.tensor != nullptr && b.tensor != nullptr) require_one_type(*a.tensor, *b.tensor);
  return call("div", {a, b, /*rounds down=*/false});
}

template <class A, class B>
concept some_value = std::same_as<A, value> || std::same_as<B, value>;

#define DYN_ON_VALUES(symbol, result)             \
  template <class A, class B>                     \
    requires some_value<A, B>                     \
  value operator symbol(const A& a, const B& b) { \
    return result;                                \
  }
DYN_ON_VALUES(+, binary("add", a, b))
DYN_ON_VALUES(-, binary("sub", a, b))
DYN_ON_VALUES(*, binary("mul", a, b))
DYN_ON_VALUES(/, divide(a, b))
DYN_ON_VALUES(<, binary("lt", a, b, dtype::boolean))
DYN_ON_VALUES(<=, binary("le", a, b, dtype::boolean))
DYN_ON_VALUES(>, binary("gt", a, b, dtype::boolean))
DYN_ON_VALUES(>=, binary("ge", a, b, dtype::boolean))
DYN_ON_VALUES(&, binary("logical_and", a, b))
DYN_ON_VALUES(|, binary("logical_or", a, b))
#undef DYN_ON_VALUES

inline value equal(term a, term b) { return binary("eq", a, b, dtype::boolean); }
inline value unequal(term a, term b) { return binary("ne", a, b, dtype::boolean); }
inline value minimum(term a, term b) { return binary("minimum", a, b); }
inline value maximum(term a, term b) { return binary("maximum", a, b); }
inline value clamp(const value& x, term low, term high) { return minimum(maximum(x, low), high); }
inline value unary(std::string_view name, const value& x) { return call(name, {x}); }

/// Whole numbers as an integer type, or as its lowest `bits` bits. Those out of range become its ends.
inline value saturated(const value& x, dtype type, int bits = 0) {
  const dtype_facts& facts = facts_about(type);
  const double past_last = std::ldexp(1.0, bits == 0 ? facts.precision : bits - (facts.is_signed ? 1 : 0));
  return cast(clamp(x, facts.is_signed ? -past_last : 0, past_last - 1), type);
}

/// Chooses `a` or `b` for each element. `type` is needed only if both are numbers.
inline value where(const value& condition, term a, term b, dtype type = dtype::float32) {
  if (a.tensor != nullptr && b.tensor != nullptr) require_one_type(*a.tensor, *b.tensor);
  const value* const model = a.tensor != nullptr ? a.tensor : b.tensor;
  return call("where", {condition, a, b}, {}, model != nullptr ? model->type() : type);
}

/// `a + b` and `a & b`, where either operand may be absent.
inline value sum_of(const value& a, const value& b) { return a && b ? a + b : a ? a : b; }
inline value both(const value& a, const value& b) { return a && b ? a & b : a ? a : b; }

inline value full(const integers& sizes, term number, dtype type) {
  return call("full", {number}, sizes, type);
}

/// 0, 1, 2 and so on.
inline value arange(sym_int count, dtype type = dtype::int64) {
  return cast(call("arange", {0, 1}, {count}, dtype::int64), type);
}

/// The axes of `x` in a list, as a set.
inline dim_set axis_set(const value& x, const integers& axes) {
  dim_set set = 0;
  for (const sym_int axis : axes) set |= dim_bit(static_cast<std::size_t>(x.axis(axis)));
  return set;
}
/// The axes of `x` from `first` on.
inline dim_set axes_from(const value& x, std::int64_t first) {
  return first_dims(x.shape().size()) & ~first_dims(static_cast<std::size_t>(first));
}

/// A reduction, which keeps the type. Over no axes it gives `x`.
inline value reduce(std::string_view name, const value& x, dim_set axes, bool keeps_axes = true) {
  return axes == 0 ? x : call(name, {x}, {axes, keeps_axes});
}

inline value matmul(const value& a, const value& b) { return call_product("matmul", a, b); }
inline value softmax(const value& x, std::int64_t axis) { return call("softmax", {x}, {x.axis(axis)}); }
inline value gelu(const value& x, bool by_tanh = false) {
  return by_tanh ? call("gelu", {x, true}) : unary("gelu", x);
}

}  // namespace dyn::detail::onnx
