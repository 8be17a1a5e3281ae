// GPT-2, with the keys of transformers' GPT2Model.
#pragma once

#include <dyn/dyn.hpp>
#include <vector>

namespace models::gpt2 {

using tensor = dyn::tensor<float>;

struct config {
  std::int64_t vocab_size, n_positions, n_embd, n_inner, n_layer, n_head;
  double layer_norm_epsilon;
};

/// The keys and values of one layer: [heads, positions, features].
struct layer_cache {
  tensor keys, values;

  explicit layer_cache(const config& c)
      : keys(dyn::zeros<float>({c.n_head, c.n_positions, c.n_embd / c.n_head})),
        values(dyn::zeros_like(keys)) {}
};

/// A linear layer whose weight is [in, out], as transformers' Conv1D has it.
struct projection {
  dyn::parameter<float> weight, bias;
  DYN_MODULE(projection, weight, bias);

  projection(std::int64_t in, std::int64_t out)
      : weight(dyn::nn::normal_parameter({in, out}, 0.02)), bias(dyn::zeros<float>({out})) {}

  tensor operator()(const tensor& x) const { return linear(x, transpose(weight, 0, 1), bias); }
};

struct attention {
  projection c_attn, c_proj;
  std::int64_t heads;
  DYN_MODULE(attention, c_attn, c_proj);

  explicit attention(const config& c)
      : c_attn(c.n_embd, 3 * c.n_embd), c_proj(c.n_embd, c.n_embd), heads(c.n_head) {}

  tensor operator()(const tensor& x, layer_cache& cache, std::int64_t past) const {
    const std::int64_t length = x.size(0);
    const tensor qkv = permute(unflatten(c_attn(x), 1, {3, heads, -1}), {1, 2, 0, 3});
    const dyn::slice all, fresh(past, past + length), seen(0, past + length);
    cache.keys.set({all, fresh}, qkv[1]);
    cache.values.set({all, fresh}, qkv[2]);

    // A lone token sees every key, and `is_causal` counts from the first key.
    const bool is_causal = length > 1 && past == 0;
    std::optional<dyn::tensor<bool>> mask;
    if (length > 1 && past > 0) mask = tril(dyn::ones<bool>({length, past + length}), past);
    const tensor mixed = scaled_dot_product_attention(qkv[0], cache.keys.index({all, seen}),
                                                      cache.values.index({all, seen}), mask, 0, is_causal);
    return c_proj(flatten(transpose(mixed, 0, 1), 1));
  }
};

struct feed_forward {
  projection c_fc, c_proj;
  DYN_MODULE(feed_forward, c_fc, c_proj);

  explicit feed_forward(const config& c) : c_fc(c.n_embd, c.n_inner), c_proj(c.n_inner, c.n_embd) {}

  tensor operator()(const tensor& x) const { return c_proj(gelu(c_fc(x), "tanh")); }
};

struct block {
  dyn::nn::layer_norm ln_1, ln_2;
  attention attn;
  feed_forward mlp;
  DYN_MODULE(block, ln_1, attn, ln_2, mlp);

  explicit block(const config& c)
      : ln_1(c.n_embd, c.layer_norm_epsilon), ln_2(c.n_embd, c.layer_norm_epsilon), attn(c), mlp(c) {}

  tensor operator()(tensor x, layer_cache& cache, std::int64_t past) const {
    x = x + attn(ln_1(x), cache, past);
    return x + mlp(ln_2(x));
  }
};

struct network {
  dyn::nn::embedding wte, wpe;
  std::vector<block> h;
  dyn::nn::layer_norm ln_f;
  DYN_MODULE(network, wte, wpe, h, ln_f);

  explicit network(const config& c)
      : wte(c.vocab_size, c.n_embd), wpe(c.n_positions, c.n_embd), ln_f(c.n_embd, c.layer_norm_epsilon) {
    for (std::int64_t i = 0; i < c.n_layer; ++i) h.emplace_back(c);
  }

  /// `ids` follow the `past` tokens that are in the cache. Gives the logits after each, or after the last.
  tensor operator()(const dyn::tensor<std::int64_t>& ids, std::span<layer_cache> cache, std::int64_t past,
                    bool last_only) const {
    tensor x = wte(ids) + narrow(wpe.weight, 0, past, ids.size(0));
    for (std::size_t i = 0; i < h.size(); ++i) x = h[i](x, cache[i], past);
    return linear(ln_f(last_only ? x[-1] : x), wte.weight);
  }
};

}  // namespace models::gpt2
