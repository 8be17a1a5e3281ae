// Seals the record of a graph's ops, turns it into a graph, and clears it.
#pragma once

#include <algorithm>
#include <dyn/trace/dispatch.hpp>
#include <dyn/trace/record_impl.hpp>

namespace dyn::detail {

DYN_COLD tape::~tape() {
  clear();
  for (const tensor_data* spare : pool_) delete spare;
  for (const undoable_history* spare : spare_histories_) delete spare;
  if (companion != nullptr) DYN_VIRTUAL(companion, tape_companion::release)();
}

DYN_CORE std::size_t tape::measure_waste() {
  unmeasured_bytes_ = 0;
  next_look = budget::trace_length;
  drop_unused();
  const auto unused_bytes = [](const tensor_data& tensor) -> std::size_t {
    const bool is_unused =
        holders(tensor) == 1 && tensor.buffer && tensor.buffer->kind == storage::ownership::owned;
    return is_unused ? tensor.buffer->capacity / static_cast<std::size_t>(holders(*tensor.buffer)) : 0;
  };
  std::size_t unused = 0;
  for (const list<tensor_data*>* held : {&inputs, &kept_}) {
    for (const tensor_data* tensor : *held) unused += unused_bytes(*tensor);
  }
  if (unused < budget::wasted_bytes) return unused;
  // A variable's old value is no waste while its new one takes no memory, if that can then take its place.
  constexpr id recent = 8;  // ops
  last_reads_.assign(inputs.size(), {});
  for_each_node([&](id n, const op_info& op, span<const std::uint64_t> operands, attribute_values,
                    std::uint32_t) {
    for (const std::uint64_t word : operands) {
      if (kind_of(word) != input_operand) continue;
      last_read& read = last_reads_[index_of(word)];
      if (op.kind == op_kind::view || op.kind == op_kind::composite) read.by_view = n;
      read.can_overwrite = op.kind == op_kind::pointwise ? read.by_view == none || n - read.by_view >= recent
                                                         : op.kind == op_kind::update || op.updates_first;
    }
  });
  std::size_t overwritable = unused;
  for (std::size_t k = 0; k < inputs.size(); ++k)
    overwritable -= last_reads_[k].can_overwrite ? 0 : unused_bytes(*inputs[k]);
  std::size_t awaited = 0;
  const auto count = [&](const tensor_data& result) {
    if (result.pending == this && holders(result) > 1)
      awaited += static_cast<std::size_t>(volume(result.view.sizes)) * element_size(result.type);
  };
  for (const node& op : nodes) count(*op.result);
  for (const alias& change : aliases) count(*change.result);
  return unused - std::min({overwritable, awaited, replaced_bytes_});
}

DYN_HOT void tape::seal() {
  for (const node& op : nodes) {
    if (holders(*op.result) > 1) outputs.push_back(op.result->node);
  }
  const std::size_t held_nodes = outputs.size();
  for (const alias& change : aliases) {
    if (change.result->pending == this && holders(*change.result) > 1) outputs.push_back(change.result->node);
  }
  has_held_alias = outputs.size() != held_nodes;
  key.make_room(2 * inputs.size() + outputs.size() + 1);
  std::uint64_t* word = key.end();
  for (const tensor_data* input : inputs) {
    *word++ = static_cast<std::uint64_t>(input->type) | input->view.rank() << 8;
    *word++ = reinterpret_cast<std::uintptr_t>(input->fixed_sizes);
    append_sources(sources, input->view, input->fixed_sizes != nullptr);
  }
  for (const id output : outputs) *word++ = output;
  *word++ = nodes.size() << 32 | inputs.size();
  key.extend_to(word);
}

DYN_COLD graph tape::to_graph(span<const tensor_data* const> arguments) const {
  graph result(std::make_shared<graph_data>());
  graph_data& data = data_of(result);
  data.values.reserve(inputs.size() + scalars.size() + 1 + nodes.size());
  data.operands.make_room(key.size());
  data.attributes.make_room(attributes_.size());
  data.scalars = scalars;
  for (const tensor_data* input : inputs) {
    const auto found = std::find(arguments.begin(), arguments.end(), input);
    data.tensors.push_back({input->view, input->fixed_sizes != nullptr,
                            found == arguments.end() ? -1 : static_cast<int>(found - arguments.begin())});
    data.add("input", input->type, input->view.sizes);
  }
  for_each_node([&](id /*n*/, const op_info& op, span<const std::uint64_t> operands,
                    attribute_values integers, std::uint32_t) {
    for (std::size_t k = 0; k < operands.size(); ++k) {
      if (kind_of(operands[k]) == scalar_operand) data.add("scalar", op.scalar_types[k], {});
    }
    for (std::size_t i = 0; i < integers.size(); ++i) data.integer_count += op.varies(i) ? 1 : 0;
  });
  if (data.integer_count != 0) data.add("integers", dtype::int64, extents(1, data.integer_count));

  const std::size_t first[] = {data.input_count(), 0, inputs.size()};  // for each kind of operand
  list<id> values;
  for_each_node([&](id n, const op_info& op, span<const std::uint64_t> operands, attribute_values integers,
                    std::uint32_t modes) {
    values.clear();
    for (const std::uint64_t word : operands)
      values.push_back(static_cast<id>(first[kind_of(word)] + index_of(word)));
    data.add(op.name, op.result, nodes[n].result->view.sizes, {&op, nodes[n].offer, modes}, values, integers,
             nodes[n].where);
  });
  for (const id output : outputs) data.outputs.push_back(static_cast<id>(first[node_operand] + output));
  return result;
}

DYN_COLD bool tape::is_computed_from(id later, id earlier) const noexcept try {
  list<std::uint8_t> reads_it(nodes.size(), 0);
  reads_it[earlier] = 1;
  for_each_node(
      [&](id n, const op_info&, span<const std::uint64_t> operands, attribute_values, std::uint32_t) {
        for (const std::uint64_t word : operands)
          reads_it[n] |= kind_of(word) == node_operand ? reads_it[index_of(word)] : 0;
      });
  return later < nodes.size() && reads_it[later] != 0;
} catch (const std::bad_alloc&) {
  return false;
}

DYN_CORE std::uint64_t tape::recent_ops() const {
  constexpr std::size_t window = 32;
  std::uint64_t hash = 0;
  for (std::size_t n = nodes.size() - std::min(nodes.size(), window); n < nodes.size(); ++n) {
    hash = mix(hash, reinterpret_cast<std::uintptr_t>(nodes[n].op));
  }
  return hash | 1;
}

DYN_CORE void tape::recycle(tensor_data* tensor) { recycle_inline(tensor); }

[[gnu::always_inline]] inline void tape::recycle_inline(tensor_data* tensor) {
  if (holders(*tensor) != 1 || !pool_.has_room()) return ref<tensor_data>::drop(tensor);
  if (tensor->buffer) tensor->buffer = {};
  if (tensor->mirror) tensor->mirror = {};
  tensor->lost = false;
  tensor->fixed_sizes = nullptr;
  pool_.push_within_room(tensor);
}

DYN_CORE void tape::clear() {
  if (!aliases.empty()) clear_aliases();
  if (companion != nullptr) DYN_VIRTUAL(companion, tape_companion::clear)();
  for (const node& op : nodes) {
    op.result->pending.store(nullptr, std::memory_order_release);
    recycle_inline(op.result);
  }
  for (tensor_data* input : inputs) recycle_inline(input);
  for (tensor_data* old : kept_) recycle(old);
  if (inputs.size() > few_inputs) input_index_.clear();
  nodes.clear();
  inputs.clear();
  scalars.clear();
  key.clear();
  sources.clear();
  outputs.clear();
  attributes_.clear();
  kept_.clear();
  ++generation;
  can_fail = false;
  device = 0;
  risky_ops = unmeasured_bytes_ = replaced_bytes_ = 0;
  next_look = budget::trace_length;
}

DYN_COLD graph trace_definition(const op_info& op, span<const dtype> types, operand_shapes shapes,
                                attribute_values attributes) {
  tape steps(nullptr);
  std::vector<any_tensor> operands(types.size());
  for (std::size_t k = 0; k < types.size(); ++k) {
    access::handle(operands[k]) = make_tensor(types[k], {*shapes[k], *shapes[k], 0}, {});
    steps.add_input(&access::data(operands[k]));
  }
  const scoped_value<tape*> recording(this_thread.recording, &steps);
  const scoped_value anywhere(this_thread.modes, this_thread.modes & ~mode::placement);
  const any_tensor result = op.define(operands, attributes);
  const tensor_data& value = access::data(result);
  graph definition = steps.to_graph({});
  const auto first_op = static_cast<id>(definition.inputs().size());
  data_of(definition)
      .outputs.push_back(value.pending == &steps ? first_op + value.node : steps.find_input(&value));
  return definition;
}

}  // namespace dyn::detail
