// The small programs in scalar C++ and Eigen, which meson.build compiles with the flags of loops.cpp.
#include "small_loops.hpp"

#include <Eigen/Geometry>
#include <Eigen/LU>
#include <cmath>

namespace bench::by_hand {
namespace {

[[gnu::always_inline]] inline Eigen::Matrix4d transform(const link& l, double angle) {
  const double c = std::cos(angle), s = std::sin(angle);
  return Eigen::Matrix4d{{c, -s * l.cos_twist, s * l.sin_twist, c * l.length},
                         {s, c * l.cos_twist, -c * l.sin_twist, s * l.length},
                         {0, l.sin_twist, l.cos_twist, l.offset},
                         {0, 0, 0, 1}};
}

}  // namespace

void biquad(float* out, const float* in, std::int64_t count) {
  float z1 = 0, z2 = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const float x = in[i], y = b0 * x + z1;
    z1 = b1 * x + z2 - a1 * y;
    z2 = b2 * x - a2 * y;
    out[i] = y;
  }
}

void lorenz(double* out, const double* start, std::int64_t steps) {
  struct point {
    double x, y, z;
    point plus(double scale, const point& p) const {
      return {x + scale * p.x, y + scale * p.y, z + scale * p.z};
    }
    point slope() const { return {10 * (y - x), x * (28 - z) - y, x * y - 8.0 / 3 * z}; }
  } p{start[0], start[1], start[2]};
  for (std::int64_t i = 0; i < steps; ++i) {
    const point k1 = p.slope(), k2 = p.plus(lorenz_step / 2, k1).slope(),
                k3 = p.plus(lorenz_step / 2, k2).slope();
    p = p.plus(lorenz_step / 6, k1.plus(2, k2).plus(2, k3).plus(1, p.plus(lorenz_step, k3).slope()));
  }
  out[0] = p.x, out[1] = p.y, out[2] = p.z;
}

Eigen::Matrix4d pose(const vector6& angles) {
  Eigen::Matrix4d all = transform(arm[0], angles[0]);
  for (int j = 1; j < joints; ++j) all *= transform(arm[j], angles[j]);
  return all;
}

matrix3x6 jacobian(const vector6& angles) {
  matrix3x6 axes, origins;
  Eigen::Matrix4d all = Eigen::Matrix4d::Identity();
  for (int j = 0; j < joints; ++j) {
    axes.col(j) = all.col(2).head<3>();
    origins.col(j) = all.col(3).head<3>();
    all *= transform(arm[j], angles[j]);
  }
  matrix3x6 result;
  for (int j = 0; j < joints; ++j) result.col(j) = axes.col(j).cross(all.col(3).head<3>() - origins.col(j));
  return result;
}

void kalman_update(vector6& x_out, matrix6& p_out, const vector6& x, const matrix6& p, const matrix3x6& h,
                   const Eigen::Matrix3d& r, const Eigen::Vector3d& z) {
  const Eigen::Matrix<double, 6, 3> spread = p * h.transpose(), gain = spread * (h * spread + r).inverse();
  x_out = x + gain * (z - h * x);
  p_out = p - gain * (h * p);
}

}  // namespace bench::by_hand
