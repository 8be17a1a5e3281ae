// From an op's definition and its operands' C++ types to an `op_info`, a dispatch and an expression.
#pragma once

#include <boost/hana/experimental/types.hpp>
#include <cstring>
#include <dyn/ops/derivative.hpp>
#include <dyn/ops/overrides.hpp>
#include <dyn/tensor/expr.hpp>

namespace dyn {
namespace detail {

using location = std::source_location;

template <class T>
operand scalar_operand(T value) {
  operand scalar;
  std::memcpy(&scalar.bits, &value, sizeof value);
  return scalar;
}

/// A temporary is consumed, and its buffer may be reused. Unless the op's own kernel will absorb its
/// statement, that statement ends here.
template <bool Absorbs = false, tensor_like X>
operand tensor_operand(X&& x) {
  constexpr bool is_temporary = !std::is_lvalue_reference_v<X> && !std::is_const_v<X> && !cell_like<X>;
  if constexpr (!Absorbs || std::is_lvalue_reference_v<X>) statement_kernel<std::remove_cvref_t<X>>::offer(x);
  operand tensor{&access::data(x), {}, is_temporary, access::whole(x).past.get()};
  if constexpr (is_temporary)
    tensor.consumed = &access::whole(x);
  else
    tensor.consumed = nullptr;
  return tensor;
}

template <class Result>
Result apply_op(const op_info& info, std::initializer_list<operand> operands, attribute_values attributes,
                location where) {
  return access::wrap<Result>(dispatch(info, {operands.begin(), operands.size()}, attributes, where));
}

template <tensor_like X>
const extents& sizes_of(const X& x) {
  return access::data(x).view.sizes;
}

/// Unlike a tuple of two hundred types, this costs a user's build next to nothing.
template <class... Types>
using hana_types = boost::hana::experimental::types<Types...>;
template <class... Types>
inline constexpr hana_types<Types...> type_list{};

/// Gives a variable the result of an update of it.
template <class T, tensor_of<T> X>
tensor<T>& update_with(tensor<T>& variable, X&& value) {
  assign_update(access::whole(variable), settle(std::forward<X>(value)));
  return variable;
}

inline constexpr attribute_spec size_attributes[] = {{"value", attribute_kind::size}};
inline constexpr op_info size_info{
    .name = "size", .kind = op_kind::size, .result = dtype::int64, .attributes = size_attributes};

/// A size as a tensor of rank 0, so that a definition can compute with it while it is symbolic.
inline tensor<std::int64_t> size_tensor(sym_int size) {
  return apply_op<tensor<std::int64_t>>(size_info, {}, {&size, 1}, {});
}

/// The same as a `T`, for a scalar slot that is given a size which has no number yet.
template <class T>
tensor<T> symbolic_scalar(sym_int size) {
  if constexpr (std::same_as<T, std::int64_t>)
    return size_tensor(size);
  else
    return apply_op<tensor<T>>(cast_info<T, std::int64_t>, {tensor_operand(size_tensor(size))}, {}, {});
}

inline attribute_values as_attributes(const extents& values) { return {values.begin(), values.size()}; }

// The bases of op definitions have a namespace to themselves. Argument-dependent lookup searches it for every
// call on an expression, and must find none of the library's internal functions.
namespace families {

/// A pointwise op defines `name` and `apply`, a function of packets. It may override any of these.
struct pointwise {
  /// Cycles for each packet, roughly. It decides what is worth computing twice, and worth a second thread.
  static constexpr std::uint32_t cost = 1;
  /// A bit for each operand that is a condition: it is cast to bool, and takes no part in promotion.
  static constexpr unsigned conditions = 0;
  /// Whether `apply` takes bools as masks. Otherwise it sees 0 and 1.
  static constexpr bool takes_masks = false;
  /// Whether a scalar keeps the precision of a lane, as 0.1 does when it multiplies a half.
  static constexpr bool wide_scalars = false;
  /// The type that operands of the common type `T` are cast to, and the result's type after that.
  template <class T>
  using computes_in = T;
  template <class T>
  using result = T;
  template <class T>
  static constexpr bool accepts = true;
};

/// Has no meaning for bools.
struct numeric : pointwise {
  template <class T>
  static constexpr bool accepts = !std::same_as<T, bool>;
};

/// Turns integers into `float`.
struct real : pointwise {
  template <class T>
  using computes_in = float_if_integral<T>;
};

/// Takes nothing but floating types.
struct floating_only : pointwise {
  template <class T>
  static constexpr bool accepts = floating<T>;
};

struct comparison : pointwise {
  template <class T>
  using result = bool;
};

struct logical : pointwise {
  static constexpr bool takes_masks = true;
  template <class T>
  using computes_in = bool;
};

}  // namespace families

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

