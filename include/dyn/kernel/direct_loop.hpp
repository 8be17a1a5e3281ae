// A pointwise loop that fits in one tile, as a list of kernel calls whose operands are worked out already.
#pragma once

#include <dyn/kernel/loop.hpp>

namespace dyn::detail {

/// On a few elements, walking a schedule costs several times as much as its kernels do.
class direct_loop {
 public:
  /// Returns false if the schedule needs `run_loop`. Otherwise the schedule must stay as it is, and where it
  /// is.
  bool prepare(const loop_schedule& schedule);

  void run(const stream_start* streams, std::byte* scratch) {
    kernel_operand* const operands = operands_.data();
    if (std::exchange(scratch_, scratch) != scratch) [[unlikely]] {
      for (const link& each : to_scratch_) operands[each.operand].data = scratch + each.bytes;
    }
    for (const link& each : to_streams_)
      operands[each.operand].data =
          streams[each.stream].data + streams[each.stream].offset * each.item_size + each.bytes;
    for (const call& next : calls_) {
      const kernel_operand* const own = operands + next.result;
      if (next.run != nullptr)
        next.run(own + 1, const_cast<std::byte*>(own->data), next.count);
      else if (const loop_schedule::step& pass = *next.pass; pass.generated != nullptr)
        pass.generated(own + 1, &schedule_->element_strides[pass.first_element_stride], next.count, next.rows,
                       const_cast<std::byte*>(own->data));
      else
        run_other(next);
    }
  }

 private:
  struct call {
    decltype(loop_kernel::run) run;  // null unless the kernel can take the operands as they are
    const loop_schedule::step* pass;
    std::size_t count, rows;
    id result;  // among the operands; the inputs follow it
  };
  struct link {
    id operand, stream;
    std::int64_t item_size;
    std::int64_t bytes;  // from the start of the stream, or of the scratch memory
  };

  void run_other(const call& next) const;

  const loop_schedule* schedule_ = nullptr;
  list<call> calls_;
  list<kernel_operand> operands_;
  list<link> to_streams_, to_scratch_;
  const std::byte* scratch_ = nullptr;
};

}  // namespace dyn::detail
