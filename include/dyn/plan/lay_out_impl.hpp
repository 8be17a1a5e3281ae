// Turns groups into the steps of a plan, and gives each stored value a buffer.
#pragma once

#include <algorithm>
#include <bit>
#include <dyn/plan/fused_plan.hpp>

namespace dyn::detail {

class step_builder {
  using role = instruction::role;
  using place = plan_buffer::place;

 public:
  step_builder(const graph& g, const program& p, const grouping& groups)
      : graph_(g),
        p_(p),
        g_(groups),
        buffer_of_(p.code.size(), none),
        last_group_(p.code.size(), none),
        op_of_(groups.members.size(), none) {}

  [[gnu::cold]] fused_layout run() && {
    for (const graph::node& input : graph_.inputs().first(data_of(graph_).tensors.size())) {
      plan_.buffers.push_back({place::input, input.dtype, input.id, 0, product(extents_of(input.shape))});
    }
    for (const member& m : g_.members) {
      for (const member_operand& operand : operands_of(m)) {
        id& last = last_group_[p_.operands[operand.reading].source];
        if (operand.producer == none) last = std::min(last, m.group);
      }
    }
    for (const reading& output : p_.outputs) last_group_[output.source] = none;
    plan_.steps.reserve(g_.groups.size());
    for (id index = static_cast<id>(g_.groups.size()); index-- > 0;) {
      const group& next = g_.groups[index];
      plan_.steps.push_back({next.is_loop ? role::map : p_.code[g_.members[next.first].instruction].what});
      if (next.is_loop)
        write_loop(next, plan_.steps.back());
      else
        write_alone(g_.members[next.first], plan_.steps.back());
      describe(next, plan_.steps.back().info);
    }
    for (const reading& output : p_.outputs) plan_.outputs.push_back({buffer(output.source), output.view});
    return std::move(plan_);
  }

 private:
  span<const member_operand> operands_of(const member& m) const {
    return g_.operands.view(m.first_operand, m.operand_count);
  }
  id current_step() const { return static_cast<id>(plan_.steps.size() - 1); }

  [[gnu::cold]] id buffer(id source) {
    const instruction& i = p_.code[source];
    if (i.what == role::input) return static_cast<id>(i.bits);
    if (buffer_of_[source] == none) {
      const place where = i.what == role::scalar     ? place::scalar
                          : i.what == role::constant ? place::constant
                          : i.what == role::size     ? place::size
                          : i.what == role::position ? place::position
                                                     : place::temporary;
      buffer_of_[source] =
          plan_.buffers.push_back({where, i.type, where == place::scalar ? static_cast<id>(i.bits) : none,
                                   i.bits, where == place::size ? i.home.offset : product(i.home.sizes)});
    }
    return buffer_of_[source];
  }

  plan_array touch(id source, const layout& view) {
    plan_buffer& used = plan_.buffers[buffer(source)];
    used.first_step = std::min(used.first_step, current_step());
    used.last_step = current_step();
    return {buffer(source), view};
  }

  [[gnu::cold]] void write_alone(const member& m, plan_step& step) {
    const instruction& i = p_.code[m.instruction];
    step.op = i.op;
    step.attributes.append(p_.attributes_of(i));
    for (const reading& read : p_.operands_of(i)) step.arrays.push_back(touch(read.source, read.view));
    if (i.can_fail()) plan_.first_safe_step = current_step() + 1;
    if (i.what == role::check) return;
    if (i.what == role::assemble) {
      const id base = p_.operands[i.first_operand].source;
      step.copies_callers_data = i.bits != 0;
      if (!p_.code[base].is_leaf() && last_group_[base] == m.group) buffer_of_[m.instruction] = buffer(base);
    }
    step.arrays.push_back(touch(m.instruction, i.home));
  }

  /// The stream for `view`, whose dimensions lie along `axes`.
  [[gnu::cold]] id stream(plan_step& step, id source, const layout& view, const axis_map& axes) {
    plan_array array = touch(source, {step.axes, extents(step.axes.size(), 0), view.offset});
    std::uint64_t hash = mix(array.buffer, symbol::word(simplest(view.offset)));
    for (std::size_t d = 0; d < axes.size(); ++d) {
      if (axes[d] != no_axis && !same(view.sizes[d], 1)) array.view.strides[axes[d]] = view.strides[d];
    }
    for (const sym_int stride : array.view.strides) hash = mix(hash, hint(stride));
    const id known = streams_.find(hash, [&](id k) {
      return step.arrays[k].buffer == array.buffer && same(step.arrays[k].view, array.view);
    });
    if (known != none) return known;
    const plan_buffer& from = plan_.buffers[array.buffer];
    step.body.streams.push_back({from.type, from.where == place::position});
    streams_.insert(hash, static_cast<id>(step.arrays.size()));
    return step.arrays.push_back(array);
  }

