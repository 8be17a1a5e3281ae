// The size expressions of one graph, and the guards that planning assumed about them.
#pragma once

#include <dyn/core/containers.hpp>
#include <dyn/core/sym_int.hpp>

namespace dyn::detail {

/// Owns symbols. Each comes after its operands, so one pass evaluates them all.
class symbol_table {
 public:
  struct guard {
    relation how;
    bool holds;
    sym_int a, b;

    /// Given the values of `a` and `b` in a call, which may be numbers or another graph's symbols.
    template <class Size>
    bool is_met(Size left, Size right) const {
      return (how == relation::equal ? left == right : left < right) == holds;
    }
  };

  symbol_table() = default;
  symbol_table(const symbol_table&) = delete;
  symbol_table& operator=(const symbol_table&) = delete;
  ~symbol_table();

  /// A symbol that takes its value from `sources[position]`.
  sym_int source(std::size_t position, std::int64_t value_now);
  /// Equal expressions share a symbol.
  sym_int intern(arithmetic how, sym_int a, sym_int b, std::int64_t value_now);
  void assume(const guard& fact);
  /// From here on, a new symbol or guard would go unchecked, so making one is an error.
  void freeze() { frozen_ = true; }

  /// Fills `values` for one call. Returns the first guard that fails, or null.
  const guard* evaluate(span<const std::int64_t> sources, list<std::int64_t>& values) const;

  bool empty() const { return symbols_.empty(); }
  span<symbol* const> symbols() const { return symbols_; }
  span<const guard> guards() const { return guards_; }

 private:
  void check_not_frozen() const;

  list<symbol*> symbols_;
  hash_index symbol_index_;
  list<guard> guards_;
  hash_index guard_index_;
  bool frozen_ = false;
};

template <>
struct formatter<symbol_table::guard> {
  static void append(std::string& out, const symbol_table::guard& fact);
};

}  // namespace dyn::detail
