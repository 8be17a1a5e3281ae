// Runs a convolution or a transposed one: packs the weight, and correlates the input with it.
//
// The elements of a transposed convolution that are a whole stride apart all take the same taps. So each such
// phase is a plain correlation with a part of the weight, and no zero is ever multiplied.
#pragma once

#include <dyn/targets/cpu/image/winograd.hpp>
#include <numeric>

namespace dyn::detail::convolution {

/// Sorts the taps along one axis by the phase that they reach. A plain convolution has a single phase.
class tap_classes {
 public:
  tap_classes(const window_axis& window, bool transposed)
      : window_(window),
        phases_(transposed ? window.stride : 1),
        step_(phases_ / std::gcd(phases_, window.dilation)) {}

  std::int64_t phases() const { return phases_; }
  /// Class `k` holds the taps `k`, `k + step()` and so on.
  std::int64_t count() const { return std::min(step_, window_.taps); }
  std::int64_t step() const { return step_; }
  std::int64_t size(std::int64_t k) const { return k < count() ? ceil_div(window_.taps - k, step_) : 0; }
  std::int64_t taps_before(std::int64_t k) const {
    return window_.taps / step_ * k + std::min(k, window_.taps % step_);
  }

  /// The class of the taps that reach a phase, or `count()` if none does.
  std::int64_t class_of(std::int64_t phase) const {
    std::int64_t k = 0;
    while (k < count() && lead(phase, k) % phases_ != 0) ++k;
    return k;
  }
  /// Where a phase of a transposed convolution reads, with its last tap first.
  window_axis window(std::int64_t phase) const {
    const std::int64_t k = class_of(phase);
    if (size(k) == 0) return {0, 1, 0, 1};
    return {size(k), 1, -lead(phase, k + (size(k) - 1) * step_) / phases_,
            step_ * window_.dilation / phases_};
  }

 private:
  std::int64_t lead(std::int64_t phase, std::int64_t k) const {
    return phase + window_.padding - k * window_.dilation;
  }

  window_axis window_;
  std::int64_t phases_, step_;
};

/// Packs up to a panel of filters. `weight` is indexed by output channel, input channel, row and column.
template <class S>
void pack_filters(gemm::sum_type<S>* to, const image_view<const S>& weight) {
  // Dimensions that lie evenly spaced are packed as one, which lets whole packets be transposed.
  std::int64_t sizes[] = {weight.channels, weight.height, weight.width};
  const std::int64_t strides[] = {weight.channel_stride, weight.row_stride, weight.column_stride};
  std::int64_t run = 1;
  std::int64_t step = 1;
  for (int d = 2; d >= 0 && (sizes[d] == 1 || run == 1 || strides[d] == run * step); --d) {
    if (run == 1) step = strides[d];
    run *= std::exchange(sizes[d], 1);
  }
  const std::int64_t width = gemm::padded<gemm::sum_type<S>>(weight.images);
  for (std::int64_t c = 0; c < sizes[0]; ++c) {
    for (std::int64_t y = 0; y < sizes[1]; ++y, to += run * width)
      gemm::pack_rows<S>(to, width, {weight.at(0, c, y, 0), step, weight.image_stride}, run, weight.images);
  }
}

/// The operands are the input, the weight and perhaps a bias. The result's channels are adjacent.
template <class T>
class convolver {
  /// Winograd's algorithm is only for floats: a user of `double` expects the plain sum.
  static constexpr bool has_winograd = std::same_as<T, float>;

 public:
  convolver(const external_call& job, bool transposed)
      : job_(job),
        transposed_(transposed),
        whole_{as_images<const T>(job.in[0]),
               as_images<T>(job.out),
               window_of(job.attributes, 0, job.in[1].sizes[2]),
               window_of(job.attributes, 1, job.in[1].sizes[3]),
               {groups_of(job.attributes), as_images<const T>(job.in[0]).channels,
                as_images<T>(job.out).channels},
               transposed},
        rows_(whole_.rows, transposed),
        columns_(whole_.columns, transposed),
        uses_winograd_(has_winograd && winograd<T>::suits(whole_)) {}

  std::size_t scratch() const {
    scratch_arrays memory;
    memory.take<T>(whole_.out.channels + gemm::lanes<T>);
    memory.take<T>(packed_size());
    std::size_t most = 0;
    for (std::int64_t i = 0; i < phase_count(); ++i)
      with_kernel(i, [&](const auto& kernel) { most = std::max(most, kernel.scratch()); });
    return memory.bytes() + most;
  }

  /// The weight holds `S`.
  template <class S>
  void run() const {
    if (phase_count() == 0) return;
    scratch_arrays memory(job_.scratch);
    T* const bias = memory.take<T>(whole_.out.channels + gemm::lanes<T>);
    if (job_.in.size() > 2) {
      const gemm::matrix<const T> given{reinterpret_cast<const T*>(job_.in[2].data), 0,
                                        job_.in[2].strides[0]};
      gemm::pack_rows<T>(bias, 0, given, 1, whole_.out.channels);
    }
    T* const room = memory.take<T>(packed_size());
    const std::uint64_t variant =
        mix(mix(mix(mix(1, uses_winograd_), groups_of(job_.attributes)), rows_.step()), columns_.step());
    const auto* filters = reinterpret_cast<const T*>(
        job_.packed(1, pack_format(transposed_ ? 't' : 'c', variant), packed_size() * sizeof(T),
                    [&](std::byte* kept) { pack<S>(reinterpret_cast<T*>(kept)); }));
    if (filters == nullptr) pack<S>(room);
    run_phases(job_.scratch + memory.bytes(), filters != nullptr ? filters : room,
               job_.in.size() > 2 ? bias : nullptr);
  }

