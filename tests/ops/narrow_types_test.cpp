// Ops on 16-bit floats and on bytes round once, at the end, and so do their derivatives.
#include "support/expect.hpp"

using namespace expect;
using dyn::bfloat16;
using dyn::half;

namespace {

using halves = dyn::tensor<half>;
constexpr double half_rounding = 0x1p-11;

halves as_half(const floats& x) { return dyn::cast<half>(x); }

/// The gradient of `f`, whose result has the gradient `seed`, as it does under loss scaling.
halves gradient(const floats& at, const std::function<halves(const halves&)>& f, float seed = 1) {
  return dyn::grad([&](const halves& x) -> floats { return sum(dyn::cast<float>(f(x)) * seed); })(
      as_half(at));
}

}  // namespace

TEST_CASE("dot and einsum round no product and no partial sum to 16 bits") {
  const halves a = as_half({300, 300}), b = as_half({300, -299}), small = dyn::full<half>({1 << 14}, 0x1p-14);
  CHECK(gives(LATER(dot(a, b)), {}, {300}));
  CHECK(dot(a, b).dtype() == dyn::dtype::half);
  CHECK(gives(LATER(dot(small, small)), {}, {0x1p-14}));
  CHECK(
      gives(LATER(dot(dyn::cast<bfloat16>(floats{17, -16}), dyn::cast<bfloat16>(floats{17, 18}))), {}, {1}));
  CHECK(gives(LATER(dyn::einsum("bi,bi->b", unsqueeze(a, 0), unsqueeze(b, 0))), {300}));
  CHECK(gives(LATER(dyn::einsum("i,j->", as_half({6e4, 6e4}), as_half({0.25, 0.25}))), {}, {6e4}));
  const halves column = unsqueeze(a, 1), row = unsqueeze(a, 0), shrink = dyn::full<half>({1, 1}, 0.25);
  CHECK(gives(LATER(dyn::einsum("ij,jk,kl->il", row, column, shrink)), {1, 1}, {45000}, half_rounding));
}

TEST_CASE("dot of bytes and of 32-bit integers is exact") {
  CHECK(gives(LATER(dot(bytes{255, 200}, bytes{255, 2})), {}, {65425}));
  CHECK(gives(LATER(dot(ints{2000000000, 1}, ints{-2000000000, 1})), {}, {1 - 4e18L}));
}

TEST_CASE("a count that half cannot hold is not rounded before it meets a half") {
  const halves x = dyn::full<half>({70000}, 0.5);
  const bools mask = dyn::ones<bool>({70000});
  CHECK(gives(LATER(sum(x * mask) / sum(mask)), {}, {0.5}, half_rounding));
  CHECK(gives(LATER(as_half({0.125}) * ints{70016}), {8752}));
  CHECK(gives(LATER(longs{70000} - as_half({60000})), {10000}));
  CHECK(gives(LATER(as_half({2048, inf}) == longs{2049, 70000}), {0, 0}));
  CHECK(gives(LATER(sum(x) / size_of(x, 0)), {}, {0.5}, half_rounding));
  CHECK(gives(LATER(gradient({1}, [](const halves& t) { return t / longs{1 << 17}; })), {0x1p-17}));
}

TEST_CASE("the derivative of a pointwise op does not read a result that was rounded to 16 bits") {
  const auto check = [](float at, float seed, long double wanted,
                        const std::function<halves(const halves&)>& f) {
    CAPTURE(at);
    CHECK(gives(LATER(gradient({at}, f, seed)), {1}, {wanted}, 4 * half_rounding));
  };
  check(9, 1, std::exp(-9.0L) / std::pow(1 + std::exp(-9.0L), 2), [](const halves& x) { return sigmoid(x); });
  check(4.5, 1, std::pow(std::cosh(4.5L), -2), [](const halves& x) { return tanh(x); });
  check(12, 0.125, std::exp(12.0L) / 8, [](const halves& x) { return exp(x); });
  check(-18, 32768, std::exp(-18.0L) * 32768, [](const halves& x) { return exp(x); });
  check(6e4, 1, std::sqrt(0.5L), [](const halves& x) { return hypot(x, 6e4); });
}

TEST_CASE("normalize of half rounds neither its norm nor its eps") {
  CHECK(gives(LATER(normalize(as_half({{45000, 60000}, {0, 0}}))), {2, 2}, {0.6, 0.8, 0, 0},
              2 * half_rounding));
  halves table = as_half({{45000, 60000}});
  CHECK(holds(embedding(longs{0}, table, std::nullopt, 10), {1, 2}, {6, 8}, 2 * half_rounding));
}

TEST_CASE("the derivative of a statistic does not read a result that was rounded to 16 bits") {
  CHECK(gives(LATER(gradient({48000, 64000}, [](const halves& x) { return norm(x); })), {2}, {0.6, 0.8},
              half_rounding));
  CHECK(gives(LATER(gradient({6e4, -6e4}, [](const halves& x) { return std_dev(x); })), {2},
              {std::sqrt(0.5L), -std::sqrt(0.5L)}, half_rounding));
  CHECK(gives(LATER(gradient({4096, 4096}, [](const halves& x) { return logsumexp(x, 0); })), {0.5, 0.5}));
  const long double rare = 1 / (1 + std::exp(9.0L));
  CHECK(gives(LATER(gradient({9, 0}, [](const halves& x) { return softmax(x, 0)[0]; })), {2},
              {rare * (1 - rare), -rare * (1 - rare)}, 4 * half_rounding));
  CHECK(gives(LATER(gradient({9, 0}, [](const halves& x) { return log_softmax(x, 0)[0]; })), {2},
              {rare, -rare}, 4 * half_rounding));
}

TEST_CASE("a running variance of half fits though that of the batch does not") {
  halves mean = as_half({0}), variance = as_half({0});
  batch_norm(as_half({{256}, {-256}}), mean, variance, {}, {}, true, 0.125);
  CHECK(holds(variance, {16384}));
}
