// Records ops on tensors that have no elements, and makes a graph that can run without the code behind them.
#pragma once

#include <dyn/trace/freezing.hpp>
#include <dyn/transforms/reverse/backward.hpp>
#include <functional>

namespace dyn {

/// The deepest that control flow can nest in a graph.
inline constexpr std::size_t max_graph_depth = 32;

namespace detail {

using tensors = std::vector<any_tensor>;

/// The ops that only a frozen graph has.
namespace frozen_op {
inline constexpr attribute_spec count_attribute[] = {{"count", attribute_kind::size}};
inline constexpr attribute_spec index_attribute[] = {{"index", attribute_kind::fixed}};
/// In the order of `flow_kind`.
inline constexpr op_info flows[] = {
    {.name = "cond", .kind = op_kind::frozen},
    {.name = "while_loop", .kind = op_kind::frozen},
    {.name = "for_loop", .kind = op_kind::frozen, .attributes = count_attribute},
    {.name = "scan", .kind = op_kind::frozen},
    {.name = "gradient", .kind = op_kind::frozen},
    {.name = "function", .kind = op_kind::frozen}};
/// A further result of the control flow that is its operand.
DYN_SHARED inline constexpr op_info result{
    .name = "result", .kind = op_kind::frozen, .attributes = index_attribute};
/// The seed of the random numbers in control flow.
DYN_SHARED inline constexpr op_info random_key{.name = "random_key", .kind = op_kind::frozen};
}  // namespace frozen_op

/// The element type and sizes of a value.
struct value_type {
  dtype type;
  extents sizes;
};

class freezer final : public tape_freezer {
 public:
  /// `name` begins its errors. A body of control flow shares the symbols of the graph that is being frozen
  /// around it, and what it captures becomes its further inputs; otherwise that becomes constants.
  DYN_LAZY freezer(std::string name, bool is_body, std::source_location where);
  freezer(const freezer&) = delete;
  freezer& operator=(const freezer&) = delete;
  ~freezer();

  /// While it lives, this thread's ops go to the freezer. They are tracked, whatever mode the caller is in.
  class scope {
   public:
    explicit scope(freezer& owner)
        : recording_(this_thread.recording, &owner.tape_),
          modes_(this_thread.modes, this_thread.modes & mode::autocast) {}

   private:
    scoped_value<tape*> recording_;
    scoped_value<std::uint32_t> modes_;
    scoped_value<std::uint64_t> checkpoint_{this_thread.checkpoint_start, 0};
  };

  /// A symbol for a dimension of the next input.
  sym_int dynamic_size(std::size_t dim, std::int64_t example);
  /// A floating input is a leaf if `tracked`, so that a gradient taken in the graph can be differentiated.
  any_tensor add_input(dtype type, const extents& sizes, bool tracked = true);
  bool records(const tensor_data& tensor) const { return tensor.pending == &tape_; }
  any_tensor add_random_key();
  DYN_LAZY tensors add_flow(std::shared_ptr<const flow> control, std::span<const any_tensor> operands,
                            span<const value_type> results, std::source_location where);
  /// Throws if the code kept a tensor of the graph anywhere else, unless `may_keep`.
  graph finish(tensors outputs, bool may_keep = false);

  ref<tensor_data> apply(const op_info& op, span<const operand> operands, attribute_values attributes,
                         std::source_location where) override {
    return record(op, operands, attributes, where);
  }
  void refuse_break(text reason, std::source_location where) const override { throw_break(reason, where); }
  draw_scalars mark_draw(bool from_default_generator, history* past) override {
    return note_draw(from_default_generator, past);
  }
  void add_derivative(any_tensor& result, std::span<const any_tensor> inputs,
                      std::span<const any_tensor> saved, custom_backward& code) override {
    (this->*freeze_derivative_)(result, inputs, saved, code);
  }

  const std::shared_ptr<symbol_table> symbols;
  /// What the code used but did not compute, with its history.
  tensors captures;
  /// Says whether an op breaks the graph.
  std::function<bool(std::string_view)> is_disallowed;
  /// The remedy that the error for a graph break suggests.
  std::string_view advice = "a frozen graph is whole, so branch on data with dyn::cond or dyn::while_loop";
  /// A loop around it is being traced again, so the loops in it have been checked already.
  bool is_second_turn = false;

 private:
  /// What a node of the tape stands for.
  struct note {
    enum class role : std::uint8_t { op, input, capture } what = role::op;
    const op_info* frozen = nullptr;  // in place of the op on the tape
    const flow* control = nullptr;
    sym_int attribute = 0;
    bool draws = false;
    id repeats = none;  // the earlier draw whose seed and offset it shares
  };
  /// Stands for the seed of an earlier draw, whose node is then given as the offset. Any rare word will do.
  static constexpr std::uint64_t earlier_seed = mix(1, 1);

  ref<tensor_data> record(const op_info& op, span<const operand> operands, attribute_values attributes,
                          std::source_location where);
  ref<tensor_data> add_placeholder(const value_type& type, const note& about,
                                   span<const operand> operands = {});
  tensor_data* value_on_tape(tensor_data& tensor, history* past);
  [[noreturn]] void throw_break(text reason, std::source_location where) const;
  draw_scalars note_draw(bool from_default_generator, history* past);
  id repeated_draw(span<const operand> operands) const;
  DYN_LAZY void freeze_derivative(any_tensor& result, std::span<const any_tensor> inputs,
                                  std::span<const any_tensor> saved, custom_backward& code);
  graph to_graph(span<const id> outputs) const;

  // The constructor names it, since a virtual function cannot be lazy and this one reaches all control flow.
  void (freezer::*freeze_derivative_)(any_tensor&, std::span<const any_tensor>, std::span<const any_tensor>,
                                      custom_backward&);
  tape tape_{nullptr};
  frozen_data made_;
  list<note> notes_;
  list<id> capture_nodes_;
  hash_index capture_index_;
  std::size_t source_count_ = 0;
  std::uint64_t last_outer_history_ = this_thread.last_history;
  std::source_location last_where_;
  std::size_t nesting_ = 0;
};

inline freezer* current_freezer() { return static_cast<freezer*>(active_freezer()); }

}  // namespace detail
}  // namespace dyn
