// The SEEDED_MODELS table of seeded_models.py: the examples' networks on random weights, so nothing is
// fetched.
#include "../examples/models/gpt2.hpp"
#include "../examples/models/minilm.hpp"
#include "../examples/models/resnet.hpp"
#include "workload.hpp"

namespace bench {
namespace {

using tensor = dyn::tensor<float>;
using forward_pass = std::function<tensor()>;

class model_call final : public contender {
 public:
  explicit model_call(forward_pass forward) : forward_(dyn::with<dyn::no_grad>(std::move(forward))) {}

  void call(int times) override {
    for (int i = 0; i < times; ++i) forward_();
  }
  void call_and_keep() override { kept_ = forward_(); }
  std::vector<array> kept() const override { return {array_traits<tensor>::values(kept_)}; }
  std::vector<array> inputs() const override { return {}; }

 private:
  forward_pass forward_;
  tensor kept_;
};

/// The inputs are the parameters in their order. `bind` gives the call of a network that has them.
template <class Network, class Config>
workload seeded(std::string name, const Config& sizes,
                const std::function<forward_pass(const Network&)>& bind) {
  const auto make_inputs = [=] {
    dyn::manual_seed(0);
    const dyn::default_device on_host("cpu");
    std::vector<array> all;
    for (const auto& each : dyn::parameters(Network(sizes)))
      all.push_back(array_traits<tensor>::values(each.value()));
    return all;
  };
  const auto compiled = [=](const std::vector<array>& inputs) {
    const dyn::skip_init overwritten;
    const Network network(sizes);
    for (std::size_t k = 0; const auto& each : dyn::parameters(network))
      each.assign(array_traits<tensor>::from(inputs[k++]));
    dyn::train(network, false);
    return std::make_unique<model_call>(dyn::compile(bind(network), {.fullgraph = true}));
  };
  return {std::move(name), make_inputs, compiled, {}, {}};
}

dyn::tensor<std::int64_t> token_ids(std::int64_t count) {
  return dyn::arange<std::int64_t>(count) * 101 % 30000;
}

/// Reads `length` tokens after `past` whose keys and values are zeros.
workload gpt2(std::string name, std::int64_t past, std::int64_t length) {
  using namespace models::gpt2;
  constexpr config sizes{50257, 1024, 768, 3072, 12, 12, 1e-5};
  return seeded<network>(std::move(name), sizes, [=](const network& model) -> forward_pass {
    const auto cache = std::make_shared<std::vector<layer_cache>>();
    for (std::int64_t i = 0; i < sizes.n_layer; ++i) cache->emplace_back(sizes);
    return [=, ids = token_ids(length)] { return model(ids, *cache, past, true); };
  });
}

workload minilm(std::string name, std::int64_t batch) {
  using namespace models::minilm;
  return seeded<network>(std::move(name), config{30522, 512, 2, 384, 1536, 6, 12, 1e-12},
                         [=](const network& model) -> forward_pass {
                           const dyn::tensor<std::int64_t> ids = reshape(token_ids(batch * 64), {batch, 64}),
                                                           mask = ones_like(ids);
                           return [=] { return model(ids, mask); };
                         });
}

workload resnet18(std::string name, std::int64_t batch) {
  using namespace models::resnet;
  return seeded<network>(std::move(name), config{{2, 2, 2, 2}, {64, 128, 256, 512}, 1000},
                         [=](const network& model) -> forward_pass {
                           const tensor images =
                               reshape(dyn::cast<float>(token_ids(batch * 3 * 224 * 224)) / 30000,
                                       {batch, 3, 224, 224});
                           return [=] { return model(images); };
                         });
}

const register_table seeded_models("SEEDED_MODELS", {gpt2("gpt2_prefill", 0, 128), gpt2("gpt2_step", 128, 1),
                                                     minilm("minilm_1", 1), minilm("minilm_32", 32),
                                                     resnet18("resnet18_1", 1), resnet18("resnet18_16", 16)});

}  // namespace
}  // namespace bench
