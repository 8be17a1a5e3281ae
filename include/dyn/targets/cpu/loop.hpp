// How a fused loop is cut into tiles for given sizes, and how to run it.
//
// The loop has up to `max_rank` axes, and each of its values spans some of them. A tile is a box of that
// space. The ops run in turn on one tile, through buffers small enough to stay in cache. A stream is an array
// that the loop reads or writes. A position stream has no memory: its elements are their own offsets.
#pragma once

#include <algorithm>
#include <dyn/core/containers.hpp>
#include <dyn/core/storage.hpp>
#include <dyn/ir/external_call.hpp>
#include <dyn/plan/kernel_generator.hpp>
#include <dyn/plan/loop_body.hpp>

namespace dyn::detail {

using axis_values = per_dim<std::int64_t>;

/// The product of the sizes along these axes.
inline double elements_along(dim_set axes, const axis_values& sizes) {
  double total = 1;
  for (std::size_t a = 0; a < sizes.size(); ++a) total *= has(axes, a) ? static_cast<double>(sizes[a]) : 1;
  return total;
}

/// The sizes of a loop in one call.
struct loop_sizes {
  axis_values extents;
  list<axis_values> strides;  // for each stream, in elements
  list<indexed_array<std::int64_t>> targets;
  dim_set fixed = 0;  // the axes whose size is the same in every call
  /// For an epilogue, the stream that is the result of the op before it, and whether each `result_box` of
  /// that holds only whole rows.
  id lead = none;
  bool whole_rows = false;
  /// The elements in a tile as tuning chose them, or 0. A loop with a reduction is never tuned.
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
    std::size_t offset = 0;  // in the scratch memory. For a tile buffer, 0 until it is placed
    id last_step = 0;
    id staged = none;       // its latest copy in a tile buffer
    dim_set axes = 0;       // of a tile buffer
    id first_input = none;  // among the inputs of the generated kernel that is being scheduled
  };
  struct operand {
    id place;
    std::uint8_t item_size;
    std::int64_t distance;           // to the next tile of the walk, in bytes
    std::int64_t strides[max_rank];  // for each of the step's dimensions
    std::int64_t offset = 0;         // along the axes that a generated kernel unrolls, in bytes
  };
  static constexpr std::uint8_t unit_axis = max_rank;
  enum class action : std::uint8_t { map, copy, count, fold, accumulate, generated, load_indexed, scatter };
  /// One pass over a tile. Its first operand is its result, or the frame of a generated kernel. Each
  /// dimension is one axis of the tile, with the whole axes inside it merged in as a factor. If it has fewer
  /// than two, the missing ones have `unit_axis`.
  struct step {
    action what;
    bool padded = false;  // every operand has room for a whole last packet
    row_order order = row_order::by_length;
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
    decltype(generated_kernel::run) generated = nullptr;
    id first_element_stride = 0;
    id first_load = 0, load_count = 0;
  };
  /// An indexed load in a step. Its operands are some of the step's inputs, as in `loop_body::op`.
  struct indexed_load {
    edge_rule edges;
    bool is_shifted, checks_positions;
    id first_input, input_count;
    id buffer_input = none;  // in a generated kernel, the input that stands for its result
  };
  /// A box of a shifted load. Its strides are in bytes.
  struct shifted_piece {
    const std::byte* first;
    std::int64_t row_stride, stride, rows, columns;
  };
  /// A generated kernel with shifted loads keeps its operands and their pieces before its frame.
  static constexpr std::size_t bytes_before_frame(std::size_t operands, std::size_t loads) {
    return loads == 0 ? 0
                      : round_up(operands * sizeof(kernel_operand) + loads * sizeof(shifted_piece),
                                 buffer_alignment);
  }
  /// Before `step`, prefetches the part of `stream` that a later tile needs.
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
  bool fits_list = false;                       // it has room for all the calls of a tile
  std::size_t repeats_offset = 0;               // of the buffers that repeat an element for a kernel
  double cycles = 0;
  list<place> places;  // the streams come first
  list<step> steps;
  list<operand> operands;
  list<std::int64_t> element_strides;  // for the operands of generated kernels
  list<indexed_load> loads;
  mutable bool has_met_bad_position = false;  // any thread may set it, and the caller clears it
  list<total> totals;
  list<prefetch> prefetches;
  list<id> work;  // scratch for scheduling, kept so that new sizes allocate nothing

