// Reductions, scans and norms.
#include <algorithm>

#include "../writer.hpp"

namespace fuzz {
namespace {

real length_of(const line& values) { return static_cast<real>(values.size()); }
line mapped(line values, const std::function<real(real)>& f) { return map({{}, std::move(values)}, f).data; }
real lowest(const line& values) { return -highest(mapped(values, std::negate())); }

real squared_deviations(const line& values) {
  return total(mapped(values, [centre = mean(values)](real x) { return (x - centre) * (x - centre); }));
}

real first_place(const line& values, real wanted) {
  return static_cast<real>(
      std::ranges::find_if(values, [&](real x) { return x == wanted || std::isnan(x); }) - values.begin());
}

integer folded_count(const ints& sizes, integer axes) {
  integer n = 1;
  for (std::size_t d = 0; d < sizes.size(); ++d) n *= (axes >> d & 1) != 0 ? sizes[d] : 1;
  return n;
}

/// The first two attributes are the axes and keepdim.
array reduce(const given& g, const std::function<real(const line&)>& f, real terms) {
  return with_terms(without(fold(g.x[0], g.args[0], f), g.args[1] != 0 ? 0 : g.args[0]), terms);
}
real summed_size(const given& g) {
  return g.x[0].largest() * static_cast<real>(folded_count(g.x[0].sizes, g.args[0]));
}
array by_line(const given& g) {
  return reduce(g, g.s.op->of_line, g.s.op->is == accuracy::exact ? 0 : g.size());
}

enum class gives : std::uint8_t { own, sum, position };

template <gives Result, integer Fewest>
void write_reduction(writer& w) {
  const variable x = w.pick(w.current->op->types);
  const integer axes = w.axes(x.rank());
  writer::require(folded_count(x.sizes, axes) >= Fewest);
  const bool is_int64 = Result == gives::position || (Result == gives::sum && !is_floating(x.holds));
  w.emit(is_int64 ? type::int64 : x.holds, {x}, {axes, w.d.below(2)});
}

template <gives Result = gives::own>
row extremum(std::string_view name, unsigned types, real (*of_line)(const line&)) {
  return {name, &write_reduction<Result, 1>, &by_line, accuracy::exact, action::op, types, nullptr, of_line};
}

/// A product may leave the range on its way, in one order and not in another.
real product_terms(const given& g, const array& result, integer axes) {
  const array spans = fold(g.x[0], axes, [](const line& values) {
    return total(mapped(
        values, [](real x) { return x != 0 && std::isfinite(x) ? std::abs(std::log2(std::abs(x))) : 0; }));
  });
  return spans.largest() > 100 ? infinity
                               : result.largest() * static_cast<real>(folded_count(g.x[0].sizes, axes));
}

void write_spread(writer& w) {
  const variable x = w.pick(floating);
  const integer axes = w.axes(x.rank()), correction = w.varied.below(2);
  writer::require(folded_count(x.sizes, axes) > correction);
  w.emit(x.holds, {x, {x.holds, static_cast<real>(correction)}}, {axes, w.d.below(2)});
}
real variance(const given& g, const line& values) {
  return squared_deviations(values) / (length_of(values) - g.scalar(1));
}

/// The terms of a statistic whose error is relative to its result, however large the elements. For doubles,
/// the reference's own rounding of a large mean counts too.
real relative_terms(const given& g, const array& result, real reference_terms) {
  return 4 * result.largest() + (g.t == type::float64 ? reference_terms : 0);
}

array spread(const given& g, bool is_root) {
  const array result = reduce(
      g, [&](const line& values) { return is_root ? std::sqrt(variance(g, values)) : variance(g, values); },
      0);
  return with_terms(result, relative_terms(g, result, is_root ? g.size() : g.size() * g.size()));
}

/// With `Divides` it is `normalize`, which has an epsilon and no keepdim.
template <bool Divides>
void write_norm(writer& w) {
  const variable x = w.pick(floating);
  const integer axes = w.axes(x.rank()), kind = w.d.below(7);
  const real orders[] = {0, 1, 2, infinity, -infinity, 3, -2};
  writer::require(folded_count(x.sizes, axes) > 0);
  if (Divides)
    w.emit(x.holds, {x, {x.holds, orders[kind]}, {x.holds, 0.25}}, {axes, kind});
  else
    w.emit(x.holds, {x, {x.holds, orders[kind]}}, {axes, w.d.below(2), kind});
}

/// The p-norms, with the reduced axes kept at size 1.
array norms(const given& g) {
  const real p = g.scalar(1);
  return fold(g.x[0], g.args[0], [&](const line& values) {
    const line sizes = mapped(values, [](real x) { return std::abs(x); });
    if (std::isinf(p)) return p > 0 ? highest(sizes) : lowest(sizes);
    const real sum = total(mapped(sizes, [&](real x) { return p == 0 ? (x != 0 ? 1 : 0) : std::pow(x, p); }));
    return p == 0 ? sum : std::pow(sum, 1 / p);
  });
}

array norm(const given& g) {
  const array result = without(norms(g), g.args[1] != 0 ? 0 : g.args[0]);
  return with_terms(result, relative_terms(g, result, 0));
}

array normalize(const given& g) {
  const array result =
      map(g.x[0], norms(g), [&](real x, real length) { return x / std::max(length, g.scalar(2)); });
  return with_terms(result, relative_terms(g, result, 0));
}

/// An op along one axis. With `Internal`, one of the exclusive scans, which has a direction.
template <int Count, bool Internal>
void write_scan(writer& w) {
  const variable x = w.pick(w.current->op->types, 1);
  std::vector<operand> in{x};
  if (Count == 2) in.emplace_back(w.exactly(x.holds, x.sizes));
  ints args{w.d.below(x.rank())};
  if (Internal) args.push_back(w.d.below(2));
  w.emit(is_floating(x.holds) ? x.holds : type::int64, in, args);
}

/// Carries a total along the axis. `next` takes it and the places of the operands' elements.
array scan(const given& g, real start, const std::function<real(real, std::size_t)>& next) {
  const bool is_exclusive = g.args.size() > 1, reverses = is_exclusive && g.args[1] != 0;
  const array places = tabulate(g.x[0].sizes, [i = real{0}](ints&) mutable { return i++; });
  return along(places, g.args[0], places.size(g.args[0]), [&](line all) {
    real carried = start;
    for (std::size_t k = 0; k < all.size(); ++k) {
      real& each = all[reverses ? all.size() - 1 - k : k];
      const real before = std::exchange(carried, next(carried, static_cast<std::size_t>(each)));
      each = is_exclusive ? before : carried;
    }
    return all;
  });
}

array running_product(const given& g) {
  const array result =
      scan(g, 1, [&](real so_far, std::size_t i) { return times(g.t, so_far, g.x[0].data[i]); });
  return with_terms(result, product_terms(g, result, 1 << g.args[0]));
}

array log_softmax(const given& g) {
  return with_terms(map(g.x[0], fold(g.x[0], 1 << g.args[0], log_sum_exp), std::minus()), 8 + g.size());
}

/// The operands are the input, epsilon, and the weight and the bias if the attributes from `flags` on say so.
array affine(const given& g, array y, std::size_t flags, const ints& as) {
  std::size_t next = 2;
  const auto shaped = [&] { return as.empty() ? g.x.at(next++) : g.x.at(next++).reshape(as); };
  // Without running statistics, the size of the input cancels, but for the reference's own rounding of
  // doubles.
  const bool is_relative = g.t != type::float64 && (g.s.op->name != "batch_norm" || g.args[0] != 0);
  const real terms = (is_relative ? g.size_after_first() : g.size()) * (2 + y.largest()) * 4;
  if (g.args.at(flags) != 0) y = map(y, shaped(), std::multiplies());
  if (g.args.size() > flags + 1 && g.args[flags + 1] != 0) y = map(y, shaped(), std::plus());
  return with_terms(y, terms);
}

array over_root(const given& g, const array& x, const array& squares) {
  return map(x, squares, [&](real a, real square) { return a / std::sqrt(square + g.scalar(1)); });
}
array mean_square(const array& x, integer axes) {
  return fold(map(x, [](real a) { return a * a; }), axes, mean);
}
array standardised(const given& g, const array& x, integer axes) {
  const array centred = map(x, fold(x, axes, mean), std::minus());
  return over_root(g, centred, mean_square(centred, axes));
}
ints channel_sizes(const array& x) { return joined({x.size(1)}, ints(x.rank() - 2, 1)); }

/// Adds epsilon and up to `most` parameters, and their flags.
void emit_norm(writer& w, const variable& x, integer first, const ints& sizes, int most,
               const std::vector<operand>& last = {}) {
  std::vector<operand> in{x, {x.holds, 0.25}};
  ints args{first};
  for (int k = 0; k < most; ++k) {
    if (args.emplace_back(w.d.below(2)) != 0) in.emplace_back(w.exactly(x.holds, sizes));
  }
  in.insert(in.end(), last.begin(), last.end());
  w.emit(x.holds, in, args);
}

template <int Parameters>
void write_trailing_norm(writer& w) {
  const variable x = w.pick(floating, 1);
  const integer kept = w.d.one_in(3) ? w.d.below(x.rank()) : x.rank() - 1;
  emit_norm(w, x, (1 << x.rank()) - (1 << kept), trailing(x.sizes, x.rank() - kept), Parameters);
}

void write_batch_norm(writer& w) {
  const variable x = w.pick(floating, 2);
  const ints channels{x.size(1)};
  if (w.d.one_in(2)) {
    writer::require(count(x.sizes) > x.size(1));
    return emit_norm(w, x, 1, channels, 2);
  }
  const variable means = w.helper("detach", {w.exactly(x.holds, channels)});
  emit_norm(w, x, 0, channels, 2,
            {means, w.helper("abs", {w.helper("detach", {w.exactly(x.holds, channels)})})});
}

array batch_norm(const given& g) {
  const array& x = g.x[0];
  const ints as = channel_sizes(x);
  if (g.args[0] != 0) return affine(g, standardised(g, x, (1 << x.rank()) - 1 - 2), 1, as);
  return affine(g, over_root(g, map(x, g.x.end()[-2].reshape(as), std::minus()), g.x.back().reshape(as)), 1,
                as);
}

}  // namespace

rows reduction_rows() {
  using enum accuracy;
  constexpr auto op = action::op;
  // clang-format off
  return {
    {"sum", &write_reduction<gives::sum, 0>, [](const given& g) {
      return reduce(g, [&](const line& values) {
        real sum = 0;
        for (const real x : values) sum = plus(g.t, sum, x);
        return sum;
      }, summed_size(g));
    }, summed, op, any_type},
    {"prod", &write_reduction<gives::sum, 0>, [](const given& g) {
      const array result = reduce(g, [&](const line& values) {
        real product = 1;
        for (const real x : values) product = times(g.t, product, x);
        return product;
      }, 0);
      return with_terms(result, product_terms(g, result, g.args[0]));
    }, summed, op, any_type},
    {"mean", &write_reduction<gives::own, 0>, &by_line, summed, op, floating, nullptr, &mean},
    {"logsumexp", &write_reduction<gives::own, 1>, &by_line, summed, op, floating, nullptr, &log_sum_exp},
    extremum("amax", any_type, &highest),
    extremum("amin", any_type, &lowest),
    extremum("max", any_type, &highest),
    extremum("min", any_type, &lowest),
    extremum("all", set_of<type::boolean>, &lowest),
    extremum("any", set_of<type::boolean>, &highest),
    extremum<gives::position>("argmax", numbers, [](const line& all) { return first_place(all, highest(all)); }),
    extremum<gives::position>("argmin", numbers, [](const line& all) { return first_place(all, lowest(all)); }),
    {"var", &write_spread, [](const given& g) { return spread(g, false); }, composed},
    {"std_dev", &write_spread, [](const given& g) { return spread(g, true); }, composed},
    {"norm", &write_norm<false>, &norm, composed},
    {"normalize", &write_norm<true>, &normalize, composed},

    {"cumsum", &write_scan<1, false>, [](const given& g) {
      const array sums = scan(g, 0, [&](real so_far, std::size_t i) { return plus(g.t, so_far, g.x[0].data[i]); });
      return with_terms(sums, g.size() * static_cast<real>(sums.size(g.args[0])));
    }, summed, op, any_type},
    {"cumprod", &write_scan<1, false>, &running_product, summed, op, any_type},
    {"exclusive_cumprod", &write_scan<1, true>, &running_product, summed, op, wide_floating},
    {"linear_scan", &write_scan<2, true>, [](const given& g) {
      const auto &a = g.x[0].data, &b = g.x[1].data;
      const real bound = scan(g, 0, [&](real so_far, std::size_t i) { return so_far * std::abs(a[i]) + std::abs(b[i]); }).largest();
      return with_terms(scan(g, 0, [&](real so_far, std::size_t i) { return so_far * a[i] + b[i]; }),
                        bound < 1e30 ? bound * static_cast<real>(g.x[0].size(g.args[0])) : infinity);
    }, composed, op, wide_floating},
    {"softmax", &write_scan<1, false>, [](const given& g) {
      return map(log_softmax(g), [](real x) { return std::exp(x); });
    }, composed, op, floating},
    {"log_softmax", &write_scan<1, false>, &log_softmax, composed, op, floating},

    {"layer_norm", &write_trailing_norm<2>, [](const given& g) {
      return affine(g, standardised(g, g.x[0], g.args[0]), 1, {});
    }, composed},
    {"rms_norm", &write_trailing_norm<1>, [](const given& g) {
      return affine(g, over_root(g, g.x[0], mean_square(g.x[0], g.args[0])), 1, {});
    }, composed},
    {"group_norm", [](writer& w) {
      const variable x = w.pick(floating, 2);
      writer::require(x.size(1) > 0);
      emit_norm(w, x, w.d.one_in(3) ? x.size(1) : 2 - x.size(1) % 2, {x.size(1)}, 2);
    }, [](const given& g) {
      const array& x = g.x[0];
      const ints groups{x.size(0), g.args[0], count(trailing(x.sizes, x.rank() - 1)) / g.args[0]};
      return affine(g, standardised(g, x.reshape(groups), 4).reshape(x.sizes), 1, channel_sizes(x));
    }, composed},
    {"batch_norm", &write_batch_norm, &batch_norm, composed},
  };
  // clang-format on
}

}  // namespace fuzz
