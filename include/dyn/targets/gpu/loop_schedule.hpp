// Decides how a loop's elements are shared among threads, for the sizes and strides of one call.
//
// The axes that the loop reduces are its columns, and the others its rows. A loop that reduces nothing has
// only columns. A choice depends on nothing but sizes and strides, so a sum has the same bits on every run.
#pragma once

#include <dyn/ir/loop.hpp>
#include <dyn/targets/gpu/array.hpp>

namespace dyn::detail::gpu {

/// How many threads share the sum over each row. Products use it too.
struct row_sharing {
  std::int64_t lanes = 1;      // threads for each row
  std::int64_t lane_step = 1;  // the distance between them in the group
  std::int64_t parts = 1;      // groups for each row. With several, a later kernel adds up their totals

  std::int64_t groups_for(std::int64_t rows) const { return ceil_div(rows, group_size / lanes); }

  /// Neighbouring threads should read neighbouring elements, which lie along the columns or along the rows.
  static row_sharing choose(std::int64_t rows, std::int64_t columns, bool columns_are_adjacent) {
    constexpr std::int64_t enough_groups = 512, least_for_each_thread = 32;
    row_sharing chosen;
    if (columns <= 16) return chosen;
    if (columns_are_adjacent || rows == 1) {
      chosen.lanes = columns <= 1024 ? 32 : group_size;
    } else {
      chosen.lane_step = rows <= 4 ? 4 : 32;
      chosen.lanes = group_size / chosen.lane_step;
    }
    const std::int64_t most_parts = columns / (chosen.lanes * least_for_each_thread);
    chosen.parts = std::max<std::int64_t>(std::min(most_parts, enough_groups / chosen.groups_for(rows)), 1);
    return chosen;
  }
};

class loop_schedule {
 public:
  /// Several of the loop's axes that can be walked as one.
  struct axis {
    std::int64_t size;
    std::size_t innermost;  // of the loop's axes in it, which gives its strides
  };
  static constexpr std::int64_t vector_width = 4, tile_size = 32;

  /// `lead`, if it is given, is a dense stream whose order the elements must be counted in.
  loop_schedule(const loop_program& program, const axis_values& extents, span<const device_array> arrays,
                id lead = none)
      : loop(program), streams(arrays) {
    for (std::size_t d = 0; d < loop.rank; ++d) empty |= extents[d] == 0 ? dim_bit(d) : 0;
    // In an empty loop, a value that lacks the empty axes is still stored, and a reduction gives its
    // identity.
    if (empty == 0 && !loop.reductions.empty()) reduced = loop.reductions[0].over;
    lead_ = lead != none ? lead : choose_lead();
    if (reduced != 0) add_axes(extents, ~reduced);
    first_column = axes.size();
    add_axes(extents, reduced != 0 ? reduced : ~dim_set{0});
    for (std::size_t k = 0; k < axes.size(); ++k) (k < first_column ? rows : columns) *= axes[k].size;
  }

  bool is_live(const loop_program::store& store) const { return (store.axes & empty) == 0; }
  std::int64_t stride(std::size_t stream, std::size_t k) const {
    return streams[stream].strides[axes[k].innermost];
  }
  /// The fastest column axis. There must be one.
  std::size_t last() const { return axes.size() - 1; }

  /// Whether each thread can take `vector_width` neighbouring elements, with one aligned load for each
  /// stream.
  bool can_vectorise() const {
    if (axes.size() == first_column || axes[last()].size % vector_width != 0) return false;
    for (const loop_program::store& store : loop.stores) {
      if (has(store.axes, axes[last()].innermost) && stride(store.stream, last()) != 1) return false;
    }
    return any_stream([&](std::size_t s) { return is_vector(s); }) &&
           !any_of(loop.stores, [&](const loop_program::store& store) {
             const bool is_in_columns = reduced == 0 || (store.axes & reduced) != 0;
             return is_in_columns && !is_vector(store.stream);
           });
  }

