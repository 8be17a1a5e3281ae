// Where the largest and the smallest elements are. A NaN beats any number, and the first of equals wins.
#pragma once

#include <dyn/ops/reduction/positions.hpp>
#include <dyn/ops/reduction/reduce.hpp>
#include <dyn/ops/shape/joins.hpp>
#include <dyn/ops/shape/splits.hpp>
#include <optional>

namespace dyn {

namespace detail {

/// The position across `axes` of the first element that equals `best`, or the largest `Index` if none does.
/// The result keeps those axes.
template <class Index, class T>
tensor<Index> first_match(const tensor<T>& x, const tensor<T>& best, dim_set axes) {
  const tensor<Index> position = lean_positions_along<Index>(sizes_of(x), axes);
  // NOLINTNEXTLINE(misc-redundant-expression): where there is a NaN, it is the best and equals nothing
  return dyn::amin(
      dyn::where(dyn::logical_or(x == best, x != x), position, std::numeric_limits<Index>::max()),
      as_dims(axes), true);
}

namespace families {

/// An op that picks what the reduction `Best` picks.
template <class Best>
struct extremum {
  using attributes = reduction_attributes;
  static constexpr op_form form = Best::form;
  static constexpr auto infer = &reduced_sizes<false>;

  template <class T>
  static any_tensor define(std::span<const any_tensor> in, attribute_values values) {
    const auto given = attributes::of(values);
    return apply_reduction<Best>(in[0].as<T>(), as_dims(given.dims()), given.keepdim(), {});
  }
};

template <class Best>
struct extremum_position : extremum<Best> {
  static constexpr op_form form{.overload_types = Best::form.overload_types,
                                .operands = {takes::tensor},
                                .fits = &reduces_an_axis,
                                .has_own_result = true};

  /// Positions as wide as the elements share a kernel with them, so they are used where they fit.
  template <class Result, class T>
  static any_tensor define(std::span<const any_tensor> in, attribute_values values) {
    const tensor<T> x = in[0].as<T>();
    const auto given = reduction_attributes::of(values);
    const dim_set axes = given.dims();
    const tensor<T> best = apply_reduction<Best>(x, as_dims(axes), true, {});
    if constexpr (sizeof(T) < sizeof(Result)) {
      if (product(kept_sizes(sizes_of(x), ~axes)) <= std::numeric_limits<std::int32_t>::max())
        return dyn::cast<Result>(as_reduced(first_match<std::int32_t>(x, best, axes), given));
    }
    return as_reduced(first_match<Result>(x, best, axes), given);
  }
};

}  // namespace families
}  // namespace detail

namespace op {

struct argmax : detail::families::extremum_position<amax> {
  static constexpr std::string_view name = "argmax";
};
struct argmin : detail::families::extremum_position<amin> {
  static constexpr std::string_view name = "argmin";
};
struct max : detail::families::extremum<amax> {
  static constexpr std::string_view name = "max";
  using whole = amax;
  using position = argmax;
};
struct min : detail::families::extremum<amin> {
  static constexpr std::string_view name = "min";
  using whole = amin;
  using position = argmin;
};

}  // namespace op

/// Elements picked along a dimension, and where they were.
template <class T>
struct extremum_result {
  detail::result_tensor<T> values;
  detail::result_tensor<T, std::int64_t> indices;
};

namespace detail {

template <one_of<op::argmax, op::argmin> Op, class T>
inline constexpr overload_set overloads<Op, T> = {composite_info<Op, std::int64_t, T>};

/// The `y` of a mistaken `max(x, y)`: a tensor or a floating number, which cannot be an axis.
template <class Y>
concept second_operand = tensor_like<Y> || floating<Y>;

template <class Op, class X>
using position_expr = expr<std::int64_t, Op, absorbed<X>>;

template <class Op, class X>
position_expr<Op, X> apply_position(X&& x, const dims& axes, bool keepdim, location where) {
  const sym_int attributes[] = {reduced_axes(Op::name, axes, sizes_of(x).size()), keepdim};
  return apply_op<position_expr<Op, X>>(composite_info<Op, std::int64_t, element_of<X>>,
                                        {tensor_operand(std::forward<X>(x))}, attributes, where);
}

template <class Op, class T>
extremum_result<T> apply_extremum(const tensor<T>& x, std::int64_t dim, bool keepdim, location where) {
  const sym_int attributes[] = {reduced_axes(Op::name, dim, sizes_of(x).size()), keepdim};
  return {apply_op<tensor<T>>(composite_info<Op, T>, {tensor_operand(x)}, attributes, where),
          apply_position<typename Op::position>(x, dim, keepdim, where)};
}

/// All of the gradient goes to the element that `indices` names.
template <class Op>
struct extremum_derivative {
  static constexpr bool is_reduction = true;
  static constexpr unsigned reads[] = {reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    const tensor<T> x = step.operand<T>(0);
    const tensor<bool> picked = positions_along<std::int64_t>(sizes_of(x), reduced_in(step)) ==
                                apply_position<typename Op::position>(x, as_dims(reduced_in(step)), true, {});
    step.give(0, dyn::where(picked, unreduced(step.grad<T>(), step.attributes), 0));
  }
};

template <>
struct derivative<op::max> : extremum_derivative<op::max> {};
template <>
struct derivative<op::min> : extremum_derivative<op::min> {};

}  // namespace detail

#define DYN_POSITION(name)                                                                                  \
  template <detail::tensor_like X>                                                                          \
  detail::position_expr<op::name, X> name(X&& x, detail::optional_axis dim = std::nullopt,                  \
                                          bool keepdim = false,                                             \
                                          std::source_location where = std::source_location::current()) {   \
    return detail::apply_position<op::name>(std::forward<X>(x), dim ? dims(*dim) : dims(), keepdim, where); \
  }                                                                                                         \
  DYN_OVERRIDABLE(name)

#define DYN_EXTREMUM(name)                                                                                   \
  template <detail::tensor_like X>                                                                           \
  detail::reduction_expr<op::name::whole, X> name(                                                           \
      X&& x, std::source_location where = std::source_location::current()) {                                 \
    return detail::apply_reduction<op::name::whole>(std::forward<X>(x), {}, false, where);                   \
  }                                                                                                          \
  template <detail::tensor_like X>                                                                           \
  extremum_result<detail::element_of<X>> name(                                                               \
      X&& x, detail::one_axis dim, bool keepdim = false,                                                     \
      std::source_location where = std::source_location::current()) {                                        \
    return detail::apply_extremum<op::name, detail::element_of<X>>(std::forward<X>(x), dim, keepdim, where); \
  }                                                                                                          \
  DYN_REFUSE_FOR(detail::second_operand Y, #name " reduces; for two values, write " #name "imum(a, b)",      \
                 void name(const any_tensor&, const Y&));                                                    \
  DYN_OVERRIDABLE(name)

/// The position of the largest or the smallest element. Each takes `(x, dim = std::nullopt, keepdim =
/// false)`. Without `dim` it counts through all the elements in row-major order.
DYN_POSITION(argmax)
DYN_POSITION(argmin)

/// `max(x)` is `amax(x)`, and `max(x, dim, keepdim = false)` gives `{values, indices}`. The larger of two
/// tensors is `maximum(a, b)`.
DYN_EXTREMUM(max)
DYN_EXTREMUM(min)

#undef DYN_EXTREMUM
#undef DYN_POSITION

}  // namespace dyn
