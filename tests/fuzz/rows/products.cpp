// Matrix products and attention.
#include <algorithm>
#include <map>

#include "../writer.hpp"
#include "matrices.hpp"

namespace fuzz {

array transposed(const array& a) {
  view turned = row_major(a.sizes);
  std::swap(turned.sizes.back(), turned.sizes.end()[-2]);
  std::swap(turned.strides.back(), turned.strides.end()[-2]);
  return a.pick(turned);
}

array product(const array& a, const array& b, type t) {
  const ints batch = broadcast(leading(a.sizes, 2), leading(b.sizes, 2));
  const integer rows = a.size(-2), depth = a.size(-1), columns = b.size(-1);
  const array left = a.expand(joined(batch, {rows, depth})),
              right = transposed(b).expand(joined(batch, {columns, depth}));
  array result = filled(joined(batch, {rows, columns}), 0);
  for (integer at = 0; real & sum : result.data) {
    const real* const x = left.data.data() + at / columns * depth;
    const real* const y = right.data.data() + (at / (rows * columns) * columns + at % columns) * depth;
    for (integer k = 0; k < depth; ++k)
      sum = is_floating(t) ? sum + x[k] * y[k] : plus(t, sum, times(t, x[k], y[k]));
    ++at;
  }
  return result;
}

namespace {

/// A left operand, and a number of columns that keeps the work small.
std::pair<variable, integer> left_and_columns(writer& w, unsigned types, integer rank) {
  const variable x = w.pick(types, rank);
  const integer rows = count(leading(x.sizes, 1));
  writer::require(rows <= writer::most_elements);
  return {x,
          w.size_or_none(std::clamp<integer>(4'000'000 / (1 + std::max(count(x.sizes), 10 * rows)), 1, 300))};
}

array matmul(const given& g) {
  const array &a = g.x[0], &b = g.x[1];
  array result = product(a.rank() == 1 ? a.reshape({1, a.size(0)}) : a,
                         b.rank() == 1 ? b.reshape({b.size(0), 1}) : b, g.t);
  const integer last = 1 << (result.rank() - 1);
  result = without(result, (a.rank() == 1 ? last / 2 : 0) | (b.rank() == 1 ? last : 0));
  return with_terms(result, g.size() * static_cast<real>(a.size(-1)));
}

/// Each attribute holds an operand's labels as bytes, and the last the result's.
void write_einsum(writer& w) {
  const type t = w.some_type(numbers);
  const ints sizes{w.size_or_none(30), w.size_or_none(30), w.size_or_none(9), w.size_or_none(3)};
  std::vector<operand> in;
  ints args, used;
  for (integer n = w.d.between(1, 3); n > 0; --n) {
    ints shape;
    integer word = 0;
    for (integer d = 0, rank = w.d.below(4); d < rank; ++d) {
      const integer label = used.emplace_back(w.d.below(4));
      word |= ('a' + label) << 8 * d;
      shape.push_back(sizes[label]);
    }
    in.emplace_back(w.exactly(t, shape));
    args.push_back(word);
  }
  integer word = 0;
  for (const integer label : w.d.permutation(4)) {
    if (w.d.one_in(2) && std::ranges::count(used, label) != 0) word = word << 8 | ('a' + label);
  }
  w.emit(t, in, joined(args, {word}));
}

array einsum(const given& g) {
  const auto spelt = [](integer word, const ints& values, ints& out) -> const ints& {
    for (out.clear(); word != 0; word >>= 8) out.push_back(values.at((word & 0xff) - 'a'));
    return out;
  };
  ints sizes(4, 1), index;
  for (std::size_t k = 0; k < g.x.size(); ++k) {
    for (std::size_t d = 0; const integer label : spelt(g.args[k], {0, 1, 2, 3}, index))
      sizes[label] = g.x[k].sizes[d++];
  }
  array result = filled(spelt(g.args.back(), sizes, index), 0);
  each_index(sizes, [&](const ints& labels) {
    real term = 1;
    for (std::size_t k = 0; k < g.x.size(); ++k)
      term = times(g.t, term, g.x[k][spelt(g.args[k], labels, index)]);
    real& sum = result[spelt(g.args.back(), labels, index)];
    sum = plus(g.t, sum, term);
  });
  const integer terms_each = count(sizes) / std::max<integer>(count(result.sizes), 1);
  return with_terms(result, g.size() * static_cast<real>(terms_each));
}

/// The attributes say whether it is causal, groups its heads, has a scale, and has a mask.
template <bool Gradient>
void write_attention(writer& w) {
  writer::require(!Gradient || w.grad_depth == 0);
  const type t = w.some_type(Gradient ? wide_floating : floating);
  const ints heads = w.batch(2, 2);
  const integer queries = w.size_or_none(140), keys = w.size(140), features = w.size(20), width = w.size(20);
  const ints args{w.d.below(2), 0, 1, w.d.below(2)};
  const auto some = [&](integer rows, integer columns) {
    const variable x = w.exactly(t, joined(heads, {rows, columns}));
    return Gradient ? w.helper("detach", {x}) : x;
  };
  std::vector<operand> in{some(queries, features), some(keys, features), some(keys, width), {wide(t), 0.25}};
  if (Gradient) in = {in[0], in[1], in[2], w.constant(t, filled({}, 0.25)), some(queries, width)};
  if (args[3] != 0)
    in.emplace_back(w.exactly(Gradient || w.d.one_in(2) ? type::boolean : t, {queries, keys}));
  w.emit(t, in, args);
}

array attention_weights(const given& g) {
  const bool is_bool = g.s.in.back().holds == type::boolean;
  const array dots = product(g.x[0], transposed(g.x[1]));
  const array scores = tabulate(dots.sizes, [&](ints& i) {
    const real mask = g.args[3] == 0 ? 0 : !is_bool ? g.x.back()[i] : g.x.back()[i] != 0 ? 0 : -infinity;
    return g.args[0] != 0 && i.back() > i.end()[-2] ? -infinity : dots[i] * g.scalar(3) + mask;
  });
  return map(scores, fold(scores, 1 << (scores.rank() - 1), log_sum_exp),
             [](real score, real all) { return score == -infinity ? 0 : std::exp(score - all); });
}

array attention_gradients(const given& g) {
  const array p = attention_weights(g), by_p = product(g.x[4], transposed(g.x[2]));
  const array centres = fold(map(p, by_p, std::multiplies()), 1 << (p.rank() - 1), total);
  const array by_dot =
      map(p, map(by_p, centres, std::minus()), [&](real a, real b) { return a * b * g.scalar(3); });
  const array parts[] = {product(by_dot, g.x[1]), product(transposed(by_dot), g.x[0]),
                         product(transposed(p), g.x[4])};
  array packed{joined(leading(p.sizes, 2), {0})};
  for (const array& part : parts) packed.sizes.back() += count(trailing(part.sizes, 2));
  for (integer head = 0; head < count(leading(p.sizes, 2)); ++head) {
    for (const array& part : parts) {
      const integer each = count(trailing(part.sizes, 2));
      packed.data.insert(packed.data.end(), part.data.begin() + head * each,
                         part.data.begin() + (head + 1) * each);
    }
  }
  return with_terms(packed, g.size() * g.size() * static_cast<real>(8 + p.size(-2)));
}

}  // namespace

rows product_rows() {
  using enum accuracy;
  // clang-format off
  return {
    {"matmul", [](writer& w) {
      const auto [x, columns] = left_and_columns(w, numbers, 1);
      const ints batch = x.rank() > 2 && w.d.one_in(2) ? leading(x.sizes, 2) : x.rank() <= 2 && w.d.one_in(6) ? ints{2} : ints{};
      w.emit(x.holds, {x, w.exactly(x.holds, w.d.one_in(6) ? ints{x.size(-1)} : joined(batch, {x.size(-1), columns}))});
    }, &matmul, summed},
    {"matmul_like", [](writer& w) {
      const auto [x, columns] = left_and_columns(w, wide_floating, 2);
      const variable like = w.helper("detach", {w.exactly(x.holds, joined(leading(x.sizes, 1), {columns}))});
      w.emit(x.holds, {x, w.exactly(x.holds, {x.size(-1), columns}), like});
    }, &matmul, summed},
    {"linear", [](writer& w) {
      const auto [x, columns] = left_and_columns(w, numbers, 1);
      std::vector<operand> in{x, w.exactly(x.holds, {columns, x.size(-1)})};
      if (w.d.one_in(2)) in.emplace_back(w.exactly(x.holds, {columns}));
      w.emit(x.holds, in);
    }, [](const given& g) {
      given turned = g;
      turned.x[1] = transposed(g.x[1]);
      array y = matmul(turned);
      if (g.x.size() == 2) return y;
      return with_terms(map(y, g.x[2], [&](real a, real b) { return plus(g.t, a, b); }), y.terms + g.size());
    }, summed},
    {"outer", [](writer& w) {
      const type t = w.some_type(numbers);
      w.emit(t, {w.exactly(t, {w.size_or_none(300)}), w.exactly(t, {w.size_or_none(300)})});
    }, [](const given& g) {
      return map(g.x[0].reshape({g.x[0].size(0), 1}), g.x[1], [&](real a, real b) { return times(g.t, a, b); });
    }, same_bits},
    {"einsum", &write_einsum, &einsum, composed},
    {"scaled_dot_product_attention", &write_attention<false>, [](const given& g) {
      return with_terms(product(attention_weights(g), g.x[2]), g.size() * static_cast<real>(2 + g.x[0].size(-1)));
    }, composed},
    {"scaled_dot_product_attention_grad", &write_attention<true>, &attention_gradients, composed},
  };
  // clang-format on
}

}  // namespace fuzz
