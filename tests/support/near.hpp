// Compares sums of many floats, whose errors follow the size of their terms and not that of each result.
#pragma once

#include "support/expect.hpp"

namespace expect {

/// The tolerance is relative to the largest wanted magnitude, or to 1 if that is more.
inline verdict near(const numbers& found, const numbers& wanted, double tolerance = 1e-5) {
  if (found.size() != wanted.size()) return {"the numbers of elements differ"};
  long double scale = 1;
  for (const long double value : wanted) scale = std::max(scale, std::abs(value));
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (!(std::abs(found[i] - wanted[i]) <= tolerance * scale))
      return {dyn::detail::join({"element ", i, " is ", found[i], ", not ", wanted[i]})};
  }
  return {};
}

}  // namespace expect
