// The limits on an ONNX file.
#include <dyn/onnx.hpp>

#include "onnx/writer.hpp"
#include "table.hpp"

namespace {

using namespace expect;
using namespace onnx_writer;

/// A function of the domain "local" from "a" to "b".
std::string local_function(const std::string& name, const std::string& nodes) {
  return field(25, field(1, name) + field(4, "a") + field(5, "b") + nodes + field(10, "local"));
}
std::string calling(const std::string& function) {
  return model_of(input("x", {2}) + node(function, {"x"}, {"y"}, domain("local")) + output("y"));
}

}  // namespace

TEST_CASE("limits: ONNX's local functions") {
  const auto call = [](const std::string& name, const char* from, const char* to) {
    return node(name, {from}, {to}, domain("local"), 7);
  };
  std::string functions = local_function("f0", node("Add", {"a", "a"}, {"b"}, {}, 7));
  for (int k = 1; k <= 40; ++k) {
    const std::string inner = "f" + std::to_string(k - 1);
    functions += local_function("f" + std::to_string(k), call(inner, "a", "half") + call(inner, "half", "b") +
                                                             field(8, std::string(9999, ' ')));
  }
  CHECK(holds(load_bytes(calling("f2") + functions)({floats{1, 2}})[0], {16, 32}));
  CHECK(is_refused(calling("f40") + functions,
                   {"functions expand", std::to_string(stated("Bytes that an ONNX") << 20)}));
  CHECK(is_refused(calling("self") + local_function("self", call("self", "a", "b")), {"nest more than 64"}));
}

TEST_CASE("limits: ONNX's subgraphs") {
  const auto nested = [](std::size_t depth) {
    std::string graph = output("x");
    for (std::size_t k = 0; k < depth; ++k)
      graph =
          node("If", {"yes"}, {"y"}, subgraph("then_branch", graph) + subgraph("else_branch", output("x"))) +
          output("y");
    return model_of(input("x", {1}) + input("yes", {}, bool8) + graph);
  };
  const auto deepest = static_cast<std::size_t>(stated("Depth of an ONNX"));
  CHECK(holds(load_bytes(nested(deepest))({floats{7}, dyn::full<bool>({}, true)})[0], {7}));
  CHECK(is_refused(nested(deepest + 1), {"nest more than 64"}));
}

TEST_CASE("limits: ONNX's opset") {
  const std::int64_t newest = stated("Opset of an ONNX");
  CHECK(holds(load_bytes(model_of(layer(), newest))({counting({1, 2})})[0], {1, 2}, {0, 5}));
  CHECK(is_refused(model_of(layer(), newest + 1), {"MatMul of opset", std::to_string(newest)}));
}

TEST_CASE("limits: the nodes and the bytes of an ONNX file") {
  const std::int64_t most_nodes = stated("Nodes of an ONNX"), most_bytes = stated("Bytes of an ONNX");
  const std::string empty_node = field(1, "");
  std::string nodes;
  for (std::int64_t k = 0; k <= most_nodes; ++k) nodes += empty_node;
  CHECK(is_refused(model_of(nodes), {"more than " + std::to_string(most_nodes) + " nodes"}));

  const scratch_folder folder;
  const std::filesystem::path large = folder.write("large.onnx", model_of(layer()));
  std::filesystem::resize_file(large,
                               static_cast<std::uintmax_t>(most_bytes) + 1);  // a hole, which takes no space
  CHECK(throws<dyn::format_error>([&] { dyn::load_onnx(large); },
                                  {std::to_string(most_bytes), "external data"}));
}
