// A graph's file that is cut off, corrupt or wrong is a format_error that says why.
#include <doctest/doctest.h>

#include <dyn/io.hpp>

#include "graph_text.hpp"
#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace {

using namespace expect;
using graph_text::checksum;

/// Loads a graph of one input, float32[2, 3], that is written as docs/file-formats.md says.
dyn::graph load(const std::string& nodes,
                const std::string& start = R"("version":1,"sizes":[],"guards":[])") {
  const std::string text = "{" + start + R"(,"name":"mine","inputs":[{"dtype":"float32","shape":[2,3]}],)" +
                           R"("constants":[],"nodes":[)" + nodes + R"(],"outputs":[1]})";
  return graph_text::loaded(text);
}

std::string node(const std::string& op, const std::string& inputs, const std::string& rest = "",
                 const std::string& shape = "2,3") {
  return R"({"op":")" + op + R"(","inputs":[)" + inputs + R"(],"results":[{"dtype":"float32","shape":[)" +
         shape + "]}]" + (rest.empty() ? "" : ",") + rest + "}";
}

std::string with(const std::string& attributes) { return R"("attributes":{)" + attributes + "}"; }

verdict refused(const std::string& nodes, words wanted) {
  return throws<dyn::format_error>([&] { load(nodes); }, wanted);
}

std::string nested_loops(int depth) {
  std::string inner = node("neg", "0");
  while (depth-- > 0)
    inner = node(
        "for_loop", "0",
        dyn::detail::join({R"("count":1,"bodies":[{"captures":[],"outputs":[1],"nodes":[)", inner, "]}]"}));
  return inner;
}

TEST_CASE("the checksum is XXH64") {
  CHECK(checksum("") == 0xef46db3751d8e999);
  CHECK(checksum("The checksum of a graph covers its text and its tensors", 7) == 0x48da9e58776d2ba3);
}

TEST_CASE("a graph that another tool wrote runs") {
  const dyn::graph g = load(node("mul", R"(0,{"dtype":"float32","bits":"40000000"})"));
  CHECK(holds(dyn::executor(g).run({counting({2, 3})})[0], {2, 3}, {0, 2, 4, 6, 8, 10}));
  CHECK(holds(dyn::executor(load(nested_loops(32))).run({counting({2, 3})})[0], {2, 3},
              {0, -1, -2, -3, -4, -5}));
}

TEST_CASE("a graph with a wrong structure is refused") {
  const auto begins = [](const char* start, words wanted) {
    return throws<dyn::format_error>([&] { load(node("neg", "0"), start); }, wanted);
  };
  CHECK(begins(R"("version":2)", {"version 2", "newer dyn"}));
  CHECK(begins(R"("version":1,"guards":[],"sizes":[{"op":"add","of":["s0",1]}])", {"s0", "before it"}));
  CHECK(begins(R"("version":1,"guards":[],"sizes":[{"op":"size","input":0,"dim":2,"example":1}])",
               {"dim", "0 to 1"}));
  CHECK(begins(R"("version":1,"sizes":[],"guards":[[1,"<",0]])", {"guard"}));
  CHECK(refused(node("frobnicate", "0"), {"node 0", "unknown op \"frobnicate\""}));
  CHECK(refused(node("mine::lost", "0", R"("custom":true)"), {"mine::lost", "register_op"}));
  CHECK(refused(node("neg", "1"), {"cycle"}));
  CHECK(refused(node("neg", "2") + "," + node("neg", "1"), {"node 0", "cycle"}));
  CHECK(refused("", {"outputs"}));
  CHECK(refused(node("neg", R"({"dtype":"float32","bits":"0"})"), {"bits"}));
  CHECK(refused(node("neg", "0", R"("draws":true)"), {"seed"}));
  CHECK(refused(node("cond", "0", R"("head":0,"bodies":[])"), {"bodies", "not 2"}));
  CHECK(refused(nested_loops(33), {"nested", "limit of 32"}));
  CHECK(refused(nested_loops(1000), {"nested", "limit of 256"}));
}

TEST_CASE("a node that no call of its op could make is refused") {
  const std::string wrong[] = {node("add", "0"),
                               node("matmul", ""),
                               node("neg", "0", with(R"("dim":[0])")),
                               node("transpose", "0"),
                               node("transpose", "0", with(R"("dim0":[0],"dim1":[77])")),
                               node("permute", "0", with(R"("dims":[1,1])")),
                               node("sum", "0", with(R"("dims":[5],"keepdim":[1])")),
                               node("cat", "0,0", with(R"("dim":[2])")),
                               node("reshape", "0", with(R"("size":[1,1,1,1,1,1,1,2,3])")),
                               node("layer_norm", R"(0,{"dtype":"float32","bits":"00000000"})",
                                    with(R"("dims":[1],"weight":[1],"bias":[0])")),
                               node("index", "0", with(R"("mode":[1],"start":[1],"size":[2],"step":[1])")),
                               node("einsum", "0", with(R"("subscripts":[-1,-1])"))};
  for (const std::string& each : wrong) CHECK(refused(each, {"node 0", "cannot give float32"}));
  CHECK(refused(node("matmul", "0,0"), {"node 0 (matmul)", "do not fit"}));
  CHECK(refused(node("neg", "0", "", "3,2"), {"gives float32[2, 3]", "file says float32[3, 2]"}));
}

TEST_CASE("every truncation of a graph's file, and a change to any byte, is refused") {
  const scratch_folder folder;
  const floats w{1, 2};
  dyn::save_graph(folder / "good", dyn::export_graph([&](const floats& x) { return x * w + 1; },
                                                     dyn::dynamic_dims(counting({3, 2}), {0}))
                                       .graph());
  const std::string good = folder.read("good");
  const auto check = [&](const std::string& bytes) {
    if (!throws<dyn::format_error>([&] { dyn::load_graph(folder.write("bad", bytes)); }, {"load_graph"}))
      FAIL_CHECK(bytes);
  };
  for (std::size_t at = 0; at < good.size(); ++at) {
    check(good.substr(0, at));
    for (const int change : {0x01, 0x02, 0x20, 0x2a, 0x80}) {
      std::string bad = good;
      bad[at] = static_cast<char>(bad[at] ^ change);
      if (good[at] != ' ' || bad[at] != '\n') check(bad);  // either may pad the header
    }
  }
  std::string bad = good;
  bad.back() ^= 1;
  CHECK(
      throws<dyn::format_error>([&] { dyn::load_graph(folder.write("bad", bad)); }, {"corrupt", "checksum"}));
  dyn::save_safetensors(folder / "weights", {{"w", w}});
  CHECK(throws<dyn::format_error>([&] { dyn::load_graph(folder / "weights"); },
                                  {"no graph", "load_safetensors"}));
}

}  // namespace
