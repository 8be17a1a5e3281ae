// Writing or adding at the positions that a tensor holds: scatter, scatter_add and index_add.
#pragma once

#include <dyn/ops/index/positions.hpp>
#include <dyn/ops/pointwise/arithmetic.hpp>
#include <dyn/ops/shape/factories.hpp>
#include <dyn/ops/shape/parts.hpp>
#include <dyn/targets/cpu/scatter_sum.hpp>

namespace dyn {

namespace op {

/// Its operands are the base, the indices and the source.
struct scatter {
  static constexpr std::string_view name = "scatter";
  using attributes = detail::indexing_attributes;
  static constexpr detail::op_form form{.operands = {takes::tensor, takes::index, takes::value},
                                        .fits = &detail::bound_is_axis_size,
                                        .independent = {2, dtypes::indices}};
  static constexpr bool updates_first = true;

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    detail::check_index_within(op.name, *shapes[1], "an input", *shapes[0], attributes::of(values).dim());
    if (!shapes[2]->empty()) detail::check_index_within(op.name, *shapes[1], "a source", *shapes[2]);
    return *shapes[0];
  }
  template <class T>
  static void run(const detail::external_call& job) {
    detail::indexed::scatter<sizeof(T)>(job, attributes::of(job.attributes).dim(), job.in[1], job.in[2],
                                        detail::indexed::move_block<sizeof(T)>);
  }
};

struct scatter_add {
  static constexpr std::string_view name = "scatter_add";
  using attributes = detail::indexing_attributes;
  static constexpr detail::op_form form{
      .overload_types = dtypes::of<bool, std::uint8_t> | dtypes::indices | dtypes::wide_floats,
      .operands = {takes::tensor, takes::index, takes::value},
      .fits = &detail::bound_is_axis_size,
      .independent = {2, dtypes::indices}};
  static constexpr bool updates_first = true;
  static constexpr auto& infer = scatter::infer;

  template <class T>
  static void run(const detail::external_call& job) {
    detail::indexed::scatter<sizeof(T)>(job, attributes::of(job.attributes).dim(), job.in[1], job.in[2],
                                        detail::indexed::add_block<T>);
  }
};

/// Its operands are the base, the indices, the source and alpha.
struct index_add {
  static constexpr std::string_view name = "index_add";
  using attributes = detail::indexing_attributes;
  static constexpr detail::op_form form{
      .overload_types = dtypes::of<bool, std::uint8_t> | dtypes::indices | dtypes::wide_floats,
      .operands = {takes::tensor, takes::index, takes::tensor, takes::scalar},
      .fits = &detail::bound_is_axis_size,
      .independent = {2, dtypes::indices}};
  /// A floating alpha needs floating tensors.
  template <class T, class... Args>
  static constexpr bool allows = detail::floating<T> || !(detail::floating<std::remove_cvref_t<Args>> || ...);
  static constexpr bool updates_first = true;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::extents& source = *shapes[2];
    const sym_int count = detail::length_of_index(name, *shapes[1]);
    detail::extents wanted = *shapes[0];
    if (!wanted.empty()) wanted[attributes::of(values).dim()] = count;
    if (!detail::equal_sizes(source, wanted) || (wanted.empty() && count != 1)) {
      detail::fail<shape_error>({"index_add: a source of the shape ", source,
                                 " does not fit an input of the shape ", *shapes[0], " and ", count,
                                 " indices; it must have a slice along axis ", attributes::of(values).dim(),
                                 " for each index, and the input's other sizes"});
    }
    return *shapes[0];
  }
  template <class T>
  static void run(const detail::external_call& job) {
    const std::size_t dim = attributes::of(job.attributes).dim();
    detail::indexed::scatter<sizeof(T)>(job, dim, detail::indexed::repeated(job.in[1], dim, job.in[2]),
                                        job.in[2], detail::indexed::add_block<T>, job.in[3].data);
  }
};

}  // namespace op

namespace detail {

template <class T>
inline constexpr scatter_kernels scatter_kernels_of{&scatter_sum<T>::add_terms,
                                                    &pointwise_info<op::add, tensor<T>, tensor<T>>,
                                                    &pointwise_info<op::mul, tensor<T>, tensor<T>>};
template <class T>
inline constexpr reducer scatter_reducer = scatter_sum<T>::reducer_with(&scatter_kernels_of<T>);

template <one_of<op::scatter_add, op::index_add> Op, class T>
  requires(sizeof(T) >= 4)
inline constexpr const reducer* fold_of_indexing<Op, T> = &scatter_reducer<T>;

/// The type in which a scatter adds elements of `T`.
template <class T>
using added_as = widened<kernel_type<T>>;

template <class T, class Source>
operand source_operand([[maybe_unused]] std::string_view op, Source&& source) {
  if constexpr (tensor_like<Source>) {
    static_assert(tensor_of<Source, T>,
                  "dyn: the source must have the element type of the tensor that it goes into; convert it "
                  "with dyn::cast");
    return tensor_operand(std::forward<Source>(source));
  } else {
    return scalar_operand(convert_scalar<T>(op, source));
  }
}

}  // namespace detail

