// Variance, standard deviation and vector norms.
#pragma once

#include <dyn/core/floats.hpp>
#include <dyn/ops/pointwise/math.hpp>
#include <dyn/ops/pointwise/rounding.hpp>
#include <dyn/ops/reduction/reduce.hpp>

namespace dyn {

namespace detail {

/// What a variance divides by. `Correction` is a scalar or a tensor.
template <class T, class Correction>
tensor<T> degrees_of_freedom(const extents& sizes, sym_int axes, const Correction& correction) {
  const tensor<T> surplus = folded_count<T>(sizes, axes) - correction;
  return dyn::relu(surplus);
}

/// Two passes, because the one-pass formula cancels when the mean is large. The second also takes off what
/// the mean's rounding added, so that equal elements give 0 (Chan, Golub and LeVeque's corrected algorithm).
template <class T>
tensor<widened<T>> variance_of(std::span<const any_tensor> in, attribute_values values) {
  using wide = widened<T>;
  const tensor<wide> x = widen<T>(in[0]);
  const dims axes = as_dims(values[0]);
  const tensor<wide> centred = x - dyn::mean(x, axes, true);
  const tensor<wide> squares = dyn::sum(centred * centred, axes, values[1] != 0);
  const tensor<wide> drift = dyn::sum(centred, axes, values[1] != 0);
  const tensor<wide> excess = drift * (drift / folded_count<wide>(sizes_of(x), values[0]));
  // Where the squares have overflowed, the excess may have too.
  const tensor<wide> corrected = squares - dyn::nan_to_num(excess);
  return dyn::relu(corrected) / degrees_of_freedom<wide>(sizes_of(x), values[0], in[1].as<wide>());
}

/// The gradient of a variance's operand, given twice the gradient of the variance.
template <class T>
void give_deviations(backward_step& step, const tensor<T>& twice) {
  const tensor<T> x = step.operand<T>(0);
  const tensor<T> freedom = degrees_of_freedom<T>(sizes_of(x), step.attributes[0], step.scalar<T>(1));
  const tensor<T> share = unreduced<T>(twice / freedom, step.attributes);
  step.give(0, (x - dyn::mean(x, as_dims(step.attributes[0]), true)) * share);
}

/// The `p` of a norm: a number, which may be infinite, or "fro" or `std::nullopt` for 2.
struct norm_order {
  /// Each has a formula, and so a graph, of its own.
  enum kind : std::uint8_t { count, absolute, euclidean, largest, smallest, positive, negative };
  double p = 2;

  // NOLINTBEGIN(google-explicit-constructor)
  norm_order(std::nullopt_t /*fro*/) {}
  template <number N>
    requires(!std::same_as<N, bool>)
  norm_order(N order) : p(static_cast<double>(order)) {}
  DYN_REFUSE_FLAG(norm_order);
  template <std::convertible_to<std::string_view> Name>
  norm_order(const Name& order) {
    if (std::string_view(order) != "fro")
      fail<error>({"norm: there is no order \"", std::string_view(order),
                   "\"; use \"fro\" or a number. The nuclear norm is the sum of the singular values"});
  }
  // NOLINTEND(google-explicit-constructor)

  kind formula() const {
    if (is_infinite(p)) return p > 0 ? largest : smallest;
    return p == 0 ? count : p == 1 ? absolute : p == 2 ? euclidean : p < 0 ? negative : positive;
  }
};

}  // namespace detail

namespace op {

struct var {
  static constexpr std::string_view name = "var";
  static constexpr detail::span<const detail::attribute_spec> attributes = detail::reduction_attributes;
  static constexpr auto infer = &detail::reduced_sizes<true>;

  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    return detail::narrow<T>(detail::variance_of<T>(in, values));
  }
};

struct std_dev : var {
  static constexpr std::string_view name = "std_dev";

  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    return detail::narrow<T>(dyn::sqrt(detail::variance_of<T>(in, values)));
  }
};

/// Its operands are the input and `p`.
struct norm {
  static constexpr std::string_view name = "norm";
  static constexpr detail::attribute_spec attributes[] = {{"dims", detail::attribute_kind::axes},
                                                          {"keepdim", detail::attribute_kind::fixed},
                                                          {"formula", detail::attribute_kind::fixed}};
  using order = detail::norm_order;

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const std::int64_t formula = values[2].value();
    return formula == order::largest || formula == order::smallest || formula == order::negative
               ? detail::reduced_sizes<false>(op, shapes, values)
               : detail::reduced_sizes<true>(op, shapes, values);
  }

  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    using wide = detail::widened<T>;
    const tensor<wide> x = detail::widen<T>(in[0]);
    const tensor<wide> p = in[1].as<wide>();
    const dims axes = detail::as_dims(values[0]);
    const bool keepdim = values[1] != 0;
    const auto total = [&](const tensor<wide>& terms) -> tensor<wide> {
      return dyn::sum(terms, axes, keepdim);
    };
    switch (values[2].value()) {
      case order::count: return detail::narrow<T>(total(dyn::cast<wide>(x != 0)));
      case order::absolute: return detail::narrow<T>(total(dyn::abs(x)));
      case order::euclidean: return detail::narrow<T>(dyn::sqrt(total(x * x)));
      case order::largest: return detail::narrow<T>(dyn::amax(dyn::abs(x), axes, keepdim));
      case order::smallest: return detail::narrow<T>(dyn::amin(dyn::abs(x), axes, keepdim));
      default: {
        const tensor<wide> size = dyn::abs(x);
        const tensor<wide> root = 1 / p;
        return detail::narrow<T>(dyn::pow(total(dyn::pow(size, p)), root));
      }
    }
  }
};

}  // namespace op

