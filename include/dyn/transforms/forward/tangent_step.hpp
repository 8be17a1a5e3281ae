// The tangent of one tracked op. Most ops need no rule of their own: a linear op is applied to the tangents,
// and a pointwise op or a reduction uses the derivative that reverse mode has.
#pragma once

#include <dyn/frozen/custom_op.hpp>
#include <dyn/frozen/flow.hpp>
#include <dyn/transforms/reverse/saved_values.hpp>

namespace dyn::detail {

/// Zeros of any element type.
template <erased Tensor>
Tensor zeros_of(dtype type, const extents& sizes) {
  if (is_floating(type)) return apply_op<Tensor>(*ops_for<Tensor>(type).zeros, {}, as_attributes(sizes), {});
  return viewed<op::expand>(access::wrap<Tensor>(scalar_tensor(type, 0)), as_attributes(sizes));
}

/// The product of two gradients or tangents that both hold `float` or both `double`.
template <erased Tensor>
Tensor multiply_gradients(const Tensor& a, const Tensor& b) {
  return on_gradients([](const auto& x, const auto& y) { return x * y; }, a, b);
}

/// The results of a function, and a tangent for each. That of a result which is not floating is not set.
template <erased Tensor>
struct with_tangents {
  std::vector<Tensor> values, tangents;
};

/// Runs `body` on the values, and pushes their tangents through it. An unset tangent is zero.
template <erased Tensor, class Body>
with_tangents<Tensor> push_forward(const Body& body, with_tangents<Tensor> inputs);

/// Computes the tangent of one node. A tangent has the element type and the sizes of its value, and one that
/// is not set is zero.
template <erased Tensor>
class tangent_step final : forward_step {
 public:
  /// With `tracks`, the tangent can be differentiated again.
  tangent_step(grad_node& node, std::span<const Tensor> tangents, bool tracks)
      : node_(node), tangents_(tangents), tracks_(tracks) {
    attributes = node.attributes();
  }

  Tensor run() && {
    if (node_.what == grad_node::role::custom)
      of_custom_function();
    else
      of_op(*node_.op);
    if (!is_set(total_)) return {};
    const extents sizes = node_.sizes_of(result_slot_of_node());
    if (!same(sizes_of(total_), sizes)) total_ = viewed<op::expand>(total_, as_attributes(sizes));
    return convert_floating<Tensor>(std::move(total_), result_slot_of_node().type);
  }

 private:
  static constexpr unsigned all_operands = ~0U;
  static constexpr std::size_t each_with_tangent = ~std::size_t{0};

  const saved_value& result_slot_of_node() const { return node_.values[node_.operand_count]; }
  dtype computed_type() const { return std::max(result_slot_of_node().type, dtype::float32); }

  [[noreturn]] static void refuse_missing_derivative(const op_info& op) {
    fail<error>({"jvp: ", op.name, " has no derivative; give it one, or dyn::detach its operands"});
  }

  void of_op(const op_info& op) {
    const derivative_rule* const rule = op.derivative;
    if (is_custom_op(op)) return of_custom_op(op);
    if (rule != nullptr && rule->is_reduction) return of_reduction(*rule);
    if (op.kind == op_kind::composite) return through_definition(op);
    if (op.kind == op_kind::view || op.kind == op_kind::concat || op.kind == op_kind::update)
      return of_linear(op, all_operands);
    if (rule == nullptr) refuse_missing_derivative(op);
    if (rule->linear_in != 0) return of_linear(op, rule->linear_in);
    if (rule->is_bilinear) return of_bilinear(op);
    if (rule->forward != nullptr) return rule->forward(*this);
    if (op.kind != op_kind::pointwise) return by_reverse_passes(op.name);
    // Each element depends on one of each operand, so the Jacobian is its own transpose.
    for (wanted_ = 0; wanted_ < operand_count(); ++wanted_) {
      if (!has_tangent(wanted_)) continue;
      seed_ = convert_floating<Tensor>(tangents_[wanted_], computed_type());
      rule->backward(*this);
      if (is_set(given_[wanted_])) give_tangent(std::exchange(given_[wanted_], {}));
    }
  }

