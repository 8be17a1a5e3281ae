// One compiled call in progress. A context is kept for the next call, so that a warm call allocates nothing.
#pragma once

#include <dyn/kernel/loop.hpp>
#include <dyn/trace/dispatch.hpp>
#include <dyn/trace/function_state.hpp>
#include <dyn/trace/op_rules.hpp>

namespace dyn::detail {

/// Hears of each graph and break of a call, for `explain`.
class call_observer : public fallback_listener {
 public:
  virtual ~call_observer() = default;
  /// `code` is null for a graph that ran without a plan.
  virtual void on_graph(const graph& g, const plan* code) = 0;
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

  /// A proxy that reads the caller's memory until the call ends.
  ref<tensor_data> lend(const array_ref& array, const void* fixed_sizes);
  /// Copies an argument now, so that other threads can go on reading it after the call.
  void end_loan(const storage& lent);
  void name_argument(std::size_t position, const tensor_data* tensor);

  ref<tensor_data> apply(const op_info& op, span<const operand> operands, attribute_values attributes,
                         std::source_location where);
  /// Whether `apply` would do no more than call `note_op` and record an op that has no check.
  bool records_plainly() const {
    return !has_disallowed_ops_ && run_time_rules.empty() && tape_.nodes.size() < budget::trace_length;
  }
  /// Returns the location that the op gets.
  std::source_location note_op(std::source_location where) {
    if (thread_limit != 0 && (thread_limit_ == 0 || thread_limit < thread_limit_))
      thread_limit_ = thread_limit;
    return where.line() != 0 ? last_where_ = where : last_where_;
  }
  void break_graph(text reason, std::source_location where);

  /// Computes what is held, delivers the results, and ends the loans. Whatever it throws, the call is over.
  void finish(span<delivery> deliveries);

  /// Runs what is recorded, without that being a break.
  void cut() { flush(); }

  tape& recording() { return tape_; }
  function_state& function() const { return function_; }

  std::atomic<call_context*>* slot = nullptr;  // where its function keeps it between calls, if there is room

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
  };
  /// The array as it was lent: its proxy may be given a copy.
  struct loan {
    tensor_data* proxy;  // a reference
    array_ref array;
  };

  bool is_disallowed(std::string_view op) const;
  void cut_if_due();
  void flush(span<delivery> deliveries = {}, bool is_last = false);
  void run_tape(span<delivery> deliveries);
  void retire_old_values();
  void aim_at(span<delivery> deliveries);
  void run_observed(const graph& g, const plan* code, frame& call, owned<plan_state>& state);
  known_plan* find_plan(const frame& call);
  bool can_run(const known_plan& known);
  known_plan* search_plans(const frame& call);
  known_plan* fetch_plan(const frame& call, std::uint64_t hash);
  void recover();
  [[noreturn]] void give_up();
  bool loans_are_private() const;
  void end_loans();
  void prepare(delivery& item, span<const delivery> all, ref<storage>& spare, array_ref& from);

  function_state& function_;
  tape tape_{this};
  const active_function* active_ = nullptr;
  bool has_disallowed_ops_ = false;
  bool is_backward_ = false;
  call_observer* observer_ = nullptr;
  std::source_location last_where_;
  std::uint64_t cut_place_ = 0;
  std::size_t segment_ = 0;
  int thread_limit_ = 0;  // the lowest that a recorded op was under

  object_list<known_plan> plans_;
  /// For each graph of a call, the plan that ran there last time. It is only a guess.
  std::uint16_t expected_[64]{};
  std::int64_t hits_ = 0;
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
