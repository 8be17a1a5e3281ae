// Lists the passes over one tile, and gives each intermediate value a buffer.
#pragma once

#include <bit>
#include <dyn/targets/cpu/segment_writer.hpp>
#include <dyn/targets/cpu/segments.hpp>
#include <dyn/targets/cpu/tile_memory.hpp>

namespace dyn::detail {

class step_writer : step_list {
 public:
  step_writer(const loop_body& body, const tiler& tiles, loop_schedule& schedule)
      : step_list(body, tiles, schedule) {}

  /// Returns false if a kernel could not be generated.
  [[gnu::cold]] bool run(code_generation* code) {
    s_.steps.clear();
    s_.operands.clear();
    s_.element_strides.clear();
    s_.loads.clear();
    s_.totals.clear();
    s_.cycles = 0;
    s_.accumulator_bytes = 0;
    s_.stream_count = static_cast<id>(body_.streams.size());
    s_.work.assign(body_.ops.size(), none);
    for (id first = 0, last = 1; first < body_.ops.size(); first = last++) {
      if (!has_code_generator || code == nullptr) {
        write_op(first);
        continue;
      }
      while (last < body_.ops.size() && code->ordered[last].continues) ++last;
      segment_writer segment(body_, tiles_, s_, *code, first, last);
      if (!segment.is_worth_generating())
        write_op(code->ordered[first].op);
      else if (!segment.write())
        return false;
      for (const code_generation::ordered_op& each : code->ordered.view(first, last - first)) {
        if (each.partials == none) continue;
        const loop_body::op& op = body_.ops[each.op];
        id operands[] = {none, each.terms, each.partials};
        s_.work[each.op] = write_fold(op, tiles_.translate(op.axes), operands, row_order::from_partials);
      }
    }
    return true;
  }

 private:
  [[gnu::cold]] void write_op(id index) {
    const loop_body::op& op = body_.ops[index];
    id operands[max_kernel_operands + 1];
    for (id k = 0; k < op.operand_count; ++k) operands[k + 1] = place_of(body_.operands_of(op)[k]);
    const dim_set axes = tiles_.translate(op.axes);
    const span<id> all(operands, op.operand_count + 1);
    const row_order order = tiles_.folds_in_blocks(op) ? row_order::in_blocks : row_order::by_length;
    s_.work[index] = op.kernel != nullptr ? write_map(op, axes, all)
                     : op.is_scatter()    ? write_scatter(op, axes, all)
                     : op.fold != nullptr ? write_fold(op, axes, all, order)
                     : op.is_indexed()    ? write_indexed(op, axes, all)
                                          : write_copy(op, axes, operands[1]);
  }

  /// Returns `none`, since no later op of the loop reads a scatter's result.
  [[gnu::cold]] id write_scatter(const loop_body::op& op, dim_set axes, span<id> operands) {
    operands[0] = add_scatter_totals(op);
    step& pass = add_step(action::scatter, operands, {axes});
    pass.fold = op.fold;
    pass.first_load = s_.loads.push_back({edge_rule::fill, false, op.checks_positions, 0, op.operand_count});
    pass.load_count = 1;
    return none;
  }

  [[gnu::cold]] id write_indexed(const loop_body::op& op, dim_set axes, span<id> operands) {
    constexpr double gather_cycles = 1.5;
    const bool is_shifted = body_.is_shifted(op);
    const bool direct = op.store != none && (tiles_.cut() & ~axes) == 0;
    operands[0] = direct ? op.store : new_buffer(axes, op.item_size());
    const double cycles = s_.cycles;
    step& pass = add_step(action::load_indexed, operands, {axes});
    pass.first_load = s_.loads.push_back({op.edges, is_shifted, op.checks_positions, 0, op.operand_count});
    pass.load_count = 1;
    const bool goes_by_rows = is_shifted || s_.operands[pass.first_operand + 3].strides[0] == 0;
    s_.cycles =
        cycles + elements_along(axes, s_.extents) * (goes_by_rows ? op.item_size() / 16.0 : gather_cycles);
    if (op.store != none && !direct) copy(op.store, operands[0], axes);
    return operands[0];
  }

  /// Whether a place has rows that each tile would have to copy to make them one run.
  bool has_scattered_rows(id index, dim_set row, dim_set run) {
    return index != none && is_contiguous(index, row) && !is_contiguous(index, run) &&
           (varying(index) & run) == run;
  }

