// Walks the nodes behind a tensor from the latest to the earliest, and runs each one's derivative.
#pragma once

#include <algorithm>
#include <dyn/transforms/reverse/gradient_ops.hpp>
#include <dyn/transforms/reverse/node_impl.hpp>
#include <dyn/transforms/reverse/saved_values.hpp>

namespace dyn::detail {

/// One backward pass. It is a template so that only programs which use it compile it: see `DYN_LAZY`.
template <class = void>
class backward_pass final : backward_step {
  using role = grad_node::role;

 public:
  /// With no targets, it finds the gradient of every leaf.
  backward_pass(grad_node& root, std::span<const any_tensor> targets)
      : root_(ref<grad_node>::share(&root)), memory_(take_memory()), m_(*memory_) {
    std::uint64_t first = targets.empty() ? 0 : ~std::uint64_t{0};
    for (const any_tensor& target : targets) {
      grad_node* node = node_of(access::whole(target).past.get());
      m_.entries[visit(node)].needed = true;
      first = std::min(first, node->number);
      has_other_leaves = has_other_leaves || node->values[0].source != nullptr;
    }
    visit(&root);
    for (std::size_t at = targets.size(); at < m_.entries.size(); ++at) {
      const grad_node& node = *m_.entries[at].node;
      if (node.origin) origin = node.origin;
      // What is older than the targets cannot depend on them.
      has_other_leaves = has_other_leaves || node.number < first || node.what == role::leaf;
      m_.entries[at].needed = targets.empty();
      for (const saved_value& slot : node.operands()) {
        if (slot.source != nullptr && node.number >= first) visit(slot.source);
      }
    }
    std::sort(m_.order.begin(), m_.order.end(),
              [&](id a, id b) { return m_.entries[a].node->number > m_.entries[b].node->number; });
    for (std::size_t k = m_.order.size(); k-- > 0;) {
      pass_memory::entry& entry = m_.entries[m_.order[k]];
      for (const saved_value& slot : entry.node->operands())
        entry.needed = entry.needed || is_needed(slot.source);
      if (entry.needed || entry.node->number >= first) check_usable(*entry.node);
    }
    target_count_ = targets.size();
    m_.gradients.resize(m_.entries.size());
  }

  /// With `tracks`, the gradients can be differentiated again.
  void run(any_tensor seed, bool tracks, bool frees) {
    m_.gradients[find(root_.get())] = std::move(seed);
    tracks_ = tracks;
    const scoped_value<std::uint64_t> no_checkpoint(this_thread.checkpoint_start, 0);
    for (const id at : m_.order) {
      if (flags_ != nullptr) flag_ = {};
      if (m_.entries[at].last_part != none) add_parts(at);
      node_ = m_.entries[at].node;
      if (at < target_count_ || node_->what == role::leaf) continue;
      if (m_.entries[at].needed && is_set(m_.gradients[at])) {
        gradient_ = std::exchange(m_.gradients[at], {});
        if (flags_ != nullptr) flag_ = std::exchange(m_.reached[at], {});
        attributes = node_->attributes();
        const scoped_value as_forward(this_thread.modes, node_->modes | (tracks ? 0 : mode::no_grad));
        run_node();
      }
      if (node_->can_redo) node_->value = {};
      if (frees && m_.entries[at].needed) free_node(*node_, risky_ops, false);
    }
    gradient_ = flag_ = {};
  }

  bool has_reached(std::size_t target) const { return is_set(m_.gradients[target]); }
  /// A target's gradient, which is not set if none reached it.
  any_tensor take(std::size_t target) {
    any_tensor& total = m_.gradients[target];
    if (flags_ == nullptr || !is_set(total)) return std::move(total);
    const scoped_value modes(this_thread.modes, tracks_ ? 0 : mode::no_grad);
    return masked(m_.reached[target], std::move(total));
  }

  /// Replaces each target with its gradient, which is zeros if none reached it.
  void take_all(std::span<any_tensor> targets) {
    for (std::size_t k = 0; k < targets.size(); ++k)
      targets[k] = is_set(m_.gradients[k]) ? take(k) : zero_gradient(targets[k]);
  }

  void add_to_leaves() {
    const scoped_value untracked(this_thread.modes, mode::no_grad);
    for (id at = 0; at < m_.entries.size(); ++at) {
      grad_node& node = *m_.entries[at].node;
      if (node.what != role::leaf || !is_set(m_.gradients[at])) continue;
      any_tensor& share = node.own_share();
      any_tensor total =
          node.holds_gradient(share) ? sum_of(share, m_.gradients[at]) : std::move(m_.gradients[at]);
      ref<tensor_data> kept = own_elements(std::exchange(total, {}));
      assign(access::whole(share), std::move(kept));
    }
  }

  bool has_other_leaves = false;
  std::shared_ptr<function_state> origin;
  /// `tape::risky_ops` before this pass. Its own ops add no risk: they reuse what the forward pass has
  /// checked.
  const std::size_t risky_ops = this_thread.recording != nullptr ? this_thread.recording->risky_ops : 0;

