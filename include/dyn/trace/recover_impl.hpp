// Gives the variables of a failed graph the values that the plain function would have left in them.
#pragma once

#include <dyn/trace/call_context.hpp>

namespace dyn::detail {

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
    const scoped_value<kernel_listener*> unseen(this_thread.listener, nullptr);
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
