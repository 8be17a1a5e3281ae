// Values that vectorised code and algebraic rewrites tend to get wrong, in whole and in partial packets.
#include "support/expect.hpp"

using namespace expect;

namespace {

/// Calls `check` with `special` first and then last among copies of `ordinary`, at lengths around a packet.
template <class T>
void at_each_place(T special, T ordinary,
                   const std::function<void(const dyn::tensor<T>&, std::size_t)>& check) {
  for (const std::size_t length : {1, 7, 8, 9, 16, 17, 33, 1000}) {
    for (const std::size_t place : {std::size_t{0}, length - 1}) {
      INFO(special, " at ", place, " of ", length);
      std::vector<T> values(length, ordinary);
      values[place] = special;
      check(dyn::from(values), place);
    }
  }
}

template <class T>
struct mapping {
  T from;
  long double to;
};

template <class T = float>
void check_mapping(dyn::any_tensor (*op)(const dyn::tensor<T>&), mapping<T> special, mapping<T> ordinary,
                   double tolerance = 0) {
  at_each_place<T>(special.from, ordinary.from, [&](const dyn::tensor<T>& x, std::size_t place) {
    numbers wanted(x.numel(), ordinary.to);
    wanted[place] = special.to;
    CHECK(gives(LATER(op(x)), x.shape(), wanted, tolerance));
  });
}

#define OF_X(...) [](const auto& x) -> dyn::any_tensor { return __VA_ARGS__; }

constexpr mapping<float> nan_stays{not_a_number, not_a_number};

}  // namespace

TEST_CASE("no op drops a NaN") {
  check_mapping<float>(OF_X(maximum(x, ones_like(x))), nan_stays, {0, 1});
  check_mapping<float>(OF_X(maximum(ones_like(x), x)), nan_stays, {0, 1});
  check_mapping<float>(OF_X(minimum(x, 1)), nan_stays, {2, 1});
  check_mapping<float>(OF_X(minimum(1, x)), nan_stays, {2, 1});
  check_mapping<float>(OF_X(dyn::clamp(x, 0, 1)), nan_stays, {2, 1});
  check_mapping<float>(OF_X(relu(x)), nan_stays, {-2, 0});
  at_each_place<float>(not_a_number, 2, [](const floats& x, std::size_t) {
    CHECK(gives(LATER(amax(x)), {}, {not_a_number}));
    CHECK(gives(LATER(amin(x)), {}, {not_a_number}));
  });
}

TEST_CASE("algebra that holds only for finite numbers is not used") {
  for (const float special : {inf, not_a_number}) {
    check_mapping<float>(OF_X(x * 0), {special, not_a_number}, {2, 0});
    check_mapping<float>(OF_X(x * zeros_like(x)), {special, not_a_number}, {2, 0});
    check_mapping<float>(OF_X(x - x), {special, not_a_number}, {2, 0});  // NOLINT(misc-redundant-expression)
  }
  check_mapping<float>(OF_X(1 / (x + 0.0F)), {-0.0F, inf}, {2, 0.5});
  check_mapping<float>(OF_X(1 / (x + zeros_like(x))), {-0.0F, inf}, {2, 0.5});
}

TEST_CASE("a product is rounded before it is added to") {
  // The square of 1 + 2^-12 ends in 2^-24, which only a fused multiply-add would keep.
  check_mapping<float>(OF_X(x * x - 1), {1 + 0x1p-12F, 0x1p-11}, {2, 3});
}

TEST_CASE("softmax gives a masked element nothing, and a wholly masked row NaN") {
  at_each_place<float>(0, -inf, [](const floats& x, std::size_t place) {
    numbers wanted(x.numel(), 0);
    wanted[place] = 1;
    CHECK(gives(LATER(softmax(x, 0)), wanted));
  });
  at_each_place<float>(-inf, -inf, [](const floats& x, std::size_t) {
    CHECK(gives(LATER(softmax(x, 0)), numbers(x.numel(), not_a_number)));
  });
}

TEST_CASE("activations saturate") {
  check_mapping<float>(OF_X(sigmoid(x)), {200, 1}, {0, 0.5});
  check_mapping<float>(OF_X(sigmoid(x)), {-200, 0}, {0, 0.5});
  check_mapping<float>(OF_X(tanh(x)), {100, 1}, {0, 0});
  check_mapping<float>(OF_X(gelu(x)), {20, 20}, {0, 0});
  check_mapping<float>(OF_X(gelu(x)), {-20, 0}, {0, 0});
  check_mapping<float>(OF_X(erf(x)), {1e-7F, 1.128379167e-7}, {0, 0}, 1e-6);
  check_mapping<float>(OF_X(softplus(x)), {200, 200}, {-200, 0});
  check_mapping<float>(OF_X(softplus(x, 1, 1000)), {200, 200}, {-200, 0});
  check_mapping<float>(OF_X(logsigmoid(x)), {-200, -200}, {200, 0});
}

