// MiniLM, with the keys of transformers' BertModel, and sentence-transformers' pooling.
#pragma once

#include <dyn/dyn.hpp>
#include <vector>

namespace models::minilm {

using tensor = dyn::tensor<float>;

struct config {
  std::int64_t vocab_size, max_position_embeddings, type_vocab_size;
  std::int64_t hidden_size, intermediate_size, num_hidden_layers, num_attention_heads;
  double layer_norm_eps;
};

struct token_embeddings {
  dyn::nn::embedding word_embeddings, position_embeddings, token_type_embeddings;
  dyn::nn::layer_norm LayerNorm;
  DYN_MODULE(token_embeddings, word_embeddings, position_embeddings, token_type_embeddings, LayerNorm);

  explicit token_embeddings(const config& c)
      : word_embeddings(c.vocab_size, c.hidden_size),
        position_embeddings(c.max_position_embeddings, c.hidden_size),
        token_type_embeddings(c.type_vocab_size, c.hidden_size),
        LayerNorm(c.hidden_size, c.layer_norm_eps) {}

  /// A lone sentence has the token type 0 throughout.
  tensor operator()(const dyn::tensor<std::int64_t>& ids) const {
    return LayerNorm(word_embeddings(ids) + token_type_embeddings.weight[0] +
                     narrow(position_embeddings.weight, 0, 0, size_of(ids, 1)));
  }
};

struct self_attention {
  dyn::nn::linear query, key, value;
  std::int64_t heads;
  DYN_MODULE(self_attention, query, key, value);

  explicit self_attention(const config& c)
      : query(c.hidden_size, c.hidden_size),
        key(c.hidden_size, c.hidden_size),
        value(c.hidden_size, c.hidden_size),
        heads(c.num_attention_heads) {}

  tensor operator()(const tensor& x, const dyn::tensor<bool>& mask) const {
    const auto by_head = [&](const tensor& t) -> tensor {
      return transpose(unflatten(t, 2, {heads, -1}), 1, 2);
    };
    const tensor q = by_head(query(x)), k = by_head(key(x)), v = by_head(value(x));
    return flatten(transpose(scaled_dot_product_attention(q, k, v, mask), 1, 2), 2);
  }
};

/// Ends each half of a layer.
struct add_and_norm {
  dyn::nn::linear dense;
  dyn::nn::layer_norm LayerNorm;
  DYN_MODULE(add_and_norm, dense, LayerNorm);

  add_and_norm(const config& c, std::int64_t in)
      : dense(in, c.hidden_size), LayerNorm(c.hidden_size, c.layer_norm_eps) {}

  tensor operator()(const tensor& x, const tensor& residual) const { return LayerNorm(dense(x) + residual); }
};

struct attention_block {
  self_attention self;
  add_and_norm output;
  DYN_MODULE(attention_block, self, output);

  explicit attention_block(const config& c) : self(c), output(c, c.hidden_size) {}

  tensor operator()(const tensor& x, const dyn::tensor<bool>& mask) const { return output(self(x, mask), x); }
};

struct expansion {
  dyn::nn::linear dense;
  DYN_MODULE(expansion, dense);

  explicit expansion(const config& c) : dense(c.hidden_size, c.intermediate_size) {}

  tensor operator()(const tensor& x) const { return gelu(dense(x)); }
};

struct encoder_layer {
  attention_block attention;
  expansion intermediate;
  add_and_norm output;
  DYN_MODULE(encoder_layer, attention, intermediate, output);

  explicit encoder_layer(const config& c) : attention(c), intermediate(c), output(c, c.intermediate_size) {}

  tensor operator()(const tensor& x, const dyn::tensor<bool>& mask) const {
    const tensor attended = attention(x, mask);
    return output(intermediate(attended), attended);
  }
};

struct layer_stack {
  std::vector<encoder_layer> layer;
  DYN_MODULE(layer_stack, layer);

  explicit layer_stack(const config& c) {
    for (std::int64_t i = 0; i < c.num_hidden_layers; ++i) layer.emplace_back(c);
  }

  tensor operator()(tensor x, const dyn::tensor<bool>& mask) const {
    for (const encoder_layer& each : layer) x = each(x, mask);
    return x;
  }
};

struct network {
  token_embeddings embeddings;
  layer_stack encoder;
  DYN_MODULE(network, embeddings, encoder);

  explicit network(const config& c) : embeddings(c), encoder(c) {}

  /// The mean over the tokens that are not padding, scaled to length 1.
  tensor operator()(const dyn::tensor<std::int64_t>& ids, const dyn::tensor<std::int64_t>& mask) const {
    const dyn::tensor<bool> real = mask != 0;
    const tensor x = encoder(embeddings(ids), unsqueeze(unsqueeze(real, 1), 1));
    const tensor weights = unsqueeze(dyn::cast<float>(real), 2);
    return normalize(sum(x * weights, 1) / dyn::clamp(sum(weights, 1), 1e-9));
  }
};

}  // namespace models::minilm
