// The losses. The first attribute of each is its reduction, and the second says whether it has weights.
#include "../writer.hpp"

namespace fuzz {
namespace {

enum reduction : std::uint8_t { none, averaged, added };

/// Applies the loss's reduction to its terms. "mean" divides by `weight`.
array reduced(const given& g, const array& terms, real weight) {
  const real size = 4 * g.size() * g.size();
  if (g.args[0] == none) return with_terms(terms, size);
  const real divisor = g.args[0] == averaged ? weight : 1;
  return {{}, {total(terms.data) / divisor}, size * (1 + static_cast<real>(terms.data.size()) / divisor)};
}

/// From 1/2 to 2, and with no gradient.
variable some_weights(writer& w, type t, const ints& sizes) {
  return w.constant(t, tabulate(sizes, [&](ints&) { return 1.25L + 0.75L * w.varied.fraction(); }));
}

void write_pairwise(writer& w) {
  const std::string_view name = w.current->op->name;
  const variable x = w.pick(floating);
  std::vector<operand> in{x, w.exactly(x.holds, x.sizes)};
  if (name == "huber_loss") in.emplace_back(x.holds, 1.5);
  ints args{w.d.below(3)};
  for (int k = 0; k < (name.starts_with("binary") ? 2 : 1); ++k) {
    if (args.emplace_back(w.d.below(2)) != 0) in.emplace_back(some_weights(w, x.holds, x.sizes));
  }
  w.emit(x.holds, in, args);
}

array regression(const given& g, bool divides_by_weights, const std::function<real(real)>& of_gap) {
  const array weight = g.args[1] != 0 ? g.x.back() : filled(g.x[0].sizes, 1);
  const array terms = map(map(map(g.x[0], g.x[1], std::minus()), of_gap), weight, std::multiplies());
  return reduced(g, terms, divides_by_weights ? total(weight.data) : static_cast<real>(terms.data.size()));
}

array binary_loss(const given& g) {
  const array terms = tabulate(g.x[0].sizes, [&](ints& i) {
    const real x = g.x[0][i], y = g.x[1][i];
    const real if_one = (g.args[2] != 0 ? g.x.back()[i] : 1) * log_sum_exp({0, -x});
    return (g.args[1] != 0 ? g.x[2][i] : 1) * (y * if_one + (1 - y) * log_sum_exp({0, x}));
  });
  return reduced(g, terms, static_cast<real>(terms.data.size()));
}

/// The further attributes say whether it smooths, the label to ignore, and the number of classes.
template <bool Smooths, bool Labels>
void write_class_loss(writer& w) {
  const variable x = w.pick(floating, 2);
  writer::require(x.size(1) > 0);
  const ints each = without({x.sizes}, 2).sizes;
  std::vector<operand> in{
      x, Labels ? w.positions(each, x.size(1)) : w.helper("abs", {w.bounded(x.holds, x.sizes)})};
  const ints args{w.d.below(3), w.d.below(2), Smooths ? w.d.below(2) : 0, Labels && w.d.one_in(2) ? 1 : -100,
                  x.size(1)};
  if (args[1] != 0) in.emplace_back(some_weights(w, x.holds, {x.size(1)}));
  if (args[2] != 0) in.emplace_back(x.holds, 0.25);
  step s = w.begin(x.holds, in, args);
  s.sized_arg = 4;
  s.sized_dim = 1;
  w.add(std::move(s));
}

template <bool Normalises, bool Labels>
array class_loss(const given& g) {
  const array logs = Normalises ? map(g.x[0], fold(g.x[0], 2, log_sum_exp), std::minus()) : g.x[0];
  const real smoothing = g.args[2] != 0 ? g.x.back().data[0] : 0;
  real weight = 0;
  const array terms = tabulate(without({logs.sizes}, 2).sizes, [&](ints& i) {
    const real label = Labels ? g.x[1][i] : -1;
    if (label == static_cast<real>(g.args[3])) return real{0};
    weight += Labels && g.args[1] != 0 ? g.x[2].data.at(static_cast<std::size_t>(label)) : 1;
    real sum = 0;
    for (i.insert(i.begin() + 1, 0); i[1] < logs.size(1); ++i[1]) {
      const real share = Labels ? (static_cast<real>(i[1]) == label ? 1 : 0) : g.x[1][i];
      const real smoothed = share * (1 - smoothing) + smoothing / static_cast<real>(logs.size(1));
      sum -= smoothed * logs[i] * (g.args[1] != 0 ? g.x[2].data.at(i[1]) : 1);
    }
    return sum;
  });
  array result = reduced(g, terms, weight);
  result.terms *= static_cast<real>(Labels ? 1 : logs.size(1));
  return result;
}

}  // namespace

rows loss_rows() {
  using enum accuracy;
  // clang-format off
  return {
    {"mse_loss", &write_pairwise, [](const given& g) { return regression(g, true, [](real x) { return x * x; }); }, composed},
    {"l1_loss", &write_pairwise, [](const given& g) { return regression(g, true, [](real x) { return std::abs(x); }); }, composed},
    {"huber_loss", &write_pairwise, [](const given& g) {
      const real delta = g.scalar(2);
      return regression(g, false, [&](real x) { return std::abs(x) < delta ? x * x / 2 : delta * (std::abs(x) - delta / 2); });
    }, composed},
    {"binary_cross_entropy_with_logits", &write_pairwise, &binary_loss, composed},
    {"nll_loss", &write_class_loss<false, true>, &class_loss<false, true>, composed},
    {"cross_entropy", &write_class_loss<true, true>, &class_loss<true, true>, composed},
    {"cross_entropy of probabilities", &write_class_loss<true, false>, &class_loss<true, false>, composed},
  };
  // clang-format on
}

}  // namespace fuzz
