// Runs control flow now: it reads the predicate, and applies the bodies' ops as any others.
#pragma once

#include <dyn/autograd/arithmetic_impl.hpp>
#include <dyn/core/generator.hpp>
#include <dyn/frozen/flow.hpp>

namespace dyn::detail {

inline std::string_view name_of(const flow& form) {
  return frozen_op::flows[static_cast<std::size_t>(form.kind)].name;
}

inline any_tensor integer_tensor(std::uint64_t bits) {
  return access::wrap<any_tensor>(scalar_tensor(dtype::int64, bits));
}

DYN_CORE any_tensor draw_key() {
  if (freezer* frozen = current_freezer()) return frozen->add_random_key();
  return integer_tensor(split_seed(default_generator()));
}

DYN_LAZY inline std::vector<value_type> types_of(const tensors& values) {
  std::vector<value_type> types;
  for (const any_tensor& value : values) types.push_back({value.dtype(), access::data(value).view.sizes});
  return types;
}

/// Throws unless the values have the types wanted. `what` and `other` say where each came from.
DYN_LAZY DYN_CORE void check_types(const flow& form, const tensors& values,
                                   const std::vector<value_type>& wanted, std::string_view what,
                                   std::string_view other) {
  if (values.size() != wanted.size())
    fail<shape_error>({name_of(form), ": ", what, " gives ", values.size(), " tensors, but ", other, " ",
                       wanted.size(), "; they must agree"});
  for (std::size_t k = 0; k < values.size(); ++k) {
    const extents& sizes = access::data(values[k]).view.sizes;
    if (values[k].dtype() == wanted[k].type && equal_sizes(sizes, wanted[k].sizes)) continue;
    fail<shape_error>({name_of(form), ": ", what, " gives ", values[k].dtype(), sizes, " as its result ", k,
                       ", but ", other, " ", wanted[k].type, wanted[k].sizes, "; they must agree"});
  }
}

DYN_CORE void check_single(const flow& form, const any_tensor& value) {
  if (product(access::data(value).view.sizes) == 1) return;
  fail<shape_error>({name_of(form), ": a predicate or a count needs one element, but has the shape ",
                     access::data(value).view.sizes, "; reduce it first, as with all or any"});
}

template <class = void>
class flow_runner {
 public:
  flow_runner(gradient_toolbox tools, flow_call& call, const flow_policy& policy)
      : tools_(tools), call_(call), form_(call.form), policy_(policy) {}

  tensors run() {
    if (form_.kind == flow_kind::function) return function();
    if (form_.kind == flow_kind::gradient) return gradient();
    tensors results = branch_or_loop();
    // As in a graph, where this is one op, even if a body returns its argument.
    for (std::size_t k = 0; k < results.size() && (this_thread.modes & mode::no_grad) != 0; ++k)
      access::whole(results[k]).past = {};
    return results;
  }

 private:
  tensors branch_or_loop() {
    // The bodies draw from a generator of their own, so what follows does not depend on how much they drew.
    const auto seed = static_cast<std::uint64_t>(read(is_set(call_.key) ? call_.key : draw_key()));
    const scoped_value<generator> own_numbers(default_generator(), generator(seed));
    if (form_.kind == flow_kind::cond)
      return call_.bodies[read(call_.head) != 0 ? 0 : 1](std::move(call_.carried));
    types_ = types_of(call_.carried);
    if (form_.kind == flow_kind::for_loop) return for_loop();
    while (read(call_.bodies[0](call_.carried)[0]) != 0) turn(call_.bodies[1]);
    return std::move(call_.carried);
  }

  static void end_graph() {
    if (this_thread.recording != nullptr) this_thread.recording->context->end_flow_graph();
  }

  std::int64_t read(const any_tensor& value) const {
    check_single(form_, value);
    const tensor_data& data = access::data(value);
    if (data.pending != nullptr) end_graph();
    require_elements(name_of(form_), data);
    return visit(data.type, [&]<class T>(T element) -> std::int64_t {
      std::memcpy(static_cast<void*>(&element), on_host(data)->first_element(), sizeof element);
      if constexpr (floating<T>)
        return static_cast<double>(element) != 0 ? 1 : 0;
      else
        return element;
    });
  }

  void turn(const flow_body& body) {
    call_.carried = body(std::move(call_.carried));
    check_types(form_, call_.carried, types_, "the body", "the loop began with");
  }

  tensors for_loop() {
    const std::int64_t count = form_.has_head ? read(call_.head) : form_.count.value();
    const bool unrolls = policy_.unrolls && (call_.count_is_constant || policy_.unrolls_non_constant);
    const bool is_whole = unrolls && call_.count_is_constant && count <= max_whole_loop_turns;
    for (std::int64_t i = 0; i < count; ++i) {
      if (!is_whole && i % (unrolls ? loop_unroll_factor : 1) == 0) end_graph();
      if (form_.takes_index)
        call_.carried.insert(call_.carried.begin(), integer_tensor(static_cast<std::uint64_t>(i)));
      turn(call_.bodies[0]);
    }
    if (!is_whole) end_graph();
    return std::move(call_.carried);
  }

  /// The forward pass is run again, with the same key for its random numbers.
  tensors gradient() {
    const scoped_value<generator> unchanged(default_generator(), default_generator());
    const any_tensor seed = call_.carried.back();
    tensors targets(call_.carried.begin(), call_.carried.end() - 1);

    for (any_tensor& target : targets)
      start_history(access::whole(target), target.dtype(), grad_node::role::target);
    const tensors results = [&] {
      const scoped_value tracking(this_thread.modes, this_thread.modes & (mode::autocast | mode::placement));
      return call_.bodies[0](targets);
    }();
    list<bool> reached(form_.reports_reached ? targets.size() : 0, false);
    pull_back(tools_, results, {&seed, 1}, targets, {reached.data(), reached.size()});
    for (const bool flag : reached)
      targets.push_back(access::wrap<any_tensor>(scalar_tensor(dtype::boolean, flag ? 1 : 0)));
    return targets;
  }

  tensors function() {
    struct derivative final : custom_backward {
      explicit derivative(flow_body code) : body(std::move(code)) {}
      void run(gradient_exchange& step, std::span<const any_tensor> saved) override {
        tensors arguments{step.any_grad()};
        arguments.insert(arguments.end(), saved.begin(), saved.end());
        for (std::size_t k = 0; any_tensor & gradient : body(std::move(arguments)))
          step.give(k++, std::move(gradient));
      }
      flow_body body;
    };
    auto result = access::wrap<any_tensor>(access::handle(call_.carried[0]));
    const std::span<const any_tensor> carried = call_.carried;
    const std::span<const any_tensor> inputs = carried.subspan(1, form_.inputs);
    if (any_tracked(inputs))
      track_custom(result, inputs, carried.subspan(1 + form_.inputs),
                   make_owned<derivative>(call_.bodies[0]));
    return {result};
  }

  gradient_toolbox tools_;
  flow_call& call_;
  const flow& form_;
  const flow_policy& policy_;
  std::vector<value_type> types_;  // of the carried values
};

}  // namespace dyn::detail
