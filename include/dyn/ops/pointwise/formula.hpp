// `DYN_DERIVATIVE`: the derivative of a pointwise op as a formula, which saves only the values that it names.
#pragma once

#include <dyn/ops/pointwise/signature.hpp>
#include <dyn/targets/cpu/term.hpp>

namespace dyn::detail {

/// A bit for each operand, and for the result, that a formula of `DYN_DERIVATIVE` names.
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
  return apply_op<tensor<T>>(full, {scalar_operand(value)}, {}, {});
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
/// The result of a pointwise op if `Reads` names it. With `Recomputes`, the op is applied again to its one or
/// two operands.
template <class Op, class T, unsigned Scalars, unsigned Reads, bool Recomputes>
auto formula_result([[maybe_unused]] backward_step& step) {
  constexpr unsigned all = ~0U;
  if constexpr ((Reads & reads_result) == 0)
    return nullptr;
  else if constexpr (!Recomputes)
    return step.result<T>();
  else if constexpr (requires(simd::packet<T> x) { Op::apply(x); })
    return tensor<T>(apply_pointwise<Op>({}, step.operand<T>(0)));
  else
    return tensor<T>(apply_pointwise<Op>({}, formula_operand<Op, T, Scalars, 0, all>(step),
                                         formula_operand<Op, T, Scalars, 1, all>(step)));
}

/// On 16-bit floats, a formula that names the result gets one that is computed again in `float`.
template <class Op>
  requires(derivative<Op>::names_result)
struct derivative<on_narrow_floats<Op>> {
  static constexpr unsigned with_operands(unsigned named) {
    return (named & reads_result) != 0 ? reads_operand(0) | reads_operand(1) : named;
  }
  static constexpr unsigned reads[] = {with_operands(derivative<Op>::reads[0]),
                                       with_operands(derivative<Op>::reads[1])};
  template <class T, unsigned Scalars>
  static void backward(backward_step& step) {
    derivative<Op>::template backward<T, Scalars, true>(step);
  }
};

[[gnu::noinline]] inline void give_handle(backward_step& step, std::size_t k, const tensor_handle& gradient) {
  step.give(k, access::wrap<any_tensor>(tensor_handle(gradient)));
}
/// `step.give`, with little code where it is called. The default is for the formula `{}`.
template <class X = any_tensor>
void give_partial(backward_step& step, std::size_t k, const X& gradient) {
  statement_kernel<X>::offer(gradient);
  give_handle(step, k, access::whole(gradient));
}

}  // namespace dyn::detail

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and whole expressions
#define DYN_PARTIAL(type, k, formula)                                                            \
  if constexpr (!has(Scalars, k) && std::string_view(#formula) != "{}") {                        \
    if (step.wants(k)) {                                                                         \
      constexpr unsigned named = reads_of(#formula);                                             \
      [[maybe_unused]] const tensor<T> g = step.grad<T>();                                       \
      [[maybe_unused]] const auto a = formula_operand<type, T, Scalars, 0, named>(step);         \
      [[maybe_unused]] const auto b = formula_operand<type, T, Scalars, 1, named>(step);         \
      [[maybe_unused]] const auto c = formula_operand<type, T, Scalars, 2, named>(step);         \
      [[maybe_unused]] const auto d = formula_operand<type, T, Scalars, 3, named>(step);         \
      [[maybe_unused]] const auto& x = a;                                                        \
      [[maybe_unused]] const auto y = formula_result<type, T, Scalars, named, Recomputes>(step); \
      give_partial(step, k, formula);                                                            \
    }                                                                                            \
  }
#define DYN_PARTIALS(type, first, second, third, ...)                                            \
  template <>                                                                                    \
  struct detail::derivative<type> {                                                              \
    static constexpr unsigned reads[] = {reads_of(#first), reads_of(#second), reads_of(#third)}; \
    static constexpr bool names_result = ((reads[0] | reads[1]) & reads_result) != 0;            \
    template <class T, unsigned Scalars, bool Recomputes = false>                                \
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
