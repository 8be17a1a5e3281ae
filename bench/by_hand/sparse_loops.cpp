// Eigen's own solver, which meson.build compiles with the flags of loops.cpp.
#include "sparse_loops.hpp"

#include <Eigen/IterativeLinearSolvers>

namespace bench::by_hand {

void conjugate_gradients(Eigen::VectorXd& x, const sparse_rows& a, const Eigen::VectorXd& b, int steps) {
  Eigen::ConjugateGradient<sparse_rows, Eigen::Lower | Eigen::Upper> solver(a);
  solver.setMaxIterations(steps).setTolerance(0);
  x = solver.solve(b);
}

}  // namespace bench::by_hand
