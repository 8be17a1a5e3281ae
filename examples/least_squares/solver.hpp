// Nonlinear least squares by the Levenberg-Marquardt method. The user writes only the residuals.
#pragma once

#include <Eigen/Cholesky>
#include <dyn/dyn.hpp>

using doubles = dyn::tensor<double>;

/// The problem near one point, with the residuals `r` and their Jacobian `J`.
struct normal_equations {
  double cost = 0;            // r'r
  Eigen::MatrixXd curvature;  // J'J
  Eigen::VectorXd slope;      // J'r

  /// Damping adds a share of `scale` to the curvature of each parameter, which shortens the step.
  Eigen::VectorXd step(double damping, const Eigen::VectorXd& scale) const {
    const Eigen::MatrixXd damped = curvature + Eigen::MatrixXd((damping * scale).asDiagonal());
    return -damped.ldlt().solve(slope);
  }
};

/// The function that gives the three terms of the normal equations, from `residuals(parameters, data...)`.
template <class Residuals>
auto normal_terms(Residuals residuals) {
  return [=](const doubles& parameters, const auto&... data) {
    const auto [r, j] = dyn::value_and_jacobian(residuals)(parameters, data...);
    return std::tuple{dot(r, r), matmul(transpose(j, 0, 1), j), matmul(r, j)};
  };
}

/// Compiles `normal_terms(residuals)` into a function which fills in the normal equations.
template <class Residuals>
auto compile_normal_equations(Residuals residuals) {
  const auto compiled = dyn::compile(normal_terms(residuals));
  return [=](normal_equations& out, const Eigen::VectorXd& parameters, const auto&... data) {
    compiled.into(std::tie(out.cost, out.curvature, out.slope), parameters, data...);
  };
}

struct fit_result {
  Eigen::VectorXd parameters;
  int steps = 0;
};

/// `evaluate(equations, parameters)` fills in the normal equations. The damping follows H. B. Nielsen,
/// "Damping parameter in Marquardt's method", 1999.
fit_result levenberg_marquardt(const auto& evaluate, Eigen::VectorXd parameters, int most_steps = 20'000) {
  normal_equations here, there;
  evaluate(here, parameters);
  Eigen::VectorXd scale = here.curvature.diagonal();
  double damping = 1000, growth = 2;  // a bold first step can land where the residuals are flat
  int steps = 0;
  for (; steps < most_steps; ++steps) {
    const Eigen::VectorXd step = here.step(damping, scale);
    if (!(step.array().abs() > 1e-13 * parameters.array().abs()).any()) break;
    evaluate(there, Eigen::VectorXd(parameters + step));
    const double promised = step.dot(damping * scale.cwiseProduct(step) - here.slope);
    if (const double gain = (here.cost - there.cost) / promised; gain > 0 && there.curvature.allFinite()) {
      parameters += step;
      std::swap(here, there);
      scale = scale.cwiseMax(here.curvature.diagonal());
      damping *= std::max(1.0 / 3, 1 - std::pow(2 * gain - 1, 3));
      growth = 2;
    } else {
      damping *= growth;
      growth *= 2;
    }
  }
  return {std::move(parameters), steps};
}
