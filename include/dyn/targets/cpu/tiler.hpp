// Chooses a loop's axis order and tile from its sizes and strides.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <dyn/math/packet.hpp>
#include <dyn/targets/cpu/loop.hpp>
#include <dyn/targets/cpu/tiling.hpp>

namespace dyn::detail {

class tiler {
 public:
  tiler(const loop_body& body, loop_sizes& sizes, loop_schedule& schedule)
      : body_(body), sizes_(sizes), s_(schedule) {}

  /// Orders the axes, and merges those that it can.
  [[gnu::cold]] void arrange() {
    order_axes();
    merge_axes();
    dim_set reduced = 0;
    for (const loop_body::op& op : body_.ops) reduced |= op.reduced;
    if (reduced != 0) avoid_narrow_rows();
    renumber();
    if (reduced != 0) choose_unrolled();
  }

  /// `segments` is the number of passes that generated kernels leave, or 0 if there are none.
  [[gnu::cold]] void choose(std::size_t segments) {
    if (sizes_.lead != none) return choose_epilogue_tile();
    // The tile sets the order of any other reduction, which generated kernels must not change.
    for (const loop_body::op& op : body_.ops)
      segments = op.fold == nullptr || folds_in_order(op) ? segments : 0;
    choose_tile(segments);
    choose_walk();
  }

  /// A set of the body's axes, in the schedule's numbering.
  dim_set translate(dim_set axes) const {
    dim_set result = 0;
    for (std::size_t a = 0; a < order_.size(); ++a) result |= has(axes, order_[a]) ? dim_bit(a) : 0;
    return result;
  }
  /// The axes cut into several tiles.
  dim_set cut() const { return cut_; }
  /// The short axes of a fixed size, along which a generated kernel repeats each op. No tile cuts them.
  dim_set unrolled() const { return unrolled_; }
  /// How many copies unrolling makes of an op with these axes.
  std::int64_t copies(dim_set axes) const {
    std::int64_t count = 1;
    for (std::size_t a = 0; a < order_.size(); ++a) count *= has(axes & unrolled_, a) ? s_.extents[a] : 1;
    return count;
  }
  /// Whether a reduction has one term, or folds one unrolled axis term after term.
  bool folds_in_order(const loop_body::op& op) const {
    const dim_set reduced = translate(op.reduced);
    return !op.is_scatter() && (reduced == 0 || ((reduced & unrolled_) == reduced && is_short_fold(op)));
  }
  /// Whether a reduction begins by folding long rows, in `row_order::in_blocks`.
  bool folds_in_blocks(const loop_body::op& op) const {
    return op.fold != nullptr && op.fold->trace_in_order != nullptr && !op.fold->contracts &&
           op.item_size() >= 4 && has(translate(op.reduced), 0) &&
           s_.extents[0] * op.item_size() > tiling::long_row_packets * std::int64_t{simd::packet_bytes};
  }
  const indexed_array<std::int64_t>& target_of(const loop_body::op& op) const {
    return sizes_.targets[op.target];
  }
  bool has_long_rows() const { return !order_.empty() && s_.extents[0] >= 2 * tiling::narrow_row; }
  /// The axes along which the elements of a stream, or of any other place, differ.
  dim_set axes_of(id place) const {
    dim_set axes = 0;
    for (std::size_t a = 0; a < order_.size(); ++a) axes |= s_.places[place].strides[a] != 0 ? dim_bit(a) : 0;
    return axes;
  }
  dim_set all_axes() const { return first_dims(order_.size()); }
  bool waits_for_memory() const { return sizes_.lead == none && bytes_moved() > tiling::cached_bytes; }

 private:
  /// Positive if most of the memory touched runs faster along `a` than along `b`.
  double votes(std::size_t a, std::size_t b) const {
    if (sizes_.lead != none) return sizes_.strides[sizes_.lead][a] < sizes_.strides[sizes_.lead][b] ? 1 : -1;
    double total = 0;
    for (std::size_t k = 0; k < sizes_.strides.size(); ++k) {
      const axis_values& strides = sizes_.strides[k];
      if (strides[a] == 0 || strides[b] == 0 || body_.streams[k].position) continue;
      double weight = 1;
      for (std::size_t c = 0; c < strides.size(); ++c)
        weight *= strides[c] != 0 ? static_cast<double>(sizes_.extents[c]) : 1;
      total += std::abs(strides[a]) < std::abs(strides[b]) ? weight : -weight;
    }
    return total;
  }

  void order_axes() {
    for (std::size_t a = sizes_.extents.size(); a-- > 0;) {
      if (sizes_.extents[a] != 1) order_.push_back(static_cast<std::uint8_t>(a));
    }
    for (std::size_t i = 0; i < order_.size(); ++i) {
      for (std::size_t j = i + 1; j < order_.size(); ++j) {
        if (votes(order_[j], order_[i]) > 0) std::swap(order_[i], order_[j]);
      }
    }
    keep_order_of_small_totals();
  }

