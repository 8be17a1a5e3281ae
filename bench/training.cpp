// The TRAINING table of workloads.py: forward, backward and an Adam update, as one step.
#include "workload.hpp"

namespace bench {
namespace {

using tensor = dyn::tensor<float>;
using weights = std::vector<dyn::parameter<float>>;
using model = tensor (*)(const tensor& x, const weights& w);

tensor mlp(const tensor& x, const weights& w) {
  return linear(relu(linear(relu(linear(x, w[0], w[1])), w[2], w[3])), w[4], w[5]);
}

tensor cnn(const tensor& x, const weights& w) {
  const tensor first = max_pool2d(relu(conv2d(x, w[0], w[1])), 2);
  return linear(flatten(max_pool2d(relu(conv2d(first, w[2], w[3])), 2), 1), w[4], w[5]);
}

tensor encoder_block(const tensor& x, const tensor& qkv, const tensor& out, const tensor& up,
                     const tensor& down) {
  const tensor heads =
      permute(reshape(matmul(layer_norm(x, {384}), qkv), {8, 128, 3, 12, 32}), {2, 0, 3, 1, 4});
  const tensor mixed = matmul(softmax(matmul(heads[0], transpose(heads[1], 2, 3)) * 0.17, -1), heads[2]);
  const tensor y = x + matmul(reshape(transpose(mixed, 1, 2), {8, 128, 384}), out);
  return y + matmul(gelu(matmul(layer_norm(y, {384}), up)), down);
}

tensor transformer(const tensor& x, const weights& w) {
  const tensor y = encoder_block(encoder_block(x, w[0], w[1], w[2], w[3]), w[4], w[5], w[6], w[7]);
  return linear(mean(y, 1), w[8], w[9]);
}

weights as_weights(std::span<const array> arrays) {
  weights all;
  for (const array& each : arrays) all.emplace_back(array_traits<tensor>::from(each));
  return all;
}

/// Follows the protocol that torch_training.py describes. The first input is the batch; the rest are trained.
class trainer final : public contender {
 public:
  trainer(model scores, const std::vector<array>& inputs, bool compiles)
      : weights_(as_weights(std::span(inputs).subspan(1))), optimizer_(weights_, {.lr = timed_rate}) {
    batch_ = array_traits<tensor>::from(inputs[0]);
    labels_ = dyn::arange<std::int64_t>(0, batch_.size(0)) % 10;
    step_ = [this, scores]() -> tensor {
      optimizer_.zero_grad();
      const tensor loss = cross_entropy(scores(batch_, weights_), labels_);
      loss.backward();
      optimizer_.step();
      return loss;
    };
    if (compiles) step_ = dyn::compile(step_, {.fullgraph = true});
  }

  void call(int times) override {
    for (int i = 0; i < times; ++i) step_();
  }
  void call_and_keep() override {
    optimizer_.set_lr(compared_rate);
    for (float& loss : losses_) loss = step_().item();
    optimizer_.set_lr(timed_rate);
  }
  std::vector<array> kept() const override { return {{{std::ssize(losses_)}, losses_}}; }
  std::vector<array> inputs() const override { return {}; }

 private:
  static constexpr double compared_rate = 1e-4, timed_rate = 1e-9;

  weights weights_;
  dyn::optim::adam optimizer_;
  tensor batch_;
  dyn::tensor<std::int64_t> labels_;
  std::function<tensor()> step_;
  std::vector<float> losses_ = std::vector<float>(3);
};

workload training_step(std::string name, model scores, const input& batch,
                       const std::vector<input>& trained) {
  const auto make_inputs = [=] {
    std::mt19937 random;
    std::vector<array> all{draw<float>(batch, random)};
    for (const input& each : trained) all.push_back(draw<float>(0.05 * each, random));
    return all;
  };
  const auto factory = [=](bool compiles) -> contender_factory {
    return
        [=](const std::vector<array>& inputs) { return std::make_unique<trainer>(scores, inputs, compiles); };
  };
  return {std::move(name), make_inputs, factory(true), factory(false), {}};
}

const register_table training(
    "TRAINING",
    {training_step("train_mlp", mlp, randn(64, 784),
                   {randn(256, 784), randn(256), randn(128, 256), randn(128), randn(10, 128), randn(10)}),
     training_step("train_cnn", cnn, randn(64, 1, 28, 28),
                   {randn(32, 1, 3, 3), randn(32), randn(64, 32, 3, 3), randn(64), randn(10, 1600),
                    randn(10)}),
     training_step("train_transformer", transformer, randn(8, 128, 384),
                   {randn(384, 1152), randn(384, 384), randn(384, 1536), randn(1536, 384), randn(384, 1152),
                    randn(384, 384), randn(384, 1536), randn(1536, 384), randn(10, 384), randn(10)})});

}  // namespace
}  // namespace bench
