// Gradients that are taken inside a graph while it is frozen.
#include "support/expect.hpp"

namespace frozen_gradient_test {
namespace {

using namespace expect;
using function = std::function<floats(const floats&)>;

function exported(const function& fn) { return dyn::export_graph(fn, dyn::dynamic_dims(counting({5}), 0)); }

TEST_CASE("the frozen derivative of dropout has the mask of its own run") {
  const function noisy = [](const floats& x) -> floats { return dyn::dropout(dyn::dropout(x, 0.5), 0.5); };
  const function loss = [&](const floats& x) -> floats { return dyn::sum(noisy(x)); };
  const function slope = dyn::grad(loss);
  const floats ones = dyn::ones<float>({64});
  const dyn::executor pulled(dyn::gradient_graph(dyn::export_graph(noisy, ones).graph()));
  const function ways[] = {exported(slope), exported(exported(slope)),
                           exported(dyn::grad(dyn::checkpoint(loss))),
                           dyn::export_graph(slope, ones),  // here the first gradient is a constant
                           [&](const floats& x) { return pulled.run({x, ones})[0].as<float>(); }};
  dyn::manual_seed(11);
  const numbers first = values_of(noisy(ones)),
                second = values_of(noisy(ones));  // at 1, these are the slopes
  REQUIRE(first != second);
  for (const function& way : ways) {
    dyn::manual_seed(11);
    CHECK(holds(way(ones), first));
    CHECK(holds(way(ones), second));
  }
}

TEST_CASE("a frozen gradient through a checkpoint can be differentiated again") {
  const function fourth = [](const floats& x) -> floats {
    const floats square = x * x;
    return dyn::sum(square * square);
  };
  const function slope = exported(dyn::grad(dyn::checkpoint(fourth)));
  CHECK(holds(slope(floats{2}), {32}));
  CHECK(holds(dyn::grad(slope)(floats{2}), {48}));
}

TEST_CASE("a value that was differentiated under no_grad is untracked in a run too") {
  const function square = [](const floats& x) -> floats { return dyn::sum(x * x); };
  const function value = [&](const floats& x) {
    const dyn::no_grad off;
    return std::get<0>(dyn::value_and_grad(square)(x));
  };
  floats x{3};
  const floats result = exported(value)(x.set_requires_grad(true));
  CHECK(result.item() == 9);
  CHECK_FALSE(result.requires_grad());
}

TEST_CASE("the history that a failed export leaves in a captured tensor is refused") {
  floats state{5};
  CHECK(throws([&] { exported([&](const floats& x) { return state += dyn::sum(x); }); }, {"captured state"}));
  floats w{2};
  w.set_requires_grad(true);
  CHECK(throws([&] { (state * w).backward(); }, {"export", "detach"}));
  (dyn::detach(state) * w).backward();
  CHECK(holds(w.grad(), {5}));
}

}  // namespace
}  // namespace frozen_gradient_test
