// What is built around Eigen's column-major arrays stays column-major, so that no later loop has to
// transpose.
#include "support/passes.hpp"

using namespace expect;
using dyn::slice;

namespace {

bool compiles_to_column_major(const body& fn, bool dynamic) {
  const floats result = dyn::compile(fn, {.dynamic = dynamic})().as<float>();
  return dyn::to_eigen(result).rowStride() == 1;
}

floats spread(const floats& x) {
  floats wide = dyn::zeros<float>({2, 5});
  wide.set({slice(), slice(0, dyn::end, 2)}, x);
  return wide;
}

}  // namespace

TEST_CASE("a product takes the order of a column-major input of its shape") {
  const std::int64_t problems[][3] = {{33, 3, 35}, {300, 4, 500}, {130, 90, 75}, {32, 40000, 33}};
  for (const auto& [m, k, n] : problems) {
    const floats a = scattered({m, k}), b = scattered({k, n}, 2), x = transpose(scattered({n, m}, 3), 0, 1);
    const floats shift = scattered({n}, 4);
    const auto [product, total] =
        dyn::compile([&] { return std::pair<floats, floats>(matmul(a, b), sum(x)); })();
    CHECK(dyn::to_eigen(product).rowStride() == 1);
    CHECK(agrees([&] { return matmul(a, b) * x + shift; }, {}));
  }
}

TEST_CASE(
    "pad, cat, roll and set on zeros keep the order of a column-major operand, and of a row-major one") {
  const Eigen::ArrayXXf by_column{{0, 1, 2}, {3, 4, 5}};
  for (const bool column_major : {false, true}) {
    const floats x = column_major ? dyn::borrow(by_column) : counting({2, 3});
    const auto check = [&](const body& fn, const dyn::shape& sizes, const numbers& wanted) {
      CHECK(gives(fn, sizes, wanted));
      for (const bool dynamic : {false, true}) CHECK(compiles_to_column_major(fn, dynamic) == column_major);
      CHECK(gives(LATER(flatten(fn().as<float>())), wanted));
    };
    check(LATER(pad(x + x, {1, 0, 0, 1})), {3, 4}, {0, 0, 2, 4, 0, 6, 8, 10, 0, 0, 0, 0});
    check(LATER(pad(x, {1, 0}, "reflect")), {2, 4}, {1, 0, 1, 2, 4, 3, 4, 5});
    check(LATER(dyn::cat({x[slice(1, 2)], x})), {3, 3}, {3, 4, 5, 0, 1, 2, 3, 4, 5});
    check(LATER(roll(x, 1, 1)), {2, 3}, {2, 0, 1, 5, 3, 4});
    check(LATER(spread(x)), {2, 5}, {0, 0, 1, 0, 2, 3, 0, 4, 0, 5});
  }
}
