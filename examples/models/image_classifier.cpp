// Sizes a ResNet from its config.json, loads its weights and compiles it.
#include "checkpoint.hpp"
#include "load.hpp"
#include "models.hpp"
#include "resnet.hpp"

namespace models {
namespace {

/// A file may leave out what timm's defaults say.
resnet::config resnet_config(const checkpoint& files) {
  files.require("model_type", {"timm_wrapper"});
  const bool is_deeper = files.require("architecture", {"resnet18", "resnet34"}) == 1;
  files.allow_only("model_args", {"layers", "channels"});
  return {.layers = is_deeper ? files.sizes("model_args/layers", {3, 4, 6, 3})
                              : files.sizes("model_args/layers", {2, 2, 2, 2}),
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
