// Scaled dot-product attention.
#pragma once

#include <dyn/ops/attention/formula.hpp>
#include <dyn/ops/pointwise/formula.hpp>
#include <dyn/ops/random/masks.hpp>
#include <dyn/ops/shape/splits.hpp>
#include <dyn/targets/cpu/attention/backward.hpp>
#include <dyn/targets/cpu/attention/forward.hpp>

namespace dyn {

namespace detail::attention {

inline extents result_sizes(const op_info& /*op*/, operand_shapes shapes, attribute_values values) {
  const extents scores = score_sizes(shapes, values);
  return with_last(scores, 1, {from_end(*shapes[value], 1)});
}

inline extents gradient_sizes(const op_info& /*op*/, operand_shapes shapes, attribute_values /*values*/) {
  sym_int size = 0;
  for (const extents* sizes : shapes.first(3)) size = size + from_end(*sizes, 2) * from_end(*sizes, 1);
  return with_last(*shapes[common_operands], 2, {size});
}

inline bool has_one_for_each_score(const op_use& use) {
  return equal_sizes(*use.shapes[common_operands], score_sizes(use.shapes, use.attributes));
}

inline bool has_gradient_of_result(const op_use& use) {
  return use.shapes[scale]->empty() &&
         equal_sizes(*use.shapes[common_operands], result_sizes(use.op, use.shapes, use.attributes));
}

inline constexpr operand_rule mask_if_any = takes::if_flag(3, takes::mask);

}  // namespace detail::attention

namespace op {

/// With dropout it is a composite, and the factors that dropout gives the weights come before the mask.
struct scaled_dot_product_attention : detail::families::formula {
  static constexpr std::string_view name = "scaled_dot_product_attention";
  using attributes = detail::attention::attributes;
  static constexpr detail::op_form form{.types = dtypes::floats,
                                        .operands = {takes::tensor, takes::tensor, takes::tensor,
                                                     takes::number, detail::attention::mask_if_any},
                                        .independent = {3, dtypes::boolean | dtypes::floats}};
  static constexpr detail::op_form with_dropout{
      .operands = {takes::tensor, takes::tensor, takes::tensor, takes::number, takes::tensor,
                   detail::attention::mask_if_any},
      .fits = &detail::attention::has_one_for_each_score};
  static constexpr auto infer = &detail::attention::result_sizes;

  template <class T>
  static constexpr void amend(detail::op_info& info) {
    info.derivative = nullptr;
  }
  template <class T>
  static tensor<T> define(detail::inputs<T> in, attributes given) {
    namespace at = detail::attention;
    const detail::scoped_value exact(detail::this_thread.modes,
                                     detail::this_thread.modes & ~detail::mode::autocast);
    return at::formula<T>(in[at::query], in[at::key], in[at::value], in[at::scale], in.untyped.back(), given)
        .result(in[at::common_operands]);
  }
};

/// Its last dimension holds a head's gradients of the query, the key and the value, one after another.
struct scaled_dot_product_attention_grad {
  static constexpr std::string_view name = "scaled_dot_product_attention_grad";
  static constexpr detail::op_form form{.types = dtypes::wide_floats,
                                        .operands = {takes::exact, takes::exact, takes::exact, takes::exact,
                                                     takes::exact, detail::attention::mask_if_any},
                                        .fits = &detail::attention::has_gradient_of_result};
};

}  // namespace op

namespace detail::attention {

template <class T>
inline constexpr op_info gradient_info{.name = op::scaled_dot_product_attention_grad::name,
                                       .kind = op_kind::external,
                                       .result = dtype_of<T>,
                                       .attributes = specs_of<attributes>,
                                       .infer = &gradient_sizes,
                                       .run = &backward_kernel<T>::run,
                                       .scratch = &backward_kernel<T>::scratch};

struct gradient_rule {
  static constexpr unsigned all = reads_operand(common_operands + 1) - 1;
  static constexpr unsigned reads[] = {all, all, all, 0, all};

