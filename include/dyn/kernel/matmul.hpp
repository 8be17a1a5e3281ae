// The matrix product: a register tile on packets, over blocks of fixed size.
//
// Each result is one chain of additions in the order of k, so it does not depend on the blocks or the
// threads.
#pragma once

#include <algorithm>
#include <cstring>
#include <dyn/core/storage.hpp>
#include <dyn/kernel/copy.hpp>
#include <dyn/kernel/packet.hpp>
#include <dyn/kernel/parallel.hpp>
#include <utility>

namespace dyn::detail {

/// One matrix of a batch. Strides count elements.
template <class T>
struct matrix_ref {
  T* data;
  std::int64_t row_stride, column_stride;
};

template <class T>
class matmul_kernel {
  using packet = simd::packet<T>;
  static constexpr std::int64_t lanes = packet::lanes;
  static constexpr std::int64_t item = sizeof(T);
  // Twelve sums, two packets of b and one of a fill the 16 registers of SSE2 and AVX2.
  static constexpr std::int64_t tile_rows = 6;
  static constexpr std::int64_t tile_columns = 2 * lanes;
  static constexpr std::int64_t block_depth = 256;            // a strip of b stays in L1
  static constexpr std::int64_t block_rows = 32 * tile_rows;  // a block of a stays in L2
  static constexpr std::int64_t block_columns = 4 * tile_columns;

  DYN_INLINE static packet multiply_add(packet a, packet b, packet sum) {
    if constexpr (std::floating_point<T>)
      return simd::fma(a, b, sum);
    else
      return a * b + sum;
  }

  /// Adds `depth` products to a tile of sums. Rows past the last repeat it, and are dropped by the caller.
  template <std::size_t... R>
  static void multiply_tile(T* sums, matrix_ref<const T> a, std::int64_t rows, const T* strip,
                            std::int64_t depth, std::index_sequence<R...> /*rows*/) {
    const T* row[] = {a.data + std::min<std::int64_t>(R, rows - 1) * a.row_stride...};
    packet left[] = {packet::load(sums + R * tile_columns)...};
    packet right[] = {packet::load(sums + R * tile_columns + lanes)...};
    for (std::int64_t k = 0; k < depth; ++k) {
      const packet b_left = packet::load(strip + k * tile_columns);
      const packet b_right = packet::load(strip + k * tile_columns + lanes);
      const auto add_row = [&](packet x, packet& l, packet& r) __attribute__((always_inline)) {
        l = multiply_add(x, b_left, l);
        r = multiply_add(x, b_right, r);
      };
      (add_row(row[R][k * a.column_stride], left[R], right[R]), ...);
    }
    (left[R].store(sums + R * tile_columns), ...);
    (right[R].store(sums + R * tile_columns + lanes), ...);
  }

  static void copy(matrix_ref<T> to, matrix_ref<const T> from, std::int64_t rows, std::int64_t columns) {
    copy_elements({reinterpret_cast<std::byte*>(to.data),
                   reinterpret_cast<const std::byte*>(from.data),
                   {columns, rows},
                   {to.column_stride * item, to.row_stride * item},
                   {from.column_stride * item, from.row_stride * item}},
                  sizeof(T));
  }

  template <class U>
  static matrix_ref<U> from(matrix_ref<U> m, std::int64_t row, std::int64_t column) {
    return {m.data + row * m.row_stride + column * m.column_stride, m.row_stride, m.column_stride};
  }

  static void multiply_block(matrix_ref<T> c, matrix_ref<const T> a, matrix_ref<const T> b, std::int64_t m,
                             std::int64_t k, std::int64_t n) {
    alignas(buffer_alignment) T strip[block_depth * tile_columns];
    alignas(buffer_alignment) T sums[block_rows * tile_columns];
    for (std::int64_t j = 0; j < n; j += tile_columns) {
      const std::int64_t columns = std::min(tile_columns, n - j);
      std::fill_n(sums, ceil_div(m, tile_rows) * tile_rows * tile_columns, T{0});
      if (columns < tile_columns) std::fill_n(strip, std::min(block_depth, k) * tile_columns, T{0});
      for (std::int64_t p = 0; p < k; p += block_depth) {
        const std::int64_t depth = std::min(block_depth, k - p);
        copy({strip, tile_columns, 1}, from(b, p, j), depth, columns);
        for (std::int64_t i = 0; i < m; i += tile_rows) {
          multiply_tile(sums + i * tile_columns, from(a, i, p), m - i, strip, depth,
                        std::make_index_sequence<tile_rows>{});
        }
      }
      copy(from(c, 0, j), {sums, tile_columns, 1}, m, columns);
    }
  }

  /// Matrix number `index` of an array whose leading dimensions are the batch.
  template <class U>
  static matrix_ref<U> matrix(const array_ref& array, std::int64_t index) {
    const std::size_t rank = array.sizes.size();
    auto* data = reinterpret_cast<U*>(array.data);
    for (std::size_t d = rank - 2; d-- > 0; index /= array.sizes[d])
      data += index % array.sizes[d] * array.strides[d];
    return {data, array.strides[rank - 2], array.strides[rank - 1]};
  }

 public:
  /// The three arrays have one rank, of 2 or more, and the same batch sizes.
  static void run(const array_ref& c, const array_ref& a, const array_ref& b) {
    const std::size_t rank = c.sizes.size();
    const std::int64_t m = c.sizes[rank - 2], n = c.sizes[rank - 1], k = a.sizes[rank - 1];
    std::int64_t batch = 1;
    for (std::size_t d = 0; d + 2 < rank; ++d) batch *= c.sizes[d];
    const std::int64_t across = ceil_div(n, block_columns);
    const std::int64_t blocks = ceil_div(m, block_rows) * across;
    const double cycles = static_cast<double>(batch * (m + tile_rows) * n) * static_cast<double>(k) / lanes;
    parallel_for(team_size(cycles, batch * blocks), batch * blocks,
                 [&](int, std::int64_t first, std::int64_t last) {
                   for (std::int64_t task = first; task < last; ++task) {
                     const std::int64_t i = task % blocks / across * block_rows;
                     const std::int64_t j = task % across * block_columns;
                     multiply_block(from(matrix<T>(c, task / blocks), i, j),
                                    from(matrix<const T>(a, task / blocks), k > 0 ? i : 0, 0),
                                    from(matrix<const T>(b, task / blocks), 0, k > 0 ? j : 0),
                                    std::min(block_rows, m - i), k, std::min(block_columns, n - j));
                   }
                 });
  }
};

}  // namespace dyn::detail
