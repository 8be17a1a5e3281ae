// What the copies of one compiled function share: its options, its plans and its counts.
#pragma once

#include <algorithm>
#include <atomic>
#include <dyn/core/locks.hpp>
#include <dyn/core/logs.hpp>
#include <dyn/plan/registry.hpp>
#include <dyn/trace/journal.hpp>
#include <dyn/trace/tape.hpp>
#include <mutex>

namespace dyn::detail {

/// How a function's calls read the user's memory.
enum class lending : std::uint8_t {
  watched,   // from snapshots, to see whether the body changes it
  in_place,  // directly, since the body was not seen to change it
  copied,    // from snapshots, since the body was seen to change it
};

/// The size that a plan of this many ops is charged in its function's budget.
inline std::size_t size_in_budget(std::size_t ops) { return std::max(ops, budget::least_nodes); }

/// The plans that one call has run so far.
struct call_usage {
  std::size_t plans = 0, nodes = 0;
  bool has_compiled = false;
};

/// How often `dyn::reset` has been called, for caches that the journal does not know.
DYN_SHARED inline constinit std::atomic<std::uint64_t> reset_count{0};

/// An op that failed before it was recorded.
struct failed_op {
  const op_info& op;
  span<const operand> operands;
  attribute_values attributes;
};
/// Writes a graph that failed to a folder, while its exception is being handled. <dyn/io.hpp> sets it.
using failure_recorder = void (*)(const std::string& folder, const tape&, const failed_op*,
                                  const options&) noexcept;
DYN_SHARED inline constinit failure_recorder record_failure = nullptr;

/// A plan with what it was made for. It holds no tensor.
struct compiled_trace {
  list<std::uint64_t> key;
  std::uint64_t hash;
  std::size_t segment;  // how many graphs had run before it, in the call that made it
  graph guarded;
  owned<plan> code;
  std::size_t size;  // in the budget
  std::atomic<bool> evicted{false};
  std::atomic<bool> used{false};  // whether it has run since eviction last looked at it

  bool has_key(const tape& recorded) const;
  bool accepts(const tape& recorded, list<std::int64_t>& values) const {
    return has_key(recorded) && data_of(guarded).guards.accept(recorded.sources, values);
  }
};

/// One turn of a loop, and what became of making it a machine loop.
struct known_loop {
  list<std::uint64_t> key;
  graph turn;
  kernel_info kernel;
  std::shared_ptr<const void> code;  // an `unrolled_kernel`, which only a program with loops compiles
};

/// A sealed tape that no plan of the caller's accepts.
struct plan_request {
  const tape& recorded;
  std::uint64_t hash;
  std::size_t segment;
  span<const tensor_data* const> arguments;
  const frame& example;
  list<std::int64_t>& values;  // receives the symbols of the plan that is returned
  std::int64_t hits;           // runs of plans since the caller last asked
  call_usage& usage;
  span<compiled_trace* const> in_use;  // by this call
};

class function_state : public std::enable_shared_from_this<function_state> {
 public:
  /// Throws on an unknown back end or a bad option. `by_trait` holds the ops that the rule map keeps out.
  /// `in_place_of` replaces the back end.
  function_state(options chosen, op_set by_trait, std::source_location compiled_at, planner in_place_of);
  function_state(const function_state&) = delete;
  function_state& operator=(const function_state&) = delete;
  ~function_state();

  /// A plan that another caller made, or a new one. Null if the function has run out of compiles.
  std::shared_ptr<compiled_trace> plan_for(const plan_request& request);

  /// A context for one call. Without a lock, and without allocating unless calls overlap.
  call_context* acquire();
  void release(call_context* context);

  /// Drops the plans, the guard failures and the counts.
  void reset();
  /// Its plans, the oldest first.
  object_list<std::shared_ptr<compiled_trace>> plans();
  /// The function that has the plans for the bodies of its control flow.
  std::shared_ptr<function_state> inner();