#define DYN_SPREAD(name)                                                                                  \
  template <detail::tensor_like X>                                                                        \
  detail::op_expr<op::name, X> name(X&& x, const dims& dim = {}, double correction = 1,                   \
                                    bool keepdim = false,                                                 \
                                    std::source_location where = std::source_location::current()) {       \
    const sym_int attributes[] = {detail::reduced_axes(#name, dim, detail::sizes_of(x).size()), keepdim}; \
    const detail::operand operands[] = {                                                                  \
        detail::tensor_operand(std::forward<X>(x)),                                                       \
        detail::scalar_operand(static_cast<detail::widened<detail::element_of<X>>>(correction))};         \
    return detail::apply_composite<op::name, X>(operands, attributes, where);                             \
  }                                                                                                       \
  DYN_OVERRIDABLE_WITH(name, dims)

/// `var(x, dim = all, correction = 1, keepdim = false)` is the sum of squared deviations, over the count less
/// `correction`. `std_dev` is its square root, PyTorch's `std`.
DYN_SPREAD(var)
DYN_SPREAD(std_dev)

#undef DYN_SPREAD

/// `sum(abs(x)^p)^(1/p)`. A `p` of 0 counts the elements that are not zero, and an infinite one picks the
/// largest or the smallest magnitude.
template <detail::tensor_like X>
detail::op_expr<op::norm, X> norm(X&& x, detail::norm_order p = 2, const dims& dim = {},
                                  detail::keep_flag keepdim = false,
                                  std::source_location where = std::source_location::current()) {
  const sym_int attributes[] = {detail::reduced_axes("norm", dim, detail::sizes_of(x).size()), keepdim.value,
                                static_cast<int>(p.formula())};
  const detail::operand operands[] = {
      detail::tensor_operand(std::forward<X>(x)),
      detail::scalar_operand(static_cast<detail::widened<detail::element_of<X>>>(p.p))};
  return detail::apply_composite<op::norm, X>(operands, attributes, where);
}

DYN_OVERRIDABLE(norm)
/// Its axes can be braces, which have no type to deduce.
template <detail::overridden X, class Order, class... Rest>
auto norm(X&& x, Order&& p, dims&& dim, Rest&&... rest) {
  return detail::intercept<op::norm>(std::forward<X>(x), std::forward<Order>(p), dim,
                                     std::forward<Rest>(rest)...);
}

/// `x` over its norm along `dim`, or over `eps` where that is larger. A graph holds it as those three ops.
template <detail::tensor_like X>
tensor<detail::element_of<X>> normalize(const X& x, detail::norm_order p = 2, const dims& dim = 1,
                                        double eps = 1e-12,
                                        std::source_location where = std::source_location::current()) {
  return dyn::div(x, dyn::clamp(dyn::norm(x, p, dim, true, where), eps, std::nullopt, where), where);
}

template <>
struct detail::derivative<op::var> {
  static constexpr unsigned reads[] = {reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    give_deviations<T>(step, step.grad<T>() * 2);
  }
};

/// Elements that are all equal get zero.
template <>
struct detail::derivative<op::std_dev> {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_result};
  template <class T>
  static void backward(backward_step& step) {
    const tensor<T> y = step.result<T>();
    const tensor<T> divisor = dyn::where(y == 0, 1, y);
    const tensor<T> twice = step.grad<T>() / divisor;
    give_deviations<T>(step, dyn::where(y == 0, 0, twice));
  }
};

/// Zero at an element or a norm of zero. Elements that tie for an infinite `p` share the gradient.
template <>
struct detail::derivative<op::norm> {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_result};
  template <class T>
  static void backward(backward_step& step) {
    const std::int64_t formula = step.attributes[2].value();
    if (formula == norm_order::count) return;
    const tensor<T> x = step.operand<T>(0);
    const tensor<T> y = unreduced(step.result<T>(), step.attributes);
    const tensor<T> divisor = dyn::where(y == 0, 1, y);
    tensor<T> g = unreduced(step.grad<T>(), step.attributes);
    if (formula == norm_order::euclidean) return step.give(0, x * tensor<T>(g / divisor));
    const tensor<T> size = dyn::abs(x);
    if (formula == norm_order::largest || formula == norm_order::smallest) {
      g = shared_by_ties<T>(g, dyn::cast<T>(size == y), step.attributes[0]);
    } else if (formula != norm_order::absolute) {
      const tensor<bool> flat = dyn::minimum(size, y) == 0;
      const tensor<T> ratio = dyn::where(flat, 1, size / divisor);
      const tensor<T> slope = dyn::pow(ratio, step.scalar<T>(1) - 1);
      g = dyn::where(flat, 0, slope * g);
    }
    step.give(0, dyn::sign(x) * g);
  }
};

}  // namespace dyn
