// The micro-kernels of a product with a quantized weight.
//
// Each lane is one output feature, so no sum crosses lanes, and a result does not depend on the tile that it
// is in.
//
// There are two methods. Each has a `run`, which is up to 32 activations of one row as its kernel reads them.
// A tile's runs lie in the order in which they are read: the first of each row, then the second of each.
#pragma once

#include <dyn/targets/cpu/quantized/convert.hpp>

namespace dyn::detail::quantized {

inline constexpr std::int64_t tile_packets = 2, longest_run = 32;

template <class T>
struct tile {
  T* out;
  std::int64_t out_stride;
  const T* bias;  // a whole row of the tile
  const void* runs;
  const format* f;
  /// For each packet of output features, where they start in the first block.
  const std::byte *scales[tile_packets], *codes[tile_packets];
};

/// Calls `multiply(runs, length, lines, scales, format)` for each run. That moves `lines` past its codes.
template <class Run, std::int64_t Rows, class T, class Multiply>
DYN_INLINE void for_each_run(const tile<T>& t, const Multiply& multiply) {
  const format f = *t.f;
  const std::int64_t length = f.run_length(), block_bytes = f.block_bytes();
  const Run* runs = static_cast<const Run*>(t.runs);
  for (std::int64_t k = 0, block = 0; k < f.in_features; block += block_bytes) {
    const std::byte* const scales[] = {t.scales[0] + block, t.scales[1] + block};
    const std::byte* lines[] = {t.codes[0] + block, t.codes[1] + block};
    for (const std::int64_t stop = std::min(k + f.group_size, f.in_features); k < stop;
         k += length, runs += Rows)
      multiply(runs, length, lines, scales, f);
  }
}

/// The lines of the next tile that are asked for with each 8 columns of this one. A low tile is soon done, so
/// it asks for more than it reads itself.
template <class T, int Bits>
struct prefetching {
  static constexpr std::int64_t fetches(std::int64_t rows) { return rows > 3 ? 1 : lanes<T> * Bits / 32 + 1; }
};

/// The activations stay floats, and each code is converted as it is read. It suits a few rows.
template <class T, int Bits>
struct float_tiles : prefetching<T, Bits> {
  static constexpr std::int64_t most_rows = 4;
  /// For one row, one packet of outputs and one column.
  static constexpr double cycles = 0.75;

  struct run {
    T values[longest_run];
  };

  static void prepare(run& to, const T* row, std::int64_t stride, std::int64_t count, const format& f) {
    for (std::int64_t k = 0; k < f.run_length(); k += lanes<T>)
      load_padded(row, stride, count, k).store(to.values + k);
  }

