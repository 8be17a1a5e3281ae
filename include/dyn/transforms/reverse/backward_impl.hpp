// Starts backward passes: checks what they are asked for, and compiles them if the forward pass was.
#pragma once

#include <dyn/transforms/reverse/pass_impl.hpp>

namespace dyn::detail {

/// Runs `work` as a graph of the compiled function that made the forward pass, unless one is being recorded.
template <class Work>
void as_backward_of(const std::shared_ptr<function_state>& origin, Work work) {
  if (!origin || this_thread.recording != nullptr) return work();
  call_scope call(*origin, nullptr, true);
  finishing(call, work);
}

DYN_LAZY DYN_CORE void accumulate_gradients(const tensor_handle& root, const any_tensor* seed,
                                            bool retain_graph) {
  if (active_freezer() != nullptr)
    fail<error>(
        {"backward: a frozen graph cannot change the gradients of leaves; return dyn::grad's instead"});
  if (!root.past) {
    fail<error>(
        {"backward: the tensor is not tracked; call set_requires_grad(true) on its inputs first, and "
         "compute it outside dyn::no_grad"});
  }
  const extents& sizes = root.data->view.sizes;
  if (seed == nullptr && volume(sizes) != 1) {
    fail<shape_error>({"backward needs a scalar, but the tensor has the shape ", sizes,
                       "; reduce it first, as with sum or mean, or pass its gradient"});
  }
  if (seed != nullptr && !same(access::data(*seed).view.sizes, sizes)) {
    fail<shape_error>({"backward: the gradient has the shape ", access::data(*seed).view.sizes,
                       ", but must have the tensor's, ", sizes});
  }
  grad_node& node = *node_of(root.past.get());
  backward_pass<> pass(node, {});
  as_backward_of(pass.origin, [&] {
    pass.run(seed != nullptr ? gradient_on(*seed, root.data->device)
                             : filled(*ops_for(root.data->type).ones, *root.data),
             false, !retain_graph);
  });
  pass.add_to_leaves();
  if (!retain_graph && !node.is_leaf()) free_node(node, pass.risky_ops, true);
}

DYN_LAZY DYN_CORE bool differentiate(const any_tensor& root, std::span<any_tensor> targets) {
  const extents& sizes = access::data(root).view.sizes;
  if (volume(sizes) != 1) {
    fail<shape_error>({"grad: the function must return a scalar, but its result has the shape ", sizes,
                       "; reduce it, as with sum or mean"});
  }
  if (!access::whole(root).past) {
    for (any_tensor& target : targets) target = zero_gradient(target);
    return false;
  }
  backward_pass<> pass(*node_of(access::whole(root).past.get()), targets);
  const bool tracks = pass.has_other_leaves && (this_thread.modes & mode::no_grad) == 0;
  as_backward_of(pass.origin, [&] {
    pass.run(filled(*ops_for(root.dtype()).ones, access::data(root)), tracks, !tracks);
    pass.take_all(targets);
  });
  return tracks;
}

DYN_LAZY DYN_CORE void pull_back(std::span<const any_tensor> results, std::span<const any_tensor> seeds,
                                 std::span<any_tensor> targets, std::span<bool> reached, bool retain_graph) {
  // The results become the operands of one root node, whose derivative hands out the seeds.
  struct seeding final : custom_backward {
    explicit seeding(std::span<const any_tensor> given) : seeds(given) {}
    void run(gradient_exchange& step, std::span<const any_tensor> /*saved*/) override {
      for (std::size_t k = 0; k < seeds.size(); ++k) step.give(k, seeds[k]);
    }
    std::span<const any_tensor> seeds;
  };
  any_tensor root;
  access::handle(root) = ref<tensor_data>::share(&empty_tensor(dtype::float32));
  track_custom(root, results, {}, make_owned<seeding>(seeds));
  backward_pass<> pass(*node_of(access::whole(root).past.get()), targets);
  const bool tracks =
      (pass.has_other_leaves && (this_thread.modes & mode::no_grad) == 0) || any_tracked(seeds);
  pass.run(root, tracks, !tracks && !retain_graph);
  for (std::size_t k = 0; k < reached.size(); ++k) reached[k] = pass.has_reached(k);
  pass.take_all(targets);
}

DYN_LAZY DYN_CORE void track_custom(any_tensor& result, std::span<const any_tensor> inputs,
                                    std::span<const any_tensor> saved, owned<custom_backward> code) {
  ref<grad_node> node = grad_node::make(grad_node::role::custom);
  node->custom = std::move(code);
  node->run_on(access::data(result).device);
  node->operand_count = static_cast<id>(inputs.size());
  for (const any_tensor& input : inputs) node->add(access::data(input), access::whole(input).past.get());
  node->add(access::data(result), nullptr);
  for (const any_tensor& kept : saved) {
    saved_value& slot = node->add(access::data(kept), access::whole(kept).past.get());
    slot.bits = slot.source == nullptr && &access::data(kept) == &access::data(result) ? 1 : 0;
    grad_node::save(slot, access::data(kept));
  }
  watch_node(*node, access::data(result));
  access::whole(result).past = as_history(std::move(node));
}

}  // namespace dyn::detail
