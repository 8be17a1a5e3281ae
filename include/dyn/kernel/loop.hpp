// A fused loop: what it computes, how it is cut into tiles for given sizes, and how to run it.
//
// The loop has up to `max_rank` axes, and each of its values spans some of them. A tile is a box of that
// space. The ops run in turn on one tile, through buffers small enough to stay in cache.
#pragma once

#include <algorithm>
#include <dyn/core/containers.hpp>
#include <dyn/core/storage.hpp>
#include <dyn/ir/scalar_fn.hpp>
#include <dyn/kernel/external.hpp>
#include <dyn/kernel/loop_kernel.hpp>

namespace dyn::detail {

using axis_values = per_dim<std::int64_t>;

/// What a loop computes, whatever the sizes.
struct loop_body {
  /// An array in memory. A position stream has none: its elements are their own offsets, as int64.
  struct stream {
    std::uint32_t item_size;
    bool position = false;
  };
  /// Names a stream, or the result of an earlier op.
  struct operand {
    id index;
    bool is_stream;
  };
  /// Pointwise with a kernel, a reduction with a reducer, and a copy with neither. A reduction with two
  /// operands folds their product.
  struct op {
    const loop_kernel* kernel = nullptr;
    const reducer* fold = nullptr;
    id first_operand = 0, operand_count = 0;
    dim_set axes = 0;     // those it loops over
    dim_set reduced = 0;  // those of them that its result lacks
    std::uint32_t item_size = 0;
    id store = none;    // the stream it is written to; a reduction's is dense
    bool used = false;  // by a later op
    /// An indexed load has no kernel. Its operands are a stream and the fill value, and then for each indexed
    /// axis a position, a size and a stride. Only a target that asks for these gets them.
    edge_rule edges = edge_rule::not_indexed;

    bool is_indexed() const { return edges != edge_rule::not_indexed; }
  };

  list<stream> streams;
  list<op> ops;
  list<operand> operands;
};

/// The sizes of a loop in one call.
struct loop_sizes {
  axis_values extents;
  list<axis_values> strides;  // for each stream, in elements
  /// For an epilogue, the dense stream whose boxes it runs on, and whether those hold only whole rows.
  id lead = none;
  bool whole_rows = false;
  /// The elements in a tile, if they have been tuned, which they are only in a loop with no reduction.
  std::int64_t tuned_tile = 0;
};

/// Where a stream starts in one call. For a position stream, only the offset counts.
struct stream_start {
  std::byte* data;
  std::int64_t offset;  // in elements
};

/// A loop cut into tiles. Axes are renumbered from the one that packets run along.
struct loop_schedule {
  enum class region : std::uint8_t { stream, position, tile, accumulator };
  /// A stream, a tile buffer or the accumulators of a reduction.
  struct place {
    region kind;
    std::uint32_t item_size;
    axis_values strides;     // in bytes
    std::size_t bytes = 0;   // of a tile buffer, or of one set of accumulators
    std::size_t offset = 0;  // in the scratch memory
    id last_step = 0;
    id staged = none;  // its latest copy in a tile buffer
    dim_set axes = 0;  // of a tile buffer
  };
  struct operand {
    id place;
    std::uint8_t item_size;
    std::int64_t distance;           // to the next tile of the walk, in bytes
    std::int64_t strides[max_rank];  // for each of the step's dimensions
  };
  static constexpr std::uint8_t unit_axis = max_rank;
  enum class action : std::uint8_t { map, copy, count, fold, accumulate };
  /// One pass over a tile. Its first operand is its result. Each dimension is one axis of the tile, with the
  /// whole axes inside it merged in as a factor. If it has fewer than two, the missing ones have `unit_axis`.
  struct step {
    action what;
    bool padded = false;  // every operand has room for a whole last packet
    std::uint8_t rank = 0;
    std::uint8_t axis[max_rank]{unit_axis, unit_axis};
    std::int64_t factor[max_rank]{1, 1};
    id first_operand = 0, operand_count = 0;
    std::uint32_t fills = 0;  // a bit for each of a kernel's operands that has to be repeated for it
    dim_set depends = 0;      // it runs again only when the tile moves along one of these axes
    dim_set first_only = 0;   // it runs only in the first tile along these
    const loop_kernel* kernel = nullptr;
    const reducer* fold = nullptr;
    void (*fold_kernel)(const fold_block&) = nullptr;
    double divisor = 1;
  };
  /// Before a step, the part of a stream that a later tile needs is asked for.
  struct prefetch {
    id stream, step;
    std::int64_t bytes;  // of each tile, which follow one another
  };
  /// A reduction that spans tiles.
  struct total {
    const reducer* fold;
    id accumulators, stream;
    double divisor;
  };

  axis_values extents, tile;
  per_dim<std::uint8_t> walk;  // the axes cut into several tiles, fastest first
  /// Tiles that add to the same totals are consecutive, and are dealt into parts by the sizes alone, so that
  /// the result does not depend on the number of threads.
  std::int64_t tiles_per_total = 1, tiles_per_part = 1, parts = 1, tasks = 1;
  /// A thread's scratch memory holds an address for each place, a list of calls, and then its tile buffers.
  std::size_t tile_bytes = 0, accumulator_bytes = 0;
  id stream_count = 0;
  bool runs_by_rows = false;  // an epilogue of kernels alone, whose calls on one row serve for the next
  std::size_t call_room = 0, operand_room = 0;  // of the list
  double cycles = 0;
  list<place> places;  // the streams come first
  list<step> steps;
  list<operand> operands;
  list<total> totals;
  list<prefetch> prefetches;
  list<id> work;  // scratch for scheduling, kept so that new sizes allocate nothing

  std::size_t scratch_bytes(int threads) const {
    return accumulator_bytes + tile_bytes * static_cast<std::size_t>(threads);
  }
};

/// Chooses the order of the axes and the tile, and lists the steps. It changes `sizes`.
void schedule_loop(const loop_body& body, loop_sizes& sizes, loop_schedule& schedule);
void run_loop(const loop_schedule& schedule, const stream_start* streams, std::byte* scratch, int threads);

/// A pointwise loop, ready to run on any box of one of its streams.
struct epilogue_schedule {
  loop_schedule any_box;
  /// Short rows run many to a kernel call, where a box has all of each.
  loop_schedule whole_rows;
  bool has_short_rows = false;

  std::size_t scratch_bytes(int threads) const {
    return std::max(any_box.scratch_bytes(threads), has_short_rows ? whole_rows.scratch_bytes(threads) : 0);
  }
};

void schedule_epilogue(const loop_body& body, loop_sizes& sizes, id lead, epilogue_schedule& schedule);
/// `scratch` is this thread's own.
void run_epilogue(const epilogue_schedule& schedule, const stream_start* streams, std::byte* scratch,
                  const result_box& box);

/// Schedules and runs loops that are used once. It keeps its memory, so that a warm one allocates nothing.
struct loop_runner {
  loop_body body;
  loop_sizes sizes;
  list<stream_start> starts;

  void begin(const axis_values& extents);
  /// Adds a stream and returns its index.
  id add_stream(const array_ref& array, bool position = false);
  void run();
  /// The arrays have the same sizes and do not overlap.
  void copy(const array_ref& to, const array_ref& from);

 private:
  loop_schedule schedule_;
  workspace scratch_;
};

}  // namespace dyn::detail
