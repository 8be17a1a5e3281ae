// A loop that fits in one tile, as a list of calls that is kept from one run to the next.
#pragma once

#include <dyn/targets/cpu/call_list.hpp>

namespace dyn::detail {

/// On a few elements, walking a schedule costs several times as much as its kernels do.
class direct_loop {
 public:
  /// Memory for `prepare`, kept so that new sizes allocate nothing.
  struct spare_lists {
    list<stream_start> streams;
    list<std::intptr_t> memory;
  };

  /// Returns false if the schedule needs `run_loop`. Otherwise the schedule must not change or move
  /// afterwards.
  bool prepare(const loop_schedule& schedule, spare_lists& spare);

  void run(const loop_schedule& schedule, const stream_start* streams, std::byte* scratch) {
    if (std::exchange(scratch_, scratch) != scratch) [[unlikely]] {
      for (const link& each : to_scratch_) *each.address = scratch + each.bytes;
    }
    for (const link& each : to_streams_) {
      const stream_start& start = streams[each.stream];
      *each.address = call_list::as_pointer(reinterpret_cast<std::intptr_t>(start.data) +
                                            start.offset * each.item_size + each.bytes);
    }
    call_list::run_calls(schedule, calls_, operands_.data());
  }

 private:
  struct link {
    const std::byte** address;  // in a call or an operand
    id stream;
    std::uint32_t item_size;
    std::int64_t bytes;  // from the start of the stream, or of the scratch memory
  };

  list<call_list::call> calls_;
  list<kernel_operand> operands_;
  list<link> to_streams_, to_scratch_;
  const std::byte* scratch_ = nullptr;
};

}  // namespace dyn::detail
