// The derivatives of qr, eigh and svd. Where a factor is not unique, a gradient that goes through it is NaN.
#pragma once

#include <dyn/ops/linalg/decompose.hpp>
#include <dyn/ops/reduction/softmax.hpp>
#include <dyn/ops/shape/axes.hpp>

namespace dyn::detail {

/// The relative size up to which a difference may be nothing but rounding.
template <class T>
inline constexpr T rounding_error = 16 * std::numeric_limits<T>::epsilon();

/// `a / b`, where 0 / 0 is 0. A factor that the loss does not use has a gradient of zeros, and must add
/// nothing even where values repeat or vanish.
template <class T>
tensor<T> quotient_or_zero(const tensor<T>& a, const tensor<T>& b) {
  const tensor<bool> top_is_zero = a == 0;
  const tensor<bool> bottom_is_zero = b == 0;
  const tensor<bool> both = dyn::logical_and(top_is_zero, bottom_is_zero);
  const tensor<T> divisor = dyn::where(both, 1, b);
  return a / divisor;
}

template <class T>
tensor<T> less_its_transpose(const tensor<T>& a) {
  return a - matrix_transpose(a);
}

/// The size of the gradient of each column, as a row.
template <class T>
tensor<T> column_sizes(const tensor<T>& gradient) {
  return dyn::sum(dyn::abs(gradient), -2, true);
}

/// `turn[i][j] / (values[j] - values[i])`. `gradient_sizes` is a row with the size of the gradient of each
/// value's vector. Where either vector has a gradient and the quotient would be only rounding error, it is
/// NaN.
template <class T>
tensor<T> over_gaps(const tensor<T>& turn, const tensor<T>& values, const tensor<T>& gradient_sizes) {
  const tensor<T> row = dyn::unsqueeze(values, -2);
  const tensor<T> gaps = row - matrix_transpose(row);
  const tensor<T> distance = dyn::abs(gaps), size = dyn::abs(row), largest = peak_of(size, -1);
  const tensor<T> pair_gradient = gradient_sizes + matrix_transpose(gradient_sizes);
  // The values are computed in double, and then each is rounded to `T`.
  const tensor<T> gap_error = size * rounding_error<T> + largest * T(rounding_error<double>);
  const tensor<bool> is_close = distance <= tensor<T>(largest * rounding_error<T>);
  const tensor<bool> turn_is_lost = dyn::abs(turn) <= pair_gradient * rounding_error<T>;
  const tensor<bool> is_lost =
      dyn::logical_or(distance <= gap_error, dyn::logical_and(is_close, turn_is_lost));
  const tensor<bool> is_used = dyn::logical_and(pair_gradient != 0, dyn::eye<T>(size_of(values, -1)) == 0);
  return quotient_or_zero(turn, gaps) * nan_where<T>(dyn::logical_and(is_lost, is_used));
}

/// `turn[i][j] / (values[j] - values[i])`, with 0 on the diagonal.
template <class T>
tensor<T> off_diagonal_over_gaps(const tensor<T>& turn, const tensor<T>& values) {
  const tensor<T> row = dyn::unsqueeze(values, -2);
  const tensor<bool> is_diagonal = dyn::eye<T>(size_of(values, -1)) != 0;
  const tensor<T> gaps = row - matrix_transpose(row);
  return dyn::where(is_diagonal, 0, quotient_or_zero<T>(turn, dyn::where(is_diagonal, 1, gaps)));
}

/// The tangents of the factors, packed as the factors are.
template <class T>
tensor<T> packed_tangents(const matrix_sizes& a, std::initializer_list<tensor<T>> factors) {
  std::vector<tensor<T>> flat;
  flat.reserve(factors.size());
  for (const tensor<T>& each : factors) flat.push_back(dyn::flatten(each, a.batch.size()));
  return dyn::cat(flat, -1);
}

/// H.-J. Liao and others, "Differentiable programming tensor networks", 2019.
template <>
struct derivative<op::qr> {
  static constexpr unsigned reads[] = {reads_result};
  template <class T>
  static void backward(backward_step& step) {
    const matrix_sizes a("qr", step.sizes(0));
    const op::qr::mode kind = checked_mode(step, a);
    const auto [q, r] = op::qr::unpack<T>({step.result<T>(), a}, a, kind);
    const auto [by_q, by_r] = op::qr::unpack<T>({step.grad<T>(), a}, a, kind);
    const tensor<T> mixed =
        matrix_product(r, matrix_transpose(by_r)) - matrix_product(matrix_transpose(by_q), q);
    const auto over_r_transposed = [](const tensor<T>& x, const tensor<T>& square) {
      // A column that depends on those before it leaves a pivot of rounding error, and an arbitrary `Q`.
      const tensor<T> size = dyn::abs(square);
      const tensor<T> pivots = dyn::unsqueeze(dyn::diagonal(size, 0, -2, -1), -2);
      const tensor<T> checked = square * nan_where<T>(pivots <= peak_of(size, -2) * rounding_error<T>);
      return matrix_transpose(triangular_solution(checked, matrix_transpose(x), true));
    };
    if (a.rows >= a.columns)
      return step.give(0, over_r_transposed(matrix_product(q, mirrored_lower(mixed)) + by_q, r));
    const tensor<T> turn = matrix_product<T>(q, dyn::tril(less_its_transpose(mixed)));
    const tensor<T> rest = dyn::zeros<T>(a.with({a.rows, a.columns - a.rows}));
    step.give(0, dyn::cat({over_r_transposed(turn, dyn::narrow(r, -1, 0, a.rows)), rest}, -1) +
                     matrix_product(q, by_r));
  }

