// What fills most programs: casts, updates, and C++ statements of several ops, which have kernels of their
// own.
#include <algorithm>

#include "../writer.hpp"

namespace fuzz {
namespace {

constexpr unsigned only_float = set_of<type::float32>;

/// Two tensors and a scalar.
void write_statement(writer& w) {
  const variable x = w.pick(w.current->op->types, 1);
  w.emit(x.holds, {x, w.partner(x.holds, x.sizes), w.scalar(x.holds)});
}

void write_update(writer& w) {
  const variable x = w.target(w.current->op->types);
  step s = w.begin(
      x.holds, {x, w.current->op->name == "mul_assign" ? w.scalar(x.holds) : w.partner(x.holds, x.sizes)});
  s.to = x;
  w.add(std::move(s));
}

/// An optimizer's step, under which a leaf stays a leaf.
void write_descent(writer& w) {
  writer::require(!w.is_frozen() && w.grad_depth == 0 && !w.leaves.empty());
  const variable leaf = w.leaves[w.d.below(std::ssize(w.leaves))];
  writer::require(leaf.holds >= type::float32);
  step scope{&row_named("no_grad")};
  scope.body = w.collect([&] {
    step s = w.begin(leaf.holds, {leaf, w.helper("grad_of", {leaf}), w.scalar(leaf.holds)});
    s.to = leaf;
    w.act(std::move(s));
  });
  w.act(std::move(scope));
}

/// Each op of a statement rounds to the element type.
array statement(const given& g, const std::function<real(real, real)>& f) {
  const bool is_tame = g.size() < std::sqrt(largest(g.t)) && std::ranges::all_of(g.x, &array::is_finite);
  return with_terms(map(g.x[0], g.x[1], f),
                    is_tame ? g.size() * epsilon(g.t) / epsilon(wide(g.t)) : infinity);
}

/// The sums of the products along the last axis.
array row_dots(const given& g) {
  const integer last = 1 << (g.x[0].rank() - 1);
  const array sums = fold(map(g.x[0], g.x[1], std::multiplies()), last, [&](const line& products) {
    real sum = 0;
    for (const real x : products) sum = plus(g.t, sum, x);
    return sum;
  });
  return with_terms(without(sums, last), g.size() * static_cast<real>(g.x[0].size(-1)));
}

}  // namespace

rows statement_rows() {
  using enum type;
  constexpr auto same_bits = accuracy::same_bits;
  // clang-format off
  return {
    {"cast", [](writer& w) { w.emit(static_cast<type>(w.d.below(type_count)), {w.pick()}); }, [](const given& g) {
      const type from = g.s.in[0].holds;
      return is_floating(g.t) ? g.x[0] : map(g.x[0], [&](real x) { return converted(g.t, from, x); });
    }},
    {"add typed", &write_statement, [](const given& g) {
      return map(g.x[0], g.x[1], [&](real a, real b) { return plus(g.t, a, b); });
    }, same_bits, action::op, any_type},
    {"lt typed", [](writer& w) {
      const variable x = w.pick();
      w.emit(boolean, {x, w.partner(x.holds, x.sizes)});
    }, [](const given& g) { return map(g.x[0], g.x[1], [](real a, real b) { return a < b ? 1 : 0; }); }},
    {"add_assign", &write_update, [](const given& g) {
      return map(g.x[0], g.x[1], [&](real a, real b) { return plus(g.t, a, b); });
    }, same_bits, action::update, any_type},
    {"mul_assign", &write_update, [](const given& g) {
      return map(g.x[0], g.x[1], [&](real a, real b) { return times(g.t, a, b); });
    }, same_bits, action::update, set_of<int32, float32>},
    {"descend", &write_descent, [](const given& g) {
      return statement(g, [&](real a, real b) { return a - g.scalar(2) * b; });
    }, same_bits, action::update},
    {"statement affine", &write_statement, [](const given& g) {
      return statement(g, [&](real a, real b) { return plus(g.t, times(g.t, a, g.scalar(2)), b); });
    }, same_bits, action::op, set_of<uint8, bfloat16, float32, float64>},
    {"statement distance", &write_statement, [](const given& g) {
      return statement(g, [&](real a, real b) { return std::abs(plus(g.t, a, -b)) * 2 - (b + g.scalar(2)); });
    }, same_bits, action::op, set_of<int32, half, float32>},
    {"statement choice", &write_statement, [](const given& g) {
      return map(g.x[0], g.x[1], [](real a, real b) { return a > b ? a : -b; });
    }, accuracy::exact, action::op, set_of<int64, float32>},
    {"statement via_double", &write_statement, [](const given& g) {
      return map(g.x[0], g.x[1], [](real a, real b) { return (a + 1) * b; });
    }, same_bits, action::op, only_float},
    {"statement masked", [](writer& w) {
      const variable x = w.pick(only_float);
      w.emit(x.holds, {x, w.helper("detach", {w.partner(x.holds, x.sizes)}), w.scalar(x.holds)});
    }, [](const given& g) {
      return map(g.x[0], g.x[1], [&](real a, real b) { return a * (b >= g.scalar(2) ? 1 : 0); });
    }, accuracy::exact, action::op, only_float},
    {"statement sized", [](writer& w) {
      const variable x = w.pick(set_of<int64, float32>, 1);
      w.emit(x.holds, {x});
    }, [](const given& g) {
      return map(g.x[0], [&](real a) { return plus(g.t, a, static_cast<real>(g.x[0].size(-1))); });
    }, same_bits},
    {"statement row_dots", &write_statement, &row_dots, accuracy::summed, action::op, only_float},
    {"statement dot", [](writer& w) {
      const type t = w.some_type(w.current->op->types);
      const ints length{w.size(300)};
      w.emit(is_floating(t) ? t : int64, {w.exactly(t, length), w.exactly(t, length)});
    }, &row_dots, accuracy::summed, action::op, set_of<uint8, int32, half, bfloat16>},
    {"statement einsum_rows", [](writer& w) {
      const variable x = w.pick(w.current->op->types, 1);
      w.emit(x.holds, {x, w.exactly(x.holds, x.sizes)});
    }, &row_dots, accuracy::summed, action::op, set_of<half>},
  };
  // clang-format on
}

}  // namespace fuzz
