// Sizes a Llama from its config.json, brings its weights to the width that is asked for, and compiles it.
#include <numbers>
#include <numeric>
#include <sstream>

#include "checkpoint.hpp"
#include "llama.hpp"
#include "load.hpp"
#include "models.hpp"

namespace models {
namespace {

/// The network's sizes. A setting that the file leaves out gets transformers' default.
llama::config llama_config(const json_file& config) {
  config.require("model_type", {"llama", "mistral", "qwen2"});
  config.require_if_present("hidden_act", {"silu"});
  config.require_if_present("use_sliding_window", {false});
  config.require_if_present("rope_interleaved", {false});
  for (const char* const key : {"partial_rotary_factor", "rope_parameters/partial_rotary_factor"})
    config.require_if_present(key, {1});
  if (config.has("quantization_config"))
    config.refuse("quantization_config", "is not supported; give a checkpoint of floating weights");

  const std::string type = config.get<std::string>("model_type");
  const std::int64_t width = size_setting(config, "hidden_size", 4096);
  const std::int64_t heads = size_setting(config, "num_attention_heads", 32, most_heads);
  const std::int64_t key_value_heads = size_setting(config, "num_key_value_heads", heads, most_heads);
  if (heads % key_value_heads != 0)
    config.refuse("num_key_value_heads", "does not divide num_attention_heads");
  const std::int64_t head_dim = size_setting(config, "head_dim", width / heads);
  if (head_dim == 0 || head_dim % 2 != 0)
    config.refuse("head_dim", "should be even, for the rotary embedding");
  const bool has_attention_bias = type == "llama" && config.get("attention_bias", false);
  return {.vocab_size = size_setting(config, "vocab_size", 32000),
          .hidden_size = width,
          .intermediate_size = size_setting(config, "intermediate_size", 11008),
          .layers = size_setting(config, "num_hidden_layers", 32, most_layers),
          .heads = heads,
          .key_value_heads = key_value_heads,
          .head_dim = head_dim,
          .rms_norm_eps = epsilon_setting(config, "rms_norm_eps", 1e-6),
          .has_qkv_bias = has_attention_bias || type == "qwen2",
          .has_output_bias = has_attention_bias,
          .has_mlp_bias = type == "llama" && config.get("mlp_bias", false),
          .ties_embeddings = config.get("tie_word_embeddings", false)};
}

double positive_setting(const json_file& config, const std::string& key,
                        std::optional<double> fallback = {}) {
  const double value = fallback ? config.get(key, *fallback) : config.get<double>(key);
  if (value <= 0) config.refuse(key, "should be above 0");
  return value;
}

/// The radians that each pair of features turns for each position. Version 5 of transformers moved the
/// settings from `rope_scaling` to `rope_parameters`.
std::vector<double> rotary_frequencies(const json_file& config, std::int64_t head_dim) {
  const std::string group = config.has("rope_scaling") ? "rope_scaling/" : "rope_parameters/";
  const double base =
      positive_setting(config, group + "rope_theta", positive_setting(config, "rope_theta", 10000));
  const std::string kind_key = group + (config.has(group + "rope_type") ? "rope_type" : "type");
  config.require_if_present(kind_key, {"default", "linear", "llama3"});
  const std::string kind = config.get<std::string>(kind_key, "default");

  std::vector<double> frequencies;
  for (std::int64_t feature = 0; feature < head_dim; feature += 2) {
    const double plain = std::pow(base, -static_cast<double>(feature) / static_cast<double>(head_dim));
    double kept = kind == "default" ? 1 : 0;
    if (kind == "llama3") {
      // Pairs that turned often in training keep their speed, those that hardly did slow down, and the rest
      // blend.
      const double low = positive_setting(config, group + "low_freq_factor");
      const double high = positive_setting(config, group + "high_freq_factor");
      if (high <= low) config.refuse(group + "high_freq_factor", "should be above low_freq_factor");
      const double turns = positive_setting(config, group + "original_max_position_embeddings") * plain /
                           (2 * std::numbers::pi);
      kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    }
    frequencies.push_back(
        kept == 1 ? plain : plain * (kept + (1 - kept) / positive_setting(config, group + "factor")));
  }
  return frequencies;
}

/// Takes a checkpoint's tensors by key, and checks their shapes.
class weight_reader {
 public:
  /// The keys of some projections, without ".weight", and the rows of each.
  using parts = std::vector<std::pair<std::string, std::int64_t>>;

  weight_reader(const std::filesystem::path& folder, const llama::config& sizes, const llama_options& options)
      : left_(read_weights(folder, "model.",
                           {"*.rotary_emb.inv_freq", sizes.ties_embeddings ? "lm_head.weight" : ""})),
        folder_(folder.string()),
        sizes_(sizes),
        options_(options) {}

  llama::norm norm(const std::string& name) {
    return {take(name + ".weight", {sizes_.hidden_size}).to<float>(), sizes_.rms_norm_eps};
  }

  /// One projection with the rows of all the parts.
  llama::projection stacked(const parts& all, std::int64_t columns, bool has_bias, int least_bits = 4) {
    std::vector<dyn::any_tensor> weights;
    std::vector<llama::tensor> biases;
    for (const auto& [name, rows] : all) {
      weights.push_back(take(name + ".weight", {rows, columns}));
      if (weights.back().dtype() != weights[0].dtype())
        refuse(name + ".weight has another type than " + all[0].first);
      if (has_bias) biases.push_back(take(name + ".bias", {rows}).to<float>());
    }
    return {
        at_width(all.size() == 1 ? weights[0] : dyn::cat(weights, 0), std::max(options_.bits, least_bits)),
        has_bias ? std::optional<llama::tensor>(dyn::cat(biases, 0)) : std::nullopt,
        options_.round_activations};
  }

