// The micro-kernels of every product: a tile of sums that stays in registers.
//
// They compute c = a b, or c += a b. Each sum is one chain of additions in the order of k, starting from
// zero, so it does not depend on the kernel or on the tile.
#pragma once

#include <array>
#include <dyn/targets/cpu/gemm/operands.hpp>

namespace dyn::detail::gemm {

/// Asks for the packed row that lies a few hundred cycles ahead.
template <std::int64_t Packets, class T>
DYN_INLINE void prefetch_row(const T* row) {
  constexpr std::int64_t width = Packets * lanes<T>, rows_ahead = 48;
#pragma GCC unroll 4
  for (std::int64_t j = 0; j < width; j += line_elements<T>) prefetch(row, rows_ahead * width + j);
}

/// Any tile of `sizeof...(I)` sums, `Packets` to a row.
template <class T, class Rows, std::int64_t Packets, std::int64_t... I>
[[gnu::noinline]] void multiply_registers(const target<T>& c_in, const Rows& rows_in, panel<T> b,
                                          std::int64_t depth) {
  constexpr std::int64_t width = lanes<T>;
  const Rows a = rows_in;
  const target<T> c = c_in;
  packet<T> sums[] = {(static_cast<void>(I), packet<T>(T{0}))...};
  const T* const rows[] = {a.row(I / Packets)...};
  for (std::int64_t k = 0; k < depth; ++k, b.data += b.stride) {
    const std::int64_t at = a.offset(k);
    prefetch_row<Packets>(b.data);
    (accumulate<T>(sums[I], rows[I][at], load(b.data + I % Packets * width)), ...);
  }
  if (c.accumulate) ((sums[I] = sums[I] + load(c.data + I / Packets * c.stride + I % Packets * width)), ...);
  if (c.bias != nullptr) ((sums[I] = sums[I] + load(c.bias + I % Packets * width)), ...);
  (sums[I].store(c.data + I / Packets * c.stride + I % Packets * width), ...);
}

template <class T, class Rows, std::int64_t Packets, std::int64_t... I>
constexpr auto kernel_with(std::integer_sequence<std::int64_t, I...> /*sums*/) {
  return &multiply_registers<T, Rows, Packets, I...>;
}

/// A kernel for each height and each number of packets, so that no tile computes what nobody wants.
template <class T, class Rows>
inline constexpr auto tile_kernels = []<std::int64_t... K>(std::integer_sequence<std::int64_t, K...>) {
  return std::array{kernel_with<T, Rows, K / tile_rows + 1>(
      std::make_integer_sequence<std::int64_t, (K / tile_rows + 1) * (K % tile_rows + 1)>{})...};
}(std::make_integer_sequence<std::int64_t, tile_rows * full_tile.packets>{});

/// Memory that `multiply_column` brings into L2 as it goes, so that the next panel need not wait for it.
struct lookahead {
  std::uintptr_t address = 0, step = 0;

  DYN_INLINE void fetch() {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    address += step;
  }
  /// Every line that `steps` calls of `fetch` would pass.
  void fetch_lines(std::int64_t steps) {
    lookahead lines{address, 64};
    address += step * static_cast<std::uintptr_t>(steps);
    while (lines.address < address) lines.fetch();
  }
};

/// The heights that `multiply_column` has, and the steps of k in each turn of its loop.
inline constexpr std::int64_t least_column_rows = tile_rows - 2, turn_depth = 4;

/// The cache lines that each turn of `multiply_column` prefetches. Lower tiles are those of a block with few
/// rows, and so few turns.
constexpr std::int64_t fetches_in_turn(std::int64_t height) {
  return ceil_div(full_tile.packets * simd::packet_bytes, 64) * (height == tile_rows ? 1 : 2);
}

/// Where nearly all the time goes: `tiles` tiles, one below another, on a whole packed panel. A strided `a`
/// must have contiguous rows. The loop has hardly an instruction but its loads and products, because a core
/// that runs two threads decodes only half as many for each.
template <class T, class Rows, std::int64_t... I>
[[gnu::noinline]] void multiply_column(const target<T>& c_in, const Rows& rows_in, const T* panel_data,
                                       std::int64_t depth, std::int64_t tiles, lookahead& next_panel) {
  constexpr std::int64_t packets = full_tile.packets, height = sizeof...(I) / packets, width = lanes<T>;
  constexpr std::int64_t fetches = fetches_in_turn(height);
  constexpr bool is_strided = std::same_as<Rows, strided_rows<T>>;
  const std::int64_t whole = depth / turn_depth * turn_depth;
  Rows a = rows_in;
  target<T> c = c_in;
  lookahead ahead = next_panel;
  for (; tiles > 0; --tiles, a = a.from(height, 0), c.data += height * c.stride) {
    packet<T> sums[] = {(static_cast<void>(I), packet<T>(T{0}))...};
    const T* rows[height];
#pragma GCC unroll 8
    for (std::int64_t r = 0; r < height; ++r) {
      rows[r] = a.row(r) + (is_strided ? whole : 0);
      hide(rows[r]);
#pragma GCC unroll 4
      for (std::int64_t j = 0; j < tile_columns<T>; j += line_elements<T>) prefetch(c.data, r * c.stride + j);
    }
    const T* b = panel_data;
    // `k` counts from `whole`, so that the loop needs no comparison.
    const auto step = [&](std::int64_t k, std::int64_t more) __attribute__((always_inline)) {
      // A panel of wider packets is too large for L1.
      if constexpr (simd::packet_bytes == 64) prefetch_row<packets>(b);
      if constexpr (is_strided) {
        (accumulate<T>(sums[I], (rows[I / packets] + k)[more], load(b + I % packets * width)), ...);
      } else {
        const std::int64_t at = (a.depth_offsets + whole + k)[more];
        (accumulate<T>(sums[I], rows[I / packets][at], load(b + I % packets * width)), ...);
      }
      b += tile_columns<T>;
    };
    for (std::int64_t k = -whole; k < 0; k += turn_depth) {
      hide(k);
#pragma GCC unroll 6
      for (std::int64_t line = 0; line < fetches; ++line) ahead.fetch();
#pragma GCC unroll 4
      for (std::int64_t more = 0; more < turn_depth; ++more) step(k, more);
    }
#pragma GCC unroll 1
    for (std::int64_t k = 0; k < depth - whole; ++k) {
      hide(k);
      step(k, 0);
    }
    if (c.accumulate)
      ((sums[I] = sums[I] + load(c.data + I / packets * c.stride + I % packets * width)), ...);
    if (c.bias != nullptr) ((sums[I] = sums[I] + load(c.bias + I % packets * width)), ...);
    (sums[I].store(c.data + I / packets * c.stride + I % packets * width), ...);
  }
  next_panel = ahead;
}

template <class T, class Rows, std::int64_t... I>
constexpr auto column_kernel_with(std::integer_sequence<std::int64_t, I...> /*sums*/) {
  return &multiply_column<T, Rows, I...>;
}

/// The `multiply_column` kernel for each height, from `least_column_rows`.
template <class T, class Rows>
inline constexpr auto column_kernels = []<std::int64_t... K>(std::integer_sequence<std::int64_t, K...>) {
  return std::array{column_kernel_with<T, Rows>(
      std::make_integer_sequence<std::int64_t, (least_column_rows + K) * full_tile.packets>{})...};
}(std::make_integer_sequence<std::int64_t, tile_rows - least_column_rows + 1>{});

}  // namespace dyn::detail::gemm
