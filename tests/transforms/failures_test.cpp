// What gradients and histories are left after a graph fails.
#include <thread>

#include "support/expect.hpp"

namespace {

using namespace expect;

floats leaf(floats values) { return values.set_requires_grad(true); }

/// Throws only once its graph runs.
void fail_late() { const longs quotient = dyn::div(longs{1}, longs{1} * 0, "floor"); }

TEST_CASE("a graph that fails leaves no gradient behind") {
  const floats w = leaf({1, 2});
  const auto step =
      dyn::compile([&](const longs& at) { dyn::sum(dyn::index_select(w, 0, at + 1)).backward(); });
  CHECK(throws<dyn::index_error>([&] { step(longs{7}); }, {"index_select"}));
  CHECK_FALSE(w.has_grad());
  CHECK(holds(w.grad(), {0, 0}));
  step(longs{0});
  CHECK(holds(w.grad(), {0, 1}));
}

TEST_CASE("a graph that fails leaves no gradient behind, even one that needed no op") {
  const floats w = leaf({1, 2}), given{3, 4};
  const auto step = dyn::compile([&] {
    fail_late();
    w.backward(given);
  });
  CHECK(throws(step, {"division by zero"}));
  CHECK_FALSE(w.has_grad());
}

TEST_CASE("a retained graph can be walked again after a backward pass that never ran") {
  const floats w = leaf({1, 2});
  const floats loss = dyn::compile([](const floats& x) -> floats { return dyn::sum((x + 1) * (x + 2)); })(w);
  const auto step = dyn::compile([&] {
    fail_late();
    loss.backward(std::nullopt, true);
  });
  CHECK(throws(step, {"division by zero"}));
  loss.backward();
  CHECK(holds(w.grad(), {5, 7}));
}

TEST_CASE("a set_grad that is undone leaves what all threads had added") {
  for (const bool is_first : {true, false}) {
    for (const bool adds_in_graph : {true, false}) {
      CAPTURE(is_first);
      CAPTURE(adds_in_graph);
      const floats w = leaf({1, 2});
      const auto add = [&] { dyn::sum(w * w).backward(); };
      if (is_first) add();
      std::thread(add).join();
      if (!is_first) add();
      const auto step = dyn::compile([&](bool fails) {
        if (fails) fail_late();
        if (adds_in_graph) add();
        w.set_grad(w.grad() / 2);
      });
      CHECK(throws([&] { step(true); }, {"division by zero"}));
      CHECK(holds(w.grad(), {4, 8}));
      step(false);
      CHECK((adds_in_graph ? holds(w.grad(), {3, 6}) : holds(w.grad(), {2, 4})));
      std::thread(add).join();
      add();
      CHECK((adds_in_graph ? holds(w.grad(), {7, 14}) : holds(w.grad(), {6, 12})));
    }
  }
}

TEST_CASE("a variable that gets its old value back gets its old history too, through any number of shapes") {
  const floats w = leaf({1, 2}), other = leaf({5});
  floats y = w * 3;
  const auto step = dyn::compile([&] {
    fail_late();
    y = dyn::expand(w, {4, 2}) * other;
    y = dyn::sum(y);
  });
  CHECK(throws(step, {"division by zero"}));
  CHECK(holds(y, {3, 6}));
  dyn::sum(y).backward();
  CHECK(holds(w.grad(), {3, 3}));
  CHECK_FALSE(other.has_grad());
}

}  // namespace
