// A graph with a good checksum that asks a kernel for what it cannot do is refused, on loading or in the run.
#include <dyn/io.hpp>

#include "graph_text.hpp"
#include "support/expect.hpp"

namespace {

using namespace expect;
using dyn::detail::join;

/// A graph of one node. A type is written as "2,3" for float32, or as "int64 2,3".
struct one_node {
  std::string op;
  strings inputs;
  std::string attributes, result;
  std::string operands = {};  // by default the inputs
  std::string sizes = {}, flags = {};

  static std::string type(const std::string& brief) {
    const std::size_t space = brief.find(' ');
    return join({R"({"dtype":")", space != std::string::npos ? brief.substr(0, space) : "float32",
                 R"(","shape":[)", brief.substr(space + 1), "]}"});
  }

  dyn::graph load() const {
    std::string types, all;
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      types += (k == 0 ? "" : ",") + type(inputs[k]);
      all += join({k == 0 ? "" : ",", k});
    }
    return graph_text::loaded(
        join({R"({"version":1,"name":"mine","guards":[],"constants":[],"sizes":[)", sizes, R"(],"inputs":[)",
              types, R"(],"outputs":[)", inputs.size(), R"(],"nodes":[{)", flags, R"("op":")", op,
              R"(","inputs":[)", operands.empty() ? all : operands, R"(],"attributes":{)", attributes,
              R"(},"results":[)", type(result), "]}]}"}));
  }
};

/// `good` loads, and does not after `change`.
verdict refused_after(one_node good, const std::function<void(one_node&)>& change,
                      std::string_view why = "cannot give") {
  good.load();
  change(good);
  return throws<dyn::format_error>([&] { good.load(); }, {"node 0", why});
}
verdict refused_with_input(const one_node& good, std::size_t k, const char* type,
                           std::string_view why = "cannot give") {
  return refused_after(good, [&](one_node& node) { node.inputs[k] = type; }, why);
}
verdict refused_with(const one_node& good, const std::string& from, const std::string& to,
                     const char* result = nullptr) {
  return refused_after(good, [&](one_node& node) {
    node.attributes.replace(node.attributes.find(from), from.size(), to);
    if (result != nullptr) node.result = result;
  });
}

const std::string zero = R"({"dtype":"float32","bits":"00000000"})";
const std::string unit_steps = R"("stride_h":[1],"stride_w":[1],"padding_h":[0],"padding_w":[0],)"
                               R"("dilation_h":[1],"dilation_w":[1],)";
const std::string first_size = R"({"op":"size","input":0,"dim":0,"example":4})";

std::string resampling(int filter, int size) {
  return join({R"("dim":[0],"transposed":[0],"align_corners":[0],"padding":[0],"kernel":[1],"stride":[1],)",
               R"("filter":[)", filter, R"(],"size":[)", size, "]"});
}

TEST_CASE("crafted graph: the ops of derivatives need operands that fit each other") {
  const one_node scan{"linear_scan", {"2,3", "2,3"}, R"("dim":[1],"reverse":[0])", "2,3"};
  CHECK(refused_with_input(scan, 1, "1,3"));
  CHECK(refused_with_input(scan, 0, ""));
  CHECK(refused_with_input({"matmul_like", {"2,3", "3,2", "2,2"}, "", "2,2"}, 2, ""));

  const std::string windows = unit_steps + R"("kernel_h":[2],"kernel_w":[2],)";
  const one_node pool{"max_pool2d_scatter", {"2,3,3", "2,2,2"}, windows + R"("ceil_mode":[0])", "2,3,3"};
  for (const char* other : {"1,2,2", "2,9,9", "2,2,0"}) CHECK(refused_with_input(pool, 1, other));

  const one_node conv{"conv2d_weight_grad", {"1,2,3,3", "1,4,2,2"}, windows + R"("groups":[1])", "4,2,2,2"};
  for (const char* other : {"5,4,2,2", "1,4,9,2", "1,4,2,1", "1,4,0,2", "4,2,2"})
    CHECK(refused_with_input(conv, 1, other));
  CHECK(refused_with_input(conv, 0, "1,0,3,3", "only its batch may be empty"));

  const std::string plain = R"("is_causal":[0],"enable_gqa":[0],"scale":[1],"attn_mask":[0])";
  const one_node gradient{"scaled_dot_product_attention_grad", {"2,3", "4,3", "4,5", "", "2,5"}, plain, "38"};
  CHECK(refused_with_input(gradient, 4, "2,1"));
  CHECK(refused_with_input(gradient, 3, "0"));
  CHECK(refused_with_input(gradient, 1, "6,2", "do not fit"));
  CHECK(refused_with_input({"scaled_dot_product_attention", {"2,3", "4,3", "4,5", "", "2,4"}, plain, "2,5"},
                           4, "7,2,4"));
}

