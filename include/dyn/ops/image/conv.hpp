// 2-D convolution, its transpose, and the gradient of its weight. The derivative of each is made of the
// others.
#pragma once

#include <dyn/ops/image/conv_geometry.hpp>
#include <dyn/ops/optional_tensor.hpp>
#include <dyn/ops/product/multiply.hpp>
#include <dyn/ops/reduction/reduce.hpp>
#include <dyn/ops/shape/parts.hpp>
#include <dyn/targets/cpu/image/integer_convolution.hpp>
#include <dyn/targets/cpu/image/weight_grad.hpp>

namespace dyn {

namespace op {

struct conv2d {
  static constexpr std::string_view name = "conv2d";
  using attributes = detail::convolution::attributes;
  static constexpr detail::op_form form{
      .types = dtypes::numbers,
      .overload_types = dtypes::indices | dtypes::floats,
      .operands = {takes::rounded, takes::rounded, takes::maybe(takes::tensor)},
      .fits = &detail::convolution::is_same_only_with_unit_stride<2>};
  static constexpr auto infer = &detail::convolution::convolved_sizes<2>;
};

struct conv_transpose2d {
  static constexpr std::string_view name = "conv_transpose2d";
  using attributes = detail::convolution::transposed_attributes;
  static constexpr detail::op_form form{
      .types = dtypes::numbers,
      .overload_types = dtypes::indices | dtypes::floats,
      .operands = {takes::rounded, takes::rounded, takes::maybe(takes::tensor)},
      .fits = &detail::convolution::pads_output_within_a_step};
  static constexpr auto infer = &detail::convolution::transposed_sizes;
};

/// Its operands are the input of a `conv2d` and the gradient of its result.
struct conv2d_weight_grad {
  static constexpr std::string_view name = "conv2d_weight_grad";
  using attributes = detail::convolution::weight_grad_attributes;
  static constexpr detail::op_form form{.types = dtypes::wide_floats,
                                        .operands = {takes::exact, takes::exact},
                                        .fits = &detail::convolution::is_convolved};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const auto given = attributes::of(values);
    const std::size_t channels = shapes[0]->size() - 3;
    return extents_of(shape{(*shapes[1])[channels], (*shapes[0])[channels] / given.groups(), given.kernel_h(),
                            given.kernel_w()});
  }
};

}  // namespace op

namespace detail::convolution {

inline dim_order channels_last(std::size_t rank) {
  dim_order order = row_major(rank);
  std::rotate(order.end() - 3, order.end() - 2, order.end());
  return order;
}

/// A floating convolution. The weight reaches the kernel as `S`, and is widened as it is packed.
template <class Op, class T, class S = T>
inline constexpr op_info conv_info = [] {
  using wide = widened<T>;
  constexpr bool transposed = std::same_as<Op, op::conv_transpose2d>;
  return op_info{
      .name = Op::name,
      .kind = op_kind::external,
      .result = dtype_of<T>,
      .attributes = specs_of<typename Op::attributes>,
      .infer = Op::infer,
      .promote = {cast_between<wide, T>(), nullptr, cast_between<wide, T>()},
      .demote = cast_between<T, wide>(),
      .computed = dtype_of<wide>,
      .run = [](const external_call& job) { convolver<wide>(job, transposed).template run<S>(); },
      .scratch = [](const external_call& job) { return convolver<wide>(job, transposed).scratch(); },
      .order = &channels_last,
      .supports_epilogue = true,
      .derivative = derivative_for<Op, T>()};
}();

template <class Op, class Lane>
void convolve_integers(const external_call& job) {
  integer_convolver<Lane>(job, std::same_as<Op, op::conv_transpose2d>).run();
}

/// Narrow integers are convolved as int32, which gives the same low bits.
template <class Op, std::integral T>
inline constexpr op_info conv_info<Op, T, T> = [] {
  using lane = simd::lane_of<T>;
  constexpr const op_info* widening = cast_between<lane, T>();
  return op_info{.name = Op::name,
                 .kind = op_kind::external,
                 .result = dtype_of<T>,
                 .attributes = specs_of<typename Op::attributes>,
                 .infer = Op::infer,
                 .promote = {widening, widening, widening},
                 .demote = cast_between<T, lane>(),
                 .computed = dtype_of<lane>,
                 .run = &convolve_integers<Op, lane>};
}();

template <class Op, class T>
tensor_handle convolve(span<operand> operands, attribute_values values, location where) {
  if constexpr (floating<T> && !std::same_as<T, double>) {
    const autocast_for here(operands);
    if ((this_thread.modes & mode::autocast) != 0)
      return dispatch_autocast<conv_info<Op, T, float>, T>(operands, values, where);
  }
  return dispatch(conv_info<Op, T>, operands, values, where);
}

/// The input, the weight and the bias if there is one.
template <class T>
struct conv_operands {
  static_assert(!std::same_as<T, bool>,
                "dyn: a convolution needs tensors of numbers; convert them with dyn::cast<float>");
  operand items[3];
  std::size_t count = 2;

