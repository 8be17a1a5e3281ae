// Random programs on small matrices, which must give the same bits as generated machine loops or
// straight-line functions as they do without generated code.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace fuzz {

struct small_tally {
  std::int64_t programs = 0, generated = 0;
};

/// Describes the first difference between the results with and without generated code, if there is one.
std::optional<std::string> try_small_graph(std::uint64_t seed, small_tally& counts);

}  // namespace fuzz
