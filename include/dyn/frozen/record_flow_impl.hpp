// Applies control flow: as a node with frozen bodies in a graph that is being frozen, and otherwise at once.
#pragma once

#include <dyn/frozen/run_flow_impl.hpp>
#include <dyn/frozen/same_body.hpp>
#include <dyn/ops/pointwise/bitwise.hpp>
#include <dyn/ops/pointwise/compare.hpp>

namespace dyn::detail {

/// `Later` is `bool`. It is a parameter so that only a program which freezes control flow compiles these.
template <class Later>
inline constexpr flag_ops flag_ops_for{
    [](const any_tensor& flag, any_tensor gradient) -> any_tensor {
      if (gradient.dtype() == dtype::float64) return dyn::where(flag.as<Later>(), gradient.as<double>(), 0);
      return dyn::where(flag.as<Later>(), gradient.as<float>(), 0);
    },
    [](const any_tensor& a, const any_tensor& b) -> any_tensor { return a.as<Later>() & b.as<Later>(); },
    [](const any_tensor& a, const any_tensor& b) -> any_tensor { return a.as<Later>() | b.as<Later>(); }};

/// The derivative of one result of recorded control flow: a "gradient" node whose body is the flow.
template <class Later = bool>
class flow_derivative final : public custom_backward {
 public:
  flow_derivative(std::shared_ptr<const flow> control, std::size_t index) : control_(std::move(control)) {
    recorded_flow = control_.get();
    result_index = index;
  }

  void run(gradient_exchange& step, std::span<const any_tensor> saved) override {
    flow_call call{{.kind = flow_kind::gradient, .bodies = {}, .reports_reached = true}};
    list<id> wanted;
    for (id k = 0; k < saved.size(); ++k) {
      if (step.wants(k)) call.carried.push_back(saved[wanted[wanted.push_back(k)]]);
    }
    call.carried.push_back(step.any_grad());
    call.bodies[0] = [&](const tensors& targets) {
      tensors operands(saved.begin(), saved.end());
      for (std::size_t k = 0; k < wanted.size(); ++k) operands[wanted[k]] = targets[k];
      return tensors{run_flow_node(*control_, std::move(operands), {{}}, {})[result_index]};
    };
    tensors results = apply_flow(std::move(call));
    for (std::size_t k = 0; k < wanted.size(); ++k)
      step.give_if(results[wanted.size() + k], flag_ops_for<Later>, wanted[k], std::move(results[k]));
  }