  template <class T>
  static void backward(backward_step& step) {
    const tensor<T> in[] = {step.operand<T>(query), step.operand<T>(key), step.operand<T>(value)};
    const tensor<T> g = step.grad<T>();
    const tensor<T> factor =
        step.is_scalar(scale) ? as_tensor(step.scalar<T>(scale)) : step.operand<T>(scale);
    const auto given = attributes::of(step.attributes);
    const bool masked = given.attn_mask();
    const any_tensor mask = masked ? step.any_operand(common_operands) : any_tensor();
    std::array<tensor<T>, 4> gradients;
    if (is_grad_enabled() || (masked && step.wants(common_operands))) {
      const scoped_value exact(this_thread.modes, this_thread.modes & ~mode::autocast);
      gradients = formula<T>(in[query], in[key], in[value], factor, mask, given).gradients(g);
      if (masked && step.wants(common_operands)) step.give(common_operands, gradients[3]);
    } else {
      const operand operands[] = {tensor_operand(in[query]), tensor_operand(in[key]),
                                  tensor_operand(in[value]), tensor_operand(factor),
                                  tensor_operand(g),         {&access::data(mask), {}}};
      const auto packed = access::wrap<tensor<T>>(
          dispatch(gradient_info<T>, {operands, masked ? 6U : 5U}, step.attributes, {}));
      sym_int start = 0;
      for (std::size_t k = 0; k < 3; ++k) {
        const sym_int rows = size_of(in[k], -2), columns = size_of(in[k], -1);
        const tensor<T> part = dyn::narrow(packed, -1, start, rows * columns);
        gradients[k] = dyn::reshape(part, with_last(sizes_of(g), 2, {rows, columns}));
        start = start + rows * columns;
      }
    }
    for (std::size_t k = 0; k < 3; ++k) {
      if (step.wants(k)) step.give(k, regrouped(gradients[k], step.sizes(k), given));
    }
  }

  template <class T>
  static void forward(forward_step& step) {
    const auto given = attributes::of(step.attributes);
    const scoped_value exact(this_thread.modes, this_thread.modes & ~mode::autocast);
    const tensor<T> q = step.operand<T>(query);
    const any_tensor mask = given.attn_mask() ? step.any_operand(common_operands) : any_tensor();
    const formula<T> whole(q, step.operand<T>(key), step.operand<T>(value), step.operand<T>(scale), mask,
                           given);
    std::optional<tensor<T>> of_mask;
    if (given.attn_mask() && step.has_tangent(common_operands)) of_mask = step.tangent<T>(common_operands);
    step.give_tangent(whole.tangent(step.tangent<T>(query), ungrouped(step.tangent<T>(key), q, given),
                                    ungrouped(step.tangent<T>(value), q, given), of_mask));
  }
};
}  // namespace detail::attention

template <>
struct detail::derivative<op::scaled_dot_product_attention> : attention::gradient_rule {};

namespace detail::attention {

template <class T>
inline constexpr op_info tiled_info{.name = op::scaled_dot_product_attention::name,
                                    .kind = op_kind::external,
                                    .result = dtype_of<T>,
                                    .attributes = specs_of<attributes>,
                                    .infer = &result_sizes,
                                    .scalar_types = {{}, {}, {}, dtype_of<widened<T>>},
                                    .demote = cast_between<T, widened<T>>(),
                                    .computed = dtype_of<widened<T>>,
                                    .run = &forward_kernel<T>::run,
                                    .scratch = &forward_kernel<T>::scratch,
                                    .keeps_order = true,
                                    .derivative = derivative_for<op::scaled_dot_product_attention, T>()};

/// A tensor of bool, of `T` or of what `T` is computed in, or `std::nullopt`.
template <class T>
struct mask_argument {
  std::optional<any_tensor> value;

