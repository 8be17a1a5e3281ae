// Runs a scheduled loop: on a team of threads, as an epilogue, or once.
#pragma once

#include <algorithm>
#include <dyn/core/parallel.hpp>
#include <dyn/targets/cpu/loop.hpp>
#include <dyn/targets/cpu/tile_walker.hpp>

namespace dyn::detail {

DYN_CORE void run_loop(const loop_schedule& schedule, const stream_start* streams, std::byte* scratch,
                       int threads) {
  const auto parts = static_cast<std::size_t>(schedule.parts);
  if (!schedule.has_task_for_each_part()) schedule.reset_totals(scratch, 0, parts);
  share_work(threads, schedule.tasks, schedule.cycles,
             [&](int member, std::int64_t first, std::int64_t last) __attribute__((noinline)) {
               tile_walker(schedule, streams, scratch, member).run(first, last);
             });
  for (const loop_schedule::total& total : schedule.totals) {
    const loop_schedule::place& place = schedule.places[total.accumulators];
    total.fold->finish(streams[total.stream].data, scratch + place.offset, place.bytes / place.item_size,
                       parts, total.divisor);
  }
}

/// Runs an epilogue on `columns` elements in each of `rows` of the loop's rows, from element `first` on.
DYN_CORE void run_epilogue_rows(const epilogue_schedule& schedule, const stream_start* streams,
                                std::byte* scratch, std::int64_t first, std::int64_t rows,
                                std::int64_t columns) {
  if (rows == 0 || columns == 0) return;
  const std::int64_t length = schedule.any_box.extents[0];
  const bool whole = schedule.has_short_rows && columns == length;
  tile_walker(whole ? schedule.whole_rows : schedule.any_box, streams, scratch, 0)
      .run_rows(first / length, rows, first % length, columns);
}

DYN_CORE void run_epilogue(const epilogue_schedule& schedule, const stream_start* streams, std::byte* scratch,
                           const result_box& box) {
  if (box.rows == 0 || box.columns == 0) return;
  if (schedule.any_box.extents.empty()) return run_loop(schedule.any_box, streams, scratch, 1);
  const std::int64_t length = schedule.any_box.extents[0];
  const auto run_rows = [&](std::int64_t first, std::int64_t rows, std::int64_t columns) {
    run_epilogue_rows(schedule, streams, scratch, first, rows, columns);
  };
  if (box.row_stride == length && box.first % length + box.columns <= length)
    return run_rows(box.first, box.rows, box.columns);
  if (schedule.any_box.extents.size() == 1 && box.columns != box.row_stride) {
    return tile_walker(schedule.any_box, streams, scratch, 0)
        .run_strips(0, box.row_stride, box.rows, box.first, box.columns);
  }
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
  return body.streams.push_back({array.type, position});
}

DYN_CORE void loop_runner::run() {
  schedule_loop(body, sizes, schedule_);
  const int threads = team_size(schedule_.cycles, schedule_.tasks);
  run_loop(schedule_, starts.data(), scratch_.reserve(schedule_.scratch_bytes(threads)), threads);
}

DYN_CORE void loop_runner::copy(const array_ref& to, const array_ref& from) {
  begin(to.sizes);
  body.operands.push_back({add_stream(from), true});
  body.ops.push_back(
      {.operand_count = 1, .axes = first_dims(to.sizes.size()), .type = from.type, .store = add_stream(to)});
  run();
}

}  // namespace dyn::detail
