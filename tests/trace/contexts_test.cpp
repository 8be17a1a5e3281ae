// Grad modes and autocast: as scopes and wrappers, across breaks and exceptions, and as guards.
#include <doctest/doctest.h>

#include <thread>

#include "support/controls.hpp"

namespace controls {
namespace {

TEST_CASE("grad scopes nest, unwind, and belong to their thread") {
  CHECK(dyn::is_grad_enabled());
  {
    const dyn::no_grad off;
    CHECK_FALSE(dyn::is_grad_enabled());
    CHECK(dyn::with<dyn::enable_grad>(dyn::is_grad_enabled)());
    CHECK(dyn::with<dyn::set_grad_enabled>(dyn::is_grad_enabled, true)());
    CHECK_FALSE(dyn::with<dyn::null_context>(dyn::is_grad_enabled)());
    bool elsewhere = false;
    std::thread([&] { elsewhere = dyn::is_grad_enabled(); }).join();
    CHECK(elsewhere);
  }
  {
    const dyn::inference_mode inference;
    CHECK_FALSE(dyn::is_grad_enabled());
    CHECK(dyn::is_inference_mode_enabled());
    CHECK(dyn::with<dyn::inference_mode>(dyn::is_grad_enabled, false)());
  }
  CHECK_THROWS_AS(dyn::compile([] {
                    const dyn::set_grad_enabled off{false};
                    throw std::logic_error("inside");
                  })(),
                  std::logic_error);
  CHECK(dyn::is_grad_enabled());
}

TEST_CASE("a scope in a body stays in force across a break, and is no break itself") {
  const dyn::report report = dyn::explain(
      [](auto x) {
        tensor b;
        {
          const dyn::no_grad off;
          const tensor a = x * 2;
          dyn::graph_break();
          CHECK_FALSE(dyn::is_grad_enabled());
          b = a * 3;
        }
        CHECK(dyn::is_grad_enabled());
        return b + 1;
      },
      tensor{1});
  CHECK(ops_of(report) == std::vector<names>{{"mul"}, {"mul", "add"}});
  CHECK(report.graphs[1].guards().back() == "grad mode is off");
}

TEST_CASE("grad and autocast modes are guards") {
  auto f = dyn::compile([](auto x) { return x + 1; });
  const tensor x{1};
  for (int round = 0; round < 2; ++round) {
    f(x);
    dyn::with<dyn::no_grad>(f)(x);
  }
  CHECK(f.stats().compiles == 2);
  CHECK(f.guard_failures().back().reason == "op 0 (add): grad mode was on, now off");
  f.reset();
  f(x);
  dyn::with<dyn::autocast>(f, {.dtype = dyn::dtype::half})(x);
  CHECK(f.guard_failures().back().reason == "op 0 (add): autocast was off, now half");
}

TEST_CASE("autocast rounds a product's operands and accumulates in float") {
  // 257 needs 9 bits and 2049 needs 12. A bfloat16 has 8, and a half has 11.
  const tensor a{{257, 2049, 1}};
  const tensor b{{1}, {1}, {0.25}};
  const auto product = [](const tensor& x, const tensor& y) { return matmul(x * 1, y); };
  const auto compiled = dyn::compile(product, {.fullgraph = true});
  const auto check = [&](float expected) {
    CHECK(product(a, b).item() == expected);
    CHECK(compiled(a, b).item() == expected);
  };
  check(2306.25);
  for (const bool cache_enabled : {false, true}) {
    const dyn::autocast narrow{
        {.dtype = dyn::dtype::bfloat16, .enabled = true, .cache_enabled = cache_enabled}};
    check(2304.25);
    CHECK(ops_of(dyn::explain(compiled, a, b)) == std::vector<names>{{"mul", "matmul"}});
    CHECK(matmul(dyn::cast<double>(a), dyn::cast<double>(b)).item() == 2306.25);
    {
      const dyn::autocast other{{.dtype = dyn::dtype::half}};
      check(2305.25);
    }
    const dyn::autocast off{{.enabled = false}};
    check(2306.25);
  }
  const auto inside = dyn::compile([&](auto x) {
    const dyn::autocast narrow;
    dyn::graph_break();
    return matmul(x, b);
  });
  CHECK(inside(a).item() == 2304.25);
  check(2306.25);
  CHECK(has(error_of([] { const dyn::autocast wide{{.dtype = dyn::dtype::float64}}; }), "float64"));
}

TEST_CASE("cache_enabled keeps a weight's cast, and never a stale one") {
  tensor weight{{257}};
  const auto layer = [&](auto x) { return matmul(x, weight); };
  const floats input{1};
  for (const bool cache_enabled : {false, true}) {
    const dyn::autocast narrow{{.cache_enabled = cache_enabled}};
    const dyn::profiler profile;
    for (int call = 0; call < 3; ++call) {
      // With the cache, the graph rounds only its input, and the weight is rounded once before it.
      const dyn::report report = dyn::explain(layer, input);
      CHECK(report.plans[0][0].steps == (cache_enabled ? 1 : 2));
    }
    std::int64_t casts = 0;
    for (const dyn::profile_row& row : profile.rows()) casts += row.name == "cast" ? row.calls : 0;
    CHECK(casts == (cache_enabled ? 1 : 0));
  }
  const dyn::autocast narrow;
  CHECK(layer(tensor{1}).item() == 256);
  weight += 255;
  CHECK(layer(tensor{1}).item() == 512);
}

}  // namespace
}  // namespace controls
