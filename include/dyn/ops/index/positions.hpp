// What the ops that take a tensor of positions share: their attributes, shape rules and range check.
#pragma once

#include <dyn/ops/cast.hpp>
#include <dyn/targets/cpu/index_range.hpp>
#include <dyn/targets/cpu/indexed.hpp>

namespace dyn::detail {

inline void check_positions(const op_info& op, const array_ref& index, span<const std::int64_t> attributes) {
  const std::int64_t size = size_attributes::of(attributes).size().value();
  if (indexed::surely_inside(index, size)) return;
  if (std::int64_t found = 0; indexed::find_outside(index, size, found)) {
    fail<index_error>({op.name, ": the index ", found, " is out of range for a dimension of the size ", size,
                       "; each index must be at least 0 and less than the size"});
  }
}

/// The size along `dim`, where rank 0 counts as one element.
inline sym_int extent_along(const extents& sizes, std::size_t dim) { return sizes.empty() ? 1 : sizes[dim]; }

/// Whether the attribute `size`, which bounds the indices, is the size of the indexed axis.
inline bool bound_is_axis_size(const op_use& use) {
  const auto given = indexing_attributes::of(use.attributes);
  return given.size() == extent_along(*use.shapes[0], given.dim());
}

/// Throws unless `index` has the rank of `other`, and is no larger along any dimension but `exempt`.
inline void check_index_within(std::string_view op, const extents& index, const char* what,
                               const extents& other, std::size_t exempt = max_rank) {
  const bool same_rank = std::max<std::size_t>(index.size(), 1) == std::max<std::size_t>(other.size(), 1);
  bool fits = same_rank;
  for (std::size_t d = 0; fits && d < index.size(); ++d)
    fits = d == exempt || index[d] <= extent_along(other, d);
  if (index.empty() && exempt != 0) fits = fits && extent_along(other, 0) > 0;
  if (fits || product(index) == 0) return;
  fail<shape_error>({op, ": an index of the shape ", index, " does not fit ", what, " of the shape ", other,
                     !same_rank           ? "; they must have the same rank"
                     : exempt == max_rank ? "; the index must be no larger along any axis"
                                          : "; the index may be larger only along dim"});
}

/// The length of an index that must be a list.
inline sym_int length_of_index(std::string_view op, const extents& index) {
  if (index.size() > 1)
    fail<shape_error>({op, ": the index has the shape ", index, ", but must have rank 0 or 1; flatten it"});
  return extent_along(index, 0);
}

template <class Op>
concept updates_first_operand = Op::updates_first;

template <class Op, class T>
inline constexpr const reducer* fold_of_indexing = nullptr;

/// An op whose operands are a tensor of `T`, indices of `I`, and perhaps more. Its kernel sees int64 indices,
/// and `Compute` in place of `T`.
template <class Op, class T, class I, class Compute = T>
inline constexpr op_info indexing_info{
    .name = Op::name,
    .kind = op_kind::external,
    .result = dtype_of<T>,
    .attributes = specs_of<typename Op::attributes>,
    .infer = &Op::infer,
    .scalar_types = {dtype_of<Compute>, dtype_of<I>, dtype_of<Compute>, dtype_of<Compute>},
    .promote = {cast_between<Compute, T>(), cast_between<std::int64_t, I>(), cast_between<Compute, T>()},
    .demote = cast_between<T, Compute>(),
    .computed = dtype_of<Compute>,
    .fold = fold_of_indexing<Op, Compute>,
    .run = &Op::template run<Compute>,
    .updates_first = updates_first_operand<Op>,
    .check = &check_positions,
    .checked = 1,
    .derivative = derivative_for<Op, T>()};

/// An op whose second operand holds indices, and that has a `run` for each element type.
template <class Op>
concept takes_indices =
    requires { &Op::template run<float>; } && Op::form.operands[1].what == operand_rule::index;

template <takes_indices Op, class T>
inline constexpr overload_set overloads<Op, T> = {indexing_info<Op, T, std::int64_t>};

template <class Op, class X, class Index, class Compute = element_of<X>>
constexpr const op_info& indexing_op() {
  static_assert(one_of<element_of<Index>, std::int32_t, std::int64_t>,
                "dyn: a tensor of indices must hold int32_t or int64_t; convert it with dyn::cast");
  return indexing_info<Op, element_of<X>, element_of<Index>, Compute>;
}

/// The values of `indexing_attributes`.
struct indexed_dim {
  sym_int values[2];

  indexed_dim(std::string_view op, const extents& sizes, std::int64_t dim) {
    const std::size_t at = wrap_dim(op, dim, sizes.size());
    values[0] = extent_along(sizes, at);
    values[1] = at;
  }
};

}  // namespace dyn::detail