  /// Whether a stream's elements can be moved `vector_width` at a time.
  bool is_vector(std::size_t s) const {
    bool fits = streams[s].is_in_memory() && stride(s, last()) == 1 && streams[s].offset % vector_width == 0;
    for (std::size_t k = 0; k < last(); ++k) fits = fits && stride(s, k) % vector_width == 0;
    return fits;
  }

  /// Whether the lead's neighbouring elements lie along the columns.
  bool columns_are_adjacent() const {
    return first_column == 0 || axes.size() == first_column ||
           (step_of(axes[last()].innermost) <= step_of(axes[first_column - 1].innermost));
  }

  /// Whether a stream that is loaded lies along axis `k` in memory, and not along the last as the lead does.
  bool is_transposed(std::size_t s, std::size_t k) const {
    return streams[s].is_in_memory() && stride(s, k) == 1 && std::abs(stride(s, last())) > 1 &&
           any_of(loop.body.ops,
                  [&](const scalar_op& op) { return op.code == opcode::load && op.index == s; });
  }

  /// An axis along which it pays to read tiles and turn them round, or `max_rank`.
  std::size_t transposed_axis() const {
    if (reduced != 0 || axes.size() < 2 || axes[last()].size < tile_size / 2) return max_rank;
    for (std::size_t k = 0; k < last(); ++k) {
      if (axes[k].size >= tile_size / 2 && any_stream([&](std::size_t s) { return is_transposed(s, k); }))
        return k;
    }
    return max_rank;
  }

  const loop_program& loop;
  span<const device_array> streams;
  dim_set empty = 0, reduced = 0;
  per_dim<axis> axes;  // the rows and then the columns, each with the slowest first
  std::size_t first_column = 0;
  std::int64_t rows = 1, columns = 1;

 private:
  template <class Test>
  bool any_stream(Test test) const {
    for (std::size_t s = 0; s < streams.size(); ++s) {
      if (test(s)) return true;
    }
    return false;
  }

  /// The stream with the most elements. Among equals that is the first of a reduction, which is loaded, and
  /// the last of a pointwise loop, which is stored.
  id choose_lead() const {
    id best = 0;
    std::int64_t most = -1;
    for (id s = 0; s < streams.size(); ++s) {
      std::int64_t count = streams[s].is_in_memory() ? 1 : 0;
      for (std::size_t d = 0; d < loop.rank; ++d)
        count *= streams[s].strides[d] != 0 ? streams[s].sizes[d] : 1;
      if (count < most || (count == most && reduced != 0)) continue;
      best = s;
      most = count;
    }
    return best;
  }

  /// An axis that the lead repeats along counts as its slowest.
  std::uint64_t step_of(std::size_t d) const {
    return static_cast<std::uint64_t>(std::abs(streams[lead_].strides[d])) - 1;
  }

  bool can_merge(const axis& outer, std::size_t inner, std::int64_t inner_size) const {
    const auto differs = [&](const loop_program::store& store) {
      return has(store.axes, outer.innermost) != has(store.axes, inner);
    };
    return !any_of(loop.stores, differs) && !any_stream([&](std::size_t s) {
      return streams[s].strides[outer.innermost] != streams[s].strides[inner] * inner_size;
    });
  }

  void add_axes(const axis_values& extents, dim_set wanted) {
    const std::size_t first = axes.size();
    for (std::size_t d = 0; d < loop.rank; ++d) wanted &= extents[d] > 1 ? ~dim_set{0} : ~dim_bit(d);
    for (wanted &= first_dims(loop.rank); wanted != 0;) {
      std::size_t slowest = max_rank;
      for (std::size_t d = 0; d < loop.rank; ++d) {
        if (has(wanted, d) && (slowest == max_rank || step_of(d) > step_of(slowest))) slowest = d;
      }
      wanted &= ~dim_bit(slowest);
      if (axes.size() > first && can_merge(axes.back(), slowest, extents[slowest]))
        axes.back() = {axes.back().size * extents[slowest], slowest};
      else
        axes.push_back({extents[slowest], slowest});
    }
  }

  id lead_ = 0;
};

}  // namespace dyn::detail::gpu
