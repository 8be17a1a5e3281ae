// Records a call's ops, and runs them at each break.
#pragma once

#include <algorithm>
#include <dyn/trace/call_context.hpp>

namespace dyn::detail {

DYN_CORE void call_context::begin(call_observer* observer) {
  observer_ = observer;
  last_where_ = function_.where;
  cut_place_ = 0;
  has_disallowed_ops_ = false;
  arguments_.clear();
}

DYN_CORE void call_context::enter(active_function& function) {
  function.outer = std::exchange(active_, &function);
  has_disallowed_ops_ = has_disallowed_ops_ || !function.state->settings.disallow.empty() ||
                        !function.state->disallowed_by_trait.empty();
}

DYN_CORE void call_context::leave(const active_function& function) { active_ = function.outer; }

DYN_CORE void call_context::name_argument(std::size_t position, const tensor_data* tensor) {
  while (arguments_.size() <= position) arguments_.push_back(nullptr);
  arguments_[position] = tensor;
}

DYN_CORE bool call_context::is_disallowed(std::string_view op) const {
  for (const active_function* function = active_; function != nullptr; function = function->outer) {
    if (function->state->settings.disallow.contains(op) || function->state->disallowed_by_trait.contains(op))
      return true;
  }
  return false;
}

[[gnu::noinline]] DYN_CORE ref<tensor_data> run_checked(const op_info& op, std::span<const operand> operands,
                                                        attribute_values attributes) {
  for (const operand& in : operands) {
    if (in.tensor != nullptr) require_elements(op.name, *in.tensor);
  }
  return run_eager(op, operands, attributes);
}

DYN_CORE ref<tensor_data> call_context::apply(const op_info& op, std::span<const operand> operands,
                                              attribute_values attributes, std::source_location where) {
  if (where.line() != 0) last_where_ = where;
  if (has_disallowed_ops_ && is_disallowed(op.name)) [[unlikely]] {
    break_graph({op.name, " is disallowed in graphs"}, where);
    return run_checked(op, operands, attributes);
  }
  if (tape_.nodes.size() >= budget::trace_length) [[unlikely]]
    cut_if_due();
  return tape_.record(op, operands, attributes, last_where_);
}

DYN_COLD void call_context::cut_if_due() {
  const std::uint64_t place = tape_.recent_ops();
  if (cut_place_ != 0 && cut_place_ != place && tape_.nodes.size() < 2 * budget::trace_length) return;
  cut_place_ = place;
  flush();
}

DYN_CORE void call_context::break_graph(text reason, std::source_location where) {
  if (where.line() == 0) where = last_where_;
  for (const active_function* function = active_; function != nullptr; function = function->outer) {
    if (function->state->settings.fullgraph && observer_ == nullptr) {
      fail<graph_break_error>({"graph break at ", where.file_name(), ":", where.line(), ": ", join(reason),
                               "; move this out of the compiled function, or compile without fullgraph"});
    }
  }
  for (const active_function* function = active_; function != nullptr; function = function->outer) {
    bool counted = false;  // a recursive function is active several times
    for (const active_function* inner = active_; inner != function && !counted; inner = inner->outer)
      counted = inner->state == function->state;
    if (!counted) function->state->graph_breaks.fetch_add(1, std::memory_order_relaxed);
  }
  flush();
  if (observer_ != nullptr) observer_->on_break(join(reason), where);
}

DYN_CORE void call_context::flush(std::span<delivery> deliveries, bool is_last) {
  if (tape_.nodes.empty()) return;
  const not_recording at_once;
  const std::uint64_t launches = this_thread.launches;
  try {
    tape_.seal();
    if (is_last) results_.make_room(tape_.outputs.size());
    if (!tape_.outputs.empty() || tape_.can_fail) run_tape(deliveries);
  } catch (...) {
    recover();
    tape_.clear();
    throw;
  }
  if (observer_ != nullptr) observer_->on_kernels(this_thread.launches - launches);
  for (const tape::promise& alias : tape_.aliases)
    adopt_elements(*alias.result, *tape_.nodes[alias.result->node].result);
  // Results that will be delivered can be reused, and those that read an argument must be copied.
  for (const id output : tape_.outputs) {
    tensor_data* result = tape_.nodes[output].result;
    if (is_last && (!deliveries.empty() || result->is_lent()))
      results_.push_within_room(ref<tensor_data>::share(result).release());
  }
  tape_.clear();
}

DYN_CORE void call_context::run_tape(std::span<delivery> deliveries) {
  outputs_.clear();
  for (const id output : tape_.outputs) outputs_.push_back({tape_.nodes[output].result});
  const bool may_write_targets = !deliveries.empty() && tape_.aliases.empty() && loans_are_private() &&
                                 std::none_of(deliveries.begin(), deliveries.end(),
                                              [](const delivery& item) { return item.result->is_foreign(); });
  for (std::size_t k = 0; k < deliveries.size(); ++k) {
    for (frame_output& output : outputs_) {
      if (output.result != deliveries[k].result.get() || holders(*output.result) != 2) continue;
      output.target = may_write_targets ? &deliveries[k].target : nullptr;
      output.spare = &spares_[k];
    }
  }
  frame call{tape_.inputs, tape_.scalars, tape_.sources, outputs_, {}, &memory_};
  known_plan* known = find_plan(call);
  call.value_of = {values_.data()};
  if (known != nullptr) {
    if (observer_ != nullptr) observer_->on_graph(known->trace->guarded, known->trace->code.get());
    return known->trace->code->run(call, known->state);
  }
  const graph g = tape_.to_graph(arguments_);
  if (observer_ != nullptr) observer_->on_graph(g, nullptr);
  std::unique_ptr<plan_state> no_state;
  make_eager_plan(g)->run(call, no_state);
}

DYN_CORE call_context::known_plan* call_context::find_plan(const frame& call) {
  std::uint64_t hash = 0;
  for (const std::uint64_t word : tape_.key) hash = (hash + word) * 0x9e3779b97f4a7c15ULL;
  for (known_plan& known : plans_) {
    if (known.hash != hash) continue;
    compiled_trace& trace = *known.trace;
    if (trace.evicted.load(std::memory_order_relaxed) || !trace.accepts(tape_, values_)) continue;
    if (!trace.used.load(std::memory_order_relaxed)) trace.used.store(true, std::memory_order_relaxed);
    ++hits_;
    return &known;
  }
  std::shared_ptr<compiled_trace> trace =
      function_.plan_for({tape_, hash, arguments_, call, values_, std::exchange(hits_, 0)});
  if (!trace) return nullptr;
  std::erase_if(plans_, [](const known_plan& known) { return known.trace->evicted.load(); });
  return &plans_.emplace_back(known_plan{hash, std::move(trace), nullptr});
}

/// After a graph has failed, runs its ops one by one for as long as they succeed, as the plain function did.
/// A variable that was assigned a later value gets its old one back.
DYN_COLD void call_context::recover() {
  const auto old_value = [&](const tensor_data* tensor) {
    for (const tape::promise& alias : tape_.aliases) {
      if (alias.result == tensor) return alias.replaces;
    }
    return tape_.nodes[tensor->node].replaces;
  };
  const auto for_each_promise = [&](auto visit) {
    for (const tape::node& op : tape_.nodes) visit(*op.result);
    for (const tape::promise& alias : tape_.aliases) visit(*alias.result);
  };
  for_each_promise([](tensor_data& result) {
    result.buffer = {};
    result.lost = true;
  });
  try {
    const graph g = tape_.to_graph({});
    const frame call{tape_.inputs, tape_.scalars, tape_.sources, {}, {}, nullptr};
    const auto first = static_cast<id>(g.inputs().size());
    interpreter ops(g, call);
    for_each_promise([&](const tensor_data& result) {
      if (holders(result) > 1) ops.keep(first + result.node);
    });
    for (const tape::node& op : tape_.nodes) {
      if (tape_.can_fail && op.replaces != nullptr && op.replaces->pending == &tape_)
        ops.keep(first + op.replaces->node);
    }
    for (const tape::promise& alias : tape_.aliases) {
      if (alias.replaces->pending == &tape_) ops.keep(first + alias.replaces->node);
    }
    try {
      ops.run();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the caller rethrows the graph's own error
    }
    for_each_promise([&](tensor_data& result) {
      if (!ops.value(first + result.node)) return;
      adopt_elements(result, *ops.value(first + result.node));
      result.lost = false;
    });
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): then nothing was computed
  }
  // Values are restored from the last to the first, so that none is read after it has itself been restored.
  const auto restore = [&](tensor_data& result) {
    if (!result.lost || holders(result) == 1) return;
    const tensor_data* old = old_value(&result);
    while (old != nullptr && old->pending == &tape_ && old->lost) old = old_value(old);
    if (old == nullptr) return;
    result.view = old->view;
    result.buffer = old->buffer;
    result.lost = old->lost;
  };
  for (std::size_t k = tape_.aliases.size(); k-- > 0;) restore(*tape_.aliases[k].result);
  for (std::size_t n = tape_.nodes.size(); n-- > 0;) restore(*tape_.nodes[n].result);
}

}  // namespace dyn::detail
