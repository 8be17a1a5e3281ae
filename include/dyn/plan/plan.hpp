// What a back end makes of a graph, and what it is given on each call.
#pragma once

#include <dyn/ir/graph_data.hpp>
#include <dyn/plan/settings.hpp>
#include <memory>
#include <string>
#include <vector>

namespace dyn {

/// One kernel of a plan, as `explain` shows it.
struct kernel_info {
  std::vector<graph::value_id> nodes;  // the ops that it computes, wholly or in part
  dyn::shape sizes;                    // of its loop
  std::size_t steps = 0;  // its statements and other ops; instantiated, each is a pass over each tile
  /// For each result that a later kernel reads from memory, why the two did not fuse.
  std::vector<std::string> not_fused;
  /// What each pass did to it, after the name of that pass and a colon.
  std::vector<std::string> passes = {};
  /// What its loop computes for each element, with a line for each instruction. Empty if it has no loop.
  std::string program = {};
  /// Whether machine code that dyn has generated runs its loop, wholly or in part, at the sizes that it was
  /// planned for.
  bool generated = false;
  /// For a loop on the CPU, how much of it is generated code, or why none is.
  std::string path = {};
};

namespace detail {

/// A result that a plan must give its elements. Its type and sizes are already set.
struct frame_output {
  tensor_data* result;
  /// Where the caller will copy it. The plan may write there itself, and then gives the result no elements.
  const array_ref* target = nullptr;
  /// A buffer to use, and to keep the new one in, when the result is only on its way to a target.
  ref<storage>* spare = nullptr;
};

/// One call of a plan. It holds one reference to each input, so an exclusive input may be overwritten.
struct frame {
  span<tensor_data* const> inputs;
  span<const std::uint64_t> scalars;
  span<const std::int64_t> sources;  // the integers that the guards read, such as the sizes of the inputs
  span<frame_output> outputs;
  size_values value_of;
  workspace* memory;
};

/// Hears of each op that took a slower way than was asked for.
class fallback_listener {
 public:
  /// It was given tensors on a device, and ran on the CPU.
  virtual void on_fallback(std::string_view op) = 0;
  /// It is a user's op with no rule for a transform. `sentence` says so, and what was done instead.
  virtual void on_missing_rule(const std::string& /*sentence*/) {}

 protected:
  ~fallback_listener() = default;
};

inline void note_fallback(std::string_view op) {
  if (this_thread.fallbacks != nullptr)
    DYN_VIRTUAL(this_thread.fallbacks, fallback_listener::on_fallback)(op);
}

template <class = void>
void note_missing_rule(text sentence) {
  if (this_thread.fallbacks != nullptr) this_thread.fallbacks->on_missing_rule(join(sentence));
}

/// What one caller keeps between its calls of one plan.
struct plan_state {
  virtual ~plan_state() = default;
  /// Drops the large buffers that no run has needed since this was last called.
  virtual void give_back_unneeded() {}
};

/// The compiled form of a graph, which threads may share. If `run` throws, no input and no target has been
/// written.
class plan {
 public:
  virtual ~plan() = default;
  virtual void run(frame& call, owned<plan_state>& state) const = 0;
  virtual std::vector<kernel_info> kernels() const { return {}; }
  /// Whether it tells a profiler of each kernel. Otherwise the whole graph is timed as one.
  virtual bool reports_kernels() const { return false; }
};

/// Planning may add guards to the graph.
owned<plan> make_fused_plan(const graph& g, const plan_settings& settings = {});
/// Plans only those of its ops that run on the CPU, and gives only their outputs.
owned<plan> make_cpu_plan(const graph& g, const plan_settings& settings);
owned<plan> make_eager_plan(const graph& g, const plan_settings& settings = {});

/// A line for each kernel, with its ops, and one for each reason that it did not fuse with a later one.
std::string kernels_text(const graph& g, span<const kernel_info> kernels);

/// Gives `result` the elements of `computed`.
inline void adopt_elements(tensor_data& result, const tensor_data& computed) {
  result.view.strides = computed.view.strides;
  result.view.offset = computed.view.offset;
  result.buffer = computed.buffer;
  result.device = computed.device;
}

}  // namespace detail
}  // namespace dyn
