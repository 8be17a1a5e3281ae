// Reading a tensor at the positions that another holds: gather, index_select and embedding.
#pragma once

#include <dyn/core/types.hpp>
#include <dyn/ops/index/positions.hpp>
#include <dyn/ops/index/scatter.hpp>
#include <dyn/ops/reduction/vector_norm.hpp>
#include <dyn/ops/shape/factories.hpp>
#include <dyn/ops/shape/parts.hpp>
#include <dyn/trace/contexts.hpp>
#include <optional>

namespace dyn {

namespace op {

struct gather {
  static constexpr std::string_view name = "gather";
  using attributes = detail::indexing_attributes;
  static constexpr detail::op_form form{.operands = {takes::exact, takes::index},
                                        .fits = &detail::bound_is_axis_size,
                                        .independent = {2, dtypes::indices}};

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    detail::check_index_within(op.name, *shapes[1], "an input", *shapes[0], attributes::of(values).dim());
    return *shapes[1];
  }
  template <class T>
  static void run(const detail::external_call& job) {
    detail::indexed::gather<sizeof(T)>(job, job.in[0], attributes::of(job.attributes).dim(), job.in[1]);
  }
};

struct index_select {
  static constexpr std::string_view name = "index_select";
  using attributes = detail::indexing_attributes;
  static constexpr detail::op_form form = gather::form;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    detail::extents sizes = *shapes[0];
    const sym_int count = detail::length_of_index(name, *shapes[1]);
    if (!sizes.empty())
      sizes[attributes::of(values).dim()] = count;
    else if (count != 1)
      detail::fail<shape_error>(
          {"index_select: a tensor of rank 0 takes one index, not ", count, "; unsqueeze it first"});
    return sizes;
  }
  template <class T>
  static void run(const detail::external_call& job) {
    const std::size_t dim = attributes::of(job.attributes).dim();
    detail::indexed::gather<sizeof(T)>(job, job.in[0], dim,
                                       detail::indexed::repeated(job.in[1], dim, job.out));
  }
};

/// Its operands are the weight and then the indices.
struct embedding {
  static constexpr std::string_view name = "embedding";
  DYN_ATTRIBUTES(attributes, (attr::size, size), (attr::flag, padded), (attr::integer, padding_idx),
                 (attr::flag, scale_grad_by_freq));

  static bool counts_rows(const detail::op_use& use) {
    return attributes::of(use.attributes).size() == detail::extent_along(*use.shapes[0], 0);
  }
  static constexpr detail::op_form form{.operands = {takes::exact, takes::index},
                                        .fits = &counts_rows,
                                        .independent = {0, dtypes::indices},
                                        .updates_arguments = true};
  /// The arguments from `max_norm` on need a floating weight.
  template <class T, class... Args>
  static constexpr bool allows = detail::floating<T> || sizeof...(Args) <= 3;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::extents& table = *shapes[0];
    if (table.size() != 2)
      detail::fail<shape_error>({"embedding: the weight has the shape ", table,
                                 ", but must be a matrix with a row for each index"});
    const auto given = attributes::of(values);
    if (given.padded() && (given.padding_idx() < -table[0] || given.padding_idx() >= table[0]))
      detail::fail<index_error>({"embedding: padding_idx is ", given.padding_idx(),
                                 ", but the weight has only ", table[0], " rows; name one of them"});
    detail::extents sizes = *shapes[1];
    detail::check_rank(name, sizes.size() + 1);
    sizes.push_back(table[1]);
    return sizes;
  }
  template <class T>
  static void run(const detail::external_call& job) {
    // The table is seen with the result's rank: rows along the first dimension, and columns along the last.
    const std::size_t last = job.out.sizes.size() - 1;
    detail::array_ref table = job.in[0];
    const std::size_t rows = last == 0 ? 1 : 0;
    table.sizes = table.strides = {std::max<std::size_t>(last + 1, 2), 0};
    table.sizes[rows] = job.in[0].sizes[0];
    table.strides[rows] = job.in[0].strides[0];
    table.strides[last] = job.in[0].strides[1];
    detail::indexed::gather<sizeof(T)>(job, table, rows, job.in[1]);
  }
};

}  // namespace op

/// For `dim` 0, `result[i][j]` is `x[index[i][j]][j]`. The result has the shape of `index`.
template <detail::tensor_like X, detail::tensor_like Index>
detail::op_expr<op::gather, X, Index> gather(X&& x, detail::one_axis dim, Index&& index,
                                             std::source_location where = std::source_location::current()) {
  const detail::indexed_dim along("gather", detail::sizes_of(x), dim);
  return detail::apply_op<detail::op_expr<op::gather, X, Index>>(
      detail::indexing_op<op::gather, X, Index>(),
      {detail::tensor_operand(std::forward<X>(x)), detail::tensor_operand(std::forward<Index>(index))},
      along.values, where);
}

/// The slices of `x` along `dim` that a list of indices names.
template <detail::tensor_like X, detail::tensor_like Index>
detail::op_expr<op::index_select, X, Index> index_select(
    X&& x, detail::one_axis dim, Index&& index,
    std::source_location where = std::source_location::current()) {
  const detail::indexed_dim along("index_select", detail::sizes_of(x), dim);
  return detail::apply_op<detail::op_expr<op::index_select, X, Index>>(
      detail::indexing_op<op::index_select, X, Index>(),
      {detail::tensor_operand(std::forward<X>(x)), detail::tensor_operand(std::forward<Index>(index))},
      along.values, where);
}