  template <class T>
  static void forward(forward_step& step) {
    const matrix_sizes a("qr", step.sizes(0));
    const auto [q, r] = op::qr::unpack<T>({step.result<T>(), a}, a, checked_mode(step, a));
    const tensor<T> of_a = step.tangent<T>(0);
    const sym_int count = size_of(r, -2);
    const tensor<T> square = dyn::narrow(r, -1, 0, count), leading = dyn::narrow(of_a, -1, 0, count);
    const tensor<T> over_r =
        matrix_transpose(triangular_solution(matrix_transpose(square), matrix_transpose(leading), false));
    const tensor<T> within = matrix_product(matrix_transpose(q), over_r);
    const tensor<T> turn = less_its_transpose<T>(dyn::tril(within, -1));
    const tensor<T> of_r = matrix_product(matrix_transpose(q), of_a) - matrix_product(turn, r);
    step.give_tangent(packed_tangents<T>(a, {over_r - matrix_product<T>(q, within - turn), dyn::triu(of_r)}));
  }

  static op::qr::mode checked_mode(const backward_step& step, const matrix_sizes& a) {
    const op::qr::mode kind = op::qr::mode_in(step.attributes);
    if (kind == op::qr::mode::r || (kind == op::qr::mode::complete && a.rows > a.columns)) {
      fail<error>(
          {R"(qr: there is no gradient in the mode "r", nor in "complete" with more rows than columns; )",
           R"(use "reduced")"});
    }
    return kind;
  }
};

/// M. Giles, "An extended collection of matrix derivative results", 2008, made symmetric as in PyTorch.
template <>
struct derivative<op::eigh> {
  static constexpr unsigned reads[] = {reads_result};
  template <class T>
  static void backward(backward_step& step) {
    const matrix_sizes a("eigh", step.sizes(0));
    const auto [values, v] = op::eigh::guarded(op::eigh::unpack<T>({step.result<T>(), a}, a));
    const auto [by_values, by_v] = op::eigh::unpack<T>({step.grad<T>(), a}, a);
    const tensor<T> turn = less_its_transpose(matrix_product(matrix_transpose(v), by_v)) * 0.5;
    const tensor<T> middle = over_gaps(turn, values, column_sizes(by_v)) + dyn::diag_embed(by_values);
    step.give(0, matrix_product(matrix_product(v, middle), matrix_transpose(v)));
  }

  template <class T>
  static void forward(forward_step& step) {
    const matrix_sizes a("eigh", step.sizes(0));
    const auto [values, v] = op::eigh::unpack<T>({step.result<T>(), a}, a);
    const tensor<T> turned = matrix_product(matrix_product(matrix_transpose(v), step.tangent<T>(0)), v);
    const tensor<T> middle = tensor<T>(turned + matrix_transpose(turned)) * 0.5;
    step.give_tangent(packed_tangents<T>(
        a, {dyn::diagonal(middle, 0, -2, -1), matrix_product(v, off_diagonal_over_gaps(middle, values))}));
  }
};

/// J. Townsend, "Differentiating the singular value decomposition", 2016. His quotient by a difference of
/// squares is split into one by a difference and one by a sum, so that no square can overflow.
template <>
struct derivative<op::svd> {
  static constexpr unsigned reads[] = {reads_result};

  /// A wide matrix is treated as its transpose, so `u` is the long factor. Each has a vector in each column.
  template <class T>
  struct tall_factors {
    tensor<T> u, added, s, v;  // `added` has the columns of a square `U` that have no singular value

