// Slides packed filters over images, as a matrix product of pixels by taps and taps by output channels.
#pragma once

#include <dyn/ir/external_call.hpp>
#include <dyn/targets/cpu/image/lanewise.hpp>
#include <dyn/targets/cpu/image/plain_sum.hpp>
#include <dyn/targets/cpu/image/staging.hpp>
#include <dyn/targets/cpu/scratch.hpp>

namespace dyn::detail::convolution {

/// How a convolution's channels are grouped. A depthwise one is a single group whose channels stay apart.
struct channel_groups {
  std::int64_t count, inputs, outputs;  // the last two for each group
  bool depthwise;

  channel_groups(std::int64_t groups, std::int64_t all_inputs, std::int64_t all_outputs)
      : count(groups),
        inputs(all_inputs / groups),
        outputs(all_outputs / groups),
        depthwise(inputs == 1 && outputs == 1 && groups >= 4) {
    if (depthwise) outputs = std::exchange(count, 1);
  }
  std::int64_t staged() const { return depthwise ? outputs : inputs; }
};

/// A convolution, or one phase of a transposed one. `out` is part of the job's result, with adjacent
/// channels.
template <class T>
struct correlation {
  image_view<const T> in;
  image_view<T> out;
  window_axis rows, columns;
  channel_groups groups;
  bool flipped;  // it is transposed, so the filter's first tap is the window's last

  /// The rows of a group's packed filters: by input channel, then by tap.
  std::int64_t depth() const { return groups.inputs * rows.taps * columns.taps; }
};

/// The output channels that a task computes for its block.
template <class T>
inline constexpr std::int64_t chunk_columns = ceil_div(64, gemm::tile_columns<T>) * gemm::tile_columns<T>;

/// Recomputes with `plain_sum` each element that is not finite among `columns` channels of a block, from
/// `channel` on.
template <class T>
void mend_non_finite(const external_call& job, bool transposed, const pixel_runs<T>& out,
                     std::int64_t channel, std::int64_t columns) {
  constexpr std::int64_t lanes = gemm::lanes<T>;
  const auto is_all_finite = [](const T* first, std::int64_t count) {
    const auto fits = [](simd::packet<T> x) { return simd::abs(x) <= std::numeric_limits<T>::max(); };
    if (count < lanes) return simd::all(fits(gemm::load_first(first, count)));
    simd::mask<T> all_fit = fits(gemm::load(first + count - lanes));
    for (std::int64_t j = 0; j + lanes < count; j += lanes) all_fit = all_fit & fits(gemm::load(first + j));
    return simd::all(all_fit);
  };
  for (std::int64_t p = 0; p < out.block.count(); p += out.length) {
    T* const run = out.at(p, channel);
    if (columns == out.stride && is_all_finite(run, out.length * columns)) continue;
    for (std::int64_t k = 0; k < out.length; ++k) {
      T* const pixel = run + k * out.stride;
      if (is_all_finite(pixel, columns)) continue;
      const plain_sum<T> definition(job, transposed);
      for (std::int64_t j = 0; j < columns; ++j) {
        if (!is_finite(pixel[j])) definition.rewrite(pixel + j);
      }
    }
  }
}

/// Tells the job that `columns` channels of a block are finished, from `channel` on.
template <class T>
void report(const external_call& job, int member, const pixel_runs<T>& out, std::int64_t channel,
            std::int64_t columns) {
  for (std::int64_t p = 0; job.tail != nullptr && p < out.block.count(); p += out.length)
    job.finished(member,
                 {out.at(p, channel) - reinterpret_cast<T*>(job.out.data), out.length, out.stride, columns});
}

template <class T>
class correlator {
  static constexpr std::int64_t lanes = gemm::lanes<T>;
  /// The taps in one product, so that a panel of filters stays near L1.
  static constexpr std::int64_t most_depth = 2304 / sizeof(T);
  /// The pixels of a block: the fewest, the most, and the most if the lanes hold pixels.
  static constexpr std::int64_t least_pixels = 168, most_pixels = 400, most_pixels_in_lanes = 4096;

  /// What one thread works in.
  struct workspace {
    T* input;
    T* sums;
    std::int64_t* pixel_offsets;
  };
  /// The block and group whose input a thread holds.
  struct alignas(buffer_alignment) staged_part {
    std::int64_t number = -1;
    const T* data = nullptr;
    std::int64_t rows = 0;
  };

