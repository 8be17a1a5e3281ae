// Runs an op that is not recorded.
#pragma once

#include <dyn/plan/listener.hpp>
#include <dyn/trace/dispatch.hpp>

namespace dyn::detail {

/// Whether it is a composite that reduces a large tensor. Op by op, it would store arrays as long as that.
inline bool is_large_reduction(const op_info& op, span<const operand> operands, attribute_values attributes) {
  constexpr std::int64_t least_elements = std::int64_t{1} << 20;
  if (op.kind != op_kind::composite || operands.empty() || operands.size() > max_typed_operands ||
      operands[0].tensor == nullptr || mode::device_of(this_thread.modes) != 0 ||
      volume(operands[0].tensor->view.sizes) <= least_elements)
    return false;
  const extents* shapes[max_typed_operands];
  for (std::size_t k = 0; k < operands.size(); ++k) shapes[k] = operand_sizes(operands[k]);
  const extents sizes = infer_shape(op, {shapes, operands.size()}, attributes);
  const bool has_axes = !op.attributes.empty() && op.attributes[0].kind == attribute_kind::axes;
  return sizes.empty() || (has_axes && volume(sizes) < volume(*shapes[0]));
}

/// Plans and runs a graph that has only this op.
DYN_COLD ref<tensor_data> run_fused(const op_info& op, span<const operand> operands,
                                    attribute_values attributes) {
  tape steps(nullptr);
  ref<tensor_data> result = steps.record(op, operands, attributes, {});
  if (op.check != nullptr) check_operand(op, operands[op.checked], attributes);
  steps.seal();
  const graph g = generalise(steps.to_graph({}), steps.sources, nullptr, size_policy::never);
  const owned<plan> code = make_cpu_plan(g, {});
  list<std::int64_t> values;
  data_of(g).guards.symbols.evaluate(steps.sources, values);
  frame_output output{result.get()};
  workspace memory;
  frame call{steps.inputs, steps.scalars, steps.sources, {&output, 1}, {values.data()}, &memory};
  owned<plan_state> state;
  code->run(call, state);
  return result;
}

inline ref<tensor_data> run_at_once(const op_info& op, span<const operand> operands,
                                    attribute_values attributes) {
  return is_large_reduction(op, operands, attributes) ? run_fused(op, operands, attributes)
                                                      : run_eager(op, operands, attributes);
}

DYN_CORE ref<tensor_data> run_checked(const op_info& op, span<const operand> operands,
                                      attribute_values attributes) {
  for (const operand& in : operands) {
    if (in.tensor != nullptr) require_elements(op.name, *in.tensor);
  }
  if (this_thread.listener == nullptr || op.kind == op_kind::view)
    return run_at_once(op, operands, attributes);
  kernel_run run{now(), 0, 0, nullptr, {}, op.name};
  ref<tensor_data> result;
  {
    // A composite's ops are part of it.
    const scoped_value<kernel_listener*> as_one(this_thread.listener, nullptr);
    result = run_at_once(op, operands, attributes);
  }
  run.finish = now();
  run.bytes = bytes_of(*result);
  for (const operand& in : operands) run.bytes += in.tensor != nullptr ? bytes_of(*in.tensor) : 0;
  DYN_VIRTUAL(this_thread.listener, kernel_listener::on_kernel)(run);
  return result;
}

}  // namespace dyn::detail
