// Turns the schedule of a small loop into its list of kernel calls.
#pragma once

#include <dyn/kernel/direct_loop.hpp>

namespace dyn::detail {

DYN_COLD bool direct_loop::prepare(const loop_schedule& schedule) {
  using region = loop_schedule::region;
  if (!schedule.walk.empty()) return false;
  for (const loop_schedule::step& pass : schedule.steps) {
    if (pass.what != loop_schedule::action::map || pass.rank > 1) return false;
  }
  calls_.clear();
  operands_.clear();
  item_sizes_.clear();
  to_streams_.clear();
  to_scratch_.clear();
  scratch_ = nullptr;
  for (const loop_schedule::step& pass : schedule.steps) {
    const std::size_t spare = pass.kernel->lanes - 1;
    auto count =
        static_cast<std::size_t>(pass.rank == 0 ? 1 : schedule.extents[pass.axis[0]] * pass.factor[0]);
    if (count == 0) return false;  // its streams may point nowhere
    if (pass.padded) count = (count + spare) & ~spare;
    call next{pass.kernel, count, static_cast<id>(operands_.size()), pass.operand_count - 1,
              (count & spare) != 0 || pass.fills != 0};
    for (id k = 0; k < pass.operand_count; ++k) {
      const loop_schedule::operand& operand = schedule.operands[pass.first_operand + k];
      const loop_schedule::place& place = schedule.places[operand.place];
      const bool repeated = k != 0 && operand.strides[0] == 0;
      const id index = operands_.push_back({nullptr, repeated ? 0 : std::size_t{place.item_size}});
      item_sizes_.push_back(place.item_size);
      if (place.kind == region::tile)
        to_scratch_.push_back({index, none, static_cast<std::int64_t>(place.offset)});
      else if (place.kind == region::stream)
        to_streams_.push_back({index, operand.place, place.item_size});
      else
        return false;
    }
    calls_.push_back(next);
  }
  return true;
}

DYN_CORE void direct_loop::feed(const call& next) const {
  run_operand in[max_kernel_operands];
  for (id k = 0, at = next.result + 1; k < next.inputs; ++k, ++at)
    in[k] = {operands_[at].data, item_sizes_[at], operands_[at].stride == 0};
  run_kernel(*next.kernel, {in, next.inputs}, const_cast<std::byte*>(operands_[next.result].data),
             item_sizes_[next.result], next.count);
}

}  // namespace dyn::detail
