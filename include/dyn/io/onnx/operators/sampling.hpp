// ONNX's operators that read images between their pixels, at places that a tensor gives.
#pragma once

#include <dyn/io/onnx/operators/windows.hpp>

namespace dyn::detail::onnx::sampling {

enum class blending : std::uint8_t { linear, nearest, cubic };
enum class border : std::uint8_t { zeros, repeated, reflected_at_edge, reflected_at_centre };

/// One of the pixels that each point reads along an axis. Either of the last two may be absent.
struct tap {
  value position, weight, is_inside;
};
using taps = std::vector<tap>;

/// The taps at `places`, which are measured in pixels along an axis of this size.
inline taps taps_at(const value& places, sym_int size, blending how, border outside) {
  const value first = unary(how == blending::nearest ? "round" : "floor", places), t = places - first;
  const auto within_one = [](const value& d) { return (d * 1.25 - 2.25) * d * d + 1; };
  const auto within_two = [](const value& d) { return ((d * -0.75 + 3.75) * d - 6) * d + 3; };
  const values weights = how == blending::nearest ? values(1)
                         : how == blending::linear
                             ? values{1 - t, t}
                             : values{within_two(t + 1), within_one(t), within_one(1 - t), within_two(2 - t)};
  const value whole = cast(clamp(first, -0x1p40, 0x1p40), dtype::int64);
  taps all;
  for (std::int64_t k = 0; k < weights.length(); ++k) {
    value position = whole + (how == blending::cubic ? k - 1 : k);
    const value is_inside = outside == border::zeros ? (position >= 0) & (position < size) : value();
    if (outside >= border::reflected_at_edge) {
      const bool repeats_edge = outside == border::reflected_at_edge;
      const sym_int period = repeats_edge ? 2 * size : 2 * size - 2;
      position = binary("remainder", position, max_of(period, 1));
      position = minimum(position, period - (repeats_edge ? 1 : 0) - position);
    }
    all.push_back({clamp(position, 0, size - 1), weights[k], is_inside});
  }
  return all;
}

/// Reads `x`, which is [batch, channels, pixels...], at points that `batch` and the taps of each axis
/// broadcast to. The weighted pixels are combined by `op`. The result is [channels, points...].
inline value sampled(const value& x, const value& batch, const std::vector<taps>& axes,
                     std::string_view op = "add") {
  if (x.rank() != std::ssize(axes) + 2)
    fail<shape_error>(
        {"an input of the shape ", x.shape(), " does not have ", axes.size(), " axes of pixels"});
  taps corners{{batch, {}, {}}};
  for (std::int64_t d = 2; const taps& axis : axes) {
    taps more;
    for (const tap& corner : corners) {
      for (const tap& each : axis) {
        more.push_back({corner.position * x.size(d) + each.position,
                        corner.weight && each.weight ? corner.weight * each.weight : each.weight,
                        both(corner.is_inside, each.is_inside)});
      }
    }
    corners = std::move(more);
    ++d;
  }
  const value table = reshape(transpose(x, 0, 1), {x.size(1), x.size(0) * product_of(x.sizes().part(2))});
  value result;
  for (const tap& corner : corners) {
    value pixels = take(table, 1, corner.position);
    if (corner.is_inside) pixels = where(corner.is_inside, pixels, 0);
    if (corner.weight) pixels = cast(pixels, corner.weight.type()) * corner.weight;
    result = result ? binary(op, result, pixels) : pixels;
  }
  return result;
}

inline node_body grid_sample(node_settings& node) {
  const std::size_t named = node.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const blending how = named == 3   ? blending::linear
                       : named == 4 ? blending::cubic
                                    : static_cast<blending>(named);
  const bool aligns_corners = node.flag("align_corners");
  auto outside = static_cast<border>(node.choice("padding_mode", {"zeros", "border", "reflection"}));
  if (outside == border::reflected_at_edge && aligns_corners) outside = border::reflected_at_centre;
  return [=](const arguments& in) {
    const value grid = cast(in[1], promote(real_type(in[0].type()), in[1].type()));
    if (grid.rank() != in[0].rank() || grid.size(-1) != grid.rank() - 2 || grid.size(0) != in[0].size(0))
      fail<shape_error>(
          {"a grid of the shape ", grid.shape(), " does not fit an input of the shape ", in[0].shape()});
    std::vector<taps> axes;
    for (std::int64_t d = 2; d < in[0].rank(); ++d) {
      const sym_int size = in[0].size(d);
      const value from_edge = pick(grid, -1, in[0].rank() - 1 - d) + 1;  // the grid lists the last axis first
      axes.push_back(taps_at(aligns_corners ? from_edge / 2 * (size - 1) : (from_edge * size - 1) / 2, size,
                             how, outside));
    }
    return cast(transpose(sampled(in[0], along(arange(grid.size(0)), 0, grid.rank() - 1), axes), 0, 1),
                in[0].type());
  };
}

inline node_body affine_grid(node_settings& node) {
  return [aligns_corners = node.flag("align_corners")](const arguments& in) {
    const value theta = as_real(in[0]);
    const integers sizes = integers_of(in[1]).part(2);
    const std::int64_t count = sizes.length();
    const auto column = [&](std::int64_t k) {
      return reshape(pick(theta, 2, k),
                     integers{theta.size(0)} + integers(sizes.size(), 1) + integers{count});
    };
    value grid = column(count);
    for (std::int64_t d = 0; d < count; ++d) {
      const value steps = along(arange(sizes[d], theta.type()), d + 1, count + 2) * 2;
      grid = grid + column(count - 1 - d) *
                        ((aligns_corners ? steps / max_of(sizes[d] - 1, 1) : (steps + 1) / sizes[d]) - 1);
    }
    return cast(grid, in[0].type());
  };
}

/// RoiAlign. The points that it samples are [regions, rows, columns, samples down, samples across].
inline node_body roi_align(node_settings& node) {
  const bool is_max = node.choice("mode", {"avg", "max"}) == 1;
  const bool is_shifted =
      node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0 &&
      node.opset() >= 16;
  const integers bins{node.positive("output_height", 1), node.positive("output_width", 1)};
  return [=, ratio = node.integer("sampling_ratio", 0),
          scale = node.real("spatial_scale", 1)](const arguments& in) {
    const value corners = cast(detached(in[1]), real_type(in[0].type())) * scale - (is_shifted ? 0.5 : 0);
    if (corners.size(0) == 0) return full(integers{0, in[0].size(1)} + bins, 0, in[0].type());
    std::vector<taps> axes;
    value is_sample, is_inside, samples;
    for (std::int64_t d = 0; d < 2; ++d) {
      const value start = along(pick(corners, 1, 1 - d), 0, 5),
                  extent = along(pick(corners, 1, 3 - d), 0, 5) - start;
      const value bin = (is_shifted ? extent : maximum(extent, 1)) / bins[d];
      const value count = ratio > 0 ? full(bin.sizes(), ratio, bin.type()) : unary("ceil", bin);
      // All regions take as many samples as the largest, and leave out those that they do not need.
      const sym_int most =
          ratio > 0 ? ratio : max_of(integer_of(reduce("amax", count, axes_from(count, 0))), 1);
      const value steps = along(arange(most, bin.type()), 3 + d, 5);
      const value places = start + along(arange(bins[d], bin.type()), 1 + d, 5) * bin +
                           (steps + 0.5) * bin / maximum(count, 1);
      const sym_int size = in[0].size(2 + d);
      axes.push_back(taps_at(clamp(places, 0, size - 1), size, blending::linear, border::repeated));
      is_sample = both(is_sample, steps < count);
      is_inside = both(is_inside, (places >= -1) & (places <= size));
      samples = samples ? samples * maximum(count, 0) : maximum(count, 0);
    }
    const value read =
        where(is_inside, sampled(in[0], along(wrapped(in[2], 0), 0, 5), axes, is_max ? "maximum" : "add"), 0);
    const dim_set within_bin = axes_from(read, 4);
    const value pooled =
        is_max ? where(samples > 0, reduce("amax", where(is_sample, read, -infinity), within_bin), 0)
               : reduce("sum", where(is_sample, read, 0), within_bin) / maximum(samples, 1);
    return cast(transpose(reshape(pooled, pooled.sizes().part(0, 4)), 0, 1), in[0].type());
  };
}

/// The largest element in each bin of each region. Where the regions lie is read on the host.
inline node_body max_roi_pool(node_settings& node) {
  return [bins = node.integer_list("pooled_shape"),
          scale = node.real("spatial_scale", 1)](const arguments& in) {
    if (in[0].rank() != 4 || in[1].rank() != 2 || in[1].size(1) != 5 || bins.size() != 2 ||
        min_of(bins[0], bins[1]) < 1)
      fail<shape_error>({"it cannot pool regions of the shape ", in[1].shape(), " from ", in[0].shape()});
    const value corners = cast(detached(in[1]), dtype::float32);
    const checked_list<std::int64_t> images = elements_of<std::int64_t>(pick(corners, 1, 0));
    const checked_list<std::int64_t> edges =
        elements_of<std::int64_t>(clamp(unary("floor", corners * scale + 0.5), -1e9, 1e9));
    values regions;
    for (std::int64_t k = 0; k < images.length(); ++k) {
      value x = pick(in[0], 0, bounded(images[k]));
      for (std::int64_t d = 0; d < 2; ++d) {
        const std::int64_t start = edges[5 * k + 2 - d], size = x.size(1 + d).value();
        const float step = static_cast<float>(std::max<std::int64_t>(edges[5 * k + 4 - d] - start + 1, 1)) /
                           static_cast<float>(bins[d].value());
        const auto within = [&](float offset) {
          return std::clamp<std::int64_t>(start + static_cast<std::int64_t>(offset), 0, size);
        };
        values strips;
        for (std::int64_t bin = 0; bin < bins[d]; ++bin) {
          const std::int64_t first = within(std::floor(step * static_cast<float>(bin))),
                             last = within(std::ceil(step * static_cast<float>(bin + 1)));
          const value strip = narrow(x, 1 + d, first, last - first);
          strips.push_back(first < last ? reduce("amax", strip, axis_set(x, {1 + d}))
                                        : pad_axis(strip, 1 + d, 0, 1));
        }
        x = concat(strips, 1 + d);
      }
      regions.push_back(x);
    }
    return regions.empty() ? full(integers{0, in[0].size(1)} + bins, 0, in[0].type()) : stack(regions, 0);
  };
}

/// Each tap is read at an offset of its own, and the convolution is then a matrix product.
inline node_body deformable_convolution(node_settings& node) {
  return [settings = window_settings(node), groups = node.positive("group", 1),
          offset_groups = node.positive("offset_group", 1)](const arguments& in) {
    const integers kernel = in[1].sizes().part(2), pixels = in[2].sizes().part(2);
    const windows all = settings.over(in[0], kernel);
    const sym_int batch = in[0].size(0), channels = in[0].size(1), images = batch * offset_groups,
                  count = product_of(kernel);
    const value offsets = reshape(as_real(in[2]), integers{images, count, all.size()} + pixels);
    std::vector<taps> axes;
    for (std::int64_t d = 0; d < all.length(); ++d) {
      const value tap_places =
          flat(expand(along(arange(kernel[d], offsets.type()), d, all.length()), kernel)) * all[d].dilation;
      const value starts = arange(pixels[d], offsets.type()) * all[d].stride - all[d].before;
      const value places = pick(offsets, 2, d) + along(tap_places, 1, all.length() + 2) +
                           along(starts, d + 2, all.length() + 2);
      axes.push_back(taps_at(places, in[0].size(d + 2), blending::linear, border::zeros));
    }
    const value x = reshape(in[0], integers{images, channels / offset_groups} + in[0].sizes().part(2));
    value columns = sampled(x, along(arange(images), 0, all.length() + 2), axes);
    if (in[4]) columns = columns * reshape(as_real(in[4]), integers{images, count} + pixels);
    columns = reshape(cast(transpose(columns, 0, 1), x.type()),
                      {batch, groups, channels / groups * count, product_of(pixels)});
    const value filters = reshape(in[1], {groups, in[1].size(0) / groups, columns.size(2)});
    const value y = reshape(matmul(filters, columns), integers{batch, in[1].size(0)} + pixels);
    return in[3] ? y + along(in[3], 1, y.rank()) : y;
  };
}

inline constexpr operator_row rows[] = {
    {"AffineGrid", "TH", 1, affine_grid}, {"DeformConv", "TTTtt", 1, deformable_convolution},
    {"GridSample", "TT", 1, grid_sample}, {"MaxRoiPool", "TF", 1, max_roi_pool},
    {"RoiAlign", "TFT", 1, roi_align},
};

}  // namespace dyn::detail::onnx::sampling
