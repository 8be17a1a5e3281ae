// The fuzzer's first seeds, and proof that it finds and shrinks a fault.
#include <doctest/doctest.h>

#include <algorithm>

#include "fuzzer.hpp"
#include "loops.hpp"
#include "small_graphs.hpp"

namespace {

TEST_CASE("random programs agree with eager ops, a naive reference and finite differences, on threads too") {
  constexpr int count = 5000;
  fuzz::tally counts;
  for (int seed = 0, failures = 0; seed < count && failures < 3; ++seed) {
    const std::optional<std::string> failure = fuzz::try_seed(seed, counts);
    if (failure) FAIL_CHECK(*failure);
    failures += failure ? 1 : 0;
  }

  // Few comparisons were skipped, and each kind of case came up.
  CHECK(counts.unjudged_steps < counts.steps / 20);
  CHECK(counts.unjudged_values < counts.values / 100);
  CHECK(counts.gradients > count / 20);
  CHECK(counts.errors > count / 500);
  CHECK(counts.other_sizes > count / 100);
  CHECK(std::ranges::min(counts.ways) > count / 200);
  unsigned types = 0;
  for (const auto& [op, some] : counts.judged_ops) types |= some;
  CHECK(types == (1U << fuzz::type_count) - 1);

  // An op with no reference here is fuzzed through its rows in the op table. Control flow is compared with
  // C++'s own `if` and `for`.
  std::vector<std::string_view> library = fuzz::library_ops();
  for (const char* flow : {"cond", "for_loop", "while_loop"}) std::erase(library, flow);
  for (const fuzz::rows& area : fuzz::all_rows()) {
    for (const auto& reference : area) {
      INFO("the op ", std::string(reference.op()), " was never judged");
      CHECK((counts.judged_ops.contains(reference.op()) || std::ranges::count(library, reference.op()) == 0));
    }
  }
}

TEST_CASE("random loops give the same bits generated and instantiated, and touch only their own arrays" *
          doctest::skip(!fuzz::can_try_loops())) {
  fuzz::loop_tally counts;
  for (int seed = 0, failures = 0; seed < 10'000 && failures < 3; ++seed) {
    const std::optional<std::string> failure = fuzz::try_loop(seed, counts);
    if (failure) FAIL_CHECK(*failure);
    failures += failure ? 1 : 0;
  }
  CHECK_FALSE(fuzz::try_loop(89'239, counts));  // a rare kind: two axes folded from a strided result
  CHECK(counts.generated_loops > counts.loops / 2);
  CHECK(counts.generated_ops > counts.ops / 2);
}

TEST_CASE("random small graphs give the same bits with and without generated code" *
          doctest::skip(!fuzz::can_try_loops())) {
  fuzz::small_tally counts;
  for (int seed = 0, failures = 0; seed < 600 && failures < 3; ++seed) {
    const std::optional<std::string> failure = fuzz::try_small_graph(seed, counts);
    if (failure) FAIL_CHECK(*failure);
    failures += failure ? 1 : 0;
  }
  CHECK(counts.generated > counts.programs / 2);
}

TEST_CASE("a back end that is wrong for one op is found, and the program shrinks to a few lines") {
  const fuzz::sabotage planted = [](const std::vector<std::string>& ops) {
    return std::ranges::count(ops, "cumsum") > 0;
  };
  fuzz::tally counts;
  int found = 0;
  for (int seed = 0; seed < 20'000 && found < 5; ++seed) {
    const fuzz::recipe long_one = fuzz::recipe_of(seed);
    if (long_one.sketches.size() < 10 || !fuzz::try_recipe(long_one, counts, planted)) continue;
    ++found;
    const fuzz::recipe shrunk = fuzz::shrink(long_one, planted);
    const std::string report = fuzz::try_recipe(shrunk, counts, planted).value_or("");
    INFO(report);
    CHECK(shrunk.sketches.size() <= 3);
    CHECK(report.find("cumsum(") != std::string::npos);
    CHECK(std::ranges::count(report, '\n') <= 12);
    CHECK_FALSE(fuzz::try_recipe(shrunk, counts));
  }
  CHECK(found == 5);
}

}  // namespace
