// The fuzzer's face: try the program of a seed, and shrink one that fails.
#pragma once

#include <map>

#include "program.hpp"

namespace fuzz {

/// What has been compared, so that a test can tell that the comparisons are not idle.
struct tally {
  /// For each op, the element types at which its reference has judged a result, as bits.
  std::map<std::string_view, unsigned> judged_ops;
  integer calls = 0, steps = 0, unjudged_steps = 0;
  integer gradients = 0;  // that finite differences gave to within a tenth
  integer values = 0, unjudged_values = 0;
  integer errors = 0, other_sizes = 0;
  integer ways[way_count] = {};
};

/// Says, from the names of a graph's ops, whether a back end is to give wrong results for it.
using sabotage = std::function<bool(const std::vector<std::string>& ops)>;

/// Returns what is wrong, followed by the program, or nothing.
std::optional<std::string> try_recipe(const recipe& r, tally& counts, const sabotage& planted = {});

/// The simplest recipe that still fails that it can find, by leaving out steps, calls, sizes and options.
recipe shrink(recipe failing, const sabotage& planted = {});

/// Tries a seed. Returns the report on its shrunken program, if it fails.
std::optional<std::string> try_seed(std::uint64_t seed, tally& counts, const sabotage& planted = {});

/// The names in the library's own list of ops.
std::vector<std::string_view> library_ops();

}  // namespace fuzz
