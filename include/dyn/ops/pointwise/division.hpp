// Quotients that are rounded to integers, and their remainders. Integer division by zero is an error.
#pragma once

#include <dyn/math/rounding.hpp>
#include <dyn/ops/pointwise/arithmetic.hpp>
#include <optional>

namespace dyn {

namespace detail {

inline bool has_zero(const std::byte* first, const array_ref& array, std::size_t dim) {
  const std::size_t item_size = element_size(array.type);
  constexpr std::byte zero[8]{};
  if (dim == array.sizes.size()) return std::memcmp(first, zero, item_size) == 0;
  const std::int64_t count =
      array.strides[dim] == 0 ? std::min<std::int64_t>(array.sizes[dim], 1) : array.sizes[dim];
  for (std::int64_t i = 0; i < count; ++i) {
    if (has_zero(first + i * array.strides[dim] * static_cast<std::int64_t>(item_size), array, dim + 1))
      return true;
  }
  return false;
}

inline void check_divisor(const op_info& op, const array_ref& divisor,
                          span<const std::int64_t> /*attributes*/) {
  if (has_zero(divisor.data, divisor, 0)) {
    fail<error>(
        {op.name, ": integer division by zero; replace the zeros with dyn::where, or divide as float"});
  }
}

namespace families {
/// Its second operand is a divisor.
struct division : numeric {
  static constexpr std::uint32_t cost = 20;
  template <class T>
  static constexpr void amend(op_info& info) {
    if (std::integral<T>) info.check = &check_divisor;
    info.checked = 1;
  }
};

/// `div` with a rounding mode. Its last operand says whether to round down.
struct rounded_div : division {
  static constexpr std::string_view name = op::div::name;
  static constexpr unsigned conditions = 0b100;
  static constexpr bool wide_scalars = true;
  DYN_INLINE static auto apply(auto a, auto b, auto down) {
    return simd::if_uniform(down, DYN_BRANCH(simd::floor_divide(a, b)), DYN_BRANCH(simd::trunc_divide(a, b)));
  }
};
}  // namespace families

template <class T>
inline constexpr overload_set overloads<op::div, T> = {with_scalar<op::div, T, 0b10>(),
                                                       pointwise_overload<families::rounded_div, T, 0b100>(),
                                                       pointwise_overload<op::div, T>()};

}  // namespace detail

namespace op {

struct floor_divide : detail::families::division {
  static constexpr std::string_view name = "floor_divide";
  static constexpr bool wide_scalars = true;
  DYN_INLINE static auto apply(auto a, auto b) { return detail::simd::floor_divide(a, b); }
};
struct remainder : detail::families::division {
  static constexpr std::string_view name = "remainder";
  DYN_INLINE static auto apply(auto a, auto b) { return detail::simd::remainder(a, b); }
};
struct fmod : detail::families::division {
  static constexpr std::string_view name = "fmod";
  DYN_INLINE static auto apply(auto a, auto b) { return detail::simd::fmod(a, b); }
};

}  // namespace op

/// The quotient rounded down.
DYN_BINARY_FUNCTION(floor_divide)
/// What `floor_divide` leaves. It has the divisor's sign, as in Python and unlike `%` on C++ integers.
DYN_BINARY_FUNCTION(remainder)
DYN_BINARY_OPERATOR(%, remainder)
DYN_UPDATE_OPERATOR(%=, remainder)
/// The remainder that has the dividend's sign.
DYN_BINARY_FUNCTION(fmod)

/// The quotient rounded by "floor" or "trunc". Integers stay integers, and a divisor of 0 is an error for
/// them.
template <class A, class B>
  requires detail::operands<A, B>
detail::pointwise_expr<detail::families::rounded_div, A, B, bool> div(
    A&& a, B&& b, std::string_view rounding_mode,
    std::source_location where = std::source_location::current()) {
  if (rounding_mode != "floor" && rounding_mode != "trunc") {
    detail::fail<error>(
        {"div: there is no rounding mode \"", rounding_mode, "\"; use \"floor\", \"trunc\" or std::nullopt"});
  }
  return detail::apply_pointwise<detail::families::rounded_div>(where, std::forward<A>(a), std::forward<B>(b),
                                                                rounding_mode == "floor");
}

/// `a / b`, not rounded.
template <class A, class B>
  requires detail::operands<A, B>
detail::pointwise_expr<op::div, A, B> div(A&& a, B&& b, std::nullopt_t /*rounding_mode*/,
                                          std::source_location where = std::source_location::current()) {
  return dyn::div(std::forward<A>(a), std::forward<B>(b), where);
}

// clang-format off
DYN_DERIVATIVE(detail::families::rounded_div, {})
DYN_DERIVATIVE(op::floor_divide, {})
DYN_DERIVATIVE(op::remainder, g, -g * floor_divide(a, b))
// The quotient comes from the remainder, since a / b itself may round up to the next integer.
DYN_DERIVATIVE(op::fmod, g, -g * round((a - y) / b))
// clang-format on

}  // namespace dyn