    tall_factors(const linalg::svd_result<T>& all, bool is_wide) : s(all.S) {
      const tensor<T> right = matrix_transpose(all.Vh);
      const tensor<T>& whole = is_wide ? right : all.U;
      const sym_int count = size_of(s, -1);
      u = dyn::narrow(whole, -1, 0, count);
      added = dyn::narrow(whole, -1, count, size_of(whole, -1) - count);
      v = is_wide ? all.U : right;
    }
  };

  template <class T>
  static void backward(backward_step& step) {
    const matrix_sizes a("svd", step.sizes(0));
    const bool is_wide = a.rows < a.columns,
               is_full = op::svd::attributes::of(step.attributes).full_matrices();
    const tall_factors<T> of(op::svd::guarded(op::svd::unpack<T>({step.result<T>(), a}, a, is_full), a),
                             is_wide);
    const tall_factors<T> by(op::svd::unpack<T>({step.grad<T>(), a}, a, is_full), is_wide);
    const tensor<T> s_row = dyn::unsqueeze(of.s, -2);
    const tensor<T> within = matrix_product(matrix_transpose(of.u), by.u);
    const tensor<T> turn_u = less_its_transpose(within) * 0.5;
    const tensor<T> turn_v = less_its_transpose(matrix_product(matrix_transpose(of.v), by.v)) * 0.5;
    const tensor<T> middle = over_gaps<T>(turn_u + turn_v, of.s, column_sizes(by.u) + column_sizes(by.v)) +
                             quotient_or_zero<T>(turn_u - turn_v, s_row + matrix_transpose(s_row)) +
                             dyn::diag_embed(by.s);
    tensor<T> left = matrix_product(of.u, middle);
    if (a.rows != a.columns) {
      tensor<T> outside = by.u - matrix_product(of.u, within);
      if (is_full) outside = outside - through_added_columns(of, by.added);
      left = left + quotient_or_zero(outside, s_row);
    }
    const tensor<T> whole = matrix_product(left, matrix_transpose(of.v));
    step.give(0, is_wide ? matrix_transpose(whole) : whole);
  }

  /// A single added column turns so as to stay at right angles to the others. Several are not unique.
  template <class T>
  static tensor<T> through_added_columns(const tall_factors<T>& of, const tensor<T>& by_added) {
    if (size_of(by_added, -1) == 1)
      return matrix_product(of.added, matrix_product(matrix_transpose(by_added), of.u));
    return nan_where<T>(dyn::any(by_added != 0, {-2, -1}, true)) - 1;
  }

  template <class T>
  static void forward(forward_step& step) {
    const matrix_sizes a("svd", step.sizes(0));
    const bool is_wide = a.rows < a.columns,
               is_full = op::svd::attributes::of(step.attributes).full_matrices();
    const tall_factors<T> of(op::svd::unpack<T>({step.result<T>(), a}, a, is_full), is_wide);
    const tensor<T> of_a = is_wide ? matrix_transpose(step.tangent<T>(0)) : step.tangent<T>(0);
    const tensor<T> moved = matrix_product(of_a, of.v),
                    within = matrix_product(matrix_transpose(of.u), moved);
    const tensor<T> s_row = dyn::unsqueeze(of.s, -2);
    const tensor<T> together =
        off_diagonal_over_gaps<T>(tensor<T>(within + matrix_transpose(within)) * 0.5, of.s);
    const tensor<T> apart =
        quotient_or_zero<T>(less_its_transpose(within) * 0.5, s_row + matrix_transpose(s_row));
    const tensor<T> of_v = matrix_product<T>(of.v, together - apart);
    tensor<T> of_u = matrix_product<T>(of.u, together + apart);
    if (a.rows != a.columns) of_u = of_u + quotient_or_zero<T>(moved - matrix_product(of.u, within), s_row);
    if (a.rows != a.columns && is_full) {
      const tensor<T> of_added = -matrix_product(of.u, matrix_product(matrix_transpose(of_u), of.added));
      of_u = dyn::cat({of_u, tensor<T>(of_added * (size_of(of.added, -1) == 1 ? T{1} : quiet_nan<T>()))}, -1);
    }
    step.give_tangent(packed_tangents<T>(a, {is_wide ? of_v : of_u, dyn::diagonal(within, 0, -2, -1),
                                             matrix_transpose(is_wide ? of_u : of_v)}));
  }
};

}  // namespace dyn::detail
