// Statistics, norms and losses whose result fits its type, though a square or a sum on the way would not.
#include "support/expect.hpp"

using namespace expect;
using std::nullopt;

namespace {

/// `values` over and over, `times` in all.
template <class T>
dyn::tensor<T> repeated(std::initializer_list<T> values, std::size_t times) {
  std::vector<T> all;
  for (std::size_t i = 0; i < times; ++i) all.insert(all.end(), values);
  return dyn::from(all);
}

template <class T>
dyn::tensor<T> gradient(const dyn::tensor<T>& at,
                        const std::type_identity_t<std::function<dyn::tensor<T>(const dyn::tensor<T>&)>>& f) {
  return dyn::grad([&](const dyn::tensor<T>& x) -> dyn::tensor<T> { return sum(f(x)); })(at);
}

/// The statistics of {3, -4} times `unit`, worked out by hand.
template <class T>
void check_statistics_at(T unit) {
  CAPTURE(unit);
  using tensor = dyn::tensor<T>;
  const long double u = unit, tolerance = 8 * std::numeric_limits<T>::epsilon();
  const tensor x{3 * unit, -4 * unit};
  CHECK(gives(LATER(std_dev(x, {}, 0)), {}, {3.5L * u}, tolerance));
  CHECK(gives(LATER(norm(x)), {}, {5 * u}, tolerance));
  CHECK(gives(LATER(norm(x, 3)), {}, {std::cbrt(91.0L) * u}, tolerance));
  CHECK(gives(LATER(norm(x, -2)), {}, {2.4L * u}, tolerance));
  CHECK(gives(LATER(normalize(x, 2, 0, 0)), {2}, {0.6L, -0.8L}, tolerance));
  CHECK(gives(LATER(layer_norm(x, {2}, {}, {}, 0)), {2}, {1, -1}, tolerance));
  const long double root = std::sqrt(12.5L);
  CHECK(gives(LATER(rms_norm(x, {2}, {}, 0)), {2}, {3 / root, -4 / root}, tolerance));

  CHECK(gives(LATER(gradient(x, [](const tensor& t) { return norm(t); })), {2}, {0.6L, -0.8L}, tolerance));
  CHECK(gives(LATER(gradient(x, [](const tensor& t) { return std_dev(t, {}, 0); })), {2}, {0.5, -0.5},
              tolerance));
  CHECK(gives(LATER(gradient(x, [](const tensor& t) { return rms_norm(t, {2}, {}, 0)[0]; })), {2},
              {0.64L / root / u, 0.48L / root / u}, 4 * tolerance));
}

}  // namespace

TEST_CASE("statistics and their gradients are as accurate at any scale") {
  for (const float unit : {0x1p-122F, 1e-25F, 1e-10F, 1.0F, 1e18F, 1e20F, 0x1p120F})
    check_statistics_at(unit);
  for (const double unit : {1e-300, 1e-150, 1e160, 1e300}) check_statistics_at(unit);
}

TEST_CASE("a statistic fits though its sum, or a deviation, does not") {
  const floats many = repeated({1e18F, -1e18F}, 500), top{3e38F, -3e38F, -3e38F};
  CHECK(gives(LATER(var(many, {}, 0)), {}, {1e36}, 1e-6));
  CHECK(gives(LATER(std_dev(top, {}, 0)), {}, {std::sqrt(8.0L) * 1e38L}, 1e-6));
  const long double half_root = std::sqrt(0.5L);
  CHECK(gives(LATER(layer_norm(top, {3})), {3}, {2 * half_root, -half_root, -half_root}, 1e-6));
  CHECK(gives(LATER(normalize(top, 1, 0)), {3}, {1 / 3.0L, -1 / 3.0L, -1 / 3.0L}, 1e-6));
  CHECK(gives(LATER(normalize(narrow(top, 0, 0, 2), 2, 0)), {2}, {half_root, -half_root}, 1e-6));
  CHECK(gives(LATER(norm(floats{0x3p-149F, 0x4p-149F})), {}, {0x5p-149L}));
  CHECK(gives(LATER(norm(floats{1, inf})), {}, {inf}));
}

TEST_CASE("each row has its own scale, and eps keeps its meaning in all of them") {
  const floats x{{1e30F, -1e30F}, {3, -3}, {1e-30F, -1e-30F}, {0, 0}};
  CHECK(gives(LATER(norm(x, 2, 1) / std::sqrt(2.0)), {4}, {1e30, 3, 1e-30, 0}, 1e-6));
  const numbers wanted{1, -1, 0.6L, -0.6L, 2.5e-31L, -2.5e-31L, 0, 0};
  CHECK(gives(LATER(layer_norm(x, {2}, {}, {}, 16)), {4, 2}, wanted, 1e-6));
  CHECK(gives(LATER(rms_norm(x, {2}, {}, 16)), {4, 2}, wanted, 1e-6));
  CHECK(gives(LATER(group_norm(unsqueeze(x, 0), 4, {}, {}, 16)), {1, 4, 2}, wanted, 1e-6));
  CHECK(gives(LATER(batch_norm(unsqueeze(x, 0), {}, {}, {}, {}, true, 0.1, 16)), {1, 4, 2}, wanted, 1e-6));
}

