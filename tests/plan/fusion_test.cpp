// How many kernels the fused back end makes of typical programs, and what its passes remove.
#include <doctest/doctest.h>

#include <dyn/dyn.hpp>
#include <dyn/plan/fused_plan.hpp>

namespace {

using dyn::slice;
using tensor = dyn::tensor<float>;
using body = std::function<tensor(const tensor&, const tensor&)>;

/// Inputs for a plan: only their sizes matter.
tensor sized(const dyn::shape& sizes) { return dyn::ones<float>(sizes); }

dyn::report report_of(const body& fn, const tensor& x, const tensor& y, bool dynamic = false) {
  dyn::report found = dyn::explain(dyn::compile(fn, {.dynamic = dynamic}), x, y);
  REQUIRE(found.graphs.size() == 1);
  CHECK_NOTHROW(dyn::verify(found.graphs[0]));
  return found;
}

/// The kernels launched, which must be as many with symbolic sizes as with fixed ones.
std::int64_t kernels(const body& fn, const dyn::shape& x = {48, 80}, const dyn::shape& y = {48, 80}) {
  const dyn::report fixed = report_of(fn, sized(x), sized(y));
  CHECK(std::ssize(fixed.plans[0]) == fixed.kernels);
  CHECK(report_of(fn, sized(x), sized(y), true).kernels == fixed.kernels);
  return fixed.kernels;
}

/// The passes over each tile of a program that is one kernel.
std::size_t steps(const body& fn) {
  const dyn::report found = report_of(fn, sized({48, 80}), sized({48, 80}));
  REQUIRE(found.plans[0].size() == 1);
  return found.plans[0][0].steps;
}

// Each of these is one op in a statement, which keeps the counts of steps plain.
tensor plus(const tensor& a, const tensor& b) { return a + b; }
tensor minus(const tensor& a, const tensor& b) { return a - b; }
tensor times(const tensor& a, const tensor& b) { return a * b; }
tensor exp_of(const tensor& a) { return exp(a); }

#define BODY(...) \
  body([&]([[maybe_unused]] const tensor& x, [[maybe_unused]] const tensor& y) -> tensor { __VA_ARGS__; })

TEST_CASE("a pointwise chain is one kernel, with broadcasts too") {
  const body chain = BODY(tensor h = x; for (int i = 0; i < 20; ++i) h = plus(times(h, y), x); return h);
  CHECK(kernels(chain) == 1);
  CHECK(kernels(chain, {48, 80}, {80}) == 1);
  CHECK(kernels(chain, {48, 1}, {80}) == 1);
  CHECK(kernels(chain, {5, 48, 80}, {}) == 1);
  CHECK(kernels(BODY(return plus(x, exp_of(y))), {48, 80}, {48, 1}) == 1);
}

TEST_CASE("shifted slices fuse, of inputs and of computed values") {
  const auto difference = [](const tensor& t) { return minus(t[slice(1, dyn::end)], t[slice(0, -1)]); };
  CHECK(kernels(BODY(return times(difference(x), difference(y)))) == 1);
  CHECK(kernels(BODY(return difference(times(x, y)))) == 1);
  CHECK(kernels(BODY(return plus(dyn::flip(times(x, y), {1}), x))) == 1);
  CHECK(kernels(BODY(return times(x, y)[slice(0, dyn::end, 2)])) == 1);
}

TEST_CASE("views between pointwise ops fuse") {
  CHECK(kernels(BODY(return plus(dyn::transpose(exp_of(x), 0, 1), y)), {48, 80}, {80, 48}) == 1);
  CHECK(kernels(BODY(return plus(dyn::reshape(exp_of(x), {-1}), y)), {48, 80}, {48 * 80}) == 1);
  CHECK(kernels(BODY(return plus(dyn::reshape(exp_of(x), {48, 8, 10}), y)), {48, 80}, {10}) == 1);
  CHECK(kernels(BODY(return plus(dyn::unsqueeze(times(x, x), 0), y)), {48, 80}, {3, 48, 80}) == 1);
  CHECK(kernels(BODY(return dyn::transpose(x, 0, 1))) == 0);
}

TEST_CASE("reductions along any axes fuse with what comes before and after") {
  for (const dyn::dims& axes : {dyn::dims{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}}) {
    CHECK(kernels(BODY(return dyn::sum(times(x, y), axes)), {6, 20, 40}, {40}) == 1);
    CHECK(kernels(BODY(return exp_of(dyn::amax(times(x, y), axes))), {6, 20, 40}, {40}) == 1);
    CHECK(kernels(BODY(return minus(x, dyn::mean(x, axes, true))), {6, 20, 40}) == 1);
  }
}

TEST_CASE("softmax and layer norm are one kernel along any axis, written by hand or not") {
  for (const int axis : {0, 1, 2}) {
    CAPTURE(axis);
    const body softmax = [&](const tensor& x, const tensor& /*y*/) -> tensor {
      const tensor e = exp_of(minus(x, dyn::amax(x, axis, true)));
      return e / dyn::sum(e, axis, true);
    };
    const body layer_norm = [&](const tensor& x, const tensor& y) {
      const tensor centred = minus(x, dyn::mean(x, axis, true));
      return times(times(centred, rsqrt(dyn::mean(times(centred, centred), axis, true) + 1e-5)), y);
    };
    for (const body& fn :
         {softmax, layer_norm, BODY(return dyn::softmax(x, axis)), BODY(return dyn::var(x, axis))}) {
      CHECK(kernels(fn, {6, 20, 40}, {40}) == 1);
      CHECK(kernels(fn, {24, 24, 24}, {24}) == 1);
      CHECK(kernels(fn, {8, 60, 300}, {300}) == 1);
    }
  }
}

TEST_CASE("a reduction too big for the cache is stored, and the report says why") {
  const dyn::report found = report_of(BODY(return minus(x, dyn::mean(x, 1, true))), sized({2, 1 << 18}), {});
  REQUIRE(found.kernels == 2);
  REQUIRE(found.plans[0][0].not_fused.size() == 1);
  CHECK(found.plans[0][0].not_fused[0].find("cache") != std::string::npos);
}

TEST_CASE("a matrix product fuses with the loop after it, and not the one before") {
  CHECK(kernels(BODY(return exp_of(dyn::matmul(times(x, x), y))), {48, 80}, {80, 7}) == 2);
}

TEST_CASE("constants are folded, common subexpressions shared, and dead code dropped") {
  CHECK(steps(BODY(return plus(times(x, y), exp_of(x)))) == 3);
  CHECK(steps(BODY(const tensor one = dyn::ones<float>(x.shape());
                   return times(x, exp_of(plus(one, one))))) == 1);
  CHECK(steps(BODY(return plus(exp_of(times(x, y)), exp_of(times(x, y))))) == 3);
  CHECK(steps(BODY(exp_of(dyn::matmul(x, dyn::transpose(y, 0, 1))); return plus(x, y))) == 1);
}

TEST_CASE("an update takes the buffer of an input that nobody else holds") {
  const auto update = dyn::compile([](tensor& x, const tensor& y) {
    x = plus(times(x, y), y);
    x.set({3}, y[0]);
  });
  const auto address = [](const tensor& t) { return dyn::to_eigen(t).data(); };
  const tensor y = sized({48, 80});
  tensor x = sized({48, 80});
  const float* const before = address(x);
  update(x, y);
  CHECK(address(x) == before);
  CHECK(update.stats().bytes_copied == 0);

  const tensor held = x;
  update(x, y);
  CHECK(address(x) != before);
  CHECK(held.index({0, 0}).item() == 2);
  CHECK(x.index({0, 0}).item() == 3);
}

TEST_CASE("temporaries that do not live at once share their memory") {
  const body products = BODY(tensor h = x; for (int i = 0; i < 10; ++i) h = dyn::matmul(h, y); return h);
  const dyn::report found = report_of(products, sized({8, 8}), sized({8, 8}));
  const dyn::detail::program code = dyn::detail::lower(found.graphs[0], 0, true);
  dyn::detail::fused_layout plan = lay_out(found.graphs[0], code, make_groups(code, {}));
  plan_memory(plan, false);
  CHECK(plan.slot_count == 2);
}

TEST_CASE("a reduction of a whole large array leaves its readers to a loop that threads can share") {
  const body scaled = [](const tensor& x, const tensor& /*y*/) -> tensor { return x / amax(x); };
  CHECK(kernels(scaled, {8192}) == 1);
  CHECK(kernels(scaled, {8193}) == 2);
  CHECK(kernels(scaled, {128, 128}) == 2);
}

TEST_CASE("the benchmark's programs make few kernels") {
  CHECK(kernels(BODY(return dyn::softmax(x * 0.125, -1)), {64, 1024}) == 1);
  CHECK(kernels(BODY(return dyn::gelu(plus(x, y), "tanh")), {64, 1024}, {1024}) == 1);
  CHECK(kernels(BODY(return dyn::layer_norm(plus(x, x), {768}, y, y)), {64, 768}, {768}) == 1);
  CHECK(kernels(BODY(return times(x, rsqrt(dyn::sum(times(x, x), 1, true)))), {100'000, 3}) == 1);

  const body black_scholes = [](const tensor& spot, const tensor& years) {
    const auto cdf = [](const tensor& d) -> tensor { return 0.5 * (1 + erf(d * 0.70710678)); };
    const tensor spread = 0.2 * sqrt(years);
    const tensor d1 = (log(spot) + 0.07 * years) / spread;
    return minus(times(spot, cdf(d1)), times(exp_of(-0.05 * years), cdf(minus(d1, spread))));
  };
  CHECK(kernels(black_scholes) == 1);

  const body heat = [](const tensor& u, const tensor& /*y*/) -> tensor {
    const slice before(0, -2), inner(1, -1), after(2, dyn::end);
    const tensor mid = u.index({inner, inner});
    return mid + 0.1 * (u.index({before, inner}) + u.index({after, inner}) + u.index({inner, before}) +
                        u.index({inner, after}) - 4 * mid);
  };
  CHECK(steps(heat) == 1);

  const body nbody = [](const tensor& p, const tensor& /*y*/) -> tensor {
    const tensor d = minus(dyn::unsqueeze(p, 2), dyn::unsqueeze(p, 1));
    const tensor r = rsqrt(dyn::sum(times(d, d), 0) + 1e-3);
    return dyn::sum(times(d, times(times(r, r), r)), 2);
  };
  CHECK(kernels(nbody, {3, 1024}) == 1);

  const body standardize_columns = [](const tensor& x, const tensor& /*y*/) {
    const tensor centred = minus(x, dyn::mean(x, 0));
    return times(centred, rsqrt(dyn::mean(times(centred, centred), 0) + 1e-5));
  };
  CHECK(kernels(standardize_columns, {512, 256}) == 1);
  CHECK(kernels(standardize_columns, {8192, 256}) <= 3);  // tall columns are read once for each reduction

  const auto adam = [](tensor& p, const tensor& g, tensor& m, tensor& v) {
    m = m * 0.9 + g * 0.1;
    v = v * 0.999 + g * g * 0.001;
    p -= 1e-3 * m / (sqrt(v) + 1e-8);
  };
  tensor p = sized({500}), g = sized({500}), m = sized({500}), v = sized({500});
  const dyn::report found = dyn::explain(adam, p, g, m, v);
  REQUIRE(found.kernels == 1);
  CHECK(found.plans[0][0].steps <= 4);
}

#undef BODY

}  // namespace