  [[gnu::cold]] void write_loop(const group& loop, plan_step& step) {
    loop_body& body = step.body;
    step.axes = loop.axes;
    streams_ = {};
    for (id index = loop.first; index != none; index = g_.members[index].next) {
      const member& m = g_.members[index];
      if (m.readers == 0 && !m.stored) continue;
      const instruction& i = p_.code[m.instruction];
      loop_body::op op{.kernel = m.kernel,
                       .fold = i.what == role::reduce ? i.op->fold : nullptr,
                       .first_operand = static_cast<id>(body.operands.size()),
                       .operand_count = m.operand_count,
                       .axes = m.spans,
                       .reduced = reduced_loop_axes(i, m.axes),
                       .type = i.type,
                       .used = m.readers != 0,
                       .edges = i.edges,
                       .checks_positions = i.checks_positions};
      op.totals_row_major = op.fold != nullptr && op.reduced == op.axes &&
                            std::ranges::is_sorted(memory_order(p_.operands[i.first_operand].view));
      if (i.checks_positions) {
        plan_.first_safe_step = current_step() + 1;
        plan_.has_fused_checks = true;
      }
      for (const member_operand& operand : operands_of(m)) {
        const reading& read = p_.operands[operand.reading];
        body.operands.push_back(
            operand.producer != none
                ? loop_body::operand{op_of_[operand.producer], false}
                : loop_body::operand{stream(step, read.source, read.view, g_.members[operand.reader].axes),
                                     true});
      }
      layout home = i.home;
      if (i.is_scatter()) {
        const auto dim = static_cast<std::size_t>(std::countr_zero(i.reduced));
        op.target = step.targets.push_back(
            {home.sizes[dim], std::exchange(home.strides[dim], 0), product(home.sizes)});
      } else if (p_.is_gather(i)) {
        op.target = step.targets.push_back({p_.size_operand(i, 3), p_.size_operand(i, 4), 0});
      }
      if (m.stored) op.store = stream(step, i.what == role::piece ? i.target : m.instruction, home, m.axes);
      // A copy of a result from this loop is no work: the op that computes it can write it there.
      const loop_body::operand from = body.operands[op.first_operand];
      loop_body::op* producer =
          op.kernel == nullptr && op.fold == nullptr && !op.is_indexed() && !from.is_stream
              ? &body.ops[from.index]
              : nullptr;
      if (producer != nullptr && producer->kernel != nullptr && producer->store == none &&
          producer->axes == op.axes) {
        producer->store = op.store;
        op_of_[index] = from.index;
      } else {
        op_of_[index] = body.ops.push_back(op);
      }
    }
    step.info.steps = body.ops.size();
  }

  [[gnu::cold]] void describe(const group& done, kernel_info& info) const {
    const instruction& first = p_.code[g_.members[done.first].instruction];
    info.sizes = done.is_loop ? done.axes : first.home.sizes;
    for (id index = done.first; index != none; index = g_.members[index].next) {
      const member& m = g_.members[index];
      const id node = p_.code[m.instruction].node;
      if (info.nodes.empty() || info.nodes.back() != node) info.nodes.push_back(node);
      if (m.why_stored != nullptr)
        info.not_fused.push_back(join({graph_.value(node).op, " (%", node, ") is stored: ", m.why_stored}));
    }
  }

  const graph& graph_;
  const program& p_;
  const grouping& g_;
  fused_layout plan_;
  list<id> buffer_of_;   // for each instruction
  list<id> last_group_;  // the last to read each instruction from memory; none for an output
  list<id> op_of_;       // for each member, in its loop's body
  hash_index streams_;
};

DYN_COLD fused_layout lay_out(const graph& g, const program& p, const grouping& groups) {
  return step_builder(g, p, groups).run();
}

}  // namespace dyn::detail
