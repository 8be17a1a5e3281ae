// One run of an op that works on whole arrays, such as a matrix product or a sort.
#pragma once

#include <dyn/core/layout.hpp>
#include <dyn/kernel/parallel.hpp>
#include <span>

namespace dyn::detail {

struct external_call {
  array_ref out;                  // dense; it overlaps no operand
  std::span<const array_ref> in;  // with any strides, negative and 0 too; a C++ scalar has rank 0
  std::span<const std::int64_t> attributes;
  int threads = 1;               // the most that may be used
  std::byte* scratch = nullptr;  // on a cache line, and as large as the op asked for

  /// The threads to start for `cycles` of work in `tasks` independent pieces.
  int team(double cycles, std::int64_t tasks) const { return std::min(threads, team_size(cycles, tasks)); }
};

/// The most threads that work on this thread may use now.
inline int available_threads() { return team_size(1e18, max_threads); }

}  // namespace dyn::detail
