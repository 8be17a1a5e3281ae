// Tensors made from nothing but a shape and scalars. In a graph they take no memory unless they are kept.
#pragma once

#include <cmath>
#include <dyn/ops/shape/views.hpp>

namespace dyn {

namespace op {

struct zeros : detail::families::pointwise {
  static constexpr std::string_view name = "zeros";
  static constexpr int value = 0;
};
struct ones : detail::families::pointwise {
  static constexpr std::string_view name = "ones";
  static constexpr int value = 1;
};
struct full : detail::families::pointwise {
  static constexpr std::string_view name = "full";
  static constexpr bool takes_masks = true;
  DYN_INLINE static auto apply(auto value) { return value; }
};
struct arange : detail::families::pointwise {
  static constexpr std::string_view name = "arange";
  DYN_INLINE static auto apply(auto position, auto start, auto step) { return start + position * step; }
};

}  // namespace op

namespace detail {

/// An op whose attributes are its sizes, and whose operands are scalars stored as `Scalar`.
template <class T, class Scalar = T>
constexpr op_info factory_info(std::string_view name, const loop_kernel& kernel,
                               bool takes_position = false) {
  return {.name = name,
          .result = dtype_of<T>,
          .attributes = op::reshape::attributes,
          .infer = &given_sizes,
          .scalar_types = {dtype_of<Scalar>, dtype_of<Scalar>},
          .kernel = &kernel,
          .takes_position = takes_position};
}

template <class Op, class T>
tensor<T> constant_tensor(const shape& sizes, location where) {
  static constexpr op_info info = factory_info<T>(Op::name, kernel_of<term<T, Op>>);
  return apply_op<tensor<T>>(info, {}, as_attributes(extents_of(sizes)), where);
}

/// Counts in int64 or double, and rounds each element once.
template <class T, class Wide>
inline constexpr op_info arange_info = [] {
  op_info info = factory_info<T, Wide>(
      op::arange::name,
      kernel_of<term<Wide, op::arange, term<Wide, conversion, stream_term<std::int64_t>>, scalar_term<Wide>,
                     scalar_term<Wide>>>,
      true);
  info.demote = cast_between<T, Wide>();
  info.computed = dtype_of<Wide>;
  return info;
}();

template <class Wide>
std::int64_t arange_count(Wide start, Wide stop, Wide step) {
  const auto refuse = [&](const char* problem) {
    fail<shape_error>({"arange: from ", start, " to ", stop, " by ", step, problem});
  };
  if (step == 0 || (step > 0 ? !(start <= stop) : !(start >= stop)) || step != step)
    refuse(" never arrives; check the step and its sign");
  if constexpr (std::integral<Wide>) {
    const auto distance = [](Wide a, Wide b) {
      return static_cast<std::uint64_t>(std::max(a, b)) - static_cast<std::uint64_t>(std::min(a, b));
    };
    const std::uint64_t count = start == stop ? 0 : (distance(start, stop) - 1) / distance(step, 0) + 1;
    if (count > max_elements) refuse(" overflows the limit on elements");
    return static_cast<std::int64_t>(count);
  } else {
    const double count = std::ceil((stop - start) / step);
    if (!(count <= static_cast<double>(max_elements))) refuse(" overflows the limit on elements");
    return static_cast<std::int64_t>(count);
  }
}

}  // namespace detail

template <element T = float>
tensor<T> zeros(const shape& sizes, std::source_location where = std::source_location::current()) {
  return detail::constant_tensor<op::zeros, T>(sizes, where);
}

template <element T = float>
tensor<T> ones(const shape& sizes, std::source_location where = std::source_location::current()) {
  return detail::constant_tensor<op::ones, T>(sizes, where);
}

/// Throws if `T` is an integer that cannot hold `value`.
template <element T = float, detail::scalar_like Value>
tensor<T> full(const shape& sizes, Value value,
               std::source_location where = std::source_location::current()) {
  using stored = std::conditional_t<std::same_as<T, bool>, bool, detail::simd::lane_of<T>>;
  static constexpr detail::op_info info = detail::factory_info<T, stored>(
      op::full::name, detail::kernel_of<detail::term<T, op::full, detail::scalar_term<stored>>>);
  return detail::apply_op<tensor<T>>(
      info, {detail::scalar_operand(static_cast<stored>(detail::convert_scalar<T>("full", value)))},
      detail::as_attributes(extents_of(sizes)), where);
}

template <detail::tensor_like X>
tensor<detail::element_of<X>> zeros_like(const X& x,
                                         std::source_location where = std::source_location::current()) {
  return dyn::zeros<detail::element_of<X>>(x.shape(), where);
}
template <detail::tensor_like X>
tensor<detail::element_of<X>> ones_like(const X& x,
                                        std::source_location where = std::source_location::current()) {
  return dyn::ones<detail::element_of<X>>(x.shape(), where);
}
template <detail::tensor_like X, detail::scalar_like Value>
tensor<detail::element_of<X>> full_like(const X& x, Value value,
                                        std::source_location where = std::source_location::current()) {
  return dyn::full<detail::element_of<X>>(x.shape(), value, where);
}

/// `start`, `start + step` and so on, short of `stop`.
template <element T, detail::scalar_like Start, detail::scalar_like Stop, detail::scalar_like Step = int>
tensor<T> arange(Start start, Stop stop, Step step = 1,
                 std::source_location where = std::source_location::current()) {
  static_assert(!std::same_as<T, bool>, "dyn::arange: the element type must be a number, not bool");
  using wide = std::conditional_t<detail::floating<T> || detail::floating<Start> || detail::floating<Stop> ||
                                      detail::floating<Step>,
                                  double, std::int64_t>;
  const auto first = detail::convert_scalar<wide>("arange", start);
  const auto stride = detail::convert_scalar<wide>("arange", step);
  const std::int64_t count =
      detail::arange_count(first, detail::convert_scalar<wide>("arange", stop), stride);
  if constexpr (detail::one_of<T, std::uint8_t, std::int32_t>) {  // throws if an end does not fit
    for (const std::int64_t i : {std::int64_t{0}, count - 1}) {
      if (count != 0) detail::convert_scalar<T>("arange", first + static_cast<wide>(i) * stride);
    }
  }
  const sym_int sizes[] = {count};
  return detail::apply_op<tensor<T>>(detail::arange_info<T, wide>,
                                     {detail::scalar_operand(first), detail::scalar_operand(stride)}, sizes,
                                     where);
}

template <element T, detail::scalar_like Stop>
tensor<T> arange(Stop stop, std::source_location where = std::source_location::current()) {
  return dyn::arange<T>(0, stop, 1, where);
}

}  // namespace dyn
