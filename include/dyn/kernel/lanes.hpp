// How each element type sits in a packet: loads, stores, rounding and casts.
//
// A kernel's lanes are all 4 or all 8 bytes wide. bool is a mask, uint8 is held as int32, and half and
// bfloat16 are held as float and rounded after each op.
#pragma once

#include <dyn/core/dtype.hpp>
#include <dyn/kernel/packet.hpp>
#include <limits>

namespace dyn::detail::simd {

/// The lane width that `T` needs; 0 for bool, which takes either.
template <class T>
inline constexpr std::size_t width_of = std::same_as<T, bool> ? 0
                                        : sizeof(T) == 8      ? 8
                                                              : 4;

template <class T, std::size_t Width = width_of<T>>
using lane_of = std::conditional_t<one_of<T, bool, std::uint8_t>,
                                   std::conditional_t<Width == 8, std::int64_t, std::int32_t>,
                                   std::conditional_t<narrow_float<T>, float, T>>;

/// Converts lanes of another width, keeping their number. Doubling or halving at a time is what g++
/// vectorises.
template <class To, class From, std::size_t N>
DYN_INLINE void resize_lanes(const vector<From, N>& from, vector<To, N>& to) {
  if constexpr (sizeof(To) > 2 * sizeof(From) || sizeof(From) > 2 * sizeof(To)) {
    constexpr std::size_t bytes = sizeof(To) > sizeof(From) ? 2 * sizeof(From) : sizeof(From) / 2;
    using step = std::conditional_t<bytes == 2, std::uint16_t, std::uint32_t>;
    resize_lanes<To, step, N>(__builtin_convertvector(from, vector<step, N>), to);
  } else {
    to = __builtin_convertvector(from, vector<To, N>);
  }
}

/// Reads one `Stored` for each lane.
template <class Lane, class Stored>
DYN_INLINE packet<Lane> load_widened(const void* from) {
  vector<Stored, packet<Lane>::lanes> stored;
  __builtin_memcpy(&stored, from, sizeof stored);
  packet<Lane> result;
  resize_lanes<Lane, Stored, packet<Lane>::lanes>(stored, result.v);
  return result;
}

template <class Stored, class Lane>
DYN_INLINE void store_narrowed(void* to, packet<Lane> x) {
  vector<Stored, packet<Lane>::lanes> stored;
  resize_lanes<Stored, Lane, packet<Lane>::lanes>(x.v, stored);
  __builtin_memcpy(to, &stored, sizeof stored);
}

/// The 16 bits of the nearest `T`, ties to even.
template <narrow_float T>
DYN_INLINE packet<std::int32_t> encode(packet<float> x) {
  const packet<std::int32_t> bits = bits_as<std::int32_t>(x);
  if constexpr (std::same_as<T, bfloat16>) {
    return select(x == x, ((bits + 0x7fff + ((bits >> 16) & 1)) >> 16) & 0xffff, 0x7fc0);
  } else {
    const packet<std::int32_t> size = bits & 0x7fffffff;
    const packet<std::int32_t> normal = (size - (112 << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
    // Next to 0.5, floats lie 2^-24 apart, as subnormal halves do: the addition does the rounding.
    const packet<std::int32_t> tiny = bits_as<std::int32_t>(bits_as<float>(size) + 0.5F) - (126 << 23);
    const packet<std::int32_t> finite = select(size < (113 << 23), tiny, min_or_second(normal, 0x7c00));
    return select(x == x, finite, 0x7e00) | ((bits >> 16) & 0x8000);
  }
}

template <narrow_float T>
DYN_INLINE packet<float> decode(packet<std::int32_t> bits) {
  if constexpr (std::same_as<T, bfloat16>) {
    return bits_as<float>(bits << 16);
  } else {
    const packet<std::int32_t> size = bits & 0x7fff;
    const packet<std::int32_t> rebias = select(size < 0x7c00, packet<std::int32_t>(112 << 23), 224 << 23);
    const packet<float> value =
        select(size < 0x400, convert<float>(size) * 0x1p-24F, bits_as<float>((size << 13) + rebias));
    return value | bits_as<float>((bits & 0x8000) << 16);
  }
}

template <class T, std::size_t Width = width_of<T>>
DYN_INLINE packet<lane_of<T, Width>> load(const void* from) {
  using lane = lane_of<T, Width>;
  if constexpr (std::same_as<T, bool>)
    return load_widened<lane, std::uint8_t>(from) != 0;
  else if constexpr (std::same_as<T, std::uint8_t>)
    return load_widened<lane, std::uint8_t>(from);
  else if constexpr (narrow_float<T>)
    return decode<T>(load_widened<std::int32_t, std::uint16_t>(from));
  else
    return packet<T>::load(from);
}

template <class T, class Lane>
DYN_INLINE void store(void* to, packet<Lane> x) {
  if constexpr (std::same_as<T, bool>)
    store_narrowed<std::uint8_t>(to, x & 1);
  else if constexpr (std::same_as<T, std::uint8_t>)
    store_narrowed<std::uint8_t>(to, x);
  else if constexpr (narrow_float<T>)
    store_narrowed<std::uint16_t>(to, encode<T>(x));
  else
    x.store(to);
}

template <class T>
DYN_INLINE mask<T> is_nan(packet<T> x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

/// What storing the lanes as `T` and loading them again would give.
template <class T, class Lane>
DYN_INLINE packet<Lane> round_to(packet<Lane> x) {
  if constexpr (std::same_as<T, std::uint8_t>)
    return x & 0xff;
  else if constexpr (narrow_float<T>)
    return decode<T>(encode<T>(x));
  else
    return x;
}

/// Replaces the lanes that no `Int` can hold, NaN too, with the lowest `Int`: what x86 and PyTorch give.
template <class Int, std::floating_point T>
DYN_INLINE packet<T> within_range(packet<T> x) {
  constexpr auto lowest = static_cast<T>(std::numeric_limits<Int>::lowest());
  return select((x > lowest) & (x < -lowest), x, lowest);
}

/// A cast between types of one lane width, before `round_to`.
template <class To, class From, class Lane>
DYN_INLINE packet<lane_of<To, sizeof(Lane)>> cast(packet<Lane> x) {
  using target = lane_of<To, sizeof(Lane)>;
  if constexpr (std::same_as<To, From>)
    return x;
  else if constexpr (std::same_as<To, bool>)
    return x != Lane{0};
  else if constexpr (std::same_as<From, bool>)
    return bits_as<target>(x) & target{1};
  else if constexpr (std::floating_point<Lane> && std::integral<target>)
    return convert<target>(within_range<target>(x));
  else
    return convert<target>(x);
}

}  // namespace dyn::detail::simd
