// Plans the memory of a tile whose steps are known: what is prefetched, the list of calls, and the buffers.
#pragma once

#include <algorithm>
#include <bit>
#include <dyn/targets/cpu/call_list.hpp>
#include <dyn/targets/cpu/tiler.hpp>

namespace dyn::detail {

class tile_memory {
  using action = loop_schedule::action;
  using region = loop_schedule::region;
  using place = loop_schedule::place;
  using step = loop_schedule::step;

 public:
  tile_memory(const tiler& tiles, loop_schedule& schedule) : tiles_(tiles), s_(schedule) {}

  void plan() {
    choose_prefetches();
    size_call_list();
    place_buffers();
  }

 private:
  place& at(id index) { return s_.places[index]; }

  /// Each step reads only some streams, so without prefetches the others would not load meanwhile. The
  /// prefetches are spread over the steps, and dropped if there are too many: a core can wait for only so
  /// many lines at once.
  [[gnu::cold]] void choose_prefetches() {
    s_.prefetches.clear();
    if (!tiles_.waits_for_memory() || s_.walk.empty()) return;
    // One pass over the whole tile reads all the streams at once.
    const auto covers_tile = [&](const step& pass) {
      return pass.depends == tiles_.all_axes() && pass.what != action::accumulate &&
             pass.order != row_order::from_partials;
    };
    if (std::count_if(s_.steps.begin(), s_.steps.end(), covers_tile) < 2) return;
    std::int64_t total = 0;
    for (id k = 0; k < s_.stream_count; ++k) {
      const std::int64_t bytes = at(k).strides[s_.walk[0]] * s_.tile[s_.walk[0]];
      std::int64_t touched = at(k).item_size;
      for (std::size_t a = 0; a < s_.tile.size(); ++a) touched *= at(k).strides[a] != 0 ? s_.tile[a] : 1;
      if (at(k).kind != region::stream || bytes != touched) continue;
      s_.prefetches.push_back({k, 0, bytes});
      total += bytes;
    }
    if (total > tiling::prefetched_bytes * static_cast<std::int64_t>(s_.steps.size())) s_.prefetches.clear();
    for (std::size_t k = 0; k < s_.prefetches.size(); ++k)
      s_.prefetches[k].step = static_cast<id>(k * s_.steps.size() / s_.prefetches.size());
  }

  /// Makes the list of calls long enough for a whole tile, within a limit, and always for one call. Each row
  /// of a kernel takes one call, and one more for each repeated operand.
  [[gnu::cold]] void size_call_list() {
    std::size_t calls = s_.prefetches.size(), operands = 0, widest = 0;
    for (const step& pass : s_.steps) {
      const bool is_map = pass.what == action::map;
      std::size_t blocks = 1;
      for (std::size_t d = is_map ? 1 : 2; d < pass.rank; ++d)
        blocks = std::min(blocks * static_cast<std::size_t>(s_.tile[pass.axis[d]] * pass.factor[d]),
                          call_list::most_calls);
      const auto fills = static_cast<std::size_t>(std::popcount(pass.fills));
      calls += blocks * (fills + 1);
      widest = std::max(widest, fills + pass.operand_count);
      operands += blocks * (fills + pass.operand_count);
    }
    s_.call_room = std::min(calls, call_list::most_calls);
    s_.operand_room = std::max(widest, std::min(operands, 3 * call_list::most_calls));
    s_.fits_list = calls < call_list::most_calls && operands <= s_.operand_room;
  }

  /// Lets a kernel's result take the buffer of an operand that it is the last to read, so that less of the
  /// cache is used.
  [[gnu::cold]] bool replaces_operand(id index, place& result) {
    const step& pass = s_.steps[index];
    if (pass.what != action::map || result.last_step == none) return false;
    for (id k = 1; k < pass.operand_count; ++k) {
      place& dying = at(s_.operands[pass.first_operand + k].place);
      if (dying.kind != region::tile || dying.last_step != index || dying.axes != result.axes ||
          dying.bytes != result.bytes || dying.item_size != result.item_size)
        continue;
      dying.last_step = none;
      result.offset = dying.offset;
      return true;
    }
    return false;
  }

  /// Reuses a buffer after its last reader. The result of a step that some tiles skip must outlast the tile,
  /// so it shares no buffer.
  [[gnu::cold]] void place_buffers() {
    constexpr std::size_t search_depth = 32;
    list<id>& spare = s_.work;
    spare.clear();
    std::uint32_t fills = 0;
    for (const step& pass : s_.steps) fills |= pass.fills;
    s_.repeats_offset =
        round_up(s_.places.size() * sizeof(std::intptr_t) + call_list::bytes_for(s_), buffer_alignment);
    s_.tile_bytes = s_.repeats_offset + std::bit_width(fills) * sizeof(operand_buffer);
    for (id index = 0; index < s_.steps.size(); ++index) {
      const step& pass = s_.steps[index];
      for (const loop_schedule::operand& operand : s_.operands.view(pass.first_operand, pass.operand_count)) {
        place& result = at(operand.place);
        if (result.kind != region::tile || result.offset != 0) continue;
        if ((tiles_.cut() & ~pass.depends) != 0) result.last_step = none;
        if (replaces_operand(index, result)) continue;
        std::size_t found = result.last_step == none ? 0 : spare.size();
        const std::size_t stop = found - std::min(found, search_depth);
        while (found > stop && at(spare[found - 1]).bytes != result.bytes) --found;
        if (found > stop) {
          result.offset = at(spare[found - 1]).offset;
          spare[found - 1] = spare.back();
          spare.pop_back();
        } else {
          result.offset = std::exchange(s_.tile_bytes, s_.tile_bytes + result.bytes);
        }
      }
      for (id k = 0; k < pass.operand_count; ++k) {
        const id operand = s_.operands[pass.first_operand + k].place;
        if (at(operand).kind != region::tile || at(operand).last_step != index) continue;
        at(operand).last_step = none;
        spare.push_back(operand);
      }
    }
  }

  const tiler& tiles_;
  loop_schedule& s_;
};

}  // namespace dyn::detail
