// Prints a graph and its guards as text, and in Graphviz's DOT language.
#pragma once

#include <dyn/core/thread_state.hpp>
#include <dyn/ir/graph_data.hpp>
#include <ostream>

namespace dyn {
namespace detail {

DYN_COLD std::string input_name(const graph& g, std::size_t tensor) {
  const graph_data& data = data_of(g);
  if (data.frozen) return tensor < data.frozen->input_count ? join({"input ", tensor}) : "constant";
  if (data.tensors[tensor].argument >= 0) return join({"argument ", data.tensors[tensor].argument});
  std::size_t captures = 0;
  for (std::size_t i = 0; i < tensor; ++i) captures += data.tensors[i].argument < 0 ? 1 : 0;
  return join({"captured tensor ", captures});
}

/// "sum(%2, dims=1, keepdim=0)", or without `with_inputs`, "sum(dims=1, keepdim=0)".
DYN_COLD std::string call_text(const graph& g, const graph::node& node, bool with_inputs) {
  const graph_data& data = data_of(g);
  if (node.id < data.tensors.size()) return input_name(g, node.id);
  std::string arguments;
  const auto separator = [&] { return arguments.empty() ? "" : ", "; };
  if (with_inputs) {
    for (const id operand : node.inputs) append(arguments, {separator(), "%", operand});
  }
  for (const std::string& name : node.attributes.names()) {
    const std::vector<sym_int> values = node.attributes[name];
    append(arguments, {separator(), name, values.size() == 1 ? "=" : "=["});
    for (std::size_t i = 0; i < values.size(); ++i) append(arguments, {i == 0 ? "" : ", ", values[i]});
    if (values.size() != 1) arguments += ']';
  }
  return arguments.empty() ? node.op : join({node.op, "(", arguments, ")"});
}

/// Text for a quoted DOT label. Graphviz reads backslash escapes and HTML entities in one.
DYN_COLD std::string dot_escaped(std::string_view label) {
  std::string out;
  for (const char c : label) {
    if (c == '"' || c == '\\') out += '\\';
    out += c;
    if (c == '&') out += "amp;";
  }
  return one_line(out);
}

DYN_COLD std::string one_line(std::string_view label) {
  std::string out;
  for (const char c : label) {
    if (c == '\n')
      out += "\\n";
    else
      out += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return out;
}

DYN_COLD std::string graph_text(const graph& g) {
  std::string out;
  for (const graph::node& value : data_of(g).values) {
    append(out, {"  %", value.id, ": ", value.dtype, extents_of(value.shape), " = ",
                 one_line(call_text(g, value, true)), "\n"});
    for (const graph& body : value.subgraphs) {
      out += "    body:\n";
      for (const char c : graph_text(body)) {
        if (out.back() == '\n') out += "    ";
        out += c;
      }
    }
  }
  out += "  return";
  for (const graph::value_id& output : g.outputs())
    append(out, {&output == g.outputs().data() ? " %" : ", %", output});
  return out += '\n';
}

DYN_COLD std::string guards_text(const graph& g) {
  std::string out;
  for (const std::string& guard : g.guards()) append(out, {"  guard: ", guard, "\n"});
  return out;
}

}  // namespace detail

DYN_COLD std::vector<std::string> graph::guards() const {
  std::vector<std::string> lines;
  if (data_->frozen) {
    for (const node& input : inputs())
      lines.push_back(detail::join({"input ", input.id, ": ", input.dtype, extents_of(input.shape)}));
    for (const detail::symbol_table::guard& fact : data_->frozen->symbols->guards())
      lines.push_back(detail::join({fact}));
    return lines;
  }
  for (const node& input : inputs().first(data_->tensors.size())) {
    const detail::tensor_input& tensor = data_->tensors[input.id];
    lines.push_back(detail::join({detail::input_name(*this, input.id), ": ", input.dtype, tensor.view.sizes,
                                  tensor.fixed_sizes ? " (fixed by its type)" : "", " with strides ",
                                  tensor.view.strides}));
  }
  std::uint32_t modes = 0;
  for (const detail::value_details& value : data_->details) modes |= value.modes;
  if ((modes & detail::mode::no_grad) != 0) lines.push_back("grad mode is off");
  if ((modes & detail::mode::inference) != 0) lines.push_back("inference mode is on");
  if ((modes & detail::mode::autocast_half) != 0) lines.push_back("autocast is half");
  if ((modes & detail::mode::autocast_bfloat16) != 0) lines.push_back("autocast is bfloat16");
  if (const detail::device_id device = detail::mode::device_of(modes))
    lines.push_back(detail::join({"the device is ", detail::opened_devices[device].name}));
  // The lines above already state the strides.
  for (const detail::symbol_table::guard& fact : data_->guards.on_sizes())
    lines.push_back(detail::join({fact}));
  return lines;
}

DYN_COLD std::string graph::to_dot() const {
  std::string out = "digraph dyn {\n  node [shape=box];\n";
  for (const node& value : data_->values) {
    const std::string label =
        detail::join({detail::call_text(*this, value, false), "\n", value.dtype, extents_of(value.shape)});
    detail::append(out, {"  v", value.id, " [label=\"", detail::dot_escaped(label), "\"",
                         value.id < data_->input_count() ? ", shape=ellipse" : "", "];\n"});
    for (const value_id operand : value.inputs)
      detail::append(out, {"  v", operand, " -> v", value.id, ";\n"});
  }
  for (const value_id output : outputs()) detail::append(out, {"  v", output, " [peripheries=2];\n"});
  return out += "}\n";
}

DYN_COLD std::ostream& operator<<(std::ostream& out, const graph& g) { return out << detail::graph_text(g); }

}  // namespace dyn
