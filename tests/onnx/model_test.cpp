// An ONNX model is a compiled function and a module.
#include <dyn/io.hpp>
#include <dyn/onnx.hpp>
#include <thread>

#include "writer.hpp"

namespace {

using namespace expect;
using namespace onnx_writer;

/// `layer()` gives 0, 5, 6, 17, 14, 29 and so on for these rows.
floats rows(std::int64_t count) { return counting({count, 2}); }

auto as_function(const dyn::onnx_model& model) {
  return [=](const floats& x) { return model({x})[0].as<float>(); };
}

}  // namespace

TEST_CASE("onnx: a model lists its ports, and runs by position and by name") {
  const dyn::onnx_model model = load(layer());
  CHECK(model.input_names() == strings{"x"});
  CHECK(model.output_names() == strings{"y"});
  const dyn::onnx_port& port = model.inputs()[0];
  CHECK(port.dtype == dyn::dtype::float32);
  const auto declared = port.shape.value_or(std::vector<dyn::onnx_port::dimension>(2));
  CHECK((declared[0].size == -1 && declared[0].name == "n" && declared[1].size == 2));
  CHECK(holds(model({rows(2)})[0], {1, 4}, {0, 5, 6, 17}));
  CHECK(holds(model.run({{"x", rows(1)}}).at("y"), {1, 2}, {0, 5}));
}

TEST_CASE("onnx: wrong arguments are named") {
  const dyn::onnx_model model = load(layer());
  CHECK(throws([&] { model({}); }, {"got 0 inputs", "\"x\""}));
  CHECK(throws([&] { model.run({}); }, {"\"x\" is missing"}));
  CHECK(throws([&] { model.run({{"x", rows(1)}, {"z", rows(1)}}); }, {"no input \"z\""}));
  CHECK(throws([&] { model({dyn::ones<double>({1, 2})}); }, {"\"x\" holds float64", "float32"}));
  CHECK(throws<dyn::shape_error>([&] { model({counting({2, 3})}); }, {"[2, 3]", "[n, 2]"}));
  const dyn::onnx_model unfit =
      load(input("x", {-1}) + list("shape", {3}) + node("Reshape", {"x", "shape"}, {"y"}) + output("y"));
  CHECK(throws<dyn::shape_error>([&] { unfit({counting({2})}); }, {"node \"y\" (Reshape)"}));
  CHECK(holds(unfit({counting({3})})[0], {0, 1, 2}));
}

TEST_CASE("onnx: shape arithmetic breaks no graph, and new sizes stop compiling") {
  const dyn::no_grad inference;
  const dyn::onnx_model model = load(layer(), {.fullgraph = true});
  for (std::int64_t count = 2; count < 12; ++count)
    CHECK(model({rows(count)})[0].shape() == dyn::shape{1, 2 * count});
  CHECK(model.stats().graph_breaks == 0);
  CHECK(model.stats().compiles == 2);
}

TEST_CASE("onnx: a size that depends on the data is a graph break") {
  const std::string graph = input("x", {-1}) + node("Relu", {"x"}, {"kept"}) +
                            node("NonZero", {"kept"}, {"places"}) + node("Neg", {"places"}, {"y"}) +
                            output("y");
  const dyn::onnx_model model = load(graph);
  CHECK(holds(model({floats{1, -1, 2}})[0], {1, 2}, {0, -2}));
  CHECK(holds(model({floats{-1, 3, -2}})[0], {1, 1}, {-1}));
  CHECK(model.stats().graph_breaks == 2);
  CHECK(throws<dyn::graph_break_error>([&] { load(graph, {.fullgraph = true})({floats{1}}); }, {"nonzero"}));
}

TEST_CASE("onnx: in a compiled function a model's ops join that graph") {
  const dyn::no_grad inference;
  const auto model = as_function(load(layer()));
  const auto around = [&](const floats& x) -> floats { return model(x - 1) * 2; };
  CHECK(gives([&] { return around(rows(2) + 1); }, {1, 4}, {0, 10, 12, 34}));
  CHECK(dyn::explain(around, rows(2)).graphs.size() == 1);
}

