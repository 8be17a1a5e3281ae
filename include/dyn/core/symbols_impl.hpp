// Arithmetic on symbolic sizes, and its evaluation in a later call.
#pragma once

#include <algorithm>
#include <dyn/core/symbols.hpp>
#include <ostream>

namespace dyn::detail {

/// Returns false on overflow or division by zero. Symbols are evaluated before their guards are checked, so
/// they can meet any values and must not trap.
inline bool calculate(arithmetic how, std::int64_t a, std::int64_t b, std::int64_t& result) {
  switch (how) {
    case arithmetic::add: return !__builtin_add_overflow(a, b, &result);
    case arithmetic::subtract: return !__builtin_sub_overflow(a, b, &result);
    case arithmetic::multiply: return !__builtin_mul_overflow(a, b, &result);
    case arithmetic::minimum: result = std::min(a, b); return true;
    case arithmetic::maximum: result = std::max(a, b); return true;
    default:
      result = 0;
      if (b == 0 || a == std::numeric_limits<std::int64_t>::min()) return false;
      result = how == arithmetic::divide ? a / b : a % b;
      return true;
  }
}

inline const char* spelling(arithmetic how) {
  static constexpr const char* spellings[] = {"", " + ", " - ", " * ", " / ", " % ", " min ", " max "};
  return spellings[static_cast<std::size_t>(how)];
}

DYN_COLD sym_int combine_symbols(arithmetic how, sym_int a, sym_int b) {
  a = simplest(a);
  b = simplest(b);
  if (!a.is_symbolic() && !b.is_symbolic()) return combine(how, a, b);
  const bool commutes = how == arithmetic::add || how == arithmetic::multiply;
  if (commutes && (!a.is_symbolic() || (b.is_symbolic() && symbol::of(b).index < symbol::of(a).index)))
    std::swap(a, b);
  if (same(b, 0) && (how == arithmetic::add || how == arithmetic::subtract)) return a;
  if (same(b, 0) && how == arithmetic::multiply) return 0;
  if (same(b, 1) && (how == arithmetic::multiply || how == arithmetic::divide)) return a;
  if (same(a, b) && how == arithmetic::subtract) return 0;
  std::int64_t now = 0;
  calculate(how, hint(a), hint(b), now);
  return symbol::of(a.is_symbolic() ? a : b).table->intern(how, a, b, now);
}

DYN_CORE sym_int combine(arithmetic how, sym_int a, sym_int b) {
  if (a.is_symbolic() || b.is_symbolic()) return combine_symbols(how, a, b);
  std::int64_t result = 0;
  if (!calculate(how, hint(a), hint(b), result)) {
    fail<shape_error>({"the size ", a, spelling(how), b, same(b, 0) ? " divides by zero" : " overflows",
                       "; check the sizes that it comes from"});
  }
  return result;
}

DYN_COLD bool decide(relation how, sym_int a, sym_int b) {
  a = simplest(a);
  b = simplest(b);
  const bool holds = how == relation::equal ? hint(a) == hint(b) : hint(a) < hint(b);
  if (same(a, b) || (!a.is_symbolic() && !b.is_symbolic())) return holds;
  symbol::of(a.is_symbolic() ? a : b).table->assume({how, holds, a, b});
  if (holds && how == relation::equal) {
    // From now on, the later symbol is replaced by the earlier one, or by the number.
    if (!a.is_symbolic() || (b.is_symbolic() && symbol::of(b).index > symbol::of(a).index)) std::swap(a, b);
    symbol::of(a).equals = b;
  }
  return holds;
}

DYN_COLD void refuse_to_read(sym_int value) {
  fail<guard_error>({"the size ", value,
                     " is symbolic, and reading it as a number would fix it; use dyn::size_of while "
                     "exporting, or graph::bind in a back end"});
}

DYN_COLD symbol_table::~symbol_table() {
  for (const symbol* owned : symbols_) delete owned;
}

DYN_COLD void symbol_table::check_not_frozen() const {
  if (frozen_)
    fail<guard_error>(
        {"the graph is compiled, so its symbolic sizes are fixed; read them through graph::bind"});
}

DYN_COLD sym_int symbol_table::source(std::size_t position, std::int64_t value_now) {
  return intern(arithmetic::source, position, 0, value_now);
}

DYN_COLD sym_int symbol_table::intern(arithmetic how, sym_int a, sym_int b, std::int64_t value_now) {
  const std::uint64_t hash = mix(mix(static_cast<std::uint64_t>(how), symbol::word(a)), symbol::word(b));
  const id known = symbol_index_.find(hash, [&](id i) {
    const symbol& s = *symbols_[i];
    return s.how == how && symbol::word(s.a) == symbol::word(a) && symbol::word(s.b) == symbol::word(b);
  });
  if (known != none) return simplest(symbols_[known]->handle());
  check_not_frozen();
  symbols_.make_room(1);
  symbol_index_.make_room(1);
  auto* fresh = new symbol{this, static_cast<id>(symbols_.size()), how, a, b, value_now, {}};
  fresh->equals = fresh->handle();
  symbol_index_.insert(hash, symbols_.push_back(fresh));
  return fresh->equals;
}

DYN_COLD void symbol_table::assume(const guard& fact) {
  const std::uint64_t hash =
      mix(mix(static_cast<std::uint64_t>(fact.how), symbol::word(fact.a)), symbol::word(fact.b));
  const id known = guard_index_.find(hash, [&](id i) {
    return guards_[i].how == fact.how && same(guards_[i].a, fact.a) && same(guards_[i].b, fact.b);
  });
  if (known != none) return;
  check_not_frozen();
  guard_index_.insert(hash, guards_.push_back(fact));
}

DYN_CORE const symbol_table::guard* symbol_table::evaluate(span<const std::int64_t> sources,
                                                           list<std::int64_t>& values) const {
  values.clear();
  values.make_room(symbols_.size());
  const size_values value_of{values.data()};
  for (const symbol* s : symbols_) {
    std::int64_t value = 0;
    if (s->how == arithmetic::source)
      value = sources[static_cast<std::size_t>(hint(s->a))];
    else
      calculate(s->how, value_of(s->a), value_of(s->b), value);
    values.push_within_room(value);
  }
  for (const guard& fact : guards_) {
    if (!fact.is_met(value_of(fact.a), value_of(fact.b))) return &fact;
  }
  return nullptr;
}

/// Prints an expression as it was built. A long chain is cut short, since its text could grow exponentially.
DYN_COLD void append_expression(std::string& out, sym_int value, int depth) {
  if (!value.is_symbolic()) return append(out, {hint(value)});
  const symbol& s = symbol::of(value);
  if (s.how == arithmetic::source) return append(out, {"s", s.index});
  constexpr int deepest = 6;
  if (depth == deepest) return append(out, {"..."});
  if (depth > 0) out += '(';
  append_expression(out, s.a, depth + 1);
  out += spelling(s.how);
  append_expression(out, s.b, depth + 1);
  if (depth > 0) out += ')';
}

DYN_COLD void formatter<sym_int>::append(std::string& out, const sym_int& value) {
  append_expression(out, simplest(value), 0);
}

DYN_COLD void formatter<symbol_table::guard>::append(std::string& out, const symbol_table::guard& fact) {
  append_expression(out, fact.a, 0);
  if (fact.how == relation::equal)
    out += fact.holds ? " == " : " != ";
  else
    out += fact.holds ? " < " : " >= ";
  append_expression(out, fact.b, 0);
}

}  // namespace dyn::detail

namespace dyn {
DYN_COLD std::ostream& operator<<(std::ostream& out, sym_int value) { return out << detail::join({value}); }
}  // namespace dyn
