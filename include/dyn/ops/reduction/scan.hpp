// Cumulative sums and products, and `prod`. Their derivatives stay right where an element is 0.
#pragma once

#include <dyn/ops/pointwise/rounding.hpp>
#include <dyn/ops/reduction/reduce.hpp>
#include <dyn/targets/cpu/scan.hpp>

namespace dyn {

namespace op {

struct cumsum {
  static constexpr std::string_view name = "cumsum";
  DYN_ATTRIBUTES(attributes, (attr::dim, dim));
  static constexpr detail::op_form form{.overload_types = dtypes::widest, .operands = {takes::tensor}};
  static constexpr bool exclusive = false;
  static constexpr int start = 0;
  DYN_INLINE static auto next(auto total, auto x, auto /*x*/) { return total + x; }
};

struct cumprod : cumsum {
  static constexpr std::string_view name = "cumprod";
  static constexpr int start = 1;
  DYN_INLINE static auto next(auto total, auto x, auto /*x*/) { return total * x; }
};

/// `y[0] = 0` and `y[i + 1] = y[i] * a[i] + b[i]`, or the same from the other end. Its derivative is another
/// of its kind, which lets products be differentiated any number of times.
struct linear_scan {
  static constexpr std::string_view name = "linear_scan";
  using attributes = detail::scan_attributes;
  static constexpr detail::op_form form{.types = dtypes::wide_floats,
                                        .operands = {takes::exact, takes::exact},
                                        .fits = &detail::has_equal_shapes};
  static constexpr bool exclusive = true;
  static constexpr int start = 0;
  DYN_INLINE static auto next(auto total, auto a, auto b) { return total * a + b; }
};

/// The product of the elements before each one, or after it.
struct exclusive_cumprod : linear_scan {
  static constexpr std::string_view name = "exclusive_cumprod";
  static constexpr detail::op_form form{.types = dtypes::wide_floats, .operands = {takes::exact}};
  static constexpr int start = 1;
  DYN_INLINE static auto next(auto total, auto x, auto /*x*/) { return total * x; }
};

struct prod : sum {
  static constexpr std::string_view name = "prod";
  static constexpr bool can_underflow = true;
  template <class T>
  using kernels = prod;
  template <class Lane>
  static constexpr Lane identity = 1;
  DYN_INLINE static auto combine(auto a, auto b) { return a * b; }
};

}  // namespace op

namespace detail {

template <class Op, class T, class Result = op::sum::result<T>, class Compute = widened<Result>>
inline constexpr op_info scan_info{.name = Op::name,
                                   .kind = op_kind::external,
                                   .result = dtype_of<Result>,
                                   .attributes = specs_of<typename Op::attributes>,
                                   .promote = {cast_between<Compute, T>()},
                                   .demote = cast_between<Result, Compute>(),
                                   .computed = dtype_of<Compute>,
                                   .run = &scan_kernel<Op, Compute>::run,
                                   .derivative = derivative_for<Op, Compute>()};

template <one_of<op::cumsum, op::cumprod, op::linear_scan, op::exclusive_cumprod> Op, class T>
inline constexpr overload_set overloads<Op, T> = {scan_info<Op, T>};

template <class Op, class X>
using scan_expr = expr<op::sum::result<element_of<X>>, Op, absorbed<X>>;

template <class Op, class X>
scan_expr<Op, X> apply_scan(X&& x, std::int64_t dim, location where) {
  const sym_int attributes[] = {wrap_dim(Op::name, dim, sizes_of(x).size())};
  return apply_op<scan_expr<Op, X>>(scan_info<Op, element_of<X>>, {tensor_operand(std::forward<X>(x))},
                                    attributes, where);
}

/// Applies `linear_scan` or `exclusive_cumprod` to operands of one shape.
template <class Op, class T, class... More>
tensor<T> exclusive_scan(sym_int dim, bool reverse, const tensor<T>& x, const More&... more) {
  const sym_int attributes[] = {dim, reverse};
  return apply_op<tensor<T>>(scan_info<Op, T>, {tensor_operand(x), tensor_operand(more)...}, attributes, {});
}

}  // namespace detail

/// The sum of each element and those before it along `dim`. Integers and bools become int64.
template <detail::tensor_like X>
detail::scan_expr<op::cumsum, X> cumsum(X&& x, detail::one_axis dim,
                                        std::source_location where = std::source_location::current()) {
  return detail::apply_scan<op::cumsum>(std::forward<X>(x), dim, where);
}

/// The product of each element and those before it along `dim`. Integers and bools become int64.
template <detail::tensor_like X>
detail::scan_expr<op::cumprod, X> cumprod(X&& x, detail::one_axis dim,
                                          std::source_location where = std::source_location::current()) {
  return detail::apply_scan<op::cumprod>(std::forward<X>(x), dim, where);
}

/// The product along some axes, or all. Integers and bools become int64.
template <detail::tensor_like X>
detail::reduction_expr<op::prod, X> prod(X&& x, const dims& dim = {}, detail::keep_flag keepdim = false,
                                         std::source_location where = std::source_location::current()) {
  return detail::apply_reduction<op::prod>(std::forward<X>(x), dim, keepdim, where);
}

DYN_OVERRIDABLE(cumsum)
DYN_OVERRIDABLE(cumprod)
DYN_OVERRIDABLE_WITH(prod, dims)

namespace detail {

/// The sum of each element and those after it along `dim`.
template <tensor_like X>
auto reverse_cumsum(X&& x, std::size_t dim) {
  return dyn::flip(dyn::cumsum(dyn::flip(std::forward<X>(x), dim), dim), dim);
}

template <>
struct derivative<op::cumsum> {
  static constexpr unsigned linear_in = reads_operand(0);
  template <class T>
  static void backward(backward_step& step) {
    const std::size_t dim = scan_attributes::of(step.attributes).dim();
    step.give(0, reverse_cumsum(step.grad<T>(), dim));
  }
};

template <>
struct derivative<op::linear_scan> {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_result, reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    const auto given = scan_attributes::of(step.attributes);
    // The gradient of the total that each step leaves.
    const tensor<T> carried =
        exclusive_scan<op::linear_scan>(given.dim(), !given.reverse(), step.operand<T>(0), step.grad<T>());
    if (step.wants(0)) step.give(0, carried * step.result<T>());
    if (step.operand_count() > 1 && step.wants(1)) step.give(1, carried);
  }

