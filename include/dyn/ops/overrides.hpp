// Lets a user's tensor-like type intercept ops, as `__torch_function__` does.
//
//     template <> struct dyn::overrides<metres> {
//       static const dyn::tensor<float>& base(const metres& m) { return m.value; }  // unless it derives from
//       one template <class Op, class... Args> static metres apply(Op op, Args&&... args) { return
//       {dyn::base_op(op, args...)}; }
//     };
//
// `apply` is ordinary code in the body, so it traces without a break. The first operand with overrides
// decides.
#pragma once

#include <dyn/ops/list.hpp>

namespace dyn {

namespace detail {

template <class... Args>
concept any_overridden = (overridden<Args> || ...);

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

}  // namespace detail

/// Applies the op to the tensors behind its operands, without their overrides.
template <class Op, class... Args>
detail::tensor_like auto base_op(Op op, Args&&... args) {
  return detail::function_of<Op>::call(op, detail::base_of(std::forward<Args>(args))...);
}

/// The tag that `overrides<T>::apply` gets for `cast<To>`.
template <element To>
struct cast_to : op::cast {
  using type = To;
};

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
  return intercept_as<typename decltype(first_overridden<Args...>())::type>(Op{},
                                                                            std::forward<Args>(args)...);
}

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define DYN_OVERRIDABLE(name)                                        \
  template <class... Args>                                           \
    requires detail::any_overridden<Args...>                         \
  auto name(Args&&... args) {                                        \
    return detail::intercept<op::name>(std::forward<Args>(args)...); \
  }                                                                  \
  template <>                                                        \
  struct detail::function_of<op::name> {                             \
    template <class... Args>                                         \
    static auto call(op::name /*op*/, Args&&... args) {              \
      return dyn::name(std::forward<Args>(args)...);                 \
    }                                                                \
  };

// Braces have no type to deduce, so a second argument that can be braces needs an overload of its own.
#define DYN_OVERRIDABLE_WITH(name, second)                                                       \
  DYN_OVERRIDABLE(name)                                                                          \
  template <detail::overridden X, class... Rest>                                                 \
  auto name(X&& x, second&& braces, Rest&&... rest) {                                            \
    return detail::intercept<op::name>(std::forward<X>(x), braces, std::forward<Rest>(rest)...); \
  }

#define DYN_OVERRIDABLE_OPERATOR(symbol, name)                                  \
  DYN_OVERRIDABLE(name)                                                         \
  template <class A, class B>                                                   \
    requires detail::any_overridden<A, B>                                       \
  auto operator symbol(A&& a, B&& b) {                                          \
    return detail::intercept<op::name>(std::forward<A>(a), std::forward<B>(b)); \
  }
// NOLINTEND(bugprone-macro-parentheses)

DYN_OVERRIDABLE_OPERATOR(+, add)
DYN_OVERRIDABLE_OPERATOR(-, sub)
DYN_OVERRIDABLE_OPERATOR(*, mul)
DYN_OVERRIDABLE_OPERATOR(/, div)
DYN_OVERRIDABLE_OPERATOR(==, eq)
DYN_OVERRIDABLE_OPERATOR(!=, ne)
DYN_OVERRIDABLE_OPERATOR(<, lt)
DYN_OVERRIDABLE_OPERATOR(<=, le)
DYN_OVERRIDABLE_OPERATOR(>, gt)
DYN_OVERRIDABLE_OPERATOR(>=, ge)
DYN_OVERRIDABLE(neg)
DYN_OVERRIDABLE(logical_and)
DYN_OVERRIDABLE(logical_or)
DYN_OVERRIDABLE(logical_not)
DYN_OVERRIDABLE(where)
DYN_OVERRIDABLE(minimum)
DYN_OVERRIDABLE(maximum)
DYN_OVERRIDABLE(clamp)
DYN_OVERRIDABLE(abs)
DYN_OVERRIDABLE(sqrt)
DYN_OVERRIDABLE(rsqrt)
DYN_OVERRIDABLE(exp)
DYN_OVERRIDABLE(log)
DYN_OVERRIDABLE(sin)
DYN_OVERRIDABLE(cos)
DYN_OVERRIDABLE(tanh)
DYN_OVERRIDABLE(erf)
DYN_OVERRIDABLE(pow)
DYN_OVERRIDABLE(floor)
DYN_OVERRIDABLE(sigmoid)
DYN_OVERRIDABLE(relu)
DYN_OVERRIDABLE(gelu)
DYN_OVERRIDABLE(softmax)
DYN_OVERRIDABLE(transpose)
DYN_OVERRIDABLE(unsqueeze)
DYN_OVERRIDABLE(matmul)
DYN_OVERRIDABLE_WITH(sum, dims)
DYN_OVERRIDABLE_WITH(mean, dims)
DYN_OVERRIDABLE_WITH(amax, dims)
DYN_OVERRIDABLE_WITH(amin, dims)
DYN_OVERRIDABLE_WITH(all, dims)
DYN_OVERRIDABLE_WITH(any, dims)
DYN_OVERRIDABLE_WITH(var, dims)
DYN_OVERRIDABLE_WITH(permute, dims)
DYN_OVERRIDABLE_WITH(flip, dims)
DYN_OVERRIDABLE_WITH(squeeze, dims)
DYN_OVERRIDABLE_WITH(reshape, shape)
DYN_OVERRIDABLE_WITH(expand, shape)
DYN_OVERRIDABLE_WITH(layer_norm, shape)

#undef DYN_OVERRIDABLE_OPERATOR
#undef DYN_OVERRIDABLE_WITH
#undef DYN_OVERRIDABLE

template <detail::overridden X>
auto operator-(X&& x) {
  return detail::intercept<op::neg>(std::forward<X>(x));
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

/// `apply` gets the parts as a span, and then the axis.
template <detail::overridden X>
auto cat(const std::vector<X>& parts, std::int64_t dim = 0) {
  return detail::intercept_as<X>(op::cat{}, std::span<const X>(parts), dim);
}
template <detail::overridden X>
auto cat(std::initializer_list<X> parts, std::int64_t dim = 0) {
  return detail::intercept_as<X>(op::cat{}, std::span<const X>(parts.begin(), parts.size()), dim);
}
template <>
struct detail::function_of<op::cat> {
  template <class X>
  static auto call(op::cat /*op*/, std::span<const X> parts, std::int64_t dim) {
    std::vector<tensor<element_of<decltype(base_of(parts[0]))>>> bases;
    for (const X& part : parts) bases.emplace_back(base_of(part));
    return dyn::cat(bases, dim);
  }
};

}  // namespace dyn
