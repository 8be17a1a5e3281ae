// Llama and its kin (H. Touvron et al., "LLaMA", 2023), with weights of 32, 16, 8 or 4 bits.
#pragma once

#include <dyn/dyn.hpp>
#include <optional>
#include <variant>
#include <vector>

namespace models::llama {

using tensor = dyn::tensor<float>;
/// A weight of the shape [out, in]. `linear` reads each of these types without converting it, beside
/// activations of `float`.
using matrix =
    std::variant<tensor, dyn::tensor<dyn::bfloat16>, dyn::tensor<dyn::half>, dyn::quantized_weight>;

struct config {
  std::int64_t vocab_size, hidden_size, intermediate_size, layers;
  std::int64_t heads, key_value_heads, head_dim;
  double rms_norm_eps;
  bool has_qkv_bias, has_output_bias, has_mlp_bias, ties_embeddings;
};

struct projection {
  matrix weight;
  std::optional<tensor> bias;
  /// Some processors multiply bfloat16 by bfloat16 twice as fast as floats. A single token gains nothing by
  /// that, since its product is memory-bound. A quantized weight has a setting of its own.
  bool rounds_to_bfloat16 = false;

  tensor operator()(const tensor& x) const {
    const auto* const narrow = std::get_if<dyn::tensor<dyn::bfloat16>>(&weight);
    if (rounds_to_bfloat16 && narrow != nullptr && x.rank() == 2 && x.size(0) > 1) {
      const tensor product = dyn::cast<float>(linear(dyn::cast<dyn::bfloat16>(x), *narrow));
      return bias ? tensor(product + *bias) : product;
    }
    return std::visit([&](const auto& w) -> tensor { return linear(x, w, bias); }, weight);
  }
};

struct norm {
  tensor weight;
  double epsilon;

  tensor operator()(const tensor& x) const { return rms_norm(x, weight.shape(), weight, epsilon); }
};

struct block {
  norm before_attention, before_mlp;
  /// Projections of the same input are stacked into one product: `qkv` gives the queries, keys and values,
  /// and `gate_and_up` the MLP's two inner vectors.
  projection qkv, output, gate_and_up, down;

  /// `x` is [length, hidden_size]. With `last_only`, the other positions only add to the cache.
  tensor operator()(tensor x, const config& c, const dyn::nn::rotation<float>& turn, dyn::nn::kv_cache& cache,
                    bool last_only) const {
    const tensor heads = transpose(unflatten(qkv(before_attention(x)), 1, {-1, c.head_dim}), 0, 1);
    const std::int64_t first_value = c.heads + c.key_value_heads;
    const tensor turned = turn(narrow(heads, 0, 0, first_value));
    tensor mixed = cache.attend(narrow(turned, 0, 0, c.heads), narrow(turned, 0, c.heads, c.key_value_heads),
                                narrow(heads, 0, first_value, c.key_value_heads));
    if (last_only && x.size(0) > 1) {
      mixed = narrow(mixed, 1, -1, 1);
      x = narrow(x, 0, -1, 1);
    }
    x = x + output(flatten(transpose(mixed, 0, 1), 1));
    const tensor both = gate_and_up(before_mlp(x));
    const std::int64_t width = c.intermediate_size;
    return x + down(silu(narrow(both, 1, 0, width)) * narrow(both, 1, width, width));
  }
};

struct network {
  config sizes;
  matrix embeddings;
  dyn::nn::rotary_embedding rotary;
  std::vector<block> blocks;
  norm last_norm;
  projection head;

  /// `ids` follow the tokens that are in the caches, and have these positions. Gives the logits after each,
  /// or after the last.
  tensor operator()(const dyn::tensor<std::int64_t>& ids, const tensor& positions,
                    std::span<dyn::nn::kv_cache> caches, bool last_only) const {
    tensor x = std::visit(
        [&](const auto& table) -> tensor { return dyn::cast<float>(embedding(ids, table)); }, embeddings);
    const dyn::nn::rotation<float> turn = rotary.at(positions);
    for (std::size_t i = 0; i < blocks.size(); ++i)
      x = blocks[i](x, sizes, turn, caches[i], last_only && i + 1 == blocks.size());
    return head(last_norm(last_only ? x[0] : x));
  }
};

}  // namespace models::llama
