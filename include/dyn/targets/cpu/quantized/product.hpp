// Floats times a quantized weight, plus a bias, with the operands in that order.
#pragma once

#include <dyn/targets/cpu/gemm/product.hpp>
#include <dyn/targets/cpu/quantized/tiles.hpp>

namespace dyn::detail::quantized {

/// The kernel for `row_groups` that runs one of the methods of tiles.hpp.
template <class T, class Tiles>
class tiled_product {
  using run = typename Tiles::run;

 public:
  static constexpr std::int64_t tile_rows = Tiles::most_rows, tile_columns = tile_packets * lanes<T>;
  std::int64_t matrices = 1, rows, columns;

  tiled_product(const external_call& job, const format& f, std::int64_t row_count, const std::byte* packed)
      : rows(row_count),
        columns(f.out_features),
        job_(job),
        f_(f),
        packed_(packed),
        runs_(ceil_div(f.in_features, f.run_length())) {}

  double cycles() const {
    // A weight usually comes from memory, of which one more thread reads nearly as much again.
    constexpr double cycles_for_byte = 0.5;
    return static_cast<double>(rows * ceil_div(columns, lanes<T>)) * static_cast<double>(f_.in_features + 8) *
               Tiles::cycles +
           static_cast<double>(f_.panels() * f_.panel_bytes()) * cycles_for_byte;
  }
  static std::int64_t spare_bytes() { return 0; }
  std::int64_t row_bytes() const { return runs_ * std::int64_t{sizeof(run)}; }

  void prepare(const row_group& group) const {
    const array_ref& x = job_.in[0];
    const std::size_t rank = x.sizes.size() - 1;
    const std::int64_t stride = x.strides[rank], length = f_.run_length();
    for_each_tile(group, [&](std::int64_t top, std::int64_t height, run* runs) {
      for (std::int64_t i = 0; i < height && runs_ > 0; ++i) {
        const T* const row =
            reinterpret_cast<const T*>(x.data) + batch_offset(x, 1, x.sizes, rank, group.first + top + i);
        for (std::int64_t r = 0, k = 0; r < runs_; ++r, k += length)
          Tiles::prepare(runs[r * height + i], row + k * stride, stride, std::min(length, f_.in_features - k),
                         f_);
      }
    });
  }

  void multiply(const row_group& group, std::int64_t column) const {
    const std::int64_t count = std::min(tile_columns, columns - column);
    const bool is_whole = count == tile_columns;
    alignas(buffer_alignment) T bias[tile_columns], partial[tile_rows * tile_columns];
    tile<T> t{partial, is_whole ? columns : tile_columns, bias, nullptr, &f_, {}, {}};
    for (std::int64_t p = 0; p < tile_packets; ++p) {
      // A packet that lies wholly past the last column repeats the first one.
      const std::int64_t j = p * lanes<T> < count ? column + p * lanes<T> : column;
      t.scales[p] = runs_ > 0 ? packed_ + f_.scale_at(j, 0) : nullptr;
      t.codes[p] = runs_ > 0 ? packed_ + f_.codes_at(j, 0) : nullptr;
      bias_from(j).store(bias + p * lanes<T>);
    }
    gemm::lookahead ahead = next_tile(group, column);
    for_each_tile(group, [&](std::int64_t top, std::int64_t height, const run* runs) {
      T* const out = reinterpret_cast<T*>(job_.out.data) + (group.first + top) * columns + column;
      if (is_whole) t.out = out;
      t.runs = runs;
      tile_kernels<Tiles>[static_cast<std::size_t>(height - 1)](t, ahead);
      for (std::int64_t i = 0; i < height && !is_whole; ++i)
        std::copy_n(partial + i * tile_columns, count, out + i * columns);
    });
  }

 private:
  /// The tiles are as even as can be, since a low one has too few sums to keep the multipliers busy.
  template <class Use>
  void for_each_tile(const row_group& group, const Use& use) const {
    for (std::int64_t top = 0, left = ceil_div(group.count, tile_rows); left > 0; --left) {
      const std::int64_t height = left == 1 ? group.count - top : ceil_div(group.count - top, left);
      use(top, height, reinterpret_cast<run*>(group.memory) + top * runs_);
      top += height;
    }
  }

  packet<T> bias_from(std::int64_t column) const {
    if (job_.in.size() < 3) return T{0};
    const array_ref& bias = job_.in[2];
    const std::int64_t stride = bias.sizes.empty() || bias.sizes[0] == 1 ? 0 : bias.strides[0];
    return load_padded(reinterpret_cast<const T*>(bias.data), stride, columns, column);
  }

