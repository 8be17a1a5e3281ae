// One SIMD register as a value type: the only file that touches Eigen's packets.
//
// Floating-point arithmetic goes through Eigen's packets. Integer lanes and masks use the compiler's vector
// extensions, because Eigen 3.4 has no 64-bit integer packet on x86.
#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <dyn/core/eigen.hpp>
#include <dyn/math/barriers.hpp>
#include <limits>
#include <type_traits>

#define DYN_INLINE [[gnu::always_inline]] inline
/// One branch of `if_any` and its kin: an expression that is evaluated only if the branch is taken.
#define DYN_BRANCH(...) [&]() __attribute__((always_inline)) { return __VA_ARGS__; }

namespace dyn::detail::simd {

#if defined(EIGEN_VECTORIZE_SSE2) || (defined(EIGEN_VECTORIZE_NEON) && defined(__aarch64__))
inline constexpr bool eigen_is_vectorised = true;
inline constexpr std::size_t packet_bytes = sizeof(Eigen::internal::packet_traits<float>::type);
#else
inline constexpr bool eigen_is_vectorised = false;
inline constexpr std::size_t packet_bytes = 16;
#endif

/// Whether `fma` rounds once. Where it does not, it is a product and then a sum.
#if defined(EIGEN_VECTORIZE_FMA) || (defined(EIGEN_VECTORIZE_NEON) && defined(__aarch64__))
inline constexpr bool has_fma = true;
#else
inline constexpr bool has_fma = false;
#endif

/// `N` values of `T` in the compiler's own vector type.
template <class T, std::size_t N>
struct vector_of {
  typedef T type __attribute__((vector_size(N * sizeof(T))));  // NOLINT(modernize-use-using): g++ needs it
};
template <class T, std::size_t N>
using vector = typename vector_of<T, N>::type;

/// The signed integer as wide as `T`.
template <class T>
using int_like = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

/// A register of `float`, `double` or 32- or 64-bit integers. A scalar converts to one by filling each lane.
template <class T>
struct packet {
  using value_type = T;
  template <class U>
  using with_lanes = packet<U>;
  static constexpr bool has_fma = simd::has_fma;
  static constexpr std::size_t lanes = packet_bytes / sizeof(T);
  using raw = vector<T, lanes>;
  raw v;

  packet() = default;
  DYN_INLINE explicit packet(raw lanes_in) : v(lanes_in) {}
#ifdef DYN_FAST_MATH
  // Arithmetic on a constant infinity would be undefined, so it is spread as an integer.
  DYN_INLINE packet(T x)  // NOLINT(google-explicit-constructor)
      : v(reinterpret_cast<raw>(__builtin_bit_cast(int_like<T>, x) - vector<int_like<T>, lanes>{})) {
    *this = opaque(*this);
  }
#else
  // x - 0 is x for every x, -0.0 too, which 0 + x is not.
  DYN_INLINE packet(T x) : v(x - raw{}) {}  // NOLINT(google-explicit-constructor)
#endif

