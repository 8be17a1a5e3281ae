// Sizes MiniLM from its config.json, loads its weights and compiles it.
#include "checkpoint.hpp"
#include "load.hpp"
#include "minilm.hpp"
#include "models.hpp"

namespace models {
namespace {

/// A file may leave out what transformers' defaults say.
minilm::config minilm_config(const checkpoint& files) {
  files.choice("model_type", {"bert"});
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
          .num_hidden_layers = files.size("num_hidden_layers", 12, checkpoint::most_layers),
          .num_attention_heads = heads,
          .layer_norm_eps = files.number("layer_norm_eps", 1e-12)};
}

}  // namespace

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

}  // namespace models
