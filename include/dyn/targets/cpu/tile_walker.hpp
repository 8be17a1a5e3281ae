// The tile loop, which handles broadcasting and strides so that the kernels stay small.
#pragma once

#include <algorithm>
#include <bit>
#include <dyn/targets/cpu/call_list.hpp>

namespace dyn::detail {

/// One thread's walk over a range of tiles.
class tile_walker {
  using action = loop_schedule::action;
  using region = loop_schedule::region;
  using step = loop_schedule::step;
  using operand = loop_schedule::operand;
  /// An integer, since a position stream has no memory, and an empty one may point nowhere.
  using address = std::intptr_t;

 public:
  tile_walker(const loop_schedule& schedule, const stream_start* streams, std::byte* scratch, int member)
      : tile_walker(schedule, streams, reinterpret_cast<address>(scratch), member,
                    scratch + schedule.scratch_bytes(member)) {}

  /// Keeps its addresses and its list of calls in `memory`, rather than at the start of the thread's scratch
  /// memory.
  tile_walker(const loop_schedule& schedule, const stream_start* streams, address scratch, int member,
              void* memory)
      : s_(schedule),
        addresses_(static_cast<address*>(memory)),
        scratch_(scratch),
        own_scratch_(scratch + static_cast<address>(schedule.scratch_bytes(member))),
        calls_(schedule, addresses_ + schedule.places.size()) {
    std::copy(s_.extents.begin(), s_.extents.end(), size_);
    size_[loop_schedule::unit_axis] = 1;
    for (id k = 0; k < s_.stream_count; ++k)
      addresses_[k] = reinterpret_cast<address>(streams[k].data) + streams[k].offset * s_.places[k].item_size;
    for (id k = s_.stream_count; k < s_.places.size(); ++k)
      addresses_[k] = (s_.places[k].kind == region::tile ? own_scratch_ : scratch) +
                      static_cast<address>(s_.places[k].offset);
  }

  /// Lists the calls of a loop of one tile. It makes none of them if they fit the list.
  call_list& list_only_tile() {
    for (const step& pass : s_.steps) add_step(pass);
    return calls_;
  }

  void run(std::int64_t first_task, std::int64_t last_task) {
    if (s_.walk.empty()) return list_only_tile().run();
    std::int64_t part = first_task % s_.parts;
    for (std::int64_t rest = first_task / s_.parts * s_.tiles_per_total + part * s_.tiles_per_part;
         const std::uint8_t axis : s_.walk) {
      const std::int64_t count = ceil_div(s_.extents[axis], s_.tile[axis]);
      move_to(axis, rest % count * s_.tile[axis]);
      rest /= count;
    }
    if (s_.parts == 1) return run_tiles((last_task - first_task) * s_.tiles_per_total);
    for (std::int64_t task = first_task; task < last_task; ++task) {
      use_part(part);
      if (s_.has_task_for_each_part())
        s_.reset_totals(call_list::as_pointer(scratch_), static_cast<std::size_t>(part), 1);
      run_tiles(std::min(s_.tiles_per_part, s_.tiles_per_total - part * s_.tiles_per_part));
      if (++part == s_.parts) part = 0;
    }
  }

  /// For an epilogue: `columns` elements from `start` along the first axis, in `rows` of the rows that the
  /// other axes count.
  void run_rows(std::int64_t row, std::int64_t rows, std::int64_t start, std::int64_t columns) {
    const std::size_t rank = s_.extents.size();
    if (rank > 1 && s_.runs_by_rows && rows > 1 && row % s_.extents[1] + rows <= s_.extents[1]) {
      for (std::size_t a = 1; a < rank; row /= s_.extents[a++]) place(a, row % s_.extents[a], 1);
      return run_strips(1, 1, rows, start, columns);
    }
    for (const std::int64_t end = row + rows; row < end; row += rank > 1 ? size_[1] : 1) {
      std::int64_t rest = row;
      for (std::size_t a = 1; a < rank; rest /= s_.extents[a++]) {
        const std::int64_t origin = rest % s_.extents[a];
        place(a, origin, std::min({s_.tile[a], s_.extents[a] - origin, end - row}));
      }
      for (std::int64_t j = start; j < start + columns; j += size_[0]) {
        place(0, j, std::min(s_.tile[0], start + columns - j));
        for (const step& pass : s_.steps) {
          if (is_fresh_ || (pass.depends & moved_) != 0) add_step(pass);
        }
        calls_.run();
        calls_.clear();
        moved_ = 0;
        is_fresh_ = false;
      }
    }
  }

  /// For an epilogue: `count` runs of `columns` elements from `start` along the first axis. Each lies `gap`
  /// past the one before, along `axis`.
  [[gnu::noinline]] void run_strips(std::uint8_t axis, std::int64_t gap, std::int64_t count,
                                    std::int64_t start, std::int64_t columns) {
    gap_axis_ = axis;
    gap_ = gap;
    const std::int64_t top = origin_[1];
    for (std::int64_t j = start; j < start + columns; j += size_[0]) {
      is_fresh_ = true;
      for (std::int64_t run = 0; run < count;) {
        place(0, j + (axis == 0 ? run * gap : 0), std::min(s_.tile[0], start + columns - j));
        if (axis != 0) place(1, top + run, 1);
        run += run_alike(axis, count - run);
      }
    }
  }

