// Puts a graph and its guards into words, and into Graphviz's DOT.
#pragma once

#include <dyn/core/thread_state.hpp>
#include <dyn/graph/graph.hpp>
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

/// "argument 0: size 1", or "reshape (value 3): size".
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
  constexpr int depth = 12;
  id position = changed_source(failed->a, guards, sources, depth);
  if (position == none) position = changed_source(failed->b, guards, sources, depth);
  return join(
      {position == none ? "a size changed" : change(position).c_str(), ", which fails the guard ", *failed});
}

/// "sum(%2, dims=[1], keepdim=[0])" without the parentheses' operands if `with_inputs` is false.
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
    if (c == '\n')
      out += "\\n";
    else if (c == '&')
      out += "&amp;";
    else
      out += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return out;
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
      for (const char c : graph_text(body)) (out += out.back() == '\n' ? "    " : "") += c;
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
  for (const detail::symbol_table::guard& fact : data_->guards.symbols.guards()) {
    // The guards on strides are products that must be 0, and the lines above already state them.
    const bool on_stride = fact.a.is_symbolic() &&
                           detail::symbol::of(fact.a).how >= detail::arithmetic::subtract &&
                           fact.how == detail::relation::equal && fact.holds && detail::same(fact.b, 0);
    if (!on_stride) lines.push_back(detail::join({fact}));
  }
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
