// NVRTC compiles each kind of generated kernel for sm_80 and sm_90, and each launch fits its kernel.
#include "support.hpp"

namespace {

using namespace expect;
using dyn::bfloat16;
using dyn::half;

dyn::device under_test;

/// Runs `program` with each architecture as the default device. `features` are words that its sources must
/// hold.
void check_kernels(const std::function<void()>& program, words features = {}) {
  for (const dyn::device each : {"cuda:0", "cuda:1"}) {
    CAPTURE(each);
    fake::seen.sources.clear();
    fake::seen.launches.clear();
    const dyn::default_device there{each};
    under_test = each;
    program();
    dyn::synchronize(each);
    CHECK(fake::seen.launches.size() >= fake::seen.sources.size());
    CHECK_FALSE(fake::seen.sources.empty());
    for (const std::string_view feature : features) CHECK_MESSAGE(was_compiled(feature), feature);
  }
}

/// A tensor on the device under test, which takes no kernel to make.
template <class T = float>
dyn::tensor<T> some(const dyn::shape& sizes) {
  return dyn::to(dyn::from(std::vector<T>(dyn::detail::volume(extents_of(sizes)), T(1)), sizes), under_test);
}

/// Evaluates its arguments.
void run(std::initializer_list<dyn::any_tensor> /*results*/) {}

/// Runs the body as one graph, with the passes that ask for generated products.
void run_compiled(const body& fn) {
  dyn::compile(fn, {.passes = {{"triton-mm", true}, {"triton-bmm", true}, {"triton-convolution", true}}})();
}

TEST_CASE_FIXTURE(on_double, "kernels: pointwise loops in scalars, vectors, tiles and 64-bit indices") {
  check_kernels(
      [] {
        const floats small = some({5, 3}), large = some({256, 256});
        run({small - some({3}), large + large, transpose(large, 0, 1) - large, dyn::arange<float>(7)});
        run({sum(expand(small, {1 << 28, 5, 3}))});
      },
      {"_vector in", "SHARED", "typedef i64 ix"});
}

TEST_CASE_FIXTURE(on_double, "kernels: reductions of each schedule, and norms") {
  check_kernels(
      [] {
        for (const auto& [rows, columns] : {std::pair(5000, 3), {300, 40}, {300, 1024}, {2, 1 << 18}}) {
          const floats x = some({rows, columns});
          run({sum(x, 1), sum(x, 0), softmax(x, 1)});
        }
        const floats x = some({64, 300});
        run({argmax(x, 1), amin(x, 1), var(x, 1), prod(x, 0), any(x > 0, 1), layer_norm(x, {300})});
        run({sum(some<double>({64, 300}), 1), sum(some<std::int64_t>({64, 300}), 1)});
      },
      {"LANES 1\n", "LANES 256\n", "STAGE 2\n", "totals"});
}

TEST_CASE_FIXTURE(on_double, "kernels: gathers, scatters, sorts and scans") {
  check_kernels(
      [] {
        const floats x = some({4, 3000});
        const longs index = some<std::int64_t>({4, 9}), list = some<std::int64_t>({4});
        run({gather(x, 1, index), embedding(list, x), roll(x, 1, 1), pad(x, {1, 1}, "reflect")});
        run({scatter(x, 1, index, x), scatter_add(x, 1, index, x), index_add(x, 0, list, x)});
        run({sort(x).values, topk(x, 3).indices, argsort(some({4, 9})), cumsum(x, 1), cumprod(x, 0)});
      },
      {"ATOMIC_MIN"});
}

TEST_CASE_FIXTURE(on_double, "kernels: products and convolutions, with epilogues") {
  check_kernels(
      [] {
        const floats a = some({70, 90}), bias = some({70}), large = some({2048, 2048}),
                     batch = some({3, 70, 70});
        const floats x = some({2, 4, 9, 9}), w = some({4, 4, 3, 3}), shift = some({4}), row = some({2048}),
                     wide = some({130, 130});
        run_compiled(LATER(relu(linear(a, a, bias))));
        run_compiled(LATER(matmul(large, large)));
        run_compiled(LATER(matmul(large, row)));
        run_compiled(LATER(matmul(batch, batch)));
        run_compiled(LATER(relu(conv2d(x, w, shift))));
        run_compiled(LATER(conv_transpose2d(x, w)));
        dyn::compile(body(LATER(linear(wide, wide))), {.passes = {{"matmul-padding", true}}})();
        floats weight = w;
        fake::wanted.failure = {"cudnnGetConvolutionBackwardFilterAlgorithm_v7", 1};
        conv2d(x, weight.set_requires_grad(), shift).backward(some({2, 4, 7, 7}));
        run({matmul(some<double>({70, 70}), some<double>({70, 70})),
             matmul(some<half>({9, 9}), some<half>({9, 9}))});
      },
      {"b_row(k)", "READ_WINDOW(x, a, p, m, k)", "is_term =", "READ_WINDOW(x, a, p, k, n)", "FINISH"});
}

TEST_CASE_FIXTURE(on_double, "kernels: pooling and attention, and their gradients") {
  check_kernels([] {
    floats x = some({2, 2, 40, 16});
    x.set_requires_grad();
    const bools mask = some({40, 40}) > 0;
    for (const floats& y : {floats(max_pool2d(x, 2)), floats(avg_pool2d(x, 2)), floats(cumprod(x, 2)),
                            floats(scaled_dot_product_attention(x, x, x, std::nullopt, 0, true)),
                            floats(scaled_dot_product_attention(x, x, x, mask))})
      y.backward(some(y.shape()));
  });
}

TEST_CASE_FIXTURE(on_double, "kernels: random numbers") {
  check_kernels([] {
    const floats x = some({4, 9});
    run({dyn::rand<float>({9}), dyn::randn<float>({9}), dyn::randn<double>({9}), dyn::randint(9, {9})});
    run({dyn::randperm(9), dropout(x), multinomial(x, 2), multinomial(x, 2, true)});
  });
}

TEST_CASE_FIXTURE(on_double, "kernels: each element type") {
  check_kernels(
      [] {
        const dyn::tensor<half> h = some<half>({1 << 14});
        const dyn::tensor<bfloat16> b = some<bfloat16>({1 << 14});
        const longs n = some<std::int64_t>({9});
        run({h * h + 1, b * b + 1, sum(h), dyn::cast<double>(b), dyn::cast<std::uint8_t>(h) + 1});
        run({floor_divide(n, n) % n, (n << n) ^ (n >> n), dyn::cast<std::int32_t>(n) * 3,
             where(n > 1, n, -n)});
      },
      {"narrow_half", "narrow_bfloat16", "narrow_uint8", "narrow_int32", "narrow_float64"});
}

template <class T>
void run_math_functions() {
  using tensor = dyn::tensor<T>;
  const tensor x = some<T>({9});
  run({exp(x), exp2(x), expm1(x), log(x), log2(x), log10(x), log1p(x), logaddexp(x, x), pow(x, x),
       hypot(x, x)});
  run({sin(x), cos(x), tan(x), asin(x), acos(x), atan(x), atan2(x, x)});
  run({sinh(x), cosh(x), tanh(x), asinh(x), acosh(x), atanh(x), erf(x), erfc(x), erfinv(x), lgamma(x),
       digamma(x)});
  run({sqrt(x), rsqrt(x), floor(x), ceil(x), trunc(x), round(x), fmod(x, x), remainder(x, x),
       copysign(x, x)});
  run({sigmoid(x), logsigmoid(x), silu(x), mish(x), gelu(x), gelu(x, "tanh"), elu(x), softplus(x)});
}

TEST_CASE_FIXTURE(on_double, "kernels: each math function of floats") {
  check_kernels(run_math_functions<float>);
}

TEST_CASE_FIXTURE(on_double, "kernels: each math function of doubles") {
  check_kernels(run_math_functions<double>);
}

}  // namespace
