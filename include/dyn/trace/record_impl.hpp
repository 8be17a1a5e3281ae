// Appends an op to the tape. A warm call spends most of its time here, so what is rare is out of line.
#pragma once

#include <algorithm>
#include <dyn/plan/listener.hpp>
#include <dyn/trace/dispatch.hpp>
#include <dyn/trace/tape.hpp>

namespace dyn::detail {

[[gnu::always_inline]] inline bool same_words(const extents& a, const extents& b) {
  if (a.size() != b.size()) return false;
  for (std::size_t d = 0; d < a.size(); ++d) {
    if (symbol::word(a[d]) != symbol::word(b[d])) return false;
  }
  return true;
}

/// Whether `other` broadcasts to `sizes`. Both are plain numbers.
DYN_CORE bool covers(const extents& sizes, const extents& other) {
  if (other.size() > sizes.size()) return false;
  for (const sym_int* own = sizes.end() - other.size(); const sym_int size : other) {
    if (symbol::word(size) != symbol::word(*own++) && symbol::word(size) != 1) return false;
  }
  return true;
}

DYN_CORE const extents& tape::infer_sizes(const op_info& op, span<const operand> operands,
                                          attribute_values integers) {
  shapes_.clear();
  for (const operand& in : operands) shapes_.push_back(operand_sizes(in));
  return inferred_ = infer_shape(op, shapes_, integers);
}

/// After this, an op can be recorded without an exception.
DYN_CORE void tape::make_room(std::size_t operands, std::size_t integers) {
  nodes.make_room(1);
  key.make_room(2 + operands + integers);
  scalars.make_room(operands);
  inputs.make_room(operands);
  if (inputs.size() + operands > few_inputs) input_index_.make_room(operands);
  if (integers != 0) {
    attributes_.make_room(integers);
    sources.make_room(integers);
  }
  if (!pool_.empty()) return;
  pool_.make_room(nodes.size() + aliases.size() + inputs.size() + 1);  // so that recycling cannot fail
  pool_.push_within_room(new tensor_data);
}

/// Takes a record for a pending result from the pool, which must not be empty.
[[gnu::always_inline]] inline tensor_data* tape::new_result(dtype type) {
  tensor_data* const result = pool_.pop_back();
  result->refs.store(2, std::memory_order_relaxed);  // the tape's, and the caller's
  result->pending.store(this, std::memory_order_relaxed);
  result->type = type;
  result->device = mode::device_of(this_thread.modes);
  return result;
}

DYN_CORE id tape::find_input(const tensor_data* tensor) const {
  for (id i = 0; i < std::min(inputs.size(), few_inputs); ++i) {
    if (inputs[i] == tensor) return i;
  }
  return input_index_.find(address_hash(tensor), [&](id i) { return inputs[i] == tensor; });
}

DYN_HOT void tape::count_held(const tensor_data& tensor) {
  if (!tensor.buffer) return;
  // Each of many small views of a large buffer must not count as all of it.
  constexpr std::size_t small_buffer = 65536;
  const std::size_t capacity = tensor.buffer->capacity;
  unmeasured_bytes_ += capacity <= small_buffer ? capacity : static_cast<std::size_t>(bytes_of(tensor));
  if (unmeasured_bytes_ >= budget::wasted_bytes / 4) next_look = 0;
}

DYN_HOT id tape::add_input(tensor_data* tensor) {
  count_held(*tensor);
  const id index = inputs.push_back(tensor);
  tensor->refs.fetch_add(1, std::memory_order_relaxed);
  if (index >= few_inputs) input_index_.insert(address_hash(tensor), index);
  return index;
}

/// Notes an operand, and returns its word in the key. `make_room` must have been called.
DYN_CORE std::uint64_t tape::add_operand(const operand& in) {
  if (in.tensor == nullptr) return operand_word(scalar_operand, scalars.push_back(in.bits));
  if (in.tensor->pending.load(std::memory_order_relaxed) == this)
    return operand_word(node_operand, in.tensor->node);
  const id known = find_input(in.tensor);
  return operand_word(input_operand, known != none ? known : add_input(in.tensor));
}

[[gnu::always_inline]] inline tensor_data* tape::add_node(const op_info& op, const extents& sizes) {
  tensor_data* const result = new_result(op.result);
  result->node = static_cast<id>(nodes.size());
  result->view.sizes = sizes;
  nodes.push_within_room({{result}, &op, nullptr, {}});
  return result;
}

DYN_CORE ref<tensor_data> tape::view_at_once(const op_info& op, const operand& from,
                                             attribute_values integers) {
  infer_sizes(op, {&from, 1}, integers);
  layout view = from.tensor->view;
  if (!op.view(view, integers)) return {};
  make_room(0, 0);
  tensor_data* const result = pool_.pop_back();
  result->refs.store(1, std::memory_order_relaxed);
  result->type = from.tensor->type;
  result->device = from.tensor->device;
  result->view = view;
  result->buffer = from.tensor->buffer;
  return ref<tensor_data>::adopt(result);
}

DYN_CORE ref<tensor_data> tape::record(const op_info& op, span<const operand> operands,
                                       attribute_values integers, std::source_location where) {
  const extents* common = nullptr;
  bool all_alike = op.infer == nullptr;
  for (const operand& in : operands) {
    if (in.tensor == nullptr) continue;
    const tape* const owner = in.tensor->pending.load(std::memory_order_acquire);
    if (owner != this && (owner != nullptr || in.tensor->is_lost())) require_elements(op.name, *in.tensor);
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
  make_room(operands.size(), integers.size());

  // Nothing below can throw.
  std::uint64_t* word = key.end();
  *word++ = reinterpret_cast<std::uintptr_t>(&op);
  *word++ = header_word(operands.size(), integers.size());
  for (const operand& in : operands) *word++ = add_operand(in);
  attributes_.append(integers);
  for (std::size_t spec = 0; const sym_int value : integers) {
    if (op.attributes[spec].kind >= attribute_kind::size)
      sources.push_within_room(symbol::word(value));
    else
      *word++ = static_cast<std::uint64_t>(symbol::word(value));
    if (++spec == op.attributes.size()) spec = 0;
  }
  key.extend_to(word);
  tensor_data* const result = add_node(op, *common);
  if (check_later || op.may_throw) {
    can_fail = true;
    if (check_later && runs_user_code) risky_ops = nodes.size();
  }
  nodes.back().where = where;
  return ref<tensor_data>::adopt(result);
}

template <std::size_t Count>
[[gnu::always_inline]] inline tensor_data* tape::record_alike(const op_info& op, const operand* operands) {
  constexpr std::uint64_t unknown = ~std::uint64_t{0};
  std::uint64_t words[Count];
  const tensor_data* model = nullptr;
  bool needs_room = pool_.empty() || !nodes.has_room() || !key.has_room(2 + Count);
#pragma GCC unroll 2
  for (std::size_t k = 0; k < Count; ++k) {
    const tensor_data* const tensor = operands[k].tensor;
    words[k] = unknown;
    if (operands[k].past != nullptr) return nullptr;
    if (tensor == nullptr) {
      needs_room = needs_room || !scalars.has_room(Count);
      continue;
    }
    if (tensor->device != 0) return nullptr;
    if (const tape* const owner = tensor->pending.load(std::memory_order_acquire); owner == this) {
      words[k] = operand_word(node_operand, tensor->node);
    } else if (!inputs.empty() && inputs[0] == tensor) {
      words[k] = operand_word(input_operand, 0);
    } else {
      if (owner != nullptr || tensor->is_lost() || (takes_snapshots && tensor->is_borrowed())) return nullptr;
      needs_room = needs_room || !inputs.has_room(Count) || inputs.size() + Count > few_inputs;
    }
    if (model == nullptr || same_words(model->view.sizes, tensor->view.sizes) ||
        covers(tensor->view.sizes, model->view.sizes))
      model = tensor;
    else if (!covers(model->view.sizes, tensor->view.sizes))
      return nullptr;
  }
  if (model == nullptr) return nullptr;
  if (needs_room) make_room(Count, 0);

  std::uint64_t* const word = key.end();
  word[0] = reinterpret_cast<std::uintptr_t>(&op);
  word[1] = header_word(Count, 0);
#pragma GCC unroll 2
  for (std::size_t k = 0; k < Count; ++k)
    word[2 + k] = words[k] != unknown ? words[k] : add_operand(operands[k]);
  key.extend_to(word + 2 + Count);
  return add_node(op, model->view.sizes);
}

}  // namespace dyn::detail
