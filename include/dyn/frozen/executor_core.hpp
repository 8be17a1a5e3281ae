// The options and reports of an executor, and its engine.
#pragma once

#include <dyn/frozen/flow.hpp>

namespace dyn {

/// A graph with fewer ops than this has nothing to fuse, unless one is a composite such as `softmax`.
inline constexpr std::size_t min_fusion_group_ops = 2;
/// With fewer differentiable ops than this, a backward pass is not worth a plan of its own.
inline constexpr std::size_t min_autodiff_subgraph_ops = 5;

/// How an executor plans and runs its graph.
struct executor_options {
  /// Off, nothing is planned: each op runs alone, as in the plain function.
  bool optimize = true;
  /// The most specialised plans. Further kinds of inputs share one general plan, which takes any sizes.
  std::size_t bailout_depth = 16;
  /// A `for_loop` with a constant count fuses across its turns; see `max_whole_loop_turns`.
  bool unroll_loops = true;
  /// A `for_loop` whose count is a dynamic size or a tensor fuses across its turns too; see
  /// `loop_unroll_factor`.
  bool unroll_non_constant_loops = false;
  /// Ops on constants alone are computed once, when the executor is made.
  bool propagate_constants = true;
  /// Planning throws if a pointwise op or a reduction is stored for another that might have fused with it.
  bool strict_fusion = false;
  /// A graph below `min_fusion_group_ops` runs as plain ops. Off, it is kept apart as a kernel with a plan.
  bool inline_small_fusion_groups = true;
  /// A backward pass below `min_autodiff_subgraph_ops` runs as plain ops among the caller's. Off, it is kept
  /// apart as a graph with a plan.
  bool inline_small_autodiff_subgraphs = true;
  /// As in `dyn::options`.
  int threads = 0;
  std::string record = {};
  mode_choice mode = {};
  pass_list passes = {};
  std::string tuning_cache = {};
  std::optional<dyn::device> device = std::nullopt;
};

/// What an executor does for one kind of inputs.
struct execution_plan {
  /// The inputs and modes that it is for, such as "float32[4, 3] with strides [3, 1]"; empty for the general
  /// plan.
  std::string spec;
  bool is_general = false;
  /// The graphs that have been planned for it so far, with the kernels of each. Control flow ends a graph,
  /// and a backward pass is one more.
  std::vector<graph> graphs;
  std::vector<std::vector<kernel_info>> kernels;
  std::int64_t compiles = 0;
  /// Whether its runs after the second are one generated function, which gives the same bits as its kernels
  /// do.
  bool is_one_function = false;
  /// A sentence that says that it runs as one function, or why it does not. Empty if that has not been tried.
  std::string path = {};
};

/// What `executor::debug_state` returns.
struct executor_state {
  /// As it was given: not optimised, and with its dynamic sizes as symbols.
  dyn::graph graph;
  std::vector<execution_plan> plans;
  /// The general plan, once the bailout depth has been reached.
  std::optional<execution_plan> fallback;
};

namespace detail {

/// The elements of an input that a straight-line function can take. Any other gets an element type that fits
/// none.
inline array_ref plain_elements(const tensor_handle& input) {
  const tensor_data* const data = input.data.get();
  if (data != nullptr && data->pending == nullptr && data->device == 0 && !data->is_lost() &&
      (!input.past || (this_thread.modes & mode::no_grad) != 0))
    return data->elements();
  return {.type = static_cast<dtype>(0xff), .sizes = {}, .strides = {}};
}

/// What the copies of an executor share. It is abstract so that only a program that makes one compiles it.
class executor_core {
 public:
  virtual ~executor_core() = default;
  virtual tensors run(tensors inputs) = 0;
  /// Runs a straight-line function, if there is one for these arrays. Otherwise it gives nothing.
  virtual tensors run_as_one_function(span<const array_ref> inputs) = 0;
  virtual execution_plan plan_for(tensors inputs, std::optional<std::size_t> bailout_depth) = 0;
  virtual executor_state debug_state() = 0;
  /// Whether a run draws random numbers.
  virtual bool draws() const = 0;
};

DYN_LAZY std::shared_ptr<executor_core> make_executor_core(const graph& g, executor_options settings);
/// A run that can start on any thread, in the contexts that are in force now.
DYN_LAZY std::function<tensors()> executor_task(std::shared_ptr<executor_core> core, tensors inputs);

}  // namespace detail
}  // namespace dyn
