// The norms of vectors, and vectors divided by them.
#pragma once

#include <dyn/core/floats.hpp>
#include <dyn/ops/pointwise/rounding.hpp>
#include <dyn/ops/reduction/softmax.hpp>
#include <dyn/ops/reduction/sum_of_squares.hpp>

namespace dyn {

namespace detail {

/// The `p` of a norm: a number, which may be infinite, or "fro" or `std::nullopt` for 2.
struct norm_order {
  /// The cases of `p`. Each has a formula, and so a graph, of its own.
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

/// `sum(size^p)^(1/p)`, with the reduced axes kept. It divides first by `leader`, the element of `size` with
/// the largest power, so that no power overflows and not all of them vanish.
template <class T>
tensor<T> power_norm(const tensor<T>& size, const tensor<T>& leader, const tensor<T>& p, const dims& axes) {
  const tensor<bool> is_ordinary = dyn::logical_and(leader > 0, leader < top_value<T>());
  // A power between -1 and 1 is nearer to 1 than its base, so it is in range as it is.
  const tensor<T> unit = dyn::where(dyn::logical_and(is_ordinary, dyn::abs(p) >= 1), leader, 1);
  const tensor<T> root = 1 / p;
  return dyn::pow(tensor<T>(dyn::sum(dyn::pow(size / unit, p), axes, true)), root) * unit;
}

}  // namespace detail

namespace op {

/// Its operands are the input and `p`.
struct norm : detail::families::formula {
  static constexpr std::string_view name = "norm";
  DYN_ATTRIBUTES(attributes, (attr::axes, dims), (attr::flag, keepdim),
                 (attr::choice<detail::norm_order::negative>, formula));
  static constexpr detail::op_form form{.types = dtypes::floats,
                                        .overload_types = dtypes::wide_floats,
                                        .operands = {takes::tensor, takes::scalar},
                                        .fits = &detail::reduces_an_axis};
  /// The derivatives of `norm` and `normalize` hold `p` as a tensor.
  static constexpr detail::op_form by_tensor{.operands = {takes::tensor, takes::number}, .fits = form.fits};
  using order = detail::norm_order;

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const order::kind formula = attributes::of(values).formula();
    return formula == order::largest || formula == order::smallest || formula == order::negative
               ? detail::reduced_sizes<false>(op, shapes, values)
               : detail::reduced_sizes<true>(op, shapes, values);
  }

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    const tensor<T> x = in[0];
    const tensor<T> p = in[1];
    const dims axes = detail::as_dims(given.dims());
    const bool keepdim = given.keepdim();
    const auto total = [&](const tensor<T>& terms) -> tensor<T> { return dyn::sum(terms, axes, keepdim); };
    switch (given.formula()) {
      case order::count: return total(dyn::cast<T>(x != 0));
      case order::absolute: return total(dyn::abs(x));
      case order::largest: return dyn::amax(dyn::abs(x), axes, keepdim);
      case order::smallest: return dyn::amin(dyn::abs(x), axes, keepdim);
      case order::euclidean: {
        const detail::squared_elements<T> of(x, given.dims());
        return detail::as_reduced(of.unscaled(dyn::sqrt(of.total())), given);
      }
      default: {
        const tensor<T> size = dyn::abs(x);
        const tensor<T> leader = given.formula() == order::negative ? tensor<T>(dyn::amin(size, axes, true))
                                                                    : detail::peak_of(size, axes);
        return detail::as_reduced(detail::power_norm(size, leader, p, axes), given);
      }
    }
  }

  /// The op with the reduced axes kept, for a definition or a derivative that holds `p` as a tensor.
  template <class T>
  static tensor<T> keeping_axes(const tensor<T>& x, const tensor<T>& p, detail::dim_set axes,
                                order::kind formula) {
    const sym_int values[] = {axes, true, int{formula}};
    return detail::apply_op<tensor<T>>(detail::composite_info<norm, T>,
                                       {detail::tensor_operand(x), detail::tensor_operand(p)}, values, {});
  }
};

/// Its operands are the input, `p` and eps.
struct normalize : detail::families::formula {
  static constexpr std::string_view name = "normalize";
  DYN_ATTRIBUTES(attributes, (attr::axes, dims), (attr::choice<detail::norm_order::negative>, formula));
  static constexpr detail::op_form form{.types = dtypes::floats,
                                        .overload_types = dtypes::wide_floats,
                                        .operands = {takes::tensor, takes::scalar, takes::scalar},
                                        .fits = &detail::reduces_an_axis};
  using order = detail::norm_order;

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const auto given = attributes::of(values);
    const sym_int as_norm[] = {given.dims(), true, int{given.formula()}};
    norm::infer(op, shapes, as_norm);
    return *shapes[0];
  }

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    const tensor<T> x = in[0];
    const tensor<T> p = in[1], eps = in[2];
    const auto over = [](const tensor<T>& vectors, const tensor<T>& length,
                         const tensor<T>& least) -> tensor<T> {
      const tensor<T> divisor = dyn::clamp(length, least);
      return vectors / divisor;
    };
    const order::kind formula = given.formula();
    if (formula != order::absolute && formula != order::euclidean && formula != order::positive)
      return over(x, norm::keeping_axes(x, p, given.dims(), formula), eps);
    // These norms exceed the largest element, so they can overflow unless the elements are scaled.
    detail::squared_elements<T> of(x, given.dims());
    const tensor<T> terms = of.take_terms();
    if (formula != order::euclidean)
      return over(terms, norm::keeping_axes(terms, p, given.dims(), formula), of.scaled(eps));
    // The slope of the root is infinite at 0, where eps takes its place and the gradient must stay finite.
    const tensor<bool> is_zero = of.total() == 0;
    return over(terms, dyn::where(is_zero, 0, dyn::sqrt(dyn::where(is_zero, 1, of.total()))), of.scaled(eps));
  }
};

}  // namespace op

