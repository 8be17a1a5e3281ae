// The type of an op's result: a tensor that remembers the statement it came from.
#pragma once

#include <dyn/tensor/fixed.hpp>
#include <dyn/tensor/static_graph.hpp>
#include <dyn/tensor/tensor.hpp>
#include <string_view>

namespace dyn {

namespace detail {

/// Puts all types in some order.
template <class X>
consteval std::string_view sort_key() {
  return __PRETTY_FUNCTION__;
}

template <class X>
inline constexpr bool is_eigen_leaf = false;
template <class T, eigen_leaf Op>
inline constexpr bool is_eigen_leaf<expr<T, Op>> = true;

template <class T, class Expression>
using expr_base = with_form<tensor<T>, form_of<Expression>, Expression>;

}  // namespace detail

/// The result of `Op` on `Args`, each a temporary's `expr`, a `tensor` for a named value, or a scalar's type.
///
/// It is a `tensor<T>` and holds no reference to anything, so `auto` is safe. When it is converted, assigned,
/// returned or used as a named operand, the kernel for its type is offered to the graph.
template <class T, class Op, class... Args>
class expr : public detail::expr_base<T, expr<T, Op, Args...>> {
  using base = detail::expr_base<T, expr>;
  /// A value with a form in Eigen is indexed by its base, so the members here then take a type that nothing
  /// converts to. With a `requires` clause in its place, Clang would not let them hide those of `tensor`.
  struct never_given {
    never_given(const never_given&) = delete;
  };
  template <class Parameter>
  using if_plain = std::conditional_t<std::is_same_v<base, tensor<T>>, Parameter, const never_given&>;

 public:
  expr(const expr&) = default;
  expr(expr&&) noexcept = default;
  ~expr() = default;
  /// Lets `flag ? a + 1 : a * 2` compile, for which just one of the two types must convert to the other. As
  /// after an assignment, the type then names ops that the value may not have; their kernel is not used.
  template <class OtherOp, class... OtherArgs>
    requires(detail::eigen_leaf<OtherOp> == detail::eigen_leaf<Op> &&
             detail::sort_key<expr<T, OtherOp, OtherArgs...>>() < detail::sort_key<expr>())
  expr(const expr<T, OtherOp, OtherArgs...>& other)  // NOLINT(google-explicit-constructor)
      : base(tensor<T>(other)) {}
  /// The type of an Eigen argument has no ops, so any tensor converts to it, as to a `tensor<T>`.
  template <detail::tensor_of<T> X>
    requires(detail::eigen_leaf<Op> && !detail::is_eigen_leaf<std::remove_cvref_t<X>>)
  expr(X&& x) : base(tensor<T>(std::forward<X>(x))) {}  // NOLINT(google-explicit-constructor)

  // NOLINTBEGIN(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment,performance-noexcept-move-constructor)
  expr& operator=(const expr& other) & { return operator= <const expr&>(other); }
  expr& operator=(expr&& other) & { return operator= <expr>(std::move(other)); }
  // NOLINTEND(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment,performance-noexcept-move-constructor)
  template <detail::tensor_of<T> X = tensor<T>>
  expr& operator=(X&& x) & {
    tensor<T>::operator=(std::forward<X>(x));
    return *this;
  }

  // These members also end a statement, so they offer its kernel to the graph.
  std::vector<T> to_vector(std::source_location where = std::source_location::current()) const {
    return settled().to_vector(where);
  }
  using base::index;
  using base::operator[];
  tensor<T> operator[](if_plain<const index_item&> item) const { return settled()[item]; }
  tensor<T> index(if_plain<std::initializer_list<index_item>> items,
                  std::source_location where = std::source_location::current()) const {
    return settled().index(items, where);
  }

  /// Public so that containers can hold expressions: an empty tensor.
  expr() = default;

 private:
  const tensor<T>& settled() const {
    detail::statement_kernel<expr>::offer(*this);
    return *this;
  }
};

namespace detail {

template <class X>
inline constexpr bool is_expr = false;
template <class T, class Op, class... Args>
inline constexpr bool is_expr<expr<T, Op, Args...>> = true;

template <class X>
inline constexpr bool is_fixed = false;
template <class T, std::int64_t... Sizes>
inline constexpr bool is_fixed<fixed_tensor<T, Sizes...>> = true;
template <class Fixed, eigen_form Form>
inline constexpr bool is_fixed<eigen_forms::formed<Fixed, Form>> = true;

template <class X>
struct absorbed_type {
  using type = std::remove_cvref_t<X>;
};
template <tensor_like X>
  requires(!is_fixed<std::remove_cvref_t<X>> && !is_expr<std::remove_cv_t<X>>)
struct absorbed_type<X> {
  using type = tensor_formed_like<element_of<X>, X>;
};
/// How an operand appears in an expression's type. A named expression is a leaf, so that types end with their
/// statement and a shared value is computed once.
template <class X>
using absorbed = typename absorbed_type<X>::type;

/// The tensor, with the form in Eigen that an `X` has. It is for passing an argument on to a user's function.
template <class X, class T>
tensor_formed_like<T, X> formed_like(tensor<T> value) {
  return value;
}

template <class T, class Op, class... Args>
struct statement_kernel<expr<T, Op, Args...>> {
  static void offer(const tensor<T>& value) {
    static_graph<expr<T, Op, Args...>>::offer_kernel(access::handle(value).get());
  }
};

}  // namespace detail
}  // namespace dyn