  std::size_t scratch_bytes(int threads) const {
    return accumulator_bytes + tile_bytes * static_cast<std::size_t>(threads);
  }
  /// Where this holds, each task clears its own totals, which leaves them in its thread's cache.
  bool has_task_for_each_part() const { return parts > 1 && tasks == parts; }
  void reset_totals(std::byte* scratch, std::size_t first_part, std::size_t count) const {
    for (const total& each : totals) {
      const place& all = places[each.accumulators];
      each.fold->reset(scratch + all.offset + first_part * all.bytes, all.bytes / all.item_size * count);
    }
  }
  void note_bad_position() const { __atomic_store_n(&has_met_bad_position, true, __ATOMIC_RELAXED); }
  [[gnu::always_inline]] void run_generated(const step& pass, const kernel_operand* in, std::size_t count,
                                            std::size_t rows, std::byte* frame) const {
    if (pass.generated(in, &element_strides[pass.first_element_stride], count, rows, frame) != 0) [[unlikely]]
      note_bad_position();
  }
};

/// What scheduling needs in order to use generated kernels. Its lists are kept, so that new sizes allocate
/// nothing.
struct code_generation {
  /// An op of the body, in the order in which they run.
  struct ordered_op {
    id op;
    dim_set axes;  // without those that are unrolled
    bool is_generated;
    bool continues = false;  // it is in the segment of the op before it
    bool escapes = false;    // a later segment reads its result
    id depth = 0;
    id first_value = none;  // among `values`
    /// Of a reduction along long rows, the places where its kernel leaves its partial totals and its terms.
    id partials = none, terms = none;
  };
  /// Where an operand of a generated kernel lies.
  struct location {
    id place;
    std::int64_t offset;
    dtype type;
    kernel_recipe::access how = kernel_recipe::access::fixed;  // `fixed` lets its strides decide
  };

  kernel_generator* generator = nullptr;
  span<const id> nodes;  // of the graph, that the loop computes
  /// How much of the latest loop was generated, and whether the generator refused a kernel.
  std::size_t generated_ops = 0, generated_kernels = 0;
  bool was_refused = false;

  list<ordered_op> ordered;
  list<id> positions;  // of each op in `ordered`
  kernel_recipe recipe;
  list<id> values;  // of the recipe, for each unrolled copy of each op of a segment
  list<location> results, inputs;
  list<id> places;
  list<id> shifted;  // the ops of a segment that are shifted loads
};

/// Chooses the order of the axes and the tile, and lists the steps. It changes `sizes`. The results have the
/// same bits with and without `code`.
void schedule_loop(const loop_body& body, loop_sizes& sizes, loop_schedule& schedule,
                   code_generation* code = nullptr);
void run_loop(const loop_schedule& schedule, const stream_start* streams, std::byte* scratch, int threads);

/// A pointwise loop, ready to run on any box of one of its streams.
struct epilogue_schedule {
  loop_schedule any_box;
  /// For a box of short, whole rows, of which one kernel call takes many.
  loop_schedule whole_rows;
  bool has_short_rows = false;

  std::size_t scratch_bytes(int threads) const {
    return std::max(any_box.scratch_bytes(threads), has_short_rows ? whole_rows.scratch_bytes(threads) : 0);
  }
};

void schedule_epilogue(const loop_body& body, loop_sizes& sizes, id lead, epilogue_schedule& schedule,
                       code_generation* code);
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