  /// A small row-major tensor is totalled in its own order, whatever else the loop reads. A machine loop
  /// relies on that to give the same bits.
  void keep_order_of_small_totals() {
    dim_set pinned = 0;
    for (const loop_body::op& op : body_.ops) {
      std::int64_t terms = 1;
      for (const std::uint8_t axis : order_) terms *= has(op.axes, axis) ? sizes_.extents[axis] : 1;
      pinned |= op.totals_row_major && terms <= longest_traced_row ? op.axes : 0;
    }
    for (std::size_t i = 0; i < order_.size(); ++i) {
      for (std::size_t j = i + 1; j < order_.size() && has(pinned, order_[i]); ++j) {
        if (has(pinned, order_[j]) && order_[i] < order_[j]) std::swap(order_[i], order_[j]);
      }
    }
  }

  bool continues(std::size_t inner, std::size_t outer) const {
    for (const loop_body::op& op : body_.ops) {
      if (has(op.axes, inner) != has(op.axes, outer) || has(op.reduced, inner) != has(op.reduced, outer))
        return false;
    }
    for (const axis_values& strides : sizes_.strides) {
      if (strides[outer] != strides[inner] * sizes_.extents[inner]) return false;
    }
    return true;
  }

  void merge_axes() {
    per_dim<std::uint8_t> merged;
    for (const std::uint8_t axis : order_) {
      if (!merged.empty() && continues(merged.back(), axis)) {
        sizes_.extents[merged.back()] *= sizes_.extents[axis];
        if (!has(fixed_, axis)) fixed_ &= ~dim_bit(merged.back());
      } else {
        merged.push_back(axis);
      }
    }
    order_ = merged;
  }

  /// Whether the rows can be unrolled, and each is read many times, as the points are in a table of pairwise
  /// distances. Transposing them then costs little.
  bool has_short_shared_rows() const {
    const std::size_t row = order_[0];
    const auto is_read_once = [&](const axis_values& strides) {
      return strides[row] != 0 && !any_of(order_, [&](std::uint8_t a) {
               return strides[a] == 0 && sizes_.extents[a] >= 2 * tiling::narrow_row;
             });
    };
    return has_code_generator && body_.ops.size() > 1 && has(fixed_, row) &&
           sizes_.extents[row] <= longest_ordered_column && !any_of(sizes_.strides, is_read_once);
  }

  void avoid_narrow_rows() {
    // A reduction alone gains too little to pay for transposing its rows, once they fill a packet.
    const std::int64_t narrow =
        body_.ops.size() == 1
            ? std::int64_t{simd::packet_bytes} / std::max<std::uint32_t>(body_.ops[0].item_size(), 4)
            : tiling::narrow_row;
    if (order_.empty() || (sizes_.extents[order_[0]] >= narrow && !has_short_shared_rows())) return;
    for (std::size_t i = 1; i < order_.size(); ++i) {
      if (sizes_.extents[order_[i]] < 2 * tiling::narrow_row) continue;
      for (; i > 0; --i) std::swap(order_[i], order_[i - 1]);
      return;
    }
  }

  void renumber() {
    s_.extents = {};
    for (const std::uint8_t axis : order_) s_.extents.push_back(sizes_.extents[axis]);
    s_.places.clear();
    for (std::size_t k = 0; k < body_.streams.size(); ++k) {
      const loop_body::stream& stream = body_.streams[k];
      const auto item_size = static_cast<std::uint32_t>(element_size(stream.type));
      loop_schedule::place place{
          stream.position ? loop_schedule::region::position : loop_schedule::region::stream, item_size, {}};
      for (const std::uint8_t axis : order_) place.strides.push_back(sizes_.strides[k][axis] * item_size);
      s_.places.push_back(place);
    }
  }

  bool is_short_fold(const loop_body::op& op) const {
    const dim_set reduced = translate(op.reduced);
    if (op.fold == nullptr || op.fold->trace_in_order == nullptr || !std::has_single_bit(reduced))
      return false;
    const bool is_row = reduced == first_of(translate(op.axes));
    return (reduced & translate(fixed_)) != 0 &&
           s_.extents[static_cast<std::size_t>(std::countr_zero(reduced))] <=
               (is_row ? longest_ordered_row : longest_ordered_column);
  }

