// Average pooling, as a mean down the rows and then one across the columns.
#pragma once

#include <dyn/ops/image/max_pool.hpp>
#include <dyn/ops/image/resample.hpp>
#include <dyn/ops/pointwise/arithmetic.hpp>

namespace dyn {

namespace op {

/// Its operands are the input, and the divisor if one was given.
struct avg_pool2d : detail::families::formula {
  static constexpr std::string_view name = "avg_pool2d";
  DYN_ATTRIBUTES(attributes, (attr::window, kernel_h), (attr::window, kernel_w), (attr::window, stride_h),
                 (attr::window, stride_w), (attr::padding, padding_h), (attr::padding, padding_w),
                 (attr::flag, ceil_mode), (attr::flag, count_include_pad));
  static constexpr detail::op_form form{.types = dtypes::floats,
                                        .overload_types = dtypes::wide_floats,
                                        .operands = {takes::tensor, takes::maybe(takes::scalar)}};

  static detail::window_axis window(attributes given, std::size_t k) {
    return k == 0 ? detail::window_axis{given.kernel_h(), given.stride_h(), given.padding_h(), 1}
                  : detail::window_axis{given.kernel_w(), given.stride_w(), given.padding_w(), 1};
  }
  static sym_int pooled(const detail::extents& sizes, attributes given, std::size_t k) {
    return detail::pooled_size(name, sizes, sizes.size() - 2 + k, window(given, k), given.ceil_mode());
  }

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    detail::check_images(name, *shapes[0], 2);
    detail::extents sizes = *shapes[0];
    for (std::size_t k = 0; k < 2; ++k)
      sizes[sizes.size() - 2 + k] = pooled(*shapes[0], attributes::of(values), k);
    return sizes;
  }

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    using detail::filter;
    const filter kind = in.size() > 1               ? filter::window_sum
                        : given.count_include_pad() ? filter::padded_mean
                                                    : filter::window_mean;
    tensor<T> y = in[0];
    const detail::extents sizes = detail::sizes_of(y);
    for (std::size_t k = 0; k < 2; ++k)
      y = detail::resample(y, sizes.size() - 2 + k, pooled(sizes, given, k), kind, window(given, k));
    if (in.size() > 1) y = std::move(y) / in[1];
    return y;
  }
};

struct adaptive_avg_pool2d : detail::families::formula {
  static constexpr std::string_view name = "adaptive_avg_pool2d";
  using attributes = detail::size_attributes;

  static bool has_two_sizes(const detail::op_use& use) {
    return use.attributes.size() == 2 && detail::holds_images(use);
  }
  static constexpr detail::op_form form{.types = dtypes::floats,
                                        .overload_types = dtypes::wide_floats,
                                        .operands = {takes::tensor},
                                        .most_attributes = 2,
                                        .fits = &has_two_sizes};

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values values) {
    detail::extents sizes = *shapes[0];
    std::copy(values.begin(), values.end(), sizes.end() - 2);
    return sizes;
  }

  template <class T>
  static tensor<T> define(detail::inputs<T> in, detail::attribute_values values) {
    tensor<T> y = in[0];
    const auto rank = static_cast<std::size_t>(y.rank());
    for (std::size_t k = 0; k < 2; ++k)
      y = detail::resample(y, rank - 2 + k, values[k], detail::filter::area);
    return y;
  }
};

}  // namespace op

/// The mean of each window over the last two dimensions. Each size is one integer or `{height, width}`, and
/// the stride defaults to the kernel size.
template <detail::tensor_like X>
detail::op_expr<op::avg_pool2d, X> avg_pool2d(X&& x, const detail::axis_sizes& kernel_size,
                                              const detail::axis_sizes& stride = std::nullopt,
                                              const detail::axis_sizes& padding = 0, bool ceil_mode = false,
                                              bool count_include_pad = true,
                                              std::optional<std::int64_t> divisor_override = std::nullopt,
                                              std::source_location where = std::source_location::current()) {
  if (divisor_override == 0)
    detail::fail<error>({"avg_pool2d: divisor_override is 0; give another, or none"});
  detail::window_attributes values = detail::pooling_attributes("avg_pool2d", kernel_size, stride, padding);
  values.add(ceil_mode);
  values.add(count_include_pad);
  const detail::operand operands[] = {
      detail::tensor_operand(std::forward<X>(x)),
      detail::scalar_operand(
          static_cast<detail::widened<detail::element_of<X>>>(divisor_override.value_or(1)))};
  return detail::apply_composite<op::avg_pool2d, X>({operands, divisor_override ? 2U : 1U}, values.all(),
                                                    where);
}

/// Means over windows that tile the last two dimensions into `output_size`: one integer, or `{height, width}`
/// where `std::nullopt` keeps a size.
template <detail::tensor_like X>
detail::op_expr<op::adaptive_avg_pool2d, X> adaptive_avg_pool2d(
    X&& x, const detail::axis_sizes& output_size,
    std::source_location where = std::source_location::current()) {
  constexpr std::string_view name = op::adaptive_avg_pool2d::name;
  detail::check_images(name, detail::sizes_of(x), 2);
  const detail::extents sizes = output_size.spread(name, "output_size", 2, detail::sizes_of(x).end() - 2);
  const detail::operand operands[] = {detail::tensor_operand(std::forward<X>(x))};
  return detail::apply_composite<op::adaptive_avg_pool2d, X>(operands, detail::as_attributes(sizes), where);
}

DYN_OVERRIDABLE_WITH(avg_pool2d, detail::axis_sizes)
DYN_OVERRIDABLE_WITH(adaptive_avg_pool2d, detail::axis_sizes)

/// `avg_pool2d` on `any_tensor`. It names its parameters' types so that arguments can be braces.
template <detail::erased X>
any_tensor avg_pool2d(X&& x, const detail::axis_sizes& kernel_size, const detail::axis_sizes& stride,
                      const detail::axis_sizes& padding = 0, bool ceil_mode = false,
                      bool count_include_pad = true,
                      std::optional<std::int64_t> divisor_override = std::nullopt) {
  return detail::call_erased<op::avg_pool2d>(std::forward<X>(x), kernel_size, stride, padding, ceil_mode,
                                             count_include_pad, divisor_override);
}

}  // namespace dyn
