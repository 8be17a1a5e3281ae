// Declares, with their types erased, the steps that call one another: freezing code, running a frozen graph,
// and control flow.
#pragma once

#include <dyn/frozen/freezer.hpp>

namespace dyn {

/// An unrolled loop with a constant count up to this is written out whole, and fuses with what is around it.
inline constexpr std::int64_t max_whole_loop_turns = 32;
/// Any other unrolled loop runs this many turns as one graph.
inline constexpr std::int64_t loop_unroll_factor = 8;

namespace detail {

using flow_body = std::function<tensors(tensors)>;

/// One use of control flow. Its `form` has no bodies yet.
struct flow_call {
  flow form;
  any_tensor key = {};  // unless it is set, the random numbers come from the thread's generator
  any_tensor head = {};
  tensors carried = {};
  flow_body bodies[2] = {};
  bool count_is_constant = true;
  bool has_user_code = false;  // in its bodies, which otherwise only apply a graph's ops
  bool keeps_state = false;    // a body can change its own members, so two turns say nothing of the third
  std::source_location where = {};
};

/// Control flow that runs now, rather than being recorded, ends a graph wherever it needs elements.
struct flow_policy {
  bool unrolls = true;
  bool unrolls_non_constant = false;
};

/// Records the flow as a node of a graph that is being frozen, and runs it otherwise. `now` is the policy of
/// an executor or a flow that is running it.
DYN_LAZY tensors apply_flow(flow_call call, const flow_policy* now = nullptr);

/// Freezes a body, and appends what it captures to `operands`. Returns tensors that only have its results'
/// types.
DYN_LAZY tensors freeze_body(flow& form, const flow_body& body, const std::vector<value_type>& arguments,
                             tensors& operands, std::source_location where);

/// Where the operands of a node of control flow lie.
struct flow_operands {
  std::size_t head, first_carried;
  std::size_t first_capture[3];  // of each body, and then their end

  explicit flow_operands(const flow& control)
      : head(control.has_key ? 1 : 0),
        first_carried(head + (control.has_head ? 1 : 0)),
        first_capture{first_carried + control.carried} {
    for (std::size_t k = 0; k < control.bodies.size(); ++k)
      first_capture[k + 1] = first_capture[k] + control.bodies[k].inputs().size() - control.arguments();
  }
  template <class Value>
  std::vector<Value> carried(const std::vector<Value>& all) const {
    return {all.data() + first_carried, all.data() + first_capture[0]};
  }
  template <class Value>
  std::vector<Value> captures(const std::vector<Value>& all, std::size_t body) const {
    return {all.data() + first_capture[body], all.data() + first_capture[body + 1]};
  }
};

/// A use of a node's control flow, with its key, its head and its carried values, but with no bodies yet.
DYN_LAZY flow_call call_without_bodies(const flow& control, const tensors& operands,
                                       span<const sym_int> symbols = {});

/// Moves this thread's generator past the numbers of `drawn`, the latest op, which took its seed and offset.
/// Returns the scalars that give a later op the same numbers.
DYN_LAZY draw_scalars finish_draw(const any_tensor& drawn);

/// The placement that runs a whole graph where its inputs are, unless the caller moves ops to a device.
DYN_LAZY std::uint32_t placement_for(std::span<const any_tensor> inputs);

/// A new seed from this thread's generator, as a tensor.
any_tensor draw_key();

/// What a frozen graph is run with.
struct graph_run {
  span<const sym_int> symbols;
  const flow_policy* now = nullptr;
  /// For each value, its elements if they are known already; may be empty.
  std::span<const any_tensor> folded = {};
};

/// Applies a graph's ops, as the code that made it would have: they are recorded, tracked or run at once.
DYN_LAZY tensors run_graph(const graph& g, tensors inputs, const graph_run& how);
/// `run_graph` for one node of control flow.
DYN_LAZY tensors run_flow_node(const flow& control, tensors operands, const graph_run& how,
                               std::source_location where);

/// An example input, and the dimensions whose sizes may differ in a run.
struct example_input {
  any_tensor value;
  dim_set dynamic = 0;
};

/// Traces `body` on tensors like the examples, and freezes it. `settings` are those of the function if it is
/// compiled, and otherwise null.
DYN_LAZY graph export_body(const flow_body& body, span<const example_input> examples, op_set by_trait,
                           const options* settings);
DYN_LAZY graph differentiate_graph(const graph& g);

/// A frozen graph of the ops on a tape that failed, with the tape's inputs. Its random ops keep their
/// numbers.
DYN_LAZY std::pair<graph, tensors> freeze_failure(const tape& recorded, const failed_op* last);

}  // namespace detail
}  // namespace dyn
