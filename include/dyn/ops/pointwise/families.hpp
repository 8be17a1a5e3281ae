// The bases of pointwise ops, which say what types an op takes, computes in and gives.
#pragma once

#include <dyn/ops/op_def.hpp>

// The bases of op definitions have a namespace to themselves. Argument-dependent lookup searches it for every
// call on an expression, and must find none of the library's internal functions.
namespace dyn::detail::families {

/// A pointwise op defines `name` and `apply`, a function of packets. It may override any of these.
struct pointwise {
  /// Its operands follow from `apply`, and the types that it takes from `accepts`.
  static constexpr op_form form{.overload_types = dtypes::boolean | dtypes::indices | dtypes::wide_floats,
                                .mixes = mixed_types::promoted};
  /// Cycles for each packet, roughly. It decides what is worth computing twice, and worth a second thread.
  static constexpr std::uint32_t cost = 1;
  /// A bit for each operand that is a condition: it is cast to bool, and takes no part in promotion.
  static constexpr unsigned conditions = 0;
  /// Whether `apply` takes bools as masks. Otherwise it sees 0 and 1.
  static constexpr bool takes_masks = false;
  /// Whether a scalar keeps the precision of a SIMD lane. If so, 0.1 stays a `float` when it multiplies a
  /// half.
  static constexpr bool wide_scalars = false;
  /// The type that operands of the common type `T` are cast to, and the result's type after that.
  template <class T>
  using computes_in = T;
  template <class T>
  using result = T;
  template <class T>
  static constexpr bool accepts = true;
};

/// An op that does not take bools.
struct numeric : pointwise {
  template <class T>
  static constexpr bool accepts = !std::same_as<T, bool>;
};

/// An op that converts integers to `float`.
struct real : pointwise {
  template <class T>
  using computes_in = float_if_integral<T>;
};

/// An op that takes only floating types.
struct floating_only : pointwise {
  template <class T>
  static constexpr bool accepts = floating<T>;
};

/// An op whose result holds bool.
struct comparison : pointwise {
  template <class T>
  using result = bool;
};

/// An op that casts its operands to bool.
struct logical : pointwise {
  static constexpr bool takes_masks = true;
  template <class T>
  using computes_in = bool;
};

}  // namespace dyn::detail::families
