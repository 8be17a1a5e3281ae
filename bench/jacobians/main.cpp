// Prints the speed of `jacobian` and `vmap` as a share of their peers', after checking that they agree.
#include <algorithm>
#include <cstdio>

#include "../../examples/arms/arm.hpp"
#include "../../examples/least_squares/solver.hpp"
#include "../timing.hpp"
#include "peers.hpp"

namespace bench::jacobians {
namespace {

using work = std::function<void()>;

/// Prints the median times over rounds in which the two take turns.
void race(const std::string& name, const char* peer_name, const work& ours, const work& peer) {
  constexpr std::size_t rounds = 21;
  const work* const ways[] = {&ours, &peer};
  double seconds[2][rounds];
  mean_seconds(ours, 3);
  for (std::size_t round = 0; round < rounds; ++round) {
    for (int way = 0; way < 2; ++way)
      seconds[way][round] =
          mean_seconds(*ways[way], 1 + static_cast<int>(0.01 / mean_seconds(*ways[way], 2)));
  }
  for (auto& each : seconds) std::ranges::sort(each);
  const double own = seconds[0][rounds / 2], other = seconds[1][rounds / 2];
  std::printf("| %s | %s | %.4g | %.4g | %.2f |\n", name.c_str(), peer_name, other * 1e6, own * 1e6,
              other / own);
}

void least_squares(int count) {
  constexpr double damping = 1e-3;
  const Eigen::VectorXd x = Eigen::VectorXd::LinSpaced(count, 0, 5);
  const Eigen::VectorXd y = 2 * (-0.7 * x.array()).exp() + (-3 * x.array()).exp() + 0.5;
  const Eigen::VectorXd start = Eigen::Matrix<double, 5, 1>(1.5, 1, 1.5, 2, 0);
  const auto residuals = [](const doubles& p, const doubles& at, const doubles& seen) -> doubles {
    return p[0] * exp(-p[1] * at) + p[2] * exp(-p[3] * at) + p[4] - seen;
  };
  const auto equations = compile_normal_equations(residuals);
  const auto by_ceres = step_by_ceres(x, y, damping);
  normal_equations here;
  Eigen::VectorXd ours, theirs;
  const auto race_with = [&](const std::string& way, const work& fill_in) {
    const auto step = [&] {
      fill_in();
      ours = here.step(damping, here.curvature.diagonal());
    };
    race("A step of least squares, " + way + ", " + std::to_string(count) + " residuals", "Ceres", step,
         [&] { theirs = by_ceres(start); });
    if (!ours.isApprox(theirs, 1e-8)) throw std::runtime_error("dyn and Ceres take different steps");
    here = {0, Eigen::MatrixXd::Zero(5, 5), Eigen::VectorXd::Zero(5)};
  };
  race_with("compiled", [&] { equations(here, start, x, y); });
  const auto exported =
      dyn::export_graph(normal_terms(residuals), dyn::from(start), dyn::from(x), dyn::from(y));
  race_with("exported", [&] {
    const auto [cost, curvature, slope] = exported(start, x, y);
    here.cost = cost.item();
    here.curvature = dyn::to_eigen(curvature);
    here.slope = dyn::to_eigen(slope);
  });
}

void arms() {
  constexpr std::size_t count = 20'000;
  std::vector<pose> poses(count), ours(count), theirs(count);
  std::vector<Eigen::Vector3d> targets(count);
  for (pose& each : poses) each.setRandom();
  for (Eigen::Vector3d& each : targets) each.setRandom();
  const auto step_all = dyn::compile(dyn::vmap(arm::step));
  race(
      "A step of 20000 arms", "Eigen, analytic", [&] { step_all.into(ours, poses, targets); },
      [&] { step_arms(theirs, poses, targets); });
  for (std::size_t k = 0; k < count; ++k) {
    if (!ours[k].isApprox(theirs[k], 1e-9))
      throw std::runtime_error("dyn and the loop move an arm differently");
  }
}

}  // namespace
}  // namespace bench::jacobians

int main() try {
  std::puts("| Program | Peer | Peer, us | dyn, us | dyn's speed |\n|---|---|---|---|---|");
  for (const int count : {200, 100'000}) bench::jacobians::least_squares(count);
  bench::jacobians::arms();
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
