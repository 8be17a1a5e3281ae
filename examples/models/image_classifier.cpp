// Sizes a ResNet from its config.json, loads its weights and compiles it.
#include "checkpoint.hpp"
#include "load.hpp"
#include "models.hpp"
#include "resnet.hpp"

namespace models {
namespace {

/// A file may leave out what timm's defaults say.
resnet::config resnet_config(const checkpoint& files) {
  const bool is_deeper = files.choice("architecture", {"resnet18", "resnet34"}) == 1;
  files.allow_only("model_args", {"layers", "channels", "num_classes", "in_chans", "global_pool"});
  files.require("model_args/in_chans", {"3"});
  for (const char* key : {"global_pool", "model_args/global_pool"}) files.require(key, {"avg"});
  const std::vector<std::int64_t> of_18{2, 2, 2, 2}, of_34{3, 4, 6, 3};
  return {.layers = files.sizes("model_args/layers", is_deeper ? of_34 : of_18, checkpoint::most_layers),
          .channels = files.sizes("model_args/channels", {64, 128, 256, 512}),
          .num_classes = files.size("num_classes", 1000)};
}

}  // namespace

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
