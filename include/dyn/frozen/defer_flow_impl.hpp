// Control flow in a compiled call: opaque nodes that run its frozen bodies when their graph does.
#pragma once

#include <dyn/frozen/run_flow_impl.hpp>
#include <dyn/trace/opaque.hpp>

namespace dyn::detail {

/// What the nodes of one flow in a compiled call share.
struct pending_flow {
  gradient_toolbox tools;
  std::shared_ptr<const flow> control;
  std::shared_ptr<function_state> runner;
  tensors known;  // those operands that exist already: they keep their buffers, and so their packed copies
  tensors results;
};

/// One result of control flow in a compiled call. The first runs the flow, with the bodies of this very call.
template <class = void>
class flow_result final : public deferred_call {
 public:
  flow_result(std::shared_ptr<pending_flow> shared, std::size_t index)
      : shared_(std::move(shared)), index_(index) {
    copies_operands_ = false;
  }

  any_tensor freeze(std::string_view /*name*/, std::span<const any_tensor> in) override {
    if (index_ == 0)
      frozen_results() = run_flow_node(*shared_->control, {in.begin(), in.end()}, {shared_->tools, {}}, {});
    return std::move(frozen_results()[index_]);
  }

 private:
  tensors& frozen_results() const { return shared_->known; }  // a graph that failed has no more use for these

  any_tensor call(std::span<const any_tensor> in) override {
    pending_flow& flow = *shared_;
    if (index_ != 0) return flow.results[index_];
    tensors operands(in.begin(), in.end());
    const scoped_value<generator> unchanged(default_generator(), default_generator());
    const scoped_value untracked(this_thread.modes, this_thread.modes | mode::no_grad);
    for (std::size_t k = 0; k < std::min(operands.size(), flow.known.size()); ++k) {
      if (is_set(flow.known[k]) && access::data(flow.known[k]).pending == nullptr &&
          !access::data(flow.known[k]).is_lost())
        operands[k] = flow.known[k];
    }
    const flow_policy policy{.unrolls_non_constant = true};
    call_scope scope(*flow.runner);
    finishing(scope, [&] {
      flow.results = run_flow_node(*flow.control, std::move(operands), {flow.tools, {}, &policy}, {});
    });
    for (any_tensor& result : flow.results) result = access::wrap<any_tensor>(own_elements(result));
    return flow.results[0];
  }

  std::shared_ptr<pending_flow> shared_;
  std::size_t index_;
};

DYN_LAZY DYN_CORE tensors record_in_call(gradient_toolbox tools, std::shared_ptr<const flow> control,
                                         const tensors& operands, const std::vector<value_type>& types,
                                         std::source_location where) {
  const auto shared = std::make_shared<pending_flow>(
      pending_flow{tools, std::move(control), this_thread.recording->context->function().inner(), {}, {}});
  list<operand> in(1, {});
  for (const any_tensor& each : operands) {
    const tensor_data& data = access::data(each);
    shared->known.push_back(data.buffer && !data.is_foreign() ? access::wrap<any_tensor>(access::handle(each))
                                                              : any_tensor());
    in.push_back({&access::data(each), {}});
  }
  tensors results;
  for (const value_type& type : types) {
    results.push_back(access::wrap<any_tensor>(
        record_opaque(results.empty() ? name_of(*shared->control) : frozen_op::result.name, type.type,
                      type.sizes, make_owned<flow_result<>>(shared, results.size()), in, where)));
    in.truncate(1);
    in.push_back({&access::data(results[0]), {}});
  }
  return results;
}

}  // namespace dyn::detail
