// The basic pointwise ops, compiled and not, against long double. The op table has all of the ops.
#include "support/expect.hpp"

using namespace expect;

namespace {

using real = long double;

template <class T>
struct row {
  const char* name;
  dyn::any_tensor (*op)(const dyn::tensor<T>& x, const dyn::tensor<T>& y);
  real (*reference)(real x, real y);
};

#define ROW(call, ...)                                                                             \
  row<T> {                                                                                         \
    #call,                                                                                         \
        [](const dyn::tensor<T>& x, [[maybe_unused]] const dyn::tensor<T>& y) -> dyn::any_tensor { \
          return call;                                                                             \
        },                                                                                         \
        [](real x, [[maybe_unused]] real y) -> real { return __VA_ARGS__; }                        \
  }

/// The length is no multiple of a packet. The operands have both signs, zeros in `x`, and equal pairs.
template <class T>
void check_rows(std::initializer_list<row<T>> rows, double tolerance) {
  constexpr int length = 37;
  constexpr int scale = std::integral<T> ? 1 : 8;
  std::vector<T> xs(length);
  std::vector<T> ys(length);
  for (int i = 0; i < length; ++i) {
    xs[i] = static_cast<T>(i - 18) / scale;
    ys[i] = static_cast<T>(i % 5 == 0 ? i - 18 : 2 * (i % 7) - 5) / scale;
  }
  const dyn::tensor<T> x = dyn::from(xs);
  const dyn::tensor<T> y = dyn::from(ys);
  for (const row<T>& each : rows) {
    INFO(std::string(each.name));
    numbers wanted(length);
    for (int i = 0; i < length; ++i) wanted[i] = each.reference(xs[i], ys[i]);
    CHECK(gives(LATER(each.op(x, y)), {length}, wanted, tolerance));
    CHECK(gives(LATER(each.op(x, y)), values_of(each.op(x, y))));  // the same bits either way
  }
}

}  // namespace

TEST_CASE("arithmetic, comparisons and choices are exact") {
  using T = float;
  check_rows<T>({ROW(x + y, x + y),
                 ROW(x - y, x - y),
                 ROW(x * y, x * y),
                 ROW(x / y, static_cast<T>(x) / static_cast<T>(y)),
                 ROW(-x, -x),
                 ROW(3 - x, 3 - x),
                 ROW(add(x, y, 3), x + 3 * y),
                 ROW(sub(x, y, 3), x - 3 * y),
                 ROW(dyn::div(x, y, "floor"), std::floor(x / y)),
                 ROW(dyn::div(x, y, "trunc"), std::trunc(x / y)),
                 ROW(x == y, x == y),
                 ROW(x != y, x != y),
                 ROW(x < y, x < y),
                 ROW(x <= y, x <= y),
                 ROW(x > y, x > y),
                 ROW(x >= y, x >= y),
                 ROW(logical_and(x, y > 0), x != 0 && y > 0),
                 ROW(logical_or(x > 0, y > 0), x > 0 || y > 0),
                 ROW(logical_not(x), x == 0),
                 ROW(where(y > 0, x, 9), y > 0 ? x : 9),
                 ROW(minimum(x, y), std::min(x, y)),
                 ROW(maximum(x, y), std::max(x, y)),
                 ROW(dyn::clamp(x, -1, y), std::min(std::max(x, -1.0L), y)),
                 ROW(dyn::clamp(x, std::nullopt, 1), std::min(x, 1.0L)),
                 ROW(dyn::clamp(x, 1), std::max(x, 1.0L)),
                 ROW(abs(x), std::abs(x)),
                 ROW(floor(x), std::floor(x)),
                 ROW(relu(x), std::max(x, 0.0L))},
                0);
}

TEST_CASE_TEMPLATE("mathematical functions are right to a few ulp", T, float, double) {
  constexpr double ulp = std::numeric_limits<T>::epsilon();
  check_rows<T>({ROW(sqrt(x), std::sqrt(x)), ROW(rsqrt(x), 1 / std::sqrt(x)), ROW(exp(x), std::exp(x)),
                 ROW(log(x), std::log(x)), ROW(sin(x), std::sin(x)), ROW(cos(x), std::cos(x)),
                 ROW(tanh(x), std::tanh(x)), ROW(erf(x), std::erf(x)), ROW(pow(x, y), std::pow(x, y)),
                 ROW(pow(2, x), std::exp2(x)), ROW(pow(x, 2), x * x), ROW(pow(x, 3), x * x * x),
                 ROW(pow(x, -1), 1 / x), ROW(pow(x, 0.5), std::sqrt(x)),
                 ROW(pow(x, 1.75), std::pow(x, 1.75L)), ROW(sigmoid(x), 1 / (1 + std::exp(-x)))},
                4 * ulp);
  constexpr real root_of_2_over_pi = 0.797884560802865355879892119868763737L;
  check_rows<T>(
      {ROW(gelu(x), x * std::erfc(-x / std::sqrt(2.0L)) / 2),
       ROW(gelu(x, "tanh"), x / (1 + std::exp(-2 * root_of_2_over_pi * (x + 0.044715L * x * x * x))))},
      64 * ulp);
}

TEST_CASE_TEMPLATE("integer ops are exact", T, std::int32_t, std::int64_t) {
  check_rows<T>({ROW(x * y - x, x * y - x), ROW(dyn::div(x, y, "floor"), std::floor(x / y)),
                 ROW(dyn::div(x, y, "trunc"), std::trunc(x / y)),
                 ROW(pow(x, minimum(abs(y), 5)), std::round(std::pow(x, std::min(std::abs(y), 5.0L)))),
                 ROW(pow(x, 5), x * x * x * x * x), ROW(maximum(abs(x), y), std::max(std::abs(x), y)),
                 ROW(x <= y, x <= y)},
                0);
}

TEST_CASE("operands broadcast from the right") {
  const floats column{{10}, {20}};
  const floats line{1, 2, 3};
  CHECK(gives(LATER(column + line), {2, 3}, {11, 12, 13, 21, 22, 23}));
  CHECK(gives(LATER(line[2] + column), {2, 1}, {13, 23}));
  CHECK(gives(LATER(line[0] + line[1]), {}, {3}));
  CHECK(gives(LATER(counting({2, 1, 1}) + column), {2, 2, 1}, {10, 20, 11, 21}));
  CHECK(gives(LATER(counting({0, 1}) + line), {0, 3}, {}));
}
