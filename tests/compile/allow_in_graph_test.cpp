// Callables that run between two graphs, and show as one opaque node.
#include <doctest/doctest.h>

#include <algorithm>

#include "support/controls.hpp"

namespace controls {
namespace {

tensor sorted(const tensor& x) {
  floats values = x.to_vector();
  std::sort(values.begin(), values.end());
  return dyn::from(values);
}

TEST_CASE("an allowed callable is one node, and may read data without a break") {
  const auto sort = dyn::allow_in_graph(sorted, "sort");
  const auto body = [&](auto x) { return sort(x * 2) + 1; };
  const dyn::report report = dyn::explain(body, tensor{3, 1, 2});
  CHECK(ops_of(report) == std::vector<names>{{"mul"}, {"sort"}, {"add"}});
  CHECK(report.breaks.empty());
  CHECK(body(tensor{3, 1, 2}).to_vector() == floats{3, 5, 7});
  for (const char* backend : {"fused", "eager", "accuracy"}) {
    auto f = dyn::compile(body, {.fullgraph = true, .backend = backend});
    CHECK(f(tensor{3, 1, 2}).to_vector() == floats{3, 5, 7});
    CHECK(f(floats{2, 1}).to_vector() == floats{3, 5});
    CHECK(f(floats{4, 3, 2, 1}).to_vector() == floats{3, 5, 7, 9});
    CHECK(f.stats().compiles == 4);
  }
}

TEST_CASE("an allowed callable runs with this call's captures and arguments, before the body goes on") {
  names order;
  auto f = dyn::compile([&](auto x, float scale, int shift) {
    const auto affine = dyn::allow_in_graph(
        [scale, &order](const tensor& a, int by, const tensor& b) {
          order.emplace_back("callable");
          return a * scale + by + b;
        },
        "affine");
    auto y = affine(x, shift, x * 10);
    order.emplace_back("body");
    return y;
  });
  CHECK(f(tensor{1}, 2.0F, 100).item() == 112);
  CHECK(f(tensor{1}, 3.0F, 200).item() == 213);
  CHECK(f.stats().compiles == 1);
  CHECK(order == names{"callable", "body", "callable", "body"});
}

TEST_CASE("allowed callables run once each and in order, even if their results are unused") {
  std::vector<tensor> kept;
  const auto keep = dyn::allow_in_graph([&](const tensor& x) { return kept.emplace_back(x); }, "keep");
  auto f = dyn::compile([&](auto x) {
    for (int i = 0; i < 3; ++i) keep(x + i);
  });
  f(tensor{1});
  f(tensor{10});
  CHECK(dyn::cat(kept).to_vector() == floats{1, 2, 3, 10, 11, 12});

  const auto six = dyn::allow_in_graph([](auto... x) { return (x + ...); }, "six");
  CHECK(dyn::compile([&](auto x) { return six(x, x + 1, x, x, x, x); })(tensor{1}).item() == 7);
}

TEST_CASE("a shape function gives the result's shape, and a result that contradicts it throws") {
  const auto ends = [](const tensor& x) {
    return dyn::cast<double>(dyn::cat({x.index({dyn::slice(0, 1)}), x.index({dyn::slice(-1, dyn::end)})}));
  };
  const auto right = dyn::allow_in_graph(ends, "ends", [](const dyn::shape&) { return dyn::shape{2}; });
  CHECK(dyn::compile([&](auto x) { return right(x) * 2; })(tensor{1, 2, 3}).to_vector() ==
        std::vector<double>{2, 6});

  const auto wrong = dyn::allow_in_graph(ends, "ends");
  auto f = dyn::compile([&](auto x) { return wrong(x); });
  const std::string message = error_of<dyn::shape_error>([&] { f(tensor{1, 2, 3}); });
  CHECK(has(message, "ends: the callable returned the shape [2]"));
  CHECK(has(message, "[3]"));
  CHECK(f(tensor{1, 2}).to_vector() == std::vector<double>{1, 2});
  CHECK_THROWS_AS(wrong(tensor{1, 2, 3}), dyn::shape_error);
  CHECK_THROWS_AS(dyn::allow_in_graph(ends, ""), dyn::error);
}

TEST_CASE("when an allowed callable throws, it ran once and later updates are undone") {
  int runs = 0;
  const auto positive = dyn::allow_in_graph(
      [&](const tensor& x) {
        ++runs;
        if (dyn::any(x < 0)) throw std::domain_error("negative");
        return x;
      },
      "positive");
  tensor before{0};
  tensor after{0};
  auto f = dyn::compile([&](auto x) {
    before += 1;
    after += positive(x);
  });
  CHECK_THROWS_AS(f(tensor{-1}), std::domain_error);
  CHECK(runs == 1);
  CHECK(before.item() == 1);
  CHECK(after.item() == 0);
  f(tensor{5});
  CHECK(after.item() == 5);
}

TEST_CASE("a node's name stays text in DOT and in reports") {
  const auto odd = dyn::allow_in_graph(sorted, "say \"hi\"\\\nnow &lt;");
  const dyn::report report = dyn::explain([&](auto x) { return odd(x); }, tensor{1});
  CHECK(has(report.graphs[0].to_dot(), R"(say \"hi\"\\\nnow &amp;lt;)"));
  std::ostringstream text;
  text << report;
  CHECK_FALSE(has(text.str(), "\nnow"));
}

}  // namespace
}  // namespace controls
