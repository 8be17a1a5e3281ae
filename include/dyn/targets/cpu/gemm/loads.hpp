// The ways in which a product reads, adds up and writes packets: widened, in part, and transposed.
#pragma once

#include <cstdint>
#include <dyn/math/lanes.hpp>
#include <utility>

namespace dyn::detail::gemm {

using simd::packet;

/// The type that sums of products of `S` are kept in.
template <class S>
using sum_type = simd::lane_of<S>;

template <class T>
inline constexpr std::int64_t lanes = packet<T>::lanes;

template <class T>
inline constexpr std::int64_t line_elements = 64 / sizeof(T);

/// Asks for the cache line `ahead` elements on. It may lie outside the array, where a pointer may not go.
template <class T>
DYN_INLINE void prefetch(const T* from, std::int64_t ahead) {
  const std::uintptr_t at =
      reinterpret_cast<std::uintptr_t>(from) + static_cast<std::uintptr_t>(ahead) * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(at));  // NOLINT(performance-no-int-to-ptr)
}

template <class T>
DYN_INLINE packet<T> multiply_add(packet<T> a, packet<T> b, packet<T> sum) {
  if constexpr (std::floating_point<T>)
    return simd::fma(a, b, sum);
  else
    return a * b + sum;
}

/// `sum += a * b`, in the register that holds `sum`. In an unrolled loop, g++ would move sums between
/// registers.
template <class T>
DYN_INLINE void accumulate(packet<T>& sum, packet<T> a, packet<T> b) {
#if defined(EIGEN_VECTORIZE_FMA) && defined(__x86_64__) && !defined(__clang__)
  if constexpr (std::same_as<T, float>)
    __asm__("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+v"(sum.v) : "v"(a.v), "v"(b.v));
  else if constexpr (std::same_as<T, double>)
    __asm__("vfmadd231pd {%2, %1, %0|%0, %1, %2}" : "+v"(sum.v) : "v"(a.v), "v"(b.v));
  else
#endif
    sum = multiply_add(a, b, sum);
}

/// Exchanges each lane with the one that is `Distance`, a power of two, away.
template <std::size_t Distance, class T, std::size_t... L>
DYN_INLINE packet<T> swap_lanes(packet<T> x, std::index_sequence<L...> /*lanes*/) {
  return packet<T>(__builtin_shufflevector(x.v, x.v, (L ^ Distance)...));
}

/// The sum of a packet's lanes, in pairs.
template <class T, std::size_t Distance = packet<T>::lanes / 2>
DYN_INLINE T sum_lanes(packet<T> x) {
  if constexpr (Distance == 0) {
    return x[0];
  } else {
    return sum_lanes<T, Distance / 2>(x +
                                      swap_lanes<Distance>(x, std::make_index_sequence<packet<T>::lanes>{}));
  }
}

/// Keeps the optimiser from deriving addresses of its own from `value`, for which it has no registers.
template <class Word>
DYN_INLINE void hide(Word& value) {
  __asm__("" : "+r"(value));
}

/// A packet of elements, widened.
template <class S>
DYN_INLINE packet<sum_type<S>> load(const S* from) {
  return simd::load<S>(from);
}

/// `load_first` for any stride. Blending the lanes in is faster than a packet's load from scalar stores.
template <class S>
packet<sum_type<S>> gather_first(const S* from, std::int64_t count, std::int64_t stride) {
  using T = sum_type<S>;
  using number = simd::int_like<T>;
  static constexpr number numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  packet<number> ahead = packet<number>::load(numbers);
  packet<T> all = T{0};
  for (std::int64_t i = 0; i < count; ++i, ahead = ahead - number{1})
    all = simd::select<T>(ahead == number{0}, static_cast<T>(from[i * stride]), all);
  return all;
}

/// The first `count` elements, `stride` apart, and zeros in the other lanes. Nothing else is read.
template <class S>
DYN_INLINE packet<sum_type<S>> load_first(const S* from, std::int64_t count, std::int64_t stride = 1) {
#if defined(EIGEN_VECTORIZE_AVX)
  using T = sum_type<S>;
  if (std::same_as<S, T> && stride == 1) {
    const auto words = static_cast<int>(count * static_cast<std::int64_t>(sizeof(T) / 4));
#if defined(EIGEN_VECTORIZE_AVX512)
    const __m512 bits = _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << words) - 1), from);
#else
    const packet<float> wanted = simd::bits_as<float>(
        packet<float>(simd::vector<float, 8>{0, 1, 2, 3, 4, 5, 6, 7}) < static_cast<float>(words));
    const __m256 bits =
        _mm256_maskload_ps(reinterpret_cast<const float*>(from), _mm256_castps_si256(wanted.v));
#endif
    return simd::bits_as<T>(packet<float>(bits));
  }
#endif
  return gather_first(from, count, stride);
}

