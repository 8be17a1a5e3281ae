// The FUSION table fused by hand in Eigen and OpenMP: each array is read once, what two statements share
// stays in a block on the stack, and every loop uses all threads.
#include <algorithm>
#include <unsupported/Eigen/SpecialFunctions>

#include "eigen_peer.hpp"

namespace bench {
namespace {
namespace fused {

using Eigen::Index;
using matrix = eigen_array<float>;
using row = Eigen::Array<float, 1, Eigen::Dynamic>;

constexpr Index block_size = 512;
template <class T>
using block = Eigen::Array<T, 1, Eigen::Dynamic, Eigen::RowMajor, 1, block_size>;

/// Eigen's nested expressions are fast only if all of them are inlined.
template <class Body>
[[gnu::flatten]] void inlined(const Body& body, Index i) {
  body(i);
}

template <class Body>
void for_each_index(Index count, const Body& body) {
#pragma omp parallel for schedule(static)
  for (Index i = 0; i < count; ++i) inlined(body, i);
}

/// Calls `body(part)` for each block of `count` elements, where `part(array)` is that block of an array.
template <class Body>
void for_each_block(Index count, const Body& body) {
  for_each_index((count + block_size - 1) / block_size, [&](Index i) {
    const Index first = i * block_size, size = std::min(block_size, count - first);
    body([=](auto& whole) { return whole.row(0).segment(first, size); });
  });
}

matrix sin_cos(const matrix& x) {
  matrix out(1, x.size());
  for_each_block(x.size(), [&](auto part) { part(out) = part(x).sin() + part(x).cos(); });
  return out;
}

matrix bias_gelu(const matrix& x, const matrix& b) {
  matrix out(x.rows(), x.cols());
  for_each_index(x.rows(), [&](Index i) {
    const auto y = x.row(i) + b.row(0);
    out.row(i) = 0.5f * y * (1 + (0.7978845608f * (y + 0.044715f * y.cube())).tanh());
  });
  return out;
}

matrix softmax(const matrix& x) {
  matrix out(x.rows(), x.cols());
  for_each_index(x.rows(), [&](Index i) {
    out.row(i) = ((x.row(i) - x.row(i).maxCoeff()) * 0.125f).exp();
    out.row(i) *= 1 / out.row(i).sum();
  });
  return out;
}

matrix add_layer_norm(const matrix& x, const matrix& r, const matrix& g, const matrix& b) {
  matrix out(x.rows(), x.cols());
  for_each_index(x.rows(), [&](Index i) {
    auto y = out.row(i);
    y = x.row(i) + r.row(i);
    const float mean = y.mean(), scale = 1 / std::sqrt((y - mean).square().mean() + 1e-5f);
    y = (y - mean) * scale * g.row(0) + b.row(0);
  });
  return out;
}

/// Eigen 3.4 has no packet `erf` for double, so that one calls the C library.
template <class T>
eigen_array<T> black_scholes(const eigen_array<T>& spot, const eigen_array<T>& strike,
                             const eigen_array<T>& years) {
  eigen_array<T> out(1, spot.size());
  for_each_block(spot.size(), [&](auto part) {
    const block<T> spread = T(0.2) * part(years).sqrt();
    const block<T> d1 = ((part(spot) / part(strike)).log() + T(0.07) * part(years)) / spread;
    const block<T> paid = part(strike) * (T(-0.05) * part(years)).exp();
    const auto cdf = [](const auto& d) { return T(0.5) * (1 + (d * T(0.70710678)).erf()); };
    part(out) = part(spot) * cdf(d1) - paid * cdf(d1 - spread);
  });
  return out;
}

void adam(matrix& p, const matrix& g, matrix& m, matrix& v) {
  // With one cache line at a time, all four arrays stream from memory at once.
  for_each_index(p.size() / 16, [&](Index i) {
    const auto part = [=](auto& whole) { return whole.row(0).template segment<16>(16 * i); };
    part(m) = part(m) * 0.9f + part(g) * 0.1f;
    part(v) = part(v) * 0.999f + part(g).square() * 0.001f;
    part(p) -= 1e-3f * part(m) / (part(v).sqrt() + 1e-8f);
  });
}

matrix heat(const matrix& u) {
  matrix out(u.rows() - 2, u.cols() - 2);
  for_each_index(out.rows(), [&](Index i) {
    const auto at = [&](int top, int left) { return u.row(i + top).segment(left, out.cols()); };
    out.row(i) = at(1, 1) + 0.1f * (at(0, 1) + at(2, 1) + at(1, 0) + at(1, 2) - 4 * at(1, 1));
  });
  return out;
}

/// One cache line of bodies meets each other body in turn, so the sums stay in registers.
matrix nbody(const matrix& p) {
  using line = Eigen::Array<float, 1, 16>;
  matrix out(3, p.cols());
  for_each_index(p.cols() / 16, [&](Index i) {
    const auto part = [=](auto& whole, int axis) { return whole.row(axis).template segment<16>(16 * i); };
    const line x = part(p, 0), y = part(p, 1), z = part(p, 2);
    line ax = line::Zero(), ay = ax, az = ax;
    for (Index j = 0; j < p.cols(); ++j) {
      const line dx = x - p(0, j), dy = y - p(1, j), dz = z - p(2, j);
      const line weight = (dx.square() + dy.square() + dz.square() + 1e-3f).rsqrt().cube();
      ax += dx * weight;
      ay += dy * weight;
      az += dz * weight;
    }
    part(out, 0) = ax;
    part(out, 1) = ay;
    part(out, 2) = az;
  });
  return out;
}

matrix standardize_columns(const matrix& x) {
  // Each band of rows has its own sums.
  constexpr Index bands = 32;
  const auto column_means = [&](auto of_row) {
    matrix sums(bands, x.cols());
    for_each_index(bands, [&](Index band) {
      row sum = row::Zero(x.cols());
      for (Index i = band * x.rows() / bands; i < (band + 1) * x.rows() / bands; ++i) sum += of_row(i);
      sums.row(band) = sum;
    });
    return row(sums.colwise().sum() / x.rows());
  };
  const row mean = column_means([&](Index i) { return x.row(i); });
  const row scale = (column_means([&](Index i) { return (x.row(i) - mean).square(); }) + 1e-5f).rsqrt();
  matrix out(x.rows(), x.cols());
  for_each_index(x.rows(), [&](Index i) { out.row(i) = (x.row(i) - mean) * scale; });
  return out;
}

/// The square roots of a block of points are taken together, in packets.
matrix normalize_points(const matrix& p) {
  using points = Eigen::Array<float, 3, block_size>;
  matrix out(p.rows(), 3);
  for_each_index(p.rows() / block_size, [&](Index i) {
    const auto in = points::Map(&p(i * block_size, 0));
    Eigen::Array<float, 1, block_size> scale = in.square().colwise().sum();
    scale = scale.rsqrt();
    points::Map(&out(i * block_size, 0)) = in.rowwise() * scale;
  });
  return out;
}

const register_peer peer("eigen-fused", {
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
                                        });

}  // namespace fused
}  // namespace
}  // namespace bench
