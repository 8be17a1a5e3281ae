// Solves Poisson's equation on a square by conjugate gradients with a multigrid preconditioner: first in
// plain Eigen, then ported to dyn line by line. A grid has 2^k + 1 points a side, and is zero on its edge.
#include <Eigen/Core>
#include <dyn/dyn.hpp>
#include <iomanip>
#include <iostream>

#include "timing.hpp"

namespace {

constexpr double tolerance = 1e-10;
constexpr double damping = 0.2;  // of a Jacobi sweep: four fifths, over the diagonal
constexpr int most_steps = 100;

namespace plain {

using grid = Eigen::ArrayXXd;
using Eigen::seqN;

grid laplacian(const grid& u) {
  const auto n = u.rows() - 2;
  grid result = grid::Zero(n + 2, n + 2);
  const auto at = [&](int i, int j) { return u.block(1 + i, 1 + j, n, n); };
  result.block(1, 1, n, n) = 4 * at(0, 0) - at(-1, 0) - at(1, 0) - at(0, -1) - at(0, 1);
  return result;
}

grid coarsen(const grid& fine) {
  const auto n = fine.rows() / 2 - 1;
  grid result = grid::Zero(n + 2, n + 2);
  const auto at = [&](int i, int j) { return fine(seqN(2 + i, n, 2), seqN(2 + j, n, 2)); };
  result.block(1, 1, n, n) = at(0, 0) + 0.5 * (at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1)) +
                             0.25 * (at(-1, -1) + at(-1, 1) + at(1, -1) + at(1, 1));
  return result;
}

grid refine(const grid& coarse) {
  const auto n = coarse.rows() - 1;
  const auto even = seqN(0, n + 1, 2), odd = seqN(1, n, 2), before = seqN(0, n, 2), after = seqN(2, n, 2);
  const auto whole = seqN(0, 2 * n + 1);
  grid fine(2 * n + 1, 2 * n + 1);
  fine(even, even) = coarse;
  fine(odd, even) = 0.5 * (coarse.topRows(n) + coarse.bottomRows(n));
  fine(whole, odd) = 0.5 * (fine(whole, before) + fine(whole, after));
  return fine;
}

grid v_cycle(const grid& b) {
  if (b.rows() == 3) return b / 4;
  grid u = damping * b;
  u += damping * (b - laplacian(u));
  u += refine(v_cycle(coarsen(b - laplacian(u))));
  for (int sweep = 0; sweep < 2; ++sweep) u += damping * (b - laplacian(u));
  return u;
}

grid solve(const grid& b, int& steps) {
  grid x = grid::Zero(b.rows(), b.cols()), r = b, p = v_cycle(r);
  double rz = (r * p).sum();
  const double enough = tolerance * b.matrix().norm();
  for (steps = 1; steps < most_steps; ++steps) {
    const grid q = laplacian(p);
    const double alpha = rz / (p * q).sum();
    x += alpha * p;
    r -= alpha * q;
    if (r.matrix().norm() < enough) break;
    const grid z = v_cycle(r);
    const double next_rz = (r * z).sum();
    p = z + next_rz / rz * p;
    rz = next_rz;
  }
  return x;
}

}  // namespace plain

namespace ported {

using grid = dyn::tensor<double>;
using dyn::end;
using dyn::slice;

grid laplacian(const grid& u) {
  const auto n = u.size(0) - 1;
  const auto at = [&](int i, int j) { return u.index({slice(1 + i, n + i), slice(1 + j, n + j)}); };
  return pad(4 * at(0, 0) - at(-1, 0) - at(1, 0) - at(0, -1) - at(0, 1), {1, 1, 1, 1});
}

grid coarsen(const grid& fine) {
  const auto n = fine.size(0) - 1;
  const auto at = [&](int i, int j) { return fine.index({slice(2 + i, n + i, 2), slice(2 + j, n + j, 2)}); };
  return pad(at(0, 0) + 0.5 * (at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1)) +
                 0.25 * (at(-1, -1) + at(-1, 1) + at(1, -1) + at(1, 1)),
             {1, 1, 1, 1});
}

grid refine(const grid& coarse) {
  const auto n = coarse.size(0) - 1;
  const slice even(0, end, 2), odd(1, end, 2), before(0, -1, 2), after(2, end, 2), whole;
  grid fine = dyn::zeros<double>({2 * n + 1, 2 * n + 1});
  fine.set({even, even}, coarse);
  fine.set({odd, even}, 0.5 * (coarse[slice(0, n)] + coarse[slice(1, end)]));
  fine.set({whole, odd}, 0.5 * (fine.index({whole, before}) + fine.index({whole, after})));
  return fine;
}

grid v_cycle(const grid& b) {
  if (b.size(0) == 3) return b / 4;
  grid u = damping * b;
  u += damping * (b - laplacian(u));
  u += refine(v_cycle(coarsen(b - laplacian(u))));
  for (int sweep = 0; sweep < 2; ++sweep) u += damping * (b - laplacian(u));
  return u;
}

/// The numbers stay tensors, so only the test for convergence breaks the graph: each step is one graph.
grid solve(const grid& b, int& steps) {
  grid x = zeros_like(b), r = b, p = v_cycle(r);
  auto rz = sum(r * p);
  const auto enough = tolerance * norm(b);
  for (steps = 1; steps < most_steps; ++steps) {
    const grid q = laplacian(p);
    const auto alpha = rz / sum(p * q);
    x += alpha * p;
    r -= alpha * q;
    if (norm(r) < enough) break;
    const grid z = v_cycle(r);
    const auto next_rz = sum(r * z);
    p = z + next_rz / rz * p;
    rz = next_rz;
  }
  return x;
}

}  // namespace ported
}  // namespace

int main() {
  // Five points give the Laplacian of a cubic exactly, so the grid's solution is the equation's.
  constexpr int cells = 512;
  const Eigen::ArrayXd t = Eigen::ArrayXd::LinSpaced(cells + 1, 0, 1);
  const Eigen::ArrayXXd x = t.replicate(1, t.size()), y = x.transpose();
  const Eigen::ArrayXXd exact = (x - x.cube()) * (y - y.square());
  const Eigen::ArrayXXd source = (6 * x * (y - y.square()) + 2 * (x - x.cube())) / (cells * cells);
  const Eigen::ArrayXXd b = (x * (1 - x) * y * (1 - y) > 0).select(source, 0);

  Eigen::ArrayXXd u;
  int steps = 0;
  bool solved = true;
  const auto report = [&](const char* name, double time) {
    const double error = (u - exact).abs().maxCoeff<Eigen::PropagateNaN>();
    std::cout << name << steps << " steps, largest error " << std::setprecision(3) << error << ", " << time
              << " ms\n";
    solved = solved && error < 1e-9;
    u.setZero();
    return time;
  };
  const auto solve = dyn::compile(ported::solve);
  const double eigen = report("plain Eigen  ", milliseconds<5>([&] { u = plain::solve(b, steps); }));
  const double compiled = report("dyn          ", milliseconds<5>([&] { solve.into(u, b, steps); }));
  std::cout << solve.stats().compiles << " compiles, speed-up " << eigen / compiled << "x\n";
  return solved ? 0 : 1;
}