namespace detail {

template <class Index, class Weight>
op_expr<op::embedding, Weight, Index> look_up(Index&& input, Weight&& weight,
                                              std::optional<std::int64_t> padding_idx,
                                              bool scale_grad_by_freq, location where) {
  const sym_int attributes[] = {extent_along(sizes_of(weight), 0), padding_idx.has_value(),
                                padding_idx.value_or(0), scale_grad_by_freq};
  return apply_op<op_expr<op::embedding, Weight, Index>>(
      indexing_op<op::embedding, Weight, Index>(),
      {tensor_operand(std::forward<Weight>(weight)), tensor_operand(std::forward<Index>(input))}, attributes,
      where);
}

/// Shrinks the rows that `input` names, where their norm is above `max_norm`. No gradient sees the change.
template <class T, class I>
void limit_rows(tensor<T>& weight, const tensor<I>& input, double max_norm, double norm_type,
                location where) {
  const no_grad untracked;
  const tensor<I> named = dyn::reshape(input, {product(sizes_of(input))}, where);
  using wide = widened<T>;
  const tensor<wide> rows = widen<T>(look_up(named, weight, std::nullopt, false, where));
  const tensor<wide> length = dyn::norm(rows, norm_type, 1, true, where);
  const tensor<wide> factor = dyn::where(length > max_norm, max_norm / (length + 1e-7), 1, where);
  const tensor<I> places = dyn::expand(dyn::unsqueeze(named, 1, where), sizes_of(rows), where);
  ref<history> past = access::whole(weight).past;
  update_with(weight, dyn::scatter(weight, 0, places, narrow<T>(rows * factor).template as<T>(), where));
  access::whole(weight).past = std::move(past);
}

}  // namespace detail

/// A row of `weight` for each index. The row `padding_idx` gets no gradient.
template <detail::tensor_like Index, detail::tensor_like Weight>
detail::op_expr<op::embedding, Weight, Index> embedding(
    Index&& input, Weight&& weight, std::optional<std::int64_t> padding_idx = std::nullopt,
    std::source_location where = std::source_location::current()) {
  return detail::look_up(std::forward<Index>(input), std::forward<Weight>(weight), padding_idx, false, where);
}

/// A row of `weight` for each index. With `max_norm`, the rows that are looked up are first shrunk to that
/// norm, in `weight` itself, which must then be a variable or a parameter. `scale_grad_by_freq` divides a
/// row's gradient by the number of its uses.
template <detail::tensor_like Index, detail::tensor_like Weight>
tensor<detail::element_of<Weight>> embedding(Index&& input, Weight&& weight,
                                             std::optional<std::int64_t> padding_idx,
                                             std::optional<double> max_norm, double norm_type = 2,
                                             bool scale_grad_by_freq = false,
                                             std::source_location where = std::source_location::current()) {
  using T = detail::element_of<Weight>;
  static_assert(detail::floating<T>,
                "dyn::embedding: max_norm and scale_grad_by_freq need a floating weight");
  const tensor<detail::element_of<Index>> indices = std::forward<Index>(input);
  if (max_norm) {
    tensor<T>* const variable = detail::variable_of(std::forward<Weight>(weight));
    if (variable == nullptr) {
      detail::fail<error>(
          {"embedding: max_norm updates the weight, which is const, temporary or undefined; pass a variable "
           "or a parameter"});
    }
    detail::limit_rows(*variable, indices, *max_norm, norm_type, where);
  }
  return detail::look_up(indices, weight, padding_idx, scale_grad_by_freq, where);
}

DYN_OVERRIDABLE(gather)
DYN_OVERRIDABLE(index_select)
DYN_OVERRIDABLE(embedding)

namespace detail {

/// Zeros that take no memory, so that a scatter into them writes its result once.
template <class T>
tensor<T> repeated_zero(const extents& sizes) {
  return dyn::expand(dyn::zeros<T>({}), sizes);
}

template <>
struct derivative<op::gather> {
  static constexpr unsigned linear_in = reads_operand(0);
  static constexpr unsigned reads[] = {reads_operand(1)};
  template <class T>
  static void backward(backward_step& step) {
    step.give(0, dyn::scatter_add(repeated_zero<T>(step.sizes(0)), indexed_axis(step),
                                  step.operand<std::int64_t>(1), step.grad<T>()));
  }
};

template <>
struct derivative<op::index_select> {
  static constexpr unsigned linear_in = reads_operand(0);
  static constexpr unsigned reads[] = {reads_operand(1)};
  template <class T>
  static void backward(backward_step& step) {
    step.give(0, dyn::index_add(repeated_zero<T>(step.sizes(0)), indexed_axis(step),
                                step.operand<std::int64_t>(1), step.grad<T>()));
  }
};

template <>
struct derivative<op::embedding> {
  static constexpr unsigned linear_in = reads_operand(0);
  static constexpr unsigned reads[] = {reads_operand(1)};
  template <class T>
  static void backward(backward_step& step) {
    const auto given = op::embedding::attributes::of(step.attributes);
    const extents table = step.sizes(0);
    const sym_int count = product(step.sizes(1));
    const tensor<later<std::int64_t, T>> rows = reshape(step.operand<later<std::int64_t, T>>(1), {count});
    tensor<T> sums =
        dyn::index_add(repeated_zero<T>(table), 0, rows, dyn::reshape(step.grad<T>(), {count, table[1]}));
    if (given.scale_grad_by_freq()) {
      const tensor<T> each = dyn::ones<T>({count, 1});
      const tensor<T> uses = dyn::index_add(repeated_zero<T>(extents_of(shape{table[0], 1})), 0, rows, each);
      sums = sums / tensor<T>(dyn::maximum(uses, T{1}));
    }
    if (given.padded()) sums.set({given.padding_idx()}, 0);
    step.give(0, sums);
  }
};

}  // namespace detail
}  // namespace dyn
