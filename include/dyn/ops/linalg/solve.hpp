// Linear systems, and the factors that come from solving them: solve, inv, det and cholesky.
#pragma once

#include <dyn/ops/linalg/matrix_op.hpp>
#include <dyn/ops/pointwise/rounding.hpp>
#include <dyn/ops/reduction/reduce.hpp>
#include <dyn/ops/shape/patterns.hpp>
#include <dyn/targets/cpu/linalg/elimination.hpp>

namespace dyn {

namespace detail {

/// The sizes of the unknown in `a x = b`, or in `x a = b` unless `left`.
inline extents unknown_sizes(std::string_view op, const extents& a, const extents& b, bool left,
                             bool is_vector) {
  const auto refuse = [&](const char* problem) {
    fail<shape_error>({op, ": the shapes ", a, " and ", b, " do not fit: ", problem});
  };
  const matrix_sizes system = square_sizes(op, a);
  const std::size_t own = is_vector ? 1 : 2;
  if (b.size() < own) refuse("the right side needs at least one dimension");
  if (is_vector && !left) refuse("with left = false the right side must be a matrix; unsqueeze it");
  if (b[b.size() - (left ? own : 1)] != system.rows)
    refuse(left ? "they must have the same number of rows" : "they must have the same number of columns");
  extents sizes = b;
  sizes.resize(b.size() - own);
  if (!broadcast_with(sizes, system.batch)) refuse("their batch dimensions must broadcast");
  for (std::size_t d = b.size() - own; d < b.size(); ++d) sizes.push_back(b[d]);
  return sizes;
}

namespace families {
/// An op from square matrices to matrices of the same size.
struct square_map {
  using attributes = no_attributes;
  static constexpr op_form form = one_matrix;
  static constexpr auto infer = &same_square;
  static std::size_t own_dims(const external_call& /*job*/) { return 2; }
};
}  // namespace families

/// Whether the right side of a system holds vectors.
inline bool holds_vectors(const extents& system, const extents& right) {
  return right.size() == 1 ||
         (right.size() + 1 == system.size() && std::equal(right.begin(), right.end(), system.begin()));
}

}  // namespace detail

namespace op {

struct solve {
  static constexpr std::string_view name = "solve";
  static constexpr detail::matrix_tracing traced{detail::small_routine::solution};
  static constexpr bool refuses_matrices = true;
  using attributes = detail::solve_attributes;
  static constexpr detail::op_form form = detail::two_matrices;
  template <class Real>
  using routine = detail::matrices::general_solver<Real>;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const auto given = attributes::of(values);
    return detail::unknown_sizes(name, *shapes[0], *shapes[1], given.left(), given.vector());
  }
  static std::size_t own_dims(const detail::external_call& job) {
    return attributes::of(job.attributes).vector() ? 1 : 2;
  }
};

/// Solves `a x = b` with one triangle of `a`. Its function, in triangular.hpp, makes the other forms from
/// this.
struct solve_triangular {
  static constexpr std::string_view name = "solve_triangular";
  using attributes = detail::triangle_attributes;
  static constexpr detail::op_form form = detail::two_matrices;
  template <class Real>
  using routine = detail::matrices::triangular_solver<Real>;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values /*upper*/) {
    return detail::unknown_sizes(name, *shapes[0], *shapes[1], true, false);
  }
  static std::size_t own_dims(const detail::external_call& /*job*/) { return 2; }
};

struct inv : detail::families::square_map {
  static constexpr std::string_view name = "inv";
  static constexpr detail::matrix_tracing traced{detail::small_routine::inverse};
  static constexpr bool refuses_matrices = true;
  template <class Real>
  using routine = detail::matrices::inverter<Real>;
};

struct det {
  static constexpr std::string_view name = "det";
  static constexpr detail::matrix_tracing traced{detail::small_routine::determinant};
  using attributes = detail::no_attributes;
  static constexpr detail::op_form form = detail::one_matrix;
  template <class Real>
  using routine = detail::matrices::determinant<Real>;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values /*none*/) {
    return detail::square_sizes(name, *shapes[0]).batch;
  }
  static std::size_t own_dims(const detail::external_call& /*job*/) { return 0; }
};

