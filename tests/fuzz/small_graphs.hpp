// Random programs on small matrices, as machine loops and straight-line functions, against their plans.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace fuzz {

struct small_tally {
  std::int64_t programs = 0, generated = 0;
};

/// Says how the two ways differ, if they do.
std::optional<std::string> try_small_graph(std::uint64_t seed, small_tally& counts);

}  // namespace fuzz
