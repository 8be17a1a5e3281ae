// Writes a random program that fits its inputs, and works out its results on naive arrays.
//
// One seed makes the same choices whatever the sizes, so its calls mostly share a trace and meet its guards.
#pragma once

#include <numeric>

#include "support/program_steps.hpp"

namespace random_program {

/// The same numbers with every standard library.
struct dice {
  std::uint64_t state;

  std::uint64_t next() {
    std::uint64_t x = state += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }
  int below(std::int64_t n) { return static_cast<int>(next() % static_cast<std::uint64_t>(n > 0 ? n : 1)); }
  bool one_in(int n) { return below(n) == 0; }
  ints permutation(std::size_t n) {
    ints order(n);
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t i = n; i > 1; --i) std::swap(order[i - 1], order[below(static_cast<std::int64_t>(i))]);
    return order;
  }
};

class writer {
  static constexpr int named = register_count - 2;  // the others hold operands that were cut to fit
  static constexpr std::int64_t most_elements = 400'000;

 public:
  std::vector<step> steps;
  arrays values;

  /// `call` picks the offsets and scalars, which change between the calls of one program.
  writer(std::uint64_t seed, std::uint64_t call, arrays inputs) : values(std::move(inputs)), call_{call} {
    dice program{seed};
    // A program that uses a few kinds of step often meets their combinations more than a uniform one does.
    std::vector<kind> menu{kind::add, kind::statement};
    const int kinds =
        program.one_in(4) ? static_cast<int>(kind::sum) : static_cast<int>(std::size(kind_names));
    for (int n = 2 + program.below(12); n > 0; --n) menu.push_back(static_cast<kind>(program.below(kinds)));
    if (program.one_in(3)) menu.insert(menu.end(), {kind::index, kind::sum, kind::permute});
    if (program.one_in(5)) menu.insert(menu.end(), {kind::index, kind::set});
    for (int r = 4; r < named; ++r) emit({kind::copy, r, program.below(4)});
    for (int n = 1 + program.below(16); n > 0; --n) {
      d_ = {program.next()};
      add(menu[d_.below(static_cast<std::int64_t>(menu.size()))]);
      for (int r = named; r < register_count; ++r) {
        if (values[r].sizes != ints{0}) emit({kind::drop, r, r, r});
      }
    }
    emit({kind::copy, named, latest_});
    emit({kind::copy, named + 1, program.below(named)});
    for (int r = 0; r < named; ++r) {
      if (!program.one_in(4)) emit({kind::drop, r, r, r});
    }
  }

 private:
  void emit(const step& s) {
    naive::array result = expected(s, values);
    // A step that rounding could swamp would prove nothing.
    const bool adds_error = result.error > std::max(values[s.a].error, values[s.b].error);
    if (adds_error && (result.error > 0.1 * result.largest() + 0.1 || result.largest() > 1e9)) return;
    values[s.to] = std::move(result);
    steps.push_back(s);
    if (s.to < named && s.what != kind::drop) latest_ = s.to;
  }

  /// Slices a register down to at most these last sizes, into `spare`. A negative size means any.
  int cut(int from, const ints& last, int spare, bool keeps_ones) {
    const ints sizes = values[from].sizes;
    ints list;
    bool needed = false;
    for (std::size_t d = 0; d < sizes.size(); ++d) {
      const std::size_t back = sizes.size() - d;
      const std::int64_t limit = back <= last.size() ? last[last.size() - back] : -1;
      const bool stays = limit < 0 || (keeps_ones && (limit == 1 || sizes[d] == 1));
      const std::int64_t size = stays ? sizes[d] : std::min(sizes[d], limit);
      needed = needed || size != sizes[d];
      list.insert(list.end(), {call_.below(sizes[d] - size + 1), size, 1});
    }
    if (needed) emit({kind::index, spare, from, from, list});
    return needed ? spare : from;
  }

  ints some_axes(std::int64_t rank) {
    ints axes;
    const int sure = d_.below(rank);
    for (int d = 0; d < rank; ++d) {
      if (d_.one_in(4) || d == sure) axes.push_back(d);
    }
    return axes;
  }

  ints some_index(const ints& sizes) {
    ints list;
    for (const std::int64_t size : sizes) {
      const int how = d_.below(8), trim = d_.below(3);
      const std::int64_t stride = ints{1, 1, 1, 1, 0, 2, -1, -3}[how], span = size - (how < 2 ? 0 : trim);
      if (span <= 0) {
        list.insert(list.end(), {0, how < 2 ? size : 0, 1});
      } else if (stride == 0) {
        list.insert(list.end(), {call_.below(size), 1, 0});
      } else {
        const std::int64_t low = call_.below(size - span + 1);
        list.insert(list.end(),
                    {stride > 0 ? low : low + span - 1, (span - 1) / std::abs(stride) + 1, stride});
      }
      if (d_.one_in(4)) break;
    }
    return list;
  }

