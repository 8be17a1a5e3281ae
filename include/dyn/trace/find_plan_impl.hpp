// Finds the plan for a sealed tape: among those that this context has run, or else from its function.
#pragma once

#include <dyn/trace/call_context.hpp>

namespace dyn::detail {

DYN_HOT void call_context::count_use(known_plan& known) {
  if (std::exchange(known.last_call, call_number_) == call_number_) return;
  ++usage_.plans;
  usage_.nodes += known.trace->size;
}

DYN_HOT bool call_context::can_run(known_plan& known) {
  compiled_trace& trace = *known.trace;
  if (trace.evicted.load(std::memory_order_relaxed) || !trace.accepts(tape_, values_)) return false;
  if (!trace.used.load(std::memory_order_relaxed)) trace.used.store(true, std::memory_order_relaxed);
  ++hits_;
  count_use(known);
  return true;
}

DYN_HOT call_context::known_plan* call_context::find_plan(const frame& call) {
  std::uint16_t& expected = expected_[segment_ % std::size(expected_)];
  if (expected < plans_.size() && can_run(plans_[expected])) return &plans_[last_found_ = expected];
  known_plan* const found = search_plans(call);
  if (found == nullptr) return nullptr;
  last_found_ = static_cast<std::size_t>(found - plans_.data());
  expected = static_cast<std::uint16_t>(last_found_);
  return found;
}

DYN_CORE call_context::known_plan* call_context::search_plans(const frame& call) {
  // Two sums make each word count by its place, without a chain of multiplications.
  std::uint64_t sum = 0;
  std::uint64_t weighted = 0;
  for (const std::uint64_t word : tape_.key) weighted += sum += word;
  const std::uint64_t hash = mix(sum, weighted << 7);
  // A call of many graphs meets them in the order in which they were planned.
  for (std::size_t tried = 0, at = last_found_; tried < plans_.size(); ++tried, ++at) {
    if (at >= plans_.size()) at = 0;
    if (plans_[at].hash == hash && can_run(plans_[at])) return &plans_[at];
  }
  return fetch_plan(call, hash);
}

DYN_COLD call_context::known_plan* call_context::fetch_plan(const frame& call, std::uint64_t hash) {
  // One more plan would evict another of this call's, and the next call would make both again.
  if (usage_.nodes + size_in_budget(tape_.nodes.size()) > budget::most_nodes) return nullptr;
  list<compiled_trace*> in_use;
  for (const known_plan& known : plans_) {
    if (known.last_call == call_number_) in_use.push_back(known.trace.get());
  }
  std::shared_ptr<compiled_trace> trace = planner_->plan_for(
      {tape_, hash, segment_, arguments_, call, values_, std::exchange(hits_, 0), usage_, in_use});
  if (!trace) return nullptr;
  std::size_t kept = 0;
  for (known_plan& known : plans_) {
    if (known.trace->evicted) continue;
    if (&known != &plans_[kept]) std::swap(plans_[kept], known);
    ++kept;
  }
  plans_.resize(kept);
  known_plan& added = plans_.push_back({hash, std::move(trace), nullptr});
  count_use(added);
  return &added;
}

}  // namespace dyn::detail
