// Attention at sizes that cross the edges of its tiles, with special values, and on bad input.
#include <doctest/doctest.h>

#include "support/expect.hpp"
#include "support/near.hpp"

namespace expect {
namespace {

using count = std::int64_t;
using std::nullopt;

enum class masking { none, per_key, allowed, added };

/// Four heads of queries share two of keys and values.
struct sizes {
  count queries, keys, features, values;
  bool causal;
  masking mask;
};

/// The result and the gradients of the query, the key and the value. `bias` is [queries, keys].
std::array<numbers, 4> naive(const sizes& n, const numbers& q, const numbers& k, const numbers& v,
                             const numbers& bias, const numbers& dy) {
  numbers y(dy.size()), dq(q.size()), dk(k.size()), dv(v.size());
  const long double scale = 1 / std::sqrt(static_cast<long double>(n.features));
  for (count row = 0; row < 4 * n.queries; ++row) {
    const count i = row % n.queries, first = row / n.queries / 2 * n.keys;
    numbers weight(n.keys), slope(n.keys);
    long double total = 0, mean = 0;
    for (count j = 0; j < n.keys && (!n.causal || j <= i); ++j) {
      long double dot = 0;
      for (count e = 0; e < n.features; ++e) dot += q[row * n.features + e] * k[(first + j) * n.features + e];
      for (count e = 0; e < n.values; ++e) slope[j] += dy[row * n.values + e] * v[(first + j) * n.values + e];
      total += weight[j] = std::exp(dot * scale + bias[i * n.keys + j]);
      mean += weight[j] * slope[j];
    }
    for (count j = 0; j < n.keys && total > 0; ++j) {
      const long double share = weight[j] / total, of_dot = share * (slope[j] - mean / total) * scale;
      for (count e = 0; e < n.values; ++e) {
        y[row * n.values + e] += share * v[(first + j) * n.values + e];
        dv[(first + j) * n.values + e] += share * dy[row * n.values + e];
      }
      for (count e = 0; e < n.features; ++e) {
        dq[row * n.features + e] += of_dot * k[(first + j) * n.features + e];
        dk[(first + j) * n.features + e] += of_dot * q[row * n.features + e];
      }
    }
  }
  return {y, dq, dk, dv};
}

void check_attention(const sizes& n) {
  INFO(n.queries, " queries and ", n.keys, " keys");
  // The heads of the query are interleaved, and the key and the value are parts of a longer cache.
  floats q = dyn::transpose(dyn::randn({n.queries, 4, n.features}), 0, 1);
  floats k = dyn::narrow(dyn::randn({2, n.keys + 3, n.features}), 1, 0, n.keys);
  floats v = dyn::narrow(dyn::randn({2, n.keys + 3, n.values}), 1, 0, n.keys);
  const floats dy = dyn::randn({4, n.queries, n.values});
  const floats noise = dyn::randn({n.mask == masking::per_key ? 1 : n.queries, n.keys});
  bools allowed = noise > (n.mask == masking::none ? -inf : -0.5F);
  // The first query finds no key until a late tile.
  if (n.mask != masking::none) allowed.set({0, dyn::slice(0, -2)}, false);
  const floats bias = dyn::where(allowed, floats(noise * (n.mask == masking::added ? 1.0F : 0.0F)), -inf);
  const auto wanted = naive(n, values_of(q), values_of(k), values_of(v),
                            values_of(dyn::expand(bias, {n.queries, n.keys})), values_of(dy));
  using mask = dyn::detail::attention::mask_argument<float>;
  const mask given = n.mask == masking::none    ? mask(nullopt)
                     : n.mask == masking::added ? mask(bias)
                                                : mask(allowed);
  const auto results = [&](int threads) {
    const dyn::num_threads limit(threads);
    for (floats* leaf : {&q, &k, &v}) leaf->set_requires_grad(true);
    const floats y = dyn::scaled_dot_product_attention(q, k, v, given, 0, n.causal, nullopt, true);
    dyn::sum(y * dy).backward();
    return std::array{values_of(y), values_of(q.grad()), values_of(k.grad()), values_of(v.grad())};
  };
  const auto found = results(1);
  for (std::size_t i = 0; i < found.size(); ++i) CHECK_MESSAGE(near(found[i], wanted[i]), "result ", i);
  CHECK(results(3) == found);
}

TEST_CASE("attention and its gradients are right across the edges of tiles, on any number of threads") {
  dyn::manual_seed(1);
  const sizes cases[] = {{211, 199, 3, 2, true, masking::none},     {101, 203, 5, 3, false, masking::allowed},
                         {17, 401, 9, 17, false, masking::per_key}, {50, 71, 17, 9, true, masking::added},
                         {7, 33, 64, 56, false, masking::none},     {1, 333, 64, 21, false, masking::added},
                         {3, 70, 13, 32, true, masking::none},      {2, 131, 8, 1, false, masking::allowed}};
  for (const sizes& n : cases) check_attention(n);
}

TEST_CASE("attention passes on NaN, survives large scores, and gives zeros where it sees no key") {
  const floats v{{1}, {3}};
  for (const count queries : {1, 5}) {
    const floats q = dyn::ones({queries, 1});
    const auto attends = [&](const floats& k, const floats& values, long double wanted) {
      return gives(LATER(dyn::scaled_dot_product_attention(q, k, values)), {queries, 1},
                   numbers(queries, wanted));
    };
    CHECK(attends({{not_a_number}, {1}}, v, not_a_number));
    CHECK(attends({{1e30F}, {1e30F}}, v, 2));
    CHECK(attends({{-1e30F}, {-2e30F}}, v, 1));
    CHECK(attends({{-inf}, {-inf}}, v, 0));
    CHECK(attends(dyn::zeros({0, 1}), dyn::zeros({0, 1}), 0));
  }
}

TEST_CASE("dropout in attention zeroes some weights and scales the others") {
  dyn::manual_seed(2);
  const floats q = dyn::zeros({500, 1}), k = dyn::zeros({2, 1}), v{{1, 0}, {0, 1}};
  const numbers weights = values_of(dyn::scaled_dot_product_attention(q, k, v, nullopt, 0.75));
  const auto kept = std::ranges::count(weights, 2);
  CHECK(kept + std::ranges::count(weights, 0) == 1000);
  CHECK(std::abs(kept - 250) < 60);
}

TEST_CASE("operands of attention that do not fit are a clear error") {
  const auto refused = [](const dyn::shape& q, const dyn::shape& k, const dyn::shape& v, bool grouped,
                          words wanted) {
    return refuses<dyn::shape_error>(
        LATER(dyn::scaled_dot_product_attention(dyn::ones(q), dyn::ones(k), dyn::ones(v), nullopt, 0, false,
                                                nullopt, grouped)),
        wanted);
  };
  CHECK(refused({3}, {2, 3}, {2, 3}, false, {"scaled_dot_product_attention", "[3]", "[length, features]"}));
  CHECK(refused({2, 3}, {2, 4}, {2, 3}, false, {"[2, 4]", "last sizes"}));
  CHECK(refused({2, 3}, {2, 3}, {5, 3}, false, {"[5, 3]", "same length"}));
  CHECK(refused({4, 1, 3}, {2, 1, 3}, {2, 1, 3}, false, {"broadcast", "enable_gqa"}));
  CHECK(refused({4, 1, 3}, {3, 1, 3}, {3, 1, 3}, true, {"multiple"}));
  const floats x = dyn::ones({2, 3});
  CHECK(refuses<dyn::shape_error>(LATER(dyn::scaled_dot_product_attention(x, x, x, x)),
                                  {"mask [2, 3]", "[2, 2]"}));
  CHECK(refuses(LATER(dyn::scaled_dot_product_attention(x, x, x, nullopt, 1.5)), {"probability 1.5"}));
}

}  // namespace
}  // namespace expect
