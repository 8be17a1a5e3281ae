// The catalogue of the built-in ops. It compiles every kernel, so only a program that loads graphs
// instantiates it.
#pragma once

#include <dyn/autograd/gradients.hpp>
#include <dyn/core/types.hpp>
#include <dyn/io/op_forms.hpp>
#include <dyn/io/statements.hpp>

namespace dyn::detail::io {

/// Whether a pointwise op takes `Count` operands, found by giving it the packets that its kernel would.
template <class Op, class T, std::size_t... K>
constexpr bool takes(std::index_sequence<K...> /*operands*/) {
  using lane = simd::lane_of<T>;
  return requires {
    Op::apply(
        std::declval<std::conditional_t<has(Op::conditions, K), simd::mask<lane>, simd::packet<lane>>>()...);
  };
}

template <class Op, class T>
constexpr bool computes_in() {
  if constexpr (std::derived_from<Op, families::pointwise>)
    return std::same_as<typename Op::template computes_in<T>, T> && Op::template accepts<T>;
  else
    return false;
}

/// One entry serves tensors and C++ scalars alike, since a kernel can repeat any operand.
template <class Op, class T, std::size_t Count = 1, unsigned Scalars = 0>
constexpr op_entry pointwise() {
  if constexpr (!computes_in<Op, T>() || Count > max_typed_operands)
    return {};
  else if constexpr (takes<Op, T>(std::make_index_sequence<Count>{}))
    return pointwise_entry<Op, T, Count, Scalars>::entry;
  else
    return pointwise<Op, T, Count + 1, Scalars>();
}

template <class T, class = std::remove_const_t<decltype(pointwise_ops)>>
struct listed;
template <class T, class... Ops>
struct listed<T, hana_types<Ops...>> {
  static constexpr op_entry entries[] = {// These share a name with an op of the list.
                                         pointwise<families::uniform_pow, T, 2, 0b10>(),
                                         pointwise<families::scaled_add, T, 3>(),
                                         pointwise<families::scaled_sub, T, 3>(),
                                         pointwise<families::rounded_div, T, 3, 0b100>(),
                                         pointwise<families::decimal_round, T, 3, 0b110>(),
                                         pointwise<families::either_gelu, T, 2, 0b10>(),
                                         pointwise<Ops, T>()...};
};

/// The commonest scalars are worth keeping in a register.
template <class T>
inline constexpr op_entry scalar_arithmetic[] = {
    pointwise<op::add, T, 2, 0b10>(), pointwise<op::sub, T, 2, 0b10>(), pointwise<op::mul, T, 2, 0b10>(),
    pointwise<op::div, T, 2, 0b10>(), pointwise<op::add, T, 2, 0b01>(), pointwise<op::sub, T, 2, 0b01>(),
    pointwise<op::mul, T, 2, 0b01>()};

template <class T>
constexpr op_entry at(const op_info& info, const op_form& form) {
  return {&info, dtype_of<T>, &form};
}
template <class Op, class T>
constexpr op_entry view(const op_form& form) {
  return at<T>(view_info<Op, T>, form);
}
template <class Op, class T, class... More>
constexpr op_entry composite(const op_form& form) {
  return {&composite_info<Op, T, More...>, dtype_of<T>, &form, narrow_derivative_for<Op, T>()};
}
template <class Op, class T>
constexpr op_entry indexing(const op_form& form) {
  return at<T>(indexing_info<Op, T, std::int64_t>, form);
}
template <class To, class From>
constexpr op_entry cast() {
  if constexpr (std::same_as<To, From>)
    return at<From>(identity_cast_info<To>, forms::conversion);
  else
    return at<From>(cast_info<To, From>, forms::conversion);
}

/// Labels are checked before they are cast.
inline void check_any_labels(const op_info& op, const array_ref& labels, span<const std::int64_t> values) {
  if (labels.type == dtype::uint8) return check_labels<std::uint8_t>(op, labels, values);
  if (labels.type == dtype::int32) return check_labels<std::int32_t>(op, labels, values);
  check_labels<std::int64_t>(op, labels, values);
}
template <class Op, class T>
inline constexpr op_info label_loss_info = [] {
  op_info info = composite_info<Op, T, T, std::int64_t>;
  info.check = &check_any_labels;
  return info;
}();

/// A file can give a sort any positions, and the elements at those out of range would be left unset.
template <class Op, class T>
inline constexpr op_info checked_values_info = [] {
  op_info info = ordered_values_info<Op, T>;
  info.check = &check_positions;
  return info;
}();

/// These have little or no code for each type.
template <class T>
inline constexpr op_entry for_every_type[] = {cast<bool, T>(),
                                              cast<std::uint8_t, T>(),
                                              cast<std::int32_t, T>(),
                                              cast<std::int64_t, T>(),
                                              cast<half, T>(),
                                              cast<bfloat16, T>(),
                                              cast<float, T>(),
                                              cast<double, T>(),
                                              view<op::reshape, T>(forms::resizing),
                                              view<op::unflatten, T>(forms::resizing),
                                              view<op::expand, T>(forms::resizing),
                                              view<op::flatten, T>(forms::flatten),
                                              view<op::transpose, T>(forms::transpose),
                                              view<op::permute, T>(forms::permute),
                                              view<op::movedim, T>(forms::permute),
                                              view<op::flip, T>(forms::along_axes),
                                              view<op::squeeze, T>(forms::along_axes),
                                              view<op::unsqueeze, T>(forms::unsqueeze),
                                              view<op::index, T>(forms::part),
                                              view<op::narrow, T>(forms::part),
                                              view<op::select, T>(forms::part),
                                              view<op::split, T>(forms::part),
                                              view<op::chunk, T>(forms::part),
                                              view<op::unbind, T>(forms::part),
                                              view<op::diagonal, T>(forms::diagonal),
                                              at<T>(set_info<T, T>, forms::set),
                                              at<T>(diagonal_scatter_info<T>, forms::diagonal_scatter),
                                              at<T>(cat_info<T>, forms::cat),
                                              composite<op::stack, T>(forms::stack),
                                              at<T>(constant_info<op::zeros, T>, forms::sized),
                                              at<T>(constant_info<op::ones, T>, forms::sized),
                                              at<T>(full_info<T>, forms::full),
                                              at<T>(arange_info<T, std::int64_t>, forms::of_two_numbers),
                                              at<T>(arange_info<T, double>, forms::of_two_numbers),
                                              at<T>(randint_info<T>, forms::randint),
                                              at<T>(randperm_info<T>, forms::sequence),
                                              at<T>(bernoulli_info<T, void>, forms::one_chance),
                                              indexing<op::gather, T>(forms::gather),
                                              indexing<op::index_select, T>(forms::gather),
                                              indexing<op::embedding, T>(forms::embedding),
                                              indexing<op::scatter, T>(forms::scatter),
                                              at<T>(checked_values_info<op::sort, T>, forms::gather),
                                              at<T>(checked_values_info<op::topk, T>, forms::gather)};

/// Each floating type draws numbers in its own way.
template <class T>
inline constexpr op_entry for_floating[] = {
    at<T>(draw_info<op::rand, T>, forms::of_two_numbers),
    at<T>(draw_info<op::randn, T>, forms::of_two_numbers), at<T>(bernoulli_info<T, T>, forms::chances),
    at<T>(dropout_info<T>, forms::dropout), at<T>(multinomial_info<T>, forms::multinomial)};

template <class Index>
inline constexpr op_entry for_indices[] = {
    at<Index>(positions_info<Index>, forms::sized),
    at<Index>(composite_info<op::one_hot, std::int64_t, Index>, forms::one_hot)};

template <class Bool>
inline constexpr op_entry for_bool[] = {
    at<Bool>(reduction_info<op::all, Bool>, forms::reduction),
    at<Bool>(reduction_info<op::any, Bool>, forms::reduction), composite<op::tril, Bool>(forms::triangle),
    composite<op::triu, Bool>(forms::triangle), at<std::int64_t>(size_info, forms::one_number)};

/// For int64, float and double, which stand in for the narrower types.
template <class T>
inline constexpr op_entry for_numbers[] = {
    composite<op::tile, T>(forms::tile),
    composite<op::repeat_interleave, T>(forms::repeat_interleave),
    composite<op::roll, T>(forms::roll),
    composite<op::pad, T>(forms::pad),
    composite<op::diag_embed, T>(forms::diag_embed),
    composite<op::tril, T>(forms::triangle),
    composite<op::triu, T>(forms::triangle),
    composite<op::linspace, T>(forms::sequence),
    composite<op::eye, T>(forms::eye),
    at<T>(reduction_info<op::sum, T>, forms::reduction),
    at<T>(reduction_info<op::prod, T>, forms::reduction),
    at<T>(reduction_info<op::amax, T>, forms::reduction),
    at<T>(reduction_info<op::amin, T>, forms::reduction),
    composite<op::max, T>(forms::reduction),
    composite<op::min, T>(forms::reduction),
    at<T>(composite_info<op::argmax, std::int64_t, T>, forms::position),
    at<T>(composite_info<op::argmin, std::int64_t, T>, forms::position),
    at<T>(scan_info<op::cumsum, T>, forms::along_dim),
    at<T>(scan_info<op::cumprod, T>, forms::along_dim),
    indexing<op::scatter_add, T>(forms::scatter),
    indexing<op::index_add, T>(forms::index_add),
    at<T>(order_info<op::sort, T>, forms::order),
    at<T>(order_info<op::argsort, T>, forms::order),
    at<T>(order_info<op::topk, T>, forms::topk),
    at<T>(product_info<op::matmul, T>, forms::product),
    at<T>(product_info<op::linear, T>, forms::linear),
    composite<op::einsum, T>(forms::einsum),
    composite<op::outer, T, T, T>(forms::product),
    at<T>(max_pool_info<op::max_pool2d, T>, forms::max_pool),
    at<T>(max_pool_info<op::max_pool2d_with_indices, T>, forms::max_pool_indices)};

/// For float and double.
template <class T>
inline constexpr op_entry for_reals[] = {
    at<T>(reduction_info<op::mean, T>, forms::reduction),
    composite<op::var, T>(forms::spread),
    composite<op::std_dev, T>(forms::spread),
    composite<op::norm, T>(forms::norm),
    composite<op::norm, T>(forms::norm_by_tensor),
    composite<op::normalize, T>(forms::normalize),
    at<T>(scan_info<op::exclusive_cumprod, T>, forms::exclusive_scan),
    at<T>(scan_info<op::linear_scan, T>, forms::linear_scan),
    composite<op::softmax, T>(forms::along_dim),
    composite<op::log_softmax, T>(forms::along_dim),
    composite<op::logsumexp, T, T>(forms::reduction),
    composite<op::layer_norm, T>(forms::layer_norm),
    composite<op::rms_norm, T>(forms::rms_norm),
    composite<op::group_norm, T>(forms::group_norm),
    composite<op::batch_norm, T, std::true_type>(forms::training_norm),
    composite<op::batch_norm, T, std::false_type>(forms::running_norm),
    composite<op::mse_loss, T, T, T>(forms::regression),
    composite<op::l1_loss, T, T, T>(forms::regression),
    composite<op::huber_loss, T, T, T>(forms::huber_loss),
    composite<op::binary_cross_entropy_with_logits, T, T, T>(forms::binary_loss),
    at<T>(label_loss_info<op::nll_loss, T>, forms::by_labels),
    at<T>(label_loss_info<op::cross_entropy, T>, forms::by_labels),
    composite<op::cross_entropy, T, T, T>(forms::by_probabilities),
    at<T>(product_info<op::matmul_like, T>, forms::matmul_like),
    at<T>(matrix_op_info<op::solve, T>, forms::solve),
    at<T>(matrix_op_info<op::solve_triangular, T>, forms::solve_triangular),
    at<T>(matrix_op_info<op::solve_ex, T>, forms::solve),
    at<T>(matrix_op_info<op::inv, T>, forms::matrix),
    at<T>(matrix_op_info<op::inv_ex, T>, forms::matrix),
    at<T>(matrix_op_info<op::cholesky_ex, T>, forms::matrix_and_flag),
    at<T>(matrix_op_info<op::det, T>, forms::matrix),
    at<T>(matrix_op_info<op::det_grad, T>, forms::matrix),
    at<T>(matrix_op_info<op::cholesky, T>, forms::matrix_and_flag),
    at<T>(matrix_op_info<op::qr, T>, forms::qr),
    at<T>(matrix_op_info<op::eigh, T>, forms::matrix_and_flag),
    at<T>(matrix_op_info<op::svd, T>, forms::matrix_and_flag),
    composite<op::conv1d, T>(forms::conv1d),
    at<T>(convolution::conv_info<op::conv2d, T>, forms::conv2d),
    at<T>(convolution::conv_info<op::conv_transpose2d, T>, forms::conv_transpose2d),
    at<T>(convolution::weight_grad_info<T>, forms::conv2d_weight_grad),
    at<T>(max_pool_info<op::max_pool2d_scatter, T>, forms::max_pool_scatter),
    at<T>(max_pool_info<op::max_pool2d_gather, T>, forms::max_pool_gather),
    composite<op::avg_pool2d, T>(forms::avg_pool),
    composite<op::adaptive_avg_pool2d, T>(forms::adaptive_pool),
    composite<op::interpolate, T>(forms::interpolate),
    at<T>(resample_info<T>, forms::resample),
    at<T>(attention::tiled_info<T>, forms::attend),
    composite<op::scaled_dot_product_attention, T>(forms::attend_with_dropout),
    at<T>(attention::gradient_info<T>, forms::attention_grad)};

template <class Bool, class Byte, class Int, class Long, class Half, class Brain, class Float, class Double>
inline constexpr std::span<const op_entry> catalogue_parts[] = {
    scalar_arithmetic<Float>, scalar_arithmetic<Double>, listed<Bool>::entries,
    listed<Int>::entries,     listed<Long>::entries,     listed<Float>::entries,
    listed<Double>::entries,  for_every_type<Bool>,      for_every_type<Byte>,
    for_every_type<Int>,      for_every_type<Long>,      for_every_type<Half>,
    for_every_type<Brain>,    for_every_type<Float>,     for_every_type<Double>,
    for_floating<Half>,       for_floating<Brain>,       for_floating<Float>,
    for_floating<Double>,     for_indices<Int>,          for_indices<Long>,
    for_bool<Bool>,           for_numbers<Long>,         for_numbers<Float>,
    for_numbers<Double>,      for_reals<Float>,          for_reals<Double>};

template <class Later>
op_catalogue built_in_ops() {
  return {catalogue_parts<later<bool, Later>, std::uint8_t, std::int32_t, std::int64_t, half, bfloat16, float,
                          double>,
          common_statements<later<float, Later>>::all};
}

}  // namespace dyn::detail::io
