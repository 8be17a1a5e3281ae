// Ops that lay a tensor's elements out again: repeated or rotated.
#pragma once

#include <dyn/ops/shape/axes.hpp>
#include <dyn/ops/shape/joins.hpp>
#include <optional>

namespace dyn {

namespace detail {

/// One integer or size, braces around several, or a range of them: at most two for each axis.
class amounts {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  template <size_like I>
  amounts(I value) : amounts({sym_int(value)}) {}
  amounts(std::initializer_list<sym_int> values) { append(values); }
  template <size_range R>
  amounts(const R& values) {
    append(values);
  }
  // NOLINTEND(google-explicit-constructor)

  /// How many were given, which the op must check: the rest were not kept.
  std::size_t size() const { return count_; }
  sym_int operator[](std::size_t i) const { return values_[i]; }

 private:
  template <class R>
  void append(const R& values) {
    for (const auto value : values) {
      if (count_++ < std::size(values_)) values_[count_ - 1] = value;
    }
  }

  sym_int values_[2 * max_rank];
  std::size_t count_ = 0;
};

/// `sizes` with 1s in front, until it has at least `rank` dimensions.
inline extents padded_to_rank(extents sizes, std::size_t rank) {
  while (sizes.size() < rank) sizes = with_dim(sizes, 0, 1);
  return sizes;
}

/// `x` as the shape `sizes`, after each block of its axes from `dim` on is repeated `count` times.
template <erased Tensor>
Tensor repeat_blocks(Tensor x, std::size_t dim, sym_int count, const extents& sizes) {
  if (sizes_of(x).size() == max_rank) {  // there is no room for another axis
    extents halves(2, 1);
    for (std::size_t d = 0; d < max_rank; ++d)
      halves[d < dim ? 0 : 1] = halves[d < dim ? 0 : 1] * sizes_of(x)[d];
    x = viewed<op::reshape>(x, as_attributes(halves));
    dim = 1;
  }
  const sym_int at[] = {dim};
  const extents spread = with_dim(sizes_of(x), dim, count);
  return viewed<op::reshape>(viewed<op::expand>(viewed<op::unsqueeze>(x, at), as_attributes(spread)),
                             as_attributes(sizes));
}

}  // namespace detail

namespace op {

/// It has a count for each dimension of the result.
struct tile : detail::families::rearrangement {
  static constexpr std::string_view name = "tile";
  DYN_ATTRIBUTES(attributes, (attr::size, dims));

  static bool counts_every_axis(const detail::op_use& use) { return use.attributes.size() >= use.rank(); }
  static constexpr detail::op_form form{
      .operands = {takes::tensor}, .most_attributes = max_rank, .fits = &counts_every_axis};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values counts) {
    detail::extents sizes = detail::padded_to_rank(*shapes[0], counts.size());
    for (std::size_t d = 0; d < sizes.size(); ++d) {
      if (counts[d] < 0)
        detail::fail<shape_error>({"tile: the count ", counts[d], " is negative; use 0 or more"});
      sizes[d] = sizes[d] * counts[d];
    }
    return sizes;
  }

  template <detail::erased Tensor>
  static Tensor define(std::span<const Tensor> in, detail::attribute_values counts) {
    detail::extents sizes = detail::padded_to_rank(extents_of(in[0].shape()), counts.size());
    Tensor x = detail::viewed<expand>(in[0], detail::as_attributes(sizes));
    for (std::size_t d = sizes.size(); d-- > 0;) {
      sizes[d] = sizes[d] * counts[d];
      if (!detail::same(counts[d], 1)) x = detail::repeat_blocks(x, d, counts[d], sizes);
    }
    return x;
  }
};

/// The axis -1 stands for all the elements, in row-major order.
struct repeat_interleave : detail::families::rearrangement {
  static constexpr std::string_view name = "repeat_interleave";
  DYN_ATTRIBUTES(attributes, (attr::size, repeats), (attr::axis_or_flat, dim));
  static constexpr detail::op_form form{.operands = {takes::tensor}};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const auto given = attributes::of(values);
    if (given.repeats() < 0)
      detail::fail<shape_error>(
          {"repeat_interleave: the count ", given.repeats(), " is negative; use 0 or more"});
    return repeated(*shapes[0], given);
  }

  template <detail::erased Tensor>
  static Tensor define(std::span<const Tensor> in, detail::attribute_values values) {
    const auto given = attributes::of(values);
    const std::int64_t after = given.dim() < 0 ? in[0].rank() : given.dim() + 1;
    return detail::repeat_blocks(in[0], static_cast<std::size_t>(after), given.repeats(),
                                 repeated(detail::sizes_of(in[0]), given));
  }

 private:
  static detail::extents repeated(detail::extents sizes, attributes given) {
    if (given.dim() < 0) return {1, detail::product(sizes) * given.repeats()};
    sym_int& size = sizes[static_cast<std::size_t>(given.dim())];
    size = size * given.repeats();
    return sizes;
  }
};

/// The axis -1 stands for all the elements, in row-major order.
struct roll : detail::families::rearrangement {
  static constexpr std::string_view name = "roll";
  using attributes = detail::roll_attributes;

