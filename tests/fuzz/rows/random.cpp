// The random ops, from a scalar Philox4x32-10: an element depends on the seed and on its position alone.
#include <array>
#include <bit>
#include <numbers>

#include "../writer.hpp"

namespace fuzz {
namespace {

using word = std::uint64_t;
using block = std::array<word, 4>;

block philox(const given& g, integer position) {
  constexpr word low_half = 0xffffffff;
  const word counter = g.offset + static_cast<word>(position);
  block b{counter & low_half, counter >> 32, 0, 0};
  for (word round = 0; round < 10; ++round) {
    const word first = b[0] * 0xd2511f53, second = b[2] * 0xcd9e8d57;
    b = {(second >> 32 ^ b[1] ^ (g.seed + round * 0x9e3779b9)) & low_half, second & low_half,
         (first >> 32 ^ b[3] ^ ((g.seed >> 32) + round * 0xbb67ae85)) & low_half, first & low_half};
  }
  return b;
}

/// The first bits of two words, as a fraction.
real fraction(const block& b, std::size_t first, int bits) {
  return std::ldexp(static_cast<real>((b[first] << 32 | b[first + 1]) >> (64 - bits)), -bits);
}
real uniform(const block& b, std::size_t first, type t) {
  return fraction(b, first, t == type::float64 ? 52 : t == type::half ? 11 : 24);
}
real below(const block& b, integer range) {
  return std::floor(fraction(b, 0, 64) * static_cast<real>(range));
}

array drawn(const given& g, const ints& sizes, const std::function<real(const block&, std::size_t)>& f) {
  return tabulate(sizes, [&, i = integer{0}](ints&) mutable {
    ++i;
    return f(philox(g, i - 1), i - 1);
  });
}

void write_draw(writer& w) { w.emit(w.some_type(w.current->op->types), {}, w.pick().sizes); }

array multinomial(const given& g) {
  integer position = 0;
  return along(g.x[0], 1, g.args[0], [&](line weights) {
    // The library keeps them as the leaves of a heap, whose leftmost is this one.
    const std::size_t n = weights.size(), first = std::bit_ceil(n) - n;
    line chosen;
    while (std::ssize(chosen) < g.args[0]) {
      real left = fraction(philox(g, position++), 0, 52) * total(weights);
      std::size_t k = first;
      for (; left >= weights[k]; k = (k + 1) % n) left -= weights[k];
      chosen.push_back(static_cast<real>(k));
      if (g.args[1] == 0) weights[k] = 0;
    }
    return chosen;
  });
}

}  // namespace

rows random_rows() {
  using enum type;
  // clang-format off
  return {
    {"rand", &write_draw, [](const given& g) {
      return drawn(g, g.args, [&](const block& b, std::size_t) { return uniform(b, 0, g.t); });
    }, accuracy::exact, action::op, set_of<half, float32, float64>},
    {"randn", &write_draw, [](const given& g) {
      return with_terms(drawn(g, g.args, [&](const block& b, std::size_t) {
        return std::sqrt(-2 * std::log(1 - uniform(b, 0, g.t))) * std::cos(2 * std::numbers::pi_v<real> * uniform(b, 2, g.t));
      }), 8);
    }, accuracy::same_bits, action::op, wide_floating},
    {"randint", [](writer& w) {
      const integer low = w.varied.below(4);
      w.emit(w.some_type(set_of<uint8, int64, float32>), {}, {low, low + w.varied.between(1, 9), w.size_or_none(70), w.size(1100)});
    }, [](const given& g) {
      return drawn(g, trailing(g.args, 2), [&](const block& b, std::size_t) { return g.args[0] + below(b, g.args[1] - g.args[0]); });
    }},
    {"randperm", [](writer& w) { w.emit(int64, {}, {w.size_or_none(5000)}); }, [](const given& g) {
      array order{g.args};
      for (integer i = 0; i < g.args[0]; ++i) {
        order.data.push_back(static_cast<real>(i));
        std::swap(order.data.back(), order.data[static_cast<std::size_t>(below(philox(g, i), i + 1))]);
      }
      return order;
    }},
    {"bernoulli", [](writer& w) { w.emit(float32, {w.helper("detach", {w.helper("abs", {w.bounded(float32, w.pick().sizes)})})}); },
     [](const given& g) {
      return drawn(g, g.x[0].sizes, [&](const block& b, std::size_t i) { return uniform(b, 0, g.t) < g.x[0].data[i] ? 1 : 0; });
    }},
    {"dropout", [](writer& w) {
      const variable x = w.pick(set_of<bfloat16, float32, float64>);
      w.emit(x.holds, {x, {x.holds, w.varied.one_in(2) ? 0.5 : 0.25}});
    }, [](const given& g) {
      return map(g.x[0], [&, i = integer{0}](real x) mutable {
        const real chance = static_cast<real>(philox(g, i / 4)[i % 4]) * 0x1p-32L;
        ++i;
        return x * (chance >= g.scalar(1) ? 1 / (1 - g.scalar(1)) : 0);
      });
    }, accuracy::same_bits},
    {"multinomial", [](writer& w) {
      const variable weights = w.helper("exp", {w.bounded(float32, {w.size(17), w.size(70)})});
      const integer replaces = w.d.below(2);
      w.emit(int64, {weights}, {w.size(replaces != 0 ? 20 : weights.size(1)), replaces});
    }, &multinomial},
  };
  // clang-format on
}

}  // namespace fuzz
