// How modes and passes are given and checked, whom they reach, and static memory.
#include <doctest/doctest.h>

#include <set>
#include <thread>

#include "support/passes.hpp"

namespace expect {
namespace {

const std::byte* address_of(const floats& t) { return dyn::detail::access::data(t).first_element(); }

TEST_CASE("modes: a mode with passes, an unknown pass and a wrong value are refused") {
  const auto refused = [](const dyn::options& settings, words wanted) {
    if (verdict v = throws([&] { dyn::compile(body(), settings); }, wanted); !v) return v;
    return throws(
        [&] { dyn::optimize(settings.backend, {.mode = settings.mode, .passes = settings.passes}); }, wanted);
  };
  for (const dyn::mode mode : {dyn::mode::standard, dyn::mode::max_autotune})
    CHECK(refused({.mode = mode, .passes = {{"static-memory", true}}}, {"both a mode and passes"}));
  for (const char* backend : {"fused", "inductor", "eager", "accuracy"}) {
    CHECK(refused({.backend = backend, .passes = {{"static_memory", true}}},
                  {"no pass \"static_memory\"", "static-memory (bool)", "kernel-mm or triton-mm"}));
  }
  CHECK(refused({.passes = {{"", true}}}, {"no pass \"\""}));
  CHECK(refused({.passes = {{"matmul-tune", 1}}}, {"takes a bool, not 1", "the valid passes are"}));
  CHECK(refused({.passes = {{"triton-bmm", "true"}}}, {"takes a bool, not \"true\""}));
  CHECK(refused({.passes = {{"rematerialize-threshold", true}}}, {"takes an integer", "not true"}));
  CHECK(refused({.passes = {{"rematerialize-acc-threshold", -1}}}, {"0 or more, not -1"}));
  CHECK(refused({.passes = {{"kernel-mm", true}, {"triton-mm", false}}}, {"kernel-mm", "triton-mm", "once"}));
  CHECK(dyn::options().mode == dyn::mode::standard);
  CHECK(dyn::options{.mode = dyn::mode::max_autotune}.mode != dyn::mode::standard);
}

TEST_CASE("modes: a custom back end gets its passes as given, and may hand them on") {
  dyn::options seen;
  const auto backend = [&](const dyn::graph& g, const dyn::backend_args& args) {
    seen = args.options;
    return dyn::lookup_backend("fused")(g, args);
  };
  const floats x = scattered({1000});
  const auto f =
      dyn::compile(body(LATER(x * 2)),
                   {.backend = backend,
                    .passes = {{"target", "gpu"}, {"unroll", std::size_t{4}}, {"static-memory", true}}});
  const std::byte* const first = address_of(f().as<float>());
  const floats other = scattered({1000});  // if the result's buffer had been freed, this would take it
  CHECK(address_of(f().as<float>()) == first);
  REQUIRE(seen.passes.size() == 3);
  CHECK(seen.passes.begin()->name == "target");
  CHECK(seen.passes.at("target").as<std::string>() == "gpu");
  CHECK((seen.passes.at("unroll") == 4 && seen.passes.at("static-memory") == true));
  CHECK(throws([&] { seen.passes.at("unroll").as<bool>(); }, {"4 is not a bool"}));
  CHECK(throws([&] { seen.passes.at("tile"); }, {"tile"}));

  dyn::pass_list changed = seen.passes;
  changed.set("unroll", 8).set("tile", false);
  CHECK((changed.size() == 4 && changed.at("unroll") == 8 && seen.passes.at("unroll") == 4));
  dyn::compile(body(LATER(x * 2)), {.backend = backend, .mode = dyn::mode::max_autotune})();
  CHECK((seen.mode == dyn::mode::max_autotune && seen.passes.empty()));
}

TEST_CASE("modes: the eager back end warns that a mode changes nothing") {
  const floats x{1, 2};
  const controls::captured_errors errors;
  CHECK(agrees(LATER(x * 2), {.backend = "eager", .mode = dyn::mode::standard}));
  CHECK(agrees(LATER(x * 2), {.backend = "accuracy", .mode = dyn::mode::reduce_overhead}));
  CHECK(errors.text().empty());
  CHECK(agrees(LATER(x * 2), {.backend = "eager", .mode = dyn::mode::reduce_overhead}));
  CHECK(mentions(errors.text(), {"warning", "eager", "changes nothing"}));
}

TEST_CASE("modes: modes and passes reach an executor and its backward pass") {
  floats x = scattered({8, 8});
  const dyn::graph g = dyn::export_graph([](const floats& a) { return matmul(a, a); }, x).graph();
  const dyn::executor by_eigen(g, {.passes = {{"kernel-mm", false}}});
  CHECK(by_eigen.plan_for({x}).kernels.at(0).at(0).passes == strings{"kernel-mm: Eigen's product"});
  CHECK(throws([&] { dyn::executor(g, {.passes = {{"nothing", 1}}}); }, {"no pass"}));
  CHECK(
      throws([&] { dyn::executor(g, {.optimize = false, .mode = dyn::mode::max_autotune}); }, {"optimize"}));

  const dyn::executor tracked(g,
                              {.inline_small_autodiff_subgraphs = false, .mode = dyn::mode::reduce_overhead});
  x.set_requires_grad(true);
  tracked.run({x})[0].as<float>().backward(dyn::ones({8, 8}));
  const dyn::execution_plan plan = tracked.plan_for({x});
  REQUIRE(plan.kernels.size() == 2);
  CHECK(mentions(plan.kernels[1].back().passes.at(0), {"static-memory"}));
}

TEST_CASE("reduce_overhead recycles the results that were dropped, and no others") {
  for (const dyn::options& settings : {dyn::options{.mode = dyn::mode::reduce_overhead},
                                       dyn::options{.passes = {{"static-memory", true}}}}) {
    const floats x = dyn::ones({30, 30});
    float scale = 0;
    const body fn = LATER(matmul(x * scale, x));
    CHECK(effects(fn, settings) ==
          strings{"static-memory: it writes 1 in the plan's own arena and 0 in recycled buffers",
                  "static-memory: it writes 0 in the plan's own arena and 1 in recycled buffers"});
    CHECK(effects(fn, {}).empty());

    std::vector<floats> kept, others;
    {
      const auto f = dyn::compile(fn, settings);
      std::set<const std::byte*> addresses;
      floats latest;
      for (int call = 0; call < 20; ++call) {
        latest = f().as<float>();
        addresses.insert(address_of(latest));
        others.push_back(scattered({30, 30}));  // it would take any memory that was freed
      }
      CHECK(addresses.size() == 2);
      for (int call = 0; call < 20; ++call) {
        scale = static_cast<float>(call);
        kept.push_back(f().as<float>()[1]);  // a view holds its buffer too
        f();
      }
    }
    for (std::size_t call = 0; call < kept.size(); ++call)
      CHECK(holds(kept[call], numbers(30, 30.0L * call)));
  }
}

TEST_CASE("reduce_overhead leaves a result to its holder, who updates it in place") {
  floats cache;
  const auto f = dyn::compile(std::function([&](int step) {
                                if (step == 0) cache = dyn::zeros({500, 4});
                                cache.set({step}, step);
                              }),
                              {.mode = dyn::mode::reduce_overhead});
  f(0);
  const std::byte* const home = address_of(cache);
  for (int step = 1; step < 10; ++step) f(step);
  cache += 1;
  CHECK(address_of(cache) == home);
  CHECK(f.stats().bytes_copied == 0);
  CHECK(holds(cache[9], {10, 10, 10, 10}));
}

TEST_CASE("modes: many threads call one recursive function at changing sizes") {
  for (const dyn::mode mode : {dyn::mode::standard, dyn::mode::reduce_overhead, dyn::mode::max_autotune}) {
    dyn::compiled<floats(const floats&, int)> f;
    f = dyn::compile(std::function([&](const floats& x, int depth) -> floats {
                       if (depth == 0) return x;
                       const floats next = flip(x + sum(x * 0), 0) + 1;
                       dyn::graph_break();
                       return f(next, depth - 1) + x;
                     }),
                     {.mode = mode, .threads = 1});
    std::vector<std::vector<floats>> results(4);
    const auto length = [](std::size_t call) { return 1 + call * 997 % 5000; };
    std::vector<std::thread> threads;
    threads.reserve(results.size());
    for (std::size_t t = 0; t < results.size(); ++t) {
      threads.emplace_back([&, t] {
        for (std::size_t call = 0; call < 12; ++call) {
          f(dyn::full<float>({length(call)}, -9), 2);
          results[t].push_back(f(dyn::full<float>({length(call)}, static_cast<float>(t + call)), 2));
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
    for (std::size_t t = 0; t < results.size(); ++t) {
      for (std::size_t call = 0; call < 12; ++call)
        CHECK(holds(results[t][call], numbers(length(call), 3.0L * (t + call) + 3)));
    }
  }
}

}  // namespace
}  // namespace expect