TEST_CASE("equal elements normalise to 0, whatever their mean rounds to") {
  for (const std::int64_t length : {3, 287, 361, 200003}) {
    for (const float value : {0.1F, 54321.7F, 3.3e7F, -3e38F}) {
      INFO(length, " of ", value);
      const floats x = reshape(repeated({value}, 2 * length), {2, length});
      CHECK(gives(LATER(amax(abs(layer_norm(x, {length})))), {}, {0}));
      CHECK(gives(LATER(amax(abs(group_norm(unsqueeze(x, 0), 2)))), {}, {0}));
      CHECK(gives(LATER(amax(abs(batch_norm(transpose(x, 0, 1), {}, {}, {}, {}, true)))), {}, {0}));
    }
  }
  // With no variance, the slope is that of centring, over the root of eps.
  const auto first = [](const floats& x) { return layer_norm(x, {4}, {}, {}, 0.25)[0]; };
  for (const float value : {54321.7F, 3e38F})
    CHECK(gives(LATER(gradient(repeated({value}, 4), first)), {4}, {1.5, -0.5, -0.5, -0.5}, 1e-6));
}

TEST_CASE("a mean of huge numbers fits, in one tile or many and along any axes") {
  for (const std::int64_t rows : {1, 3, 40, 5000}) {
    CAPTURE(rows);
    const floats x = reshape(repeated({3e38F, 1e38F}, 37 * rows), {rows, 37, 2});
    CHECK(gives(LATER(mean(x)), {}, {2e38}, 1e-6));
    CHECK(gives(LATER(mean(x, 2)[-1]), {37}, numbers(37, 2e38), 1e-6));
    CHECK(gives(LATER(mean(x, 0)[-1]), {2}, {3e38, 1e38}, 1e-6));
    CHECK(gives(LATER(mean(x, {0, 2})), {37}, numbers(37, 2e38), 1e-6));
    const doubles y = repeated({1.5e308, 0.5e308}, 37 * rows);
    CHECK(gives(LATER(mean(y)), {}, {1e308}, 1e-12));
  }
  const floats image = reshape(repeated({3e38F, 1e38F}, 18), {1, 6, 6});
  CHECK(gives(LATER(avg_pool2d(image, 2)), {1, 3, 3}, numbers(9, 2e38), 1e-6));
  CHECK(gives(LATER(adaptive_avg_pool2d(image, 1)), {1, 1, 1}, {2e38}, 1e-6));
}

TEST_CASE("attention averages huge values") {
  const floats keys = dyn::zeros<float>({300, 2}), values = unsqueeze(repeated({3e38F, 1e38F}, 150), 1);
  for (const std::int64_t queries : {1, 20}) {
    CHECK(gives(LATER(scaled_dot_product_attention(dyn::ones<float>({queries, 2}), keys, values)),
                {queries, 1}, numbers(queries, 2e38), 1e-5));
  }
}

TEST_CASE("a sum or a product comes back into range, and keeps the infinities that it is given") {
  for (const std::size_t turn : {0, 1, 2, 3}) {
    const floats terms = roll(floats{3e38F, 3e38F, -3e38F, -2e38F}, turn, 0);
    CHECK(gives(LATER(sum(terms)), {}, {1e38}, 1e-6));
    const floats factors = roll(floats{0x1p100F, 0x1p100F, 0x1p-100F, 0x1p-101F}, turn, 0);
    CHECK(gives(LATER(prod(factors)), {}, {0.5}));
  }
  CHECK(gives(LATER(sum(floats{3e38F, 3e38F, -inf})), {}, {-inf}));
  CHECK(gives(LATER(sum(floats{inf, 1, -inf})), {}, {not_a_number}));
  CHECK(gives(LATER(prod(floats{1e30F, 1e30F, 0})), {}, {0}));
  const floats x{0x1p100F, 0x1p100F, 0x1p-100F, 0x1p-101F};
  CHECK(gives(LATER(gradient(x, [](const floats& t) { return prod(t); })),
              {0x1p-101L, 0x1p-101L, 0x1p99L, 0x1p100L}));
  const floats rising{0x1p-100F, 1, 0x1p100F, 0x1p100F};
  CHECK(gives(LATER(gradient(rising, [](const floats& t) { return cumprod(t, 0)[3]; })[1]), {}, {0x1p100L}));
}

TEST_CASE("a mean loss fits though its terms, or their sum, do not") {
  const floats errors = repeated({4e19F, 0.0F, 0.0F, 0.0F, 0.0F, 0.0F, 0.0F, 0.0F}, 4), zeros = errors * 0;
  CHECK(gives(LATER(mse_loss(errors, zeros)), {}, {2e38}, 1e-6));
  CHECK(gives(LATER(gradient(errors, [&](const floats& x) { return mse_loss(x, zeros); })[0]), {}, {2.5e18},
              1e-6));
  const floats logits{{0, -3e38F}, {0, -1e38F}};
  CHECK(gives(LATER(cross_entropy(logits, longs{1, 1})), {}, {2e38}, 1e-6));
}

