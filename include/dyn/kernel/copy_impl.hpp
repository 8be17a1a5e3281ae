// The loops behind a strided copy: whole rows, fills, and the general case.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <dyn/core/config.hpp>
#include <dyn/kernel/copy.hpp>
#include <dyn/kernel/transposes.hpp>
#include <utility>

namespace dyn::detail {

template <std::size_t ItemSize>
void copy_each(const copy_block& block) {
  const copy_block b = block;  // a local, so that the stores cannot seem to change it
  for (std::int64_t row = 0; row < b.sizes[1]; ++row) {
    std::byte* to = b.to + row * b.to_strides[1];
    const std::byte* from = b.from + row * b.from_strides[1];
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < b.sizes[0]; ++i)
      std::memcpy(to + i * b.to_strides[0], from + i * b.from_strides[0], ItemSize);
  }
}

/// Contiguous rows of `Piece` to twice as many bytes, each as two pieces that may overlap.
template <std::size_t Piece>
void copy_short_rows(const copy_block& block, std::size_t bytes) {
  const copy_block b = block;
  for (std::int64_t row = 0; row < b.sizes[1]; ++row) {
    std::byte* const to = b.to + row * b.to_strides[1];
    const std::byte* const from = b.from + row * b.from_strides[1];
    std::memcpy(to, from, Piece);
    std::memcpy(to + bytes - Piece, from + bytes - Piece, Piece);
  }
}

/// Rows of at least 16 bytes, each of one element. The last store of a row overlaps the one before.
template <class Bits>
void fill_rows(const copy_block& block) {
  const copy_block b = block;
  const std::size_t bytes = static_cast<std::size_t>(b.sizes[0]) * sizeof(Bits);
  for (std::int64_t row = 0; row < b.sizes[1]; ++row) {
    std::byte* const to = b.to + row * b.to_strides[1];
    Bits element;
    std::memcpy(&element, b.from + row * b.from_strides[1], sizeof element);
    const auto filler = element - simd::vector<Bits, simd::packet_bytes / sizeof(Bits)>{};
    if (bytes >= sizeof filler) {
      for (std::size_t at = 0; at + sizeof filler < bytes; at += sizeof filler)
        std::memcpy(to + at, &filler, sizeof filler);
      std::memcpy(to + bytes - sizeof filler, &filler, sizeof filler);
    } else {
      for (std::size_t at = 0; at < bytes; at += 16) std::memcpy(to + std::min(at, bytes - 16), &filler, 16);
    }
  }
}

/// Contiguous rows of more than 32 bytes. The C library's copy starts slowly, and a tile is never long.
inline void copy_rows(const copy_block& block, std::size_t bytes) {
  static constexpr std::size_t piece = 32;
  const copy_block b = block;
  const auto copy_piece = [](std::byte* to, const std::byte* from) {
    constexpr std::size_t part = std::min(piece, simd::packet_bytes);
    for (std::size_t at = 0; at < piece; at += part) {
      simd::vector<std::int32_t, part / 4> lanes;
      std::memcpy(&lanes, from + at, part);
      std::memcpy(to + at, &lanes, part);
    }
  };
  for (std::int64_t row = 0; row < b.sizes[1]; ++row) {
    std::byte* const to = b.to + row * b.to_strides[1];
    const std::byte* const from = b.from + row * b.from_strides[1];
    copy_piece(to, from);
    for (std::size_t at = piece - reinterpret_cast<std::uintptr_t>(to) % piece; at + piece < bytes;
         at += piece)
      copy_piece(to + at, from + at);
    copy_piece(to + bytes - piece, from + bytes - piece);
  }
}

DYN_CORE void copy_elements(copy_block b, std::size_t item_size) {
  if (b.sizes[0] == 0 || b.sizes[1] == 0) return;  // an empty array may point nowhere
  const auto swap_dims = [&] {
    std::swap(b.sizes[0], b.sizes[1]);
    std::swap(b.to_strides[0], b.to_strides[1]);
    std::swap(b.from_strides[0], b.from_strides[1]);
  };
  const auto item = static_cast<std::int64_t>(item_size);
  if (b.sizes[1] > 1 && std::abs(b.to_strides[1]) < std::abs(b.to_strides[0])) swap_dims();
  if (b.to_strides[0] == item) {
    const std::size_t bytes = static_cast<std::size_t>(b.sizes[0]) * item_size;
    if (b.from_strides[0] == item && bytes >= 4 && bytes <= 32) {
      return bytes >= 16  ? copy_short_rows<16>(b, bytes)
             : bytes >= 8 ? copy_short_rows<8>(b, bytes)
                          : copy_short_rows<4>(b, bytes);
    }
    if (b.from_strides[0] == item && bytes > 32) return copy_rows(b, bytes);
    if (b.from_strides[0] == 0 && bytes >= 16) {
      if (item <= 2) return item == 1 ? fill_rows<std::uint8_t>(b) : fill_rows<std::uint16_t>(b);
      return item == 4 ? fill_rows<std::uint32_t>(b) : fill_rows<std::uint64_t>(b);
    }
    if (item == 4 && b.from_strides[1] == 4) {
      if (b.sizes[0] <= 4 && b.to_strides[1] == 4 * b.sizes[0])
        shuffle_points<true>(b);
      else if (b.from_strides[0] == 4 * b.sizes[1])
        shuffle_points<false>(b);
    }
    if (b.from_strides[1] == item && std::min(b.sizes[0], b.sizes[1]) * item >= 16) {
      if (item == 2) return transpose_squares<std::uint16_t>(b, std::make_index_sequence<8>{});
      if (item == 4) return transpose_squares<std::uint32_t>(b, std::make_index_sequence<4>{});
      if (item == 8) return transpose_squares<std::uint64_t>(b, std::make_index_sequence<2>{});
    }
  }
  if (item == 4 && b.to_strides[0] == 4 && b.sizes[0] > 16 &&
      (b.from_strides[0] == 8 || b.from_strides[0] == 12)) {
    const std::int64_t done = b.from_strides[0] == 8
                                  ? point_shuffle<2, false>::pick(b, std::make_index_sequence<2>{})
                                  : point_shuffle<3, false>::pick(b, std::make_index_sequence<3>{});
    b.sizes[0] -= done;
    b.to += done * 4;
    b.from += done * b.from_strides[0];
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
