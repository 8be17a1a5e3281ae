// The kernel of dropout, in which four elements share one block of Philox, since each needs only 32 bits.
#pragma once

#include <algorithm>
#include <dyn/targets/cpu/random.hpp>

namespace dyn::detail::simd {

/// The random word of each element of a kernel: position `p` gets word `p % 4` of the block `offset + p / 4`.
class random_words {
 public:
  static constexpr std::size_t most = 512;

  random_words(kernel_operand positions, std::uint64_t seed, std::uint64_t offset)
      : keys_(seed), positions_(positions), offset_(offset) {}

  /// The words of `count` elements from number `first`, valid until the next call. `count` is at most `most`.
  const std::uint32_t* of(std::size_t first, std::size_t count) {
    for (std::size_t done = 0; done < count;) {
      const std::uint64_t start = positions_at(positions_, first + done)[0];
      const std::size_t run = consecutive(first + done, count - done, start);
      if (run == 0) {
        scattered(positions_at(positions_, first + done), words_ + done);
        done += lanes;
        continue;
      }
      const std::uint32_t* const found = stream_from(start, run);
      if (run == count) return found;
      std::copy_n(found, run, words_ + done);
      done += run;
    }
    return words_;
  }

 private:
  static constexpr std::size_t lanes = philox_word::lanes;

  /// How many of the elements, in whole packets, have the positions `start`, `start + 1` and so on.
  std::size_t consecutive(std::size_t first, std::size_t count, std::uint64_t start) const {
    philox_word expected = lane_numbers() + start;
    std::size_t run = 0;
    for (; run < count && !any(bits_as<std::int64_t>(positions_at(positions_, first + run) ^ expected) != 0);
         run += lanes)
      expected = expected + lanes;
    return run;
  }

  const std::uint32_t* stream_from(std::uint64_t start, std::size_t count) {
    philox_word counter = lane_numbers() + (offset_ + start / 4);
    for (std::size_t i = 0; i < count + start % 4; i += 8 * lanes, counter = counter + 2 * lanes) {
      const auto blocks = philox<2>({counter, counter + lanes}, keys_);
      store_in_order(blocks[0], stream_ + i, std::make_index_sequence<lanes>{});
      store_in_order(blocks[1], stream_ + i + 4 * lanes, std::make_index_sequence<lanes>{});
    }
    return stream_ + start % 4;
  }

  template <std::size_t... L>
  DYN_INLINE static void store_in_order(const philox_block& block, std::uint32_t* to,
                                        std::index_sequence<L...> /*lanes*/) {
    const philox_word low = block.word[1] << 32 | block.word[0];
    const philox_word high = block.word[3] << 32 | block.word[2];
    philox_word(__builtin_shufflevector(low.v, high.v, (L / 2 + L % 2 * lanes)...)).store(to);
    philox_word(__builtin_shufflevector(low.v, high.v, (lanes / 2 + L / 2 + L % 2 * lanes)...))
        .store(to + 2 * lanes);
  }

  void scattered(philox_word positions, std::uint32_t* to) const {
    const philox_block block = philox((positions >> 2) + offset_, keys_);
    for (std::size_t i = 0; i < lanes; ++i)
      to[i] = static_cast<std::uint32_t>(block.word[positions[i] % 4][i]);
  }

  philox_keys keys_;
  kernel_operand positions_;
  std::uint64_t offset_;
  alignas(64) std::uint32_t stream_[most + 8 * lanes];
  alignas(64) std::uint32_t words_[most];
};

/// Its operands are the positions, the seed, the first counter, the probability and the input.
template <class T>
void run_dropout(const kernel_operand* in, std::byte* out, std::size_t count) {
  using lane = lane_of<T>;
  using integer = int_like<lane>;
  const auto p = only_value<double>(in[3]);
  const kernel_operand x = in[4];
  const packet<lane> scale = static_cast<lane>(p < 1 ? 1 / (1 - p) : 0);
  // With 31 bits of each word, the last one dropped fits a signed lane at either end of the range.
  const double share = p > 0 ? std::min(p, 1.0) : 0;  // converting any other number is undefined
  const auto last_dropped = static_cast<integer>(static_cast<std::int64_t>(share * 0x1p31) - 1);
  random_words source(in[0], only_value<std::uint64_t>(in[1]), only_value<std::uint64_t>(in[2]));
  for (std::size_t first = 0; first < count; first += random_words::most) {
    const std::size_t last = std::min(count, first + random_words::most);
    const std::uint32_t* const words = source.of(first, last - first);
    for (std::size_t i = first; i < last; i += packet<lane>::lanes) {
      const auto word = load_widened<std::make_unsigned_t<integer>, std::uint32_t>(words + (i - first));
      const packet<lane> factor = select(bits_as<integer>(word >> 1) > last_dropped, scale, lane{0});
      store<T>(out + i * sizeof(T), load<T>(x.at(i)) * factor);
    }
  }
}

/// Traces what `run_dropout` does to one element, for generated code.
template <class T>
[[gnu::cold]] id trace_dropout(const id* in) {
  using lane = symbolic<lane_of<T>>;
  const symbolic_word position = word_named(in[0]);
  const auto [a, b, c, d] = trace_block(position >> 2, in[1], in[2]).word;
  const auto is_odd = (position & 1) != 0;
  const symbolic_word word = select((position & 2) != 0, select(is_odd, d, c), select(is_odd, b, a));
  const auto p = symbolic<double>::named(in[3]);
  const auto is_kept = bits_as<std::int64_t>(word >> 1) >= convert<std::int64_t>(p * 0x1p31);
  const lane factor = convert<lane_of<T>>(select(is_kept & (p < 1), 1 / (1 - p), 0));
  return round_to<T>(lane::named(in[4]) * factor).value;
}

}  // namespace dyn::detail::simd
