// Scans, positions, norms and losses on long, special and bad inputs. The op table has the ordinary ones.
#include <algorithm>
#include <utility>

#include "support/expect.hpp"

using namespace expect;
using dyn::index_error;
using dyn::shape_error;
using std::nullopt;

TEST_CASE("argmax finds the first NaN or the first of equals, at any length") {
  for (const std::size_t length : {2, 7, 8, 9, 16, 17, 33, 1000, 200000}) {
    CAPTURE(length);
    std::vector<float> values(length, -inf);
    floats x = dyn::from(values);
    CHECK(gives(LATER(argmax(x)), {}, {0}));
    values.back() = not_a_number;
    x = dyn::from(values);
    CHECK(gives(LATER(argmax(x)), {}, {length - 1.0L}));
    values[length / 3] = not_a_number;
    x = dyn::from(values);
    const std::size_t first = length / 3;
    CHECK(gives(LATER(argmin(x)), {}, {static_cast<long double>(first)}));
  }
}

TEST_CASE("argmax is exact past the integers that a float holds") {
  constexpr std::int64_t last = (1 << 24) + 1;
  const auto f =
      dyn::compile(body(LATER(argmax(dyn::cast<float>(dyn::arange<std::int32_t>(last + 1) == last)))));
  CHECK(holds(f(), {}, {last}));
}

TEST_CASE("argmax of a large tensor, which runs in parts, finds the first of equals along any axes") {
  constexpr std::int64_t rows = 1500, columns = 1501;
  for (const bool by_columns : {false, true}) {
    bytes x = by_columns ? bytes(transpose(dyn::zeros<std::uint8_t>({columns, rows}) + 1, 0, 1))
                         : dyn::ones<std::uint8_t>({rows, columns});
    for (const auto& [i, j] : {std::pair{900, 1400}, {1200, 3}, {1200, 1400}}) x.set({i, j}, 7);
    CHECK(holds(argmax(x), {}, {900.0L * columns + 1400}));
    numbers down(columns, 0), across(rows, 0);
    down[3] = 1200, down[1400] = 900, across[900] = 1400, across[1200] = 3;
    CHECK(holds(argmax(x, 0), down));
    CHECK(holds(argmax(x, 1), across));
  }
}

TEST_CASE("max and min leave the standard library's alone") {
  using namespace std;
  using namespace dyn;
  const floats x{{1, 5}, {4, 2}};
  CHECK(max(1, 2) + min({3, 4}) + min(5, 6, less{}) == 10);
  CHECK(holds(max(x), {}, {5}));
  const auto [values, indices] = min(x, 1);
  CHECK(holds(values, {1, 2}));
  CHECK(holds(indices, {0, 1}));
}

TEST_CASE("a scan of many lines matches a plain loop, on any number of threads") {
  constexpr std::int64_t rows = 150, columns = 1103;
  const floats x = counting({rows, columns});
  numbers down = values_of(x), along = down;
  for (std::size_t i = 0; i < down.size(); ++i) {
    if (i >= columns) down[i] += down[i - columns];
    if (i % columns != 0) along[i] += along[i - 1];
  }
  for (const int threads : {1, 3}) {
    const dyn::num_threads limit(threads);
    CHECK(holds(cumsum(x, 0), {rows, columns}, down, 6e-8));
    CHECK(holds(cumsum(x, 1), {rows, columns}, along, 6e-8));
    CHECK(holds(transpose(cumsum(transpose(x, 0, 1), 1), 0, 1), {rows, columns}, down, 6e-8));
  }
}

TEST_CASE("a scan along short or few lines covers each of them") {
  const dyn::num_threads limit(2);
  for (const auto& [rows, columns] : {std::pair{2735, 3}, {3, 5}, {7, 5000}, {10, 4099}}) {
    const floats x = dyn::ones<float>({rows, columns}) * unsqueeze(counting({rows}), 1);
    numbers wanted = values_of(x);
    for (std::size_t i = 0; i < wanted.size(); ++i) wanted[i] *= i % columns + 1;
    CHECK(holds(cumsum(x, 1), {rows, columns}, wanted));
  }
}

