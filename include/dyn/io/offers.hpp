// Offers statement kernels for the runs of ops in a loaded graph that match one. The back end may decline.
#pragma once

#include <algorithm>
#include <dyn/ir/graph_data.hpp>

namespace dyn::detail::io {

/// Whether the ops that end at `node` match a pattern. An inner op must have no other reader and no smaller
/// shape, or the kernel would repeat its work.
inline bool matches_pattern(const graph_data& data, const list<id>& readers, const graph::node& node,
                            const loop_kernel* const*& next) {
  const op_info* const op = data.details[node.id].op;
  if (op == nullptr || op->kernel != *next++) return false;
  for (const id operand : node.inputs) {
    const graph::node& inner = data.values[operand];
    if (*next == nullptr)
      ++next;
    else if (readers[operand] != 1 || inner.shape != node.shape ||
             !matches_pattern(data, readers, inner, next))
      return false;
  }
  return true;
}

inline void offer_statements(const graph& g, span<const statement> known) {
  graph_data& data = data_of(g);
  list<id> readers(data.values.size(), 0);
  for (const id value : data.operands) ++readers[value];
  for (const id value : data.outputs) ++readers[value];
  for (const graph::node& node : g.nodes()) {
    for (const graph& body : node.subgraphs) offer_statements(body, known);
    const auto found = std::ranges::find_if(known, [&](const statement& each) {
      const loop_kernel* const* next = each.pattern.data();
      return matches_pattern(data, readers, node, next);
    });
    if (found != known.end()) data.details[node.id].offer = &*found;
  }
}

}  // namespace dyn::detail::io
