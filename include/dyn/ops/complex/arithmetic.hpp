// Arithmetic, comparisons and `where` on complex operands.
#pragma once

#include <dyn/ops/complex/operands.hpp>
#include <dyn/ops/pointwise/list.hpp>

namespace dyn {
namespace detail {

template <class R>
complex_of<R> times(const complex_of<R>& z, const complex_of<R>& w) {
  return paired<R>(re(z) * re(w) - im(z) * im(w), re(z) * im(w) + im(z) * re(w));
}
template <class R>
complex_of<R> times(const complex_of<R>& z, const tensor<R>& x) {
  return paired<R>(re(z) * x, im(z) * x);
}

/// Whether the magnitude of `z`, or a sum of its parts, could overflow.
template <class R>
tensor<bool> is_huge(const complex_of<R>& z) {
  return dyn::maximum(dyn::abs(re(z)), dyn::abs(im(z))) > std::numeric_limits<R>::max() / 2;
}

/// `z / w` by Smith's method: the larger part of the divisor is factored out, so that nothing is squared but
/// a ratio of at most 1. Dividing by zero gives infinities, and dividing by an infinity gives zero.
template <class R>
complex_of<R> over(const complex_of<R>& z, const complex_of<R>& w) {
  const tensor<bool> is_wide = dyn::abs(re(w)) >= dyn::abs(im(w));
  const tensor<R> larger = dyn::where(is_wide, re(w), im(w)), smaller = dyn::where(is_wide, im(w), re(w));
  const tensor<R> divisor = dyn::where(larger == R{0}, R{1}, larger);
  const tensor<R> ratio = smaller / divisor;
  const tensor<R> gain = dyn::where(is_huge(z), R{2}, R{1});
  const tensor<R> share = dyn::reciprocal((ratio * ratio + R{1}) * gain), rest = ratio * share;
  // 1 / w is (u - iv) / larger * gain.
  const tensor<R> u = dyn::where(is_wide, share, rest), v = dyn::where(is_wide, rest, share);
  return times(paired<R>((re(z) * u + im(z) * v) / larger, (im(z) * u - re(z) * v) / larger), gain);
}

template <one_of<op::add, op::sub> Op, real_or_complex A, real_or_complex B>
auto on_complex(rule_for<Op> /*op*/, const A& a, const B& b) {
  using R = common_part<A, B>;
  const auto combined = [](const tensor<R>& x, const tensor<R>& y) -> tensor<R> {
    return apply_pointwise<Op>({}, x, y);
  };
  const complex_of<R> z = as_complex<R>(a), w = as_complex<R>(b);
  if constexpr (!complex_operand<B>)
    return paired<R>(combined(re(z), re(w)), im(z));
  else
    return paired<R>(combined(re(z), re(w)), combined(im(z), im(w)));
}

template <one_of<op::add, op::sub> Op, real_or_complex A, real_or_complex B, class Alpha>
  requires scalar_like<Alpha> || complex_element<Alpha>
auto on_complex(rule_for<Op> op, const A& a, const B& b, const Alpha& alpha) {
  using R = common_part<A, B>;
  return on_complex(op, a, times(as_complex<R>(b), promoted<R>(alpha)));
}

template <real_or_complex A, real_or_complex B>
auto on_complex(rule_for<op::mul> /*op*/, const A& a, const B& b) {
  using R = common_part<A, B>;
  if constexpr (complex_operand<A>)
    return times(as_complex<R>(a), promoted<R>(b));
  else
    return times(as_complex<R>(b), as_part<R>(a));
}

template <real_or_complex A, real_or_complex B>
auto on_complex(rule_for<op::div> /*op*/, const A& a, const B& b) {
  using R = common_part<A, B>;
  const complex_of<R> z = as_complex<R>(a);
  const auto divisor = promoted<R>(b);
  if constexpr (complex_operand<B>)
    return over(z, divisor);
  else
    return paired<R>(re(z) / divisor, im(z) / divisor);
}

template <class R>
complex_of<R> on_complex(rule_for<op::neg> /*op*/, const complex_of<R>& z) {
  return paired<R>(-re(z), -im(z));
}

template <class R>
complex_of<R> on_complex(rule_for<op::square> /*op*/, const complex_of<R>& z) {
  return times(z, z);
}

template <class R>
complex_of<R> on_complex(rule_for<op::reciprocal> /*op*/, const complex_of<R>& z) {
  return over(as_complex<R>(1), z);
}

template <class R>
tensor<bool> is_zero(const complex_of<R>& z) {
  return dyn::logical_and(re(z) == R{0}, im(z) == R{0});
}

/// The gradient at 0 is 0, as in PyTorch. That of `hypot` is NaN there, so `hypot` is evaluated at 1 instead.
template <class R>
tensor<R> on_complex(rule_for<op::abs> /*op*/, const complex_of<R>& z) {
  const tensor<bool> at_origin = is_zero(z);
  return dyn::where(at_origin, R{0}, dyn::hypot(dyn::where(at_origin, R{1}, re(z)), im(z)));
}

template <one_of<op::eq, op::ne> Op, real_or_complex A, real_or_complex B>
tensor<bool> on_complex(rule_for<Op> /*op*/, const A& a, const B& b) {
  using R = common_part<A, B>;
  const complex_of<R> z = as_complex<R>(a), w = as_complex<R>(b);
  if constexpr (std::same_as<Op, op::eq>)
    return dyn::logical_and(re(z) == re(w), im(z) == im(w));
  else
    return dyn::logical_or(re(z) != re(w), im(z) != im(w));
}

template <one_of<op::isnan, op::isinf, op::isfinite> Op, class R>
tensor<bool> on_complex(rule_for<Op> /*op*/, const complex_of<R>& z) {
  using both = std::conditional_t<std::same_as<Op, op::isfinite>, op::logical_and, op::logical_or>;
  return apply_pointwise<both>({}, apply_pointwise<Op>({}, re(z)), apply_pointwise<Op>({}, im(z)));
}

template <class R>
complex_of<R> chosen(const tensor<bool>& condition, const complex_of<R>& z, const complex_of<R>& w) {
  return paired<R>(dyn::where(condition, re(z), re(w)), dyn::where(condition, im(z), im(w)));
}

template <tensor_of<bool> Condition, real_or_complex A, real_or_complex B>
auto on_complex(rule_for<op::where> /*op*/, const Condition& condition, const A& a, const B& b) {
  using R = common_part<A, B>;
  return chosen<R>(condition, as_complex<R>(a), as_complex<R>(b));
}

template <class R, tensor_of<bool> Mask, real_or_complex Value>
complex_of<R> on_complex(rule_for<op::masked_fill> /*op*/, const complex_of<R>& z, const Mask& mask,
                         const Value& value) {
  return chosen<R>(mask, as_complex<R>(value), z);
}

template <class A, class B>
concept complex_matrix_product = (complex_tensor<A> || complex_tensor<B>) && matrix_product_in_eigen<A, B>;

}  // namespace detail

/// Refuses a `*` that Eigen would take as a matrix product.
template <class A, class B>
  requires detail::intercepted<A, B> && detail::complex_matrix_product<A, B>
auto operator*(A&& a, B&& b) {
  static_assert(!detail::matrix_product_in_eigen<A, B>, "dyn: " DYN_MATRIX_PRODUCT_ADVICE);
  return dyn::mul(a, b);
}

}  // namespace dyn
