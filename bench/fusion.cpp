// The FUSION table of workloads.py, with each workload as a user of dyn and a user of Eigen would write it.
#include <unsupported/Eigen/SpecialFunctions>

#include "workload.hpp"

namespace bench {
namespace {

namespace in_dyn {

using dyn::slice;
using tensor = dyn::tensor<float>;

const auto sin_cos = [](auto x) { return sin(x) + cos(x); };

const auto bias_gelu = [](auto x, auto b) { return dyn::gelu(x + b, "tanh"); };

const auto softmax = [](auto x) { return dyn::softmax(x * 0.125, -1); };

const auto add_layer_norm = [](auto x, auto r, auto g, auto b) {
  return dyn::layer_norm(x + r, {768}, g, b);
};

const auto black_scholes = [](auto spot, auto strike, auto years) {
  const auto cdf = [](auto d) { return 0.5 * (1 + erf(d * 0.70710678)); };
  auto spread = 0.2 * sqrt(years);
  auto d1 = (log(spot / strike) + 0.07 * years) / spread;
  return spot * cdf(d1) - strike * exp(-0.05 * years) * cdf(d1 - spread);
};

const auto adam = [](tensor& p, const tensor& g, tensor& m, tensor& v) {
  m = m * 0.9 + g * 0.1;
  v = v * 0.999 + g * g * 0.001;
  p -= 1e-3 * m / (sqrt(v) + 1e-8);
};

const auto heat = [](auto u) {
  const slice before(0, -2), inner(1, -1), after(2, dyn::end);
  auto mid = u.index({inner, inner});
  return mid + 0.1 * (u.index({before, inner}) + u.index({after, inner}) + u.index({inner, before}) +
                      u.index({inner, after}) - 4 * mid);
};

const auto nbody = [](auto p) {
  auto d = dyn::unsqueeze(p, 2) - dyn::unsqueeze(p, 1);
  auto r = rsqrt(dyn::sum(d * d, 0) + 1e-3);
  return dyn::sum(d * (r * r * r), 2);
};

const auto standardize_columns = [](auto x) {
  auto centred = x - dyn::mean(x, 0);
  return centred * rsqrt(dyn::mean(centred * centred, 0) + 1e-5);
};

const auto normalize_points = [](auto p) { return p * rsqrt(dyn::sum(p * p, 1, /*keepdim=*/true)); };

}  // namespace in_dyn

namespace in_eigen {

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

}  // namespace in_eigen

constexpr int n = 1 << 20;

const register_table fusion(
    "FUSION",
    {
        make_workload("sin_cos", in_dyn::sin_cos, in_eigen::sin_cos, randn(n)),
        make_workload("bias_gelu", in_dyn::bias_gelu, in_eigen::bias_gelu, randn(1024, 1024), randn(1024)),
        make_workload("softmax", in_dyn::softmax, in_eigen::softmax, randn(1024, 1024)),
        make_workload("add_layer_norm", in_dyn::add_layer_norm, in_eigen::add_layer_norm, randn(1024, 768),
                      randn(1024, 768), randn(768), randn(768)),
        make_workload("black_scholes", in_dyn::black_scholes, in_eigen::black_scholes<float>, positive(n),
                      positive(n), positive(n)),
        make_workload<double>("black_scholes_double", in_dyn::black_scholes, in_eigen::black_scholes<double>,
                              positive(n), positive(n), positive(n)),
        make_workload("adam", in_dyn::adam, in_eigen::adam, randn(4 * n), randn(4 * n), randn(4 * n),
                      positive(4 * n)),
        make_workload("heat", in_dyn::heat, in_eigen::heat, randn(1024, 1024)),
        make_workload("nbody", in_dyn::nbody, in_eigen::nbody, randn(3, 1024)),
        make_workload("standardize_columns", in_dyn::standardize_columns, in_eigen::standardize_columns,
                      randn(8192, 256)),
        make_workload("normalize_points", in_dyn::normalize_points, in_eigen::normalize_points, randn(n, 3)),
    });

}  // namespace
}  // namespace bench