/// A copy of `x` in which, for `dim` 0, `[index[i][j]][j]` is `src[i][j]`. A scalar or a source of rank 0 is
/// repeated. Where an index repeats, the last one wins.
template <detail::tensor_like X, detail::tensor_like Index, detail::operand_like Source>
detail::op_expr<op::scatter, X, Index, Source> scatter(
    X&& x, detail::one_axis dim, Index&& index, Source&& src,
    std::source_location where = std::source_location::current()) {
  const detail::indexed_dim along("scatter", detail::sizes_of(x), dim);
  return detail::apply_op<detail::op_expr<op::scatter, X, Index, Source>>(
      detail::indexing_op<op::scatter, X, Index>(),
      {detail::tensor_operand(std::forward<X>(x)), detail::tensor_operand(std::forward<Index>(index)),
       detail::source_operand<detail::element_of<X>>("scatter", std::forward<Source>(src))},
      along.values, where);
}

/// A copy of `x` in which, for `dim` 0, `src[i][j]` is added to `[index[i][j]][j]`. Repeated indices add up.
template <detail::tensor_like X, detail::tensor_like Index, detail::tensor_like Source>
detail::op_expr<op::scatter_add, X, Index, Source> scatter_add(
    X&& x, detail::one_axis dim, Index&& index, Source&& src,
    std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  const detail::indexed_dim along("scatter_add", detail::sizes_of(x), dim);
  return detail::apply_op<detail::op_expr<op::scatter_add, X, Index, Source>>(
      detail::indexing_op<op::scatter_add, X, Index, detail::added_as<T>>(),
      {detail::tensor_operand(std::forward<X>(x)), detail::tensor_operand(std::forward<Index>(index)),
       detail::source_operand<T>("scatter_add", std::forward<Source>(src))},
      along.values, where);
}

/// A copy of `x` with `alpha` times slice `i` of `source` added to slice `index[i]`, along `dim`.
template <detail::tensor_like X, detail::tensor_like Index, detail::tensor_like Source,
          detail::scalar_like Alpha = int>
detail::op_expr<op::index_add, X, Index, Source> index_add(
    X&& x, detail::one_axis dim, Index&& index, Source&& source, Alpha alpha = 1,
    std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  static_assert(detail::floating<T> || !detail::floating<Alpha>,
                "dyn::index_add: alpha must be an integer when the tensors hold integers");
  const detail::indexed_dim along("index_add", detail::sizes_of(x), dim);
  return detail::apply_op<detail::op_expr<op::index_add, X, Index, Source>>(
      detail::indexing_op<op::index_add, X, Index, detail::added_as<T>>(),
      {detail::tensor_operand(std::forward<X>(x)), detail::tensor_operand(std::forward<Index>(index)),
       detail::source_operand<T>("index_add", std::forward<Source>(source)),
       detail::source_operand<detail::added_as<T>>("index_add", alpha)},
      along.values, where);
}

DYN_OVERRIDABLE(scatter)
DYN_OVERRIDABLE(scatter_add)
DYN_OVERRIDABLE(index_add)

namespace detail {

inline std::size_t indexed_axis(const backward_step& step) {
  return indexing_attributes::of(step.attributes).dim();
}

/// The gradient of a scatter's source. Its elements beyond the sizes of the index were never read.
template <class T>
void give_to_scatter_source(backward_step& step) {
  const extents source = step.sizes(2);
  const extents used = step.sizes(1);
  const bool all_used = source.empty() || equal_sizes(source, used);
  if (!all_used && product(used) == 0) return;
  const tensor<T> picked = gather(step.grad<T>(), indexed_axis(step), step.operand<std::int64_t>(1));
  if (all_used) return step.give(2, picked);
  list<index_item> corner;
  for (std::size_t d = 0; d < source.size(); ++d) corner.push_back(slice(0, extent_along(used, d)));
  tensor<T> whole = dyn::zeros<T>(source);
  step.give(2, whole.set(corner.view(0, corner.size()), picked));
}

template <>
struct derivative<op::scatter> {
  static constexpr unsigned linear_in = reads_operand(0) | reads_operand(2);
  static constexpr unsigned reads[] = {reads_operand(1), 0, reads_operand(1)};
  template <class T>
  static void backward(backward_step& step) {
    if (step.wants(0))
      step.give(0, dyn::scatter(step.grad<T>(), indexed_axis(step), step.operand<std::int64_t>(1), 0));
    if (step.wants(2)) give_to_scatter_source<T>(step);
  }
};

template <>
struct derivative<op::scatter_add> {
  static constexpr unsigned linear_in = reads_operand(0) | reads_operand(2);
  static constexpr unsigned reads[] = {0, 0, reads_operand(1)};
  template <class T>
  static void backward(backward_step& step) {
    if (step.wants(0)) step.give(0, step.grad<T>());
    if (step.wants(2)) give_to_scatter_source<T>(step);
  }
};

template <>
struct derivative<op::index_add> {
  static constexpr unsigned linear_in = reads_operand(0) | reads_operand(2);
  static constexpr unsigned reads[] = {0, 0, reads_operand(1)};
  template <class T>
  static void backward(backward_step& step) {
    if (step.wants(0)) step.give(0, step.grad<T>());
    if (step.wants(2)) {
      step.give(2, index_select(step.grad<T>(), indexed_axis(step), step.operand<std::int64_t>(1)) *
                       step.scalar<T>(3));
    }
  }
};

}  // namespace detail
}  // namespace dyn
