// From a pointwise op and its operands' C++ types to an `op_info`, a dispatch and an expression.
#pragma once

#include <dyn/ops/cast.hpp>
#include <dyn/ops/pointwise/families.hpp>

namespace dyn::detail {

/// The type that a scalar is stored as. It is that of a SIMD lane, so a kernel only has to broadcast it.
template <class T>
using stored_scalar = std::conditional_t<std::same_as<T, bool>, bool, simd::lane_of<T>>;

/// An operand's type with any expression reduced to a plain tensor, so that all uses of an op share one
/// `op_info`.
template <class X>
struct leaf_kind {
  using type = X;
};
template <tensor_like X>
struct leaf_kind<X> {
  using type = tensor<element_of<X>>;
};

/// A pointwise op at the types of its operands: tensors, expressions or scalars.
template <class Op, class Slots, class... Args>
struct pointwise_signature;

template <class Op, std::size_t... Slots, class... Args>
struct pointwise_signature<Op, std::index_sequence<Slots...>, Args...> {
  using compute = typename Op::template computes_in<
      type_named<common_type({type_of_operand<Args>()...}, Op::conditions)>>;
  using result = typename Op::template result<compute>;

  /// A bit for each operand that is a tensor of integers which a 16-bit float could not hold, such as a
  /// count. The lanes of a 16-bit float are `float`, so such an operand is converted to that.
  static constexpr unsigned large_integers =
      ((tensor_like<Args> && is_large_integer(type_of_operand<Args>().type) ? 1U << Slots : 0U) | ... | 0U);
  template <std::size_t Slot>
  using slot_type =
      std::conditional_t<has(Op::conditions, Slot), bool,
                         std::conditional_t<has(large_integers, Slot), widened<compute>, compute>>;
  template <std::size_t Slot>
  using stored = stored_scalar<slot_type<Slot>>;

  template <std::size_t Slot, class Arg>
  static constexpr auto operand_term() {
    if constexpr (!tensor_like<Arg>)
      return scalar_term<stored<Slot>>{};
    else if constexpr (std::same_as<element_of<Arg>, slot_type<Slot>>)
      return typename term_of<Arg>::type{};
    else
      return term<slot_type<Slot>, conversion, typename term_of<Arg>::type>{};
  }
  using tree = term<result, Op, decltype(operand_term<Slots, Args>())...>;

  template <std::size_t Slot, class Arg>
  static constexpr const op_info* promotion() {
    if constexpr (tensor_like<Arg>)
      return cast_between<slot_type<Slot>, element_of<Arg>>();
    else
      return nullptr;
  }

  static constexpr op_info describe() {
    op_info info{
        .name = Op::name,
        .result = dtype_of<result>,
        .scalar_types = {dtype_of<stored<Slots>>...},
        .promote = {promotion<Slots, Args>()...},
        .computed = dtype_of<result>,
        .kernel =
            &kernel_of<term<result, Op, typename as_leaf<decltype(operand_term<Slots, Args>())>::type...>>};
    info.derivative = derivative_for<Op, result, ((tensor_like<Args> ? 0U : 1U << Slots) | ... | 0U)>();
    if constexpr (requires { Op::template amend<compute>(info); }) Op::template amend<compute>(info);
    return info;
  }

