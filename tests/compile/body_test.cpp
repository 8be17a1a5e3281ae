// A compiled body is ordinary C++: captures, calls, control flow and exceptions act as in the plain function.
#include <memory>

#include "support/expect.hpp"

using namespace expect;

namespace {

float global_scale = 1;
floats global_offset;

floats scale_and_shift(const floats& x) { return x * global_scale + global_offset; }

auto over_own_locals(const floats& x) {
  const floats t = x + 1;
  const float c = 3;
  return t * c;
}

struct layer {
  virtual ~layer() = default;
  virtual floats forward(const floats& x) const { return x + 1; }
};
struct doubling_layer : layer {
  floats forward(const floats& x) const override { return layer::forward(x) * 2; }
};

}  // namespace

TEST_CASE("captures are read on every call, and need no new compile") {
  float k = 2;
  floats w{0, 0};
  const auto f = dyn::compile([&](const floats& x) { return x * k + w; });
  const floats x{1, 2};
  CHECK(holds(f(x), {2, 4}));
  k = 5;
  CHECK(holds(f(x), {5, 10}));
  w += 1;
  CHECK(holds(f(x), {6, 11}));
  w = floats{10, 20};
  CHECK(holds(f(x), {15, 30}));
  CHECK(f.stats().calls == 4);
  CHECK(f.stats().compiles == 1);
}

TEST_CASE("globals are read on every call") {
  const auto f = dyn::compile(scale_and_shift);
  global_scale = 1;
  global_offset = floats{1, 1};
  CHECK(holds(f(floats{1, 2}), {2, 3}));
  global_scale = 3;
  global_offset = floats{0, 10};
  CHECK(holds(f(floats{1, 2}), {3, 16}));
}

TEST_CASE("a scalar argument is not baked in") {
  const auto f = dyn::compile([](const floats& x, int c) { return minimum(x, c); });
  const floats x{1, 5, 9};
  CHECK(holds(f(x, 2), {1, 2, 2}));
  CHECK(holds(f(x, 4), {1, 4, 4}));
  CHECK(holds(f(x, 8), {1, 5, 8}));
  CHECK(f.stats().compiles == 1);
}

TEST_CASE("side effects happen on every call") {
  floats s{1};
  const auto f = dyn::compile([&, runs = 0](const floats& x) mutable {
    s = s + x;
    const floats out = s;
    s = s * 2;
    return std::pair(out, ++runs);
  });
  for (int call = 0; const float wanted : {2.0F, 5.0F, 11.0F}) {
    const auto [out, runs] = f(floats{1});
    CHECK(out.item() == wanted);
    CHECK(runs == ++call);
  }
  CHECK(s.item() == 22);
}

TEST_CASE("a tensor reference stays the caller's, and an op reads it as it was before a later write") {
  const auto f = dyn::compile([](floats& x) {
    floats y = x * 2;
    x += 1;
    return y;
  });
  floats x{3};
  CHECK(f(x).item() == 6);
  CHECK(f(x).item() == 8);
  CHECK(x.item() == 5);
}

TEST_CASE("a copy between overlapping parts reads the old values") {
  const auto shifted = [] {
    floats x{1, 2, 3, 4};
    return x.set({dyn::slice(1, 4)}, x[dyn::slice(0, 3)]);
  };
  CHECK(gives(shifted, {1, 1, 2, 3}));
}

TEST_CASE("an expression outlives the locals that it was made from") {
  CHECK(gives(LATER(over_own_locals(floats{1, 2})), {6, 9}));
}

TEST_CASE("a result is changed by nothing that happens later") {
  const auto f = dyn::compile([](const floats& x) { return x * 2; });
  const floats first = f(floats{1});
  CHECK(f(floats{5}).item() == 10);
  CHECK(first.item() == 2);

  Eigen::ArrayXf x{{1, 2}};
  const auto [same, product, view] = dyn::compile(
      [](const floats& a) { return std::tuple<floats, floats, floats>(a, a * 1, flip(a, 0)); })(x);
  x.setZero();
  CHECK(holds(same, {1, 2}));
  CHECK(holds(product, {1, 2}));
  CHECK(holds(view, {2, 1}));
}

