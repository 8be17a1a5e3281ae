// Control flow on a batch. Where all elements decide alike, it is the same flow with batched bodies.
// Otherwise every element runs each branch or iteration, and keeps only the results that it would have
// computed alone.
#pragma once

#include <dyn/ir/replay.hpp>
#include <dyn/ops/pointwise/compare.hpp>
#include <dyn/ops/typed_call.hpp>
#include <dyn/transforms/batch/batched_op.hpp>

namespace dyn::detail {

/// What all the ops under one `vmap` share.
struct batching {
  sym_int batch;
  /// Whether a random op draws for each element. It does not in control flow that repeats numbers drawn
  /// outside.
  bool draws_for_each = true;
  /// Whether the ops are in control flow whose random numbers a backward pass may have to repeat.
  bool is_under_key = false;
  /// If it is set, a bool for each element. False marks one that would not have run these ops by itself, and
  /// whose results are discarded.
  any_tensor is_active = {};
};

template <erased Tensor>
std::vector<batched_value<Tensor>> run_batched(const graph& g, std::vector<batched_value<Tensor>> inputs,
                                               const batching& how);

/// The rule that only finds which values may differ among the elements.
struct batch_analysis : replay_rule {
  bool draws_for_each;

  template <class Flag>
  void apply(const replayed_node<Flag>& step) const {
    if (step.about.draws) step.operand(0) = draws_for_each;
    step.result() = step.about.op == &frozen_op::random_key && draws_for_each;
    for (std::size_t k = 0; k < step.operand_count(); ++k) step.result() |= step.operand(k);
  }
};

template <erased Tensor>
class flow_rules {
  using value = batched_value<Tensor>;
  using values = std::vector<value>;
  using plain_values = std::vector<Tensor>;
  using flags = std::vector<std::uint8_t>;

 public:
  flow_rules(const flow& control, values operands, batching how, std::source_location where)
      : control_(control),
        at_(control),
        operands_(std::move(operands)),
        carried_(at_.carried(operands_)),
        how_(std::move(how)),
        where_(where) {
    if (!control.has_key) return;
    how_.draws_for_each = operands_[0].is_own_seed;
    how_.is_under_key = true;
  }

  values run() {
    switch (control_.kind) {
      case flow_kind::cond: return head().is_batched ? both_branches() : one_branch();
      case flow_kind::gradient: return gradient();
      case flow_kind::function: return function();
      default: return loop();
    }
  }

 private:
  /// One of the bodies with what it captures. It owns them, since a custom function's derivative runs later.
  struct body {
    graph ops;
    values captures;
    batching how;

    values operator()(values arguments) const {
      arguments.insert(arguments.end(), captures.begin(), captures.end());
      return run_batched(ops, std::move(arguments), how);
    }
    /// Which results may differ among the elements, given which arguments do.
    flags differing(flags known) const {
      for (const value& each : captures) known.push_back(each.differs());
      known.resize(data_of(ops).values.size());
      batch_analysis rule{{}, how.draws_for_each};
      replay(ops, known.data(), rule);
      flags found;
      found.reserve(ops.outputs().size());
      for (const id output : ops.outputs()) found.push_back(known[output]);
      return found;
    }
  };

  body body_at(std::size_t k) const { return {control_.bodies[k], at_.captures(operands_, k), how_}; }
  const value& head() const { return operands_[at_.head]; }

  flow_call new_call(const values& carried) const {
    flow_call call = call_without_bodies(control_, tensors_in(operands_));
    call.carried = tensors_in(carried);
    call.where = where_;
    return call;
  }

  static plain_values tensors_in(const values& all) {
    plain_values found(all.size());
    for (std::size_t k = 0; k < all.size(); ++k) found[k] = all[k].tensor;
    return found;
  }
  static flags flags_of(const values& all) {
    flags found(all.size());
    for (std::size_t k = 0; k < all.size(); ++k) found[k] = all[k].is_batched;
    return found;
  }
  static values marked(const plain_values& all, const flags& is_batched) {
    values found(all.size());
    for (std::size_t k = 0; k < all.size(); ++k) found[k] = {all[k], is_batched[k] != 0};
    return found;
  }
  /// Makes a batch of each value that `is_batched` names.
  static values spread(values all, const flags& is_batched, sym_int batch) {
    for (std::size_t k = 0; k < all.size(); ++k) {
      if (is_batched[k] != 0) all[k].spread(batch);
    }
    return all;
  }
  static values spread_all(values all, sym_int batch) { return spread(all, flags(all.size(), 1), batch); }

