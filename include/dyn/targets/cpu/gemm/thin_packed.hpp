// The thin products on a packed right operand, with the same bits as on the operand itself.
#pragma once

#include <dyn/targets/cpu/gemm/kept.hpp>

namespace dyn::detail::gemm {

/// A long dot product is summed in pieces, which keeps its error small.
inline constexpr std::int64_t dot_piece = 8192;

template <class T>
class packed_thin {
  static constexpr std::int64_t width = lanes<T>, packets = full_tile.packets;
  /// Several runs through memory are read faster than one, and give the multipliers enough sums.
  static constexpr std::int64_t panels_together = 4;
  /// The rows of a panel that dot products read again and again, while they fetch the next.
  static constexpr std::int64_t block_depth = 64;

 public:
  /// The columns that are best multiplied at once.
  static constexpr std::int64_t unit = panels_together * tile_columns<T>;

  /// Multiplies `a` by the first `n` columns of `b`.
  static void multiply(const problem& p, matrix<T> c, matrix<const T> a, const packed_panels<T>& b,
                       std::int64_t n) {
    alignas(buffer_alignment) T totals[few_rows * unit];
    for (std::int64_t j = 0, count = 0; j < n; j += count) {
      count = p.how == path::sweep && n - j >= unit ? unit : std::min(tile_columns<T>, n - j);
      if (count == unit) {
        const bool in_place = c.column_stride == 1;
        sweep(in_place ? c.data + j : totals, a, b.at(j).data, p.k,
              std::make_integer_sequence<std::int64_t, panels_together * packets>{});
        if (in_place) continue;
      } else if (p.how == path::sweep) {
        multiply_block(target<T>{totals, unit}, strided_rows<T>{a.data, 0, a.column_stride}, b.from(0, j), 1,
                       p.k, padded<T>(count), {}, chain_length(p.k));
      } else {
        dots(totals, a, b.at(j), p.m, p.k);
      }
      for (std::int64_t i = 0; i < p.m; ++i) {
        for (std::int64_t d = 0; d < count; ++d) *c.from(i, j + d).data = totals[i * unit + d];
      }
    }
  }

 private:
  template <std::int64_t... I>
  [[gnu::noinline]] static void sweep(T* totals, matrix<const T> a, const T* b, std::int64_t k,
                                      std::integer_sequence<std::int64_t, I...> /*sums*/) {
    const std::int64_t next_panel = k * tile_columns<T>;
    const std::int64_t chain = chain_length(k);
    for (std::int64_t start = 0; start < k; start += chain) {
      packet<T> sums[] = {(static_cast<void>(I), packet<T>(T{0}))...};
      for (std::int64_t q = start, stop = std::min(start + chain, k); q < stop; ++q, b += tile_columns<T>) {
        const packet<T> x = *a.from(0, q).data;
        ((sums[I] = multiply_add(x, load(b + I / packets * next_panel + I % packets * width), sums[I])), ...);
      }
      if (start > 0) ((sums[I] = sums[I] + load(totals + I * width)), ...);
      (sums[I].store(totals + I * width), ...);
    }
  }

  /// Adds `rounds` terms to each of `width` sums: sum `L` takes the rows `L`, `L + width` and so on.
  template <std::int64_t... L>
  [[gnu::noinline]] static void add_rounds(packet<T>* kept_sums, const T* a, panel<T> b, std::int64_t rounds,
                                           std::integer_sequence<std::int64_t, L...> /*lanes*/) {
    packet<T> sums[] = {kept_sums[L]...};
    for (; rounds > 0; --rounds, a += width, b.data += width * b.stride) {
      (prefetch(b.data, (block_depth + L) * b.stride), ...);
      ((sums[L] = multiply_add<T>(a[L], load(b.data + L * b.stride), sums[L])), ...);
    }
    ((kept_sums[L] = sums[L]), ...);
  }

  /// In `thin_product::dots`, a column's sums are the lanes of one packet. Here each of those lanes is a
  /// packet of columns.
  [[gnu::noinline]] static void dots(T* totals, matrix<const T> a, panel<T> b, std::int64_t m,
                                     std::int64_t k) {
    const std::int64_t used = b.stride / width;
    for (std::int64_t i = 0; i < m; ++i) std::fill_n(totals + i * unit, b.stride, T{0});
    for (std::int64_t start = 0; start < k; start += dot_piece) {
      const std::int64_t stop = std::min(start + dot_piece, k);
      packet<T> all_sums[few_rows * packets][width];
      for (std::int64_t s = 0; s < m * used; ++s) std::fill_n(all_sums[s], width, T{0});
      for (std::int64_t q = start; q < stop; q += block_depth) {
        const std::int64_t rounds = std::min(block_depth, stop - q) / width;
        for (std::int64_t i = 0; i < m; ++i) {
          for (std::int64_t j = 0; j < used; ++j) {
            add_rounds(all_sums[i * used + j], a.from(i, q).data,
                       {b.data + q * b.stride + j * width, b.stride}, rounds,
                       std::make_integer_sequence<std::int64_t, width>{});
          }
        }
      }
      for (std::int64_t i = 0; i < m; ++i) {
        for (std::int64_t j = 0; j < used; ++j) {
          packet<T>* const sums = all_sums[i * used + j];
          for (std::int64_t q = stop / width * width; q < stop; ++q)
            sums[q % width] =
                multiply_add<T>(*a.from(i, q).data, load(b.data + q * b.stride + j * width), sums[q % width]);
          for (std::int64_t distance = width / 2; distance > 0; distance /= 2) {  // as `sum_lanes` does
            for (std::int64_t l = 0; l < distance; ++l) sums[l] = sums[l] + sums[l + distance];
          }
          T* const total = totals + i * unit + j * width;
          (load(total) + sums[0]).store(total);
        }
      }
    }
  }
};

}  // namespace dyn::detail::gemm
