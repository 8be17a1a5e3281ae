// Choosing between lanes, spelled as on tensors.
//
// Any operand but one may be a scalar. A NaN is never dropped.
#pragma once

#include <dyn/math/blocks.hpp>
#include <type_traits>
#include <utility>

namespace dyn::detail::simd {

/// The packet type among these operands.
template <class A, class B>
using packet_among = decltype(std::declval<A>() + std::declval<B>());

/// `select` for floating lanes, where both choices may be scalars.
template <class Mask, class A, class B, std::signed_integral I = lane_in<Mask>>
DYN_INLINE auto where(Mask condition, A a, B b) {
  using result = packet_of<Mask, std::conditional_t<sizeof(I) == 4, float, double>>;
  return select(condition, result(a), result(b));
}

template <class A, class B>
DYN_INLINE packet_among<A, B> maximum(A first, B second) {
  const packet_among<A, B> a(first), b(second);
  return select(a != a, a, max_or_second(a, b));  // NOLINT(misc-redundant-expression)
}

template <class A, class B>
DYN_INLINE packet_among<A, B> minimum(A first, B second) {
  const packet_among<A, B> a(first), b(second);
  return select(a != a, a, min_or_second(a, b));  // NOLINT(misc-redundant-expression)
}

/// With the bounds first, their tests for NaN leave the loop when they are scalars.
template <class P>
DYN_INLINE P clamp(P x, like<P> low, like<P> high) {
  return minimum(high, maximum(low, x));
}

}  // namespace dyn::detail::simd
