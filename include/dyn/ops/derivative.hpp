// How an op states its derivative, and the casts that carry a gradient between types.
//
// A derivative is written in ops, so it traces, fuses and can be differentiated again:
//
//     template <> struct detail::derivative<op::matmul> {
//       static constexpr unsigned reads[] = {reads_operand(1), reads_operand(0)};
//       template <class T> static void backward(backward_step& step) {
//         if (step.wants(0)) step.give(0, matmul(step.grad<T>(), transpose(step.operand<T>(1), -1, -2)));
//         ...
//
// It follows the op's function. Unqualified calls in it are looked up when a program uses the op, so it may
// call ops that are defined later. A pointwise op has the shorter `DYN_DERIVATIVE`.
#pragma once

#include <cstring>
#include <dyn/kernel/term.hpp>
#include <dyn/ops/promotion.hpp>
#include <dyn/trace/backward_step.hpp>

namespace dyn {

namespace op {
struct cast {
  static constexpr std::string_view name = "cast";
};
}  // namespace op

namespace detail {

struct no_derivative {};

/// Specialised for each op that has a derivative of its own.
template <class Op>
struct derivative : no_derivative {};

/// The derivative of an op that only changes the type.
inline constexpr derivative_rule passes_gradient{[](backward_step& step) { step.pass_through(); }, {}};

template <class To, class From>
inline constexpr op_info cast_info = [] {
  op_info info{.name = op::cast::name,
               .result = dtype_of<To>,
               .kernel = &kernel_of<term<To, conversion, stream_term<From>>>};
  if constexpr (floating<To> && floating<From>) info.derivative = &passes_gradient;
  return info;
}();

template <class T>
inline constexpr op_info identity_cast_info{.name = op::cast::name,
                                            .kind = op_kind::view,
                                            .result = dtype_of<T>,
                                            .view = [](layout&, attribute_values) { return true; },
                                            .derivative = &passes_gradient};

/// The cast that an op needs before or after it, or null.
template <class To, class From>
constexpr const op_info* cast_between() {
  if constexpr (std::same_as<To, From>)
    return nullptr;
  else
    return &cast_info<To, From>;
}

/// `Scalars` has a bit for each operand that is a C++ scalar. Only a pointwise op's `backward` can take it.
template <class Op, class T, unsigned Scalars = 0>
inline constexpr derivative_rule derivative_rule_of = [] {
  derivative_rule rule{nullptr, {}};
  if constexpr (requires { &derivative<Op>::template backward<T, Scalars>; })
    rule.backward = &derivative<Op>::template backward<T, Scalars>;
  else
    rule.backward = &derivative<Op>::template backward<T>;
  if constexpr (requires { derivative<Op>::reads; })
    std::copy(std::begin(derivative<Op>::reads), std::end(derivative<Op>::reads), rule.reads);
  return rule;
}();

/// What goes into `op_info::derivative` for an op that computes in `T`.
template <class Op, class T, unsigned Scalars = 0>
constexpr const derivative_rule* derivative_for() {
  if constexpr (floating<T> && !std::derived_from<derivative<Op>, no_derivative>)
    return &derivative_rule_of<Op, widened<T>, Scalars>;
  else
    return nullptr;
}

/// The values that a formula of `DYN_DERIVATIVE` names.
constexpr unsigned reads_of(std::string_view formula) {
  const auto is_word = [&](std::size_t at) {
    const char c = at < formula.size() ? formula[at] : ' ';
    return c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
  };
  unsigned reads = 0;
  for (std::size_t at = 0; at < formula.size(); ++at) {
    if (is_word(at - 1) || is_word(at + 1)) continue;
    const char c = formula[at] == 'x' ? 'a' : formula[at];
    reads |= c == 'y'               ? reads_result
             : c >= 'a' && c <= 'd' ? reads_operand(static_cast<std::size_t>(c - 'a'))
                                    : 0;
  }
  return reads;
}

/// The op that repeats a scalar, as in `full`.
struct repeat_scalar {
  static constexpr std::uint32_t cost = 1;
  static constexpr bool takes_masks = true;
  DYN_INLINE static auto apply(auto value) { return value; }
};

/// A tensor as it is, and a scalar as a tensor of rank 0.
template <class T>
const tensor<T>& as_tensor(const tensor<T>& x) {
  return x;  // NOLINT(bugprone-return-const-ref-from-parameter): formulas pass named operands
}
template <number T>
tensor<T> as_tensor(T value) {
  static constexpr op_info full{.name = "full",
                                .result = dtype_of<T>,
                                .scalar_types = {dtype_of<T>},
                                .kernel = &kernel_of<term<T, repeat_scalar, scalar_term<T>>>};
  operand scalar;
  std::memcpy(&scalar.bits, &value, sizeof value);
  return access::wrap<tensor<T>>(dispatch(full, {&scalar, 1}, {}, {}));
}

/// Operand `K` of a pointwise op if `Reads` names it.
template <class Op, class T, unsigned Scalars, std::size_t K, unsigned Reads>
auto formula_operand([[maybe_unused]] backward_step& step) {
  using S = std::conditional_t<has(Op::conditions, K), bool, T>;
  if constexpr ((Reads & reads_operand(K)) == 0)
    return nullptr;
  else if constexpr (has(Scalars, K))
    return step.scalar<S>(K);
  else
    return step.operand<S>(K);
}
template <class T, unsigned Reads>
auto formula_result([[maybe_unused]] backward_step& step) {
  if constexpr ((Reads & reads_result) == 0)
    return nullptr;
  else
    return step.result<T>();
}

[[gnu::noinline]] inline void give_handle(backward_step& step, std::size_t k, const tensor_handle& gradient) {
  step.give(k, access::wrap<any_tensor>(tensor_handle(gradient)));
}
/// `step.give`, with little code where it is called. The default is for the formula `{}`.
template <class X = any_tensor>
void give_partial(backward_step& step, std::size_t k, const X& gradient) {
  statement_kernel<X>::offer(gradient);
  give_handle(step, k, access::whole(gradient));
}

}  // namespace detail
}  // namespace dyn

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and whole expressions
#define DYN_PARTIAL(type, k, formula)                                                    \
  if constexpr (!has(Scalars, k) && std::string_view(#formula) != "{}") {                \
    if (step.wants(k)) {                                                                 \
      constexpr unsigned named = reads_of(#formula);                                     \
      [[maybe_unused]] const tensor<T> g = step.grad<T>();                               \
      [[maybe_unused]] const auto a = formula_operand<type, T, Scalars, 0, named>(step); \
      [[maybe_unused]] const auto b = formula_operand<type, T, Scalars, 1, named>(step); \
      [[maybe_unused]] const auto c = formula_operand<type, T, Scalars, 2, named>(step); \
      [[maybe_unused]] const auto d = formula_operand<type, T, Scalars, 3, named>(step); \
      [[maybe_unused]] const auto& x = a;                                                \
      [[maybe_unused]] const auto y = formula_result<T, named>(step);                    \
      give_partial(step, k, formula);                                                    \
    }                                                                                    \
  }
#define DYN_PARTIALS(type, first, second, third, ...)                                            \
  template <>                                                                                    \
  struct detail::derivative<type> {                                                              \
    static constexpr unsigned reads[] = {reads_of(#first), reads_of(#second), reads_of(#third)}; \
    template <class T, unsigned Scalars>                                                         \
    static void backward([[maybe_unused]] backward_step& step) {                                 \
      DYN_PARTIAL(type, 0, first) DYN_PARTIAL(type, 1, second) DYN_PARTIAL(type, 2, third)       \
    }                                                                                            \
  };
// NOLINTEND(bugprone-macro-parentheses)

/// The derivative of a pointwise op: a formula for each of up to three operands, in terms of the result's
/// gradient `g`, the operands `a` (or `x`), `b`, `c` and `d`, the result `y` and the type `T`. Only what the
/// formulas name is saved. `{}` is the formula of an operand that has no gradient, or a gradient of zero.
///
/// An operand that was a C++ scalar is a `T` or a bool, and its own formula is never compiled. Where a
/// formula needs a tensor whatever the operand was, it says `as_tensor(b)`.
#define DYN_DERIVATIVE(type, ...) DYN_PARTIALS(type, __VA_ARGS__, {}, {}, {})
