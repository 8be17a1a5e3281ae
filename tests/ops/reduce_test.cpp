// Reductions, the normalising ops and matmul, compiled and not, against hand calculations and plain loops.
#include "support/expect.hpp"

using namespace expect;

TEST_CASE("reductions take no axis, one or several") {
  const floats x{{1, 5, 3}, {4, 2, 9}};
  CHECK(gives(LATER(sum(x)), {}, {24}));
  CHECK(gives(LATER(sum(x, 0)), {5, 7, 12}));
  CHECK(gives(LATER(sum(x, -1, true)), {2, 1}, {9, 15}));
  CHECK(gives(LATER(sum(x, {0, 1}, true)), {1, 1}, {24}));
  CHECK(gives(LATER(sum(x[0][1], 0)), {}, {5}));
  CHECK(gives(LATER(mean(x, 1)), {3, 5}));
  CHECK(gives(LATER(amax(x, 0)), {4, 5, 9}));
  CHECK(gives(LATER(amin(x, 1)), {1, 2}));
  CHECK(gives(LATER(dyn::all(x > 1, 1)), {0, 1}));
  CHECK(gives(LATER(dyn::any(x > 4, 0)), {0, 1, 1}));
  static_assert(!std::convertible_to<bool, dyn::dims>, "a flag must not pass for an axis");
}

TEST_CASE("sums along each choice of axes match a plain loop") {
  constexpr std::int64_t sizes[] = {5, 19, 35};
  const floats x = counting(sizes);
  for (int chosen = 1; chosen < 8; ++chosen) {
    CAPTURE(chosen);
    std::vector<int> axes;
    std::int64_t kept[3];
    for (int d = 0; d < 3; ++d) {
      kept[d] = (chosen >> d & 1) != 0 ? 1 : sizes[d];
      if (kept[d] == 1) axes.push_back(d);
    }
    numbers wanted(kept[0] * kept[1] * kept[2]);
    for (int i = 0; i < x.numel(); ++i)
      wanted[(i / 35 / 19 % kept[0] * kept[1] + i / 35 % kept[1]) * kept[2] + i % kept[2]] += i;
    CHECK(gives(LATER(sum(x, axes, true)), kept, wanted));
  }
}

TEST_CASE("reducing nothing gives the identity") {
  const floats empty = counting({0, 2});
  CHECK(gives(LATER(sum(empty, 0)), {0, 0}));
  CHECK(gives(LATER(mean(empty)), {}, {not_a_number}));
  CHECK(gives(LATER(dyn::all(empty)), {}, {1}));
  CHECK(gives(LATER(dyn::any(empty)), {}, {0}));
  CHECK(gives(LATER(amax(empty, 1)), {0}, {}));
  CHECK(gives(LATER(softmax(empty, 0)), {0, 2}, {}));
  CHECK(refuses<dyn::shape_error>(LATER(amax(empty, 0)), {"amax", "axis 0", "[0, 2]"}));
}

TEST_CASE("sums of narrow types are kept wide") {
  CHECK(gives(LATER(sum(expand(bools{true}, {300}))), {}, {300}));
  CHECK(gives(LATER(sum(ints{2000000000, 2000000000})), {}, {4e9}));
  CHECK(gives(LATER(sum(expand(dyn::tensor<dyn::half>{1}, {5000}))), {}, {5000}));
  CHECK(gives(LATER(sum(doubles{1, 0x1p-50})), {}, {1 + 0x1p-50}));
}

TEST_CASE("var divides by the count less the correction") {
  const floats x{{1, 2, 6}, {3, 2, 10}};
  CHECK(gives(LATER(var(x, 1)), {2}, {7, 19}, 1e-6));
  CHECK(gives(LATER(var(x, 0, 0, true)), {1, 3}, {1, 0, 4}, 1e-6));
  CHECK(gives(LATER(var(x)), {}, {11.6}, 1e-6));
  CHECK(gives(LATER(var(floats{3})), {}, {not_a_number}));
}

TEST_CASE("equal elements have no spread, and that has no gradient, though their mean rounds") {
  const auto slope = dyn::grad([](const floats& x) { return std_dev(x); });
  for (const int count : {3, 7, 100, 4099}) {
    for (const float value : {0.1F, -46.6484F, 1e7F / 3}) {
      const floats x = dyn::full<float>({count}, value) * 1;
      CHECK(gives(LATER(std_dev(x)), {}, {0}));
      CHECK(gives(LATER(amax(abs(slope(x)))), {}, {0}));
    }
  }
  CHECK(gives(LATER(var(floats{3e37F, -1e37F, 7e36F})), {}, {std::numeric_limits<double>::infinity()}));
}