  [[gnu::cold]] id write_map(const loop_body::op& op, dim_set axes, span<id> operands) {
    dim_set run = run_axes(axes);
    const dim_set row = first_of(axes);
    bool by_rows = has_scattered_rows(op.store, row, run);
    for (const id operand : operands.subspan(1)) by_rows = by_rows || has_scattered_rows(operand, row, run);
    if (by_rows && elements_along(row, s_.tile) >= tiling::least_row_packets * op.kernel->lanes) run = row;
    bool padded = true;
    for (id& operand : operands.subspan(1)) {
      const bool repeated = (varying(operand) & run) == 0 && at(operand).kind != region::position;
      if (!repeated && !is_contiguous(operand, run)) {
        // After a short run, the step should merge its other axes too, so the copy spans them all.
        // So does that of an empty op, whose operand may have no element to repeat.
        operand = stage(operand, std::has_single_bit(run) && !is_empty(axes) ? varying(operand) | run : axes);
      }
      padded = padded && (repeated || at(operand).kind == region::tile);
    }
    // A value that lacks a cut axis is computed by several threads, so only a copy of it may go to memory.
    const bool direct = op.store != none && (tiles_.cut() & ~axes) == 0 && is_contiguous(op.store, run);
    operands[0] = direct ? op.store : new_buffer(axes, op.item_size());
    step& pass = add_step(action::map, operands, {axes});
    pass.kernel = op.kernel;
    for (id k = 1; k < pass.operand_count; ++k)
      pass.fills |=
          s_.operands[pass.first_operand + k].strides[0] == 0 ? 1U << (k - 1) & ~op.kernel->scalars : 0;
    pass.padded = padded && !direct && pass.rank <= 1;
    s_.cycles += elements_along(axes, s_.extents) * op.kernel->cost / op.kernel->lanes;
    if (op.store != none && !direct) copy(op.store, operands[0], axes);
    return operands[0];
  }

  [[gnu::cold]] id write_copy(const loop_body::op& op, dim_set axes, id from) {
    // A later op may overwrite the stream in place, so later readers need their own copy.
    if (at(from).kind == region::position || (op.used && at(from).kind == region::stream))
      from = stage(from, axes);
    if (op.store != none) copy(op.store, from, axes);
    return from;
  }

  /// The innermost reduced axes that one fold can take as a single run, which sets the order of its terms.
  /// Where a computed value lies depends on whether its kernel is generated, so that must not count.
  [[gnu::cold]] dim_set join_axes(dim_set axes, dim_set reduced, span<id> in, bool is_computed) {
    dim_set folded = 0;
    for (std::size_t a = 0, last = 0; a < rank(); ++a) {
      if (!has(axes & reduced, a)) continue;
      const auto breaks_run = [&](id from) {
        return at(from).strides[a] != at(from).strides[last] * s_.extents[last];
      };
      if (folded != 0) {
        const bool is_next = (axes & first_dims(a) & ~first_dims(last + 1)) == 0;
        if (has(tiles_.cut(), last) || (is_computed ? !is_next : any_of(in, breaks_run))) break;
        for (id& from : in) from = breaks_run(from) ? stage(from, axes) : from;
      }
      folded |= dim_bit(last = a);
    }
    return folded;
  }

  /// Folds the innermost reduced axes that lie together, and removes them from `axes`. The first operand is
  /// set to the result.
  [[gnu::cold]] void fold_once(const loop_body::op& op, dim_set& axes, dim_set reduced, span<id> operands,
                               bool is_computed, row_order order) {
    const dim_set inner = first_of(axes);
    const span<id> in = operands.subspan(order == row_order::from_partials ? operands.size() : 1);
    for (id& from : in)
      from = is_contiguous(from, inner) ? from
                                        : stage(from, varying(from) | inner | (is_empty(axes) ? axes : 0));
    const dim_set folded = order != row_order::by_length ? inner : join_axes(axes, reduced, in, is_computed);
    axes &= ~folded;
    // The kernel covers two dimensions: the folded one, and the first of the result's.
    operands[0] = new_buffer(axes, op.item_size(), (reduced & inner) != 0 ? 3 * op.item_size() : 0);
    const bool products = in.size() == 2;
    if ((reduced & inner) != 0) {
      step& pass = add_step(action::fold, operands, {folded, axes});
      pass.fold_kernel = products ? op.fold->fold_product_rows : op.fold->fold_rows;
      pass.order = order;
      return;
    }
    const dim_set inside = axes & (first_of(folded) - 1);
    const bool is_one_run =
        (inside & tiles_.cut()) == 0 && is_contiguous(in.front(), inside) && is_contiguous(in.back(), inside);
    const dim_set columns = is_one_run ? inside : inner;
    add_step(action::fold, operands, {columns, folded, axes & ~columns}).fold_kernel =
        products ? op.fold->fold_product_columns : op.fold->fold_columns;
  }

