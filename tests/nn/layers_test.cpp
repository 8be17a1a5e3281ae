// Each layer's outputs, gradients, keys, buffers and first values against PyTorch's.
#include "recorded.hpp"

namespace layers_test {
namespace {

using namespace recorded;
namespace nn = dyn::nn;
using tensors = layer_case::tensors;

const auto on_ids = [](const auto& layer, const tensors& /*in*/) {
  return layer(ints{{3, 1, 1}, {0, 3, 4}});
};

TEST_CASE("linear, embedding and sequential layers match PyTorch's") {
  CHECK(matches("linear", {{2, 2, 4}}, {nn::linear(4, 3), on_one_input}));
  CHECK(matches("linear_no_bias", {{4}}, {nn::linear(4, 3, false), on_one_input}));
  CHECK(matches("embedding", {}, {nn::embedding(5, 2, -2), on_ids}));
  const nn::sequential layers(
      nn::embedding(5, 3), [](auto x) { return tanh(x); }, nn::sequential(nn::linear(3, 2), nn::dropout(0)));
  CHECK(matches("sequential", {}, {layers, on_ids}));
  CHECK(layers.get<nn::embedding>(0).weight.size(0) == 5);
  CHECK(throws([&] { layers.get<nn::linear>(0); }, {"position 0", "type"}));
  CHECK(throws<dyn::index_error>([&] { layers.get<nn::linear>(3); }, {"3 layers"}));
  const nn::sequential other = dyn::clone(layers);
  other.get<nn::embedding>(0).weight.assign(dyn::zeros<float>({5, 3}));
  CHECK(values_of(layers.get<nn::embedding>(0).weight)[0] != 0);
}

TEST_CASE("the layers that normalise match PyTorch's") {
  CHECK(matches("layer_norm", {{3, 4}}, {nn::layer_norm(4), on_one_input}));
  CHECK(matches("layer_norm_no_bias", {{2, 2, 3}}, {nn::layer_norm({2, 3}, 0.1, true, false), on_one_input}));
  CHECK(matches("layer_norm_plain", {{3, 4}}, {nn::layer_norm(4, 1e-5, false), on_one_input}));
  CHECK(matches("rms_norm", {{3, 4}}, {nn::rms_norm(4, 0.1), on_one_input}));

  const auto train_twice_then_evaluate = [](const nn::batch_norm2d& layer, const tensors& in) {
    tensors out{layer(in[0]), layer(in[0] * in[0])};
    dyn::train(layer, false);
    out.push_back(layer(in[0]));
    return out;
  };
  const std::vector<dyn::shape> images{{2, 2, 1, 3}};
  CHECK(matches("batch_norm2d", images, {nn::batch_norm2d(2), train_twice_then_evaluate}));
  CHECK(matches("batch_norm2d_average", images,
                {nn::batch_norm2d(2, 0.1, std::nullopt, false), train_twice_then_evaluate}, false));
  CHECK(matches("batch_norm2d_untracked", images,
                {nn::batch_norm2d(2, 1e-5, 0.1, true, false), train_twice_then_evaluate}));
  CHECK(throws<dyn::shape_error>([] { nn::batch_norm2d(2)(counting({3, 2})); }, {"[3, 2]"}));
}

TEST_CASE("the recurrent cells match PyTorch's") {
  const auto both = [](const nn::lstm_cell::state& state) { return tensors{state.first, state.second}; };
  CHECK(matches("lstm_cell", {{2, 3}, {2, 2}, {2, 2}},
                {nn::lstm_cell(3, 2),
                 [&](const auto& f, const tensors& in) { return both(f(in[0], {in[1], in[2]})); }}));
  CHECK(matches("lstm_cell_start", {{3}}, {nn::lstm_cell(3, 2, false), [&](const auto& f, const tensors& in) {
                                             return both(f(in[0], f(in[0])));
                                           }}));
  CHECK(matches("gru_cell", {{2, 3}, {2, 2}},
                {nn::gru_cell(3, 2), [](const auto& f, const tensors& in) { return f(in[0], in[1]); }}));
  CHECK(matches("gru_cell_start", {{3}}, {nn::gru_cell(3, 2, false), [](const auto& f, const tensors& in) {
                                            return f(in[0], f(in[0]));
                                          }}));
  CHECK(throws<dyn::shape_error>([] { nn::gru_cell(3, 2)(counting({4, 3}), counting({1, 2})); },
                                 {"[1, 2]", "[4, 2]"}));
}

TEST_CASE("a dropout layer drops only in training, and its gradient has the same mask") {
  const nn::dropout layer(0.75);
  const floats x = dyn::ones<float>({4000}).set_requires_grad();
  const floats y = layer(x);
  dyn::sum(y).backward();
  const numbers kept = values_of(y);
  CHECK(holds(x.grad(), kept));
  CHECK(std::ranges::count(kept, 0) + std::ranges::count(kept, 4) == 4000);
  CHECK(std::abs(std::ranges::count(kept, 4) - 1000) < 200);
  dyn::train(layer, false);
  CHECK(holds(layer(floats{1, 2}), {1, 2}));
  CHECK(throws([] { nn::dropout(1.5); }, {"1.5"}));
}

TEST_CASE("new layers start as PyTorch's do") {
  dyn::manual_seed(0);
  CHECK(starts_like("linear", dyn::state_dict(nn::linear(30, 400))));
  CHECK(starts_like("embedding", dyn::state_dict(nn::embedding(4, 400, 1))));
  CHECK(starts_like("layer_norm", dyn::state_dict(nn::layer_norm(4))));
  CHECK(starts_like("rms_norm", dyn::state_dict(nn::rms_norm(4))));
  CHECK(starts_like("batch_norm2d", dyn::state_dict(nn::batch_norm2d(4))));
  CHECK(starts_like("lstm_cell", dyn::state_dict(nn::lstm_cell(5, 100))));
  CHECK(starts_like("gru_cell", dyn::state_dict(nn::gru_cell(5, 130))));
}

}  // namespace
}  // namespace layers_test
