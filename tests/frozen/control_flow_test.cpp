// `cond`, `while_loop` and `for_loop`: eager, compiled and exported.
#include "support/expect.hpp"

namespace control_flow_test {
namespace {

using namespace expect;
using function = std::function<floats(const floats&)>;

/// The function itself, compiled whole, and exported with another length.
std::vector<function> each_way(const function& fn) {
  return {fn, dyn::compile(fn, {.fullgraph = true}),
          dyn::export_graph(fn, dyn::dynamic_dims(counting({5}), 0))};
}

/// Its value and its gradient by every route: inside and outside a compiled call, and as a gradient graph.
void check(const function& fn, const floats& at, const numbers& value, const numbers& gradient) {
  for (const function& f : each_way(fn)) {
    CHECK(holds(f(at), value));
    const function slope = dyn::grad([&](const floats& x) { return dyn::sum(f(x)); });
    for (const function& g : each_way(slope)) CHECK(holds(g(at), gradient));
  }
  const dyn::graph forward = dyn::export_graph(fn, dyn::dynamic_dims(counting({5}), 0)).graph();
  CHECK(holds(dyn::executor(dyn::gradient_graph(forward)).run({at, dyn::ones_like(at)})[0], gradient));
}

TEST_CASE("cond runs one branch, with its captures") {
  const function fn = [](const floats& x) {
    const floats twice = x * 2;
    return dyn::cond(
        dyn::sum(x) > 0, [&](const floats& t) { return t * twice; }, [](const floats& t) { return -t; }, x);
  };
  check(fn, {1, 2}, {2, 8}, {4, 8});
  check(fn, {-1, -2}, {1, 2}, {-1, -1});
  const auto e = dyn::export_graph(fn, floats{1, 2});
  CHECK(e.graph().ops() == strings{"mul", "sum", "gt", "cond"});
  CHECK(e.graph().nodes().back().subgraphs[1].ops() == strings{"neg"});
  const function second = dyn::grad([&](const floats& x) { return dyn::grad(fn)(x); });
  CHECK(dyn::compile(second, {.fullgraph = true})(floats{3}).item() == 4);
}

TEST_CASE("a compiled cond compiles nothing for the other branch, and its captures are never stale") {
  float k = 2;
  const auto f = dyn::compile([&](const floats& x, const longs& index) {
    return dyn::cond(
        dyn::all(index < 2), [&] { return std::pair{dyn::index_select(x, 0, index) * k, index}; },
        [&] { return std::pair{dyn::zeros<float>({1}), index - 1}; });
  });
  CHECK(holds(std::get<0>(f(floats{3, 4}, longs{1})), {8}));
  k = 5;
  CHECK(holds(std::get<0>(f(floats{3, 4}, longs{1})), {20}));
  CHECK(holds(std::get<1>(f(floats{3, 4}, longs{9})),
              {8}));  // the bad index is in the branch that does not run
  CHECK(f.stats().compiles == 1);
  CHECK(f.stats().graph_breaks == 0);
  std::vector<strings> graphs;
  for (const dyn::graph& g : dyn::explain(f, floats{3, 4}, longs{1}).graphs) graphs.push_back(g.ops());
  CHECK(graphs == std::vector<strings>{{"lt", "all"}, {"cond"}, {"index_select", "mul"}});
}

TEST_CASE("loops carry several values, and their counts may be sizes or tensors") {
  check([](const floats& x) { return dyn::for_loop(3, [&](const floats& t) { return t * x; }, x); }, {1, 2},
        {1, 16}, {4, 32});
  check([](const floats& x) { return dyn::for_loop(0, [](const floats& t) { return t * 9; }, x); }, {1, 2},
        {1, 2}, {1, 1});
  check(
      [](const floats& x) {
        return dyn::for_loop(
            dyn::size_of(x, 0), [](const longs& i, const floats& t) { return t * (i + 2); }, x);
      },
      {1, 2, 3}, {24, 48, 72}, {24, 24, 24});
  const function fibonacci = [](const floats& x) {
    const auto turn = [](const floats& a, const floats& b) { return std::tuple{b, a + b}; };
    return std::get<1>(dyn::for_loop(dyn::sum(x > 0) * 5, turn, x, x));
  };
  check(fibonacci, {1, 2}, {144, 288}, {144, 144});
  const function doubling = [](const floats& x) {
    const auto small = [](const floats& t) { return dyn::amax(t) < 20; };
    const auto turn = [](const floats& t) {
      return dyn::cond(
          dyn::amax(t) < 10, [](const floats& u) { return u * 2; }, [](const floats& u) { return u + 7; }, t);
    };
    return dyn::while_loop(small, turn, x);
  };
  check(doubling, {1, 3}, {18, 26}, {4, 4});
  check(doubling, {30, 3}, {30, 3}, {1, 1});
}

TEST_CASE("random numbers in and after control flow are the same each way, and in its backward pass") {
  const function fn = [](const floats& x) -> floats {
    const floats plain = dyn::for_loop(1, [](const floats& t) { return t + 0; }, x);
    const floats noisy = dyn::for_loop(3, [](const floats& t) { return t * dyn::rand_like(t); }, plain);
    return noisy * dyn::rand_like(x);
  };
  const floats ones{1, 1};
  dyn::manual_seed(5);
  const numbers first = values_of(fn(ones)), second = values_of(fn(ones));
  CHECK(first != second);
  for (const function& f : each_way(fn)) {
    const function slope = dyn::grad([&](const floats& x) { return dyn::sum(f(x)); });
    for (const function& g : each_way(slope)) {
      dyn::manual_seed(5);
      CHECK(holds(f(ones), first));
      CHECK(holds(g(ones), {2}, second, 1e-6));
    }
  }
}

TEST_CASE("a body can differentiate by a tensor that it captures") {
  const function cube = [](const floats& t) -> floats { return dyn::sum(t * t * t); };
  const function fn = [&](const floats& x) {
    return dyn::for_loop(2, [&](const floats& t) { return t + dyn::grad(cube)(x); }, x);
  };
  check(fn, {1, 2}, {7, 26}, {13, 25});  // x + 6 x^2
  CHECK(!dyn::compile(fn)(floats{1, 2}).requires_grad());
}

TEST_CASE("under no_grad the results are untracked, even if a body returns its argument") {
  const auto same = [](const floats& t) { return t; };
  const auto fn = dyn::with<dyn::no_grad>([&](const floats& x) {
    return std::tuple{dyn::cond(dyn::sum(x) > 0, same, same, x), dyn::for_loop(0, same, x)};
  });
  floats x{1, 2};
  x.set_requires_grad(true);
  for (const auto& [chosen, looped] : {fn(x), dyn::compile(fn)(x)}) {
    CHECK(holds(chosen, {1, 2}));
    CHECK(!chosen.requires_grad());
    CHECK(!looped.requires_grad());
  }
}

TEST_CASE("bodies that cannot be a graph are clear errors") {
  const floats x{1, 2};
  const auto same = [](const floats& t) { return t; };
  const auto shrink = [](const floats& t) -> floats { return dyn::sum(t); };
  CHECK(
      refuses<dyn::shape_error>(LATER(dyn::for_loop(2, shrink, x)), {"for_loop", "float32[]", "float32[2]"}));
  CHECK(refuses<dyn::shape_error>(LATER(dyn::cond(x > 0, same, same, x)), {"cond", "one element", "[2]"}));
  CHECK(refuses<dyn::shape_error>(LATER(dyn::while_loop(same, same, x)), {"while_loop", "one element"}));
  const auto exported = [&](const body& fn) {
    return [&, fn] { dyn::export_graph([&](const floats& /*unused*/) { return fn(); }, x); };
  };
  CHECK(throws<dyn::shape_error>(exported(LATER(dyn::cond(x[0], same, shrink, x))),
                                 {"second branch", "float32[]"}));
  CHECK(throws<dyn::graph_break_error>(exported(LATER(dyn::for_loop(
                                           1, [](const floats& t) { return t * t[0].item(); }, x))),
                                       {"for_loop", "item"}));
  floats state{7};
  CHECK(throws(exported(LATER(dyn::for_loop(
                   1, [&](const floats& t) { return state += 1, t; }, x))),
               {"captured state"}));
  CHECK(holds(state, {7}));
  dyn::generator own;
  CHECK(throws(exported(LATER(dyn::for_loop(
                   1, [&](const floats& t) { return dyn::rand_like(t, own); }, x))),
               {"default generator"}));
  CHECK(refuses<dyn::index_error>(
      LATER(dyn::for_loop(
          3, [&](const longs& i, const floats& t) { return t + dyn::index_select(x, 0, i); }, x)),
      {"index_select", "2"}));

  const auto nest = [&](std::size_t depth) {
    const std::function<floats(const floats&, std::size_t)> inner = [&](const floats& t,
                                                                        std::size_t left) -> floats {
      return left == 0 ? floats(t + 1)
                       : dyn::for_loop(1, [&](const floats& u) { return inner(u, left - 1); }, t);
    };
    return dyn::export_graph([&](const floats& t) { return inner(t, depth); }, x)(x);
  };
  CHECK(holds(nest(dyn::max_graph_depth), {2, 3}));
  CHECK(throws([&] { nest(dyn::max_graph_depth + 1); }, {"nested", "32"}));
}

TEST_CASE("cond takes a bool, and then traces one branch") {
  const auto choose = [](bool negates) -> function {
    return [=](const floats& x) {
      return dyn::cond(negates, [](const floats& t) { return -t; }, [](const floats& t) { return t + t; }, x);
    };
  };
  CHECK(holds(choose(false)(floats{1, 2}), {2, 4}));
  CHECK(dyn::export_graph(choose(true), floats{1}).graph().ops() == strings{"neg"});
}

}  // namespace
}  // namespace control_flow_test
