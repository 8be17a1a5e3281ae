// The ways in which the library is asked to run a program: compiled, on arrays, exported, or from a file.
#pragma once

#include <memory>

#include "fuzzer.hpp"
#include "machine.hpp"

namespace fuzz {

/// One compiled function or frozen graph, for all the calls of a recipe.
class subject {
 public:
  /// Takes its settings from the recipe. If `generates` is false, it also turns off the pass "codegen".
  static std::unique_ptr<subject> make(const recipe& r, const std::vector<program>& calls,
                                       const sabotage& planted, bool generates = true);
  virtual ~subject() = default;

  /// Gives nothing if a frozen graph's guards turn the inputs down. It is frozen in the first call.
  virtual std::optional<outcome> run(const program& p, std::uint64_t seed) = 0;

  std::string settings;  // in words
};

}  // namespace fuzz