TEST_CASE("other arguments and results pass through untouched") {
  std::vector<std::int32_t> ids{4};
  const auto append = dyn::compile([](std::vector<std::int32_t>& list, std::unique_ptr<int> next) -> auto& {
    return list.emplace_back(*next);
  });
  const std::int32_t& added = append(std::ref(ids), std::make_unique<int>(5));
  CHECK(&added == &ids.at(1));
  CHECK(added == 5);

  struct outcome {
    std::vector<floats> parts;
    std::unique_ptr<floats> owned;
  };
  const outcome made = dyn::compile(
      [](const floats& x) { return outcome{{x + 1, x * 2}, std::make_unique<floats>(-x)}; })(floats{3});
  CHECK(made.parts.at(0).item() == 4);
  CHECK(made.parts.at(1).item() == 6);
  CHECK(made.owned->item() == -3);
}

TEST_CASE("virtual and base-class calls follow the object") {
  const auto f = dyn::compile([](const layer& l, const floats& x) { return l.forward(x); });
  for (int turn = 0; turn < 2; ++turn) {
    CHECK(f(layer(), floats{3}).item() == 4);
    CHECK(f(doubling_layer(), floats{3}).item() == 8);
  }
  CHECK(f.stats().compiles == 2);
  CHECK(dyn::compile(&layer::forward)(doubling_layer(), floats{0}).item() == 2);
}

TEST_CASE("recursive and nested calls join the outer graph") {
  dyn::compiled<floats(floats, int)> power;
  power = dyn::compile([&](const floats& x, int n) -> floats {
    if (n == 1) return x;
    return x * power(x, n - 1);
  });
  CHECK(holds(power(floats{2, 3}, 4), {16, 81}));
  CHECK(power.stats().compiles == 1);

  const auto outer = dyn::compile([&](const floats& x) { return power(x + 1, 2) + 1; }, {.fullgraph = true});
  CHECK(holds(outer(floats{2, 3}), {10, 17}));
  CHECK(outer.stats().compiles == 1);
  CHECK(power.stats().compiles == 1);
}

TEST_CASE("branches and loops follow the data") {
  const auto f = dyn::compile([](floats x) {
    if (sum(x) < 0) x = -x;
    int turns = 0;
    for (; sum(x) < 10; ++turns) x = x * 2;
    return floats(x + turns);
  });
  CHECK(holds(f(floats{1, 2}), {6, 10}));
  CHECK(holds(f(floats{-3, -4}), {7, 9}));
  CHECK(holds(f(floats{20, 1}), {20, 1}));
  CHECK(holds(f(floats{1, 2}), {6, 10}));
}

TEST_CASE("printing in a body shows this call's values, in order") {
  std::ostringstream out;
  const auto f = dyn::compile([&](floats x) {
    x += 1;
    out << x << ' ';
    x = x * 2;
    out << x.shape() << ' ' << x << ';';
  });
  f(floats{1});
  f(floats{2});
  CHECK(out.str() == "tensor([2]) [1] tensor([4]);tensor([3]) [1] tensor([6]);");
}

TEST_CASE("what a body assigned before it threw holds its value, and the next call works") {
  floats before;
  bool fails = true;
  const auto f = dyn::compile([&](const floats& x) {
    before = x * 2;
    if (std::exchange(fails, false)) throw std::logic_error("first call");
    return x + 1;
  });
  std::vector<float> x{1, 2};
  CHECK_THROWS_WITH_AS(f(x), "first call", std::logic_error);
  x = {5, 6};
  CHECK(holds(before, {2, 4}));
  CHECK(holds(f(x), {6, 7}));
}

TEST_CASE("a body can catch an op's error and go on") {
  const floats x{1, 2};
  const auto recovers = [&]() -> floats {
    const floats y = x * 2;
    try {
      return y + counting({3});
    } catch (const dyn::shape_error&) {
      return y + 1;
    }
  };
  CHECK(gives(recovers, {3, 5}));
}

TEST_CASE("compiled<Signature> holds any function of that signature, and copies share their counts") {
  dyn::compiled<floats(floats, floats)> member;
  CHECK_FALSE(static_cast<bool>(member));
  CHECK(throws(LATER(member(floats{1}, floats{2})), {"empty"}));
  const auto f = dyn::compile([](auto x, auto y) { return x + y; });
  CHECK(f(floats{0}, floats{0}).item() == 0);
  member = f;
  const auto copy = member;  // NOLINT(performance-unnecessary-copy-initialization)
  CHECK(copy(floats{1}, floats{2}).item() == 3);
  CHECK(f.stats().calls == 2);
  CHECK(f.stats().compiles == 1);
  std::vector<float> out;
  member.into(out, std::vector<float>{1, 2}, floats{10});
  CHECK(out == std::vector<float>{11, 12});
}
