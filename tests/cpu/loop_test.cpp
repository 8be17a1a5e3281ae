// Loops of many tiles against plain C++: repeated calls, ragged edges, sums of products and transposing
// copies.
#include <doctest/doctest.h>

#include <dyn/dyn.hpp>

#include "support/expect.hpp"

namespace {

using namespace expect;

/// Small whole numbers, so that every sum of them is exact in any order.
double element(std::int64_t i, std::int64_t j, std::int64_t seed) {
  return static_cast<double>((i * 7 + j * 13 + i * j + seed) % 11 - 5);
}

template <class Element>
numbers table(std::int64_t rows, std::int64_t columns, Element at) {
  numbers all;
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t j = 0; j < columns; ++j) all.push_back(at(i, j));
  }
  return all;
}

template <class T = float>
dyn::tensor<T> matrix(std::int64_t rows, std::int64_t columns, std::int64_t seed) {
  std::vector<T> all;
  for (const auto value : table(rows, columns, [&](auto i, auto j) { return element(i, j, seed); }))
    all.push_back(static_cast<T>(static_cast<float>(value)));
  return dyn::from(all, {rows, columns});
}

constexpr std::pair<std::int64_t, std::int64_t> awkward_sizes[] = {
    {1, 5000}, {5000, 1}, {3, 4099},  {4099, 3},  {1500, 5},
    {700, 17}, {67, 130}, {37, 1024}, {19, 2051}, {3, 9216}};

TEST_CASE("sums of products along either axis are exact, with each factor broadcast or not") {
  const auto sums = dyn::compile([](const floats& x, const floats& y) {
    return std::array<floats, 3>{dyn::sum(x * y, 1), dyn::sum((x + 1) * y, 0), dyn::sum((x + 2) * (y + 2))};
  });
  for (const auto& sizes : awkward_sizes) {
    const std::int64_t rows = sizes.first, columns = sizes.second;
    for (const int repeated : {0, 1, 2}) {
      CAPTURE(rows);
      CAPTURE(columns);
      CAPTURE(repeated);
      numbers along(static_cast<std::size_t>(rows)), down(static_cast<std::size_t>(columns)), all(1);
      for (std::int64_t i = 0; i < rows; ++i) {
        for (std::int64_t j = 0; j < columns; ++j) {
          const double x = element(i, j, 0), y = element(repeated == 1 ? 0 : i, repeated == 2 ? 0 : j, 3);
          along[static_cast<std::size_t>(i)] += x * y;
          down[static_cast<std::size_t>(j)] += (x + 1) * y;
          all[0] += (x + 2) * (y + 2);
        }
      }
      const auto found =
          sums(matrix(rows, columns, 0), matrix(repeated == 1 ? 1 : rows, repeated == 2 ? 1 : columns, 3));
      CHECK(holds(found[0], along));
      CHECK(holds(found[1], down));
      CHECK(holds(found[2], {}, all));
    }
  }
}

TEST_CASE("a sum of products is one step, unless the product is a statement of its own") {
  const auto steps = [](auto fn) {
    return dyn::explain(fn, matrix(48, 80, 0), matrix(48, 80, 1)).plans[0][0].steps;
  };
  CHECK(steps([](auto x, auto y) { return dyn::sum(x * y, 1); }) == 1);
  CHECK(steps([](auto x, auto y) { return dyn::mean((x - y) * y, 0); }) == 2);
  CHECK(steps([](auto x, auto y) { return dyn::sum((x - y) * (x + y) * (y * y + 1), 1); }) == 3);
  CHECK(steps([](auto x, auto y) {
          const floats product = (x - y) * (x + y) * y;
          return dyn::sum(product, 1);
        }) == 2);
}

TEST_CASE("two cheap ops are one step even when they are only bound to a reference") {
  const auto twice = [](const floats& t) -> floats { return t + t; };
  const auto report =
      dyn::explain([&](auto x, auto y) { return twice(x + 0.5 * y); }, matrix(4, 80, 0), matrix(4, 80, 1));
  CHECK(report.plans[0][0].steps == 2);
}

