// Linear, embedding, convolution and dropout layers, with PyTorch's arguments and keys.
#pragma once

#include <dyn/nn/init.hpp>

namespace dyn::nn {

/// `x` times the transpose of `weight`, plus `bias`.
template <class T>
struct basic_linear {
  parameter<T> weight, bias;
  DYN_MODULE(basic_linear, weight, bias);

  basic_linear(sym_int in_features, sym_int out_features, bool has_bias = true)
      : weight(detail::scaled_parameter<T>({out_features, in_features}, in_features)),
        bias(detail::scaled_parameter<T>({out_features}, in_features, has_bias)) {}

  tensor<T> operator()(tensor<T> x, std::source_location where = std::source_location::current()) const {
    return dyn::linear(std::move(x), weight, bias, where);
  }
};

/// A table with a row for each index. The row `padding_idx` starts as zeros and gets no gradient.
template <class T>
struct basic_embedding {
  parameter<T> weight;
  std::optional<std::int64_t> padding_idx;
  DYN_MODULE(basic_embedding, weight);

  basic_embedding(sym_int num_embeddings, sym_int embedding_dim,
                  std::optional<std::int64_t> padding = std::nullopt)
      : weight(dyn::randn<T>({num_embeddings, embedding_dim})), padding_idx(padding) {
    if (padding_idx) weight.set({*padding_idx}, 0);
  }

  template <detail::tensor_like Index>
    requires std::integral<detail::element_of<Index>>
  tensor<T> operator()(Index&& indices, std::source_location where = std::source_location::current()) const {
    return dyn::embedding(std::forward<Index>(indices), weight, padding_idx, where);
  }
};

/// A convolution over one or two axes. It pads with zeros; for another kind, `dyn::pad` the input.
template <class T, std::size_t Axes>
struct basic_convolution {
  parameter<T> weight, bias;
  DYN_MODULE(basic_convolution, weight, bias);

  basic_convolution(sym_int in_channels, sym_int out_channels, const detail::axis_sizes& kernel_size,
                    const detail::axis_sizes& stride = 1, const detail::conv_padding& padding = 0,
                    const detail::axis_sizes& dilation = 1, std::int64_t groups = 1, bool has_bias = true)
      : stride_(stride), dilation_(dilation), padding_(padding), groups_(groups) {
    if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
      detail::fail<shape_error>({name, ": ", groups, " groups do not divide both ", in_channels,
                                 " input and ", out_channels, " output channels"});
    }
    shape sizes{out_channels, in_channels / groups};
    sym_int fan_in = in_channels / groups;
    for (const sym_int size : kernel_size.spread(name, "kernel_size", Axes)) {
      sizes.push_back(size);
      fan_in = fan_in * size;
    }
    weight = detail::scaled_parameter<T>(sizes, fan_in);
    bias = detail::scaled_parameter<T>({out_channels}, fan_in, has_bias);
  }

  tensor<T> operator()(tensor<T> x, std::source_location where = std::source_location::current()) const {
    if constexpr (Axes == 1)
      return dyn::conv1d(std::move(x), weight, bias, stride_, padding_, dilation_, groups_, where);
    else
      return dyn::conv2d(std::move(x), weight, bias, stride_, padding_, dilation_, groups_, where);
  }

 private:
  static constexpr std::string_view name = Axes == 1 ? "conv1d" : "conv2d";

  detail::axis_sizes stride_, dilation_;
  detail::conv_padding padding_;
  std::int64_t groups_;
};
template <class T>
using basic_conv1d = basic_convolution<T, 1>;
template <class T>
using basic_conv2d = basic_convolution<T, 2>;

/// In training, zeroes each element with the probability `p` and scales up the rest.
template <class T>
struct basic_dropout {
  double p;
  training_flag training;
  DYN_MODULE(basic_dropout, training);

  basic_dropout() : basic_dropout(0.5) {}
  explicit basic_dropout(double probability) : p(probability) {
    if (!(p >= 0 && p <= 1)) detail::fail<error>({"dropout: p is ", p, ", but must be from 0 to 1"});
  }

  tensor<T> operator()(tensor<T> x) const { return dyn::dropout(std::move(x), p, training); }
};

using linear = basic_linear<float>;
using embedding = basic_embedding<float>;
using conv1d = basic_conv1d<float>;
using conv2d = basic_conv2d<float>;
using dropout = basic_dropout<float>;

}  // namespace dyn::nn