namespace detail {
template <class T>
inline constexpr overload_set overloads<op::norm, T> = {composite_info<op::norm, T>,
                                                        {composite_info<op::norm, T>, op::norm::by_tensor}};
}  // namespace detail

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
/// `norm` of an `any_tensor` or a type with overrides, with the axes in braces.
template <detail::intercepting X, class Order, class... Rest>
auto norm(X&& x, Order&& p, dims&& dim, Rest&&... rest) {
  return detail::intercept<op::norm>(std::forward<X>(x), std::forward<Order>(p), dim,
                                     std::forward<Rest>(rest)...);
}

/// `x` over its norm along `dim`, or over `eps` where that is larger.
template <detail::tensor_like X>
detail::op_expr<op::normalize, X> normalize(X&& x, detail::norm_order p = 2, const dims& dim = 1,
                                            double eps = 1e-12,
                                            std::source_location where = std::source_location::current()) {
  using wide = detail::widened<detail::element_of<X>>;
  const sym_int attributes[] = {detail::reduced_axes("normalize", dim, detail::sizes_of(x).size()),
                                static_cast<int>(p.formula())};
  const detail::operand operands[] = {detail::tensor_operand(std::forward<X>(x)),
                                      detail::scalar_operand(static_cast<wide>(p.p)),
                                      detail::scalar_operand(static_cast<wide>(eps))};
  return detail::apply_composite<op::normalize, X>(operands, attributes, where);
}

DYN_OVERRIDABLE(normalize)
/// `normalize` of an `any_tensor` or a type with overrides, with the axes in braces.
template <detail::intercepting X, class Order, class... Rest>
auto normalize(X&& x, Order&& p, dims&& dim, Rest&&... rest) {
  return detail::intercept<op::normalize>(std::forward<X>(x), std::forward<Order>(p), dim,
                                          std::forward<Rest>(rest)...);
}

/// The gradient is 0 where an element or the norm is 0. Elements that tie for an infinite `p` share the
/// gradient. It computes the norm again, since the result may have been rounded to 16 bits.
template <>
struct detail::derivative<op::norm> {
  static constexpr bool is_reduction = true;
  static constexpr unsigned reads[] = {reads_operand(0) | reads_operand(1)};
  template <class T>
  static void backward(backward_step& step) {
    const dim_set axes = reduced_in(step);
    const norm_order::kind formula = op::norm::attributes::of(step.attributes).formula();
    if (formula == norm_order::count) return;
    const tensor<T> x = step.operand<T>(0);
    const tensor<T> g = unreduced(step.grad<T>(), step.attributes);
    if (formula == norm_order::absolute) return step.give(0, dyn::sign(x) * g);
    if (formula == norm_order::euclidean) {
      squared_elements<T> of(x, axes);
      return step.give(0, of.take_terms() * of.inverse_root() * g);
    }
    const tensor<T> p = step.is_scalar(1) ? as_tensor(step.scalar<T>(1)) : step.operand<T>(1);
    tensor<T> y = op::norm::keeping_axes(x, p, axes, formula);
    tensor<T> size = dyn::abs(x);
    if (formula == norm_order::positive) {
      // The slope is the same at any scale, so a norm that overflows is taken of smaller elements.
      size = size * dyn::where(y == top_value<T>(), T{0x1p-64}, T{1});
      y = op::norm::keeping_axes(size, p, axes, formula);
    }
    if (formula == norm_order::largest || formula == norm_order::smallest)
      return step.give(0, dyn::sign(x) * shared_by_ties<T>(g, dyn::cast<T>(size == y), axes));
    const tensor<bool> flat = dyn::minimum(size, y) == 0;
    const tensor<T> divisor = dyn::where(y == 0, 1, y);
    const tensor<T> ratio = dyn::where(flat, 1, size / divisor);
    const tensor<T> slope = dyn::pow(ratio, tensor<T>(p - 1));
    step.give(0, dyn::sign(x) * dyn::where(flat, 0, slope * g));
  }
};

}  // namespace dyn
