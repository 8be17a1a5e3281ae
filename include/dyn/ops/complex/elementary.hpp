// Roots, powers, logarithms and trigonometric functions of complex tensors. Each is the principal value, and
// the sign of a zero imaginary part picks the side of the cut along the negative axis.
#pragma once

#include <dyn/ops/complex/arithmetic.hpp>
#include <numbers>

namespace dyn::detail {

/// `size * factor`. A zero factor gives zero even if `size` has overflowed, so a real argument gives a real
/// result.
template <class R>
tensor<R> scaled_by(const tensor<R>& size, const tensor<R>& factor) {
  return dyn::where(dyn::logical_and(factor == R{0}, dyn::isinf(size)), R{1}, size) * factor;
}

/// `exp(x)` may overflow where its product with a sine does not. So a large `x` is lowered by `shift`, and
/// the product is then multiplied by `gain`, which is `exp(shift)`.
template <class R>
struct exponent_split {
  static constexpr R most = std::same_as<R, float> ? 88 : 709;
  static constexpr R step = std::same_as<R, float> ? 64 : 512;

  explicit exponent_split(const tensor<R>& x)
      : shift(dyn::where(x > most, step, R{0})), gain(dyn::where(x > most, std::exp(step), R{1})) {}

  tensor<R> shift, gain;
};

template <class R>
complex_of<R> on_complex(rule_for<op::exp> /*op*/, const complex_of<R>& z) {
  const exponent_split<R> split(re(z));
  const tensor<R> size = dyn::exp(re(z) - split.shift);
  return times(paired<R>(size * dyn::cos(im(z)), scaled_by<R>(size, dyn::sin(im(z)))), split.gain);
}

template <one_of<op::log, op::log2, op::log10> Op, class R>
complex_of<R> on_complex(rule_for<Op> /*op*/, const complex_of<R>& z) {
  const tensor<bool> is_halved = is_huge(z);
  const complex_of<R> safe = times(z, tensor<R>(dyn::where(is_halved, R{0.5}, R{1})));
  const complex_of<R> natural = paired<R>(
      dyn::log(dyn::hypot(re(safe), im(safe))) + dyn::where(is_halved, std::numbers::ln2_v<R>, R{0}),
      dyn::atan2(im(z), re(z)));
  if constexpr (std::same_as<Op, op::log>)
    return natural;
  else
    return times(natural, as_part<R>(std::same_as<Op, op::log2> ? std::numbers::log2e_v<R>
                                                                : std::numbers::log10e_v<R>));
}

/// The larger part of the root comes from a sum with no cancellation, and the other from a quotient.
template <class R>
complex_of<R> on_complex(rule_for<op::sqrt> /*op*/, const complex_of<R>& z) {
  const tensor<bool> is_right = re(z) >= R{0};
  // Halving first keeps the sum in range.
  const tensor<R> x = dyn::where(is_right, re(z), -re(z)) * R{0.5}, y = im(z) * R{0.5};
  const tensor<R> larger = dyn::sqrt(x + dyn::hypot(x, y));
  const tensor<R> smaller = y / dyn::where(larger == R{0}, R{1}, larger);
  const tensor<R> side = dyn::copysign(R{1}, im(z));
  return paired<R>(dyn::where(is_right, larger, side * smaller),
                   dyn::where(is_right, smaller, side * larger));
}

template <class R>
complex_of<R> on_complex(rule_for<op::rsqrt> /*op*/, const complex_of<R>& z) {
  return over(as_complex<R>(1), on_complex(rule_for<op::sqrt>{}, z));
}

/// `exp(w * log(z))`, except that 0 to the power 0 is 1, and to a power with a positive real part is 0.
template <class R>
complex_of<R> general_power(const complex_of<R>& z, const complex_of<R>& w) {
  const tensor<bool> at_origin = is_zero(z);
  const tensor<bool> vanishes = dyn::logical_and(at_origin, re(w) > R{0});
  const tensor<bool> is_special = dyn::logical_or(vanishes, dyn::logical_and(at_origin, is_zero(w)));
  const complex_of<R> logarithm = on_complex(rule_for<op::log>{}, chosen(is_special, as_complex<R>(1), z));
  return chosen(vanishes, as_complex<R>(0), on_complex(rule_for<op::exp>{}, times(w, logarithm)));
}

/// `z` to a positive integer power, by repeated squaring.
template <class R>
complex_of<R> whole_power(const complex_of<R>& z, int exponent) {
  if (exponent == 1) return z;
  const complex_of<R> root = whole_power(z, exponent / 2), even = times(root, root);
  return exponent % 2 == 0 ? even : times(even, z);
}

template <real_or_complex A, real_or_complex B>
auto on_complex(rule_for<op::pow> /*op*/, const A& base, const B& exponent) {
  using R = common_part<A, B>;
  const complex_of<R> z = as_complex<R>(base);
  if constexpr (number<B>) {
    // Products are faster than a logarithm, exact on small integers, and have a gradient at 0.
    constexpr double most_by_products = 16;
    const auto given = static_cast<double>(exponent);
    if (given != 0 && std::abs(given) <= most_by_products && given == std::trunc(given))
      return whole_power(given > 0 ? z : over(as_complex<R>(1), z), static_cast<int>(std::abs(given)));
  }
  return general_power(z, as_complex<R>(exponent));
}

/// `sinh(x + iy)` or `cosh(x + iy)`.
template <class Op, class R>
complex_of<R> hyperbolic(const tensor<R>& x, const tensor<R>& y) {
  const exponent_split<R> split(dyn::abs(x));
  const tensor<R> lowered = dyn::where(x < R{0}, x + split.shift, x - split.shift);
  const tensor<R> odd = dyn::sinh(lowered), even = dyn::cosh(lowered);
  constexpr bool is_sinh = std::same_as<Op, op::sinh>;
  return times(
      paired<R>((is_sinh ? odd : even) * dyn::cos(y), scaled_by<R>(is_sinh ? even : odd, dyn::sin(y))),
      split.gain);
}

/// `tanh(x + iy)`. Its denominator is a sum of squares, so nothing cancels near a pole.
template <class R>
complex_of<R> hyperbolic_ratio(const tensor<R>& x, const tensor<R>& y) {
  constexpr R limit = std::same_as<R, float> ? 44 : 354;  // past this the square of sinh overflows
  const tensor<R> bounded = dyn::clamp(x, -limit, limit);
  const tensor<R> odd = dyn::sinh(bounded), cosine = dyn::cos(y);
  const tensor<R> below = odd * odd + cosine * cosine;
  return paired<R>(odd * dyn::cosh(bounded) / below, dyn::sin(y) * cosine / below);
}

template <one_of<op::sinh, op::cosh> Op, class R>
complex_of<R> on_complex(rule_for<Op> /*op*/, const complex_of<R>& z) {
  return hyperbolic<Op>(re(z), im(z));
}

template <class R>
complex_of<R> on_complex(rule_for<op::tanh> /*op*/, const complex_of<R>& z) {
  return hyperbolic_ratio(re(z), im(z));
}

/// Exchanging the parts of both the argument and the result turns sinh into sin, and tanh into tan.
template <class R>
complex_of<R> exchanged(const complex_of<R>& z) {
  return paired<R>(im(z), re(z));
}

template <class R>
complex_of<R> on_complex(rule_for<op::sin> /*op*/, const complex_of<R>& z) {
  return exchanged(hyperbolic<op::sinh>(im(z), re(z)));
}

template <class R>
complex_of<R> on_complex(rule_for<op::cos> /*op*/, const complex_of<R>& z) {
  return hyperbolic<op::cosh, R>(-im(z), re(z));
}

template <class R>
complex_of<R> on_complex(rule_for<op::tan> /*op*/, const complex_of<R>& z) {
  return exchanged(hyperbolic_ratio(im(z), re(z)));
}

}  // namespace dyn::detail
