// The tile loop. Broadcasting, strides and threads all live here, so that the kernels stay small.
#pragma once

#include <algorithm>
#include <dyn/kernel/copy.hpp>
#include <dyn/kernel/loop.hpp>
#include <dyn/kernel/loop_kernel_impl.hpp>
#include <dyn/kernel/parallel.hpp>

namespace dyn::detail {

/// One thread's walk over a range of tiles.
class tile_walker {
  using action = loop_schedule::action;
  using region = loop_schedule::region;
  using step = loop_schedule::step;

 public:
  tile_walker(const loop_schedule& schedule, const stream_start* streams, std::byte* scratch, int member)
      : s_(schedule),
        streams_(streams),
        accumulators_(scratch),
        buffers_(scratch + schedule.scratch_bytes(member)),
        size_(schedule.extents) {}

  void run(std::int64_t first_task, std::int64_t last_task) {
    if (s_.walk.empty()) {
      for (const step& pass : s_.steps) run_step(pass);
      return;
    }
    const auto first_tile = [&](std::int64_t task) {
      return task / s_.parts * s_.tiles_per_total + task % s_.parts * s_.tiles_per_part;
    };
    const std::int64_t last = first_tile(last_task);
    std::int64_t tile = first_tile(first_task);
    for (std::int64_t rest = tile; const std::uint8_t axis : s_.walk) {
      const std::int64_t count = ceil_div(s_.extents[axis], s_.tile[axis]);
      move_to(axis, rest % count * s_.tile[axis]);
      rest /= count;
    }
    for (bool resized = true; tile < last; ++tile) {
      if (s_.parts > 1) part_ = static_cast<std::size_t>(tile % s_.tiles_per_total / s_.tiles_per_part);
      for (const step& pass : s_.steps) {
        // A write to memory is not repeated in later tiles, so the first tile must always make it.
        const bool due =
            pass.first_only != 0 ? (pass.first_only & away_) == 0 : resized || (pass.depends & moved_) != 0;
        if (due) run_step(pass);
      }
      moved_ = 0;
      resized = false;
      for (const std::uint8_t axis : s_.walk) {
        const bool wraps = origin_[axis] + s_.tile[axis] >= s_.extents[axis];
        resized = move_to(axis, wraps ? 0 : origin_[axis] + s_.tile[axis]) || resized;
        if (!wraps) break;
      }
    }
  }

  /// For an epilogue: `columns` elements from `start` along the first axis, in `rows` of the rows that the
  /// other axes count.
  void run_rows(std::int64_t row, std::int64_t rows, std::int64_t start, std::int64_t columns) {
    const std::size_t rank = s_.extents.size();
    for (const std::int64_t end = row + rows; row < end; row += rank > 1 ? size_[1] : 1) {
      std::int64_t rest = row;
      for (std::size_t a = 1; a < rank; rest /= s_.extents[a++]) {
        const std::int64_t origin = rest % s_.extents[a];
        place(a, origin, std::min({s_.tile[a], s_.extents[a] - origin, end - row}));
      }
      for (std::int64_t j = start; j < start + columns; j += size_[0]) {
        place(0, j, std::min(s_.tile[0], start + columns - j));
        for (const step& pass : s_.steps) {
          if (is_fresh_ || (pass.depends & moved_) != 0) run_step(pass);
        }
        moved_ = 0;
        is_fresh_ = false;
      }
    }
  }

 private:
  void place(std::size_t axis, std::int64_t origin, std::int64_t size) {
    if (std::exchange(origin_[axis], origin) != origin) moved_ |= dim_bit(axis);
    if (std::exchange(size_[axis], size) != size) is_fresh_ = true;
  }

  /// Returns whether the tile's size changed.
  bool move_to(std::uint8_t axis, std::int64_t origin) {
    origin_[axis] = origin;
    moved_ |= dim_bit(axis);
    away_ = origin == 0 ? away_ & ~dim_bit(axis) : away_ | dim_bit(axis);
    const std::int64_t size = std::min(s_.tile[axis], s_.extents[axis] - origin);
    return std::exchange(size_[axis], size) != size;
  }

