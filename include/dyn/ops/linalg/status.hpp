// The forms of solve, inv and cholesky that give a status for each matrix in place of an error, and so need
// not break a graph. Each is one node, whose result holds each matrix's elements and then its status.
#pragma once

#include <dyn/ops/linalg/solve.hpp>
#include <dyn/ops/shape/factories.hpp>
#include <dyn/ops/shape/joins.hpp>
#include <dyn/ops/shape/splits.hpp>

namespace dyn {

namespace linalg {

/// What `solve_ex` returns. `info` has the batch's shape, and is 0 for a matrix that is fine. Otherwise it is
/// the number, from 1, of the pivot that failed, and that matrix's result is NaN.
template <class T>
struct solve_ex_result {
  detail::result_tensor<T> result;
  detail::result_tensor<T, std::int32_t> info;
};
/// What `inv_ex` returns. `info` is as in `solve_ex_result`.
template <class T>
struct inv_ex_result {
  detail::result_tensor<T> inverse;
  detail::result_tensor<T, std::int32_t> info;
};
/// What `cholesky_ex` returns. `info` is as in `solve_ex_result`.
template <class T>
struct cholesky_ex_result {
  detail::result_tensor<T> L;
  detail::result_tensor<T, std::int32_t> info;
};

}  // namespace linalg

namespace detail {

namespace families {

template <class Plain>
struct with_status {
  using attributes = typename Plain::attributes;
  static constexpr op_form form = Plain::form;
  static constexpr matrix_tracing traced{.routine = Plain::traced.routine, .appends_status = true};
  template <class Real>
  using routine = matrices::with_status<typename Plain::template routine<Real>>;