TEST_CASE("a result fits though a difference or a length on its way does not") {
  CHECK(dyn::linspace<double>(-1e308, 1e308, 3).to_vector() == std::vector{-1e308, 0.0, 1e308});
  const floats high{3e38F, 0, 0, 0}, low = -high;
  CHECK(gives(LATER(lerp(low, high, 0.25)[0]), {}, {-1.5e38}, 1e-6));
  CHECK(gives(LATER(l1_loss(high, low)), {}, {1.5e38}, 1e-6));
  CHECK(gives(LATER(huber_loss(high, low)), {}, {1.5e38}, 1e-6));
  CHECK(gives(LATER(gradient(high, [&](const floats& x) { return mse_loss(x, low); })[0]), {}, {3e38}, 1e-6));
  CHECK(gives(LATER(dyn::batch_norm(floats{{3e38F}}, floats{-3e38F}, floats{16})), {1, 1}, {1.5e38}, 1e-6));
  const floats both{3e38F, 3e38F};
  const long double root = std::sqrt(0.5L), third = std::cbrt(0.25L);
  CHECK(gives(LATER(gradient(both, [](const floats& x) { return hypot(x[0], x[1]); })), {2}, {root, root},
              1e-6));
  CHECK(gives(LATER(gradient(both, [](const floats& x) { return norm(x, 3); })), {2}, {third, third}, 1e-6));
}

TEST_CASE("a large offset does not reach the gradient of logsumexp") {
  for (const float offset : {1e4F, 1e8F, -3e38F}) {
    CHECK(gives(LATER(gradient(repeated({offset}, 4), [](const floats& x) { return logsumexp(x, 0); })), {4},
                numbers(4, 0.25), 1e-6));
  }
}

TEST_CASE("a row that cross_entropy ignores gets a gradient of 0, whatever it holds") {
  const floats logits{{0, 0}, {-inf, -inf}, {not_a_number, inf}};
  const auto loss = [](const floats& x) { return cross_entropy(x, longs{0, -100, -100}); };
  CHECK(gives(LATER(gradient(logits, loss)), {3, 2}, {-0.5, 0.5, 0, 0, 0, 0}, 1e-6));
}

TEST_CASE("the derivative of a pointwise op neither overflows nor cancels on its way") {
  const auto check = [](float at, long double wanted, const std::function<floats(const floats&)>& f) {
    CAPTURE(at);
    CHECK(gives(LATER(gradient(floats{at}, f)), {1}, {wanted}, 1e-6));
  };
  check(1e30F, 1e-30L, [](const floats& x) { return asinh(x); });
  check(2e30F, 5e-31L, [](const floats& x) { return acosh(x); });
  check(1e25F, 1e-20L, [](const floats& x) { return atan(x) * 1e30; });
  check(3e30F, 1.6e-31L, [](const floats& x) { return atan2(x, 4e30); });
  check(3e-30F, 1.6e29L, [](const floats& x) { return atan2(x, 4e-30); });
  check(1e-30F, -5e24L, [](const floats& x) { return rsqrt(x) * 1e-20; });
  check(1e-25F, -1e30L, [](const floats& x) { return reciprocal(x) * 1e-20; });
  check(-20, std::exp(-20.0L), [](const floats& x) { return expm1(x); });
  const float close = 0.9999F;
  const long double gap = 1 - static_cast<long double>(close) * close;
  check(close, 1 / std::sqrt(gap), [](const floats& x) { return asin(x); });
  check(close, 1 / gap, [](const floats& x) { return atanh(x); });
  // 0.1F goes into 1 nine times, though the quotient rounds to 10.
  check(0.1F, -9, [](const floats& x) { return dyn::fmod(1, x); });
  CHECK(gives(LATER(hardswish(floats{3e38F})), {3e38F}));

  for (const char* form : {"none", "tanh"}) {
    const auto gelu_slope = [&](const floats& x) {
      return gradient(x, [&](const floats& t) { return gelu(t, form); });
    };
    check(1e30F, 0, gelu_slope);
  }
  // The slope of x^p is p x^(p - 1), whose own slope in p is 1 / x at p = 0.
  check(0, 0.25,
        [](const floats& p) { return gradient(floats{4}, [&](const floats& x) { return pow(x, p); }); });
}

TEST_CASE("clip_grad_norm scales gradients whose squares overflow") {
  const dyn::parameter<float> weight{0, 0};
  weight.set_grad(floats{3e30F, 4e30F});
  CHECK(holds(dyn::clip_grad_norm(std::vector{weight}, 1), {}, {5e30}, 1e-6));
  CHECK(holds(weight.grad(), {2}, {0.6, 0.8}, 1e-6));
}
