// Modules, optimizers, frozen graphs and files on a device.
#include <dyn/io.hpp>

#include "agree.hpp"
#include "onnx/writer.hpp"
#include "support/scratch_folder.hpp"

namespace {
using namespace expect;

struct classifier {
  dyn::nn::linear hidden{6, 8}, out{8, 3};
  DYN_MODULE(classifier, hidden, out);

  floats operator()(const floats& x) const { return out(dyn::tanh(hidden(x))); }
};

numbers state_of(const dyn::tensor_map& state) {
  numbers all;
  for (const auto& [key, value] : state) {
    const numbers own = values_of(value);
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

TEST_CASE("training follows the CPU, and a warm step moves only its batch and the status word") {
  const floats x = noise({5, 6});
  const longs labels{0, 2, 1, 1, 0};
  const auto train = [&](dyn::device where) {
    dyn::manual_seed(3);
    const classifier model;
    const dyn::optim::adam optimizer(dyn::parameters(model), {.lr = 0.05});
    dyn::to(model, where);
    dyn::to(optimizer, where);
    const auto step = dyn::compile(
        [&](const floats& batch, const longs& wanted) {
          optimizer.zero_grad();
          const floats loss = dyn::cross_entropy(model(batch), wanted);
          loss.backward();
          optimizer.step();
          return dyn::detach(loss);
        },
        {.fullgraph = true, .device = where});
    for (int call = 0; call < 3; ++call) step(x, labels);
    const std::int64_t before = step.stats().bytes_transferred;
    CHECK(step(x, labels).device() == where);
    // A word goes up and comes back for the labels' check on their own line, and again for the graph's.
    if (where != dyn::device()) CHECK(step.stats().bytes_transferred - before == 5 * 6 * 4 + 5 * 8 + 4 * 4);
    CHECK(model.hidden.weight.device() == where);
    return std::pair(state_of(dyn::state_dict(model)), state_of(dyn::state_dict(optimizer)));
  };
  const auto wanted = train("cpu"), found = train(test_device());
  CHECK(near(found.first, wanted.first));
  CHECK(near(found.second, wanted.second));
}

TEST_CASE("an ONNX model runs where its weights are, or where its options say") {
  const floats x = counting({2, 2});
  const dyn::onnx_model moved = onnx_writer::load(onnx_writer::layer());
  dyn::to(moved, test_device());
  for (const dyn::onnx_model& model :
       {moved, onnx_writer::load(onnx_writer::layer(), {.device = test_device()})}) {
    const dyn::any_tensor y = model({x})[0];
    CHECK(y.device() == test_device());
    CHECK(holds(y, {1, 4}, {0, 5, 6, 17}));
    CHECK(model.stats().graph_breaks == 0);
  }
}

TEST_CASE("an ONNX attention gives NaN or 0 where its softmax is NaN, as the file says") {
  const floats queries{{0}, {-3e38F}, {not_a_number}}, values{{5, 1}, {7, inf}};
  for (const bool guards : {false, true}) {
    const dyn::onnx_model model =
        onnx_writer::load(onnx_writer::guarded_attention(guards), {.device = test_device()});
    const long double undefined = guards ? 0 : not_a_number;
    CHECK(holds(model({queries, floats{0, 0}, values})[0], {3, 2},
                {6, inf, undefined, not_a_number, undefined, not_a_number}));
    const auto total = [&](const floats& q, const floats& v) {
      return floats(sum(model({q, floats{0, 0}, v})[0].as<float>()));
    };
    const floats finite{{5, 1}, {7, 3}}, first_two = narrow(queries, 0, 0, 2);
    CHECK(holds(dyn::grad(total)(queries, finite), {3, 1}, {2, undefined, undefined}));
    for (const floats& some : {first_two, queries}) {
      CHECK(holds(dyn::grad([&](const floats& v) { return total(some, v); })(finite), {2, 2},
                  numbers(4, undefined + 0.5)));
    }
  }
}

TEST_CASE("a gradient moves with its parameter, and an optimizer's state follows it") {
  const dyn::nn::linear layer(1, 1, false);
  layer.weight.assign(floats{{1}});
  const dyn::optim::sgd optimizer(dyn::parameters(layer), {.lr = 1, .momentum = 0.5});
  layer.weight.set_grad(floats{{2}});
  optimizer.step();
  dyn::to(layer, test_device());
  CHECK(layer.weight.requires_grad());
  CHECK(layer.weight.grad().device() == test_device());
  optimizer.step();
  CHECK(layer.weight.device() == test_device());
  CHECK(layer.weight.item() == 1 - 2 - 3);
}

TEST_CASE("a state is saved from a device, and loading leaves each cell on its own") {
  const scratch_folder folder;
  const classifier saved, on_cpu, there;
  dyn::to(saved, test_device());
  dyn::to(there, test_device());
  dyn::save_safetensors(folder / "state", dyn::state_dict(saved));
  dyn::load_state_dict(there, dyn::load_safetensors(folder / "state"));
  dyn::load_state_dict(on_cpu, dyn::state_dict(saved));
  CHECK(there.out.bias.device() == test_device());
  CHECK(on_cpu.out.bias.device() == dyn::device());
  CHECK(state_of(dyn::state_dict(there)) == state_of(dyn::state_dict(saved)));
  CHECK(state_of(dyn::state_dict(on_cpu)) == state_of(dyn::state_dict(saved)));
  dyn::save_npy(folder / "array", dyn::transpose(dyn::to(counting({2, 2}), test_device()), 0, 1));
  CHECK(holds(dyn::load_npy(folder / "array"), {2, 2}, {0, 2, 1, 3}));
}

TEST_CASE("a graph that was frozen on a device is saved without one, and runs on either") {
  const scratch_folder folder;
  const floats weights = dyn::to(floats{1, 2}, test_device());
  const auto frozen = dyn::export_graph([&](const floats& x) { return x * weights + 1; }, weights);
  CHECK(holds(frozen(weights), {2, 5}));
  dyn::save_graph(folder / "graph", frozen.graph());
  for (const dyn::device where : {dyn::device(), test_device()}) {
    const dyn::executor runner(dyn::load_graph(folder / "graph"), {.device = where});
    const floats y = runner.run({floats{3, 4}}).at(0).as<float>();
    CHECK(y.device() == where);
    CHECK(holds(y, {4, 9}));
  }
}

}  // namespace
