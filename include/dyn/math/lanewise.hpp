// The primitives that no vector instruction does: branching on a mask, and looping over the lanes.
#pragma once

#include <cmath>
#include <dyn/core/span.hpp>
#include <dyn/math/packet.hpp>

namespace dyn::detail::simd {

/// `rare()` if any lane of the mask is set, and otherwise `usual()`. In the lanes that are clear the two must
/// give the same bits, so that no element depends on its neighbours.
template <class I, class Rare, class Usual>
DYN_INLINE auto if_any(packet<I> m, Rare rare, Usual usual) {
  if (any(m)) [[unlikely]]
    return rare();
  return usual();
}

/// `usual()` if every lane of the mask is set, and otherwise `rare()`. In the lanes that are set the two must
/// give the same bits.
template <class I, class Usual, class Rare>
DYN_INLINE auto if_all(packet<I> m, Usual usual, Rare rare) {
  if (!all(m)) [[unlikely]]
    return rare();
  return usual();
}

/// `yes()` or `no()`, by a mask that is the same in every lane.
template <class I, class Yes, class No>
DYN_INLINE auto if_uniform(packet<I> m, Yes yes, No no) {
  return m[0] != 0 ? yes() : no();
}

/// False if the mask is clear in every lane, which lets a loop end early.
template <class I>
DYN_INLINE bool may_hold(packet<I> m) {
  return any(m);
}

/// `function(a, b)`, for work that vector instructions cannot do. Generated code calls it as a function.
template <class T, class Function>
DYN_INLINE packet<T> out_of_line(packet<T> a, packet<T> b, Function function) {
  return function(a, b);
}

/// The quotients, rounded towards zero. No divisor may be 0 or -1.
template <std::integral T>
DYN_INLINE packet<T> divide_lanes(packet<T> a, packet<T> b) {
  return packet<T>(a.v / b.v);
}

template <std::floating_point T>
[[gnu::noinline, gnu::cold]] packet<T> fmod_lanes(packet<T> a, packet<T> b) {
  for (std::size_t i = 0; i < packet<T>::lanes; ++i) a.v[i] = std::fmod(a[i], b[i]);
  return a;
}

/// For each lane, that entry of the table.
template <std::integral T>
[[gnu::noinline]] packet<T> look_up(span<const std::uint32_t> table, packet<T> entry) {
  for (std::size_t i = 0; i < packet<T>::lanes; ++i)
    entry.v[i] = static_cast<T>(table[static_cast<std::size_t>(entry[i])]);
  return entry;
}

}  // namespace dyn::detail::simd