  template <class T>
  static void forward(forward_step& step) {
    const auto given = scan_attributes::of(step.attributes);
    tensor<T> added = step.result<T>() * step.tangent<T>(0);
    if (step.operand_count() > 1) added = added + step.tangent<T>(1);
    step.give_tangent(
        exclusive_scan<op::linear_scan>(given.dim(), given.reverse(), step.operand<T>(0), added));
  }
};

template <>
struct derivative<op::exclusive_cumprod> : derivative<op::linear_scan> {};

/// `others` is `whole / x`, found without dividing as the product of what lies before each element and what
/// lies after it. One of those two can be out of range where `whole` is not, and there this divides.
template <class T>
tensor<T> quotient_where_lost(const tensor<T>& others, const tensor<T>& whole, const tensor<T>& x) {
  const auto is_ordinary = [](const tensor<T>& value) -> tensor<bool> {
    return dyn::logical_and(dyn::isfinite(value), value != 0);
  };
  const tensor<bool> lost = dyn::logical_and(!is_ordinary(others), is_ordinary(whole));
  return dyn::where(lost, whole / dyn::where(lost, x, 1), others);
}

template <>
struct derivative<op::cumprod> {
  static constexpr unsigned reads[] = {reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    const std::size_t dim = scan_attributes::of(step.attributes).dim();
    const tensor<T> x = step.operand<T>(0);
    const tensor<T> g = step.grad<T>();
    const tensor<T> later = exclusive_scan<op::linear_scan>(dim, true, x, tensor<T>(g * x));
    const tensor<T> before = exclusive_scan<op::exclusive_cumprod>(dim, false, x);
    const tensor<T> whole = reverse_cumsum(before * x * g, dim);
    step.give(0, quotient_where_lost<T>((g + later) * before, whole, x));
  }

  template <class T>
  static void forward(forward_step& step) {
    const std::size_t dim = scan_attributes::of(step.attributes).dim();
    const tensor<T> x = step.operand<T>(0);
    const tensor<T> own = exclusive_scan<op::exclusive_cumprod>(dim, false, x) * step.tangent<T>(0);
    step.give_tangent(tensor<T>(exclusive_scan<op::linear_scan>(dim, false, x, own) * x) + own);
  }
};

/// The product of the other elements, taken one axis at a time.
template <>
struct derivative<op::prod> {
  static constexpr bool is_reduction = true;
  static constexpr unsigned reads[] = {reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    const dims axes = as_dims(reduced_in(step));
    const tensor<T> x = step.operand<T>(0);
    tensor<T> others = as_tensor(T{1});
    tensor<T> rest = x;
    for (std::int64_t previous = -1; const std::int64_t dim : axes) {
      if (previous >= 0) rest = dyn::prod(rest, previous, true);
      others = exclusive_scan<op::exclusive_cumprod>(dim, false, rest) *
               exclusive_scan<op::exclusive_cumprod>(dim, true, rest) * others;
      previous = dim;
    }
    others = quotient_where_lost<T>(others, dyn::prod(x, axes, true), x);
    step.give(0, others * unreduced(step.grad<T>(), step.attributes));
  }
};

}  // namespace detail
}  // namespace dyn