  template <class X, class W>
  conv_operands(X&& x, W&& weight, optional_tensor<T>& bias)
      : items{tensor_operand(std::forward<X>(x)), tensor_operand(std::forward<W>(weight))} {
    static_assert(std::same_as<T, element_of<W>>,
                  "dyn: a convolution's input and weight need one element type; convert one with dyn::cast");
    if (bias.value) items[count++] = tensor_operand(std::move(*bias.value));
  }
  span<operand> all() { return {items, count}; }
};

template <class T>
inline constexpr op_info weight_grad_info{.name = op::conv2d_weight_grad::name,
                                          .kind = op_kind::external,
                                          .result = dtype_of<T>,
                                          .attributes = specs_of<op::conv2d_weight_grad::attributes>,
                                          .infer = &op::conv2d_weight_grad::infer,
                                          .run = &weight_gradient<T>::run,
                                          .scratch = &weight_gradient<T>::scratch,
                                          .derivative = derivative_for<op::conv2d_weight_grad, T>()};

/// A convolution is bilinear, so any two of its input, its weight and its result give the gradient of the
/// third.
template <class T>
class partials {
  static constexpr std::size_t shared_attributes = attributes::count();

 public:
  explicit partials(attribute_values values) { std::copy_n(values.begin(), shared_attributes, values_); }

  tensor<T> result(const tensor<T>& input, const tensor<T>& weight, const extents& sizes) {
    tensor<T> whole = apply(conv_info<op::conv2d, T>, input, weight, shared_attributes);
    // With an output padding of a stride or more, a transposed convolution gives room for further windows.
    const auto given = attributes::of(values_);
    if (given.dilation_h() <= given.stride_h() && given.dilation_w() <= given.stride_w()) return whole;
    const index_item corner[] = {slice(), slice(), slice(0, sizes[sizes.size() - 2]),
                                 slice(0, sizes[sizes.size() - 1])};
    return whole.index(std::span(corner).last(sizes.size()));
  }

  tensor<T> input(const tensor<T>& result, const tensor<T>& weight, const extents& sizes) {
    for (std::size_t k = 0, d = sizes.size() - 2; k < 2; ++k, ++d) {
      const axis_rule axis(window_along<2>(values_, k), sizes_of(weight)[2 + k]);
      values_[shared_attributes + k] = sizes[d] - axis.transposed(sizes_of(result)[d]);
    }
    return apply(conv_info<op::conv_transpose2d, T>, result, weight);
  }

  tensor<T> weight(const tensor<T>& input, const tensor<T>& result, const extents& sizes) {
    std::copy_n(sizes.begin() + 2, 2, values_ + shared_attributes);
    return apply(weight_grad_info<T>, input, result);
  }

 private:
  tensor<T> apply(const op_info& op, const tensor<T>& a, const tensor<T>& b,
                  std::size_t count = shared_attributes + 2) const {
    return apply_op<tensor<T>>(op, {tensor_operand(a), tensor_operand(b)}, {values_, count}, {});
  }

  sym_int values_[shared_attributes + 2];
};

template <class Op>
struct family_derivative {
  static constexpr bool is_bilinear = true;
  static constexpr unsigned reads[] = {reads_operand(1), reads_operand(0)};

  template <class T>
  static void backward(backward_step& step);
};

}  // namespace detail::convolution

namespace detail {
template <one_of<op::conv2d, op::conv_transpose2d> Op, class T>
inline constexpr overload_set overloads<Op, T> = {convolution::conv_info<Op, T>};
template <class T>
inline constexpr overload_set overloads<op::conv2d_weight_grad, T> = {convolution::weight_grad_info<T>};
}  // namespace detail

template <>
struct detail::derivative<op::conv2d> : convolution::family_derivative<op::conv2d> {};
template <>
struct detail::derivative<op::conv_transpose2d> : convolution::family_derivative<op::conv_transpose2d> {};
template <>
struct detail::derivative<op::conv2d_weight_grad> : convolution::family_derivative<op::conv2d_weight_grad> {};

