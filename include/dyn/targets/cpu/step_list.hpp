// Appends passes to the schedule of a tile, and stages their operands in tile buffers.
#pragma once

#include <dyn/targets/cpu/tiler.hpp>

namespace dyn::detail {

/// What the writers of each kind of step share.
class step_list {
 protected:
  using action = loop_schedule::action;
  using region = loop_schedule::region;
  using place = loop_schedule::place;
  using step = loop_schedule::step;

  step_list(const loop_body& body, const tiler& tiles, loop_schedule& schedule)
      : body_(body), tiles_(tiles), s_(schedule) {}

  /// The place of a stream, or of the result of an op that has its step.
  id place_of(loop_body::operand read) const { return read.is_stream ? read.index : s_.work[read.index]; }

  std::size_t rank() const { return s_.extents.size(); }
  place& at(id index) { return s_.places[index]; }

  /// The axes along which a place's elements differ.
  dim_set varying(id index) const { return tiles_.axes_of(index); }

  bool is_empty(dim_set axes) const { return elements_along(axes, s_.extents) == 0; }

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

  /// The place of the totals of a reduction that spans tiles: `count` of them for each part.
  [[gnu::cold]] id add_totals(const loop_body::op& op, std::uint32_t item_size, std::size_t count,
                              double divisor) {
    place totals{region::accumulator, item_size, at(op.store).strides, count * item_size,
                 s_.accumulator_bytes};
    for (std::int64_t& stride : totals.strides) stride = stride / op.item_size() * item_size;
    s_.accumulator_bytes += round_up(totals.bytes * static_cast<std::size_t>(s_.parts), buffer_alignment);
    const id added = s_.places.push_back(totals);
    s_.totals.push_back({op.fold, added, op.store, divisor});
    return added;
  }

  [[gnu::cold]] id add_scatter_totals(const loop_body::op& op) {
    constexpr double cycles_per_term = 2;
    s_.cycles += elements_along(tiles_.translate(op.axes), s_.extents) * cycles_per_term * op.scatter_terms();
    return add_totals(op, op.item_size(), static_cast<std::size_t>(tiles_.target_of(op).elements), 1);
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
    s_.cycles += elements_along(pass.depends, s_.extents) * static_cast<double>(operands.size()) / 8;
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
         a < rank() && elements_along(run, s_.tile) < tiling::short_run && (run & tiles_.cut()) == 0; ++a) {
      run |= axes & dim_bit(a);
    }
    return run;
  }

  const loop_body& body_;
  const tiler& tiles_;
  loop_schedule& s_;
};

}  // namespace dyn::detail
