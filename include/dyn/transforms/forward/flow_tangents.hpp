// Forward mode through control flow in a frozen graph: the same flow, whose bodies carry tangents beside
// their values.
//
// Control flow that runs at once needs none of this, since each of its ops is tracked.
#pragma once

#include <dyn/transforms/forward/tangent_step.hpp>

namespace dyn::detail {

template <erased Tensor>
class flow_tangents {
  using values = std::vector<Tensor>;

 public:
  flow_tangents(const flow& control, with_tangents<Tensor> operands)
      : control_(control),
        at_(control),
        operands_(std::move(operands)),
        carried_{at_.carried(operands_.values), at_.carried(operands_.tangents)} {}

  /// A tangent for each result. That of one which is not floating is not set.
  values run() const {
    if (control_.kind == flow_kind::cond) return of_branches();
    return control_.kind == flow_kind::gradient ? of_gradient() : of_loop();
  }

 private:
  flow_call new_call() const {
    flow_call call = call_without_bodies(control_, operands_.values);
    // A flow with no key would draw one, and so change the random numbers of all that follows.
    if (control_.kind != flow_kind::gradient && !control_.has_key) {
      call.form.has_key = true;
      call.key = zeros_of<Tensor>(dtype::int64, {});
    }
    return call;
  }

  /// Runs a body on its arguments and its captures.
  with_tangents<Tensor> push_through(std::size_t body, with_tangents<Tensor> in) const {
    append(in.values, at_.captures(operands_.values, body));
    append(in.tangents, at_.captures(operands_.tangents, body));
    return push_forward([&](values all) { return run_graph(control_.bodies[body], std::move(all), {}); },
                        std::move(in));
  }

  static void append(values& all, std::span<const Tensor> more) {
    all.insert(all.end(), more.begin(), more.end());
  }

  /// Appends the values from `first` up to `last`, and then the tangents of those that are floating.
  static void append_with_tangents(values& all, const with_tangents<Tensor>& from, std::size_t first,
                                   std::size_t last) {
    append(all, std::span(from.values).subspan(first, last - first));
    for (std::size_t k = first; k < last; ++k) {
      if (!from.values[k].is_floating_point()) continue;
      all.push_back(is_set(from.tangents[k]) ? from.tangents[k] : zero_gradient<Tensor>(from.values[k]));
    }
  }
  /// Undoes `append_with_tangents` for `count` values at the front of `rest`.
  static void take_with_tangents(with_tangents<Tensor>& into, std::span<const Tensor>& rest,
                                 std::size_t count) {
    const std::span<const Tensor> own = std::exchange(rest, rest.subspan(count)).first(count);
    append(into.values, own);
    for (const Tensor& each : own)
      into.tangents.push_back(each.is_floating_point() ? std::exchange(rest, rest.subspan(1))[0] : Tensor());
  }

  values of_branches() const {
    const std::size_t results = control_.bodies[0].outputs().size();
    flow_call call = new_call();
    for (std::size_t k = 0; k < 2; ++k) {
      call.bodies[k] = [&, k](values arguments) {
        values all;
        append_with_tangents(all, push_through(k, {std::move(arguments), carried_.tangents}), 0, results);
        return all;
      };
    }
    return tangents_among(apply_flow(std::move(call)), results, 0);
  }

  /// A scan's rows and outputs follow what is carried, each with their own tangents.
  values of_loop() const {
    const std::size_t turn = control_.bodies.size() - 1, kept = control_.carried - control_.scanned;
    const std::size_t outputs = control_.bodies[turn].outputs().size() - kept;
    flow_call call = new_call();
    call.carried.clear();
    append_with_tangents(call.carried, carried_, 0, kept);
    const std::size_t before_rows = call.carried.size();
    append_with_tangents(call.carried, carried_, kept, control_.carried);
    call.form.scanned = static_cast<id>(call.carried.size() - before_rows);
    if (control_.kind == flow_kind::while_loop) {
      call.bodies[0] = [&](values arguments) {
        arguments.resize(kept);
        append(arguments, at_.captures(operands_.values, 0));
        return run_graph(control_.bodies[0], std::move(arguments), {});
      };
    }
    call.bodies[turn] = [&](const values& arguments) {
      with_tangents<Tensor> in;
      std::span<const Tensor> rest = arguments;
      for (const std::size_t count : {std::size_t{control_.takes_index}, kept, std::size_t{control_.scanned}})
        take_with_tangents(in, rest, count);
      const with_tangents<Tensor> out = push_through(turn, std::move(in));
      values all;
      append_with_tangents(all, out, 0, kept);
      append_with_tangents(all, out, kept, kept + outputs);
      return all;
    };
    return tangents_among(apply_flow(std::move(call)), kept, outputs);
  }

  static values tangents_among(const values& results, std::size_t first_count, std::size_t second_count) {
    with_tangents<Tensor> found;
    std::span<const Tensor> rest = results;
    for (const std::size_t count : {first_count, second_count}) take_with_tangents(found, rest, count);
    return std::move(found.tangents);
  }

  /// Second derivatives commute, so the tangent of a gradient is the gradient of the body's tangent. The
  /// seed's own tangent adds a gradient of the body itself.
  values of_gradient() const {
    const values of_targets(carried_.tangents.begin(), carried_.tangents.end() - 1);
    const auto gradients = [&](const Tensor& seed, bool is_of_tangent) {
      flow_call call = new_call();
      call.form.reports_reached = false;
      call.carried.back() = seed;
      call.bodies[0] = [&](values targets) {
        if (is_of_tangent) return push_through(0, {std::move(targets), of_targets}).tangents;
        append(targets, at_.captures(operands_.values, 0));
        return run_graph(control_.bodies[0], std::move(targets), {});
      };
      return apply_flow(std::move(call));
    };
    values total = gradients(carried_.values.back(), true);
    if (!is_set(carried_.tangents.back())) return total;
    const values more = gradients(carried_.tangents.back(), false);
    for (std::size_t k = 0; k < total.size(); ++k) {
      const detail::operand both[] = {held_operand(total[k]), held_operand(more[k])};
      total[k] = access::wrap<Tensor>(dispatch(*ops_for<Tensor>(total[k].dtype()).add, both, {}, {}));
    }
    return total;
  }

  const flow& control_;
  flow_operands at_;
  with_tangents<Tensor> operands_, carried_;
};

}  // namespace dyn::detail
