// Resizes signals, images and volumes, one axis at a time.
#pragma once

#include <cmath>
#include <dyn/ops/image/resample.hpp>

namespace dyn {

namespace op {

/// Its attributes end with a size for each axis. Operands after the first are a scale factor for each axis.
struct interpolate : detail::families::formula {
  static constexpr std::string_view name = "interpolate";
  DYN_ATTRIBUTES(attributes, (attr::choice<detail::filter::area>, filter), (attr::flag, align_corners),
                 (attr::size, size0), (attr::size, size1), (attr::size, size2));

  static bool has_one_for_each_axis(const detail::op_use& use) {
    return use.rank() >= 3 && use.attributes.size() == use.rank() &&
           (use.shapes.size() == 1 || use.shapes.size() == use.rank() - 1);
  }
  static constexpr detail::op_form form{.types = dtypes::floats,
                                        .overload_types = dtypes::wide_floats,
                                        .operands = {takes::tensor, takes::more(takes::scalar)},
                                        .most_attributes = 5,
                                        .fits = &has_one_for_each_axis};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    detail::extents sizes = *shapes[0];
    for (std::size_t d = 2; d < sizes.size(); ++d) {
      if (sizes[d] < 1 || values[d] < 1) {
        detail::fail<shape_error>({"interpolate: axis ", d, " of ", *shapes[0], " cannot be resized to ",
                                   values[d], "; both sizes must be at least 1"});
      }
      sizes[d] = values[d];
    }
    return sizes;
  }

  template <class T>
  static constexpr void amend(detail::op_info& info) {
    for (dtype& type : info.scalar_types) type = dtype::float64;
  }

  template <class T>
  static tensor<T> define(detail::inputs<T> in, detail::attribute_values values) {
    const auto given = attributes::of(values);
    const detail::filter kind = given.filter();
    tensor<T> y = in[0];
    const std::size_t axes = values.size() - 2;
    for (std::size_t pass = 0; pass < axes; ++pass) {
      // The last axis is the slowest to resample, so it is done when the image is likely to be smallest.
      const std::size_t k = kind >= detail::filter::wide_linear ? pass : axes - 1 - pass;
      const tensor<double> scale_factor =
          in.size() > 1 ? in.untyped[1 + k].template as<double>() : tensor<double>();
      y = detail::resample(y, 2 + k, values[2 + k], kind, {}, given.align_corners(),
                           in.size() > 1 ? &scale_factor : nullptr);
    }
    return y;
  }
};

}  // namespace op

namespace detail {

inline filter interpolation_filter(std::string_view mode, const extents& sizes,
                                   std::optional<bool> align_corners, bool antialias) {
  struct choice {
    std::string_view mode;
    std::size_t rank;  // 0 for the modes that take any rank, and have no corners to align
    std::optional<filter> plain, antialiased;
  };
  static constexpr choice choices[] = {{"nearest", 0, filter::nearest, {}},
                                       {"nearest-exact", 0, filter::nearest_exact, {}},
                                       {"area", 0, filter::area, {}},
                                       {"linear", 3, filter::linear, {}},
                                       {"bilinear", 4, filter::linear, filter::wide_linear},
                                       {"bicubic", 4, filter::cubic, filter::wide_cubic},
                                       {"lanczos", 4, {}, filter::wide_lanczos},
                                       {"trilinear", 5, filter::linear, {}}};
  for (const choice& known : choices) {
    if (known.mode != mode) continue;
    if (known.rank == 0 ? sizes.size() < 3 || sizes.size() > 5 : sizes.size() != known.rank) {
      fail<shape_error>({"interpolate: \"", mode, "\" needs a batch, channels and ",
                         known.rank == 0 ? std::string("1 to 3") : join({known.rank - 2}),
                         " more dimensions, but the input has the shape ", sizes});
    }
    if (known.rank == 0 ? align_corners.has_value() : !known.plain && align_corners == true)
      fail<error>({"interpolate: \"", mode, "\" cannot align corners; pass std::nullopt for align_corners"});
    if (const std::optional<filter> kind = antialias ? known.antialiased : known.plain) return *kind;
    fail<error>({"interpolate: \"", mode, "\" needs antialias to be ", antialias ? "false" : "true"});
  }
  fail<error>({"interpolate: there is no mode \"", mode,
               "\"; use nearest, nearest-exact, area, linear, bilinear, bicubic, lanczos or trilinear"});
}

/// `size * factor`, rounded down. A symbolic size stays so if the factor is a multiple of 1/1024.
inline sym_int scaled_size(sym_int size, double factor) {
  const double scaled = static_cast<double>(hint(size)) * factor;
  if (!(factor > 0 && scaled <= static_cast<double>(max_elements)))
    fail<shape_error>(
        {"interpolate: the scale_factor ", factor, " must be positive, and not overflow a size"});
  for (std::int64_t parts = 1; size.is_symbolic() && parts <= 1024; parts *= 2) {
    const double whole = factor * static_cast<double>(parts);
    if (whole == std::floor(whole)) return size * static_cast<std::int64_t>(whole) / parts;
  }
  return static_cast<std::int64_t>(static_cast<double>(size.value()) * factor);
}

}  // namespace detail

