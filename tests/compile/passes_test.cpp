// The passes that change which kernels a plan has.
#include "support/passes.hpp"

#include <doctest/doctest.h>

namespace expect {
namespace {

/// How many kernels compute a node with this op.
std::size_t kernels_with(const dyn::report& report, std::string_view op) {
  const auto is_it = [&](dyn::graph::value_id node) { return report.graphs.at(0).value(node).op == op; };
  return static_cast<std::size_t>(std::ranges::count_if(
      report.plans.at(0),
      [&](const dyn::kernel_info& kernel) { return std::ranges::any_of(kernel.nodes, is_it); }));
}

TEST_CASE("rematerialize-threshold decides whether a shared value is computed again") {
  const floats a = scattered({40, 40}, 1), b = scattered({40, 40}, 2), c = scattered({40, 40}, 3);
  const body fn = [&] {
    const floats shared = a - b * c * a;  // it reads three arrays, and two kernels read it
    return matmul(shared + 1, b) * shared;
  };
  const auto with = [](int reads) { return dyn::options{.passes = {{"rematerialize-threshold", reads}}}; };
  CHECK(kernels_with(explained(fn, with(3)), "sub") == 2);
  CHECK(kernels_with(explained(fn, with(2)), "sub") == 1);
  CHECK(mentions(printed(explained(fn, with(2))), {"sub", "more reads than rematerialize-threshold"}));
  for (const int reads : {0, 2, 3, 1000}) CHECK(agrees(fn, with(reads)));
}

TEST_CASE("rematerialize-acc-threshold stores a value once it has gathered too many reads") {
  std::vector<floats> terms;
  terms.reserve(100);
  for (int k = 0; k < 100; ++k) terms.push_back(scattered({50}, k));
  std::size_t count = 8;
  const body fn = [&] {
    floats total = terms[0];
    for (std::size_t k = 1; k < count; ++k) total = total + terms[k];
    return total;
  };
  const auto with = [](int reads) {
    return dyn::options{.passes = {{"rematerialize-acc-threshold", reads}}};
  };
  CHECK(explained(fn, {}).kernels == 1);
  CHECK(explained(fn, with(7)).kernels == 1);
  CHECK(explained(fn, with(3)).kernels == 3);  // after the fourth term, after the seventh, and the last
  CHECK(explained(fn, with(0)).kernels == 7);
  CHECK(mentions(printed(explained(fn, with(3))), {"more reads than rematerialize-acc-threshold"}));
  for (const int reads : {0, 3}) CHECK(agrees(fn, with(reads)));
  count = 100;
  CHECK(explained(fn, with(80)).kernels == 2);
  CHECK(explained(fn, with(99)).kernels == 1);
}

/// Products in each layout, with their gradients.
std::vector<body> products() {
  const auto of = [](const dyn::shape& left, const dyn::shape& right) -> body {
    return [a = scattered(left, 1), b = scattered(right, 2)] { return matmul(a, b); };
  };
  const floats a = scattered({21, 19}), w = scattered({35, 19}, 2), bias = scattered({35}, 3);
  return {of({201, 261}, {261, 195}),
          of({3, 1, 13, 9}, {2, 9, 27}),
          of({13, 9}, {3, 9, 27}),
          of({3, 13, 9}, {9, 27}),
          of({40}, {40, 7}),
          of({7, 40}, {40}),
          of({40}, {40}),
          of({13, 0}, {0, 27}),
          of({0, 4}, {4, 3}),
          [=] { return relu(linear(a, w, bias)); },
          [=] { return matmul(flip(a, 0), transpose(flip(w, 1), 0, 1)); },
          [=] {
            return dyn::grad([&](const floats& t) { return sum(relu(matmul(a, t))); })(
                floats(transpose(w, 0, 1)));
          },
          [=] { return matmul(dyn::cast<double>(w), transpose(dyn::cast<double>(a), 0, 1)); }};
}

TEST_CASE("no pass takes a user's op for the built-in one of the same name") {
  const floats a = scattered({130, 130}, 1), b = scattered({130, 130}, 2);
  const dyn::options others{.passes = {{"kernel-mm", false}, {"kernel-convolution", false}}};
  for (const char* name : {"linear", "conv2d"}) {
    const dyn::custom_op second = dyn::register_op(name, {.kernel = [](auto in) { return in[1]; }});
    const auto first = dyn::allow_in_graph([](const floats& x, const floats& /*y*/) { return x; }, name);
    const body fn = LATER(second(a, b) - first(a, b));
    CHECK(agrees(fn, others));
    CHECK(agrees(fn, {.mode = dyn::mode::max_autotune}));
  }
}

TEST_CASE("kernel-mm and kernel-bmm choose between our kernels and Eigen's product") {
  const floats a = scattered({20, 20}), batch = scattered({2, 20, 20});
  const body both = LATER(matmul(matmul(batch, a) + 1, batch) + 1);
  for (const std::string prefix : {"kernel-", "triton-"}) {
    CHECK(effects(both, {.passes = {{prefix + "mm", false}}}) == strings{"kernel-mm: Eigen's product"});
    CHECK(effects(both, {.passes = {{prefix + "bmm", false}}}) == strings{"kernel-bmm: Eigen's product"});
    CHECK(effects(both, {.passes = {{prefix + "mm", true}, {prefix + "bmm", true}}}).empty());
  }
  const dyn::options by_eigen{.passes = {{"kernel-mm", false}, {"kernel-bmm", false}}};
  CHECK(explained(both, {}).kernels == 2);
  CHECK(explained(both, by_eigen).kernels == 4);  // Eigen's product takes no epilogue
  for (int k = 0; const body& fn : products()) {
    const int number = k++;  // INFO evaluates its arguments only when a check fails
    INFO("product ", number);
    CHECK(agrees(fn, by_eigen));
  }
}

TEST_CASE("Eigen's product gives the same bits on any number of threads") {
  const floats a = dyn::randn({400, 300}), b = dyn::randn({300, 200});
  const auto on = [&](int threads) {
    return values_of(
        dyn::compile(body(LATER(matmul(a, b))), {.passes = {{"kernel-mm", false}}, .threads = threads})());
  };
  const numbers alone = on(1);
  CHECK(on(3) == alone);
  CHECK(near(alone, values_of(matmul(a, b))));
}

TEST_CASE("matmul-padding pads awkward sizes, and leaves whole tiles and vectors alone") {
  const dyn::options padding{.passes = {{"matmul-padding", true}}};
  const floats awkward = scattered({47, 47}), whole = scattered({48, 48});
  CHECK(effects(LATER(matmul(awkward, awkward)), padding) ==
        strings{"matmul-padding: 47 by 47 is computed as 48 by 48"});
  CHECK(effects(LATER(matmul(whole, whole)), padding).empty());
  CHECK(effects(LATER(matmul(awkward[0], awkward)), padding).empty());
  for (int k = 0; const body& fn : products()) {
    const int number = k++;  // INFO evaluates its arguments only when a check fails
    INFO("product ", number);
    CHECK(agrees(fn, padding));
  }
  std::int64_t rows = 47;
  const body part = LATER(matmul(awkward[dyn::slice(0, rows)], awkward));
  const auto f = dyn::compile(part, {.dynamic = true, .passes = padding.passes});
  for (; rows >= 0; --rows) CHECK(holds(f(), {rows, 47}, values_of(part())));
}

TEST_CASE("kernel-convolution chooses between our kernels and Eigen's product") {
  const floats x = scattered({2, 4, 11, 12}), w = scattered({6, 2, 3, 2}, 2), bias = scattered({6}, 3);
  const floats full = scattered({5, 4, 4, 3}, 4), back = scattered({4, 3, 3, 2}, 5);
  const auto loss = [](const floats& image, const floats& weight) -> floats {
    return sum(relu(conv2d(image, weight, {}, {2, 1}, {1, 2}, {1, 2}, 2)));
  };
  const body convolutions[] = {LATER(conv2d(x, w, bias, {2, 1}, {1, 2}, {1, 2}, 2)),
                               LATER(conv2d(flip(x[1], 0), full, {}, 1, "same")),
                               LATER(conv_transpose2d(x, back, bias, {2, 3}, 1, {1, 0}, 2, {2, 1})),
                               LATER(dyn::grad<0>(loss)(x, w)), LATER(dyn::grad<1>(loss)(x, w))};
  for (const body& fn : convolutions) {
    INFO("convolution ", &fn - convolutions);
    const std::size_t count = &fn - convolutions < 3 ? 1 : 2;
    CHECK(effects(fn, {.passes = {{"triton-convolution", false}}}) ==
          strings(count, "kernel-convolution: Eigen's product"));
    CHECK(agrees(fn, {.passes = {{"kernel-convolution", false}}}));
  }
  CHECK(effects(convolutions[0], {.passes = {{"kernel-convolution", true}}}).empty());
}

}  // namespace
}  // namespace expect