TEST_CASE("crafted graph: attributes must be as the op's function gives them") {
  for (const char* op : {"sum", "max", "logsumexp"})
    CHECK(refused_with({op, {"2,3"}, R"("dims":[1],"keepdim":[0])", "2"}, "[1]", "[]", "2,3"));
  CHECK(refused_with({"rms_norm", {"3,3"}, R"("dims":[1],"weight":[0])", "3,3", "0," + zero}, "[1]", "[0]"));
  CHECK(refused_with({"pad", {"1,2"}, R"("mode":[2,2],"before":[0,1],"after":[0,0])", "2,2", "0," + zero},
                     "[2,2]", "[2,0]"));
  CHECK(refused_with({"roll", {"2,3"}, R"("shifts":[1,1],"dims":[0,1])", "2,3"}, "[0,1]", "[0,-1]"));

  const one_node part{"index", {"4"}, R"("mode":[1],"start":[1],"size":[2],"step":[1])", "2"};
  CHECK(refused_with(part, R"("step":[1])", R"("step":[0])"));
  CHECK(refused_with(part, R"([2],"step":[1])", R"([1],"step":[2305843009213693952])", "1"));
  CHECK(refused_with(part, R"([1],"size":[2])", R"([2305843009213693952],"size":[0])", "0"));

  const one_node back{"conv_transpose2d",
                      {"1,2,2", "1,1,1,1"},
                      unit_steps + R"("groups":[1],"output_padding_w":[0],"output_padding_h":[0])",
                      "1,2,2"};
  CHECK(refused_with(back, R"("output_padding_h":[0])", R"("output_padding_h":[1])", "1,3,2"));
  CHECK(refused_with(back, R"("output_padding_h":[0])", R"("output_padding_h":[-1])", "1,1,2"));
  CHECK(refused_with(
      {"conv1d", {"1,4", "1,1,3"}, R"("stride":[1],"padding":[-1],"dilation":[1],"groups":[1])", "1,4"},
      "[1]", "[2]", "1,2"));
  CHECK(refused_with({"resample_axis", {"3"}, resampling(9, 3), "3"}, R"("stride":[1])", R"("stride":[0])"));
}

TEST_CASE("crafted graph: there must be something to resample, and no factor leads outside it") {
  const one_node linear{"resample_axis", {"3", "float64 "}, resampling(2, 2), "2"};
  CHECK(refused_with_input(linear, 0, "0"));
  CHECK(refused_with_input(linear, 1, "float64 0"));
  CHECK(refused_with_input({"adaptive_avg_pool2d", {"1,2,2"}, R"("size":[1,1])", "1,1,1"}, 0, "1,0,2",
                           "empty"));
  // A tiny factor makes the step infinite. The first output is 0 steps along, and 0 times infinity is NaN.
  const one_node nearest{"resample_axis", {"3", "float64 "}, resampling(0, 2), "2"};
  CHECK(holds(dyn::executor(nearest.load()).run({floats{5, 6, 7}, doubles{1e-320}[0]})[0], {5, 7}));
}

TEST_CASE("crafted graph: only a seed and an offset can be drawn, and a view cannot change its type") {
  CHECK(refused_after(
      {"add", {}, "", "", zero + "," + zero}, [](one_node& node) { node.flags = R"("draws":true,)"; },
      "cannot draw"));
  const auto narrows = [](one_node& node) { node.result = "float16 2"; };
  CHECK(refused_after({"flip", {"2"}, R"("dims":[0])", "2"}, narrows));
  CHECK(refused_after({"cat", {"1", "1"}, R"("dim":[0])", "2"}, narrows));
}

TEST_CASE("crafted graph: the positions that a sort takes are checked") {
  const dyn::executor sort(one_node{"sort", {"2", "int64 2"}, R"("size":[2],"dim":[0])", "2"}.load());
  CHECK(holds(sort.run({floats{5, 6}, longs{1, 0}})[0], {6, 5}));
  CHECK(throws<dyn::index_error>([&] { sort.run({floats{5, 6}, longs{1, 2}}); }, {"index 2"}));
}

TEST_CASE("crafted graph: sizes that a missing guard lets through are refused in the run") {
  const dyn::graph part =
      one_node{"index", {R"("s0")"}, R"("mode":[1],"start":[2],"size":[2],"step":[1])", "2", "", first_size}
          .load();
  for (const bool optimize : {false, true}) {
    const dyn::executor runner(part, {.optimize = optimize, .inline_small_fusion_groups = false});
    CHECK(holds(runner.run({counting({5})})[0], {2, 3}));
    CHECK(throws<dyn::guard_error>([&] { runner.run({counting({3})}); }, {"index", "[3]", "lacks a guard"}));
  }
  // A graph that is made from it gets the guard.
  const dyn::executor gradient(dyn::gradient_graph(part));
  CHECK(holds(gradient.run({counting({5}), floats{7, 8}})[0], {0, 0, 7, 8, 0}));
  CHECK(throws<dyn::guard_error>([&] { gradient.run({counting({3}), floats{7, 8}}); }, {"input 0"}));

  const dyn::executor scan(
      one_node{"linear_scan", {R"("s0")", "4"}, R"("dim":[0],"reverse":[0])", "4", "", first_size}.load());
  CHECK(throws<dyn::guard_error>([&] { scan.run({counting({1}), counting({4})}); }, {}));
}

TEST_CASE("crafted graph: a long chain of equal sizes takes one step to follow") {
  constexpr int count = 50;
  std::string sizes = first_size, guards = R"([0,"==",0])";
  for (int k = 1; k < count; ++k) {
    sizes += join({R"(,{"op":"min","of":["s0",)", 4 + k, "]}"});
    guards += join({R"(,["s)", count - k, R"(","==","s)", count - k - 1, R"("])"});
  }
  const dyn::graph g = graph_text::loaded(
      join({R"({"version":1,"name":"","inputs":[{"dtype":"bool","shape":["s0"]}],"constants":[],"nodes":[],)",
            R"("outputs":[0],"sizes":[)", sizes, R"(],"guards":[)", guards, "]}"}));
  const auto symbols = data_of(g).frozen->symbols->symbols();
  REQUIRE(symbols.size() == count);
  CHECK(dyn::detail::symbol::of(symbols.back()->equals).index == 0);
}

}  // namespace