 private:
  std::int64_t phases_across() const { return std::min(columns_.phases(), whole_.out.width); }
  std::int64_t phase_count() const {
    return whole_.out.count() == 0 ? 0 : std::min(rows_.phases(), whole_.out.height) * phases_across();
  }

  correlation<T> phase(std::int64_t i) const {
    correlation<T> part = whole_;
    if (!transposed_) return part;
    const std::int64_t y = i / phases_across();
    const std::int64_t x = i % phases_across();
    part.rows = rows_.window(y);
    part.columns = columns_.window(x);
    part.out.data = part.out.at(0, 0, y, x);
    part.out.height = ceil_div(part.out.height - y, rows_.phases());
    part.out.width = ceil_div(part.out.width - x, columns_.phases());
    part.out.row_stride *= std::min(rows_.phases(), whole_.out.height);
    part.out.column_stride *= phases_across();
    return part;
  }

  template <class Use>
  void with_kernel(std::int64_t i, const Use& use) const {
    if constexpr (has_winograd) {
      if (uses_winograd_) return use(winograd<T>(job_, phase(i)));
    }
    use(correlator<T>(job_, phase(i)));
  }

  void run_phases(std::byte* scratch, const T* filters, const T* bias) const {
    for (std::int64_t i = 0; i < phase_count(); ++i) {
      const std::int64_t start =
          packed_before(rows_.class_of(i / phases_across()), columns_.class_of(i % phases_across()));
      with_kernel(i, [&](const auto& kernel) { kernel.run(scratch, filters + start, bias); });
    }
  }

  /// The packed weight is ordered by class of taps, by group and then by panel.
  std::int64_t packed_before(std::int64_t row_class, std::int64_t column_class) const {
    const std::int64_t taps = rows_.taps_before(row_class) * whole_.columns.taps +
                              rows_.size(row_class) * columns_.taps_before(column_class);
    return taps * whole_.groups.count * tap_size();
  }
  std::int64_t tap_size() const { return whole_.groups.inputs * gemm::padded<T>(whole_.groups.outputs); }
  std::int64_t packed_size() const {
    return uses_winograd_ ? winograd<T>::points * whole_.groups.count * tap_size()
                          : packed_before(rows_.count(), 0);
  }

  template <class S>
  void pack_for_winograd(T* to, image_view<const S> weight) const {
    constexpr std::int64_t batch = 8;
    alignas(buffer_alignment) T plain[batch * 9 * gemm::tile_columns<T>];
    const std::int64_t width = gemm::padded<T>(weight.images);
    for (std::int64_t c = 0; c < whole_.groups.inputs; c += batch) {
      weight.channels = std::min(batch, whole_.groups.inputs - c);
      pack_filters<S>(plain, weight);
      winograd<T>::transform_filters(to + c * width, tap_size(), plain, weight.channels, width, transposed_);
      weight.data += weight.channels * weight.channel_stride;
    }
  }

  template <class S>
  void pack(T* to) const {
    const channel_groups& sets = whole_.groups;
    image_view<const S> weight = as_images<const S>(job_.in[1]);
    const std::int64_t group_stride = weight.images / sets.count * weight.image_stride;
    if (transposed_ && !sets.depthwise) std::swap(weight.image_stride, weight.channel_stride);
    const std::int64_t panels = ceil_div(sets.outputs, gemm::tile_columns<T>);
    const std::int64_t tasks = sets.count * panels;
    const auto pack_panel = [&](std::int64_t group, std::int64_t column, std::int64_t y, std::int64_t x) {
      const image_view<const S> part{weight.at(column, 0, y, x) + group * group_stride,
                                     std::min(gemm::tile_columns<T>, sets.outputs - column),
                                     sets.inputs,
                                     rows_.size(y),
                                     columns_.size(x),
                                     weight.image_stride,
                                     weight.channel_stride,
                                     weight.row_stride * rows_.count(),
                                     weight.column_stride * columns_.count()};
      if (has_winograd && uses_winograd_)
        return pack_for_winograd(to + group * winograd<T>::points * tap_size() + column * sets.inputs, part);
      pack_filters<S>(
          to + packed_before(y, x) + (group * tap_size() + column * sets.inputs) * part.height * part.width,
          part);
    };
    parallel_for(job_.team(static_cast<double>(packed_size()) / 2, tasks), tasks,
                 [&](int /*member*/, std::int64_t first, std::int64_t last) {
                   for (std::int64_t task = first; task < last; ++task) {
                     for (std::int64_t k = 0; k < rows_.count() * columns_.count(); ++k) {
                       pack_panel(task / panels, task % panels * gemm::tile_columns<T>, k / columns_.count(),
                                  k % columns_.count());
                     }
                   }
                 });
  }

  const external_call& job_;
  bool transposed_;
  correlation<T> whole_;
  tap_classes rows_, columns_;
  bool uses_winograd_;
};

}  // namespace dyn::detail::convolution
