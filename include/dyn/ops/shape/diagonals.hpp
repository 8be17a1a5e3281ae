// The diagonals and triangles of matrices.
#pragma once

#include <dyn/core/types.hpp>
#include <dyn/ops/pointwise/compare.hpp>
#include <dyn/ops/shape/parts.hpp>

namespace dyn {

namespace detail::families {

DYN_ATTRIBUTES(diagonal_number, (attr::offset, diagonal));

/// Keeps the elements on one side of a diagonal. The mask comes from positions, so it takes no memory.
template <bool Lower>
struct triangle {
  using attributes = diagonal_number;
  static constexpr op_form form{.operands = {takes::tensor}};

  static extents infer(const op_info& op, operand_shapes shapes, attribute_values /*diagonal*/) {
    if (shapes[0]->size() < 2)
      fail<shape_error>(
          {op.name, ": the shape ", *shapes[0], " is not that of a matrix; it needs two dimensions or more"});
    return *shapes[0];
  }

  template <class T>
  static any_tensor define(std::span<const any_tensor> in, attribute_values values) {
    using positions = tensor<later<std::int64_t, T>>;
    const tensor<T> x = in[0].as<T>();
    const sym_int rows = size_of(x, -2);
    const sym_int first = min_of(max_of(attributes::of(values).diagonal(), -rows), size_of(x, -1));
    const sym_int column[] = {rows, 1};
    const positions edge = viewed<op::reshape>(count_from<positions>(first, rows), column);
    const positions columns = count_from<positions>(0, size_of(x, -1));
    const auto kept = Lower ? columns <= edge : edge <= columns;
    return dyn::where(kept, x, T(0));
  }
};

}  // namespace detail::families

namespace op {

struct diagonal {
  static constexpr std::string_view name = "diagonal";
  DYN_ATTRIBUTES(attributes, (attr::signed_size, offset), (attr::axis, dim1), (attr::axis, dim2));

  static bool has_two_axes(const detail::op_use& use) {
    const auto given = attributes::of(use.attributes);
    return use.rank() > 0 && given.dim1() != given.dim2();
  }
  static constexpr detail::op_form form{.operands = {takes::exact}, .fits = &has_two_axes};

  static bool view(detail::layout& view, detail::attribute_values values) {
    const auto given = attributes::of(values);
    const std::size_t a = given.dim1(), b = given.dim2();
    const sym_int row = skipped(-given.offset(), view.sizes[a]);
    const sym_int column = skipped(given.offset(), view.sizes[b]);
    const sym_int rows = view.sizes[a] - row;
    const sym_int columns = view.sizes[b] - column;
    detail::layout result = detail::without_dims(view, detail::dim_bit(a) | detail::dim_bit(b));
    result.offset = view.offset + row * view.strides[a] + column * view.strides[b];
    result.push_back(detail::same(rows, columns) ? rows : detail::min_of(rows, columns),
                     view.strides[a] + view.strides[b]);
    view = result;
    return true;
  }

 private:
  static sym_int skipped(sym_int offset, sym_int size) {
    return offset > 0 ? detail::min_of(offset, size) : 0;
  }
};

/// Its attributes are those of `diagonal`.
struct diagonal_scatter {
  static constexpr std::string_view name = "diagonal_scatter";
  static constexpr detail::op_form form{.operands = {takes::exact, takes::exact},
                                        .fits = &diagonal::has_two_axes};

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::extents part = detail::viewed_sizes(op, shapes, values);
    if (!detail::equal_sizes(part, *shapes[1]))
      detail::fail<shape_error>(
          {"diagonal_scatter: the source must have the diagonal's shape ", part, ", not ", *shapes[1]});
    return *shapes[0];
  }
};

/// Its attributes name axes of the result.
struct diag_embed {
  static constexpr std::string_view name = "diag_embed";
  DYN_ATTRIBUTES(attributes, (attr::signed_size, offset), (attr::new_axis, dim1), (attr::new_axis, dim2));
  static constexpr detail::op_form form{.operands = {takes::tensor}, .fits = &diagonal::has_two_axes};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    return matrices(*shapes[0], values);
  }
  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values values);

 private:
  static detail::extents matrices(detail::extents sizes, detail::attribute_values values) {
    const auto given = attributes::of(values);
    const sym_int side = sizes.back() + detail::max_of(given.offset(), -given.offset());
    const std::size_t a = given.dim1(), b = given.dim2();
    sizes.resize(sizes.size() - 1);
    return detail::with_dim(detail::with_dim(sizes, std::min(a, b), side), std::max(a, b), side);
  }
};

struct tril : detail::families::triangle<true> {
  static constexpr std::string_view name = "tril";
};
struct triu : detail::families::triangle<false> {
  static constexpr std::string_view name = "triu";
};

}  // namespace op

namespace detail {

inline std::array<sym_int, 3> diagonal_attributes(std::string_view op, std::size_t rank, sym_int offset,
                                                  std::int64_t dim1, std::int64_t dim2) {
  if (rank < 2)
    fail<shape_error>({op, ": matrices of rank ", rank, " have no diagonal; add an axis with unsqueeze"});
  check_rank(op, rank);
  const std::size_t first = wrap_dim(op, dim1, rank), second = wrap_dim(op, dim2, rank);
  if (first == second)
    fail<index_error>({op, ": the axes ", dim1, " and ", dim2, " are the same at rank ", rank,
                       "; name two different ones"});
  return {offset, first, second};
}

template <erased Tensor>
Tensor with_diagonal(Tensor base, attribute_values values, const Tensor& source) {
  const op_info& scatter = overload_for<later<op::diagonal_scatter, Tensor>>(base.dtype());
  return apply_op<Tensor>(scatter, {tensor_operand(std::move(base)), tensor_operand(source)}, values, {});
}

template <>
struct derivative<op::diagonal> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    const Tensor g = step.grad<Tensor>();
    step.give(0, with_diagonal(zeros_as(g, step.sizes(0)), step.attributes, g));
  }
};

