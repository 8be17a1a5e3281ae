// Guard failures, metrics, the warning on giving up, and DYN_LOGS.
#include <doctest/doctest.h>

#include <cstdlib>

#include "support/controls.hpp"

namespace controls {
namespace {

struct logging {
  explicit logging(const char* topics) { setenv("DYN_LOGS", topics, 1); }
  logging(const logging&) = delete;
  logging& operator=(const logging&) = delete;
  ~logging() { unsetenv("DYN_LOGS"); }
};

TEST_CASE("a guard failure names the argument or capture, what it was and what it is") {
  tensor bias{1};
  bool doubles = false;
  auto f = dyn::compile(
      [&](int, auto x) { return doubles ? tensor(dyn::cast<float>(x) * bias) : dyn::cast<float>(x) + bias; },
      {.dynamic = false});
  const auto reason_after = [&](const auto& x) {
    f(0, x);
    return f.guard_failures().back().reason;
  };
  f(0, dyn::ones({2, 64}));
  CHECK(f.guard_failures().empty());
  CHECK(reason_after(dyn::ones({2, 32})) == "argument 1: size 1 was 64, now 32");
  CHECK(reason_after(transpose(dyn::ones({32, 2}), 0, 1)) == "argument 1: stride 1 was 1, now 2");
  CHECK(reason_after(dyn::ones({2})) == "argument 1: rank was 2, now 1");
  bias = tensor{1, 2};
  CHECK(reason_after(dyn::ones({2})) == "captured tensor 0: size 0 was 1, now 2");
  doubles = true;
  CHECK(reason_after(dyn::ones({2})) == "the body took another path: op 1 was add, now mul");
  CHECK(reason_after(dyn::ones<double>({2})) == "argument 1: element type was float32, now float64");
  CHECK(dyn::guard_failures().back().reason == f.guard_failures().back().reason);
  CHECK(has(dyn::guard_failures().back().where.file_name(), "journal_test.cpp"));
}

TEST_CASE("a symbolic guard that fails is named, and a later graph of one call is no failure") {
  auto f = dyn::compile([](auto x, auto y) { return x + y; }, {.dynamic = true});
  f(floats{1, 2}, floats{1, 2});
  f(floats{1, 2}, floats{1});
  CHECK(has(f.guard_failures().back().reason, "argument 1: size 0 was 2, now 1, which fails the guard"));

  auto g = dyn::compile([](auto x) { return x * sum(x).item(); });
  g(tensor{1});
  CHECK(g.stats().compiles == 2);
  CHECK(g.guard_failures().empty());
}

TEST_CASE("metrics count each phase of each function, and outlive it") {
  dyn::reset();
  {
    auto f = dyn::compile([](auto x) { return x + 1; });
    for (const int size : {1, 2, 3}) f(dyn::ones({size}));
  }
  const std::vector<dyn::function_metrics> metrics = dyn::compilation_metrics();
  REQUIRE(metrics.size() == 1);
  CHECK(metrics[0].stats.calls == 3);
  for (const dyn::phase_metrics& phase : metrics[0].phases) CHECK(phase.count == 2);
  std::ostringstream table;
  table << metrics;
  CHECK(has(table.str(), "        3         2         0"));
  CHECK(has(table.str(), "journal_test.cpp"));

  for (int i = 0; i < 2000; ++i) dyn::compile([] {})();
  CHECK(dyn::compilation_metrics().size() < 1000);
}

TEST_CASE("a function that gives up recompiling warns once, and keeps a bounded record") {
  const captured_errors errors;
  auto f = dyn::compile([](auto x) { return sum(x); }, {.dynamic = false});
  for (int size = 1; size <= 200; ++size)
    REQUIRE(f(floats(static_cast<std::size_t>(size), 1)).item() == static_cast<float>(size));
  const std::string text = errors.text();
  CHECK(std::count(text.begin(), text.end(), '\n') == 1);
  CHECK(has(text, "argument 0: size 0 was 64, now 65"));
  CHECK(f.stats().compiles == 64);
  CHECK(f.stats().eager_graphs == 136);
  CHECK(f.guard_failures().size() == 64);
}

TEST_CASE("DYN_LOGS turns on each log alone, and refuses an unknown one") {
  const auto output = [](const char* topics) {
    const logging logs(topics);
    const captured_errors errors;
    auto f = dyn::compile([](auto x) { return sum(x * 2).item(); });
    f(tensor{1, 2});
    f(tensor{1, 2, 3});
    return errors.text();
  };
  const std::pair<const char*, const char*> lines[] = {{"graph_breaks", "item needs the elements"},
                                                       {"recompiles", "argument 0: size 0 was 2, now 3"},
                                                       {"guards", "guard: argument 0: float32[2]"},
                                                       {"graph", "= mul(%0, %1)"},
                                                       {"kernels", "kernel 0 over [2]: mul sum"}};
  const std::string all = output("graph_breaks,recompiles, guards,graph,kernels");
  for (const auto& [topic, line] : lines) {
    CHECK(has(all, line));
    const std::string alone = output(topic);
    for (const auto& other : lines) CHECK(has(alone, other.second) == (other.first == topic));
  }
  CHECK(output("").empty());
  const std::string refusal = error_of([&] { output("graphs"); });
  CHECK(has(refusal, "\"graphs\""));
  CHECK(has(refusal, "graph_breaks, recompiles, guards, graph, kernels"));
}

TEST_CASE("explain shows the guards, the ops of each kernel, and why neighbours did not fuse") {
  std::ostringstream text;
  text << dyn::explain([](auto x) { return matmul(exp(x) + 1, x); }, dyn::ones({2, 2}));
  CHECK(has(text.str(), "guard: argument 0: float32[2, 2] with strides [2, 1]"));
  CHECK(has(text.str(), "kernel 0 over [2, 2]: exp add"));
  CHECK(has(text.str(), "is stored: its reader needs the whole array in memory"));
}

}  // namespace
}  // namespace controls