  void require_all_used() const {
    if (!left_.empty())
      refuse("its weights hold " + left_.begin()->first + ", for which config.json has no place");
  }

 private:
  [[noreturn]] void refuse(const std::string& problem) const {
    throw std::runtime_error(folder_ + ": " + problem);
  }

  dyn::any_tensor take(const std::string& key, const dyn::shape& wanted) {
    const auto found = left_.extract(key);
    if (found.empty()) refuse("its weights lack " + key);
    const dyn::any_tensor& value = found.mapped();
    if (value.shape() != wanted || !value.is_floating_point()) {
      std::ostringstream problem;
      problem << key << " is " << value.dtype() << value.shape() << ", but config.json asks for floats of "
              << wanted;
      refuse(problem.str());
    }
    return value;
  }

  llama::matrix at_width(const dyn::any_tensor& weight, int bits) const {
    if (bits == 32) return weight.to<float>();
    if (bits != 16)
      return dyn::quantize(weight, {.bits = bits, .round_activations = options_.round_activations});
    if (weight.dtype() == dyn::dtype::half) return weight.as<dyn::half>();
    return weight.to<dyn::bfloat16>();
  }

  dyn::tensor_map left_;
  std::string folder_;
  llama::config sizes_;
  llama_options options_;
};

llama::network read_network(const std::filesystem::path& folder, const json_file& config,
                            const llama_options& options) {
  const llama::config c = llama_config(config);
  const dyn::nn::rotary_embedding rotary(rotary_frequencies(config, c.head_dim));
  weight_reader weights(folder, c, options);
  const std::int64_t width = c.hidden_size, inner = c.intermediate_size;
  const std::int64_t queries = c.heads * c.head_dim, keys = c.key_value_heads * c.head_dim;
  std::vector<llama::block> blocks;
  for (std::int64_t i = 0; i < c.layers; ++i) {
    const std::string layer = "layers." + std::to_string(i) + ".", attention = layer + "self_attn.";
    blocks.push_back(
        {weights.norm(layer + "input_layernorm"), weights.norm(layer + "post_attention_layernorm"),
         weights.stacked(
             {{attention + "q_proj", queries}, {attention + "k_proj", keys}, {attention + "v_proj", keys}},
             width, c.has_qkv_bias),
         weights.stacked({{attention + "o_proj", width}}, queries, c.has_output_bias),
         weights.stacked({{layer + "mlp.gate_proj", inner}, {layer + "mlp.up_proj", inner}}, width,
                         c.has_mlp_bias),
         weights.stacked({{layer + "mlp.down_proj", width}}, inner, c.has_mlp_bias)});
  }
  // An error in the head goes straight into the logits, so it keeps 8 bits or more.
  const auto table = [&](const char* name) {
    return weights.stacked({{name, c.vocab_size}}, width, false, 8);
  };
  const llama::projection embeddings = table("embed_tokens");
  llama::network network{c,
                         embeddings.weight,
                         rotary,
                         std::move(blocks),
                         weights.norm("norm"),
                         c.ties_embeddings ? embeddings : table("lm_head")};
  weights.require_all_used();
  return network;
}

}  // namespace

struct llama_model::state {
  dyn::compiled_function<llama::network> network;
  std::vector<dyn::nn::kv_cache> caches;
};

llama_model::llama_model(const std::filesystem::path& folder, const llama_options& options,
                         const dyn::options& settings) {
  if (options.bits != 32 && options.bits != 16 && options.bits != 8 && options.bits != 4)
    throw std::runtime_error("the weights can have 32, 16, 8 or 4 bits, not " + std::to_string(options.bits));
  if (options.context < 1) throw std::runtime_error("the context must hold at least one token");
  const json_file config = read_config(folder);
  const llama::network network = read_network(folder, config, options);
  const llama::config& c = network.sizes;
  std::int64_t context = std::min(options.context, size_setting(config, "max_position_embeddings", 2048));
  // Within its window, Mistral's attention is the ordinary one. A null `sliding_window` means no window.
  if (config["model_type"] == "mistral") {
    const std::int64_t otherwise = config[""].contains("sliding_window") ? context : 4096;
    context = std::min(context, size_setting(config, "sliding_window", otherwise));
  }
  state_ = std::make_unique<state>(state{dyn::compile(network, settings), {}});
  for (std::int64_t i = 0; i < c.layers; ++i)
    state_->caches.emplace_back(dyn::shape{c.key_value_heads, context, c.head_dim});
}

llama_model::~llama_model() = default;

dyn::tensor<float> llama_model::read(std::span<const std::int64_t> tokens, bool last_only) {
  if (tokens.empty()) throw dyn::shape_error("the model needs at least one token to go on from");
  check_length(length() + std::ssize(tokens), max_length());
  std::vector<float> positions(tokens.size());
  std::iota(positions.begin(), positions.end(), static_cast<float>(length()));
  const dyn::no_grad untracked;
  return state_->network(tokens, std::span<const float>(positions), state_->caches, last_only);
}

double llama_model::loss(std::span<const std::int64_t> tokens, std::span<const std::int64_t> followers) {
  return -sum(gather(log_softmax(logits(tokens), 1), 1, unsqueeze(dyn::from(followers), 1))).item();
}

void llama_model::truncate(std::int64_t count) {
  for (dyn::nn::kv_cache& cache : state_->caches) cache.truncate(count);
}
std::int64_t llama_model::length() const { return state_->caches[0].length(); }
std::int64_t llama_model::max_length() const { return state_->caches[0].capacity(); }
dyn::statistics llama_model::stats() const { return state_->network.stats(); }

}  // namespace models
