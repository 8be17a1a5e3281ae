// The ops that join, repeat and pad tensors, and the factories.
#include <algorithm>

#include "../writer.hpp"

namespace fuzz {
namespace {

array concatenated(const std::vector<array>& parts, integer dim) {
  ints sizes = parts[0].sizes;
  sizes.at(dim) = 0;
  for (const array& part : parts) sizes[dim] += part.size(dim);
  return tabulate(sizes, [&](ints& i) {
    auto part = parts.begin();
    for (; i[dim] >= part->size(dim); ++part) i[dim] -= part->size(dim);
    return (*part)[i];
  });
}

template <bool Stacks>
void write_join(writer& w) {
  const variable x = w.pick(any_type, Stacks ? 0 : 1);
  writer::require(count(x.sizes) <= writer::most_elements / 3);
  const integer dim = w.d.below(x.rank() + (Stacks ? 1 : 0));
  std::vector<operand> parts{x};
  for (integer more = w.d.below(w.d.one_in(8) ? 8 : 3); more > 0; --more) {
    ints sizes = x.sizes;
    if (!Stacks && w.d.one_in(2)) sizes[dim] = w.size_or_none(9);
    parts.emplace_back(w.exactly(x.holds, sizes));
  }
  w.emit(x.holds, parts, {dim});
}

integer wrapped(integer i, integer size) { return (i % size + size) % size; }

enum pad_mode : std::uint8_t { constant_fill, reflect, replicate, circular };

void write_pad(writer& w) {
  const variable x = w.pick(any_type, 1);
  const integer mode = w.d.below(4);
  ints args;
  for (integer back = 1; back <= x.rank() && back <= 3 && (back == 1 || w.d.one_in(2)); ++back) {
    const integer size = x.size(-back), most = mode == constant_fill ? 2 : std::min<integer>(size - 1, 2);
    writer::require(most >= 0);
    const integer fewest = size > 2 && mode == constant_fill ? -1 : 0;
    args.insert(args.end(), {mode, w.varied.between(fewest, most), w.varied.between(fewest, most)});
  }
  w.emit(x.holds, {x, mode == constant_fill ? w.scalar(x.holds) : operand(x.holds, 0)}, args);
}

array padded(const given& g) {
  array x = g.x[0];
  for (std::size_t k = 0; k < g.args.size(); k += 3) {
    const integer dim = x.rank() - 1 - static_cast<integer>(k / 3), size = x.size(dim), mode = g.args[k];
    x = along(x, dim, size + g.args[k + 1] + g.args[k + 2], [&](const line& in) {
      line out;
      for (integer i = -g.args[k + 1]; i < size + g.args[k + 2]; ++i) {
        const integer edge = std::max<integer>(std::min(i, size - 1), 0);
        out.push_back(i >= 0 && i < size      ? in.at(i)
                      : mode == constant_fill ? g.scalar(1)
                      : mode == reflect       ? in.at(2 * edge - i)
                      : mode == replicate     ? in.at(edge)
                                              : in.at(wrapped(i, size)));
      }
      return out;
    });
  }
  return x;
}

void write_triangle(writer& w) {
  const variable x = w.pick(any_type, 2);
  w.emit(x.holds, {x}, {w.varied.between(-2, 2)});
}
template <int Sign>
array triangle(const given& g) {
  return tabulate(g.x[0].sizes,
                  [&](ints& i) { return Sign * (i.back() - i.end()[-2] - g.args[0]) >= 0 ? g.x[0][i] : 0; });
}

/// With the axis -1, an op works on the flattened tensor.
std::pair<array, integer> flat_unless(const array& x, integer dim) {
  return {dim < 0 ? x.reshape({count(x.sizes)}) : x, std::max<integer>(dim, 0)};
}

void write_sized(writer& w) { w.emit(w.some_type(w.current->op->types), {}, w.pick().sizes); }

array counting(const ints& sizes, real start, real stride) {
  return tabulate(sizes, [&, i = real{0}](ints&) mutable { return start + stride * i++; });
}

}  // namespace

rows shape_rows() {
  constexpr auto exact = accuracy::exact;
  // clang-format off
  return {
    {"cat", &write_join<false>, [](const given& g) { return concatenated(g.x, g.args[0]); }},
    {"stack", &write_join<true>, [](const given& g) {
      std::vector<array> parts = g.x;
      for (array& part : parts) part.sizes.insert(part.sizes.begin() + g.args[0], 1);
      return concatenated(parts, g.args[0]);
    }},
    {"tile", [](writer& w) {
      const variable x = w.pick();
      ints counts(x.rank() + w.d.below(2));
      for (integer& each : counts) each = w.d.one_in(2) ? 1 : w.size_or_none(3);
      writer::require(count(x.sizes) * count(counts) <= writer::most_elements);
      w.emit(x.holds, {x}, counts);
    }, [](const given& g) {
      const array x = g.x[0].reshape(joined(ints(g.args.size() - g.x[0].sizes.size(), 1), g.x[0].sizes));
      ints sizes = x.sizes;
      for (integer d = 0; d < x.rank(); ++d) sizes[d] *= g.args[d];
      return tabulate(sizes, [&](ints& i) {
        for (integer d = 0; d < x.rank(); ++d) i[d] %= x.sizes[d];
        return x[i];
      });
    }},
    {"repeat_interleave", [](writer& w) {
      const variable x = w.pick();
      writer::require(count(x.sizes) <= writer::most_elements / 3);
      w.emit(x.holds, {x}, {w.size_or_none(3), w.d.between(-1, x.rank() - 1)});
    }, [](const given& g) {
      const auto [x, dim] = flat_unless(g.x[0], g.args[1]);
      return along(x, dim, x.size(dim) * g.args[0], [&](const line& in) {
        line out;
        for (const real each : in) out.insert(out.end(), g.args[0], each);
        return out;
      });
    }},
    {"roll", [](writer& w) {
      const variable x = w.pick();
      w.emit(x.holds, {x}, {w.varied.between(-7, 7), w.d.between(-1, x.rank() - 1)});
    }, [](const given& g) {
      const auto [x, dim] = flat_unless(g.x[0], g.args[1]);
      return along(x, dim, x.size(dim), [&](line in) {
        if (!in.empty()) std::rotate(in.begin(), in.begin() + wrapped(-g.args[0], std::ssize(in)), in.end());
        return in;
      }).reshape(g.x[0].sizes);
    }},
    {"pad", &write_pad, &padded},
    {"tril", &write_triangle, &triangle<-1>},
    {"triu", &write_triangle, &triangle<1>},

    {"zeros", &write_sized, [](const given& g) { return filled(g.args, 0); }, exact, action::op, any_type},
    {"ones", &write_sized, [](const given& g) { return filled(g.args, 1); }, exact, action::op, any_type},
    {"positions", &write_sized, [](const given& g) { return counting(g.args, 0, 1); }, exact, action::op, index_types},
    {"full", [](writer& w) {
      const type t = w.some_type(any_type);
      w.emit(t, {w.scalar(t)}, w.pick().sizes);
    }, [](const given& g) { return filled(g.args, g.scalar(0)); }},
    {"arange", [](writer& w) {
      const type t = w.some_type(numbers), counts_in = is_floating(t) && w.d.one_in(2) ? type::float64 : type::int64;
      const real stride = static_cast<real>(w.varied.between(-3, 3)) / (is_floating(counts_in) ? 4 : 1);
      w.emit(t, {{counts_in, w.scalar(type::int64).number}, {counts_in, stride}}, {w.size_or_none(5000)});
    }, [](const given& g) { return counting(g.args, g.scalar(0), g.scalar(1)); }},
    {"linspace", [](writer& w) {
      w.emit(w.some_type(floating), {w.scalar(type::float64), w.scalar(type::float64)}, {w.size_or_none(5000)});
    }, [](const given& g) {
      const real gaps = static_cast<real>(std::max<integer>(g.args[0] - 1, 1));
      return with_terms(counting(g.args, g.scalar(0), (g.scalar(1) - g.scalar(0)) / gaps), g.size());
    }, accuracy::same_bits},
    {"eye", [](writer& w) { w.emit(w.some_type(any_type), {}, {w.size_or_none(300), w.size_or_none(300)}); },
     [](const given& g) { return tabulate(g.args, [](ints& i) { return i[0] == i[1] ? 1 : 0; }); }},
    {"one_hot", [](writer& w) {
      const integer classes = w.size(40);
      w.emit(type::int64, {w.positions(w.batch(2, 70), classes)}, {classes});
    }, [](const given& g) {
      const array labels = g.x[0].reshape(joined(g.x[0].sizes, {1}));
      return map(labels, counting(g.args, 0, 1), [](real label, real i) { return label == i ? 1 : 0; });
    }},
  };
  // clang-format on
}

}  // namespace fuzz
