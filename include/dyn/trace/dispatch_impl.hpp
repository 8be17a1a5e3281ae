// Sends each op to the tape or to the eager back end.
#pragma once

#include <dyn/trace/call_context_impl.hpp>
#include <dyn/trace/record_impl.hpp>

namespace dyn::detail {

DYN_HOT ref<tensor_data> apply_placed(const op_info& op, span<const operand> operands,
                                      attribute_values attributes, std::source_location where) {
  tape* recording = this_thread.recording;
  return recording == nullptr            ? run_checked(op, operands, attributes)
         : recording->context != nullptr ? recording->context->apply(op, operands, attributes, where)
         : recording->freezer != nullptr
             ? DYN_VIRTUAL(recording->freezer, tape_freezer::apply)(op, operands, attributes, where)
             : recording->record(op, operands, attributes, where);
}

inline ref<tensor_data> apply_anywhere(const op_info& op, span<const operand> operands,
                                       attribute_values attributes, std::source_location where) {
  if (device_dispatch != nullptr) {
    std::uint32_t devices = this_thread.modes & (mode::placement | mode::autocast_by_device);
    for (const operand& in : operands) devices |= in.tensor != nullptr ? in.tensor->device : 0U;
    if (devices != 0) return device_dispatch(op, operands, attributes, where);
  }
  return apply_placed(op, operands, attributes, where);
}

/// Records an op that has a borrowed operand, which the body may go on to change.
DYN_CORE ref<tensor_data> apply_to_borrowed(tape& recording, const op_info& op, span<const operand> operands,
                                            attribute_values attributes, std::source_location where) {
  // A view reads nothing, and must show later changes as its operand does.
  if (op.kind == op_kind::view && recording.context != nullptr && recording.context->allows(op.name) &&
      (this_thread.modes & mode::moves_operands) == 0) {
    if (ref<tensor_data> view = recording.view_at_once(op, operands[0], attributes)) return view;
  }
  if (!recording.takes_snapshots) return apply_anywhere(op, operands, attributes, where);
  if (recording.context != nullptr) recording.context->cut_if_due();
  operand few[max_typed_operands];
  list<operand> many(operands.size() > max_typed_operands ? operands.size() : 0, {});
  operand* const in = many.empty() ? few : many.data();
  const snapshot_store::in_use until_recorded(recording.snapshots);
  for (std::size_t k = 0; k < operands.size(); ++k) {
    in[k] = operands[k];
    if (in[k].tensor != nullptr && in[k].tensor->is_borrowed())
      in[k] = {&recording.snapshots.of(*in[k].tensor), {}, false, in[k].past};
  }
  return apply_anywhere(op, {in, operands.size()}, attributes, where);
}

DYN_HOT ref<tensor_data> apply_untracked(const op_info& op, span<const operand> operands,
                                         attribute_values attributes, std::source_location where) {
  tape* const recording = this_thread.recording;
  const auto is_borrowed = [](const operand& in) { return in.tensor != nullptr && in.tensor->is_borrowed(); };
  return recording != nullptr && (recording->takes_snapshots || op.kind == op_kind::view) &&
                 any_of(operands, is_borrowed)
             ? apply_to_borrowed(*recording, op, operands, attributes, where)
             : apply_anywhere(op, operands, attributes, where);
}

DYN_CORE void consume(tensor_handle& temporary) {
  if (may_be_undone())
    take_value(temporary);
  else
    temporary.clear();
}

DYN_CORE tensor_handle dispatch_any(const op_info& op, span<const operand> operands,
                                    attribute_values attributes, std::source_location where) {
  history* tracked = nullptr;
  for (const operand& in : operands) tracked = tracked != nullptr ? tracked : actual(in.past);
  tensor_handle result;
  if (tracked != nullptr && (this_thread.modes & mode::no_grad) == 0 && is_floating(op.result))
    DYN_VIRTUAL(tracked, history::track)(op, operands, attributes, where, result);
  else
    result.data = apply_untracked(op, operands, attributes, where);
  // A temporary lives to the end of its statement. Were it still held at a break there, it would be stored.
  for (const operand& in : operands) {
    if (in.tensor != nullptr && in.consumed != nullptr) consume(*in.consumed);
  }
  return result;
}

template <std::size_t Count>
[[gnu::noinline]] tensor_handle dispatch_alike(tape& recording, const op_info& op, const operand* operands,
                                               std::source_location where) {
  tensor_data* const result = recording.record_alike<Count>(op, operands);
  if (result == nullptr) return dispatch_any(op, {operands, Count}, {}, where);
  recording.nodes.back().where = recording.context->note_op(where);
#pragma GCC unroll 2
  for (std::size_t k = 0; k < Count; ++k) {
    if (operands[k].tensor == nullptr || operands[k].consumed == nullptr) continue;
    if (recording.risky_ops == 0 || !recording.may_precede_failure(*operands[k].tensor))
      recording.let_go(operands[k].consumed->data);
    else
      consume(*operands[k].consumed);
  }
  return {ref<tensor_data>::adopt(result)};
}

DYN_CORE tensor_handle dispatch(const op_info& op, span<const operand> operands, attribute_values attributes,
                                std::source_location where) {
  tape* const recording = this_thread.recording;
  if (op.infer == nullptr && op.check == nullptr && !op.may_throw && attributes.empty() &&
      recording != nullptr && recording->context != nullptr && recording->context->records_plainly() &&
      (this_thread.modes & (mode::placement | mode::autocast_by_device)) == 0) {
    if (operands.size() == 2) return dispatch_alike<2>(*recording, op, operands.data(), where);
    if (operands.size() == 1) return dispatch_alike<1>(*recording, op, operands.data(), where);
  }
  return dispatch_any(op, operands, attributes, where);
}

DYN_CORE void offer(const tensor_data* result, const statement& kernel) {
  tape* recording = this_thread.recording;
  if (recording == nullptr || result == nullptr ||
      result->pending.load(std::memory_order_acquire) != recording)
    return;
  // The first offer comes from the statement itself. A later one may come from a variable whose type lies.
  const statement*& known = recording->nodes[result->node].offer;
  if (known == nullptr) known = &kernel;
}

DYN_CORE void break_graph(text reason, std::source_location where, break_purpose purpose) {
  tape* recording = this_thread.recording;
  if (recording == nullptr) return;
  if (recording->freezer != nullptr)
    DYN_VIRTUAL(recording->freezer, tape_freezer::refuse_break)(reason, where);
  if (recording->context == nullptr)
    fail<error>({"the definition of a composite op cannot break the graph: ", join(reason),
                 "; use where, or make it an external op"});
  recording->context->break_graph(reason, where, purpose);
}

DYN_CORE void settle_late_errors() {
  if (may_be_undone() && this_thread.recording->context != nullptr) this_thread.recording->context->cut();
}

DYN_CORE void share_with_threads(const tensor_data& tensor) {
  require_elements("eval", tensor);
  if (tensor.is_lent() && this_thread.recording != nullptr)
    this_thread.recording->context->end_loan(*tensor.buffer);
}

DYN_CORE void require_elements(std::string_view op, const tensor_data& tensor) {
  if (tape* owner = tensor.pending.load(std::memory_order_acquire);
      owner != nullptr && owner == this_thread.paused) {
    if (owner->freezer != nullptr)
      DYN_VIRTUAL(owner->freezer, tape_freezer::refuse_break)({op, " needs the elements of a tensor"}, {});
    owner->context->cut();
  }
  if (tensor.pending.load(std::memory_order_acquire) != nullptr) {
    fail<error>({op,
                 ": the tensor is not computed yet: it belongs to a compiled call on another thread, or to "
                 "the graph that is running this code, or to a library with its own copy of dyn; call "
                 "dyn::eval on it first"});
  }
  if (tensor.is_lost()) {
    if (tensor.buffer && tensor.buffer->owner != nullptr) tensor.buffer->owner->refuse_use(op);
    fail<error>({op,
                 ": the tensor was never computed, because the compiled call that made it failed; assign it "
                 "a new value"});
  }
}

}  // namespace dyn::detail
