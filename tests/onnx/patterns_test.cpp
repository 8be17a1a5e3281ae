// Layers that an exporter has spelled out become dyn's own ops, and still give what the file says.
#include <dyn/onnx.hpp>
#include <numbers>

#include "writer.hpp"

namespace {

using namespace expect;
using namespace onnx_writer;

dyn::report explained(const dyn::onnx_model& model, const std::vector<dyn::any_tensor>& inputs) {
  const dyn::no_grad inference;
  return dyn::explain([&] { return model(inputs)[0]; });
}
bool has_op(const dyn::onnx_model& model, const std::vector<dyn::any_tensor>& inputs, const std::string& op) {
  return std::ranges::count(explained(model, inputs).graphs.at(0).ops(), op) != 0;
}

std::string gelu_with(float divisor) {
  return input("x", {2}) + number("root", divisor) + number("one", 1) + number("half", 0.5) +
         node("Div", {"x", "root"}, {"a"}) + node("Erf", {"a"}, {"b"}) + node("Add", {"b", "one"}, {"c"}) +
         node("Mul", {"x", "c"}, {"d"}) + node("Mul", {"d", "half"}, {"y"}) + output("y");
}

/// The queries, the keys and the values are all `x`.
std::string attention() {
  return input("x", {1, 2, 1}) + input("mask", {2, 2}) + number("two", 2) +
         node("Transpose", {"x"}, {"keys"}, list_attribute("perm", {0, 2, 1})) +
         node("MatMul", {"x", "keys"}, {"scores"}) + node("Div", {"scores", "two"}, {"scaled"}) +
         node("Add", {"scaled", "mask"}, {"masked"}) + node("Softmax", {"masked"}, {"weights"}) +
         node("MatMul", {"weights", "x"}, {"y"}) + output("y");
}

}  // namespace

TEST_CASE("onnx: a layer norm is recognised") {
  const std::string last_axis = list_attribute("axes", {-1});
  const dyn::onnx_model model =
      load(input("x", {2}) + number("two", 2) + number("epsilon", 5) +
           node("ReduceMean", {"x"}, {"mean"}, last_axis) + node("Sub", {"x", "mean"}, {"centred"}) +
           node("Pow", {"centred", "two"}, {"squares"}) +
           node("ReduceMean", {"squares"}, {"variance"}, last_axis) +
           node("Add", {"variance", "epsilon"}, {"safe"}) + node("Sqrt", {"safe"}, {"spread"}) +
           node("Div", {"centred", "spread"}, {"y"}) + output("y"));
  const floats x{1, 5};
  CHECK(has_op(model, {x}, "layer_norm"));
  CHECK(holds(model({x})[0], {2}, {-2.0L / 3, 2.0L / 3}, 1e-6));
}

TEST_CASE("onnx: a GELU is recognised, and a formula that only resembles it is not") {
  const floats x{-1, 2};
  for (const float divisor : {std::numbers::sqrt2_v<float>, 1.41F}) {
    const dyn::onnx_model model = load(gelu_with(divisor));
    CHECK(has_op(model, {x}, "gelu") == (divisor != 1.41F));
    CHECK(holds(model({x})[0], {2}, {-0.5L * std::erfc(1.0L / divisor), 1 + std::erf(2.0L / divisor)}, 1e-6));
  }
}

TEST_CASE("onnx: attention is recognised, and a row that is all masked by the lowest float is a plain mean") {
  const dyn::onnx_model model = load(attention());
  constexpr float lowest = std::numeric_limits<float>::lowest();
  const std::vector<dyn::any_tensor> inputs{reshape(floats{1, 3}, {1, 2, 1}),
                                            reshape(floats{0, 0, lowest, lowest}, {2, 2})};
  CHECK(has_op(model, inputs, "scaled_dot_product_attention"));
  const long double e = std::numbers::e_v<long double>;
  CHECK(holds(model(inputs)[0], {1, 2, 1}, {(1 + 3 * e) / (1 + e), 2}, 1e-6));
}

