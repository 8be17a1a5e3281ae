// The wrappers that keep code out of graphs, the decorators, and reset.
#include "support/controls.hpp"

#include <doctest/doctest.h>

namespace controls {
namespace {

using graphs = std::vector<names>;

tensor halve(const tensor& x) { return x * 0.5; }

struct scaler {
  tensor weight{2, 3};
  tensor operator()(const tensor& x) const { return x * weight; }
};

TEST_CASE("disallow_in_graph and allow_in_graph change a rule at once, and leave no stale plan") {
  counter seen;
  auto f = dyn::compile([](auto x) { return exp(x + 1 - 1) * 2; }, {.backend = seen.backend()});
  const tensor x{0, 0};
  CHECK(f(x).to_vector() == floats{2, 2});
  dyn::disallow_in_graph<dyn::op::sub, dyn::op::exp>();
  CHECK(dyn::rules::lookup("sub") == dyn::rule::graph_break);
  CHECK(f(x).to_vector() == floats{2, 2});
  dyn::allow_in_graph<dyn::op::sub, dyn::op::exp>();
  CHECK(dyn::rules::lookup<dyn::op::sub>() == dyn::rule::in_graph);
  CHECK(f(x).to_vector() == floats{2, 2});
  CHECK(seen.graphs == graphs{{"add", "sub", "exp", "mul"}, {"add"}, {"mul"}});
  CHECK(f.stats().graph_breaks == 2);
  // A function's own option is not undone by the global rule.
  const auto own = dyn::compile([](auto t) { return t + 1 - 1; }, {.disallow = dyn::ops<dyn::op::sub>});
  CHECK(dyn::explain(own, x).breaks.size() == 1);
}

TEST_CASE("a disallowed callable breaks the graph and sees real data") {
  float seen = 0;
  const auto peek = dyn::disallow_in_graph([&](const tensor& t) {
    CHECK_FALSE(dyn::is_compiling());
    seen = t[0].item();
    return t - 1;
  });
  const auto body = [&](auto x) { return peek(x + 1) * 2; };
  const dyn::report report = dyn::explain(body, tensor{4});
  CHECK(ops_of(report) == graphs{{"add"}, {"mul"}});
  REQUIRE(report.breaks.size() == 1);
  CHECK(has(report.breaks[0].reason, "disallow_in_graph"));
  CHECK(seen == 5);
  CHECK(dyn::compile(body)(tensor{4}).item() == 8);
  CHECK_THROWS_AS(dyn::compile(body, {.fullgraph = true})(tensor{4}), dyn::graph_break_error);
}

TEST_CASE("skip leaves inner functions compiling, and disable does not") {
  auto inner = dyn::compile([](auto x) { return x * x + 1; });
  const auto middle = [&](const tensor& x) { return inner(x - 1) - 1; };
  const tensor x{3};

  const auto disabled = dyn::disable(middle);
  CHECK(ops_of(dyn::explain([&](auto t) { return -disabled(t + 1); }, x)) == graphs{{"add"}, {"neg"}});
  CHECK(disabled(x).item() == 4);
  CHECK(dyn::disable(inner)(std::vector<float>{2}).item() == 5);
  floats out(1);
  dyn::disable(inner).into(out, floats{3});
  CHECK(out == floats{10});
  CHECK(inner.stats().compiles == 0);

  const auto skipped = dyn::skip(middle);
  CHECK(ops_of(dyn::explain([&](auto t) { return -skipped(t + 1); }, x)) == graphs{{"add"}, {"neg"}});
  CHECK(inner.stats().compiles == 1);
  CHECK(dyn::compile([&](auto t) { return -skipped(t + 1); })(x).item() == -9);
}

TEST_CASE("wrappers take functions, lambdas and modules, and nest") {
  const tensor x{2, 4};
  CHECK(dyn::skip(halve)(x).to_vector() == floats{1, 2});
  CHECK(dyn::disable(scaler{})(x).to_vector() == floats{4, 12});
  CHECK(dyn::with<dyn::no_grad>(dyn::run(dyn::disable(dyn::skip(&halve))))(x).to_vector() == floats{1, 2});
  const auto nested = dyn::compile(dyn::disable(dyn::compile(scaler{})));
  CHECK(nested(x).to_vector() == floats{4, 12});
  CHECK(nested.original().original().stats().compiles == 0);

  const auto thrower = dyn::disable([] { throw std::logic_error("inside"); });
  const auto survives = [&](auto t) {
    CHECK_THROWS_AS(thrower(), std::logic_error);
    CHECK(dyn::is_compiling());
    return t + 1;
  };
  CHECK(ops_of(dyn::explain(survives, x)) == graphs{{"add"}});
  CHECK_FALSE(dyn::is_compiling());
}

TEST_CASE("run uses the plans that exist and makes no more") {
  auto f = dyn::compile([](auto x) { return x * 2 + 1; });
  f(tensor{1, 2});
  const auto frozen = dyn::run(f);
  CHECK(frozen(tensor{3, 4}).to_vector() == floats{7, 9});
  CHECK(f.stats().eager_graphs == 0);
  CHECK(frozen(tensor{1, 2, 3}).to_vector() == floats{3, 5, 7});
  CHECK(f.stats().eager_graphs == 1);
  CHECK(f.stats().compiles == 1);
  f(tensor{1, 2, 3});
  CHECK(f.stats().compiles == 2);
}

TEST_CASE("optimize, optimize_assert and compile(options) are decorators") {
  const auto branches = [](tensor x) -> tensor { return dyn::all(x > 0) ? x : tensor(-x); };
  counter seen;
  CHECK(dyn::optimize(seen.backend())(halve)(tensor{4}).item() == 2);
  CHECK(seen.graphs == graphs{{"mul"}});
  CHECK(dyn::explain(dyn::optimize("eager")([](auto x) { return x * 2 + 1; }), tensor{1}).kernels == 2);
  CHECK(dyn::optimize("fused")(branches)(tensor{-1}).item() == 1);
  CHECK_THROWS_AS(dyn::optimize_assert("eager")(branches)(tensor{1}), dyn::graph_break_error);
  CHECK_THROWS_AS(dyn::compile({.fullgraph = true})(branches)(tensor{1}), dyn::graph_break_error);

  const auto dynamic = dyn::optimize("inductor", {.dynamic = true})(halve);
  dynamic(tensor{1, 2});
  dynamic(tensor{1, 2, 3});
  CHECK(dynamic.stats().compiles == 1);
  CHECK(has(error_of([] { dyn::optimize("nope"); }), "accuracy"));
  CHECK(has(error_of([] { dyn::optimize("eager", {.backend = "fused"}); }), "give it once"));
}

TEST_CASE("reset drops plans, records and counts") {
  auto f = dyn::compile(halve);
  auto g = dyn::compile(halve);
  for (const auto& each : {f, g}) {
    each(tensor{1});
    each(tensor{1, 2});
  }
  f.reset();
  CHECK(f.stats().calls == 0);
  CHECK(f.guard_failures().empty());
  CHECK(g.stats().compiles == 2);
  f(tensor{1, 2});
  CHECK(f.stats().compiles == 1);

  dyn::reset();
  CHECK(g.stats().compiles == 0);
  CHECK(dyn::guard_failures().empty());
  CHECK(dyn::compilation_metrics().empty());
  CHECK(g(tensor{1, 2}).to_vector() == floats{0.5, 1});
  CHECK(g.stats().compiles == 1);

  const auto resets_itself = dyn::compile([](auto x) {
    tensor y = x + 1;
    dyn::graph_break();
    dyn::reset();
    return y + 1;
  });
  for (int call = 0; call < 2; ++call) CHECK(resets_itself(tensor{1}).item() == 3);
  CHECK(f.original()(tensor{6}).item() == 3);
}

TEST_CASE("assume_constant_result runs once for each set of non-tensor arguments") {
  int runs = 0;
  const auto weights = dyn::assume_constant_result([&](const tensor& like, int n, const std::string& label) {
    ++runs;
    return dyn::full_like(like, n) + sum(like).item() + static_cast<int>(label.size());
  });
  auto f = dyn::compile([&](auto x, int n) { return x * weights(x + 1, n, "ab"); }, {.fullgraph = true});
  CHECK(f(tensor{1}, 3).item() == 7);
  CHECK(f(tensor{2}, 3).item() == 14);
  CHECK(runs == 1);
  CHECK(f(tensor{2}, 4).item() == 18);
  CHECK(runs == 2);
  weights(tensor{1}, 3, "ab");
  CHECK(runs == 3);
  dyn::reset();
  CHECK(f(tensor{2}, 3).item() == 16);

  const auto table = dyn::assume_constant_result([](double) { return dyn::arange<float>(2) + 1; });
  auto g = dyn::compile([&](auto x) { return x * table(std::nan("")); });
  for (int call = 0; call < 3; ++call) CHECK(g(tensor{5, 5}).to_vector() == floats{5, 10});
  CHECK(g.stats().compiles == 1);
}

TEST_CASE("assume_constant_result tells 0 from -0, a null string from an empty one, and knows a NaN again") {
  int runs = 0;
  const auto count = dyn::assume_constant_result([&](const auto& /*key*/) { return ++runs; });
  const auto run_numbers = [&](const auto& nan, const auto& zero, const auto& minus_zero) {
    runs = 0;
    return dyn::compile(
        [&] { return std::array{count(nan), count(nan), count(zero), count(minus_zero), count(zero)}; })();
  };
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  constexpr std::array expected{1, 1, 2, 3, 2};
  CHECK(run_numbers(floats{1, nan}, floats{0.0F}, floats{-0.0F}) == expected);
  CHECK(run_numbers(static_cast<const char*>(nullptr), "", "0") == expected);
  CHECK(run_numbers(dyn::half(nan), dyn::half(0.0F), dyn::half(-0.0F)) == expected);
}

}  // namespace
}  // namespace controls
