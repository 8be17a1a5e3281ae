// One op of a function that was written for a single element, with operands that hold a whole batch.
//
// The batch is always dimension 0. An operand's "own" sizes and rank leave it out.
#pragma once

#include <dyn/core/generator.hpp>
#include <dyn/frozen/flow.hpp>
#include <dyn/transforms/reverse/gradient_ops.hpp>
#include <vector>

namespace dyn::detail {

inline extents with_batch(sym_int batch, const extents& sizes) {
  check_rank("vmap", sizes.size() + 1);
  return with_dim(sizes, 0, batch);
}

template <erased Tensor>
Tensor reshaped(const Tensor& x, const extents& sizes) {
  return same(sizes_of(x), sizes) ? x : viewed<op::reshape>(x, as_attributes(sizes));
}

/// Moves one axis. The others keep their order.
template <erased Tensor>
Tensor with_axis_moved(const Tensor& x, std::size_t from, std::size_t to) {
  if (from == to) return x;
  extents order;
  for (std::size_t d = 0; d < sizes_of(x).size(); ++d) {
    if (d != from) order.push_back(d);
  }
  return viewed<op::permute>(x, as_attributes(with_dim(order, to, from)));
}

/// A value of the function: a tensor that is the same for all elements, a batch of them, or a C++ scalar.
template <erased Tensor>
struct batched_value {
  Tensor tensor = {};
  bool is_batched = false;
  /// It is a seed that was drawn within the function, so each element takes numbers of its own from it.
  bool is_own_seed = false;
  bool is_scalar = false;
  std::uint64_t bits = 0;  // of a scalar

  bool differs() const { return is_batched || is_own_seed; }
  extents own_sizes() const {
    const extents& sizes = sizes_of(tensor);
    return is_scalar ? extents() : is_batched ? without_dims({sizes, sizes, 0}, dim_bit(0)).sizes : sizes;
  }
  std::size_t own_rank() const { return is_scalar ? 0 : sizes_of(tensor).size() - (is_batched ? 1 : 0); }

  /// Makes it a batch, if need be by repeating it. That is a view.
  Tensor& spread(sym_int batch) {
    if (!is_batched) tensor = viewed<op::expand>(tensor, as_attributes(with_batch(batch, sizes_of(tensor))));
    is_batched = true;
    return tensor;
  }
  /// If it is a batch, adds axes of the size 1 in front of its own, so that it broadcasts as it would at
  /// `rank`.
  void align(std::size_t rank) {
    if (!is_batched || own_rank() >= rank) return;
    check_rank("vmap", rank + 1);
    tensor = with_unit_axes(tensor, first_dims(rank - own_rank()) << 1);
  }
};

template <erased Tensor>
struct batched_op {
  const op_info& op;
  attribute_values attributes;
  std::vector<batched_value<Tensor>> in;
  extents sizes;  // the result's own
  sym_int batch;
  std::source_location where;
  /// If the op draws new random numbers, where to put the scalars that repeat them.
  draw_scalars* drawn = nullptr;

  bool has_batch_from(std::size_t first) const {
    return any_of(std::span(in).subspan(first), [](const auto& each) { return each.is_batched; });
  }
  void spread_all() {
    for (batched_value<Tensor>& each : in) {
      if (!each.is_scalar) each.spread(batch);
    }
  }

  /// Applies an op to the operands as they are now.
  Tensor apply(const op_info& applied, attribute_values values) const {
    list<operand> operands;
    for (const batched_value<Tensor>& each : in)
      operands.push_back(each.is_scalar ? operand{nullptr, {each.bits}} : held_operand(each.tensor));
    if (drawn != nullptr) {
      operands[0].bits = default_generator().seed();
      operands[1].bits = default_generator().offset();
    }
    auto result = access::wrap<Tensor>(dispatch(applied, operands, values, where));
    if (drawn != nullptr) *drawn = finish_draw(result);
    return result;
  }
  Tensor apply(attribute_values values) const { return apply(op, values); }
  Tensor apply() const { return apply(op, attributes); }

  /// Applies the op with `first` in front of its attributes.
  Tensor apply_after(std::initializer_list<sym_int> first) const {
    list<sym_int> all(span<const sym_int>(first.begin(), first.size()));
    all.append(attributes);
    return apply(all);
  }

  /// Applies the op one axis further along. The types of its attributes say which of them are axes.
  Tensor apply_shifted() {
    const bool has_no_axis = in[0].own_rank() == 0;  // such an op treats rank 0 as one element along axis 0
    for (batched_value<Tensor>& each : in) each.align(1);
    list<sym_int> shifted(attributes);
    for (std::size_t k = 0; k < shifted.size(); ++k) {
      const attribute_rule::kind what = op.attributes[k % op.attributes.size()].rule.what;
      if (what == attribute_rule::axes)
        shifted[k] = has_no_axis ? dim_bit(1) : static_cast<dim_set>(shifted[k]) << 1;
      else if (what == attribute_rule::dim || what == attribute_rule::axis ||
               what == attribute_rule::new_axis)
        shifted[k] = shifted[k] + 1;
    }
    return apply(shifted);
  }
};

}  // namespace dyn::detail