  /// Applies the op to its first `count` operands, with tangents in place of those whose bits are set in
  /// `replaced`.
  void of_linear(const op_info& op, unsigned replaced, std::size_t count = each_with_tangent) {
    count = std::min(count, operand_count());
    const auto is_replaced = [&](std::size_t k) {
      return replaced == all_operands || (replaced >> k & 1) != 0;
    };
    bool moves = false;
    for (std::size_t k = 0; k < count; ++k) moves = moves || (is_replaced(k) && has_tangent(k));
    if (!moves) return;
    std::vector<Tensor> held(count);
    list<detail::operand> operands;
    for (std::size_t k = 0; k < count; ++k) {
      if (is_scalar(k)) {
        operands.push_back({nullptr, {is_replaced(k) ? 0 : scalar_bits(k)}});
        continue;
      }
      held[k] = is_replaced(k) ? tangent_or_zeros(k) : saved_tensor(node_, k, tracks_);
      operands.push_back(held_operand(held[k]));
    }
    give_tangent(access::wrap<Tensor>(dispatch(op, operands, attributes, {})));
  }

  void of_bilinear(const op_info& op) {
    const std::size_t factors = op.ordered_like_last ? 3 : 2;
    for (const unsigned factor : {reads_operand(0), reads_operand(1)}) of_linear(op, factor, factors);
    if (operand_count() == factors || !has_tangent(2)) return;
    // Only a convolution has attributes, and its channels come before the rows and the columns.
    give_tangent(attributes.empty() ? tangents_[2] : with_unit_axes(tangents_[2], dim_bit(1) | dim_bit(2)));
  }

  void of_reduction(const derivative_rule& rule) {
    if (!has_tangent(0)) return;
    const gradient_ops& ops = ops_for<Tensor>(computed_type());
    seed_ = apply_op<Tensor>(*ops.ones, {}, as_attributes(node_.sizes_of(result_slot_of_node())), {});
    rule.backward(*this);
    if (!is_set(given_[0])) return;
    Tensor terms =
        multiply_gradients<Tensor>(given_[0], convert_floating<Tensor>(tangents_[0], computed_type()));
    give_tangent(apply_to(*ops.sum, std::move(terms), attributes.first(reduction_attributes::count())));
  }

  /// Differentiates a composite op's definition. In one graph, its ops are common subexpressions, and are not
  /// computed twice.
  void through_definition(const op_info& op) {
    with_tangents<Tensor> inputs{operands(), {tangents_.begin(), tangents_.end()}};
    const auto definition = [&](std::vector<Tensor> in) {
      for (std::size_t k = 0; k < in.size(); ++k) {
        if (const op_info* cast = op.promotion(k)) in[k] = apply_to(*cast, std::move(in[k]));
      }
      return std::vector<Tensor>{op.define(in, attributes)};
    };
    give_tangent(push_forward(definition, std::move(inputs)).tangents[0]);
  }

  void of_custom_op(const op_info& op) {
    const op_definition& definition = custom_definition(attributes);
    if (!definition.jvp && !definition.derivative) refuse_missing_derivative(op);
    if (!definition.jvp) return by_reverse_passes(op.name);
    std::vector<Tensor> inputs(operand_count()), tangents(operand_count());
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      inputs[k] = any_operand(k);
      tangents[k] = any_tangent(k);
    }
    give_users_tangent(op.name, definition.jvp(inputs, tangents, any_result()));
  }

  void of_custom_function() {
    std::vector<Tensor> tangents(operand_count());
    for (std::size_t k = 0; k < tangents.size(); ++k) tangents[k] = tangent_or_zeros(k);
    const Tensor given = node_.custom->tangent(tangents, saved_by_custom<Tensor>(node_, tracks_));
    if (is_set(given))
      give_users_tangent("a custom function", given);
    else
      by_reverse_passes("a custom function");
  }

  void give_users_tangent(std::string_view name, const Tensor& tangent) {
    const extents sizes = node_.sizes_of(result_slot_of_node());
    if (!tangent.is_floating_point() || !equal_sizes(sizes_of(tangent), sizes)) {
      fail<shape_error>({"jvp: the rule of ", name, " gave ", tangent.dtype(), sizes_of(tangent),
                         "; it must give a floating tensor of the result's shape, ", sizes});
    }
    give_tangent(tangent);
  }

