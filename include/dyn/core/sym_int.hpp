// An integer that is either a plain number or an expression over the sizes of a graph's inputs.
#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <dyn/core/errors.hpp>
#include <iosfwd>
#include <limits>
#include <utility>

namespace dyn {

class sym_int;

namespace detail {

struct symbol;
enum class arithmetic : std::uint8_t { source, add, subtract, multiply, divide, remainder, minimum, maximum };
enum class relation : std::uint8_t { equal, less };

sym_int combine(arithmetic how, sym_int a, sym_int b);
/// Answers from the sizes of the call being traced, and makes the answer a guard of the plan.
bool decide(relation how, sym_int a, sym_int b);
[[noreturn]] void refuse_to_read(sym_int value);

}  // namespace detail

/// A size, as `size_of` gives it. Arithmetic keeps it symbolic, and an op takes it wherever it takes a size
/// or a scalar.
///
/// It is one word: numbers below -2^62 stand for the address of a symbol, so plain sizes pay one comparison.
class sym_int {
 public:
  constexpr sym_int() = default;
  template <std::integral I>
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr sym_int(I value) : word_(static_cast<std::int64_t>(value)) {
    if constexpr (sizeof(I) >= sizeof(std::int64_t)) {
      if (word_ < (std::is_signed_v<I> ? lowest : 0)) [[unlikely]]
        detail::fail<shape_error>(
            {"the size or index ", value, " overflows; is it a negative number in an unsigned type?"});
    }
  }

  /// Whether it is an expression, and not a plain number.
  constexpr bool is_symbolic() const { return word_ < lowest; }
  /// The number. Throws `guard_error` if it is symbolic.
  constexpr std::int64_t value() const {
    if (is_symbolic()) [[unlikely]]
      detail::refuse_to_read(*this);
    return word_;
  }
  template <class T>
    requires std::is_arithmetic_v<T>
  explicit constexpr operator T() const {
    return static_cast<T>(value());
  }

  /// On plain numbers, these throw `shape_error` on overflow and on division by zero.
  friend sym_int operator+(sym_int a, sym_int b) { return detail::combine(detail::arithmetic::add, a, b); }
  friend sym_int operator-(sym_int a, sym_int b) {
    return detail::combine(detail::arithmetic::subtract, a, b);
  }
  friend sym_int operator*(sym_int a, sym_int b) {
    return detail::combine(detail::arithmetic::multiply, a, b);
  }
  friend sym_int operator/(sym_int a, sym_int b) { return detail::combine(detail::arithmetic::divide, a, b); }
  friend sym_int operator%(sym_int a, sym_int b) {
    return detail::combine(detail::arithmetic::remainder, a, b);
  }
  friend sym_int operator-(sym_int a) { return 0 - a; }

  /// Comparing a symbolic size answers for the call being traced, and makes the answer a guard.
  friend bool operator==(sym_int a, sym_int b) {
    return a.word_ == b.word_ || (either_symbolic(a, b) && detail::decide(detail::relation::equal, a, b));
  }
  friend bool operator<(sym_int a, sym_int b) {
    return either_symbolic(a, b) ? detail::decide(detail::relation::less, a, b) : a.word_ < b.word_;
  }
  friend bool operator>(sym_int a, sym_int b) { return b < a; }
  friend bool operator<=(sym_int a, sym_int b) { return !(b < a); }
  friend bool operator>=(sym_int a, sym_int b) { return !(a < b); }

 private:
  friend struct detail::symbol;
  static constexpr std::int64_t lowest = -(std::int64_t{1} << 62);
  static constexpr bool either_symbolic(sym_int a, sym_int b) { return a.is_symbolic() || b.is_symbolic(); }

  std::int64_t word_ = 0;
};

/// Prints the number, or the expression.
std::ostream& operator<<(std::ostream& out, sym_int value);

namespace detail {

class symbol_table;

/// One node of a size expression.
struct symbol {
  symbol_table* table;
  std::uint32_t index;
  arithmetic how;
  sym_int a, b;       // for a source, `a` is its position among the sources
  std::int64_t hint;  // its value in the call being traced
  sym_int equals;     // itself, until a guard shows that it equals something simpler

  /// Whether a `sym_int` can hold the number.
  static bool fits(std::int64_t number) { return number >= sym_int::lowest; }
  static std::int64_t word(sym_int value) { return value.word_; }
  static symbol& of(sym_int value) {
    const auto address = static_cast<std::uintptr_t>(value.word_ - std::numeric_limits<std::int64_t>::min())
                         << 3;
    return *reinterpret_cast<symbol*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
  sym_int handle() const {
    sym_int value;
    value.word_ = std::numeric_limits<std::int64_t>::min() +
                  static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(this) >> 3);
    return value;
  }
};

/// The value in the call being traced. Only choices that cannot change a result may rest on it.
inline std::int64_t hint(sym_int value) {
  return value.is_symbolic() ? symbol::of(value).hint : symbol::word(value);
}

/// The simplest expression that the guards so far prove equal to `value`.
inline sym_int simplest(sym_int value) {
  while (value.is_symbolic() && symbol::word(symbol::of(value).equals) != symbol::word(value)) {
    value = symbol::of(value).equals;
  }
  return value;
}

/// Whether two sizes are equal in every call, without adding a guard.
inline bool same(sym_int a, sym_int b) { return symbol::word(simplest(a)) == symbol::word(simplest(b)); }

inline sym_int min_of(sym_int a, sym_int b) { return combine(arithmetic::minimum, a, b); }
inline sym_int max_of(sym_int a, sym_int b) { return combine(arithmetic::maximum, a, b); }

/// Reads sizes in one call, given the value of each symbol in it.
struct size_values {
  const std::int64_t* values = nullptr;
  std::int64_t operator()(sym_int size) const {
    return size.is_symbolic() ? values[symbol::of(size).index] : symbol::word(size);
  }
};

template <>
struct formatter<sym_int> {
  static void append(std::string& out, const sym_int& value);
};

}  // namespace detail
}  // namespace dyn
