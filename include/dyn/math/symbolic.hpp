// A packet that computes nothing, and appends each operation to a scalar function instead.
//
// It has the primitives of packet.hpp, so running any math function or op on it gives that function's
// program.
#pragma once

#include <dyn/core/linking.hpp>
#include <dyn/ir/scalar_fn.hpp>
#include <dyn/math/packet.hpp>
#include <limits>

namespace dyn::detail::simd {

/// The function that this thread's symbolic packets append to.
DYN_SHARED inline constinit thread_local scalar_fn* traced_function = nullptr;

// These are out of line, so that tracing an op compiles to a short list of calls.
[[gnu::cold, gnu::noinline]] inline id emit(opcode code, lane_type type, id a, id b = none, id c = none) {
  return traced_function->ops.push_back({code, type, {a, b, c}});
}
[[gnu::cold, gnu::noinline]] inline id emit_constant(lane_type type, std::uint64_t bits) {
  return traced_function->ops.push_back({.code = opcode::constant, .type = type, .bits = bits});
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is an operator
#define DYN_SYMBOLIC(symbol, result, code, first, second)            \
  DYN_INLINE friend result operator symbol(symbolic a, symbolic b) { \
    return result::of(opcode::code, first.value, second.value);      \
  }
// NOLINTEND(bugprone-macro-parentheses)

/// Stands for one element of `T`. A scalar converts to a constant.
template <class T>
struct symbolic {
  using value_type = T;
  template <class U>
  using with_lanes = symbolic<U>;
  using condition = symbolic<int_like<T>>;
  /// Whatever runs the program has a fused multiply-add.
  static constexpr bool has_fma = true;

  id value = none;

  symbolic() = default;
  DYN_INLINE symbolic(T x)  // NOLINT(google-explicit-constructor)
      : value(emit_constant(lane_type_of<T>, __builtin_bit_cast(std::make_unsigned_t<int_like<T>>, x))) {}

  /// The result of an earlier instruction.
  DYN_INLINE static symbolic named(id instruction) {
    symbolic x;
    x.value = instruction;
    return x;
  }
  DYN_INLINE static symbolic of(opcode code, id a, id b = none, id c = none) {
    return named(emit(code, lane_type_of<T>, a, b, c));
  }

  DYN_SYMBOLIC(+, symbolic, add, a, b)
  DYN_SYMBOLIC(-, symbolic, subtract, a, b)
  DYN_SYMBOLIC(*, symbolic, multiply, a, b)
  DYN_SYMBOLIC(/, symbolic, divide, a, b)
  DYN_SYMBOLIC(&, symbolic, bit_and, a, b)
  DYN_SYMBOLIC(|, symbolic, bit_or, a, b)
  DYN_SYMBOLIC(^, symbolic, bit_xor, a, b)
  DYN_SYMBOLIC(<<, symbolic, shift_left, a, b)
  DYN_SYMBOLIC(>>, symbolic, shift_right, a, b)
  DYN_SYMBOLIC(==, condition, equal, a, b)
  DYN_SYMBOLIC(!=, condition, not_equal, a, b)
  DYN_SYMBOLIC(<, condition, less, a, b)
  DYN_SYMBOLIC(<=, condition, less_equal, a, b)
  DYN_SYMBOLIC(>, condition, less, b, a)
  DYN_SYMBOLIC(>=, condition, less_equal, b, a)
  DYN_INLINE friend symbolic operator-(symbolic x) { return of(opcode::negate, x.value); }
  DYN_INLINE friend symbolic operator~(symbolic x) { return x ^ static_cast<T>(-1); }
};

#undef DYN_SYMBOLIC

template <class To, class From>
DYN_INLINE symbolic<To> bits_as(symbolic<From> x) {
  return symbolic<To>::of(opcode::bit_cast, x.value);
}

/// Unlike a register, it also converts between lanes of two widths.
template <class To, class From>
DYN_INLINE symbolic<To> convert(symbolic<From> x) {
  if constexpr (std::same_as<To, From>)
    return x;
  else
    return symbolic<To>::of(opcode::convert, x.value);
}

template <class T>
DYN_INLINE symbolic<T> fma(symbolic<T> a, like<symbolic<T>> b, like<symbolic<T>> c) {
  return symbolic<T>::of(opcode::fma, a.value, b.value, c.value);
}

template <class T>
DYN_INLINE symbolic<T> select(symbolic<int_like<T>> m, symbolic<T> yes, like<symbolic<T>> no) {
  return symbolic<T>::of(opcode::select, m.value, yes.value, no.value);
}

template <class T>
DYN_INLINE symbolic<T> max_or_second(symbolic<T> a, like<symbolic<T>> b) {
  return symbolic<T>::of(opcode::max_or_second, a.value, b.value);
}

template <class T>
DYN_INLINE symbolic<T> min_or_second(symbolic<T> a, like<symbolic<T>> b) {
  return symbolic<T>::of(opcode::min_or_second, a.value, b.value);
}

template <std::floating_point T>
DYN_INLINE symbolic<T> sqrt(symbolic<T> x) {
  return symbolic<T>::of(opcode::sqrt, x.value);
}

template <std::floating_point T>
DYN_INLINE symbolic<T> floor(symbolic<T> x) {
  return symbolic<T>::of(opcode::floor, x.value);
}

/// A `lane_function` made of a function of two packets.
template <class T, class Function>
[[gnu::cold]] void on_lanes(std::byte* a, const std::byte* b, std::size_t count) {
  packet<T> first = T{1}, second = T{1};
  __builtin_memcpy(&first, a, count * sizeof(T));
  __builtin_memcpy(&second, b, count * sizeof(T));
  first = Function{}(first, second);
  __builtin_memcpy(a, &first, count * sizeof(T));
}

/// A call of `Function` on real packets if the program may have one, and otherwise its instructions.
template <class T, class Function>
[[gnu::cold]] symbolic<T> out_of_line(symbolic<T> a, symbolic<T> b, Function function) {
  if (!traced_function->is_for_cpu) return function(a, b);
  const auto result = symbolic<T>::of(opcode::call, a.value, b.value);
  traced_function->ops.back().bits = reinterpret_cast<std::uintptr_t>(lane_function{&on_lanes<T, Function>});
  return result;
}

template <std::integral T>
DYN_INLINE symbolic<T> divide_lanes(symbolic<T> a, symbolic<T> b) {
  return a / b;
}

template <std::floating_point T>
DYN_INLINE symbolic<T> fmod_lanes(symbolic<T> a, symbolic<T> b) {
  return symbolic<T>::of(opcode::fmod, a.value, b.value);
}

template <std::integral T>
symbolic<T> look_up(span<const std::uint32_t> table, symbolic<T> entry) {
  list<span<const std::uint32_t>>& tables = traced_function->tables;
  id index = 0;
  while (index < tables.size() && tables[index].data() != table.data()) ++index;
  if (index == tables.size()) tables.push_back(table);
  const auto found = symbolic<T>::of(opcode::lookup, entry.value);
  traced_function->ops.back().index = index;
  return found;
}

/// Nothing is known of a condition, so a loop that ends when it stops holding runs all its turns.
template <class I>
constexpr bool may_hold(symbolic<I> /*m*/) {
  return true;
}

template <class I, class Rare, class Usual>
DYN_INLINE auto if_any(symbolic<I> m, Rare rare, Usual usual) {
  using result = decltype(usual());
  const id opened = result::of(opcode::begin_if, m.value).value;
  const id turned = result::of(opcode::begin_else, opened, rare().value).value;
  return result::of(opcode::end_if, turned, usual().value);
}

/// As `convert`, for an integer part that fits. AVX2 converts only to 32 bits, which is enough for most.
template <std::same_as<std::int64_t> To, std::floating_point From>
[[gnu::cold, gnu::noinline]] symbolic<To> convert(symbolic<From> x) {
  const auto in_full = [&] { return symbolic<To>::of(opcode::convert, x.value); };
  if (!traced_function->is_for_cpu) return in_full();
  const auto size = bits_as<From>(bits_as<int_like<From>>(x) & std::numeric_limits<int_like<From>>::max());
  return if_any(size >= From{0x1p31}, in_full, [&] { return convert<To>(convert<std::int32_t>(x)); });
}

template <class I, class Usual, class Rare>
DYN_INLINE auto if_all(symbolic<I> m, Usual usual, Rare rare) {
  return if_any(~m, rare, usual);
}

/// Traces `if (!all(m)) rare();`. `rare` may change `m`, and the values that `for_each_value(visit)` visits.
template <class I, class ForEach, class Rare>
void redo_unless_all(symbolic<I>& m, ForEach for_each_value, Rare rare) {
  list<id> usual;
  for_each_value([&](auto& value) { usual.push_back(value.value); });
  const id before = m.value, opened = symbolic<I>::of(opcode::begin_if, (~m).value).value;
  rare();
  m = symbolic<I>::of(opcode::end_if, symbolic<I>::of(opcode::begin_else, opened, m.value).value, before);
  const id* next = usual.data();
  for_each_value(
      [&]<class P>(P& value) { value = P::of(opcode::next_result, m.value, value.value, *next++); });
}
template <class I, class Yes, class No>
DYN_INLINE auto if_uniform(symbolic<I> m, Yes yes, No no) {
  return if_any(m, yes, no);
}

}  // namespace dyn::detail::simd