  template <std::int64_t... I>
  [[gnu::noinline]] static void multiply(const tile<T>& t, gemm::lookahead& next_tile) {
    constexpr std::int64_t rows = sizeof...(I) / tile_packets;
    constexpr std::int64_t fetch_count = prefetching<T, Bits>::fetches(rows);
    // A low tile has too few sums to keep the multipliers busy, so its columns take turns on two sets.
    constexpr int sets = rows <= 2 ? 2 : 1;
    gemm::lookahead ahead = next_tile;
    packet<T> totals[] = {(static_cast<void>(I), packet<T>(T{0}))...};
    const auto multiply_run = [&](const run* x, std::int64_t length, const std::byte*(&lines)[tile_packets],
                                  const std::byte* const(&scales)[tile_packets],
                                  const format& f) __attribute__((always_inline)) {
      packet<T> zeros[] = {T{1 << (Bits - 1)}, T{1 << (Bits - 1)}};
      if (f.has_zero_points) {
        zeros[0] = load_scales<T>(scales[0] + f.zero_point_offset(), f.has_float_scales);
        zeros[1] = load_scales<T>(scales[1] + f.zero_point_offset(), f.has_float_scales);
      }
      packet<T> sums[2][sizeof...(I)] = {{(static_cast<void>(I), packet<T>(T{0}))...},
                                         {(static_cast<void>(I), packet<T>(T{0}))...}};
      for (std::int64_t k = 0; k < length; k += 8) {
#pragma GCC unroll 8
        for (int fetch = 0; fetch < fetch_count; ++fetch) ahead.fetch();
        const auto add_column = [&]<int Column>() __attribute__((always_inline)) {
          const packet<T> w[] = {centred_codes<Bits, Column>(lines[0], zeros[0]),
                                 centred_codes<Bits, Column>(lines[1], zeros[1])};
          (gemm::accumulate<T>(sums[Column % sets][I], x[I / tile_packets].values[k + Column],
                               w[I % tile_packets]),
           ...);
        };
        [&]<int... C>(std::integer_sequence<int, C...>) __attribute__((always_inline)) {
          (add_column.template operator()<C>(), ...);
        }(std::make_integer_sequence<int, 8>{});
        lines[0] += Bits / 4 * line_bytes;
        lines[1] += Bits / 4 * line_bytes;
      }
      const packet<T> scale[] = {load_scales<T>(scales[0], f.has_float_scales),
                                 load_scales<T>(scales[1], f.has_float_scales)};
      (gemm::accumulate<T>(totals[I], sets == 1 ? sums[0][I] : sums[0][I] + sums[1][I],
                           scale[I % tile_packets]),
       ...);
    };
    for_each_run<run, rows>(t, multiply_run);
    ((totals[I] + gemm::load(t.bias + I % tile_packets * lanes<T>))
         .store(t.out + I / tile_packets * t.out_stride + I % tile_packets * lanes<T>),
     ...);
    next_tile = ahead;
  }
};

/// Each run of activations is rounded to signed bytes with a scale of its own, and is multiplied as integers.
template <class T, int Bits>
struct rounded_tiles : prefetching<T, Bits> {
  using word = simd::int_like<T>;
  using words = packet<word>;
  using dots = byte_dots<word, Bits>;
  static constexpr std::int64_t most_rows = simd::packet_bytes == 64 ? 6 : 4, run_words = longest_run / 4;
  static constexpr double cycles = has_dot_instruction ? 0.2 : 0.5;

  struct run {
    word bytes[dots::planes * run_words];
    T scale;
    /// What the zero points take from the dot product: `offset` if they are all the middle code, and
    /// otherwise `minus_sum` times each.
    word offset;
    T minus_sum;
  };

  static void prepare(run& to, const T* row, std::int64_t stride, std::int64_t count, const format& f) {
    constexpr std::int64_t packets = longest_run / lanes<T>;
    packet<T> x[packets];
    words largest = 0, sum = 0;  // as integers, magnitudes keep their order, and NaN is the largest
#pragma GCC unroll 8
    for (std::int64_t p = 0; p < packets; ++p) {
      x[p] = load_padded(row, stride, count, p * lanes<T>);
      largest = simd::max_or_second(largest, simd::bits_as<word>(x[p]) & 0x7fffffff);
    }
    const word top = largest_lane(largest);
    // Below this, 127 over the largest magnitude would overflow. Such a run counts as zeros.
    constexpr word tiny = 8 << 23;
    const T factor = top < tiny ? T{0} : T{127} / std::bit_cast<T>(top);
    to.scale =
        top >= static_cast<word>(infinity_bits<T>) ? quiet_nan<T>() : std::bit_cast<T>(top) * (T{1} / 127);
    alignas(buffer_alignment) word bytes[2][std::max(run_words, lanes<T>)] = {};
#pragma GCC unroll 8
    for (std::int64_t p = 0; p < packets; ++p) {
      const words rounded = nearest_integers(x[p] * factor);
      sum = sum + rounded;
      simd::store_narrowed<std::uint8_t>((dots::planes == 1 ? to.bytes : bytes[0]) + p * lanes<T> / 4,
                                         rounded);
    }
    if constexpr (dots::planes == 2) {
      for (std::int64_t at = 0; at < run_words; at += lanes<T>)
        dots::store_activations(bytes[0] + at, std::ssize(bytes[0]), words::load(bytes[0] + at));
      std::copy_n(bytes[0], run_words, to.bytes);
      std::copy_n(bytes[1], run_words, to.bytes + run_words);
    }
    const std::int64_t minus_sum = -std::int64_t{gemm::sum_lanes(sum)};
    to.offset = f.has_zero_points ? 0 : static_cast<word>(minus_sum << (Bits - 1));
    to.minus_sum = static_cast<T>(minus_sum);
  }

