// `into` writes results to the caller's arrays, which may be the arguments too.
#include <numeric>

#include "support/expect.hpp"

using namespace expect;
using vector = std::vector<float>;

namespace {

using unary = std::function<floats(const floats&)>;

auto compile(const unary& fn) { return dyn::compile(fn); }
floats twice(const floats& x) { return x * 2; }

}  // namespace

TEST_CASE("into fills vectors, spans and arrays") {
  const auto f = compile(twice);
  vector out;
  f.into(out, counting({2, 2}));
  CHECK(out == vector{0, 2, 4, 6});
  f.into(std::span(out).subspan(1, 2), vector{10, 20});
  CHECK(out == vector{0, 20, 40, 6});
  std::array<float, 1> one{};
  compile([](const floats& x) { return sum(x); }).into(one, out);
  CHECK(one[0] == 66);
}

TEST_CASE("into writes a result of one element to a number") {
  const auto f = dyn::compile([](const floats& x) { return std::tuple(twice(x), sum(x)); });
  vector out;
  float total = 0;
  f.into(std::tie(out, total), vector{1, 2});
  CHECK(out == vector{2, 4});
  CHECK(total == 3);
  compile(twice).into(total, vector{5});
  CHECK(total == 10);
  CHECK(throws<dyn::shape_error>([&] { compile(twice).into(total, out); }, {"[2]", "one number"}));
  CHECK(total == 10);
}

TEST_CASE("into fills Eigen arrays of either order, and only the block that it is given") {
  const auto f = compile(twice);
  const floats x = counting({2, 3});
  Eigen::MatrixXf by_column;
  Eigen::Array<float, 2, 3, Eigen::RowMajor> by_row;
  f.into(by_column, x);
  f.into(by_row, by_column);
  CHECK(holds(dyn::from(by_column), {2, 3}, {0, 2, 4, 6, 8, 10}));
  CHECK(holds(dyn::from(by_row), {2, 3}, {0, 4, 8, 12, 16, 20}));
  f.into(by_column.block(0, 1, 2, 2), floats{{-1, -2}, {-3, -4}});
  CHECK(holds(dyn::from(by_column), {2, 3}, {0, -2, -4, 6, -6, -8}));
  f.into(by_column.row(0), x[1]);
  CHECK(holds(dyn::from(by_column), {2, 3}, {6, 8, 10, 6, -6, -8}));
}

TEST_CASE("the target may overlap the argument in any way") {
  constexpr std::size_t n = 10000;  // many tiles, so that an early write could spoil a later read
  const std::pair<unary, float (*)(float)> cases[] = {
      {twice, [](float i) { return 2 * i; }},
      {[](const floats& x) { return x; }, [](float i) { return i; }},
      {[](const floats& x) { return flip(x, 0); }, [](float i) { return n - 1 - i; }},
      {[](const floats& x) { return flip(x, 0) * 2 + x; }, [](float i) { return 2 * (n - 1) - i; }},
      {[](const floats& x) { return x + x[1]; }, [](float i) { return i + 1; }},
      {[](const floats& x) { return x + amax(x); }, [](float i) { return i + n - 1; }}};
  for (const auto& each : cases) {
    const auto f = compile(each.first);
    vector wanted(n);
    for (std::size_t i = 0; i < n; ++i) wanted[i] = each.second(static_cast<float>(i));
    // The first target does not overlap the argument, so the plan is made for separate arrays.
    for (const std::size_t start : {n + 1, std::size_t{1}, std::size_t{0}, std::size_t{2}, n / 2}) {
      INFO("case ", &each - cases, ", target at ", start);
      vector memory(2 * n + 1);
      const std::span<float> in = std::span(memory).subspan(1, n);
      const std::span<float> out = std::span(memory).subspan(start, n);
      std::iota(in.begin(), in.end(), 0.0F);
      f.into(out, in);
      CHECK(std::equal(out.begin(), out.end(), wanted.begin()));
    }
  }
}

TEST_CASE("a matrix is transposed onto itself") {
  Eigen::MatrixXf m = dyn::to_eigen(counting({70, 70}));
  compile([](const floats& x) { return transpose(x, 0, 1) * 2; }).into(m, m);
  int wrong = 0;
  for (int i = 0; i < 70 * 70; ++i) wrong += m(i % 70, i / 70) == static_cast<float>(2 * i) ? 0 : 1;
  CHECK(wrong == 0);
}

TEST_CASE("the target may be memory that a captured tensor borrows") {
  vector values(5000);
  std::iota(values.begin(), values.end(), 0.0F);
  const floats borrowed = dyn::borrow(values);
  compile([&](const floats& x) { return flip(borrowed, 0) * x; }).into(values, floats{2});
  CHECK(values.front() == 9998);
  CHECK(values.back() == 0);
}

TEST_CASE("std::tie takes several results, each computed from the old values") {
  const auto step = dyn::compile([](const floats& p, const floats& m, const floats& grad) {
    const floats next = m * 2 + grad;
    return std::tuple(p + m + next, next);
  });
  vector p{1, 2};
  vector m{10, 20};
  const vector grad{1, 1};
  step.into(std::tie(p, m), p, m, grad);
  CHECK(p == vector{32, 63});
  CHECK(m == vector{21, 41});

  dyn::compile([](const floats& a, const floats& b) { return std::pair(b, a); }).into(std::tie(p, m), p, m);
  CHECK(p == vector{21, 41});
  CHECK(m == vector{32, 63});

  const auto both = dyn::compile([](const floats& a) {
    const floats y = a * 2;
    return std::pair(y, y);
  });
  both.into(std::tie(p, m), p);
  CHECK(p == vector{42, 82});
  CHECK(m == vector{42, 82});
}

TEST_CASE("what the body keeps is not changed through the target") {
  floats argument;
  floats result;
  const auto f = compile([&](const floats& x) {
    argument = x;
    return result = x * 2;
  });
  vector values{1, 2};
  f.into(values, values);
  CHECK(values == vector{2, 4});
  values[0] = 0;
  CHECK(holds(argument, {1, 2}));
  CHECK(holds(result, {2, 4}));
}

TEST_CASE("into works across a break and inside another compiled function") {
  const auto f = compile([](const floats& x) {
    floats y = x * 2;
    dyn::graph_break();
    return y;
  });
  vector out;
  const auto outer = compile([&](const floats& x) {
    f.into(out, floats(x + x));
    return x * out.at(1);
  });
  CHECK(holds(outer(floats{1, 2}), {8, 16}));
  f.into(out, out);
  CHECK(out == vector{8, 16});
}

TEST_CASE("a target of another shape is refused and left alone") {
  const auto f = compile(twice);
  vector out{7, 7, 7};
  CHECK(throws<dyn::shape_error>([&] { f.into(out, floats{1, 2}); }, {"into", "[2]", "[3]"}));
  CHECK(out == vector{7, 7, 7});
  Eigen::MatrixXf matrix(3, 2);
  CHECK(throws<dyn::shape_error>([&] { f.into(matrix, counting({2, 3})); }, {"into", "[2, 3]", "[3, 2]"}));
  f.into(out, floats{1, 2, 3});
  CHECK(out == vector{2, 4, 6});
}
