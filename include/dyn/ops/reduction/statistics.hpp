// Variance and standard deviation.
#pragma once

#include <dyn/ops/reduction/sum_of_squares.hpp>

namespace dyn {

namespace detail {

/// What a variance divides by. `Correction` is a scalar or a tensor.
template <class T, class Correction>
tensor<T> degrees_of_freedom(const tensor<T>& count, const Correction& correction) {
  const tensor<T> surplus = count - correction;
  return dyn::relu(surplus);
}

}  // namespace detail

namespace op {

struct var : detail::families::formula {
  static constexpr std::string_view name = "var";
  using attributes = detail::reduction_attributes;
  static constexpr detail::op_form form{.types = dtypes::floats,
                                        .overload_types = dtypes::wide_floats,
                                        .operands = {takes::tensor, takes::scalar},
                                        .fits = &detail::reduces_an_axis};
  static constexpr auto infer = &detail::reduced_sizes<true>;

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    const detail::squared_deviations<T> of(in[0], given.dims());
    const tensor<T> variance = of.total() / detail::degrees_of_freedom(of.count(), in[1]);
    return detail::as_reduced(of.unscaled(of.unscaled(variance)), given);
  }
};

struct std_dev : var {
  static constexpr std::string_view name = "std_dev";

  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    const detail::squared_deviations<T> of(in[0], given.dims());
    const tensor<T> variance = of.total() / detail::degrees_of_freedom(of.count(), in[1]);
    return detail::as_reduced(of.unscaled(dyn::sqrt(variance)), given);
  }
};

}  // namespace op

#define DYN_SPREAD(name)                                                                                  \
  template <detail::tensor_like X>                                                                        \
  detail::op_expr<op::name, X> name(X&& x, const dims& dim = {}, double correction = 1,                   \
                                    bool keepdim = false,                                                 \
                                    std::source_location where = std::source_location::current()) {       \
    const sym_int attributes[] = {detail::reduced_axes(#name, dim, detail::sizes_of(x).size()), keepdim}; \
    const detail::operand operands[] = {                                                                  \
        detail::tensor_operand(std::forward<X>(x)),                                                       \
        detail::scalar_operand(static_cast<detail::widened<detail::element_of<X>>>(correction))};         \
    return detail::apply_composite<op::name, X>(operands, attributes, where);                             \
  }                                                                                                       \
  DYN_OVERRIDABLE_WITH(name, dims)

/// `var(x, dim = all, correction = 1, keepdim = false)` is the sum of squared deviations, over the count less
/// `correction`. `std_dev` is its square root, PyTorch's `std`.
DYN_SPREAD(var)
DYN_SPREAD(std_dev)

#undef DYN_SPREAD

template <>
struct detail::derivative<op::var> {
  static constexpr bool is_reduction = true;
  static constexpr unsigned reads[] = {reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    const dims axes = as_dims(reduced_in(step));
    const tensor<T> x = step.operand<T>(0);
    const tensor<T> freedom =
        degrees_of_freedom(folded_count<T>(sizes_of(x), reduced_in(step)), step.scalar<T>(1));
    const tensor<T> share = unreduced(step.grad<T>(), step.attributes) / freedom;
    // Half of a difference of two finite numbers cannot overflow.
    const tensor<T> half_mean = dyn::mean(x, axes, true) * 0.5;
    tensor<T> halves = x * 0.5 - half_mean;
    const tensor<T> drift = dyn::mean(halves, axes, true);
    step.give(0, (std::move(halves) - drift) * tensor<T>(share * 4));
  }
};

/// Where the elements are all equal, the gradient is zero.
template <>
struct detail::derivative<op::std_dev> {
  static constexpr bool is_reduction = true;
  static constexpr unsigned reads[] = {reads_operand(0)};
  template <class T>
  static void backward(backward_step& step) {
    squared_deviations<T> of(step.operand<T>(0), reduced_in(step));
    const tensor<T> freedom = degrees_of_freedom(of.count(), step.scalar<T>(1));
    const tensor<T> scale = of.inverse_root() * dyn::rsqrt(freedom);
    step.give(0, of.take_terms() * scale * unreduced(step.grad<T>(), step.attributes));
  }
};

}  // namespace dyn
