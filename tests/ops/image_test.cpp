// Convolution and pooling at sizes that cross the edges of tiles and blocks, and on bad input.
#include <doctest/doctest.h>

#include <random>

#include "support/expect.hpp"
#include "support/near.hpp"

namespace expect {
namespace {

using count = std::int64_t;

struct geometry {
  count images, groups, inputs, outputs;  // the channels are those of one group
  std::array<count, 2> size, kernel, stride{1, 1}, padding{0, 0}, dilation{1, 1};

  count convolved(std::size_t d) const {
    const count room = size[d] + 2 * padding[d] - dilation[d] * (kernel[d] - 1) - 1;
    return room < 0 ? 0 : room / stride[d] + 1;
  }

  /// Calls `f` with the row-major positions of an input element, a weight and a result, for each product.
  void for_each_product(const std::function<void(std::size_t, std::size_t, std::size_t)>& f) const {
    const count height = convolved(0), width = convolved(1), taps = kernel[0] * kernel[1];
    for (count out = 0; out < images * groups * outputs * height * width; ++out) {
      const count plane = out / (height * width);
      for (count tap = 0; tap < taps; ++tap) {
        const count y = out / width % height * stride[0] + tap / kernel[1] * dilation[0] - padding[0];
        const count x = out % width * stride[1] + tap % kernel[1] * dilation[1] - padding[1];
        for (count c = 0; c < inputs && y >= 0 && y < size[0] && x >= 0 && x < size[1]; ++c)
          f(((plane / outputs * inputs + c) * size[0] + y) * size[1] + x,
            (plane % (groups * outputs) * inputs + c) * taps + tap, out);
      }
    }
  }
};

floats channels_last(const floats& x) {
  const floats moved = dyn::permute(x, {0, 2, 3, 1});
  return dyn::permute(dyn::from(moved.to_vector(), moved.shape()), {0, 3, 1, 2});
}

/// The result and the gradients, which are a transposed convolution and the weight's gradient.
void check_convolution(const geometry& g, bool adjacent_channels) {
  const count channels = g.groups * g.outputs;
  const auto laid_out = [&](const floats& t) { return adjacent_channels ? channels_last(t) : t; };
  floats x = laid_out(dyn::randn({g.images, g.groups * g.inputs, g.size[0], g.size[1]}));
  floats w = laid_out(dyn::randn({channels, g.inputs, g.kernel[0], g.kernel[1]}));
  const floats b = dyn::randn({channels});
  const floats dy = laid_out(dyn::randn({g.images, channels, g.convolved(0), g.convolved(1)}));
  INFO(x.shape(), " by ", w.shape(), " with the stride ", dyn::shape(g.stride), ", padding ",
       dyn::shape(g.padding), " and dilation ", dyn::shape(g.dilation));
  const numbers xs = values_of(x), ws = values_of(w), dys = values_of(dy);
  numbers ys = values_of(dyn::expand(dyn::reshape(b, {-1, 1, 1}), dy.shape()));
  numbers dxs(xs.size()), dws(ws.size());
  g.for_each_product([&](std::size_t in, std::size_t weight, std::size_t out) {
    ys[out] += xs[in] * ws[weight];
    dxs[in] += dys[out] * ws[weight];
    dws[weight] += dys[out] * xs[in];
  });
  const auto results = [&](int threads) {
    const dyn::num_threads limit(threads);
    x.set_requires_grad(true);
    w.set_requires_grad(true);
    const floats y = dyn::conv2d(x, w, b, g.stride, g.padding, g.dilation, g.groups);
    dyn::sum(y * dy).backward();
    return std::array{values_of(y), values_of(x.grad()), values_of(w.grad())};
  };
  const auto found = results(1);
  CHECK(near(found[0], ys));
  CHECK(near(found[1], dxs));
  CHECK(near(found[2], dws));
  CHECK(results(3) == found);
}

TEST_CASE("convolutions of random geometries, and their gradients, are right on any number of threads") {
  std::mt19937 random(1);
  const auto pick = [&](std::initializer_list<count> values) {
    return values.begin()[random() % values.size()];
  };
  const auto pair = [&](std::initializer_list<count> values) {
    return std::array{pick(values), pick(values)};
  };
  dyn::manual_seed(1);
  for (int done = 0; done < 150;) {
    const geometry g{pick({1, 2, 3}),        pick({1, 1, 2, 5, 19}), pick({1, 1, 2, 3, 9}),
                     pick({1, 1, 3, 8, 21}), pair({1, 2, 5, 9, 18}), pair({1, 1, 2, 3, 4}),
                     pair({1, 1, 2, 3, 4}),  pair({0, 0, 1, 2, 5}),  pair({1, 1, 2, 3, 6})};
    const count pixels = g.images * g.convolved(0) * g.convolved(1);
    if (pixels > 0 && pixels * g.groups * g.inputs * g.outputs < 20000) check_convolution(g, ++done % 2 == 0);
  }
}

TEST_CASE("convolutions are right across the edges of their blocks") {
  dyn::manual_seed(2);
  const geometry cases[] = {
      {2, 1, 2, 16, {43, 41}, {3, 3}, {1, 1}, {1, 1}},  // blocks of rows, and slices of the weight's gradient
      {37, 1, 3, 5, {7, 7}, {3, 3}, {1, 1}, {1, 1}},    // blocks of images
      {1, 1, 2, 9, {2, 1900}, {1, 3}, {1, 2}, {0, 1}},  // blocks within a row
      {1, 1, 1, 1, {90, 83}, {3, 3}, {1, 1}, {1, 1}},   // pixels in the lanes
      {1, 1, 70, 139, {3, 4}, {3, 3}, {1, 1}, {1, 1}},  // several steps of taps, and chunks of channels
      {3, 2, 33, 35, {7, 6}, {3, 3}, {1, 1}, {1, 1}},   // tiles of 2x2, with odd edges
      {1, 1, 32, 70, {19, 16}, {3, 3}, {1, 1}, {0, 2}},  // the same in blocks and chunks
      {1, 1, 64, 32, {30, 30}, {1, 1}, {2, 2}},          // read in place, if the channels are adjacent
      {2, 141, 1, 1, {12, 11}, {3, 3}, {1, 1}, {1, 1}},  // depthwise
      {1, 1, 2, 4, {5, 5}, {3, 3}, {1, 1}, {1 << 29, 1 << 29}, {1 << 29, 1 << 29}},  // nearly all padding
  };
  for (const geometry& g : cases) {
    for (const bool adjacent_channels : {false, true}) check_convolution(g, adjacent_channels);
  }
}

TEST_CASE("a convolution's epilogue fuses with it, and a packed weight changes no bit") {
  dyn::manual_seed(3);
  const floats x = dyn::randn({2, 8, 23, 21}), w = dyn::randn({72, 4, 3, 3}), up = dyn::randn({72, 4, 3, 3});
  const floats scale = dyn::randn({72, 1, 1}), skip = channels_last(dyn::randn({2, 72, 23, 21}));
  const body block = [&] {
    const floats y = dyn::relu(dyn::conv2d(x, w, std::nullopt, 1, 1, 1, 2) * scale + skip);
    return floats(dyn::relu(dyn::conv_transpose2d(y, up, std::nullopt, 2) + 1));
  };
  const numbers plain = values_of(block());
  const auto f = dyn::compile(block);
  for (int call = 0; call < 4; ++call) CHECK(values_of(f()) == plain);
  CHECK(dyn::explain(block).kernels == 2);
}

TEST_CASE("under autocast a convolution rounds its operands, and accumulates in float") {
  const floats x = dyn::full({1, 300}, 1.001F), w = dyn::full({1, 1, 300}, 1.001F), b{0.25F};
  const dyn::autocast narrow({.dtype = dyn::dtype::bfloat16});
  CHECK(gives(LATER(dyn::conv1d(x, w, b)), {1, 1}, {300.25}));
}

TEST_CASE("pooling and resampling give the same in either layout") {
  dyn::manual_seed(4);
  const floats planar = dyn::randn({3, 19, 21, 37});
  const std::function<floats(const floats&)> ops[] = {
      [](const floats& x) { return dyn::max_pool2d(x, 3, 2, 1, 1, true); },
      [](const floats& x) { return dyn::avg_pool2d(x, 3, 2, 1, true, false); },
      [](const floats& x) { return dyn::interpolate(x, {30, 17}, std::nullopt, "bicubic"); }};
  for (const auto& op : ops) {
    // One plane at a time takes the path that the op table checks.
    std::vector<floats> values, gradients;
    const auto both = [&](floats x) {
      x.set_requires_grad(true);
      const floats y = op(x);
      dyn::sum(y * y).backward();
      return std::pair{floats(dyn::detach(y)), floats(x.grad())};
    };
    const floats planes = dyn::reshape(planar, {-1, 1, 1, 21, 37});
    for (count p = 0; p < planes.size(0); ++p) {
      const auto [y, dx] = both(planes[p]);
      values.push_back(y);
      gradients.push_back(dx);
    }
    for (const floats& x : {planar, channels_last(planar)}) {
      const auto [y, dx] = both(x);
      CHECK(near(values_of(y), values_of(dyn::cat(values))));
      CHECK(near(values_of(dx), values_of(dyn::cat(gradients))));
    }
  }
}

TEST_CASE("a moving average takes memory for its signal, and not for each window") {
  namespace detail = dyn::detail;
  const auto bytes = [](std::int64_t window) {
    const floats signal = dyn::zeros({10000});
    const detail::array_ref arrays[] = {detail::access::data(signal).elements()};
    const std::int64_t values[] = {
        0, 10001 - window, static_cast<int>(detail::filter::window_mean), 0, 0, window, 1, 0};
    return detail::resample_kernel<float>::scratch({arrays[0], arrays, values});
  };
  CHECK(bytes(1000) <= bytes(2));
}

TEST_CASE("impossible geometry is a clear error") {
  using dyn::shape_error;
  using std::nullopt;
  const floats x = dyn::ones({1, 4, 5, 5}), w = dyn::ones({6, 4, 3, 3}), up = dyn::ones({4, 2, 3, 3});
  CHECK(refuses<shape_error>(LATER(dyn::conv2d(x, w, nullopt, 1, 0, 3)), {"conv2d", "spans 7", "only 5"}));
  CHECK(refuses<shape_error>(LATER(dyn::conv2d(x, up)), {"4 channels", "needs 2"}));
  CHECK(refuses<shape_error>(LATER(dyn::conv2d(x, w, nullopt, 1, 0, 1, 4)), {"4 groups", "[6, 4, 3, 3]"}));
  CHECK(refuses<shape_error>(LATER(dyn::conv2d(x, w, floats{1})), {"bias", "[6]"}));
  CHECK(refuses<shape_error>(LATER(dyn::conv2d(x[0][0], w)), {"[5, 5]", "channels"}));
  CHECK(refuses<shape_error>(LATER(dyn::conv1d(x[0], w)), {"conv1d", "kernel_size"}));
  CHECK(refuses<shape_error>(LATER(dyn::conv2d(x, w, nullopt, {1, 0})), {"stride is [1, 0]"}));
  CHECK(refuses<shape_error>(LATER(dyn::conv2d(x, w, nullopt, 1, -1)), {"padding is [-1, -1]"}));
  CHECK(refuses<shape_error>(LATER(dyn::conv2d(x, w, nullopt, 1, {1, 1, 1})), {"3 values for 2 axes"}));
  CHECK(refuses<shape_error>(LATER(dyn::conv2d(x, w, nullopt, 2, "same")), {"stride of 1"}));
  CHECK(refuses(LATER(dyn::conv2d(x, w, nullopt, 1, "full")), {"\"full\"", "\"same\""}));
  CHECK(refuses<shape_error>(LATER(dyn::conv_transpose2d(x, up, nullopt, 2, 0, 2)), {"output_padding of 2"}));
  CHECK(refuses<shape_error>(LATER(dyn::conv_transpose2d(x, up, nullopt, 1, 4)), {"padding of 4", "-1"}));
  CHECK(refuses<shape_error>(LATER(dyn::max_pool2d(x, 6)), {"max_pool2d", "spans 6"}));
  CHECK(refuses<shape_error>(LATER(dyn::avg_pool2d(x, 3, 1, 2)), {"avg_pool2d", "half of the kernel"}));
  CHECK(refuses(LATER(dyn::avg_pool2d(x, 2, 2, 0, false, true, 0)), {"divisor_override"}));
  CHECK(refuses<shape_error>(LATER(dyn::adaptive_avg_pool2d(x, -1)), {"adaptive_avg_pool2d", "-1"}));
  CHECK(refuses(LATER(dyn::interpolate(x, 2, 2)), {"either size or scale_factor"}));
  CHECK(refuses<shape_error>(LATER(dyn::interpolate(x, nullopt, 0.1)), {"resized to 0"}));
  CHECK(refuses<shape_error>(LATER(dyn::interpolate(x, nullopt, not_a_number)), {"scale_factor"}));
  CHECK(
      refuses<shape_error>(LATER(dyn::interpolate(x, 2, nullopt, "linear")), {"\"linear\"", "[1, 4, 5, 5]"}));
  CHECK(refuses(LATER(dyn::interpolate(x, 2, nullopt, "cubic")), {"\"cubic\"", "bicubic"}));
  CHECK(refuses(LATER(dyn::interpolate(x, 2, nullopt, "nearest", true)), {"align_corners"}));
}

TEST_CASE("a convolution's infinities are the same by every algorithm") {
  const auto by_each = [](const body& fn, const dyn::shape& sizes, const numbers& wanted) {
    CHECK(gives(fn, sizes, wanted));
    CHECK(holds(dyn::compile(fn, {.passes = {{"kernel-convolution", false}}})(), sizes, wanted));
  };
  for (const count channels : {2, 31, 32, 70}) {  // Winograd's transform starts at 32
    CAPTURE(channels);
    const floats ones = dyn::ones<float>({channels, channels, 3, 3}),
                 flat = dyn::ones<float>({channels, 8, 8});
    floats spike = dyn::zeros<float>({channels, 8, 8}), wild = dyn::zeros<float>({channels, channels, 3, 3});
    spike.set({1, 3, 7}, inf);
    wild.set({dyn::slice(), 1, 0, 0}, -inf);
    const auto image = [](const std::function<long double(count, count)>& pixel) {
      numbers all;
      for (count at = 0; at < 64; ++at) all.push_back(pixel(at / 8, at % 8));
      return all;
    };
    const numbers around_spike = image([](count y, count x) { return y >= 2 && y <= 4 && x >= 6 ? inf : 0; });
    by_each(LATER(conv2d(spike, ones, std::nullopt, 1, 1)[-1]), {8, 8}, around_spike);
    by_each(LATER(conv_transpose2d(spike, ones, std::nullopt, 1, 1)[-1]), {8, 8}, around_spike);
    // Padding is zeros, which an infinite weight turns into NaN. A transposed convolution has none.
    by_each(LATER(conv2d(flat, wild, std::nullopt, 1, 1)[0]), {8, 8},
            image([](count y, count x) { return y == 0 || x == 0 ? not_a_number : -inf; }));
    by_each(LATER(conv_transpose2d(flat, wild, std::nullopt, 1, 1)[1]), {8, 8},
            image([](count y, count x) { return y == 7 || x == 7 ? 0 : -inf; }));
    by_each(
        LATER(conv_transpose2d(flat, wild, std::nullopt, 2)[1].index({dyn::slice(0, 8), dyn::slice(0, 8)})),
        {8, 8}, image([](count y, count x) { return y % 2 == 0 && x % 2 == 0 ? -inf : 0; }));
  }
}

}  // namespace
}  // namespace expect
