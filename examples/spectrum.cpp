// Fits Gaussian peaks to a noisy spectrum by the Levenberg-Marquardt method. The work on all the samples is
// written in plain Eigen and ported to dyn; the small linear system stays in Eigen for both.
#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <dyn/dyn.hpp>
#include <iomanip>
#include <iostream>
#include <tuple>
#include <utility>

#include "timing.hpp"

namespace {

/// A row for each peak: its height, centre and width.
using peaks = Eigen::MatrixX3d;

/// From the residuals r and their Jacobian J, whose columns are all the heights, then centres, then widths.
struct normal_equations {
  Eigen::MatrixXd curvature;  // J'J
  Eigen::VectorXd slope;      // J'r
  double cost = 0;            // r'r
};

normal_equations plain(const peaks& p, const Eigen::ArrayXd& x, const Eigen::ArrayXd& y) {
  const auto count = p.rows();
  Eigen::MatrixXd jacobian(x.size(), 3 * count);
  Eigen::VectorXd r = -y;
  for (int k = 0; k < count; ++k) {
    const double height = p(k, 0), centre = p(k, 1), width = p(k, 2);
    const auto z = (x - centre) / width;
    auto bell = jacobian.col(k).array(), by_centre = jacobian.col(count + k).array();
    bell = (-0.5 * z * z).exp();
    by_centre = height / width * bell * z;
    jacobian.col(2 * count + k) = by_centre * z;
    r.array() += height * bell;
  }
  return {jacobian.transpose() * jacobian, jacobian.transpose() * r, r.dot(r)};
}

/// Broadcasting takes the place of the loop: `z` has a row for each peak and a column for each sample.
auto ported(const dyn::tensor<double>& p, const dyn::tensor<double>& x, const dyn::tensor<double>& y) {
  const auto column = [&](int j) { return p.index({dyn::slice(), dyn::slice(j, j + 1)}); };
  const auto height = column(0), centre = column(1), width = column(2);
  const auto z = (x - centre) / width;
  const auto bell = exp(-0.5 * z * z);
  const auto by_centre = height / width * bell * z;
  const auto jacobian = dyn::cat({bell, by_centre, by_centre * z});
  const auto r = sum(height * bell, 0) - y;
  return std::tuple(matmul(jacobian, transpose(jacobian, 0, 1)), matmul(jacobian, r), dot(r, r));
}

peaks fit(peaks p, const auto& linearise) {
  normal_equations here = linearise(p);
  double caution = 1;
  for (int attempt = 0; attempt < 100; ++attempt) {
    Eigen::MatrixXd damped = here.curvature;
    damped.diagonal() *= 1 + caution;
    const Eigen::VectorXd step = damped.llt().solve(here.slope);
    if (step.norm() < 1e-6) break;
    const peaks trial = p - step.reshaped(p.rows(), 3);
    normal_equations there = linearise(trial);
    caution *= there.cost < here.cost ? 0.2 : 5;
    if (there.cost < here.cost) {
      p = trial;
      here = std::move(there);
    }
  }
  return p;
}

}  // namespace

int main() {
  const peaks truth{{1, 2, 0.3}, {0.6, 3, 0.5}, {1.5, 6, 0.8}, {0.4, 8, 0.2}};
  const peaks guess{{1, 1.8, 0.5}, {1, 3.3, 0.5}, {1, 5.5, 0.5}, {1, 8.1, 0.3}};
  const Eigen::ArrayXd x = Eigen::ArrayXd::LinSpaced(100'000, 0, 10);
  Eigen::ArrayXd y = 0.05 * Eigen::ArrayXd::Random(x.size());
  for (const auto peak : truth.rowwise()) y += peak(0) * (-0.5 * ((x - peak(1)) / peak(2)).square()).exp();

  const auto compiled = dyn::compile(ported);
  const auto by_eigen = [&](const peaks& p) { return plain(p, x, y); };
  const auto by_dyn = [&](const peaks& p) {
    normal_equations result;
    compiled.into(std::tie(result.curvature, result.slope, result.cost), p, x, y);
    return result;
  };
  peaks expected, found;
  const double eigen_time = milliseconds<5>([&] { expected = fit(guess, by_eigen); });
  const double dyn_time = milliseconds<5>([&] { found = fit(guess, by_dyn); });

  const double difference = (found - expected).norm();
  std::cout << "height centre  width\n"
            << std::fixed << std::setprecision(4) << found << '\n'
            << std::defaultfloat << std::setprecision(3) << "difference from Eigen's fit: " << difference
            << '\n'
            << "plain Eigen  " << eigen_time << " ms\n"
            << "dyn          " << dyn_time << " ms\n"
            << compiled.stats().compiles << " compile, speed-up " << eigen_time / dyn_time << "x\n";
  return difference < 1e-6 && (found - truth).norm() < 0.01 ? 0 : 1;
}
