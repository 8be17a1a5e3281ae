// Makes the nodes of tracked ops, saves what their derivatives read, and frees them again.
#pragma once

#include <dyn/transforms/reverse/companion.hpp>

namespace dyn::detail {

DYN_CORE autograd_companion* autograd_companion::current(bool wanted) {
  tape* recording = this_thread.recording;
  if (recording == nullptr || recording->context == nullptr) return nullptr;
  if (wanted && recording->companion == nullptr) recording->companion = new autograd_companion(*recording);
  return static_cast<autograd_companion*>(recording->companion);
}

DYN_CORE ref<grad_node> grad_node::make(role what) {
  autograd_companion* pool = autograd_companion::current();
  const bool reuses = pool != nullptr && !pool->spare_nodes.empty();
  if (pool != nullptr) pool->nodes_made = std::min(pool->nodes_made + 1, 2 * budget::trace_length);
  if (pool != nullptr && !reuses) pool->spare_nodes.make_room(pool->nodes_made);
  auto node = ref<grad_node>::adopt(reuses ? pool->spare_nodes.pop_back() : new grad_node);
  node->refs.store(1, std::memory_order_relaxed);
  node->what = what;
  node->can_redo = node->freed = node->is_lost = node->was_root = false;
  node->is_frozen = active_freezer() != nullptr;
  node->modes = this_thread.modes & mode::autocast;
  node->number = ++this_thread.last_history;
  node->operand_count = node->attribute_count = 0;
  return node;
}

/// It loops, since recursion would overflow the stack on a chain of a million nodes.
DYN_CORE void grad_node::release_chain(grad_node* unused, autograd_companion* pool) {
  if (pool == nullptr) pool = autograd_companion::current(false);
  for (unused->next_unused_ = nullptr; unused != nullptr;) {
    grad_node* node = std::exchange(unused, unused->next_unused_);
    node->custom = nullptr;  // first, since it may keep an operand, and must not be the last to hold that
    for (const saved_value& slot : node->values) {
      if (slot.data != nullptr) ref<tensor_data>::drop(slot.data);
      for (grad_node* earlier : {slot.source, slot.redo}) {
        if (earlier == nullptr || earlier->refs.fetch_sub(1, std::memory_order_acq_rel) != 1) continue;
        earlier->next_unused_ = std::exchange(unused, earlier);
      }
    }
    node->values.clear();
    node->numbers.clear();
    node->value = {};
    if (node->what == role::leaf) node->drop_other_shares();
    node->origin = nullptr;
    if (pool != nullptr && pool->spare_nodes.has_room())
      pool->spare_nodes.push_within_room(node);
    else
      delete node;
  }
}

DYN_CORE saved_value& grad_node::add(const tensor_data& tensor, history* source) {
  const extents& sizes = tensor.view.sizes;
  saved_value slot{.first_size = static_cast<id>(numbers.size()),
                   .rank = static_cast<std::uint8_t>(sizes.size()),
                   .type = tensor.type,
                   .device = tensor.device};
  numbers.append({sizes.begin(), sizes.size()});
  saved_value& added = values[values.push_back(slot)];
  added.source = ref<grad_node>::share(node_of(source)).release();
  // The source may come from another thread, which counts for itself.
  if (added.source != nullptr && added.source->number >= number)
    this_thread.last_history = number = added.source->number + 1;
  return added;
}

DYN_CORE void grad_node::add_scalar(std::uint64_t bits, dtype type) {
  values.push_back({.bits = bits, .type = type, .is_scalar = true});
}

DYN_CORE void grad_node::save(saved_value& slot, tensor_data& tensor) {
  const bool copies = tensor.is_borrowed();
  ref<tensor_data> kept = copies ? copy_of(tensor) : ref<tensor_data>::share(&tensor);
  if (copies) this_thread.bytes_copied += kept->buffer->capacity;
  const auto replaced = ref<tensor_data>::adopt(std::exchange(slot.data, kept.release()));
}

DYN_CORE void grad_node::drop_saved() {
  for (saved_value& slot : values) {
    const auto data = ref<tensor_data>::adopt(std::exchange(slot.data, nullptr));
    const auto redo = ref<grad_node>::adopt(std::exchange(slot.redo, nullptr));
    freed = freed || data || redo;
  }
  if (!custom || custom->outlives_pass) return;
  freed = true;
  custom = nullptr;
}

DYN_CORE void grad_node::drop_sources() {
  freed = true;
  for (saved_value& slot : values)
    const auto edge = ref<grad_node>::adopt(std::exchange(slot.source, nullptr));
}

DYN_CORE void watch_node(grad_node& node, const tensor_data& result) {
  autograd_companion* companion = autograd_companion::current();
  if (companion == nullptr || this_thread.recording->nodes.empty()) return;
  companion->watch(node, result.pending == this_thread.recording ? result.node : none);
}

DYN_CORE void free_node(grad_node& node, std::size_t risky_ops, bool is_root) {
  // If a pending op fails, the nodes before it must still have their saved values. Those from the last op
  // that can fail onwards would not exist.
  const bool may_be_needed_again = risky_ops != 0 && may_be_undone() &&
                                   (!node.is_watched || node.place == none || node.place + 1 < risky_ops);
  if (!may_be_needed_again) return is_root ? node.drop_sources() : node.drop_saved();
  const bool has_saved =
      (node.custom && !node.custom->outlives_pass) || any_of(node.values, [](const saved_value& slot) {
        return slot.data != nullptr || slot.redo != nullptr;
      });
  if (!has_saved && !is_root) return;
  if (!node.is_watched) autograd_companion::current()->watch(node, none);
  node.freed = true;
  node.was_root = is_root;
  node.freed_after = static_cast<id>(this_thread.recording->nodes.size());
}

DYN_CORE void grad_node::track_op(const op_info& op, span<const operand> operands,
                                  attribute_values attributes, std::source_location where,
                                  tensor_handle& result) {
  ref<grad_node> node = make(role::op);
  node->op = &op;
  node->operand_count = static_cast<id>(operands.size());
  node->attribute_count = static_cast<id>(attributes.size());
  node->numbers.append(attributes);
  node->can_redo = this_thread.checkpoint_start != 0;
  const bool keeps_all = node->can_redo || this_thread.keeps_operands ||
                         (op.derivative == nullptr && op.kind == op_kind::composite);
  unsigned reads = this_thread.keeps_operands ? reads_result : 0;
  for (std::size_t k = 0; op.derivative != nullptr && k < std::min(operands.size(), max_typed_operands); ++k)
    reads |= actual(operands[k].past) != nullptr ? op.derivative->reads[k] : 0;
  // Saving comes first, since an op may overwrite an operand that nobody else holds.
  for (std::size_t k = 0; k < operands.size(); ++k) {
    const operand& in = operands[k];
    if (in.tensor == nullptr) {
      node->add_scalar(in.bits, op.scalar_types[k]);
      continue;
    }
    saved_value& slot = node->add(*in.tensor, in.past);
    const grad_node* source = slot.source;
    if (node->can_redo && source != nullptr && source->can_redo &&
        source->number >= this_thread.checkpoint_start)
      slot.redo = ref<grad_node>::share(slot.source).release();
    else if (keeps_all || (k < max_typed_operands && (reads & reads_operand(k)) != 0))
      save(slot, *in.tensor);
  }
  result.data = apply_untracked(op, operands, attributes, where);
  node->run_on(result.data->device);
  saved_value& own = node->add(*result.data, nullptr);
  if ((reads & reads_result) != 0 && !node->can_redo) save(own, *result.data);
  watch_node(*node, *result.data);
  result.past = as_history(std::move(node));
}

DYN_CORE void start_history(tensor_handle& handle, dtype type, grad_node::role what) {
  if (!handle.data) handle.data = ref<tensor_data>::share(&empty_tensor(type));
  ref<grad_node> node = grad_node::make(what);
  if (what == grad_node::role::target) {
    node->operand_count = 1;
    node->add(*handle.data, (this_thread.modes & mode::no_grad) == 0 ? handle.past.get() : nullptr);
  }
  node->add(*handle.data, nullptr);
  if (what == grad_node::role::leaf && may_be_undone())
    assign(handle, {handle.data, as_history(std::move(node))});
  else
    handle.past = as_history(std::move(node));
}

DYN_CORE any_tensor& grad_node::own_share() {
  const thread_state* first = first_adder_.load(std::memory_order_relaxed);
  if (first == &this_thread ||
      (first == nullptr && first_adder_.compare_exchange_strong(first, &this_thread)))
    return value;
  for (gradient_share* other = other_shares_.load(); other != nullptr; other = other->next) {
    if (other->adder == &this_thread) return other->sum;
  }
  auto* const fresh = new gradient_share{&this_thread, {}, other_shares_.load()};
  while (!other_shares_.compare_exchange_weak(fresh->next, fresh)) {
  }
  return fresh->sum;
}

DYN_CORE void grad_node::drop_other_shares() {
  gradient_share* other = other_shares_.load();
  other_shares_.store(nullptr, std::memory_order_relaxed);
  first_adder_.store(nullptr, std::memory_order_relaxed);
  while (other != nullptr) delete std::exchange(other, other->next);
}

DYN_CORE void drop_gradient(grad_node& leaf) {
  if (may_be_undone()) {
    assign(access::whole(leaf.value), {});
    return leaf.for_each_other_share([](any_tensor& share) { assign(access::whole(share), {}); });
  }
  leaf.drop_other_shares();
  ref<tensor_data> old = std::move(access::handle(leaf.value));
  if (old && this_thread.recording != nullptr) this_thread.recording->recycle(old.release());
}

DYN_CORE grad_node& leaf_of(std::string_view caller, const tensor_handle& handle) {
  if (!handle.past)
    fail<error>(
        {caller, ": the tensor is not tracked; call set_requires_grad(true) on it before it is used"});
  if (!handle.past->is_leaf()) {
    fail<error>({caller,
                 ": only a leaf keeps a gradient, and this tensor is the result of an op; update a leaf "
                 "with -= under dyn::no_grad, or use dyn::grad"});
  }
  return *node_of(handle.past.get());
}

}  // namespace dyn::detail
