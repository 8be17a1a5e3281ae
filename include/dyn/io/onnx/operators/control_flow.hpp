// ONNX's If, Loop and Scan.
#pragma once

#include <dyn/frozen/control_flow.hpp>
#include <dyn/io/onnx/operator.hpp>

namespace dyn::detail::onnx {

/// `dyn::scan` on values. `body` takes the carried values and a row of each of `scanned`, and gives the next
/// carried ones and its outputs. The result has the last carried ones and the stacked outputs.
template <class Body>
values scan_rows(const values& carried, const values& scanned, Body body) {
  const auto to_tensors = [](const values& all) {
    tensors some;
    for (const value& each : all) some.push_back(tensor_of(each));
    return some;
  };
  flow_call loop = flow_of(flow_kind::scan);
  loop.carried = to_tensors(carried + scanned);
  loop.form.scanned = static_cast<id>(scanned.size());
  loop.bodies[0] = [&](const tensors& given) { return to_tensors(body(values(given.begin(), given.end()))); };
  const tensors last = apply_flow(std::move(loop));
  return {last.begin(), last.end()};
}

namespace control_flow {

inline void require_ports(const node_graph& graph, std::int64_t inputs, std::int64_t least_outputs) {
  if (std::ssize(graph.inputs) != inputs || std::ssize(graph.outputs) < least_outputs)
    node_settings::refuse({"whose subgraph has the wrong number of inputs or outputs"});
}

/// If. The branches may give different shapes, so this is a C++ `if`. It breaks the graph unless the
/// condition follows from constants and sizes.
inline node_body choose(node_settings& node) {
  const auto when_true = node.graph("then_branch"), when_false = node.graph("else_branch");
  require_ports(*when_true, 0, node.output_count());
  require_ports(*when_false, 0, node.output_count());
  return [=](const arguments& in) { return in.run(integer_of(in[0]) != 0 ? *when_true : *when_false, {}); };
}

/// The stacked output of a loop that ran no iterations.
inline value no_rows(const onnx_port& row) {
  if (!row.dtype)
    fail<error>({"it ran no turns, and the file does not give the type of its body's output \"",
                 io::excerpt(row.name), "\""});
  integers sizes{0};
  for (const onnx_port::dimension& each : row.shape.value_or(std::vector<onnx_port::dimension>()))
    sizes.push_back(bounded(std::max<std::int64_t>(each.size, 0)));
  return full(sizes, 0, *row.dtype);
}

/// Loop. Its carried values may change shape between iterations, so this is a C++ loop.
inline node_body loop(node_settings& node) {
  const auto body = node.graph("body");
  const std::int64_t carried = std::max<std::int64_t>(node.input_count() - 2, 0);
  require_ports(*body, carried + 2, std::max(carried, node.output_count()) + 1);
  if (!node.has_input(0) && !node.has_input(1))
    node_settings::refuse({"with neither a count nor a condition"});
  return [=](const arguments& in) {
    const sym_int turns = in[0] ? integer_of(in[0]) : largest_integer;
    const bool yes[] = {true};
    values state = values{in[1] ? in[1] : host_value<bool>(yes, {})} + in.from(2);
    checked_list<values> rows(body->outputs.size() - state.size());
    for (std::int64_t turn = 0; turn < turns && (!in[1] || integer_of(state[0]) != 0); ++turn) {
      state = in.run(*body, values{host_value({turn}, {})} + state);
      for (std::int64_t k = 0; k < rows.length(); ++k) rows[k].push_back(state[carried + 1 + k]);
      state.resize(static_cast<std::size_t>(carried + 1));
    }
    for (const values& each : rows) {
      const bool is_wanted = in.wants(state.size() - 1);
      state.push_back(!is_wanted     ? value()
                      : each.empty() ? no_rows(body->output_ports[state.size()])
                                     : stack(each, 0));
    }
    return state.part(1);
  };
}

/// `dyn::scan` gives its body a generator, and takes no other.
inline void refuse_seeds(const node_graph& graph) {
  for (const node& each : graph.nodes) {
    each.for_each_subgraph(refuse_seeds);
    if (std::ranges::count(each.attributes, "seed", &node_attribute::name) != 0)
      node_settings::refuse({"around a random operator that has a seed"});
  }
}

inline node_body scan(node_settings& node) {
  // Opset 8 has a first input for lengths, and a batch axis before all the others.
  const bool has_batch = node.opset() < 9;
  if (has_batch) node.refuse_inputs({{0, "sequence_lens"}});
  const auto body = node.graph("body");
  refuse_seeds(*body);
  const std::int64_t first = has_batch ? 1 : 0, scanned = node.positive("num_scan_inputs");
  const std::int64_t carried = node.input_count() - first - scanned;
  require_ports(*body, carried < 0 ? -1 : carried + scanned, std::max(carried, node.output_count()));
  const auto along_first_axis = [=, input_axes = node.integer_list("scan_input_axes"),
                                 output_axes = node.integer_list("scan_output_axes"),
                                 input_flips =
                                     node.integer_list(has_batch ? "directions" : "scan_input_directions"),
                                 output_flips = node.integer_list("scan_output_directions")](
                                    const arguments& in, const values& inputs) {
    const auto entry = [](const integers& list, std::int64_t k) { return list.empty() ? 0 : list[k]; };
    values rows = inputs.part(carried);
    for (std::int64_t k = 0; k < scanned; ++k) {
      rows[k] = move_axis(rows[k], entry(input_axes, k), 0);
      if (entry(input_flips, k) != 0) rows[k] = flip(rows[k], 0);
    }
    values outputs = scan_rows(inputs.part(0, carried), rows,
                               [&](values given) { return in.run(*body, std::move(given)); });
    for (std::int64_t k = 0; carried + k < outputs.length(); ++k) {
      value& each = outputs[carried + k];
      each = move_axis(entry(output_flips, k) != 0 ? flip(each, 0) : each, 0, entry(output_axes, k));
    }
    return outputs;
  };
  if (!has_batch) return [=](const arguments& in) { return along_first_axis(in, in.from(0)); };
  return [=](const arguments& in) {
    return scan_rows({}, in.from(1), [&](const values& element) { return along_first_axis(in, element); });
  };
}

inline constexpr operator_row rows[] = {
    {"If", "H", any_number, choose},
    {"Loop", "hht*", any_number, loop},
    {"Scan", "t*", any_number, scan},
};

}  // namespace control_flow
}  // namespace dyn::detail::onnx