TEST_CASE("onnx: a key whose score attention replaces may hold NaN or infinity") {
  for (const float low : {static_cast<float>(-inf), std::numeric_limits<float>::lowest(), -1e4F}) {
    for (const bool shifts : {false, true}) {
      CAPTURE(low);
      CAPTURE(shifts);
      const dyn::onnx_model model = load(
          input("k", {1, 2}) + input("hidden", {2}, bool8) + stored<float>("q", {1, 1}, {1}) +
          stored<float>("v", {2, 1}, {5, 7}) + stored<float>("bias", {2}, {1, 2}) + number("low", low) +
          node("MatMul", {"q", "k"}, {"scores"}) + node("Where", {"hidden", "low", "scores"}, {"masked"}) +
          node("Add", {"masked", "bias"}, {"shifted"}) +
          node("Softmax", {shifts ? "shifted" : "masked"}, {"weights"}) +
          node("MatMul", {"weights", "v"}, {"y"}) + output("y"));
      for (const floats& keys : {floats{1, not_a_number}, floats{1, inf}}) {
        const std::vector<dyn::any_tensor> inputs{reshape(keys, {1, 2}), bools{false, true}};
        CHECK(holds(model(inputs)[0], {1, 1}, {5}));
        CHECK(has_op(model, inputs, "scaled_dot_product_attention") == (!shifts && std::isinf(low)));
        if (low == std::numeric_limits<float>::lowest())
          CHECK(holds(model({reshape(keys, {1, 2}), bools{true, true}})[0], {1, 1}, {6}));
      }
    }
  }
}

TEST_CASE("onnx: attention gives NaN or 0 where its softmax is NaN, as the file says") {
  constexpr float big = std::numeric_limits<float>::max();
  for (const bool guards : {false, true}) {
    const dyn::onnx_model model = load(guarded_attention(guards));
    const long double undefined = guards ? 0 : not_a_number;
    // A few queries and many have a kernel each.
    for (const std::int64_t count : {1, 20}) {
      CAPTURE(guards);
      CAPTURE(count);
      const auto gives = [&](float query, const floats& bias, float last_value, long double first,
                             long double last) {
        const std::vector<dyn::any_tensor> inputs{dyn::full<float>({count, 1}, query), bias,
                                                  reshape(floats{5, 1, 7, last_value}, {2, 2})};
        CHECK(has_op(model, inputs, "scaled_dot_product_attention"));
        numbers rows;
        for (std::int64_t q = 0; q < count; ++q) rows.insert(rows.end(), {first, last});
        return holds(model(inputs)[0], {count, 2}, rows);
      };
      CHECK(gives(0, {0, 0}, 3, 6, 2));
      CHECK(gives(0, {-inf, -inf}, 3, undefined, undefined));
      CHECK(gives(-big, {0, 0}, 3, undefined, undefined));
      CHECK(gives(0, {0, not_a_number}, 3, undefined, undefined));
      CHECK(gives(0, {0, inf}, 3, undefined, undefined));
      CHECK(gives(not_a_number, {0, 0}, inf, undefined, not_a_number));
    }
  }
}

TEST_CASE("onnx: the derivatives of attention are NaN or 0 where its weights are") {
  const floats bias{0, 0}, values{{5, 1}, {7, 3}};
  for (const bool guards : {false, true}) {
    const dyn::onnx_model model = load(guarded_attention(guards));
    const long double undefined = guards ? 0 : not_a_number, share = undefined + 0.5;
    const auto attend = [&](const floats& q, const floats& v) { return model({q, bias, v})[0].as<float>(); };
    for (const float odd : {-3e38F, 3e38F, std::numeric_limits<float>::quiet_NaN()}) {
      CAPTURE(guards);
      CAPTURE(odd);
      const floats queries = reshape(floats{0, odd}, {2, 1});
      const auto by_queries = [&](const floats& q) { return attend(q, values); };
      const auto slope = dyn::grad([&](const floats& q) { return floats(sum(by_queries(q))); });
      CHECK(holds(slope(queries), {2, 1}, {2, undefined}));
      CHECK(holds(dyn::grad([&](const floats& v) { return floats(sum(attend(queries, v))); })(values), {2, 2},
                  {share, share, share, share}));
      // Forward mode, and a gradient that is differentiated, do not use the tiled kernels.
      const floats along = dyn::ones({2, 1});
      CHECK(holds(std::get<1>(dyn::jvp(by_queries, queries, along)), {2, 2}, {1, 1, undefined, undefined}));
      CHECK(holds(std::get<0>(dyn::vjp(slope, queries)), {2, 1}, {2, undefined}));
    }
  }
}

