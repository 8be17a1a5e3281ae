// The micro-kernel of every product: a tile of sums that stays in registers.
//
// It computes c = a b, or c += a b. Each result is one chain of additions in the order of k, starting from
// zero or from c, so it does not depend on the tile, or on where k is cut into blocks. Strides count
// elements.
#pragma once

#include <algorithm>
#include <array>
#include <dyn/core/storage.hpp>
#include <dyn/kernel/gemm/loads.hpp>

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

/// `columns`, rounded up to whole packets.
template <class T>
constexpr std::int64_t padded(std::int64_t columns) {
  return ceil_div(columns, lanes<T>) * lanes<T>;
}

/// The height of the next tile when `left` rows remain. The last two share what is left evenly, since a low
/// tile has too few sums to keep the multipliers busy.
constexpr std::int64_t next_tile_rows(std::int64_t left) {
  return left <= tile_rows ? left : left < 2 * tile_rows ? (left + 1) / 2 : tile_rows;
}

// A policy says where the left operand is. Its k runs through `segments()` segments of equal depth, and
// element k of row r in a segment is `row(segment, r)[offset(k)]`. `from_row(r)` drops the first r rows.

/// A matrix with any strides. A packed panel is one whose row stride is 1.
template <class T>
struct strided_rows {
  const T* data;
  std::int64_t row_stride, depth_stride = 1;

  DYN_INLINE static constexpr std::int64_t segments() { return 1; }
  DYN_INLINE const T* row(std::int64_t /*segment*/, std::int64_t r) const { return data + r * row_stride; }
  DYN_INLINE std::int64_t offset(std::int64_t k) const { return k * depth_stride; }
  strided_rows from_row(std::int64_t r) const { return {data + r * row_stride, row_stride, depth_stride}; }
};

/// A table of pointers to contiguous runs, `count` for each row: a pixel's channels under each tap of a
/// filter.
template <class T>
struct indirect_rows {
  const T* const* runs;  // [row][segment]
  std::int64_t count;
  std::int64_t start = 0;  // added to each pointer

  DYN_INLINE std::int64_t segments() const { return count; }
  DYN_INLINE const T* row(std::int64_t segment, std::int64_t r) const {
    return runs[r * count + segment] + start;
  }
  DYN_INLINE static std::int64_t offset(std::int64_t k) { return k; }
  indirect_rows from_row(std::int64_t r) const { return {runs + r * count, count, start}; }
};

/// Element k of row r is `data[row_offsets[r] + depth_offsets[k]]`: windows of a padded image in any layout.
template <class T>
struct offset_rows {
  const T* data;
  const std::int64_t* row_offsets;
  const std::int64_t* depth_offsets;

  DYN_INLINE static constexpr std::int64_t segments() { return 1; }
  DYN_INLINE const T* row(std::int64_t /*segment*/, std::int64_t r) const { return data + row_offsets[r]; }
  DYN_INLINE std::int64_t offset(std::int64_t k) const { return depth_offsets[k]; }
  offset_rows from_row(std::int64_t r) const { return {data, row_offsets + r, depth_offsets}; }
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

  target from(std::int64_t row, std::int64_t column) const {
    return {data + row * stride + column, stride, accumulate};
  }
};

/// Asks for the packed row that lies a few hundred cycles ahead.
template <std::int64_t Packets, class T>
DYN_INLINE void prefetch_row(const T* row) {
  constexpr std::int64_t width = Packets * lanes<T>, rows_ahead = 48;
#pragma GCC unroll 4
  for (std::int64_t j = 0; j < width; j += line_elements<T>) prefetch(row, rows_ahead * width + j);
}

/// A tile of `sizeof...(I)` sums, `Packets` to a row.
template <class T, class Rows, std::int64_t Packets, std::int64_t... I>
[[gnu::noinline]] void multiply_registers(const target<T>& c, const Rows& rows_in, panel<T> b,
                                          std::int64_t depth) {
  constexpr std::int64_t width = lanes<T>;
  const Rows a = rows_in;
  T* const out = c.data;
  const std::int64_t out_stride = c.stride;
  packet<T> sums[] = {(static_cast<void>(I), packet<T>(T{0}))...};
  if (c.accumulate) ((sums[I] = packet<T>::load(out + I / Packets * out_stride + I % Packets * width)), ...);
  for (std::int64_t segment = 0; segment < a.segments(); ++segment) {
    const T* const rows[] = {a.row(segment, I / Packets)...};
    for (std::int64_t k = 0; k < depth; ++k, b.data += b.stride) {
      const std::int64_t at = a.offset(k);
      prefetch_row<Packets>(b.data);
      ((sums[I] =
            multiply_add(packet<T>(rows[I][at]), packet<T>::load(b.data + I % Packets * width), sums[I])),
       ...);
    }
  }
  (sums[I].store(out + I / Packets * out_stride + I % Packets * width), ...);
}

