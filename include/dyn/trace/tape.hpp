// The ops recorded since the last break.
//
// The tape's key is the path that the call has taken: each op, the wiring of its operands and its fixed
// attributes. Equal keys mean equal graphs, so a lookup of the key is the guard on everything the body did.
#pragma once

#include <dyn/core/thread_state.hpp>
#include <dyn/ir/graph_data.hpp>
#include <dyn/plan/eager.hpp>
#include <dyn/trace/budget.hpp>
#include <dyn/trace/snapshots.hpp>
#include <memory>
#include <source_location>

namespace dyn::detail {

class call_context;
class tape_freezer;

/// Autograd's part of a tape, made when the first op on it is tracked.
class tape_companion {
 public:
  /// Lets go of the histories that no tensor leads to.
  virtual void drop_unused() = 0;
  /// The graph is about to run. This is the last chance to let go of values, which then need not be stored.
  virtual void before_graph() = 0;
  virtual void after_graph() = 0;
  /// The graph has failed after `ops_done` ops, and the results that it never computed are marked lost.
  virtual void undo_lost(std::size_t ops_done) noexcept = 0;
  /// The tape is being cleared, whether its graph ran or failed.
  virtual void clear() noexcept = 0;
  /// Deletes it. A destructor could not be called through `DYN_VIRTUAL`.
  virtual void release() noexcept = 0;

 protected:
  ~tape_companion() = default;
};

class tape {
 public:
  /// A tensor that the tape will compute, or may have to change back. The tape holds one reference to it.
  struct promise {
    tensor_data* result;
    /// What its variable held before it was assigned, if that is known.
    const tensor_data* replaces = nullptr;

    /// Gives a result that was never computed the value that it was to replace.
    void restore() const {
      result->type = replaces->type;
      result->fixed_sizes = replaces->fixed_sizes;
      result->view = replaces->view;
      result->buffer = replaces->buffer;
      result->device = replaces->device;
      result->lost = replaces->is_lost() || (!replaces->buffer && volume(replaces->view.sizes) != 0);
    }
  };
  struct node : promise {
    const op_info* op = nullptr;
    const statement* offer = nullptr;
    std::source_location where;
  };
  /// One change to a variable after an op that may fail. `result` is the variable's own handle on its new
  /// value, which is a node of the tape, a computed tensor or nothing.
  struct alias : promise {
    std::size_t ops_before = 0;
    undoable_history* past = nullptr;  // a reference; null if the variable's history stays the same
  };

  explicit tape(call_context* owner) : context(owner) {}
  tape(const tape&) = delete;
  tape& operator=(const tape&) = delete;
  ~tape();

  /// Throws on a shape error, and then records nothing.
  ref<tensor_data> record(const op_info& op, span<const operand> operands, attribute_values integers,
                          std::source_location where);
  /// A faster `record` for most pointwise ops: those on scalars and untracked tensors, one of which has the
  /// result's shape. For any other it does nothing and returns null. The caller takes over a reference to the
  /// result, and sets the node's `where`.
  template <std::size_t Count>
  tensor_data* record_alike(const op_info& op, const operand* operands);
  id find_input(const tensor_data* tensor) const;
  id add_input(tensor_data* tensor);
  /// Applies a view op at once, with a record from the tape's pool. Null if no strides describe the result.
  ref<tensor_data> view_at_once(const op_info& op, const operand& from, attribute_values integers);

  /// Notes that a variable which holds `old` is about to be given `value`, and changes that to what it should
  /// hold.
  void note_assignment(const tensor_handle& old, tensor_handle& value);
  /// A faster `note_assignment` for the usual case, in which a variable goes from one result to a later one
  /// that only it holds. Returns false, and does nothing, in any other.
  bool note_next_value(const tensor_data& old, const tensor_data& value) {
    if (can_fail || old.pending.load(std::memory_order_relaxed) != this ||
        value.pending.load(std::memory_order_relaxed) != this || old.node >= value.node ||
        holders(value) != 2)
      return false;
    nodes[value.node].replaces = &old;
    return true;
  }

  /// Whether a variable that holds `value` now may have held it when an op failed.
  bool may_precede_failure(const tensor_data& value) const {
    return value.pending.load(std::memory_order_relaxed) != this || nodes[value.node].result != &value ||
           value.node + 1 < risky_ops;
  }

  /// Lets go of the old values and the histories that no failure could bring back.
  void drop_unused() {
    if (!aliases.empty() || companion != nullptr || !kept_.empty()) drop_unused_values();
  }
  /// How much memory the tape keeps alive that the plain function would have freed by now. It sets when to
  /// ask again.
  std::size_t measure_waste();
  /// A variable gives up a computed value, whose memory a node may take.
  void note_replaced(const tensor_data& old) { replaced_bytes_ += old.buffer ? old.buffer->capacity : 0; }

