// Counter-based random numbers: an element's value is a function of the seed and its position alone, so it is
// the same however the work is tiled, fused or shared among threads.
//
// It is Philox4x32-10 of Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3".
#pragma once

#include <array>
#include <dyn/math/symbolic.hpp>

namespace dyn::detail::simd {

/// Each lane holds one 32-bit word, and room for its product.
using philox_word = packet<std::uint64_t>;

template <class Word>
struct philox_block_of {
  Word word[4];
};
using philox_block = philox_block_of<philox_word>;

/// The full product of the low 32 bits of each pair of lanes.
template <class Word>
DYN_INLINE Word widening_product(Word x, like<Word> y) {
  return (x & 0xffffffff) * (y & 0xffffffff);
}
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
  return widening_product<philox_word>(x, y);
#endif
}

/// The key of each round. A kernel spreads them over the lanes once, and reads them from memory after that.
template <class Word>
struct philox_keys_of {
  static constexpr std::size_t rounds = 10;
  Word low[rounds], high[rounds];

  template <class Seed>
  [[gnu::noinline]] philox_keys_of(Seed seed) {  // NOLINT(google-explicit-constructor)
    for (std::uint64_t round = 0; round < rounds; ++round) {
      low[round] = Word(seed) + round * 0x9e3779b9;
      high[round] = (Word(seed) >> 32) + round * 0xbb67ae85;
    }
  }
};
using philox_keys = philox_keys_of<philox_word>;

/// The blocks of `N` packets of counters. Each round waits for the last, so packets go faster side by side.
/// Only the low half of each lane counts until the end.
template <std::size_t N, class Word>
DYN_INLINE std::array<philox_block_of<Word>, N> philox(const like<Word> (&counters)[N],
                                                       const philox_keys_of<Word>& keys) {
  std::array<philox_block_of<Word>, N> blocks;
#pragma GCC unroll 4
  for (std::size_t k = 0; k < N; ++k)
    blocks[k] = {{counters[k], counters[k] >> 32, std::uint64_t{0}, std::uint64_t{0}}};
#pragma GCC unroll 10
  for (std::size_t round = 0; round < keys.rounds; ++round) {
#pragma GCC unroll 4
    for (philox_block_of<Word>& block : blocks) {
      const auto [a, b, c, d] = block.word;
      const Word first = widening_product(a, Word(0xd2511f53));
      const Word second = widening_product(c, Word(0xcd9e8d57));
      block = {
          {(second >> 32) ^ (b ^ keys.low[round]), second, (first >> 32) ^ (d ^ keys.high[round]), first}};
    }
  }
#pragma GCC unroll 4
  for (philox_block_of<Word>& block : blocks) {
    const auto [a, b, c, d] = block.word;
    block = {{a & 0xffffffff, b & 0xffffffff, c & 0xffffffff, d & 0xffffffff}};
  }
  return blocks;
}

template <class Word = philox_word>
DYN_INLINE philox_block_of<Word> philox(like<Word> counter, const like<philox_keys_of<Word>>& keys) {
  return philox<1>({counter}, keys)[0];
}

/// The numbers of the lanes.
DYN_INLINE philox_word lane_numbers() {
  philox_word numbers = std::uint64_t{0};
  for (std::size_t i = 0; i < philox_word::lanes; ++i) numbers.v[i] = i;
  return numbers;
}

/// An integer below `range` in each lane: the whole part of `range` times the block as a fraction of 128
/// bits. Each value's chance is right to one part in 2^64, with no rejection to make the work uneven.
template <class Word>
DYN_INLINE Word integer_below(const philox_block_of<Word>& block, like<Word> range) {
  Word digits[6];  // of the product, in base 2^32
  for (Word& digit : digits) digit = std::uint64_t{0};
#pragma GCC unroll 2
  for (std::size_t half = 0; half < 2; ++half, range = range >> 32) {
    Word carry = std::uint64_t{0};
#pragma GCC unroll 4
    for (std::size_t w = 0; w < 4; ++w) {
      const Word sum = widening_product(block.word[3 - w], range) + digits[w + half] + carry;
      digits[w + half] = sum & 0xffffffff;
      carry = sum >> 32;
    }
    digits[4 + half] = carry;
  }
  return digits[5] << 32 | digits[4];
}

/// A number in [0, 1) from 52 bits of two words. They become the fraction of a number in [1, 2).
template <class Word>
DYN_INLINE packet_of<Word, double> unit_double(Word high, Word low) {
  return bits_as<double>(((high << 32 | low) >> 12) | std::uint64_t{0x3ff} << 52) - 1.0;
}

}  // namespace dyn::detail::simd
