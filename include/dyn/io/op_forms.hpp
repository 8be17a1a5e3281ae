// The forms of the ops that are not pointwise: how many operands and attributes each has, and their ranges.
#pragma once

#include <dyn/io/catalogue.hpp>
#include <dyn/ops/list.hpp>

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
    reduction_code = up_to(loss_reduction::sum),
    any = range(std::numeric_limits<std::int64_t>::min(), std::numeric_limits<std::int64_t>::max());

inline std::size_t rank(const op_use& use) { return use.shapes[0].size(); }

inline bool stays_inside(const op_use& use) {
  if (use.attributes.size() / 4 > rank(use)) return false;
  for (std::size_t d = 0; d < use.attributes.size() / 4; ++d) {
    const span<const std::int64_t> item = use.attributes.subspan(4 * d);
    if (item[0] == op::index::dropped && item[2] != 1) return false;
    if (item[0] == op::index::whole || item[2] == 0) continue;
    for (const sym_int end : {sym_int(item[1]), item[1] + sym_int(item[2] - 1) * item[3]}) {
      if (end < 0 || end >= use.shapes[0][d]) return false;
    }
  }
  return true;
}

inline bool is_permutation(const op_use& use) {
  dim_set seen = 0;
  for (const std::int64_t d : use.attributes) seen |= dim_bit(static_cast<std::size_t>(d));
  return use.attributes.size() == rank(use) && seen == first_dims(rank(use));
}

inline bool has_two_axes(const op_use& use) {
  return rank(use) > 0 && use.attributes[1] != use.attributes[2];
}

inline bool is_axis_of_one(const op_use& use) {
  return std::ranges::any_of(use.shapes,
                             [&](const extents& part) { return use.attributes[0] < std::ssize(part); });
}

/// The kernels trust the bound that the indices were checked against.
inline bool is_bound(const op_use& use) {
  return use.attributes[0] == extent_along(use.shapes[0], static_cast<std::size_t>(use.attributes[1]));
}
inline bool counts_rows(const op_use& use) { return use.attributes[0] == extent_along(use.shapes[0], 0); }
inline bool counts_classes(const op_use& use) {
  return rank(use) > 0 && use.attributes[class_loss::classes] == use.shapes[0][class_axis({}, use.shapes[0])];
}

inline bool is_equation(const op_use& use) {
  if (use.attributes.size() != use.shapes.size() + 1) return false;
  bool unused[label_count] = {};
  for (std::size_t k = 0; k < use.shapes.size(); ++k) {
    const subscripts term = unpacked_labels(use.attributes[k]);
    if (term.size() != use.shapes[k].size()) return false;
    for (const char label : term) unused[label_index(label)] = true;
  }
  return std::ranges::all_of(unpacked_labels(use.attributes.back()),
                             [&](char label) { return std::exchange(unused[label_index(label)], false); });
}

inline bool is_interpolation(const op_use& use) {
  return rank(use) >= 3 && rank(use) <= 5 && use.attributes.size() == rank(use) &&
         (use.shapes.size() == 1 || use.shapes.size() == rank(use) - 1) &&
         use.attributes[0] <= static_cast<std::int64_t>(filter::area);
}

inline bool holds_images(const op_use& use) {
  return (rank(use) == 3 || rank(use) == 4) && use.shapes.back().size() == rank(use);
}
inline bool holds_equal_images(const op_use& use) {
  return holds_images(use) && same(use.shapes[0], use.shapes[1]);
}
inline bool holds_matrices(const op_use& use) {
  return use.shapes[0].size() > 1 && use.shapes[1].size() > 1 && use.shapes[2].size() > 1 &&
         use.shapes[4].size() > 1;
}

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
inline constexpr op_form roll{{typed}, {any, axis_or_none}, max_rank, [](const op_use& use) {
                                return use.attributes.size() == 2 ||
                                       (!use.attributes.empty() && use.attributes[1] >= 0);
                              }};
