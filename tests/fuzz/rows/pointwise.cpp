// The pointwise ops, each as a formula on one element.
#include <algorithm>
#include <numbers>

#include "../../cpu/math_references.hpp"
#include "../writer.hpp"

namespace fuzz {
namespace {

/// How an op's operands and result are typed, and what else its operands must be.
enum traits : unsigned {
  plain = 0,
  to_float = 1,      // integers become float
  to_bool = 2,       // the result is bool
  on_bools = 4,      // the operands become bool
  divides = 8,       // it divides by its second operand
  cancels = 16,      // its error is relative to its operands
  settings = 32,     // the operands after the first are scalars
  first_order = 64,  // it has no second derivative
  constant = 128,    // it has no derivative
  scaled = 256,      // its third operand is a scalar
};

template <int Count, unsigned Traits>
void write_pointwise(writer& w) {
  const unsigned types = w.current->op->types;
  writer::require((Traits & (first_order | constant)) == 0 || w.grad_depth == 0);
  variable x = w.pick(types);
  if ((Traits & constant) != 0 && is_floating(x.holds)) x = w.helper("detach", {x});
  const bool is_mixed = Count > 1 && (Traits & (settings | divides)) == 0 && w.d.one_in(8);
  const type other = is_mixed ? static_cast<type>(w.d.below(type_count)) : x.holds;
  type t = promoted(x.holds, other);
  writer::require((types >> static_cast<unsigned>(t) & 1) != 0);
  if ((Traits & to_float) != 0 && !is_floating(t)) t = type::float32;
  if ((Traits & on_bools) != 0) t = type::boolean;
  std::vector<operand> in{x};
  for (int k = 1; k < Count; ++k) {
    const bool is_scalar =
        (Traits & settings) != 0 || ((Traits & scaled) != 0 && k == 2) || (!is_mixed && w.d.one_in(3));
    if (!is_scalar) {
      variable y = w.partner(other, x.sizes);
      if ((Traits & divides) != 0 && !is_floating(t)) y = w.helper("bitwise_or", {y, {t, 1}});
      in.emplace_back(y);
      continue;
    }
    in.push_back(w.scalar(t));
    if ((Traits & divides) != 0 && in.back().number == 0) in.back().number = 2;
  }
  if (Count == 2 && (Traits & (settings | divides)) == 0 && w.d.one_in(3)) std::swap(in[0], in[1]);
  step s = w.begin((Traits & to_bool) != 0 ? type::boolean : t, in);
  s.computes = t;
  w.add(std::move(s));
}

template <bool Cancels>
array elementwise(const given& g) {
  ints sizes;
  for (const array& each : g.x) sizes = broadcast(sizes, each.sizes);
  std::vector<array> all = g.x;
  for (array& each : all) each = each.expand(sizes);
  array result = all[0];
  for (std::size_t i = 0; i < result.data.size(); ++i) {
    real x[4] = {};
    for (std::size_t k = 0; k < all.size(); ++k) x[k] = all[k].data[i];
    result.data[i] = g.s.op->of_elements(g.t, x);
  }
  if (Cancels && is_floating(g.t))
    result.terms = g.size() < 1e15 && std::ranges::all_of(g.x, &array::is_finite) ? 8 * g.size() : infinity;
  return result;
}

using formula = real (*)(type, const real*);

row with_writer(std::string_view name, unsigned types, void (*write)(writer&), accuracy is, formula f) {
  return {name, write, &elementwise<false>, is, action::op, types, f};
}
template <int Count, unsigned Traits = plain>
row exact(std::string_view name, unsigned types, formula f) {
  return with_writer(name, types, &write_pointwise<Count, Traits>, accuracy::exact, f);
}
template <int Count, unsigned Traits = plain>
row rounded(std::string_view name, unsigned types, formula f) {
  row made = with_writer(name, types, &write_pointwise<Count, Traits>, accuracy::same_bits, f);
  made.reference = &elementwise < (Traits & cancels) != 0 > ;
  return made;
}

real truth(bool holds) { return holds ? 1 : 0; }
integer whole(real x) { return static_cast<integer>(x); }
real greater(real a, real b) { return a > b || std::isnan(a) ? a : b; }
real lesser(real a, real b) { return -greater(-a, -b); }
real logistic(real x) { return 1 / (1 + std::exp(-x)); }
real soft_plus(real x) { return greater(x, 0) + std::log1p(std::exp(-std::abs(x))); }
real bell(real x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi_v<real>); }
real below_bell(real x) { return std::erfc(-x / std::numbers::sqrt2_v<real>) / 2; }
real tanh_gate(real x) { return logistic(4 * bell(0) * (x + 0.044715L * x * x * x)); }
real tanh_gelu_slope(real x) {
  return tanh_gate(x) * (1 + x * tanh_gate(-x) * 4 * bell(0) * (1 + 3 * 0.044715L * x * x));
}

real floored_rest(real a, real b) {
  const real rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
real floored_quotient(type t, real a, real b) {
  if (b == 0 || std::isnan(a / b)) return a / b;
  const real rest = std::fmod(a, b);
  return plus(t, stored(is_floating(t) ? type::float64 : t, std::rint((a - rest) / b)),
              rest != 0 && (rest < 0) != (b < 0) ? -1 : 0);
}

real power(type t, real base, real exponent) {
  if (is_floating(t)) return std::pow(base, exponent);
  if (exponent < 0) return std::abs(base) != 1 ? 0 : whole(exponent) % 2 == 0 ? 1 : base;
  if (exponent == 0) return 1;
  return times(t, power(t, times(t, base, base), std::floor(exponent / 2)),
               whole(exponent) % 2 == 0 ? 1 : base);
}

real shifted(type t, real x, real by, bool left) {
  const real clipped = by < 0 || by > 63 ? 64 : by;
  if (!left) return std::floor(x / std::exp2(clipped));
  return clipped == 64 ? 0 : times(t, x, stored(type::int64, std::exp2(clipped)));
}

/// An op whose last operand is a scalar bool.
template <int Count>
void write_flagged(writer& w) {
  const variable x = w.pick(w.current->op->types);
  std::vector<operand> in{x};
  if (Count == 3 && w.current->op->op() == "round") in.emplace_back(wide(x.holds), w.d.one_in(2) ? 10 : 100);
  if (Count == 3 && in.size() == 1)
    in.emplace_back(x.holds, w.varied.one_in(2) && x.holds != type::uint8 ? -3 : 2);
  in.emplace_back(type::boolean, truth(w.varied.one_in(2)));
  w.emit(x.holds, in);
}

template <std::size_t Condition>
void write_choice(writer& w) {
  const variable x = w.pick(any_type);
  std::vector<operand> in{x, w.d.one_in(3) ? w.scalar(x.holds) : w.partner(x.holds, x.sizes)};
  const variable tested = w.partner(w.some_type(numbers), x.sizes);
  in.insert(in.begin() + Condition, w.helper("gt", {tested, w.scalar(tested.holds)}, {}, type::boolean));
  w.emit(x.holds, in);
}

void write_power(writer& w) {
  const variable x = w.pick(numbers);
  const integer halves = w.varied.between(is_floating(x.holds) ? -2 : 0, 7);
  w.emit(x.holds, {x, {x.holds, stored(x.holds, static_cast<real>(halves) / 2)}});
}

void write_softplus(writer& w) {
  const variable x = w.pick(floating);
  w.emit(x.holds, {x,
                   {x.holds, static_cast<real>(w.varied.between(1, 2))},
                   {x.holds, w.varied.one_in(2) ? 20.0L : 1.0L}});
}

}  // namespace

// NOLINTNEXTLINE(bugprone-macro-parentheses): it makes a lambda
#define FORMULA(value) []([[maybe_unused]] type t, const real* x) -> real { return value; }
#define LIBM(name) rounded<1, to_float>(#name, numbers, FORMULA(std::name(x[0])))

rows pointwise_rows() {
  constexpr auto same_bits = accuracy::same_bits;
  // clang-format off
  return {
    rounded<2>("add", any_type, FORMULA(plus(t, x[0], x[1]))),
    rounded<2>("sub", numbers, FORMULA(plus(t, x[0], times(t, -1, x[1])))),
    rounded<2>("mul", any_type, FORMULA(times(t, x[0], x[1]))),
    rounded<2, to_float>("div", numbers, FORMULA(x[0] / x[1])),
    rounded<3, cancels | scaled>("add scaled", numbers, FORMULA(plus(t, x[0], times(t, x[1], x[2])))),
    rounded<3, cancels | scaled>("sub scaled", numbers, FORMULA(plus(t, x[0], times(t, -1, times(t, x[1], x[2]))))),
    exact<1>("neg", numbers, FORMULA(times(t, -1, x[0]))),
    rounded<1>("square", numbers, FORMULA(times(t, x[0], x[0]))),
    rounded<1, to_float>("reciprocal", numbers, FORMULA(1 / x[0])),
    rounded<3, cancels>("lerp", floating, FORMULA(x[0] + x[2] * (x[1] - x[0]))),
    rounded<2, divides>("floor_divide", numbers, FORMULA(floored_quotient(t, x[0], x[1]))),
    rounded<2, divides>("remainder", numbers, FORMULA(floored_rest(x[0], x[1]))),
    exact<2, divides>("fmod", numbers, FORMULA(std::fmod(x[0], x[1]))),
    with_writer("div rounded", numbers, &write_flagged<3>, same_bits,
                FORMULA(x[2] != 0 ? floored_quotient(t, x[0], x[1])
                                  : std::trunc(is_floating(t) ? stored(wide(t), x[0] / x[1]) : (x[0] - std::fmod(x[0], x[1])) / x[1]))),

    exact<2, to_bool>("eq", any_type, FORMULA(truth(x[0] == x[1]))),
    exact<2, to_bool>("ne", any_type, FORMULA(truth(x[0] != x[1]))),
    exact<2, to_bool>("lt", any_type, FORMULA(truth(x[0] < x[1]))),
    exact<2, to_bool>("le", any_type, FORMULA(truth(x[0] <= x[1]))),
    exact<2, to_bool>("gt", any_type, FORMULA(truth(x[0] > x[1]))),
    exact<2, to_bool>("ge", any_type, FORMULA(truth(x[0] >= x[1]))),
    exact<2, on_bools>("logical_and", any_type, FORMULA(x[0] * x[1])),
    exact<2, on_bools>("logical_or", any_type, FORMULA(greater(x[0], x[1]))),
    exact<2, on_bools>("logical_xor", any_type, FORMULA(truth(x[0] != x[1]))),
    exact<1, on_bools>("logical_not", any_type, FORMULA(1 - x[0])),
    with_writer("where", any_type, &write_choice<0>, accuracy::exact, FORMULA(x[0] != 0 ? x[1] : x[2])),
    with_writer("masked_fill", any_type, &write_choice<1>, accuracy::exact, FORMULA(x[1] != 0 ? x[2] : x[0])),
    exact<2>("minimum", any_type, FORMULA(lesser(x[0], x[1]))),
    exact<2>("maximum", any_type, FORMULA(greater(x[0], x[1]))),
    exact<3>("clamp", numbers, FORMULA(lesser(greater(x[0], x[1]), x[2]))),

    exact<2>("bitwise_and", integral, FORMULA(whole(x[0]) & whole(x[1]))),
    exact<2>("bitwise_or", integral, FORMULA(whole(x[0]) | whole(x[1]))),
    exact<2>("bitwise_xor", integral, FORMULA(whole(x[0]) ^ whole(x[1]))),
    exact<1>("bitwise_not", integral, FORMULA(t == type::boolean ? 1 - x[0] : -1 - x[0])),
    exact<2>("bitwise_left_shift", integers, FORMULA(shifted(t, x[0], x[1], true))),
    exact<2>("bitwise_right_shift", integers, FORMULA(shifted(t, x[0], x[1], false))),

    exact<1>("abs", numbers, FORMULA(std::abs(x[0]))),
    exact<1>("sign", any_type, FORMULA(truth(x[0] > 0) - truth(x[0] < 0))),
    exact<2, to_float>("copysign", numbers, FORMULA(std::copysign(x[0], x[1]))),
    exact<1>("floor", numbers, FORMULA(std::floor(x[0]))),
    exact<1>("ceil", numbers, FORMULA(std::ceil(x[0]))),
    exact<1>("trunc", numbers, FORMULA(std::trunc(x[0]))),
    exact<1>("round", numbers, FORMULA(std::rint(x[0]))),
    with_writer("round decimals", floating, &write_flagged<3>, same_bits,
                FORMULA(x[2] != 0 ? std::rint(stored(wide(t), x[0] * x[1])) / x[1]
                                  : std::rint(stored(wide(t), x[0] / x[1])) * x[1])),
    exact<1, to_bool>("isnan", any_type, FORMULA(truth(std::isnan(x[0])))),
    exact<1, to_bool>("isinf", any_type, FORMULA(truth(std::isinf(x[0])))),
    exact<1, to_bool>("isfinite", any_type, FORMULA(truth(std::isfinite(x[0])))),
    exact<4, settings>("nan_to_num", numbers, FORMULA(std::isfinite(x[0]) ? x[0] : x[0] > 0 ? x[2] : x[0] < 0 ? x[3] : x[1])),

    LIBM(sqrt), LIBM(exp), LIBM(exp2), LIBM(expm1), LIBM(log), LIBM(log2), LIBM(log10), LIBM(log1p), LIBM(sin),
    LIBM(cos), LIBM(tan), LIBM(asin), LIBM(acos), LIBM(atan), LIBM(sinh), LIBM(cosh), LIBM(tanh), LIBM(asinh),
    LIBM(acosh), LIBM(atanh), LIBM(erf), LIBM(erfc),
    rounded<1, to_float>("rsqrt", numbers, FORMULA(1 / std::sqrt(x[0]))),
    with_writer("pow scalar", numbers, &write_power, same_bits,
                FORMULA(std::abs(x[1]) == 0.5L ? std::pow(std::sqrt(x[0]), 2 * x[1]) : power(t, x[0], x[1]))),
    with_writer("pow", numbers, [](writer& w) {
      const variable x = w.pick(numbers);
      w.emit(x.holds, {w.d.one_in(4) ? w.scalar(x.holds) : w.partner(x.holds, x.sizes), x});
    }, same_bits, FORMULA(power(t, x[0], x[1]))),
    rounded<2, to_float | cancels>("logaddexp", numbers, FORMULA(log_sum_exp({x[0], x[1]}))),
    rounded<2, to_float>("atan2", numbers, FORMULA(std::atan2(x[0], x[1]))),
    rounded<2, to_float>("hypot", numbers, FORMULA(std::hypot(x[0], x[1]))),
    rounded<1, to_float>("erfinv", numbers, FORMULA(math_cases::reference::erfinv(x[0]))),
    rounded<1, to_float | cancels | first_order>("lgamma", numbers, FORMULA(std::lgamma(x[0]))),
    rounded<1, to_float | cancels | first_order>("digamma", numbers, FORMULA(math_cases::reference::polygamma<0>(x[0]))),
    rounded<1, to_float | cancels | constant>("trigamma", numbers, FORMULA(math_cases::reference::polygamma<1>(x[0]))),

    exact<1>("relu", numbers, FORMULA(greater(x[0], 0))),
    rounded<2, settings>("leaky_relu", floating, FORMULA(x[0] > 0 ? x[0] : x[0] * x[1])),
    rounded<2, settings>("elu", floating, FORMULA(x[0] > 0 ? x[0] : std::expm1(x[0]) * x[1])),
    exact<3, settings>("hardtanh", numbers, FORMULA(lesser(greater(x[0], x[1]), x[2]))),
    rounded<1, cancels>("hardswish", floating, FORMULA(x[0] * lesser(greater(x[0] + 3, 0), 6) / 6)),
    rounded<1, to_float>("sigmoid", numbers, FORMULA(logistic(x[0]))),
    rounded<1>("logsigmoid", floating, FORMULA(-soft_plus(-x[0]))),
    with_writer("softplus", floating, &write_softplus, same_bits, FORMULA(x[0] * x[1] > x[2] ? x[0] : soft_plus(x[0] * x[1]) / x[1])),
    rounded<1, cancels>("mish", floating, FORMULA(x[0] * std::tanh(soft_plus(x[0])))),
    rounded<1, cancels>("silu", floating, FORMULA(x[0] * logistic(x[0]))),
    rounded<2, cancels>("silu_backward", floating, FORMULA(x[0] * logistic(x[1]) * (1 + x[1] * logistic(-x[1])))),
    rounded<1, cancels>("gelu", floating, FORMULA(x[0] * below_bell(x[0]))),
    {"gelu either", &write_flagged<2>, &elementwise<true>, same_bits, action::op, floating,
     FORMULA(x[0] * (x[1] != 0 ? tanh_gate(x[0]) : below_bell(x[0])))},
    rounded<2, cancels>("gelu_backward", floating, FORMULA(x[0] * (below_bell(x[1]) + x[1] * bell(x[1])))),
    rounded<2, cancels>("gelu_tanh_backward", floating, FORMULA(x[0] * tanh_gelu_slope(x[1]))),
  };
  // clang-format on
}

#undef FORMULA
#undef LIBM

}  // namespace fuzz