  DYN_INLINE static packet load(const void* from) {
    packet p;
    __builtin_memcpy(&p.v, from, packet_bytes);
    return p;
  }
  DYN_INLINE void store(void* to) const { __builtin_memcpy(to, &v, packet_bytes); }
  DYN_INLINE T operator[](std::size_t lane) const { return v[lane]; }
};

/// The result of comparing packets of `T`: each lane is all ones or zero.
template <class T>
using mask = packet<int_like<T>>;

/// A `packet<T>` parameter that a scalar may convert to.
template <class T>
using operand = std::type_identity_t<packet<T>>;

// A function on a type `P` takes both these packets and the symbolic ones of symbolic.hpp.

template <class P>
using lane_in = typename P::value_type;

/// The kind of packet that `P` is, with lanes of `T`.
template <class P, class T>
using packet_of = typename P::template with_lanes<T>;

template <class P>
using mask_of = packet_of<P, int_like<lane_in<P>>>;

/// A `P` parameter that a scalar may convert to.
template <class P>
using like = std::type_identity_t<P>;

/// The same bits as lanes of another type.
template <class To, class From>
DYN_INLINE packet<To> bits_as(packet<From> x) {
  return packet<To>(reinterpret_cast<typename packet<To>::raw>(x.v));
}

/// -0.0 in each lane. Under -ffast-math, that literal may be taken for 0.0.
template <class P, std::floating_point T = lane_in<P>>
DYN_INLINE P minus_zero() {
  return bits_as<T>(mask_of<P>(std::numeric_limits<int_like<T>>::lowest()));
}

/// Converts each lane, as `static_cast` does. A floating lane must fit the integer it becomes.
template <class To, class From>
  requires(sizeof(To) == sizeof(From))
DYN_INLINE packet<To> convert(packet<From> x) {
  return packet<To>(__builtin_convertvector(x.v, typename packet<To>::raw));
}

/// Applies an Eigen packet function, or the same function to each lane where Eigen has no packets.
template <class T, class F, class... Rest>
DYN_INLINE packet<T> through_eigen(F f, packet<T> x, Rest... rest) {
  if constexpr (eigen_is_vectorised) {
    using native = typename Eigen::internal::packet_traits<T>::type;
    return packet<T>(reinterpret_cast<typename packet<T>::raw>(
        f(reinterpret_cast<native>(x.v), reinterpret_cast<native>(rest.v)...)));
  } else {
    for (std::size_t i = 0; i < packet<T>::lanes; ++i) x.v[i] = f(x[i], rest[i]...);
    return x;
  }
}

// On x86, returns the named intrinsic if `T` is floating. g++ 12 warns about the unmasked AVX-512 ones.
#if defined(EIGEN_VECTORIZE_AVX512)
#define DYN_X86(name, ...)                                                                               \
  if constexpr (std::same_as<T, float>) return packet<T>(_mm512_maskz_##name##_ps(0xffff, __VA_ARGS__)); \
  if constexpr (std::same_as<T, double>) return packet<T>(_mm512_maskz_##name##_pd(0xff, __VA_ARGS__))
#elif defined(EIGEN_VECTORIZE_AVX)
#define DYN_X86(name, ...)                                                                 \
  if constexpr (std::same_as<T, float>) return packet<T>(_mm256_##name##_ps(__VA_ARGS__)); \
  if constexpr (std::same_as<T, double>) return packet<T>(_mm256_##name##_pd(__VA_ARGS__))
#elif defined(EIGEN_VECTORIZE_SSE2)
#define DYN_X86(name, ...)                                                              \
  if constexpr (std::same_as<T, float>) return packet<T>(_mm_##name##_ps(__VA_ARGS__)); \
  if constexpr (std::same_as<T, double>) return packet<T>(_mm_##name##_pd(__VA_ARGS__))
#else
#define DYN_X86(name, ...) static_cast<void>(0)
#endif

#define DYN_EIGEN(function) \
  [](auto... p) __attribute__((always_inline)) { return Eigen::internal::function(p...); }

/// Hides a product from the optimiser, which would otherwise fuse it with a later sum. A result must not
/// depend on which ops happen to be inlined next to it.
template <class T>
DYN_INLINE packet<T> rounded(packet<T> x) {
#if defined(__FMA__) || defined(__FMA4__) || !defined(__x86_64__) || defined(DYN_FAST_MATH)
  __asm__("" : DYN_VECTOR(x.v));
#endif
  return x;
}

// Integer arithmetic wraps, as in PyTorch, so it is done on unsigned lanes.
#define DYN_WRAPPING(a, symbol, b)            \
  bits_as<T>(packet<std::make_unsigned_t<T>>( \
      bits_as<std::make_unsigned_t<T>>(a).v symbol bits_as<std::make_unsigned_t<T>>(b).v))

template <class T>
DYN_INLINE packet<T> add(packet<T> a, packet<T> b) {
  if constexpr (std::floating_point<T>)
    return DYN_AS_WRITTEN(through_eigen(DYN_EIGEN(padd), a, b));
  else
    return DYN_WRAPPING(a, +, b);
}
template <class T>
DYN_INLINE packet<T> subtract(packet<T> a, packet<T> b) {
  if constexpr (std::floating_point<T>)
    return DYN_AS_WRITTEN(through_eigen(DYN_EIGEN(psub), a, b));
  else
    return DYN_WRAPPING(a, -, b);
}
template <class T>
DYN_INLINE packet<T> multiply(packet<T> a, packet<T> b) {
  if constexpr (std::floating_point<T>)
    return rounded(through_eigen(DYN_EIGEN(pmul), a, b));
  else
    return DYN_WRAPPING(a, *, b);
}
template <std::floating_point T>
DYN_INLINE packet<T> divide(packet<T> a, packet<T> b) {
#ifdef DYN_FAST_MATH
  DYN_INSTRUCTION(DYN_TWO_SOURCES, div, a, b);
  __asm__("" : DYN_VECTOR(a.v), DYN_VECTOR(b.v));  // or quotients would share one reciprocal
#endif
  return DYN_AS_WRITTEN(through_eigen(DYN_EIGEN(pdiv), a, b));
}

// Each operator takes two packets, or a packet and a scalar on either side. With fewer overloads C++20
// would pick a reversed `==`, which must return bool.
#define DYN_OPERATOR(symbol, result, body)                                       \
  template <class T>                                                             \
  DYN_INLINE result<T> operator symbol(packet<T> a, packet<T> b) {               \
    return body;                                                                 \
  }                                                                              \
  template <class T>                                                             \
  DYN_INLINE result<T> operator symbol(packet<T> a, std::type_identity_t<T> b) { \
    return a symbol packet<T>(b);                                                \
  }                                                                              \
  template <class T>                                                             \
  DYN_INLINE result<T> operator symbol(std::type_identity_t<T> a, packet<T> b) { \
    return packet<T>(a) symbol b;                                                \
  }
#define DYN_COMPARISON(symbol) \
  DYN_OPERATOR(                \
      symbol, mask,            \
      DYN_AS_WRITTEN(mask<T>(reinterpret_cast<typename mask<T>::raw>(DYN_AS_WRITTEN(a).v symbol b.v))))
#define DYN_BITWISE(symbol)    \
  DYN_OPERATOR(symbol, packet, \
               bits_as<T>(mask<T>(bits_as<int_like<T>>(a).v symbol bits_as<int_like<T>>(b).v)))

DYN_OPERATOR(+, packet, add(a, b))
DYN_OPERATOR(-, packet, subtract(a, b))
DYN_OPERATOR(*, packet, multiply(a, b))
DYN_OPERATOR(/, packet, divide(a, b))
DYN_COMPARISON(==)
DYN_COMPARISON(!=)
DYN_COMPARISON(<)
DYN_COMPARISON(<=)
DYN_COMPARISON(>)
DYN_COMPARISON(>=)
DYN_BITWISE(&)
DYN_BITWISE(|)
DYN_BITWISE(^)

template <class T>
DYN_INLINE packet<T> operator-(packet<T> x) {
  if constexpr (std::floating_point<T>)
    return packet<T>(-x.v);
  else
    return T{0} - x;
}
template <std::integral T>
DYN_INLINE packet<T> operator~(packet<T> x) {
  return packet<T>(~x.v);
}
template <std::integral T>
DYN_INLINE packet<T> operator<<(packet<T> x, int bits) {
  using bits_type = std::make_unsigned_t<T>;
  return bits_as<T>(packet<bits_type>(bits_as<bits_type>(x).v << bits));
}
/// Arithmetic for signed lanes, logical for unsigned ones.
template <std::integral T>
DYN_INLINE packet<T> operator>>(packet<T> x, int bits) {
  return packet<T>(x.v >> bits);
}

/// Each lane by its own count, which must be less than the lane's width.
template <std::signed_integral T>
DYN_INLINE packet<T> operator<<(packet<T> x, packet<T> bits) {
  return DYN_WRAPPING(x, <<, bits);
}
template <std::signed_integral T>
DYN_INLINE packet<T> operator>>(packet<T> x, packet<T> bits) {
  return packet<T>(x.v >> bits.v);
}

/// `a * b + c`, rounded once if `has_fma`.
template <std::floating_point T>
DYN_INLINE packet<T> fma(packet<T> a, operand<T> b, operand<T> c) {
  if constexpr (has_fma)
    return DYN_AS_WRITTEN(through_eigen(DYN_EIGEN(pmadd), a, b, c));
  else
    return a * b + c;
}

/// `yes` in the lanes where `m` is set, `no` in the others.
template <class T>
DYN_INLINE packet<T> select(mask<T> m, packet<T> yes, operand<T> no) {
#if defined(__SSE2__) && !defined(__SSE4_2__)
  // There is no blend and no 64-bit comparison, so the portable form would go lane by lane.
  return no ^ ((yes ^ no) & bits_as<T>(m));
#else
  return packet<T>(m.v < 0 ? yes.v : no.v);
#endif
}

/// Whether any lane of a mask is set.
template <std::signed_integral I>
DYN_INLINE bool any(packet<I> m) {
#if defined(EIGEN_VECTORIZE_AVX512)
  return _mm512_test_epi32_mask(reinterpret_cast<__m512i>(m.v), reinterpret_cast<__m512i>(m.v)) != 0;
#elif defined(EIGEN_VECTORIZE_AVX)
  return _mm256_movemask_ps(reinterpret_cast<__m256>(m.v)) != 0;
#elif defined(EIGEN_VECTORIZE_SSE2)
  return _mm_movemask_ps(reinterpret_cast<__m128>(m.v)) != 0;
#else
  const packet<std::int64_t> halves = bits_as<std::int64_t>(m);
  return (halves[0] | halves[1]) != 0;
#endif
}

/// Whether every lane of a mask is set.
template <std::signed_integral I>
DYN_INLINE bool all(packet<I> m) {
#if defined(EIGEN_VECTORIZE_AVX) && !defined(EIGEN_VECTORIZE_AVX512)
  return _mm256_movemask_ps(reinterpret_cast<__m256>(m.v)) == 0xff;
#else
  return !any(~m);
#endif
}

template <class P, class T = lane_in<P>>
DYN_INLINE P abs(P x) {
  if constexpr (std::floating_point<T>)
    return x ^ (x & minus_zero<P>());
  else
    return select(x < T{0}, -x, x);
}

/// The larger of each pair, or `b` where either is NaN: one instruction on x86.
template <class T>
DYN_INLINE packet<T> max_or_second(packet<T> a, operand<T> b) {
  DYN_INSTRUCTION(DYN_TWO_SOURCES, max, a, b);
  DYN_X86(max, a.v, b.v);  // g++ 12 makes a comparison and a blend of the portable form.
  return packet<T>(a.v > b.v ? a.v : b.v);
}
/// The smaller of each pair, or `b` where either is NaN.
template <class T>
DYN_INLINE packet<T> min_or_second(packet<T> a, operand<T> b) {
  DYN_INSTRUCTION(DYN_TWO_SOURCES, min, a, b);
  DYN_X86(min, a.v, b.v);
  return packet<T>(a.v < b.v ? a.v : b.v);
}

/// The correctly rounded square root. Eigen's own is an estimate that is wrong at infinity and on subnormals.
template <std::floating_point T>
DYN_INLINE packet<T> sqrt(packet<T> x) {
#if defined(EIGEN_VECTORIZE_SSE2)
  DYN_INSTRUCTION(DYN_ONE_SOURCE, sqrt, x, x);
  DYN_X86(sqrt, x.v);
#elif defined(EIGEN_VECTORIZE_NEON) && defined(__aarch64__)
  if constexpr (std::same_as<T, float>)
    return packet<T>(vsqrtq_f32(x.v));
  else
    return packet<T>(vsqrtq_f64(x.v));
#else
  return through_eigen([](T lane) { return std::sqrt(lane); }, x);
#endif
}

/// Rounds down. Eigen's SSE2 fallback loses the sign of -0.0, so the sign is put back.
template <std::floating_point T>
DYN_INLINE packet<T> floor(packet<T> x) {
#if defined(EIGEN_VECTORIZE_AVX512)
  DYN_X86(roundscale, x.v, _MM_FROUND_FLOOR);
#else
  return through_eigen(DYN_EIGEN(pfloor), x) | (x & minus_zero<packet<T>>());
#endif
}

#undef DYN_BITWISE
#undef DYN_COMPARISON
#undef DYN_OPERATOR
#undef DYN_WRAPPING
#undef DYN_EIGEN
#undef DYN_X86

}  // namespace dyn::detail::simd
