// How an op states its derivative.
//
// A derivative is written in ops, so it traces, fuses and can be differentiated again:
//
//     template <> struct detail::derivative<op::matmul> {
//       static constexpr unsigned reads[] = {reads_operand(1), reads_operand(0)};
//       template <class T> static void backward(backward_step& step) {
//         if (step.wants(0)) step.give(0, matmul(step.grad<T>(), transpose(step.operand<T>(1), -1, -2)));
//         ...
//
// `T` is `float` or `double`, and naming it is what instantiates the kernels that the derivative needs. One
// that only rearranges the gradient needs none, and is compiled once for all types: `template <erased
// Tensor>`.
//
// For forward mode a derivative may add a `forward`, or one of the facts that `derivative_rule` lists.
//
// A derivative is written after the op's function. Unqualified calls in it are looked up when a program uses
// the op, so it may call ops that are defined later. A pointwise op has the shorter form of
// pointwise/formula.hpp.
#pragma once

#include <algorithm>
#include <dyn/ops/promotion.hpp>
#include <dyn/trace/backward_step.hpp>

namespace dyn::detail {

struct no_derivative {};

/// Specialised for each op that has a derivative of its own.
template <class Op>
struct derivative : no_derivative {};

/// Stands for `Op` on half or bfloat16. An op whose derivative reads its result specialises `derivative` for
/// this too, since that result has been rounded to 16 bits and may have overflowed.
template <class Op>
struct on_narrow_floats {};

template <class Op>
concept has_derivative = !std::derived_from<derivative<Op>, no_derivative>;

template <class Op>
concept has_untyped_derivative = requires { &derivative<Op>::template backward<any_tensor>; } &&
                                 !requires { &derivative<Op>::template backward<float>; };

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
  if constexpr (requires { derivative<Op>::linear_in; }) rule.linear_in = derivative<Op>::linear_in;
  rule.is_bilinear = requires { derivative<Op>::is_bilinear; };
  rule.is_reduction = requires { derivative<Op>::is_reduction; };
  if constexpr (requires { &derivative<Op>::template forward<T>; })
    rule.forward = &derivative<Op>::template forward<T>;
  return rule;
}();

/// What goes into `op_info::derivative` for an op that computes in `T`.
template <class Op, class T, unsigned Scalars = 0>
constexpr const derivative_rule* derivative_for() {
  if constexpr (narrow_float<T> && has_derivative<on_narrow_floats<Op>>)
    return &derivative_rule_of<on_narrow_floats<Op>, float, Scalars>;
  else if constexpr (floating<T> && has_untyped_derivative<Op>)
    return &derivative_rule_of<Op, any_tensor>;
  else if constexpr (floating<T> && has_derivative<Op>)
    return &derivative_rule_of<Op, widened<T>, Scalars>;
  else
    return nullptr;
}

}  // namespace dyn::detail
