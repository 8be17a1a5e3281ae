// Autograd's part of a compiled call: it decides which saved values a graph stores, and recycles memory.
#pragma once

#include <dyn/transforms/reverse/node.hpp>
#include <vector>

namespace dyn::detail {

/// What one backward pass needs to keep track of.
struct pass_memory {
  struct entry {
    grad_node* node;
    bool needed;
    id last_part = none;           // the last of the `parts` that wait to be added to its gradient
    std::int64_t part_volume = 0;  // the elements of those parts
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
  std::vector<any_tensor> reached;    // for each entry, its gradient's flag, once `give_if` has been called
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

  /// The companion of the tape that is recording, or null. With `wanted`, it is made if need be.
  static autograd_companion* current(bool wanted = true);

  /// Holds a node until the graph has run. `place` is the tape's node for its result.
  void watch(grad_node& node, id place) {
    nodes.push_back(&node);
    node.refs.fetch_add(1, std::memory_order_relaxed);
    node.is_watched = true;
    node.place = place;
  }

  void drop_unused() override { drop_unused_nodes(); }
  void before_graph() override { settle_nodes(); }
  void after_graph() override { copy_borrowed(); }
  void undo_lost(std::size_t ops_done) noexcept override {
    for (grad_node* node : nodes) {
      if (node->place != none) node->is_lost = tape_.nodes[node->place].result->lost;
      if (node->freed_after == none || node->freed_after <= ops_done) continue;
      node->freed = false;
      node->freed_after = none;
    }
  }
  void clear() noexcept override {
    while (!nodes.empty()) drop(nodes.pop_back());
    nodes_made = 0;
  }
  void release() noexcept override { delete this; }

  list<grad_node*> nodes;  // references to the nodes made since the last graph ran
  list<grad_node*> spare_nodes;
  std::size_t nodes_made = 0;  // since the last graph ran; `spare_nodes` needs that much room
  pass_memory* spare_passes = nullptr;

 private:
  /// Drops a watched node. No tape is recording while its graph runs, so this names the pool that reuses it.
  void drop(grad_node* node) {
    node->is_watched = false;
    if (std::exchange(node->freed_after, none) != none) {
      node->drop_saved();
      if (node->was_root) node->drop_sources();
    }
    if (node->refs.fetch_sub(1, std::memory_order_acq_rel) == 1) grad_node::release_chain(node, this);
  }
  void drop_unused_nodes();
  void settle_nodes();
  void recompute_cheap_values();
  void copy_borrowed();

  tape& tape_;
};

}  // namespace dyn::detail
