// Lists the kernel calls of one tile, so that the next tiles only have to move their addresses.
//
// Working a call out takes about as long as a cheap kernel does on a tile, mostly because the tile has pushed
// the schedule out of the cache. The list is a few lines of cache.
#pragma once

#include <dyn/targets/cpu/copy.hpp>
#include <dyn/targets/cpu/indexed_load.hpp>
#include <dyn/targets/cpu/operand_buffer.hpp>

namespace dyn::detail {

class call_list {
  using action = loop_schedule::action;

 public:
  enum class kind : std::uint8_t {
    packets,    // a pointwise kernel on whole packets
    ragged,     // a pointwise kernel on any count, even in place
    fill,       // repeats an element for a kernel
    prefetch,   // of `count` bytes at `out`
    generated,  // a generated kernel on `rows` rows, with its frame at `out`
    indexed,    // a generated kernel with shifted loads, or a lone indexed load or scatter
    block,      // any other step, on `rows` rows. Its operands' strides are those between rows
  };
  struct call {
    kind what;
    std::uint8_t item_size;
    std::uint32_t operand_count;
    std::byte* out;
    std::size_t count, rows;
    decltype(loop_kernel::run) run;
    const loop_schedule::step* pass;
  };

  /// A longer list would itself fill the cache. It is run in parts, and not repeated.
  static constexpr std::size_t most_calls = 512;
  static constexpr std::size_t bytes_for(const loop_schedule& s) {
    return s.call_room * (sizeof(call) + sizeof(move)) +
           s.operand_room * (sizeof(kernel_operand) + sizeof(move));
  }

  call_list(const loop_schedule& schedule, void* memory)
      : s_(schedule),
        calls_(static_cast<call*>(memory)),
        operands_(reinterpret_cast<kernel_operand*>(calls_ + schedule.call_room)),
        moves_(reinterpret_cast<move*>(operands_ + schedule.operand_room)) {
    clear();
  }

  /// Runs what is listed, if there is no room for more.
  DYN_INLINE void make_room(std::size_t calls, std::size_t operands) {
    if (static_cast<std::size_t>(next_call_ - calls_) + calls <= s_.call_room &&
        static_cast<std::size_t>(next_operand_ - operands_) + operands <= s_.operand_room)
      return;
    run();
    clear();
    is_whole_ = false;
  }
  /// `distance` is how far the address moves from one tile to the next.
  DYN_INLINE void add_call(const call& made, std::int64_t distance) {
    *next_call_ = made;
    add_move(const_cast<const std::byte**>(&next_call_++->out), distance);
  }
  DYN_INLINE void add_operand(kernel_operand operand, std::int64_t distance) {
    *next_operand_ = operand;
    add_move(&next_operand_++->data, distance);
  }
  span<const call> calls() const { return {calls_, static_cast<std::size_t>(next_call_ - calls_)}; }
  span<const kernel_operand> operands() const {
    return {operands_, static_cast<std::size_t>(next_operand_ - operands_)};
  }

  /// Whether it holds every call that was added since `clear`.
  bool is_whole() const { return is_whole_; }
  void clear() {
    next_call_ = calls_;
    next_operand_ = operands_;
    next_move_ = moves_;
    is_whole_ = true;
  }

  /// Makes each call once. The operands of one follow those of the one before, from `in` on.
  [[gnu::noinline]] static void run_calls(const loop_schedule& schedule, span<const call> calls,
                                          const kernel_operand* in) {
    for (const call *next = calls.data(), *const end = next + calls.size(); next != end;
         in += next++->operand_count) {
      if (next->what == kind::packets)
        next->run(in, next->out, next->count);
      else if (next->what == kind::generated)
        schedule.run_generated(*next->pass, in, next->count, next->rows, next->out);
      else if (next->what == kind::indexed)
        run_indexed({schedule, *next->pass, in, next->out, static_cast<std::int64_t>(next->count),
                     static_cast<std::int64_t>(next->rows)});
      else if (next->what == kind::fill)
        reinterpret_cast<operand_buffer*>(next->out)->fill(in->data, next->item_size);
      else if (next->what == kind::prefetch)
        for (std::size_t i = 0; i < next->count; i += 64) __builtin_prefetch(next->out + i);
      else if (next->what == kind::ragged)
        run_ragged(*next->pass->kernel, {in, next->operand_count}, next->out, next->item_size, next->count);
      else
        run_block(schedule, *next, in);
    }
  }

  /// Makes the calls on this many consecutive tiles.
  [[gnu::noinline]] void run(std::int64_t tiles = 1) {
    for (;;) {
      run_calls(s_, calls(), operands_);
      if (--tiles == 0) return;
      // Integers, since a position stream has no memory.
      for (const move *next = moves_, *const end = next_move_; next != end; ++next)
        *next->address = as_pointer(reinterpret_cast<std::intptr_t>(*next->address) + next->distance);
    }
  }

  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  static std::byte* as_pointer(std::intptr_t at) { return reinterpret_cast<std::byte*>(at); }

 private:
  struct move {
    const std::byte** address;
    std::int64_t distance;
  };

  DYN_INLINE void add_move(const std::byte** address, std::int64_t distance) {
    *next_move_ = {address, distance};
    next_move_ += distance != 0 ? 1 : 0;
  }

  DYN_INLINE static void run_block(const loop_schedule& schedule, const call& block,
                                   const kernel_operand* in) {
    const loop_schedule::step& pass = *block.pass;
    const auto row_stride = static_cast<std::int64_t>(in->stride);
    if (pass.what == action::fold) {
      const kernel_operand& factors = in[block.operand_count - 1];
      return pass.fold_kernel({in->data, row_stride, block.rows, block.count, block.out, pass.divisor,
                               factors.data, static_cast<std::int64_t>(factors.stride), pass.order});
    }
    const std::int64_t* const to = schedule.operands[pass.first_operand].strides;
    const std::int64_t stride = schedule.operands[pass.first_operand + 1].strides[0];
    const auto count = static_cast<std::int64_t>(block.count), rows = static_cast<std::int64_t>(block.rows);
    if (pass.what == action::copy)
      return copy_elements({block.out, in->data, {count, rows}, {to[0], to[1]}, {stride, row_stride}},
                           block.item_size);
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::intptr_t first = reinterpret_cast<std::intptr_t>(in->data) + row * row_stride;
      if (pass.what == action::accumulate)
        pass.fold->accumulate(block.out + row * to[1], to[0], as_pointer(first), block.count);
      else
        count_positions(block.out + row * to[1], first / 8, stride / 8, count);
    }
  }

  static void count_positions(std::byte* out, std::int64_t first, std::int64_t stride, std::int64_t count) {
    using packet = simd::packet<std::int64_t>;
    constexpr auto lanes = static_cast<std::int64_t>(packet::lanes);
    packet positions = first;
    for (std::int64_t lane = 0; lane < lanes; ++lane) positions.v[lane] += lane * stride;
    std::int64_t i = 0;
    for (; i + lanes <= count; i += lanes, positions = positions + lanes * stride)
      positions.store(out + i * 8);
    for (; i < count; ++i) reinterpret_cast<std::int64_t*>(out)[i] = first + i * stride;
  }

  const loop_schedule& s_;
  call *calls_, *next_call_;
  kernel_operand *operands_, *next_operand_;
  move *moves_, *next_move_;
  bool is_whole_;
};

}  // namespace dyn::detail
