// The pointwise kernels that draw from Philox: uniform, normal, integer and Bernoulli numbers.
#pragma once

#include <dyn/ir/loop_kernel.hpp>
#include <dyn/math/lanes.hpp>
#include <dyn/math/log.hpp>
#include <dyn/math/philox.hpp>
#include <dyn/math/trig.hpp>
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

template <class P>
struct uniform_pair {
  P first, second;
};

/// A number in [0, 1) from the first `Digits` bits of a 32-bit word.
template <int Digits, class Word>
DYN_INLINE packet_of<Word, float> unit_float(Word bits) {
  return convert<float>(bits_as<std::int32_t>(bits >> (32 - Digits))) * (1.0F / (1 << Digits));
}

template <class Word>
DYN_INLINE uniform_pair<packet_of<Word, double>> unit_doubles(const philox_block_of<Word>& block) {
  return {unit_double(block.word[0], block.word[1]), unit_double(block.word[2], block.word[3])};
}

/// The first number of the pair, or with `Normal`, Box and Muller's transform of both.
template <bool Normal, class P, class T = lane_in<P>>
DYN_INLINE P distributed(const uniform_pair<P>& pair) {
  if constexpr (Normal)
    return sqrt(log(T{1} - pair.first) * T{-2}) * cos(pair.second * (2 * std::numbers::pi_v<T>));
  else
    return pair.first;
}

/// A uniform half gets no more bits than it holds, or rounding could make it 1.
template <class T, bool Normal>
inline constexpr int random_digits = std::numeric_limits<std::conditional_t<Normal, lane_of<T>, T>>::digits;

/// Two independent numbers in [0, 1) for each lane, with `Digits` random bits.
template <std::floating_point T, int Digits>
DYN_INLINE uniform_pair<packet<T>> uniforms(const kernel_operand& positions, std::size_t i,
                                            std::uint64_t offset, const philox_keys& keys) {
  const philox_word counter = positions_at(positions, i) + offset;
  if constexpr (std::same_as<T, double>) {
    return unit_doubles(philox(counter, keys));
  } else {
    const auto blocks = philox<2>({counter, positions_at(positions, i + philox_word::lanes) + offset}, keys);
    const auto unit = [&]<std::size_t... L>(std::size_t w, std::index_sequence<L...>) {
      const packet<std::uint32_t> bits(__builtin_shufflevector(bits_as<std::uint32_t>(blocks[0].word[w]).v,
                                                               bits_as<std::uint32_t>(blocks[1].word[w]).v,
                                                               (2 * L)...));
      return unit_float<Digits>(bits);
    };
    constexpr std::make_index_sequence<packet<float>::lanes> each{};
    return {unit(0, each), unit(2, each)};
  }
}

/// The kernel of `rand` or `randn`. Its operands are the positions, the seed and the first counter.
template <class T, bool Normal>
void run_random(const kernel_operand* in, std::byte* out, std::size_t count) {
  using lane = lane_of<T>;
  const philox_keys keys(only_value<std::uint64_t>(in[1]));
  const auto offset = only_value<std::uint64_t>(in[2]);
  for (std::size_t i = 0; i < count; i += packet<lane>::lanes) {
    const auto pair = uniforms<lane, random_digits<T, Normal>>(in[0], i, offset, keys);
    store<T>(out + i * sizeof(T), distributed<Normal>(pair));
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

// Each `trace_` function traces what its `run_` kernel does to one element, from the same operands.

using symbolic_word = symbolic<std::uint64_t>;

inline symbolic_word word_named(id integer) {
  return bits_as<std::uint64_t>(symbolic<std::int64_t>::named(integer));
}

/// The block of Philox for a counter, given the instructions behind the seed and the first counter.
template <class Word>
[[gnu::cold, gnu::noinline]] philox_block_of<Word> trace_block(Word counter, id seed, id first) {
  return philox<Word>(counter + word_named(first), word_named(seed));
}

template <std::floating_point T, int Digits>
uniform_pair<symbolic<T>> trace_uniforms(const id* in) {
  const auto block = trace_block(word_named(in[0]), in[1], in[2]);
  if constexpr (std::same_as<T, double>) {
    return unit_doubles(block);
  } else {
    return {unit_float<Digits>(convert<std::uint32_t>(block.word[0])),
            unit_float<Digits>(convert<std::uint32_t>(block.word[2]))};
  }
}

template <class T, bool Normal>
[[gnu::cold]] id trace_random(const id* in) {
  return round_to<T>(distributed<Normal>(trace_uniforms<lane_of<T>, random_digits<T, Normal>>(in))).value;
}

[[gnu::cold]] inline id trace_random_integers(const id* in) {
  const symbolic_word drawn = integer_below(trace_block(word_named(in[0]), in[1], in[2]), word_named(in[4]));
  return bits_as<std::int64_t>(drawn + word_named(in[3])).value;
}

template <std::floating_point T>
[[gnu::cold]] id trace_bernoulli(const id* in) {
  const auto drawn = trace_uniforms<T, std::numeric_limits<T>::digits>(in).first;
  return convert<std::int32_t>(drawn < symbolic<T>::named(in[3])).value;
}

}  // namespace dyn::detail::simd
