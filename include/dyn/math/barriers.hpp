// Keeps the optimiser from rewriting the arithmetic of packets.
//
// Rounding by adding a large number, reducing an angle and summing in pairs all need each operation done as
// it is written. So under -ffast-math every constant and result passes through an empty `asm`, and no two
// operations are ever seen together.
#pragma once

#include <dyn/core/floats.hpp>

// The constraint for a vector that an `asm` may change.
#if defined(__SSE2__)
#define DYN_VECTOR "+v"
#elif defined(__aarch64__)
#define DYN_VECTOR "+w"
#else
#define DYN_VECTOR "+m"
#endif

namespace dyn::detail::simd {

/// The same packet, of which the optimiser then knows nothing.
template <class Packet>
[[gnu::always_inline]] inline Packet opaque(Packet x) {
  __asm__("" : DYN_VECTOR(x.v));
  return x;
}

}  // namespace dyn::detail::simd

// Only -ffast-math needs these barriers, and other builds need not pay for compiling them.
#ifdef DYN_FAST_MATH
#define DYN_AS_WRITTEN(...) opaque(__VA_ARGS__)
#else
#define DYN_AS_WRITTEN(...) __VA_ARGS__
#endif

// Returns the named x86 instruction on `a` and `b` if `T` is floating. Under -ffast-math, an intrinsic for a
// quotient or a root becomes an estimate, and one for a maximum may have its operands exchanged.
#if defined(DYN_FAST_MATH) && defined(__SSE2__)
#ifdef __AVX__
#define DYN_TWO_SOURCES(name, a, b) \
  __asm__("v" name " {%2, %1, %0|%0, %1, %2}" : "=v"((a).v) : "v"((a).v), "v"((b).v))
#define DYN_ONE_SOURCE(name, a, b) __asm__("v" name " {%1, %0|%0, %1}" : "=v"((a).v) : "v"((b).v))
#else
#define DYN_TWO_SOURCES(name, a, b) __asm__(name " {%1, %0|%0, %1}" : "+v"((a).v) : "v"((b).v))
#define DYN_ONE_SOURCE DYN_TWO_SOURCES
#endif
#define DYN_INSTRUCTION(form, name, a, b)                        \
  if constexpr (std::same_as<T, float>) form(#name "ps", a, b);  \
  if constexpr (std::same_as<T, double>) form(#name "pd", a, b); \
  if constexpr (std::floating_point<T>) return a
#else
#define DYN_INSTRUCTION(form, name, a, b) static_cast<void>(0)
#endif
