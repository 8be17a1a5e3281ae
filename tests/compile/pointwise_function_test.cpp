// A user's own pointwise op does all that a built-in one does.
#include "support/expect.hpp"

using namespace expect;

namespace {

struct cube : dyn::pointwise_function<cube> {
  static constexpr std::string_view name = "cube";
  static auto forward(auto x) { return x * x * x; }
  static auto backward(auto grad, auto x) { return grad * 3 * x * x; }
};

struct gated : dyn::pointwise_function<gated> {
  static constexpr std::string_view name = "gated";
  static auto forward(auto x, auto scale, auto gate) { return where(gate > 0, x * scale, 0); }
  static auto backward(auto grad, auto x, auto scale, auto gate) {
    const auto open = where(gate > 0, grad, 0);
    return std::tuple(open * scale, open * x, std::nullopt);
  }
};

/// It calls each function that docs/custom-ops.md lists, and has no derivative.
template <class X>
X everything(const X& x) {
  const X parts = abs(x) + sign(x) + copysign(x, -1) + floor(x) + ceil(x) + trunc(x) + round(x) +
                  fmod(x, 0.25) + remainder(x, -0.25) + floor_divide(x, 0.25);
  const X powers = sqrt(x) + rsqrt(x) + pow(x, 1.7) + hypot(x, 2) + exp(x) + exp2(x) + expm1(x) + log(x) +
                   log2(x) + log10(x) + log1p(x) + logaddexp(x, 1);
  const X angles = sin(x) + cos(x) + tan(x) + asin(x) + acos(x) + atan(x) + atan2(x, -1) + sinh(x) + cosh(x) +
                   tanh(x) + asinh(x) + acosh(x + 1) + atanh(x);
  const X others = erf(x) + erfc(x) + erfinv(x) + lgamma(x) + digamma(x) + sigmoid(x) + logsigmoid(x) +
                   gelu(x) + silu(x) + mish(x);
  const X choices = where(((x > 0.5) & (x <= 1)) | ~(x != 0.25), 1, x) + minimum(0.5, x) + maximum(x, 0.5) +
                    clamp(x, 0.25, 0.5);
  return parts + powers + angles + others + choices;
}
struct medley : dyn::pointwise_function<medley> {
  static constexpr std::string_view name = "medley";
  static constexpr std::uint32_t cost = 800;
  static auto forward(auto x) { return everything(x); }
};

struct banned : dyn::pointwise_function<banned> {
  static constexpr std::string_view name = "banned";
  static auto forward(auto a, auto b) { return fma(a, 2, b); }
};

}  // namespace

template <>
struct dyn::disallow<banned> : std::true_type {};

TEST_CASE("a custom op computes in each floating type, and promotes and broadcasts") {
  CHECK(gives(LATER(cube::apply(doubles{-2, 1 + 0x1p-12})), {-8, 1 + 0x3p-12 + 0x3p-24 + 0x1p-36}));
  CHECK(gives(LATER(cube::apply(dyn::tensor<dyn::half>{13})), {2196}));  // 2197 is a tie
  CHECK(gives(LATER(cube::apply(dyn::tensor<dyn::bfloat16>{7})), {344}));
  CHECK(cube::apply(ints{2}).dtype() == dyn::dtype::float32);
  CHECK(gives(LATER(gated::apply(floats{{1}, {2}}, 3, floats{1, -1})), {2, 2}, {3, 0, 6, 0}));
}

TEST_CASE("a custom op's functions give the results of the tensor ops") {
  const floats x{0.25, 0.375, 0.9};
  CHECK(gives(LATER(medley::apply(x)), values_of(everything(x))));
}

TEST_CASE("a custom op has its name, and fuses") {
  const floats x{1, 2};
  const auto f = [](const floats& t) { return cube::apply(t + 1) * 2; };
  using statement = dyn::static_graph<decltype(f(x))>;
  static_assert(statement::size == 3 && statement::contains<cube>);
  const dyn::report report = dyn::explain(f, x);
  REQUIRE(report.graphs.size() == 1);
  CHECK(report.graphs[0].ops() == strings{"add", "cube", "mul"});
  CHECK(report.kernels == 1);
  CHECK(gives(LATER(f(x)), {16, 54}));
}

TEST_CASE("a custom op can be kept out of graphs in each of the three ways") {
  const floats x{1, 2};
  const body f = LATER(cube::apply(x + 1) * 2);
  CHECK(dyn::explain(dyn::compile(f, {.disallow = dyn::ops<cube>})).graphs.size() == 2);

  dyn::disallow_in_graph<cube>();
  CHECK(dyn::rules::lookup<cube>() == dyn::rule::graph_break);
  CHECK(dyn::explain(f).graphs.size() == 2);
  dyn::allow_in_graph<cube>();
  CHECK(dyn::rules::lookup<cube>() == dyn::rule::in_graph);
  CHECK(dyn::explain(f).graphs.size() == 1);

  const body g = LATER(banned::apply(x + 1, 1) * 2);
  CHECK(dyn::rules::lookup<banned>() == dyn::rule::graph_break);
  CHECK(dyn::explain(g).graphs.size() == 2);
  CHECK(holds(dyn::compile(g)(), {10, 14}));
}

TEST_CASE("a custom op's derivative nests, and is summed where an operand was broadcast") {
  const auto slope = dyn::grad([](const auto& x) { return sum(cube::apply(x)); });
  CHECK(gives(LATER(slope(floats{1, -2})), {3, 12}));
  CHECK(gives(LATER(slope(dyn::tensor<dyn::half>{1, -2})), {3, 12}));
  CHECK(gives(LATER(dyn::grad([&](const floats& x) { return sum(slope(x)); })(floats{1, -2})), {6, -12}));

  const auto total = [](const auto& x, const auto& scale, const auto& gate) {
    return sum(gated::apply(x, scale, gate));
  };
  const floats x{1, 2, 4}, gate{1, -1, 1};
  const auto [by_x, by_scale, by_gate] = dyn::grad<0, 1, 2>(total)(x, floats{3}, gate);
  CHECK(holds(by_x, {3, 0, 3}));
  CHECK(holds(by_scale, {5}));
  CHECK(holds(by_gate, {0, 0, 0}));
  CHECK(gives(LATER(dyn::grad(total)(x, 7, gate)), {7, 0, 7}));
}

TEST_CASE("a backward pass through a custom op with no derivative says so") {
  const auto slope = dyn::grad([](const floats& x) { return sum(medley::apply(x)); });
  CHECK(refuses(LATER(slope(floats{0.5})), {"medley", "no derivative"}));
}