  /// Whether its back end and passes compute as generated code does, and allow it.
  bool generates_code() const {
    return backend_.built_in == &make_fused_plan && passes_.generates_code && passes_.own_mm &&
           passes_.own_bmm && !passes_.pads_products;
  }
  /// Its latest machine loops, the oldest first.
  template <class Loop = known_loop>
  std::vector<std::shared_ptr<const Loop>> loops() {
    const std::lock_guard lock(mutex_);
    return {loops_.begin(), loops_.end()};
  }
  /// Null if there is none.
  template <class Loop = known_loop>
  std::shared_ptr<const Loop> find_loop(span<const std::uint64_t> key) {
    const std::lock_guard lock(mutex_);
    for (const std::shared_ptr<const Loop>& each : loops_) {
      if (std::equal(key.begin(), key.end(), each->key.begin(), each->key.end())) return each;
    }
    return nullptr;
  }
  template <class Loop>
  void add_loop(std::shared_ptr<const Loop> fresh) {
    const std::lock_guard lock(mutex_);
    if (loops_.size() < most_loops)
      loops_.push_back(std::move(fresh));
    else {
      std::rotate(loops_.begin(), loops_.begin() + 1, loops_.end());
      loops_.back() = std::move(fresh);
    }
  }
  bool logs(log_topic topic) const { return has(log_topics_, static_cast<std::size_t>(topic)); }

  const options settings;
  const op_set disallowed_by_trait;
  const std::source_location where;
  const std::string record_folder;  // for graphs that fail, or empty
  bool compiles_backward = true;
  /// False if its body only applies the ops of a frozen graph.
  bool runs_user_code = true;
  std::atomic<lending> loans{lending::watched};

 private:
  const resolved_backend backend_;
  const plan_settings passes_;
  const unsigned log_topics_;

 public:
  function_record& record;  // last, so that nothing can throw once it is open

 private:
  static constexpr std::size_t most_idle_contexts = 64, most_loops = 64;
  struct recent_miss {
    std::uint64_t hash = 0;
    std::uint32_t count = 0;
  };

  call_context* in_use() { return reinterpret_cast<call_context*>(this); }
  call_context* add_context();
  void drop_idle_contexts();
  void look_after_memory(call_context& context);
  bool may_compile(const plan_request& request);
  std::shared_ptr<compiled_trace> compile(const plan_request& request, const graph& traced,
                                          const compiled_trace* same_trace);
  void log_plan(const compiled_trace& fresh) const;
  void insert(std::shared_ptr<compiled_trace> fresh, const plan_request& request,
              object_list<std::shared_ptr<compiled_trace>>& evicted);

  /// Identifies the copy of dyn that made it. Another copy in the process would not see what this one
  /// records.
  const void* const library_copy_ = &reset_count;
  /// A context keeps its slot while it is in use, and leaves `in_use()` there.
  std::atomic<call_context*> idle_[most_idle_contexts]{};
  /// For each slot whose context may keep large buffers, 1 after its latest call and more as it stays idle.
  std::atomic<std::uint8_t> idleness_[most_idle_contexts]{};
  fork_safe_mutex mutex_;                               // for all below
  object_list<std::shared_ptr<compiled_trace>> plans_;  // the oldest first
  object_list<std::shared_ptr<const known_loop>> loops_;
  std::shared_ptr<function_state> inner_;
  std::size_t node_count_ = 0;
  std::size_t most_plans_ = budget::plans, most_nodes_ = budget::nodes;
  std::int64_t credit_ = budget::compiles * budget::hits_per_compile;
  list<recent_miss> misses_;
  bool has_warned_ = false;
};

/// Throws on an unknown back end or a bad option.
resolved_backend check_options(const options& settings);

std::shared_ptr<function_state> make_function_state(options settings, op_set by_trait,
                                                    std::source_location where,
                                                    planner in_place_of = nullptr);
/// Where graphs that fail are written, or nothing. Throws if the option is set and cannot be honoured.
std::string folder_for_failures(const options& settings);
[[noreturn]] void refuse_empty_function();

}  // namespace dyn::detail