 public:
  correlator(const external_call& job, const correlation<T>& problem)
      : job_(job),
        p_(problem),
        by_pixels_(!p_.groups.depthwise && 2 * p_.groups.outputs < lanes && p_.out.width >= lanes),
        chunks_(ceil_div(p_.groups.outputs, chunk_columns<T>)),
        team_(job.team(cycles(), p_.out.count())),
        grid_(p_.out, block_pixels(), chunks_ * p_.groups.count % team_ == 0 ? 1 : team_),
        input_(p_.in, p_.groups.staged(), p_.rows, p_.columns, grid_.largest(), staging_of()) {}

  std::size_t scratch() const {
    scratch_arrays memory;
    memory.take<std::int64_t>(p_.depth());
    memory.take<staged_part>(team_);
    workspace_of(team_ - 1, memory);
    return memory.bytes();
  }

  /// `bias` is null, or has a value for each channel and a packet to spare.
  void run(std::byte* scratch, const T* filters, const T* bias) const {
    scratch_arrays shared(scratch);
    auto* const tap_offsets = shared.take<std::int64_t>(p_.depth());
    write_tap_offsets(tap_offsets);
    const std::int64_t tasks = grid_.count() * p_.groups.count * chunks_;
    auto* const staged = shared.take<staged_part>(team_);
    std::fill_n(staged, team_, staged_part{});
    share_work(team_, tasks, cycles(), [&](int member, std::int64_t first, std::int64_t last) {
      scratch_arrays memory = shared;
      const workspace own = workspace_of(member, memory);
      staged_part& part = staged[member];
      for (std::int64_t task = first; task < last; ++task) {
        const pixel_runs<T> out(p_.out, grid_[task / chunks_ / p_.groups.count]);
        const std::int64_t group = task / chunks_ % p_.groups.count;
        const std::int64_t column = task % chunks_ * chunk_columns<T>;
        if (part.number != task / chunks_) {
          part = {task / chunks_,
                  p_.depth() > 0 ? input_.load(own.input, out.block, group * p_.groups.inputs) : own.input,
                  input_.pixel_offsets(own.pixel_offsets, out.block, by_pixels_ ? lanes : 1)};
        }
        const gemm::offset_rows<T> windows{part.data, own.pixel_offsets, tap_offsets};
        const gemm::packed_panels<T> packed{filters + group * p_.depth() * gemm::padded<T>(p_.groups.outputs),
                                            p_.depth(), p_.groups.outputs};
        const std::int64_t channel = group * p_.groups.outputs + column;
        const piece work{out,       windows,
                         part.rows, packed.from(0, column),
                         channel,   std::min(chunk_columns<T>, p_.groups.outputs - column),
                         bias};
        if (by_pixels_)
          compute_by_pixels(work, own.sums);
        else
          compute_by_channels(work, own.sums);
        if (p_.flipped) mend_non_finite(job_, true, out, channel, work.columns);
        report(job_, member, out, channel, work.columns);
      }
    });
  }

 private:
  /// `columns` channels of a block of the result, from `channel` on.
  struct piece {
    const pixel_runs<T>& out;
    gemm::offset_rows<T> windows;
    std::int64_t rows;  // of `windows`
    gemm::packed_panels<T> filters;
    std::int64_t channel, columns;
    const T* bias;
  };

  double cycles() const {
    return static_cast<double>(p_.out.count()) * static_cast<double>(p_.depth() + 8) / lanes;
  }

  /// Large filters come from memory once for each block. Small ones stay in L2, if the block's input lets
  /// them.
  std::int64_t block_pixels() const {
    constexpr std::int64_t cached = (128 << 10) / sizeof(T);
    if (p_.depth() * p_.groups.outputs > 4 * cached) return most_pixels;
    const std::int64_t per_pixel =
        p_.groups.staged() * std::min(p_.rows.stride * p_.columns.stride, p_.rows.taps * p_.columns.taps + 1);
    return std::clamp<std::int64_t>(cached / per_pixel, least_pixels,
                                    by_pixels_ ? most_pixels_in_lanes : most_pixels);
  }

  staging staging_of() const {
    const auto is_inside = [](const window_axis& axis, std::int64_t windows, std::int64_t size) {
      return axis.taps == 1 && axis.padding <= 0 && axis.source(windows - 1) < size;
    };
    if (by_pixels_) return staging::planar;
    return !p_.groups.depthwise && p_.in.channel_stride == 1 &&
                   is_inside(p_.rows, p_.out.height, p_.in.height) &&
                   is_inside(p_.columns, p_.out.width, p_.in.width)
               ? staging::in_place
               : staging::interleaved;
  }