  /// The axes of short reductions, and with them any others that are too short to fill a packet.
  void choose_unrolled() {
    dim_set folded = 0, narrow = 0;
    for (const loop_body::op& op : body_.ops) folded |= is_short_fold(op) ? translate(op.reduced) : 0;
    for (std::size_t a = 0; a < order_.size() && folded != 0; ++a)
      narrow |= has(fixed_, order_[a]) && s_.extents[a] <= longest_ordered_row ? dim_bit(a) : 0;
    for (const dim_set wanted : {folded, narrow}) {
      for (std::size_t a = 0; a < order_.size(); ++a) {
        if (has(wanted, a) && copies(unrolled_) * s_.extents[a] <= tiling::most_unrolled)
          unrolled_ |= dim_bit(a);
      }
    }
  }

  /// The axes, other than the first, along which a stream's elements follow one another.
  dim_set transposed_axes() const {
    dim_set axes = 0;
    for (const loop_schedule::place& place : s_.places) {
      if (place.kind != loop_schedule::region::stream || std::abs(place.strides[0]) <= place.item_size)
        continue;
      for (std::size_t a = 1; a < order_.size(); ++a)
        axes |= std::abs(place.strides[a]) == place.item_size ? dim_bit(a) : 0;
    }
    return axes;
  }

  double bytes_moved() const {
    double total = 0;
    for (id k = 0; k < body_.streams.size(); ++k)
      total += s_.places[k].item_size * elements_along(axes_of(k), s_.extents);
    return total;
  }

  std::int64_t target_elements(std::uint32_t item_size, dim_set whole, dim_set summed,
                               dim_set transposed) const {
    if (sizes_.tuned_tile != 0) return sizes_.tuned_tile;
    const bool waits = waits_for_memory();
    // A loop that sums columns walks down a strip of them, which must be wide to come quickly from memory.
    if ((summed & ~whole) != 0 && (waits || body_.ops.size() == 1)) return 2 * tiling::lone_op_elements;
    if (body_.ops.size() == 1) {
      // Each short row may be a call, and those of a tile must fit the list.
      const bool has_short_rows =
          body_.ops[0].fold == nullptr && order_.size() > 1 && s_.extents[0] < tiling::short_run;
      return tiling::lone_op_elements / (has_short_rows ? 4 : 1);
    }
    const std::int64_t usual = tiling::tile_bytes / item_size;
    if (body_.ops.size() > tiling::long_body) return 4 * usual;
    // A scatter's totals fill the nearest cache in any case.
    if (any_of(body_.ops, [](const loop_body::op& op) { return op.is_scatter(); })) return 2 * usual;
    // With more rows in a tile, more of them share each step on one value a row or column.
    if ((summed | transposed) != 0) return waits ? usual : 4 * usual;
    if (whole != 0) return s_.extents[0] < tiling::short_run ? 4 * usual : 2 * usual;
    return waits && (order_.size() == 1 || s_.extents[0] <= usual) ? usual / 2 : usual;
  }

  /// The elements of a tile that has `segments` passes, some of them generated kernels.
  std::int64_t generated_elements(std::size_t segments, std::uint32_t item_size) const {
    if (sizes_.tuned_tile != 0) return sizes_.tuned_tile;
    const std::int64_t usual = 2 * tiling::tile_bytes / item_size;
    if (segments > 1) return usual * copies(unrolled_);
    std::int64_t cycles = 1;  // for one packet of every unrolled copy
    std::int64_t scale = 1;
    for (const loop_body::op& op : body_.ops) {
      cycles += (op.kernel != nullptr ? op.kernel->cost : 1) * copies(translate(op.axes));
      if (body_.is_shifted(op)) scale = tiling::shifted_tile_scale;
    }
    const std::int64_t elements = tiling::generated_tile_cycles * 32 / item_size / cycles;
    return std::clamp(elements, usual / 4, 2 * tiling::lone_op_elements) * scale * copies(unrolled_);
  }

  void choose_tile(std::size_t segments) {
    const dim_set whole = translate(body_.whole_axes());
    dim_set summed = 0;
    std::uint32_t item_size = 4;
    for (const loop_body::op& op : body_.ops) {
      const dim_set reduced = translate(op.reduced);
      summed |= has(reduced, 0) ? 0 : first_of(reduced);
      item_size = std::max(item_size, op.item_size());
    }
    const dim_set transposed = transposed_axes();
    const dim_set uncut = whole | unrolled_;
    const bool is_lone = body_.ops.size() == 1;
    s_.tile = s_.extents;
    std::int64_t elements = 1;
    for (std::size_t a = 0; a < order_.size(); ++a) {
      const std::int64_t least = a == 0               ? tiling::short_run
                                 : has(transposed, a) ? tiling::block_rows
                                 : has(summed, a)     ? (is_lone ? 2 : 1) * tiling::summed_rows
                                                      : 1;
      s_.tile[a] = std::max<std::int64_t>(1, has(uncut, a) ? s_.extents[a] : std::min(s_.extents[a], least));
      elements *= s_.tile[a];
    }
    const std::int64_t target = segments != 0 ? generated_elements(segments, item_size)
                                              : target_elements(item_size, whole, summed, transposed);
    for (std::size_t a = 0; a < order_.size(); ++a) {
      if (s_.tile[a] >= s_.extents[a]) continue;
      elements /= s_.tile[a];
      const std::int64_t room = std::max(target / elements, s_.tile[a]);
      // A row of only a few tiles has its calls worked out nearly as often as they are made.
      const std::int64_t most = a != 0 || order_.size() == 1         ? room + room / 2
                                : (whole | summed | transposed) == 0 ? 4 * room
                                                                     : 2 * room;
      const std::int64_t multiple = a == 0 ? tiling::cut_multiple : 1;
      s_.tile[a] = s_.extents[a] <= most ? s_.extents[a] : room / multiple * multiple;
      elements *= s_.tile[a];
      if (s_.tile[a] < s_.extents[a]) cut_ |= dim_bit(a);
    }
  }