/// The matrix of cofactors, which is the derivative of `det`.
struct det_grad : detail::families::square_map {
  static constexpr std::string_view name = "det_grad";
  template <class Real>
  using routine = detail::matrices::cofactors<Real>;
};

struct cholesky : detail::families::square_map {
  static constexpr std::string_view name = "cholesky";
  static constexpr detail::matrix_tracing traced{detail::small_routine::cholesky_factor};
  static constexpr bool refuses_matrices = true;
  using attributes = detail::triangle_attributes;
  template <class Real>
  using routine = detail::matrices::cholesky_factor<Real>;
};

}  // namespace op

/// Decompositions and solvers. Each takes `float` or `double` matrices in the last two dimensions, and any
/// batch dimensions before them.
namespace linalg {

/// The `x` for which `matmul(a, x)` is `b`, or with `left = false`, `matmul(x, a)`. Batches broadcast. `b`
/// holds vectors if it has rank 1, or the shape of `a` without its last size. Throws if `a` is singular.
template <detail::tensor_like A, detail::tensor_like B>
detail::op_expr<op::solve, A, B> solve(A&& a, B&& b, bool left = true,
                                       std::source_location where = std::source_location::current()) {
  const bool is_vector = detail::holds_vectors(detail::sizes_of(a), detail::sizes_of(b));
  return detail::apply_matrix_op<op::solve>({left, is_vector}, where, std::forward<A>(a), std::forward<B>(b));
}

/// The inverse. Throws if `a` is singular.
template <detail::tensor_like A>
detail::op_expr<op::inv, A> inv(A&& a, std::source_location where = std::source_location::current()) {
  return detail::apply_matrix_op<op::inv>({}, where, std::forward<A>(a));
}

/// The determinant.
template <detail::tensor_like A>
detail::op_expr<op::det, A> det(A&& a, std::source_location where = std::source_location::current()) {
  return detail::apply_matrix_op<op::det>({}, where, std::forward<A>(a));
}

/// The lower triangular `L` for which `a` is `L Lᵀ`, or with `upper`, `Lᵀ`. It reads only that triangle of
/// `a`. Throws unless `a` is positive definite.
template <detail::tensor_like A>
detail::op_expr<op::cholesky, A> cholesky(A&& a, bool upper = false,
                                          std::source_location where = std::source_location::current()) {
  return detail::apply_matrix_op<op::cholesky>({upper}, where, std::forward<A>(a));
}

}  // namespace linalg

DYN_LINALG_OVERRIDABLE(solve)
DYN_LINALG_OVERRIDABLE(inv)
DYN_LINALG_OVERRIDABLE(det)
DYN_LINALG_OVERRIDABLE(cholesky)

namespace detail {

template <class T>
tensor<T> triangular_solution(const tensor<T>& a, const tensor<T>& b, bool upper) {
  return apply_matrix_op<op::solve_triangular>({upper}, {}, a, b);
}

/// A factor that is NaN where a derivative does not exist or is lost to rounding, and 1 elsewhere.
template <class T>
tensor<T> nan_where(const tensor<bool>& is_lost, location where = {}) {
  return dyn::where(is_lost, quiet_nan<T>(), T{1}, where);
}

/// One number for each matrix, reshaped to broadcast against the matrices.
template <class T>
tensor<T> per_matrix(const tensor<T>& numbers) {
  return dyn::unsqueeze(dyn::unsqueeze(numbers, -1), -1);
}

template <>
struct derivative<op::solve> {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_result, reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    const auto given = solve_attributes::of(step.attributes);
    const tensor<T> by_b = apply_matrix_op<op::solve>({given.left(), given.vector()}, {},
                                                      matrix_transpose(step.operand<T>(0)), step.grad<T>());
    if (step.wants(1)) step.give(1, by_b);
    if (step.wants(0)) step.give(0, by_matrix(by_b, step.result<T>(), given));
  }

  /// The gradient of the matrix, from that of the right side and the solution.
  template <class T>
  static tensor<T> by_matrix(const tensor<T>& by_b, const tensor<T>& solution, solve_attributes given) {
    const auto as_matrix = [&](const tensor<T>& x) {
      return given.vector() ? tensor<T>(dyn::unsqueeze(x, -1)) : x;
    };
    const tensor<T> x = matrix_transpose(as_matrix(solution));
    return -(given.left() ? matrix_product(as_matrix(by_b), x) : matrix_product(x, by_b));
  }

