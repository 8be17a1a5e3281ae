// Least squares, through the pseudoinverse. Unlike the singular vectors that it is made from, the
// pseudoinverse has a derivative where singular values repeat or vanish.
#pragma once

#include <dyn/ops/linalg/composed.hpp>
#include <dyn/ops/linalg/decompose.hpp>
#include <dyn/ops/shape/axes.hpp>
#include <optional>

namespace dyn {

namespace op {

/// Its result holds, for each matrix, the pseudoinverse, the singular values and the rank. Its second operand
/// is a matrix of one element: the fraction of the largest singular value up to which one counts as 0. A
/// negative fraction stands for the default.
struct pseudoinverse {
  static constexpr std::string_view name = "pseudoinverse";
  using attributes = detail::no_attributes;
  static constexpr detail::op_form form = detail::two_matrices;
  template <class Real>
  using routine = detail::matrices::pseudoinverter<Real>;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values /*none*/) {
    const detail::matrix_sizes a(name, *shapes[0]);
    if (shapes[1]->size() != 2 || product(*shapes[1]) != 1)
      detail::fail<shape_error>(
          {name, ": the threshold has the shape ", *shapes[1], ", but must have [1, 1]"});
    return a.with({a.columns * a.rows + detail::min_of(a.rows, a.columns) + 1});
  }
  static std::size_t own_dims(const detail::external_call& /*job*/) { return 1; }
};

}  // namespace op

namespace linalg {

/// What `lstsq` returns. `residuals` has the sum of the squared errors for each right side if `a` has more
/// rows than columns, and is empty otherwise. `rank` and `singular_values` are those of `a`, and have no
/// gradient.
template <class T>
struct lstsq_result {
  detail::result_tensor<T> solution, residuals;
  detail::result_tensor<T, std::int64_t> rank;
  detail::result_tensor<T> singular_values;
};

}  // namespace linalg

namespace detail {

/// Throws unless `b` holds vectors or matrices with as many rows as `a`, and returns whether they are
/// vectors.
inline bool check_least_squares(const extents& a, const extents& b) {
  const auto refuse = [&](const char* problem) {
    fail<shape_error>({"lstsq: the shapes ", a, " and ", b, " do not fit: ", problem});
  };
  const matrix_sizes system("lstsq", a);
  if (b.empty()) refuse("the right side needs at least one dimension");
  const bool is_vector = holds_vectors(a, b);
  const std::size_t own = is_vector ? 1 : 2;
  if (b[b.size() - own] != system.rows) refuse("they must have the same number of rows");
  extents batch = b;
  batch.resize(b.size() - own);
  if (!broadcast_with(batch, system.batch)) refuse("their batch dimensions must broadcast");
  return is_vector;
}

/// The second operand of `pseudoinverse`.
template <class T>
tensor<T> rank_threshold(std::optional<double> rcond, device_id device, location where) {
  if (rcond && !is_finite(*rcond)) fail<error>({"lstsq: rcond is ", *rcond, "; give a finite number"});
  const double share = !rcond ? -1 : *rcond < 0 ? std::numeric_limits<T>::epsilon() : std::min(*rcond, 1.0);
  const making_on there(device);
  return dyn::full<T>({1, 1}, share, where);
}

template <class T>
linalg::lstsq_result<T> least_squares(const tensor<T>& a, const tensor<T>& b, std::optional<double> rcond,
                                      location where) {
  const bool is_vector = check_least_squares(sizes_of(a), sizes_of(b));
  const matrix_sizes sizes("lstsq", sizes_of(a));
  const tensor<T> threshold = rank_threshold<T>(rcond, access::data(a).device, where);
  packed_factors<T> packed(apply_matrix_op<op::pseudoinverse>({}, where, a, threshold), sizes, where);
  const tensor<T> inverse = packed.take({sizes.columns, sizes.rows});
  linalg::lstsq_result<T> found;
  {
    const scoped_value untracked(this_thread.modes, this_thread.modes | mode::no_grad);
    found.singular_values = packed.take({min_of(sizes.rows, sizes.columns)});
    found.rank = dyn::cast<std::int64_t>(packed.take({}), where);
  }

  const tensor<T> right = is_vector ? tensor<T>(dyn::unsqueeze(b, -1, where)) : b;
  // The rounding of the pseudoinverse would leave an error in `a x` that grows with the condition number.
  // Solving once more for that error removes it.
  const tensor<T> rough = matrix_product(inverse, right);
  const tensor<T> x = rough + matrix_product<T>(inverse, right - matrix_product(a, rough));
  found.solution = is_vector ? tensor<T>(dyn::squeeze(x, -1, where)) : x;
  if (sizes.rows > sizes.columns) {
    const tensor<T> errors = right - matrix_product(a, x);
    found.residuals = dyn::sum(errors * errors, -2, false, where);
  }
  return found;
}

/// G. H. Golub and V. Pereyra, "The differentiation of pseudo-inverses and nonlinear least squares problems
/// whose variables separate", 1973. It holds for changes that keep the rank.
template <>
struct derivative<op::pseudoinverse> {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_result};
  template <class T>
  static void backward(backward_step& step) {
    if (!step.wants(0)) return;
    const matrix_sizes a("lstsq", step.sizes(0));
    const tensor<T> g = matrix_transpose(inverse_in(step.grad<T>(), a));
    step.give(0, matrix_transpose(change(step.operand<T>(0), inverse_in(step.result<T>(), a), g)));
  }

