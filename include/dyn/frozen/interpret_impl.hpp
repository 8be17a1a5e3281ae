// Applies the ops of a frozen graph to tensors.
#pragma once

#include <dyn/core/generator.hpp>
#include <dyn/frozen/flow.hpp>
#include <dyn/ir/replay.hpp>
#include <dyn/trace/tape.hpp>

namespace dyn::detail {

DYN_LAZY DYN_CORE flow_call call_without_bodies(const flow& control, const tensors& operands,
                                                span<const sym_int> symbols) {
  flow_call call{{.kind = control.kind,
                  .has_key = control.has_key,
                  .has_head = control.has_head,
                  .takes_index = control.takes_index,
                  .carried = control.carried,
                  .inputs = control.inputs,
                  .count = bound(control.count, symbols),
                  .bodies = {},
                  .reports_reached = control.reports_reached,
                  .scanned = control.scanned}};
  call.count_is_constant = !control.has_head && !simplest(control.count).is_symbolic();
  const flow_operands at(control);
  if (control.has_key) call.key = operands[0];
  if (control.has_head) call.head = operands[at.head];
  call.carried = at.carried(operands);
  return call;
}

DYN_LAZY DYN_CORE tensors run_flow_node(const flow& control, tensors operands, const graph_run& how,
                                        std::source_location where) {
  flow_call call = call_without_bodies(control, operands, how.symbols);
  call.where = where;
  // A custom function's derivative runs after this has returned, so each body owns what it needs.
  const auto symbols = std::make_shared<const list<sym_int>>(how.symbols);
  const flow_policy* const now = control.kind != flow_kind::function ? how.now : nullptr;
  for (std::size_t k = 0; k < control.bodies.size(); ++k) {
    call.bodies[k] = [body = control.bodies[k], captured = flow_operands(control).captures(operands, k),
                      symbols, now](tensors arguments) {
      arguments.insert(arguments.end(), captured.begin(), captured.end());
      return run_graph(body, std::move(arguments), {*symbols, now});
    };
  }
  operands.clear();
  return apply_flow(std::move(call), how.now);
}

DYN_LAZY DYN_CORE draw_scalars finish_draw(const any_tensor& drawn) {
  if (tape_freezer* freezing = active_freezer())
    return freezing->mark_draw(true, access::whole(drawn).past.get());
  generator& source = default_generator();
  const draw_scalars used{source.seed(), source.offset()};
  source.discard(static_cast<std::uint64_t>(drawn.numel()));
  return used;
}

DYN_LAZY DYN_CORE std::uint32_t placement_for(std::span<const any_tensor> inputs) {
  if ((this_thread.modes & mode::moves_operands) != 0) return this_thread.modes & mode::placement;
  for (const any_tensor& value : inputs) {
    if (const device_id device = access::data(value).device)
      return mode::on(device) | mode::moves_operands | mode::keeps_copies;
  }
  return this_thread.modes & mode::placement;
}

/// The rule that applies each op as the code that made the graph would have.
template <class = void>
class graph_interpreter : public replay_rule {
  using step_type = replayed_node<any_tensor>;

 public:
  graph_interpreter(const graph& g, tensors inputs, const graph_run& how)
      : graph_(g), data_(data_of(g)), how_(how), values_(std::move(inputs)), scalars_(data_.scalars) {
    values_.resize(data_.values.size());
    const std::size_t first = g.inputs().size();
    for (std::size_t k = 0; data_.frozen && k < data_.frozen->constants.size(); ++k)
      values_[first + k] = data_.frozen->constants[k];
  }

  tensors run() {
    callers_modes_ = (this_thread.modes & (mode::no_grad | mode::inference)) |
                     placement_for(std::span(values_).first(data_.tensors.size()));
    replay(graph_, values_.data(), *this,
           data_.frozen ? span<const id>(data_.frozen->last_readers) : span<const id>());
    tensors outputs;
    outputs.reserve(data_.outputs.size());
    for (const id output : data_.outputs) outputs.push_back(values_[output]);
    return outputs;
  }

