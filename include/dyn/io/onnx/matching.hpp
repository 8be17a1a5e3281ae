// Looks back from a value through the nodes that made it, for the patterns in patterns.hpp.
#pragma once

#include <dyn/io/onnx/operator.hpp>

namespace dyn::detail::onnx {

/// The value of an integer attribute, or the only one of a list.
inline std::optional<std::int64_t> only_integer(const node& of, std::string_view name) {
  const auto found = std::ranges::find(of.attributes, name, &node_attribute::name);
  if (found == of.attributes.end() || found->whole_numbers.size() != 1) return std::nullopt;
  return found->whole_numbers[0];
}

/// Makes the last node of a pattern do the whole of it, from these inputs.
inline void replace(node& last, std::string_view op, std::vector<id> inputs, node_body body) {
  last.op = op;
  last.inputs = std::move(inputs);
  last.roles.assign(last.inputs.size(), input_role::tensor);
  last.body = std::move(body);
}

/// A product of values and of one number.
struct monomial {
  std::vector<id> factors;
  double coefficient = 1;

  /// Exporters write constants such as the square root of 2 in `float`, or with a few digits.
  bool has_coefficient(double wanted) const {
    return std::abs(coefficient - wanted) <= 4e-7 * std::abs(wanted);
  }
};

class matcher {
 public:
  explicit matcher(const program& model) : model_(model) {}

  void add(const node& each) {
    for (const id slot : each.outputs) {
      if (slot != none) makers_[slot] = &each;
    }
  }

  /// The node that makes a value, if it is this operator.
  const node* made_by(id slot, std::string_view op) const {
    const auto found = slot == none ? makers_.end() : makers_.find(slot);
    return found != makers_.end() && found->second->op == op ? found->second : nullptr;
  }

  const value& constant(id slot) const { return slot == none ? absent_ : model_.constants[slot]; }
  /// The value of a constant of rank 0.
  std::optional<double> number(id slot) const {
    return constant(slot) && constant(slot).rank() == 0 ? std::optional(real_of(constant(slot)))
                                                        : std::nullopt;
  }

  /// The other operand of an `Add` of this number. If `offset` is empty it takes any number, and receives it.
  id added_to(id slot, std::optional<double>& offset) const {
    const node* const sum = made_by(slot, "Add");
    for (std::size_t k = 0; sum != nullptr && k < 2; ++k) {
      const std::optional<double> found = number(sum->inputs[k]);
      if (!found || (offset && found != offset)) continue;
      offset = found;
      return sum->inputs[1 - k];
    }
    return none;
  }
  id added_to_one(id slot) const {
    std::optional<double> one = 1;
    return added_to(slot, one);
  }

  /// A value as a product, whatever the order of its multiplications. The value `whole` is not taken apart.
  monomial as_product(id slot, id whole = none) const {
    monomial found;
    gather_factors(slot, whole, found, most_multiplications);
    return found;
  }
  monomial as_product(const node& last, id whole = none) const {
    monomial found;
    if (!take_apart(last, whole, found, most_multiplications)) found.factors.push_back(last.outputs[0]);
    return found;
  }

  /// The input of a `ReduceMean` over the last axis that keeps it.
  id averaged(id slot) const {
    const node* const mean = made_by(slot, "ReduceMean");
    if (mean == nullptr || only_integer(*mean, "keepdims") == 0) return none;
    const value& axes = constant(mean->inputs.size() > 1 ? mean->inputs[1] : none);
    const bool is_last = axes ? axes.is_single() && integer_of(axes) == -1
                              : mean->inputs.size() == 1 && only_integer(*mean, "axes") == -1;
    return is_last ? mean->inputs[0] : none;
  }

 private:
  static constexpr int most_multiplications = 3;

  void gather_factors(id slot, id whole, monomial& into, int depth) const {
    if (const std::optional<double> factor = number(slot)) {
      into.coefficient *= *factor;
      return;
    }
    const auto maker = makers_.find(slot);
    if (slot == whole || depth == 0 || maker == makers_.end() ||
        !take_apart(*maker->second, whole, into, depth - 1))
      into.factors.push_back(slot);
  }

  bool take_apart(const node& each, id whole, monomial& into, int depth) const {
    if (each.op == "Mul") {
      for (const id input : each.inputs) gather_factors(input, whole, into, depth);
      return true;
    }
    const std::optional<double> second =
        each.op == "Div" || each.op == "Pow" ? number(each.inputs[1]) : std::nullopt;
    if (!second ||
        (each.op == "Pow" ? second != 2 && second != 3 : !is_floating(constant(each.inputs[1]).type())))
      return false;
    for (int k = 0; k < (each.op == "Pow" ? static_cast<int>(*second) : 1); ++k)
      gather_factors(each.inputs[0], whole, into, depth);
    if (each.op == "Div") into.coefficient /= *second;
    return true;
  }

  const program& model_;
  std::unordered_map<id, const node*> makers_;
  value absent_;
};

}  // namespace dyn::detail::onnx
