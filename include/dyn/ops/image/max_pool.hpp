// Max pooling, and the two ops that carry gradients through it in either direction.
#pragma once

#include <dyn/ops/image/arguments.hpp>
#include <dyn/targets/cpu/image/max_pool.hpp>

namespace dyn {

namespace detail {

/// The number of windows along an axis. With `ceil_mode` the last may hang over the end, but it must not
/// start in the padding.
inline sym_int pooled_size(std::string_view op, const extents& sizes, std::size_t dim,
                           const window_axis& axis, bool ceil_mode) {
  if (axis.padding > axis.taps / 2) {
    fail<shape_error>({op, ": a padding of ", axis.padding, " is more than half of the kernel size ",
                       axis.taps, "; use less"});
  }
  const sym_int room = sizes[dim] + (2 * axis.padding - axis.reach() + (ceil_mode ? axis.stride - 1 : 0));
  if (room < 0) {
    fail<shape_error>({op, ": a window that spans ", axis.reach(), " does not fit axis ", dim, " of ", sizes,
                       " with a padding of ", axis.padding, "; use a smaller kernel or a larger input"});
  }
  return (ceil_mode ? min_of(room, sizes[dim] + (axis.padding - 1)) : room) / axis.stride + 1;
}

namespace families {
struct max_pooling {
  using attributes = max_pool_attributes;

  static extents infer(const op_info& op, operand_shapes shapes, attribute_values values) {
    check_images(op.name, *shapes[0], 2);
    extents sizes = *shapes[0];
    for (std::size_t k = 0; k < 2; ++k) {
      const std::size_t dim = sizes.size() - 2 + k;
      if (hint(sizes[dim]) > max_window)  // a position must fit a lane
        fail<shape_error>({op.name, ": axis ", dim, " of ", *shapes[0], " is longer than ", max_window});
      const auto given = attributes::of(values);
      sizes[dim] = pooled_size(op.name, *shapes[0], dim, pooling_window(given, k), given.ceil_mode());
    }
    return sizes;
  }
};
}  // namespace families
}  // namespace detail

namespace op {

struct max_pool2d : detail::families::max_pooling {
  static constexpr std::string_view name = "max_pool2d";
  static constexpr detail::op_form form{.types = dtypes::numbers,
                                        .overload_types = dtypes::indices | dtypes::wide_floats,
                                        .operands = {takes::tensor}};
  static constexpr detail::pool_result result = detail::pool_result::value;
};

/// Computes only the indices. The function of this name gets the values from a `max_pool2d`.
struct max_pool2d_with_indices : detail::families::max_pooling {
  static constexpr std::string_view name = "max_pool2d_with_indices";
  static constexpr detail::op_form form{.types = dtypes::numbers,
                                        .overload_types = dtypes::indices | dtypes::wide_floats,
                                        .operands = {takes::tensor},
                                        .has_own_result = true};
  static constexpr detail::pool_result result = detail::pool_result::index;
};

/// Adds each element of its second operand at the place of its window's maximum in the first.
struct max_pool2d_scatter : detail::families::max_pooling {
  static constexpr std::string_view name = "max_pool2d_scatter";

  static bool has_one_for_each_window(const detail::op_use& use) {
    return detail::equal_sizes(*use.shapes[1], max_pooling::infer(use.op, use.shapes, use.attributes));
  }
  static constexpr detail::op_form form{.types = dtypes::wide_floats,
                                        .operands = {takes::tensor, takes::exact},
                                        .fits = &has_one_for_each_window};
  static constexpr detail::pool_result result = detail::pool_result::scatter;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values /*values*/) {
    return *shapes[0];
  }
};

/// Reads its second operand at the place of each window's maximum in the first.
struct max_pool2d_gather : detail::families::max_pooling {
  static constexpr std::string_view name = "max_pool2d_gather";
  static constexpr detail::op_form form{.types = dtypes::wide_floats,
                                        .operands = {takes::tensor, takes::exact},
                                        .fits = &detail::has_equal_shapes};
  static constexpr detail::pool_result result = detail::pool_result::pick;
};

}  // namespace op

namespace detail {

template <class Op, class T>
inline constexpr op_info max_pool_info = [] {
  using lane = simd::lane_of<T>;
  op_info info = image_op_info<Op, T, lane>(1, &max_pool_kernel<lane>::template run<Op::result>);
  if constexpr (Op::result == pool_result::index) {
    info.result = info.computed = dtype::int64;
    info.demote = nullptr;
  }
  return info;
}();

template <std::derived_from<families::max_pooling> Op, class T>
inline constexpr overload_set overloads<Op, T> = {max_pool_info<Op, T>};

/// Gives operand `K` the result's gradient, moved by `Move`. Finding the maxima again costs less than storing
/// and loading their indices.
template <class Move, std::size_t K>
struct moves_gradient {
  static constexpr unsigned reads[] = {K == 0 ? reads_operand(0) : 0, reads_operand(0)};

