// A fully connected layer as one op.
#pragma once

#include <dyn/ops/optional_tensor.hpp>
#include <dyn/ops/product/matmul.hpp>

namespace dyn {

namespace op {

/// Its operands are the input, the weight, and the bias where it has one.
struct linear {
  static constexpr std::string_view name = "linear";
  static constexpr detail::op_form form{
      .types = dtypes::numbers, .operands = {takes::rounded, takes::rounded, takes::maybe(takes::tensor)}};
  static constexpr bool is_linear = true, takes_mixed_floats = true;

  static detail::extents infer(const detail::op_info& /*op*/, detail::operand_shapes shapes,
                               detail::attribute_values /*none*/) {
    detail::extents sizes = *shapes[0];
    const detail::extents& weight = *shapes[1];
    if (sizes.empty() || weight.empty() || weight.size() > 2 || sizes.back() != weight[weight.size() - 1]) {
      detail::fail<shape_error>(
          {"linear: the input ", sizes, " and the weight ", weight,
           " do not fit; they must be [..., in_features] and [out_features, in_features]"});
    }
    sizes.resize(sizes.size() - 1);
    if (weight.size() == 2) sizes.push_back(weight[0]);
    if (shapes.size() > 2 && !detail::broadcasts_to(*shapes[2], sizes)) {
      detail::fail<shape_error>({"linear: the bias ", *shapes[2],
                                 " does not broadcast to the result's shape ", sizes,
                                 "; give it one element for each row of the weight"});
    }
    return sizes;
  }

  /// `vmap` uses this definition where each element of the batch has a weight of its own.
  template <class T>
  static any_tensor define(std::span<const any_tensor> in, detail::attribute_values /*none*/) {
    const tensor<T> weight = in[1].as<T>();
    const tensor<T> product = dyn::matmul(in[0].as<T>(), tensor<T>(dyn::transpose(weight, 0, -1)));
    return in.size() > 2 ? tensor<T>(product + in[2].as<T>()) : product;
  }
};

}  // namespace op

namespace detail {
template <class T>
inline constexpr overload_set overloads<op::linear, T> = {loaded_product_info<op::linear, T>()};
}  // namespace detail

/// `x` times the transpose of `weight`, plus `bias`. The shapes are [..., in], [out, in] and [out]. `float`
/// beside half or bfloat16 gives `float`.
template <detail::tensor_like X, detail::tensor_like W>
detail::product_expr<op::linear, X, W> linear(X&& x, W&& weight,
                                              optional_tensor<detail::product_element<X, W>> bias = {},
                                              std::source_location where = std::source_location::current()) {
  using T = detail::element_of<X>;
  static_assert((std::same_as<T, detail::element_of<W>> || detail::mixed_floats<T, detail::element_of<W>>) &&
                    !std::same_as<T, bool>,
                "dyn::linear needs tensors of one numeric element type; convert one with dyn::cast");
  detail::operand operands[3] = {detail::tensor_operand(std::forward<X>(x)),
                                 detail::tensor_operand(std::forward<W>(weight))};
  if (bias.value) operands[2] = detail::tensor_operand(std::move(*bias.value));
  return detail::access::wrap<detail::product_expr<op::linear, X, W>>(
      detail::multiply_typed<op::linear, X, W>({operands, bias.value ? 3U : 2U}, where));
}

/// `linear` of a `float` input, with a weight and a bias that both hold half or both bfloat16.
template <detail::tensor_of<float> X, detail::tensor_like W, detail::tensor_like B>
  requires detail::narrow_float<detail::element_of<W>> && detail::tensor_of<B, detail::element_of<W>>
detail::product_expr<op::linear, X, W> linear(X&& x, W&& weight, B&& bias,
                                              std::source_location where = std::source_location::current()) {
  return dyn::linear(
      std::forward<X>(x), std::forward<W>(weight),
      detail::cast_if_given<float>(optional_tensor<detail::element_of<W>>(std::forward<B>(bias))), where);
}

DYN_OVERRIDABLE(linear)

/// `linear` on `any_tensor`. It names the type of the bias so that it can be `{}`.
template <detail::erased X>
any_tensor linear(X&& x, const any_tensor& weight, detail::maybe_erased bias) {
  return detail::call_erased<op::linear>(std::forward<X>(x), weight, bias);
}

template <>
struct detail::derivative<op::linear> {
  static constexpr bool is_bilinear = true;
  static constexpr unsigned reads[] = {reads_operand(1), reads_operand(0) | reads_operand(1)};

  template <class T>
  static void backward(backward_step& step) {
    tensor<T> g = step.grad<T>();
    if (step.operand_count() > 2 && step.wants(2)) step.give(2, g);
    if (!step.wants(0) && !step.wants(1)) return;
    tensor<T> weight = step.operand<T>(1);
    if (weight.rank() == 1) {
      g = dyn::unsqueeze(g, -1);
      weight = dyn::unsqueeze(weight, 0);
    }
    if (step.wants(0)) step.give(0, dyn::matmul(g, weight));
    if (step.wants(1))
      step.give(1, matmul_like(matrix_transpose(all_rows(g)), all_rows(step.operand<T>(0)), weight));
  }
};

}  // namespace dyn
