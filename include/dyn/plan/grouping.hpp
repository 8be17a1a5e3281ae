// The fused back end's decision: which instructions share a loop, and in what order the loops run.
#pragma once

#include <dyn/plan/program.hpp>

namespace dyn::detail {

/// What fusing costs on a target, and what its loops can hold. The defaults are the CPU's.
struct fusion_rules {
  /// The largest tile that may be kept for the sake of reading a reduction in its own loop.
  std::int64_t most_tile_elements = std::int64_t{1} << 17;
  /// The limit in its place if that tile would be the whole loop, which then runs on one thread.
  std::int64_t most_lone_tile_elements = std::int64_t{1} << 13;
  /// The narrowest strip of columns worth reading from memory.
  std::int64_t least_columns = 64;
  /// A value costing at most this many cycles for each packet may be computed again rather than stored.
  std::uint32_t cheap_cycles = 8;
  /// A large value that comes from small arrays alone, such as the distances of all pairs of points, is
  /// computed again rather than stored. It must have at least `least_pair_elements`, and the repeats may add
  /// at most `most_pair_cycles` for each packet.
  std::int64_t least_pair_elements = std::int64_t{1} << 18;
  std::uint32_t most_pair_cycles = 64;
  /// A broadcast row up to this long fits in one tile, and is computed only once.
  std::int64_t hoisted_elements = 1024;
  /// With more rows than this in a tile, reading them in strips is slower than a second loop.
  std::int64_t most_covered_rows = 64;
  /// The most instructions in a loop that takes in others only because they have its sizes.
  std::uint32_t most_siblings = 256;
  /// The most memory that may stay in use at one time because ops wait to join a later loop.
  std::int64_t most_waiting_bytes = std::int64_t{8} << 20;
  /// Loops are not cut into tiles. In return, all the reductions of one loop fold the same axes, and keep all
  /// the others.
  bool reduces_whole_rows = false;
  /// The most 8-byte words that the arrays and scalars of one loop may take as a kernel's arguments.
  std::uint32_t most_argument_words = ~std::uint32_t{0} / 2;
};

/// The most times that one value is computed.
inline constexpr std::size_t most_copies = 8;
/// How many recent loops are tried for an instruction that no loop can take from the tile.
inline constexpr id sibling_window = 8;

/// Why a value is stored for a kernel that no loop could have fused with.
inline constexpr const char* stored_for_whole_array = "its reader needs the whole array in memory";

/// An instruction in a group. A cheap one that several groups read is computed again in each.
struct member {
  id instruction;
  id group;
  axis_map axes;      // the group's axis behind each dimension of the instruction's domain
  dim_set spans = 0;  // those axes, as a set
  id first_operand = 0, operand_count = 0;
  id next = none;  // in the order of execution
  const loop_kernel* kernel = nullptr;
  std::uint32_t readers = 0;  // the members that take it straight from the tile
  bool stored = false;
  const char* why_stored = nullptr;  // for a later group
};

/// The axes of a loop that an instruction reduces, where its dimensions lie along `axes`.
inline dim_set reduced_loop_axes(const instruction& i, const axis_map& axes) {
  dim_set set = 0;
  for (std::size_t d = 0; d < axes.size(); ++d)
    set |= has(i.reduced, d) && axes[d] != no_axis ? dim_bit(axes[d]) : 0;
  return set;
}

/// An operand of a member. `reading` is its number in `program::operands`, and has the dimensions of the
/// member `reader`. It comes from the member `producer` in the same tile, or else from memory.
struct member_operand {
  id reading;
  id reader;
  id producer = none;
  bool is_counted = false;  // among the `argument_words` of its group
};

/// One loop, or one instruction that is not a loop.
struct group {
  extents axes;
  dim_set whole = 0;             // a tile may not cut these, since a member reads a reduction over them
  std::uint8_t inner = no_axis;  // the fastest in memory
  id first = none;
  std::uint32_t size = 0;
  dim_set reduced = 0;               // by any of its reductions
  std::uint32_t argument_words = 0;  // at most
  bool is_loop = true;
};

struct grouping {
  list<group> groups;  // the last runs first
  list<member> members;
  list<member_operand> operands;
};

/// What the rematerialize passes ask for a pointwise value.
enum class reuse : std::uint8_t {
  by_cost,
  recompute,        // in each kernel that reads it, if it is cheap, however much memory that reads
  store_if_shared,  // it is never computed twice
  store,            // it does not join the loop of its reader
};

/// Groups the instructions that the outputs and the checks need, and drops the rest. `asked` is empty, or has
/// an entry for each instruction.
grouping make_groups(const program& p, const fusion_rules& rules, span<const reuse> asked = {});

/// Replaces the ops of a statement with its own kernel wherever the program still matches the statement.
void use_statement_kernels(const program& p, grouping& groups);

}  // namespace dyn::detail
