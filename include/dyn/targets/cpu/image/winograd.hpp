// Correlates with 3x3 filters in 16 multiplications for each 2x2 tile of the result, rather than 36.
//
// It is F(2x2, 3x3) of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016: 16 matrix
// products between transforms that only add and halve. Its error is that of the plain sum, and no element
// reaches a result outside its window. A result that is not finite is computed again by the plain sum.
#pragma once

#include <array>
#include <dyn/targets/cpu/image/correlate.hpp>

namespace dyn::detail::convolution {

template <class T>
class winograd {
  using packet = simd::packet<T>;
  static constexpr std::int64_t lanes = gemm::lanes<T>;
  static constexpr std::int64_t block_tiles = 64;
  /// With fewer channels or a smaller result, the transforms cost more than they save.
  static constexpr std::int64_t least_channels = 32, least_side = 6;

  /// What one thread works in. The terms and the products are matrices of tiles by channels, one for each
  /// point.
  struct workspace {
    T *input, *terms, *products;
    std::int64_t* tile_offsets;
  };

 public:
  static constexpr std::int64_t points = 16;

  /// This ignores the size of the batch, so that an image gives the same bits in any batch.
  static bool suits(const correlation<T>& p) {
    const auto is_plain = [](const window_axis& axis) {
      return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    return is_plain(p.rows) && is_plain(p.columns) &&
           std::min(p.groups.inputs, p.groups.outputs) >= least_channels &&
           std::min(p.out.height, p.out.width) >= least_side;
  }

  /// Transforms a panel of filters, packed by channel and tap, into a panel for each point, `step` apart.
  static void transform_filters(T* to, std::int64_t step, const T* from, std::int64_t channels,
                                std::int64_t width, bool flipped) {
    const auto spread = [](packet a, packet b, packet c) __attribute__((always_inline)) {
      return std::array<packet, 4>{a, (a + c + b) * T{0.5}, (a + c - b) * T{0.5}, c};
    };
    const std::int64_t next = flipped ? -width : width;
    for (std::int64_t c = 0; c < channels; ++c) {
      for (std::int64_t j = 0; j < width; j += lanes) {
        const auto row = [&](std::int64_t y) __attribute__((always_inline)) {
          const T* const at = from + (9 * c + (flipped ? 8 : 0)) * width + 3 * y * next + j;
          return spread(gemm::load(at), gemm::load(at + next), gemm::load(at + 2 * next));
        };
        const std::array<packet, 4> top = row(0), middle = row(1), bottom = row(2);
#pragma GCC unroll 4
        for (std::int64_t x = 0; x < 4; ++x)
          store_column(to + x * step + c * width + j, 4 * step, spread(top[x], middle[x], bottom[x]));
      }
    }
  }

  winograd(const external_call& job, const correlation<T>& problem)
      : job_(job),
        p_(problem),
        chunks_(ceil_div(p_.groups.outputs, chunk_columns<T>)),
        team_(job.team(cycles(), p_.out.count())),
        grid_(tiles_of(p_.out), block_tiles, chunks_ * p_.groups.count % team_ == 0 ? 1 : team_),
        input_(p_.in, p_.groups.inputs, {4, 2, p_.rows.padding, 1}, {4, 2, p_.columns.padding, 1},
               grid_.largest(), staging::interleaved),
        pitch_(pitch_for<T>(gemm::padded<T>(p_.groups.inputs))),
        term_step_(pitch_for<T>(grid_.largest().count() * pitch_)),
        product_step_(pitch_for<T>(grid_.largest().count() * chunk_columns<T>)) {}

  std::size_t scratch() const {
    scratch_arrays memory;
    memory.take<std::int64_t>(team_);
    workspace_of(team_ - 1, memory);
    return memory.bytes();
  }

  /// The filters are ordered by group, by point and then by panel.
  void run(std::byte* scratch, const T* filters, const T* bias) const {
    const channel_groups& groups = p_.groups;
    scratch_arrays shared(scratch);
    auto* const transformed = shared.take<std::int64_t>(team_);  // the block and group that each thread holds
    std::fill_n(transformed, team_, -1);
    const std::int64_t point_size = groups.inputs * gemm::padded<T>(groups.outputs);
    share_work(team_, grid_.count() * groups.count * chunks_, cycles(),
               [&](int member, std::int64_t first, std::int64_t last) {
                 scratch_arrays memory = shared;
                 const workspace own = workspace_of(member, memory);
                 for (std::int64_t task = first; task < last; ++task) {
                   const pixel_block tiles = grid_[task / chunks_ / groups.count];
                   const std::int64_t group = task / chunks_ % groups.count;
                   const std::int64_t column = task % chunks_ * chunk_columns<T>;
                   const std::int64_t columns = std::min(chunk_columns<T>, groups.outputs - column);
                   if (std::exchange(transformed[member], task / chunks_) != task / chunks_)
                     transform_input(own, tiles, group);
                   const T* const of_group = filters + group * points * point_size;
                   for (std::int64_t point = 0; point < points; ++point) {
                     const gemm::packed_panels<T> packed{of_group + point * point_size, groups.inputs,
                                                         groups.outputs};
                     const gemm::packed_panels<T> next{of_group + (point + 1) % points * point_size,
                                                       groups.inputs, groups.outputs};
                     const std::int64_t next_column =
                         point + 1 < points ? column : (column + columns) % groups.outputs;
                     gemm::multiply_block(
                         gemm::target<T>{own.products + point * product_step_, chunk_columns<T>},
                         gemm::strided_rows<T>{own.terms + point * term_step_, pitch_},
                         packed.from(0, column), tiles.count(), groups.inputs, gemm::padded<T>(columns),
                         next.from(0, next_column).first_rows(groups.inputs));
                   }
                   const pixel_runs<T> out(p_.out, {tiles.images, pixels_of(tiles.rows, p_.out.height),
                                                    pixels_of(tiles.columns, p_.out.width)});
                   const std::int64_t channel = group * groups.outputs + column;
                   transform_products(own.products, out.block, channel, columns, bias);
                   mend_non_finite(job_, p_.flipped, out, channel, columns);
                   report(job_, member, out, channel, columns);
                 }
               });
  }

 private:
  double cycles() const { return static_cast<double>(p_.out.count() * p_.groups.inputs) * 2 / lanes; }

  static image_view<T> tiles_of(image_view<T> view) {
    view.height = ceil_div(view.height, 2);
    view.width = ceil_div(view.width, 2);
    return view;
  }
  static index_run pixels_of(index_run tiles, std::int64_t size) {
    return {2 * tiles.first, std::min(2 * tiles.last, size)};
  }

  DYN_INLINE static void store_column(T* to, std::int64_t step, const std::array<packet, 4>& column) {
    column[0].store(to);
    column[1].store(to + step);
    column[2].store(to + 2 * step);
    column[3].store(to + 3 * step);
  }

  workspace workspace_of(int member, scratch_arrays& memory) const {
    return memory.take_up_to(member, [&]() -> workspace {
      return {memory.take<T>(input_.elements()), memory.take<T>(points * term_step_),
              memory.take<T>(points * product_step_), memory.take<std::int64_t>(grid_.largest().count())};
    });
  }

  void transform_input(const workspace& own, const pixel_block& tiles, std::int64_t group) const {
    const auto mix = [](packet a, packet b, packet c, packet d) __attribute__((always_inline)) {
      return std::array<packet, 4>{a - c, b + c, c - b, b - d};
    };
    const T* const staged = input_.load(own.input, tiles, group * p_.groups.inputs);
    const std::int64_t count = input_.pixel_offsets(own.tile_offsets, tiles);
    const std::int64_t down = input_.tap_offset(0, 1, 0), across = input_.tap_offset(0, 0, 1);
    const std::int64_t step = term_step_, channels = p_.groups.inputs;
    for (std::int64_t tile = 0; tile < count; ++tile) {
      const T* const from = staged + own.tile_offsets[tile];
      T* const to = own.terms + tile * pitch_;
      for (std::int64_t c = 0; c < channels; c += lanes) {
        const auto row = [&](std::int64_t y) __attribute__((always_inline)) {
          const T* const at = from + y * down + c;
          return mix(gemm::load(at), gemm::load(at + across), gemm::load(at + 2 * across),
                     gemm::load(at + 3 * across));
        };
        const std::array<packet, 4> r0 = row(0), r1 = row(1), r2 = row(2), r3 = row(3);
#pragma GCC unroll 4
        for (std::int64_t x = 0; x < 4; ++x)
          store_column(to + x * step + c, 4 * step, mix(r0[x], r1[x], r2[x], r3[x]));
      }
    }
  }

  void transform_products(const T* from, const pixel_block& block, std::int64_t channel, std::int64_t columns,
                          const T* bias) const {
    for (std::int64_t n = block.images.first; n < block.images.last; ++n) {
      for (std::int64_t y = block.rows.first; y < block.rows.last; y += 2) {
        for (std::int64_t x = block.columns.first; x < block.columns.last; x += 2, from += chunk_columns<T>) {
          // A pixel past the edge is written over its neighbour, before the neighbour is.
          write_tile(p_.out.at(n, channel, y, x), y + 1 < block.rows.last ? p_.out.row_stride : 0,
                     x + 1 < block.columns.last ? p_.out.column_stride : 0, from, columns,
                     bias != nullptr ? bias + channel : nullptr);
        }
      }
    }
  }

  DYN_INLINE void write_tile(T* to, std::int64_t down, std::int64_t across, const T* from,
                             std::int64_t columns, const T* bias) const {
    const auto fold = [](packet a, packet b, packet c, packet d) __attribute__((always_inline)) {
      return std::array<packet, 2>{a + b + c, b - c - d};
    };
    const std::int64_t step = product_step_;
    for (std::int64_t j = 0; j < columns; j += lanes) {
      const auto row = [&](std::int64_t y) __attribute__((always_inline)) {
        const T* const at = from + 4 * y * step + j;
        return fold(gemm::load(at), gemm::load(at + step), gemm::load(at + 2 * step),
                    gemm::load(at + 3 * step));
      };
      const std::array<packet, 2> r0 = row(0), r1 = row(1), r2 = row(2), r3 = row(3);
      const std::array<packet, 2> left = fold(r0[0], r1[0], r2[0], r3[0]),
                                  right = fold(r0[1], r1[1], r2[1], r3[1]);
      const packet added = bias != nullptr ? gemm::load(bias + j) : packet(T{0});
      const auto write = [&](std::int64_t offset, packet value) __attribute__((always_inline)) {
        if (j + lanes <= columns)
          (value + added).store(to + offset + j);
        else
          gemm::store_first(to + offset + j, value + added, columns - j);
      };
      write(down + across, right[1]);
      write(down, left[1]);
      write(across, right[0]);
      write(0, left[0]);
    }
  }

  const external_call& job_;
  correlation<T> p_;
  std::int64_t chunks_;  // of a group's output channels
  int team_;
  block_grid grid_;  // of tiles
  staged_input<T> input_;
  std::int64_t pitch_, term_step_, product_step_;
};

}  // namespace dyn::detail::convolution
