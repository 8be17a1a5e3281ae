// Lists the passes over one tile, and gives each intermediate value a buffer.
#pragma once

#include <bit>
#include <dyn/kernel/tile_memory.hpp>
#include <dyn/kernel/tiler.hpp>

namespace dyn::detail {

class step_writer {
  using action = loop_schedule::action;
  using region = loop_schedule::region;
  using place = loop_schedule::place;
  using step = loop_schedule::step;

 public:
  step_writer(const loop_body& body, const tiler& tiles, loop_schedule& schedule)
      : body_(body), tiles_(tiles), s_(schedule) {}

  [[gnu::cold]] void run() {
    s_.steps.clear();
    s_.operands.clear();
    s_.totals.clear();
    s_.cycles = 0;
    s_.accumulator_bytes = 0;
    s_.stream_count = static_cast<id>(body_.streams.size());
    list<id>& results = s_.work;
    results.clear();
    for (const loop_body::op& op : body_.ops) {
      id operands[max_kernel_operands + 1];
      for (id k = 0; k < op.operand_count; ++k) {
        const loop_body::operand operand = body_.operands[op.first_operand + k];
        operands[k + 1] = operand.is_stream ? operand.index : results[operand.index];
      }
      const dim_set axes = tiles_.translate(op.axes);
      if (op.kernel != nullptr)
        results.push_back(write_map(op, axes, {operands, op.operand_count + 1}));
      else if (op.fold != nullptr)
        results.push_back(write_fold(op, axes, {operands, op.operand_count + 1}));
      else
        results.push_back(write_copy(op, axes, operands[1]));
    }
  }

 private:
  std::size_t rank() const { return s_.extents.size(); }
  place& at(id index) { return s_.places[index]; }

  double count(dim_set axes, const axis_values& sizes) const {
    double total = 1;
    for (std::size_t a = 0; a < rank(); ++a) total *= has(axes, a) ? static_cast<double>(sizes[a]) : 1;
    return total;
  }

  /// The axes along which a place's elements differ.
  dim_set varying(id index) {
    dim_set axes = 0;
    for (std::size_t a = 0; a < rank(); ++a) axes |= at(index).strides[a] != 0 ? dim_bit(a) : 0;
    return axes;
  }

  bool is_empty(dim_set axes) const { return count(axes, s_.extents) == 0; }

  [[gnu::cold]] id new_buffer(dim_set axes, std::uint32_t item_size, std::size_t slack = 0) {
    place buffer{region::tile, item_size, axis_values(rank(), 0)};
    std::int64_t stride = item_size;
    for (std::size_t a = 0; a < rank(); ++a) {
      if (has(axes, a)) buffer.strides[a] = std::exchange(stride, stride * s_.tile[a]);
    }
    buffer.axes = axes;
    buffer.bytes = round_up(static_cast<std::size_t>(stride) + slack,
                            2 * buffer_alignment);  // room for a whole last packet
    return s_.places.push_back(buffer);
  }

  /// Appends a step's dimensions for `axes`, merging those that every operand walks as one.
  [[gnu::cold]] void add_dims(step& pass, dim_set axes, span<const id> operands) {
    const std::size_t first = pass.rank;
    for (std::size_t a = 0; a < rank(); ++a) {
      if (!has(axes, a)) continue;
      bool merges = pass.rank > first && !has(tiles_.cut(), pass.axis[pass.rank - 1]);
      const std::size_t last = merges ? pass.rank - 1 : 0;
      for (const id operand : operands) {
        merges = merges &&
                 at(operand).strides[a] == at(operand).strides[pass.axis[last]] * s_.extents[pass.axis[last]];
      }
      if (merges) {
        pass.factor[last] *= s_.extents[std::exchange(pass.axis[last], static_cast<std::uint8_t>(a))];
        continue;
      }
      for (std::size_t k = 0; k < operands.size(); ++k) {
        s_.operands[pass.first_operand + k].strides[pass.rank] = at(operands[k]).strides[a];
      }
      pass.axis[pass.rank] = static_cast<std::uint8_t>(a);
      pass.factor[pass.rank++] = 1;
    }
  }