template <class T, class Rows>
using tile_kernel = void (*)(const target<T>&, const Rows&, panel<T>, std::int64_t);

template <class T, class Rows, std::int64_t Packets, std::int64_t... I>
constexpr tile_kernel<T, Rows> kernel_with(std::integer_sequence<std::int64_t, I...> /*sums*/) {
  return &multiply_registers<T, Rows, Packets, I...>;
}

/// A kernel for each height and each number of packets, so that no tile computes what nobody wants.
template <class T, class Rows>
inline constexpr auto tile_kernels = []<std::int64_t... K>(std::integer_sequence<std::int64_t, K...>) {
  return std::array{kernel_with<T, Rows, K / tile_rows + 1>(
      std::make_integer_sequence<std::int64_t, (K / tile_rows + 1) * (K % tile_rows + 1)>{})...};
}(std::make_integer_sequence<std::int64_t, tile_rows * full_tile.packets>{});

/// Copies the first `columns` of each row, and with `Pads` fills the target's last packet with zeros.
template <bool Pads, class T>
[[gnu::noinline]] void copy_tile(const target<T>& to, const target<T>& from, std::int64_t rows,
                                 std::int64_t columns) {
  const std::int64_t whole = columns / lanes<T> * lanes<T>;
  for (std::int64_t r = 0; r < rows; ++r) {
    T* const out = to.data + r * to.stride;
    const T* const in = from.data + r * from.stride;
    for (std::int64_t j = 0; j < whole; j += lanes<T>) load(in + j).store(out + j);
    if constexpr (Pads)
      load_first(in + whole, columns - whole).store(out + whole);
    else
      store_first(out + whole, load(in + whole), columns - whole);
  }
}

/// One tile of 1 to `tile_rows` rows and 1 to `tile_columns` columns. `depth` is that of one segment of `a`.
template <class T, class Rows>
DYN_INLINE void multiply_tile(const target<T>& c, const Rows& a, panel<T> b, std::int64_t rows,
                              std::int64_t depth, std::int64_t columns) {
  const auto kernel =
      tile_kernels<T, Rows>[static_cast<std::size_t>((columns - 1) / lanes<T> * tile_rows + rows - 1)];
  if (columns % lanes<T> == 0) return kernel(c, a, b, depth);
  alignas(buffer_alignment) T sums[tile_rows * tile_columns<T>];
  const target<T> whole{sums, tile_columns<T>, c.accumulate};
  if (c.accumulate) copy_tile<true>(whole, c, rows, columns);
  kernel(whole, a, b, depth);
  copy_tile<false>(c, whole, rows, columns);
}

/// A block of any size. A tile's rows of `a` stay in L1 while `b` goes by, so `b` should fit in half of L2.
/// `b` is anything whose `at(column)` gives a panel. `is_cached` says that `a` has just been written.
template <class T, class Rows, class Panels>
void multiply_block(const target<T>& c, const Rows& a, const Panels& b, std::int64_t rows, std::int64_t depth,
                    std::int64_t columns, bool is_cached = false) {
  // The next rows of a deep block are fetched a part with each tile, or its first tile would wait for them.
  constexpr std::int64_t line = line_elements<T>;
  const std::int64_t part = is_cached || depth < 8 * line || columns == 0
                                ? 0
                                : ceil_div(depth, ceil_div(columns, tile_columns<T>) * line) * line;
  for (std::int64_t i = 0, height = 0; i < rows; i += height) {
    height = next_tile_rows(rows - i);
    const Rows strip = a.from_row(i);
    const std::int64_t below = height + next_tile_rows(rows - i - height);
    for (std::int64_t j = 0, k = 0; j < columns; j += tile_columns<T>) {
      for (const std::int64_t stop = std::min(k + part, depth); k < stop; k += line) {
        for (std::int64_t r = height; r < below; ++r)
          __builtin_prefetch(strip.row(0, r) + strip.offset(k), 0, 2);
      }
      multiply_tile(c.from(i, j), strip, b.at(j), height, depth, std::min(tile_columns<T>, columns - j));
    }
  }
}

}  // namespace dyn::detail::gemm
