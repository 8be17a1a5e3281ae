// Sequential and small programs as their authors would write them: scalar loops, and Eigen's fixed sizes.
#pragma once

#include <Eigen/Core>
#include <cstdint>

namespace bench::by_hand {

/// A low-pass filter's coefficients.
inline constexpr float b0 = 0.2066F, b1 = 0.4131F, b2 = 0.2066F, a1 = -0.3695F, a2 = 0.1958F;
inline constexpr double lorenz_step = 1e-3;
inline constexpr int joints = 6;

/// The Denavit-Hartenberg parameters of a link.
struct link {
  double length, offset, cos_twist, sin_twist;
};
inline constexpr link arm[joints] = {{0, 0.1625, 0, 1}, {-0.425, 0, 1, 0},  {-0.3922, 0, 1, 0},
                                     {0, 0.1333, 0, 1}, {0, 0.0997, 0, -1}, {0, 0.0996, 1, 0}};

using vector6 = Eigen::Matrix<double, 6, 1>;
using matrix6 = Eigen::Matrix<double, 6, 6>;
using matrix3x6 = Eigen::Matrix<double, 3, 6>;

void biquad(float* out, const float* in, std::int64_t count);
/// Takes steps of the Lorenz system by the classical Runge-Kutta method.
void lorenz(double* out, const double* start, std::int64_t steps);
/// The pose of the arm's end.
Eigen::Matrix4d pose(const vector6& angles);
/// The Jacobian of the position of the arm's end, from the axis and the origin of each joint.
matrix3x6 jacobian(const vector6& angles);
/// Updates a state and its covariance with a measurement `z` of `h x`, whose noise has the covariance `r`.
void kalman_update(vector6& x_out, matrix6& p_out, const vector6& x, const matrix6& p, const matrix3x6& h,
                   const Eigen::Matrix3d& r, const Eigen::Vector3d& z);

}  // namespace bench::by_hand
