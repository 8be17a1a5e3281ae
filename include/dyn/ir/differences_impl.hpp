// Says why a call cannot use a graph: which guard it fails, or where its trace differs.
#pragma once

#include <algorithm>
#include <dyn/core/thread_state.hpp>
#include <dyn/ir/graph_data.hpp>

namespace dyn::detail {

/// Names a source for a message: "argument 0: size 1", or "reshape (%3): size 0".
DYN_COLD std::string source_name(const graph& g, std::size_t position) {
  const graph_data& data = data_of(g);
  for (const graph::node& node : g.nodes()) {
    const op_info& op = *data.details[node.id].op;
    for (std::size_t i = 0; i < flat_values(node.attributes).size(); ++i) {
      if (op.varies(i) && position-- == 0) {
        return join({node.op, " (%", node.id, "): ", op.attributes[i % op.attributes.size()].name, " ",
                     i / op.attributes.size()});
      }
    }
  }
  for (std::size_t i = 0;; ++i) {
    const std::size_t per_dim = data.tensors[i].fixed_sizes ? 1 : 2;
    if (position < per_dim * data.tensors[i].view.rank()) {
      return join({input_name(g, i), position % per_dim == per_dim - 1 ? ": stride " : ": size ",
                   position / per_dim});
    }
    position -= per_dim * data.tensors[i].view.rank();
  }
}

/// The first source under `value` whose value differs in this call.
DYN_COLD id changed_source(sym_int value, const guard_set& guards, span<const std::int64_t> sources,
                           int depth) {
  if (!value.is_symbolic() || depth == 0) return none;
  const symbol& s = symbol::of(value);
  if (s.how == arithmetic::source) {
    const auto position = static_cast<id>(s.a);
    return guards.sources[position] != sources[position] ? position : none;
  }
  const id first = changed_source(s.a, guards, sources, depth - 1);
  return first != none ? first : changed_source(s.b, guards, sources, depth - 1);
}

DYN_COLD std::string describe_failed_guard(const graph& g, span<const std::int64_t> sources) {
  const graph_data& data = data_of(g);
  const guard_set& guards = data.guards;
  const auto change = [&](id position) {
    return join({source_name(g, position), " was ", guards.sources[position], ", now ", sources[position]});
  };
  for (const id position : guards.fixed) {
    if (guards.sources[position] != sources[position]) return change(position);
  }
  list<std::int64_t> values;
  const symbol_table::guard* failed = guards.symbols.evaluate(sources, values);
  if (failed == nullptr) return {};
  constexpr int depth = 12;  // a longer search could take exponential time
  id position = changed_source(failed->a, guards, sources, depth);
  if (position == none) position = changed_source(failed->b, guards, sources, depth);
  return join(
      {position == none ? "a size changed" : change(position).c_str(), ", which fails the guard ", *failed});
}

DYN_COLD std::string mode_text(std::uint32_t modes, std::uint32_t which) {
  if (which == mode::autocast)
    return (modes & which) == 0 ? "off" : (modes & mode::autocast_half) != 0 ? "half" : "bfloat16";
  return ((modes & which) != 0) == (which == mode::inference) ? "on" : "off";
}

DYN_COLD std::string describe_other_trace(const graph& before, const graph& now) {
  const graph_data& was = data_of(before);
  const graph_data& is = data_of(now);
  for (std::size_t i = 0; i < std::min(was.tensors.size(), is.tensors.size()) &&
                          was.tensors[i].argument == is.tensors[i].argument;
       ++i) {
    const graph::node& a = was.values[i];
    const graph::node& b = is.values[i];
    if (a.dtype != b.dtype)
      return join({input_name(now, i), ": element type was ", a.dtype, ", now ", b.dtype});
    if (a.shape.size() != b.shape.size())
      return join({input_name(now, i), ": rank was ", a.shape.size(), ", now ", b.shape.size()});
    if (was.tensors[i].fixed_sizes != is.tensors[i].fixed_sizes ||
        (is.tensors[i].fixed_sizes && a.shape != b.shape)) {
      return join({input_name(now, i), ": its type fixes other sizes; the shape was ", extents_of(a.shape),
                   ", now ", extents_of(b.shape)});
    }
  }
  // Ids shift with the number of inputs, so operands are compared by kind and by place among that kind.
  const auto place = [](const graph_data& g, id value) {
    return value >= g.input_count()   ? 2 * (value - g.input_count()) + 2
           : value < g.tensors.size() ? 2 * std::size_t{value} + 1
                                      : 0;
  };
  for (std::size_t n = 0; n < std::min(before.nodes().size(), now.nodes().size()); ++n) {
    const graph::node& a = before.nodes()[n];
    const graph::node& b = now.nodes()[n];
    const std::string op = join({"op ", n, " (", b.op, ")"});
    if (a.op != b.op) return join({"the body took another path: op ", n, " was ", a.op, ", now ", b.op});
    for (const std::uint32_t which : {mode::inference, mode::no_grad, mode::autocast}) {
      if (((was.details[a.id].modes ^ is.details[b.id].modes) & which) == 0) continue;
      return join({op,
                   which == mode::autocast  ? ": autocast"
                   : which == mode::no_grad ? ": grad mode"
                                            : ": inference mode",
                   " was ", mode_text(was.details[a.id].modes, which), ", now ",
                   mode_text(is.details[b.id].modes, which)});
    }
    if (const device_id from = mode::device_of(was.details[a.id].modes),
        to = mode::device_of(is.details[b.id].modes);
        from != to)
      return join({op, ": the device was ", opened_devices[from].name, ", now ", opened_devices[to].name});
    bool same_operands = a.inputs.size() == b.inputs.size();
    for (std::size_t k = 0; same_operands && k < a.inputs.size(); ++k)
      same_operands = place(was, a.inputs[k]) == place(is, b.inputs[k]);
    if (!same_operands)
      return join({op, " has other operands, or two of them are no longer, or are now, the same tensor"});
    const op_info& info = *is.details[b.id].op;
    const attribute_values x = flat_values(a.attributes);
    const attribute_values y = flat_values(b.attributes);
    bool same_attributes = was.details[a.id].op == &info && x.size() == y.size();
    for (std::size_t i = 0; same_attributes && i < x.size(); ++i)
      same_attributes = info.varies(i) || same(x[i], y[i]);
    if (!same_attributes) return join({op, " has other axes, options or scalar types"});
  }
  if (before.nodes().size() != now.nodes().size()) {
    return join({"the body took another path: the number of ops was ", before.nodes().size(), ", now ",
                 now.nodes().size()});
  }
  return join({"other values are held at the end of the graph: there were ", before.outputs().size(),
               ", now ", now.outputs().size()});
}

}  // namespace dyn::detail
