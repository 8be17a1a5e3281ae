// The weights with which pooling and interpolation mix the elements along one axis.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <dyn/targets/cpu/image/view.hpp>
#include <numbers>

namespace dyn::detail {

enum class filter : std::uint8_t {
  nearest,
  nearest_exact,
  linear,
  cubic,
  // The three wide filters widen as the axis shrinks, so that they do not alias.
  wide_linear,
  wide_cubic,
  wide_lanczos,
  area,         // the mean of the elements that the target touches
  window_sum,   // the sum of a sliding window
  window_mean,  // the mean of a window, not counting padding
  padded_mean,  // the mean of a window, counting padding
};

/// A linear map from `sources` elements to `targets`. Positions are computed in `T`, as PyTorch does.
template <class T>
struct axis_filter {
  filter kind;
  std::int64_t sources, targets;
  bool aligns_corners;
  window_axis window;
  double scale_factor = 0;  // 0 leaves it to the sizes

  /// Whether each target takes consecutive sources alike, and starts and ends no earlier than the one before.
  bool is_box() const { return kind >= filter::area; }
  bool averages() const { return kind >= filter::area && kind != filter::window_sum; }

  /// The most sources of one target, for any scale factor that gives these sizes. It does not apply if
  /// `is_box()`.
  std::int64_t most_taps() const {
    if (kind <= filter::cubic) return 4;
    const std::int64_t ratio = sources / std::max<std::int64_t>(targets - (aligns_corners ? 1 : 0), 1) + 1;
    return std::min(sources, 2 * radius() * ratio + 2);
  }

  /// Calls `tap(source, weight)` for each source of target `i`. Returns what their sum is to be divided by.
  template <class Tap>
  T taps_of(std::int64_t i, const Tap& tap) const {
    if (is_box()) return box(i, tap);
    if (sources == targets && kind >= filter::linear && kind != filter::cubic)
      tap(i, T{1});
    else if (kind >= filter::wide_linear)
      stretched(i, tap);
    else
      interpolated(i, tap);
    return 1;
  }

 private:
  std::int64_t radius() const { return kind == filter::wide_linear ? 1 : kind == filter::wide_cubic ? 2 : 3; }

  /// Rounds a position to `T`, unless the axis is too long for a float to tell its elements apart.
  template <class Real = T>
  double rounded(double position) const {
    return std::max(sources, targets) < (1 << 22) ? static_cast<Real>(position) : position;
  }

  /// The distance between targets, in sources.
  double step() const {
    const auto ratio = [](std::int64_t a, std::int64_t b) {
      return b > 0 ? static_cast<double>(a) / static_cast<double>(b) : 0;
    };
    if (aligns_corners) return rounded(ratio(sources - 1, targets - 1));
    // A saved graph can give any factor, and an infinite step would make positions that are NaN.
    return rounded(scale_factor > 0 ? std::min(1 / scale_factor, 1e18) : ratio(sources, targets));
  }

  std::int64_t clamped(double position) const {
    return static_cast<std::int64_t>(std::clamp(position, 0.0, static_cast<double>(sources - 1)));
  }

  /// Keys's cubic convolution kernel (1981), at a distance of `x`.
  static double cubic(double x, double a) {
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
  }

  template <class Tap>
  T box(std::int64_t i, const Tap& tap) const {
    index_run run{window.source(i), std::min(window.source(i) + window.taps, sources + window.padding)};
    if (kind == filter::area) run = {i * sources / targets, ((i + 1) * sources + targets - 1) / targets};
    const index_run inside{std::max<std::int64_t>(run.first, 0), std::min(run.last, sources)};
    for (std::int64_t j = inside.first; j < inside.last; ++j) tap(j, T{1});
    return static_cast<T>(!averages() ? 1 : kind == filter::padded_mean ? run.size() : inside.size());
  }

  template <class Tap>
  void interpolated(std::int64_t i, const Tap& tap) const {
    const bool from_edge = aligns_corners || kind == filter::nearest;
    const double place = step() * (static_cast<double>(i) + (from_edge ? 0 : 0.5));
    if (kind <= filter::nearest_exact) return tap(clamped(rounded<float>(place)), T{1});
    double centre = rounded(place - (from_edge ? 0 : 0.5));
    if (kind == filter::linear) centre = std::max(centre, 0.0);
    const double below = std::floor(centre);
    const int reach = kind == filter::linear ? 1 : 2;
    for (int k = 1 - reach; k <= reach; ++k) {
      const double distance = std::abs(below + k - centre);
      tap(clamped(below + k), static_cast<T>(reach == 1 ? 1 - distance : cubic(distance, -0.75)));
    }
  }

  template <class Tap>
  void stretched(std::int64_t i, const Tap& tap) const {
    const double centre = step() * (static_cast<double>(i) + 0.5);
    const double stretch = std::max(step(), 1.0);
    const double support = static_cast<double>(radius()) * stretch;
    const std::int64_t first = clamped(centre - support + 0.5);
    const std::int64_t last = std::min(clamped(centre + support - 0.5) + 1, first + most_taps());
    const auto weight = [&](std::int64_t j) {
      const double x = std::abs(static_cast<double>(j) + 0.5 - centre) / stretch;
      if (kind == filter::wide_linear) return std::max(1 - x, 0.0);
      if (kind == filter::wide_cubic) return cubic(x, -0.5);
      const double angle = std::numbers::pi * x;
      return x == 0 ? 1 : x < 3 ? 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle) : 0;
    };
    double total = 0;
    for (std::int64_t j = first; j < last; ++j) total += weight(j);
    for (std::int64_t j = first; j < last; ++j) tap(j, static_cast<T>(total != 0 ? weight(j) / total : 0));
  }
};

}  // namespace dyn::detail