inline constexpr op_form pad{
    {typed, scalar}, {up_to(op::pad::circular), any, any}, max_rank, [](const op_use& use) {
      return use.attributes.size() / 3 <= rank(use);
    }};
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
inline constexpr op_form reduction{{typed}, {axes, flag}};
inline constexpr op_form position{.operands = {typed}, .attributes = {axes, flag}, .has_own_result = true};
inline constexpr op_form spread{{typed, scalar}, {axes, flag}};
inline constexpr op_form norm{{typed, scalar}, {axes, flag, up_to(norm_order::negative)}};
inline constexpr op_form along_dim{{typed}, {dim}};
inline constexpr op_form exclusive_scan{{exact}, {dim, flag}};
inline constexpr op_form linear_scan{{exact, exact}, {dim, flag}};
inline constexpr op_form layer_norm{{typed, scalar, given(typed, 1), given(typed, 2)}, {axes, flag, flag}};
inline constexpr op_form rms_norm{{typed, scalar, given(typed, 1)}, {axes, flag}};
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
inline constexpr op_form matmul_like{{rounded, rounded, typed}};
inline constexpr op_form einsum{{typed, more(typed)}, {range(0, any.most)}, max_attributes, &is_equation};
inline constexpr op_form matrix{{exact}};
inline constexpr op_form matrix_and_flag{{exact}, {flag}};
inline constexpr op_form qr{{exact}, {up_to(matrices::qr_mode::r)}};
inline constexpr op_form solve{{exact, exact}, {flag, flag}};
inline constexpr op_form solve_triangular{{exact, exact}, {flag}};

// Images and attention.
inline constexpr op_form conv1d{{typed, typed, maybe(typed)}, {window, padding_or_same, window, window}};
inline constexpr op_form conv2d{{rounded, rounded, maybe(typed)},
                                {window, window, padding_or_same, padding_or_same, window, window, window}};
inline constexpr op_form conv_transpose2d{
    {rounded, rounded, maybe(typed)},
    {window, window, padding_or_same, padding_or_same, window, window, window, any, any}};
inline constexpr op_form conv2d_weight_grad{
    {exact, exact},
    {window, window, padding_or_same, padding_or_same, window, window, window, window, window},
    1,
    &holds_images};

constexpr op_form max_pooling(operand_rule second = {}, bool (*fits)(const op_use&) = nullptr,
                              bool has_own_result = false) {
  return {{typed, second},
          {window, window, window, window, padding, padding, window, window, flag},
          1,
          fits,
          has_own_result};
}
inline constexpr op_form max_pool = max_pooling(), max_pool_indices = max_pooling({}, nullptr, true),
                         max_pool_scatter = max_pooling(exact, &holds_images),
                         max_pool_gather = max_pooling(exact, &holds_equal_images);
inline constexpr op_form avg_pool{{typed, maybe(scalar)},
                                  {window, window, window, window, padding, padding, flag, flag}};
inline constexpr op_form adaptive_pool{{typed}, {size, size}, 1, &holds_images};
inline constexpr op_form interpolate{{typed, more(scalar)}, {size}, 5, &is_interpolation};
inline constexpr op_form resample{
    {exact, maybe(float64)}, {axis, size, up_to(filter::padded_mean), flag, flag, padding, padding, padding}};
inline constexpr op_form attend{{typed, typed, typed, number, given(mask, attention::has_mask)},
                                {flag, flag, flag, flag}};
inline constexpr op_form attend_with_dropout{
    {typed, typed, typed, number, typed, given(mask, attention::has_mask)}, {flag, flag, flag, flag}};
inline constexpr op_form attention_grad{{exact, exact, exact, exact, exact, given(mask, attention::has_mask)},
                                        {flag, flag, flag, flag},
                                        1,
                                        &holds_matrices};

}  // namespace dyn::detail::io::forms
