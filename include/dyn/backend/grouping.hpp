// The fused back end's decision: which instructions share a loop, and in what order the loops run.
#pragma once

#include <dyn/backend/program.hpp>

namespace dyn::detail {

/// An instruction in a group. A cheap one that several groups read is computed again in each.
struct member {
  id instruction;
  id group;
  axis_map axes;  // the group's axis behind each dimension of the instruction's domain
  dim_set spans = 0;
  id first_operand = 0, operand_count = 0;
  id next = none;  // in the order of execution
  const loop_kernel* kernel = nullptr;
  std::uint32_t readers = 0;  // the members that take it straight from the tile
  bool stored = false;
  const char* why_stored = nullptr;  // for a later group
};

/// An operand of a member: a reading in the dimensions of `reader`, from the tile if `producer` is set.
struct member_operand {
  id reading;
  id reader;
  id producer = none;
};

/// One loop, or one instruction that is not a loop.
struct group {
  extents axes;
  dim_set whole = 0;             // a tile may not cut these, since a member reads a reduction over them
  std::uint8_t inner = no_axis;  // the fastest in memory
  id first = none;
  std::uint32_t size = 0;
  bool is_loop = true;
};

struct grouping {
  list<group> groups;  // the last runs first
  list<member> members;
  list<member_operand> operands;
};

/// Groups the instructions that the outputs and the checks need, and drops the rest.
grouping make_groups(const program& p);

/// Replaces the ops of a statement with its own kernel wherever the program still matches the statement.
void use_statement_kernels(const program& p, grouping& groups);

}  // namespace dyn::detail
