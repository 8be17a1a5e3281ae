// Decompositions with several factors: qr, eigh and svd. Each is one node, whose result holds a matrix's
// factors end to end, and a view of it for each factor.
#pragma once

#include <dyn/kernel/linalg/orthogonal.hpp>
#include <dyn/ops/linalg/solve.hpp>
#include <dyn/ops/pointwise/compare.hpp>
#include <dyn/ops/shape/factories.hpp>
#include <dyn/ops/shape/joins.hpp>
#include <dyn/ops/shape/splits.hpp>

namespace dyn {

namespace linalg {

/// What `qr` returns.
template <class T>
struct qr_result {
  tensor<T> Q, R;
};

/// What `eigh` returns.
template <class T>
struct eigh_result {
  tensor<T> eigenvalues, eigenvectors;
};

/// What `svd` returns.
template <class T>
struct svd_result {
  tensor<T> U, S, Vh;
};

}  // namespace linalg

namespace detail {

/// Takes the factors off the front of a packed result, or of its gradient.
template <class T>
class packed_factors {
 public:
  packed_factors(tensor<T> packed, const matrix_sizes& input, location where = {})
      : packed_(std::move(packed)), input_(input), where_(where) {}

  tensor<T> take(std::initializer_list<sym_int> own) {
    sym_int count = 1;
    for (const sym_int size : own) count = count * size;
    const sym_int start = std::exchange(next_, next_ + count);
    return dyn::reshape(dyn::narrow(packed_, -1, start, count, where_), input_.with(own), where_);
  }

 private:
  tensor<T> packed_;
  matrix_sizes input_;
  location where_;
  sym_int next_ = 0;
};

/// The size that two factors share: all of `whole` if the orthogonal factor is square.
inline sym_int inner_size(const matrix_sizes& a, sym_int whole, bool square) {
  return square ? whole : min_of(a.rows, a.columns);
}

namespace families {
struct packs_factors {
  static std::size_t own_dims(const external_call& /*job*/) { return 1; }
};
}  // namespace families

}  // namespace detail

namespace op {

struct qr : detail::families::packs_factors {
  static constexpr std::string_view name = "qr";
  static constexpr detail::attribute_spec attributes[] = {{"mode", detail::attribute_kind::fixed}};
  using mode = detail::matrices::qr_mode;
  template <class Real>
  using routine = detail::matrices::qr_factors<Real>;

  static mode mode_in(detail::attribute_values values) { return static_cast<mode>(values[0].value()); }
  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::matrix_sizes a(name, *shapes[0]);
    const sym_int inner = detail::inner_size(a, a.rows, mode_in(values) == mode::complete);
    return a.with({mode_in(values) == mode::r ? inner * a.columns : a.rows * inner + inner * a.columns});
  }
  template <class T>
  static linalg::qr_result<T> unpack(detail::packed_factors<T> packed, const detail::matrix_sizes& a,
                                     mode kind) {
    const sym_int inner = detail::inner_size(a, a.rows, kind == mode::complete);
    return {kind == mode::r ? tensor<T>() : packed.take({a.rows, inner}), packed.take({inner, a.columns})};
  }
};

struct eigh : detail::families::packs_factors {
  static constexpr std::string_view name = "eigh";
  static constexpr detail::span<const detail::attribute_spec> attributes = detail::triangle_attributes;
  template <class Real>
  using routine = detail::matrices::symmetric_eigenpairs<Real>;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values /*upper*/) {
    const detail::matrix_sizes a = detail::square_sizes(name, *shapes[0]);
    return a.with({a.rows + a.rows * a.rows});
  }
  template <class T>
  static linalg::eigh_result<T> unpack(detail::packed_factors<T> packed, const detail::matrix_sizes& a) {
    return {packed.take({a.rows}), packed.take({a.rows, a.rows})};
  }
};

