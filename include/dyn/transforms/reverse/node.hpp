// The graph that a backward pass walks: a node for each leaf and each tracked op.
#pragma once

#include <dyn/core/thread_state.hpp>
#include <dyn/trace/backward_step.hpp>
#include <dyn/trace/call.hpp>
#include <dyn/trace/dispatch.hpp>
#include <memory>

namespace dyn::detail {

class autograd_companion;
class grad_node;
struct flow;

/// An operand or the result of a node. Each pointer owns a reference count.
struct saved_value {
  grad_node* source = nullptr;  // its history
  tensor_data* data = nullptr;  // its elements, if they are kept,
  grad_node* redo = nullptr;    // or the node that computes them again
  std::uint64_t bits = 0;       // of a C++ scalar; or 1 if a custom function saved its own result here
  id first_size = 0;            // where its sizes start in the node's `numbers`
  std::uint8_t rank = 0;
  dtype type = dtype::float32;
  bool is_scalar = false;
  device_id device = 0;
};

/// The user's code behind a node of `dyn::function`.
class custom_backward {
 public:
  virtual ~custom_backward() = default;
  virtual void run(gradient_exchange& step, std::span<const any_tensor> saved) = 0;
  /// The tangent of the result, from one for each input. It is not set if there is no rule for forward mode.
  virtual any_tensor tangent(std::span<const any_tensor> /*tangents*/,
                             std::span<const any_tensor> /*saved*/) {
    return {};
  }
  /// If the node is a result of control flow in a frozen graph, that flow and which of its results.
  const flow* recorded_flow = nullptr;
  std::size_t result_index = 0;
  /// It holds no memory worth freeing, so a second backward pass may go through it.
  bool outlives_pass = false;
};

/// What one thread has added to the gradient of a leaf that another thread reached first.
struct gradient_share {
  const thread_state* adder;
  any_tensor sum;
  gradient_share* next;
};

class grad_node final : public history {
 public:
  enum class role : std::uint8_t {
    leaf,    // `value` is its gradient so far, or the first thread's share of it
    target,  // an argument of `dyn::grad`, with the argument's own history as its operand
    op,      // `value` is its result, while a backward pass has computed that again
    recipe,  // an op that exists only to recompute a saved value, into `value`
    custom,
  };

  role what = role::leaf;
  bool can_redo = false;  // it keeps all its operands, or how to compute them
  bool freed = false;     // a backward pass has dropped what it needs
  bool is_lost = false;   // its graph failed before the op ran
  /// It was made while a graph was being frozen, and its sizes mean nothing once that has ended.
  bool is_frozen = false;
  std::uint32_t modes = 0;
  /// Greater than the number of any node that it was computed from.
  std::uint64_t number = 0;
  /// Whether a graph that has yet to run holds it, and then the tape's node for its result, if there is one.
  bool is_watched = false;
  id place = none;
  /// If a backward pass has freed it, but a pending op could still fail and undo that pass, how many ops came
  /// before the pass. The node then keeps its saved values until the graph has run.
  id freed_after = none;
  bool was_root = false;  // of the backward pass that freed it
  const op_info* op = nullptr;
  id operand_count = 0, attribute_count = 0;
  list<saved_value> values;  // the operands, the result, and what a custom function saved
  list<sym_int> numbers;     // the attributes, then the sizes of the values
  any_tensor value;
  owned<custom_backward> custom;
  /// The compiled function that recorded it, which compiles its backward pass too.
  std::shared_ptr<function_state> origin;

  static ref<grad_node> make(role what);
  /// Frees a node that has no references left. `pool`, or else that of the tape that is recording, reuses it.
  static void release_chain(grad_node* unused, autograd_companion* pool = nullptr);