  /// Adds a step whose dimensions follow the sets of axes in turn, the innermost first.
  [[gnu::cold]] step& add_step(action what, span<const id> operands, std::initializer_list<dim_set> nest) {
    step pass{what};
    pass.first_operand = static_cast<id>(s_.operands.size());
    pass.operand_count = static_cast<id>(operands.size());
    for (const id operand : operands) {
      const bool moves = at(operand).kind != region::tile && !s_.walk.empty();
      s_.operands.push_back({operand,
                             static_cast<std::uint8_t>(at(operand).item_size),
                             moves ? at(operand).strides[s_.walk[0]] * s_.tile[s_.walk[0]] : 0,
                             {}});
    }
    for (const dim_set axes : nest) {
      add_dims(pass, axes, operands);
      pass.depends |= axes;
    }
    if (at(operands[0]).kind != region::tile) pass.first_only = tiles_.cut() & ~pass.depends;
    for (const id operand : operands) at(operand).last_step = static_cast<id>(s_.steps.size());
    s_.cycles += count(pass.depends, s_.extents) * static_cast<double>(operands.size()) / 8;
    return s_.steps[s_.steps.push_back(pass)];
  }

  void copy(id to, id from, dim_set axes) {
    const id operands[] = {to, from};
    add_step(at(from).kind == region::position ? action::count : action::copy, operands, {axes});
  }

  /// A copy of `from` in a tile buffer that spans `axes`.
  [[gnu::cold]] id stage(id from, dim_set axes) {
    if (at(from).staged == none || at(at(from).staged).axes != axes) {
      const id buffer = new_buffer(axes, at(from).item_size);
      copy(buffer, from, axes);
      s_.steps.back().depends = varying(from) | at(from).axes;
      at(from).staged = buffer;
    }
    return at(from).staged;
  }

  /// Whether a place's elements follow one another along `axes`, taken in order.
  bool is_contiguous(id index, dim_set axes) {
    std::int64_t expected = at(index).item_size;
    for (std::size_t a = 0; a < rank(); ++a) {
      if (has(axes, a) && at(index).strides[a] != std::exchange(expected, expected * s_.tile[a]))
        return false;
    }
    return at(index).kind != region::position;
  }

