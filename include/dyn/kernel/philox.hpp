// Counter-based random numbers: an element's value is a function of the seed and its position alone, so it is
// the same however the work is tiled, fused or shared among threads.
//
// The generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2,
// 3").
#pragma once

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

/// The full product of the low 32 bits of each lane and `factor`.
DYN_INLINE philox_word widening_product(philox_word x, std::uint32_t factor) {
  [[maybe_unused]] const philox_word y = std::uint64_t{factor};
  // g++ 12 does not see that the high halves are zero, and would multiply three times.
#if defined(EIGEN_VECTORIZE_AVX512)
  return philox_word(reinterpret_cast<philox_word::raw>(
      _mm512_maskz_mul_epu32(0xff, reinterpret_cast<__m512i>(x.v), reinterpret_cast<__m512i>(y.v))));
#elif defined(EIGEN_VECTORIZE_AVX2)
  return philox_word(reinterpret_cast<philox_word::raw>(
      _mm256_mul_epu32(reinterpret_cast<__m256i>(x.v), reinterpret_cast<__m256i>(y.v))));
#else
  return (x & 0xffffffff) * y;
#endif
}

DYN_INLINE philox_block philox(philox_word counter, std::uint64_t seed) {
  philox_word a = counter, b = counter >> 32, c = std::uint64_t{0}, d = c;
  auto key_low = static_cast<std::uint32_t>(seed);
  auto key_high = static_cast<std::uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round) {
    const philox_word first = widening_product(a, 0xd2511f53);
    const philox_word second = widening_product(c, 0xcd9e8d57);
    a = (second >> 32) ^ b ^ std::uint64_t{key_low};
    b = second;
    c = (first >> 32) ^ d ^ std::uint64_t{key_high};
    d = first;
    key_low += 0x9e3779b9;
    key_high += 0xbb67ae85;
  }
  return {{a & 0xffffffff, b & 0xffffffff, c & 0xffffffff, d & 0xffffffff}};
}

/// Two independent numbers in [0, 1) for each lane, with `Digits` random bits.
template <std::floating_point T>
struct uniform_pair {
  packet<T> first, second;
};

template <std::floating_point T, int Digits>
DYN_INLINE uniform_pair<T> uniforms(const kernel_operand& positions, std::size_t i, std::uint64_t offset,
                                    std::uint64_t seed) {
  const auto block_at = [&](std::size_t at) __attribute__((always_inline)) {
    return philox(philox_word::load(positions.data + (at & positions.index_mask) * 8) + offset, seed);
  };
  const philox_block low = block_at(i);
  if constexpr (std::same_as<T, double>) {
    const auto unit = [](philox_word a, philox_word b) {  // 52 bits under the exponent of 1
      return bits_as<double>(((a << 32 | b) >> 12) | std::uint64_t{0x3ff} << 52) - 1.0;
    };
    return {unit(low.word[0], low.word[1]), unit(low.word[2], low.word[3])};
  } else {
    const philox_block high = block_at(i + philox_word::lanes);
    const auto unit = [&]<std::size_t... L>(std::size_t w, std::index_sequence<L...>) {
      const packet<std::uint32_t> bits(__builtin_shufflevector(
          bits_as<std::uint32_t>(low.word[w]).v, bits_as<std::uint32_t>(high.word[w]).v, (2 * L)...));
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
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;
  __builtin_memcpy(&seed, in[1].data, sizeof seed);
  __builtin_memcpy(&offset, in[2].data, sizeof offset);
  for (std::size_t i = 0; i < count; i += packet<lane>::lanes) {
    const auto [u, v] = uniforms<lane, digits>(in[0], i, offset, seed);
    if constexpr (Normal) {  // Box and Muller's transform
      store<T>(out + i * sizeof(T),
               sqrt(log(lane{1} - u) * lane{-2}) * cos(v * (2 * std::numbers::pi_v<lane>)));
    } else {
      store<T>(out + i * sizeof(T), u);
    }
  }
}

}  // namespace dyn::detail::simd
