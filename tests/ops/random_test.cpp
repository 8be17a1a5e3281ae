// Random tensors: the generator's known answer, the distributions, and what a seed repeats.
#include <thread>

#include "support/expect.hpp"

using namespace expect;

namespace {

double moment(const numbers& values, int power) {
  double total = 0;
  for (const long double value : values) total += std::pow(static_cast<double>(value), power);
  return total / static_cast<double>(values.size());
}

constexpr int sample = 100000;  // each bound below is about five standard errors

}  // namespace

TEST_CASE("the generator is Philox4x32-10") {
  // Random123's known answer for a counter and key of zeros is 6627e8d5 e169c58d bc57ac4c 9b00dbd8.
  const auto block = dyn::detail::simd::philox(std::uint64_t{0}, 0);
  CHECK(block.word[0][0] == 0x6627e8d5);
  CHECK(block.word[1][0] == 0xe169c58d);
  CHECK(block.word[2][0] == 0xbc57ac4c);
  CHECK(block.word[3][0] == 0x9b00dbd8);
  dyn::manual_seed(0);
  CHECK(dyn::rand<float>({}).item() == 0x6627e8p-24F);
  dyn::manual_seed(0);
  CHECK(dyn::rand<double>({}).item() == 0x6627e8d5e169cp-52);
}

TEST_CASE_TEMPLATE("rand is uniform below 1", T, float, double, dyn::half, dyn::bfloat16) {
  dyn::generator source(1);
  const numbers values = values_of(dyn::rand<T>({sample}, source));
  CHECK(*std::min_element(values.begin(), values.end()) >= 0);
  CHECK(*std::max_element(values.begin(), values.end()) < 1);
  CHECK(std::abs(moment(values, 1) - 0.5) < 0.006);
  CHECK(std::abs(moment(values, 2) - 1.0 / 3) < 0.006);
}

TEST_CASE_TEMPLATE("randn has the moments of the standard normal", T, float, double) {
  dyn::generator source(2);
  const numbers values = values_of(dyn::randn<T>({sample}, source));
  CHECK(std::abs(moment(values, 1)) < 0.016);
  CHECK(std::abs(moment(values, 2) - 1) < 0.023);
  CHECK(std::abs(moment(values, 3)) < 0.06);
  CHECK(std::abs(moment(values, 4) - 3) < 0.16);
}

TEST_CASE("a seed gives the same bits compiled or not, through views and past unused draws") {
  const body draw = [] {
    dyn::manual_seed(7);
    dyn::rand<float>({5});
    const floats first = dyn::rand<float>({33, 7});
    return transpose(dyn::randn<float>({7, 33}), 0, 1) + flip(first, 0) + dyn::rand<float>({7});
  };
  CHECK(gives(draw, {33, 7}, values_of(draw())));
}

TEST_CASE("a stream is the same however it is cut or shared out") {
  dyn::generator whole(3);
  dyn::generator parts(3);
  const auto draw = [](dyn::generator& source, int count, int threads) {
    const dyn::num_threads limit(threads);
    return dyn::rand<float>({count}, source);
  };
  const floats head = draw(parts, 13, 1);
  CHECK(holds(dyn::cat({head, draw(parts, sample - 13, 3)}), values_of(draw(whole, sample, 1))));
}

TEST_CASE("a random tensor is drawn once, and each call draws anew") {
  const auto cancelled = [] {
    auto r = dyn::rand<float>({4});
    return r - r;
  };
  CHECK(gives(cancelled, {0, 0, 0, 0}));
  const auto apart = dyn::compile([] { return dyn::rand<float>({4}) - dyn::rand<float>({4}); });
  dyn::manual_seed(5);
  CHECK(values_of(apart()) != numbers(4, 0));

  const auto f = dyn::compile([](const floats& x) { return x + dyn::rand<float>({8}); });
  const floats x = counting({8});
  dyn::manual_seed(5);
  const numbers first = values_of(f(x));
  const numbers second = values_of(f(x));
  CHECK(first != second);
  dyn::manual_seed(5);
  CHECK(holds(f(x), first));
  CHECK(holds(f(x), second));
  dyn::manual_seed(6);
  CHECK(values_of(f(x)) != first);
  CHECK(f.stats().compiles == 1);
}

TEST_CASE("threads have their own default generators") {
  dyn::manual_seed(9);
  const numbers wanted = values_of(dyn::rand<float>({4}));
  dyn::manual_seed(9);
  numbers drawn[2];
  for (numbers& each : drawn) std::thread([&] { each = values_of(dyn::rand<float>({4})); }).join();
  CHECK(drawn[0] != drawn[1]);
  CHECK(holds(dyn::rand<float>({4}), wanted));
}
