// The size of a tile, and the forms in which the micro-kernel takes its operands, with strides in elements.
#pragma once

#include <algorithm>
#include <dyn/core/storage.hpp>
#include <dyn/targets/cpu/gemm/loads.hpp>
#include <span>

namespace dyn::detail::gemm {

struct tile_shape {
  std::int64_t rows, packets;
};

/// The sums, a row of b and one element of a must fit the registers.
#if defined(EIGEN_VECTORIZE_AVX512)
inline constexpr tile_shape full_tile{8, 3};  // of 32
#elif defined(__aarch64__)
inline constexpr tile_shape full_tile{6, 4};  // of 32
#else
inline constexpr tile_shape full_tile{6, 2};  // of 16: SSE2 and AVX2
#endif

inline constexpr std::int64_t tile_rows = full_tile.rows;
template <class T>
inline constexpr std::int64_t tile_columns = full_tile.packets * lanes<T>;

/// What a kernel may count on keeping in L1, of which another thread on the core may take the other half.
inline constexpr std::int64_t half_l1_bytes = std::int64_t{16} << 10;

/// What one core reads from memory.
inline constexpr double bytes_per_cycle = 8;

/// `columns`, rounded up to whole packets.
template <class T>
constexpr std::int64_t padded(std::int64_t columns) {
  return ceil_div(columns, lanes<T>) * lanes<T>;
}

/// The size of the fewest equal pieces, of at most `most`, that cover `total`. It and `most` are multiples of
/// `unit`.
constexpr std::int64_t even_piece(std::int64_t total, std::int64_t most, std::int64_t unit) {
  const std::int64_t pieces = std::max<std::int64_t>(ceil_div(total, most), 1);
  return std::max<std::int64_t>(ceil_div(ceil_div(total, pieces), unit), 1) * unit;
}

/// Once a sum is large, each further term rounds it. So `depth` terms are summed in chains of this many, each
/// from zero, and those are added in order. It depends on the depth alone, and not on any block.
constexpr std::int64_t chain_length(std::int64_t depth) { return even_piece(depth, 256, 16); }

/// The height of the next tile when `left` rows remain. The last two share what is left evenly, since a low
/// tile has too few sums to keep the multipliers busy.
constexpr std::int64_t next_tile_rows(std::int64_t left) {
  return left <= tile_rows ? left : left < 2 * tile_rows ? (left + 1) / 2 : tile_rows;
}

// A policy says where the left operand is: element k of row r is `row(r)[offset(k)]`. `from(r, k)` is what
// lies from there on.

/// A matrix with any strides.
template <class T>
struct strided_rows {
  const T* data;
  std::int64_t row_stride, depth_stride = 1;

  DYN_INLINE const T* row(std::int64_t r) const { return data + r * row_stride; }
  DYN_INLINE std::int64_t offset(std::int64_t k) const { return k * depth_stride; }
  strided_rows from(std::int64_t r, std::int64_t k) const {
    return {row(r) + offset(k), row_stride, depth_stride};
  }
};

/// Element k of row r is `data[row_offsets[r] + depth_offsets[k]]`: windows of a padded image in any layout.
template <class T>
struct offset_rows {
  const T* data;
  const std::int64_t* row_offsets;
  const std::int64_t* depth_offsets;

  DYN_INLINE const T* row(std::int64_t r) const { return data + row_offsets[r]; }
  DYN_INLINE std::int64_t offset(std::int64_t k) const { return depth_offsets[k]; }
  offset_rows from(std::int64_t r, std::int64_t k) const {
    return {data, row_offsets + r, depth_offsets + k};
  }
};

/// Up to `tile_columns` columns of the right operand. Each row must be readable up to a whole packet.
template <class T>
struct panel {
  const T* data;
  std::int64_t stride;
};

/// The right operand as `pack_panels` leaves it: panels one after another, of which only the last is narrow.
template <class T>
struct packed_panels {
  const T* data;
  std::int64_t depth, columns;
  std::int64_t first_row = 0;

  static constexpr std::int64_t elements(std::int64_t depth, std::int64_t columns) {
    return depth * padded<T>(columns);
  }
  /// The panel that starts at `column`, a multiple of `tile_columns`.
  panel<T> at(std::int64_t column) const {
    const std::int64_t width = std::min(tile_columns<T>, padded<T>(columns - column));
    return {data + column * depth + first_row * width, width};
  }
  /// Up to `rows` rows of the first panel.
  std::span<const T> first_rows(std::int64_t rows) const {
    const panel<T> first = at(0);
    return {first.data, static_cast<std::size_t>(std::min(rows, depth - first_row) * first.stride)};
  }
  /// What lies from `row` down and from `column`, a multiple of `tile_columns`, to the right.
  packed_panels from(std::int64_t row, std::int64_t column) const {
    return {data + column * depth, depth, columns - column, first_row + row};
  }
};

/// Where results go. Its rows are contiguous.
template <class T>
struct target {
  T* data;
  std::int64_t stride;
  bool accumulate = false;
  /// If it is not null, this row is added to each finished one. It must be readable up to a whole packet.
  const T* bias = nullptr;

  target from(std::int64_t row, std::int64_t column) const {
    return {data + row * stride + column, stride, accumulate, bias != nullptr ? bias + column : nullptr};
  }
};

}  // namespace dyn::detail::gemm