  /// The axes that one kernel call should cover: the innermost, and more while that would leave it short.
  dim_set run_axes(dim_set axes) const {
    dim_set run = 0;
    for (std::size_t a = 0;
         a < rank() && count(run, s_.tile) < tiling::short_run && (run & tiles_.cut()) == 0; ++a) {
      run |= axes & dim_bit(a);
    }
    return run;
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
    if (by_rows && count(row, s_.tile) >= tiling::least_row_packets * op.kernel->lanes) run = row;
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
    operands[0] = direct ? op.store : new_buffer(axes, op.item_size);
    step& pass = add_step(action::map, operands, {axes});
    pass.kernel = op.kernel;
    for (id k = 1; k < pass.operand_count; ++k)
      pass.fills |=
          s_.operands[pass.first_operand + k].strides[0] == 0 ? 1U << (k - 1) & ~op.kernel->scalars : 0;
    pass.padded = padded && !direct && pass.rank <= 1;
    s_.cycles += count(axes, s_.extents) * op.kernel->cost / op.kernel->lanes;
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

  /// Folds the innermost reduced axes that lie together, and removes them from `axes`. The first operand is
  /// set to the result.
  [[gnu::cold]] void fold_once(const loop_body::op& op, dim_set& axes, dim_set reduced, span<id> operands) {
    const dim_set inner = first_of(axes);
    const span<id> in = operands.subspan(1);
    for (id& from : in)
      from = is_contiguous(from, inner) ? from
                                        : stage(from, varying(from) | inner | (is_empty(axes) ? axes : 0));
    dim_set folded = 0;
    std::size_t last = 0;
    for (std::size_t a = 0; a < rank(); ++a) {
      if (!has(axes & reduced, a)) continue;
      bool follows = !has(tiles_.cut(), last);
      for (const id from : in)
        follows = follows && at(from).strides[a] == at(from).strides[last] * s_.extents[last];
      if (folded != 0 && !follows) break;
      folded |= dim_bit(last = a);
    }
    axes &= ~folded;
    // The kernel covers two dimensions: the folded one, and the first of the result's.
    operands[0] = new_buffer(axes, op.item_size, (reduced & inner) != 0 ? 3 * op.item_size : 0);
    const bool products = in.size() == 2;
    if ((reduced & inner) != 0) {
      add_step(action::fold, operands, {folded, axes}).fold_kernel =
          products ? op.fold->fold_product_rows : op.fold->fold_rows;
      return;
    }
    const dim_set inside = axes & (first_of(folded) - 1);
    const bool is_one_run =
        (inside & tiles_.cut()) == 0 && is_contiguous(in.front(), inside) && is_contiguous(in.back(), inside);
    const dim_set columns = is_one_run ? inside : inner;
    add_step(action::fold, operands, {columns, folded, axes & ~columns}).fold_kernel =
        products ? op.fold->fold_product_columns : op.fold->fold_columns;
  }

  [[gnu::cold]] id write_fold(const loop_body::op& op, dim_set axes, span<id> operands) {
    const dim_set reduced = tiles_.translate(op.reduced);
    const dim_set inner = first_of(axes);
    double divisor = op.fold->averages ? count(reduced, s_.extents) : 1;
    // A factor that is the same along a row would have to be spread out, which costs as much as the product.
    if (operands.size() == 3 &&
        (reduced == 0 || (varying(operands[1]) & varying(operands[2]) & inner) == 0)) {
      operands[1] = write_map({.kernel = op.fold->product, .item_size = op.item_size}, axes, operands);
      operands = operands.first(2);
    }
    if (reduced == 0) return write_copy(op, axes, operands[1]);
    const bool spans_tiles = (reduced & tiles_.cut()) != 0;
    const auto fold = [&](span<id> these) {
      const dim_set before = axes;
      fold_once(op, axes, reduced, these);
      const bool is_last = (axes & reduced) == 0;
      if (!op.fold->averages || (is_last && !spans_tiles)) return;
      // A mean divides each partial sum by a power of two, which is exact and keeps it from overflowing. The
      // accumulators have range to spare for floats, but not for doubles.
      const double terms =
          is_last && op.item_size == accumulator_size ? divisor : count(before & ~axes, s_.tile);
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
    place totals{region::accumulator, accumulator_size, at(op.store).strides};
    for (std::int64_t& stride : totals.strides)
      stride = stride / op.item_size * std::int64_t{accumulator_size};
    totals.bytes = static_cast<std::size_t>(count(axes, s_.extents)) * accumulator_size;
    totals.offset = s_.accumulator_bytes;
    s_.accumulator_bytes += round_up(totals.bytes * static_cast<std::size_t>(s_.parts), buffer_alignment);
    const id both[] = {s_.places.push_back(totals), from};
    step& pass = add_step(action::accumulate, both, {axes});
    pass.fold = op.fold;
    pass.depends |= reduced;
    pass.first_only &= ~reduced;
    s_.totals.push_back({op.fold, both[0], op.store, divisor});
    return from;
  }

  const loop_body& body_;
  const tiler& tiles_;
  loop_schedule& s_;
};

DYN_COLD void schedule_loop(const loop_body& body, loop_sizes& sizes, loop_schedule& schedule) {
  tiler tiles(body, sizes, schedule);
  tiles.run();
  step_writer(body, tiles, schedule).run();
  tile_memory(tiles, schedule).plan();
}

DYN_COLD void schedule_epilogue(const loop_body& body, loop_sizes& sizes, id lead,
                                epilogue_schedule& schedule) {
  const axis_values extents = sizes.extents;
  sizes.lead = lead;
  sizes.whole_rows = false;
  schedule_loop(body, sizes, schedule.any_box);
  schedule.any_box.runs_by_rows = true;
  for (const loop_schedule::step& pass : schedule.any_box.steps)
    schedule.any_box.runs_by_rows &= pass.what == loop_schedule::action::map;
  const axis_values& merged = schedule.any_box.extents;
  schedule.has_short_rows = merged.size() > 1 && merged[0] < tiling::short_run;
  sizes.extents = extents;
  sizes.whole_rows = true;
  if (schedule.has_short_rows) schedule_loop(body, sizes, schedule.whole_rows);
  sizes.lead = none;
}

}  // namespace dyn::detail