  ints regrouped(ints sizes) {
    const auto at = sizes.begin() + d_.below(std::ssize(sizes));
    const int how = d_.below(4);
    if (how == 0 || sizes.empty()) return {naive::count(sizes)};
    if (how == 1) {
      std::reverse(sizes.begin(), sizes.end());
    } else if (how == 2 && at + 1 != sizes.end()) {
      at[1] *= *at;
      sizes.erase(at);
    } else if (sizes.size() < 5) {
      const std::int64_t factor = *at % 2 == 0 ? 2 : *at % 3 == 0 ? 3 : 1;
      *at /= factor;
      sizes.insert(at + d_.below(2), factor);
    }
    return sizes;
  }

  /// Makes `s.b` broadcast to `sizes`, if it can.
  bool fit_value(step& s, const ints& sizes) {
    if (values[s.b].sizes.size() > sizes.size()) {
      if (values[s.b].data.empty()) return false;
      emit({kind::index, named, s.b, s.b, ints(3 * (values[s.b].sizes.size() - sizes.size()), 0)});
      s.b = named;
    }
    ints limits = sizes;
    const ints have = values[s.b].sizes;
    for (std::size_t back = 1; back <= have.size(); ++back) {
      std::int64_t& limit = limits[limits.size() - back];
      if (have[have.size() - back] == 0 && limit != 0) return false;
      if (have[have.size() - back] < limit) limit = 1;
    }
    s.b = cut(s.b, limits, named + 1, false);
    return true;
  }

  /// Cuts both operands to their common sizes, except along `free`.
  void fit_pair(step& s, bool broadcasts, int free = -1) {
    ints a = values[s.a].sizes, b = values[s.b].sizes;
    if (free >= 0) a[free] = b[free] = -1;
    s.a = cut(s.a, b, named, broadcasts);
    s.b = cut(s.b, a, named + 1, broadcasts);
  }

  void add(kind what) {
    step s{what};
    s.a = s.b = d_.one_in(3) ? d_.below(named) : latest_;
    s.to = d_.one_in(3) ? s.a : d_.below(named);
    const int other = d_.below(named);
    if (is_binary(what)) s.b = other;
    if (what <= kind::statement && d_.one_in(2)) std::swap(s.a, s.b);
    if (what >= kind::add_to && what <= kind::fill) {
      if (d_.one_in(2)) std::swap(s.a, s.b);
      s.to = s.a;
    }
    s.number = call_.below(7) - 3;
    const bool jumps = what == kind::where || what == kind::via_byte || what == kind::divide ||
                       what == kind::count || what == kind::any;
    if (jumps && values[s.a].error + values[s.b].error != 0) return;
    if (complete(s)) emit(s);
  }

  /// Chooses the step's arguments. Returns false if it does not suit its operands.
  bool complete(step& s) {
    const ints sizes = values[s.a].sizes;
    const std::int64_t rank = std::ssize(sizes), elements = naive::count(sizes);
    if (s.what <= kind::statement) {
      fit_pair(s, true);
      return naive::count(naive::broadcast(values[s.a].sizes, values[s.b].sizes)) <= most_elements;
    }
    if (s.what >= kind::sum && s.what <= kind::layer_norm) {
      s.list = s.what == kind::layer_norm ? ints{rank - 1}
               : s.what == kind::softmax  ? ints{d_.below(rank)}
                                          : some_axes(rank);
      s.number = d_.below(2);
      const bool allows_empty = s.what == kind::sum || s.what == kind::count || s.what == kind::any;
      return rank > 0 && (allows_empty || naive::folded_count(values[s.a], s.list) > 0);
    }
    switch (s.what) {
      case kind::add_size: return rank > 0;
      case kind::permute: s.list = d_.permutation(sizes.size()); return true;
      case kind::flip: s.list = some_axes(rank); return true;
      case kind::index:
      case kind::fill: s.list = some_index(sizes); return true;
      case kind::reshape: s.list = regrouped(sizes); return true;
      case kind::expand:
        s.list = sizes;
        if (rank < 4 && d_.one_in(2)) s.list.insert(s.list.begin(), 1);
        for (std::int64_t& size : s.list) size = size == 1 ? call_.below(5) : size;
        return naive::count(s.list) <= most_elements;
      case kind::unsqueeze: s.number = d_.below(rank + 1); return rank < 5;
      case kind::matmul: {
        if (values[s.b].rank() != 2) s.b = 2;
        if (rank == 0 || values[s.b].rank() != 2) return false;
        const ints right = values[s.b].sizes;
        s.a = cut(s.a, {right[0]}, named, false);
        s.b = cut(s.b, {sizes.back(), -1}, named + 1, false);
        return elements * right[1] <= most_elements;
      }
      case kind::cat:
        if (values[s.b].rank() != rank) s.b = s.a;
        if (rank > 0) fit_pair(s, false, s.number = d_.below(rank));
        return rank > 0 && elements <= most_elements;
      case kind::add_to: return fit_value(s, sizes);
      case kind::set: s.list = some_index(sizes); return fit_value(s, indexed(sizes, s.list).sizes);
      case kind::full:
      case kind::ones:
      case kind::rand: s.list = sizes; return true;
      case kind::arange: s.list = {rank > 0 ? sizes.back() : 3}; return true;
      default: return s.what != kind::drop;
    }
  }

  dice d_{0};  // for the current step
  dice call_;
  int latest_ = 0;
};

}  // namespace random_program
