// Random integers, masks and choices: their distributions from fixed seeds, their streams and their errors.
#include <map>

#include "support/expect.hpp"

using namespace expect;

namespace {

/// Whether each value turns up as often as its chance says, to five standard errors, and no other does.
verdict follows(const dyn::any_tensor& drawn, const std::map<long double, double>& chances) {
  std::map<long double, double> counts;
  for (const long double value : values_of(drawn)) {
    if (!chances.contains(value)) return {dyn::detail::join({value, " was drawn"})};
    ++counts[value];
  }
  const auto n = static_cast<double>(drawn.numel());
  for (const auto& [value, p] : chances) {
    if (std::abs(counts[value] - n * p) > 5 * std::sqrt(n * p * (1 - p)))
      return {dyn::detail::join({value, " was drawn ", counts[value], " times, not about ", n * p})};
  }
  return {};
}

constexpr int sample = 30000;

}  // namespace

TEST_CASE("randint is even over small and huge ranges") {
  dyn::manual_seed(0);
  // The whole part of 10^18 times 0x0.6627e8d5e169c58dbc57ac4c9b00dbd8, the generator's known answer.
  CHECK(dyn::randint(1000000000000000000, {}).item() == 399046470848964573);
  CHECK(follows(dyn::randint(-1, 2, {sample}), {{-1, 1.0 / 3}, {0, 1.0 / 3}, {1, 1.0 / 3}}));
  // Over 3 * 2^62 values, a remainder of 64 bits would favour one third, and a product one residue of 3.
  constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
  std::vector<std::int64_t> thirds = dyn::randint(lowest, std::int64_t{1} << 62, {sample}).to_vector();
  std::vector<std::int64_t> residues = thirds;
  for (std::int64_t& value : thirds) value = (value >> 62) + 2;
  for (std::int64_t& value : residues) value = (value % 3 + 3) % 3;
  for (const auto& values : {thirds, residues})
    CHECK(follows(dyn::from(values), {{0, 1.0 / 3}, {1, 1.0 / 3}, {2, 1.0 / 3}}));
}

TEST_CASE("bernoulli and dropout keep their share") {
  dyn::manual_seed(1);
  const floats coins = bernoulli(expand(floats{0, 0.2, 1}, {sample, 3}));
  CHECK(follows(select(coins, 1, 0), {{0, 1}}));
  CHECK(follows(select(coins, 1, 1), {{0, 0.8}, {1, 0.2}}));
  CHECK(follows(select(coins, 1, 2), {{1, 1}}));
  CHECK(follows(bernoulli(coins, 0.7), {{0, 0.3}, {1, 0.7}}));
  const floats kept = dropout(dyn::ones({sample, 4}), 0.75);
  CHECK(follows(kept, {{0, 0.75}, {4, 0.25}}));
  // These four share a block of the generator, and must still be independent.
  CHECK(follows(sum(kept, 1),
                {{0, 81. / 256}, {4, 108. / 256}, {8, 54. / 256}, {12, 12. / 256}, {16, 1. / 256}}));
  dyn::manual_seed(0);  // the words of the known answer are 0.40, 0.88, 0.74 and 0.61 of 2^32
  CHECK(holds(dropout(floats{1, 1, 1, 1}, 0.75), {0, 4, 0, 0}));
}

TEST_CASE("a dropout mask depends on positions alone, and the gradient has the same one") {
  const floats ones = dyn::ones({301, 203});
  const auto dropped = [](const auto& x, int threads) {
    const dyn::num_threads limit(threads);
    dyn::generator source(2);
    return dropout(x, 0.5, true, source);
  };
  const floats mask = dropped(ones, 1);
  CHECK(gives(LATER(dropped(ones, 3)), {301, 203}, values_of(mask)));
  CHECK(gives(LATER(dropped(transpose(dyn::ones({203, 301}), 0, 1), 1)), {301, 203}, values_of(mask)));
  CHECK(holds(dropped(dyn::ones<double>({301, 203}), 1), {301, 203}, values_of(mask)));
  for (const dyn::slice part : {dyn::slice(3, 40), dyn::slice(50, 2, -3)}) {
    const floats wanted = mask.index({part, part});
    CHECK(gives(LATER(dropped(ones, 1).index({part, part})), wanted.shape(), values_of(wanted)));
  }
  CHECK(gives(LATER(dyn::grad([&](const floats& x) { return sum(dropped(x, 1)); })(ones)), {301, 203},
              values_of(mask)));
}

