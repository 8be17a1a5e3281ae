// The steps of a tile that work at computed positions: gathers, scatters and shifted loads.
//
// A shifted load reads its source at an offset, as `roll` and `pad` do.
#pragma once

#include <dyn/targets/cpu/loop.hpp>

namespace dyn::detail {

/// One call of a step on `rows` rows of `count` elements. The step's first operand lies at `out`, and the
/// `stride` of each other operand is the distance between its rows.
struct block_call {
  const loop_schedule& schedule;
  const loop_schedule::step& pass;
  const kernel_operand* in;
  std::byte* out;
  std::int64_t count, rows;
};

/// Runs an indexed load into its result, a scatter, or a generated kernel that has shifted loads among its
/// inputs.
void run_indexed(const block_call& call);

}  // namespace dyn::detail
