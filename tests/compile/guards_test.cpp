// When a function compiles again, and the budgets that bound its plans and its traces.
#include <bit>

#include "support/expect.hpp"

using namespace expect;
namespace budget = dyn::detail::budget;

namespace {

floats plus_one(const floats& x) { return x + 1; }

/// Each pattern gives another graph.
floats by_pattern(floats x, std::int64_t pattern) {
  for (int bit = 0; bit < 12; ++bit) x = (pattern >> bit & 1) != 0 ? floats(x + 1) : floats(x * 1);
  return x;
}

std::vector<std::int64_t> compiles_after_each_length(std::optional<bool> dynamic) {
  const auto f = dyn::compile(plus_one, {.dynamic = dynamic});
  std::vector<std::int64_t> counts;
  for (const int length : {4, 4, 5, 6, 700, 4}) {
    CHECK(f(counting({length}))[-1].item() == static_cast<float>(length));
    counts.push_back(f.stats().compiles);
  }
  return counts;
}

}  // namespace

TEST_CASE("dynamic chooses when a size becomes a symbol") {
  using counts = std::vector<std::int64_t>;
  CHECK(compiles_after_each_length(true) == counts{1, 1, 1, 1, 1, 1});
  CHECK(compiles_after_each_length(false) == counts{1, 1, 2, 3, 4, 4});
  CHECK(compiles_after_each_length(std::nullopt) == counts{1, 1, 2, 2, 2, 2});
}

TEST_CASE("a dynamic size is not baked in, even at 0 and 1") {
  const auto total = dyn::compile([](const floats& x) { return sum(x); }, {.dynamic = true});
  CHECK(total(floats{4}).item() == 4);
  CHECK(total(floats{4, 5}).item() == 9);
  CHECK(total(floats{}).item() == 0);

  const auto add = dyn::compile([](const floats& x, const floats& y) { return x + y; }, {.dynamic = true});
  CHECK(holds(add(floats{1, 2}, floats{3, 4}), {4, 6}));
  CHECK(holds(add(floats{}, floats{1}), {0}, {}));
  CHECK(holds(add(floats{1}, floats{3, 4}), {4, 5}));
}

TEST_CASE("size_of follows the input through sizes, slices and scalars") {
  const auto f = dyn::compile(
      [](const floats& x) {
        const dyn::sym_int n = dyn::size_of(x, 0);
        return sum(reshape(x, {n * 2})[dyn::slice(n, dyn::end)] + dyn::ones<float>({n})) * n;
      },
      {.fullgraph = true, .dynamic = true});
  CHECK(f(counting({2, 2})).item() == (3 + 4) * 2);
  CHECK(f(counting({3, 2})).item() == (4 + 5 + 6) * 3);
  CHECK(f(counting({4, 2})).item() == (5 + 6 + 7 + 8) * 4);
  CHECK(f.stats().compiles == 1);
}

TEST_CASE("a layout or a rank is not baked in") {
  for (const bool dynamic : {false, true}) {
    const auto f = dyn::compile(plus_one, {.dynamic = dynamic});
    const floats x = counting({2, 2});
    CHECK(holds(f(x), {2, 2}, {1, 2, 3, 4}));
    CHECK(holds(f(floats(flip(x, 1))), {2, 2}, {2, 1, 4, 3}));
    CHECK(holds(f(floats(transpose(x, 0, 1))), {2, 2}, {1, 3, 2, 4}));
    CHECK(holds(f(floats(expand(x[1], {2, 2}))), {2, 2}, {3, 4, 3, 4}));
    CHECK(holds(f(counting({3, 2})[dyn::slice(1, 3)]), {2, 2}, {3, 4, 5, 6}));
    CHECK(holds(f(x[1]), {3, 4}));
    CHECK(holds(f(x), {2, 2}, {1, 2, 3, 4}));
  }
}

