// The ways in which a compiled function differs from the plain one, and the copies that it counts.
#include <thread>

#include "support/expect.hpp"

using namespace expect;

TEST_CASE("set copies a buffer only if someone else holds it") {
  const auto f = dyn::compile([](floats& x) { x.set({0}, 9); });
  floats x{1, 2, 3};
  f(x);
  CHECK(f.stats().bytes_copied == 0);
  x.set({0}, 1);
  const floats sharer = x;
  f(x);
  CHECK(f.stats().bytes_copied == 12);
  CHECK(holds(x, {9, 2, 3}));
  CHECK(holds(sharer, {1, 2, 3}));
}

TEST_CASE("a division by zero throws at once if the divisor is already computed, and otherwise later") {
  bool passed_the_line = false;
  ints before{0};
  ints after{0};
  const auto f = dyn::compile([&](const ints& x, bool computed) {
    before += 1;
    const ints quotient = dyn::div(6, computed ? ints(x * 1) : x, "floor");
    passed_the_line = true;
    after += 1;
    return quotient;
  });
  const ints bad{2, 0};
  CHECK(throws(LATER(f(bad, false)), {"div", "by zero"}));
  CHECK_FALSE(passed_the_line);

  CHECK(throws(LATER(f(bad, true)), {"div", "by zero"}));
  CHECK(passed_the_line);
  CHECK(before.item() == 2);
  CHECK(after.item() == 0);

  std::vector<std::int32_t> out{7, 7};
  CHECK(throws([&] { f.into(out, bad, true); }, {"div", "by zero"}));
  CHECK(out == std::vector<std::int32_t>{7, 7});
  CHECK(after.item() == 0);

  CHECK(holds(f(ints{2, 3}, true), {3, 2}));
  CHECK(after.item() == 1);
}

TEST_CASE("a late error comes at the next break, even if nothing uses the quotient") {
  int reached = 0;
  const auto f = dyn::compile([&](const ints& x) {
    dyn::div(6, x * 1, "floor");
    reached = 1;
    dyn::graph_break();
    reached = 2;
  });
  CHECK(throws([&] { f(ints{0}); }, {"div", "by zero"}));
  CHECK(reached == 1);
}

TEST_CASE("other threads can use a tensor only once it is computed") {
  const auto f = dyn::compile([](const floats& x) {
    const floats y = x * 2;
    std::thread([&] {
      CHECK(throws(LATER(y * 2), {"mul", "another thread", "dyn::eval"}));
      CHECK(throws([&] { y.to_vector(); }, {"another thread"}));
      CHECK(throws(LATER(dyn::compile(body(LATER(y * 2)))()), {"another thread"}));
    }).join();
    dyn::eval(y);
    std::thread([&] { CHECK(holds(y * 2, {4, 8})); }).join();
  });
  f(floats{1, 2});
}

TEST_CASE("recorded ops run at the next break, or at the return") {
  strings events;
  const auto logging = [&](const dyn::graph& g, const dyn::backend_args& args) -> dyn::executable {
    return [&events, run = dyn::lookup_backend("eager")(g, args)](auto in, auto out) {
      events.emplace_back("work");
      run(in, out);
    };
  };
  const auto fn = [&](floats x) {
    x = x * 2;
    events.emplace_back("recorded");
    dyn::graph_break();
    x = x * 2;
    events.emplace_back("returning");
    return x;
  };
  CHECK(dyn::compile(fn, {.backend = logging})(floats{1}).item() == 4);
  CHECK(events == strings{"recorded", "work", "returning", "work"});
}
