// Likely mistakes that compile: each works, or throws with the remedy. The others are in must_not_compile/.
#include "support/expect.hpp"

using namespace expect;
using dyn::shape_error;

TEST_CASE("a choice between two expressions gives the chosen one") {
  const floats x{3, 4};
  for (const bool flag : {false, true}) {
    CHECK(gives(LATER(flag ? x + 1 : x * 2), flag ? numbers{4, 5} : numbers{6, 8}));
    CHECK(gives(LATER(flag ? x * 2 : x + 1), flag ? numbers{6, 8} : numbers{4, 5}));
    CHECK(gives(LATER((flag ? x * x + 1 : x * 2 - x) * x), flag ? numbers{30, 68} : numbers{9, 16}));
    CHECK(gives(LATER(sum(flag ? x * x : x + x)), {}, {flag ? 25.0L : 14.0L}));
    const auto named = x + 1;
    CHECK(gives(LATER(flag ? named : -x), flag ? numbers{4, 5} : numbers{-3, -4}));
  }
}

TEST_CASE("what would branch on many elements names the ops that act on each") {
  const floats x{1, -1};
  const floats y = -x;
  CHECK(refuses<shape_error>(LATER(x > 0 ? x : y), {"[2]", "all or any", "where(c, a, b)"}));
  CHECK(refuses<shape_error>(LATER(bools{x > 0 && x < 2}), {"& and | for && and ||"}));
  CHECK(refuses<shape_error>(LATER(std::max(x, y)), {"maximum and minimum for std::max"}));
  CHECK(refuses<shape_error>(LATER(floats{x.item()}), {"item", "to_vector"}));
}

TEST_CASE("a * that was meant as a matrix product names matmul") {
  CHECK(
      refuses<shape_error>(LATER(counting({2, 3}) * counting({3, 4})), {"[2, 3]", "[3, 4]", "matmul(a, b)"}));
}

TEST_CASE("backward on an untracked tensor names set_requires_grad") {
  CHECK(throws([] { sum(floats{1, 2}).backward(); }, {"set_requires_grad(true)"}));
}

template <class X>
constexpr bool has_rows = requires(X x) { x.rows(); };

TEST_CASE("type traits see a mistake as invalid, though it has an overload that explains it") {
  CHECK_FALSE(has_rows<floats>);
  CHECK_FALSE(std::is_convertible_v<floats, float>);
  CHECK_FALSE(std::is_convertible_v<bools, bool>);
  CHECK_FALSE(std::is_convertible_v<floats, Eigen::ArrayXf>);
  CHECK_FALSE(std::is_convertible_v<Eigen::ArrayXf, floats>);
  CHECK_FALSE(std::is_convertible_v<doubles, floats>);
  CHECK_FALSE(std::is_assignable_v<floats, floats>);
  CHECK_FALSE(std::is_invocable_v<floats, int>);
}

TEST_CASE("a function can be overloaded for tensors of each type, for Eigen's arrays and for numbers") {
  struct {
    int operator()(const floats& /*x*/) const { return 0; }
    int operator()(const doubles& /*x*/) const { return 1; }
    int operator()(const Eigen::ArrayXf& /*x*/) const { return 2; }
    int operator()(float /*x*/) const { return 3; }
  } const chosen;
  const Eigen::ArrayXf array = Eigen::ArrayXf::Ones(2);
  CHECK(chosen(floats{1} + 1) == 0);
  CHECK(chosen(doubles{1} + 1) == 1);
  CHECK(chosen(dyn::parameter<double>{1.0}) == 1);
  CHECK(chosen(array) == 2);
  CHECK(chosen(array + 1) == 2);
  CHECK(chosen(2) == 3);
}

TEST_CASE("an axis may be any integer, an enumerator, or for some ops an optional") {
  enum { rows, columns };
  const floats x{{1, 5}, {3, 2}};
  CHECK(holds(argmax(x, columns), {1, 0}));
  CHECK(holds(argmax(x, std::optional<int>(rows)), {1, 0}));
  CHECK(holds(argmax(x, std::optional<std::int64_t>()), {}, {1}));
  CHECK(holds(argmax(x, {}, true), {1, 1}, {1}));
  CHECK(holds(max(x, std::size_t{1}).values, {5, 3}));
  CHECK(holds(cumsum(x, rows), {2, 2}, {1, 5, 4, 7}));
}