  static std::size_t own_dims(const external_call& /*job*/) { return 1; }
  static extents infer(const op_info& op, operand_shapes shapes, attribute_values values) {
    extents sizes = Plain::infer(op, shapes, values);
    const std::size_t own = solve_attributes::of(values).vector() ? 1 : 2;
    const sym_int elements = own == 1 ? sizes.back() : sizes.back() * sizes[sizes.size() - 2];
    sizes.resize(sizes.size() - own);
    sizes.push_back(elements + 1);
    return sizes;
  }
};

}  // namespace families

/// The matrices in a packed result, or in its gradient.
template <class T>
tensor<T> without_status(const tensor<T>& packed, const extents& sizes, location where = {}) {
  return dyn::reshape(dyn::narrow(packed, -1, 0, size_of(packed, -1) - 1, where), sizes, where);
}

/// The tangent of a packed result of these sizes, from that of its matrices.
template <class T>
tensor<T> with_fixed_status(const tensor<T>& tangent, extents packed) {
  packed.back() = packed.back() - 1;
  const tensor<T> flat = dyn::reshape(tangent, packed);
  packed.back() = 1;
  return dyn::cat({flat, dyn::zeros<T>(packed)}, -1);
}

template <class T>
tensor<T> status_of(const tensor<T>& packed, location where) {
  return dyn::select(packed, -1, size_of(packed, -1) - 1, where);
}

}  // namespace detail

namespace op {

struct solve_ex : detail::families::with_status<solve> {
  static constexpr std::string_view name = "solve_ex";
};
struct inv_ex : detail::families::with_status<inv> {
  static constexpr std::string_view name = "inv_ex";
};
struct cholesky_ex : detail::families::with_status<cholesky> {
  static constexpr std::string_view name = "cholesky_ex";
};

}  // namespace op

namespace linalg {

/// `solve`, which does not throw if `a` is singular.
template <detail::tensor_like A, detail::tensor_like B>
solve_ex_result<detail::element_of<A>> solve_ex(
    A&& a, B&& b, bool left = true, std::source_location where = std::source_location::current()) {
  using T = detail::element_of<A>;
  const bool is_vector = detail::holds_vectors(detail::sizes_of(a), detail::sizes_of(b));
  const detail::extents sizes =
      detail::unknown_sizes("solve_ex", detail::sizes_of(a), detail::sizes_of(b), left, is_vector);
  const detail::extents batch = detail::matrix_sizes("solve_ex", detail::sizes_of(a)).batch;
  const tensor<T> packed =
      detail::apply_matrix_op<op::solve_ex>({left, is_vector}, where, std::forward<A>(a), std::forward<B>(b));
  // A matrix that is broadcast has its status once for each right side, of which there may be none.
  tensor<T> status = detail::status_of(packed, where);
  const std::int64_t extra = status.rank() - static_cast<std::int64_t>(batch.size());
  for (std::int64_t d = 0; d < status.rank(); ++d) {
    const sym_int size = size_of(status, d);
    if (d < extra || batch[static_cast<std::size_t>(d - extra)] != size)
      status = dyn::sum(dyn::narrow(status, d, 0, detail::min_of(size, 1), where), d, true, where);
  }
  return {detail::without_status(packed, sizes, where),
          dyn::cast<std::int32_t>(dyn::reshape(status, batch, where), where)};
}

/// `inv`, which does not throw if `a` is singular.
template <detail::tensor_like A>
inv_ex_result<detail::element_of<A>> inv_ex(A&& a,
                                            std::source_location where = std::source_location::current()) {
  const detail::extents sizes = detail::sizes_of(a);
  const tensor<detail::element_of<A>> packed =
      detail::apply_matrix_op<op::inv_ex>({}, where, std::forward<A>(a));
  return {detail::without_status(packed, sizes, where),
          dyn::cast<std::int32_t>(detail::status_of(packed, where), where)};
}

/// `cholesky`, which does not throw if `a` is not positive definite.
template <detail::tensor_like A>
cholesky_ex_result<detail::element_of<A>> cholesky_ex(
    A&& a, bool upper = false, std::source_location where = std::source_location::current()) {
  const detail::extents sizes = detail::sizes_of(a);
  const tensor<detail::element_of<A>> packed =
      detail::apply_matrix_op<op::cholesky_ex>({upper}, where, std::forward<A>(a));
  return {detail::without_status(packed, sizes, where),
          dyn::cast<std::int32_t>(detail::status_of(packed, where), where)};
}

}  // namespace linalg

DYN_LINALG_OVERRIDABLE(solve_ex)
DYN_LINALG_OVERRIDABLE(inv_ex)
DYN_LINALG_OVERRIDABLE(cholesky_ex)

namespace detail {

template <>
struct derivative<op::solve_ex> {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_result, reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    const auto given = solve_attributes::of(step.attributes);
    const extents sizes =
        unknown_sizes("solve_ex", step.sizes(0), step.sizes(1), given.left(), given.vector());
    const tensor<T> by_b =
        without_status<T>(apply_matrix_op<op::solve_ex>({given.left(), given.vector()}, {},
                                                        matrix_transpose(step.operand<T>(0)),
                                                        without_status(step.grad<T>(), sizes)),
                          sizes);
    if (step.wants(1)) step.give(1, by_b);
    if (step.wants(0))
      step.give(0, derivative<op::solve>::by_matrix(by_b, without_status(step.result<T>(), sizes), given));
  }

  template <class T>
  static void forward(forward_step& step) {
    const auto given = solve_attributes::of(step.attributes);
    const extents sizes =
        unknown_sizes("solve_ex", step.sizes(0), step.sizes(1), given.left(), given.vector());
    const tensor<T> moved =
        derivative<op::solve>::moved_right_side(step, without_status(step.result<T>(), sizes));
    const tensor<T> packed =
        apply_matrix_op<op::solve_ex>({given.left(), given.vector()}, {}, step.operand<T>(0), moved);
    step.give_tangent(with_fixed_status(without_status(packed, sizes), sizes_of(packed)));
  }
};

template <class Plain>
struct derivative_without_status {
  static constexpr unsigned reads[] = {reads_result};
  template <class T>
  static void backward(backward_step& step) {
    const extents sizes = step.sizes(0);
    step.give(0, derivative<Plain>::of(without_status(step.result<T>(), sizes),
                                       without_status(step.grad<T>(), sizes), step.attributes));
  }

  template <class T>
  static void forward(forward_step& step) {
    const tensor<T> packed = step.result<T>();
    const tensor<T> tangent = derivative<Plain>::tangent_of(without_status(packed, step.sizes(0)),
                                                            step.tangent<T>(0), step.attributes);
    step.give_tangent(with_fixed_status(tangent, sizes_of(packed)));
  }
};
template <>
struct derivative<op::inv_ex> : derivative_without_status<op::inv> {};
template <>
struct derivative<op::cholesky_ex> : derivative_without_status<op::cholesky> {};

}  // namespace detail
}  // namespace dyn