  values one_branch() const {
    const flags arguments = flags_of(carried_);
    flags results = body_at(0).differing(arguments);
    for (std::size_t k = 0; const std::uint8_t differs : body_at(1).differing(arguments))
      results[k++] |= differs;
    flow_call call = new_call(carried_);
    for (std::size_t k = 0; k < 2; ++k) {
      call.bodies[k] = [&, k](const plain_values& in) {
        return tensors_in(spread(body_at(k)(marked(in, arguments)), results, how_.batch));
      };
    }
    return marked(apply_flow(std::move(call)), results);
  }

  values both_branches() const {
    const auto is_first = one_for_each(head().tensor).template to<later<bool, Tensor>>({});
    const auto first = [&] { return only_for(is_first, body_at(0), carried_); };
    const auto second = [&] { return only_for(!is_first, body_at(1), carried_); };
    // A backward pass may get here where the forward pass took one branch, and must move the generator as
    // that did.
    const plain_values of_first = how_.is_under_key ? as_branch(true, first) : first();
    const plain_values results =
        chosen(is_first, of_first, control_.has_key ? as_branch(false, second) : second());
    return marked(results, flags(results.size(), 1));
  }

  values loop() const {
    const body turn = body_at(control_.bodies.size() - 1);
    const std::size_t first = control_.takes_index ? 1 : 0, kept = control_.carried - control_.scanned;
    // A carried value is a batch from the start if any iteration could make it one.
    flags arguments = flags_of(carried_), results;
    arguments.insert(arguments.begin(), first, 0);
    for (flags before; std::exchange(before, arguments) != arguments;) {  // a loop has at least one argument
      results = turn.differing(arguments);
      for (std::size_t k = 0; k < kept; ++k) results[k] = arguments[first + k] |= results[k];
    }
    const bool has_test = control_.kind == flow_kind::while_loop;
    if (has_test ? body_at(0).differing(arguments)[0] != 0 : control_.has_head && head().is_batched)
      return until_all_stop(turn);

    values start = spread(carried_, {arguments.begin() + static_cast<std::ptrdiff_t>(first), arguments.end()},
                          how_.batch);
    for (value& rows : std::span(start).subspan(kept)) {
      if (rows.is_batched) rows.tensor = with_axis_moved(rows.tensor, 0, 1);
    }
    flow_call call = new_call(start);
    if (has_test)
      call.bodies[0] = [&](const plain_values& in) { return tensors_in(body_at(0)(marked(in, arguments))); };
    call.bodies[has_test ? 1 : 0] = [&](const plain_values& in) {
      return tensors_in(spread(turn(marked(in, arguments)), results, how_.batch));
    };
    values found = marked(apply_flow(std::move(call)), results);
    for (value& rows : std::span(found).subspan(kept)) {
      if (rows.is_batched) rows.tensor = with_axis_moved(rows.tensor, 1, 0);
    }
    return found;
  }

  /// A loop whose elements stop at different iterations. It also carries which of them go on, and the
  /// iteration's number.
  values until_all_stop(const body& turn) const {
    using flag = later<bool, Tensor>;
    using number = later<std::int64_t, Tensor>;
    const auto goes_on = [&](const tensor<number>& index, const values& now) -> tensor<flag> {
      if (control_.has_head) return index < one_for_each(head().tensor).template to<number>({});
      return one_for_each(body_at(0)(now)[0].spread(how_.batch)).template to<flag>({});
    };
    const flags all_batched(carried_.size(), 1);
    const values start = spread_all(carried_, how_.batch);
    const tensor<number> zero = dyn::zeros<number>({});
    flow_call call = new_call(start);
    call.form = {.kind = flow_kind::while_loop, .has_key = control_.has_key, .bodies = {}};
    const auto first_test = [&] {
      const tensor<flag> starts = goes_on(zero, start);
      return plain_values{is_set(how_.is_active) ? among_active(starts) : starts};
    };
    call.carried.push_back((control_.has_key ? as_branch(false, first_test) : first_test())[0]);
    call.carried.push_back(zero);
    call.bodies[0] = [](const plain_values& in) {
      return plain_values{dyn::any(in[in.size() - 2].template as<flag>())};
    };
    call.bodies[1] = [&](plain_values in) {
      const tensor<number> index = in.back().template as<number>(), next = index + 1;
      const tensor<flag> is_on = in[in.size() - 2].template as<flag>();
      in.resize(in.size() - 2);
      values arguments = marked(in, all_batched);
      if (control_.takes_index) arguments.insert(arguments.begin(), {index});
      plain_values out = chosen(is_on, only_for(is_on, turn, std::move(arguments)), in);
      out.push_back(dyn::logical_and(is_on, goes_on(next, marked(out, all_batched))));
      out.push_back(next);
      return out;
    };
    plain_values results = apply_flow(std::move(call));
    results.resize(carried_.size());
    return marked(results, all_batched);
  }