  /// With `row_order::from_partials`, the inputs are the terms and the partial totals.
  [[gnu::cold]] id write_fold(const loop_body::op& op, dim_set axes, span<id> operands, row_order order) {
    const dim_set reduced = tiles_.translate(op.reduced);
    const dim_set inner = first_of(axes);
    double divisor = op.fold->averages ? elements_along(reduced, s_.extents) : 1;
    // A factor that is the same along a row would have to be spread out, which costs as much as the product.
    if (operands.size() == 3 && order != row_order::from_partials &&
        (reduced == 0 ||
         (!op.fold->contracts && (varying(operands[1]) & varying(operands[2]) & inner) == 0))) {
      operands[1] = write_map({.kernel = op.fold->product, .type = op.type}, axes, operands);
      operands = operands.first(2);
    }
    if (reduced == 0) return write_copy(op, axes, operands[1]);
    const bool is_computed =
        any_of(body_.operands_of(op), [](loop_body::operand in) { return !in.is_stream; });
    const bool spans_tiles = (reduced & tiles_.cut()) != 0;
    const auto fold = [&](span<id> these) {
      const dim_set before = axes;
      fold_once(op, axes, reduced, these, is_computed, std::exchange(order, row_order::by_length));
      const bool is_last = (axes & reduced) == 0;
      if (!op.fold->averages || (is_last && !spans_tiles)) return;
      // A mean divides each partial sum by a power of two, which is exact and keeps it from overflowing. The
      // accumulators have range to spare for floats, but not for doubles.
      const double terms =
          is_last && op.item_size() == accumulator_size ? divisor : elements_along(before & ~axes, s_.tile);
      s_.steps.back().divisor = static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(terms)));
      divisor /= s_.steps.back().divisor;
    };
    fold(operands);
    const std::size_t later = s_.steps.size();
    while ((axes & reduced) != 0) {
      operands[1] = operands[0];
      fold(operands.first(2));
    }
    const id from = operands[0];
    // A partial result lacks the axes folded so far, yet it changes from tile to tile along them.
    for (std::size_t k = later; k < s_.steps.size(); ++k) s_.steps[k].depends |= reduced;
    if (!spans_tiles) {
      s_.steps.back().divisor = divisor;
      return write_copy(op, axes, from);
    }
    const id both[] = {
        add_totals(op, accumulator_size, static_cast<std::size_t>(elements_along(axes, s_.extents)), divisor),
        from};
    step& pass = add_step(action::accumulate, both, {axes});
    pass.fold = op.fold;
    pass.depends |= reduced;
    pass.first_only &= ~reduced;
    return from;
  }
};

DYN_COLD void schedule_loop(const loop_body& body, loop_sizes& sizes, loop_schedule& schedule,
                            code_generation* code) {
  const axis_values extents = sizes.extents;
  if (code != nullptr) code->generated_ops = code->generated_kernels = 0;
  if (!has_code_generator || any_of(extents, [](std::int64_t size) { return size == 0; })) code = nullptr;
  tiler tiles(body, sizes, schedule);
  tiles.arrange();
  const std::size_t segments = code != nullptr ? segmenter(body, tiles, *code).run() : 0;
  const auto is_generated = [](const code_generation::ordered_op& each) { return each.is_generated; };
  tiles.choose(code != nullptr && any_of(code->ordered, is_generated) ? segments : 0);
  const bool is_written = step_writer(body, tiles, schedule).run(code);
  if (code != nullptr) code->was_refused = !is_written;
  if (is_written) return tile_memory(tiles, schedule).plan();
  sizes.extents = extents;
  schedule_loop(body, sizes, schedule);
}

DYN_COLD void schedule_epilogue(const loop_body& body, loop_sizes& sizes, id lead,
                                epilogue_schedule& schedule, code_generation* code) {
  const axis_values extents = sizes.extents;
  sizes.lead = lead;
  sizes.whole_rows = false;
  schedule_loop(body, sizes, schedule.any_box, code);
  schedule.any_box.runs_by_rows = true;
  for (const loop_schedule::step& pass : schedule.any_box.steps)
    schedule.any_box.runs_by_rows &= pass.what == loop_schedule::action::map;
  const axis_values& merged = schedule.any_box.extents;
  schedule.has_short_rows = merged.size() > 1 && merged[0] < tiling::short_run;
  sizes.extents = extents;
  sizes.whole_rows = true;
  if (schedule.has_short_rows) schedule_loop(body, sizes, schedule.whole_rows, code);
  sizes.lead = none;
}

}  // namespace dyn::detail