  // NOLINTBEGIN(google-explicit-constructor)
  mask_argument(std::nullopt_t /*none*/) {}
  template <tensor_like M>
  mask_argument(const M& mask) : value(std::in_place, mask) {
    static_assert(one_of<element_of<M>, bool, T, widened<T>>,
                  "dyn::scaled_dot_product_attention: the mask must hold bool, or the query's element type");
  }
  template <tensor_like M>
  mask_argument(const std::optional<M>& mask) : value(mask ? mask_argument(*mask).value : std::nullopt) {}
  // NOLINTEND(google-explicit-constructor)
};

template <class T>
tensor_handle attend(const tensor<T>& q, const tensor<T>& k, const tensor<T>& v,
                     const std::optional<any_tensor>& mask, double dropout_p, double factor,
                     attribute_values values, location where) {
  check_probability(op::scaled_dot_product_attention::name, dropout_p);
  operand operands[6] = {tensor_operand(q), tensor_operand(k), tensor_operand(v),
                         scalar_operand(static_cast<widened<T>>(factor))};
  std::size_t count = common_operands;
  tensor<widened<T>> kept;
  if (dropout_p > 0) {
    const extents* const shapes[] = {&sizes_of(q), &sizes_of(k), &sizes_of(v),
                                     mask ? &access::data(*mask).view.sizes : nullptr};
    const making_on beside_them(access::data(q).device);
    kept = dyn::dropout(dyn::ones<widened<T>>(score_sizes(shapes, values), where), dropout_p, true,
                        default_generator(), where);
    operands[count++] = tensor_operand(std::move(kept));
  }
  if (mask) operands[count++] = held_operand(*mask);
  return dispatch(dropout_p > 0 ? composite_info<op::scaled_dot_product_attention, T> : tiled_info<T>,
                  {operands, count}, values, where);
}

}  // namespace detail::attention

namespace detail {

template <class T>
inline constexpr overload_set overloads<op::scaled_dot_product_attention, T> = {
    attention::tiled_info<T>,
    {composite_info<op::scaled_dot_product_attention, T>, op::scaled_dot_product_attention::with_dropout}};
/// With dropout it widens its operands anyway.
template <narrow_float T>
inline constexpr overload_set overloads<op::scaled_dot_product_attention, T> = {attention::tiled_info<T>};
template <class T>
inline constexpr overload_set overloads<op::scaled_dot_product_attention_grad, T> = {
    attention::gradient_info<T>};

}  // namespace detail

/// `softmax(matmul(query, transposed key) * scale + attn_mask)` times `value`, over the last two dimensions:
/// [length, features]. Those before them broadcast, and with `enable_gqa` each head of the key and the value
/// serves a run of the query's heads.
///
/// A bool mask is true where a query may see a key, and with `is_causal` query `i` sees keys 0 to `i` at
/// most. A query that sees no key gives zeros. The scale defaults to `1 / sqrt(features)`. Memory is linear
/// in the length, except with dropout, a mask that needs a gradient, or a derivative of the gradient.
template <detail::tensor_like Q, detail::tensor_like K, detail::tensor_like V>
detail::op_expr<op::scaled_dot_product_attention, Q, K, V> scaled_dot_product_attention(
    Q&& query, K&& key, V&& value,
    const detail::attention::mask_argument<detail::element_of<Q>>& attn_mask = std::nullopt,
    detail::strict<double> dropout_p = 0, bool is_causal = false, std::optional<double> scale = std::nullopt,
    bool enable_gqa = false, std::source_location where = std::source_location::current()) {
  using T = detail::element_of<Q>;
  static_assert(detail::floating<T> && detail::tensor_of<K, T> && detail::tensor_of<V, T>,
                "dyn::scaled_dot_product_attention needs a query, a key and a value of one floating type; "
                "convert them with dyn::cast");
  const sym_int values[] = {is_causal, enable_gqa, scale.has_value(), attn_mask.value.has_value(),
                            static_cast<int>(detail::attention::nan_weights::zeroed_if_unseen)};
  return detail::access::wrap<detail::op_expr<op::scaled_dot_product_attention, Q, K, V>>(
      detail::attention::attend<T>(std::forward<Q>(query), std::forward<K>(key), std::forward<V>(value),
                                   attn_mask.value, dropout_p, scale.value_or(0), values, where));
}

DYN_OVERRIDABLE(scaled_dot_product_attention)

}  // namespace dyn
