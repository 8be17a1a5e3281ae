// Lets a user's tensor-like type intercept ops, as `__torch_function__` does.
//
//     template <> struct dyn::overrides<metres> {
//       static const dyn::tensor<float>& base(const metres& m) { return m.value; }  // or derive from one
//       template <class Op, class... Args>
//       static metres apply(Op op, Args&&... args) { return {dyn::base_op(op, args...)}; }
//     };
//
// `apply` is ordinary code in the body, so it traces without a break. The first operand with overrides
// decides. The same overloads send a call on an `any_tensor` to typed_call.hpp, and one on a complex tensor
// to complex/operands.hpp.
#pragma once

#include <dyn/tensor/tensor.hpp>

namespace dyn {

namespace detail {

template <class... Args>
concept any_overridden = (overridden<Args> || ...);

template <class X>
concept floating_eigen = floating<typename std::remove_cvref_t<X>::PlainObject::Scalar>;

/// A tensor that an op's typed function does not take.
template <class X>
concept intercepting = overridden<X> || erased<X> || complex_tensor<X>;

/// A complex tensor or a complex number.
template <class X>
concept complex_operand = complex_tensor<X> || complex_element<std::remove_cvref_t<X>>;

/// A vector, an array, a span or braces of `any_tensor`.
template <class X>
concept erased_range = erased<decltype(*std::begin(std::declval<X&>()))>;

/// Whether a call goes to `intercept`, because the op's typed function does not take its operands. That
/// includes the likely mistake of an Eigen array beside a tensor, so no further overload is needed to report
/// it.
template <class... Args>
concept intercepted =
    (intercepting<Args> || ...) ||
    (((floating_eigen<Args> || complex_operand<Args>) || ...) && (tensor_like<Args> || ...));

template <class First, class... Rest>
constexpr auto first_overridden() {
  if constexpr (overridden<First>)
    return std::type_identity<std::remove_cvref_t<First>>{};
  else
    return first_overridden<Rest...>();
}

template <class T>
const tensor<T>& as_base(const tensor<T>* derived) {
  return *derived;
}

/// The tensor behind an operand with overrides. Anything else is passed on.
template <class X>
decltype(auto) base_of(X&& x) {
  using bare = std::remove_cvref_t<X>;
  if constexpr (!overridden<X>)
    return std::forward<X>(x);
  else if constexpr (requires { overrides<bare>::base(x); })
    return overrides<bare>::base(x);
  else
    return as_base(std::addressof(x));
}

/// Calls the function of an op.
template <class Op>
struct function_of;

/// Defined in typed_call.hpp.
template <class Op, class Function = function_of<Op>, class... Args>
auto call_erased(Args&&... args);
/// Defined in complex/operands.hpp.
template <class Op, class... Args>
auto call_complex(const Args&... args);

}  // namespace detail

/// Applies the op to the tensors behind its operands, without their overrides.
template <class Op, class... Args>
auto base_op(Op op, Args&&... args) {
  return detail::function_of<Op>::call(op, detail::base_of(std::forward<Args>(args))...);
}

namespace detail {

template <class Owner, class Op, class... Args>
auto intercept_as(Op op, Args&&... args) {
  using result = decltype(overrides<Owner>::apply(op, std::forward<Args>(args)...));
  if (!this_thread.overrides_disabled) return overrides<Owner>::apply(op, std::forward<Args>(args)...);
  // The type of a result cannot depend on a scope, so the base op's is converted to it.
  if constexpr (requires { result(dyn::base_op(op, std::forward<Args>(args)...)); }) {
    return result(dyn::base_op(op, std::forward<Args>(args)...));
  } else {
    fail<error>({Op::name,
                 ": overrides are disabled, but the override's result type cannot be made from a tensor; "
                 "give it a constructor from one, or call the op on the tensor itself"});
  }
}

template <class Op, class... Args>
auto intercept(Args&&... args) {
  static_assert(
      any_overridden<Args...> || (complex_operand<Args> || ...) ||
          ((erased<Args> || ...) && !(floating_eigen<Args> || ...)),
      "dyn: an op cannot mix a tensor with an Eigen array. Pass the array to the compiled function as an "
      "argument, or make a tensor of it with dyn::borrow(array) or dyn::from(array)");
  if constexpr (any_overridden<Args...>)
    return intercept_as<typename decltype(first_overridden<Args...>())::type>(Op{},
                                                                              std::forward<Args>(args)...);
  else if constexpr ((complex_operand<Args> || ...))
    return call_complex<Op>(args...);
  else if constexpr (!(floating_eigen<Args> || ...))
    return call_erased<Op>(std::forward<Args>(args)...);
}

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
/// Lets the op of this name take `any_tensor`, and overrides intercept it. The macros for pointwise functions
/// include it.
#define DYN_OVERRIDABLE(name)                                                                          \
  template <class... Args>                                                                             \
    requires detail::intercepted<Args...>                                                              \
  auto name(Args&&... args) {                                                                          \
    return detail::intercept<op::name>(std::forward<Args>(args)...);                                   \
  }                                                                                                    \
  template <>                                                                                          \
  struct detail::function_of<op::name> {                                                               \
    template <class... Args>                                                                           \
    static auto call(op::name /*op*/, Args&&... args) -> decltype(name(std::forward<Args>(args)...)) { \
      using dyn::name;                                                                                 \
      return name(std::forward<Args>(args)...);                                                        \
    }                                                                                                  \
  };

// `DYN_OVERRIDABLE` for an op whose second argument can be braces. Those have no type to deduce, so they need
// an overload that names the type `second`.
#define DYN_OVERRIDABLE_WITH(name, second)                                                       \
  DYN_OVERRIDABLE(name)                                                                          \
  template <detail::intercepting X, class... Rest>                                               \
  auto name(X&& x, second&& braces, Rest&&... rest) {                                            \
    return detail::intercept<op::name>(std::forward<X>(x), braces, std::forward<Rest>(rest)...); \
  }

#define DYN_OVERRIDABLE_OPERATOR(symbol, name)                                  \
  template <class A, class B>                                                   \
    requires detail::intercepted<A, B>                                          \
  auto operator symbol(A&& a, B&& b) {                                          \
    return detail::intercept<op::name>(std::forward<A>(a), std::forward<B>(b)); \
  }
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace dyn
