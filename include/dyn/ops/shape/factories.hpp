// Tensors made from nothing but a shape and scalars. In a graph they take no memory unless they are kept.
#pragma once

#include <cmath>
#include <dyn/core/floats.hpp>
#include <dyn/core/types.hpp>
#include <dyn/ops/composite.hpp>
#include <dyn/ops/pointwise/signature.hpp>
#include <dyn/ops/shape/views.hpp>

namespace dyn {

namespace op {

struct zeros : detail::families::pointwise {
  static constexpr std::string_view name = "zeros";
  static constexpr detail::op_form form{.overload_types = dtypes::usual, .most_attributes = max_rank};
  static constexpr int value = 0;
};
struct ones : detail::families::pointwise {
  static constexpr std::string_view name = "ones";
  static constexpr detail::op_form form{.overload_types = dtypes::usual, .most_attributes = max_rank};
  static constexpr int value = 1;
};
struct full : detail::families::pointwise {
  static constexpr std::string_view name = "full";
  static constexpr detail::op_form form{
      .overload_types = dtypes::usual, .operands = {takes::scalar}, .most_attributes = max_rank};
  static constexpr bool takes_masks = true;
  DYN_INLINE static auto apply(auto value) { return value; }
};
struct arange : detail::families::pointwise {
  static constexpr std::string_view name = "arange";
  static constexpr detail::op_form form{.operands = {takes::number, takes::number},
                                        .most_attributes = max_rank};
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
          .attributes = specs_of<size_attributes>,
          .infer = &given_sizes,
          .scalar_types = {dtype_of<Scalar>, dtype_of<Scalar>},
          .kernel = &kernel,
          .takes_position = takes_position};
}

template <class Op, class T>
inline constexpr op_info constant_info = factory_info<T>(Op::name, kernel_of<term<T, Op>>);

template <class T, class Stored = stored_scalar<T>>
inline constexpr op_info full_info =
    factory_info<T, Stored>(op::full::name, kernel_of<term<T, op::full, scalar_term<Stored>>>);

template <class Op, class T>
tensor<T> constant_tensor(const shape& sizes, location where) {
  return apply_op<tensor<T>>(constant_info<Op, T>, {}, as_attributes(extents_of(sizes)), where);
}

/// Zeros of the type of a gradient, which is `float` or `double`.
template <erased Tensor>
Tensor zeros_as(const Tensor& gradient, const extents& sizes) {
  const op_info& zeros = gradient.dtype() == dtype::float64 ? constant_info<op::zeros, later<double, Tensor>>
                                                            : constant_info<op::zeros, later<float, Tensor>>;
  return apply_op<Tensor>(zeros, {}, as_attributes(sizes), {});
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

template <class T>
inline constexpr overload_set overloads<op::zeros, T> = {constant_info<op::zeros, T>};
template <class T>
inline constexpr overload_set overloads<op::ones, T> = {constant_info<op::ones, T>};
template <class T>
inline constexpr overload_set overloads<op::full, T> = {full_info<T>};
template <class T>
inline constexpr overload_set overloads<op::arange, T> = {arange_info<T, std::int64_t>,
                                                          arange_info<T, double>};

template <class Wide>
std::int64_t arange_count(Wide start, Wide stop, Wide step) {
  const auto refuse = [&](const char* problem) {
    fail<shape_error>({"arange: from ", start, " to ", stop, " by ", step, problem});
  };
  const auto is_number = [](Wide x) { return !is_nan(static_cast<double>(x)); };
  if (!is_number(start) || !is_number(stop) || !is_number(step) || step == 0 ||
      (step > 0 ? start > stop : start < stop))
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
    if (!is_finite(count) || count > static_cast<double>(max_elements))
      refuse(" overflows the limit on elements");
    return static_cast<std::int64_t>(count);
  }
}

/// `count` integers from `start`. A symbolic start or step becomes an operand.
template <class Tensor>
Tensor count_from(sym_int start, sym_int count, sym_int step = 1, location where = {}) {
  tensor<std::int64_t> held[2];
  const auto operand_of = [](sym_int value, tensor<std::int64_t>& place) {
    return value.is_symbolic() ? tensor_operand(place = size_tensor(value)) : scalar_operand(value.value());
  };
  return apply_op<Tensor>(arange_info<element_of<Tensor>, std::int64_t>,
                          {operand_of(start, held[0]), operand_of(step, held[1])}, {&count, 1}, where);
}

/// `arange` on sizes, whose length stays an expression of them.
template <class T>
tensor<T> symbolic_arange(sym_int start, sym_int stop, sym_int step, location where) {
  const bool forwards = step > 0;
  if (step == 0 || (forwards ? stop < start : start < stop))
    fail<shape_error>(
        {"arange: from ", start, " to ", stop, " by ", step, " never arrives; check the step and its sign"});
  const sym_int stride = forwards ? step : -step;
  const sym_int count = ((forwards ? stop - start : start - stop) + (stride - 1)) / stride;
  if constexpr (narrow_integer<T> || std::same_as<T, std::int32_t>) {
    for (const sym_int end : {start, start + (count - 1) * step}) {
      if ((end < std::numeric_limits<T>::min() || end > std::numeric_limits<T>::max()) && count != 0)
        convert_scalar<T>("arange", hint(end));  // throws
    }
  }
  return count_from<tensor<T>>(start, count, step, where);
}

/// The element type that the caller named, or else the default.
template <class Named, class Default>
using named_or = std::conditional_t<std::is_void_v<Named>, Default, Named>;

template <class Named, class X>
using like_element = named_or<Named, element_of<X>>;

template <class Named, class... Bounds>
using arange_element = named_or<Named, std::conditional_t<(floating<Bounds> || ...), float, std::int64_t>>;

}  // namespace detail

