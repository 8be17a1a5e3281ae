// Reductions along any axes.
#pragma once

#include <dyn/core/floats.hpp>
#include <dyn/ops/composite.hpp>
#include <dyn/ops/pointwise/arithmetic.hpp>
#include <dyn/ops/pointwise/compare.hpp>
#include <dyn/ops/shape/views.hpp>
#include <dyn/targets/cpu/fold.hpp>

namespace dyn {

namespace detail {

/// Whether a node names an axis to reduce. It must, since an empty set means all axes to a definition, but
/// none to a shape rule.
inline bool reduces_an_axis(const op_use& use) {
  return reduction_attributes::of(use.attributes).dims() != 0 || use.rank() == 0;
}

constexpr op_form reduction_form(dtype_set types, dtype_set overload_types) {
  return {.types = types,
          .overload_types = overload_types,
          .operands = {takes::tensor},
          .fits = &reduces_an_axis};
}

}  // namespace detail

namespace detail::families {
/// A reduction defines `name`, `form`, and an associative `combine` on packets with its `identity`.
struct reduction {
  static constexpr bool averages = false;
  static constexpr bool allows_empty = true;
  template <class T>
  using result = T;
  template <class T>
  using computes_in = kernel_type<T>;
};
}  // namespace detail::families

namespace op {

struct sum : detail::families::reduction {
  static constexpr std::string_view name = "sum";
  static constexpr detail::op_form form = detail::reduction_form(dtypes::all, dtypes::widest);
  /// A reduction that defines this is computed again if a partial result overflows, or with `true`,
  /// underflows.
  static constexpr bool can_underflow = false;
  template <class T>
  using result = std::conditional_t<detail::floating<T>, T, std::int64_t>;
  template <class T>
  using computes_in = detail::widened<result<T>>;
  template <class T>
  using kernels = sum;
  template <class Lane>
  static constexpr Lane identity = 0;
  DYN_INLINE static auto combine(auto a, auto b) { return a + b; }
};

struct mean : sum {
  static constexpr std::string_view name = "mean";
  static constexpr detail::op_form form = detail::reduction_form(dtypes::floats, dtypes::wide_floats);
  static constexpr bool averages = true;
};

struct any : detail::families::reduction {
  static constexpr std::string_view name = "any";
  static constexpr detail::op_form form = detail::reduction_form(dtypes::all, dtypes::boolean);
  template <class T>
  using result = bool;
  template <class T>
  using computes_in = bool;
  template <class T>
  using kernels = any;
  template <class Lane>
  static constexpr Lane identity = 0;
  DYN_INLINE static auto combine(auto a, auto b) { return a | b; }
};

struct all : any {
  static constexpr std::string_view name = "all";
  template <class T>
  using kernels = all;
  template <class Lane>
  static constexpr Lane identity = -1;
  DYN_INLINE static auto combine(auto a, auto b) { return a & b; }
};

struct amax : detail::families::reduction {
  static constexpr std::string_view name = "amax";
  static constexpr detail::op_form form =
      detail::reduction_form(dtypes::all, dtypes::boolean | dtypes::indices | dtypes::wide_floats);
  static constexpr bool allows_empty = false;
  template <class T>
  using kernels = std::conditional_t<std::same_as<T, bool>, any, amax>;
  template <class Lane>
  static constexpr Lane identity = detail::bottom_value<Lane>();
  DYN_INLINE static auto combine(auto a, auto b) { return maximum::apply(b, a); }
};

struct amin : detail::families::reduction {
  static constexpr std::string_view name = "amin";
  static constexpr detail::op_form form = amax::form;
  static constexpr bool allows_empty = false;
  template <class T>
  using kernels = std::conditional_t<std::same_as<T, bool>, all, amin>;
  template <class Lane>
  static constexpr Lane identity = detail::top_value<Lane>();
  DYN_INLINE static auto combine(auto a, auto b) { return minimum::apply(b, a); }
};

}  // namespace op

namespace detail {

template <bool AllowsEmpty>
extents reduced_sizes(const op_info& op, operand_shapes shapes, attribute_values attributes) {
  const extents& sizes = *shapes[0];
  const auto given = reduction_attributes::of(attributes);
  const dim_set reduced = given.dims();
  extents result;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (!AllowsEmpty && has(reduced, d) && sizes[d] == 0) {
      fail<shape_error>({op.name, ": axis ", d, " of the shape ", sizes,
                         " is empty, so there is no element to pick; check its size first"});
    }
    if (!has(reduced, d))
      result.push_back(sizes[d]);
    else if (given.keepdim())
      result.push_back(1);
  }
  return result;
}

template <class Kernels, class T, bool Averages>
inline constexpr reducer reducer_for = reducer_of<Kernels, T, Averages>;
/// Sums of products are everywhere: dot products, variances, distances and most gradients.
template <std::floating_point T, bool Averages>
inline constexpr reducer reducer_for<op::sum, T, Averages> = with_products<op::sum, T>(
    reducer_of<op::sum, T, Averages>, &kernel_of<term<T, op::mul, stream_term<T>, stream_term<T>>>);

template <class Op, class T, class Compute = typename Op::template computes_in<T>,
          class Result = typename Op::template result<T>>
inline constexpr op_info reduction_info{
    .name = Op::name,
    .kind = op_kind::reduction,
    .result = dtype_of<Result>,
    .attributes = specs_of<reduction_attributes>,
    .infer = &reduced_sizes<Op::allows_empty>,
    .promote = {cast_between<Compute, T>()},
    .demote = cast_between<Result, Compute>(),
    .computed = dtype_of<Compute>,
    .fold = &reducer_for<typename Op::template kernels<Compute>, Compute, Op::averages>,
    .derivative = derivative_for<Op, Compute>()};

template <std::derived_from<families::reduction> Op, class T>
inline constexpr overload_set overloads<Op, T> = {reduction_info<Op, T>};

/// The axes to reduce, as bits. An empty list means all of them.
inline dim_set reduced_axes(std::string_view op, const dims& axes, std::size_t rank) {
  return axes.empty() ? first_dims(rank) : to_set(op, axes, rank);
}

template <class Op, class X>
using reduction_expr = expr<typename Op::template result<element_of<X>>, Op, absorbed<X>>;

/// Whether an expression is a product that a sum can multiply itself. Then only its two factors need kernels.
template <class Tree>
struct summed_product : std::false_type {};
template <std::floating_point T, class Left, class Right>
  requires(!std::same_as<Left, scalar_term<T>> && !std::same_as<Right, scalar_term<T>>)
struct summed_product<term<T, op::mul, Left, Right>> : std::true_type {
  static void offer_factors(const tensor<T>& product) {
    if constexpr (facts_of<Left>.ops > 1 || facts_of<Right>.ops > 1)
      offer(access::handle(product).get(), summed_product_of<Left, Right>);
  }
};

template <class Op, class X>
reduction_expr<Op, X> apply_reduction(X&& x, const dims& axes, bool keepdim, location where) {
  static_assert(!Op::averages || floating<element_of<X>>,
                "dyn::mean needs a floating tensor; convert it with dyn::cast<float>");
  const sym_int attributes[] = {reduced_axes(Op::name, axes, access::data(x).view.rank()), keepdim};
  using product = summed_product<typename term_of<std::remove_cvref_t<X>>::type>;
  constexpr bool splits = std::derived_from<Op, op::sum> && is_expr<X> && product::value;
  if constexpr (splits) product::offer_factors(x);
  return apply_op<reduction_expr<Op, X>>(reduction_info<Op, element_of<X>>,
                                         {tensor_operand<splits>(std::forward<X>(x))}, attributes, where);
}

}  // namespace detail

