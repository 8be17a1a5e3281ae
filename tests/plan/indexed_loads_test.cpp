// Gathers, `roll` and `pad` as parts of a loop, and the small products and all-pairs values that join one.
#include <numeric>

#include "support/near.hpp"
#include "support/passes.hpp"

namespace expect {
namespace {

using dyn::slice;
using positions = dyn::tensor<std::int32_t>;

std::int64_t kernels(const body& fn) { return explained(fn, {}).kernels; }

TEST_CASE("a periodic stencil is one kernel") {
  for (const auto& [rows, columns] : {std::pair{5, 3}, {4, 37}, {300, 130}}) {
    const floats u = scattered({rows, columns});
    const numbers all = values_of(u);
    numbers wanted;
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) {
        const auto at = [&, height = rows, width = columns](int down, int right) {
          return all[(i + down + height) % height * width + (j + right + width) % width];
        };
        wanted.push_back(at(-1, 0) + 2 * at(0, 1) - at(1, -2));
      }
    }
    const body by_roll = [&] {
      return roll(u, {1}, {0}) + 2 * roll(u, {-1}, {1}) - roll(u, {-1, 2}, {0, 1});
    };
    const body by_pad = [&] {
      const floats wide = pad(u, {2, 1, 1, 1}, "circular");
      return wide.index({slice(0, -2), slice(2, -1)}) + 2 * wide.index({slice(1, -1), slice(3, dyn::end)}) -
             wide.index({slice(2, dyn::end), slice(0, -3)});
    };
    for (const body& stencil : {by_roll, by_pad}) {
      CHECK(gives(stencil, {rows, columns}, wanted));
      CHECK(kernels(stencil) == 1);
    }
  }
}

TEST_CASE("each mode of padding fuses, under any view and in either order of memory") {
  const floats tall = scattered({70, 45});
  for (const floats& x : {tall, floats(transpose(tall, 0, 1)), floats(flip(tall, {1}))}) {
    for (const char* mode : {"constant", "reflect", "replicate", "circular"}) {
      INFO(std::string(mode));
      const auto padded = [&] { return floats(pad(x, {3, 9, -2, 4}, mode)); };
      const body plain = [&] { return padded() * 2 + 1; };
      const body stepped = [&] {
        return flip(padded(), {0}).index({slice(1, dyn::end, 3), slice(0, dyn::end, 2)}) * 2;
      };
      const body diagonal = [&] { return dyn::diagonal(padded()) * 2; };
      for (const body& fn : {plain, stepped, diagonal}) {
        CHECK(agrees(fn, {}));
        CHECK(kernels(fn) == 1);
      }
    }
  }
}

TEST_CASE("one kernel may have hundreds of shifted loads") {
  const floats x = scattered({1000});
  const body total = [&] {
    std::vector<floats> rolled;
    for (int shift = 1; shift <= 300; ++shift) rolled.emplace_back(roll(x, {shift}, {0}));
    return std::accumulate(rolled.begin(), rolled.end(), x);
  };
  CHECK(agrees(total, {}));
}

TEST_CASE("a gather at computed positions is part of the loop that computes them") {
  const floats table = counting({50}) * 2;
  const positions cells = dyn::cast<std::int32_t>(counting({40}));
  const body difference = [&] {
    return index_select(table, 0, cells + 3) - index_select(table, 0, cells + 1);
  };
  CHECK(gives(difference, numbers(40, 4)));
  CHECK(kernels(difference) == 1);
}

TEST_CASE("a fused gather reports the first bad position, and the first op that fails") {
  const floats table = counting({50});
  const positions cells = dyn::cast<std::int32_t>(counting({300, 200}));
  const positions turned = transpose(cells, 0, 1), few{1, 70};
  const auto look_up = [&](const positions& at) { return floats(index_select(table, 0, flatten(at + 0))); };
  CHECK(refuses<dyn::index_error>([&] { return look_up(cells) * 2; }, {"index_select", "index 50 "}));
  const floats no_rows = counting({0, 2});
  CHECK(refuses<dyn::index_error>([&] { return reshape(look_up(few) * no_rows, {0}) + 1; }, {"index 70 "}));
  CHECK(refuses<dyn::index_error>([&] { return look_up(turned) * 2; }, {"index 200 "}));
  CHECK(refuses<dyn::index_error>([&] { return look_up(cells)[slice(0, 5)] * 2; }, {"index 50 "}));
  CHECK(refuses<dyn::index_error>(
      [&] {
        const floats first = look_up(cells - 1);
        return first * sum(index_select(table, 0, few));
      },
      {"index -1 "}));
  CHECK(refuses<dyn::index_error>(
      [&] {
        look_up(cells);
        return table + 1;
      },
      {"index 50 "}));
}