  /// Appends a value without its elements.
  saved_value& add(const tensor_data& tensor, history* source);
  void add_scalar(std::uint64_t bits, dtype type);
  /// Makes `modes` those of an op whose result is on `device`. Its derivative then runs there too.
  void run_on(device_id device) {
    modes = autocast_on(device) | (device == 0 ? 0
                                               : mode::on(device) | mode::moves_operands |
                                                     (this_thread.modes & mode::keeps_copies));
  }
  /// Keeps a value's elements, with a copy if the user could change them.
  static void save(saved_value& slot, tensor_data& tensor);
  /// Drops the elements that it keeps. If there were any, it is `freed`.
  void drop_saved();
  /// Lets go of the nodes behind it too, as the root of a backward pass does.
  void drop_sources();
  /// The elements of one of its values, computed again if need be.
  ref<tensor_data> load(std::size_t slot);

  /// The part of a leaf's gradient that this thread adds to. No other thread touches it until it is read, so
  /// it can wait for a graph to run, and needs no lock.
  any_tensor& own_share();
  /// Calls `visit` on each part of a leaf's gradient.
  template <class Visit>
  void for_each_share(Visit visit) const {
    if (holds_gradient(value)) visit(value);
    for_each_other_share(visit);
  }
  /// Calls `visit` on each part of a leaf's gradient except `value`.
  template <class Visit>
  void for_each_other_share(Visit visit) const {
    for (gradient_share* other = other_shares_.load(); other != nullptr; other = other->next) {
      if (holds_gradient(other->sum)) visit(other->sum);
    }
  }
  /// Leaves only `value`, for any thread to take.
  void drop_other_shares();
  /// Whether a share has a gradient. One that was dropped may still be a tensor of the shape [0], with no
  /// buffer.
  bool holds_gradient(const any_tensor& share) const {
    if (!access::handle(share)) return false;
    const tensor_data& data = access::data(share);
    return volume(data.view.sizes) != 0 ||
           (same(data.view.sizes, sizes_of(values[0])) && (data.buffer || data.pending != nullptr));
  }

  span<const saved_value> operands() const { return values.view(0, operand_count); }
  attribute_values attributes() const { return numbers.view(0, attribute_count); }
  extents sizes_of(const saved_value& slot) const {
    return extents_of(shape(numbers.view(slot.first_size, slot.rank)));
  }

  // Defined here, since a virtual function defined elsewhere would put the class into every program.
  void track(const op_info& applied, span<const operand> in, attribute_values integers,
             std::source_location where, tensor_handle& result) override {
    track_op(applied, in, integers, where, result);
  }
  bool is_leaf() const override { return what == role::leaf; }

 private:
  static void track_op(const op_info& op, span<const operand> operands, attribute_values attributes,
                       std::source_location where, tensor_handle& result);
  void release() override { release_chain(this); }
  const any_tensor& compute_again();

  grad_node* next_unused_ = nullptr;
  std::atomic<const thread_state*> first_adder_{nullptr};  // whose share `value` is
  std::atomic<gradient_share*> other_shares_{nullptr};
};

inline grad_node* node_of(history* past) { return static_cast<grad_node*>(actual(past)); }
inline ref<history> as_history(ref<grad_node> node) { return ref<history>::adopt(node.release()); }

/// The elements of a tensor that is to be kept: untracked, and copied if they are borrowed. An argument of a
/// compiled call needs no copy here: it gets one if it is still held when the call ends.
inline ref<tensor_data> own_elements(const any_tensor& value) {
  tensor_data& data = access::data(value);
  return data.is_borrowed() ? copy_of(data) : ref<tensor_data>::share(&data);
}

/// Lets the tape that is recording see a finished node before its graph runs.
void watch_node(grad_node& node, const tensor_data& result);

/// Frees what a node has saved, once a backward pass has run it. `risky_ops` is `tape::risky_ops` as it was
/// when the pass began.
void free_node(grad_node& node, std::size_t risky_ops, bool is_root);

/// Makes the handle a new leaf, or a target of `dyn::grad` that passes gradients on to its old history.
void start_history(tensor_handle& handle, dtype type, grad_node::role what);

/// Drops a leaf's gradient. In a compiled call, the tape reuses what held it.
void drop_gradient(grad_node& leaf);

/// The leaf behind a handle. Throws if there is none.
grad_node& leaf_of(std::string_view caller, const tensor_handle& handle);

}  // namespace dyn::detail
