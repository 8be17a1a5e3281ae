// Random fused loops, run with generated and with instantiated kernels, which must give the same bits.
//
// A loop takes its kernels from the catalogue of every op at every type. Each array, and the scratch memory,
// touches a guard page at one end in one run of the generated code, and at the other end in a second.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace fuzz {

struct loop_tally {
  std::uint64_t loops = 0, generated_loops = 0, ops = 0, generated_ops = 0;
};

/// Whether this build has a generator to try.
bool can_try_loops();

/// Describes the loop and its first difference, if it has one.
std::optional<std::string> try_loop(std::uint64_t seed, loop_tally& counts);

}  // namespace fuzz