TEST_CASE("long rows and large values keep their accuracy") {
  constexpr std::int64_t length = 1 << 20;
  const floats tenths = dyn::from(std::vector<float>(length, 0.1F));
  CHECK(gives(LATER(cumsum(tenths, 0)[-1]), {}, {0.1L * length}, 1e-6));
  CHECK(gives(LATER(norm(tenths)), {}, {102.4}, 1e-6));
  CHECK(gives(LATER(logsumexp(tenths, 0)), {}, {0.1L + std::log(1.0L * length)}, 1e-6));
  CHECK(gives(LATER(cross_entropy(tenths, longs{length - 1})), {}, {std::log(1.0L * length)}, 1e-6));
  CHECK(gives(LATER(std_dev(floats{100000, 100001, 100002})), {}, {1}));
  const floats large{1e6, 1e6};
  CHECK(gives(LATER(log_softmax(large, 0)), {2}, numbers(2, -std::log(2.0L)), 1e-6));
  CHECK(gives(LATER(cross_entropy(large, longs{0})), {}, {std::log(2.0L)}, 1e-6));
  const floats sure{-30, 30, 200};
  CHECK(gives(LATER(binary_cross_entropy_with_logits(sure, floats{0, 1, 0}, nullopt, "none")), {3},
              {std::exp(-30.0L), std::exp(-30.0L), 200}, 1e-6));
}

TEST_CASE("a class that is ruled out adds nothing, and a row of only -inf gives NaN") {
  for (const std::int64_t length : {2, 9, 33, 1000}) {
    CAPTURE(length);
    std::vector<float> logits(length, -inf), probabilities(length, 0);
    const floats none = dyn::from(logits);
    logits.back() = probabilities.back() = 1;
    const floats one = dyn::from(logits), target = dyn::from(probabilities);
    CHECK(gives(LATER(log_softmax(none, 0)), numbers(length, not_a_number)));
    CHECK(gives(LATER(logsumexp(none, 0)), {}, {-inf}));
    CHECK(gives(LATER(cross_entropy(one, longs{length - 1})), {}, {0}));
    CHECK(gives(LATER(cross_entropy(one, longs{0})), {}, {inf}));
    CHECK(gives(LATER(cross_entropy(one, target)), {}, {0}));
    CHECK(gives(LATER(cross_entropy(none, longs{-100}, nullopt, -100, "sum")), {}, {0}));
  }
}

TEST_CASE("batch_norm updates the caller's statistics inside one graph") {
  floats x{{1, 10}, {3, 30}};
  x.set_requires_grad(true);
  floats mean{0, 0};
  std::optional<floats> variance = floats{1, 1};
  const floats before = mean;
  const auto train = dyn::compile(body(LATER(batch_norm(x, mean, variance, nullopt, nullopt, true, 0.5))),
                                  {.fullgraph = true});
  for (int call = 0; call < 2; ++call) CHECK(holds(train(), {2, 2}, {-1, -1, 1, 1}, 1e-5));
  CHECK(holds(mean, {1.5, 15}));
  CHECK(holds(*variance, {1.75, 150.25}));
  CHECK(holds(before, {0, 0}));
  CHECK_FALSE(mean.requires_grad());

  floats too_long{1, 1, 1};
  CHECK(
      refuses<shape_error>(LATER(batch_norm(x, mean, too_long, {}, {}, true)), {"batch_norm", "[2]", "[3]"}));
  CHECK(refuses(LATER(batch_norm(x, mean, std::as_const(variance), {}, {}, true)), {"batch_norm", "const"}));
  CHECK(refuses<shape_error>(LATER(batch_norm(counting({1, 2}), mean, variance, {}, {}, true)),
                             {"[1, 2]", "larger batch"}));
  CHECK(holds(mean, {1.5, 15}));
}

TEST_CASE("a bad label throws at once, or at the return if the graph computes it") {
  const floats x = counting({2, 3});
  const longs labels{0, 3};
  CHECK(refuses<index_error>(LATER(nll_loss(x, longs{-1, 0})), {"nll_loss", "label -1", "3 classes"}));
  CHECK(refuses<index_error>(LATER(cross_entropy(x, longs{0, 1LL << 32})), {"label 4294967296"}));
  CHECK(refuses<index_error>(LATER(cross_entropy(x, labels + 1)), {"cross_entropy", "label 4"}));
  bool went_on = false;
  const body fn = [&]() -> dyn::any_tensor {
    floats loss = cross_entropy(x, labels);
    went_on = true;
    return loss;
  };
  CHECK(refuses<index_error>(fn, {"label 3", "3 classes"}));
  CHECK_FALSE(went_on);
}