  sym_int bind(sym_int attribute) const { return bound(attribute, how_.symbols); }
  std::uint32_t modes(const value_details& about) const {
    return callers_modes_ | (about.modes & ~mode::placement);
  }
  void apply(const step_type& step) {
    if (!how_.folded.empty() && access::handle(how_.folded[step.node.id]))
      step.result() = how_.folded[step.node.id];
    else if (step.op().kind == op_kind::frozen)
      apply_frozen(step);
    else
      apply_op(step);
  }
  void drop(id index, any_tensor& value) const {
    // An input that the caller has moved in is like a variable that gets a new value.
    if (index < data_.tensors.size() && this_thread.recording != nullptr && access::handle(value))
      this_thread.recording->note_replaced(access::data(value));
    value = {};
  }

 private:
  void apply_op(const step_type& step) {
    const graph::node& node = step.node;
    const value_details& about = step.about;
    operands_.clear();
    for (std::size_t k = 0; k < step.operand_count(); ++k) {
      operand& in = operands_[operands_.push_back({})];
      const any_tensor& value = step.operand(k);
      const std::size_t scalar = node.inputs[k] - data_.tensors.size();
      if (scalar >= data_.scalars.size())
        in = {&access::data(value), {}, step.is_last_read(k), access::whole(value).past.get()};
      else if (data_.frozen)
        in.bits = scalars_[scalar];
      else  // the graph of a compiled call takes its scalars as inputs
        std::memcpy(&in.bits, read_elements("executor", access::data(value), {})->first_element(),
                    element_size(value.dtype()));
    }
    if (about.test.run != nullptr) test(about, step.attributes);
    if (about.draws) {
      operands_[0].bits = default_generator().seed();
      operands_[1].bits = default_generator().offset();
    }
    any_tensor& result = step.result() =
        access::wrap<any_tensor>(dispatch(*about.op, operands_, step.attributes, node.where));
    if (about.offer != nullptr) offer(&access::data(result), *about.offer);
    if (!about.draws) return;
    const draw_scalars drawn = finish_draw(result);
    scalars_[node.inputs[0] - data_.tensors.size()] = drawn.seed;
    scalars_[node.inputs[1] - data_.tensors.size()] = drawn.offset;
  }

  void test(const value_details& about, attribute_values attributes) {
    shapes_.clear();
    for (const operand& in : operands_) shapes_.push_back(operand_sizes(in));
    about.test.run(about.test.rules, *about.op, shapes_, attributes);
  }

  /// The "result" nodes of control flow come straight after it.
  void apply_frozen(const step_type& step) {
    if (step.about.op == &frozen_op::random_key) step.result() = draw_key();
    if (step.about.control == nullptr) return;
    tensors operands;
    operands.reserve(step.operand_count());
    for (std::size_t k = 0; k < step.operand_count(); ++k) operands.push_back(step.operand(k));
    for (std::size_t k = 0; k < step.operand_count(); ++k) {
      if (step.is_last_read(k)) drop(step.node.inputs[k], step.operand(k));
    }
    tensors results = run_flow_node(*step.about.control, std::move(operands), how_, step.node.where);
    std::move(results.begin(), results.end(), &step.result());
  }

  const graph& graph_;
  const graph_data& data_;
  const graph_run& how_;
  tensors values_;
  list<std::uint64_t> scalars_;  // the graph's, with the seed and offset of each draw so far
  std::uint32_t callers_modes_ = 0;
  list<operand> operands_;
  list<const extents*> shapes_;
};

DYN_LAZY DYN_CORE tensors run_graph(const graph& g, tensors inputs, const graph_run& how) {
  return graph_interpreter<>(g, std::move(inputs), how).run();
}

}  // namespace dyn::detail