template <>
struct derivative<op::diagonal_scatter> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    const Tensor g = step.grad<Tensor>();
    if (step.wants(1)) step.give(1, viewed<op::diagonal>(g, step.attributes));
    if (step.wants(0)) step.give(0, with_diagonal(g, step.attributes, zeros_as(g, step.sizes(1))));
  }
};

template <>
struct derivative<op::diag_embed> {
  template <erased Tensor>
  static void backward(backward_step& step) {
    step.give(0, viewed<op::diagonal>(step.grad<Tensor>(), step.attributes));
  }
};

template <one_of<op::tril, op::triu> Op>
struct derivative<Op> {
  template <class T>
  static void backward(backward_step& step) {
    step.give(0, rearranged<Op>(step.grad<T>(), step.attributes, {}));
  }
};

template <class T>
inline constexpr op_info diagonal_scatter_info{.name = op::diagonal_scatter::name,
                                               .kind = op_kind::update,
                                               .result = dtype_of<T>,
                                               .attributes = specs_of<op::diagonal::attributes>,
                                               .infer = &op::diagonal_scatter::infer,
                                               .view = &op::diagonal::view,
                                               .derivative = derivative_for<op::diagonal_scatter, T>()};

template <class T>
inline constexpr overload_set overloads<op::diagonal_scatter, T> = {diagonal_scatter_info<T>};

}  // namespace detail

template <class T>
any_tensor op::diag_embed::define(std::span<const any_tensor> in, detail::attribute_values values) {
  any_tensor zeros = dyn::zeros<T>(matrices(extents_of(in[0].shape()), values), {});
  return detail::with_diagonal<detail::later<any_tensor, T>>(std::move(zeros), values, in[0]);
}

/// A view in which a last axis runs along the diagonal of `dim1` and `dim2`, and replaces them. A positive
/// offset is above the main diagonal.
template <detail::tensor_like X>
detail::op_expr<op::diagonal, X> diagonal(X&& x, sym_int offset = 0, detail::one_axis dim1 = 0,
                                          detail::one_axis dim2 = 1,
                                          std::source_location where = std::source_location::current()) {
  const auto attributes =
      detail::diagonal_attributes("diagonal", detail::sizes_of(x).size(), offset, dim1, dim2);
  return detail::apply_view<op::diagonal>(std::forward<X>(x), attributes, where);
}

/// `x`, with `source` in place of what `diagonal` picks.
template <detail::tensor_like X, detail::tensor_like Source>
tensor<detail::element_of<X>> diagonal_scatter(X&& x, Source&& source, sym_int offset = 0,
                                               detail::one_axis dim1 = 0, detail::one_axis dim2 = 1,
                                               std::source_location where = std::source_location::current()) {
  static_assert(detail::tensor_of<Source, detail::element_of<X>>,
                "dyn::diagonal_scatter needs two tensors of one element type; convert one with dyn::cast");
  const auto attributes =
      detail::diagonal_attributes("diagonal_scatter", detail::sizes_of(x).size(), offset, dim1, dim2);
  using T = detail::element_of<X>;
  const tensor<T> picked = std::forward<Source>(source);
  return detail::apply_op<tensor<T>>(
      detail::diagonal_scatter_info<T>,
      {detail::tensor_operand(tensor<T>(std::forward<X>(x))), detail::tensor_operand(picked)}, attributes,
      where);
}

/// Square matrices in `dim1` and `dim2` of the result, with the last axis of `x` on a diagonal and 0
/// elsewhere.
template <detail::tensor_like X>
detail::op_expr<op::diag_embed, X> diag_embed(X&& x, sym_int offset = 0, detail::one_axis dim1 = -2,
                                              detail::one_axis dim2 = -1,
                                              std::source_location where = std::source_location::current()) {
  const auto attributes =
      detail::diagonal_attributes("diag_embed", detail::sizes_of(x).size() + 1, offset, dim1, dim2);
  return detail::rearranged<op::diag_embed>(std::forward<X>(x), attributes, where);
}

/// The matrices in the last two axes, with 0 above a diagonal. A positive one is above the main diagonal.
template <detail::tensor_like X>
detail::op_expr<op::tril, X> tril(X&& x, sym_int diagonal = 0,
                                  std::source_location where = std::source_location::current()) {
  return detail::rearranged<op::tril>(std::forward<X>(x), {&diagonal, 1}, where);
}

/// The matrices in the last two axes, with 0 below a diagonal. A positive one is above the main diagonal.
template <detail::tensor_like X>
detail::op_expr<op::triu, X> triu(X&& x, sym_int diagonal = 0,
                                  std::source_location where = std::source_location::current()) {
  return detail::rearranged<op::triu>(std::forward<X>(x), {&diagonal, 1}, where);
}

DYN_OVERRIDABLE(diagonal)
DYN_OVERRIDABLE(diagonal_scatter)
DYN_OVERRIDABLE(diag_embed)
DYN_OVERRIDABLE(tril)
DYN_OVERRIDABLE(triu)

}  // namespace dyn