  template <class T>
  static void forward(forward_step& step) {
    const matrix_sizes a("lstsq", step.sizes(0));
    const tensor<T> moved = change(step.operand<T>(0), inverse_in(step.result<T>(), a), step.tangent<T>(0));
    const tensor<T> rest = dyn::zeros<T>(a.with({min_of(a.rows, a.columns) + 1}));
    step.give_tangent(dyn::cat<T>({dyn::flatten(moved, a.batch.size()), rest}, -1));
  }

  template <class T>
  static tensor<T> inverse_in(const tensor<T>& packed, const matrix_sizes& a) {
    return packed_factors<T>(packed, a).take({a.columns, a.rows});
  }

  /// How the pseudoinverse `p` of `a` changes as `a` moves along `d`. A wide matrix is treated as its
  /// transpose, so that no product has the long size twice.
  template <class T>
  static tensor<T> change(const tensor<T>& a, const tensor<T>& p, const tensor<T>& d) {
    if (size_of(a, -2) < size_of(a, -1))
      return matrix_transpose(change(matrix_transpose(a), matrix_transpose(p), matrix_transpose(d)));
    const tensor<T> within = matrix_product(p, d);
    // These two terms count only outside the range of `a`, and outside the range of its transpose.
    const tensor<T> by_range = matrix_product(matrix_product(p, matrix_transpose(p)), matrix_transpose(d));
    const tensor<T> turned = matrix_transpose(within);
    const tensor<T> by_null_space = turned - matrix_product(matrix_product(p, a), turned);
    const tensor<T> factor = by_null_space - within;
    return by_range + matrix_product<T>(factor - matrix_product(by_range, a), p);
  }
};

}  // namespace detail

namespace linalg {

/// The `x` of least norm among those that bring `matmul(a, x)` nearest to `b`. `a` may be tall, wide or of
/// any rank. Its singular values up to `rcond` times the largest count as 0; by default `rcond` is the type's
/// epsilon times the larger size of `a`. `b` holds vectors or matrices as in `solve`, and batches broadcast.
/// A matrix that holds NaN or an infinity gives NaN.
template <detail::tensor_like A, detail::tensor_like B>
lstsq_result<detail::element_of<A>> lstsq(A&& a, B&& b, std::optional<double> rcond = std::nullopt,
                                          std::source_location where = std::source_location::current()) {
  return detail::least_squares<typename detail::matrix_element<A, B>::type>(std::forward<A>(a),
                                                                            std::forward<B>(b), rcond, where);
}

}  // namespace linalg

DYN_LINALG_COMPOSED(lstsq, wide_floats)

}  // namespace dyn
