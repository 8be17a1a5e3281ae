// Support for the functions of `dyn::linalg` that have no op of their own, and are composed of other ops.
#pragma once

#include <dyn/ops/linalg/matrix_op.hpp>

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
/// Lets a composed function take `any_tensor` of these element types, and overrides intercept it. Use it in
/// the namespace `dyn`.
#define DYN_LINALG_COMPOSED(function, element_types)               \
  namespace detail {                                               \
  struct function##_function {                                     \
    static constexpr std::string_view name = #function;            \
    static constexpr op_form form{.types = dtypes::element_types}; \
  };                                                               \
  }                                                                \
  DYN_LINALG_INTERCEPTED(function, detail::function##_function)
// NOLINTEND(bugprone-macro-parentheses)

namespace dyn::detail {

/// The element type of two operands of a composed function, which must both hold `float` or both `double`.
template <class A, class B>
struct matrix_element {
  using type = element_of<A>;
  static_assert(one_of<type, float, double> && tensor_of<B, type>,
                "dyn::linalg needs tensors that are all float or all double; convert them with dyn::cast");
};

}  // namespace dyn::detail
