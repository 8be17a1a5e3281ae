// The executor: its plans, its options and its threads.
#include <thread>

#include "support/expect.hpp"

namespace executor_test {
namespace {

using namespace expect;
using function = std::function<floats(const floats&)>;

dyn::graph graph_of(const function& fn) {
  return dyn::export_graph(fn, dyn::dynamic_dims(counting({5}), 0)).graph();
}

const dyn::graph& polynomial() {
  static const dyn::graph g = graph_of([](const floats& x) -> floats { return x * x + x * 2 + 1; });
  return g;
}

numbers squares_from_one(int count) {
  numbers values;
  for (int i = 1; i <= count; ++i) values.push_back(i * i);
  return values;
}

std::size_t most_ops(const dyn::execution_plan& plan, const std::string& ignored = "") {
  std::size_t most = 0;
  for (const dyn::graph& g : plan.graphs)
    most = std::max<std::size_t>(most, g.nodes().size() - std::ranges::count(g.ops(), ignored));
  return most;
}

TEST_CASE("an executor keeps a plan for each spec, and a general one past its bailout depth") {
  const dyn::executor ex(polynomial(), {.bailout_depth = 4});
  CHECK(ex.is_optimized());
  CHECK(ex.num_inputs() == 1);
  CHECK(ex.num_outputs() == 1);
  floats tracked = counting({3});
  tracked.set_requires_grad(true);
  for (int round = 0; round < 2; ++round) {
    CHECK(holds(ex.run({counting({3})})[0], {1, 4, 9}));
    CHECK(holds(ex.run({dyn::flip(counting({3}), 0)})[0], {9, 4, 1}));
    CHECK(ex.run({tracked})[0].as<float>().requires_grad());
    const dyn::no_grad off;
    CHECK_FALSE(ex.run({tracked})[0].as<float>().requires_grad());
  }
  CHECK_FALSE(ex.debug_state().fallback.has_value());
  for (int n = 4; n < 40; ++n) CHECK(holds(ex.run({counting({n})})[0], squares_from_one(n)));

  const dyn::executor_state state = ex.debug_state();
  REQUIRE(state.plans.size() == 4);
  for (const dyn::execution_plan& plan : state.plans) CHECK(plan.compiles == 1);
  CHECK(mentions(state.plans[1].spec, {"float32[3]", "[-1]"}));
  CHECK(mentions(state.plans[2].spec, {"gradient"}));
  CHECK(mentions(state.plans[3].spec, {"grad mode is off"}));
  CHECK(state.plans[0].kernels.at(0).size() == 1);
  CHECK(state.fallback.value().compiles == 1);
  CHECK(state.graph.ops() == strings{"mul", "mul", "add", "add"});
  CHECK(ex.plan_for({counting({50})}).is_general);
  CHECK_FALSE(ex.plan_for({counting({50})}, 5).is_general);
  CHECK(dyn::executor(polynomial()).plan_for({counting({3})}, 0).is_general);
}

TEST_CASE("with optimisation off, an executor plans nothing") {
  const dyn::executor ex(polynomial(), {.optimize = false});
  const dyn::profiler profile;
  CHECK(holds(ex.run({counting({3})})[0], {1, 4, 9}));
  CHECK(profile.events().size() == 4);
  CHECK_FALSE(ex.is_optimized());
  CHECK(ex.plan_for({counting({3})}).graphs.empty());
}

TEST_CASE("loops are unrolled as the options say") {
  const auto step = [](const floats& t) { return t + 1; };
  const auto ops_in_a_graph = [](const dyn::graph& g, const dyn::executor_options& settings, int turns) {
    const dyn::executor ex(g, settings);
    CHECK(ex.run({counting({20})})[0].as<float>()[0].item() == static_cast<float>(turns));
    // A long loop records its first turn, and marks the carried value with a cast that changes nothing.
    return most_ops(ex.plan_for({counting({20})}), "cast");
  };
  const dyn::graph few = graph_of([&](const floats& x) { return dyn::for_loop(20, step, x); });
  const dyn::graph many = graph_of([&](const floats& x) { return dyn::for_loop(100, step, x); });
  const dyn::graph varying =
      graph_of([&](const floats& x) { return dyn::for_loop(dyn::size_of(x, 0), step, x); });
  CHECK(ops_in_a_graph(few, {}, 20) == 20);
  CHECK(ops_in_a_graph(few, {.unroll_loops = false}, 20) == 1);
  CHECK(ops_in_a_graph(many, {.passes = {{"codegen", false}}}, 100) == dyn::loop_unroll_factor);
  CHECK(ops_in_a_graph(many, {}, 100) == (dyn::detail::has_code_generator ? 1 : dyn::loop_unroll_factor));
  CHECK(ops_in_a_graph(varying, {}, 20) == 1);
  CHECK(ops_in_a_graph(varying, {.unroll_non_constant_loops = true}, 20) == dyn::loop_unroll_factor);
}

TEST_CASE("constants are propagated unless that is turned off") {
  const floats w{1, 2};
  const dyn::graph g = graph_of([&](const floats& x) -> floats { return x * dyn::sum(w * w) + 1; });
  for (const bool propagates : {true, false}) {
    const dyn::executor ex(g, {.propagate_constants = propagates});
    CHECK(holds(ex.run({floats{1, 2}})[0], {6, 11}));
    CHECK(most_ops(ex.plan_for({floats{1, 2}})) == (propagates ? 2 : 4));
  }
}

TEST_CASE("the strict fuser throws when a value is stored between two loops") {
  const dyn::graph shifted = graph_of([](const floats& x) -> floats {
    const floats costly = dyn::sin(dyn::exp(dyn::sin(dyn::exp(x))));
    return costly + dyn::flip(costly, 0);
  });
  CHECK(throws([&] { dyn::executor(shifted, {.strict_fusion = true}).run({counting({4})}); },
               {"strict_fusion", "sin", "flip"}));
  CHECK_NOTHROW(dyn::executor(shifted).run({counting({4})}));
  const dyn::graph product = graph_of([](const floats& x) -> floats { return dyn::matmul(x + 1, x) * 2; });
  CHECK(holds(dyn::executor(product, {.strict_fusion = true}).run({counting({3})})[0], {}, {16}));
}

TEST_CASE("small fusion groups and differentiable subgraphs are inlined, or kept apart") {
  const dyn::graph one_op = graph_of([](const floats& x) -> floats { return -x; });
  CHECK(dyn::executor(one_op).plan_for({floats{1}}).graphs.empty());
  CHECK(dyn::executor(one_op, {.inline_small_fusion_groups = false}).plan_for({floats{1}}).graphs.size() ==
        1);

  const auto graphs_after_backward = [](const dyn::graph& g, const dyn::executor_options& settings,
                                        float slope) {
    const dyn::executor ex(g, settings);
    floats x{3};
    ex.run({x.set_requires_grad(true)})[0].as<float>().backward();
    CHECK(x.grad().item() == slope);
    return ex.plan_for({x}).graphs.size();
  };
  CHECK(graphs_after_backward(polynomial(), {}, 8) == 1);
  CHECK(graphs_after_backward(polynomial(), {.inline_small_autodiff_subgraphs = false}, 8) == 2);
  CHECK(graphs_after_backward(graph_of([](const floats& x) -> floats { return (x * x + x * 2 + 1) * 2; }), {},
                              16) == 2);
}

TEST_CASE("an executor can be the back end of a compiled function") {
  const auto backend = [](const dyn::graph& g, const dyn::backend_args& /*args*/) -> dyn::executable {
    return [ex = dyn::executor(g)](std::span<const dyn::any_tensor> in, std::span<dyn::any_tensor> out) {
      std::ranges::copy(ex.run({in.begin(), in.end()}), out.begin());
    };
  };
  const auto f = dyn::compile([](const floats& x, int i) { return x * i + x[i]; }, {.backend = backend});
  CHECK(holds(f(floats{1, 2}, 1), {3, 4}));
  CHECK(holds(f(floats{1, 2, 3}, 2), {5, 7, 9}));
  const auto opaque = dyn::allow_in_graph([](const floats& x) { return x; }, "mine");
  CHECK(throws([&] { dyn::executor(dyn::explain(opaque, floats{1}).graphs[0]); }, {"mine", "export_graph"}));
}

TEST_CASE("run_async carries the caller's contexts to its thread, and errors back") {
  const dyn::executor ex(polynomial());
  floats x{2};
  x.set_requires_grad(true);
  ex.run_async({x}).get()[0].as<float>().backward();
  CHECK(holds(x.grad(), {6}));
  CHECK(throws<dyn::guard_error>([&] { ex.run_async({longs{1}}).get(); }, {"input 0"}));

  std::function<void()> task;
  std::vector<float> memory{4};
  auto untracked = dyn::with<dyn::no_grad>(
      [&] { return ex.run_async({x}, [&](std::function<void()> t) { task = std::move(t); }); })();
  task();
  CHECK_FALSE(untracked.get()[0].as<float>().requires_grad());
  auto borrowed = ex.run_async({dyn::borrow(memory)}, [&](std::function<void()> t) { task = std::move(t); });
  memory[0] = 0;
  std::thread(task).join();
  CHECK(holds(borrowed.get()[0], {25}));

  const dyn::executor noise(graph_of([](const floats& t) { return dyn::rand_like(t); }));
  const auto draw = [&] { return values_of(noise.run_async({x}).get()[0]); };
  dyn::manual_seed(1);
  const numbers first = draw();
  CHECK(draw() != first);
  dyn::manual_seed(1);
  CHECK(draw() == first);
}

TEST_CASE("sixteen threads share an executor, which compiles each spec once") {
  const floats w = dyn::ones<float>({1});
  const dyn::executor ex(graph_of([&](const floats& x) -> floats {
    return dyn::for_loop(2, [&](const floats& t) { return t + w; }, x) * (x + 1) - x - 1;
  }));
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads;
  threads.reserve(16);
  for (int t = 0; t < 16; ++t) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < 50; ++i) {
        const int n = 1 + (t + i) % 4;
        wrong += holds(ex.run({counting({n})})[0], squares_from_one(n)) ? 0 : 1;
        if (i % 16 == 0) ex.debug_state();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
  CHECK(ex.debug_state().plans.size() == 4);
  for (const dyn::execution_plan& plan : ex.debug_state().plans) CHECK(plan.compiles == 1);
}

TEST_CASE("large inputs that are moved in are updated in place, by one kernel") {
  constexpr int count = 5 << 20;
  const auto step = [](const floats& a, const floats& b, const floats& c) {
    const floats first = a * 2 + 1, second = b * first;
    return std::tuple(first, second, floats(c - second));
  };
  const auto ones = [] { return dyn::ones<float>({count}); };
  const dyn::executor ex(dyn::export_graph(step, ones(), ones(), ones()).graph());
  std::vector<dyn::any_tensor> state;
  state.reserve(3);
  for (int k = 0; k < 3; ++k) state.emplace_back(ones());
  const auto launches = dyn::detail::this_thread.launches;
  state = ex.run(std::move(state));
  CHECK(dyn::detail::this_thread.launches == launches + 1);
  CHECK(holds(state[2].as<float>()[count - 1], {}, {-2}));
}

TEST_CASE("a graph of one op has a plan for each spec too, and a composite is fused") {
  const dyn::executor negate(graph_of([](const floats& x) -> floats { return -x; }));
  for (const int n : {2, 3, 2}) negate.run({counting({n})});
  CHECK(negate.debug_state().plans.size() == 2);
  const dyn::executor soft(graph_of([](const floats& x) -> floats { return dyn::softmax(x, 0); }));
  CHECK(soft.plan_for({counting({3})}).graphs.size() == 1);
}

}  // namespace
}  // namespace executor_test
