// The forms of the ops that are not pointwise: how many operands and attributes each has, and their ranges.
#pragma once

#include <dyn/io/op_conditions.hpp>
#include <limits>

namespace dyn::detail::io::forms {

inline constexpr operand_rule exact{operand_rule::exact}, typed{operand_rule::tensor},
    value{operand_rule::value}, rounded{operand_rule::rounded}, scalar{operand_rule::scalar},
    number{operand_rule::number}, index{operand_rule::index}, labels{operand_rule::labels},
    mask{operand_rule::mask}, float64{operand_rule::float64};

constexpr operand_rule given(operand_rule rule, std::int8_t attribute) { return {rule.what, attribute}; }
constexpr operand_rule maybe(operand_rule rule) { return {rule.what, operand_rule::optional}; }
constexpr operand_rule more(operand_rule rule) { return {rule.what, operand_rule::repeated}; }

constexpr attribute_rule range(std::int64_t least, std::int64_t most) {
  return {attribute_rule::range, least, most};
}
template <class Enum>
constexpr attribute_rule up_to(Enum last) {
  return range(0, static_cast<std::int64_t>(last));
}

inline constexpr attribute_rule dim{attribute_rule::dim}, axis{attribute_rule::axis},
    axis_or_none{attribute_rule::axis, -1}, new_axis{attribute_rule::new_axis}, axes{attribute_rule::axes},
    flag = range(0, 1), size = range(0, max_elements), window = range(1, max_window),
    padding = range(0, max_window), padding_or_same = range(convolution::same_padding, max_window),
    reduction_code = up_to(loss_reduction::sum), any{attribute_rule::any};

inline constexpr op_form conversion{.operands = {exact}, .has_own_result = true};
inline constexpr op_form one_number{{}, {any}};

// Shapes.
inline constexpr op_form resizing{{exact}, {size}, max_rank};
inline constexpr op_form flatten{
    {exact}, {dim, dim}, 1, [](const op_use& use) { return use.attributes[0] <= use.attributes[1]; }};
inline constexpr op_form transpose{{exact}, {dim, dim}};
inline constexpr op_form permute{{exact}, {axis}, max_rank, &is_permutation};
inline constexpr op_form along_axes{{exact}, {axes}};
inline constexpr op_form unsqueeze{{exact}, {new_axis}};
inline constexpr op_form part{{exact}, {up_to(op::index::dropped), any, size, any}, max_rank, &stays_inside};
inline constexpr op_form set{
    {exact, value}, {up_to(op::index::dropped), any, size, any}, max_rank, &stays_inside};
inline constexpr op_form cat{{exact, more(exact)}, {size}, 1, &is_axis_of_one};
inline constexpr op_form stack{{exact, more(exact)}, {new_axis}};
inline constexpr op_form tile{
    {typed}, {size}, max_rank, [](const op_use& use) { return use.attributes.size() >= rank(use); }};
inline constexpr op_form repeat_interleave{{typed}, {size, axis_or_none}};
inline constexpr op_form roll{{typed}, {any, axis_or_none}, max_rank, &rolls_axes};
inline constexpr op_form pad{
    {typed, scalar}, {up_to(op::pad::circular), any, any}, max_rank, &pads_in_one_mode};
inline constexpr op_form diagonal{{exact}, {any, axis, axis}, 1, &has_two_axes};
inline constexpr op_form diagonal_scatter{{exact, exact}, {any, axis, axis}, 1, &has_two_axes};
inline constexpr op_form diag_embed{{typed}, {any, new_axis, new_axis}, 1, &has_two_axes};
inline constexpr op_form triangle{{typed}, {any}};

// Factories, and random ops. Those begin with a seed and an offset.
inline constexpr op_form sized{{}, {size}, max_rank};
inline constexpr op_form full{{scalar}, {size}, max_rank};
inline constexpr op_form of_two_numbers{{number, number}, {size}, max_rank};
inline constexpr op_form sequence{{number, number}, {size}};
inline constexpr op_form eye{{}, {size, size}};
inline constexpr op_form one_hot{.operands = {exact}, .attributes = {size}, .has_own_result = true};
inline constexpr op_form randint{{number, number, number, number}, {size}, max_rank};
inline constexpr op_form one_chance{{number, number, scalar}, {size}, max_rank};
inline constexpr op_form chances{{number, number, exact}};
inline constexpr op_form dropout{{number, number, number, exact}};
inline constexpr op_form multinomial{
    .operands = {number, number, exact}, .attributes = {size, flag}, .has_own_result = true};

// Reductions, scans, norms and losses.
inline constexpr op_form reduction{{typed}, {axes, flag}, 1, &reduces_an_axis};
inline constexpr op_form position{
    .operands = {typed}, .attributes = {axes, flag}, .fits = &reduces_an_axis, .has_own_result = true};
inline constexpr op_form spread{{typed, scalar}, {axes, flag}, 1, &reduces_an_axis};
inline constexpr op_form norm{
    {typed, scalar}, {axes, flag, up_to(norm_order::negative)}, 1, &reduces_an_axis};
/// The derivatives of `norm` and `normalize` hold `p` as a tensor.
inline constexpr op_form norm_by_tensor{
    {typed, {operand_rule::number}}, {axes, flag, up_to(norm_order::negative)}, 1, &reduces_an_axis};
inline constexpr op_form normalize{
    {typed, scalar, scalar}, {axes, up_to(norm_order::negative)}, 1, &reduces_an_axis};
inline constexpr op_form along_dim{{typed}, {dim}};
inline constexpr op_form exclusive_scan{{exact}, {dim, flag}};
inline constexpr op_form linear_scan{{exact, exact}, {dim, flag}, 1, &has_equal_shapes};
inline constexpr op_form layer_norm{
    {typed, scalar, given(typed, 1), given(typed, 2)}, {axes, flag, flag}, 1, &reduces_last_axes};
inline constexpr op_form rms_norm{{typed, scalar, given(typed, 1)}, {axes, flag}, 1, &reduces_last_axes};
inline constexpr op_form group_norm{{typed, scalar, given(typed, 1), given(typed, 2)}, {size, flag, flag}};
inline constexpr op_form training_norm{{typed, scalar, given(typed, 1), given(typed, 2)},
                                       {range(1, 1), flag, flag}};
inline constexpr op_form running_norm{{typed, scalar, given(typed, 1), given(typed, 2), typed, typed},
                                      {range(0, 0), flag, flag}};
inline constexpr op_form regression{{typed, typed, given(typed, 1)}, {reduction_code, flag}};
inline constexpr op_form huber_loss{{typed, typed, scalar, given(typed, 1)}, {reduction_code, flag}};
inline constexpr op_form binary_loss{{typed, typed, given(typed, 1), given(typed, 2)},
                                     {reduction_code, flag, flag}};
inline constexpr op_form by_labels{{typed, labels, given(typed, 1), given(scalar, 2)},
                                   {reduction_code, flag, flag, any, size},
                                   1,
                                   &counts_classes};
inline constexpr op_form by_probabilities{{typed, typed, given(typed, 1), given(scalar, 2)},
                                          {reduction_code, flag, flag, any, size},
                                          1,
                                          &counts_classes};

// Indexing and sorting.
inline constexpr op_form gather{{exact, index}, {size, dim}, 1, &is_bound};
inline constexpr op_form embedding{{exact, index}, {size, flag, any, flag}, 1, &counts_rows};
inline constexpr op_form scatter{{typed, index, value}, {size, dim}, 1, &is_bound};
inline constexpr op_form index_add{{typed, index, typed, scalar}, {size, dim}, 1, &is_bound};
inline constexpr op_form order{.operands = {typed}, .attributes = {dim, flag}, .has_own_result = true};
inline constexpr op_form topk{.operands = {typed}, .attributes = {dim, flag, size}, .has_own_result = true};

// Products and linear algebra.
inline constexpr op_form product{{rounded, rounded}};
inline constexpr op_form linear{{rounded, rounded, maybe(typed)}};
inline constexpr op_form matmul_like{{rounded, rounded, typed}, {}, 1, &holds_matrices};
inline constexpr op_form einsum{
    {typed, more(typed)}, {range(0, std::numeric_limits<std::int64_t>::max())}, max_attributes, &is_equation};
inline constexpr op_form matrix{{exact}};
inline constexpr op_form matrix_and_flag{{exact}, {flag}};
inline constexpr op_form qr{{exact}, {up_to(matrices::qr_mode::r)}};
inline constexpr op_form solve{{exact, exact}, {flag, flag}};
inline constexpr op_form solve_triangular{{exact, exact}, {flag}};

// Images and attention.
inline constexpr op_form conv1d{{typed, typed, maybe(typed)},
                                {window, padding_or_same, window, window},
                                1,
                                &is_same_only_with_unit_stride<1>};
inline constexpr op_form conv2d{{rounded, rounded, maybe(typed)},
                                {window, window, padding_or_same, padding_or_same, window, window, window},
                                1,
                                &is_same_only_with_unit_stride<2>};
inline constexpr op_form conv_transpose2d{
    {rounded, rounded, maybe(typed)},
    {window, window, padding_or_same, padding_or_same, window, window, window, any, any},
    1,
    &pads_output_within_a_step};
inline constexpr op_form conv2d_weight_grad{
    {exact, exact},
    {window, window, padding_or_same, padding_or_same, window, window, window, window, window},
    1,
    &is_convolved};

constexpr op_form max_pooling(operand_rule second = {}, bool (*fits)(const op_use&) = nullptr,
                              bool has_own_result = false) {
  return {{typed, second},
          {window, window, window, window, padding, padding, window, window, flag},
          1,
          fits,
          has_own_result};
}
inline constexpr op_form max_pool = max_pooling(), max_pool_indices = max_pooling({}, nullptr, true),
                         max_pool_scatter = max_pooling(exact, &has_one_for_each_window),
                         max_pool_gather = max_pooling(exact, &has_equal_shapes);
inline constexpr op_form avg_pool{{typed, maybe(scalar)},
                                  {window, window, window, window, padding, padding, flag, flag}};
inline constexpr op_form adaptive_pool{{typed}, {size, size}, 1, &holds_images};
inline constexpr op_form interpolate{{typed, more(scalar)}, {size}, 5, &is_interpolation};
inline constexpr op_form resample{
    {exact, maybe(float64)},
    {axis, size, up_to(filter::padded_mean), flag, flag, padding, padding, padding},
    1,
    &is_resampling};
inline constexpr op_form attend{{typed, typed, typed, number, given(mask, attention::has_mask)},
                                {flag, flag, flag, flag}};
inline constexpr op_form attend_with_dropout{
    {typed, typed, typed, number, typed, given(mask, attention::has_mask)},
    {flag, flag, flag, flag},
    1,
    &has_one_for_each_score};
inline constexpr op_form attention_grad{{exact, exact, exact, exact, exact, given(mask, attention::has_mask)},
                                        {flag, flag, flag, flag},
                                        1,
                                        &has_gradient_of_attention};

}  // namespace dyn::detail::io::forms