  /// With a copy of the targets for each element, the gradient of the whole batch holds each element's own.
  values gradient() const {
    const std::size_t targets = control_.carried - 1;
    flow_call call = new_call(spread_all(carried_, how_.batch));
    call.bodies[0] = [&](const plain_values& in) {
      return tensors_in(spread_all(body_at(0)(marked(in, flags(targets, 1))), how_.batch));
    };
    const plain_values results = apply_flow(std::move(call));
    flags is_batched(targets, 1);
    is_batched.resize(results.size());  // whether a target was reached is one flag for all
    return marked(results, is_batched);
  }

  /// The carried values are a custom function's result, its inputs, and what it saved.
  values function() const {
    flags is_batched = flags_of(carried_);
    std::fill_n(is_batched.begin(), 1 + control_.inputs, 1);
    flow_call call = new_call(spread(carried_, is_batched, how_.batch));
    is_batched.erase(is_batched.begin(), is_batched.begin() + control_.inputs);
    body derivative = body_at(0);
    derivative.how.is_active = {};  // it may belong to a graph that has ended by then
    call.bodies[0] = [derivative, is_batched](const plain_values& in) {
      return tensors_in(spread_all(derivative(marked(in, is_batched)), derivative.how.batch));
    };
    return marked(apply_flow(std::move(call)), {1});
  }

  Tensor one_for_each(const Tensor& batch) const { return reshaped(batch, extents(1, how_.batch)); }

  /// For each element, its `first` tensors if its flag is set, and otherwise its `second`.
  template <class Flags>
  static plain_values chosen(const Flags& is_first, plain_values first, const plain_values& second) {
    for (std::size_t k = 0; k < first.size(); ++k) {
      value mask{is_first, true};
      mask.align(sizes_of(first[k]).size() - 1);
      first[k] = visit(first[k].dtype(), [&]<class T>(T /*type*/) -> Tensor {
        return dyn::where(mask.tensor.template as<bool>(), first[k].template as<T>(),
                          second[k].template as<T>());
      });
    }
    return first;
  }

  /// Runs a body for all elements, but lets no gradient out of it where `runs` is false. That gradient would
  /// be zero times a derivative that may be infinite or NaN.
  plain_values only_for(const tensor<later<bool, Tensor>>& runs, body code, values arguments) const {
    code.how.is_active = is_set(how_.is_active) ? among_active(runs) : runs;
    for (values* const inputs : {&arguments, &code.captures}) {
      for (value& each : *inputs) {
        if (!any_tracked({&each.tensor, 1})) continue;
        const Tensor batch = each.spread(how_.batch);
        const Tensor fixed = [&] {
          const scoped_value untracked(this_thread.modes, this_thread.modes | mode::no_grad);
          return viewed<op::expand>(batch, as_attributes(sizes_of(batch)));
        }();
        each.tensor = chosen(runs, {batch}, {fixed})[0];
      }
    }
    return tensors_in(spread_all(code(std::move(arguments)), how_.batch));
  }

  template <class Flags>
  Flags among_active(const Flags& flagged) const {
    return dyn::logical_and(flagged, how_.is_active.template as<element_of<Flags>>());
  }

  /// Runs `work` with the random numbers that the first or the second branch of a `cond` has under the flow's
  /// key.
  template <class Work>
  plain_values as_branch(bool is_first, const Work& work) const {
    flow_call call{{.kind = flow_kind::cond, .has_key = control_.has_key, .has_head = true, .bodies = {}},
                   control_.has_key ? operands_[0].tensor : Tensor(),
                   dyn::full<later<bool, Tensor>>({}, is_first)};
    call.bodies[0] = call.bodies[1] = [&](const plain_values& /*none*/) { return work(); };
    return apply_flow(std::move(call));
  }

  const flow& control_;
  flow_operands at_;
  values operands_, carried_;
  batching how_;
  std::source_location where_;
};

}  // namespace dyn::detail
