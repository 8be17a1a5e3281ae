// Describes a frozen graph in JSON, and collects the tensors that go with it.
#pragma once

#include <dyn/frozen/custom_op.hpp>
#include <dyn/io/safetensors.hpp>
#include <dyn/io/saved_graph.hpp>

namespace dyn::detail::io {

inline std::string hexadecimal(std::uint64_t bits, std::size_t bytes) {
  std::string digits;
  for (std::size_t k = 2 * bytes; k-- > 0;) digits += "0123456789abcdef"[bits >> 4 * k & 15];
  return digits;
}

class graph_writer {
 public:
  json describe(const graph& g) {
    const frozen_data& frozen = *data_of(g).frozen;
    json all;
    all["version"] = graph_format_version;
    all["name"] = frozen.name;
    all["needs_gradient"] = frozen.needs_gradient;
    for (const char* key : {"sizes", "guards", "inputs", "constants"}) all[key] = json::array();
    for (const symbol* each : frozen.symbols->symbols()) all["sizes"].push_back(describe(*each, g));
    for (const symbol_table::guard& fact : frozen.symbols->guards()) {
      const std::size_t relation = (fact.holds ? 2 : 0) + static_cast<std::size_t>(fact.how);
      all["guards"].push_back(json::array(size(fact.a), word(relation_words, relation), size(fact.b)));
    }
    for (const graph::node& input : g.inputs()) all["inputs"].push_back(type_of(input));
    for (std::size_t k = 0; k < frozen.constants.size(); ++k)
      all["constants"].push_back(store(join({"constant.", k}), frozen.constants[k]));
    add_nodes(all, g);
    return all;
  }

  /// Keeps a tensor for the file, without the repeats of a broadcast, and says how to lay it out again.
  json store(const std::string& name, const any_tensor& value) {
    const tensor_data& data = access::data(value);
    layout distinct = data.view;
    json about;
    about["tensor"] = name;
    for (const char* key : {"shape", "order"}) about[key] = json::array();
    for (std::size_t d = 0; d < distinct.rank(); ++d) {
      about["shape"].push_back(size(distinct.sizes[d]));
      if (distinct.strides[d] == 0 && distinct.sizes[d] > 1) distinct.sizes[d] = 1;
    }
    for (const int d : memory_order(data.view)) about["order"].push_back(d);
    stored[name] = in_row_major(access::wrap<any_tensor>(make_tensor(data.type, distinct, data.buffer)));
    return about;
  }

  named_tensors stored;

 private:
  template <class Enum>
  static json word(std::span<const std::string_view> words, Enum which) {
    return words[static_cast<std::size_t>(which)];
  }
  static json size(sym_int value) {
    return value.is_symbolic() ? json(join({"s", symbol::of(value).index})) : json(value.value());
  }

  static json describe(const symbol& s, const graph& g) {
    json about;
    about["op"] = word(arithmetic_words, s.how);
    if (s.how != arithmetic::source) {
      about["of"] = json::array(size(s.a), size(s.b));
      return about;
    }
    auto dim = static_cast<std::size_t>(s.a);
    std::size_t input = 0;
    while (dim >= g.inputs()[input].shape.size()) dim -= g.inputs()[input++].shape.size();
    about["input"] = input;
    about["dim"] = dim;
    about["example"] = s.hint;
    return about;
  }

  static json type_of(const graph::node& value) {
    json about;
    about["dtype"] = word(type_words, value.dtype);
    about["shape"] = json::array();
    for (const sym_int each : extents_of(value.shape)) about["shape"].push_back(size(each));
    return about;
  }

  /// The file holds each C++ scalar in its node, so it numbers only tensors.
  static json operand(const graph& g, id value) {
    const graph_data& data = data_of(g);
    if (value < data.tensors.size()) return value;
    if (value >= data.input_count()) return value - data.scalars.size();
    json about;
    about["dtype"] = word(type_words, g.value(value).dtype);
    about["bits"] =
        hexadecimal(data.scalars[value - data.tensors.size()], element_size(g.value(value).dtype));
    return about;
  }
  static json operands(const graph& g, span<const id> values) {
    json all = json::array();
    for (const id value : values) all.push_back(operand(g, value));
    return all;
  }

