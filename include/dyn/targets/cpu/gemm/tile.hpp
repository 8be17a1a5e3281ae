// Cuts a block of a product into tiles, and gives each to its micro-kernel.
#pragma once

#include <dyn/targets/cpu/gemm/registers.hpp>
#include <span>

namespace dyn::detail::gemm {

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

/// One tile of 1 to `tile_rows` rows and 1 to `tile_columns` columns.
template <class T, class Rows>
DYN_INLINE void multiply_tile(const target<T>& c, const Rows& a, panel<T> b, std::int64_t rows,
                              std::int64_t depth, std::int64_t columns) {
  const auto kernel =
      tile_kernels<T, Rows>[static_cast<std::size_t>((columns - 1) / lanes<T> * tile_rows + rows - 1)];
  if (columns % lanes<T> == 0) return kernel(c, a, b, depth);
  alignas(buffer_alignment) T sums[tile_rows * tile_columns<T>];
  const target<T> whole{sums, tile_columns<T>, c.accumulate, c.bias};
  if (c.accumulate) copy_tile<true>(whole, c, rows, columns);
  kernel(whole, a, b, depth);
  copy_tile<false>(c, whole, rows, columns);
}

/// Tiles of one height, one below another.
struct tile_stack {
  std::int64_t first_row, height, tiles;
};

/// The fewest tiles that cover the rows, as even as can be: a low one has too few sums to keep the
/// multipliers busy.
inline std::array<tile_stack, 2> stacks_for(std::int64_t rows) {
  const std::int64_t tiles = ceil_div(rows, tile_rows), height = ceil_div(rows, tiles);
  const std::int64_t lower = tiles * height - rows;
  return {{{0, height, tiles - lower}, {(tiles - lower) * height, height - 1, lower}}};
}

/// A stack of tiles on one panel. Only the column kernels fetch `ahead` for free, so the others do it only if
/// they `must_fetch`.
template <class T, class Rows>
DYN_INLINE void multiply_stack(const target<T>& c, const Rows& a, panel<T> b, const tile_stack& stack,
                               std::int64_t depth, std::int64_t columns, lookahead& ahead, bool must_fetch) {
  if constexpr (std::floating_point<T>) {
    bool suits = columns == tile_columns<T> && b.stride == columns && stack.height >= least_column_rows &&
                 depth >= turn_depth;
    if constexpr (std::same_as<Rows, strided_rows<T>>) suits = suits && a.depth_stride == 1;
    if (suits) {
      return column_kernels<T, Rows>[static_cast<std::size_t>(stack.height - least_column_rows)](
          c, a, b.data, depth, stack.tiles, ahead);
    }
  }
  for (std::int64_t i = 0; i < stack.tiles * stack.height; i += stack.height) {
    if (must_fetch) ahead.fetch_lines(fetches_in_turn(stack.height) * (depth / turn_depth));
    multiply_tile(c.from(i, 0), a.from(i, 0), b, stack.height, depth, columns);
  }
}

/// Multiplies a block of any size. A panel of `b` stays in L1 while the rows of `a` go by, so those should
/// fit in half of L2. Meanwhile the next panel is fetched, and `b` may come from memory at no cost.
///
/// `b` is anything whose `at(column)` gives a panel. `afterwards` is what the caller will want next, and is
/// fetched with the last panel. The sums start anew after each `chain` terms, or never if that is 0.
template <class T, class Rows, class Panels>
[[gnu::noinline]] void multiply_block(const target<T>& c, const Rows& a, const Panels& b, std::int64_t rows,
                                      std::int64_t depth, std::int64_t columns,
                                      std::type_identity_t<std::span<const T>> afterwards = {},
                                      std::int64_t chain = 0) {
  if (rows == 0) return;
  if (chain == 0) chain = depth + 1;
  constexpr std::int64_t width = tile_columns<T>;
  const std::array<tile_stack, 2> stacks = stacks_for(rows);
  const std::int64_t turns = std::max<std::int64_t>(depth / turn_depth, 1);
  const std::int64_t fetches = stacks[0].tiles * fetches_in_turn(stacks[0].height) +
                               stacks[1].tiles * fetches_in_turn(stacks[1].height);
  const auto panel_step = static_cast<std::uintptr_t>(ceil_div(turn_depth * width * sizeof(T), fetches));
  for (std::int64_t j = 0; j < columns; j += width) {
    const panel<T> part = b.at(j);
    const bool is_last = j + width >= columns;
    lookahead ahead{reinterpret_cast<std::uintptr_t>(part.data), 0};
    if (!is_last) {
      ahead = {reinterpret_cast<std::uintptr_t>(b.at(j + width).data), panel_step};
    } else if (!afterwards.empty()) {
      ahead = {reinterpret_cast<std::uintptr_t>(afterwards.data()),
               (afterwards.size_bytes() - 1) / (fetches * turns) + 1};
    }
    // The processor fills in one line in three. With larger gaps it is better to fetch the start in full.
    if (ahead.step > 96) ahead.step = 64;
    for (std::int64_t q = 0; q == 0 || q < depth; q += chain) {
      target<T> sums = c.from(0, j);
      sums.accumulate = sums.accumulate || q > 0;
      if (q + chain < depth) sums.bias = nullptr;
      for (const tile_stack& stack : stacks) {
        if (stack.tiles == 0) break;
        multiply_stack(sums.from(stack.first_row, 0), a.from(stack.first_row, q),
                       panel<T>{part.data + q * part.stride, part.stride}, stack, std::min(chain, depth - q),
                       std::min(width, columns - j), ahead, is_last && rows > tile_rows);
      }
    }
  }
}

}  // namespace dyn::detail::gemm