template <class Op>
template <class T>
void detail::convolution::family_derivative<Op>::backward(backward_step& step) {
  partials<T> of(step.attributes);
  const tensor<T> g = step.grad<T>();
  if constexpr (std::same_as<Op, op::conv2d>) {
    if (step.wants(0)) step.give(0, of.input(g, step.operand<T>(1), step.sizes(0)));
    if (step.wants(1)) step.give(1, of.weight(step.operand<T>(0), g, step.sizes(1)));
  } else if constexpr (std::same_as<Op, op::conv_transpose2d>) {
    if (step.wants(0)) step.give(0, of.result(g, step.operand<T>(1), step.sizes(0)));
    if (step.wants(1)) step.give(1, of.weight(g, step.operand<T>(0), step.sizes(1)));
  } else {
    if (step.wants(0)) step.give(0, of.input(step.operand<T>(1), g, step.sizes(0)));
    if (step.wants(1)) step.give(1, of.result(step.operand<T>(0), g, step.sizes(1)));
  }
  if (step.operand_count() > 2 && step.wants(2))
    step.give(2, dyn::sum(g, g.rank() == 4 ? dims{0, 2, 3} : dims{1, 2}));
}

/// Slides `weight`, of the shape [out_channels, in_channels / groups, height, width], over an image of the
/// shape [channels, height, width] or a batch of them. Each size is one integer or `{height, width}`, and the
/// padding may also be "same" or "valid". In memory, the channels of a floating result are adjacent. Integers
/// keep their type, and wrap.
///
/// In `float` and narrower floats, a 3x3 kernel with a stride of 1 and 32 channels or more runs through
/// Winograd's transform, where an infinite element can give NaN in place of an infinite result.
template <detail::tensor_like X, detail::tensor_like W>
detail::op_expr<op::conv2d, X> conv2d(X&& x, W&& weight, optional_tensor<detail::element_of<X>> bias = {},
                                      const detail::axis_sizes& stride = 1,
                                      const detail::convolution::padding_argument& padding = 0,
                                      const detail::axis_sizes& dilation = 1, std::int64_t groups = 1,
                                      std::source_location where = std::source_location::current()) {
  namespace conv = detail::convolution;
  const auto values = conv::attributes_of(op::conv2d::name, 2, stride, padding, dilation, groups);
  conv::conv_operands<detail::element_of<X>> operands(std::forward<X>(x), std::forward<W>(weight), bias);
  return detail::access::wrap<detail::op_expr<op::conv2d, X>>(
      conv::convolve<op::conv2d, detail::element_of<X>>(operands.all(), values.all(), where));
}

/// The transpose of `conv2d`, which enlarges an image by the stride. `weight` has the shape [in_channels,
/// out_channels / groups, height, width], and `output_padding` adds to the result's last rows and columns.
template <detail::tensor_like X, detail::tensor_like W>
detail::op_expr<op::conv_transpose2d, X> conv_transpose2d(
    X&& x, W&& weight, optional_tensor<detail::element_of<X>> bias = {}, const detail::axis_sizes& stride = 1,
    const detail::axis_sizes& padding = 0, const detail::axis_sizes& output_padding = 0,
    std::int64_t groups = 1, const detail::axis_sizes& dilation = 1,
    std::source_location where = std::source_location::current()) {
  namespace conv = detail::convolution;
  constexpr std::string_view name = op::conv_transpose2d::name;
  auto values = conv::attributes_of(name, 2, stride, padding, dilation, groups);
  values.add("output_padding", output_padding, 2, 0);
  for (std::size_t k = 0; k < 2; ++k) {
    const sym_int added = conv::output_padding_of(values.all(), k);
    if (!conv::is_output_padding(added, values.all(), k)) {
      const detail::window_axis window = conv::window_along<2>(values.all(), k);
      detail::fail<shape_error>({name, ": an output_padding of ", added, " must be less than the stride ",
                                 window.stride, " or the dilation ", window.dilation});
    }
  }
  conv::conv_operands<detail::element_of<X>> operands(std::forward<X>(x), std::forward<W>(weight), bias);
  return detail::access::wrap<detail::op_expr<op::conv_transpose2d, X>>(
      conv::convolve<op::conv_transpose2d, detail::element_of<X>>(operands.all(), values.all(), where));
}

DYN_OVERRIDABLE(conv2d)
DYN_OVERRIDABLE(conv_transpose2d)

/// `conv2d` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X>
any_tensor conv2d(X&& x, const any_tensor& weight, detail::maybe_erased bias,
                  const detail::axis_sizes& stride = 1,
                  const detail::convolution::padding_argument& padding = 0,
                  const detail::axis_sizes& dilation = 1, std::int64_t groups = 1) {
  return detail::call_erased<op::conv2d>(std::forward<X>(x), weight, bias, stride, padding, dilation, groups);
}
/// `conv_transpose2d` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X>
any_tensor conv_transpose2d(X&& x, const any_tensor& weight, detail::maybe_erased bias,
                            const detail::axis_sizes& stride = 1, const detail::axis_sizes& padding = 0,
                            const detail::axis_sizes& output_padding = 0, std::int64_t groups = 1,
                            const detail::axis_sizes& dilation = 1) {
  return detail::call_erased<op::conv_transpose2d>(std::forward<X>(x), weight, bias, stride, padding,
                                                   output_padding, groups, dilation);
}

}  // namespace dyn