  /// Only a single shift can be of the flattened tensor.
  static bool is_flat_only_alone(const detail::op_use& use) {
    const std::size_t shifts = attributes::rounds(use.attributes);
    for (std::size_t k = 0; k < shifts && shifts > 1; ++k) {
      if (attributes::of(use.attributes, k).dims() < 0) return false;
    }
    return !use.attributes.empty();
  }
  static constexpr detail::op_form form{
      .operands = {takes::tensor}, .most_attributes = 2 * max_rank, .fits = &is_flat_only_alone};
  static constexpr decltype(detail::op_info::infer) infer = nullptr;

  template <detail::erased Tensor>
  static Tensor define(std::span<const Tensor> in, detail::attribute_values values) {
    Tensor x = in[0];
    const detail::extents sizes = detail::sizes_of(x);
    const sym_int count[] = {detail::product(sizes)};
    if (count[0] == 0) return x;
    if (attributes::of(values).dims() < 0) x = detail::viewed<reshape>(x, count);
    for (std::size_t k = 0; k < attributes::rounds(values); ++k) {
      const auto given = attributes::of(values, k);
      const auto dim = static_cast<std::size_t>(std::max<std::int64_t>(given.dims(), 0));
      const detail::extents before = detail::sizes_of(x);
      const sym_int size = before[dim];
      const sym_int moved = (given.shifts() % size + size) % size;
      const Tensor parts[] = {detail::narrowed(x, dim, size - moved, moved),
                              detail::narrowed(x, dim, 0, size - moved)};
      x = detail::joined_along<Tensor>(dim, parts);
      x = detail::viewed<expand>(x, detail::as_attributes(before));  // the size is no longer a sum of symbols
    }
    return detail::viewed<reshape>(x, detail::as_attributes(sizes));
  }
};

}  // namespace op

namespace detail {

template <>
struct derivative<op::roll> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    sym_int back[2 * max_rank];
    for (std::size_t k = 0; k < roll_attributes::rounds(step.attributes); ++k) {
      const auto given = roll_attributes::of(step.attributes, k);
      back[2 * k] = -given.shifts();
      back[2 * k + 1] = given.dims();
    }
    const Tensor g = step.grad<Tensor>();
    step.give(0, apply_op<Tensor>(overload_for<later<op::roll, Tensor>>(g.dtype()), {tensor_operand(g)},
                                  {back, step.attributes.size()}, {}));
  }
};

}  // namespace detail

/// Repeats the whole of `x`, `counts[i]` times along each axis. The two are aligned at their last axes.
template <detail::tensor_like X>
detail::op_expr<op::tile, X> tile(X&& x, const shape& counts,
                                  std::source_location where = std::source_location::current()) {
  const detail::extents all = detail::padded_to_rank(extents_of(counts), detail::sizes_of(x).size());
  return detail::rearranged<op::tile>(std::forward<X>(x), detail::as_attributes(all), where);
}

/// Repeats each element along `dim`. Without one, the result is flat.
template <detail::tensor_like X>
detail::op_expr<op::repeat_interleave, X> repeat_interleave(
    X&& x, sym_int repeats, detail::optional_axis dim = std::nullopt,
    std::source_location where = std::source_location::current()) {
  const sym_int attributes[] = {
      repeats, dim ? sym_int(detail::axis_to_cut("repeat_interleave", *dim, detail::sizes_of(x))) : -1};
  return detail::rearranged<op::repeat_interleave>(std::forward<X>(x), attributes, where);
}

/// Moves the elements `shifts[i]` places along `axes[i]`; those that leave one end come in at the other.
/// Without axes, they move in row-major order.
template <detail::tensor_like X>
detail::op_expr<op::roll, X> roll(X&& x, const detail::amounts& shifts, const dims& axes = {},
                                  std::source_location where = std::source_location::current()) {
  if (shifts.size() != std::max<std::size_t>(axes.size(), 1))
    detail::fail<shape_error>({"roll: there are ", shifts.size(), " shifts and ", axes.size(),
                               " axes; give one shift for each axis"});
  sym_int attributes[2 * max_rank] = {shifts[0], -1};
  for (std::size_t k = 0; const std::int64_t dim : axes) {
    attributes[2 * k] = shifts[k];
    attributes[2 * k + 1] = detail::axis_to_cut("roll", dim, detail::sizes_of(x));
    ++k;
  }
  return detail::rearranged<op::roll>(std::forward<X>(x), {attributes, 2 * shifts.size()}, where);
}

DYN_OVERRIDABLE(repeat_interleave)
DYN_OVERRIDABLE_WITH(tile, shape)
DYN_OVERRIDABLE_WITH(roll, detail::amounts)

/// `roll` of an `any_tensor`, a complex tensor or a type with overrides, with the axes in braces.
template <detail::intercepting X>
auto roll(X&& x, detail::amounts&& shifts, dims&& axes) {
  return detail::intercept<op::roll>(std::forward<X>(x), shifts, axes);
}

}  // namespace dyn
