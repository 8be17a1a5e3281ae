// Copies that shuffle vectors: to and from points of a few coordinates, and transposes in squares.
#pragma once

#include <algorithm>
#include <cstring>
#include <dyn/math/packet.hpp>
#include <dyn/targets/cpu/copy.hpp>
#include <utility>

namespace dyn::detail {

/// A vector of `N` floats from pieces of 16 bytes that lie `pitch` bytes apart.
template <std::size_t N>
DYN_INLINE simd::vector<float, N> load_quads(const std::byte* from, std::size_t pitch) {
  simd::vector<float, N> all;
  if constexpr (N == 4) {
    std::memcpy(&all, from, 16);
  } else {
    const auto low = load_quads<N / 2>(from, pitch), high = load_quads<N / 2>(from + N / 8 * pitch, pitch);
    [&]<std::size_t... L>(std::index_sequence<L...>) {
      all = __builtin_shufflevector(low, high, L...);
    }(std::make_index_sequence<N>{});
  }
  return all;
}

template <std::size_t N>
DYN_INLINE void store_quads(std::byte* to, std::size_t pitch, simd::vector<float, N> all) {
  if constexpr (N == 4) {
    std::memcpy(to, &all, 16);
  } else {
    [&]<std::size_t... L>(std::index_sequence<L...>) {
      store_quads<N / 2>(to, pitch, __builtin_shufflevector(all, all, L...));
      store_quads<N / 2>(to + N / 8 * pitch, pitch, __builtin_shufflevector(all, all, (N / 2 + L)...));
    }(std::make_index_sequence<N / 2>{});
  }
}

/// Turns a packet's worth of points of `K` coordinates into `K` packets, or back. Each 16 bytes of a packet
/// have four points of their own, since shuffles within those are cheap on every processor.
template <std::size_t K, bool ToPoints>
struct point_shuffle {
  static constexpr std::size_t lanes = simd::packet<float>::lanes;
  using vector = simd::vector<float, lanes>;
  using each_lane = std::make_index_sequence<lanes>;

