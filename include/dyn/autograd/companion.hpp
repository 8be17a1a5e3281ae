// Autograd's part of a compiled call: it decides which saved values a graph stores, and recycles memory.
#pragma once

#include <dyn/autograd/node.hpp>
#include <vector>

namespace dyn::detail {

/// What one backward pass needs to keep track of.
struct pass_memory {
  struct entry {
    grad_node* node;
    bool needed;
    id last_part = none;           // of those that wait to be added to its gradient
    std::int64_t part_volume = 0;  // their elements
  };
  struct waiting_part {
    gradient_part part;
    id previous;  // of the same entry
    const grad_node* view;
    part_assembler assemble;
  };
  list<entry> entries;
  hash_index index;
  list<id> order;                     // of the entries, the latest op first
  std::vector<any_tensor> gradients;  // for each entry
  std::vector<waiting_part> parts;
  std::vector<gradient_part> gathered;  // those being assembled
  pass_memory* next_spare = nullptr;
};

class autograd_companion final : public tape_companion {
 public:
  explicit autograd_companion(tape& owner) : tape_(owner) {}
  autograd_companion(const autograd_companion&) = delete;
  autograd_companion& operator=(const autograd_companion&) = delete;
  ~autograd_companion() {
    for (const grad_node* spare : spare_nodes) delete spare;
    while (spare_passes != nullptr) delete std::exchange(spare_passes, spare_passes->next_spare);
  }

  /// That of the tape that is recording, or null. With `wanted`, it is made if need be.
  static autograd_companion* current(bool wanted = true);

  void before_graph() override { settle_nodes(); }
  void after_graph() override { copy_borrowed(); }
  void undo_lost() noexcept override {
    for (grad_node* node : nodes) {
      if (node == nullptr || node->place == none) continue;
      if (!node->can_undo())
        node->is_lost = tape_.nodes[node->place].result->lost;
      else if (tape_.aliases[node->place].result->lost)
        std::swap(node->values[0], node->values[2]);
    }
  }
  void clear() noexcept override {
    if (!tape_.aliases.empty()) drop_old_histories();
    while (!nodes.empty()) drop(nodes.pop_back());
    nodes_made = 0;
  }
  void release() noexcept override { delete this; }

  list<grad_node*> nodes;  // references to those made since the last graph ran
  list<grad_node*> spare_nodes;
  std::size_t nodes_made = 0;  // since then, and so the room that `spare_nodes` needs
  pass_memory* spare_passes = nullptr;

 private:
  /// No tape is recording while its graph runs, so the node must be told where to go.
  void drop(grad_node* node) {
    if (node->refs.fetch_sub(1, std::memory_order_acq_rel) == 1) grad_node::release_chain(node, this);
  }
  /// Those that were kept to undo an assignment.
  void drop_old_histories() {
    for (grad_node* node : nodes) {
      if (node == nullptr || !node->can_undo()) continue;
      if (grad_node* const old = node->values.pop_back().source) drop(old);
    }
  }
  void settle_nodes();
  void recompute_cheap_values();
  void copy_borrowed();

  tape& tape_;
};

}  // namespace dyn::detail
