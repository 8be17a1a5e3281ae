// The entry points that tensors and ops use: apply an op, assign a handle, read data.
#pragma once

#include <dyn/core/thread_state.hpp>
#include <dyn/plan/target.hpp>
#include <dyn/trace/freezing.hpp>
#include <source_location>

namespace dyn::detail {

/// Records the op in a compiled call, and runs it at once otherwise. `where` is empty for an operator.
tensor_handle dispatch(const op_info& op, span<const operand> operands, attribute_values attributes,
                       std::source_location where);

/// `dispatch`, but the result has no history and no temporary is consumed.
ref<tensor_data> apply_untracked(const op_info& op, span<const operand> operands, attribute_values attributes,
                                 std::source_location where);

/// `apply_untracked`, once the op's device is in this thread's modes, and its operands are there.
ref<tensor_data> apply_placed(const op_info& op, span<const operand> operands, attribute_values attributes,
                              std::source_location where);

/// Runs the op now, whether or not ops are being recorded. Throws unless its operands' elements exist.
ref<tensor_data> run_checked(const op_info& op, span<const operand> operands, attribute_values attributes);

/// Chooses the device for `apply_placed`. It is null in a program that includes no device's header.
DYN_SHARED inline constinit decltype(&apply_placed) device_dispatch = nullptr;

/// Offers the kernel of the statement whose value is `result`.
void offer(const tensor_data* result, const statement& kernel);

/// Changes a handle. If the new value's graph fails, the handle gets its old value back.
void assign(tensor_handle& handle, tensor_handle&& value);
/// `assign` for `+=` and `set`, under which a leaf stays a leaf if gradients are off.
void assign_update(tensor_handle& handle, tensor_handle&& value);
/// Empties the handle of a temporary that an op has used. That may be a variable, given with `std::move`.
void consume(tensor_handle& temporary);

/// Whether a recorded op may yet fail when its graph runs. Such a "late error" would undo the changes to
/// variables made now.
inline bool may_be_undone() {
  return this_thread.recording != nullptr && this_thread.recording->risky_ops != 0;
}
/// Lets a late error give `emptied` back the value that has just been moved out of it.
void keep_for_undo(tensor_handle& emptied, const tensor_handle& old) noexcept;
/// Moves the value out of a variable or a temporary.
inline tensor_handle take_value(tensor_handle& from) noexcept {
  tensor_handle taken = std::move(from);
  if (may_be_undone()) [[unlikely]]
    keep_for_undo(from, taken);
  return taken;
}

/// Why a graph ends, which says whether a `catch` around that line can be meant for an earlier op's error.
struct break_purpose {
  bool is_asked_for = false;          // by `eval` or `graph_break`
  const tensor_data* read = nullptr;  // the tensor whose elements are needed
};

/// In a compiled call, computes all that is recorded, or throws under `fullgraph`.
void break_graph(text reason, std::source_location where, break_purpose purpose = {});

/// Throws any late error now, ahead of a change that it could not undo. This is not a break.
void settle_late_errors();

/// Throws unless the tensor's elements exist.
void require_elements(std::string_view op, const tensor_data& tensor);

/// Makes a computed tensor safe to use on another thread, even after the compiled call has ended.
void share_with_threads(const tensor_data& tensor);

/// Breaks the graph so that `op` can use the tensor's elements, on whichever device they are.
inline const tensor_data& await_elements(std::string_view op, const tensor_data& tensor,
                                         std::source_location where) {
  if (this_thread.recording != nullptr)
    break_graph({op, " needs the elements of a tensor"}, where, {.read = &tensor});
  require_elements(op, tensor);
  return tensor;  // NOLINT(bugprone-return-const-ref-from-parameter): a tensor_data is never a temporary
}

/// Breaks the graph so that `op` can use the tensor's elements, and gives them on the host.
inline ref<tensor_data> read_elements(std::string_view op, const tensor_data& tensor,
                                      std::source_location where) {
  return on_host(await_elements(op, tensor, where));
}

/// Traces a composite's definition on symbolic operands.
graph trace_definition(const op_info& op, span<const dtype> types, operand_shapes shapes,
                       attribute_values attributes);

}  // namespace dyn::detail