TEST_CASE("saturated activations have finite gradients") {
  struct activation {
    floats (*of)(const floats&);
    double slope_below, slope_above;
  };
#define FLOATS_OF_X(...) [](const floats& x) -> floats { return __VA_ARGS__; }
  const activation all[] = {{FLOATS_OF_X(sigmoid(x)), 0, 0},      {FLOATS_OF_X(tanh(x)), 0, 0},
                            {FLOATS_OF_X(erf(x)), 0, 0},          {FLOATS_OF_X(gelu(x)), 0, 1},
                            {FLOATS_OF_X(gelu(x, "tanh")), 0, 1}, {FLOATS_OF_X(softplus(x)), 0, 1},
                            {FLOATS_OF_X(silu(x)), 0, 1},         {FLOATS_OF_X(mish(x)), 0, 1},
                            {FLOATS_OF_X(elu(x)), 0, 1},          {FLOATS_OF_X(logsigmoid(x)), 1, 0}};
  for (const activation& f : all) {
    CAPTURE(&f - all);
    const auto slope = dyn::grad([&](const floats& x) { return sum(f.of(x)); });
    at_each_place<float>(200, -200, [&](const floats& x, std::size_t place) {
      numbers wanted(x.numel(), f.slope_below);
      wanted[place] = f.slope_above;
      CHECK(gives(LATER(slope(x)), wanted));
    });
    CHECK(holds(slope(floats{-3e38F, 3e38F}), {f.slope_below, f.slope_above}));
    CHECK(holds(dyn::grad([&](const floats& x) { return sum(slope(x) * x); })(floats{-200, 200}),
                {f.slope_below, f.slope_above}));
  }
  check_mapping<float>(
      [](const floats& x) -> dyn::any_tensor {
        return dyn::grad([](const floats& t) { return sum(gelu(t)); })(x);
      },
      {20, 1}, {-20, 0});
}

TEST_CASE("the lanes past the end take no part") {
  at_each_place<float>(2, 3, [](const floats& x, std::size_t) {
    CHECK(gives(LATER(amin(x)), {}, {2}));
    CHECK(gives(LATER(amax(-x)), {}, {-2}));
    CHECK(gives(LATER(dyn::all(x > 0)), {}, {1}));
    CHECK(gives(LATER(sum(x + 1)), {}, {4.0L * x.numel() - 1}));
  });
  check_mapping<std::int32_t>(OF_X(dyn::div(13, x, "floor")), {5, 2}, {4, 3});
  check_mapping<std::int32_t>(OF_X(x % full_like(x, 4)), {5, 1}, {7, 3});
  CHECK(gives(LATER(ints{5, 6, 7} % ints{4, 4, 4}), {1, 2, 3}));
}

TEST_CASE("integer division rounds down, and raises no signal") {
  constexpr std::int32_t lowest = std::numeric_limits<std::int32_t>::min();
  check_mapping<std::int32_t>(OF_X(dyn::div(x, 2, "floor")), {-7, -4}, {7, 3});
  check_mapping<std::int32_t>(OF_X(dyn::div(x, -1, "floor")), {lowest, lowest}, {7, -7});
  check_mapping<std::int32_t>(OF_X(dyn::remainder(x, 3)), {-7, 2}, {7, 1});
  check_mapping<std::int32_t>(OF_X(x % -3), {7, -2}, {-7, -1});
  check_mapping<std::int32_t>(OF_X(floor_divide(x, 2)), {-7, -4}, {7, 3});
  check_mapping<std::int32_t>(OF_X(floor_divide(x, -1)), {lowest, lowest}, {7, -7});
  check_mapping<std::int32_t>(OF_X(x % -1), {lowest, 0}, {7, 0});
  check_mapping<std::int64_t>(OF_X(floor_divide(x, -1)), {INT64_MIN, INT64_MIN}, {7, -7});
  at_each_place<std::int32_t>(0, 1, [](const ints& x, std::size_t) {
    CHECK(refuses(LATER(dyn::div(1, x, "floor")), {"div", "by zero"}));
    CHECK(refuses(LATER(dyn::div(1, x * x, "floor")), {"div", "by zero"}));
    CHECK(refuses(LATER(dyn::div(x, 0, "floor")), {"div", "by zero"}));
    CHECK(refuses(LATER(1 % x), {"remainder", "by zero"}));
    CHECK(refuses(LATER(dyn::fmod(1, x)), {"fmod", "by zero"}));
    CHECK(refuses(LATER(floor_divide(1, x)), {"floor_divide", "by zero"}));
  });
}

TEST_CASE("floating division rounds down as Python's does") {
  check_mapping<float>(OF_X(dyn::remainder(x, 3)), {-7, 2}, {7, 1});
  check_mapping<float>(OF_X(x % -3), {7, -2}, {0x1p100F, -2});
  check_mapping<float>(OF_X(floor_divide(x, 2)), {-7, -4}, {7, 3});
  // 0.1F is a little more than a tenth, though 1 / 0.1F rounds to 10.
  check_mapping<float>(OF_X(floor_divide(1, x)), {0, inf}, {0.1F, 9});
  check_mapping<float>(OF_X(-1 % x), {0, not_a_number}, {inf, inf});
}

TEST_CASE("a mask counts as 0 or 1") { check_mapping<float>(OF_X(x * (x >= 0)), {-3, 0}, {2, 2}); }

TEST_CASE("indices and counts pass 32 bits") {
  CHECK(gives(LATER(dyn::arange<std::int64_t>(3) * 2000000000), {0, 2e9, 4e9}));
  const longs row = dyn::from(std::vector<std::int64_t>(1 << 12, 3));
  constexpr std::int64_t rows = (1 << 19) + 1;
  const body total = LATER(sum(expand(row, {rows, -1})));
  CHECK(holds(dyn::compile(total)(), {}, {3.0L * rows * 4096}));
}

TEST_CASE("long sums and large means lose no accuracy") {
  const floats tenths = dyn::from(std::vector<float>(1 << 24, 0.1F));
  CHECK(gives(LATER(mean(tenths)), {}, {0.1}, 1e-6));
  CHECK(gives(LATER(mean(reshape(tenths, {-1, 32}), 0)), {32}, numbers(32, 0.1), 1e-6));
  CHECK(gives(LATER(var(floats{100000, 100001, 100002})), {}, {1}));
}