 private:
  /// Whether a step runs in this tile. A write to memory that later tiles would repeat is made only by the
  /// first.
  static bool is_due(const step& pass, bool is_fresh, dim_set moved, dim_set away) {
    return pass.first_only != 0 ? (pass.first_only & away) == 0 : is_fresh || (pass.depends & moved) != 0;
  }

  /// Runs this tile, and the next ones along `axis` if they make the same calls, up to `most` in all. Returns
  /// how many it ran.
  [[gnu::noinline]] std::int64_t run_alike(std::uint8_t axis, std::int64_t most) {
    bool repeats = true;
    const loop_schedule::prefetch* wanted = s_.prefetches.begin();
    for (const step& pass : s_.steps) {
      for (; wanted != s_.prefetches.end() && &s_.steps[wanted->step] == &pass; ++wanted)
        add_prefetch(*wanted);
      const bool due = is_due(pass, is_fresh_, moved_, away_);
      repeats = repeats && due == is_due(pass, false, dim_bit(axis), away_ | dim_bit(axis));
      if (due) add_step(pass);
    }
    const std::int64_t done = repeats && calls_.is_whole() ? most : 1;
    calls_.run(done);
    calls_.clear();
    moved_ = dim_bit(axis);
    is_fresh_ = false;
    return done;
  }

  void run_tiles(std::int64_t count) {
    const std::uint8_t fastest = s_.walk[0];
    while (count != 0) {
      const std::int64_t alike = (s_.extents[fastest] - origin_[fastest]) / s_.tile[fastest];
      std::int64_t tiles = run_alike(fastest, std::clamp<std::int64_t>(alike, 1, count));
      count -= tiles;
      for (const std::uint8_t axis : s_.walk) {
        const std::int64_t origin = origin_[axis] + std::exchange(tiles, 1) * s_.tile[axis];
        move_to(axis, origin < s_.extents[axis] ? origin : 0);
        if (origin < s_.extents[axis]) break;
      }
    }
  }

  [[gnu::noinline]] void place(std::size_t axis, std::int64_t origin, std::int64_t size) {
    if (std::exchange(size_[axis], size) != size) is_fresh_ = true;
    const std::int64_t distance = origin - std::exchange(origin_[axis], origin);
    if (distance == 0) return;
    moved_ |= dim_bit(axis);
    const loop_schedule::place* const places = s_.places.data();
    for (id k = 0; k < s_.stream_count; ++k) addresses_[k] += distance * places[k].strides[axis];
    for (const loop_schedule::total& total : s_.totals)
      addresses_[total.accumulators] += distance * places[total.accumulators].strides[axis];
  }

  void move_to(std::uint8_t axis, std::int64_t origin) {
    away_ = origin == 0 ? away_ & ~dim_bit(axis) : away_ | dim_bit(axis);
    place(axis, origin, std::min(s_.tile[axis], s_.extents[axis] - origin));
  }

  void use_part(std::int64_t part) {
    for (const loop_schedule::total& total : s_.totals)
      addresses_[total.accumulators] +=
          (part - part_) * static_cast<address>(s_.places[total.accumulators].bytes);
    part_ = part;
  }

  std::int64_t distance(const operand& of) const {
    if (gap_ == 0) return of.distance;
    return of.place < s_.stream_count ? s_.places[of.place].strides[gap_axis_] * gap_ : 0;
  }
  std::int64_t size(const step& pass, std::size_t d) const { return size_[pass.axis[d]] * pass.factor[d]; }

  /// Lists a step's calls on each block of its first two dimensions.
  [[gnu::noinline]] void add_step(const step& pass) {
    if (pass.what >= action::generated) return add_wide_blocks(pass);
    const operand* const operands = &s_.operands[pass.first_operand];
    address at[max_kernel_operands + 1];
    for (id k = 0; k < pass.operand_count; ++k) at[k] = addresses_[operands[k].place];
    std::int64_t left[max_rank];
    for (std::size_t d = 2; d < pass.rank; ++d) {
      left[d] = size(pass, d);
      if (left[d] == 0) return;
    }
    for (;;) {
      if (pass.what == action::map)
        add_rows(pass, operands, at);
      else
        add_block(pass, operands, at);
      std::size_t d = 2;
      for (; d < pass.rank; ++d) {
        const bool wraps = --left[d] == 0;
        if (wraps) left[d] = size(pass, d);
        for (id k = 0; k < pass.operand_count; ++k)
          at[k] += operands[k].strides[d] * (wraps ? 1 - left[d] : 1);
        if (!wraps) break;
      }
      if (d >= pass.rank) return;
    }
  }

