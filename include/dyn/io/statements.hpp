// Statement kernels for the commonest runs of arithmetic. A loaded graph has no C++ expressions to make its
// own from.
#pragma once

#include <array>
#include <dyn/ops/pointwise/arithmetic.hpp>

namespace dyn::detail::io {

template <class T>
struct common_statements {
  using t = stream_term<T>;
  using s = scalar_term<T>;
  template <class A, class B>
  using add = term<T, op::add, A, B>;
  template <class A, class B>
  using sub = term<T, op::sub, A, B>;
  template <class A, class B>
  using mul = term<T, op::mul, A, B>;

  template <class... Terms>
  struct terms {};

  template <class... X, class... Direction>
  static constexpr auto gather(terms<X...> /*inner*/, terms<Direction...> /*of_steps*/) {
    // The loader takes the first that matches, so long ones come before short ones, and products before sums.
    return std::array{statement_of<add<t, mul<s, Direction>>>...,
                      statement_of<sub<t, mul<s, Direction>>>...,
                      statement_of<add<add<add<t, t>, t>, t>>,
                      statement_of<add<mul<t, t>, mul<t, t>>>,
                      statement_of<add<mul<t, s>, mul<t, s>>>,
                      statement_of<add<mul<s, t>, mul<s, t>>>,
                      statement_of<sub<mul<t, t>, mul<t, t>>>,
                      statement_of<add<t, X>>...,
                      statement_of<sub<t, X>>...,
                      statement_of<add<X, t>>...,
                      statement_of<sub<X, t>>...,
                      statement_of<mul<t, X>>...,
                      statement_of<mul<X, t>>...,
                      statement_of<mul<s, X>>...,
                      statement_of<mul<X, s>>...};
  }

  /// Any two ops, sums of products, and the steps that optimizers and solvers take, such as `p - lr * (g +
  /// decay * p)`.
  static constexpr auto all = gather(terms<mul<t, t>, mul<t, s>, mul<s, t>, add<t, t>, sub<t, t>>{},
                                     terms<add<t, mul<s, t>>, sub<t, mul<s, t>>, add<t, t>, sub<t, t>>{});
};

}  // namespace dyn::detail::io
