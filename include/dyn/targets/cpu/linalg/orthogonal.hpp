// The decompositions with orthogonal factors: QR, symmetric eigenvalues, singular values, and the
// pseudoinverse.
//
// Each writes its factors one after the other, in row-major order.
#pragma once

#include <dyn/core/eigen.hpp>

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <cmath>
#include <dyn/core/floats.hpp>
#include <dyn/targets/cpu/linalg/batch.hpp>

namespace dyn::detail::matrices {

/// Divides by a power of two near the largest element, so that squares neither overflow nor vanish, and
/// returns that power.
template <class Real>
Real normalise(matrix<Real>& a) {
  Real largest = 0;
  for (std::int64_t i = 0; i < a.size(); ++i) largest = std::max(largest, std::abs(a.coeff(i)));
  if (largest == 0 || !is_finite(largest)) return 1;
  const Real scale = std::ldexp(Real{1}, std::ilogb(largest));
  for (std::int64_t i = 0; i < a.size(); ++i) a.coeffRef(i) /= scale;
  return scale;
}

/// The error for a matrix that is not finite, on which an iteration would not converge.
inline constexpr std::string_view not_finite_problem =
    "holds NaN or an infinity; replace them first, as with nan_to_num";

template <class Real>
class householder_factors {
 public:
  void compute(const matrix<Real>& a) {
    empty_ = a.size() == 0;
    if (!empty_) qr_.compute(a);
  }
  Real r(std::int64_t i, std::int64_t j) const { return i <= j ? qr_.matrixQR().coeff(i, j) : 0; }
  void multiply_by_q(matrix<Real>& x) const {
    if (!empty_ && x.size() != 0) qr_.householderQ().applyThisOnTheLeft(x);
  }

 private:
  Eigen::HouseholderQR<matrix<Real>> qr_;
  bool empty_ = true;
};

enum class qr_mode : std::uint8_t { reduced, complete, r };
DYN_ATTRIBUTES(qr_attributes, (attr::choice<qr_mode::r>, mode));
DYN_ATTRIBUTES(svd_attributes, (attr::flag, full_matrices));

/// Q and then R. Its attribute is the mode.
template <class Real>
struct qr_factors {
  matrix<Real> a, q;
  householder_factors<Real> qr;

  void operator()(const batch_item& item) {
    const qr_mode mode = qr_attributes::of(item.job.attributes).mode();
    load(a, item.input());
    const Real scale = normalise(a);
    qr.compute(a);
    const std::int64_t inner = mode == qr_mode::complete ? a.rows() : std::min(a.rows(), a.cols());
    matrix_ref out = item.output();
    if (mode != qr_mode::r) {
      q.setIdentity(a.rows(), inner);
      qr.multiply_by_q(q);
      store(out.take(a.rows(), inner), q);
    }
    out.take(inner, a.cols()).fill([&](std::int64_t i, std::int64_t j) { return scale * qr.r(i, j); });
  }
};

/// The eigenvalues and then the eigenvectors. Its attribute says whether to read the upper triangle.
template <class Real>
struct symmetric_eigenpairs {
  matrix<Real> a;
  Eigen::SelfAdjointEigenSolver<matrix<Real>> solver;

  void operator()(const batch_item& item) {
    load(a, item.input().transposed(triangle_attributes::of(item.job.attributes).upper()));
    const std::int64_t n = a.rows();
    if (n == 0) return;
    for (std::int64_t j = 0; j < n; ++j) std::fill_n(&a.coeffRef(0, j), j, Real{0});
    if (!is_all_finite(a)) item.refuse(not_finite_problem);
    if (solver.compute(a).info() != Eigen::Success) item.refuse("did not converge; try svd");
    matrix_ref out = item.output();
    out.take(n, 1).fill([&](std::int64_t i, std::int64_t) { return solver.eigenvalues().coeff(i); });
    store(out.take(n, n), solver.eigenvectors());
  }
};

/// The singular value decomposition of a matrix that is no wider than it is tall.
///
/// QR reduces the matrix to a square, and Jacobi rotations finish it. Eigen's divide-and-conquer SVD is not
/// used: it takes ten times as long to compile as Jacobi's.
template <class Real>
class tall_svd {
 public:
  /// With `full`, `u` is square. Returns false, and computes nothing, if the matrix holds NaN or an infinity.
  bool compute(const matrix_ref& a, bool full) {
    load(a_, a);
    if (!is_all_finite(a_)) return false;
    scale_ = normalise(a_);
    u_.setIdentity(a.rows, full ? a.rows : a.columns);
    if (a.columns != 0) decompose();
    return true;
  }

  const matrix<Real>& u() const { return u_; }
  const matrix<Real>& v() const { return v_; }
  /// A singular value is `scale()` times this, and may be out of range where this is not.
  Real scaled_value(std::int64_t i) const { return jacobi_.singularValues().coeff(i); }
  Real scale() const { return scale_; }

