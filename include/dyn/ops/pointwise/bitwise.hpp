// Ops on the bits of integers. On bools they are the logical ops.
#pragma once

#include <dyn/ops/pointwise/define.hpp>
#include <dyn/ops/pointwise/update.hpp>

namespace dyn {

namespace detail {

namespace families {

struct bitwise : pointwise {
  static constexpr bool takes_masks = true;
  template <class T>
  static constexpr bool accepts = std::integral<T>;
};

struct shift : pointwise {
  template <class T>
  static constexpr bool accepts = std::integral<T> && !std::same_as<T, bool>;

  template <class P, class T = simd::lane_in<P>>
  static constexpr T last_bit(P /*lanes*/) {
    return 8 * sizeof(T) - 1;
  }
  DYN_INLINE static auto in_range(auto count) { return (count & ~last_bit(count)) == 0; }
};

}  // namespace families

/// The operands of `<<` and `>>`. Both must be tensors or numbers, so that `stream << x` never matches.
template <class A, class B>
concept shift_operands =
    operands<A, B> || ((intercepting<A> || intercepting<B>) && (operand_like<A> || intercepting<A>) &&
                       (operand_like<B> || intercepting<B>));

}  // namespace detail

// clang-format off
/// The bits that are set in both.
DYN_BINARY_OP(bitwise_and, bitwise, 1, a & b)
DYN_BINARY_OPERATOR(&, bitwise_and)
/// The bits that are set in either.
DYN_BINARY_OP(bitwise_or, bitwise, 1, a | b)
DYN_BINARY_OPERATOR(|, bitwise_or)
/// The bits that are set in just one.
DYN_BINARY_OP(bitwise_xor, bitwise, 1, a ^ b)
DYN_BINARY_OPERATOR(^, bitwise_xor)
/// Each bit inverted.
DYN_UNARY_OP(bitwise_not, bitwise, 1, ~x)
DYN_UNARY_OPERATOR(~, bitwise_not)
// clang-format on

namespace op {

struct bitwise_left_shift : detail::families::shift {
  static constexpr std::string_view name = "bitwise_left_shift";
  static constexpr std::uint32_t cost = 2;
  DYN_INLINE static auto apply(auto x, auto count) { return (x << (count & last_bit(x))) & in_range(count); }
};
struct bitwise_right_shift : detail::families::shift {
  static constexpr std::string_view name = "bitwise_right_shift";
  static constexpr std::uint32_t cost = 2;
  DYN_INLINE static auto apply(auto x, auto count) {
    return x >> detail::simd::select(in_range(count), count, last_bit(x));
  }
};

}  // namespace op

/// `a << b`. A count that is negative, or not less than the type's width, shifts every bit out.
DYN_BINARY_FUNCTION(bitwise_left_shift)
/// `a >> b`, which keeps the sign. A count that is negative, or not less than the type's width, leaves 0 or
/// -1.
DYN_BINARY_FUNCTION(bitwise_right_shift)

/// `bitwise_left_shift`.
template <class A, class B>
  requires detail::shift_operands<A, B>
auto operator<<(A&& a, B&& b) {
  if constexpr (!detail::operands<A, B>)
    return detail::intercept<op::bitwise_left_shift>(std::forward<A>(a), std::forward<B>(b));
  else
    return detail::apply_pointwise<op::bitwise_left_shift>({}, std::forward<A>(a), std::forward<B>(b));
}
/// `bitwise_right_shift`.
template <class A, class B>
  requires detail::shift_operands<A, B>
auto operator>>(A&& a, B&& b) {
  if constexpr (!detail::operands<A, B>)
    return detail::intercept<op::bitwise_right_shift>(std::forward<A>(a), std::forward<B>(b));
  else
    return detail::apply_pointwise<op::bitwise_right_shift>({}, std::forward<A>(a), std::forward<B>(b));
}

DYN_UPDATE_OPERATOR(&=, bitwise_and)
DYN_UPDATE_OPERATOR(|=, bitwise_or)
DYN_UPDATE_OPERATOR(^=, bitwise_xor)
DYN_UPDATE_OPERATOR(<<=, bitwise_left_shift)
DYN_UPDATE_OPERATOR(>>=, bitwise_right_shift)

}  // namespace dyn
