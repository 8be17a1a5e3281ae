// Exported and built graphs: their constants, sizes, guards, gradients and custom ops.
#include "support/expect.hpp"

namespace export_test {
namespace {

using namespace expect;

TEST_CASE("an exported graph holds its captures as constants, and runs without its function") {
  floats w{{1, 0}, {0, 2}, {1, 1}};
  float k = 10;
  int runs = 0;
  const auto fn = [&](const floats& x, const floats& bias) {
    ++runs;
    const floats y = dyn::matmul(x, w) * k + bias;
    return std::tuple{y, dyn::sum(y > 25, 1), x};
  };
  const auto e = dyn::export_graph(fn, dyn::dynamic_dims(counting({4, 3}), {0}), floats{0, 0});
  w *= 0;
  k = 0;
  const auto [y, count, same] = e(counting({2, 3}), std::vector<float>{1, 2});
  CHECK(holds(y, {2, 2}, {21, 42, 81, 132}));
  CHECK(holds(count, {1, 2}));
  CHECK(holds(same, {2, 3}, {0, 1, 2, 3, 4, 5}));
  CHECK(std::get<0>(e(counting({1, 3}), floats{0, 0})).shape() == dyn::shape{1, 2});
  CHECK(std::get<0>(e(counting({0, 3}), floats{0, 0})).shape() == dyn::shape{0, 2});
  CHECK(runs == 1);
  CHECK(e.graph().ops() == strings{"matmul", "mul", "add", "gt", "sum"});
  CHECK(e.graph().inputs().size() == 2);
  CHECK(e.graph().constants().size() == 3);
  CHECK(mentions(printed(e.graph()), {"float32[s0, 3] = input 0", "constant"}));
  CHECK_NOTHROW(dyn::verify(e.graph()));

  // An output never stays a view of the caller's array.
  Eigen::VectorXf v = Eigen::Vector2f(1, 2);
  const floats flipped = dyn::export_graph([](const floats& x) { return dyn::flip(x, 0); }, v)(v);
  v.setZero();
  CHECK(holds(flipped, {2, 1}));
}

TEST_CASE("inputs that do not fit are a guard_error that names the input") {
  const auto join = [](const floats& a, const floats& b) { return dyn::cat({a, a}, 0) + b; };
  const auto e =
      dyn::export_graph(join, dyn::dynamic_dims(counting({3, 2}), 0), dyn::dynamic_dims(counting({6, 2}), 0));
  CHECK(e(counting({5, 2}), counting({10, 2})).shape() == dyn::shape{10, 2});
  CHECK(throws<dyn::guard_error>([&] { e(counting({5, 2}), counting({6, 2})); },
                                 {"input 1", "[6, 2]", "s0 + s0", "10"}));
  CHECK(throws<dyn::guard_error>([&] { e(counting({3, 3}), counting({6, 2})); },
                                 {"input 0", "[3, 3]", "dynamic_dims"}));
  CHECK(throws<dyn::guard_error>([&] { e(counting({3, 2}), doubles{{1, 2}}); },
                                 {"input 1", "float64", "float32"}));
  CHECK(throws<dyn::guard_error>([&] { e(counting({6}), counting({6, 2})); }, {"input 0", "[6]"}));
  CHECK(throws<dyn::guard_error>([&] { e(counting({3, 2})); }, {"2 inputs", "given 1"}));
  CHECK(e.graph().guards().size() == 3);
}

TEST_CASE("a dynamic size stays symbolic in every slot, and cannot be read as a number") {
  const auto fn = [](floats x) {
    const dyn::sym_int n = dyn::size_of(x, 0);
    x.set({-1}, n);
    return dyn::reshape(x / n + dyn::full<float>({n}, n * 2) + dyn::arange<float>(n), {1, n});
  };
  const auto e = dyn::export_graph(fn, dyn::dynamic_dims(counting({3}), 0));
  CHECK(holds(e(floats{4, 8, 12, 0}), {1, 4}, {9, 11, 13, 12}));
  const auto steps = dyn::export_graph(
      [](const floats& x) { return x[dyn::slice(1, dyn::end)] - x[dyn::slice(-2, dyn::end, -1)]; },
      dyn::dynamic_dims(counting({5}), 0));
  CHECK(holds(steps(floats{1, 4, 9}), {0, 8}));
  CHECK(holds(steps(floats{1, 4}), {3}));
  CHECK(steps(floats{1}).shape() == dyn::shape{0});
  CHECK(steps(floats{}).shape() == dyn::shape{0});
  const auto baked = [](const floats& x) { return x / x.size(0); };
  CHECK(throws<dyn::guard_error>([&] { dyn::export_graph(baked, dyn::dynamic_dims(counting({3}), 0)); },
                                 {"size_of"}));
  CHECK(holds(dyn::export_graph(baked, counting({2}))(floats{2, 4}), {1, 2}));
}

TEST_CASE("a break or a change of state stops an export, and nothing is lost") {
  const floats x{1, 2};
  const std::string line = std::to_string(__LINE__ + 1);
  const auto reads = [](const floats& t) { return t * dyn::sum(t).item(); };
  CHECK(throws<dyn::graph_break_error>([&] { dyn::export_graph(reads, x); },
                                       {"item", "export_test.cpp:" + line}));
  const auto negate = dyn::compile([](const floats& t) { return -t; }, {.disallow = dyn::ops<dyn::op::neg>});
  CHECK(throws<dyn::graph_break_error>([&] { dyn::export_graph(negate, x); }, {"neg is disallowed"}));

  floats state{5, 6};
  floats other{7};
  const auto changes = [&](const floats& t) {
    state += t;
    state *= 2;
    other = t;
    return t * 2;
  };
  CHECK(throws([&] { dyn::export_graph(changes, x); }, {"captured state"}));
  CHECK(holds(state, {5, 6}));
  CHECK(holds(other, {7}));
  CHECK(throws([&] { dyn::export_graph([](const floats& t) { return dyn::sum(t).backward(), t; }, x); },
               {"dyn::grad"}));
}

TEST_CASE("a frozen random op draws anew, as the function would") {
  const auto fn = [](const floats& x) { return x + dyn::rand_like(x) * dyn::randn<float>({2}); };
  const auto e = dyn::export_graph(fn, dyn::dynamic_dims(counting({3, 2}), 0));
  const floats x = counting({5, 2});
  dyn::manual_seed(3);
  const numbers first = values_of(fn(x)), second = values_of(fn(x));
  dyn::manual_seed(3);
  CHECK(holds(e(x), {5, 2}, first));
  CHECK(holds(e(x), {5, 2}, second));
  CHECK(first != second);
}

TEST_CASE("a graph is never cut, and can join a compiled call or another export") {
  const auto steps = [](floats x) {
    for (int i = 0; i < 70000; ++i) x = x + 1;
    return x;
  };
  const auto e = dyn::export_graph(steps, floats{0});
  CHECK(e.graph().nodes().size() == 70000);
  CHECK(holds(e(floats{5}), {70005}));

  const auto mean = dyn::export_graph([](const floats& x) { return dyn::sum(x) / dyn::size_of(x, 0); },
                                      dyn::dynamic_dims(counting({3}), 0));
  const auto outer = [&](const floats& x) { return mean(dyn::cat({x, x * 3}, 0)) + 1; };
  CHECK(dyn::compile(outer, {.fullgraph = true})(floats{1, 3}).item() == 5);
  CHECK(dyn::export_graph(outer, dyn::dynamic_dims(counting({4}), 0))(floats{1, 3}).item() == 5);
}

struct straight_through : dyn::function<straight_through> {
  static floats forward(context& ctx, const floats& x) {
    ctx.save_for_backward(x);
    return dyn::floor(x);
  }
  static floats backward(context& ctx, const floats& grad) { return grad * ctx.saved()[0].as<float>(); }
};

TEST_CASE("gradients go through a frozen graph as through its function") {
  const auto fn = [](const floats& x, const longs& k) {
    return dyn::sum(x * x * dyn::detach(x) * k + straight_through::apply(x)) / dyn::size_of(x, 0);
  };
  floats x{1, 2, 3};
  const longs k{2};
  CHECK_FALSE(dyn::needs_gradient(dyn::export_graph(fn, x, k).graph()));
  x.set_requires_grad(true);
  CHECK_FALSE(
      dyn::needs_gradient(dyn::export_graph([](const floats& t) { return dyn::detach(t) * 2; }, x).graph()));
  const auto e = dyn::with<dyn::no_grad>([&] { return dyn::export_graph(fn, dyn::dynamic_dims(x, 0), k); })();
  CHECK(dyn::needs_gradient(e.graph()));

  floats y{1, 3};  // the gradient is (2 k y^2 + y) / 2
  CHECK_FALSE(e(y, k).requires_grad());
  e(y.set_requires_grad(true), k).backward();
  CHECK(holds(y.grad(), {2.5, 19.5}));
  const dyn::executor backward(dyn::gradient_graph(e.graph()));
  CHECK(backward.num_inputs() == 3);
  CHECK(holds(backward.run({floats{1, 3}, k, dyn::full<float>({}, 2)})[0], {5, 39}));

  const auto slope = dyn::export_graph(dyn::grad([](const floats& t) { return t * t * t; }), floats{1});
  CHECK(slope(floats{2}).item() == 12);
  CHECK(dyn::grad(slope)(floats{5}).item() == 30);
  const dyn::graph rows =
      dyn::export_graph([](const floats& t) { return dyn::cat({t * t, t}, 0); }, dyn::dynamic_dims(x, 0))
          .graph();
  const dyn::executor pulled(dyn::gradient_graph(rows));
  CHECK(holds(pulled.run({floats{1, 2}, floats{1, 1, 10, 20}})[0], {12, 24}));
  CHECK(throws<dyn::guard_error>([&] { pulled.run({floats{1, 2}, floats{1, 1}}); }, {"input 1"}));
}

const dyn::custom_op& doubled_cube() {
  static const dyn::custom_op op = dyn::register_op(
      "export_test::doubled_cube",
      {.shape = [](std::span<const dyn::shape> in) { return dyn::shape{2, in[0].symbolic(0)}; },
       .kernel =
           [](std::span<const dyn::any_tensor> in) {
             std::vector<float> values = in[0].as<float>().to_vector();
             for (float& value : values) value = value * value * value;
             return dyn::expand(dyn::from(values), {values.size() == 5 ? 3 : 2, -1});
           },
       .derivative =
           [](const dyn::any_tensor& grad, std::span<const dyn::any_tensor> in,
              const dyn::any_tensor& /*result*/) {
             return std::vector<dyn::any_tensor>{grad.as<float>() * 3 * in[0].as<float>() *
                                                 in[0].as<float>()};
           }});
  return op;
}

TEST_CASE("a custom op is one node, with its own shape rule and derivative") {
  const auto fn = [](const floats& x) { return doubled_cube()(x + 1); };
  CHECK(gives(LATER(fn(floats{0, 1})), {2, 2}, {1, 8, 1, 8}));
  const auto e = dyn::export_graph(fn, dyn::dynamic_dims(counting({3}), 0));
  CHECK(e.graph().ops() == strings{"add", "export_test::doubled_cube"});
  CHECK(holds(dyn::grad([&](const floats& x) { return dyn::sum(e(x)); })(floats{0, 1}), {6, 24}));
  CHECK(dyn::lookup_op("export_test::doubled_cube").name() == doubled_cube().name());
  CHECK(refuses<dyn::shape_error>(LATER(fn(counting({5}))), {"doubled_cube", "[3, 5]", "[2, 5]"}));
  CHECK(throws([] { dyn::lookup_op("absent"); }, {"absent", "register_op"}));
  CHECK(throws([] { dyn::register_op("no kernel", {}); }, {"kernel"}));
  const dyn::op_definition first{.kernel = [](std::span<const dyn::any_tensor> in) { return in[0]; }};
  CHECK(throws([&] { dyn::register_op(doubled_cube().name(), first); }, {"already"}));
  const dyn::custom_op underived = dyn::register_op("export_test::first", first);
  CHECK(throws([&] { dyn::grad(underived)(floats{1}); }, {"export_test::first has no derivative"}));
}

TEST_CASE("a builder makes a graph without tracing") {
  dyn::graph_builder b("by hand");
  const auto x = b.input<float>({4, 2}, {0});
  const auto rows = b.add<dyn::op::sum>(b.add<dyn::op::mul>(x, floats{1, 10}), dyn::dims{1});
  const auto [values, order] = b.add<dyn::op::sort>(rows, 0, true);
  b.output(values);
  b.output(order);
  b.output(b.add<float>(doubled_cube(), b.add<dyn::op::sub>(rows, 30)));
  CHECK(throws<dyn::shape_error>([&] { b.add<dyn::op::add>(x, floats{1, 2, 3}); }, {"broadcast"}));
  dyn::graph_builder other;
  CHECK(throws([&] { other.add<dyn::op::neg>(x); }, {"another builder"}));
  CHECK(throws([&] { other.build(); }, {"no output"}));

  const dyn::executor ex(b.build());
  const std::vector<dyn::any_tensor> out = ex.run({counting({2, 2})});
  CHECK(ex.name() == "by hand");
  CHECK(holds(out[0], {32, 10}));
  CHECK(holds(out[1], {1, 0}));
  CHECK(holds(out[2], {2, 2}, {-8000, 8, -8000, 8}));
  CHECK(throws([&] { b.output(x); }, {"built already"}));

  data_of(ex.graph()).values.back().shape = {7};
  CHECK(throws([&] { dyn::verify(ex.graph()); }, {"invalid graph", "[7]"}));
}

}  // namespace
}  // namespace export_test