TEST_CASE("dropout fuses, takes a new probability without compiling, and is nothing when it is off") {
  const floats x = counting({64});
  const auto f = dyn::compile([&](double p, bool training) { return -dropout(-x, p, training); });
  CHECK(values_of(f(0.5, true)) != values_of(f(0.5, true)));
  CHECK(holds(f(1, true), numbers(64, 0)));
  CHECK(f.stats().compiles == 1);
  CHECK(dyn::explain(f, 0.5, true).kernels == 1);
  const std::uint64_t offset = dyn::default_generator().offset();
  CHECK(dyn::explain(f, 0.5, false).graphs.at(0).ops() == strings{"neg", "neg"});
  CHECK(holds(f(0, true), values_of(x)));
  CHECK(dyn::default_generator().offset() == offset);
}

TEST_CASE("randperm gives every order alike") {
  dyn::manual_seed(3);
  std::vector<std::int64_t> codes;
  for (int i = 0; i < 3000; ++i) {
    const std::vector<std::int64_t> order = dyn::randperm(3).to_vector();
    codes.push_back(order[0] * 100 + order[1] * 10 + order[2]);
  }
  constexpr double p = 1.0 / 6;
  CHECK(follows(dyn::from(codes), {{12, p}, {21, p}, {102, p}, {120, p}, {201, p}, {210, p}}));
  numbers many = values_of(dyn::randperm(1001));
  std::sort(many.begin(), many.end());
  CHECK(holds(counting({1001}), many));
}

TEST_CASE("multinomial follows its weights, with and without replacement") {
  const floats weights{2, 0, 1, 0, 5};
  dyn::manual_seed(4);
  CHECK(follows(multinomial(weights, sample, true), {{0, 0.25}, {2, 0.125}, {4, 0.625}}));
  const auto draw = [&](int threads) {
    const dyn::num_threads limit(threads);
    dyn::generator source(5);
    return multinomial(expand(weights, {sample, 5}), 2, false, source);
  };
  const longs pairs = draw(1);
  CHECK(follows(select(pairs, 1, 0) * 10 + select(pairs, 1, 1), {{2, 2. / 8 / 6},
                                                                 {4, 2. / 8 * 5 / 6},
                                                                 {20, 1. / 8 * 2 / 7},
                                                                 {24, 1. / 8 * 5 / 7},
                                                                 {40, 5. / 8 * 2 / 3},
                                                                 {42, 5. / 8 / 3}}));
  CHECK(gives(LATER(draw(3)), {sample, 2}, values_of(pairs)));
  CHECK(holds(multinomial(floats{1e-30, 1e30, 1}, 3), {1, 2, 0}));
}

TEST_CASE("the random ops refuse what they cannot draw") {
  const floats x{0.5, 0, 2};
  CHECK(refuses(LATER(dyn::randint(3, 3, {2})), {"randint", "from 3 short of 3"}));
  CHECK(refuses(LATER(dyn::randint<std::uint8_t>(257, {2})), {"randint", "uint8", "256"}));
  CHECK(refuses(LATER(dyn::randint<float>(1 << 25, {2})), {"randint", "float32"}));
  CHECK(refuses<dyn::shape_error>(LATER(dyn::randperm(-1)), {"randperm", "negative"}));
  CHECK(refuses(LATER(bernoulli(x)), {"bernoulli", "probability 2"}));
  CHECK(refuses(LATER(bernoulli(-x)), {"bernoulli", "probability -0.5"}));
  CHECK(refuses(LATER(bernoulli(x, not_a_number)), {"bernoulli", "probability"}));
  CHECK(refuses(LATER(dropout(x, 1.5, false)), {"dropout", "1.5"}));
  CHECK(refuses(LATER(multinomial(-x, 1)), {"multinomial", "weight 0 of row 0 is -0.5"}));
  CHECK(refuses(LATER(multinomial(floats{1, inf}, 1)), {"multinomial", "weight 1", "finite"}));
  CHECK(refuses(LATER(multinomial(floats{{1, 0}, {0, 0}}, 1)), {"multinomial", "row 1 is 0"}));
  CHECK(refuses(LATER(multinomial(x, 3)), {"multinomial", "the 2 positive weights"}));
  CHECK(refuses<dyn::shape_error>(LATER(multinomial(x, 4)), {"multinomial", "draw 4", "[3]"}));
  CHECK(refuses<dyn::shape_error>(LATER(multinomial(x[0], 1)), {"multinomial", "vector"}));
}
