// The views, and `set`.
#include <algorithm>

#include "../writer.hpp"

namespace fuzz {
namespace {

constexpr unsigned some_types = set_of<type::uint8, type::int64, type::half, type::float32>;

/// A start, a count and a step for each of the first dimensions. The step 0 drops it.
ints some_index(writer& w, const ints& sizes) {
  ints items;
  for (const integer size : sizes) {
    const integer how = w.d.below(8), trim = w.d.below(3);
    const integer stride = ints{1, 1, 1, 1, 0, 2, -1, -3}[how], span = size - (how < 2 ? 0 : trim);
    if (span <= 0) {
      items.insert(items.end(), {0, how < 3 ? 0 : size, 1});
    } else if (stride == 0) {
      items.insert(items.end(), {w.varied.below(size), 1, 0});
    } else {
      const integer low = w.varied.below(size - span + 1);
      items.insert(items.end(),
                   {stride > 0 ? low : low + span - 1, (span - 1) / std::abs(stride) + 1, stride});
    }
    if (w.d.one_in(4)) break;
  }
  return items;
}

view indexed(const ints& sizes, const ints& items) {
  const view whole = row_major(sizes);
  view part;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    const bool named = 3 * d < items.size();
    part.offset += named ? items[3 * d] * whole.strides[d] : 0;
    if (named && items[3 * d + 2] == 0) continue;
    part.sizes.push_back(named ? items[3 * d + 1] : sizes[d]);
    part.strides.push_back(whole.strides[d] * (named ? items[3 * d + 2] : 1));
  }
  return part;
}

array put(array whole, const view& part, const array& value) {
  const array from = value.expand(part.sizes);
  for (std::size_t i = 0; const integer place : part.places()) whole.data.at(place) = from.data[i++];
  return whole;
}

template <bool Scalar>
void write_set(writer& w) {
  const variable x = w.target(Scalar ? some_types : any_type);
  const ints items = some_index(w, x.sizes);
  step s = w.begin(
      x.holds, {x, Scalar ? w.scalar(x.holds) : w.partner(x.holds, indexed(x.sizes, items).sizes)}, items);
  s.to = x;
  w.add(std::move(s));
}
array set_part(const given& g) { return put(g.x[0], indexed(g.x[0].sizes, g.args), g.x[1]); }

ints regrouped(writer& w, ints sizes) {
  const auto at = sizes.begin() + w.d.below(std::ssize(sizes));
  const integer how = w.d.below(4);
  if (how == 0 || sizes.empty()) return {-1};
  if (how == 1) {
    std::ranges::reverse(sizes);
  } else if (how == 2 && at + 1 != sizes.end()) {
    at[1] *= *at;
    sizes.erase(at);
  } else if (sizes.size() < 5) {
    const integer factor = *at % 2 == 0 ? 2 : *at % 3 == 0 ? 3 : 1;
    *at /= factor;
    sizes.insert(at + w.d.below(2), factor);
  }
  return sizes;
}

array permuted(const array& x, const ints& order) {
  const view whole = row_major(x.sizes);
  view part;
  for (const integer d : order) {
    part.sizes.push_back(whole.sizes.at(d));
    part.strides.push_back(whole.strides.at(d));
  }
  return x.pick(part);
}

ints in_order(integer n) {
  ints order;
  while (std::ssize(order) < n) order.push_back(std::ssize(order));
  return order;
}

array narrowed(const array& x, integer dim, integer start, integer length) {
  return along(x, dim, length, [&](const line& all) { return line(all.begin() + start, all.end()); });
}

array selected(const given& g) {
  const integer dim = g.args[0], at = g.args[1] < 0 ? g.args[1] + g.x[0].size(dim) : g.args[1];
  return without(narrowed(g.x[0], dim, at, 1), 1 << dim);
}

/// The attributes are an offset and two axes.
view diagonal_of(const ints& sizes, const ints& args) {
  const view whole = row_major(sizes);
  const integer down = std::max<integer>(-args[0], 0), across = std::max<integer>(args[0], 0);
  view part{{}, {}, down * whole.strides[args[1]] + across * whole.strides[args[2]]};
  for (integer d = 0; d < std::ssize(sizes); ++d) {
    if (d == args[1] || d == args[2]) continue;
    part.sizes.push_back(sizes[d]);
    part.strides.push_back(whole.strides[d]);
  }
  part.sizes.push_back(std::max<integer>(std::min(sizes[args[1]] - down, sizes[args[2]] - across), 0));
  part.strides.push_back(whole.strides[args[1]] + whole.strides[args[2]]);
  return part;
}

ints some_diagonal(writer& w, integer rank) {
  const ints order = w.d.permutation(rank);
  return {w.d.between(-2, 2), order[0], order[1]};
}

/// A view along one axis, with arguments that `more` makes from its size.
void write_along(writer& w, const std::function<ints(integer)>& more) {
  const variable x = w.pick(some_types, 1);
  const integer dim = w.d.below(x.rank());
  w.emit(x.holds, {x}, joined({dim}, more(x.size(dim))));
}

}  // namespace

