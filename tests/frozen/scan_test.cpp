// `scan`, and long loops that run as machine loops: their values, their gradients, and when they cannot.
#include "support/expect.hpp"

namespace scan_test {
namespace {

using namespace expect;
using function = std::function<doubles(const doubles&)>;

constexpr bool has_generator = dyn::detail::has_code_generator;
constexpr int turns = 100;

doubles ramp(const dyn::shape& sizes) { return dyn::cast<double>(counting(sizes)) / 64; }

std::vector<function> each_way(const function& fn, const doubles& example) {
  return {fn, dyn::compile(fn, {.fullgraph = true}), dyn::compile(fn, {.passes = {{"codegen", false}}}),
          dyn::export_graph(fn, dyn::dynamic_dims(example, 0))};
}

/// What `explain` says of the function's first long loop.
std::string path_of(const function& fn, const doubles& x) { return dyn::explain(fn, x).loops.at(0); }
verdict is_machine_loop(const function& fn, const doubles& x) {
  return mentions(path_of(fn, x), {has_generator ? "generated as a machine loop" : "no code generator"});
}

/// A leaky sum down the rows of `xs`.
doubles smoothed(const doubles& xs) {
  const auto step = [](const doubles& carry, const doubles& x) {
    const doubles next = 0.5 * carry + x;
    return std::pair{next, next};
  };
  return dyn::scan(step, doubles(sum(xs, 0) * 0), xs).second;
}

TEST_CASE("scan stacks the output of each turn, for any length and any batch") {
  for (const std::int64_t batch : {1, 3, 4, 13, 70}) {
    for (const function& f : each_way(smoothed, ramp({5, batch}))) {
      for (const std::int64_t length : {0, 1, 2, 32, 33, 600}) {
        numbers wanted = values_of(ramp({length, batch}));
        for (std::size_t i = batch; i < wanted.size(); ++i) wanted[i] += wanted[i - batch] / 2;
        CHECK(holds(f(ramp({length, batch})), {length, batch}, wanted, 1e-14));
      }
    }
    CHECK(is_machine_loop(smoothed, ramp({turns, batch})));
  }
}

TEST_CASE("a scan's carry, rows and output may be tuples, of any element types") {
  const auto fibonacci = [](const bools& goes_on, const ints& bonus) {
    const auto step = [](auto carry, auto row) {
      const auto [a, b] = carry;
      const auto [goes, extra] = row;
      return std::pair{std::tuple{b, where(goes, a + b, b)}, std::tuple{a + extra, b > 5}};
    };
    const auto [last, outputs] =
        dyn::scan(step, std::tuple{dyn::zeros<std::int64_t>({}), dyn::ones<std::int64_t>({})},
                  std::tuple{goes_on, bonus});
    return std::tuple{std::get<0>(last), std::get<0>(outputs), std::get<1>(outputs)};
  };
  const bools goes_on = dyn::arange(turns) < 50;
  const ints bonus = dyn::ones<std::int32_t>({turns});
  const auto check = [&](const auto& f) {
    const auto [last, numbers_plus_one, is_large] = f(goes_on, bonus);
    CHECK(last.item() == 20365011074);  // the 51st
    CHECK(holds(narrow(numbers_plus_one, 0, 0, 7), {1, 2, 2, 3, 4, 6, 9}));
    CHECK(sum(is_large).item() == turns - 5);
  };
  check(fibonacci);
  check(dyn::compile(fibonacci));
  check(dyn::export_graph(fibonacci, goes_on, bonus));
}

TEST_CASE("a scan that does not fit is a clear error") {
  const auto add = [](const floats& carry, const floats& x) { return std::pair{floats(carry + x), carry}; };
  const auto first = [](const floats& carry, const std::tuple<floats, floats>&) {
    return std::pair{carry, carry};
  };
  CHECK(refuses<dyn::shape_error>(LATER(dyn::scan(add, floats{1}, counting({})).first), {"scan", "rank 0"}));
  CHECK(refuses<dyn::shape_error>(LATER(dyn::scan(add, floats{1}, counting({turns, 2})).first),
                                  {"scan", "[2]", "[1]"}));
  CHECK(refuses<dyn::shape_error>(
      LATER(dyn::scan(first, floats{1}, std::tuple{counting({2}), counting({3})}).first),
      {"scan", "[2]", "[3]"}));
}

TEST_CASE("for_loop and while_loop become machine loops, which read their captures anew in each call") {
  double rate = 0.5;
  doubles table = ramp({turns});
  const function counted = [&](const doubles& x) {
    return dyn::for_loop(
        turns,
        [&](const longs& i, const doubles& t) -> doubles {
          return t + rate * index_select(table, 0, unsqueeze(i, 0));
        },
        x);
  };
  const function tested = [&](const doubles& x) {
    return dyn::while_loop([](const doubles& t) { return t < 1000; },
                           [&](const doubles& t) { return t + rate; }, x);
  };
  const auto f = dyn::compile(counted), g = dyn::compile(tested);
  CHECK(holds(f(doubles{1}), {1 + 4950.0L / 128}));
  CHECK(holds(g(doubles{0.25}), {1000.25}));
  CHECK(is_machine_loop(counted, doubles{1}));
  CHECK(is_machine_loop(tested, doubles{1}));
  rate = 3;
  table = dyn::ones<double>({turns});
  CHECK(holds(f(doubles{1}), {301}));
  for (const double start : {900, 901, 904, 907, 1000})
    CHECK(holds(g(doubles{start}), {start + std::ceil((1000 - start) / 3) * 3}));
  table = dyn::ones<double>({turns - 1});
  CHECK(throws<dyn::index_error>([&] { f(doubles{1}); }, {"index_select", "99"}));
}

TEST_CASE("a body whose turns differ, or that keeps a tensor, is called for each turn") {
  const auto looping = [](const std::function<doubles(const doubles&)>& turn) -> function {
    return [=](const doubles& x) { return dyn::for_loop(turns, turn, x); };
  };
  const auto check = [](const function& fn, const std::function<void()>& reset, long double wanted,
                        std::string_view reason) {
    const auto f = dyn::compile(fn);
    for (int call = 0; call < 3; ++call) {
      reset();
      CHECK(holds(f(doubles{0}), {wanted}));
    }
    reset();
    CHECK(mentions(path_of(fn, doubles{0}), {"turn by turn", reason}));
  };
  int k = 0;
  const auto from_zero = [&] { k = 0; };
  check(looping([&](const doubles& t) -> doubles { return t + k++; }), from_zero, 4950, "turns differ");
  const doubles zeros_then_ones = dyn::cast<double>(dyn::arange(turns) >= 10);
  check(looping([&](const doubles& t) -> doubles { return t + zeros_then_ones[k++]; }), from_zero, 90,
        "turns differ");
  const std::vector<doubles> terms = unbind(zeros_then_ones);
  check(looping([&](const doubles& t) -> doubles { return t + terms[k++]; }), from_zero, 90, "turns differ");
  check(looping([&](const doubles& t) -> doubles { return t + (t.item() < 10 ? 1 : 0); }), from_zero, 10,
        "ends a graph");
  check(
      [](const doubles& x) {
        return dyn::for_loop(
            turns, [own = 0](const doubles& t) mutable -> doubles { return t + (own++ < 10 ? 0 : 1); }, x);
      },
      from_zero, 90, "mutable");

  std::vector<doubles> history;
  check(
      looping([&](const doubles& t) -> doubles { return history.emplace_back(t) + 1; }),
      [&] { history.clear(); }, turns, "keeps a tensor");
  CHECK(holds(dyn::cat(history), values_of(counting({turns}))));
  doubles total;
  check(
      looping([&](const doubles& t) -> doubles { return total += t, t + 1; }), [&] { total = doubles{0}; },
      turns, "keeps a tensor");
  CHECK(holds(total, {4950}));
}

TEST_CASE("an empty view of a computed tensor may be a result") {
  const auto nothing_of = [](const doubles& x) { return doubles(narrow(doubles(x + 1), 0, 0, 0)); };
  const function in_loop = [&](const doubles& xs) {
    const auto step = [&](const doubles& carry, const doubles& x) { return std::pair{carry, nothing_of(x)}; };
    return dyn::scan(step, doubles{0}, xs).second;
  };
  for (const function& f : each_way(in_loop, ramp({turns, 2})))
    CHECK(holds(f(ramp({turns, 2})), {turns, 0}, {}));
  for (const function& f :
       each_way([&](const doubles& x) { return nothing_of(dyn::linalg::det(x)); }, ramp({40, 2, 2}))) {
    for (int run = 0; run < 3; ++run) CHECK(holds(f(ramp({40, 2, 2})), {0}, {}));
  }
}

TEST_CASE("only a disallowed op that a loop applies keeps it from being a machine loop") {
  const auto path_without = [](auto ops) {
    const auto f = dyn::compile(function(smoothed), {.disallow = ops});
    CHECK(holds(f(ramp({turns, 2})), {turns, 2}, values_of(smoothed(ramp({turns, 2})))));
    return dyn::explain(f, ramp({turns, 2})).loops.at(0);
  };
  CHECK(
      mentions(path_without(dyn::ops<dyn::op::sub>), {has_generator ? "machine loop" : "no code generator"}));
  CHECK(mentions(path_without(dyn::ops<dyn::op::add>), {"ends a graph"}));
}

TEST_CASE("a machine loop takes huge angles, remainders and integer division") {
  const auto mapping = [](const function& of) -> function {
    return [=](const doubles& xs) {
      return dyn::scan([&](const doubles& carry, const doubles& x) { return std::pair{carry, of(x)}; },
                       doubles{0}, xs)
          .second;
    };
  };
  const auto check = [&](const function& of, double odd_one, long double wanted) {
    for (const std::int64_t batch : {1, 40}) {
      doubles xs = ramp({turns, batch});
      xs.set({70, 0}, odd_one);
      CHECK(is_machine_loop(mapping(of), xs));
      const doubles found = dyn::compile(mapping(of))(xs);
      CHECK(holds(found[70][0], {}, {wanted}, 1e-15));
      CHECK(found.to_vector() == of(xs).to_vector());
    }
  };
  check([](const doubles& x) { return doubles(sin(x)); }, 1e22, -0.8522008497671888L);
  check([](const doubles& x) { return doubles(fmod(x, 7)); }, 0x1p70, 2);  // 2^3 leaves 1
  check(
      [](const doubles& x) {
        return doubles(dyn::cast<double>(floor_divide(dyn::cast<std::int64_t>(x), 7)));
      },
      -50, -8);
  const function inverse = [](const doubles& x) {
    return doubles(dyn::cast<double>(floor_divide(7, dyn::cast<std::int32_t>(x))));
  };
  doubles divisors = ramp({turns, 40}) + 1;
  CHECK(is_machine_loop(mapping(inverse), divisors));
  divisors.set({90, 39}, 0);
  CHECK_THROWS_WITH(dyn::compile(mapping(inverse))(divisors), doctest::Contains("division by zero"));
}

TEST_CASE("a machine loop draws the random numbers that its turns would") {
  const auto step = [](const doubles& x, const doubles& spread) {
    return doubles(0.5 * x + spread * dyn::randn<double>(x.shape()) + dyn::rand<double>({}));
  };
  const function walk = [&](const doubles& x) {
    return dyn::for_loop(turns, [&](const doubles& now) { return step(now, x); }, x);
  };
  const function until_far = [&](const doubles& x) {
    const auto is_near = [](const doubles& now) { return sum(now) < 200; };
    return dyn::while_loop(
        is_near, [](const doubles& now) -> doubles { return now + dyn::rand<double>({1}); },
        doubles(sum(x) * dyn::zeros<double>({1})));
  };
  const function slope = [&](const doubles& x) {
    return doubles(dyn::grad([&](const doubles& at) { return doubles(sum(walk(at))); })(x));
  };
  for (const function& fn : {walk, until_far, slope}) {
    for (const dyn::shape& sizes : {dyn::shape{1}, dyn::shape{50}, dyn::shape{50, 3}, dyn::shape{20, 21}}) {
      const auto f = dyn::compile(fn);
      for (const int seed : {1, 2}) {
        dyn::manual_seed(seed);
        const doubles plain = fn(ramp(sizes));
        dyn::manual_seed(seed);
        CHECK(holds(f(ramp(sizes)), plain.shape(), values_of(plain), 1e-13));
      }
      CHECK(is_machine_loop(fn, ramp(sizes)));
    }
  }
}

TEST_CASE(
    "a loop that draws from a generator of its own goes turn by turn, even with a copy of the default one") {
  std::optional<dyn::generator> own;
  const auto step = [&](const doubles& t) -> doubles {
    if (!own) own = dyn::default_generator();
    const doubles first = dyn::rand<double>({1}, *own);
    return t + (first - dyn::rand<double>({1}));
  };
  const function twins = [&](const doubles& x) {
    own.reset();
    return dyn::for_loop(turns, step, x);
  };
  CHECK(holds(dyn::compile(twins)(doubles{0}), {0}));
  CHECK(own.value_or(dyn::generator()).offset() == turns);
  CHECK(mentions(path_of(twins, doubles{0}), {"turns differ"}));
}

TEST_CASE(
    "a long loop has the gradients of its turns, by its carry, its rows and its captures, of any order") {
  // With w = x[0], the loop gives the polynomial x[0] w^n + x[0] w^(n - 1) + ... + x[n - 1], and each partial
  // one.
  const function loss = [](const doubles& x) {
    const doubles w = x[0];
    const auto [last, all] =
        dyn::scan([&](const doubles& carry,
                      const doubles& term) { return std::pair{doubles(carry * w + term), sin(carry)}; },
                  w, x);
    return doubles(last + sum(all));
  };
  const function by_hand = [](const doubles& x) {
    doubles carry = x[0], total = dyn::zeros<double>({});
    for (std::int64_t i = 0; i < x.size(0); ++i) {
      total += sin(carry);
      carry = carry * x[0] + x[i];
    }
    return doubles(carry + total);
  };
  const doubles x = cos(ramp({turns})) * 0.75;
  const auto slope = [](const function& f) -> function { return dyn::grad(f); };
  const auto curvature = [&](const function& f) {
    return slope([g = slope(f)](const doubles& at) -> doubles { return sum(square(g(at))); });
  };
  for (const function& f : each_way(slope(loss), x))
    CHECK(holds(f(x), {turns}, values_of(slope(by_hand)(x)), 1e-11));
  for (const function& f : each_way(curvature(loss), x))
    CHECK(holds(f(x), {turns}, values_of(curvature(by_hand)(x)), 1e-10));
  for (const function& f : each_way(loss, x)) {
    doubles leaf = x;
    f(leaf.set_requires_grad(true)).backward();
    CHECK(holds(leaf.grad(), {turns}, values_of(slope(by_hand)(x)), 1e-11));
  }
  const std::vector<std::string> loops = dyn::explain(slope(loss), x).loops;
  CHECK(loops.size() == 3);  // forwards, and backwards for each result
  for (const std::string& path : loops)
    CHECK(mentions(path, {has_generator ? "machine loop" : "no code generator"}));
}

TEST_CASE("a long loop gives no gradient where its turns give none") {
  const auto slope_at_zero = [](const function& fn) {
    return dyn::compile(dyn::grad(fn))(dyn::zeros<double>({}));
  };
  // The slope of the root is infinite, but nothing uses that value.
  CHECK(holds(
      slope_at_zero([](const doubles& x) {
        return std::get<0>(dyn::for_loop(
            turns,
            [](const doubles& a, const doubles&) { return std::tuple{doubles(-a), doubles(sqrt(abs(a)))}; },
            x, x));
      }),
      {}, {1}));
  CHECK(holds(slope_at_zero([](const doubles& x) {
                return dyn::for_loop(turns, [&](const doubles& t) { return detach(t) + 2 * x; }, x);
              }),
              {}, {2}));
  // The two values change places in each turn.
  CHECK(holds(slope_at_zero([](const doubles& x) {
                return std::get<0>(dyn::for_loop(
                    turns + 1, [](const doubles& a, const doubles& b) { return std::tuple{b, a}; },
                    doubles(3 * x), doubles(5 * x)));
              }),
              {}, {5}));
  CHECK(holds(slope_at_zero([](const doubles& x) {
                return dyn::while_loop([](const doubles& t) { return t < turns; },
                                       [&](const doubles& t) { return t + x + 1; }, x);
              }),
              {}, {turns + 1}));
  CHECK(holds(slope_at_zero([](const doubles& x) {
                return dyn::for_loop(turns, [&](const longs& i, const doubles& t) { return t + i * x; }, x);
              }),
              {}, {4951}));
}

struct doubled_slope : dyn::function<doubled_slope> {
  static inline double slope = 0;
  static doubles forward(context&, const doubles& x) { return x + 0; }
  static doubles backward(context&, const doubles& g) { return g * slope; }
};

TEST_CASE("a long loop's gradient follows what its turns did, and calls no code that they did not") {
  const auto slope_at_one = [](const function& turn) {
    return dyn::compile(dyn::grad([&](const doubles& x) { return dyn::for_loop(turns, turn, x); }))(
        dyn::ones<double>({}));
  };
  int k = 0;
  CHECK(holds(slope_at_one([&](const doubles& t) -> doubles { return k++ == 0 ? detach(t) + t : t + t; }), {},
              {0x1p99}));
  const bools never = dyn::zeros<bool>({});
  const auto refuse = [](const doubles&) -> doubles { throw std::logic_error("this branch is not taken"); };
  CHECK(holds(slope_at_one([&](const doubles& t) {
                return dyn::cond(never, refuse, [](const doubles& u) { return doubles(-u); }, t);
              }),
              {}, {1}));
  CHECK(holds(slope_at_one([](const doubles& t) -> doubles { return t * (t.requires_grad() ? 2 : 3); }), {},
              {0x1p100}));
  CHECK(holds(slope_at_one([](const doubles& t) -> doubles {
                return dyn::grad([](const doubles& u) { return u * u; })(t);
              }),
              {}, {0x1p100}));

  doubles leaf = dyn::ones<double>({});
  const doubles result = dyn::compile([](const doubles& x) {
    return dyn::for_loop(turns, [](const doubles& t) { return doubled_slope::apply(t); }, x);
  })(leaf.set_requires_grad(true));
  doubled_slope::slope = 2;
  result.backward();
  CHECK(holds(leaf.grad(), {}, {0x1p100}));

  std::vector<doubles> weights;
  for (int i = 0; i < turns; ++i) weights.emplace_back(doubles{1}).set_requires_grad(true);
  k = 0;
  dyn::compile([&](const doubles& x) {
    return dyn::for_loop(turns, [&](const doubles& t) { return t * weights.at(k++); }, x);
  })(doubles{3})
      .backward();
  for (const doubles& weight : weights) CHECK(holds(weight.grad(), {3}));
}

TEST_CASE(
    "a long loop tells apart captured tensors that start equal, and accepts a constant made in each turn") {
  std::vector<doubles> terms;
  terms.reserve(turns);
  for (int i = 0; i < turns; ++i) terms.push_back(doubles{i < 2 ? 0 : 1});
  int k = 0;
  CHECK(holds(dyn::compile([&](const doubles& x) {
                return dyn::for_loop(turns, [&](const doubles& t) { return t + terms.at(k++); }, x);
              })(doubles{0}),
              {turns - 2}));
  CHECK(is_machine_loop(
      [](const doubles& x) {
        return dyn::for_loop(turns, [](const doubles& t) { return t + doubles{1, 2}; }, x);
      },
      doubles{0, 0}));
}

TEST_CASE("a long loop checks an index that nothing uses, and the rank of what it stacks") {
  const auto unused = [](const longs& i, const floats& t) {
    return index_select(counting({50}), 0, unsqueeze(i, 0)), t;
  };
  CHECK(refuses<dyn::index_error>(LATER(dyn::for_loop(turns, unused, floats{1})), {"index_select", "50"}));
  const doubles full = dyn::ones<double>({1, 1, 1, 1, 1, 1, 1, 2});
  const auto same = [](const doubles& carry, const doubles&) { return std::pair{carry, carry}; };
  CHECK(refuses(LATER(dyn::scan(same, full, ramp({turns})).second), {"scan", "8"}));
  const function slope = dyn::grad(
      [](const doubles& x) { return sum(dyn::for_loop(turns, [](const doubles& t) { return -t; }, x)); });
  CHECK(gives(LATER(slope(full)), full.shape(), {1, 1}));
}

TEST_CASE("random numbers in a long loop are those of the plain function") {
  const function walk = [](const doubles& x) {
    const doubles end = dyn::for_loop(turns, [](const doubles& t) { return t + dyn::rand<double>({2}); }, x);
    return doubles(end + dyn::rand<double>({2}));
  };
  dyn::manual_seed(3);
  const numbers wanted = values_of(walk(doubles{0, 0}));
  for (const function& f : {function(dyn::compile(walk)), function(dyn::export_graph(walk, doubles{0, 0}))}) {
    dyn::manual_seed(3);
    CHECK(holds(f(doubles{0, 0}), wanted));
  }
}

TEST_CASE(
    "a matrix's sum has the same bits with and without generated code, beside a batch of such matrices") {
  dyn::manual_seed(5);
  const doubles xs = dyn::rand<double>({turns, 2, 4}), weights = dyn::rand<double>({2, 4});
  for (const std::int64_t batch : {3, 4}) {  // 4 is also the length of a row
    const doubles gains = ramp({batch, 2, 4});
    const function scaled = [&](const doubles& all) {
      const auto step = [&](const doubles& carry, const doubles& x) {
        return std::pair{carry, doubles(weights * sum(x) * gains)};
      };
      return dyn::scan(step, weights, all).second;
    };
    const doubles instantiated = dyn::compile(scaled, {.passes = {{"codegen", false}}})(xs);
    CHECK(holds(dyn::compile(scaled)(xs), instantiated.shape(), values_of(instantiated)));
    CHECK(is_machine_loop(scaled, xs));
  }
}

TEST_CASE("a matrix's sum has the same bits in a machine loop, whatever axes the tensors beside it have") {
  dyn::manual_seed(5);
  const doubles xs = dyn::rand<double>({turns, 2, 4});
  for (const dyn::shape& sizes : {dyn::shape{3, 2, 4}, {4, 2, 4}, {4, 2}, {4, 4}, {3, 4, 2}, {4, 2, 3}}) {
    const doubles gains = dyn::rand<double>(sizes);
    for (const bool is_summed : {false, true}) {
      CAPTURE(sizes);
      CAPTURE(is_summed);
      const function beside = [&](const doubles& all) {
        const auto step = [&](const doubles& carry, const doubles& x) {
          return std::pair{
              carry, is_summed ? doubles(sum(sum(gains * carry, -1)) + sum(x)) : doubles(gains * sum(x))};
        };
        return dyn::scan(step, dyn::ones<double>({}), all).second;
      };
      const doubles instantiated = dyn::compile(beside, {.passes = {{"codegen", false}}})(xs);
      CHECK(holds(dyn::compile(beside)(xs), instantiated.shape(), values_of(instantiated)));
      CHECK(is_machine_loop(beside, xs));
    }
  }
}

TEST_CASE("threads share a machine loop, and a batch is shared among threads") {
  const auto f = dyn::compile(function(smoothed));
  const doubles xs = ramp({turns, 5003});
  const numbers wanted = values_of(smoothed(xs));
  std::vector<std::future<doubles>> results;
  results.reserve(3);
  for (int k = 0; k < 3; ++k) results.push_back(std::async(std::launch::async, [&] { return f(xs); }));
  for (std::future<doubles>& each : results) CHECK(holds(each.get(), xs.shape(), wanted));
}

}  // namespace
}  // namespace scan_test
