// The fuzzer's first seeds of generated code, under the calling convention of Windows.
#include <doctest/doctest.h>

#include "fuzz/loops.hpp"
#include "fuzz/small_graphs.hpp"

TEST_CASE("random loops give the same bits generated and instantiated") {
  fuzz::loop_tally counts;
  for (int seed = 0; seed < 3000; ++seed) REQUIRE(fuzz::try_loop(seed, counts).value_or("") == "");
  CHECK(counts.generated_loops > counts.loops / 2);
}

TEST_CASE("random small graphs give the same bits with and without generated code") {
  fuzz::small_tally counts;
  for (int seed = 0; seed < 300; ++seed) REQUIRE(fuzz::try_small_graph(seed, counts).value_or("") == "");
  CHECK(counts.generated > counts.programs / 2);
}
