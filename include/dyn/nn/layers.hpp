// Linear, embedding and dropout layers, with PyTorch's arguments and keys.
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
      : weight(normal_parameter<T>({num_embeddings, embedding_dim})), padding_idx(padding) {
    if (padding_idx && !detail::skips_init) weight.set({*padding_idx}, 0);
  }

  template <detail::tensor_like Index>
    requires std::integral<detail::element_of<Index>>
  tensor<T> operator()(Index&& indices, std::source_location where = std::source_location::current()) const {
    return dyn::embedding(std::forward<Index>(indices), weight, padding_idx, where);
  }
};

/// In training, zeroes each element with the probability `p` and scales up the rest.
template <class T>
struct basic_dropout {
  double p;
  training_flag training;
  DYN_MODULE(basic_dropout, training);

  basic_dropout() : basic_dropout(0.5) {}
  explicit basic_dropout(double probability) : p(probability) { detail::check_probability("dropout", p); }

  tensor<T> operator()(tensor<T> x) const { return dyn::dropout(std::move(x), p, training); }
};

/// The layers on `float`.
using linear = basic_linear<float>;
using embedding = basic_embedding<float>;
using dropout = basic_dropout<float>;

}  // namespace dyn::nn