rows view_rows() {
  // clang-format off
  return {
    {"index", [](writer& w) {
      const variable x = w.pick();
      w.emit(x.holds, {x}, some_index(w, x.sizes));
    }, [](const given& g) { return g.x[0].pick(indexed(g.x[0].sizes, g.args)); }},
    {"set", &write_set<false>, &set_part, accuracy::exact, action::update},
    {"set scalar", &write_set<true>, &set_part, accuracy::exact, action::update},
    {"reshape", [](writer& w) {
      const variable x = w.pick();
      w.emit(x.holds, {x}, regrouped(w, x.sizes));
    }, [](const given& g) { return g.x[0].reshape(g.args == ints{-1} ? ints{count(g.x[0].sizes)} : g.args); }},
    {"flatten", [](writer& w) {
      const variable x = w.pick(any_type, 1);
      const integer first = w.d.below(x.rank());
      w.emit(x.holds, {x}, {first, w.d.between(first, x.rank() - 1)});
    }, [](const given& g) {
      ints sizes;
      for (integer d = 0; const integer size : g.x[0].sizes) {
        if (d <= g.args[0] || d > g.args[1]) sizes.push_back(1);
        sizes.back() *= size;
        ++d;
      }
      return g.x[0].reshape(sizes);
    }},
    {"unflatten", [](writer& w) {
      writer::require(w.pick().rank() < 5);
      write_along(w, [](integer size) { return ints{size % 2 == 0 ? 2 : 1}; });
    }, [](const given& g) {
      ints sizes = g.x[0].sizes;
      sizes[g.args[0]] /= g.args[1];
      sizes.insert(sizes.begin() + g.args[0], g.args[1]);
      return g.x[0].reshape(sizes);
    }},
    {"permute", [](writer& w) {
      const variable x = w.pick();
      w.emit(x.holds, {x}, w.d.permutation(x.rank()));
    }, [](const given& g) { return permuted(g.x[0], g.args); }},
    {"transpose", [](writer& w) {
      const variable x = w.pick(any_type, 1);
      w.emit(x.holds, {x}, {w.d.below(x.rank()), w.d.below(x.rank())});
    }, [](const given& g) {
      ints order = in_order(g.x[0].rank());
      std::swap(order[g.args[0]], order[g.args[1]]);
      return permuted(g.x[0], order);
    }},
    {"movedim", [](writer& w) {
      const variable x = w.pick(some_types, 1);
      w.emit(x.holds, {x}, {w.d.below(x.rank()), w.d.below(x.rank())});
    }, [](const given& g) {
      ints order = in_order(g.x[0].rank());
      std::erase(order, g.args[0]);
      order.insert(order.begin() + g.args[1], g.args[0]);
      return permuted(g.x[0], order);
    }},
    {"flip", [](writer& w) {
      const variable x = w.pick();
      w.emit(x.holds, {x}, {w.axes(x.rank())});
    }, [](const given& g) {
      return tabulate(g.x[0].sizes, [&](ints& i) {
        for (integer d = 0; d < g.x[0].rank(); ++d) i[d] = (g.args[0] >> d & 1) != 0 ? g.x[0].size(d) - 1 - i[d] : i[d];
        return g.x[0][i];
      });
    }},
    {"expand", [](writer& w) {
      const variable x = w.pick();
      ints sizes = x.rank() < 4 && w.d.one_in(2) ? joined({1}, x.sizes) : x.sizes;
      for (integer& size : sizes) size = size == 1 ? w.varied.below(5) : size;
      writer::require(count(sizes) <= writer::most_elements);
      w.emit(x.holds, {x}, sizes);
    }, [](const given& g) { return g.x[0].expand(g.args); }},
    {"squeeze", [](writer& w) {
      const variable x = w.pick(some_types);
      w.emit(x.holds, {x});
    }, [](const given& g) {
      array x = g.x[0];
      std::erase(x.sizes, 1);
      return x;
    }},
    {"unsqueeze", [](writer& w) {
      const variable x = w.pick();
      w.emit(x.holds, {x}, {w.d.below(x.rank() + 1)});
    }, [](const given& g) {
      array x = g.x[0];
      x.sizes.insert(x.sizes.begin() + g.args[0], 1);
      return x;
    }},
    {"narrow", [](writer& w) {
      write_along(w, [&](integer size) {
        const integer length = std::max<integer>(size - w.d.below(3), 0);
        return ints{w.varied.below(size - length + 1), length};
      });
    }, [](const given& g) { return narrowed(g.x[0], g.args[0], g.args[1], g.args[2]); }},
    {"select", [](writer& w) {
      write_along(w, [&](integer size) {
        writer::require(size > 0);
        return ints{w.varied.between(-size, size - 1)};
      });
    }, &selected},
    {"unbind", [](writer& w) {
      write_along(w, [&](integer size) {
        writer::require(size > 0 && size < 40);
        return ints{w.varied.below(size)};
      });
    }, &selected},
    {"split", [](writer& w) {
      write_along(w, [](integer size) { return ints{size / 3, size - size / 3 - size / 4, size / 4}; });
    }, [](const given& g) { return narrowed(g.x[0], g.args[0], g.args[1], g.args[2]); }},
    {"chunk", [](writer& w) {
      write_along(w, [&](integer /*size*/) { return ints{w.d.between(1, 3)}; });
    }, [](const given& g) {
      const integer size = g.x[0].size(g.args[0]), each = (size + g.args[1] - 1) / g.args[1];
      const integer start = size == 0 ? 0 : (size - 1) / each * each;
      return narrowed(g.x[0], g.args[0], start, size - start);
    }},
    {"diagonal", [](writer& w) {
      const variable x = w.pick(any_type, 2);
      w.emit(x.holds, {x}, some_diagonal(w, x.rank()));
    }, [](const given& g) { return g.x[0].pick(diagonal_of(g.x[0].sizes, g.args)); }},
    {"diagonal_scatter", [](writer& w) {
      const variable x = w.pick(any_type, 2);
      const ints args = some_diagonal(w, x.rank());
      w.emit(x.holds, {x, w.exactly(x.holds, diagonal_of(x.sizes, args).sizes)}, args);
    }, [](const given& g) { return put(g.x[0], diagonal_of(g.x[0].sizes, g.args), g.x[1]); }},
    {"diag_embed", [](writer& w) {
      const variable x = w.pick(any_type, 1);
      writer::require(count(x.sizes) * (x.size(-1) + 2) <= writer::most_elements / 4 && x.size(-1) < 300);
      w.emit(x.holds, {x}, some_diagonal(w, x.rank() + 1));
    }, [](const given& g) {
      ints sizes = leading(g.x[0].sizes, 1);
      for (const integer dim : {std::min(g.args[1], g.args[2]), std::max(g.args[1], g.args[2])})
        sizes.insert(sizes.begin() + dim, g.x[0].size(-1) + std::abs(g.args[0]));
      return put(filled(sizes, 0), diagonal_of(sizes, g.args), g.x[0]);
    }},
  };
  // clang-format on
}

}  // namespace fuzz