  template <class T>
  static void backward(backward_step& step) {
    if (!step.wants(K)) return;
    step.give(K, apply_op<tensor<T>>(max_pool_info<Move, T>,
                                     {tensor_operand(step.operand<T>(0)), tensor_operand(step.grad<T>())},
                                     step.attributes, {}));
  }
};
template <>
struct derivative<op::max_pool2d> : moves_gradient<op::max_pool2d_scatter, 0> {
  template <class T>
  static void forward(forward_step& step) {
    step.give_tangent(apply_op<tensor<T>>(
        max_pool_info<op::max_pool2d_gather, T>,
        {tensor_operand(step.operand<T>(0)), tensor_operand(step.tangent<T>(0))}, step.attributes, {}));
  }
};
template <>
struct derivative<op::max_pool2d_scatter> : moves_gradient<op::max_pool2d_gather, 1> {
  static constexpr unsigned linear_in = reads_operand(1);
};
template <>
struct derivative<op::max_pool2d_gather> : moves_gradient<op::max_pool2d_scatter, 1> {
  static constexpr unsigned linear_in = reads_operand(1);
};

/// The kernel size, the stride and the padding. An unset stride is the kernel size.
inline window_attributes pooling_attributes(std::string_view op, const axis_sizes& kernel_size,
                                            const axis_sizes& stride, const axis_sizes& padding) {
  window_attributes values(op);
  values.add("kernel_size", kernel_size, 2, 1);
  values.add("stride", stride, 2, 1, values.all().data());
  values.add("padding", padding, 2, 0);
  return values;
}

template <class Op, class Result, class X>
Result max_pool(X&& x, const axis_sizes& kernel_size, const axis_sizes& stride, const axis_sizes& padding,
                const axis_sizes& dilation, bool ceil_mode, location where) {
  static_assert(!std::same_as<element_of<X>, bool>,
                "dyn::max_pool2d needs a tensor of numbers; convert it with dyn::cast<std::uint8_t>");
  window_attributes values = pooling_attributes(Op::name, kernel_size, stride, padding);
  values.add("dilation", dilation, 2, 1);
  values.add(ceil_mode);
  return apply_op<Result>(max_pool_info<Op, element_of<X>>, {tensor_operand(std::forward<X>(x))},
                          values.all(), where);
}

template <class T>
struct pooled_with_indices {
  result_tensor<T> values;
  result_tensor<T, std::int64_t> indices;
};

}  // namespace detail

/// The largest element of each window over the last two dimensions; NaN if the window has one. Each size is
/// one integer or `{height, width}`, and the stride defaults to the kernel size.
template <detail::tensor_like X>
detail::op_expr<op::max_pool2d, X> max_pool2d(X&& x, const detail::axis_sizes& kernel_size,
                                              const detail::axis_sizes& stride = std::nullopt,
                                              const detail::axis_sizes& padding = 0,
                                              const detail::axis_sizes& dilation = 1, bool ceil_mode = false,
                                              std::source_location where = std::source_location::current()) {
  return detail::max_pool<op::max_pool2d, detail::op_expr<op::max_pool2d, X>>(
      std::forward<X>(x), kernel_size, stride, padding, dilation, ceil_mode, where);
}

/// The `values` of `max_pool2d`, and their `indices`: each is `row * width + column` in its input plane.
template <detail::tensor_like X>
detail::pooled_with_indices<detail::element_of<X>> max_pool2d_with_indices(
    X&& x, const detail::axis_sizes& kernel_size, const detail::axis_sizes& stride = std::nullopt,
    const detail::axis_sizes& padding = 0, const detail::axis_sizes& dilation = 1, bool ceil_mode = false,
    std::source_location where = std::source_location::current()) {
  const tensor<detail::element_of<X>> input = std::forward<X>(x);
  auto indices = detail::max_pool<op::max_pool2d_with_indices, tensor<std::int64_t>>(
      input, kernel_size, stride, padding, dilation, ceil_mode, where);
  return {dyn::max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode, where),
          std::move(indices)};
}

DYN_OVERRIDABLE_WITH(max_pool2d, detail::axis_sizes)
DYN_OVERRIDABLE_WITH(max_pool2d_with_indices, detail::axis_sizes)

/// `max_pool2d` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X>
any_tensor max_pool2d(X&& x, const detail::axis_sizes& kernel_size, const detail::axis_sizes& stride,
                      const detail::axis_sizes& padding = 0, const detail::axis_sizes& dilation = 1,
                      bool ceil_mode = false) {
  return detail::call_erased<op::max_pool2d>(std::forward<X>(x), kernel_size, stride, padding, dilation,
                                             ceil_mode);
}
/// `max_pool2d_with_indices` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X>
detail::pooled_with_indices<any_tensor> max_pool2d_with_indices(X&& x, const detail::axis_sizes& kernel_size,
                                                                const detail::axis_sizes& stride,
                                                                const detail::axis_sizes& padding = 0,
                                                                const detail::axis_sizes& dilation = 1,
                                                                bool ceil_mode = false) {
  return detail::call_erased<op::max_pool2d_with_indices>(std::forward<X>(x), kernel_size, stride, padding,
                                                          dilation, ceil_mode);
}

}  // namespace dyn