  template <class T>
  static void forward(forward_step& step) {
    const auto given = solve_attributes::of(step.attributes);
    step.give_tangent(apply_matrix_op<op::solve>({given.left(), given.vector()}, {}, step.operand<T>(0),
                                                 moved_right_side(step, step.result<T>())));
  }

  /// The right side whose solution is the tangent.
  template <class T>
  static tensor<T> moved_right_side(forward_step& step, const tensor<T>& x) {
    const auto given = solve_attributes::of(step.attributes);
    tensor<T> of_b = dyn::expand(step.tangent<T>(1), sizes_of(x));
    if (!step.has_tangent(0)) return of_b;
    const tensor<T> of_a = step.tangent<T>(0);
    if (given.vector())
      return of_b - tensor<T>(dyn::squeeze(matrix_product<T>(of_a, dyn::unsqueeze(x, -1)), -1));
    return of_b - (given.left() ? matrix_product(of_a, x) : matrix_product(x, of_a));
  }
};

template <>
struct derivative<op::solve_triangular> {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_result, reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    const bool upper = triangle_attributes::of(step.attributes).upper();
    const tensor<T> by_b = triangular_solution(matrix_transpose(step.operand<T>(0)), step.grad<T>(), !upper);
    if (step.wants(1)) step.give(1, by_b);
    if (!step.wants(0)) return;
    const tensor<T> whole = -matrix_product(by_b, matrix_transpose(step.result<T>()));
    step.give(0, upper ? tensor<T>(dyn::triu(whole)) : tensor<T>(dyn::tril(whole)));
  }

  template <class T>
  static void forward(forward_step& step) {
    const bool upper = triangle_attributes::of(step.attributes).upper();
    const tensor<T> whole = step.tangent<T>(0);
    const tensor<T> of_a = upper ? tensor<T>(dyn::triu(whole)) : tensor<T>(dyn::tril(whole));
    const tensor<T> moved = step.tangent<T>(1) - matrix_product(of_a, step.result<T>());
    step.give_tangent(triangular_solution(step.operand<T>(0), moved, upper));
  }
};

template <>
struct derivative<op::inv> {
  static constexpr unsigned reads[] = {reads_result};
  template <class T>
  static void backward(backward_step& step) {
    step.give(0, of(step.result<T>(), step.grad<T>(), {}));
  }

  template <class T>
  static tensor<T> of(const tensor<T>& result, const tensor<T>& g, attribute_values /*none*/) {
    return tangent_of(matrix_transpose(result), g, {});
  }

  template <class T>
  static void forward(forward_step& step) {
    step.give_tangent(tangent_of(step.result<T>(), step.tangent<T>(0), {}));
  }

  template <class T>
  static tensor<T> tangent_of(const tensor<T>& inverse, const tensor<T>& of_a, attribute_values /*none*/) {
    return -matrix_product(matrix_product(inverse, of_a), inverse);
  }
};

template <>
struct derivative<op::det> {
  static constexpr unsigned reads[] = {reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    step.give(0, per_matrix(step.grad<T>()) * apply_matrix_op<op::det_grad>({}, {}, step.operand<T>(0)));
  }

  template <class T>
  static void forward(forward_step& step) {
    const tensor<T> cofactors = apply_matrix_op<op::det_grad>({}, {}, step.operand<T>(0));
    step.give_tangent(dyn::sum(cofactors * step.tangent<T>(0), {-2, -1}));
  }
};