TEST_CASE("onnx: a model is exported with dynamic sizes, saved and loaded") {
  const dyn::no_grad inference;
  const auto exported = dyn::export_graph(as_function(load(layer())), dyn::dynamic_dims(rows(2), {0}));
  const scratch_folder folder;
  dyn::save_graph(folder / "layer.safetensors", exported.graph());
  const dyn::executor loaded(dyn::load_graph(folder / "layer.safetensors"));
  CHECK(holds(loaded.run({rows(3)})[0], {1, 6}, {0, 5, 6, 17, 14, 29}));
}

TEST_CASE("onnx: a model trains, and its state is saved, loaded and cloned") {
  const dyn::onnx_model model = load(layer());
  const dyn::onnx_model copy = dyn::clone(model);
  const dyn::tensor_map before = dyn::state_dict(model);
  REQUIRE(before.size() == 2);
  dyn::optim::sgd descent(dyn::parameters(model), {.lr = 0.5});
  // Of the four results, only the first is cut off by the ReLU.
  sum(as_function(model)(rows(2))).backward();
  descent.step();
  CHECK(holds(dyn::state_dict(model).at("w"), {2, 2}, {0, 1, 1.5, 2}));
  CHECK(holds(dyn::state_dict(model).at("b"), {-5.5, 0}));
  CHECK(holds(model({rows(2)})[0], {1, 4}, {0, 2, 0, 8}));
  CHECK(holds(copy({rows(2)})[0], {1, 4}, {0, 5, 6, 17}));
  dyn::load_state_dict(model, before);
  CHECK(holds(model({rows(2)})[0], {1, 4}, {0, 5, 6, 17}));
}

TEST_CASE("onnx: work on weights alone is done once, and again when they change") {
  const dyn::no_grad inference;
  const dyn::onnx_model model =
      load(input("x", {2}) + stored<float>("w", {2}, {4, 9}) + node("Sqrt", {"w"}, {"root"}) +
           node("Mul", {"x", "root"}, {"y"}) + output("y"));
  const floats x{1, 10};
  CHECK(holds(model({x})[0], {2, 30}));
  CHECK(dyn::explain(as_function(model), x).graphs.at(0).ops() == strings{"mul"});
  dyn::load_state_dict(model, {{"w", floats{16, 25}}});
  CHECK(holds(model({x})[0], {4, 50}));
}

TEST_CASE("onnx: vmap, jvp and autocast act on a model") {
  const auto model = as_function(load(layer()));
  CHECK(holds(dyn::vmap(model)(counting({2, 1, 2})), {2, 1, 2}, {0, 5, 6, 17}));
  const floats direction = dyn::ones({2, 2});
  CHECK(
      holds(std::get<1>(dyn::jvp(model, std::tuple(rows(2)), std::tuple(direction))), {1, 4}, {0, 6, 4, 6}));
  const dyn::autocast rounding({.dtype = dyn::dtype::bfloat16});
  CHECK(holds(model(reshape(floats{257, 0}, {1, 2})), {1, 2}, {251, 513}));
}

TEST_CASE("onnx: threads share a model") {
  const dyn::onnx_model model = load(layer());
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(3);
    for (std::int64_t count = 2; count < 5; ++count) {
      threads.emplace_back([&, count] {
        const dyn::no_grad inference;
        for (int call = 0; call < 20; ++call)
          right += values_of(model({rows(count)})[0]).back() == 12.0L * count - 7 ? 1 : 0;
      });
    }
  }
  CHECK(right == 60);
}

TEST_CASE("onnx: parameters of another type than float are not passed over") {
  const dyn::onnx_model model =
      load(stored<double>("w", {2, 2}, {1, 2, 3, 4}) + node("MatMul", {"w", "w"}, {"y"}) + output("y"));
  CHECK(throws<dyn::error>([&] { dyn::parameters(model); }, {"w holds float64", "parameters<float>"}));
  CHECK(dyn::parameters<double>(model).size() == 1);
}
