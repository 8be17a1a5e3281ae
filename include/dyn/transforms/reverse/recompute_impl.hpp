// Computes saved values again in the backward pass, instead of storing them.
//
// Where the forward and backward passes are one graph, the fuser makes this choice. Here it is made for a
// graph that ends before its backward pass is recorded.
#pragma once

#include <dyn/transforms/reverse/companion.hpp>
#include <dyn/transforms/reverse/node_impl.hpp>

namespace dyn::detail {

/// The most cycles for each packet at which recomputing a value is cheaper than storing it. A view costs one.
inline constexpr std::uint32_t most_recomputed_cycles = 32;

DYN_CORE void autograd_companion::drop_unused_nodes() {
  // The latest come first, so that a node which only unused ones held is seen to be unused in its turn.
  for (std::size_t k = nodes.size(); k-- > 0;) {
    if (holders(*nodes[k]) == 1) drop(std::exchange(nodes[k], nullptr));
  }
  nodes.truncate(static_cast<std::size_t>(std::remove(nodes.begin(), nodes.end(), nullptr) - nodes.begin()));
}

DYN_CORE void autograd_companion::settle_nodes() {
  bool saves = false;
  for (grad_node* node : nodes) {
    if (function_state& function = tape_.context->function(); function.compiles_backward)
      node->origin = function.shared_from_this();
    for (const saved_value& slot : node->values) saves = saves || slot.data != nullptr;
  }
  if (saves) recompute_cheap_values();
}

DYN_CORE void autograd_companion::recompute_cheap_values() {
  struct facts {
    std::int64_t saves = 0;
    std::uint32_t cycles = 0;
    bool stored = false;
    ref<grad_node> recipe;
  };
  object_list<facts> about(tape_.nodes.size());
  const auto on_tape = [&](const tensor_data* data) {
    return data != nullptr && data->pending == &tape_ && tape_.nodes[data->node].result == data;
  };
  for (const grad_node* node : nodes) {
    for (const saved_value& slot : node->values) {
      if (on_tape(slot.data)) ++about[slot.data->node].saves;
    }
  }
  // A value gets a recipe if it is cheap to compute from values that are in memory in any case.
  tape_.for_each_node([&](id n, const op_info& op, span<const std::uint64_t> words,
                          attribute_values attributes, std::uint32_t modes) {
    facts& own = about[n];
    const bool is_held = holders(*tape_.nodes[n].result) > 1 + own.saves;
    bool possible =
        !is_held && op.check == nullptr && (op.kind == op_kind::pointwise || op.kind == op_kind::view);
    own.cycles = op.kernel != nullptr ? op.kernel->cost : 1;
    for (const std::uint64_t word : words) {
      const tensor_data* in = tape_.operand_of(word).tensor;
      if (!on_tape(in)) {
        possible = possible && (in == nullptr || !in->is_foreign());
      } else if (!about[in->node].stored) {
        possible = possible && about[in->node].recipe;
        own.cycles += about[in->node].cycles;
      }
    }
    possible = possible && own.cycles <= most_recomputed_cycles;
    // A stored view may read the user's memory, so no recipe starts from it.
    own.stored = !possible && (is_held || own.saves != 0) && op.kind != op_kind::view;
    if (!possible) return;
    own.recipe = grad_node::make(grad_node::role::recipe);
    grad_node& recipe = *own.recipe;
    recipe.op = &op;
    recipe.modes = modes & (mode::autocast | mode::placement);
    recipe.operand_count = static_cast<id>(words.size());
    recipe.attribute_count = static_cast<id>(attributes.size());
    recipe.numbers.append(attributes);
    for (std::size_t k = 0; k < words.size(); ++k) {
      const operand in = tape_.operand_of(words[k]);
      if (in.tensor == nullptr)
        recipe.add_scalar(in.bits, op.scalar_types[k]);
      else if (saved_value& slot = recipe.add(*in.tensor, nullptr);
               on_tape(in.tensor) && about[in.tensor->node].recipe)
        slot.redo = ref(about[in.tensor->node].recipe).release();
      else
        grad_node::save(slot, *in.tensor);
    }
  });
  for (grad_node* node : nodes) {
    for (saved_value& slot : node->values) {
      if (!on_tape(slot.data) || !about[slot.data->node].recipe) continue;
      slot.redo = ref(about[slot.data->node].recipe).release();
      ref<tensor_data>::drop(std::exchange(slot.data, nullptr));
    }
  }
}

/// Copies each saved value that turned out, once its graph had run, to be a view of borrowed memory.
DYN_CORE void autograd_companion::copy_borrowed() {
  for (grad_node* node : nodes) {
    for (saved_value& slot : node->values) {
      if (slot.data != nullptr && slot.data->is_borrowed()) grad_node::save(slot, *slot.data);
    }
  }
}

DYN_CORE const any_tensor& grad_node::compute_again() {
  // The graph of an earlier backward pass may have failed before it computed the value.
  const auto is_ready = [](const grad_node& node) {
    return access::handle(node.value) && !access::data(node.value).is_lost();
  };
  // A value from outside a frozen graph is computed outside too. The graph then captures it with its history.
  const tape_freezer* const freezing = is_frozen ? nullptr : active_freezer();
  const scoped_value where_it_was(this_thread.recording,
                                  freezing != nullptr ? freezing->outside : this_thread.recording);
  // A checkpoint may be a long chain, so the nodes that wait are linked through themselves.
  next_unused_ = nullptr;
  for (grad_node* node = this; !is_ready(*this);) {
    const span<const saved_value> slots = node->operands();
    const auto missing = std::find_if(slots.begin(), slots.end(), [&](const saved_value& slot) {
      return slot.redo != nullptr && !is_ready(*slot.redo);
    });
    if (missing != slots.end()) {
      missing->redo->next_unused_ = std::exchange(node, missing->redo);
      continue;
    }
    if (node->freed)
      fail<error>(
          {"backward: an earlier pass freed part of this checkpoint; pass retain_graph = true to it"});
    operand few[max_typed_operands];
    list<operand> many(slots.size() > max_typed_operands ? slots.size() : 0, {});
    operand* in = many.empty() ? few : many.data();
    for (std::size_t k = 0; k < slots.size(); ++k)
      in[k] = {slots[k].redo != nullptr ? &access::data(slots[k].redo->value) : slots[k].data,
               {slots[k].bits},
               false,
               slots[k].source};
    // Nothing is tracked here, but a frozen graph tracks its ops in each run, by these histories and modes.
    const scoped_value as_before(this_thread.modes,
                                 node->modes | (this_thread.modes & mode::no_grad) | mode::recomputing);
    access::handle(node->value) = apply_untracked(*node->op, {in, slots.size()}, node->attributes(), {});
    node = node->next_unused_;
  }
  return value;
}

DYN_CORE ref<tensor_data> grad_node::load(std::size_t slot) {
  const saved_value& saved = values[slot];
  if (saved.data != nullptr) return ref<tensor_data>::share(saved.data);
  if (saved.redo != nullptr) return access::handle(saved.redo->compute_again());
  if (can_redo && slot == operand_count) return access::handle(compute_again());
  fail<error>({"backward: the derivative of ", op->name, " reads its value ", slot,
               ", which its `reads` do not name"});
}

}  // namespace dyn::detail