  /// The type that the operands are cast to, where neither they nor the result tell.
  static std::optional<dtype> operands_as(const op_info& op, const graph::node& node) {
    const op_info* const first = op.promote[0] != nullptr ? op.promote[0] : op.promote[1];
    if (first == nullptr) return std::nullopt;
    if (op.kind == op_kind::pointwise && op.result == dtype::boolean)
      return op.promote[1] != nullptr ? std::min(first->computed, op.promote[1]->computed) : first->computed;
    return op.supports_epilogue && op.computed == dtype::float32 ? node.autocast : std::nullopt;  // a product
  }

  static void add_op(json& about, const graph& g, const graph::node& node, const value_details& details) {
    about["inputs"] = operands(g, node.inputs);
    if (is_custom_op(*details.op)) {
      about["custom"] = true;
      return;
    }
    for (const std::string& name : node.attributes.names()) {
      const bool is_optional = any_of(details.op->attributes, [&](const attribute_spec& spec) {
        return spec.name == name && spec.is_optional;
      });
      for (const sym_int value : node.attributes[name]) {
        if (!is_optional || !same(value, 0)) about["attributes"][name].push_back(size(value));
      }
    }
    if (const std::optional<dtype> type = operands_as(*details.op, node))
      about["operands_as"] = word(type_words, *type);
  }

  static void add_flow(json& about, const graph& g, span<const id> rest, const flow& control) {
    const auto take = [&](std::size_t count) {
      return std::exchange(rest, rest.subspan(count)).first(count);
    };
    if (control.has_key) about["key"] = operand(g, take(1)[0]);
    if (control.has_head) about["head"] = operand(g, take(1)[0]);
    if (control.kind == flow_kind::for_loop && !control.has_head) about["count"] = size(control.count);
    if (control.takes_index) about["takes_index"] = true;
    if (control.kind == flow_kind::function) about["tracked"] = control.inputs;
    if (control.kind == flow_kind::scan) about["scanned"] = control.scanned;
    if (control.reports_reached) about["reached"] = true;
    about["inputs"] = operands(g, take(control.carried));
    for (const graph& body : control.bodies) {
      json inner;
      inner["captures"] = operands(g, take(body.inputs().size() - control.arguments()));
      add_nodes(inner, body);
      about["bodies"].push_back(std::move(inner));
    }
  }

  static void add_nodes(json& into, const graph& g) {
    json& nodes = into["nodes"] = json::array();
    list<id> drawn_by(data_of(g).values.size(), none);  // for each seed, the node that draws it
    for (const graph::node& node : g.nodes()) {
      const value_details& details = data_of(g).details[node.id];
      if (details.op != &frozen_op::result) {
        json& about = nodes.push_back(json::object());
        about["op"] = node.op;
        if (details.control != nullptr)
          add_flow(about, g, node.inputs, *details.control);
        else
          add_op(about, g, node, details);
        if (details.draws) {
          about["draws"] = true;
          drawn_by[node.inputs[0]] = node.id;
        } else if (!node.inputs.empty() && drawn_by[node.inputs[0]] != none) {
          about["draws_as"] = operand(g, drawn_by[node.inputs[0]]);
        }
        if ((details.modes & mode::no_grad) != 0) about["no_grad"] = true;
        if ((details.modes & mode::recomputing) != 0) about["recomputed"] = true;
        if (node.autocast) about["autocast"] = word(type_words, *node.autocast);
      }
      nodes.back()["results"].push_back(type_of(node));
    }
    into["outputs"] = operands(g, g.outputs());
  }
};

}  // namespace dyn::detail::io
