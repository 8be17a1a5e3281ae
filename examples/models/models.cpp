// Sizes each network from its config.json, loads its weights and compiles it.
#include "models.hpp"

#include "checkpoint.hpp"
#include "gpt2.hpp"
#include "minilm.hpp"
#include "resnet.hpp"

namespace models {
namespace {

// The defaults are those of transformers and timm, which leave out of a file what they need not say.

gpt2::config gpt2_config(const checkpoint& files) {
  files.require("model_type", {"gpt2"});
  files.require("activation_function", {"gelu_new", "gelu_pytorch_tanh"});
  files.require("scale_attn_weights", {"true"});
  files.require("scale_attn_by_inverse_layer_idx", {"false"});
  files.require("tie_word_embeddings", {"true"});
  const std::int64_t width = files.size("n_embd", 768), heads = files.size("n_head", 12);
  if (width % heads != 0) files.refuse("has an n_head that does not divide n_embd");
  return {.vocab_size = files.size("vocab_size", 50257),
          .n_positions = files.size("n_positions", 1024),
          .n_embd = width,
          .n_inner = files.size("n_inner", 4 * width),
          .n_layer = files.size("n_layer", 12),
          .n_head = heads,
          .layer_norm_epsilon = files.number("layer_norm_epsilon", 1e-5)};
}

minilm::config minilm_config(const checkpoint& files) {
  files.require("model_type", {"bert"});
  files.require("hidden_act", {"gelu"});
  files.require("position_embedding_type", {"absolute"});
  files.require("is_decoder", {"false"});
  const std::int64_t width = files.size("hidden_size", 768), heads = files.size("num_attention_heads", 12);
  if (width % heads != 0) files.refuse("has a num_attention_heads that does not divide hidden_size");
  return {.vocab_size = files.size("vocab_size", 30522),
          .max_position_embeddings = files.size("max_position_embeddings", 512),
          .type_vocab_size = files.size("type_vocab_size", 2),
          .hidden_size = width,
          .intermediate_size = files.size("intermediate_size", 3072),
          .num_hidden_layers = files.size("num_hidden_layers", 12),
          .num_attention_heads = heads,
          .layer_norm_eps = files.number("layer_norm_eps", 1e-12)};
}

resnet::config resnet_config(const checkpoint& files) {
  files.require("model_type", {"timm_wrapper"});
  const bool is_deeper = files.require("architecture", {"resnet18", "resnet34"}) == 1;
  files.allow_only("model_args", {"layers", "channels"});
  return {.layers = is_deeper ? files.sizes("model_args/layers", {3, 4, 6, 3})
                              : files.sizes("model_args/layers", {2, 2, 2, 2}),
          .channels = files.sizes("model_args/channels", {64, 128, 256, 512}),
          .num_classes = files.size("num_classes", 1000)};
}

template <class Network, class Config>
dyn::compiled_function<Network> load(const Config& sizes, const dyn::tensor_map& weights,
                                     const dyn::options& settings) {
  const Network network(sizes);
  dyn::load_state_dict(network, weights);
  dyn::train(network, false);
  return dyn::compile(network, settings);
}

void check_length(std::int64_t length, std::int64_t most) {
  if (length <= most) return;
  throw dyn::shape_error("the text has " + std::to_string(length) + " tokens, but the model takes at most " +
                         std::to_string(most));
}

}  // namespace

struct language_model::state {
  gpt2::config sizes;
  dyn::compiled_function<gpt2::network> network;
  std::vector<gpt2::layer_cache> cache;
};

language_model::language_model(const std::filesystem::path& folder, const dyn::options& settings) {
  const checkpoint files(folder);
  const gpt2::config sizes = gpt2_config(files);
  // Older files hold the causal mask, and a copy of the tied embedding.
  const auto weights = files.weights("transformer.", {"*.attn.bias", "*.attn.masked_bias", "lm_head.weight"});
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

struct sentence_encoder::state {
  dyn::compiled_function<minilm::network> network;
};

sentence_encoder::sentence_encoder(const std::filesystem::path& folder, const dyn::options& settings) {
  const checkpoint files(folder);
  const minilm::config sizes = minilm_config(files);
  // The heads that BERT was trained with play no part in an embedding.
  const auto weights = files.weights("bert.", {"embeddings.position_ids", "pooler.*", "cls.*"});
  state_ = std::make_unique<state>(state{load<minilm::network>(sizes, weights, settings)});
}

sentence_encoder::~sentence_encoder() = default;

dyn::tensor<float> sentence_encoder::embed(const dyn::tensor<std::int64_t>& ids,
                                           const dyn::tensor<std::int64_t>& mask) const {
  if (ids.rank() != 2 || ids.shape() != mask.shape())
    throw dyn::shape_error("the ids and the mask must have one shape: [batch, length]");
  check_length(ids.size(1), max_length());
  const dyn::no_grad untracked;
  return state_->network(ids, mask);
}

std::int64_t sentence_encoder::max_length() const {
  return state_->network->embeddings.position_embeddings.weight.size(0);
}
dyn::statistics sentence_encoder::stats() const { return state_->network.stats(); }

struct image_classifier::state {
  dyn::compiled_function<resnet::network> network;
};

image_classifier::image_classifier(const std::filesystem::path& folder, const dyn::options& settings) {
  const checkpoint files(folder);
  const resnet::config sizes = resnet_config(files);
  state_ = std::make_unique<state>(state{load<resnet::network>(sizes, files.weights(), settings)});
}

image_classifier::~image_classifier() = default;

dyn::tensor<float> image_classifier::logits(const dyn::tensor<float>& images) const {
  const dyn::no_grad untracked;
  return state_->network(images);
}

dyn::statistics image_classifier::stats() const { return state_->network.stats(); }

}  // namespace models
