// Decides which sizes, strides and attributes of a trace (its sources; see `guard_set`) are fixed and which
// are symbols, and runs the shape rules on them.
#pragma once

#include <cstdlib>
#include <dyn/ir/graph_data.hpp>

namespace dyn::detail {

class source_reader {
 public:
  source_reader(guard_set& guards, size_policy policy) : guards_(guards), policy_(policy) {}

  [[gnu::cold]] sym_int attribute(std::size_t position, attribute_kind kind) {
    // A size of 1 in a reshape, or a step of 1, is nearly always written out, and knowing it helps fusion.
    const bool is_unit = guards_.sources[position] == 1 && guards_.changed[position] == 0;
    return read(position, kind == attribute_kind::offset || (is_dynamic(position) && !is_unit));
  }

  /// Reads one input, whose sources start at `position`, and moves `position` past them.
  [[gnu::cold]] layout input(std::size_t& position, const tensor_input& traced) {
    layout view;
    per_dim<std::size_t> stride_at;
    for (std::size_t d = 0; d < traced.view.rank(); ++d) {
      const sym_int size = traced.fixed_sizes ? traced.view.sizes[d] : read(position, is_dynamic(position));
      position += traced.fixed_sizes ? 0 : 1;
      view.push_back(size, guards_.sources[position]);
      stride_at.push_back(position++);
    }
    // A stride that packs its dimension against the last one is a product of sizes, so a dense input stays
    // dense in the graph, whatever its sizes.
    sym_int packed = 1;
    const dim_order order = memory_order(view);
    for (std::size_t at = order.size(); at-- > 0;) {
      const std::size_t d = order[at];
      const sym_int size = view.sizes[d];
      const std::int64_t stride = guards_.sources[stride_at[d]];
      if (hint(size) == 1 || stride == hint(packed))
        view.strides[d] = packed;
      else if (stride != 0 && (guards_.changed[stride_at[d]] != 0 || policy_ == size_policy::always))
        view.strides[d] = read(stride_at[d], true);
      guard_stride(stride_at[d], size, view.strides[d]);
      if (!same(view.strides[d], 0)) packed = view.strides[d] * size;
    }
    return view;
  }

 private:
  bool is_dynamic(std::size_t position) const {
    return policy_ == size_policy::always ||
           (policy_ == size_policy::once_changed && guards_.changed[position] != 0);
  }

  sym_int read(std::size_t position, bool symbolic) {
    if (symbolic) return guards_.symbols.source(position, guards_.sources[position]);
    guards_.fixed.push_back(static_cast<id>(position));
    return guards_.sources[position];
  }

  void guard_stride(std::size_t position, sym_int size, sym_int expected) {
    if (same(size, 1)) return;
    if (!size.is_symbolic() && !expected.is_symbolic()) return void(read(position, false));
    // The stride of a dimension with one element or none does not matter.
    const sym_int mismatch = (read(position, true) - expected) * min_of(max_of(size - 1, 0), 1);
    decide(relation::equal, mismatch, 0);
  }

  guard_set& guards_;
  size_policy policy_;
};

DYN_COLD graph generalise(const graph& structure, span<const std::int64_t> sources, const guard_set* previous,
                          size_policy policy) {
  const graph_data& traced = data_of(structure);
  graph result(std::make_shared<graph_data>());
  graph_data& data = data_of(result);
  data.values.reserve(traced.values.size());
  data.operands.make_room(traced.operands.size());
  data.attributes.make_room(traced.attributes.size());
  data.tensors = traced.tensors;
  data.scalars = traced.scalars;
  data.integer_count = traced.integer_count;
  data.outputs = traced.outputs;
  data.guards.sources.append(sources);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    data.guards.changed.push_back(
        previous != nullptr && (previous->changed[i] != 0 || previous->sources[i] != sources[i]) ? 1 : 0);
  }

  source_reader reader(data.guards, policy);
  std::size_t position = traced.integer_count;
  for (const graph::node& input : structure.inputs()) {
    const bool is_tensor = input.id < data.tensors.size();
    if (is_tensor) data.tensors[input.id].view = reader.input(position, traced.tensors[input.id]);
    data.add(input.op, input.dtype, is_tensor ? data.tensors[input.id].view.sizes : extents_of(input.shape));
  }
  data.guards.on_strides = data.guards.symbols.guards().size();
  position = 0;
  list<const extents*> shapes;
  list<sym_int> attributes;
  for (const graph::node& node : structure.nodes()) {
    const op_info& op = *traced.details[node.id].op;
    shapes.clear();
    for (const id operand : node.inputs) shapes.push_back(&extents_of(data.values[operand].shape));
    attributes.clear();
    for (const sym_int value : flat_values(node.attributes)) {
      const std::size_t i = attributes.size();
      attributes.push_back(op.varies(i) ? reader.attribute(position++, op.kind_of_attribute(i)) : value);
    }
    data.add(op.name, op.result, infer_shape(op, shapes, attributes), traced.details[node.id], node.inputs,
             attributes, node.where);
  }
  return result;
}

}  // namespace dyn::detail