  /// Addresses are integers here: a position stream has no memory, and an empty one may point nowhere.
  std::intptr_t address(id index) const {
    const loop_schedule::place& place = s_.places[index];
    if (place.kind == region::tile) return reinterpret_cast<std::intptr_t>(buffers_ + place.offset);
    std::intptr_t at =
        place.kind == region::accumulator
            ? reinterpret_cast<std::intptr_t>(accumulators_ + place.offset + part_ * place.bytes)
            : reinterpret_cast<std::intptr_t>(streams_[index].data) +
                  streams_[index].offset * place.item_size;
    for (const std::uint8_t axis : s_.walk) at += origin_[axis] * place.strides[axis];
    return at;
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  static std::byte* pointer(std::intptr_t at) { return reinterpret_cast<std::byte*>(at); }

  /// Most steps are one or a few runs of whole packets, and need none of the general machinery.
  void run_step(const step& pass) {
    if (pass.what != action::map || pass.rank > 2) return run_any_step(pass);
    const loop_kernel& kernel = *pass.kernel;
    const std::size_t spare = kernel.lanes - 1;
    auto count = static_cast<std::size_t>(pass.rank == 0 ? 1 : size_[pass.axis[0]] * pass.factor[0]);
    if ((count & spare) != 0 && !pass.padded) return run_any_step(pass);
    if (count == 0) return;
    count = (count + spare) & ~spare;

    const loop_schedule::operand* operands = &s_.operands[pass.first_operand];
    const id inputs = pass.operand_count - 1;
    std::intptr_t at[max_kernel_operands + 1];
    kernel_operand in[max_kernel_operands];
    operand_buffer repeats[max_kernel_operands];
    const std::int64_t rows = pass.rank < 2 ? 1 : size_[pass.axis[1]] * pass.factor[1];
    for (std::int64_t row = 0; row < rows; ++row) {
      for (id k = 0; k <= inputs; ++k) {
        at[k] = row == 0 ? address(operands[k].place) : at[k] + operands[k].strides[1];
        if (k == 0) continue;
        const bool repeated = operands[k].strides[0] == 0;
        in[k - 1] = {pointer(at[k]), repeated ? 0 : ~std::size_t{0}};
        if (!repeated || (kernel.scalars >> (k - 1) & 1) != 0) continue;
        in[k - 1].data = repeats[k - 1].fill(pointer(at[k]), s_.places[operands[k].place].item_size);
      }
      kernel.run(in, pointer(at[0]), count);
    }
  }

  [[gnu::noinline]] void run_any_step(const step& pass) {
    const loop_schedule::operand* operands = &s_.operands[pass.first_operand];
    std::intptr_t at[max_kernel_operands + 1];
    for (id k = 0; k < pass.operand_count; ++k) at[k] = address(operands[k].place);
    std::int64_t sizes[max_rank];
    sizes[0] = sizes[1] = 1;
    for (std::size_t d = 0; d < pass.rank; ++d) sizes[d] = size_[pass.axis[d]] * pass.factor[d];

    const bool one_dim =
        pass.what == action::map || pass.what == action::count || pass.what == action::accumulate;
    const std::size_t outer = one_dim ? 1 : 2;
    std::int64_t index[max_rank];
    for (std::size_t d = outer; d < pass.rank; ++d) {
      if (sizes[d] == 0) return;
      index[d] = 0;
    }
    for (;;) {
      run_block(pass, operands, at, sizes);
      std::size_t d = outer;
      for (; d < pass.rank; ++d) {
        const bool wraps = ++index[d] == sizes[d];
        for (id k = 0; k < pass.operand_count; ++k)
          at[k] += operands[k].strides[d] * (wraps ? 1 - sizes[d] : 1);
        if (!wraps) break;
        index[d] = 0;
      }
      if (d >= pass.rank) return;
    }
  }

  void run_block(const step& pass, const loop_schedule::operand* operands, const std::intptr_t* at,
                 const std::int64_t* sizes) {
    const auto count = static_cast<std::size_t>(sizes[0]);
    const auto rows = static_cast<std::size_t>(sizes[1]);
    const std::uint32_t item_size = s_.places[operands[0].place].item_size;
    std::byte* out = pointer(at[0]);
    if (count == 0 && pass.what != action::fold_rows) return;  // an empty row still folds to the identity
    switch (pass.what) {
      case action::map: {
        run_operand in[max_kernel_operands];
        for (id k = 1; k < pass.operand_count; ++k) {
          in[k - 1] = {pointer(at[k]), s_.places[operands[k].place].item_size, operands[k].strides[0] == 0};
        }
        const std::size_t spare = pass.padded ? pass.kernel->lanes - 1 : 0;
        return run_kernel(*pass.kernel, {in, pass.operand_count - 1}, out, item_size,
                          (count + spare) & ~spare);
      }
      case action::copy:
        return copy_elements({out,
                              pointer(at[1]),
                              {sizes[0], sizes[1]},
                              {operands[0].strides[0], operands[0].strides[1]},
                              {operands[1].strides[0], operands[1].strides[1]}},
                             item_size);
      case action::count: {
        const std::int64_t first = at[1] / 8;
        const std::int64_t stride = operands[1].strides[0] / 8;
        for (std::int64_t i = 0; i < static_cast<std::int64_t>(count); ++i)
          reinterpret_cast<std::int64_t*>(out)[i] = first + i * stride;
        return;
      }
      case action::accumulate:
        return pass.fold->accumulate(out, operands[0].strides[0], pointer(at[1]), count);
      default:
        return (pass.what == action::fold_rows ? pass.fold->fold_rows : pass.fold->fold_columns)(
            {pointer(at[1]), operands[1].strides[1], rows, count, out, pass.divisor});
    }
  }

  const loop_schedule& s_;
  const stream_start* streams_;
  std::byte* accumulators_;
  std::byte* buffers_;
  axis_values size_;  // of this tile, which is smaller at an edge
  std::int64_t origin_[max_rank]{};
  dim_set moved_ = 0;  // since the last tile
  dim_set away_ = 0;   // from the first tile
  std::size_t part_ = 0;
  bool is_fresh_ = true;  // an epilogue has no tile of this size to reuse values from
};

DYN_CORE void run_loop(const loop_schedule& schedule, const stream_start* streams, std::byte* scratch,
                       int threads) {
  const auto parts = static_cast<std::size_t>(schedule.parts);
  for (const loop_schedule::total& total : schedule.totals) {
    const loop_schedule::place& place = schedule.places[total.accumulators];
    total.fold->reset(scratch + place.offset, place.bytes / accumulator_size * parts);
  }
  parallel_for(threads, schedule.tasks,
               [&](int member, std::int64_t first, std::int64_t last) __attribute__((noinline)) {
                 tile_walker(schedule, streams, scratch, member).run(first, last);
               });
  for (const loop_schedule::total& total : schedule.totals) {
    const loop_schedule::place& place = schedule.places[total.accumulators];
    total.fold->finish(streams[total.stream].data, scratch + place.offset, place.bytes / accumulator_size,
                       parts, total.divisor);
  }
}

DYN_CORE void run_epilogue(const epilogue_schedule& schedule, const stream_start* streams, std::byte* scratch,
                           const result_box& box) {
  if (box.rows == 0 || box.columns == 0) return;
  if (schedule.any_box.extents.empty()) return run_loop(schedule.any_box, streams, scratch, 1);
  const std::int64_t length = schedule.any_box.extents[0];
  const auto run_rows = [&](std::int64_t first, std::int64_t rows, std::int64_t columns)
                            __attribute__((noinline)) {
                              if (rows == 0 || columns == 0) return;
                              const bool whole = schedule.has_short_rows && columns == length;
                              tile_walker(whole ? schedule.whole_rows : schedule.any_box, streams, scratch, 0)
                                  .run_rows(first / length, rows, first % length, columns);
                            };
  if (box.row_stride == length && box.first % length + box.columns <= length)
    return run_rows(box.first, box.rows, box.columns);
  // The loop's rows are not the box's. A run of elements is the end of a row, whole rows, and a beginning.
  const bool is_one_run = box.columns == box.row_stride;
  const std::int64_t count = is_one_run ? box.rows * box.columns : box.columns;
  for (std::int64_t run = 0; run < (is_one_run ? 1 : box.rows); ++run) {
    const std::int64_t first = box.first + run * box.row_stride;
    const std::int64_t head = std::min(count, (length - first % length) % length);
    const std::int64_t rows = (count - head) / length;
    run_rows(first, 1, head);
    run_rows(first + head, rows, length);
    run_rows(first + head + rows * length, 1, count - head - rows * length);
  }
}

DYN_CORE void loop_runner::begin(const axis_values& extents) {
  body.streams.clear();
  body.ops.clear();
  body.operands.clear();
  sizes.extents = extents;
  sizes.strides.clear();
  starts.clear();
}

DYN_CORE id loop_runner::add_stream(const array_ref& array, bool position) {
  sizes.strides.push_back(array.strides);
  starts.push_back({array.data, 0});
  return body.streams.push_back({static_cast<std::uint32_t>(element_size(array.type)), position});
}

DYN_CORE void loop_runner::run() {
  schedule_loop(body, sizes, schedule_);
  const int threads = team_size(schedule_.cycles, schedule_.tasks);
  run_loop(schedule_, starts.data(), scratch_.reserve(schedule_.scratch_bytes(threads)), threads);
}

DYN_CORE void loop_runner::copy(const array_ref& to, const array_ref& from) {
  begin(to.sizes);
  body.operands.push_back({add_stream(from), true});
  body.ops.push_back({.operand_count = 1,
                      .axes = first_dims(to.sizes.size()),
                      .item_size = body.streams[0].item_size,
                      .store = add_stream(to)});
  run();
}

}  // namespace dyn::detail