 private:
  /// `a_` is no wider than it is tall.
  void decompose() {
    const std::int64_t k = a_.cols();
    // Jacobi needs about ten sweeps from a cold start, and about one in the basis of the eigenvectors of AᵀA.
    // Those are inexact for small singular values, but any orthogonal basis leaves the result as accurate.
    constexpr std::int64_t warm_start_from = 12;
    const bool warm = k >= warm_start_from && find_basis();
    if (warm) multiply(rotated_, a_, basis_);
    qr_.compute(warm ? rotated_ : a_);
    square_.resize(k, k);
    for (std::int64_t i = 0; i < k * k; ++i) square_.coeffRef(i) = qr_.r(i % k, i / k);
    rotate();
    for (std::int64_t j = 0; j < k; ++j)
      std::copy_n(&jacobi_.matrixU().coeffRef(0, j), k, &u_.coeffRef(0, j));
    qr_.multiply_by_q(u_);
    if (warm)
      multiply(v_, basis_, jacobi_.matrixV());
    else
      v_ = jacobi_.matrixV();
  }

  /// Negating AᵀA puts the largest singular value first.
  bool find_basis() {
    negated_ = -a_.transpose();
    multiply(square_, negated_, a_);
    if (gram_.compute(square_).info() != Eigen::Success) return false;
    basis_ = gram_.eigenvectors();
    return true;
  }

  Real scale_ = 1;
  matrix<Real> a_, u_, v_, negated_, square_, basis_, rotated_;
  householder_factors<Real> qr_;
  Eigen::SelfAdjointEigenSolver<matrix<Real>> gram_;

  // Eigen 5 wants the options in the type, and 3.4 in the call.
  static constexpr int both_bases = Eigen::ComputeFullU | Eigen::ComputeFullV;
#if EIGEN_MAJOR_VERSION >= 5
  Eigen::JacobiSVD<matrix<Real>, both_bases | Eigen::NoQRPreconditioner> jacobi_;
  void rotate() { jacobi_.compute(square_); }
#else
  Eigen::JacobiSVD<matrix<Real>, Eigen::NoQRPreconditioner> jacobi_;
  void rotate() { jacobi_.compute(square_, both_bases); }
#endif
};

/// U, S and then Vh. Its attribute says whether U and Vh are square.
template <class Real>
struct singular_triplets {
  tall_svd<Real> svd;

  void operator()(const batch_item& item) {
    const bool wide = item.input().rows < item.input().columns;
    const matrix_ref a = item.input().transposed(wide);
    if (!svd.compute(a, svd_attributes::of(item.job.attributes).full_matrices()))
      item.refuse(not_finite_problem);

    matrix_ref out = item.output();
    const auto put = [&](const matrix<Real>& vectors, bool transposed) {
      const std::int64_t rows = vectors.rows(), columns = vectors.cols();
      store(transposed ? out.take(columns, rows).transposed() : out.take(rows, columns), vectors);
    };
    put(wide ? svd.v() : svd.u(), false);
    out.take(a.columns, 1).fill([&](std::int64_t i, std::int64_t) {
      return svd.scale() * svd.scaled_value(i);
    });
    put(wide ? svd.u() : svd.v(), true);
  }
};

/// The pseudoinverse, the singular values and then the rank. The second operand is the share of the largest
/// singular value up to which one counts as 0, or negative for the share that rounding could leave.
template <class Real>
struct pseudoinverter {
  tall_svd<Real> svd;
  matrix<Real> weighted, turned;  // the inverse of S times Vᵀ, and U times that

  void operator()(const batch_item& item) {
    const bool wide = item.input().rows < item.input().columns;
    const matrix_ref a = item.input().transposed(wide);
    matrix_ref out = item.output();
    const matrix_ref inverse = out.take(item.input().columns, item.input().rows).transposed(wide);
    const matrix_ref values = out.take(a.columns, 1);
    std::int64_t rank = 0;
    if (!svd.compute(a, false)) {
      for (const matrix_ref& part : {inverse, values})
        part.fill([](std::int64_t, std::int64_t) { return quiet_nan<double>(); });
    } else if (a.columns != 0) {
      const Real cutoff = threshold(item.of(item.job.in[1]), a.rows) * svd.scaled_value(0);
      while (rank < a.columns && svd.scaled_value(rank) > cutoff) ++rank;
      weighted.resize(a.columns, a.columns);
      ref_to(weighted).fill([&](std::int64_t i, std::int64_t j) {
        return i < rank ? svd.v().coeff(j, i) / svd.scaled_value(i) : 0;
      });
      multiply(turned, svd.u(), weighted);
      inverse.fill([&](std::int64_t i, std::int64_t j) { return turned.coeff(j, i) / svd.scale(); });
      values.fill([&](std::int64_t i, std::int64_t) { return svd.scale() * svd.scaled_value(i); });
    }
    out.take(1, 1).fill([&](std::int64_t, std::int64_t) { return static_cast<double>(rank); });
  }

  static Real threshold(const matrix_ref& given, std::int64_t longer_size) {
    const double epsilon = given.type == dtype::float32 ? 0x1p-23 : 0x1p-52;
    return given.get(0, 0) >= 0 ? given.get(0, 0) : epsilon * static_cast<double>(longer_size);
  }
};

}  // namespace dyn::detail::matrices
