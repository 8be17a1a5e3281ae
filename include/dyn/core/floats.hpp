// Infinity, NaN and the tests for them, in forms that survive -ffast-math.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

/// Defined where the compiler may bend IEEE 754, so that dyn hides its own arithmetic from the optimiser.
#if !defined(DYN_FAST_MATH) &&                                                                  \
    (defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
     defined(__NO_SIGNED_ZEROS__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__))
#define DYN_FAST_MATH
#endif

// Clang has no macro for the parts of -ffast-math, but it refuses this pragma under them and quotes its line.
#if !defined(DYN_FAST_MATH) && defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#pragma float_control(except, on, push)  // dyn: with these floating-point flags, add -DDYN_FAST_MATH
#pragma float_control(pop)
#endif

namespace dyn::detail {

template <std::floating_point T>
using float_bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

/// The bits of an infinity. Without its sign bit, a NaN has larger ones.
template <std::floating_point T>
inline constexpr float_bits<T> infinity_bits = float_bits<T>(sizeof(T) == 4 ? 0x7f800000 : 0x7ffULL << 52);

/// Returns `bits`, and under -ffast-math hides their value from the optimiser.
template <class Bits>
constexpr Bits hidden_bits(Bits bits) {
#ifdef DYN_FAST_MATH
  if (!std::is_constant_evaluated()) __asm__("" : "+r"(bits));
#endif
  return bits;
}

template <std::floating_point T>
constexpr T quiet_nan() {
  return __builtin_bit_cast(T, hidden_bits(infinity_bits<T> | infinity_bits<T> >> 1));
}

/// Infinity, or the largest integer. Under -ffast-math, Clang takes a function that returns a constant
/// infinity for one that is never called.
template <class T>
constexpr T top_value() {
  if constexpr (std::floating_point<T>)
    return __builtin_bit_cast(T, hidden_bits(infinity_bits<T>));
  else
    return std::numeric_limits<T>::max();
}

template <class T>
constexpr T bottom_value() {
  if constexpr (std::floating_point<T>)
    return -top_value<T>();
  else
    return std::numeric_limits<T>::lowest();
}

inline std::uint64_t magnitude_bits(double x) {
  return hidden_bits(__builtin_bit_cast(std::uint64_t, x)) << 1 >> 1;
}

// Under -ffast-math, the standard library's tests take every number for finite.
inline bool is_nan(double x) { return magnitude_bits(x) > infinity_bits<double>; }
inline bool is_infinite(double x) { return magnitude_bits(x) == infinity_bits<double>; }
inline bool is_finite(double x) { return magnitude_bits(x) < infinity_bits<double>; }

}  // namespace dyn::detail
