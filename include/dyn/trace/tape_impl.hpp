// Records ops, and turns the record into a graph.
#pragma once

#include <algorithm>
#include <dyn/trace/dispatch.hpp>
#include <dyn/trace/opaque.hpp>
#include <dyn/trace/tape.hpp>

namespace dyn::detail {

DYN_COLD tape::~tape() {
  clear();
  for (const tensor_data* spare : pool_) delete spare;
  if (companion != nullptr) DYN_VIRTUAL(companion, tape_companion::release)();
}

inline bool same_words(const extents& a, const extents& b) {
  bool equal = a.size() == b.size();
  for (std::size_t d = 0; equal && d < a.size(); ++d) equal = symbol::word(a[d]) == symbol::word(b[d]);
  return equal;
}

DYN_CORE const extents& tape::infer_sizes(const op_info& op, span<const operand> operands,
                                          attribute_values integers) {
  static constexpr extents no_dims;
  shapes_.clear();
  for (const operand& in : operands)
    shapes_.push_back(in.tensor != nullptr ? &in.tensor->view.sizes : &no_dims);
  return inferred_ = infer_shape(op, shapes_, integers);
}

DYN_HOT tensor_data* tape::new_result(dtype type) {
  if (pool_.empty()) pool_.make_room(nodes.size() + aliases.size() + 1);  // so that recycling cannot fail
  tensor_data* result = pool_.empty() ? new tensor_data : pool_.pop_back();
  result->refs.store(2, std::memory_order_relaxed);  // the tape's, and the caller's
  result->pending.store(this, std::memory_order_relaxed);
  result->type = type;
  return result;
}

DYN_HOT id tape::find_input(const tensor_data* tensor) const {
  for (id i = 0; i < std::min(inputs.size(), few_inputs); ++i) {
    if (inputs[i] == tensor) return i;
  }
  return input_index_.find(address_hash(tensor), [&](id i) { return inputs[i] == tensor; });
}

DYN_HOT id tape::add_input(tensor_data* tensor) {
  const id index = inputs.push_back(tensor);
  tensor->refs.fetch_add(1, std::memory_order_relaxed);
  if (index >= few_inputs) input_index_.insert(address_hash(tensor), index);
  return index;
}

DYN_CORE ref<tensor_data> tape::record(const op_info& op, span<const operand> operands,
                                       attribute_values integers, std::source_location where) {
  const extents* common = nullptr;  // most ops are pointwise on operands of one shape
  bool all_alike = op.infer == nullptr;
  for (const operand& in : operands) {
    if (in.tensor == nullptr) continue;
    if (in.tensor->pending.load(std::memory_order_acquire) != this) require_elements(op.name, *in.tensor);
    all_alike = all_alike && (common == nullptr || same_words(*common, in.tensor->view.sizes));
    common = &in.tensor->view.sizes;
  }
  if (!all_alike || common == nullptr) common = &infer_sizes(op, operands, integers);
  bool check_later = false;
  if (op.check != nullptr) [[unlikely]] {
    const operand& checked = operands[op.checked];
    check_later = checked.tensor != nullptr && !checked.tensor->buffer;
    if (!check_later && context != nullptr) check_operand(op, checked, integers);
  }

  nodes.make_room(1);
  ops_.make_room(1);
  key.make_room(2 + operands.size() + integers.size());
  scalars.make_room(operands.size());
  inputs.make_room(operands.size());
  if (inputs.size() + operands.size() > few_inputs) input_index_.make_room(operands.size());
  if (!integers.empty()) {
    attributes_.make_room(integers.size());
    sources.make_room(integers.size());
  }
  tensor_data* result = new_result(op.result);

  // Nothing below can throw.
  key.push_within_room(reinterpret_cast<std::uintptr_t>(&op));
  key.push_within_room(operands.size() | integers.size() << 32 | std::uint64_t{this_thread.modes} << 40);
  for (const operand& in : operands) {
    if (in.tensor == nullptr) {
      key.push_within_room(scalars.size() << 2 | scalar_operand);
      scalars.push_within_room(in.bits);
    } else if (in.tensor->pending.load(std::memory_order_relaxed) == this) {
      key.push_within_room(std::uint64_t{in.tensor->node} << 2 | node_operand);
    } else {
      const id known = find_input(in.tensor);
      key.push_within_room(std::uint64_t{known != none ? known : add_input(in.tensor)} << 2 | input_operand);
    }
  }
  for (std::size_t i = 0; i < integers.size(); ++i) {
    attributes_.push_within_room(integers[i]);
    if (op.varies(i))
      sources.push_within_room(symbol::word(integers[i]));
    else
      key.push_within_room(static_cast<std::uint64_t>(symbol::word(integers[i])));
  }
  can_fail = can_fail || check_later || op.may_throw;
  result->node = static_cast<id>(nodes.size());
  result->view.sizes = *common;
  nodes.push_within_room({{result}, nullptr, where});
  ops_.push_within_room(&op);
  return ref<tensor_data>::adopt(result);
}

DYN_CORE ref<tensor_data> tape::note_assignment(tensor_data& old, ref<tensor_data> value) {
  const tape* owner = old.pending.load(std::memory_order_acquire);
  const bool is_shared = holders(*value) > 2 || nodes[value->node].result != value.get();
  if ((owner != nullptr && owner != this) || (is_shared && !can_fail)) return value;
  if (owner == nullptr && find_input(&old) == none) {
    kept_.push_back(&old);
    old.refs.fetch_add(1, std::memory_order_relaxed);
  }
  if (!can_fail) {
    // A variable that is given an earlier result must not lead back to itself.
    if (owner == nullptr || old.node < value->node) nodes[value->node].replaces = &old;
    return value;
  }
  // If an earlier op fails, this assignment must be undone, whenever its value was computed.
  aliases.make_room(1);
  tensor_data* alias = new_result(value->type);
  alias->node = value->node;
  alias->view.sizes = value->view.sizes;
  aliases.push_within_room({alias, &old, nodes.size()});
  return ref<tensor_data>::adopt(alias);
}

DYN_HOT void tape::seal() {
  // An input is held once for the plan, which may overwrite it if that is the only reference.
  for (std::size_t k = 0; k < kept_.size();) {
    if (find_input(kept_[k]) == none) {
      ++k;
    } else {
      std::swap(kept_[k], kept_.back());
      ref<tensor_data>::drop(kept_.pop_back());
    }
  }
  for (const node& op : nodes) {
    if (holders(*op.result) > 1) outputs.push_back(op.result->node);
  }
  for (const promise& alias : aliases) {
    if (holders(*alias.result) > 1) outputs.push_back(alias.result->node);
  }
  key.make_room(2 * inputs.size() + outputs.size() + 1);
  for (const tensor_data* input : inputs) {
    key.push_within_room(static_cast<std::uint64_t>(input->type) | input->view.rank() << 8);
    key.push_within_room(reinterpret_cast<std::uintptr_t>(input->fixed_sizes));
    append_sources(sources, input->view, input->fixed_sizes != nullptr);
  }
  for (const id output : outputs) key.push_within_room(output);
  key.push_within_room(nodes.size() << 32 | inputs.size());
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
      if ((operands[k] & 3) == scalar_operand) data.add("scalar", op.scalar_types[k], {});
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
      values.push_back(static_cast<id>(first[word & 3] + (word >> 2)));
    data.add(op.name, op.result, nodes[n].result->view.sizes, {&op, nodes[n].offer, modes}, values, integers,
             nodes[n].where);
  });
  for (const id output : outputs) data.outputs.push_back(static_cast<id>(first[node_operand] + output));
  return result;
}

