// Says what a photograph shows, with a ResNet from timm.
#include <algorithm>
#include <dyn/ops/shape/views.hpp>
#include <dyn/tensor/foreign.hpp>
#include <iomanip>
#include <numeric>

#include "../command_line.hpp"
#include "../hub/hub.hpp"
#include "../models/models.hpp"
#include "../text/read_json.hpp"
#include "imagenet_classes.hpp"
#include "preprocess.hpp"

namespace {

constexpr const char* usage =
    "usage: examples/run classify [OPTION...] IMAGE\n"
    "Prints the likeliest classes of a JPEG or PNG.\n"
    "  --model MODEL   a folder, or a name on huggingface.co; timm/resnet18.a1_in1k by default\n"
    "  --top N         5 by default\n"
    "  --logits        print the logit of every class instead, in the model's order";

/// timm writes the names of the classes into config.json unless they are ImageNet's.
std::string class_name(const json_file& config, std::size_t index, std::size_t count) {
  if (config.has("label_names")) {
    if (config.list("label_names").size() != count)
      config.refuse("label_names", "should have " + std::to_string(count) + " names");
    const auto name = config.get<std::string>("label_names/" + std::to_string(index));
    // A name may have a slash, which this escapes.
    return config.get("label_descriptions" + (nlohmann::json::json_pointer() / name).to_string(), name);
  }
  static const std::vector<std::string_view> imagenet = lines_of(imagenet_classes.substr(1));
  return count == imagenet.size() ? std::string(imagenet[index]) : "class " + std::to_string(index);
}

void print_likeliest(const std::vector<float>& logits, std::int64_t top, const json_file& config) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw std::runtime_error("the model gave a logit that is not finite; its weights are damaged");
  }
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t index) { return logits[index]; });
  const auto odds = [&, best = logits[order[0]]](double logit) { return std::exp(logit - best); };
  const double total = std::transform_reduce(logits.begin(), logits.end(), 0.0, std::plus(), odds);
  order.resize(std::min(top, std::ssize(order)));
  for (const std::size_t index : order) {
    const std::string name = class_name(config, index, logits.size());
    std::cout << std::fixed << std::setprecision(2) << std::setw(6) << 100 * odds(logits[index]) / total
              << "%  " << name << '\n';
  }
}

void classify(const command_line& given) {
  if (given.operands.size() != 1) throw usage_error("give one image");
  if (given.has("top") && given.has("logits")) throw usage_error("give --top or --logits, not both");
  const std::int64_t top = given.number<std::int64_t>("top").value_or(5);
  const colour_planes image = read_colour(given.operands[0]);

  const hub::model files(given.text("model", "timm/resnet18.a1_in1k"));
  files.require_type({"timm"});
  const json_file config = read_json(files.folder() / "config.json");
  const preprocessor prepare(config);
  files.fetch_weights();
  const models::image_classifier model(files.folder());

  const dyn::tensor<float> batch = reshape(dyn::from(prepare(image)), {1, 3, prepare.size(), prepare.size()});
  const std::vector<float> logits = model.logits(batch).to_vector();
  if (!given.has("logits")) return print_likeliest(logits, top, config);
  for (const float logit : logits) std::cout << std::setprecision(9) << logit << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return run_program({argv, argv + argc}, usage, {"model=", "top=", "logits"}, classify);
}
