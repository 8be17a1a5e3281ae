// Custom derivatives.
#include "support/expect.hpp"

namespace function_test {
namespace {

using namespace expect;

/// Its forward pass is a rounding, and its gradient is that of the identity, scaled.
struct straight_through : dyn::function<straight_through> {
  static floats forward(context& ctx, const floats& x, double scale) {
    ctx.keep(scale);
    return dyn::floor(x);
  }
  static floats backward(context& ctx, const floats& grad) { return grad * ctx.kept<double>(); }
};

struct scaled_exp : dyn::function<scaled_exp> {
  static auto forward(auto& ctx, const floats& x, int /*unused*/, const floats& k) {
    const floats y = dyn::exp(x) * k;
    ctx.save_for_backward(y, k);
    return y;
  }
  static auto backward(auto& ctx, const floats& grad) {
    const auto [y, k] = ctx.template saved<float, float>();
    const auto by_k = ctx.needs_input_grad(2) ? std::optional<floats>(grad * y / k) : std::nullopt;
    return std::tuple{grad * y, std::nullopt, by_k};
  }
};

struct misshapen : dyn::function<misshapen> {
  static floats forward(context& /*ctx*/, const floats& x) { return x; }
  static floats backward(context& /*ctx*/, const floats& grad) { return dyn::sum(grad); }
};

TEST_CASE("a custom function is captured without a break, with and without gradients") {
  const auto f = dyn::compile([](const floats& x) { return dyn::sum(straight_through::apply(x, 3)); },
                              {.fullgraph = true});
  floats x{1.5, 2.5};
  CHECK(f(x).item() == 3);
  CHECK_FALSE(f(x).requires_grad());
  x.set_requires_grad(true);
  CHECK_FALSE(dyn::with<dyn::no_grad>(f)(x).requires_grad());
  f(x).backward();
  CHECK(holds(x.grad(), {3, 3}));
  CHECK(dyn::explain([&] { f(x).backward(); }).graphs.size() == 1);
  CHECK(holds(x.grad(), {6, 6}));
}

TEST_CASE("a custom function has several gradients, and can be differentiated twice") {
  const auto fn = [](const floats& x, const floats& k) { return scaled_exp::apply(x, 0, k); };
  const auto [dx, dk] = dyn::compile(dyn::grad<0, 1>(fn), {.fullgraph = true})(floats{1}, floats{2});
  CHECK(holds(dx, {1}, {2 * std::exp(1.0L)}, 1e-6));
  CHECK(holds(dk, {1}, {std::exp(1.0L)}, 1e-6));
  CHECK(holds(dyn::grad(dyn::grad(fn))(floats{1}, floats{2}), {1}, {2 * std::exp(1.0L)}, 1e-6));
}

TEST_CASE("a custom gradient of the wrong shape is an error, and no gradient changes") {
  floats x{1, 2};
  x.set_requires_grad(true);
  CHECK(refuses<dyn::shape_error>(LATER(dyn::sum(misshapen::apply(x) + x).backward(), x),
                                  {"argument 0", "[]", "[2]"}));
  CHECK_FALSE(x.has_grad());
  CHECK(throws([] { dyn::function_context().kept<int>(); }, {"ctx.keep"}));
  CHECK(throws([] { dyn::function_context().saved<float>(); }, {"1 tensors", "saved 0"}));
}

}  // namespace
}  // namespace function_test
