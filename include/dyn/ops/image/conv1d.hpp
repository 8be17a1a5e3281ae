// The convolution of signals, as that of images one row high.
#pragma once

#include <dyn/ops/image/conv.hpp>

namespace dyn {

namespace op {
struct conv1d {
  static constexpr std::string_view name = "conv1d";
  using attributes = detail::convolution::signal_attributes;
  static constexpr detail::op_form form{
      .types = dtypes::numbers,
      .overload_types = dtypes::indices | dtypes::floats,
      .operands = {takes::tensor, takes::tensor, takes::maybe(takes::tensor)},
      .fits = &detail::convolution::is_same_only_with_unit_stride<1>};
  static constexpr auto infer = &detail::convolution::convolved_sizes<1>;

  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values) {
    const tensor<T> x = dyn::unsqueeze(in[0].as<T>(), -2);
    const tensor<T> weight = dyn::unsqueeze(in[1].as<T>(), -2);
    optional_tensor<T> bias;
    if (in.size() > 2) bias = in[2].as<T>();
    const auto given = attributes::of(values);
    const sym_int planar[] = {1, given.stride(), 0, given.padding(), 1, given.dilation(), given.groups()};
    detail::convolution::conv_operands<T> operands(x, weight, bias);
    return dyn::squeeze(
        detail::access::wrap<tensor<T>>(detail::convolution::convolve<conv2d, T>(operands.all(), planar, {})),
        -2);
  }
};
}  // namespace op

/// Slides `weight`, of the shape [out_channels, in_channels / groups, kernel_size], over a signal of the
/// shape [channels, length] or a batch of them. The padding is an integer, "same" or "valid".
template <detail::tensor_like X, detail::tensor_like W>
detail::op_expr<op::conv1d, X> conv1d(X&& x, W&& weight, optional_tensor<detail::element_of<X>> bias = {},
                                      const detail::axis_sizes& stride = 1,
                                      const detail::convolution::padding_argument& padding = 0,
                                      const detail::axis_sizes& dilation = 1, std::int64_t groups = 1,
                                      std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  const auto values =
      detail::convolution::attributes_of(op::conv1d::name, 1, stride, padding, dilation, groups);
  detail::convolution::conv_operands<T> operands(std::forward<X>(x), std::forward<W>(weight), bias);
  return detail::access::wrap<detail::op_expr<op::conv1d, X>>(
      detail::dispatch(detail::composite_info<op::conv1d, T>, operands.all(), values.all(), where));
}

DYN_OVERRIDABLE(conv1d)

/// `conv1d` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X>
any_tensor conv1d(X&& x, const any_tensor& weight, detail::maybe_erased bias,
                  const detail::axis_sizes& stride = 1,
                  const detail::convolution::padding_argument& padding = 0,
                  const detail::axis_sizes& dilation = 1, std::int64_t groups = 1) {
  return detail::call_erased<op::conv1d>(std::forward<X>(x), weight, bias, stride, padding, dilation, groups);
}

}  // namespace dyn
