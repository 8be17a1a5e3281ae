// Each kind of kernel that a loop can become, at sizes that leave its last group or tile part full.
#include "agree.hpp"

namespace {
using namespace expect;

template <class T>
tensors math_of(const dyn::tensor<T>& x) {
  using array = dyn::tensor<T>;
  const array size = dyn::abs(x), small = dyn::tanh(x);
  return {dyn::exp(x),      dyn::log(size),  dyn::sin(x),     dyn::cos(x),           small,
          dyn::erf(x),      dyn::sqrt(size), 1 / x,           dyn::pow(size, small), dyn::atan(x),
          dyn::asin(small), dyn::gelu(x),    dyn::sigmoid(x), dyn::log1p(size),      x * x + small};
}

TEST_CASE("pointwise ops give the CPU's bits, for huge angles and special values too") {
  const floats special{0, -0.0F, 1, 88.5F, -104, 1e-42F, 1e9F, -3e38F, 1e22F, inf, -inf, not_a_number};
  const floats x = dyn::cat<float>({special, noise({200}) * 3, dyn::exp(noise({88}, 2) * 20)});
  // A processor without a fused multiply-add rounds twice where a device rounds once.
#ifdef EIGEN_VECTORIZE_FMA
  CHECK(agrees([](const inputs& in) { return math_of(in[0]); }, {x}, 0));
  CHECK(agrees([](const inputs& in) { return math_of<double>(dyn::cast<double>(in[0]) * 1.1); }, {x}, 0));
#endif
  CHECK(agrees([](const inputs& in) { return math_of(in[0]); }, {noise({300})}, 1e-6));
}

TEST_CASE("a device draws the CPU's random numbers") {
  const function draws = [](const inputs& in) -> tensors {
    return {dyn::rand<float>({300}), dyn::randint(0, 1000, {300}), dyn::dropout(in[0], 0.3),
            dyn::randperm(100), dyn::multinomial(dyn::abs(in[0]), 5)};
  };
  CHECK(agrees(draws, {noise({3, 100})}, 0));
}

TEST_CASE("integers of 8 and 16 bits keep their signs and wrap, in loops, sorts and convolutions") {
  const function narrow = [](const inputs& in) -> tensors {
    const dyn::tensor<std::int8_t> a = dyn::cast<std::int8_t>(in[0]);
    const dyn::tensor<std::int16_t> b = dyn::cast<std::int16_t>(in[0]);
    const dyn::tensor<std::uint16_t> c = dyn::cast<std::uint16_t>(in[0]);
    const dyn::tensor<std::int16_t> filter =
        b.index({dyn::slice(), dyn::slice(), dyn::slice(0, 2), dyn::slice(0, 3)});
    return {(a * a) >> 1,
            dyn::sum(a, 3),
            dyn::amin(b, 2),
            dyn::amax(c, 2),
            dyn::pad(a, {1, 1}, "constant", -5),
            dyn::sort(b).values,
            dyn::conv2d(b, filter)};
  };
  CHECK(agrees(narrow, {noise({2, 1, 5, 33}) * 30000}, 0));
}

TEST_CASE("a large loop loads vectors, unless an operand starts between two") {
  const function blend = [](const inputs& in) -> tensors {
    const dyn::tensor<dyn::half> narrow = dyn::cast<dyn::half>(in[0]);
    return {in[0] * 2 + in[1], narrow, in[0] > in[1]};
  };
  CHECK(agrees(blend, {noise({65, 260}), noise({260}, 2)}, 0));
  const function shifted = [](const inputs& in) -> tensors {
    return {in[0][dyn::slice(1, 16389)] + in[0][dyn::slice(4, 16392)]};
  };
  CHECK(agrees(shifted, {noise({16400})}, 0));
}

TEST_CASE("a loop over a transposed operand goes through tiles") {
  const function mixed = [](const inputs& in) -> tensors { return {in[0] + dyn::transpose(in[1], 1, 2)}; };
  CHECK(agrees(mixed, {noise({2, 33, 70}), noise({2, 70, 33}, 2)}, 0));
}

TEST_CASE("each way of sharing a reduction among threads gives the CPU's result") {
  const auto along = [](std::int64_t dim) -> function {
    return [dim](const inputs& in) -> tensors { return {dyn::sum(in[0], dim), dyn::amax(in[0], dim)}; };
  };
  CHECK(agrees(along(1), {noise({300, 5})}, 1e-5));    // a thread for each row
  CHECK(agrees(along(1), {noise({11, 100})}, 1e-5));   // a warp
  CHECK(agrees(along(1), {noise({3, 1100})}, 1e-5));   // a group
  CHECK(agrees(along(1), {noise({2, 17001})}, 1e-5));  // several groups
  CHECK(agrees(along(0), {noise({600, 37})}, 1e-5));   // down the columns, in several groups
  CHECK(agrees([](const inputs& in) -> tensors { return {dyn::argmax(in[0])}; }, {noise({17001})}, 0));
}

TEST_CASE("a row's own value is not overwritten while the row's other threads read it") {
  const function update = [](const inputs& in) -> tensors {
    const floats gain = dyn::cumsum(in[1], 0);
    const floats scaled = (in[0] - dyn::amax(in[0], 1, true)) * gain;
    return {dyn::cumsum(gain + dyn::sum(scaled, 1, true), 0), scaled};
  };
  for (const std::int64_t columns : {100, 17001})
    CHECK(agrees(update, {noise({3, columns}), noise({3, 1}, 2)}, 1e-5));
}

TEST_CASE("a result that fits is found, though a partial sum or product does not") {
  const auto there = [](const floats& x) { return dyn::to(x, test_device()); };
  const floats huge = there({{3e38F, 3e38F, -3e38F, 3e38F}, {3e38F, 3e38F, -inf, 1}});
  CHECK(holds(dyn::mean(huge, 1), {1.5e38F, -inf}));
  CHECK(holds(dyn::avg_pool2d(dyn::reshape(huge[0], {1, 1, 4}), {1, 2}), {1, 1, 2}, {3e38F, 0}));
  const floats ones = there({{1}, {1}});
  CHECK(holds(dyn::scaled_dot_product_attention(ones, ones, ones * 3e38F), {2, 1}, {3e38F, 3e38F}));
  const floats factors =
      there({{0x1p100F, -0x3p100F, 0x1p-140F, 0x5p-50F}, {1e30F, 1e30F, 0, 2}, {1e30F, 1e30F, 1, -1}});
  CHECK(holds(dyn::prod(factors, 1), {-15 * 1024, 0, -inf}));
}

TEST_CASE("a softmax or a norm whose rows fit is one kernel") {
  const function softmax = [](const inputs& in) -> tensors { return {dyn::softmax(in[0] * 2, -1)}; };
  const function norm = [](const inputs& in) -> tensors { return {dyn::layer_norm(in[0], {200}, in[1])}; };
  const inputs rows{noise({9, 200}), noise({200}, 2)};
  CHECK(agrees(softmax, rows, 1e-6));
  CHECK(agrees(with_gradients(norm), rows, 1e-5));
  CHECK(explained(softmax, rows).kernels == 1);
  CHECK(explained(norm, rows).kernels == 1);
  CHECK(agrees(softmax, {noise({2, 17001})}, 1e-6));
}

TEST_CASE("a gather is a load inside the loop that uses it") {
  const longs picks{4, 0, 0, 49, 7};
  const function pick = [&](const inputs& in) -> tensors {
    return {dyn::tanh(dyn::index_select(in[0], 0, dyn::to(picks, in[0].device())) * 2)};
  };
  CHECK(agrees(pick, {noise({50, 6})}, 1e-6));
  const dyn::report report = explained(pick, {noise({50, 6})});
  CHECK(report.kernels == 1);
  CHECK(mentions(printed(report), {"load_indexed"}));
}

TEST_CASE("a stencil of rolls and pads is one kernel") {
  const function stencil = [](const inputs& in) -> tensors {
    const floats &x = in[0], inner = x.index({dyn::slice(1, -1), dyn::slice(2, -1)});
    floats sum = dyn::roll(x, {1, -9}, {0, 1}) + dyn::pad(inner, {2, 1, 1, 1}, "constant", 5);
    for (const char* mode : {"reflect", "replicate", "circular"})
      sum = sum * 2 + dyn::pad(x, {-1, 1, 2, -2}, mode);
    return {sum};
  };
  CHECK(agrees(stencil, {noise({6, 7})}, 0));
  CHECK(explained(stencil, {noise({6, 7})}).kernels == 1);
}

TEST_CASE("sorts, scans and scatters that span several runs and groups") {
  const function sorted = [](const inputs& in) -> tensors {
    const floats ties = dyn::round(in[0] * 4);
    const auto [values, indices] = dyn::sort(ties, 1, true);
    return {values, indices, dyn::topk(ties, 5, 1).indices};
  };
  CHECK(agrees(sorted, {noise({3, 150})}, 0));
  CHECK(agrees([](const inputs& in) -> tensors { return {dyn::cumsum(in[0], 1)}; }, {noise({2, 700})}, 1e-6));
  const function counts = [](const inputs& in) -> tensors {
    const longs bins = dyn::cast<std::int64_t>(dyn::abs(in[0]) * 3);
    return {dyn::index_add(dyn::zeros<float>({20, 3}), 0, bins, in[1])};
  };
  CHECK(agrees(counts, {noise({300}), noise({300, 3}, 2)}, 1e-6));
}

TEST_CASE("new sizes and scalars need no new kernel") {
  const auto f = dyn::compile([](const floats& x, float scale) { return dyn::sum(x * scale + 1, 1); });
  const auto call = [&](std::int64_t rows, float scale) {
    return f(dyn::to(counting({rows, 2}), test_device()), scale);
  };
  CHECK(holds(call(2, 1), {3, 7}));
  const std::int64_t before = dyn::device_stats(test_device()).kernels_compiled;
  CHECK(holds(call(3, 2), {4, 12, 20}));
  CHECK(holds(call(4, 0), {2, 2, 2, 2}));
  CHECK(dyn::device_stats(test_device()).kernels_compiled == before);
}

}  // namespace
