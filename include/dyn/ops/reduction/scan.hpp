// Running sums and products, and the product. No derivative here divides, so each is right at a zero.
#pragma once

#include <dyn/kernel/scan.hpp>
#include <dyn/ops/reduction/reduce.hpp>

namespace dyn {

namespace op {

struct cumsum {
  static constexpr std::string_view name = "cumsum";
  static constexpr detail::attribute_spec attributes[] = {{"dim", detail::attribute_kind::fixed}};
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
  static constexpr detail::attribute_spec attributes[] = {{"dim", detail::attribute_kind::fixed},
                                                          {"reverse", detail::attribute_kind::fixed}};
  static constexpr bool exclusive = true;
  static constexpr int start = 0;
  DYN_INLINE static auto next(auto total, auto a, auto b) { return total * a + b; }
};

/// The product of the elements before each one, or after it.
struct exclusive_cumprod : linear_scan {
  static constexpr std::string_view name = "exclusive_cumprod";
  static constexpr int start = 1;
  DYN_INLINE static auto next(auto total, auto x, auto /*x*/) { return total * x; }
};

struct prod : sum {
  static constexpr std::string_view name = "prod";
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
                                   .attributes = Op::attributes,
                                   .promote = {cast_between<Compute, T>()},
                                   .demote = cast_between<Result, Compute>(),
                                   .computed = dtype_of<Compute>,
                                   .run = &scan_kernel<Op, Compute>::run,
                                   .derivative = derivative_for<Op, Compute>()};

template <class Op, class X>
using scan_expr = expr<op::sum::result<element_of<X>>, Op, absorbed<X>>;

template <class Op, class X>
scan_expr<Op, X> apply_scan(X&& x, std::int64_t dim, location where) {
  const sym_int attributes[] = {wrap_dim(Op::name, dim, sizes_of(x).size())};
  return apply_op<scan_expr<Op, X>>(scan_info<Op, element_of<X>>, {tensor_operand(std::forward<X>(x))},
                                    attributes, where);
}

/// The operands must have one shape.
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

template <>
struct derivative<op::cumsum> {
  template <class T>
  static void backward(backward_step& step) {
    const std::int64_t dim = step.attributes[0].value();
    step.give(0, dyn::flip(dyn::cumsum(dyn::flip(step.grad<T>(), dim), dim), dim));
  }
};

template <>
struct derivative<op::linear_scan> {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_result, reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    // The gradient of the total that each step leaves.
    const tensor<T> carried = exclusive_scan<op::linear_scan>(step.attributes[0], step.attributes[1] == 0,
                                                              step.operand<T>(0), step.grad<T>());
    if (step.wants(0)) step.give(0, carried * step.result<T>());
    if (step.operand_count() > 1 && step.wants(1)) step.give(1, carried);
  }
};

template <>
struct derivative<op::exclusive_cumprod> : derivative<op::linear_scan> {};

template <>
struct derivative<op::cumprod> {
  static constexpr unsigned reads[] = {reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    const sym_int dim = step.attributes[0];
    const tensor<T> x = step.operand<T>(0);
    const tensor<T> g = step.grad<T>();
    const tensor<T> later = exclusive_scan<op::linear_scan>(dim, true, x, tensor<T>(g * x));
    step.give(0, (g + later) * exclusive_scan<op::exclusive_cumprod>(dim, false, x));
  }
};

/// The product of the other elements, taken one axis at a time.
template <>
struct derivative<op::prod> {
  static constexpr unsigned reads[] = {reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    tensor<T> g = unreduced(step.grad<T>(), step.attributes);
    tensor<T> x = step.operand<T>(0);
    for (std::int64_t previous = -1; const std::int64_t dim : as_dims(step.attributes[0])) {
      if (previous >= 0) x = dyn::prod(x, previous, true);
      g = exclusive_scan<op::exclusive_cumprod>(dim, false, x) *
          exclusive_scan<op::exclusive_cumprod>(dim, true, x) * g;
      previous = dim;
    }
    step.give(0, g);
  }
};

}  // namespace detail
}  // namespace dyn
