// What a compiled body must run at once, and what a late error must undo. An error is late if it is thrown
// when the graph runs, after the body has gone past the op that caused it.
#include <utility>

#include "support/expect.hpp"

namespace late_work_test {
namespace {

using namespace expect;
using action = std::function<void()>;

floats leaf(floats values) { return values.set_requires_grad(true); }

/// Throws only once its graph runs.
void fail_late() { const longs quotient = dyn::div(longs{1}, longs{1} * 0, "floor"); }

/// Runs `change` in a compiled body, after a line that fails.
verdict fails_before(const action& change) {
  return throws(dyn::compile(action([&] {
                  fail_late();
                  change();
                })),
                {"division by zero"});
}

TEST_CASE("a callable sees its captures as they are when the body calls it") {
  float gain = 1;
  floats offset;
  const auto scale =
      dyn::allow_in_graph([&](const floats& x) -> floats { return x * gain + offset; }, "scale");
  const body fn = [&]() -> dyn::any_tensor {
    floats x{1};
    for (int turn = 1; turn <= 3; ++turn) {
      gain = static_cast<float>(turn);
      offset = x * 10;
      x = scale(x);
    }
    return x;
  };
  CHECK(gives(fn, {11 * 12 * 13}));
}

TEST_CASE("a callable's captures get their gradients") {
  const floats w = leaf({3});
  const auto scale = dyn::allow_in_graph([&](const floats& x) -> floats { return x * w; }, "scale");
  dyn::compile(action([&] { dyn::sum(scale(floats{2} + 5)).backward(); }), {.fullgraph = true})();
  CHECK(holds(w.grad(), {7}));
}

TEST_CASE("a body catches the error of a callable, a custom op, a matrix op or control flow") {
  const auto thrower =
      dyn::allow_in_graph([](const floats&) -> floats { throw dyn::error("mine"); }, "thrower");
  static const dyn::custom_op custom = dyn::register_op(
      "late_work::thrower",
      {.kernel = [](std::span<const dyn::any_tensor>) -> dyn::any_tensor { throw dyn::error("mine"); }});
  const floats ones{{1, 1}, {1, 1}};
  const std::function<void(const floats&)> failures[] = {
      [&](const floats& a) { thrower(a); },
      [&](const floats& a) { custom(a); },
      [](const floats& a) { dyn::linalg::solve(a, a); },
      [](const floats& a) { dyn::linalg::inv(a); },
      [](const floats& a) { dyn::linalg::cholesky(-a); },
      [](const floats& a) { dyn::linalg::eigh(a / 0); },
      [](const floats& a) { dyn::linalg::svd(a / 0); },
      [](const floats& a) { dyn::for_loop(2, [](const floats& t) -> floats { return fail_late(), t; }, a); }};
  for (const auto& fail : failures) {
    INFO("failure ", &fail - failures);
    const body fn = [&]() -> dyn::any_tensor {
      floats reached = ones[0] * 2;
      try {
        fail(ones * 1);
        reached = reached * 100;
      } catch (const dyn::error&) {
        reached = reached + 1;
      }
      return reached;
    };
    CHECK(gives(fn, {3, 3}));
  }
}

TEST_CASE("a catch that is meant for another op does not swallow a late error") {
  const auto f = dyn::compile(action([] {
    fail_late();
    try {
      dyn::linalg::inv(floats{{2}});
    } catch (const dyn::error&) {  // NOLINT(bugprone-empty-catch): the point of the test
    }
  }));
  CHECK(throws(f, {"division by zero"}));
  CHECK(throws(f, {"division by zero"}));
}

TEST_CASE("a catch around item() of another tensor swallows no late error, and no later op takes effect") {
  floats weight{1};
  CHECK(fails_before([&] {
    try {
      static_cast<void>(sum(floats{1, 2} * 2).item());
    } catch (const dyn::error&) {  // NOLINT(bugprone-empty-catch): it is meant for another op
    }
    weight += 1;
  }));
  CHECK(holds(weight, {1}));

  const body own_error = [] {
    try {
      return floats{static_cast<float>(dyn::div(longs{1}, longs{1} * 0, "floor").item())};
    } catch (const dyn::error&) {
      return floats{7};
    }
  };
  CHECK(holds(dyn::compile(own_error)(), {7}));
}

TEST_CASE("a callable runs at once when its argument needs a gradient") {
  const auto checked = dyn::allow_in_graph(
      [](const floats& x) -> floats {
        if (x.to_vector()[0] > 5) fail_late();
        return x * x;
      },
      "checked");
  const auto f = dyn::compile(
      [&](const floats& x) -> floats {
        try {
          return checked(x * 2);
        } catch (const dyn::error&) {
          return x;
        }
      },
      {.fullgraph = true});
  for (const auto& [value, slope] : {std::pair{1.F, 8.}, {3.F, 1.}}) {
    const floats x = leaf({value});
    sum(f(x)).backward();
    CHECK(holds(x.grad(), {slope}));
  }
}

TEST_CASE("a late error undoes the assignment of one parameter to another") {
  dyn::parameter<float> a{1};
  const dyn::parameter<float> b{2};
  CHECK(fails_before([&] { a = b; }));
  CHECK(holds(a.value(), {1}));
}

TEST_CASE("the forms of linalg that give a status stay in one graph") {
  const floats a{{{2, 0}, {0, 4}}, {{1, 1}, {1, 1}}};
  const long double nan = not_a_number;
  CHECK(gives(LATER(dyn::linalg::inv_ex(a).inverse), {2, 2, 2}, {0.5, 0, 0, 0.25, nan, nan, nan, nan}));
  CHECK(gives(LATER(dyn::linalg::solve_ex(a, floats{2, 2}).result), {2, 2}, {1, 0.5, nan, nan}));
  CHECK(gives(LATER(dyn::linalg::solve_ex(a, floats{2, 2}).info), {0, 2}));
  CHECK(gives(LATER(dyn::linalg::solve_ex(a[1], dyn::ones<float>({3, 2, 5})).info), {}, {2}));
  CHECK(gives(LATER(dyn::linalg::cholesky_ex(floats{{4, 0}, {0, not_a_number}}).info), {}, {2}));
  CHECK(dyn::explain(body(LATER(dyn::linalg::inv_ex(a * 2).inverse + 1))).graphs.size() == 1);
  CHECK(dyn::explain(body(LATER(dyn::linalg::inv(a[0] * 2) + 1))).graphs.size() == 2);
}

TEST_CASE("a late error undoes assignments and moves that needed no op") {
  floats a{1}, b{2, 2};
  dyn::any_tensor erased = longs{3};
  const dyn::buffer<float> cell{4};
  const action changes[] = {[&] { a = b; },
                            [&] { a = std::move(b); },
                            [&] { a = floats{5, 5, 5}; },
                            [&] { a = {}; },
                            [&] { std::swap(a, b); },
                            [&] { const floats taken = std::move(a); },
                            [&] { a = std::exchange(b, a * 2); },
                            [&] { a = dyn::index_add(std::move(a), 0, longs{0}, floats{1}); },
                            [&] { erased = a; },
                            [&] { erased = a * 2; },
                            [&] { cell.assign(b); },
                            [&] { ((a = b) += 1) = floats{7}; }};
  for (const action& change : changes) {
    INFO("change ", &change - changes);
    CHECK(fails_before(change));
    CHECK(holds(a, {1}));
    CHECK(holds(b, {2, 2}));
    CHECK(holds(erased.as<std::int64_t>(), {3}));
    CHECK(holds(cell, {4}));
  }
}

TEST_CASE("a variable that is moved into the op that fails keeps its value") {
  floats x{1, 2};
  const auto f = dyn::compile(action([&] {
    x = x * 2;
    x = dyn::index_add(std::move(x), 0, longs{1} * 5, floats{1});
  }));
  CHECK(throws<dyn::index_error>(f, {"index_add"}));
  CHECK(holds(x, {2, 4}));
}

TEST_CASE("changes between two divisions stay if only the second fails, and all stay if neither does") {
  floats first{0}, second{0}, spare{9};
  const floats given{1};
  const auto f = dyn::compile([&](std::int64_t divisor) {
    const longs fine = dyn::div(longs{1}, longs{1} * 1, "floor");
    first = given;
    const longs risky = dyn::div(longs{1}, longs{1} * divisor, "floor");
    second = std::move(spare);
  });
  CHECK(throws([&] { f(0); }, {"division by zero"}));
  CHECK(holds(dyn::cat({first, second, spare}), {1, 0, 9}));
  f(1);
  CHECK(holds(dyn::cat({first, second, spare}), {1, 9}));
}

TEST_CASE("a late error leaves each variable tracked, untracked or a leaf as it was") {
  floats w = leaf({1, 2}), plain{3, 4};
  floats derived = w * 3;
  const action changes[] = {[&] { plain = w * 2; },
                            [&] { plain = w; },
                            [&] { plain.set_requires_grad(true); },
                            [&] { w.set_requires_grad(false); },
                            [&] { w.set_requires_grad(true); },
                            [&] { w = w * 2; },
                            [&] { derived = dyn::detach(derived); },
                            [&] { std::swap(w, derived); },
                            [&] { w.zero_grad(); },
                            [&] { w.set_grad(plain); },
                            [&] { dyn::sum(derived).backward(); },
                            [&] { derived.backward(plain); }};
  dyn::sum(w).backward();
  for (float total = 1; const action& change : changes) {
    INFO("change ", &change - changes);
    CHECK(fails_before(change));
    CHECK_FALSE(plain.requires_grad());
    CHECK_FALSE((plain * 2).requires_grad());
    CHECK(holds(w.grad(), {total, total}));
    dyn::sum(derived).backward(std::nullopt, true);
    total += 3;
    CHECK(holds(w.grad(), {total, total}));
  }
}

TEST_CASE("backward and zero_grad after a division take effect only if the division succeeds") {
  const floats w = leaf({1, 2});
  floats y, seen;
  const auto f = dyn::compile([&](std::int64_t divisor) {
    y = dyn::sum(dyn::exp(w * 0) * w * w);
    const longs quotient = dyn::div(longs{1}, longs{1} * divisor, "floor");
    y.backward();
    seen = w.grad();
    w.zero_grad();
  });
  f(1);
  CHECK(holds(seen, {2, 4}));
  CHECK_FALSE(w.has_grad());
  CHECK(throws([&] { y.backward(); }, {"freed"}));
  CHECK(throws([&] { f(0); }, {"division by zero"}));
  y.backward();
  CHECK(holds(w.grad(), {2, 4}));
}

TEST_CASE("a step that fails on a label keeps the gradients that it had not applied") {
  const dyn::parameter<float> w{1, 2, 3};
  const dyn::optim::sgd optimizer({w}, {.lr = 0.5});
  dyn::sum(w * 2).backward();
  const auto step = dyn::compile([&](const longs& label) {
    dyn::nll_loss(dyn::reshape(w, {1, 3}), label - 1).backward();
    optimizer.step();
    optimizer.zero_grad();
  });
  CHECK(throws<dyn::index_error>([&] { step(longs{9}); }, {"nll_loss"}));
  CHECK(holds(w.grad(), {2, 2, 2}));
  step(longs{1});
  CHECK(holds(w, {0.5, 1, 2}));
  CHECK_FALSE(w.has_grad());
}

TEST_CASE("a branch or a loop body that does not run has no effect, and gives no gradient and no step") {
  const dyn::parameter<float> w{0, 4};
  const floats x = leaf({1, 2});
  const dyn::optim::sgd optimizer({w}, {.lr = 1, .weight_decay = 0.5});
  int runs = 0;
  const auto step =
      dyn::compile(action([&] {
                     const floats root = dyn::sqrt(w);
                     const auto skipped = [&](const floats& t) -> floats { return ++runs, t * root; };
                     const auto same = [](const floats& t) { return t; };
                     floats y = dyn::cond(dyn::sum(x) < 0, skipped, same, x);
                     y = dyn::for_loop(dyn::sum(x < 0), skipped, y);
                     y = dyn::while_loop([](const floats& t) { return dyn::amax(t) < 0; }, skipped, y);
                     dyn::sum(y).backward();
                     optimizer.step();
                   }),
                   {.fullgraph = true});
  step();
  CHECK(runs == 0);
  CHECK_FALSE(w.has_grad());
  CHECK(holds(w, {0, 4}));
  CHECK(holds(x.grad(), {1, 1}));
}

TEST_CASE("a branch or a loop body that does not run puts no NaN in an exported gradient") {
  using function = std::function<floats(const floats&)>;
  const function loss = [](const floats& w) -> floats {
    const floats root = dyn::sqrt(w), first = root[0];
    const auto times_root = [&](const floats& t) { return t * root + first; };
    const floats y = dyn::cond(w[1] > 5, times_root, [](const floats& t) { return t * 3; }, w);
    return dyn::sum(dyn::for_loop(dyn::sum(w > 5), times_root, y));
  };
  const floats example{1, 1};
  const auto slope = dyn::export_graph(function(dyn::grad(loss)), example);
  CHECK(holds(slope(floats{0, 4}), {3, 3}));
  // With r = sqrt(w), the loss is the sum of (w r + r0) r + r0.
  CHECK(holds(slope(floats{4, 9}), {2}, {8 + 1 + 0.75 + 0.5, 18 + 1.0L / 3}, 1e-6));
  const dyn::executor backward(dyn::gradient_graph(dyn::export_graph(loss, example).graph()));
  CHECK(holds(backward.run({floats{0, 4}, dyn::ones<float>({})})[0], {3, 3}));
}

TEST_CASE("a loop's body may change what it captures, unless it is exported") {
  const std::function<floats(const floats&)> halving = [](const floats& x) {
    float step = 1;
    return dyn::for_loop(3, [&](const floats& t) { return t + (step *= 0.5F); }, x);
  };
  CHECK(gives(LATER(halving(floats{0})), {0.875}));
  CHECK(throws([&] { dyn::export_graph(halving, floats{0}); }, {"for_loop", "second turn"}));

  const auto adding = [](bool changes) -> std::function<floats(const floats&)> {
    return [=](const floats& x) {
      std::vector<float> term{1};
      const auto turn = [&](const floats& t) -> floats {
        term[0] += changes ? 1 : 0;
        return t + dyn::from(term);
      };
      return dyn::while_loop([](const floats& t) { return t < 4; }, turn, x);
    };
  };
  CHECK(gives(LATER(adding(true)(floats{0})), {5}));
  CHECK(holds(dyn::export_graph(adding(false), floats{0})(floats{0}), {4}));
  CHECK(throws([&] { dyn::export_graph(adding(true), floats{0}); }, {"while_loop", "second turn"}));
}

}  // namespace
}  // namespace late_work_test