TEST_CASE("onnx: an atan2 that is spelled out gives 0 at the origin, as the exported program did") {
  constexpr long double pi = std::numbers::pi_v<long double>;
  const dyn::onnx_model model =
      load(input("y", {4}) + input("x", {4}) + number("zero", 0) + number("pi", std::numbers::pi_v<float>) +
           node("Div", {"y", "x"}, {"slope"}) + node("Atan", {"slope"}, {"a"}) +
           node("Greater", {"y", "zero"}, {"above"}) + node("Add", {"a", "pi"}, {"up"}) +
           node("Sub", {"a", "pi"}, {"down"}) + node("Where", {"above", "up", "down"}, {"turned"}) +
           node("Less", {"x", "zero"}, {"left"}) + node("Where", {"left", "turned", "a"}, {"angle"}) +
           output("angle"));
  CHECK(holds(model({floats{0, 1, 1, -1}, floats{0, 0, -1, -1}})[0], {4},
              {0, pi / 2, 3 * pi / 4, -3 * pi / 4}, 1e-6));
}

TEST_CASE("onnx: a batch norm and a ReLU run in their convolution's kernel") {
  const auto all = [](const char* name, float each) { return stored(name, {16}, std::vector(16, each)); };
  const dyn::onnx_model model = load(
      input("x", {1, 16, 8, 8}) + stored("w", {16, 16, 1, 1}, std::vector<float>(256, 1)) + all("scale", 3) +
      all("shift", 1) + all("mean", 6) + all("variance", 4) + node("Conv", {"x", "w"}, {"sums"}) +
      node("BatchNormalization", {"sums", "scale", "shift", "mean", "variance"}, {"normal"}) +
      node("Relu", {"normal"}, {"y"}) + output("y"));
  const floats x = dyn::ones({1, 16, 8, 8});
  CHECK(explained(model, {x}).kernels == 1);
  CHECK(!has_op(model, {x}, "rsqrt"));
  CHECK(holds(model({x})[0], {1, 16, 8, 8}, numbers(1024, 16), 1e-5));
  CHECK(dyn::parameters(model).size() == 3);
}

TEST_CASE("onnx: a product reads a dequantized weight's codes") {
  const dyn::onnx_model model = load(
      input("x", {1, 2}) + stored<std::uint8_t>("codes", {2, 2}, {0, 10, 20, 255}) + number("scale", 0.5) +
      stored<std::uint8_t>("zero", {}, {10}) + node("DequantizeLinear", {"codes", "scale", "zero"}, {"w"}) +
      node("MatMul", {"x", "w"}, {"y"}) + output("y"));
  const floats x = reshape(floats{1, 2}, {1, 2});
  CHECK(has_op(model, {x}, "quantized_linear"));
  CHECK(holds(model({x})[0], {1, 2}, {5, 245}));
}

TEST_CASE("onnx: a product of two dequantized operands may pass the range of int32") {
  constexpr std::int64_t depth = 40000;
  const dyn::onnx_model model =
      load(input("x", {1, depth}) + stored("codes", {depth, 1}, std::vector<std::uint8_t>(depth, 255)) +
           number("scale", 1) + stored<std::uint8_t>("zero", {}, {0}) +
           node("QuantizeLinear", {"x", "scale", "zero"}, {"q"}) +
           node("DequantizeLinear", {"q", "scale", "zero"}, {"a"}) +
           node("DequantizeLinear", {"codes", "scale", "zero"}, {"w"}) + node("MatMul", {"a", "w"}, {"y"}) +
           output("y"));
  CHECK(holds(model({dyn::full({1, depth}, 255.0F)})[0], {1, 1}, {255.0L * 255 * depth}, 1e-4));
}

TEST_CASE(
    "onnx: constants that are spelled out are folded, and one that cannot be fails only where it is "
    "reached") {
  const std::string broken = list("three", {3}) + node("Reshape", {"a", "three"}, {"bad"}) + output("bad");
  const dyn::onnx_model model = load(
      input("goes_wrong", {}, bool8) + list("a", {6, 8}) + list("b", {2}) + node("Div", {"a", "b"}, {"c"}) +
      node("If", {"goes_wrong"}, {"y"},
           subgraph("then_branch", broken) + subgraph("else_branch", output("c"))) +
      output("y"));
  CHECK(holds(model({dyn::full<bool>({}, false)})[0], {3, 4}));
  CHECK(throws<dyn::shape_error>([&] { model({dyn::full<bool>({}, true)}); }, {"node \"bad\""}));
}
