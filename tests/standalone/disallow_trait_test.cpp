// The `disallow` trait, which holds for a whole program and so needs one to itself.
#include <doctest/doctest.h>

#include <dyn/dyn.hpp>

template <>
struct dyn::disallow<dyn::op::sub> : std::true_type {};

TEST_CASE("add, sub, add with sub disallowed gives two graphs of one add") {
  const auto fn = [](const dyn::tensor<float>& x) { return x + 10 - 3 + x; };
  const dyn::tensor<float> x{1, 2};
  const auto f = dyn::compile(fn);
  CHECK(f(x).to_vector() == std::vector<float>{9, 11});
  CHECK(f.stats().graph_breaks == 1);
  for (const dyn::report& report : {dyn::explain(fn, x), dyn::explain(f, x)}) {
    REQUIRE(report.graphs.size() == 2);
    CHECK(report.graphs[0].ops() == std::vector<std::string>{"add"});
    CHECK(report.graphs[1].ops() == std::vector<std::string>{"add"});
    CHECK(report.breaks.at(0).reason.starts_with("sub"));
  }
  CHECK_THROWS_AS(dyn::compile(fn, {.fullgraph = true})(x), dyn::graph_break_error);
}