  /// Completes the key and the sources with the inputs, and with the nodes that someone still holds.
  void seal();
  /// `arguments` holds the tensor behind each argument of the call, or null.
  graph to_graph(span<const tensor_data* const> arguments) const;
  /// Calls `visit(node, op, operand words, attributes, modes)` on each node in turn.
  template <class Visit>
  void for_each_node(Visit visit) const {
    std::size_t at = 0;
    std::size_t first_attribute = 0;
    for (id n = 0; n < nodes.size(); ++n) {
      const std::uint64_t header = key[at + 1];
      const span<const std::uint64_t> operands = key.view(at + 2, header & 0xffffffff);
      const attribute_values integers = attributes_.view(first_attribute, header >> 32 & 0xff);
      visit(n, *nodes[n].op, operands, integers, static_cast<std::uint32_t>(header >> 40));
      at += 2 + operands.size();
      first_attribute += integers.size();
      for (std::size_t i = 0; i < integers.size(); ++i) at += nodes[n].op->varies(i) ? 0 : 1;
    }
  }
  /// The operand that a word of the key names.
  operand operand_of(std::uint64_t word) const {
    if (kind_of(word) == scalar_operand) return {nullptr, {scalars[index_of(word)]}};
    return {kind_of(word) == input_operand ? inputs[index_of(word)] : nodes[index_of(word)].result, {}};
  }
  /// Whether the node `later` is `earlier`, or reads it by any path. `later` may be `none`.
  bool is_computed_from(id later, id earlier) const noexcept;
  /// A hash of the latest ops, which finds the same place in each turn of a loop.
  std::uint64_t recent_ops() const;

  /// Lets go of everything. Results that were not given elements must have been marked lost.
  void clear();
  /// Empties a handle. The last handle on a pending result needs no atomic operation, since no other thread
  /// can hold that result.
  void let_go(ref<tensor_data>& handle) const {
    tensor_data* const held = handle.release();
    if (held == nullptr) return;
    if (held->pending.load(std::memory_order_relaxed) == this && holders(*held) == 2)
      held->refs.store(1, std::memory_order_relaxed);
    else
      ref<tensor_data>::drop(held);
  }
  /// Drops a reference, and keeps the record for reuse if that was the last.
  void recycle(tensor_data* tensor);

  call_context* const context;  // null while a composite is traced, or a graph is frozen
  tape_freezer* freezer = nullptr;
  tape_companion* companion = nullptr;  // owned
  list<node> nodes;
  list<alias> aliases;
  list<tensor_data*> inputs;  // each is a reference
  list<std::uint64_t> scalars;
  list<std::uint64_t> key;
  list<std::int64_t> sources;
  list<id> outputs;              // among the nodes
  std::uint64_t generation = 0;  // how often it has been cleared
  bool can_fail = false;         // an op may throw, or its check had to wait for its operand
  device_id device = 0;          // where its ops run, apart from those on the CPU
  /// Whether the user's code runs between its ops, and so could see that they run late.
  bool runs_user_code = false;
  /// With `runs_user_code`: the number of ops up to and including the last one whose check has to wait for
  /// its operand. Otherwise 0.
  std::size_t risky_ops = 0;
  /// Once it has this many ops, its owner should see whether to run them.
  std::size_t next_look = budget::trace_length;
  bool has_held_alias = false;  // once sealed: a variable takes its value from a node through an alias
  /// Whether ops read snapshots of borrowed memory, and not the memory itself.
  bool takes_snapshots = false;
  snapshot_store snapshots;

 private:
  /// An op's words in the key are its address, a header, one for each operand, and its fixed attributes.
  static std::uint64_t header_word(std::size_t operands, std::size_t integers) {
    return operands | integers << 32 | std::uint64_t{this_thread.modes} << 40;
  }
  /// An operand's word holds its kind, and its index among that kind.
  enum operand_kind : std::uint64_t { node_operand, input_operand, scalar_operand };
  static std::uint64_t operand_word(operand_kind kind, std::uint64_t index) { return index << 2 | kind; }
  static std::uint64_t kind_of(std::uint64_t word) { return word & 3; }
  static std::size_t index_of(std::uint64_t word) { return word >> 2; }
  static constexpr std::size_t few_inputs = 8;  // searching these is faster than hashing

  const extents& infer_sizes(const op_info& op, span<const operand> operands, attribute_values integers);
  void make_room(std::size_t operands, std::size_t integers);
  std::uint64_t add_operand(const operand& in);
  tensor_data* add_node(const op_info& op, const extents& sizes);
  tensor_data* new_result(dtype type);
  void recycle_inline(tensor_data* tensor);
  void count_held(const tensor_data& tensor);
  void keep_old_value(tensor_data& old);
  void add_alias(const tensor_handle& old, tensor_handle& value);
  void drop_unused_values();
  void clear_aliases();

  list<sym_int> attributes_;
  list<tensor_data*> kept_;  // old values that are not inputs; each is a reference
  struct last_read {
    id by_view = none;  // the latest node that may take its elements in another order
    bool can_overwrite = true;
  };
  list<last_read> last_reads_;  // of each input: scratch for `measure_waste`
  list<tensor_data*> pool_;
  list<undoable_history*> spare_histories_;
  std::size_t unmeasured_bytes_ = 0;  // of the inputs and old values since `measure_waste`
  std::size_t replaced_bytes_ = 0;    // of the computed values that variables have exchanged for nodes
  list<const extents*> shapes_;
  extents inferred_;
  hash_index input_index_;
};

}  // namespace dyn::detail
