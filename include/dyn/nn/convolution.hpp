// Convolution layers, with PyTorch's arguments and keys.
#pragma once

#include <dyn/nn/init.hpp>

namespace dyn::nn {

/// A convolution over one or two axes. `padding_mode` is "zeros", "reflect", "replicate" or "circular".
template <class T, std::size_t Axes>
struct basic_convolution {
  parameter<T> weight, bias;
  DYN_MODULE(basic_convolution, weight, bias);

  basic_convolution(sym_int in_channels, sym_int out_channels, const detail::axis_sizes& kernel_size,
                    const detail::axis_sizes& stride = 1,
                    const detail::convolution::padding_argument& padding = 0,
                    const detail::axis_sizes& dilation = 1, std::int64_t groups = 1, bool has_bias = true,
                    std::string_view padding_mode = "zeros")
      : stride_(stride), dilation_(dilation), padding_(padding), groups_(groups) {
    detail::convolution::attributes_of(name, Axes, stride, padding, dilation, groups);  // checks them
    const bool same = padding.word == "same";
    padding_.word = same ? "same" : "valid";  // the caller's string may not last
    if (in_channels % groups != 0 || out_channels % groups != 0) {
      detail::fail<shape_error>({name, ": ", groups, " groups do not divide both ", in_channels,
                                 " input and ", out_channels, " output channels; choose a number that does"});
    }
    const auto* const mode = std::ranges::find(modes, padding_mode);
    if (mode == std::end(modes)) {
      detail::fail<error>({name, ": there is no padding_mode \"", padding_mode,
                           "\"; use \"zeros\", \"reflect\", \"replicate\" or \"circular\""});
    }
    padding_mode_ = *mode;

    const detail::extents kernel = kernel_size.spread(name, "kernel_size", Axes);
    const detail::extents gaps = dilation.spread(name, "dilation", Axes);
    const detail::extents given = padding.sizes.spread(name, "padding", Axes);
    shape sizes{out_channels, in_channels / groups};
    for (std::size_t d = 0; d < Axes; ++d) {
      sizes.push_back(kernel[d]);
      const std::int64_t total = (same ? gaps[d] * (kernel[d] - 1) : 2 * given[d]).value();
      margins_[2 * (Axes - 1 - d)] = total / 2;
      margins_[2 * (Axes - 1 - d) + 1] = total - total / 2;
    }
    const sym_int fan_in = in_channels / groups * detail::product(kernel);
    weight = detail::scaled_parameter<T>(sizes, fan_in);
    bias = detail::scaled_parameter<T>({out_channels}, fan_in, has_bias);
  }

  tensor<T> operator()(tensor<T> x, std::source_location where = std::source_location::current()) const {
    const bool pads_first = padding_mode_ != modes[0];
    if (pads_first) x = dyn::pad(std::move(x), margins_, padding_mode_, std::nullopt, where);
    const detail::convolution::padding_argument padding = pads_first ? 0 : padding_;
    if constexpr (Axes == 1)
      return dyn::conv1d(std::move(x), weight, bias, stride_, padding, dilation_, groups_, where);
    else
      return dyn::conv2d(std::move(x), weight, bias, stride_, padding, dilation_, groups_, where);
  }

 private:
  static constexpr std::string_view name = Axes == 1 ? "conv1d" : "conv2d";
  static constexpr std::string_view modes[] = {"zeros", "reflect", "replicate", "circular"};

  detail::axis_sizes stride_, dilation_;
  detail::convolution::padding_argument padding_;
  std::int64_t groups_;
  std::string_view padding_mode_;
  std::array<std::int64_t, 2 * Axes> margins_{};  // the padding as `pad` takes it
};

/// Convolutions over signals (one axis) and over images (two axes).
template <class T>
using basic_conv1d = basic_convolution<T, 1>;
template <class T>
using basic_conv2d = basic_convolution<T, 2>;
/// The layers on `float`.
using conv1d = basic_conv1d<float>;
using conv2d = basic_conv2d<float>;

}  // namespace dyn::nn