DYN_CORE std::uint64_t tape::recent_ops() const {
  constexpr std::size_t window = 32;
  std::uint64_t hash = 0;
  for (std::size_t n = ops_.size() - std::min(ops_.size(), window); n < ops_.size(); ++n) {
    hash = mix(hash, reinterpret_cast<std::uintptr_t>(ops_[n]));
  }
  return hash | 1;
}

DYN_HOT void tape::recycle(tensor_data* tensor) {
  if (holders(*tensor) != 1 || !pool_.has_room()) return ref<tensor_data>::drop(tensor);
  tensor->buffer = {};
  tensor->lost = false;
  tensor->fixed_sizes = nullptr;
  pool_.push_within_room(tensor);
}

DYN_CORE void tape::clear() {
  if (companion != nullptr) DYN_VIRTUAL(companion, tape_companion::clear)();
  const auto settle = [&](const promise& done) {
    done.result->pending.store(nullptr, std::memory_order_release);
    recycle(done.result);
  };
  for (const node& op : nodes) settle(op);
  for (const promise& alias : aliases) settle(alias);
  for (tensor_data* input : inputs) recycle(input);
  for (tensor_data* old : kept_) recycle(old);
  if (inputs.size() > few_inputs) input_index_.clear();
  nodes.clear();
  aliases.clear();
  inputs.clear();
  scalars.clear();
  key.clear();
  sources.clear();
  outputs.clear();
  ops_.clear();
  attributes_.clear();
  kept_.clear();
  can_fail = false;
  while (!calls.empty()) delete calls.pop_back();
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
  const any_tensor result = op.define(operands, attributes);
  const tensor_data& value = access::data(result);
  graph definition = steps.to_graph({});
  const auto first_op = static_cast<id>(definition.inputs().size());
  data_of(definition)
      .outputs.push_back(value.pending == &steps ? first_op + value.node : steps.find_input(&value));
  return definition;
}

}  // namespace dyn::detail
