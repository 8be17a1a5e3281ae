// Decompositions with several factors: qr, eigh and svd. Each is one node, whose result holds a matrix's
// factors end to end, and a view of it for each factor. Their derivatives are in decompose_derivatives.hpp.
#pragma once

#include <dyn/ops/linalg/solve.hpp>
#include <dyn/ops/pointwise/compare.hpp>
#include <dyn/ops/shape/factories.hpp>
#include <dyn/ops/shape/joins.hpp>
#include <dyn/ops/shape/splits.hpp>
#include <dyn/targets/cpu/linalg/orthogonal.hpp>
#include <dyn/trace/freezing.hpp>

namespace dyn {

namespace linalg {

/// What `qr` returns.
template <class T>
struct qr_result {
  detail::result_tensor<T> Q, R;
};

/// What `eigh` returns.
template <class T>
struct eigh_result {
  detail::result_tensor<T> eigenvalues, eigenvectors;
};

/// What `svd` returns.
template <class T>
struct svd_result {
  detail::result_tensor<T> U, S, Vh;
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

/// The size that two factors share: `whole` if the orthogonal factor is square, and otherwise the smaller of
/// the matrix's two sizes.
inline sym_int inner_size(const matrix_sizes& a, sym_int whole, bool square) {
  return square ? whole : min_of(a.rows, a.columns);
}

/// Whether a backward pass could come through `x`: it is tracked, or it is being exported.
template <class T>
bool may_be_differentiated(const tensor<T>& x) {
  return x.requires_grad() || active_freezer() != nullptr;
}

/// Whether each value along the last axis equals another.
template <class T>
tensor<bool> repeats(const tensor<T>& values, location where) {
  const tensor<bool> equal =
      dyn::eq(dyn::unsqueeze(values, -1, where), dyn::unsqueeze(values, -2, where), where);
  return dyn::gt(dyn::sum(dyn::cast<T>(equal, where), -1, false, where), 1, where);
}

/// `vectors` unchanged, but any gradient that reaches one marked in `is_arbitrary` becomes NaN, even a zero.
///
/// The vectors of a repeated value have no derivative. A smooth function of them can give them a gradient of
/// 0 and still have a slope, and the op's own derivative could not tell that 0 from a factor that is not
/// used.
template <class T>
tensor<T> without_derivative(const tensor<T>& vectors, const tensor<bool>& is_arbitrary, location where) {
  // The operand that `where` does not pick gets a gradient of 0, which the product turns into NaN.
  return dyn::where(is_arbitrary, vectors, dyn::mul(vectors, nan_where<T>(is_arbitrary, where), where),
                    where);
}

namespace families {
struct packs_factors {
  static constexpr op_form form = one_matrix;
  static std::size_t own_dims(const external_call& /*job*/) { return 1; }
};
}  // namespace families

}  // namespace detail

namespace op {

struct qr : detail::families::packs_factors {
  static constexpr std::string_view name = "qr";
  using attributes = detail::matrices::qr_attributes;
  using mode = detail::matrices::qr_mode;
  template <class Real>
  using routine = detail::matrices::qr_factors<Real>;

  static mode mode_in(detail::attribute_values values) { return attributes::of(values).mode(); }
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
  static constexpr bool refuses_matrices = true;
  using attributes = detail::triangle_attributes;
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
  /// The factors, with no derivative for the vectors of a repeated eigenvalue.
  template <class T>
  static linalg::eigh_result<T> guarded(linalg::eigh_result<T> factors, detail::location where = {}) {
    if (!detail::may_be_differentiated(factors.eigenvectors)) return factors;
    const tensor<bool> by_column = dyn::unsqueeze(detail::repeats(factors.eigenvalues, where), -2, where);
    return {factors.eigenvalues, detail::without_derivative(factors.eigenvectors, by_column, where)};
  }
};

struct svd : detail::families::packs_factors {
  static constexpr std::string_view name = "svd";
  static constexpr bool refuses_matrices = true;
  using attributes = detail::matrices::svd_attributes;
  template <class Real>
  using routine = detail::matrices::singular_triplets<Real>;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const detail::matrix_sizes a(name, *shapes[0]);
    const bool full = attributes::of(values).full_matrices();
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
  /// The factors, with no derivative for the vectors of a singular value that repeats, or that is 0 in a
  /// matrix that is not square.
  template <class T>
  static linalg::svd_result<T> guarded(linalg::svd_result<T> factors, const detail::matrix_sizes& a,
                                       detail::location where = {}) {
    if (!detail::may_be_differentiated(factors.S)) return factors;
    tensor<bool> is_arbitrary = detail::repeats(factors.S, where);
    if (a.rows != a.columns)
      is_arbitrary = dyn::logical_or(is_arbitrary, dyn::eq(factors.S, 0, where), where);
    const auto guard = [&](const tensor<T>& vectors, std::int64_t dim) {
      // The vectors that `full_matrices` adds have no singular value, and are left to the derivative.
      const tensor<bool> added =
          dyn::zeros<bool>(a.with({size_of(vectors, dim) - size_of(factors.S, -1)}), where);
      const tensor<bool> marks = dyn::cat<bool>({is_arbitrary, added}, -1, where);
      return detail::without_derivative<T>(vectors, dyn::unsqueeze(marks, dim == -1 ? -2 : -1, where), where);
    };
    return {guard(factors.U, -1), factors.S, guard(factors.Vh, -2)};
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
  return op::eigh::guarded(
      op::eigh::unpack<detail::element_of<A>>(
          {detail::apply_matrix_op<op::eigh>({upper}, where, std::forward<A>(a)), sizes, where}, sizes),
      where);
}

/// `a` as `U diag(S) Vh`, with `S` in descending order. With `full_matrices`, `U` and `Vh` are square.
/// Throws if `a` holds NaN or an infinity.
template <detail::tensor_like A>
svd_result<detail::element_of<A>> svd(A&& a, bool full_matrices = true,
                                      std::source_location where = std::source_location::current()) {
  const detail::matrix_sizes sizes("svd", detail::sizes_of(a));
  return op::svd::guarded(
      op::svd::unpack<detail::element_of<A>>(
          {detail::apply_matrix_op<op::svd>({full_matrices}, where, std::forward<A>(a)), sizes, where}, sizes,
          full_matrices),
      sizes, where);
}

}  // namespace linalg

DYN_LINALG_OVERRIDABLE(qr)
DYN_LINALG_OVERRIDABLE(eigh)
DYN_LINALG_OVERRIDABLE(svd)

}  // namespace dyn
