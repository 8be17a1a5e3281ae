// Makes a loop's program by running each of its kernels on symbolic packets.
#pragma once

#include <dyn/math/symbolic.hpp>
#include <dyn/plan/loop_program.hpp>

namespace dyn::detail {

class loop_tracer {
 public:
  loop_tracer(const fused_layout& plan, const plan_step& step)
      : plan_(plan), step_(step), loaded_(step.body.streams.size(), none) {}

  [[gnu::cold]] loop_program run() && {
    const scoped_value<scalar_fn*> tracing(simd::traced_function, &loop_.body);
    loop_.rank = step_.axes.size();
    for (const plan_array& array : step_.streams()) {
      const plan_buffer& buffer = plan_.buffers[array.buffer];
      loop_.streams.push_back({buffer.type, buffer.where == plan_buffer::place::position});
    }
    for (const loop_body::op& op : step_.body.ops) {
      const loop_body::operand* const in = &step_.body.operands[op.first_operand];
      id operands[max_kernel_operands] = {};
      for (id k = op.is_indexed() ? 1 : 0; k < op.operand_count; ++k)
        operands[k] = in[k].is_stream ? load(in[k].index) : results_[in[k].index];
      if (op.is_scatter()) {
        for (id k = 0; k < 2 * op.scatter_terms(); k += 2)
          loop_.stores.push_back({op.store, operands[k + 1], op.axes, operands[k]});
        results_.push_back(none);
        continue;
      }
      const id value = op.kernel != nullptr ? op.kernel->trace(operands)
                       : op.fold != nullptr ? reduce(op, operands)
                       : op.is_indexed()    ? load_indexed(op, in[0].index, operands)
                                            : operands[0];
      loop_.vary_along(op.axes & ~op.reduced);
      results_.push_back(value);
      if (op.store != none) loop_.stores.push_back({op.store, value, op.axes & ~op.reduced});
    }
    return std::move(loop_);
  }

 private:
  id add(opcode code, lane_type type, id index, id a = none) {
    const id added = simd::emit(code, type, a);
    loop_.body.ops[added].index = index;
    return added;
  }

  [[gnu::cold]] id load(id stream) {
    if (loaded_[stream] != none) return loaded_[stream];
    const plan_array& array = step_.arrays[stream];
    const plan_buffer& buffer = plan_.buffers[array.buffer];
    const lane_type type = loaded_type(buffer.type);
    // Narrower constants would need widening, which a load does.
    const bool is_literal = buffer.where == plan_buffer::place::constant && element_size(buffer.type) >= 4;
    loaded_[stream] = is_literal ? simd::emit_constant(type, buffer.bits) : add(opcode::load, type, stream);
    dim_set axes = 0;
    for (std::size_t d = 0; d < loop_.rank; ++d) axes |= same(array.view.strides[d], 0) ? 0 : dim_bit(d);
    loop_.vary_along(axes);
    return loaded_[stream];
  }

  /// A position that is out of range loads nothing, so a gather survives any index.
  [[gnu::cold]] id load_indexed(const loop_body::op& op, id stream, const id* operands) {
    using simd::emit;
    constexpr lane_type index_type = lane_type::int64;
    const auto on_indices = [](opcode code, id a, id b, id c = none) {
      return emit(code, index_type, a, b, c);
    };
    const id zero = simd::emit_constant(index_type, 0), one = simd::emit_constant(index_type, 1);
    id distance = none, is_inside = none;
    for (id k = 2; k < op.operand_count; k += 3) {
      id position = operands[k];
      if (loop_.body.ops[position].type != index_type) position = emit(opcode::convert, index_type, position);
      const id size = operands[k + 1];
      if (op.edges != edge_rule::fill) {
        const id last = on_indices(opcode::subtract, size, one);
        id before = zero, after = last;
        if (op.edges == edge_rule::wrap) {
          before = on_indices(opcode::add, position, size);
          after = on_indices(opcode::subtract, position, size);
        } else if (op.edges == edge_rule::reflect) {
          before = on_indices(opcode::subtract, zero, position);
          after = on_indices(opcode::add, on_indices(opcode::add, last, last), before);
        }
        const id unless_before =
            on_indices(opcode::select, on_indices(opcode::less, last, position), after, position);
        position =
            on_indices(opcode::select, on_indices(opcode::less, position, zero), before, unless_before);
      }
      const id not_negative = on_indices(opcode::less_equal, zero, position);
      const id fits = on_indices(opcode::bit_and, not_negative, on_indices(opcode::less, position, size));
      const id step = on_indices(opcode::multiply, position, operands[k + 2]);
      is_inside = is_inside == none ? fits : on_indices(opcode::bit_and, is_inside, fits);
      distance = distance == none ? step : on_indices(opcode::add, distance, step);
    }
    const id loaded =
        emit(opcode::load_indexed, loaded_type(loop_.streams[stream].type), distance, is_inside, operands[1]);
    loop_.body.ops[loaded].index = stream;
    return loaded;
  }

  [[gnu::cold]] id reduce(const loop_body::op& op, const id* operands) {
    const id value = op.operand_count == 2 ? op.fold->product->trace(operands) : operands[0];
    loop_.vary_along(op.axes);
    if (op.reduced == 0) return value;
    const lane_type type = loop_.body.ops[value].type;
    loop_program::reduction& fold = loop_.reductions.push_back({{}, none, op.reduced, op.fold->averages});
    {
      const scoped_value<scalar_fn*> tracing(simd::traced_function, &fold.combine);
      for (id k = 0; k < 2; ++k) fold.combine.ops[simd::emit(opcode::parameter, type, none)].index = k;
      fold.result = op.fold->trace();
    }
    return add(opcode::reduce, type, static_cast<id>(loop_.reductions.size() - 1), value);
  }

  const fused_layout& plan_;
  const plan_step& step_;
  loop_program loop_;
  list<id> loaded_;   // for each stream
  list<id> results_;  // for each op of the step
};

DYN_COLD loop_program program_of(const fused_layout& plan, const plan_step& step) {
  return loop_tracer(plan, step).run();
}

DYN_COLD std::vector<kernel_info> describe_kernels(const fused_layout& plan) {
  std::vector<kernel_info> all;
  for (const plan_step& step : plan.steps) {
    if (!step.is_kernel()) continue;
    all.push_back(step.info);
    all.back().program = program_text(program_of(plan, step));
  }
  return all;
}

}  // namespace dyn::detail
