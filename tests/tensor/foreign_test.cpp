// Other libraries' arrays: copied, borrowed, lent to a compiled function, and made from tensors.
#include "support/expect.hpp"

using namespace expect;

namespace {

/// Interleaved red and green, of which the traits show only red.
struct red_plane {
  std::vector<float> pixels;
  std::int64_t rows, columns;
};

const auto doubled = dyn::compile([](const floats& x) -> floats { return x + x; });

}  // namespace

template <>
struct dyn::tensor_traits<red_plane> {
  static const float* data(const red_plane& p) { return p.pixels.data(); }
  static float* data(red_plane& p) { return p.pixels.data(); }
  static dyn::shape shape(const red_plane& p) { return {p.rows, p.columns}; }
  static dyn::shape strides(const red_plane& p) { return {2 * p.columns, 2}; }
};

TEST_CASE("from copies, and borrow reads in place") {
  std::vector<float> values{1, 2, 3, 4, 5, 6};
  const floats copy = dyn::from(values, {2, -1});
  const floats view = dyn::borrow(values);
  values[0] = 9;
  CHECK(holds(copy, {2, 3}, {1, 2, 3, 4, 5, 6}));
  CHECK(holds(view, {9, 2, 3, 4, 5, 6}));
  CHECK(holds(dyn::from(std::vector<bool>{true, false}), {1, 0}));
  CHECK(throws<dyn::shape_error>(LATER(dyn::from(values, {4})), {"[6]", "[4]"}));
}

TEST_CASE("a borrowed array is never written") {
  std::vector<float> values{1, 2};
  floats t = dyn::borrow(values);
  t += t;
  floats u = dyn::borrow(std::span(values));
  u.set({0}, 7);
  CHECK(holds(-dyn::borrow(values), {-1, -2}));
  CHECK(holds(t, {2, 4}));
  CHECK(holds(u, {7, 2}));
  CHECK(values == std::vector<float>{1, 2});
}

TEST_CASE("Eigen's matrices, maps and blocks are arguments in either order, without a copy") {
  const Eigen::MatrixXf by_column{{1, 2, 3}, {4, 5, 6}};
  const Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> by_row{{1, 2, 3}, {4, 5, 6}};
  CHECK(holds(doubled(by_column), {2, 3}, {2, 4, 6, 8, 10, 12}));
  CHECK(holds(doubled(by_row), {2, 3}, {2, 4, 6, 8, 10, 12}));
  CHECK(holds(doubled(by_column.transpose()), {3, 2}, {2, 8, 4, 10, 6, 12}));
  CHECK(holds(doubled(by_row.block(0, 1, 2, 2)), {2, 2}, {4, 6, 10, 12}));
  CHECK(holds(doubled(by_column.row(1)), {8, 10, 12}));
  CHECK(holds(doubled(by_row.col(2)), {6, 12}));
  CHECK(holds(doubled(Eigen::Map<const Eigen::VectorXf, 0, Eigen::InnerStride<2>>(by_row.data(), 3)),
              {2, 6, 10}));
  CHECK(holds(doubled(Eigen::MatrixXf(0, 3)), {0, 3}, {}));
  CHECK(holds(dyn::from(by_column), {2, 3}, {1, 2, 3, 4, 5, 6}));
  CHECK(holds(dyn::borrow(by_column.col(1)), {2, 5}));
  CHECK(doubled.stats().bytes_copied == 0);
}

TEST_CASE("a lazy Eigen expression is evaluated on entry") {
  const Eigen::ArrayXXf a{{1, 2}, {3, 4}};
  CHECK(holds(doubled(a * a), {2, 2}, {2, 8, 18, 32}));
}

TEST_CASE("standard containers are arguments") {
  const std::array<float, 3> values{1, 2, 3};
  CHECK(holds(doubled(values), {2, 4, 6}));
  CHECK(holds(doubled(std::span<const float>(values).subspan(1)), {4, 6}));
  CHECK(holds(doubled(std::vector<float>{5}), {1}, {10}));
  CHECK(holds(doubled(std::vector<float>{}), {0}, {}));
}

TEST_CASE("a type with tensor_traits is an argument and a target") {
  red_plane plane{{1, -1, 2, -1, 3, -1, 4, -1}, 2, 2};
  CHECK(holds(dyn::from(plane), {2, 2}, {1, 2, 3, 4}));
  CHECK(holds(doubled(plane), {2, 2}, {2, 4, 6, 8}));
  doubled.into(plane, plane);
  CHECK(plane.pixels == std::vector<float>{2, -1, 4, -1, 6, -1, 8, -1});
  plane.rows = -2;
  CHECK(throws<dyn::shape_error>(LATER(doubled(plane)), {"tensor_traits", "[-2, 2]"}));
}

TEST_CASE("the proxy of an array is a plain tensor, or one of the sizes that the array's type fixes") {
  const auto is = []<class Proxy>(std::type_identity<Proxy>) {
    return dyn::compile([](auto x) { return std::same_as<decltype(x), Proxy>; });
  };
  CHECK(is(std::type_identity<floats>{})(Eigen::ArrayXf(0)));
  CHECK(is(std::type_identity<dyn::fixed_tensor<float, 2, 2>>{})(Eigen::Array22f{{1, 2}, {3, 4}}));
  CHECK(is(std::type_identity<dyn::fixed_tensor<double, 2>>{})(std::array{1.0, 2.0}));
}

TEST_CASE("a proxy of fixed sizes cannot be assigned another shape") {
  const auto f = dyn::compile([](auto x, const floats& y) -> floats { return x = y; });
  const std::array<float, 2> pair{1, 2};
  CHECK(throws<dyn::shape_error>(LATER(f(pair, floats{1, 2, 3})), {"[2]", "[3]"}));
  CHECK(holds(f(pair, floats{3, 4}), {3, 4}));
  CHECK(pair[0] == 1);
}

TEST_CASE("to_eigen maps a tensor of any layout") {
  const floats t = counting({2, 3});
  const auto matrix = dyn::to_eigen(t);
  CHECK(matrix.rows() == 2);
  CHECK(matrix.cols() == 3);
  CHECK(matrix(1, 0) == 3);
  const auto turned = dyn::to_eigen(dyn::transpose(t, 0, 1));
  CHECK(turned(2, 0) == 2);
  CHECK(turned.data() == matrix.data());
  CHECK(dyn::to_eigen(dyn::flip(t, 1))(1, 0) == 5);
  CHECK(dyn::to_eigen(dyn::expand(t[1], {4, 3}))(3, 1) == 4);
  CHECK(dyn::to_eigen(t[1]).cols() == 1);
  CHECK(dyn::to_eigen(t[1])(2, 0) == 5);
  CHECK(dyn::to_eigen(t[1][1])(0, 0) == 4);
  CHECK(dyn::to_eigen(floats{}).size() == 0);
  CHECK(throws<dyn::shape_error>([] { dyn::to_eigen(counting({1, 2, 3})); }, {"to_eigen", "[1, 2, 3]"}));
}

TEST_CASE("to_eigen keeps the elements as they were") {
  floats t{1, 2};
  const auto matrix = dyn::to_eigen(t);
  t += t;
  t = {};
  CHECK(matrix(1, 0) == 2);

  std::vector<float> values{3, 4};
  const auto kept = dyn::compile([](const floats& x) { return dyn::to_eigen(x); })(values);
  values[1] = 0;
  CHECK(kept(1, 0) == 4);
}