/// Writes the first `count` lanes, and nothing else.
template <class T>
DYN_INLINE void store_first(T* to, packet<T> x, std::int64_t count) {
#if defined(EIGEN_VECTORIZE_AVX512)
  const auto words = static_cast<int>(count * static_cast<std::int64_t>(sizeof(T) / 4));
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1U << words) - 1), simd::bits_as<float>(x).v);
#else
  // AVX has a masked store too, but it is slow on AMD's processors.
  if (count == lanes<T>) return x.store(to);
  T values[lanes<T>];
  x.store(values);
  std::int64_t done = 0;
  if constexpr (lanes<T> > 4) {
    if ((count & 4) != 0) __builtin_memcpy(to, values, 4 * sizeof(T));
    done = count & 4;
  }
  if constexpr (lanes<T> > 2) {
    if ((count & 2) != 0) __builtin_memcpy(to + done, values + done, 2 * sizeof(T));
    done += count & 2;
  }
  if ((count & 1) != 0) to[done] = values[done];
#endif
}

/// The lanes in 16 bytes. Shuffles within such a group are the cheap ones on every processor.
template <class T>
inline constexpr std::size_t group_lanes = 16 / sizeof(T);

/// Interleaves the first or the second halves of each group of `a` and `b`, `Unit` lanes at a time.
template <std::size_t Half, std::size_t Unit, class T, std::size_t... L>
DYN_INLINE packet<T> interleave(packet<T> a, packet<T> b, std::index_sequence<L...> /*lanes*/) {
  constexpr std::size_t group = group_lanes<T>;
  return packet<T>(
      __builtin_shufflevector(a.v, b.v,
                              (L / group * group + Half * group / 2 + L % group / (2 * Unit) * Unit +
                               L % Unit + L / Unit % 2 * sizeof...(L))...));
}

/// `N` lanes whose groups come from places `stride` apart.
template <std::size_t N, class T>
DYN_INLINE simd::vector<T, N> join_groups(const T* from, std::int64_t stride) {
  if constexpr (N == group_lanes<T>) {
    simd::vector<T, N> group;
    __builtin_memcpy(&group, from, sizeof group);
    return group;
  } else {
    const auto low = join_groups<N / 2>(from, stride);
    const auto high =
        join_groups<N / 2>(from + stride * static_cast<std::int64_t>(N / 2 / group_lanes<T>), stride);
#if defined(EIGEN_VECTORIZE_AVX)
    if constexpr (sizeof low == 16) {  // g++ 12 would not fold the load into the insertion
      return reinterpret_cast<simd::vector<T, N>>(_mm256_insertf128_ps(
          _mm256_castps128_ps256(reinterpret_cast<__m128>(low)), reinterpret_cast<__m128>(high), 1));
    }
#endif
    return [&]<std::size_t... L>(std::index_sequence<L...>) __attribute__((always_inline)) {
      return __builtin_shufflevector(low, high, L...);
    }(std::make_index_sequence<N>{});
  }
}

template <class S>
DYN_INLINE packet<sum_type<S>> load_groups(const S* from, std::int64_t stride) {
  using T = sum_type<S>;
  if constexpr (std::same_as<S, T>) {
    return packet<T>(join_groups<packet<T>::lanes>(from, stride));
  } else {
    using bits = std::conditional_t<sizeof(S) == 2, std::uint64_t, std::uint32_t>;
    const auto group = [&](std::size_t g) __attribute__((always_inline)) {
      bits value;
      __builtin_memcpy(&value, from + static_cast<std::int64_t>(g) * stride, sizeof value);
      return value;
    };
    return [&]<std::size_t... G>(std::index_sequence<G...>) __attribute__((always_inline)) {
      const simd::vector<bits, sizeof...(G)> joined{group(G)...};
      return load(reinterpret_cast<const S*>(&joined));
    }(std::make_index_sequence<packet<T>::lanes / group_lanes<T>>{});
  }
}

/// Reads `group_lanes` neighbours from each of `lanes` rows, and writes them as that many packets.
template <class S, class T>
DYN_INLINE void transpose_group(T* to, std::int64_t to_stride, const S* from, std::int64_t from_stride) {
  constexpr std::make_index_sequence<packet<T>::lanes> all;
  const std::int64_t next_group = from_stride * static_cast<std::int64_t>(group_lanes<T>);
  const packet<T> a = load_groups(from, next_group), b = load_groups(from + from_stride, next_group);
  const packet<T> ab_low = interleave<0, 1>(a, b, all), ab_high = interleave<1, 1>(a, b, all);
  if constexpr (group_lanes<T> == 2) {
    ab_low.store(to);
    ab_high.store(to + to_stride);
  } else {
    const packet<T> c = load_groups(from + 2 * from_stride, next_group);
    const packet<T> d = load_groups(from + 3 * from_stride, next_group);
    const packet<T> cd_low = interleave<0, 1>(c, d, all), cd_high = interleave<1, 1>(c, d, all);
    interleave<0, 2>(ab_low, cd_low, all).store(to);
    interleave<1, 2>(ab_low, cd_low, all).store(to + to_stride);
    interleave<0, 2>(ab_high, cd_high, all).store(to + 2 * to_stride);
    interleave<1, 2>(ab_high, cd_high, all).store(to + 3 * to_stride);
  }
}

}  // namespace dyn::detail::gemm
