// Eigen's documented macros, and those of <windows.h> and <getopt.h>, change no result.
#define EIGEN_DEFAULT_TO_ROW_MAJOR
#define EIGEN_DEFAULT_DENSE_INDEX_TYPE int
#define EIGEN_INITIALIZE_MATRICES_BY_NAN
#define EIGEN_NO_AUTOMATIC_RESIZING
#define EIGEN_FAST_MATH 0
#define EIGEN_MAX_STATIC_ALIGN_BYTES 0
#define EIGEN_STACK_ALLOCATION_LIMIT 0
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_MPL2_ONLY
#define near
#define far
#define small char
#include <getopt.h>

#include <doctest/doctest.h>

#include <dyn/dyn.hpp>
#include <dyn/npy.hpp>

#include "support/expect.hpp"

namespace {

using namespace expect;

TEST_CASE("the macros of windows.h are still defined afterwards") { CHECK(sizeof(small far) == 1); }

TEST_CASE("under Eigen's macros, matrices cross in both directions") {
  const auto view = dyn::to_eigen(floats{{1, 2, 3}, {4, 5, 6}});
  CHECK((view(0, 1) == 2 && view(1, 0) == 4));
  CHECK(dyn::to_eigen(floats{1, 2, 3})(2, 0) == 3);

  const Eigen::MatrixXf m = view;
  CHECK(holds(dyn::from(m), {2, 3}, {1, 2, 3, 4, 5, 6}));
  CHECK(holds(dyn::from(m + m), {2, 3}, {2, 4, 6, 8, 10, 12}));
  CHECK(holds(dyn::borrow(m.col(1)), {2, 5}));
  Eigen::MatrixXf out;
  dyn::compile([](auto x) { return transpose(x, 0, 1); }).into(out, m);
  CHECK(out == m.transpose());
  CHECK(throws<dyn::shape_error>(
      [] { dyn::to_eigen(dyn::borrow(std::span(static_cast<float*>(nullptr), std::size_t{1} << 32))); },
      {"Eigen::Index"}));
}

TEST_CASE("under Eigen's macros, each decomposition gives its matrix back") {
  const doubles square{{4, 1, 2}, {0.5, 3, 1}, {2, -1, 5}};
  const auto is = [](const doubles& got, const doubles& wanted) {
    return got.shape() == wanted.shape() && amax(abs(got - wanted)).item() < 1e-9;
  };
  for (const doubles& a :
       {square, square[dyn::slice(0, 2)], square.index({dyn::slice(), dyn::slice(0, 2)})}) {
    const auto [u, s, vh] = dyn::linalg::svd(a, false);
    CHECK(is(matmul(u * s, vh), a));
    const auto [q, r] = dyn::linalg::qr(a);
    CHECK(is(matmul(q, r), a));
  }
  CHECK(is(matmul(dyn::linalg::inv(square), square), doubles{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}));
  CHECK(is(dyn::linalg::cholesky(doubles{{4, 2}, {2, 10}}), doubles{{2, 0}, {1, 3}}));
  const doubles symmetric = square + transpose(square, 0, 1);
  const auto [values, vectors] = dyn::linalg::eigh(symmetric);
  CHECK(is(matmul(vectors * values, transpose(vectors, 0, 1)), symmetric));
}

}  // namespace
