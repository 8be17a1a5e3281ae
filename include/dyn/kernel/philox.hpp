// Counter-based random numbers: an element's value is a function of the seed and its position alone, so it is
// the same however the work is tiled, fused or shared among threads.
//
// The generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2,
// 3").
#pragma once

#include <array>
#include <dyn/kernel/lanes.hpp>
#include <dyn/kernel/loop_kernel.hpp>
#include <dyn/kernel/math/log.hpp>
#include <dyn/kernel/math/trig.hpp>
#include <numbers>

namespace dyn::detail::simd {

/// Each lane holds one 32-bit word, and room for its product.
using philox_word = packet<std::uint64_t>;

struct philox_block {
  philox_word word[4];
};

/// The full product of the low 32 bits of each pair of lanes.
DYN_INLINE philox_word widening_product(philox_word x, philox_word y) {
  // g++ 12 does not see that the high halves are zero, and would multiply three times.
#if defined(EIGEN_VECTORIZE_AVX512)
  return philox_word(reinterpret_cast<philox_word::raw>(
      _mm512_maskz_mul_epu32(0xff, reinterpret_cast<__m512i>(x.v), reinterpret_cast<__m512i>(y.v))));
#elif defined(EIGEN_VECTORIZE_AVX2)
  return philox_word(reinterpret_cast<philox_word::raw>(
      _mm256_mul_epu32(reinterpret_cast<__m256i>(x.v), reinterpret_cast<__m256i>(y.v))));
#elif defined(EIGEN_VECTORIZE_SSE2) && !defined(EIGEN_VECTORIZE_AVX)
  return philox_word(reinterpret_cast<philox_word::raw>(
      _mm_mul_epu32(reinterpret_cast<__m128i>(x.v), reinterpret_cast<__m128i>(y.v))));
#else
  return (x & 0xffffffff) * (y & 0xffffffff);
#endif
}

/// The key of each round. A kernel spreads them over the lanes once, and reads them from memory after that.
struct philox_keys {
  static constexpr std::size_t rounds = 10;
  philox_word low[rounds], high[rounds];

  [[gnu::noinline]] philox_keys(std::uint64_t seed) {  // NOLINT(google-explicit-constructor)
    for (std::uint64_t round = 0; round < rounds; ++round) {
      low[round] = seed + round * 0x9e3779b9;
      high[round] = (seed >> 32) + round * 0xbb67ae85;
    }
  }
};

/// The blocks of `N` packets of counters. Each round waits for the last, so packets go faster side by side.
/// Only the low half of each lane counts until the end.
template <std::size_t N>
DYN_INLINE std::array<philox_block, N> philox(const philox_word (&counters)[N], const philox_keys& keys) {
  std::array<philox_block, N> blocks;
#pragma GCC unroll 4
  for (std::size_t k = 0; k < N; ++k)
    blocks[k] = {{counters[k], counters[k] >> 32, std::uint64_t{0}, std::uint64_t{0}}};
#pragma GCC unroll 10
  for (std::size_t round = 0; round < keys.rounds; ++round) {
#pragma GCC unroll 4
    for (philox_block& block : blocks) {
      const auto [a, b, c, d] = block.word;
      const philox_word first = widening_product(a, 0xd2511f53);
      const philox_word second = widening_product(c, 0xcd9e8d57);
      block = {
          {(second >> 32) ^ (b ^ keys.low[round]), second, (first >> 32) ^ (d ^ keys.high[round]), first}};
    }
  }
#pragma GCC unroll 4
  for (philox_block& block : blocks) {
    const auto [a, b, c, d] = block.word;
    block = {{a & 0xffffffff, b & 0xffffffff, c & 0xffffffff, d & 0xffffffff}};
  }
  return blocks;
}

DYN_INLINE philox_block philox(philox_word counter, const philox_keys& keys) {
  return philox<1>({counter}, keys)[0];
}

/// The numbers of the lanes.
DYN_INLINE philox_word lane_numbers() {
  philox_word numbers = std::uint64_t{0};
  for (std::size_t i = 0; i < philox_word::lanes; ++i) numbers.v[i] = i;
  return numbers;
}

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

/// An integer below `range` in each lane: the whole part of `range` times the block as a fraction of 128
/// bits. Each value's chance is right to one part in 2^64, with no rejection to make the work uneven.
DYN_INLINE philox_word integer_below(const philox_block& block, philox_word range) {
  philox_word digits[6];  // of the product, in base 2^32
  for (philox_word& digit : digits) digit = std::uint64_t{0};
#pragma GCC unroll 2
  for (std::size_t half = 0; half < 2; ++half, range = range >> 32) {
    philox_word carry = std::uint64_t{0};
#pragma GCC unroll 4
    for (std::size_t w = 0; w < 4; ++w) {
      const philox_word sum = widening_product(block.word[3 - w], range) + digits[w + half] + carry;
      digits[w + half] = sum & 0xffffffff;
      carry = sum >> 32;
    }
    digits[4 + half] = carry;
  }
  return digits[5] << 32 | digits[4];
}

/// 52 bits of two words, put under the exponent of 1, less 1.
DYN_INLINE packet<double> unit_double(philox_word high, philox_word low) {
  return bits_as<double>(((high << 32 | low) >> 12) | std::uint64_t{0x3ff} << 52) - 1.0;
}

/// Two independent numbers in [0, 1) for each lane, with `Digits` random bits.
template <std::floating_point T>
struct uniform_pair {
  packet<T> first, second;
};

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
