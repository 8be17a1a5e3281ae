// The loops behind a strided copy: whole rows, fills, short rows of points, and the general case.
#pragma once

#include <cstdlib>
#include <cstring>
#include <dyn/kernel/copy.hpp>
#include <dyn/kernel/loop_kernel_impl.hpp>
#include <utility>

namespace dyn::detail {

/// Turns four points of `K` coordinates into `K` runs of four, or back. These shuffles stay within 16 bytes,
/// where every processor has them cheap.
template <std::size_t K, bool ToPoints>
struct point_shuffle {
  using quad = simd::vector<float, 4>;

  static constexpr std::size_t source(std::size_t vector, std::size_t lane) {
    return ToPoints ? (4 * vector + lane) % K * 4 + (4 * vector + lane) / K : lane * K + vector;
  }
  template <std::size_t V, std::size_t Lane>
  DYN_INLINE static quad pair(const quad* in) {
    constexpr std::size_t a = source(V, Lane);
    constexpr std::size_t b = source(V, Lane + 1);
    return __builtin_shufflevector(in[a / 4], in[b / 4], a % 4, a % 4, 4 + b % 4, 4 + b % 4);
  }
  /// `pitch` is the distance between runs, in bytes. Returns how many points it moved.
  template <std::size_t... V>
  static std::int64_t run(std::byte* to, const std::byte* from, std::int64_t pitch, std::int64_t points,
                          std::index_sequence<V...> /*vectors*/) {
    const auto in_points = [](std::int64_t i, std::int64_t v) { return i * 4 * std::int64_t{K} + 16 * v; };
    const auto in_runs = [&](std::int64_t i, std::int64_t v) { return i * 4 + v * pitch; };
    std::int64_t i = 0;
    for (; i + 4 <= points; i += 4) {
      quad in[K];
      (std::memcpy(&in[V], from + (ToPoints ? in_runs(i, V) : in_points(i, V)), 16), ...);
      const quad out[K] = {__builtin_shufflevector(pair<V, 0>(in), pair<V, 2>(in), 0, 2, 4, 6)...};
      (std::memcpy(to + (ToPoints ? in_points(i, V) : in_runs(i, V)), &out[V], 16), ...);
    }
    return i;
  }
};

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
  b.sizes[along] -= done;
  if (b.sizes[along] == 0) return;
  b.to += done * b.to_strides[along];
  b.from += done * b.from_strides[along];
}

template <std::size_t ItemSize>
void copy_each(const copy_block& block) {
  const copy_block b = block;  // a local, so that the stores cannot seem to change it
  for (std::int64_t row = 0; row < b.sizes[1]; ++row) {
    std::byte* to = b.to + row * b.to_strides[1];
    const std::byte* from = b.from + row * b.from_strides[1];
    for (std::int64_t i = 0; i < b.sizes[0]; ++i)
      std::memcpy(to + i * b.to_strides[0], from + i * b.from_strides[0], ItemSize);
  }
}

/// Rows of at least 16 bytes that are contiguous in the target, from contiguous or repeated elements.
inline void copy_rows(const copy_block& block, std::size_t item_size) {
  const copy_block b = block;
  const std::size_t bytes = static_cast<std::size_t>(b.sizes[0]) * item_size;
  for (std::int64_t row = 0; row < b.sizes[1]; ++row) {
    std::byte* to = b.to + row * b.to_strides[1];
    const std::byte* from = b.from + row * b.from_strides[1];
    if (b.from_strides[0] == 0) {
      const simd::packet<std::int64_t> filler(repeat_element(from, item_size));
      std::size_t at = 0;
      for (; at + simd::packet_bytes <= bytes; at += simd::packet_bytes) filler.store(to + at);
      for (; at < bytes; at += 16) std::memcpy(to + (at + 16 <= bytes ? at : bytes - 16), &filler, 16);
    } else if (bytes <= 128) {
      for (std::size_t at = 0; at < bytes; at += 16) {
        const std::size_t within = at + 16 <= bytes ? at : bytes - 16;
        std::memcpy(to + within, from + within, 16);
      }
    } else {
      std::memcpy(to, from, bytes);
    }
  }
}

DYN_CORE void copy_elements(copy_block b, std::size_t item_size) {
  const auto swap_dims = [&] {
    std::swap(b.sizes[0], b.sizes[1]);
    std::swap(b.to_strides[0], b.to_strides[1]);
    std::swap(b.from_strides[0], b.from_strides[1]);
  };
  const auto item = static_cast<std::int64_t>(item_size);
  if (b.sizes[1] > 1 && std::abs(b.to_strides[1]) < std::abs(b.to_strides[0])) swap_dims();
  if (b.to_strides[0] == item) {
    if (b.sizes[0] * item >= 16 && (b.from_strides[0] == item || b.from_strides[0] == 0))
      return copy_rows(b, item_size);
    if (item == 4 && b.from_strides[1] == 4) {
      if (b.sizes[0] <= 4 && b.to_strides[1] == 4 * b.sizes[0])
        shuffle_points<true>(b);
      else if (b.from_strides[0] == 4 * b.sizes[1])
        shuffle_points<false>(b);
    }
  }
  if (b.sizes[0] < 8 && b.sizes[1] > b.sizes[0]) swap_dims();
  switch (item_size) {
    case 1: return copy_each<1>(b);
    case 2: return copy_each<2>(b);
    case 4: return copy_each<4>(b);
    default: return copy_each<8>(b);
  }
}

}  // namespace dyn::detail
