// The ops behind the Fourier transforms. Their kernels, derivatives and functions come with <dyn/fft.hpp>.
//
// Each transform is unscaled, and works along the last axis. A complex operand is two real ones. A complex
// result has one more axis, of the size 2, which is the slowest in memory so that each part is contiguous.
// With the attribute `adjoint`, an op is the transpose of its counterpart, so the three are each other's
// derivatives.
#pragma once

#include <dyn/core/types.hpp>
#include <dyn/ops/apply.hpp>

namespace dyn {
namespace detail::fourier {

/// Eigen's module counts in `int`, and multiplies the length by 8.
inline constexpr std::int64_t max_length = std::int64_t{1} << 27;

inline void check_length(std::string_view op, sym_int length) {
  if (length < 1 || length > max_length)
    fail<shape_error>({op, ": a transform of ", length, " points is out of range; use 1 to ", max_length});
}

/// The last axis of the operands, which must all have one shape.
inline sym_int line_length(const op_info& op, operand_shapes shapes) {
  const extents& sizes = *shapes[0];
  if (sizes.empty() || !equal_sizes(sizes, *shapes[shapes.size() - 1]))
    fail<shape_error>({op.name, ": the parts must have one shape, with an axis to transform"});
  return sizes[sizes.size() - 1];
}

inline extents spectrum_sizes(const op_info& op, extents sizes, sym_int bins) {
  check_rank(op.name, sizes.size() + 1);
  sizes.back() = bins;
  sizes.push_back(2);
  return sizes;
}

}  // namespace detail::fourier

namespace op {

/// Complex to complex. The adjoint has the opposite sign in its exponent.
struct fft_c2c {
  static constexpr std::string_view name = "fft_c2c";
  DYN_ATTRIBUTES(attributes, (attr::flag, adjoint));
  static constexpr detail::op_form form{.types = dtypes::wide_floats,
                                        .operands = {takes::exact, takes::exact}};

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values /*values*/) {
    const sym_int length = detail::fourier::line_length(op, shapes);
    detail::fourier::check_length(name, length);
    return detail::fourier::spectrum_sizes(op, *shapes[0], length);
  }
};

/// Real to half a spectrum. The adjoint doubles each bin that also stands for its mirror image.
struct fft_r2c {
  static constexpr std::string_view name = "fft_r2c";
  using attributes = fft_c2c::attributes;
  static constexpr detail::op_form form{.types = dtypes::wide_floats, .operands = {takes::exact}};

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values /*values*/) {
    const sym_int length = detail::fourier::line_length(op, shapes);
    detail::fourier::check_length(name, length);
    return detail::fourier::spectrum_sizes(op, *shapes[0], length / 2 + 1);
  }
};

/// Half a spectrum to a real line of `length`. The adjoint halves each bin that also stands for its mirror
/// image.
struct fft_c2r {
  static constexpr std::string_view name = "fft_c2r";
  DYN_ATTRIBUTES(attributes, (attr::flag, adjoint), (attr::size, length));
  static constexpr detail::op_form form = fft_c2c::form;

  static detail::extents infer(const detail::op_info& op, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    const sym_int length = attributes::of(values).length(), bins = detail::fourier::line_length(op, shapes);
    detail::fourier::check_length(name, length);
    if (bins != length / 2 + 1)
      detail::fail<shape_error>({name, ": ", length, " points need ", length / 2 + 1, " bins, not ", bins});
    detail::extents sizes = *shapes[0];
    sizes.back() = length;
    return sizes;
  }
};

/// Turns the last axis into two: frames that begin `step` apart, and the `length` elements of each. Frames
/// that overlap share their elements.
struct frames {
  static constexpr std::string_view name = "frames";
  using positive = attr::size_between<1, max_elements>;
  DYN_ATTRIBUTES(attributes, (positive, length), (positive, step));

  static bool has_a_frame(const detail::op_use& use) {
    const auto given = attributes::of(use.attributes);
    if (use.rank() == 0 || use.rank() == max_rank) return false;
    const sym_int size = (*use.shapes[0])[use.rank() - 1];
    return given.length() <= size && given.step() <= size;
  }
  static constexpr detail::op_form form{
      .types = dtypes::wide_floats, .operands = {takes::exact}, .fits = &has_a_frame};

  static bool view(detail::layout& view, detail::attribute_values values) {
    const auto given = attributes::of(values);
    const sym_int stride = view.strides.back();
    view.sizes.back() = (view.sizes.back() - given.length()) / given.step() + 1;
    view.strides.back() = stride * given.step();
    view.push_back(given.length(), stride);
    return true;
  }
};

}  // namespace op

namespace detail {
inline constexpr auto fft_ops = type_list<op::fft_c2c, op::fft_r2c, op::fft_c2r, op::frames>;
}  // namespace detail
}  // namespace dyn
