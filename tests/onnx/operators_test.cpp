// What ONNX specifies, but neither its own tests nor ONNX Runtime can show.
#include <dyn/onnx.hpp>

#include "writer.hpp"

using namespace expect;
using namespace onnx_writer;

TEST_CASE("onnx: a mask of one column is broadcast in opset 23, and hides the other keys from opset 24") {
  const std::string graph = input("q", {1, 1, 1, 1}) + stored<float>("v", {1, 1, 2, 1}, {1, 3}) +
                            stored<float>("mask", {1, 1}, {0}) +
                            node("Attention", {"q", "v", "v", "mask"}, {"y"}) + output("y");
  for (const std::int64_t opset : {23, 24})
    CHECK(holds(load_bytes(model_of(graph, opset))({dyn::zeros({1, 1, 1, 1})})[0], {1, 1, 1, 1},
                {opset == 23 ? 2.0L : 1.0L}));
}

TEST_CASE("onnx: a seeded operator draws anew each time, and the same numbers after each load") {
  const std::string draw =
      node("Dropout", {"x", "half", "on"}, {"drawn"}, attribute("seed", 1)) + output("drawn");
  const std::string ends = input("x", {64}) + input("on", {}, bool8) + number("half", 0.5) + output("y");
  const std::string body = input("turn", {}, int64) + input("goes_on", {}, bool8) + output("goes_on") + draw;
  const std::string loop = ends + stored<std::int64_t>("turns", {}, {2}) +
                           node("Loop", {"turns", ""}, {"y"}, subgraph("body", body));
  const std::vector<dyn::any_tensor> inputs{dyn::ones({64}), dyn::full<bool>({}, true)};
  const dyn::onnx_model model = load(loop);
  const floats first = model(inputs)[0].as<float>();
  CHECK(values_of(first[0]) != values_of(first[1]));
  CHECK(values_of(first) != values_of(model(inputs)[0]));
  CHECK(values_of(first) == values_of(load(loop)(inputs)[0]));
  const std::string scan =
      node("Scan", {"x"}, {"y"}, attribute("num_scan_inputs", 1) + subgraph("body", input("row", {}) + draw));
  CHECK(throws<dyn::format_error>([&] { load(ends + scan); },
                                  {"Scan around a random operator that has a seed"}));
}

TEST_CASE("onnx: an empty tensor can be joined to any other") {
  const dyn::onnx_model model =
      load(input("x", {1, 2}) + stored<float>("none", {0, 0}, {}) +
           node("Concat", {"none", "x"}, {"y"}, attribute("axis", 0)) + output("y"));
  CHECK(holds(model({counting({1, 2})})[0], {1, 2}, {0, 1}));
}

TEST_CASE("onnx: a loop of no turns gives the declared type, and never guesses one") {
  const auto counting_to = [](const std::string& declared) {
    const std::string body = input("turn", {}, int64) + input("goes_on", {}, bool8) + output("goes_on") +
                             field(12, field(1, "turn") + declared);
    return load(input("n", {}, int64) + node("Loop", {"n", ""}, {"y"}, subgraph("body", body)) + output("y"));
  };
  const dyn::any_tensor none = dyn::full<std::int64_t>({}, 0), two = dyn::full<std::int64_t>({}, 2);
  const dyn::any_tensor empty = counting_to(field(2, field(1, field(1, int64))))({none})[0];
  CHECK((empty.dtype() == dyn::dtype::int64 && empty.shape() == dyn::shape{0}));
  CHECK(holds(counting_to("")({two})[0], {0, 1}));
  CHECK(throws([&] { counting_to("")({none}); }, {"ran no turns", "\"turn\""}));
}