#define DYN_REDUCTION(name)                                                                                \
  template <detail::tensor_like X>                                                                         \
  detail::reduction_expr<op::name, X> name(X&& x, const dims& dim = {}, detail::keep_flag keepdim = false, \
                                           std::source_location where = std::source_location::current()) { \
    return detail::apply_reduction<op::name>(std::forward<X>(x), dim, keepdim, where);                     \
  }                                                                                                        \
  DYN_OVERRIDABLE_WITH(name, dims)

/// The reductions. Each takes `(x, dim = all, keepdim = false)`. A sum of integers or bools is int64. Write
/// `dyn::any` and `dyn::all`, since `std::any` and `Eigen::all` may be in scope.
DYN_REDUCTION(sum)
DYN_REDUCTION(mean)
DYN_REDUCTION(amax)
DYN_REDUCTION(amin)
DYN_REDUCTION(all)
DYN_REDUCTION(any)

#undef DYN_REDUCTION

namespace detail {

/// How many elements a reduction folds into each result, as a tensor because the number may be symbolic.
template <class T>
tensor<T> folded_count(const extents& sizes, sym_int axes) {
  sym_int count = 1;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (has(static_cast<dim_set>(axes), d)) count = count * sizes[d];
  }
  return dyn::cast<T>(size_tensor(count));
}

/// A reduction's result, or its gradient, in a shape that broadcasts against the reduction's operand.
template <one_tensor Tensor>
Tensor unreduced(Tensor value, attribute_values attributes) {
  const auto given = reduction_attributes::of(attributes);
  return given.keepdim() || value.rank() == 0 ? value : with_unit_axes(std::move(value), given.dims());
}

/// Drops the reduced axes from a statistic that has kept them, unless the attributes say `keepdim`.
template <class T, class Attributes>
tensor<T> as_reduced(tensor<T> statistic, Attributes given) {
  if (given.keepdim()) return statistic;
  return dyn::squeeze(std::move(statistic), as_dims(given.dims()));
}

/// The axes of the reduction whose derivative is running.
inline dim_set reduced_in(const backward_step& step) {
  return reduction_attributes::of(step.attributes).dims();
}

template <>
struct derivative<op::sum> {
  static constexpr unsigned linear_in = reads_operand(0);
  template <erased Tensor>
  static void backward(backward_step& step) {
    step.give(
        0, viewed<op::expand>(unreduced(step.grad<Tensor>(), step.attributes), as_attributes(step.sizes(0))));
  }
};

template <>
struct derivative<op::mean> {
  static constexpr unsigned linear_in = reads_operand(0);
  template <class T>
  static void backward(backward_step& step) {
    const extents sizes = step.sizes(0);
    const tensor<T> share = step.grad<T>() / folded_count<T>(sizes, reduced_in(step));
    step.give(0, dyn::expand(unreduced(share, step.attributes), shape(sizes)));
  }
};

/// Splits a gradient evenly among the elements that are 1 in `picked`.
template <class T>
tensor<T> shared_by_ties(const tensor<T>& g, const tensor<T>& picked, sym_int axes) {
  const tensor<T> share = g / dyn::sum(picked, as_dims(axes), true);
  return share * picked;
}

template <>
struct derivative<op::amax> {
  static constexpr bool is_reduction = true;
  static constexpr unsigned reads[] = {reads_operand(0) | reads_result};
  template <class T>
  static void backward(backward_step& step) {
    const tensor<T> picked = dyn::cast<T>(step.operand<T>(0) == unreduced(step.result<T>(), step.attributes));
    step.give(0, shared_by_ties(unreduced(step.grad<T>(), step.attributes), picked, reduced_in(step)));
  }
};

template <>
struct derivative<op::amin> : derivative<op::amax> {};

}  // namespace detail
}  // namespace dyn
