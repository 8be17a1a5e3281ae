// Each family of kernels on each element type, with numbers that all of the types hold exactly.
#include "support/expect.hpp"

using namespace expect;

TEST_CASE_TEMPLATE("numeric types share the ops", T, std::uint8_t, std::int32_t, std::int64_t, dyn::half,
                   dyn::bfloat16, double) {
  // With nine copies of the columns, a row has whole packets and a remainder.
  const auto repeated = [](std::initializer_list<long double> values) {
    numbers all;
    for (int copy = 0; copy < 9; ++copy) all.insert(all.end(), values);
    return all;
  };
  const dyn::tensor<T> m{{1, 7, 3}, {4, 2, 9}};
  const dyn::tensor<T> x = dyn::cat(std::vector(9, m), 1);
  CHECK(gives(LATER(where(x[0] > x[1], x[0] - x[1], x[1] * 2)), repeated({8, 5, 18})));
  CHECK(gives(LATER(dyn::clamp(dyn::div(x[1], 2, "floor"), std::nullopt, 3)), repeated({2, 1, 3})));
  CHECK(gives(LATER(sqrt(x[1] * x[1])), repeated({4, 2, 9})));
  CHECK(gives(LATER(sum(x, 0)), repeated({5, 9, 12})));
  CHECK(gives(LATER(sum(x, 1)), {99, 135}));
  CHECK(gives(LATER(amax(x, 0)), repeated({4, 7, 9})));
  CHECK(gives(LATER(amin(x, 1)), {1, 2}));
  CHECK(gives(LATER(dyn::all(x - 1, 1)), {0, 1}));
}

TEST_CASE_TEMPLATE("floating types share the normalising ops", T, dyn::half, dyn::bfloat16, double) {
  const dyn::tensor<T> x{{1, 5}, {7, 3}};
  CHECK(gives(LATER(mean(x, 1)), {3, 5}));
  CHECK(gives(LATER(var(x, 0)), {18, 2}));
  CHECK(gives(LATER(softmax(x * 0, 1)), {2, 2}, {0.5, 0.5, 0.5, 0.5}));
  CHECK(gives(LATER(layer_norm(x, {2}, x[0], x[1], 0)), {2, 2}, {6, 8, 8, -2}));
}

TEST_CASE_TEMPLATE("matmul takes other types than float", T, std::int32_t, dyn::half, double) {
  const dyn::tensor<T> m{{1, 2}, {3, -4}};
  CHECK(gives(LATER(matmul(m, m)), {2, 2}, {7, -6, -9, 22}));
}

TEST_CASE("bools are ordered, false first") {
  const bools a{false, false, true, true};
  const bools b{false, true, false, true};
  CHECK(gives(LATER(a < b), {0, 1, 0, 0}));
  CHECK(gives(LATER(a == b), {1, 0, 0, 1}));
  CHECK(gives(LATER(maximum(a, b)), {0, 1, 1, 1}));
  CHECK(gives(LATER(where(a, b, true)), {1, 1, 0, 1}));
  CHECK(gives(LATER(amax(reshape(a, {2, 2}), 1)), {0, 1}));
  CHECK(gives(LATER(amin(reshape(a, {2, 2}), 0)), {0, 0}));
}
