// Sizes MiniLM from its config.json, loads its weights and compiles it.
#include "checkpoint.hpp"
#include "load.hpp"
#include "minilm.hpp"
#include "models.hpp"

namespace models {
namespace {

/// The network's sizes. A setting that the file leaves out gets transformers' default.
minilm::config minilm_config(const json_file& config) {
  config.require("model_type", {"bert"});
  config.require_if_present("hidden_act", {"gelu"});
  config.require_if_present("position_embedding_type", {"absolute"});
  config.require_if_present("is_decoder", {false});
  const std::int64_t width = size_setting(config, "hidden_size", 768),
                     heads = size_setting(config, "num_attention_heads", 12);
  if (width % heads != 0) config.refuse("num_attention_heads", "does not divide hidden_size");
  return {.vocab_size = size_setting(config, "vocab_size", 30522),
          .max_position_embeddings = size_setting(config, "max_position_embeddings", 512),
          .type_vocab_size = size_setting(config, "type_vocab_size", 2),
          .hidden_size = width,
          .intermediate_size = size_setting(config, "intermediate_size", 3072),
          .num_hidden_layers = size_setting(config, "num_hidden_layers", 12, most_layers),
          .num_attention_heads = heads,
          .layer_norm_eps = epsilon_setting(config, "layer_norm_eps", 1e-12)};
}

}  // namespace

struct sentence_encoder::state {
  dyn::compiled_function<minilm::network> network;
};

sentence_encoder::sentence_encoder(const std::filesystem::path& folder, const dyn::options& settings) {
  const minilm::config sizes = minilm_config(read_config(folder));
  // The heads that BERT was trained with play no part in an embedding.
  const auto weights = read_weights(folder, "bert.", {"embeddings.position_ids", "pooler.*", "cls.*"});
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

}  // namespace models