  /// Spreads the fetching of the next tile's weights over all that the group does with this one.
  gemm::lookahead next_tile(const row_group& group, std::int64_t column) const {
    const std::int64_t bytes = f_.panel_bytes() * tile_columns / panel_rows;
    const std::int64_t tiles = ceil_div(group.count, tile_rows);
    const std::int64_t fetches = tiles * runs_ * f_.run_length() / 8 * Tiles::fetches(group.count / tiles);
    const std::int64_t start = column * f_.panel_bytes() / panel_rows + std::max(bytes, f_.panel_bytes());
    return {reinterpret_cast<std::uintptr_t>(packed_) + static_cast<std::uintptr_t>(start),
            static_cast<std::uintptr_t>(
                std::min<std::int64_t>(64, bytes / std::max<std::int64_t>(fetches, 1) + 1))};
  }

  const external_call& job_;
  const format& f_;
  const std::byte* packed_;
  std::int64_t runs_;  // in each row
};

/// `T` is `float`.
template <class T>
class linear_product {
  /// With more rows of floats, it pays to decode each block of the weight once, for the kernels on floats.
  static constexpr std::int64_t most_direct_rows = 8;

 public:
  static std::size_t scratch(const external_call& job) {
    return job.out.is_empty() ? 0 : dense_bytes(job.in[1]).scratch() + choose(job, nullptr, false);
  }
  static void run(const external_call& job) {
    if (job.out.is_empty()) return;
    const dense_bytes weight(job.in[1]);
    external_call rest = job;
    rest.scratch += weight.scratch();
    choose(rest, weight.get(job.scratch), true);
  }

 private:
  /// Returns the scratch memory that the product needs, and with `runs` computes it.
  static std::size_t choose(const external_call& job, const std::byte* packed, bool runs) {
    const format f = format::of(job.attributes);
    std::int64_t rows = 1;
    for (std::size_t d = 0; d + 1 < job.out.sizes.size(); ++d) rows *= job.out.sizes[d];
    const auto by_tiles = [&]<class Tiles>(Tiles /*method*/) {
      const tiled_product<T, Tiles> kernel(job, f, rows, packed);
      const row_groups groups(job, kernel);
      if (runs) groups.run(job.scratch);
      return groups.scratch();
    };
    if (f.rounds_activations)
      return f.bits == 4 ? by_tiles(rounded_tiles<T, 4>{}) : by_tiles(rounded_tiles<T, 8>{});
    if (rows <= most_direct_rows)
      return f.bits == 4 ? by_tiles(float_tiles<T, 4>{}) : by_tiles(float_tiles<T, 8>{});

    // The problem sees a weight of the true sizes. Only `decode_panels` reads it.
    array_ref operands[3] = {
        job.in[0], {const_cast<std::byte*>(packed), dtype_of<T>, {2, 0}, {2, 0}}, job.in.back()};
    operands[1].sizes[0] = f.out_features;
    operands[1].sizes[1] = f.in_features;
    external_call seen = job;
    seen.in = {operands, job.in.size()};
    gemm::problem p(seen, true, lanes<T>, /*by_blocks=*/true);
    p.widen_b = f.bits == 4 ? &decode_panels<4> : &decode_panels<8>;
    p.b_format = &f;
    if (runs) gemm::product<T>::compute_as_stated(seen, p);
    return runs ? 0 : gemm::product<T>::scratch_as_stated(seen, p);
  }

  /// Writes a block of the weight's transpose as `gemm::packed_panels`. Its first row is a multiple of 16.
  template <int Bits>
  static void decode_panels(const gemm::problem& p, const gemm::block& part, T* to) {
    const format f = *static_cast<const format*>(p.b_format);
    const std::int64_t end = part.row + part.rows;
    for (std::int64_t j = 0; j < part.columns; j += lanes<T>) {
      const std::int64_t panel = j / gemm::tile_columns<T> * gemm::tile_columns<T>;
      const std::int64_t width = std::min(gemm::tile_columns<T>, gemm::padded<T>(part.columns - panel));
      T* row = to + panel * part.rows + (j - panel);
      for (std::int64_t k = part.row, group = k / f.group_size; k < end; ++group) {
        const std::byte* const scales = p.b.data + f.scale_at(part.column + j, group);
        const packet<T> scale = load_scales<T>(scales, f.has_float_scales);
        const packet<T> zeros = f.has_zero_points
                                    ? load_scales<T>(scales + f.zero_point_offset(), f.has_float_scales)
                                    : packet<T>(T{1 << (Bits - 1)});
        const std::byte* line = p.b.data + f.codes_at(part.column + j, group) +
                                (k - group * f.group_size) * Bits / 32 * line_bytes;
        for (const std::int64_t stop = std::min((group + 1) * f.group_size, end); k < stop; k += 8) {
          gemm::prefetch(line, f.panel_bytes());
          [&]<int... C>(std::integer_sequence<int, C...>) __attribute__((always_inline)) {
            ((k + C < end ? (centred_codes<Bits, C>(line, zeros) * scale).store(row + C * width) : void()),
             ...);
          }(std::make_integer_sequence<int, 8>{});
          row += std::min<std::int64_t>(8, end - k - 1) * width;
          line += Bits / 4 * line_bytes;
        }
      }
    }
  }
};

}  // namespace dyn::detail::quantized
