// The primitive under average pooling and interpolation, which are all linear and work axis by axis.
#pragma once

#include <dyn/kernel/image/resample.hpp>
#include <dyn/ops/image/arguments.hpp>

namespace dyn {

namespace op {
/// Applies a filter, or its transpose, along one axis. A second operand is the scale factor, a `double`.
struct resample_axis {
  static constexpr std::string_view name = "resample_axis";
  static constexpr detail::attribute_spec attributes[] = {
      {"dim", detail::attribute_kind::fixed},           {"size", detail::attribute_kind::size},
      {"filter", detail::attribute_kind::fixed},        {"transposed", detail::attribute_kind::fixed},
      {"align_corners", detail::attribute_kind::fixed}, {"kernel", detail::attribute_kind::fixed},
      {"stride", detail::attribute_kind::fixed},        {"padding", detail::attribute_kind::fixed}};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    detail::extents sizes = *shapes[0];
    sizes[static_cast<std::size_t>(values[detail::resampling::dim])] = values[detail::resampling::size];
    return sizes;
  }
};
}  // namespace op

namespace detail {

template <class T>
tensor<T> resample(tensor<T> x, const tensor<double>* scale_factor, attribute_values values);

template <>
struct derivative<op::resample_axis> {
  static constexpr unsigned reads[] = {reads_operand(1)};

  template <class T>
  static void backward(backward_step& step) {
    sym_int values[resampling::count];
    std::copy(step.attributes.begin(), step.attributes.end(), values);
    values[resampling::size] = step.sizes(0)[static_cast<std::size_t>(values[resampling::dim])];
    values[resampling::transposed] = values[resampling::transposed] == 0;
    const bool is_scaled = step.operand_count() > 1;
    const tensor<double> scale_factor = is_scaled ? step.operand<double>(1) : tensor<double>();
    step.give(0, detail::resample(step.grad<T>(), is_scaled ? &scale_factor : nullptr, values));
  }
};

template <class T>
inline constexpr op_info resample_info =
    image_op_info<op::resample_axis, T>(1, &resample_kernel<T>::run, &resample_kernel<T>::scratch);

template <class T>
tensor<T> resample(tensor<T> x, const tensor<double>* scale_factor, attribute_values values) {
  if (scale_factor == nullptr)
    return apply_op<tensor<T>>(resample_info<T>, {tensor_operand(std::move(x))}, values, {});
  return apply_op<tensor<T>>(resample_info<T>, {tensor_operand(std::move(x)), tensor_operand(*scale_factor)},
                             values, {});
}

/// Gives the axis `dim` a new size.
template <class T>
tensor<T> resample(tensor<T> x, std::size_t dim, sym_int size, filter kind, const window_axis& window = {},
                   bool aligns_corners = false, const tensor<double>* scale_factor = nullptr) {
  const sym_int values[] = {dim,         size,          static_cast<int>(kind), false, aligns_corners,
                            window.taps, window.stride, window.padding};
  return detail::resample(std::move(x), scale_factor, values);
}

}  // namespace detail
}  // namespace dyn
