// Cuts a block of a product into tiles, and gives each to its micro-kernel.
#pragma once

#include <dyn/kernel/gemm/registers.hpp>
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

/// A block of any size. A panel of `b` stays in L1 while the rows of `a` go by, so those should fit in half
/// of L2. Meanwhile the next panel is fetched, and `b` may come from memory at no cost.
///
/// `b` is anything whose `at(column)` gives a panel. `afterwards` is what the caller will want next, and is
/// fetched with the last panel.
template <class T, class Rows, class Panels>
[[gnu::noinline]] void multiply_block(const target<T>& c, const Rows& a, const Panels& b, std::int64_t rows,
                                      std::int64_t depth, std::int64_t columns,
                                      std::type_identity_t<std::span<const T>> afterwards = {}) {
  if (rows == 0) return;
  constexpr std::int64_t width = tile_columns<T>;
  const std::array<tile_stack, 2> stacks = stacks_for(rows);
  bool by_columns = depth >= turn_depth;
  if constexpr (std::same_as<Rows, strided_rows<T>>) by_columns = by_columns && a.depth_stride == 1;
  const std::int64_t turns = std::max<std::int64_t>(depth / turn_depth, 1);
  const std::int64_t fetches = stacks[0].tiles * fetches_in_turn(stacks[0].height) +
                               stacks[1].tiles * fetches_in_turn(stacks[1].height);
  const auto panel_step = static_cast<std::uintptr_t>(ceil_div(turn_depth * width * sizeof(T), fetches));
  for (std::int64_t j = 0; j < columns; j += width) {
    const panel<T> part = b.at(j);
    lookahead ahead{reinterpret_cast<std::uintptr_t>(part.data), 0};
    if (j + width < columns)
      ahead = {reinterpret_cast<std::uintptr_t>(b.at(j + width).data), panel_step};
    else if (!afterwards.empty())
      ahead = {reinterpret_cast<std::uintptr_t>(afterwards.data()),
               (afterwards.size_bytes() - 1) / (fetches * turns) + 1};
    // The processor fills in one line in three. With larger gaps it is better to fetch the start in full.
    if (ahead.step > 96) ahead.step = 64;
    for (const tile_stack& stack : stacks) {
      if constexpr (std::floating_point<T>) {
        if (by_columns && j + width <= columns && part.stride == width && stack.tiles > 0 &&
            stack.height >= least_column_rows) {
          column_kernels<T, Rows>[static_cast<std::size_t>(stack.height - least_column_rows)](
              c.from(stack.first_row, j), a.from_row(stack.first_row), part.data, depth, stack.tiles, ahead);
          continue;
        }
      }
      for (std::int64_t t = 0, i = stack.first_row; t < stack.tiles; ++t, i += stack.height) {
        // The other kernels fetch nothing, so this tile's share is fetched at once.
        if (j + width >= columns && rows > tile_rows)
          ahead.fetch_lines(fetches_in_turn(stack.height) * turns);
        multiply_tile(c.from(i, j), a.from_row(i), part, stack.height, depth, std::min(width, columns - j));
      }
    }
  }
}

}  // namespace dyn::detail::gemm