/// A tensor of these sizes in which each element is 0.
template <element T = float>
tensor<T> zeros(const shape& sizes, std::source_location where = std::source_location::current()) {
  return detail::constant_tensor<op::zeros, T>(sizes, where);
}

/// A tensor of these sizes in which each element is 1.
template <element T = float>
tensor<T> ones(const shape& sizes, std::source_location where = std::source_location::current()) {
  return detail::constant_tensor<op::ones, T>(sizes, where);
}

/// A tensor of these sizes in which each element is `value`. Throws if `T` is an integer that cannot hold it.
template <element T = float, detail::scalar_like Value>
tensor<T> full(const shape& sizes, Value value,
               std::source_location where = std::source_location::current()) {
  if constexpr (std::same_as<Value, sym_int>) {
    if (value.is_symbolic()) return dyn::expand(detail::symbolic_scalar<T>(value), sizes, where);
  }
  using stored = detail::stored_scalar<T>;
  return detail::apply_op<tensor<T>>(
      detail::full_info<T>,
      {detail::scalar_operand(static_cast<stored>(detail::convert_scalar<T>("full", value)))},
      detail::as_attributes(extents_of(sizes)), where);
}

/// Zeros in the shape of `x`, and in its element type unless one is named: `zeros_like<bool>(x)`.
template <class T = void, detail::tensor_like X>
tensor<detail::like_element<T, X>> zeros_like(const X& x,
                                              std::source_location where = std::source_location::current()) {
  const detail::making_on there(detail::access::data(x).device);
  return dyn::zeros<detail::like_element<T, X>>(x.shape(), where);
}
/// Ones in the shape of `x`, and in its element type unless `T` names one.
template <class T = void, detail::tensor_like X>
tensor<detail::like_element<T, X>> ones_like(const X& x,
                                             std::source_location where = std::source_location::current()) {
  const detail::making_on there(detail::access::data(x).device);
  return dyn::ones<detail::like_element<T, X>>(x.shape(), where);
}
/// `value` repeated in the shape of `x`, and in its element type unless `T` names one.
template <class T = void, detail::tensor_like X, detail::scalar_like Value>
tensor<detail::like_element<T, X>> full_like(const X& x, Value value,
                                             std::source_location where = std::source_location::current()) {
  const detail::making_on there(detail::access::data(x).device);
  return dyn::full<detail::like_element<T, X>>(x.shape(), value, where);
}

/// `start`, `start + step` and so on, up to but not including `stop`. Unless a type is named it gives int64,
/// or `float` if an argument is floating. Sizes from `size_of` stay symbolic among integers.
template <class Named = void, detail::scalar_like Start, detail::scalar_like Stop,
          detail::scalar_like Step = int>
tensor<detail::arange_element<Named, Start, Stop, Step>> arange(
    Start start, Stop stop, Step step = 1, std::source_location where = std::source_location::current()) {
  using T = detail::arange_element<Named, Start, Stop, Step>;
  static_assert(!std::same_as<T, bool>, "dyn::arange: the element type must be a number, not bool");
  if constexpr (detail::size_like<Start> && detail::size_like<Stop> && detail::size_like<Step> &&
                detail::one_of<sym_int, Start, Stop, Step>) {
    return detail::symbolic_arange<T>(start, stop, step, where);
  } else {
    using wide = std::conditional_t<detail::floating<T> || detail::floating<Start> ||
                                        detail::floating<Stop> || detail::floating<Step>,
                                    double, std::int64_t>;
    const auto first = detail::convert_scalar<wide>("arange", start);
    const auto stride = detail::convert_scalar<wide>("arange", step);
    const std::int64_t count =
        detail::arange_count(first, detail::convert_scalar<wide>("arange", stop), stride);
    if constexpr (detail::narrow_integer<T> || std::same_as<T, std::int32_t>) {
      // This throws if an end does not fit.
      for (const std::int64_t i : {std::int64_t{0}, count - 1}) {
        if (count != 0) detail::convert_scalar<T>("arange", first + static_cast<wide>(i) * stride);
      }
    }
    const sym_int sizes[] = {count};
    return detail::apply_op<tensor<T>>(detail::arange_info<T, wide>,
                                       {detail::scalar_operand(first), detail::scalar_operand(stride)}, sizes,
                                       where);
  }
}

/// 0, 1, 2 and so on, up to but not including `stop`.
template <class T = void, detail::scalar_like Stop>
tensor<detail::arange_element<T, Stop>> arange(Stop stop,
                                               std::source_location where = std::source_location::current()) {
  return dyn::arange<T>(0, stop, 1, where);
}

}  // namespace dyn
