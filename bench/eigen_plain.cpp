// Workloads as a user of Eigen would write them: on one thread, except in products.
#include <unsupported/Eigen/SpecialFunctions>

#include "eigen_peer.hpp"

namespace bench {
namespace {
namespace plain {

using matrix = eigen_array<float>;
using row = Eigen::Array<float, 1, Eigen::Dynamic>;

matrix sin_cos(const matrix& x) { return x.sin() + x.cos(); }

matrix bias_gelu(const matrix& x, const matrix& b) {
  matrix out(x.rows(), x.cols());
  for (Eigen::Index i = 0; i < x.rows(); ++i) {
    const auto y = x.row(i) + b.row(0);
    out.row(i) = 0.5f * y * (1 + (0.7978845608f * (y + 0.044715f * y.cube())).tanh());
  }
  return out;
}

matrix softmax(const matrix& x) {
  matrix out(x.rows(), x.cols());
  for (Eigen::Index i = 0; i < x.rows(); ++i) {
    const auto scaled = x.row(i) * 0.125f;
    out.row(i) = (scaled - scaled.maxCoeff()).exp();
    out.row(i) /= out.row(i).sum();
  }
  return out;
}

matrix add_layer_norm(const matrix& x, const matrix& r, const matrix& g, const matrix& b) {
  matrix out(x.rows(), x.cols());
  for (Eigen::Index i = 0; i < x.rows(); ++i) {
    auto y = out.row(i);
    y = x.row(i) + r.row(i);
    y -= y.mean();
    y = y * (1 / std::sqrt(y.square().mean() + 1e-5f)) * g.row(0) + b.row(0);
  }
  return out;
}

template <class T>
eigen_array<T> black_scholes(const eigen_array<T>& spot, const eigen_array<T>& strike,
                             const eigen_array<T>& years) {
  const auto cdf = [](const auto& d) { return T(0.5) * (1 + (d * T(0.70710678)).erf()); };
  const eigen_array<T> spread = T(0.2) * years.sqrt();
  const eigen_array<T> d1 = ((spot / strike).log() + T(0.07) * years) / spread;
  return spot * cdf(d1) - strike * (T(-0.05) * years).exp() * cdf(d1 - spread);
}

void adam(matrix& p, const matrix& g, matrix& m, matrix& v) {
  m = m * 0.9f + g * 0.1f;
  v = v * 0.999f + g * g * 0.001f;
  p -= 1e-3f * m / (v.sqrt() + 1e-8f);
}

matrix heat(const matrix& u) {
  const auto at = [&](int top, int left) { return u.block(top, left, u.rows() - 2, u.cols() - 2); };
  return at(1, 1) + 0.1f * (at(0, 1) + at(2, 1) + at(1, 0) + at(1, 2) - 4 * at(1, 1));
}

matrix nbody(const matrix& p) {
  matrix out(3, p.cols());
  row weight;
  for (Eigen::Index i = 0; i < p.cols(); ++i) {
    const auto d = [&](int axis) { return p(axis, i) - p.row(axis); };
    weight = (d(0).square() + d(1).square() + d(2).square() + 1e-3f).rsqrt().cube();
    for (int axis = 0; axis < 3; ++axis) out(axis, i) = (d(axis) * weight).sum();
  }
  return out;
}

matrix standardize_columns(const matrix& x) {
  // colwise() would stride down this row-major array, several times slower.
  row mean = row::Zero(x.cols()), variance = mean;
  for (const auto& one : x.rowwise()) mean += one;
  mean /= x.rows();
  for (const auto& one : x.rowwise()) variance += (one - mean).square();
  const row scale = (variance / x.rows() + 1e-5f).rsqrt();
  matrix out(x.rows(), x.cols());
  for (Eigen::Index i = 0; i < x.rows(); ++i) out.row(i) = (x.row(i) - mean) * scale;
  return out;
}

matrix normalize_points(const matrix& p) {
  matrix out(p.rows(), 3);
  for (Eigen::Index i = 0; i < p.rows(); ++i) {
    const auto point = p.row(i).head<3>();
    out.row(i).head<3>() = point * (1 / std::sqrt(point.square().sum()));
  }
  return out;
}

matrix product(const matrix& a, const matrix& b) {
  matrix c(a.rows(), b.cols());
  c.matrix().noalias() = a.matrix() * b.matrix();
  return c;
}

const register_peer peer("eigen", {
                                      {"sin_cos", in_eigen(sin_cos)},
                                      {"bias_gelu", in_eigen(bias_gelu)},
                                      {"softmax", in_eigen(softmax)},
                                      {"add_layer_norm", in_eigen(add_layer_norm)},
                                      {"black_scholes", in_eigen(black_scholes<float>)},
                                      {"black_scholes_double", in_eigen(black_scholes<double>)},
                                      {"adam", in_eigen(adam)},
                                      {"heat", in_eigen(heat)},
                                      {"nbody", in_eigen(nbody)},
                                      {"standardize_columns", in_eigen(standardize_columns)},
                                      {"normalize_points", in_eigen(normalize_points)},
                                      {"sin_cos_16", in_eigen(sin_cos)},
                                      {"MATMUL", in_eigen(product)},
                                  });

}  // namespace plain
}  // namespace
}  // namespace bench