 private:
  struct give_back {
    void operator()(pass_memory* memory) const {
      memory->entries.clear();
      memory->index.clear();
      memory->order.clear();
      memory->gradients.clear();
      memory->reached.clear();
      memory->parts.clear();
      memory->gathered.clear();
      autograd_companion* pool = autograd_companion::current(false);
      if (pool == nullptr) return delete memory;
      memory->next_spare = std::exchange(pool->spare_passes, memory);
    }
  };
  static pass_memory* take_memory() {
    autograd_companion* pool = autograd_companion::current();
    if (pool == nullptr || pool->spare_passes == nullptr) return new pass_memory;
    return std::exchange(pool->spare_passes, pool->spare_passes->next_spare);
  }

  id find(const grad_node* node) const {
    return m_.index.find(address_hash(node), [&](id at) { return m_.entries[at].node == node; });
  }
  id visit(grad_node* node) {
    if (const id known = find(node); known != none) return known;
    const id at = m_.entries.push_back({node, false});
    m_.index.insert(address_hash(node), at);
    m_.order.push_back(at);
    return at;
  }
  bool is_needed(const grad_node* node) const {
    const id at = node != nullptr ? find(node) : none;
    return at != none && m_.entries[at].needed;
  }

  any_tensor sum_of(any_tensor& a, any_tensor& b) const {
    const device_id device = access::data(b).device;
    const bool are_apart = access::data(a).device != device;
    const scoped_value there(
        this_thread.modes,
        (this_thread.modes & ~mode::placement) | (are_apart ? mode::on(device) | mode::moves_operands : 0));
    const detail::operand in[] = {expiring_operand(a), expiring_operand(b)};
    return access::wrap<any_tensor>(dispatch(*ops_for(a.dtype()).add, in, {}, {}));
  }

  any_tensor saved(std::size_t slot) { return saved_tensor(*node_, slot, tracks_); }

  void run_node() {
    if (node_->what == role::target) return wants(0) ? add(find(node_->values[0].source), gradient_) : void();
    if (node_->what == role::custom) return node_->custom->run(*this, saved_by_custom(*node_, tracks_));
    const op_info& op = *node_->op;
    if (op.derivative != nullptr) return op.derivative->backward(*this);
    if (op.kind != op_kind::composite)
      fail<error>({"backward: ", op.name, " has no derivative; give it one, or dyn::detach its operands"});
    through_definition(op);
  }

  /// Differentiates a composite op's definition. In one graph, its ops are the forward pass's own, and are
  /// not computed twice.
  void through_definition(const op_info& op) {
    std::vector<any_tensor> in(node_->operand_count);
    std::vector<any_tensor> targets;
    const scoped_value tracking(this_thread.modes, node_->modes);
    for (std::size_t k = 0; k < in.size(); ++k) {
      const saved_value& slot = node_->values[k];
      in[k] = saved(k);
      if (!wants(k)) continue;
      start_history(access::whole(in[k]), slot.type, role::target);
      targets.push_back(in[k]);
    }
    for (std::size_t k = 0; k < in.size(); ++k) {
      if (const op_info* cast = op.promotion(k)) in[k] = apply_to(*cast, std::move(in[k]));
    }
    const any_tensor result = op.define(in, attributes);
    if (!access::whole(result).past) return;
    backward_pass inner(*node_of(access::whole(result).past.get()), targets);
    inner.run(convert_floating(std::move(gradient_), result.dtype()), tracks_, !tracks_);
    const scoped_value as_before(this_thread.modes, node_->modes | (tracks_ ? 0 : mode::no_grad));
    for (std::size_t k = 0, target = 0; k < in.size(); ++k) {
      if (wants(k)) give(k, inner.take(target++));
    }
  }

  std::size_t operand_count() const override { return node_->operand_count; }
  bool wants(std::size_t k) const override {
    return k < node_->operand_count && is_needed(node_->values[k].source);
  }
  extents sizes(std::size_t k) const override { return node_->sizes_of(node_->values[k]); }
  bool is_scalar(std::size_t k) const override { return node_->values[k].is_scalar; }
  std::uint64_t scalar_bits(std::size_t k) const override { return node_->values[k].bits; }
  void pass_through() override { give(0, gradient_); }

  any_tensor value(std::size_t slot) override {
    any_tensor found =
        slot == gradient_slot ? gradient_ : saved(slot == result_slot ? node_->operand_count : slot);
    return node_->what == role::custom ? found : as_computed(node_->op->promotion(slot), std::move(found));
  }

  void give(std::size_t k, any_tensor gradient) override {
    if (!wants(k) || !is_set(gradient)) return;
    const saved_value& slot = node_->values[k];
    gradient = fit_gradient(std::move(gradient), sizes(k));
    gradient = convert_floating(std::move(gradient), slot.type);
    add(find(slot.source),
        gradients_stay_ ? std::move(gradient) : gradient_on(std::move(gradient), slot.device));
  }

  void add(id at, any_tensor gradient) {
    any_tensor& total = m_.gradients[at];
    if (flags_ != nullptr) join_flags(m_.reached[at], total, gradient);
    any_tensor sum = is_set(total) ? sum_of(total, gradient) : std::move(gradient);
    access::whole(total) = std::move(access::whole(sum));
  }

