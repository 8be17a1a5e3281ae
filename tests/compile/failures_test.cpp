// What variables and targets hold after a graph fails, and what outlives a call.
#include <doctest/doctest.h>

#include <future>

#include "support/controls.hpp"

namespace controls {
namespace {

using ints = dyn::tensor<std::int32_t>;

TEST_CASE("an assignment after the failing line is undone, whenever its value was computed") {
  ints early{7};
  ints moved{8};
  ints fresh;
  ints twice{9};
  auto f = dyn::compile([&](auto a) {
    ints y = a * 2;
    ints z = a * 3;
    twice = a + 1;
    const ints quotient = dyn::div(a, a * 0, "floor");
    early = y;
    moved = std::move(z);
    fresh = quotient;
    twice += 1;
    twice += 1;
  });
  CHECK(has(error_of([&] { f(ints{1}); }), "division by zero"));
  CHECK(early.item() == 7);
  CHECK(moved.item() == 8);
  CHECK(fresh.shape() == dyn::shape{0});
  CHECK(fresh.to_vector().empty());
  CHECK(twice.item() == 2);
}

TEST_CASE("a failed into leaves an empty target empty, and segments are targets") {
  auto f = dyn::compile([](auto a) { return dyn::div(a, a - 1, "floor"); });
  Eigen::ArrayXi out;
  CHECK_THROWS_AS(f.into(out, Eigen::ArrayXi::Ones(3).eval()), dyn::error);
  CHECK(out.size() == 0);
  f.into(out, std::vector{2, 3, 4, 5});
  f.into(out.tail(2), std::vector{2, 2});
  CHECK(dyn::borrow(out.segment(1, 3)).to_vector() == std::vector{1, 2, 2});
}

TEST_CASE("after eval, other threads can read an argument when the call is over") {
  std::promise<void> freed;
  auto f = dyn::compile([&](auto x) {
    dyn::eval(x);
    return std::async(std::launch::async, [x, gone = freed.get_future()] {
      const float before = sum(x).item();
      gone.wait();
      return before + sum(x).item();
    });
  });
  std::future<float> total = f(floats(1000, 1));
  freed.set_value();
  CHECK(total.get() == 2000);
  CHECK(f.stats().bytes_copied == 4000);
}

TEST_CASE("an allowed callable runs under the autocast scope of its call, and keeps its exception's type") {
  const auto square = dyn::allow_in_graph([](const tensor& a) { return matmul(a, a); }, "square");
  auto f = dyn::compile([&](auto x) {
    const tensor wide = square(x);
    const dyn::autocast narrow;
    const tensor rounded = square(x);
    dyn::graph_break();
    return dyn::cat({wide, rounded, square(x)});
  });
  CHECK(f(tensor{{257}}).to_vector() == floats{66049, 65536, 65536});

  const auto thrower =
      dyn::allow_in_graph([](const tensor&) -> tensor { throw std::domain_error("mine"); }, "thrower");
  CHECK_THROWS_AS(dyn::compile([&](auto x) { return thrower(x); }, {.backend = "accuracy"})(tensor{1}),
                  std::domain_error);
}

TEST_CASE("a graph runs under the thread limit and shows the autocast type of its ops") {
  int limit = 0;
  const auto spy = [&](const dyn::graph& g, const dyn::backend_args& args) {
    CHECK(g.nodes()[0].autocast == dyn::dtype::bfloat16);
    limit = dyn::detail::thread_limit;
    return dyn::lookup_backend("fused")(g, args);
  };
  dyn::compile(
      [](auto x) {
        const dyn::num_threads one(1);
        const dyn::autocast narrow;
        return matmul(x, x);
      },
      {.backend = spy})(tensor{1});
  CHECK(limit == 1);
}

TEST_CASE("assume_constant_result tells arrays apart by their elements") {
  const auto total = dyn::assume_constant_result([](const Eigen::VectorXf& v) { return v.sum(); });
  Eigen::VectorXf weights = Eigen::VectorXf::Ones(2);
  auto f = dyn::compile([&](auto x) { return x * total(weights); });
  CHECK(f(tensor{1}).item() == 2);
  weights = Eigen::VectorXf::Ones(7);
  CHECK(f(tensor{1}).item() == 7);
}

}  // namespace
}  // namespace controls