struct svd : detail::families::packs_factors {
  static constexpr std::string_view name = "svd";
  static constexpr detail::attribute_spec attributes[] = {{"full_matrices", detail::attribute_kind::fixed}};
  template <class Real>
  using routine = detail::matrices::singular_triplets<Real>;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::matrix_sizes a(name, *shapes[0]);
    const bool full = values[0] != 0;
    return a.with({a.rows * detail::inner_size(a, a.rows, full) + detail::min_of(a.rows, a.columns) +
                   detail::inner_size(a, a.columns, full) * a.columns});
  }
  template <class T>
  static linalg::svd_result<T> unpack(detail::packed_factors<T> packed, const detail::matrix_sizes& a,
                                      bool full) {
    return {packed.take({a.rows, detail::inner_size(a, a.rows, full)}),
            packed.take({detail::min_of(a.rows, a.columns)}),
            packed.take({detail::inner_size(a, a.columns, full), a.columns})};
  }
};

}  // namespace op

namespace linalg {

/// Orthonormal columns `Q` and an upper triangular `R` whose product is `a`. In the mode "complete" `Q` is
/// square, and in "r" it is empty. As in PyTorch, "r" has no gradient, nor has "complete" for a tall matrix.
template <detail::tensor_like A>
qr_result<detail::element_of<A>> qr(A&& a, std::string_view mode = "reduced",
                                    std::source_location where = std::source_location::current()) {
  using enum detail::matrices::qr_mode;
  if (mode != "reduced" && mode != "complete" && mode != "r")
    detail::fail<error>({"qr: the mode is \"", mode, R"("; use "reduced", "complete" or "r")"});
  const auto kind = mode == "reduced" ? reduced : mode == "complete" ? complete : r;
  const detail::matrix_sizes sizes("qr", detail::sizes_of(a));
  return op::qr::unpack<detail::element_of<A>>(
      {detail::apply_matrix_op<op::qr>({static_cast<int>(kind)}, where, std::forward<A>(a)), sizes, where},
      sizes, kind);
}

/// The eigenvalues of a symmetric matrix in ascending order, and an eigenvector in each column. It reads only
/// the lower triangle, or with "U" the upper. Throws if that holds NaN or an infinity.
template <detail::tensor_like A>
eigh_result<detail::element_of<A>> eigh(A&& a, std::string_view uplo = "L",
                                        std::source_location where = std::source_location::current()) {
  const bool upper = uplo == "U" || uplo == "u";
  if (!upper && uplo != "L" && uplo != "l")
    detail::fail<error>({"eigh: UPLO is \"", uplo, R"("; use "L" or "U")"});
  const detail::matrix_sizes sizes("eigh", detail::sizes_of(a));
  return op::eigh::unpack<detail::element_of<A>>(
      {detail::apply_matrix_op<op::eigh>({upper}, where, std::forward<A>(a)), sizes, where}, sizes);
}

/// `a` as `U diag(S) Vh`, with `S` in descending order. With `full_matrices`, `U` and `Vh` are square, and
/// the vectors that this adds pass no gradient. Throws if `a` holds NaN or an infinity.
template <detail::tensor_like A>
svd_result<detail::element_of<A>> svd(A&& a, bool full_matrices = true,
                                      std::source_location where = std::source_location::current()) {
  const detail::matrix_sizes sizes("svd", detail::sizes_of(a));
  return op::svd::unpack<detail::element_of<A>>(
      {detail::apply_matrix_op<op::svd>({full_matrices}, where, std::forward<A>(a)), sizes, where}, sizes,
      full_matrices);
}

}  // namespace linalg

DYN_LINALG_OVERRIDABLE(qr)
DYN_LINALG_OVERRIDABLE(eigh)
DYN_LINALG_OVERRIDABLE(svd)

namespace detail {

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

/// `values[j] - values[i]` in row `i` and column `j`.
template <class T>
tensor<T> gaps_between(const tensor<T>& values) {
  return dyn::unsqueeze(values, -2) - dyn::unsqueeze(values, -1);
}

template <class T>
tensor<T> less_its_transpose(const tensor<T>& a) {
  return a - matrix_transpose(a);
}

/// H.-J. Liao and others, "Differentiable programming tensor networks", 2019.
template <>
struct derivative<op::qr> {
  static constexpr unsigned reads[] = {reads_result};
  template <class T>
  static void backward(backward_step& step) {
    const matrix_sizes a("qr", step.sizes(0));
    const op::qr::mode kind = op::qr::mode_in(step.attributes);
    if (kind == op::qr::mode::r || (kind == op::qr::mode::complete && a.rows > a.columns)) {
      fail<error>(
          {R"(qr: there is no gradient in the mode "r", nor in "complete" with more rows than columns; )",
           R"(use "reduced")"});
    }
    const auto [q, r] = op::qr::unpack<T>({step.result<T>(), a}, a, kind);
    const auto [by_q, by_r] = op::qr::unpack<T>({step.grad<T>(), a}, a, kind);
    const tensor<T> mixed =
        matrix_product(r, matrix_transpose(by_r)) - matrix_product(matrix_transpose(by_q), q);
    const auto over_r_transposed = [](const tensor<T>& x, const tensor<T>& square) {
      return matrix_transpose(triangular_solution(square, matrix_transpose(x), true));
    };
    if (a.rows >= a.columns)
      return step.give(0, over_r_transposed(matrix_product(q, mirrored_lower(mixed)) + by_q, r));
    const tensor<T> turn = matrix_product<T>(q, dyn::tril(less_its_transpose(mixed)));
    const tensor<T> rest = dyn::zeros<T>(a.with({a.rows, a.columns - a.rows}));
    step.give(0, dyn::cat({over_r_transposed(turn, dyn::narrow(r, -1, 0, a.rows)), rest}, -1) +
                     matrix_product(q, by_r));
  }
};

/// M. Giles, "An extended collection of matrix derivative results", 2008, made symmetric as in PyTorch.
template <>
struct derivative<op::eigh> {
  static constexpr unsigned reads[] = {reads_result};
  template <class T>
  static void backward(backward_step& step) {
    const matrix_sizes a("eigh", step.sizes(0));
    const auto [values, v] = op::eigh::unpack<T>({step.result<T>(), a}, a);
    const auto [by_values, by_v] = op::eigh::unpack<T>({step.grad<T>(), a}, a);
    const tensor<T> turn = less_its_transpose(matrix_product(matrix_transpose(v), by_v)) * 0.5;
    const tensor<T> middle = quotient_or_zero(turn, gaps_between(values)) + dyn::diag_embed(by_values);
    step.give(0, matrix_product(matrix_product(v, middle), matrix_transpose(v)));
  }
};

/// J. Townsend, "Differentiating the singular value decomposition", 2016.
template <>
struct derivative<op::svd> {
  static constexpr unsigned reads[] = {reads_result};
  template <class T>
  static void backward(backward_step& step) {
    const matrix_sizes a("svd", step.sizes(0));
    // A wide matrix is treated as its transpose, so `U` is the long factor. Both have a vector in each
    // column.
    const bool wide = a.rows < a.columns;
    const auto thin_factors = [&](const tensor<T>& packed) {
      const auto all = op::svd::unpack<T>({packed, a}, a, step.attributes[0] != 0);
      const tensor<T> right = matrix_transpose(all.Vh);
      return linalg::svd_result<T>{dyn::narrow(wide ? right : all.U, -1, 0, wide ? a.rows : a.columns), all.S,
                                   wide ? all.U : right};
    };
    const auto [u, s, v] = thin_factors(step.result<T>());
    const auto [by_u, by_s, by_v] = thin_factors(step.grad<T>());
    const tensor<T> s_row = dyn::unsqueeze(s, -2);
    const tensor<T> within = matrix_product(matrix_transpose(u), by_u);
    const tensor<T> turn_u = less_its_transpose(within) * s_row;
    const tensor<T> turn_v =
        matrix_transpose(s_row) * less_its_transpose(matrix_product(matrix_transpose(v), by_v));
    const tensor<T> middle =
        quotient_or_zero<T>(turn_u + turn_v, gaps_between<T>(s * s)) + dyn::diag_embed(by_s);
    tensor<T> left = matrix_product(u, middle);
    if (a.rows != a.columns) left = left + quotient_or_zero<T>(by_u - matrix_product(u, within), s_row);
    const tensor<T> whole = matrix_product(left, matrix_transpose(v));
    step.give(0, wide ? matrix_transpose(whole) : whole);
  }
};

}  // namespace detail
}  // namespace dyn
