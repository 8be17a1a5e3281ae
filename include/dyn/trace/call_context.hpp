// One compiled call in progress. A context is kept for the next call, so that a warm call allocates nothing.
#pragma once

#include <dyn/targets/cpu/loop.hpp>
#include <dyn/trace/dispatch.hpp>
#include <dyn/trace/function_state.hpp>
#include <dyn/trace/op_rules.hpp>
#include <exception>

namespace dyn::detail {

/// Hears of each graph and break of a call, for `explain`.
class call_observer : public fallback_listener {
 public:
  virtual ~call_observer() = default;
  /// `code` is null for a graph that ran without a plan.
  virtual void on_graph(const graph& g, const plan* code) = 0;
  /// A long loop has run as `machine`, or goes turn by turn if that is null.
  virtual void on_loop(std::string path, const known_loop* machine) = 0;
  virtual void on_kernels(std::uint64_t launched) = 0;
  virtual void on_break(std::string reason, std::source_location where) = 0;
};

/// The compiled functions that are running, the innermost first. Each one's options apply while it runs.
struct active_function {
  function_state* state;
  const active_function* outer;
};

/// Where `into` writes one result.
struct delivery {
  ref<tensor_data> result;
  array_ref target;  // with the result's sizes
};

class call_context {
 public:
  explicit call_context(function_state& function) : function_(function) {}
  call_context(const call_context&) = delete;
  call_context& operator=(const call_context&) = delete;
  ~call_context();

  void begin(call_observer* observer, bool is_backward);
  void enter(active_function& function);
  void leave(const active_function& function);

  /// A proxy that reads the caller's memory, or a snapshot of it, until the call ends. `container` is the
  /// object that owns that memory, or empty.
  ref<tensor_data> lend(const array_ref& array, span<const std::byte> container, const void* fixed_sizes);
  /// Copies an argument now, so that other threads can go on reading it after the call.
  void end_loan(const storage& lent);
  /// Copies the arguments that lie where `into` is about to write, in this call and those around it.
  void end_loans_of(const array_ref& target);
  void name_argument(std::size_t position, const tensor_data* tensor);

  ref<tensor_data> apply(const op_info& op, span<const operand> operands, attribute_values attributes,
                         std::source_location where);
  /// Whether `apply` would do no more than call `note_op` and record an op that has no check.
  bool records_plainly() const {
    return !has_disallowed_ops_ && run_time_rules.empty() && tape_.nodes.size() < tape_.next_look;
  }
  /// Whether an op of this name may join a graph.
  bool allows(std::string_view op) const {
    return (!has_disallowed_ops_ && run_time_rules.empty()) || !is_disallowed(op);
  }
  /// Returns the location that the op gets.
  std::source_location note_op(std::source_location where) {
    if (thread_limit != 0 && (thread_limit_ == 0 || thread_limit < thread_limit_))
      thread_limit_ = thread_limit;
    return where.line() != 0 ? last_where_ = where : last_where_;
  }
  void break_graph(text reason, std::source_location where, break_purpose purpose = {});
  /// Runs what is recorded, without that being a break. That may throw a late error: the failure of an op
  /// that was recorded earlier. A `catch` around this line may be meant for another error, so the call ends
  /// with the late one even if the body catches it. The body may catch it only if `read` is computed from the
  /// op that failed.
  void cut(const tensor_data* read = nullptr);
  /// Calls `cut` if the graph has grown too long, or holds too much memory.
  void cut_if_due();

  /// Computes the tensors that are still referenced, writes the targets of `into`, and copies whatever still
  /// reads an argument. Whatever it throws, the call is over.
  void finish(span<delivery> deliveries);

  /// The body has thrown, perhaps before it reached its writes to lent memory.
  void note_body_threw() { has_body_thrown_ = true; }

  /// Runs what is recorded in a body of control flow, where any error is the control flow's own.
  void end_flow_graph() { flush(); }
  /// Ends the graph so that a callable or control flow can run at once, and shows that to `explain` as a
  /// graph of one op. That is a break only if `name` is disallowed.
  void make_way_for(std::string_view name, span<const operand> operands, dtype type, const extents& sizes,
                    std::source_location where);
  /// Runs `work` as a body of control flow. Those have plans of their own, so what the data decides there
  /// compiles nothing for the function itself.
  template <class Work>
  void run_flow(Work work) {
    if (!flow_function_) flow_function_ = function_.inner();
    ++flow_function_->record.calls;
    const scoped_value planner(planner_, flow_function_.get());
    const scoped_value segment(segment_, segment_ + std::size(expected_) / 2);
    try {
      work();
    } catch (...) {
      flush();
      throw;
    }
    flush();
  }

