// Copies a block by the fastest loop that its strides allow.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <dyn/core/config.hpp>
#include <dyn/targets/cpu/copy.hpp>
#include <dyn/targets/cpu/transposes.hpp>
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

/// Copies contiguous rows of `Piece` to `2 * Piece` bytes, each as two pieces that may overlap.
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

/// Fills each row, of at least 16 bytes, with one repeated element. The last store of a row overlaps the one
/// before.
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

/// Copies contiguous rows of more than 32 bytes. `memcpy` starts slowly, and a tile is never long.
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

/// For a target whose rows are contiguous. Returns false unless each row of the source is contiguous too, or
/// is one element, and is long enough to move in pieces.
inline bool copy_by_rows(const copy_block& b, std::int64_t item) {
  const auto bytes = static_cast<std::size_t>(b.sizes[0] * item);
  if (b.from_strides[0] == item && bytes >= 4) {
    bytes > 32    ? copy_rows(b, bytes)
    : bytes >= 16 ? copy_short_rows<16>(b, bytes)
    : bytes >= 8  ? copy_short_rows<8>(b, bytes)
                  : copy_short_rows<4>(b, bytes);
    return true;
  }
  if (b.from_strides[0] != 0 || bytes < 16) return false;
  item == 1   ? fill_rows<std::uint8_t>(b)
  : item == 2 ? fill_rows<std::uint16_t>(b)
  : item == 4 ? fill_rows<std::uint32_t>(b)
              : fill_rows<std::uint64_t>(b);
  return true;
}

inline void swap_dims(copy_block& b) {
  std::swap(b.sizes[0], b.sizes[1]);
  std::swap(b.to_strides[0], b.to_strides[1]);
  std::swap(b.from_strides[0], b.from_strides[1]);
}

DYN_CORE void copy_elements(copy_block b, std::size_t item_size) {
  constexpr std::int64_t short_row = 8;            // elements: too few to be worth an inner loop
  if (b.sizes[0] == 0 || b.sizes[1] == 0) return;  // an empty array may point nowhere
  const auto item = static_cast<std::int64_t>(item_size);
  if (b.sizes[1] > 1 && std::abs(b.to_strides[1]) < std::abs(b.to_strides[0])) swap_dims(b);
  if (b.to_strides[0] == item && (copy_by_rows(b, item) || copy_by_shuffles(b, item))) return;
  if (b.sizes[0] < short_row && b.sizes[1] > b.sizes[0]) swap_dims(b);
  switch (item_size) {
    case 1: return copy_each<1>(b);
    case 2: return copy_each<2>(b);
    case 4: return copy_each<4>(b);
    default: return copy_each<8>(b);
  }
}

}  // namespace dyn::detail