/// Resizes the dimensions after the batch and the channels, to `size` or else by `scale_factor`: one number,
/// or one for each. The modes are "nearest", "nearest-exact" and "area" for any number of them, "linear" for
/// one, "bilinear", "bicubic" and "lanczos" for two, and "trilinear" for three.
template <detail::tensor_like X>
detail::op_expr<op::interpolate, X> interpolate(
    X&& x, const detail::axis_sizes& size, const detail::per_axis<double>& scale_factor = std::nullopt,
    std::string_view mode = "nearest", std::optional<bool> align_corners = std::nullopt,
    std::optional<bool> recompute_scale_factor = std::nullopt, bool antialias = false,
    std::source_location where = std::source_location::current()) {
  constexpr std::string_view name = op::interpolate::name;
  const detail::extents sizes = detail::sizes_of(x);
  const detail::filter kind = detail::interpolation_filter(mode, sizes, align_corners, antialias);
  if (size.is_set() == scale_factor.is_set())
    detail::fail<error>({"interpolate: give either size or scale_factor, and std::nullopt for the other"});
  if (size.is_set() && recompute_scale_factor == true)
    detail::fail<error>({"interpolate: recompute_scale_factor needs a scale_factor, not a size"});
  const std::size_t axes = sizes.size() - 2;
  sym_int values[5] = {static_cast<int>(kind), align_corners.value_or(false)};
  detail::operand operands[4] = {detail::tensor_operand(std::forward<X>(x))};
  std::size_t count = 1;
  if (size.is_set()) {
    std::copy_n(size.spread(name, "size", axes).begin(), axes, values + 2);
  } else {
    for (std::size_t d = 2; const double factor : scale_factor.spread(name, "scale_factor", axes)) {
      values[d] = detail::scaled_size(sizes[d], factor);
      ++d;
      if (recompute_scale_factor != true) operands[count++] = detail::scalar_operand(factor);
    }
  }
  return detail::apply_composite<op::interpolate, X>({operands, count}, {values, sizes.size()}, where);
}

DYN_OVERRIDABLE_WITH(interpolate, detail::axis_sizes)

/// `interpolate` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X>
any_tensor interpolate(X&& x, const detail::axis_sizes& size, const detail::per_axis<double>& scale_factor,
                       std::string_view mode = "nearest", std::optional<bool> align_corners = std::nullopt,
                       std::optional<bool> recompute_scale_factor = std::nullopt, bool antialias = false) {
  return detail::call_erased<op::interpolate>(std::forward<X>(x), size, scale_factor, mode, align_corners,
                                              recompute_scale_factor, antialias);
}

}  // namespace dyn