TEST_CASE("norms and losses refuse arguments that do not fit") {
  const floats x = counting({2, 3});
  const floats pair{1, 2};
  const longs labels{0, 1};
  CHECK(refuses<shape_error>(LATER(argmax(counting({2, 0}), 1)), {"argmax", "axis 1", "[2, 0]"}));
  CHECK(refuses<shape_error>(LATER(norm(counting({0}), inf)), {"norm", "empty"}));
  CHECK(refuses(LATER(norm(x, "nuc")), {"norm", "\"nuc\""}));
  CHECK(refuses<index_error>(LATER(cumsum(x, 2)), {"cumsum", "axis 2"}));
  CHECK(refuses<shape_error>(LATER(rms_norm(x, {2})), {"rms_norm", "[2]", "[2, 3]"}));
  CHECK(refuses<shape_error>(LATER(group_norm(x, 2)), {"group_norm", "3 channels", "2 groups"}));
  CHECK(refuses<shape_error>(LATER(group_norm(x, 0)), {"0 groups"}));
  CHECK(refuses<shape_error>(LATER(group_norm(x, 3, pair)), {"[3], not [2]"}));
  CHECK(refuses<shape_error>(LATER(batch_norm(pair, pair, pair)), {"batch_norm", "[batch, channels"}));
  CHECK(refuses(LATER(batch_norm(x, nullopt, nullopt)), {"batch_norm", "running_mean"}));
  CHECK(refuses(LATER(batch_norm(x, {}, {}, {}, {}, true, 0.1, 0)), {"eps is 0"}));
  CHECK(refuses<shape_error>(LATER(mse_loss(x, pair)), {"mse_loss", "[2, 3]", "[2]"}));
  CHECK(refuses<shape_error>(LATER(mse_loss(x, x, "sum", pair)), {"weight", "[2, 3], not [2]"}));
  CHECK(refuses(LATER(mse_loss(x, x, "average")), {"mse_loss", "\"average\"", "\"mean\""}));
  CHECK(refuses(LATER(huber_loss(x, x, "mean", 0)), {"huber_loss", "delta is 0"}));
  CHECK(refuses<shape_error>(LATER(binary_cross_entropy_with_logits(x, x[0])), {"[2, 3], not [3]"}));
  CHECK(refuses<shape_error>(LATER(binary_cross_entropy_with_logits(x, x, pair)), {"weight", "[2]"}));
  CHECK(refuses<shape_error>(LATER(cross_entropy(x, longs{0})), {"labels", "[2], not [1]"}));
  CHECK(refuses<shape_error>(LATER(cross_entropy(x, pair)), {"probabilities", "[2, 3], not [2]"}));
  CHECK(refuses<shape_error>(LATER(cross_entropy(x, labels, pair)), {"weight", "[3]", "[2]"}));
  CHECK(refuses(LATER(cross_entropy(x, labels, {}, -100, "mean", 1.5)), {"label_smoothing is 1.5"}));
  CHECK(refuses(LATER(cross_entropy(x, x, {}, 0)), {"ignore_index is 0"}));
}

TEST_CASE("a norm or a loss is one op, and its gradient takes few kernels") {
  floats x = counting({300, 2000});
  x.set_requires_grad(true);
  const floats weight = counting({2000});
  const longs labels = dyn::from(std::vector<std::int64_t>(300, 7));
  const auto kernels_with_gradient = [&](const char* name, const body& fn) {
    CHECK(dyn::explain(fn).graphs[0].ops() == strings{name});
    const floats seed = counting(fn().shape());
    const body both = [&] {
      x.zero_grad();
      const floats y = fn().as<float>();
      y.backward(seed);
      return y;
    };
    return dyn::explain(both).kernels;
  };
  CHECK(kernels_with_gradient("softmax", LATER(softmax(x, 1))) == 1);
  CHECK(kernels_with_gradient("rms_norm", LATER(rms_norm(x, {2000}, weight))) == 1);
  CHECK(kernels_with_gradient("layer_norm", LATER(layer_norm(x, {2000}, weight, weight))) == 1);
  // Two of these are as large as the input.
  CHECK(kernels_with_gradient("cross_entropy", LATER(cross_entropy(x, labels))) <= 5);
}

TEST_CASE("the gradients of group_norm read its input in one kernel") {
  const floats x = counting({4, 16, 3000}), seed = counting({4, 16, 3000}), weight = counting({16});
  const auto loss = [&](const floats& in, const floats& w, const floats& b) -> floats {
    return sum(group_norm(in, 2, w, b) * seed);
  };
  const dyn::report found = dyn::explain([&] { return dyn::grad<0, 1, 2>(loss)(x, weight, weight); });
  const auto is_large = [](const dyn::kernel_info& kernel) {
    return kernel.sizes.size() == 4 && kernel.sizes[3] == 3000;
  };
  CHECK(std::ranges::count_if(found.plans.at(0), is_large) == 1);
}

TEST_CASE("class weights that want a gradient from labels are refused") {
  floats weight{1, 2};
  weight.set_requires_grad(true);
  CHECK(
      throws([&] { cross_entropy(floats{0, 1}, longs{1}, weight).backward(); }, {"cross_entropy", "detach"}));
}
