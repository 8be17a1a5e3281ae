// The pointwise kernels that draw from Philox: uniform, normal, integer and Bernoulli numbers.
#pragma once

#include <dyn/kernel/lanes.hpp>
#include <dyn/kernel/loop_kernel.hpp>
#include <dyn/kernel/math/log.hpp>
#include <dyn/kernel/math/trig.hpp>
#include <dyn/kernel/philox.hpp>
#include <limits>
#include <numbers>

namespace dyn::detail::simd {

/// The positions of a kernel's elements, from number `i` on.
DYN_INLINE philox_word positions_at(const kernel_operand& positions, std::size_t i) {
  return philox_word::load(positions.at(i));
}

/// A kernel's operand that is a single element.
template <class T>
DYN_INLINE T only_value(const kernel_operand& scalar) {
  T value;
  __builtin_memcpy(&value, scalar.data, sizeof value);
  return value;
}

template <std::floating_point T>
struct uniform_pair {
  packet<T> first, second;
};

/// Two independent numbers in [0, 1) for each lane, with `Digits` random bits.
template <std::floating_point T, int Digits>
DYN_INLINE uniform_pair<T> uniforms(const kernel_operand& positions, std::size_t i, std::uint64_t offset,
                                    const philox_keys& keys) {
  const philox_word counter = positions_at(positions, i) + offset;
  if constexpr (std::same_as<T, double>) {
    const philox_block low = philox(counter, keys);
    return {unit_double(low.word[0], low.word[1]), unit_double(low.word[2], low.word[3])};
  } else {
    const auto blocks = philox<2>({counter, positions_at(positions, i + philox_word::lanes) + offset}, keys);
    const auto unit = [&]<std::size_t... L>(std::size_t w, std::index_sequence<L...>) {
      const packet<std::uint32_t> bits(__builtin_shufflevector(bits_as<std::uint32_t>(blocks[0].word[w]).v,
                                                               bits_as<std::uint32_t>(blocks[1].word[w]).v,
                                                               (2 * L)...));
      return convert<float>(bits_as<std::int32_t>(bits >> (32 - Digits))) * (1.0F / (1 << Digits));
    };
    constexpr std::make_index_sequence<packet<float>::lanes> each{};
    return {unit(0, each), unit(2, each)};
  }
}

/// The kernel of `rand` or `randn`. Its operands are the positions, the seed and the first counter.
template <class T, bool Normal>
void run_random(const kernel_operand* in, std::byte* out, std::size_t count) {
  using lane = lane_of<T>;
  // A uniform half gets no more bits than it holds, or rounding could make it 1.
  constexpr int digits = std::numeric_limits<std::conditional_t<Normal, lane, T>>::digits;
  const philox_keys keys(only_value<std::uint64_t>(in[1]));
  const auto offset = only_value<std::uint64_t>(in[2]);
  for (std::size_t i = 0; i < count; i += packet<lane>::lanes) {
    const auto [u, v] = uniforms<lane, digits>(in[0], i, offset, keys);
    if constexpr (Normal) {  // Box and Muller's transform
      store<T>(out + i * sizeof(T),
               sqrt(log(lane{1} - u) * lane{-2}) * cos(v * (2 * std::numbers::pi_v<lane>)));
    } else {
      store<T>(out + i * sizeof(T), u);
    }
  }
}

/// The kernel of `randint`. After those of `rand`, its operands are the lowest value and how many there are.
inline void run_random_integers(const kernel_operand* in, std::byte* out, std::size_t count) {
  const philox_keys keys(only_value<std::uint64_t>(in[1]));
  const auto offset = only_value<std::uint64_t>(in[2]);
  const auto low = only_value<std::uint64_t>(in[3]);
  const auto range = only_value<std::uint64_t>(in[4]);
  for (std::size_t i = 0; i < count; i += philox_word::lanes)
    (integer_below(philox(positions_at(in[0], i) + offset, keys), range) + low).store(out + i * 8);
}

/// The kernel of `bernoulli`, which gives bools. After those of `rand`, its operand is the probabilities.
template <std::floating_point T>
void run_bernoulli(const kernel_operand* in, std::byte* out, std::size_t count) {
  const philox_keys keys(only_value<std::uint64_t>(in[1]));
  const auto offset = only_value<std::uint64_t>(in[2]);
  for (std::size_t i = 0; i < count; i += packet<T>::lanes) {
    const packet<T> chance = load<T>(in[3].at(i));
    store<bool>(out + i, uniforms<T, std::numeric_limits<T>::digits>(in[0], i, offset, keys).first < chance);
  }
}

}  // namespace dyn::detail::simd
