// An executor's graph of small tensors as one generated function. The fuzzer compares its bits with the
// plan's.
#include "support/expect.hpp"

namespace straight_line_test {
namespace {

using namespace expect;
using function = std::function<doubles(const doubles&)>;

constexpr bool has_generator = dyn::detail::has_code_generator;

/// It has run twice, so its next run is the generated function.
dyn::executor warm(const function& fn, const doubles& x, const dyn::executor_options& settings = {}) {
  const dyn::executor ex(dyn::export_graph(fn, x).graph(), settings);
  for (int call = 0; call < 2; ++call) ex.run({x});
  return ex;
}

std::uint64_t kernels_in(const std::function<void()>& action) {
  const std::uint64_t before = dyn::detail::this_thread.launches;
  action();
  return dyn::detail::this_thread.launches - before;
}

const function solved = [](const doubles& a) -> doubles {
  return dyn::linalg::solve(matmul(a, a), sum(a, 0));
};

TEST_CASE("a small graph is one kernel, and any other inputs go to the plan") {
  const doubles a = reshape(doubles{1, 1, 0, 2}, {2, 2});
  const dyn::executor ex = warm(solved, a);
  CHECK(ex.debug_state().plans[0].is_one_function == has_generator);
  CHECK((kernels_in([&] { CHECK(holds(ex.run({a})[0], {-1.25, 0.75})); }) == 1) == has_generator);
  CHECK(holds(ex.run({doubles(2 * a)})[0], {-0.625, 0.375}));
  CHECK(holds(ex.run({transpose(a, 0, 1)})[0], {2}, {2, -1}, 1e-15));
  CHECK(throws([&] { ex.run({dyn::ones<double>({2, 2})}); }, {"solve", "singular"}));
  CHECK(throws<dyn::guard_error>([&] { ex.run({dyn::ones<float>({2, 2})}); }, {"float32"}));
  CHECK(throws<dyn::guard_error>([&] { ex.run({a, a}); }, {"1 inputs"}));
  doubles leaf = a;
  CHECK(ex.run({leaf.set_requires_grad(true)})[0].as<double>().requires_grad());
}

TEST_CASE("an executor says why its graph is not one function") {
  const auto path = [](const function& fn, const doubles& x) {
    return warm(fn, x).debug_state().plans[0].path;
  };
  const doubles x{1, 2};
  CHECK(
      mentions(path([](const doubles& t) -> doubles { return t + dyn::rand<double>({2}); }, x), {"random"}));
  CHECK(mentions(path([](const doubles& t) -> doubles { return cumsum(t + 1, 0); }, x),
                 {has_generator ? "cumsum" : "generator"}));
  CHECK(mentions(path([](const doubles& t) -> doubles { return t * t + 1; }, dyn::ones<double>({5000})),
                 {has_generator ? "not small" : "generator"}));
  CHECK_FALSE(warm(solved, dyn::eye<double>(2), {.passes = {{"codegen", false}}})
                  .debug_state()
                  .plans[0]
                  .is_one_function);
}

TEST_CASE("a short loop in one function leaves the generator as the plain function does") {
  const function doubled = [](const doubles& x) {
    return dyn::for_loop(3, [](const doubles& t) { return t * 2; }, x);
  };
  const dyn::executor ex = warm(doubled, doubles{1, 2});
  CHECK(ex.debug_state().plans[0].is_one_function == has_generator);
  dyn::manual_seed(1);
  doubled(doubles{1, 2});
  const numbers wanted = values_of(dyn::rand<double>({2}));
  dyn::manual_seed(1);
  CHECK(holds(ex.run({doubles{1, 2}})[0], {8, 16}));
  CHECK(holds(dyn::rand<double>({2}), wanted));
}

TEST_CASE("threads share an executor while it generates its function") {
  const doubles a = reshape(doubles{1, 1, 0, 2}, {2, 2});
  const auto f = dyn::export_graph(solved, a);
  std::vector<std::future<bool>> results;
  results.reserve(4);
  for (int k = 0; k < 4; ++k) {
    results.push_back(std::async(std::launch::async, [&] {
      bool is_right = true;
      for (int call = 0; call < 20; ++call) is_right = is_right && holds(f(a), {-1.25, 0.75});
      return is_right;
    }));
  }
  for (std::future<bool>& each : results) CHECK(each.get());
}

}  // namespace
}  // namespace straight_line_test