  /// The calls of a generated kernel, an indexed load or a scatter, which may have any number of operands.
  [[gnu::noinline]] void add_wide_blocks(const step& pass) {
    const span<const operand> operands = s_.operands.view(pass.first_operand + 1, pass.operand_count - 1);
    const operand& first = s_.operands[pass.first_operand];
    for (std::size_t d = 0; d < pass.rank; ++d) {
      if (size(pass, d) == 0) return;
    }
    std::int64_t index[max_rank]{};
    const auto start = [&](const operand& of) {
      address at = addresses_[of.place] + of.offset;
      for (std::size_t d = 2; d < pass.rank; ++d) at += index[d] * of.strides[d];
      return call_list::as_pointer(at);
    };
    for (std::size_t d = 0; d < pass.rank || d == 0;) {
      calls_.make_room(1, operands.size());
      calls_.add_call({pass.load_count != 0 ? call_list::kind::indexed : call_list::kind::generated, 0,
                       pass.operand_count - 1, start(first), static_cast<std::size_t>(size(pass, 0)),
                       static_cast<std::size_t>(size(pass, 1)), nullptr, &pass},
                      distance(first));
      for (const operand& each : operands)
        calls_.add_operand({start(each), static_cast<std::size_t>(each.strides[1])}, distance(each));
      for (d = 2; d < pass.rank && ++index[d] == size(pass, d); ++d) index[d] = 0;
    }
  }

  void add_prefetch(const loop_schedule::prefetch& wanted) {
    constexpr std::int64_t lead = 2048;  // bytes: enough to cover the latency of memory
    calls_.make_room(1, 0);
    std::byte* const first = call_list::as_pointer(addresses_[wanted.stream] + std::max(lead, wanted.bytes));
    calls_.add_call(
        {call_list::kind::prefetch, 0, 0, first, static_cast<std::size_t>(wanted.bytes), 0, nullptr, nullptr},
        wanted.bytes);
  }

  DYN_INLINE void add_rows(const step& pass, const operand* operands, const address* at) {
    const std::size_t spare = pass.kernel->lanes - 1;
    auto count = static_cast<std::size_t>(size(pass, 0));
    if (pass.padded) count = (count + spare) & ~spare;
    const std::int64_t rows = count == 0 ? 0 : size(pass, 1);
    const auto inputs = static_cast<std::uint8_t>(pass.operand_count - 1);
    const auto fills = static_cast<std::size_t>(std::popcount(pass.fills));
    const call_list::kind what = (count & spare) == 0 ? call_list::kind::packets : call_list::kind::ragged;
    const auto repeats = [&](int k) {
      return call_list::as_pointer(
          own_scratch_ + static_cast<address>(s_.repeats_offset + (k - 1) * sizeof(operand_buffer)));
    };
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto start = [&](int k) { return call_list::as_pointer(at[k] + row * operands[k].strides[1]); };
      calls_.make_room(fills + 1, fills + inputs);
      for (std::uint32_t left = pass.fills; left != 0; left &= left - 1) {
        const int k = std::countr_zero(left) + 1;
        calls_.add_call({call_list::kind::fill, operands[k].item_size, 1, repeats(k), 0, 0, nullptr, nullptr},
                        0);
        calls_.add_operand({start(k), 0}, distance(operands[k]));
      }
      calls_.add_call({what, operands[0].item_size, inputs, start(0), count, 1, pass.kernel->run, &pass},
                      distance(operands[0]));
      for (int k = 1; k <= inputs; ++k) {
        if ((pass.fills >> (k - 1) & 1) != 0)
          calls_.add_operand({repeats(k), 0}, 0);
        else
          calls_.add_operand({start(k), static_cast<std::size_t>(operands[k].strides[0])},
                             distance(operands[k]));
      }
    }
  }

  DYN_INLINE void add_block(const step& pass, const operand* operands, const address* at) {
    const auto count = static_cast<std::size_t>(size(pass, 0));
    if (count == 0 && pass.what != action::fold) return;  // an empty row still folds to the identity
    const auto inputs = static_cast<std::uint8_t>(pass.operand_count - 1);
    calls_.make_room(1, inputs);
    calls_.add_call({call_list::kind::block, operands[0].item_size, inputs, call_list::as_pointer(at[0]),
                     count, static_cast<std::size_t>(size(pass, 1)), nullptr, &pass},
                    distance(operands[0]));
    for (int k = 1; k <= inputs; ++k)
      calls_.add_operand({call_list::as_pointer(at[k]), static_cast<std::size_t>(operands[k].strides[1])},
                         distance(operands[k]));
  }

  const loop_schedule& s_;
  address* addresses_;  // of each place's part in this tile
  address scratch_, own_scratch_;
  std::int64_t size_[max_rank + 1];  // of this tile, which is smaller at an edge
  std::int64_t origin_[max_rank]{};
  dim_set moved_ = 0;  // the axes along which it has moved since the last tile
  dim_set away_ = 0;   // the axes along which it is away from the first tile
  std::int64_t part_ = 0;
  std::int64_t gap_ = 0;  // between an epilogue's runs, along `gap_axis_`
  std::uint8_t gap_axis_ = 0;
  bool is_fresh_ = true;  // there is no earlier tile of this size to reuse values from
  call_list calls_;
};

}  // namespace dyn::detail