  workspace workspace_of(int member, scratch_arrays& memory) const {
    return memory.take_up_to(member, [&]() -> workspace {
      const std::int64_t pixels = grid_.largest().count();
      const std::int64_t width = grid_.largest().columns.size();
      return {
          memory.take<T>(input_.elements()),
          memory.take<T>(by_pixels_ ? pixels / width * gemm::padded<T>(width) : pixels * chunk_columns<T>),
          memory.take<std::int64_t>(pixels)};
    });
  }

  void write_tap_offsets(std::int64_t* to) const {
    const std::int64_t taps = p_.rows.taps * p_.columns.taps;
    for (std::int64_t k = 0; k < taps; ++k) {
      const std::int64_t tap = p_.flipped ? taps - 1 - k : k;
      const std::int64_t offset = input_.tap_offset(0, tap / p_.columns.taps, tap % p_.columns.taps);
      for (std::int64_t c = 0; c < p_.groups.inputs; ++c)
        to[c * taps + k] = offset + input_.tap_offset(c, 0, 0);
    }
  }

  void compute_by_channels(const piece& work, T* room) const {
    const pixel_runs<T>& out = work.out;
    const bool in_place = out.length == work.rows && work.columns % lanes == 0;
    gemm::target<T> sums{in_place ? out.at(0, work.channel) : room,
                         in_place ? out.stride : gemm::padded<T>(work.columns)};
    gemm::offset_rows<T> windows = work.windows;
    const T* bias = work.bias != nullptr ? work.bias + work.channel : nullptr;
    if (p_.groups.depthwise) {
      windows.data += work.channel;
      multiply_depthwise(sums, windows, work.filters, work.rows, p_.depth(), work.columns);
    } else {
      const std::int64_t steps = std::max<std::int64_t>(ceil_div(p_.depth(), most_depth), 1);
      for (std::int64_t step = 0; step < steps; ++step, sums.accumulate = true) {
        const index_run taps = part_of(p_.depth(), steps, step);
        windows.depth_offsets = work.windows.depth_offsets + taps.first;
        if (step + 1 == steps && bias != nullptr) sums.bias = std::exchange(bias, nullptr);
        const gemm::packed_panels<T> next =
            work.filters.from(step + 1 < steps ? taps.last : 0,
                              step + 1 == steps && work.columns < work.filters.columns ? work.columns : 0);
        gemm::multiply_block(sums, windows, work.filters.from(taps.first, 0), work.rows, taps.size(),
                             gemm::padded<T>(work.columns), next.first_rows(taps.size()));
      }
    }
    if (in_place && bias == nullptr) return;
    for (std::int64_t p = 0; p < work.rows; p += out.length) {
      store_rows({out.at(p, work.channel), out.stride}, sums.from(p, 0), out.length, work.columns, bias);
    }
  }

  static void store_rows(gemm::target<T> to, gemm::target<T> from, std::int64_t rows, std::int64_t columns,
                         const T* bias) {
    for (std::int64_t r = 0; r < rows; ++r, to.data += to.stride, from.data += from.stride) {
      const auto value = [&](std::int64_t j) __attribute__((always_inline)) {
        return bias != nullptr ? gemm::load(from.data + j) + gemm::load(bias + j) : gemm::load(from.data + j);
      };
      std::int64_t j = 0;
      for (; j + lanes <= columns; j += lanes) value(j).store(to.data + j);
      if (j < columns) gemm::store_first(to.data + j, value(j), columns - j);
    }
  }

  /// Each row of the block takes whole packets in `room`.
  void compute_by_pixels(const piece& work, T* room) const {
    const std::int64_t width = work.out.block.columns.size();
    const std::int64_t stride = work.out.stride;
    for (std::int64_t j = 0; j < work.columns; ++j) {
      multiply_lanes<true>({room, lanes}, work.windows, panel_from(work.filters, j), work.rows, p_.depth());
      const T bias = work.bias != nullptr ? work.bias[work.channel + j] : -T{0};
      const T* from = room;
      for (std::int64_t p = 0; p < work.out.block.count(); p += width, from += gemm::padded<T>(width)) {
        T* const to = work.out.at(p, work.channel + j);
        std::int64_t x = 0;
        for (; stride == 1 && x + lanes <= width; x += lanes) (gemm::load(from + x) + bias).store(to + x);
        for (; x < width; ++x) to[x * stride] = from[x] + bias;
      }
    }
  }

  const external_call& job_;
  correlation<T> p_;
  bool by_pixels_;       // the lanes hold pixels, as there are too few channels
  std::int64_t chunks_;  // of a group's output channels
  int team_;
  block_grid grid_;
  staged_input<T> input_;
};

}  // namespace dyn::detail::convolution