  template <std::size_t Slot, class X>
  static operand make_operand(X&& x) {
    if constexpr (tensor_like<X>) {
      // A cast between lane widths cannot be part of a kernel, so the statement so far gets its own.
      return tensor_operand<facts_of<tree>.fits_one_kernel()>(std::forward<X>(x));
    } else if constexpr (Op::wide_scalars || (std::same_as<result, bool> && std::integral<slot_type<Slot>>)) {
      return scalar_operand(convert_scalar<stored<Slot>>(Op::name, x));
    } else {
      return scalar_operand(static_cast<stored<Slot>>(convert_scalar<slot_type<Slot>>(Op::name, x)));
    }
  }
};

template <class Op, class... Args>
struct signature : pointwise_signature<Op, std::index_sequence_for<Args...>, Args...> {};

template <class Op, class... Leaves>
inline constexpr op_info pointwise_info = signature<Op, Leaves...>::describe();

// An expression that does not fit one kernel becomes an operand of the kernel for the rest of its statement.
template <class T, std::derived_from<families::pointwise> Op, class... Args>
struct term_of<expr<T, Op, Args...>> {
  using whole = typename signature<Op, Args...>::tree;
  using type = std::conditional_t<facts_of<whole>.fits_one_kernel(), whole, stream_term<T>>;
};

template <class T, std::derived_from<families::pointwise> Op, class... Args>
inline constexpr static_shape static_shape_of<expr<T, Op, Args...>> =
    // NOLINTNEXTLINE(misc-redundant-expression): two operands may have one type
    (static_shape{.exact = true} | ... | static_shape_of<Args>);

// The constraint is checked first, so that an iterator's or a pointer's own operators cost nothing here.
template <class Op, operand_like... X>
struct pointwise_type {
  using type = expr<typename signature<Op, absorbed<X>...>::result, Op, absorbed<X>...>;
};
template <class Op, class... X>
using pointwise_expr = typename pointwise_type<Op, X...>::type;

/// Operands of a pointwise op, at least one of them a tensor.
template <class... X>
concept operands = (tensor_like<X> || ...) && (operand_like<X> && ...);

/// With `Updates`, the first operand is a variable that is about to be assigned the result.
template <class Op, bool Updates = false, class... X>
pointwise_expr<Op, X...> apply_pointwise(location where, X&&... x) {
  using types = signature<Op, absorbed<X>...>;
  static_assert(Op::template accepts<typename types::compute>,
                "dyn: this op does not take tensors of this element type; convert them with dyn::cast, "
                "or use the logical ops for bool");
  static_assert(
      !(static_shape{} | ... | static_shape_of<absorbed<X>>).clashes,
      "dyn: the sizes that these operands' types fix do not broadcast; each pair must be equal or hold a 1");
  check_columns(Op::name, x...);
  if constexpr ((std::same_as<std::remove_cvref_t<X>, sym_int> || ...)) {
    const auto is_symbolic = []<class Y>([[maybe_unused]] const Y& y) {
      if constexpr (std::same_as<Y, sym_int>) return y.is_symbolic();
      return false;
    };
    const auto as_operand = []<class Y>(Y&& y) -> decltype(auto) {
      constexpr bool keeps_range = Op::wide_scalars && narrow_float<typename types::compute>;
      if constexpr (std::same_as<std::remove_cvref_t<Y>, sym_int>)
        return symbolic_scalar<std::conditional_t<keeps_range, std::int64_t, typename types::compute>>(y);
      else
        return std::forward<Y>(y);
    };
    if ((is_symbolic(x) || ...))
      return access::wrap<pointwise_expr<Op, X...>>(
          settle(apply_pointwise<Op>(where, as_operand(std::forward<X>(x))...)));
  }
  return [&]<std::size_t... Slots>(std::index_sequence<Slots...>) {
    operand operands[] = {types::template make_operand<Slots>(std::forward<X>(x))...};
    if constexpr (Updates) operands[0].expiring = true;
    auto result = access::wrap<pointwise_expr<Op, X...>>(dispatch(
        pointwise_info<Op, typename leaf_kind<std::remove_cvref_t<X>>::type...>, operands, {}, where));
    // An expression offers its kernel to the graph when it is used. Binding it to `const tensor&` runs no
    // code, so `f(x + h * k)` would offer none, and that common form offers its kernel here. Doing so for
    // longer expressions would compile a kernel for every part of every statement.
    constexpr term_facts facts = facts_of<typename types::tree>;
    if constexpr (facts.ops == 2 && facts.cost == 2 && facts.leaves == 3 &&
                  std::floating_point<typename types::result>)
      statement_kernel<pointwise_expr<Op, X...>>::offer(result);
    return result;
  }(std::index_sequence_for<X...>{});
}

}  // namespace dyn::detail