  /// A box may begin and end anywhere, so every axis counts as cut. A tile spans only the first two.
  void choose_epilogue_tile() {
    s_.tile = axis_values(order_.size(), 1);
    s_.walk = {};
    std::int64_t room = tiling::epilogue_elements;
    for (std::size_t a = 0; a < order_.size(); ++a) {
      if (a < 2) {
        const std::int64_t most = a == 0 && order_.size() > 1 ? tiling::epilogue_row : room;
        s_.tile[a] = std::clamp<std::int64_t>(s_.extents[a], 1, most);
        room /= s_.tile[a];
      }
      if (a == 0 && sizes_.whole_rows) continue;
      cut_ |= dim_bit(a);
      s_.walk.push_back(static_cast<std::uint8_t>(a));
    }
  }

  /// One thread merges the totals of all the parts. So their number is about the square root of the terms in
  /// a total: as a loop grows, merging is ever less of the work, and ever more threads can share the rest.
  std::int64_t most_parts() const {
    std::int64_t parts = tiling::max_parts;
    for (const loop_body::op& op : body_.ops) {
      if (!op.is_scatter() && (translate(op.reduced) & cut_) == 0) continue;  // it has no totals
      const auto count = [&](dim_set axes) { return elements_along(translate(axes), s_.extents); };
      // A term of a scatter takes as long as several of any other reduction.
      const double terms =
          op.is_scatter() ? count(op.axes) * op.scatter_terms() / static_cast<double>(target_of(op).elements)
                          : count(op.reduced) / 4;
      while (parts > 1 && static_cast<double>(parts * parts) > terms) parts /= 2;
    }
    return parts;
  }

  /// The axes along which a stream with unrolled, transposed rows is broadcast. Tiles that follow one another
  /// along these reuse its transposed copy.
  dim_set shared_by_transposed_streams() const {
    dim_set axes = 0;
    for (id k = 0; k < body_.streams.size(); ++k) {
      const bool is_transposed =
          (axes_of(k) & unrolled_) != 0 && std::abs(s_.places[k].strides[0]) > s_.places[k].item_size;
      axes |= is_transposed ? all_axes() & ~axes_of(k) : 0;
    }
    return axes;
  }

  void choose_walk() {
    dim_set streamed = 0;
    for (const loop_body::op& op : body_.ops) streamed |= translate(op.reduced) & cut_;
    s_.walk = {};
    std::int64_t tiles[2] = {1, 1};
    for (const dim_set these : {streamed, shared_by_transposed_streams(), all_axes()}) {
      for (std::size_t a = 0; a < order_.size(); ++a) {
        if (!has(cut_ & these, a) || any_of(s_.walk, [&](std::uint8_t axis) { return axis == a; })) continue;
        s_.walk.push_back(static_cast<std::uint8_t>(a));
        tiles[has(streamed, a) ? 0 : 1] *= ceil_div(s_.extents[a], s_.tile[a]);
      }
    }
    const std::int64_t wanted = std::max<std::int64_t>(
        1, std::min({tiling::max_parts / tiles[1], tiles[0] / tiling::least_part_tiles, most_parts()}));
    s_.tiles_per_total = tiles[0];
    s_.tiles_per_part = ceil_div(tiles[0], wanted);
    s_.parts = ceil_div(tiles[0], s_.tiles_per_part);
    s_.tasks = s_.parts * tiles[1];
  }

  const loop_body& body_;
  loop_sizes& sizes_;
  loop_schedule& s_;
  per_dim<std::uint8_t> order_;   // the body's axis behind each of the schedule's
  dim_set fixed_ = sizes_.fixed;  // of the body's axes, once they are merged
  dim_set cut_ = 0, unrolled_ = 0;
};

}  // namespace dyn::detail
