// The op behind `matmul` of a sparse matrix. Its operands are ordinary tensors, so graphs can be saved and
// loaded without Eigen's sparse module. <dyn/sparse.hpp> has its function.
#pragma once

#include <dyn/core/types.hpp>
#include <dyn/ops/apply.hpp>
#include <dyn/targets/cpu/linalg/sparse.hpp>

namespace dyn {

namespace op {

/// Multiplies a dense tensor, along one of its axes, by a matrix in compressed rows or by its transpose. A
/// matrix in compressed columns is the transpose of one in rows. The operands are those of
/// `sparse::operands`.
struct sparse_matmul {
  static constexpr std::string_view name = "sparse_matmul";
  using attributes = detail::sparse::product_attributes;
  static constexpr detail::op_form form{
      .types = dtypes::wide_floats,
      .operands = {takes::exact, takes::exact, takes::uncast, takes::uncast, takes::maybe(takes::uncast)}};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    namespace at = detail::sparse::operands;
    const auto length = [&](std::size_t k) { return shapes[k]->size() == 1 ? (*shapes[k])[0] : sym_int(-1); };
    const sym_int rows = length(at::starts) - 1;
    if (rows < 0 || length(at::values) < 0 || length(at::values) != length(at::indices) ||
        (shapes.size() > at::counts && length(at::counts) != rows))
      detail::fail<shape_error>({name, ": the lengths of the sparse matrix's arrays do not agree"});

    const auto given = attributes::of(values);
    const sym_int result_rows = given.transposed() ? given.columns() : rows;
    const sym_int summed = given.transposed() ? rows : given.columns();
    detail::extents sizes = *shapes[at::dense];
    if (sizes[given.dim()] != summed) {
      detail::fail<shape_error>({"matmul: the shapes [", result_rows, ", ", summed, "] and ", sizes,
                                 " do not fit: the columns of the first must equal the rows of the second"});
    }
    sizes[given.dim()] = result_rows;
    return sizes;
  }
};

}  // namespace op

namespace detail {

template <class T, bool IsTrusted>
void run_sparse_matmul(const external_call& job) {
  sparse::multiply<T>(job, IsTrusted);
}

/// With `IsTrusted`, the positions in the matrix are not checked, which saves a pass over them. A loaded
/// graph always uses the checked form.
template <class T, bool IsTrusted = false>
inline constexpr op_info sparse_matmul_info{.name = op::sparse_matmul::name,
                                            .kind = op_kind::external,
                                            .result = dtype_of<T>,
                                            .attributes = specs_of<later<sparse::product_attributes, T>>,
                                            .infer = &op::sparse_matmul::infer,
                                            .run = &run_sparse_matmul<T, IsTrusted>,
                                            .may_throw = true,
                                            .derivative = derivative_for<op::sparse_matmul, T>()};

template <class T>
inline constexpr overload_set overloads<op::sparse_matmul, T> = {sparse_matmul_info<T>};

/// The gradient is the product with the transpose, of the same arrays.
template <>
struct derivative<op::sparse_matmul> {
  static constexpr unsigned linear_in = reads_operand(sparse::operands::dense);
  static constexpr unsigned reads[] = {
      reads_operand(sparse::operands::values) | reads_operand(sparse::operands::indices) |
      reads_operand(sparse::operands::starts) | reads_operand(sparse::operands::counts)};

  template <class T>
  static void backward(backward_step& step) {
    if (step.wants(sparse::operands::values))
      fail<error>({"sparse_matmul: the sparse matrix has no gradient; dyn::detach its values"});
    any_tensor held[max_typed_operands];
    operand in[max_typed_operands];
    for (std::size_t k = 0; k < step.operand_count(); ++k) {
      held[k] = k == sparse::operands::dense ? step.any_grad() : step.any_operand(k);
      in[k] = held_operand(held[k]);
    }
    const auto given = sparse::product_attributes::of(step.attributes);
    const sym_int turned[] = {given.columns(), !given.transposed(), given.dim()};
    step.give(sparse::operands::dense, access::wrap<any_tensor>(dispatch(
                                           sparse_matmul_info<T>, {in, step.operand_count()}, turned, {})));
  }
};

}  // namespace detail
}  // namespace dyn
