// Measures what each mode and pass does to the time of a warm call, and what a call and each further op cost.
#include <cstdio>
#include <dyn/dyn.hpp>

#include "timing.hpp"

namespace {

using floats = dyn::tensor<float>;
using body = std::function<floats()>;
using action = std::function<void()>;

/// The median times of the two actions, over rounds in which they take turns.
std::pair<double, double> race(const action& first, const action& second) {
  constexpr int rounds = 9;
  constexpr double round_seconds = 0.004;
  mean_seconds(first, 3);
  mean_seconds(second, 3);
  const int times = 1 + static_cast<int>(round_seconds / mean_seconds(first, 3));
  double a[rounds], b[rounds];
  for (int round = 0; round < rounds; ++round) {
    a[round] = mean_seconds(first, times);
    b[round] = mean_seconds(second, times);
  }
  std::ranges::sort(a);
  std::ranges::sort(b);
  return {a[rounds / 2], b[rounds / 2]};
}

void compare(const char* choice, const dyn::options& settings, const char* work, const body& fn) {
  const auto standard = dyn::compile(fn), chosen = dyn::compile(fn, settings);
  standard();
  const double first = mean_seconds(chosen, 1);
  const auto [before, after] = race(standard, chosen);
  std::printf("| %s | %s | %.4g | %.4g | %.2f | %.3g |\n", choice, work, before * 1e6, after * 1e6,
              before / after, first * 1e3);
}

void print_overhead() {
  const floats x = dyn::randn({16});
  const auto sin_cos = dyn::compile([](const floats& t) { return sin(t) + cos(t); });
  const auto chain = dyn::compile([](const floats& t, int ops) {
    floats total = t;
    for (int k = 0; k < ops; ++k) total = total + t;
    return total;
  });
  const auto [call, short_chain] = race([&] { sin_cos(x); }, [&] { chain(x, 1); });
  const double long_chain = race([&] { chain(x, 101); }, [] {}).first;
  std::printf("A warm call of sin(x) + cos(x) on 16 floats: %.0f ns; each further op: %.0f ns\n", call * 1e9,
              (long_chain - short_chain) * 1e7);

  floats cache = dyn::zeros({256, 16});
  const floats weight = dyn::randn({16, 16});
  const auto decode = dyn::compile([&](floats h, int length) {
    cache.set({length - 1}, h);
    const floats keys = cache[dyn::slice(0, length)];
    h = h + matmul(softmax(matmul(keys, h), 0), keys);
    for (int layer = 0; layer < 4; ++layer) h = tanh(matmul(h, weight)) + h;
    return h;
  });
  int step = 0;
  const auto [growing, steady] = race([&] { decode(x, 48 + step++ % 33); }, [&] { decode(x, 64); });
  std::printf("A small decoding step: %.2f us at one length, %.2f us at a new length on each call\n\n",
              steady * 1e6, growing * 1e6);
}

body pointwise(std::int64_t length) {
  return [x = dyn::randn({length}), y = dyn::randn({length})] {
    const floats a = x * y + 1, b = a * a - x;
    return floats(b * a + y);
  };
}

body product(const dyn::shape& left, const dyn::shape& right) {
  return [a = dyn::randn(left), b = dyn::randn(right)] { return floats(matmul(a, b)); };
}

}  // namespace

int main() try {
  print_overhead();
  std::puts(
      "| Choice | Work | Standard, us | With it, us | Speed-up | First call, ms "
      "|\n|---|---|---|---|---|---|");
  const dyn::options reduced{.mode = dyn::mode::reduce_overhead}, tuned{.mode = dyn::mode::max_autotune};
  compare("reduce_overhead", reduced, "pointwise, 16", pointwise(16));
  compare("reduce_overhead", reduced, "pointwise, 1000", pointwise(1000));
  compare("reduce_overhead", reduced, "pointwise, 1M", pointwise(1'000'000));
  compare("reduce_overhead", reduced, "pointwise, 10M", pointwise(10'000'000));
  compare("max_autotune", tuned, "pointwise, 30000", pointwise(30'000));
  compare("max_autotune", tuned, "pointwise, 1M", pointwise(1'000'000));
  const floats x = dyn::randn({1000, 1000}), y = dyn::randn({1000, 1000}), z = dyn::randn({1000, 1000});
  compare("max_autotune", tuned, "x + transposed y, 1000x1000",
          [&] { return floats(x + transpose(y, 0, 1)); });
  compare("max_autotune", tuned, "64x784 by 784x256", product({64, 784}, {784, 256}));
  compare("max_autotune", tuned, "128x3072 by 3072x768", product({128, 3072}, {3072, 768}));
  compare("matmul-padding", {.passes = {{"matmul-padding", true}}}, "257x255 by 255x253",
          product({257, 255}, {255, 253}));
  compare("kernel-mm off", {.passes = {{"kernel-mm", false}}}, "384x512 by 512x384",
          product({384, 512}, {512, 384}));
  compare("kernel-bmm off", {.passes = {{"kernel-bmm", false}}}, "12 of 128x64 by 64x128",
          product({12, 128, 64}, {12, 64, 128}));
  const floats image = dyn::randn({1, 64, 28, 28}), filters = dyn::randn({64, 64, 3, 3});
  compare("kernel-convolution off", {.passes = {{"kernel-convolution", false}}}, "3x3, 64 channels, 28x28",
          [&] { return floats(conv2d(image, filters, {}, 1, 1)); });
  const body shared = [&] {
    const floats value = x * y + z;
    return floats(value - sum(value));
  };
  compare("rematerialize-threshold 0", {.passes = {{"rematerialize-threshold", 0}}},
          "v - sum(v), v = x * y + z, 1M", shared);
  compare("rematerialize-acc-threshold 1", {.passes = {{"rematerialize-acc-threshold", 1}}}, "pointwise, 1M",
          pointwise(1'000'000));
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
