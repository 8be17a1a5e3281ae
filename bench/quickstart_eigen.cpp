// examples/quickstart.cpp without dyn: the baseline for its compile time.
#include <Eigen/Core>
#include <iomanip>
#include <iostream>

#include "../examples/timing.hpp"

int main() {
  const Eigen::ArrayXf x = Eigen::ArrayXf::LinSpaced(1'000'000, 0, 100);
  const Eigen::ArrayXf y = Eigen::ArrayXf::LinSpaced(1'000'000, -3, 3);

  Eigen::ArrayXf result(x.size());
  const double eigen = milliseconds([&] {
    result = x.sin() + y.cos();
    result *= (-result * result).exp();
  });

  std::cout << "largest result: " << result.abs().maxCoeff<Eigen::PropagateNaN>() << '\n'
            << std::fixed << std::setprecision(2) << "plain Eigen     " << eigen << " ms\n";
}