 private:
  std::shared_ptr<const flow> control_;
};

DYN_LAZY DYN_CORE tensors freeze_body(flow& form, const flow_body& body,
                                      const std::vector<value_type>& arguments, tensors& operands,
                                      std::source_location where) {
  const scoped_value<generator> unchanged(default_generator(), default_generator());
  // Nested control flow comes here once for each level, and a freezer is too large for a small stack.
  const owned<freezer> held = make_owned<freezer>(std::string(name_of(form)), true, where);
  freezer& frozen = *held;
  {
    const freezer::scope recording(frozen);
    tensors inputs;
    for (const value_type& type : arguments) inputs.push_back(frozen.add_input(type.type, type.sizes));
    tensors outputs = body(std::move(inputs));
    form.bodies.push_back(frozen.finish(std::move(outputs)));
  }
  operands.insert(operands.end(), frozen.captures.begin(), frozen.captures.end());
  tensors results;
  for (const id output : form.bodies.back().outputs()) {
    const graph::node& value = form.bodies.back().value(output);
    results.push_back(
        access::wrap<any_tensor>(make_tensor(value.dtype, {extents_of(value.shape), {}, 0}, {})));
  }
  return results;
}

/// Freezes the bodies, checks that they fit, and returns the types of the flow's results.
DYN_LAZY DYN_CORE std::vector<value_type> freeze_bodies(const flow_call& call, flow& form,
                                                        tensors& operands) {
  std::vector<value_type> carried = types_of(call.carried);
  std::vector<value_type> arguments = arguments_of_turn(form, call.carried);
  if (form.kind == flow_kind::gradient) arguments.pop_back();
  if (form.kind == flow_kind::function)
    arguments.erase(arguments.begin() + 1, arguments.begin() + 1 + form.inputs);
  const auto freeze = [&](std::size_t k) {
    return freeze_body(form, call.bodies[k], arguments, operands, call.where);
  };
  const std::size_t own_operands = operands.size();
  const tensors first = freeze(0);
  const auto check_second_turn = [&] {
    if (!call.has_user_code || current_freezer()->is_second_turn) return;
    const scoped_value once(current_freezer()->is_second_turn, true);
    flow second = form;
    second.bodies.clear();
    tensors captures;
    for (std::size_t k = 0; k < form.bodies.size(); ++k)
      freeze_body(second, call.bodies[k], arguments, captures, call.where);
    if (same_bodies(form, second) && same_captures(std::span(operands).subspan(own_operands), captures))
      return;
    fail<error>({name_of(form),
                 ": the body did not do the same on a second turn, so it changes something that it captures, "
                 "which a frozen loop cannot repeat; carry that value as a tensor, or use a C++ loop"});
  };
  switch (form.kind) {
    case flow_kind::cond:
      check_types(form, freeze(1), types_of(first), "the second branch", "the first gives");
      return types_of(first);
    case flow_kind::while_loop:
      if (first.size() != 1)
        fail<shape_error>({"while_loop: the test gives ", first.size(), " tensors, but must give one"});
      check_single(form, first[0]);
      check_types(form, freeze(1), carried, "the body", "the loop began with");
      check_second_turn();
      return carried;
    case flow_kind::for_loop:
      check_types(form, first, carried, "the body", "the loop began with");
      if (!same(form.count, 1)) check_second_turn();
      return carried;
    case flow_kind::scan: {
      carried.resize(carried.size() - form.scanned);
      const auto outputs = first.begin() + std::min(std::ssize(first), std::ssize(carried));
      check_types(form, {first.begin(), outputs}, carried, "the body", "the loop began with");
      if (!same(form.count, 1)) check_second_turn();
      for (const value_type& row : types_of({outputs, first.end()}))
        carried.push_back({row.type, stacked_sizes(row.sizes, form.count)});
      return carried;
    }
    case flow_kind::gradient:
      check_types(form, first, {carried.back()}, "the body", "its gradient is");
      if (form.reports_reached) arguments.resize(2 * arguments.size(), {dtype::boolean, {}});
      return arguments;
    default:
      check_types(form, first, {carried.begin() + 1, carried.begin() + 1 + form.inputs}, "the derivative",
                  "the inputs are");
      return {carried[0]};
  }
}

/// Runs the flow at once in a compiled body, after ending the graph so far.
DYN_LAZY DYN_CORE tensors run_flow_in_call(flow_call& call, call_context& context) {
  const flow_policy policy{.unrolls_non_constant = true};
  if (context.is_in_flow() && context.allows(name_of(call.form))) return flow_runner<>(call, policy).run();
  list<operand> operands;
  if (call.form.has_head) operands.push_back(held_operand(call.head));
  for (const any_tensor& each : call.carried) operands.push_back(held_operand(each));
  const tensor_data& first = *operands[0].tensor;
  context.make_way_for(name_of(call.form), operands, first.type, first.view.sizes, call.where);
  tensors results;
  context.run_flow([&] { results = flow_runner<>(call, policy).run(); });
  return results;
}

/// The one length of the tensors that a scan goes along.
DYN_LAZY DYN_CORE sym_int length_of_scan(std::span<const any_tensor> scanned) {
  const extents& first = access::data(scanned[0]).view.sizes;
  for (const any_tensor& each : scanned) {
    const extents& sizes = access::data(each).view.sizes;
    if (sizes.empty())
      fail<shape_error>(
          {"scan: a tensor of rank 0 has no dimension to go along; unsqueeze it, or capture it"});
    if (sizes[0] != first[0])
      fail<shape_error>({"scan: the shapes ", first, " and ", sizes,
                         " must have the same first size, which is the number of turns"});
  }
  return first[0];
}

DYN_LAZY DYN_CORE tensors apply_flow(flow_call call, const flow_policy* now) {
  call.form.carried = static_cast<id>(call.carried.size());
  if (call.form.scanned != 0)
    call.form.count = length_of_scan(std::span(call.carried).last(call.form.scanned));
  freezer* const frozen = current_freezer();
  if (frozen == nullptr) {
    call_context* const context = this_thread.recording != nullptr ? this_thread.recording->context : nullptr;
    if (now == nullptr && context != nullptr && call.form.kind < flow_kind::gradient)
      return run_flow_in_call(call, *context);
    return flow_runner<>(call, now != nullptr ? *now : flow_policy{}).run();
  }

  const auto control = std::make_shared<flow>(call.form);
  tensors operands = call.carried;
  if (control->has_head) {
    check_single(*control, call.head);
    operands.insert(operands.begin(), call.head);
  }
  const std::vector<value_type> types = freeze_bodies(call, *control, operands);
  if (types.empty()) fail<error>({name_of(*control), ": there must be at least one result"});
  if (control->kind < flow_kind::gradient) {
    for (const graph& body : control->bodies)
      control->has_key = control->has_key || data_of(body).frozen->draws;
    if (!is_set(call.key) && control->has_key) call.key = draw_key();
    if (control->has_key) operands.insert(operands.begin(), call.key);
  }
  tensors results = frozen->add_flow(control, operands, types, call.where);
  for (std::size_t k = 0; k < results.size() && any_tracked(operands); ++k) {
    if (results[k].is_floating_point())
      track_custom(results[k], operands, operands, make_owned<flow_derivative<>>(control, k));
  }
  return results;
}

DYN_LAZY DYN_COLD void freezer::freeze_derivative(any_tensor& result, std::span<const any_tensor> inputs,
                                                  std::span<const any_tensor> saved, custom_backward& code) {
  // Stands in for a backward pass, and keeps the gradients that the user's code gives.
  struct collector final : gradient_exchange {
    any_tensor any_grad() override { return seed; }
    bool wants(std::size_t k) const override { return k < inputs.size() && access::whole(inputs[k]).past; }
    extents sizes(std::size_t k) const override { return access::data(inputs[k]).view.sizes; }

    void give(std::size_t k, any_tensor gradient) override { given[k] = std::move(gradient); }

    std::span<const any_tensor> inputs;
    any_tensor seed;
    tensors given;
  };
  flow_call call{{.kind = flow_kind::function, .bodies = {}}};
  call.carried.push_back(result);
  for (const any_tensor& input : inputs) {
    if (access::whole(input).past) call.carried.push_back(input);
  }
  call.form.inputs = static_cast<id>(call.carried.size() - 1);
  call.carried.insert(call.carried.end(), saved.begin(), saved.end());
  call.bodies[0] = [&](const tensors& arguments) {
    collector step;
    step.inputs = inputs;
    step.seed = arguments[0];
    step.given.resize(inputs.size());
    code.run(step, std::span<const any_tensor>(arguments).subspan(1));
    tensors gradients;
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      if (step.wants(k))
        gradients.push_back(is_set(step.given[k]) ? convert_floating(step.given[k], inputs[k].dtype())
                                                  : zero_gradient(inputs[k]));
    }
    return gradients;
  };
  result = apply_flow(std::move(call))[0];
}

}  // namespace dyn::detail