  template <std::int64_t... I>
  [[gnu::noinline]] static void multiply(const tile<T>& t, gemm::lookahead& next_tile) {
    constexpr std::int64_t rows = sizeof...(I) / tile_packets;
    constexpr std::int64_t fetch_count = prefetching<T, Bits>::fetches(rows);
    gemm::lookahead ahead = next_tile;
    packet<T> totals[] = {(static_cast<void>(I), packet<T>(T{0}))...};
    const auto multiply_run = [&](const run* x, std::int64_t length, const std::byte*(&lines)[tile_packets],
                                  const std::byte* const(&scales)[tile_packets],
                                  const format& f) __attribute__((always_inline)) {
      words sums[] = {dots::start(x[I / tile_packets].offset)...};
      const auto add_four = [&](words first, words second, std::int64_t at) __attribute__((always_inline)) {
        const typename dots::codes w[] = {typename dots::codes(first), typename dots::codes(second)};
        (dots::add(sums[I], w[I % tile_packets], x[I / tile_packets].bytes + at, run_words), ...);
      };
      for (std::int64_t at = 0; at < length / 4; at += 2) {
#pragma GCC unroll 8
        for (int fetch = 0; fetch < fetch_count; ++fetch) ahead.fetch();
        const words first = words::load(lines[0]), second = words::load(lines[1]);
        if constexpr (Bits == 4) {
          add_four(first & 0x0f0f0f0f, second & 0x0f0f0f0f, at);
          add_four(first >> 4 & 0x0f0f0f0f, second >> 4 & 0x0f0f0f0f, at + 1);
        } else {
          add_four(first, second, at);
          add_four(words::load(lines[0] + line_bytes), words::load(lines[1] + line_bytes), at + 1);
        }
        lines[0] += Bits / 4 * line_bytes;
        lines[1] += Bits / 4 * line_bytes;
      }
      const packet<T> scale[] = {load_scales<T>(scales[0], f.has_float_scales),
                                 load_scales<T>(scales[1], f.has_float_scales)};
      const auto dot = [&](std::int64_t i) __attribute__((always_inline)) {
        return simd::convert<T>(dots::finish(sums[i], x[i / tile_packets].offset));
      };
      const auto add = [&](std::int64_t i, packet<T> value) __attribute__((always_inline)) {
        gemm::accumulate<T>(totals[i], value * x[i / tile_packets].scale, scale[i % tile_packets]);
      };
      if (!f.has_zero_points) return (add(I, dot(I)), ...);
      const packet<T> zeros[] = {load_scales<T>(scales[0] + f.zero_point_offset(), f.has_float_scales),
                                 load_scales<T>(scales[1] + f.zero_point_offset(), f.has_float_scales)};
      (add(I, simd::fma(zeros[I % tile_packets], x[I / tile_packets].minus_sum, dot(I))), ...);
    };
    for_each_run<run, rows>(t, multiply_run);
    ((totals[I] + gemm::load(t.bias + I % tile_packets * lanes<T>))
         .store(t.out + I / tile_packets * t.out_stride + I % tile_packets * lanes<T>),
     ...);
    next_tile = ahead;
  }
};

template <class Tiles, std::int64_t... I>
constexpr auto kernel_with(std::integer_sequence<std::int64_t, I...> /*sums*/) {
  return &Tiles::template multiply<I...>;
}

/// The kernel for each height of tile, from 1.
template <class Tiles>
inline constexpr auto tile_kernels = []<std::int64_t... R>(std::integer_sequence<std::int64_t, R...>) {
  return std::array{
      kernel_with<Tiles>(std::make_integer_sequence<std::int64_t, (R + 1) * tile_packets>{})...};
}(std::make_integer_sequence<std::int64_t, Tiles::most_rows>{});

}  // namespace dyn::detail::quantized
