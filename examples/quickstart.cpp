// Compiles a function over Eigen arrays, shows what dyn made of it, and times it.
#include <dyn/dyn.hpp>

#include <Eigen/Core>
#include <iomanip>
#include <iostream>

#include "timing.hpp"

int main() {
  const Eigen::ArrayXf x = Eigen::ArrayXf::LinSpaced(1'000'000, 0, 100);
  const Eigen::ArrayXf y = Eigen::ArrayXf::LinSpaced(1'000'000, -3, 3);

  // An ordinary function, and its compiled form, which reads and writes the Eigen arrays in place.
  const auto ripple = [](auto x, auto y) {
    auto wave = sin(x) + cos(y);
    return wave * exp(-wave * wave);
  };
  auto fast_ripple = dyn::compile(ripple);
  std::cout << dyn::explain(fast_ripple, x, y) << '\n';

  Eigen::ArrayXf result(x.size());
  const double compiled = milliseconds([&] { fast_ripple.into(result, x, y); });

  const dyn::tensor<float> x_copy = dyn::from(x), y_copy = dyn::from(y);
  const double plain = milliseconds([&] { ripple(x_copy, y_copy); });

  Eigen::ArrayXf expected(x.size());
  const double eigen = milliseconds([&] {
    expected = x.sin() + y.cos();
    expected *= (-expected * expected).exp();
  });

  const float difference = (result - expected).abs().maxCoeff<Eigen::PropagateNaN>();
  std::cout << "largest difference from Eigen's result: " << difference << '\n'
            << std::fixed << std::setprecision(2) << "compiled        " << compiled << " ms\n"
            << "plain function  " << plain << " ms  (speed-up " << plain / compiled << "x)\n"
            << "plain Eigen     " << eigen << " ms  (speed-up " << eigen / compiled << "x)\n";
  return difference < 1e-5f ? 0 : 1;
}