TEST_CASE("a fused gather that fails leaves what it was to update, and its target, as they were") {
  const floats table = counting({50});
  floats total = dyn::ones<float>({3});
  const auto add = dyn::compile([&](const positions& at) { total += index_select(table, 0, at * 2); });
  const auto look_up = dyn::compile([&](const positions& at) { return index_select(table, 0, at * 2) + 1; });
  std::vector<float> out(3);
  for (int call = 0; call < 3; ++call) {
    add(positions{1, 2, 3});
    look_up.into(out, positions{1, 2, 3});
  }
  CHECK(throws<dyn::index_error>([&] { add(positions{0, 1, 25}); }, {"index 50 "}));
  CHECK(throws<dyn::index_error>([&] { look_up.into(out, positions{0, 1, 25}); }, {"index 50 "}));
  CHECK(holds(total, {7, 13, 19}));
  CHECK(out == std::vector<float>{3, 5, 7});
  add(positions{0, 0, 0});
  CHECK(holds(total, {7, 13, 19}));
}

TEST_CASE("a row that is gathered at a computed position is set in place in a large tensor") {
  floats cache = dyn::zeros<float>({3000, 1000});
  const floats rows = counting({5, 1000});
  const auto f = dyn::compile([&](const positions& at) { cache.set({3}, embedding(at + 1, rows)[0]); });
  for (int call = 0; call < 3; ++call) f(positions{1});
  CHECK(f.stats().bytes_copied == 0);
  CHECK(cache[3][7].item() == 2007);
}

TEST_CASE("products of small matrices fuse with each other") {
  const floats turn{{0, -1, 0}, {1, 0, 0}, {0, 0, 2}}, shift{10, 20, 30};
  const floats points = transpose(counting({40, 3}), 0, 1);
  const body moved = [&] { return matmul(turn, matmul(turn, points)) + unsqueeze(shift, 1); };
  numbers wanted;
  for (int k = 0; k < 3; ++k) {
    for (int n = 0; n < 40; ++n) wanted.push_back((k == 2 ? 4 : -1) * (3 * n + k) + 10 * (k + 1));
  }
  CHECK(gives(moved, {3, 40}, wanted));
  CHECK(kernels(moved) == 1);

  const floats batch = scattered({33, 1, 4, 3}), others = scattered({2, 3, 5}, 2), row = scattered({3}, 3);
  CHECK(agrees([&] { return matmul(batch, others) + 1; }, {}));
  CHECK(agrees([&] { return matmul(row, transpose(batch, 2, 3)) + 1; }, {}));
  CHECK(agrees([&] { return matmul(batch, row) + 1; }, {}));
  const floats negative = -dyn::ones<float>({100, 1}), zeros = dyn::zeros<float>({1, 3});
  CHECK(gives([&] { return 1 / matmul(negative, zeros); }, {100, 3}, numbers(300, inf)));
}

TEST_CASE("stacked coordinates keep the layout of their points, with each point's adjacent in memory") {
  const floats p = transpose(scattered({40, 3}), 0, 1);
  const body turned = [&] { return dyn::stack(std::vector<floats>{p[1] * 2, p[2] - p[0], p[0] * p[1]}); };
  CHECK(agrees(turned, {}));
  const dyn::any_tensor result = dyn::compile(turned)();
  CHECK(dyn::detail::access::data(result).view.strides[0] == 1);
}

TEST_CASE("a value of all pairs is summed along both axes in one loop, and never stored") {
  constexpr int count = 600;
  const doubles points = dyn::cast<double>(scattered({2, count})) + dyn::arange<double>(0, count) / count;
  const auto energy = [](const doubles& p) {
    const doubles d = unsqueeze(p, 1) - unsqueeze(p, 2);
    return doubles(sum(rsqrt(sum(d * d, 0) + 1)));
  };
  const body forces = [&] { return dyn::grad(energy)(points); };
  const numbers p = values_of(points);
  numbers wanted(p.size(), 0);
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < count; ++j) {
      const double dx = p[j] - p[i], dy = p[count + j] - p[count + i],
                   pull = 2 * std::pow(dx * dx + dy * dy + 1, -1.5);
      wanted[i] += dx * pull;
      wanted[count + i] += dy * pull;
    }
  }
  CHECK(near(values_of(dyn::compile(forces)()), wanted, 1e-12));
  const std::vector<dyn::kernel_info> plan = dyn::explain(forces).plans.at(0);
  REQUIRE(plan.size() == 2);
  CHECK(plan[1].sizes.size() == 2);  // it only adds the two sums
}

}  // namespace
}  // namespace expect
