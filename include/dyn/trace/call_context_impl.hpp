// Records a call's ops, and runs them at each break.
#pragma once

#include <algorithm>
#include <dyn/core/parallel.hpp>
#include <dyn/plan/listener.hpp>
#include <dyn/trace/call_context.hpp>
#include <dyn/trace/op_rules.hpp>

namespace dyn::detail {

DYN_HOT void call_context::begin(call_observer* observer, bool is_backward) {
  observer_ = observer;
  is_backward_ = is_backward;
  last_where_ = function_.where;
  cut_place_ = 0;
  segment_ = is_backward ? ~std::size_t{0} / 2 : 0;  // a backward graph is no variant of a forward one
  thread_limit_ = 0;
  has_disallowed_ops_ = false;
  arguments_.clear();
  has_body_thrown_ = false;
  if (late_error_) late_error_ = nullptr;
  ++call_number_;
  usage_ = {};
  tape_.runs_user_code = function_.runs_user_code;
  const lending policy = function_.loans.load(std::memory_order_relaxed);
  tape_.takes_snapshots = is_watching_ = function_.runs_user_code && policy != lending::in_place;
  if (tape_.takes_snapshots) tape_.snapshots.begin_call(policy == lending::copied);
}

DYN_HOT void call_context::enter(active_function& function) {
  function.outer = active_;
  if (active_ == nullptr || active_->state != function.state)
    active_ = &function;  // deep recursion adds no links
  has_disallowed_ops_ = has_disallowed_ops_ || !function.state->settings.disallow.empty() ||
                        !function.state->disallowed_by_trait.empty();
}

DYN_HOT void call_context::leave(const active_function& function) { active_ = function.outer; }

DYN_HOT void call_context::name_argument(std::size_t position, const tensor_data* tensor) {
  while (arguments_.size() <= position) arguments_.push_back(nullptr);
  arguments_[position] = tensor;
}

DYN_CORE bool call_context::is_disallowed(std::string_view op) const {
  const std::optional<bool> allowed = run_time_rules.find(op);
  for (const active_function* function = active_; function != nullptr; function = function->outer) {
    const function_state& state = *function->state;
    if (state.settings.disallow.contains(op) || (!allowed && state.disallowed_by_trait.contains(op)))
      return true;
  }
  return !allowed.value_or(true);
}

DYN_CORE ref<tensor_data> call_context::apply(const op_info& op, span<const operand> operands,
                                              attribute_values attributes, std::source_location where) {
  if (!allows(op.name)) {
    if (where.line() != 0) last_where_ = where;
    break_graph({op.name, " is disallowed in graphs"}, where);
    return run_checked(op, operands, attributes);
  }
  if (tape_.nodes.size() >= tape_.next_look) cut_if_due();
  where = note_op(where);
  ref<tensor_data> result;
  try {
    result = tape_.record(op, operands, attributes, where);
  } catch (const shape_error&) {
    throw;  // no graph can hold it
  } catch (const error&) {
    // An op that fails on its own line never joins the tape, so it is written after the ops that did.
    const failed_op failed{op, operands, attributes};
    if (op.check != nullptr && !function_.record_folder.empty())
      record_failure(function_.record_folder, tape_, &failed, function_.settings);
    throw;
  }
  if (op.runs_on_its_line && tape_.runs_user_code) cut();
  return result;
}

DYN_CORE void call_context::cut(const tensor_data* read) {
  has_failed_check_ = false;
  read_node_ = read != nullptr && read->pending == &tape_ ? read->node : none;
  try {
    flush();
  } catch (const error&) {
    if (has_failed_check_ && !late_error_) late_error_ = std::current_exception();
    if (late_error_) tape_.next_look = 0;  // so that the next op meets it
    throw;
  }
}

DYN_CORE void call_context::cut_if_due() {
  // The plain function would have thrown before this op. A destructor that runs on the way out must not
  // throw, though.
  if (late_error_ && std::uncaught_exceptions() == 0) std::rethrow_exception(late_error_);
  if (tape_.snapshots.holds_too_much() ||
      (tape_.next_look == 0 && tape_.measure_waste() >= budget::wasted_bytes))
    return cut();
  if (tape_.nodes.size() < budget::trace_length) return;
  const std::uint64_t place = tape_.recent_ops();
  if (cut_place_ != 0 && cut_place_ != place && tape_.nodes.size() < 2 * budget::trace_length) return;
  cut_place_ = place;
  cut();
}

DYN_CORE void call_context::break_graph(text reason, std::source_location where, break_purpose purpose) {
  if (where.line() == 0) where = last_where_;
  for (const active_function* function = active_; function != nullptr; function = function->outer) {
    // A later backward pass borrows its function's plans, but also runs code that was never in that function.
    const bool is_later_backward = is_backward_ && function->outer == nullptr;
    if (function->state->settings.fullgraph && observer_ == nullptr && !is_later_backward) {
      fail<graph_break_error>({"graph break at ", where.file_name(), ":", where.line(), ": ", join(reason),
                               "; move this out of the compiled function, or compile without fullgraph"});
    }
  }
  for (const active_function* function = active_; function != nullptr; function = function->outer) {
    bool counted = false;  // a recursive function is active several times
    for (const active_function* inner = active_; inner != function && !counted; inner = inner->outer)
      counted = inner->state == function->state;
    if (!counted) function->state->record.graph_breaks.fetch_add(1, std::memory_order_relaxed);
  }
  if (function_.logs(log_topic::graph_breaks)) write_log("graph_breaks", where, reason);
  if (purpose.is_asked_for)
    flush();
  else
    cut(purpose.read);
  if (observer_ != nullptr) observer_->on_break(join(reason), where);
}

DYN_CORE void call_context::flush(span<delivery> deliveries, bool is_last) {
  if (tape_.nodes.empty()) {
    // What comes next may read an argument that the body has changed, and will put back.
    if (!is_last && tape_.snapshots.is_active()) tape_.snapshots.compare_arguments_if_due();
    return;
  }
  const not_recording at_once;
  const scoped_value<tape*> running(this_thread.paused, nullptr);
  // Each op was recorded with its own modes and thread limit, whatever is in force now.
  const scoped_value<std::uint32_t> plain(this_thread.modes, 0);
  const scoped_value limit(thread_limit, std::exchange(thread_limit_, 0));
  const std::uint64_t launches = this_thread.launches;
  struct tell_profiler {
    const tape& recorded;
    ~tell_profiler() {
      if (this_thread.listener != nullptr)
        DYN_VIRTUAL(this_thread.listener, kernel_listener::after_graph)(recorded);
    }
  } const at_end{tape_};
  try {
    if (!is_last && tape_.snapshots.is_active()) tape_.snapshots.end_graph();
    if (!moved.empty()) forget_moved_borrowed();
    tape_.drop_unused();
    if (tape_.companion != nullptr) DYN_VIRTUAL(tape_.companion, tape_companion::before_graph)();
    tape_.seal();
    if (is_last) results_.make_room(tape_.outputs.size());
    if (!tape_.outputs.empty() || tape_.can_fail) run_tape(deliveries);
  } catch (...) {
    give_up();
  }
  if (!deliveries.empty()) retire_old_values();
  if (observer_ != nullptr) observer_->on_kernels(this_thread.launches - launches);
  for (const tape::alias& change : tape_.aliases) {
    if (change.result->pending == &tape_)
      adopt_elements(*change.result, *tape_.nodes[change.result->node].result);
  }
  // Results that will be delivered can be reused, and those that read an argument must be copied.
  for (const id output : tape_.outputs) {
    tensor_data* result = tape_.nodes[output].result;
    if (is_last && (!deliveries.empty() || result->is_lent()))
      results_.push_within_room(ref<tensor_data>::share(result).release());
  }
  struct clear_tape {
    tape& done;
    ~clear_tape() { done.clear(); }
  } const at_last{tape_};
  if (tape_.companion != nullptr) DYN_VIRTUAL(tape_.companion, tape_companion::after_graph)();
}

DYN_HOT void call_context::run_tape(span<delivery> deliveries) {
  outputs_.clear();
  for (const id output : tape_.outputs) outputs_.push_back({tape_.nodes[output].result});
  if (!deliveries.empty()) set_output_targets(deliveries);
  frame call{tape_.inputs, tape_.scalars, tape_.sources, outputs_, {}, &memory_};
  known_plan* known = find_plan(call);
  ++segment_;
  call.value_of = {values_.data()};
  if (known == nullptr) {
    owned<plan_state> no_state;
    ++planner_->record.eager_graphs;
    run_observed(tape_.to_graph(arguments_), nullptr, call, no_state);
  } else if (observer_ != nullptr || this_thread.listener != nullptr) {
    run_observed(known->trace->guarded, known->trace->code.get(), call, known->state);
  } else {
    known->trace->code->run(call, known->state);
  }
}

/// Runs a graph for `explain` or a profiler to see, or op by op if it has no plan.
DYN_COLD void call_context::run_observed(const graph& g, const plan* code, frame& call,
                                         owned<plan_state>& state) {
  if (observer_ != nullptr) observer_->on_graph(g, code);
  const owned<plan> eager = code == nullptr ? make_eager_plan(g) : nullptr;
  if (code == nullptr) code = eager.get();
  kernel_listener* const listener = this_thread.listener;
  if (listener != nullptr) DYN_VIRTUAL(listener, kernel_listener::before_graph)(tape_);
  if (listener == nullptr || code->reports_kernels()) return code->run(call, state);

  const std::string name = join({"graph of ", g.nodes().size(), " ops on \"",
                                 eager ? "eager" : function_.settings.backend.name().c_str(), "\""});
  kernel_run run{now(), 0, 0, &g, {}, name};
  {
    const scoped_value<kernel_listener*> as_one(this_thread.listener, nullptr);
    code->run(call, state);
  }
  run.finish = now();
  for (const tensor_data* input : call.inputs) run.bytes += bytes_of(*input);
  for (const frame_output& output : call.outputs) run.bytes += bytes_of(*output.result);
  DYN_VIRTUAL(listener, kernel_listener::on_kernel)(run);
}

DYN_CORE void call_context::give_back_unneeded() {
  memory_.give_back_if_unneeded();
  tape_.snapshots.give_back_unneeded();
  give_back_if_unneeded({spares_.data(), spares_.size()});
  give_back_if_unneeded({retired_.data(), retired_.size()});
  for (const known_plan& known : plans_) {
    if (known.state) DYN_VIRTUAL(known.state, plan_state::give_back_unneeded)();
  }
}

}  // namespace dyn::detail
