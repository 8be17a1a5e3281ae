// One run of a function, kept so that tangents can be pushed through it and cotangents pulled back.
//
// The function runs once, as it is, with its ops tracked. So it may read elements and branch on them. Forward
// mode then visits the tracked ops in the order in which they ran.
#pragma once

#include <algorithm>
#include <dyn/transforms/forward/flow_tangents.hpp>

namespace dyn::detail {

/// While it lives, ops are tracked. With `for_forward_mode`, each also keeps its operands and its result.
struct linearizing {
  explicit linearizing(bool for_forward_mode)
      : keeps_(this_thread.keeps_operands, this_thread.keeps_operands || for_forward_mode) {}

 private:
  scoped_value<std::uint32_t> tracks_{this_thread.modes,
                                      this_thread.modes & ~(mode::no_grad | mode::inference)};
  scoped_value<bool> keeps_;
};

template <erased Tensor>
class linearization {
  using values = std::vector<Tensor>;

 public:
  /// `start_history` made the targets, and the outputs were computed from them.
  linearization(values targets, values outputs) : targets_(std::move(targets)), outputs_(std::move(outputs)) {
    std::uint64_t first = ~std::uint64_t{0};
    for (const Tensor& target : targets_) {
      grad_node* const node = node_behind(target);
      visit(node);
      first = std::min(first, node->number);
      has_other_leaves_ = has_other_leaves_ || node->values[0].source != nullptr;
    }
    const auto reach = [&](grad_node* node) {
      if (node == nullptr) return;
      // What is older than the targets cannot depend on them.
      if (node->number < first || node->is_leaf())
        has_other_leaves_ = true;
      else
        ++readers_[visit(node)];
    };
    for (const Tensor& output : outputs_) reach(node_behind(output));
    for (std::size_t at = targets_.size(); at < nodes_.size(); ++at) {
      for (const saved_value& slot : nodes_[at]->operands()) reach(slot.source);
    }
  }

  const values& targets() const { return targets_; }
  /// Whether what it gives now must be tracked, because a transform around it or a leaf could need its
  /// derivative.
  bool tracks() const { return has_other_leaves_ && (this_thread.modes & mode::no_grad) == 0; }
  /// The function's results, which have their history only if that is needed.
  values outputs() const {
    values all = outputs_;
    for (std::size_t k = 0; k < all.size() && !tracks(); ++k) access::whole(all[k]).past = {};
    return all;
  }

  /// The tangent of each floating output, from one for each target.
  values push(values tangents, bool tracks) const {
    list<id> order, unread = readers_;
    for (auto at = static_cast<id>(targets_.size()); at < nodes_.size(); ++at) order.push_back(at);
    std::sort(order.begin(), order.end(), [&](id a, id b) { return nodes_[a]->number < nodes_[b]->number; });
    tangents.resize(nodes_.size());
    const scoped_value<std::uint64_t> no_checkpoint(this_thread.checkpoint_start, 0);
    const auto take = [&](const grad_node* node) {
      const id at = find(node);
      if (at == none) return Tensor();
      return --unread[at] == 0 ? access::wrap<Tensor>(std::move(access::whole(tangents[at]))) : tangents[at];
    };
    latest_flow flow;
    values of_operands;
    for (const id at : order) {
      grad_node& node = *nodes_[at];
      check_usable<Tensor>(node);
      of_operands.clear();
      for (const saved_value& slot : node.operands()) of_operands.push_back(take(slot.source));
      if (!any_of(of_operands, [](const Tensor& tangent) { return is_set(tangent); })) continue;
      const scoped_value as_it_ran(this_thread.modes, node.modes | (tracks ? 0 : mode::no_grad));
      Tensor tangent = tangent_of(node, of_operands, tracks, flow);
      access::whole(tangents[at]) = std::move(access::whole(tangent));
    }
    values found(outputs_.size());
    for (std::size_t k = 0; k < found.size(); ++k) {
      if (!outputs_[k].is_floating_point()) continue;
      found[k] = take(node_behind(outputs_[k]));
      if (!is_set(found[k])) found[k] = zero_gradient<Tensor>(outputs_[k]);
    }
    return found;
  }

  /// The gradient by each target, from a cotangent for each output. It can be called any number of times.
  values pull(const values& cotangents) const {
    values gradients = targets_;
    pull_back(outputs_, cotangents, gradients, {}, true);
    return gradients;
  }

 private:
  /// Each result of control flow has a node of its own, and the first of them finds the tangents of all.
  struct latest_flow {
    const detail::flow* control = nullptr;
    values tangents;
  };

  static grad_node* node_behind(const Tensor& value) { return node_of(access::whole(value).past.get()); }

  static Tensor tangent_of(grad_node& node, const values& of_operands, bool tracks, latest_flow& flow) {
    if (node.what == grad_node::role::target) return of_operands[0];  // of a transform inside the function
    const detail::flow* const control = node.custom ? node.custom->recorded_flow : nullptr;
    if (control == nullptr || control->kind == flow_kind::function)
      return tangent_step<Tensor>(node, of_operands, tracks).run();
    if (flow.control != control)
      flow = {control,
              flow_tangents<Tensor>(*control, {saved_by_custom<Tensor>(node, tracks), of_operands}).run()};
    return flow.tangents[node.custom->result_index];
  }

  id find(const grad_node* node) const {
    return index_.find(address_hash(node), [&](id at) { return nodes_[at] == node; });
  }
  id visit(grad_node* node) {
    if (const id known = find(node); known != none) return known;
    readers_.push_back(0);
    const id at = nodes_.push_back(node);
    index_.insert(address_hash(node), at);
    return at;
  }

  values targets_, outputs_;
  list<grad_node*> nodes_;  // from the targets, which come first, to the outputs, which keep them alive
  list<id> readers_;        // for each node, how many operands and outputs refer to it
  hash_index index_;
  bool has_other_leaves_ = false;
};

template <erased Tensor, class Body>
with_tangents<Tensor> push_forward(const Body& body, with_tangents<Tensor> inputs) {
  std::vector<Tensor> targets, tangents;
  for (std::size_t k = 0; k < inputs.values.size(); ++k) {
    if (!is_set(inputs.tangents[k])) continue;
    start_history(access::whole(inputs.values[k]), inputs.values[k].dtype(), grad_node::role::target);
    targets.push_back(inputs.values[k]);
    tangents.push_back(std::move(inputs.tangents[k]));
  }
  const linearization<Tensor> run(std::move(targets), [&] {
    const linearizing tracked(true);
    return body(std::move(inputs.values));
  }());
  const bool tracks = run.tracks() || any_tracked(tangents);
  return {run.outputs(), run.push(std::move(tangents), tracks)};
}

}  // namespace dyn::detail
