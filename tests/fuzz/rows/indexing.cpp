// The ops that take positions from a tensor, or find them.
#include <algorithm>
#include <numeric>

#include "../writer.hpp"

namespace fuzz {
namespace {

/// These ops' first attribute is the size of the indexed axis.
void emit_indexed(writer& w, const variable& x, integer dim, std::vector<operand> more, const ints& rest) {
  more.insert(more.begin(), x);
  step s = w.begin(x.holds, more, joined({x.size(dim)}, rest));
  s.sized_arg = 0;
  s.sized_dim = static_cast<int>(dim);
  w.add(std::move(s));
}

ints index_sizes(writer& w, const variable& x, integer dim) {
  ints sizes = x.sizes;
  for (integer& size : sizes) size -= w.d.one_in(5) && size > 1 ? 1 : 0;
  sizes[dim] = w.size_or_none(70);
  return sizes;
}

array gathered(const given& g) {
  return tabulate(g.x[1].sizes, [&](ints& i) {
    i[g.args[1]] = static_cast<integer>(g.x[1][i]);
    return g.x[0][i];
  });
}

array selected(const array& x, integer dim, const array& index) {
  return along(x, dim, count(index.sizes), [&](const line& in) {
    return map(index, [&](real i) { return in.at(static_cast<std::size_t>(i)); }).data;
  });
}

template <bool Adds>
void write_scatter(writer& w) {
  const variable x = w.pick(Adds ? numbers : any_type, 1);
  const integer dim = w.d.below(x.rank());
  const variable index = w.positions(index_sizes(w, x, dim), x.size(dim));
  const bool is_scalar = !Adds && w.d.one_in(3);
  if (is_scalar) return emit_indexed(w, x, dim, {index, w.scalar(x.holds)}, {dim});
  variable source = w.exactly(x.holds, index.sizes);
  // As in PyTorch, a write that a later one replaces still gets a gradient.
  if (!Adds && index.size(dim) > 1 && is_floating(x.holds)) source = w.helper("detach", {source});
  emit_indexed(w, x, dim, {index, source}, {dim});
}

array scattered(const given& g, const array& index, const array& source, bool adds) {
  array result = g.x[0];
  ints to;
  each_index(index.sizes, [&](const ints& i) {
    (to = i)[g.args[1]] = static_cast<integer>(index[i]);
    result[to] = adds ? plus(g.t, result[to], source[i]) : source[i];
  });
  return with_terms(result, adds ? g.size() * static_cast<real>(index.size(g.args[1])) : 0);
}

/// The attributes are the axis, whether the order descends, and perhaps how many to keep.
array order_of(const given& g) {
  const auto is_less = [](real a, real b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  const integer length = g.args.size() > 2 ? g.args[2] : g.x[0].size(g.args[0]);
  return along(g.x[0], g.args[0], length, [&](const line& in) {
    ints order(in.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](integer a, integer b) {
      return g.args[1] != 0 ? is_less(in[b], in[a]) : is_less(in[a], in[b]);
    });
    return line(order.begin(), order.end());
  });
}

void write_order(writer& w) {
  const std::string name(w.current->op->name);
  const variable x = w.pick(any_type, 1);
  const integer dim = w.d.below(x.rank());
  ints args{dim, w.d.below(2)};
  if (name == "topk") args.push_back(std::min(w.size_or_none(70), x.size(dim)));
  const variable order = w.emit(type::int64, {x}, args);
  if (name == "argsort" || w.d.one_in(4)) return;
  w.add({&row_named(name + " values"),
         {-1, x.holds},
         {x, order},
         {x.size(dim), dim},
         {},
         0,
         static_cast<int>(dim)});
}

/// A result whose size depends on the elements is kept, and only its sum goes on.
void emit_found(writer& w, type t, std::vector<operand> in) {
  const variable found = w.emit(t, std::move(in));
  if (w.grad_depth == 0) w.pin(found);
  w.helper("sum", {found}, {1, 0}, is_floating(t) ? t : type::int64);
}

}  // namespace

rows index_rows() {
  // clang-format off
  return {
    {"gather", [](writer& w) {
      const variable x = w.pick(any_type, 1);
      const integer dim = w.d.below(x.rank());
      emit_indexed(w, x, dim, {w.positions(index_sizes(w, x, dim), x.size(dim))}, {dim});
    }, &gathered},
    {"index_select", [](writer& w) {
      const variable x = w.pick(any_type, 1);
      const integer dim = w.d.below(x.rank());
      const integer length = w.size_or_none(count(x.sizes) > 5000 ? 2 : 70);
      emit_indexed(w, x, dim, {w.positions({length}, x.size(dim))}, {dim});
    }, [](const given& g) { return selected(g.x[0], g.args[1], g.x[1]); }},
    {"embedding", [](writer& w) {
      const variable table = w.exactly(w.some_type(floating), {w.size(70), w.size_or_none(300)});
      emit_indexed(w, table, 0, {w.positions(w.batch(2, 17), table.size(0))}, {0, 0, 0});
    }, [](const given& g) { return selected(g.x[0], 0, g.x[1]).reshape(joined(g.x[1].sizes, {g.x[0].size(1)})); }},
    {"scatter", &write_scatter<false>, [](const given& g) { return scattered(g, g.x[1], g.x[2], false); }},
    {"scatter_add", &write_scatter<true>, [](const given& g) { return scattered(g, g.x[1], g.x[2], true); },
     accuracy::summed},
    {"index_add", [](writer& w) {
      const variable x = w.pick(numbers, 1);
      const integer dim = w.d.below(x.rank());
      ints sizes = x.sizes;
      sizes[dim] = w.size_or_none(70);
      emit_indexed(w, x, dim, {w.positions({sizes[dim]}, x.size(dim)), w.exactly(x.holds, sizes), w.scalar(x.holds)}, {dim});
    }, [](const given& g) {
      const array index = tabulate(g.x[2].sizes, [&](ints& i) { return g.x[1].data.at(i[g.args[1]]); });
      return scattered(g, index, map(g.x[2], [&](real x) { return times(g.t, x, g.scalar(3)); }), true);
    }, accuracy::summed},

    {"sort", &write_order, &order_of},
    {"argsort", &write_order, &order_of},
    {"topk", &write_order, &order_of},
    {"sort values", nullptr, &gathered},
    {"topk values", nullptr, &gathered},

    {"nonzero", [](writer& w) {
      w.breaks();
      emit_found(w, type::int64, {w.pick(set_of<type::boolean, type::float32>)});
    }, [](const given& g) {
      array found{{0, g.x[0].rank()}};
      each_index(g.x[0].sizes, [&](const ints& i) {
        if (g.x[0][i] == 0) return;
        found.data.insert(found.data.end(), i.begin(), i.end());
        ++found.sizes[0];
      });
      return found;
    }},
    {"masked_select", [](writer& w) {
      w.breaks();
      const variable x = w.pick(set_of<type::int64, type::float32>);
      emit_found(w, x.holds, {x, w.partner(type::boolean, x.sizes)});
    }, [](const given& g) {
      line found;
      each_index(g.x[0].sizes, [&](const ints& i) {
        if (g.x[1][i] != 0) found.push_back(g.x[0][i]);
      });
      return array{{std::ssize(found)}, found};
    }},
    {"unique", [](writer& w) {
      w.breaks();
      emit_found(w, type::int32, {w.pick(set_of<type::int32>)});
    }, [](const given& g) {
      line found = g.x[0].data;
      std::sort(found.begin(), found.end());
      found.erase(std::unique(found.begin(), found.end()), found.end());
      return array{{std::ssize(found)}, found};
    }},
  };
  // clang-format on
}

}  // namespace fuzz
