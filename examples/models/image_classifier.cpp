// Sizes a ResNet from its config.json, loads its weights and compiles it.
#include <algorithm>

#include "checkpoint.hpp"
#include "load.hpp"
#include "models.hpp"
#include "resnet.hpp"

namespace models {
namespace {

/// A list with a size for each of the network's stages.
std::vector<std::int64_t> stage_sizes(const json_file& config, const std::string& key,
                                      std::vector<std::int64_t> sizes, std::int64_t most) {
  if (!config.has(key)) return sizes;
  if (config.list(key).size() != sizes.size())
    config.refuse(key, "should have " + std::to_string(sizes.size()) + " integers");
  for (std::size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = config.integer(key + "/" + std::to_string(i), {}, 1, most);
  return sizes;
}

/// The network's sizes. A setting that the file leaves out gets timm's default.
resnet::config resnet_config(const json_file& config) {
  config.require("architecture", {"resnet18", "resnet34"});
  config.require_if_present("model_args/in_chans", {3});
  for (const char* key : {"global_pool", "model_args/global_pool"}) config.require_if_present(key, {"avg"});
  constexpr std::string_view known[] = {"layers", "channels", "num_classes", "in_chans", "global_pool"};
  for (const auto& argument : config["model_args"].items()) {
    if (std::ranges::count(known, argument.key()) == 0)
      config.refuse("model_args/" + argument.key(), "is a setting that this model does not have");
  }
  const std::vector<std::int64_t> of_18{2, 2, 2, 2}, of_34{3, 4, 6, 3};
  const bool is_deeper = config["architecture"] == "resnet34";
  return {.layers = stage_sizes(config, "model_args/layers", is_deeper ? of_34 : of_18, most_layers),
          .channels = stage_sizes(config, "model_args/channels", {64, 128, 256, 512}, largest_size),
          .num_classes = size_setting(config, "num_classes", 1000)};
}

}  // namespace

struct image_classifier::state {
  dyn::compiled_function<resnet::network> network;
};

image_classifier::image_classifier(const std::filesystem::path& folder, const dyn::options& settings) {
  const resnet::config sizes = resnet_config(read_config(folder));
  state_ = std::make_unique<state>(state{load<resnet::network>(sizes, read_weights(folder), settings)});
}

image_classifier::~image_classifier() = default;

dyn::tensor<float> image_classifier::logits(const dyn::tensor<float>& images) const {
  const dyn::no_grad untracked;
  return state_->network(images);
}

dyn::statistics image_classifier::stats() const { return state_->network.stats(); }

}  // namespace models
