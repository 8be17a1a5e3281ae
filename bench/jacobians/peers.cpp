// The steps in Ceres and in Eigen that dyn is timed against, written as an expert would write them.
#include "peers.hpp"

#include <ceres/autodiff_cost_function.h>

#include <Eigen/Dense>
#include <memory>

#include "../../examples/arms/dimensions.hpp"

namespace bench::jacobians {
namespace {

struct decay_residual {
  double x, y;

  template <class T>
  bool operator()(const T* p, T* residual) const {
    residual[0] = p[0] * exp(-p[1] * x) + p[2] * exp(-p[3] * x) + p[4] - y;
    return true;
  }
};

}  // namespace

// Calling the cost functions directly leaves out the bookkeeping of `ceres::Problem` and its solver.
std::function<Eigen::VectorXd(const Eigen::VectorXd&)> step_by_ceres(const Eigen::VectorXd& x,
                                                                     const Eigen::VectorXd& y,
                                                                     double damping) {
  std::vector<std::shared_ptr<ceres::CostFunction>> costs;
  costs.reserve(static_cast<std::size_t>(x.size()));
  for (Eigen::Index i = 0; i < x.size(); ++i)
    costs.push_back(
        std::make_shared<ceres::AutoDiffCostFunction<decay_residual, 1, 5>>(new decay_residual{x[i], y[i]}));
  return [costs, damping](const Eigen::VectorXd& p) -> Eigen::VectorXd {
    Eigen::Matrix<double, 5, 5> curvature = Eigen::Matrix<double, 5, 5>::Zero();
    Eigen::Matrix<double, 5, 1> slope = Eigen::Matrix<double, 5, 1>::Zero(), row;
    const double* const parameters = p.data();
    double* rows = row.data();
    for (const auto& cost : costs) {
      double residual = 0;
      cost->Evaluate(&parameters, &residual, &rows);
      curvature += row * row.transpose();
      slope += row * residual;
    }
    curvature.diagonal() *= 1 + damping;
    return -curvature.ldlt().solve(slope);
  };
}

void step_arms(std::vector<pose>& next, const std::vector<pose>& poses,
               const std::vector<Eigen::Vector3d>& targets) {
#pragma omp parallel for
  for (std::size_t k = 0; k < poses.size(); ++k) {
    Eigen::Matrix3d frame = Eigen::Matrix3d::Identity();
    Eigen::Vector3d tip = Eigen::Vector3d::Zero();
    Eigen::Matrix<double, 3, arm::joint_count> axes, origins, j;
    for (int joint = 0; joint < arm::joint_count; ++joint) {
      const int axis = arm::axis_of[joint], u = (axis + 1) % 3, v = (axis + 2) % 3;
      const double c = std::cos(poses[k][joint]), s = std::sin(poses[k][joint]);
      const Eigen::Vector3d turned = c * frame.col(u) + s * frame.col(v);
      frame.col(v) = c * frame.col(v) - s * frame.col(u);
      frame.col(u) = turned;
      axes.col(joint) = frame.col(axis);
      origins.col(joint) = tip;
      tip += arm::length_of[joint] * frame.col(2);
    }
    for (int joint = 0; joint < arm::joint_count; ++joint)
      j.col(joint) = axes.col(joint).cross(tip - origins.col(joint));
    const Eigen::Matrix3d system = j * j.transpose() + arm::damping * Eigen::Matrix3d::Identity();
    next[k] = poses[k] + j.transpose() * (system.inverse() * (targets[k] - tip));
  }
}

}  // namespace bench::jacobians