/// The second derivative of `det` is symmetric, so this is how the cofactors change as the matrix moves along
/// the gradient `g`.
template <>
struct derivative<op::det_grad> {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_result};
  /// Above this many rows, a matrix for each row would take too much time and memory.
  static constexpr std::int64_t most_replaced_rows = 64;

  template <class T>
  static void backward(backward_step& step) {
    step.give(0, change(step, step.grad<T>()));
  }
  template <class T>
  static void forward(forward_step& step) {
    step.give_tangent(change(step, step.tangent<T>(0)));
  }

  template <class T>
  static tensor<T> change(backward_step& step, const tensor<T>& g) {
    const tensor<T> a = step.operand<T>(0);
    return size_of(a, -1) <= most_replaced_rows ? by_replacing_rows(a, g)
                                                : by_dividing(a, step.result<T>(), g);
  }

  /// A cofactor is linear in each row but its own, so its change along `g` is a sum of the cofactors of
  /// matrices that have one row from `g`. That holds for a singular matrix too.
  template <class T>
  static tensor<T> by_replacing_rows(const tensor<T>& a, const tensor<T>& g) {
    const matrix_sizes sizes("det", sizes_of(a));
    const shape one_of_each{product(sizes.batch), 1, sizes.rows, sizes.rows};
    const tensor<bool> is_replaced = dyn::unsqueeze(dyn::eye<T>(sizes.rows), -1) != 0;
    const tensor<T> mixed =
        dyn::where(is_replaced, dyn::reshape(g, one_of_each), dyn::reshape(a, one_of_each));
    const tensor<T> changes = dyn::where(is_replaced, 0, apply_matrix_op<op::det_grad>({}, {}, mixed));
    return dyn::reshape(dyn::sum(changes, 1), sizes_of(a));
  }

  /// The change of the cofactors `c`, computed from them and the inverse. Its two terms cancel as the matrix
  /// nears a singular one, and it gives NaN where they would leave little but rounding error.
  template <class T>
  static tensor<T> by_dividing(const tensor<T>& a, const tensor<T>& c, const tensor<T>& g) {
    const auto largest = [](const tensor<T>& x) -> tensor<T> {
      return dyn::amax(dyn::abs(x), {-2, -1}, true);
    };
    const tensor<T> turned_inverse = c / per_matrix<T>(linalg::det(a));
    const tensor<T> along = per_matrix<T>(dyn::sum(g * turned_inverse, {-2, -1})) * c;
    const tensor<T> across = matrix_product(matrix_product(turned_inverse, matrix_transpose(g)), c);
    const tensor<T> condition = largest(a) * largest(turned_inverse);
    constexpr T worst = 1 / (64 * std::numeric_limits<T>::epsilon());
    return (along - across) * nan_where<T>(!dyn::logical_and(condition > 0, condition < worst));
  }
};

/// As in PyTorch, the gradient is symmetric (I. Murray, "Differentiation of the Cholesky decomposition",
/// 2016).
template <>
struct derivative<op::cholesky> {
  static constexpr unsigned reads[] = {reads_result};
  template <class T>
  static void backward(backward_step& step) {
    step.give(0, of(step.result<T>(), step.grad<T>(), step.attributes));
  }

  template <class T>
  static tensor<T> of(const tensor<T>& factor, const tensor<T>& g, attribute_values attributes) {
    const bool upper = triangle_attributes::of(attributes).upper();
    const tensor<T> u = upper ? factor : matrix_transpose(factor);
    const tensor<T> middle = mirrored_lower(matrix_product(u, upper ? matrix_transpose(g) : g));
    return triangular_solution(u, matrix_transpose(triangular_solution(u, middle, true)), true) * 0.5;
  }

  template <class T>
  static void forward(forward_step& step) {
    step.give_tangent(tangent_of(step.result<T>(), step.tangent<T>(0), step.attributes));
  }

  /// Only the symmetric part of the matrix's tangent counts, as its gradient is symmetric.
  template <class T>
  static tensor<T> tangent_of(const tensor<T>& factor, const tensor<T>& of_a, attribute_values attributes) {
    const bool upper = triangle_attributes::of(attributes).upper();
    const tensor<T> l = upper ? matrix_transpose(factor) : factor;
    const tensor<T> twice = of_a + matrix_transpose(of_a);
    const tensor<T> middle =
        triangular_solution(l, matrix_transpose(triangular_solution(l, twice, false)), false);
    const tensor<T> of_l = matrix_product<T>(l, dyn::tril(middle) + dyn::tril(middle, -1)) * 0.25;
    return upper ? matrix_transpose(of_l) : of_l;
  }
};

}  // namespace detail
}  // namespace dyn