  /// Finds the tangent from the reverse-mode derivative alone. The gradients are linear in the result's
  /// gradient, so differentiating them by it transposes the Jacobian again.
  void by_reverse_passes(std::string_view name) {
    note_missing_rule<Tensor>({name, " has no jvp rule, so its tangent took two reverse passes"});
    const bool is_function = node_.what == grad_node::role::custom;
    std::vector<Tensor> gradients, seeds;
    {
      const scoped_value tracking(this_thread.modes, node_.modes);
      seed_ = zeros_of<Tensor>(is_function ? result_slot_of_node().type : computed_type(),
                               node_.sizes_of(result_slot_of_node()));
      start_history(access::whole(seed_), seed_.dtype(), grad_node::role::target);
      wanted_ = each_with_tangent;
      if (is_function)
        node_.custom->run(*this, saved_by_custom<Tensor>(node_, tracks_));
      else
        node_.op->derivative->backward(*this);
      for (std::size_t k = 0; k < operand_count(); ++k) {
        if (!is_set(given_[k])) continue;
        gradients.push_back(
            convert_floating<Tensor>(fit_gradient<Tensor>(given_[k], sizes(k)), tangents_[k].dtype()));
        seeds.push_back(tangents_[k]);
      }
    }
    if (gradients.empty()) return;
    bool is_reached = false;
    pull_back(gradients, seeds, {&seed_, 1}, {&is_reached, 1}, true);
    if (!is_reached) {
      fail<error>({"jvp: the derivative of ", name,
                   " cannot be differentiated by its gradient, so it gives no tangent; give it a jvp rule"});
    }
    give_tangent(seed_);
  }

  std::vector<Tensor> operands() const {
    std::vector<Tensor> all(operand_count());
    for (std::size_t k = 0; k < all.size(); ++k) all[k] = saved_tensor(node_, k, tracks_);
    return all;
  }
  Tensor tangent_or_zeros(std::size_t k) const {
    return has_tangent(k) ? tangents_[k] : zeros_of<Tensor>(node_.values[k].type, sizes(k));
  }

  bool has_tangent(std::size_t k) const override { return k < tangents_.size() && is_set(tangents_[k]); }
  any_tensor any_tangent(std::size_t k) override {
    return as_computed<Tensor>(node_.op->promotion(k), tangent_or_zeros(k));
  }
  void give_tangent(any_tensor tangent) override {
    if (!is_set(total_)) return void(total_ = std::move(tangent));
    total_ = add_gradients<Tensor>(convert_floating<Tensor>(total_, computed_type()),
                                   convert_floating<Tensor>(std::move(tangent), computed_type()));
  }

  // The rest is what a derivative of reverse mode sees.
  std::size_t operand_count() const override { return node_.operand_count; }
  bool wants(std::size_t k) const override {
    return has_tangent(k) && (k == wanted_ || wanted_ == each_with_tangent);
  }
  extents sizes(std::size_t k) const override { return node_.sizes_of(node_.values[k]); }
  bool is_scalar(std::size_t k) const override { return node_.values[k].is_scalar; }
  std::uint64_t scalar_bits(std::size_t k) const override { return node_.values[k].bits; }
  void pass_through() override { give(0, seed_); }
  void give(std::size_t k, any_tensor gradient) override {
    if (!wants(k) || !is_set(gradient)) return;
    given_[k] = is_set(given_[k]) ? add_gradients<Tensor>(given_[k], gradient) : std::move(gradient);
  }
  void give_part(any_tensor gradient, part_assembler assemble) override {
    const gradient_part part{std::move(gradient), attributes};
    give(0, assemble(sizes(0), {&part, 1}));
  }
  any_tensor value(std::size_t slot) override {
    if (slot == gradient_slot) return seed_;
    return as_computed<Tensor>(
        node_.op->promotion(slot),
        saved_tensor(node_, slot == result_slot ? node_.operand_count : slot, tracks_));
  }

  grad_node& node_;
  std::span<const Tensor> tangents_;  // of the operands
  bool tracks_;
  Tensor total_;
  // What a derivative of reverse mode is given as the result's gradient, the operand that it is asked about,
  // and the gradients that it gives.
  Tensor seed_;
  std::size_t wanted_ = 0;
  std::vector<Tensor> given_ = std::vector<Tensor>(tangents_.size());
};

}  // namespace dyn::detail
