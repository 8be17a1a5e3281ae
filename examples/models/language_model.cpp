// Sizes GPT-2 from its config.json, loads its weights and compiles it.
#include "checkpoint.hpp"
#include "gpt2.hpp"
#include "load.hpp"
#include "models.hpp"

namespace models {
namespace {

/// The network's sizes. A setting that the file leaves out gets transformers' default.
gpt2::config gpt2_config(const json_file& config) {
  config.require("model_type", {"gpt2"});
  config.require_if_present("activation_function", {"gelu_new", "gelu_pytorch_tanh"});
  config.require_if_present("scale_attn_weights", {true});
  config.require_if_present("scale_attn_by_inverse_layer_idx", {false});
  config.require_if_present("tie_word_embeddings", {true});
  const std::int64_t width = size_setting(config, "n_embd", 768), heads = size_setting(config, "n_head", 12);
  if (width % heads != 0) config.refuse("n_head", "does not divide n_embd");
  return {.vocab_size = size_setting(config, "vocab_size", 50257),
          .n_positions = size_setting(config, "n_positions", 1024),
          .n_embd = width,
          .n_inner = size_setting(config, "n_inner", 4 * width),
          .n_layer = size_setting(config, "n_layer", 12, most_layers),
          .n_head = heads,
          .layer_norm_epsilon = epsilon_setting(config, "layer_norm_epsilon", 1e-5)};
}

}  // namespace

struct language_model::state {
  gpt2::config sizes;
  dyn::compiled_function<gpt2::network> network;
  std::vector<gpt2::layer_cache> cache;
};

language_model::language_model(const std::filesystem::path& folder, const dyn::options& settings) {
  const gpt2::config sizes = gpt2_config(read_config(folder));
  // Older files hold the causal mask, and a copy of the tied embedding.
  const auto weights =
      read_weights(folder, "transformer.", {"*.attn.bias", "*.attn.masked_bias", "lm_head.weight"});
  state_ = std::make_unique<state>(state{sizes, load<gpt2::network>(sizes, weights, settings), {}});
  for (std::int64_t i = 0; i < sizes.n_layer; ++i) state_->cache.emplace_back(sizes);
}

language_model::~language_model() = default;

dyn::tensor<float> language_model::read(std::span<const std::int64_t> tokens, bool last_only) {
  if (tokens.empty()) throw dyn::shape_error("the model needs at least one token to go on from");
  check_length(length_ + std::ssize(tokens), max_length());
  const dyn::no_grad untracked;
  dyn::tensor<float> result = state_->network(tokens, state_->cache, length_, last_only);
  length_ += std::ssize(tokens);
  return result;
}

dyn::tensor<float> language_model::next(std::span<const std::int64_t> tokens) { return read(tokens, true); }
dyn::tensor<float> language_model::logits(std::span<const std::int64_t> tokens) {
  return read(tokens, false);
}
std::int64_t language_model::max_length() const { return state_->sizes.n_positions; }
dyn::statistics language_model::stats() const { return state_->network.stats(); }

}  // namespace models