  void give_if(const any_tensor& flag, const flag_ops& ops, std::size_t k, any_tensor gradient) override {
    flags_ = &ops;
    m_.reached.resize(m_.entries.size());
    const any_tensor own = std::exchange(flag_, is_set(flag_) ? ops.both(flag_, flag) : flag);
    give(k, std::move(gradient));
    flag_ = own;
  }

  any_tensor masked(const any_tensor& flag, any_tensor gradient) const {
    if (!is_set(flag)) return gradient;
    const dtype type = gradient.dtype();
    if (type != dtype::float64) gradient = convert_floating(std::move(gradient), dtype::float32);
    return convert_floating(flags_->zeros_unless(flag, std::move(gradient)), type);
  }

  /// Prepares to add `gradient`, whose flag is `flag_`, to `total`, whose flag is `known`. A flag says
  /// whether the gradient exists in this run: see `give_if`.
  void join_flags(any_tensor& known, any_tensor& total, any_tensor& gradient) const {
    if (!is_set(total)) {
      known = flag_;
    } else if (access::handle(known).get() != access::handle(flag_).get()) {
      total = masked(known, std::move(total));
      gradient = masked(flag_, std::move(gradient));
      known = is_set(known) && is_set(flag_) ? flags_->either(known, flag_) : any_tensor();
    }
  }

  void give_part(any_tensor gradient, part_assembler assemble) override {
    if (!wants(0)) return;
    const id at = find(node_->values[0].source);
    pass_memory::entry& entry = m_.entries[at];
    if (is_set(flag_) && entry.last_part != none) {
      const any_tensor own = std::exchange(flag_, {});
      add_parts(at);
      flag_ = own;
    }
    entry.part_volume += volume(access::data(gradient).view.sizes);
    m_.parts.push_back({{std::move(gradient), attributes}, entry.last_part, node_, assemble});
    entry.last_part = static_cast<id>(m_.parts.size() - 1);
    // Parts that overlap could otherwise hold any amount of memory. One that has a flag goes alone.
    if (entry.part_volume >= volume(sizes(0)) || is_set(flag_)) add_parts(at);
  }

  void add_parts(id at) {
    const scoped_value modes(this_thread.modes, tracks_ ? 0 : mode::no_grad);
    pass_memory::entry& entry = m_.entries[at];
    const pass_memory::waiting_part& last = m_.parts[entry.last_part];
    for (id k = std::exchange(entry.last_part, none); k != none; k = m_.parts[k].previous)
      m_.gathered.push_back(std::move(m_.parts[k].part));
    entry.part_volume = 0;
    const saved_value& whole = last.view->values[0];
    const making_on there(mode::device_of(last.view->modes));
    const bool has_own_derivative =
        tracks_ && active_freezer() == nullptr && !this_thread.keeps_operands && whole.type >= dtype::float32;
    any_tensor gradient =
        has_own_derivative
            ? assemble_tracked(last)
            : convert_floating(last.assemble(last.view->sizes_of(whole), m_.gathered), whole.type);
    m_.gathered.clear();
    add(at, gradients_stay_ ? std::move(gradient) : gradient_on(std::move(gradient), whole.device));
  }

  /// Assembles a gradient from its parts under a derivative of its own, which gives each part a view. The
  /// derivatives of the ops that join them would copy instead.
  any_tensor assemble_tracked(const pass_memory::waiting_part& last) {
    struct views final : custom_backward {
      void run(gradient_exchange& step, std::span<const any_tensor> /*saved*/) override {
        for (std::size_t k = 0; k < attributes.size(); ++k) {
          if (step.wants(k)) step.give(k, apply_to(*view, step.any_grad(), attributes[k]));
        }
      }
      const op_info* view = nullptr;
      object_list<list<sym_int>> attributes;
    };
    owned<views> derivative = make_owned<views>();
    derivative->outlives_pass = true;
    derivative->view = last.view->op;
    std::vector<any_tensor> parts;
    for (const gradient_part& part : m_.gathered) {
      parts.push_back(part.gradient);
      derivative->attributes.push_back(list<sym_int>(part.attributes));
    }
    any_tensor whole = [&] {
      const scoped_value untracked(this_thread.modes, this_thread.modes | mode::no_grad);
      return last.assemble(last.view->sizes_of(last.view->values[0]), m_.gathered);
    }();
    if (any_tracked(parts)) track_custom(whole, parts, {}, std::move(derivative));
    return whole;
  }

  ref<grad_node> root_;
  std::unique_ptr<pass_memory, give_back> memory_;
  pass_memory& m_;
  std::size_t target_count_ = 0;
  bool tracks_ = false;
  /// A gradient goes to the device of its tensor, except under the option `.device`, where results stay.
  bool gradients_stay_ = (this_thread.modes & mode::keeps_copies) != 0;
  grad_node* node_ = nullptr;  // whose derivative is running
  any_tensor gradient_;        // of `node_`'s result
  any_tensor flag_;            // of `gradient_`, if it has one: see `give_if`
  const flag_ops* flags_ = nullptr;
};

}  // namespace dyn::detail