TEST_CASE("softmax normalises one axis, however large the inputs") {
  const floats x{{1000, 1001}, {1002, 1001}};
  const long double low = 1 / (1 + std::exp(1.0L));
  const long double lower = 1 / (1 + std::exp(2.0L));
  CHECK(gives(LATER(softmax(x, -1)), {2, 2}, {low, 1 - low, 1 - low, low}, 1e-6));
  CHECK(gives(LATER(softmax(x, 0)), {2, 2}, {lower, 0.5, 1 - lower, 0.5}, 1e-6));
  CHECK(gives(LATER(softmax(x[0][0], 0)), {}, {1}));
}

TEST_CASE("layer_norm takes a weight, a bias, both or neither") {
  const floats x{{1, 7}, {10, 2}};  // the rows' variances are 9 and 16
  const floats weight{2, 3};
  const floats bias{10, 20};
  CHECK(gives(LATER(layer_norm(x, {2})), {2, 2}, {-1, 1, 1, -1}, 1e-5));
  CHECK(gives(LATER(layer_norm(x, {2}, weight)), {2, 2}, {-2, 3, 2, -3}, 1e-5));
  CHECK(gives(LATER(layer_norm(x, {2}, std::nullopt, bias)), {2, 2}, {9, 21, 11, 19}, 1e-5));
  CHECK(gives(LATER(layer_norm(x, {2}, weight, bias)), {2, 2}, {8, 23, 12, 17}, 1e-5));
  CHECK(gives(LATER(layer_norm(x, {2, 2}, {}, {}, 2.5)), {2, 2}, {-1, 0.5, 1.25, -0.75}, 1e-6));
}

TEST_CASE("matmul follows PyTorch for vectors and batches") {
  const floats m{{1, 2}, {3, 4}};
  const floats v{5, 6};
  CHECK(gives(LATER(matmul(m, m)), {2, 2}, {7, 10, 15, 22}));
  CHECK(gives(LATER(matmul(transpose(m, 0, 1), flip(m, 0))), {2, 2}, {6, 10, 10, 16}));
  CHECK(gives(LATER(matmul(m, v)), {17, 39}));
  CHECK(gives(LATER(matmul(v, m)), {23, 34}));
  CHECK(gives(LATER(matmul(v, v)), {}, {61}));
  CHECK(gives(LATER(matmul(counting({2, 1, 2}), m)), {2, 1, 2}, {3, 4, 11, 16}));
  CHECK(gives(LATER(matmul(v, counting({2, 2, 1}))), {2, 1}, {6, 28}));
  CHECK(gives(LATER(matmul(counting({2, 0}), counting({0, 1}))), {2, 1}, {0, 0}));
}

TEST_CASE("matmul refuses shapes that do not fit") {
  const floats x = counting({2, 3});
  CHECK(refuses<dyn::shape_error>(LATER(matmul(x, counting({4, 5}))), {"matmul", "[2, 3]", "[4, 5]"}));
  CHECK(refuses<dyn::shape_error>(LATER(matmul(x, x[0][0])), {"matmul", "[]"}));
  CHECK(refuses<dyn::shape_error>(LATER(matmul(counting({2, 1, 1}), counting({3, 1, 1}))), {"broadcast"}));
}

TEST_CASE("a thread team smaller than asked for still does all the work") {
  const dyn::num_threads four(4);
  const floats ones = dyn::from(std::vector<float>(1 << 20, 1));
  CHECK(gives(LATER(sum(ones)), {}, {1 << 20}));
  const floats a = reshape(ones, {256, -1});
  CHECK(gives(LATER(matmul(a, transpose(a, 0, 1))), {256, 256}, numbers(1 << 16, 4096)));
}

TEST_CASE("no result depends on the thread count") {
  std::vector<float> values(std::size_t{601} * 997);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i)) * 3;
  const floats x = dyn::from(values, {601, 997});
  const body cases[] = {LATER(sum(x * x)),    LATER(sum(x, 0)),      LATER(mean(x, 1)),
                        LATER(softmax(x, 0)), LATER(var(x, {0, 1})), LATER(matmul(x, transpose(x, 0, 1)))};
  for (const body& plain : cases) {
    for (const body& fn : {plain, body(dyn::compile(plain))}) {
      const auto with = [&](int count) {
        const dyn::num_threads limit(count);
        return values_of(fn());
      };
      INFO("case ", &plain - cases);
      const numbers alone = with(1);
      CHECK((with(2) == alone));
      CHECK((with(5) == alone));
    }
  }
}