  bool is_in_flow() const { return planner_ != &function_; }

  /// Drops the large buffers that no call has needed since this was last done.
  void give_back_unneeded();

  tape& recording() { return tape_; }
  function_state& function() const { return function_; }
  /// The function that has the plans for what is being recorded.
  function_state& planner() const { return *planner_; }
  call_observer* observer() const { return observer_; }
  /// For work between two graphs.
  workspace& scratch() { return memory_; }

  std::atomic<call_context*>* slot = nullptr;  // where its function keeps it between calls, if there is room

  call_context* outer_call = nullptr;  // on this thread, while this one is in progress
  /// Whether it has ever allocated a large buffer, and its calls since it last looked for unneeded ones.
  bool may_keep_large_buffers = false;
  std::uint32_t calls_since_look = 0;

  /// An operand that was copied to the device of the option `.device`, for this call only.
  struct moved_tensor {
    ref<tensor_data> original, copy;
  };
  object_list<moved_tensor> moved;
  bool is_argument(const tensor_data& tensor) const {
    return any_of(arguments_, [&](const tensor_data* each) { return each == &tensor; });
  }

 private:
  struct known_plan {
    std::uint64_t hash;
    std::shared_ptr<compiled_trace> trace;
    owned<plan_state> state;
    std::uint64_t last_call = 0;  // the number of the latest call that ran it
  };
  /// An array argument that the body reads in place. `array` stays as it was, even if the proxy is given a
  /// copy.
  struct loan {
    tensor_data* proxy;  // a reference
    array_ref array;
    storage* snapshot;       // that `array` lies in, or null if that is the caller's own
    std::byte* original;     // the caller's elements, if the snapshot has their strides
    std::size_t view_bytes;  // of the results that are views of it
  };

  bool is_disallowed(std::string_view op) const;
  void flush(span<delivery> deliveries = {}, bool is_last = false);
  void run_tape(span<delivery> deliveries);
  void retire_old_values();
  void set_output_targets(span<delivery> deliveries);
  void run_observed(const graph& g, const plan* code, frame& call, owned<plan_state>& state);
  known_plan* find_plan(const frame& call);
  bool can_run(known_plan& known);
  void count_use(known_plan& known);
  known_plan* search_plans(const frame& call);
  known_plan* fetch_plan(const frame& call, std::uint64_t hash);
  std::size_t recover();
  [[noreturn]] void give_up();
  bool loans_are_private() const;
  void end_loans();
  void share_copy_among_views();
  void forget_moved_borrowed();
  void check_snapshots(span<const delivery> deliveries);
  bool has_something_to_learn() const {
    return is_watching_ ? tape_.snapshots.has_watched() || tape_.snapshots.has_seen_write()
                        : usage_.has_compiled;
  }
  void learn_from_snapshots();
  void prepare_delivery(delivery& item, span<const delivery> all, ref<storage>& spare, array_ref& from);

  function_state& function_;
  std::shared_ptr<function_state> flow_function_;
  function_state* planner_ = &function_;  // or `flow_function_`
  tape tape_{this};
  const active_function* active_ = nullptr;
  bool has_disallowed_ops_ = false;
  bool is_backward_ = false;
  call_observer* observer_ = nullptr;
  std::source_location last_where_;
  std::uint64_t cut_place_ = 0;
  std::size_t segment_ = 0;
  int thread_limit_ = 0;  // the lowest that a recorded op was under
  bool has_body_thrown_ = false;
  bool is_watching_ = false;       // whether this call has taken snapshots from its start
  bool has_failed_check_ = false;  // in the latest graph that failed
  id read_node_ = none;            // whose elements that graph was run for
  std::exception_ptr late_error_;  // what `cut` has thrown, to be thrown again as the call ends

  object_list<known_plan> plans_;
  /// For each graph of a call, the plan that ran there last time. It is only a guess.
  std::uint16_t expected_[64]{};
  std::size_t last_found_ = 0;
  std::int64_t hits_ = 0;
  std::uint64_t call_number_ = 0;
  call_usage usage_;
  list<std::int64_t> values_;
  list<frame_output> outputs_;
  workspace memory_;

  list<const tensor_data*> arguments_;
  list<loan> loans_;
  list<tensor_data*> idle_proxies_;    // each with its own lent storage
  list<tensor_data*> results_;         // references to what the last graph computed
  object_list<ref<storage>> spares_;   // for each delivery
  object_list<ref<storage>> retired_;  // for each output, the buffer that its variable held before
  list<array_ref> sources_of_deliveries_;
  loop_runner copier_;
};

}  // namespace dyn::detail
