// Turns the schedule of a small loop into its list of kernel calls.
#pragma once

#include <dyn/kernel/copy.hpp>
#include <dyn/kernel/direct_loop.hpp>

namespace dyn::detail {

/// The length of one of the first two dimensions of a step, in a loop of one tile.
inline std::int64_t step_length(const loop_schedule& schedule, const loop_schedule::step& pass,
                                std::size_t d) {
  return d < pass.rank ? schedule.extents[pass.axis[d]] * pass.factor[d] : 1;
}

DYN_CORE bool direct_loop::prepare(const loop_schedule& schedule) {
  using action = loop_schedule::action;
  using region = loop_schedule::region;
  if (!schedule.walk.empty() || !schedule.loads.empty()) return false;
  for (const loop_schedule::step& pass : schedule.steps) {
    if (pass.what == action::map
            ? pass.rank > 1
            : (pass.what != action::copy && pass.what != action::generated) || pass.rank > 2)
      return false;
    if (step_length(schedule, pass, 0) * step_length(schedule, pass, 1) == 0)
      return false;  // it may point nowhere
  }
  schedule_ = &schedule;
  calls_.clear();
  operands_.clear();
  to_streams_.clear();
  to_scratch_.clear();
  scratch_ = nullptr;
  for (const loop_schedule::step& pass : schedule.steps) {
    call next{nullptr, &pass, static_cast<std::size_t>(step_length(schedule, pass, 0)),
              static_cast<std::size_t>(step_length(schedule, pass, 1)), static_cast<id>(operands_.size())};
    if (pass.what == action::map) {
      const std::size_t spare = pass.kernel->lanes - 1;
      if (pass.padded) next.count = (next.count + spare) & ~spare;
      if ((next.count & spare) == 0 && pass.fills == 0) next.run = pass.kernel->run;
    }
    calls_.push_back(next);
    for (const loop_schedule::operand& operand :
         schedule.operands.view(pass.first_operand, pass.operand_count)) {
      const loop_schedule::place& place = schedule.places[operand.place];
      const id index = operands_.push_back(
          {nullptr, static_cast<std::size_t>(operand.strides[pass.what == action::generated ? 1 : 0])});
      if (place.kind == region::tile)
        to_scratch_.push_back({index, none, 0, static_cast<std::int64_t>(place.offset) + operand.offset});
      else if (place.kind == region::stream)
        to_streams_.push_back({index, operand.place, place.item_size, operand.offset});
      else
        return false;
    }
  }
  return true;
}

DYN_CORE void direct_loop::run_other(const call& next) const {
  const loop_schedule::step& pass = *next.pass;
  const loop_schedule::operand* const about = &schedule_->operands[pass.first_operand];
  const span<const kernel_operand> in = operands_.view(next.result + 1, pass.operand_count - 1);
  auto* const out = const_cast<std::byte*>(operands_[next.result].data);
  if (pass.what == loop_schedule::action::copy) {
    return copy_elements({out,
                          in[0].data,
                          {static_cast<std::int64_t>(next.count), static_cast<std::int64_t>(next.rows)},
                          {about[0].strides[0], about[0].strides[1]},
                          {about[1].strides[0], about[1].strides[1]}},
                         about[0].item_size);
  }
  if (pass.fills == 0) return run_ragged(*pass.kernel, in, out, about[0].item_size, next.count);
  run_operand repeating[max_kernel_operands];
  for (std::size_t k = 0; k < in.size(); ++k)
    repeating[k] = {in[k].data, about[k + 1].item_size, in[k].stride == 0};
  run_kernel(*pass.kernel, {repeating, in.size()}, out, about[0].item_size, next.count);
}

}  // namespace dyn::detail