  template <std::size_t Slot>
  using slot_type = std::conditional_t<has(Op::conditions, Slot), bool, compute>;
  /// A scalar is stored as a lane, so that a kernel only has to repeat it.
  template <std::size_t Slot>
  using stored =
      std::conditional_t<std::same_as<slot_type<Slot>, bool>, bool, simd::lane_of<slot_type<Slot>>>;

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

// A statement that is too wide for one kernel becomes a leaf, and the kernel of the rest starts from it.
template <class T, std::derived_from<families::pointwise> Op, class... Args>
struct term_of<expr<T, Op, Args...>> {
  using whole = typename signature<Op, Args...>::tree;
  using type = std::conditional_t<facts_of<whole>.fits_one_kernel(), whole, stream_term<T>>;
};

template <class T, class Arg>
  requires(!std::same_as<T, element_of<Arg>>)
struct term_of<expr<T, op::cast, Arg>> {
  using whole = term<T, conversion, typename term_of<Arg>::type>;
  using type = std::conditional_t<facts_of<whole>.fits_one_kernel(), whole, stream_term<T>>;
};

template <class T, class Op, class... Args>
  requires std::derived_from<Op, families::pointwise> || std::same_as<Op, op::cast>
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
  if constexpr ((std::same_as<std::remove_cvref_t<X>, sym_int> || ...)) {
    const auto is_symbolic = []<class Y>([[maybe_unused]] const Y& y) {
      if constexpr (std::same_as<Y, sym_int>) return y.is_symbolic();
      return false;
    };
    const auto as_operand = []<class Y>(Y&& y) -> decltype(auto) {
      if constexpr (std::same_as<std::remove_cvref_t<Y>, sym_int>)
        return symbolic_scalar<typename types::compute>(y);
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
    // Binding to `const tensor&` runs no code, so `f(x + h * k)` would offer no kernel. Offering each longer
    // expression as it is made would compile a kernel for every part of every statement.
    constexpr term_facts facts = facts_of<typename types::tree>;
    if constexpr (facts.ops == 2 && facts.cost == 2 && facts.leaves == 3 &&
                  std::floating_point<typename types::result>)
      statement_kernel<pointwise_expr<Op, X...>>::offer(result);
    return result;
  }(std::index_sequence_for<X...>{});
}

}  // namespace detail

/// The elements as another type. A floating value that an integer cannot hold, or NaN, gives the lowest
/// integer.
template <element To, detail::tensor_like X>
expr<To, op::cast, detail::absorbed<X>> cast(X&& x,
                                             std::source_location where = std::source_location::current()) {
  using from = detail::element_of<X>;
  using result = expr<To, op::cast, detail::absorbed<X>>;
  if constexpr (std::same_as<To, from>) {
    return detail::apply_op<result>(detail::identity_cast_info<To>,
                                    {detail::tensor_operand(std::forward<X>(x))}, {}, where);
  } else {
    constexpr bool absorbs = detail::facts_of<typename detail::term_of<result>::whole>.fits_one_kernel();
    return detail::apply_op<result>(detail::cast_info<To, from>,
                                    {detail::tensor_operand<absorbs>(std::forward<X>(x))}, {}, where);
  }
}

template <element To, detail::overridden X>
auto cast(X&& x) {
  return detail::intercept<cast_to<To>>(std::forward<X>(x));
}
template <class To>
struct detail::function_of<cast_to<To>> {
  template <class X>
  static auto call(cast_to<To> /*op*/, X&& x) {
    return dyn::cast<To>(std::forward<X>(x));
  }
};

}  // namespace dyn

/// The free function of a pointwise op, which has the op's name.
#define DYN_UNARY_FUNCTION(name)                                                                           \
  template <detail::tensor_like X>                                                                         \
  detail::pointwise_expr<op::name, X> name(X&& x,                                                          \
                                           std::source_location where = std::source_location::current()) { \
    return detail::apply_pointwise<op::name>(where, std::forward<X>(x));                                   \
  }                                                                                                        \
  DYN_OVERRIDABLE(name)

#define DYN_UNARY_OPERATOR(symbol, name)                              \
  template <detail::tensor_like X>                                    \
  detail::pointwise_expr<op::name, X> operator symbol(X && x) {       \
    return detail::apply_pointwise<op::name>({}, std::forward<X>(x)); \
  }                                                                   \
  template <detail::overridden X>                                     \
  auto operator symbol(X&& x) {                                       \
    return detail::intercept<op::name>(std::forward<X>(x));           \
  }

#define DYN_BINARY_FUNCTION(name)                                                            \
  template <class A, class B>                                                                \
    requires detail::operands<A, B>                                                          \
  detail::pointwise_expr<op::name, A, B> name(                                               \
      A&& a, B&& b, std::source_location where = std::source_location::current()) {          \
    return detail::apply_pointwise<op::name>(where, std::forward<A>(a), std::forward<B>(b)); \
  }                                                                                          \
  DYN_OVERRIDABLE(name)

#define DYN_BINARY_OPERATOR(symbol, name)                                                 \
  DYN_BINARY_FUNCTION(name)                                                               \
  template <class A, class B>                                                             \
    requires detail::operands<A, B>                                                       \
  detail::pointwise_expr<op::name, A, B> operator symbol(A && a, B && b) {                \
    return detail::apply_pointwise<op::name>({}, std::forward<A>(a), std::forward<B>(b)); \
  }                                                                                       \
  DYN_OVERRIDABLE_OPERATOR(symbol, name)
