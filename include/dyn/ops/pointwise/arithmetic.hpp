// The four operations, negation, and the assignments that go with them.
#pragma once

#include <cmath>
#include <dyn/ops/apply.hpp>
#include <optional>

namespace dyn {

namespace op {

struct add : detail::families::pointwise {
  static constexpr std::string_view name = "add";
  static constexpr bool wide_scalars = true;
  DYN_INLINE static auto apply(auto a, auto b) { return a + b; }
  DYN_INLINE static auto apply(auto a, auto b, auto alpha) { return a + b * alpha; }
};

struct sub : detail::families::numeric {
  static constexpr std::string_view name = "sub";
  static constexpr bool wide_scalars = true;
  DYN_INLINE static auto apply(auto a, auto b) { return a - b; }
  DYN_INLINE static auto apply(auto a, auto b, auto alpha) { return a - b * alpha; }
};

struct mul : detail::families::pointwise {
  static constexpr std::string_view name = "mul";
  static constexpr bool wide_scalars = true;
  DYN_INLINE static auto apply(auto a, auto b) { return a * b; }
};

struct div : detail::families::real {
  static constexpr std::string_view name = "div";
  static constexpr bool wide_scalars = true;
  static constexpr std::uint32_t cost = 4;
  DYN_INLINE static auto apply(auto a, auto b) { return a / b; }
};

struct neg : detail::families::numeric {
  static constexpr std::string_view name = "neg";
  DYN_INLINE static auto apply(auto x) { return -x; }
};

}  // namespace op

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
                          std::span<const std::int64_t> /*attributes*/) {
  if (has_zero(divisor.data, divisor, 0)) {
    fail<error>(
        {op.name, ": integer division by zero; replace the zeros with dyn::where, or divide as float"});
  }
}

/// The quotient rounded down or towards zero. An integer divisor of 0 has been reported, or is in a padding
/// lane.
template <class T>
T rounded_quotient(T a, T b, bool down) {
  if constexpr (std::integral<T>) {
    if (b == 0) return 0;
    if (b == -1)
      return static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a));  // the lowest value wraps
    return a / b - (down && a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  } else {
    if (!down || b == 0) return std::trunc(a / b);
    // As in Python: a / b may round up to an integer that the true quotient is short of.
    const T rest = std::fmod(a, b);
    const T quotient = std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
    return quotient == 0 ? std::copysign(T{0}, a / b) : quotient;
  }
}

namespace families {
/// `div` with a rounding mode. Its last operand says whether to round down.
struct rounded_div : numeric {
  static constexpr std::string_view name = op::div::name;
  static constexpr unsigned conditions = 0b100;
  static constexpr bool wide_scalars = true;
  static constexpr std::uint32_t cost = 60;

  template <class T>
  [[gnu::noinline]] static simd::packet<T> apply(simd::packet<T> a, simd::packet<T> b, simd::mask<T> down) {
    for (std::size_t i = 0; i < a.lanes; ++i) a.v[i] = rounded_quotient(a[i], b[i], down[i] != 0);
    return a;
  }
  template <class T>
  static constexpr void amend(op_info& info) {
    if (std::integral<T>) info.check = &check_divisor;
    info.checked = 1;
  }
};
}  // namespace families

/// `x = x op y`, for `+=` and its kin.
template <class Op, class T, class Y>
tensor<T>& update(tensor<T>& x, Y&& y) {
  using result = typename signature<Op, tensor<T>, absorbed<Y>>::result;
  static_assert((floating<T> || !floating<result>) && (!std::same_as<T, bool> || std::same_as<result, bool>),
                "dyn: this update would lose its result's fraction or range in the tensor's element type; "
                "assign the result to a new tensor, or convert with dyn::cast");
  if constexpr (tensor_like<Y>) {
    const extents& sizes = access::data(x).view.sizes;
    if (!broadcasts_to(access::data(y).view.sizes, sizes)) {
      fail<shape_error>({Op::name, ": the shape ", access::data(y).view.sizes, " does not broadcast to ",
                         sizes,
                         ", the shape of the tensor being updated; assign the result to change the shape"});
    }
  }
  if constexpr (std::same_as<result, T>)
    return update_with(x, apply_pointwise<Op, true>({}, x, std::forward<Y>(y)));
  else
    return update_with(x, dyn::cast<T>(apply_pointwise<Op>({}, x, std::forward<Y>(y)), {}));
}

}  // namespace detail

DYN_BINARY_OPERATOR(+, add)
DYN_BINARY_OPERATOR(-, sub)
DYN_BINARY_OPERATOR(*, mul)
DYN_BINARY_OPERATOR(/, div)
DYN_UNARY_FUNCTION(neg)

template <detail::tensor_like X>
detail::pointwise_expr<op::neg, X> operator-(X&& x) {
  return detail::apply_pointwise<op::neg>({}, std::forward<X>(x));
}

/// `a + alpha * b`.
template <class A, class B, detail::scalar_like Alpha>
  requires detail::operands<A, B>
detail::pointwise_expr<op::add, A, B, Alpha&> add(
    A&& a, B&& b, Alpha alpha, std::source_location where = std::source_location::current()) {
  return detail::apply_pointwise<op::add>(where, std::forward<A>(a), std::forward<B>(b), alpha);
}

/// `a - alpha * b`.
template <class A, class B, detail::scalar_like Alpha>
  requires detail::operands<A, B>
detail::pointwise_expr<op::sub, A, B, Alpha&> sub(
    A&& a, B&& b, Alpha alpha, std::source_location where = std::source_location::current()) {
  return detail::apply_pointwise<op::sub>(where, std::forward<A>(a), std::forward<B>(b), alpha);
}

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

template <class A, class B>
  requires detail::operands<A, B>
detail::pointwise_expr<op::div, A, B> div(A&& a, B&& b, std::nullopt_t /*rounding_mode*/,
                                          std::source_location where = std::source_location::current()) {
  return dyn::div(std::forward<A>(a), std::forward<B>(b), where);
}

template <class T>
template <detail::operand_like X>
tensor<T>& tensor<T>::operator+=(X&& x) & {
  return detail::update<op::add>(*this, std::forward<X>(x));
}
template <class T>
template <detail::operand_like X>
tensor<T>& tensor<T>::operator-=(X&& x) & {
  return detail::update<op::sub>(*this, std::forward<X>(x));
}
template <class T>
template <detail::operand_like X>
tensor<T>& tensor<T>::operator*=(X&& x) & {
  return detail::update<op::mul>(*this, std::forward<X>(x));
}
template <class T>
template <detail::operand_like X>
tensor<T>& tensor<T>::operator/=(X&& x) & {
  return detail::update<op::div>(*this, std::forward<X>(x));
}

template <detail::overridden X>
auto operator-(X&& x) {
  return detail::intercept<op::neg>(std::forward<X>(x));
}

DYN_DERIVATIVE(op::mul, g* b, g* a)
DYN_DERIVATIVE(op::neg, -g)

}  // namespace dyn
