// Reads a graph, and checks that it is well formed.
#pragma once

#include <dyn/core/thread_state.hpp>
#include <dyn/graph/graph.hpp>

namespace dyn {

DYN_COLD std::vector<std::string> attribute_list::names() const {
  std::vector<std::string> all;
  for (const detail::attribute_spec& spec : specs_) all.push_back(std::string(spec.name));
  return all;
}

DYN_COLD std::vector<sym_int> attribute_list::operator[](std::string_view name) const {
  std::string known;
  for (std::size_t first = 0; first < specs_.size(); ++first) {
    detail::append(known, {first == 0 ? "" : ", ", specs_[first].name});
    if (specs_[first].name != name) continue;
    std::vector<sym_int> values;
    if (specs_[first].kind == detail::attribute_kind::axes) {
      for (std::size_t d = 0; d < max_rank; ++d) {
        if (detail::has(static_cast<detail::dim_set>(values_[first]), d)) values.push_back(d);
      }
    } else {
      for (std::size_t i = first; i < values_.size(); i += specs_.size())
        values.push_back(detail::simplest(values_[i]));
    }
    return values;
  }
  detail::fail<error>(
      {"the op has no attribute \"", name, "\"; it has ", known.empty() ? "none" : known.c_str()});
}

DYN_COLD shape bound_sizes::operator()(const shape& sizes) const {
  shape numbers;
  for (const sym_int size : extents_of(sizes)) numbers.push_back((*this)(size));
  return numbers;
}

DYN_COLD std::vector<std::int64_t> bound_sizes::operator()(const std::vector<sym_int>& sizes) const {
  std::vector<std::int64_t> numbers(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) numbers[i] = (*this)(sizes[i]);
  return numbers;
}

DYN_CORE std::span<const graph::node> graph::inputs() const {
  return {data_->values.data(), data_->frozen ? data_->frozen->input_count : data_->input_count()};
}
DYN_CORE std::span<const graph::node> graph::constants() const {
  return {data_->values.data() + inputs().size(), data_->input_count() - inputs().size()};
}
DYN_CORE std::span<const graph::node> graph::nodes() const {
  return {data_->values.data() + data_->input_count(), data_->values.size() - data_->input_count()};
}
DYN_CORE std::span<const graph::value_id> graph::outputs() const { return data_->outputs; }

DYN_CORE const graph::node& graph::value(value_id id) const {
  if (id >= data_->values.size()) {
    detail::fail<index_error>(
        {"graph::value: ", id, " is out of range for a graph of ", data_->values.size(), " values"});
  }
  return data_->values[id];
}

DYN_COLD std::string graph::name() const { return data_->frozen ? data_->frozen->name : "graph"; }

DYN_COLD std::vector<std::string> graph::ops() const {
  std::vector<std::string> names;
  for (const node& op : nodes()) names.push_back(std::string(op.op));
  return names;
}

DYN_COLD bound_sizes graph::bind(std::span<const any_tensor> inputs) const {
  detail::list<std::int64_t> values;
  if (data_->frozen) {
    for (const sym_int value : detail::bind_frozen(*this, inputs)) values.push_back(value.value());
    return bound_sizes(values);
  }
  const detail::list<std::int64_t> sources = detail::sources_of(*this, inputs);
  data_->guards.symbols.evaluate(sources, values);
  const bound_sizes sizes(values);
  // Strides are the business of the back end that reads the elements, so only sizes are checked here.
  const auto check = [&](const node& value, const shape& actual) {
    if (sizes(value.shape) != actual) {
      detail::fail<guard_error>({"the graph's value ", value.id, " must have the shape ",
                                 extents_of(sizes(value.shape)), ", not ", extents_of(actual)});
    }
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) check(data_->values[i], inputs[i].shape());
  return sizes;
}

namespace detail {

DYN_COLD void graph_data::add(std::string_view name, dtype type, const extents& sizes,
                              const value_details& about, span<const id> inputs, attribute_values integers,
                              std::source_location where) {
  operands.append(inputs);
  attributes.append(integers);
  graph::node& value = values.push_back({});
  value.id = details.push_back(about);
  value.op = name;
  value.inputs = operands.view(operands.size() - inputs.size(), inputs.size());
  if (about.op != nullptr) {
    value.attributes = {about.op->attributes,
                        attributes.view(attributes.size() - integers.size(), integers.size())};
  }
  value.dtype = type;
  value.shape = sizes;
  value.where = where;
  if ((about.modes & mode::autocast) != 0)
    value.autocast = (about.modes & mode::autocast_half) != 0 ? dtype::half : dtype::bfloat16;
}

DYN_COLD list<std::int64_t> sources_of(const graph& g, std::span<const any_tensor> inputs) {
  const graph_data& data = data_of(g);
  if (data.frozen) fail<error>({"a back end cannot run a frozen graph; give it to dyn::executor"});
  if (inputs.size() != data.input_count()) {
    fail<guard_error>({"the graph takes ", data.input_count(), " inputs, not ", inputs.size()});
  }
  for (const graph::node& expected : g.inputs()) {
    const any_tensor& actual = inputs[expected.id];
    const bool exact = expected.id >= data.tensors.size() || data.tensors[expected.id].fixed_sizes;
    if (actual.dtype() != expected.dtype || actual.shape().size() != expected.shape.size() ||
        (exact && actual.shape() != expected.shape)) {
      fail<guard_error>({"the graph's input ", expected.id, " must be ", expected.dtype,
                         extents_of(expected.shape), ", not ", actual.dtype(), extents_of(actual.shape())});
    }
    if (access::data(actual).pending != nullptr || access::data(actual).is_lost()) {
      fail<guard_error>({"the graph's input ", expected.id, " is not computed; call dyn::eval on it first"});
    }
  }
  list<std::int64_t> sources;
  if (data.integer_count != 0) {
    const array_ref integers = access::data(inputs.back()).elements();
    for (std::int64_t i = 0; i < integers.sizes[0]; ++i) {
      sources.push_back(reinterpret_cast<const std::int64_t*>(integers.data)[i * integers.strides[0]]);
    }
  }
  for (std::size_t i = 0; i < data.tensors.size(); ++i) {
    append_sources(sources, access::data(inputs[i]).view, data.tensors[i].fixed_sizes);
  }
  return sources;
}

DYN_COLD void verify_graph(const graph& g) {
  const graph_data& data = data_of(g);
  // The rules run on the traced numbers: on symbols they could add guards, which a planned graph refuses.
  list<extents> traced;
  for (const graph::node& value : data.values) {
    traced.push_back(extents_of(value.shape));
    for (sym_int& size : traced.back()) size = hint(size);
  }
  list<const extents*> shapes;
  list<sym_int> attributes;
  for (const graph::node& node : g.nodes()) {
    const op_info& op = *data.details[node.id].op;
    shapes.clear();
    attributes.clear();
    for (const sym_int value : flat_values(node.attributes)) attributes.push_back(hint(value));
    for (const id operand : node.inputs) {
      if (operand >= node.id)
        fail<error>({"invalid graph: value ", node.id, " reads the later value ", operand});
      shapes.push_back(&traced[operand]);
    }
    for (const graph& body : node.subgraphs) verify_graph(body);
    if (op.kind == op_kind::frozen) continue;
    const extents sizes = infer_shape(op, shapes, attributes);
    if (node.dtype != op.result || !same(sizes, traced[node.id])) {
      fail<error>({"invalid graph: value ", node.id, " is ", node.dtype, extents_of(node.shape), ", but ",
                   op.name, " gives ", op.result, sizes});
    }
  }
  for (const id output : g.outputs()) {
    if ((output < data.input_count() && !data.frozen) || output >= data.values.size()) {
      fail<error>({"invalid graph: the output ", output, " is not the result of an op"});
    }
  }
}

}  // namespace detail
}  // namespace dyn