TEST_CASE("neither an element type nor a shared argument is baked in") {
  const auto f = dyn::compile([](const auto& x, const auto& y) { return x + y; });
  const floats x{1, 2};
  CHECK(holds(f(x, x), {2, 4}));
  CHECK(holds(f(x, floats{10, 20}), {11, 22}));
  CHECK(holds(f(ints{1, 2}, ints{10, 20}), {11, 22}));
}

TEST_CASE("a size that the type fixes has no run-time guard") {
  const dyn::report report = dyn::explain(plus_one, std::array<float, 3>{1, 2, 3});
  CHECK(mentions(report.graphs.at(0).guards().at(0), {"argument 0", "[3]", "fixed by its type"}));
}

TEST_CASE("a new scalar, index and length on each of 10,000 calls take a handful of compiles") {
  const auto f = dyn::compile([](const floats& x, int i) { return x * i + x[i]; });
  const floats all = counting({10001});
  int wrong = 0;
  for (int i = 0; i < 10000; ++i) {
    const floats result = f(all[dyn::slice(0, i + 2)], i);
    wrong += result.numel() == i + 2 && result[1].item() == static_cast<float>(2 * i) ? 0 : 1;
  }
  CHECK(wrong == 0);
  CHECK(f.stats().compiles <= 4);
}

TEST_CASE("a function whose graphs never repeat stops compiling, until a graph repeats") {
  const auto f = dyn::compile(by_pattern);
  const floats zero{0};
  for (unsigned pattern = 0; pattern < 4 * budget::compiles; ++pattern)
    CHECK(f(zero, pattern).item() == static_cast<float>(std::popcount(pattern)));
  CHECK(f.stats().compiles == budget::compiles);
  for (unsigned call = 0; call < 2 * budget::misses_to_compile; ++call) CHECK(f(zero, 0xfff).item() == 12);
  CHECK(f.stats().compiles == budget::compiles + 1);
}

TEST_CASE("a full cache drops the plans that have gone unused") {
  // Each plan holds the token, so its count is the number of plans alive.
  const auto token = std::make_shared<int>();
  const auto holding = [&token](const dyn::graph& g, const dyn::backend_args& args) -> dyn::executable {
    return [token, run = dyn::lookup_backend("eager")(g, args)](auto in, auto out) { run(in, out); };
  };
  const auto f = dyn::compile(by_pattern, {.backend = holding});
  const floats zero{0};
  constexpr std::int64_t patterns = 2 * budget::plans;
  for (std::int64_t pattern = 1; pattern <= patterns; ++pattern) {
    f(zero, pattern);
    for (int call = 0; call <= budget::hits_per_compile; ++call)
      f(zero, 0);  // a function may compile again only after this many cache hits
  }
  CHECK(token.use_count() - 1 == budget::plans);
  const std::int64_t compiles = f.stats().compiles;
  CHECK(compiles == patterns + 1);  // the busy plan was never dropped
  CHECK(f(zero, patterns).item() == 1);
  CHECK(f.stats().compiles == compiles);
  CHECK(f(zero, 1).item() == 1);
  CHECK(f.stats().compiles == compiles + 1);
}

TEST_CASE("a value that is used several times is computed once") {
  // Were it inlined, this would be 3^200 operations.
  float wanted = 1.99F;
  for (int step = 0; step < 200; ++step) wanted = 0.25F * wanted * wanted + 0.5F * wanted;
  const auto iterate = [] {
    floats x{2, 1.99F};
    for (int step = 0; step < 200; ++step) x = 0.25 * x * x + 0.5 * x;
    return x;
  };
  CHECK(holds(iterate(), {2}, {2, wanted}, 1e-3));
  CHECK(gives(iterate, values_of(iterate())));
}

TEST_CASE("a very long trace is cut into repeating pieces, which is no break") {
  const auto f = dyn::compile(
      [](floats x) {
        for (int step = 0; step < 1000000; ++step) x = x + 1;
        return x;
      },
      {.fullgraph = true});
  CHECK(holds(f(floats{0, 5}), {1000000, 1000005}));
  CHECK(f.stats().graph_breaks == 0);
  CHECK(f.stats().compiles >= 2);
  CHECK(f.stats().compiles <= 4);
}
