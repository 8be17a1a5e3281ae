// Kernels for the commonest runs of arithmetic, which a loaded graph uses in place of those of its
// statements.
#pragma once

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

  /// Of two that are as long, the loader takes the first, so products come before sums.
  template <class... X>
  static constexpr statement around[] = {statement_of<add<add<add<t, t>, t>, t>>,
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

  static constexpr std::span<const statement> all =
      around<mul<t, t>, mul<t, s>, mul<s, t>, add<t, t>, sub<t, t>>;
};

}  // namespace dyn::detail::io