TEST_CASE("values of a row or a column are right in every tile that reuses them") {
  const auto mixed = dyn::compile([](const floats& x, const floats& row, const floats& column, int steps) {
    const floats across = row * row, down = column * 3;
    floats y = x;
    for (int k = 0; k < steps; ++k) y = down - y + across;
    return y;
  });
  for (const auto& sizes : awkward_sizes) {
    const std::int64_t rows = sizes.first, columns = sizes.second;
    for (const int steps : {1, 151}) {  // 151 needs more calls per tile than the loop caches
      CAPTURE(rows);
      CAPTURE(columns);
      CAPTURE(steps);
      CHECK(holds(mixed(matrix(rows, columns, 0), matrix(1, columns, 1), matrix(rows, 1, 2), steps),
                  {rows, columns}, table(rows, columns, [](auto i, auto j) {
                    return element(i, 0, 2) * 3 - element(i, j, 0) + element(0, j, 1) * element(0, j, 1);
                  })));
    }
  }
}

TEST_CASE("a loop too large for the cache is right where it prefetches, up to its last element") {
  constexpr std::int64_t rows = 400003, columns = 3;
  const auto step = dyn::compile([](const floats& x, const floats& y) {
    const floats mixed = x * y + 1;
    return std::pair<floats, floats>(mixed - dyn::sum(x * x, 1, true), mixed);
  });
  const auto [centred, mixed] = step(matrix(rows, columns, 0), matrix(rows, columns, 1));
  const auto product = [](auto i, auto j, int seed) { return element(i, j, 0) * element(i, j, seed); };
  CHECK(holds(mixed, {rows, columns},
              table(rows, columns, [&](auto i, auto j) { return product(i, j, 1) + 1; })));
  CHECK(holds(centred, {rows, columns}, table(rows, columns, [&](auto i, auto j) {
                return product(i, j, 1) + 1 - product(i, 0, 0) - product(i, 1, 0) - product(i, 2, 0);
              })));
}

TEST_CASE_TEMPLATE("every second or third element, a slice and a repeated column are read whole", T,
                   std::uint8_t, dyn::half, float, double) {
  const auto lifted = [](std::int64_t rows, std::int64_t columns) {
    return dyn::cast<T>(matrix(rows, columns, 0) + 5);
  };
  for (const std::int64_t columns : {2, 3, 5, 8, 9, 16, 17, 24, 33, 65, 200}) {
    CAPTURE(columns);
    for (const std::int64_t step : {1, 2, 3}) {
      const auto last_of_each =
          lifted(9, columns * step + 1).index({dyn::slice(), dyn::slice(step, dyn::end, step)});
      CHECK(holds(dyn::cat({last_of_each, last_of_each}, 0), {18, columns},
                  table(18, columns, [&](auto i, auto j) { return element(i % 9, (j + 1) * step, 0) + 5; })));
    }
    const auto repeated = dyn::expand(lifted(9, 1), {9, columns});
    CHECK(holds(dyn::cat({repeated, repeated}, 0), {18, columns},
                table(18, columns, [](auto i, auto) { return element(i % 9, 0, 0) + 5; })));
  }
}

TEST_CASE_TEMPLATE("a transposed operand is read whole, whatever its sides", T, dyn::bfloat16, float,
                   double) {
  for (const std::int64_t rows : {2, 3, 4, 5, 7, 8, 9, 33, 301}) {
    for (const std::int64_t columns : {2, 3, 4, 5, 8, 11, 47, 301}) {
      CAPTURE(rows);
      CAPTURE(columns);
      CHECK(holds(matrix<T>(rows, columns, 0) + dyn::transpose(matrix<T>(columns, rows, 1), 0, 1),
                  {rows, columns},
                  table(rows, columns, [](auto i, auto j) { return element(i, j, 0) + element(j, i, 1); })));
    }
  }
}

}  // namespace
