// Gathers, scatters and sorts: bad indices, graph breaks, special values, and large sizes against plain
// loops.
#include <algorithm>
#include <numeric>
#include <random>

#include "support/expect.hpp"

namespace expect {
namespace {

using positions = std::vector<std::int64_t>;

/// Whole numbers from 0 up to `bound`, so that sums of them are exact.
template <class T>
std::vector<T> drawn(std::size_t count, unsigned bound) {
  std::mt19937 engine(bound);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(engine() % bound);
  return values;
}

TEST_CASE("an index out of range is an error with the index and the size, wherever it was computed") {
  const floats x = counting({3, 2});
  const floats source = counting({2, 2});
  using use = std::function<dyn::any_tensor(const longs&)>;
  const auto square = [](const longs& i) -> longs { return dyn::expand(i, {2, 2}); };
  const std::pair<const char*, use> uses[] = {
      {"gather:", [&](const longs& i) { return dyn::gather(x, 0, square(i)); }},
      {"index_select:", [&](const longs& i) { return dyn::index_select(x, 0, dyn::flip(i, 0)); }},
      {"embedding:", [&](const longs& i) { return dyn::embedding(i, x); }},
      {"scatter:", [&](const longs& i) { return dyn::scatter(x, 0, square(i), 1); }},
      {"scatter_add:", [&](const longs& i) { return dyn::scatter_add(x, 0, square(i), source); }},
      {"index_add:", [&](const longs& i) { return dyn::index_add(x, 0, i, source); }}};
  for (const auto& entry : uses) {
    for (const std::int64_t bad :
         {std::int64_t{3}, std::int64_t{-1}, std::numeric_limits<std::int64_t>::min()}) {
      const longs index{0, bad};
      const std::string text = "index " + std::to_string(bad) + " ";
      CHECK(refuses<dyn::index_error>(LATER(entry.second(index)), {entry.first, text, "size 3"}));
      CHECK(refuses<dyn::index_error>(LATER(entry.second(index * 1)), {entry.first, text, "size 3"}));
    }
  }
  CHECK(refuses<dyn::index_error>(LATER(dyn::embedding(ints{1, 7}, x)), {"index 7", "size 3"}));
  CHECK(refuses<dyn::index_error>(LATER(dyn::index_select(floats(), 0, longs{0})), {"index 0", "size 0"}));
}

TEST_CASE("indices that are already computed are checked at once, and others at the next break") {
  const floats x{1, 2, 3};
  const longs bad{5};
  floats state{0};
  int lines = 0;
  bool computed = false;
  const auto f = dyn::compile(body([&] {
    const floats picked = dyn::gather(x, 0, computed ? longs(bad * 1) : bad);
    ++lines;
    state = state + 1;
    return picked;
  }));
  CHECK(throws<dyn::index_error>(f, {"index 5"}));
  CHECK(lines == 0);
  computed = true;
  CHECK(throws<dyn::index_error>(f, {"index 5"}));
  CHECK(lines == 1);
  CHECK(holds(state, {0}));
}

TEST_CASE("a plan with symbolic sizes checks against each call's own size") {
  floats x;
  const longs index{3};
  const auto f = dyn::compile(body(LATER(dyn::index_select(x, 0, index * 1))), {.dynamic = true});
  x = counting({9});
  CHECK(holds(f(), {3}));
  x = counting({3});
  CHECK(throws<dyn::index_error>(f, {"index 3", "size 3"}));
  CHECK(f.stats().compiles == 1);
}

TEST_CASE("shapes that do not fit an indexing op are refused") {
  const floats x = counting({3, 2});
  const longs list{0, 1};
  const longs wide{{0, 1, 0}};
  CHECK(refuses<dyn::shape_error>(LATER(dyn::gather(x, 0, list)), {"gather", "[2]", "[3, 2]", "same rank"}));
  CHECK(refuses<dyn::shape_error>(LATER(dyn::gather(x, 0, wide)), {"gather", "[1, 3]", "only along dim"}));
  CHECK(
      refuses<dyn::shape_error>(LATER(dyn::scatter_add(x, 1, wide, x)), {"scatter_add", "source", "[3, 2]"}));
  CHECK(refuses<dyn::shape_error>(LATER(dyn::index_select(x, 0, wide)), {"index_select", "flatten"}));
  CHECK(refuses<dyn::shape_error>(LATER(dyn::index_add(x, 0, list, x)), {"index_add", "2 indices"}));
  CHECK(refuses<dyn::shape_error>(LATER(dyn::embedding(list, x[0])), {"embedding", "[2]", "matrix"}));
  CHECK(refuses<dyn::index_error>(LATER(dyn::embedding(list, x, -4)), {"padding_idx is -4", "3 rows"}));
  CHECK(refuses<dyn::index_error>(LATER(dyn::gather(x, 2, wide)), {"gather", "2"}));
  CHECK(refuses<dyn::index_error>(LATER(dyn::topk(x, 3).values), {"topk: k is 3", "has 2"}));
  CHECK(refuses<dyn::index_error>(LATER(dyn::topk(x, -1).values), {"topk: k is -1"}));
  CHECK(refuses<dyn::shape_error>(LATER(dyn::masked_select(x, bools{1, 0, 1})), {"masked_select", "[3]"}));
}

TEST_CASE("large gathers and scatters with repeated indices match plain loops, along each dimension") {
  const std::int64_t sizes[] = {37, 41, 53};
  const std::int64_t strides[] = {41 * 53, 53, 1};
  const dyn::shape whole{37, 41, 53};
  constexpr std::size_t total = 37 * 41 * 53;
  const std::vector<float> base = drawn<float>(total, 100);
  const std::vector<float> added = drawn<float>(total, 99);
  const floats x = dyn::from(base, whole);
  const floats source = dyn::from(added, whole);
  const dyn::num_threads team(3);
  for (int dim = 0; dim < 3; ++dim) {
    const positions each = drawn<std::int64_t>(total, static_cast<unsigned>(sizes[dim]));
    const longs index = dyn::from(each, whole);
    const longs list = dyn::from(positions(each.begin(), each.begin() + sizes[dim]));
    numbers gathered(total), selected(total), put(base.begin(), base.end()), summed = put, scaled = put;
    for (std::int64_t i = 0; i < std::int64_t{total}; ++i) {
      const std::int64_t own = i / strides[dim] % sizes[dim];
      const std::int64_t by_element = i + (each[i] - own) * strides[dim];
      const std::int64_t by_slice = i + (each[own] - own) * strides[dim];
      gathered[i] = base[by_element];
      selected[i] = base[by_slice];
      put[by_element] = added[i];
      summed[by_element] += added[i];
      scaled[by_slice] += 2 * added[i];
    }
    CHECK(gives(LATER(dyn::gather(x, dim, index)), whole, gathered));
    CHECK(holds(dyn::index_select(x, dim, list), whole, selected));
    CHECK(holds(dyn::scatter(x, dim, index, source), whole, put));
    CHECK(holds(dyn::scatter_add(x, dim, index, source), whole, summed));
    CHECK(gives(LATER(dyn::index_add(x, dim, list, source, 2)), whole, scaled));
  }
}

TEST_CASE("one bad index among many is found, wherever it is and however the indices lie") {
  constexpr std::int64_t count = 100003;
  const floats x = counting({5});
  const dyn::num_threads team(3);
  for (const std::int64_t place : {std::int64_t{0}, count / 3, count / 2, count - 1}) {
    for (const int bad : {-1, 5}) {
      ints narrow = dyn::from(drawn<std::int32_t>(count, 5));
      narrow.set({place}, bad);
      const longs wide = dyn::cast<std::int64_t>(narrow);
      const std::string text = "index " + std::to_string(bad) + " ";
      CHECK(throws<dyn::index_error>(LATER(dyn::index_select(x, 0, narrow)), {text}));
      CHECK(throws<dyn::index_error>(LATER(dyn::index_select(x, 0, wide)), {text}));
      CHECK(throws<dyn::index_error>(LATER(dyn::index_select(x, 0, dyn::flip(wide, 0))), {text}));
    }
  }
  const longs every_other = longs{4, 9, 0, -9, 2}.index({dyn::slice(0, 5, 2)});
  CHECK(gives(LATER(dyn::index_select(x, 0, every_other)), {4, 0, 2}));
}

TEST_CASE("rows of every length in bytes are selected whole") {
  for (std::int64_t width = 1; width <= 70; ++width) {
    const std::vector<std::uint8_t> table = drawn<std::uint8_t>(3 * width, 256);
    std::vector<std::uint8_t> wanted(table.begin() + 2 * width, table.end());
    wanted.insert(wanted.end(), table.begin(), table.begin() + width);
    CHECK(dyn::index_select(dyn::from(table, {3, width}), 0, longs{2, 0}).to_vector() == wanted);
  }
}

TEST_CASE("a scatter overwrites a base that nothing else holds or reads") {
  const auto address = [](const floats& t) { return dyn::to_eigen(t).data(); };
  const longs index{2, 0, 1};
  const floats source{10, 20, 30};
  const auto add = dyn::compile([&](floats& x) { x = dyn::index_add(x, 0, index, source); });
  const auto shuffle = dyn::compile([&](floats& x) { x = dyn::scatter(x, 0, index, x); });
  floats x{1, 2, 3};
  const float* const home = address(x);
  add(x);
  CHECK(holds(x, {21, 32, 13}));
  CHECK(address(x) == home);
  CHECK(
      throws<dyn::index_error>(LATER(dyn::index_add(std::move(x), 0, longs{0, 1, 3}, source)), {"index 3"}));
  x = dyn::scatter_add(std::move(x), 0, index, source);
  CHECK(holds(x, {41, 62, 23}));
  CHECK(address(x) == home);

  const floats held = x;
  add(x);
  CHECK(holds(held, {41, 62, 23}));
  shuffle(x);
  CHECK(holds(x, {92, 33, 61}));
  const floats& same = x;
  x = dyn::scatter(std::move(x), 0, index, same);
  CHECK(holds(x, {33, 61, 92}));

  floats square = dyn::transpose(floats{{1, 2}, {3, 4}}, 0, 1);
  dyn::compile([&] { square = dyn::scatter(square, 0, longs{{1, 0}}, 9); })();
  CHECK(holds(square, {2, 2}, {1, 9, 9, 4}));
}

TEST_CASE("max_norm shrinks the rows that are looked up, in the caller's weight") {
  const dyn::tensor<std::int64_t> rows{2, 0, 2};
  const floats start{{0.3F, 0.4F}, {6, 8}, {3, 4}};
  for (const bool compiles : {false, true}) {
    floats weight = start;
    weight.set_requires_grad(true);
    const auto look = [&] { return floats(dyn::embedding(rows, weight, std::nullopt, 1)); };
    const floats found = compiles ? dyn::compile(look, {.fullgraph = true})() : look();
    CHECK(holds(found, {3, 2}, {0.6, 0.8, 0.3, 0.4, 0.6, 0.8}, 1e-6));
    CHECK(holds(weight, {3, 2}, {0.3, 0.4, 6, 8, 0.6, 0.8}, 1e-6));
    dyn::sum(found).backward();
    CHECK(holds(weight.grad(), {3, 2}, {1, 1, 0, 0, 2, 2}));
  }
  CHECK(refuses<dyn::error>(LATER(dyn::embedding(rows, start, std::nullopt, 1)), {"max_norm", "const"}));
}

TEST_CASE("sums into repeated positions have the same bits on any number of threads") {
  const floats source = counting({3000, 67}) * 0.37F;
  const longs index = dyn::from(drawn<std::int64_t>(3000, 11));
  const auto sums = [&](int threads) {
    const dyn::num_threads team(threads);
    return dyn::index_add(dyn::zeros<float>({11, 67}), 0, index, source, 0.1).to_vector();
  };
  CHECK(sums(1) == sums(2));
  CHECK(sums(1) == sums(5));
}

TEST_CASE("sorting is stable, holds the zeros equal, and counts NaN of either sign as the largest") {
  const floats x{not_a_number, 0.0F, inf, -0.0F, -not_a_number, -inf, 1e-45F, -1e-45F, 0.0F};
  CHECK(gives(LATER(dyn::argsort(x)), {5, 7, 1, 3, 8, 6, 2, 0, 4}));
  CHECK(gives(LATER(dyn::sort(x, 0, true).indices), {0, 4, 2, 6, 1, 3, 8, 7, 5}));
  CHECK(gives(LATER(dyn::topk(x, 3).values), {not_a_number, not_a_number, inf}));
  CHECK(holds(dyn::argsort(dyn::tensor<dyn::half>{not_a_number, inf, -2, 0.5}), {2, 3, 1, 0}));
  constexpr auto most = std::numeric_limits<std::int64_t>::max();
  CHECK(holds(dyn::argsort(longs{most, -most - 1, 0, -1}), {1, 3, 2, 0}));
}

TEST_CASE("topk of long lines matches a stable sort, whatever order they come in") {
  constexpr std::int64_t length = 5003;
  std::vector<float> values = drawn<float>(3 * length, 700);
  for (float& value : values) value = (value - 350) / 3;
  std::sort(values.begin() + length, values.begin() + 2 * length);
  std::fill(values.begin() + 2 * length, values.end(), not_a_number);
  const floats x = dyn::transpose(dyn::from(values, {3, length}), 0, 1);
  const dyn::num_threads team(2);
  for (const bool largest : {false, true}) {
    std::vector<positions> orders(3, positions(length));
    for (std::int64_t line = 0; line < 3; ++line) {
      const float* const v = values.data() + line * length;
      std::iota(orders[line].begin(), orders[line].end(), 0);
      std::stable_sort(orders[line].begin(), orders[line].end(),
                       [&](std::int64_t a, std::int64_t b) { return largest ? v[a] > v[b] : v[a] < v[b]; });
    }
    for (const std::int64_t k : {0, 1, 23, 50, 2600, 5003}) {
      numbers wanted;
      for (std::int64_t i = 0; i < 3 * k; ++i) wanted.push_back(orders[i % 3][i / 3]);
      CHECK(gives(LATER(dyn::topk(x, k, 0, largest).indices), {k, 3}, wanted));
    }
  }
}

TEST_CASE("nonzero, masked_select and unique break the graph once, by name and place") {
  const floats x{{2, 0}, {not_a_number, 2}};
  const unsigned line = __LINE__;
  const std::pair<std::string, body> uses[] = {
      {"nonzero", LATER(dyn::nonzero(x * 1))},
      {"masked_select", LATER(dyn::masked_select(x * 1, bools{1, 0}))},
      {"unique", LATER(dyn::unique(x * 1))}};
  for (const auto& [name, use] : uses) {
    const dyn::report report = dyn::explain(use);
    REQUIRE(report.breaks.size() == 1);
    CHECK(mentions(report.breaks[0].reason, {name, "size depends on the elements"}));
    CHECK(report.breaks[0].where.line() - line - 1 < 5);
    CHECK(dyn::rules::lookup(name) == dyn::rule::graph_break);
    CHECK(throws<dyn::graph_break_error>(dyn::compile(use, {.fullgraph = true}), {name, "index_test.cpp"}));
  }
  CHECK(holds(dyn::compile(uses[0].second)(), {3, 2}, {0, 0, 1, 0, 1, 1}));
  CHECK(holds(dyn::compile(uses[1].second)(), {2, not_a_number}));
  CHECK(holds(dyn::compile(uses[2].second)(), {0, 2, not_a_number}));
}

TEST_CASE("unique tells NaNs apart, and orders slices by their first difference") {
  CHECK(holds(dyn::unique(floats{not_a_number, 1, not_a_number, 1}), {1, not_a_number, not_a_number}));
  const auto [output, inverse, counts] = dyn::unique(floats{{2, 1, 2, 1}, {0, 5, 0, 3}}, true, true, true, 1);
  CHECK(holds(output, {2, 3}, {1, 1, 2, 3, 5, 0}));
  CHECK(holds(inverse, {2, 1, 2, 0}));
  CHECK(holds(counts, {1, 1, 2}));
  CHECK(dyn::unique(floats{1}, true, false, true).inverse_indices.numel() == 0);
}

}  // namespace
}  // namespace expect
