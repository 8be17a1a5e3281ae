// Finds a pendulum's length and damping from noisy measurements, by gradients through a simulation loop.
#include <Eigen/Core>
#include <cmath>
#include <dyn/dyn.hpp>
#include <iomanip>
#include <iostream>

namespace {

using values = dyn::tensor<double>;

constexpr double gravity = 9.81;
constexpr double frame_seconds = 0.02;
constexpr int frames = 100;

/// Stands in for an experiment: noisy angles, with a row for each frame and a column for each swing.
Eigen::ArrayXXd measure(const Eigen::ArrayXd& released_at, double length, double damping) {
  constexpr int substeps = 200;
  constexpr double dt = frame_seconds / substeps;
  Eigen::ArrayXXd angles(frames, released_at.size());
  Eigen::ArrayXd angle = released_at, speed = Eigen::ArrayXd::Zero(angle.size());
  for (auto frame : angles.rowwise()) {
    for (int k = 0; k < substeps; ++k) {
      speed -= dt * (gravity / length * angle.sin() + damping * speed);
      angle += dt * speed;
    }
    frame = angle.transpose();
  }
  return angles + 0.02 * Eigen::ArrayXXd::Random(angles.rows(), angles.cols());
}

struct pendulum {
  dyn::parameter<double> length{1.0}, damping{0.0};  // first guesses
  DYN_MODULE(pendulum, length, damping);

  /// The angles in each frame, by the leapfrog method.
  values operator()(values angle) const {
    values speed = zeros_like(angle);
    const auto kick = [&] { speed -= frame_seconds / 2 * (gravity / length * sin(angle) + damping * speed); };
    std::vector<values> path;
    for (int frame = 0; frame < frames; ++frame) {
      kick();
      angle += frame_seconds * speed;
      kick();
      path.push_back(angle);
    }
    return dyn::stack(path);
  }
};

}  // namespace

int main() {
  constexpr double true_length = 0.7, true_damping = 0.3;
  const Eigen::ArrayXd released_at = Eigen::ArrayXd::LinSpaced(16, 0.2, 2.0);
  const Eigen::ArrayXXd measured = measure(released_at, true_length, true_damping);

  const pendulum model;
  const dyn::optim::adam opt(dyn::parameters(model), {.lr = 0.03});
  // The whole simulation, its backward pass and the update are one graph, which reads the arrays in place.
  const auto step = dyn::compile(
      [&](const values& start, const values& angles) {
        opt.zero_grad();
        const values loss = mse_loss(model(start), angles);
        loss.backward();
        opt.step();
        return loss;
      },
      {.fullgraph = true});

  std::cout << std::fixed << std::setprecision(4) << "step  error (rad)  length (m)  damping (1/s)\n";
  for (int k = 1; k <= 200; ++k) {
    const double error = std::sqrt(step(released_at, measured).item());
    if (k == 1 || k % 25 == 0) {
      std::cout << std::setw(4) << k << std::setw(13) << error << std::setw(12) << model.length.item()
                << std::setw(15) << model.damping.item() << '\n';
    }
  }
  std::cout << "true" << std::setw(25) << true_length << std::setw(15) << true_damping << '\n';
  const bool found = std::abs(model.length.item() - true_length) < 0.005 &&
                     std::abs(model.damping.item() - true_damping) < 0.005;
  return found ? 0 : 1;
}
