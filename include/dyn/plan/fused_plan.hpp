// A fused plan as data: its steps, and where each value lives. Sizes are symbolic until a call binds them.
#pragma once

#include <dyn/plan/grouping.hpp>
#include <dyn/plan/kernel_generator.hpp>
#include <dyn/plan/loop_body.hpp>
#include <dyn/plan/plan.hpp>

namespace dyn::detail {

struct plan_buffer {
  enum class place : std::uint8_t {
    input,      // tensor number `index` of the call
    scalar,     // scalar number `index` of the call
    constant,   // `bits`
    size,       // the value of `elements`
    position,   // no memory
    temporary,  // slot `index` of the workspace
    output,     // memory of its own, or of an input that nobody else holds
  };
  place where;
  dtype type;
  id index = none;  // for an output buffer, its output if that is the only one and covers it
  std::uint64_t bits = 0;
  sym_int elements = 0;
  id first_step = none, last_step = 0;
  /// Its donors, in `fused_layout::donors`: inputs whose memory it can take. They have its layout, and each
  /// of their elements is read before it is overwritten.
  id first_donor = 0, donor_count = 0;
  id overwrites = none;  // for a temporary, the earlier one that it overwrites in place
  /// In a packed plan, a temporary lies this many bytes into the workspace, or into the output `host`.
  std::size_t offset = 0;
  id host = none;
  id first_guest_step = none;  // of an output: the first step in which a temporary lies in it
};

/// Part of a buffer. In a loop, its dimensions are the loop's axes.
struct plan_array {
  id buffer;
  layout view;
};

struct plan_step {
  instruction::role what;  // `map` for a loop
  const op_info* op = nullptr;
  loop_body body = {};
  extents axes = {};
  /// The streams of `body`; then, unless it is a loop, the operands and the result.
  list<plan_array> arrays = {};
  list<indexed_array<sym_int>> targets = {};  // of the gathers and scatters of `body`
  list<sym_int> attributes = {};
  bool copies_callers_data = false;
  kernel_info info = {};
  /// If `body` is the epilogue of an external op, its stream on that op's result.
  id lead = none;
  /// What the passes have chosen: a tile size, the blocks of a product, and the op that `op` has replaced.
  std::int64_t tuned_tile = 0;
  product_blocks tuned_blocks = {};
  const op_info* replaced = nullptr;

  bool is_kernel() const { return what == instruction::role::map || what == instruction::role::external; }
  bool has_epilogue() const { return lead != none; }
  span<const plan_array> streams() const { return arrays.view(0, body.streams.size()); }
  span<const plan_array> own_arrays() const {
    return arrays.view(body.streams.size(), arrays.size() - body.streams.size());
  }
};

struct fused_layout {
  object_list<plan_step> steps;
  list<plan_buffer> buffers;  // the inputs come first
  list<plan_array> outputs;
  list<id> donors;
  std::size_t slot_count = 0;
  bool is_packed = false;  // its temporaries have offsets, and do not use the slots
  std::size_t packed_bytes = 0;
  id first_safe_step = 0;             // no step from here on can throw
  bool has_fused_checks = false;      // some gather or scatter checks its own positions
  owned<kernel_generator> generator;  // null if every kernel is instantiated
};

/// Writes each group as a step, and decides where the stored values live.
fused_layout lay_out(const graph& g, const program& p, const grouping& groups);

/// Makes one step of an op that supports an epilogue, such as a product, and the pointwise loop after it.
void fuse_epilogues(fused_layout& plan);

/// Shares workspace slots among temporaries, and finds the inputs that each output may overwrite. If
/// threads share the rows that a loop reduces, a value of which a row has only one is never updated in place:
/// one thread would write it while others still read it.
void plan_memory(fused_layout& plan, bool threads_share_rows);

/// Where the sizes are fixed, fits the temporaries closely together, and into outputs that are written later.
void pack_temporaries(fused_layout& plan);

}  // namespace dyn::detail
