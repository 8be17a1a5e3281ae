// Ops that make a random yes-or-no choice for each element: bernoulli and dropout. They fuse as pointwise ops
// do.
#pragma once

#include <dyn/ops/random/draw.hpp>
#include <dyn/targets/cpu/dropout.hpp>
#include <dyn/targets/cpu/inspect.hpp>

namespace dyn {

namespace op {

/// Its operands are the seed, the offset and the probability. If that is a scalar, its attributes are its
/// sizes.
struct bernoulli {
  static constexpr std::string_view name = "bernoulli";
  static constexpr detail::op_form form{.operands = {takes::number, takes::number, takes::scalar},
                                        .most_attributes = max_rank};
  static constexpr detail::op_form by_tensor{.operands = {takes::number, takes::number, takes::exact}};
  /// With no argument `p`, the tensor holds the probabilities.
  template <class T, class... Args>
  static constexpr bool allows = detail::floating<T> || (detail::number<std::remove_cvref_t<Args>> || ...);
};

/// Its operands are the seed, the offset, the probability and the input.
struct dropout {
  static constexpr std::string_view name = "dropout";
  static constexpr detail::op_form form{
      .types = dtypes::floats, .operands = {takes::number, takes::number, takes::number, takes::exact}};
};

}  // namespace op

namespace detail {

inline void check_probability(std::string_view op, double p) {
  if (!(p >= 0 && p <= 1)) fail<error>({op, ": the probability ", p, " is not between 0 and 1"});
}

template <class T>
void check_probabilities(const op_info& op, const array_ref& chances, span<const std::int64_t> /*none*/) {
  inspect_elements<T>(chances, [&](T p) { check_probability(op.name, static_cast<widened<T>>(p)); });
}

template <class Chance>
inline constexpr loop_kernel bernoulli_kernel{&simd::run_bernoulli<Chance>, simd::packet<Chance>::lanes, 60,
                                              0b0110, &simd::trace_bernoulli<Chance>};

/// `Chance` is the type of a tensor of probabilities, or void for a scalar.
template <class T, class Chance>
inline constexpr op_info bernoulli_info = [] {
  using lane = widened<named_or<Chance, double>>;
  op_info info = factory_info<T, std::int64_t>(op::bernoulli::name, bernoulli_kernel<lane>, true);
  info.scalar_types[2] = dtype::float64;
  info.demote = cast_between<T, bool>();
  info.computed = dtype::boolean;
  if constexpr (!std::is_void_v<Chance>) {
    info.attributes = {};
    info.infer = nullptr;
    info.promote[2] = cast_between<lane, Chance>();
    info.check = &check_probabilities<Chance>;
    info.checked = 2;
  }
  return info;
}();

template <class T>
inline constexpr overload_set overloads<op::bernoulli, T> = {bernoulli_info<T, void>};
template <floating T>
inline constexpr overload_set overloads<op::bernoulli, T> = {
    bernoulli_info<T, void>, {bernoulli_info<T, T>, op::bernoulli::by_tensor}};

template <class T>
const op_info& dropout_op();

/// The same mask is drawn again, which is cheaper than keeping it.
template <>
struct derivative<op::dropout> {
  static constexpr unsigned reads[] = {0, 0, 0, reads_operand(0) | reads_operand(1) | reads_operand(2)};

  template <class T>
  static void backward(backward_step& step) {
    any_tensor held[3];  // in a composite's definition, the scalars are tensors of rank 0
    const auto setting = [&]<class S>(std::size_t k, S /*type*/) {
      if (step.is_scalar(k)) return scalar_operand(step.scalar<S>(k));
      held[k] = step.operand<S>(k);
      return operand{&access::data(held[k]), {}};
    };
    step.give(3, apply_op<tensor<T>>(dropout_op<T>(),
                                     {setting(0, std::int64_t{}), setting(1, std::int64_t{}),
                                      setting(2, double{}), tensor_operand(step.grad<T>())},
                                     {}, {}));
  }
};

template <class T>
inline constexpr loop_kernel dropout_kernel{
    &simd::run_dropout<T>, simd::packet<widened<T>>::lanes, 30, 0b01110, &simd::trace_dropout<T>, true};

template <class T>
inline constexpr op_info dropout_info{.name = op::dropout::name,
                                      .result = dtype_of<T>,
                                      .scalar_types = {dtype::int64, dtype::int64, dtype::float64},
                                      .kernel = &dropout_kernel<T>,
                                      .takes_position = true,
                                      .derivative = derivative_for<op::dropout, T>()};

template <class T>
inline constexpr overload_set overloads<op::dropout, T> = {dropout_info<T>};

template <class T>
const op_info& dropout_op() {
  return dropout_info<T>;
}

}  // namespace detail

/// 1 with each element's probability, and otherwise 0. The result has no gradient.
template <detail::tensor_like X>
tensor<detail::element_of<X>> bernoulli(X&& probabilities, generator& source = default_generator(),
                                        std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  static_assert(detail::floating<T>,
                "dyn::bernoulli needs a floating tensor of probabilities, or a second argument p");
  detail::operand chances = detail::tensor_operand(std::forward<X>(probabilities));
  chances.past = nullptr;
  return detail::draw_with<T>(detail::bernoulli_info<T, T>, source, {}, where, chances);
}

/// 1 with the probability `p`, and otherwise 0, in the shape and type of `x`.
template <detail::tensor_like X>
tensor<detail::element_of<X>> bernoulli(const X& x, double p, generator& source = default_generator(),
                                        std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  detail::check_probability("bernoulli", p);
  const detail::making_on there(detail::access::data(x).device);
  return detail::draw_with<T>(detail::bernoulli_info<T, void>, source,
                              detail::as_attributes(detail::sizes_of(x)), where, detail::scalar_operand(p));
}

/// Multiplies each element by 0 with the probability `p`, and otherwise by `1 / (1 - p)`. If `p` is 0 or it
/// is not training, it gives `x` and draws nothing.
template <detail::tensor_like X>
tensor<detail::element_of<X>> dropout(X&& x, detail::strict<double> p = 0.5, bool training = true,
                                      generator& source = default_generator(),
                                      std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  static_assert(detail::floating<T>,
                "dyn::dropout needs a floating tensor; convert it with dyn::cast<float>");
  detail::check_probability("dropout", p);
  if (!training || p == 0) return std::forward<X>(x);
  return detail::draw_with<T>(detail::dropout_op<T>(), source, {}, where, detail::scalar_operand(p.value),
                              detail::tensor_operand(std::forward<X>(x)));
}

DYN_OVERRIDABLE(bernoulli)
DYN_OVERRIDABLE(dropout)

}  // namespace dyn
