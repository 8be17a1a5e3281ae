// A small graph with every element of its short axes as a value of its own, so that one function does it all.
//
// The function can repeat, and is then a machine loop: its carried values stay in registers between turns
// (iterations).
#pragma once

#include <dyn/ir/scalar_fn.hpp>
#include <dyn/plan/kernel_generator.hpp>

namespace dyn::detail {

struct unrolled_fn {
  /// Where a load or a store goes, in bytes. An operand that is `per_row` is the same in all lanes, but may
  /// differ in each turn.
  struct element {
    id array;
    std::int32_t offset, lane_stride;
  };
  /// A value that each turn hands to the next. It is loaded before the first, and stored after the last.
  struct carry {
    id load;
    id next;
  };

  /// The results come first. The `index` of a load names one of the remaining operands.
  list<kernel_recipe::operand> operands;
  list<element> elements;       // for each operand
  list<std::uint8_t> advances;  // for each array, whether each turn moves on in it
  scalar_fn body;
  list<id> results;
  list<carry> carries;
  /// The function gives up unless these conditions hold, and each indexed load is in range.
  list<id> requirements;
  id goes_on = none;  // the condition for another turn, if there is one
  std::size_t most_lanes = 1;
};

/// Runs up to `turns` turns, at least one, and returns how many it has left out, or -1 if it has given up.
/// The `stride` of an array is how far each turn moves on.
using unrolled_entry = std::int64_t(DYN_SYSTEM_V*)(const kernel_operand* arrays, std::int64_t turns,
                                                   std::byte* frame);

}  // namespace dyn::detail
