// ONNX's Resize and Upsample. They are dyn's `interpolate` where that means the same, and otherwise weighted
// gathers along one axis at a time.
#pragma once

#include <dyn/io/onnx/operator.hpp>

namespace dyn::detail::onnx::resizing {

/// The weight of an element at this distance, for the cubic filter with the coefficient `a`.
inline double cubic_weight(double distance, double a) {
  const double d = std::abs(distance);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? ((a * d - 5 * a) * d + 8 * a) * d - 4 * a : 0;
}

struct resized_axis {
  std::int64_t axis;
  sym_int from, to;
  double scale = 0;            // 0 if the size was given, and so the scale is exactly `to / from`
  double start = 0, stop = 1;  // of the part that "tf_crop_and_resize" keeps
};

class resizer {
  enum class kernel : std::uint8_t { nearest, linear, cubic };
  enum class mapping : std::uint8_t { half_pixel, symmetric, pytorch, corners, asymmetric, shifted, cropped };
  enum class rounding : std::uint8_t { half_down, half_up, down, up };
  enum class fit : std::uint8_t { stretch, not_larger, not_smaller };

 public:
  explicit resizer(node_settings& node)
      : is_old_(node.opset() < 11),
        kernel_(static_cast<kernel>(node.choice("mode", {"nearest", "linear", "cubic"}))),
        mapping_(is_old_ ? mapping::asymmetric
                         : static_cast<mapping>(node.choice(
                               "coordinate_transformation_mode",
                               {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}))),
        rounding_(is_old_
                      ? rounding::down
                      : static_cast<rounding>(node.choice(
                            "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
        fit_(static_cast<fit>(
            node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}))),
        excludes_outside_(node.flag("exclude_outside")),
        antialiases_(node.flag("antialias") && kernel_ != kernel::nearest),
        keeps_fraction_(node.opset() < 19 && node.comes_from_caller(2)),
        cubic_a_(node.real("cubic_coeff_a", -0.75)),
        outside_(node.real("extrapolation_value", 0)),
        axes_(node.integer_list("axes")),
        old_scales_(node.real_list("scales")) {}

  value operator()(const arguments& in) const {
    const std::vector<resized_axis> axes = axes_of(in);
    if (std::ranges::all_of(axes, [&](const resized_axis& each) { return is_unchanged(each); })) return in[0];
    if (const value direct = interpolated(in[0], axes)) return direct;
    value x = kernel_ == kernel::nearest ? in[0] : as_real(in[0]), is_inside;
    for (const resized_axis& each : axes) {
      if (!is_unchanged(each)) x = resampled(x, each, is_inside);
    }
    if (is_inside) x = where(is_inside, x, outside_);
    if (x.type() == in[0].type() || is_floating(in[0].type())) return cast(x, in[0].type());
    return saturated(unary("round", x), in[0].type());
  }

 private:
  static bool has_elements(const value& x) { return x && x.count() != 0; }
  bool is_unchanged(const resized_axis& each) const {
    return same(each.from, each.to) && (each.scale == 0 || each.scale == 1) && each.start == 0 &&
           each.stop == 1 &&
           (mapping_ != mapping::shifted || kernel_ != kernel::nearest || rounding_ == rounding::down ||
            rounding_ == rounding::half_down);
  }

  std::vector<resized_axis> axes_of(const arguments& in) const {
    const value& given_scales = in[is_old_ ? 1 : 2];
    const checked_list<double> scales =
        has_elements(given_scales) ? elements_of<double>(given_scales) : old_scales_;
    const integers sizes = has_elements(in[3]) ? integers_of(in[3]) : integers();
    const checked_list<double> part = mapping_ == mapping::cropped && has_elements(in[1])
                                          ? elements_of<double>(in[1])
                                          : checked_list<double>();
    const std::int64_t count = axes_.empty() ? in[0].rank() : axes_.length();
    if ((sizes.empty() ? scales.length() : sizes.length()) != count)
      fail<shape_error>({"it needs a scale or a size for each of ", count, " axes"});

    std::vector<resized_axis> axes;
    for (std::int64_t k = 0; k < count; ++k) {
      const std::int64_t axis = axes_.empty() ? k : in[0].axis(axes_[k]);
      resized_axis& each =
          axes.emplace_back(resized_axis{axis, in[0].size(axis), sizes.empty() ? 0 : sizes[k]});
      if (!part.empty()) std::tie(each.start, each.stop) = std::pair(part[k], part[k + count]);
      if (sizes.empty()) set_scale(each, scales[k], 0);
    }
    if (!sizes.empty() && fit_ != fit::stretch) {
      double common = fit_ == fit::not_larger ? infinity : 0;
      for (const resized_axis& each : axes) {
        const double own = static_cast<double>(each.to) / static_cast<double>(each.from);
        common = fit_ == fit::not_larger ? std::fmin(common, own) : std::fmax(common, own);
      }
      for (resized_axis& each : axes) set_scale(each, common, 0.5);
    }
    return axes;
  }

  static void set_scale(resized_axis& each, double scale, double rounding_offset) {
    if (!(scale > 0 && scale <= static_cast<double>(max_window))) fail<error>({"it has the scale ", scale});
    each.scale = scale;
    // Exporters expect the product to be a `float`. A whole scale keeps a symbolic size symbolic.
    each.to =
        scale == std::floor(scale)
            ? each.from * static_cast<std::int64_t>(scale)
            : static_cast<std::int64_t>(std::fmin(
                  static_cast<float>(static_cast<double>(each.from) * scale) + rounding_offset, 0x1p60));
  }

  /// The result of dyn's `interpolate`, or an absent value where that op would not match ONNX.
  value interpolated(const value& x, const std::vector<resized_axis>& axes) const {
    if (x.rank() < 3 || x.rank() > 5 || !is_floating(x.type()) || antialiases_ || excludes_outside_ ||
        x.count() == 0)
      return {};
    const bool is_centred = mapping_ == mapping::half_pixel || mapping_ == mapping::pytorch;
    const bool is_nearest = kernel_ == kernel::nearest;
    if (is_nearest ? mapping_ != mapping::asymmetric || rounding_ != rounding::down
                   : (!is_centred && mapping_ != mapping::corners) ||
                         (kernel_ == kernel::cubic && cubic_a_ != -0.75))
      return {};
    integers sizes = x.sizes();
    for (const resized_axis& each : axes) {
      if (is_unchanged(each)) continue;
      const bool is_exact = each.scale == std::floor(each.scale) ||
                            each.scale * static_cast<double>(each.from) == static_cast<double>(each.to);
      if (each.axis < 2 || !is_exact || each.to < 2 || (is_nearest && each.to % each.from != 0)) return {};
      sizes[each.axis] = each.to;
    }
    const filter kind = is_nearest                  ? filter::nearest
                        : kernel_ == kernel::linear ? filter::linear
                                                    : filter::cubic;
    return call("interpolate", {x},
                integers{static_cast<int>(kind), mapping_ == mapping::corners} + sizes.part(2));
  }

  /// Where an element of the result lies in the input.
  double source_of(const resized_axis& each, double at) const {
    const auto from = static_cast<double>(each.from), to = static_cast<double>(each.to);
    const auto unscaled = [&](double length) {
      return each.scale == 0 ? length * from / to : length / each.scale;
    };
    switch (mapping_) {
      case mapping::symmetric: return from / 2 * (1 - unscaled(to) / from) + unscaled(at + 0.5) - 0.5;
      case mapping::pytorch: return to > 1 ? unscaled(at + 0.5) - 0.5 : 0;
      case mapping::corners: {
        const double width = keeps_fraction_ && each.scale != 0 ? from * each.scale : to;
        return width > 1 ? at * (from - 1) / (width - 1) : 0;
      }
      case mapping::asymmetric: return unscaled(at);
      case mapping::shifted: return unscaled(at + 0.5);
      case mapping::cropped:
        return (each.start + (each.stop - each.start) * (to > 1 ? at / (to - 1) : 0.5)) * (from - 1);
      default: return unscaled(at + 0.5) - 0.5;
    }
  }

  double nearest(const resized_axis& each, double source) const {
    const double at = static_cast<float>(source);  // a scale such as 0.6F is off by a little
    switch (is_old_ && each.to < each.from ? rounding::up : rounding_) {
      case rounding::half_down: return std::ceil(at - 0.5);
      case rounding::half_up: return std::floor(at + 0.5);
      case rounding::down: return std::floor(at);
      default: return std::ceil(at);
    }
  }

  /// `is_inside` is cleared where a crop reaches past the input.
  value resampled(const value& x, const resized_axis& each, value& is_inside) const {
    const std::int64_t from = each.from.value(), to = each.to.value();
    check_sizes("its result", extents_of(shape{to}));
    if (to == 0) return narrow(x, each.axis, 0, 0);
    if (from == 0) fail<shape_error>({"axis ", each.axis, " is empty, so it cannot be resized to ", to});
    const auto last = static_cast<double>(from - 1);
    const double scale = each.scale != 0 ? each.scale : static_cast<double>(to) / static_cast<double>(from);
    const double narrowing = antialiases_ ? std::min(scale, 1.0) : 1;
    const double radius = (kernel_ == kernel::cubic ? 2 : 1) / narrowing;
    const std::int64_t taps =
        kernel_ == kernel::nearest ? 1 : static_cast<std::int64_t>(std::ceil(2 * radius));

    checked_list<std::int64_t> positions(static_cast<std::size_t>(taps * to));
    checked_list<double> weights(positions.size());
    std::vector<std::uint8_t> inside;
    for (std::int64_t at = 0; at < to; ++at) {
      const double exact = source_of(each, static_cast<double>(at));
      inside.push_back(exact >= 0 && exact <= last ? 1 : 0);
      const double source = std::fmin(std::fmax(exact, -1), last + 1);
      const double first =
          kernel_ == kernel::nearest ? nearest(each, source) : std::floor(source - radius) + 1;
      double total = 0;
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const double place = first + static_cast<double>(tap), distance = (place - source) * narrowing;
        const double weight = kernel_ == kernel::cubic ? cubic_weight(distance, cubic_a_)
                                                       : std::max(1 - std::abs(distance), 0.0);
        positions[tap * to + at] = static_cast<std::int64_t>(std::clamp(place, 0.0, last));
        total += weights[tap * to + at] = excludes_outside_ && (place < 0 || place > last) ? 0 : weight;
      }
      for (std::int64_t tap = 0; tap < taps && total != 0; ++tap) weights[tap * to + at] /= total;
    }
    if (mapping_ == mapping::cropped)
      is_inside = both(is_inside, along(cast(host_value<std::uint8_t>(inside, {to}), dtype::boolean),
                                        each.axis, x.rank()));
    if (kernel_ == kernel::nearest) return take(x, each.axis, host_value<std::int64_t>(positions, {to}));
    const integers units(static_cast<std::size_t>(x.rank() - each.axis - 1), 1);
    const value factors = cast(host_value<double>(weights, integers{taps, to} + units), x.type());
    return reduce("sum", take(x, each.axis, host_value<std::int64_t>(positions, {taps, to})) * factors,
                  dim_bit(static_cast<std::size_t>(each.axis)), false);
  }

  bool is_old_;
  kernel kernel_;
  mapping mapping_;
  rounding rounding_;
  fit fit_;
  bool excludes_outside_, antialiases_;
  /// Where a scale gives no whole size, ONNX's tests of the older opsets align the corners of the unrounded
  /// size. Its later tests, its runtime and the exporters that store a scale mean the rounded one.
  bool keeps_fraction_;
  double cubic_a_, outside_;
  integers axes_;
  checked_list<double> old_scales_;
};

inline node_body resize(node_settings& node) { return resizer(node); }

inline constexpr operator_row rows[] = {
    {"Resize", "Thhh", 1, resize},
    {"Upsample", "Th", 1, resize},
};

}  // namespace dyn::detail::onnx::resizing
