// Gives the variables of a failed graph the values that the plain function would have left in them.
#pragma once

#include <dyn/backend/interpreter.hpp>
#include <dyn/trace/call_context.hpp>
#include <dyn/trace/opaque.hpp>

namespace dyn::detail {

/// Runs the ops one by one for as long as they succeed, as the plain function did. A variable that was
/// assigned after that gets its old value back.
DYN_COLD void call_context::recover() {
  const std::size_t count = tape_.nodes.size() + tape_.aliases.size();
  // Each comes after any that it replaces.
  const auto promise = [&](std::size_t k) -> const tape::promise& {
    return k < tape_.nodes.size() ? tape_.nodes[k] : tape_.aliases[k - tape_.nodes.size()];
  };
  for (std::size_t k = 0; k < count; ++k) {
    promise(k).result->buffer = {};
    promise(k).result->lost = true;
  }
  try {
    const scoped_value<kernel_listener*> unseen(this_thread.listener, nullptr);
    const graph g = tape_.to_graph({});
    const frame call{tape_.inputs, tape_.scalars, tape_.sources, {}, {}, nullptr};
    const auto first = static_cast<id>(g.inputs().size());
    interpreter ops(g, call);
    for (std::size_t k = 0; k < count; ++k) {
      const tensor_data* old = promise(k).replaces;
      if (holders(*promise(k).result) > 1) ops.keep(first + promise(k).result->node);
      if (old == nullptr || old->pending != &tape_) continue;
      // Any op can run out of memory, and its variable then needs the value that it had before.
      if (tape_.can_fail)
        ops.keep(first + old->node);
      else
        ops.keep_until(first + old->node, first + promise(k).result->node);
    }
    try {
      ops.run();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the caller rethrows the graph's own error
    }
    for (std::size_t k = 0; k < count; ++k) {
      tensor_data& result = *promise(k).result;
      if (result.node >= ops.progress() || promise(k).ops_before > ops.progress()) continue;
      // A value that was freed has no elements, but it was computed, so nothing older may stand in for it.
      if (ops.value(first + result.node)) adopt_elements(result, *ops.value(first + result.node));
      result.lost = false;
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): then nothing was computed
  }
  if (tape_.companion != nullptr) DYN_VIRTUAL(tape_.companion, tape_companion::undo_lost)();
  for (std::size_t k = 0; k < count; ++k) {
    if (promise(k).result->lost && promise(k).replaces != nullptr) promise(k).restore();
  }
}

/// Called while the graph's exception is being handled.
DYN_COLD void call_context::give_up() {
  if (!function_.record_folder.empty())
    record_failure(function_.record_folder, tape_, nullptr, function_.settings);
  recover();
  // What the user's own callable threw comes out as it is, even through a back end that wrapped it.
  std::exception_ptr failure = std::current_exception();
  for (std::size_t k = tape_.calls.size(); k-- > 0;) {
    if (tape_.calls[k]->failure()) failure = tape_.calls[k]->failure();
  }
  tape_.clear();
  std::rethrow_exception(failure);
}

}  // namespace dyn::detail