  static constexpr std::size_t source(std::size_t v, std::size_t lane) {
    return ToPoints ? (4 * v + lane) % K * 4 + (4 * v + lane) / K : lane * K + v;
  }
  template <std::size_t V, std::size_t Lane, std::size_t... L>
  DYN_INLINE static vector pair(const vector* in, std::index_sequence<L...> /*lanes*/) {
    constexpr std::size_t a = source(V, Lane);
    constexpr std::size_t b = source(V, Lane + 1);
    return __builtin_shufflevector(in[a / 4], in[b / 4], L / 4 * 4 + (L % 4 < 2 ? a % 4 : lanes + b % 4)...);
  }
  template <std::size_t V, std::size_t... L>
  DYN_INLINE static vector gather(const vector* in, std::index_sequence<L...> all) {
    return __builtin_shufflevector(pair<V, 0>(in, all), pair<V, 2>(in, all),
                                   L / 4 * 4 + L % 2 * 2 + (L % 4 < 2 ? 0 : lanes)...);
  }
  /// Copies the first coordinate of each point, and returns how many points it did in each row. It always
  /// leaves the last point, so as not to read past it.
  template <std::size_t... V>
  static std::int64_t pick(const copy_block& block, std::index_sequence<V...> /*vectors*/) {
    const copy_block b = block;
    const std::int64_t done = (b.sizes[0] - 1) / std::int64_t{lanes} * std::int64_t{lanes};
    for (std::int64_t row = 0; row < b.sizes[1]; ++row) {
      for (std::int64_t i = 0; i < done; i += std::int64_t{lanes}) {
        const std::byte* const from = b.from + row * b.from_strides[1] + i * 4 * std::int64_t{K};
        const vector in[K] = {load_quads<lanes>(from + 16 * V, 16 * K)...};
        simd::packet<float>(gather<0>(in, each_lane{})).store(b.to + row * b.to_strides[1] + i * 4);
      }
    }
    return done;
  }
  /// `pitch` is the distance between runs, in bytes. Returns how many points it moved.
  template <std::size_t... V>
  static std::int64_t run(std::byte* to, const std::byte* from, std::int64_t pitch, std::int64_t points,
                          std::index_sequence<V...> /*vectors*/) {
    const auto in_points = [](std::int64_t i, std::int64_t v) { return i * 4 * std::int64_t{K} + 16 * v; };
    const auto in_runs = [&](std::int64_t i, std::int64_t v) { return i * 4 + v * pitch; };
    std::int64_t i = 0;
    for (; i + std::int64_t{lanes} <= points; i += std::int64_t{lanes}) {
      if constexpr (ToPoints) {
        const vector in[K] = {simd::packet<float>::load(from + in_runs(i, V)).v...};
        (store_quads<lanes>(to + in_points(i, V), 16 * K, gather<V>(in, each_lane{})), ...);
      } else {
        const vector in[K] = {load_quads<lanes>(from + in_points(i, V), 16 * K)...};
        (simd::packet<float>(gather<V>(in, each_lane{})).store(to + in_runs(i, V)), ...);
      }
    }
    return i;
  }
};

/// Drops the first `count` positions of one dimension. An empty block keeps its addresses, which could
/// otherwise leave their arrays.
inline void skip_along(copy_block& b, int dim, std::int64_t count) {
  b.sizes[dim] -= count;
  if (b.sizes[dim] == 0) return;
  b.to += count * b.to_strides[dim];
  b.from += count * b.from_strides[dim];
}

/// Moves as many points of the block as the shuffles can, and leaves the rest of the block.
template <bool ToPoints>
void shuffle_points(copy_block& b) {
  constexpr int along = ToPoints ? 1 : 0;
  const std::int64_t k = b.sizes[1 - along];
  const std::int64_t pitch = ToPoints ? b.from_strides[0] : b.to_strides[1];
  const std::int64_t n = b.sizes[along];
  const std::int64_t done =
      k == 2   ? point_shuffle<2, ToPoints>::run(b.to, b.from, pitch, n, std::make_index_sequence<2>{})
      : k == 3 ? point_shuffle<3, ToPoints>::run(b.to, b.from, pitch, n, std::make_index_sequence<3>{})
      : k == 4 ? point_shuffle<4, ToPoints>::run(b.to, b.from, pitch, n, std::make_index_sequence<4>{})
               : 0;
  skip_along(b, along, done);
}

/// Moves what the shuffles can of a source that is every second or third element, and leaves the rest of the
/// block.
inline void pick_from_points(copy_block& b) {
  constexpr std::int64_t short_row = 16;
  if (b.sizes[0] <= short_row) return;
  if (b.from_strides[0] == 8)
    skip_along(b, 0, point_shuffle<2, false>::pick(b, std::make_index_sequence<2>{}));
  else if (b.from_strides[0] == 12)
    skip_along(b, 0, point_shuffle<3, false>::pick(b, std::make_index_sequence<3>{}));
}

/// Copies a block whose target is contiguous along its first dimension and whose source along its second, in
/// squares of 16 bytes a side. Squares at the edges overlap their neighbours, so the block must hold a whole
/// one.
template <class Bits, std::size_t... L>
void transpose_squares(const copy_block& block, std::index_sequence<L...> /*lanes*/) {
  constexpr std::size_t n = sizeof...(L);
  constexpr auto side = static_cast<std::int64_t>(n), item = static_cast<std::int64_t>(sizeof(Bits));
  using row = simd::vector<Bits, n>;
  const copy_block b = block;
  // Going across the shorter side first finishes with each line of cache along the longer one.
  const bool is_wide = b.sizes[0] > b.sizes[1];
  const std::int64_t longer = std::max(b.sizes[0], b.sizes[1]), shorter = std::min(b.sizes[0], b.sizes[1]);
  for (std::int64_t i = 0; i < longer; i += side) {
    for (std::int64_t j = 0; j < shorter; j += side) {
      const std::int64_t along = std::min(i, longer - side), across = std::min(j, shorter - side);
      const std::int64_t left = is_wide ? along : across, top = is_wide ? across : along;
      const std::byte* const from = b.from + left * b.from_strides[0] + top * item;
      std::byte* const to = b.to + top * b.to_strides[1] + left * item;
      row rows[n];
      (std::memcpy(&rows[L], from + std::int64_t{L} * b.from_strides[0], 16), ...);
      // Each round interleaves the upper rows with the lower.
#pragma GCC unroll 3
      for (std::size_t width = 1; width < n; width *= 2) {
        row next[n];
#pragma GCC unroll 4
        for (std::size_t r = 0; r < n / 2; ++r) {
          next[2 * r] = __builtin_shufflevector(rows[r], rows[r + n / 2], (L / 2 + L % 2 * n)...);
          next[2 * r + 1] = __builtin_shufflevector(rows[r], rows[r + n / 2], (n / 2 + L / 2 + L % 2 * n)...);
        }
        ((rows[L] = next[L]), ...);
      }
      (std::memcpy(to + std::int64_t{L} * b.to_strides[1], &rows[L], 16), ...);
    }
  }
}

/// For a target whose rows are contiguous. Copies what shuffles can, and returns whether that was all of it.
/// Otherwise `b` is what is left.
inline bool copy_by_shuffles(copy_block& b, std::int64_t item) {
  const bool is_transposed = b.from_strides[1] == item;
  if (is_transposed && item == 4) {
    if (b.sizes[0] <= 4 && b.to_strides[1] == 4 * b.sizes[0])
      shuffle_points<true>(b);
    else if (b.from_strides[0] == 4 * b.sizes[1])
      shuffle_points<false>(b);
  }
  if (is_transposed && item > 1 && std::min(b.sizes[0], b.sizes[1]) * item >= 16) {
    item == 2   ? transpose_squares<std::uint16_t>(b, std::make_index_sequence<8>{})
    : item == 4 ? transpose_squares<std::uint32_t>(b, std::make_index_sequence<4>{})
                : transpose_squares<std::uint64_t>(b, std::make_index_sequence<2>{});
    return true;
  }
  if (item == 4) pick_from_points(b);
  return false;
}

}  // namespace dyn::detail
