// The fuzzer's interface: try the program of a seed, and shrink one that fails.
//
// A seed gives a `recipe`: a list of operations, the sizes of each call, and a way to run them. For each
// call, a `writer` turns the recipe into a `program`, whose steps are defined in rows/. A `machine` first
// runs the program uncompiled, which these files call the plain run, and a `checker` compares each step of
// that run with a naive reference. Then a `subject` runs the program compiled or exported, and must agree
// with the plain run.
#pragma once

#include <map>

#include "program.hpp"

namespace fuzz {

/// What has been compared, so that a test can tell that few comparisons were skipped.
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

/// Leaves out steps, calls and options, and reduces sizes, for as long as the recipe still fails.
recipe shrink(recipe failing, const sabotage& planted = {});

/// Tries a seed. Returns the report on its shrunken program, if it fails.
std::optional<std::string> try_seed(std::uint64_t seed, tally& counts, const sabotage& planted = {});

/// The names in the library's own list of ops.
std::vector<std::string_view> library_ops();

}  // namespace fuzz
