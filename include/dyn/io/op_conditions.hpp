// What the ops' functions and derivatives make sure of, and their shape rules and kernels take for granted.
//
// Sizes are symbolic here if a loaded graph is run while another is being frozen. Each comparison is then a
// guard, so none of these may branch on a size that an op leaves free.
#pragma once

#include <algorithm>
#include <dyn/io/catalogue.hpp>
#include <dyn/ops/list.hpp>

namespace dyn::detail::io::forms {

inline std::size_t rank(const op_use& use) { return use.shapes[0]->size(); }

inline bool equal(const extents& a, const extents& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end());
}

// Shapes.

inline bool stays_inside(const op_use& use) {
  if (use.attributes.size() / 4 > rank(use)) return false;
  for (std::size_t d = 0; d < use.attributes.size() / 4; ++d) {
    const attribute_values item = use.attributes.subspan(4 * d);
    const sym_int start = item[1], count = item[2], step = item[3], size = (*use.shapes[0])[d];
    if (item[0] != std::int64_t{op::index::sliced} && (count != 1 || step != 1)) return false;
    if (item[0] == std::int64_t{op::index::whole} ? start != 0 : start < 0 || start > size) return false;
    if (item[0] == std::int64_t{op::index::whole}) continue;
    const sym_int last = start + (count - 1) * step;
    const sym_int overshoot = max_of(max_of(start, last) - (size - 1), -last);
    if (step == 0 || min_of(count, overshoot) > 0) return false;
    // Nothing else bounds the step of a lone element, and it is multiplied by a stride.
    if (!same(step, 1) && min_of(max_of(step, -step) - 1, 2 - count) > 0) return false;
  }
  return true;
}

inline bool is_permutation(const op_use& use) {
  dim_set seen = 0;
  for (const sym_int d : use.attributes) seen |= dim_bit(static_cast<std::size_t>(d));
  return use.attributes.size() == rank(use) && seen == first_dims(rank(use));
}

inline bool has_two_axes(const op_use& use) {
  return rank(use) > 0 && use.attributes[1] != use.attributes[2];
}

inline bool is_axis_of_one(const op_use& use) {
  return std::ranges::any_of(use.shapes,
                             [&](const extents* part) { return use.attributes[0] < part->size(); });
}

inline bool pads_in_one_mode(const op_use& use) {
  for (std::size_t k = 0; k < use.attributes.size(); k += 3) {
    if (use.attributes[k] != use.attributes[0]) return false;
  }
  return use.attributes.size() / 3 <= rank(use);
}

/// Only a single shift can be of the flattened tensor.
inline bool rolls_axes(const op_use& use) {
  for (std::size_t k = 1; k < use.attributes.size() && use.attributes.size() > 2; k += 2) {
    if (use.attributes[k] < 0) return false;
  }
  return !use.attributes.empty();
}

// Reductions, indexing and products.

/// A definition takes an empty set of axes for all of them, and a shape rule for none.
inline bool reduces_an_axis(const op_use& use) { return use.attributes[0] != 0 || rank(use) == 0; }

inline bool reduces_last_axes(const op_use& use) {
  const auto axes = static_cast<dim_set>(use.attributes[0]);
  return axes != 0 && (axes | (axes - 1)) == first_dims(rank(use));
}

inline bool has_equal_shapes(const op_use& use) { return equal(*use.shapes[0], *use.shapes[1]); }

/// The indices are checked against this bound.
inline bool is_bound(const op_use& use) {
  return use.attributes[0] == extent_along(*use.shapes[0], static_cast<std::size_t>(use.attributes[1]));
}
inline bool counts_rows(const op_use& use) { return use.attributes[0] == extent_along(*use.shapes[0], 0); }
inline bool counts_classes(const op_use& use) {
  const extents& input = *use.shapes[0];
  return !input.empty() && use.attributes[class_loss::classes] == input[class_axis({}, input)];
}

inline bool holds_matrices(const op_use& use) {
  return std::ranges::all_of(use.shapes, [](const extents* sizes) { return sizes->size() > 1; });
}

inline bool is_equation(const op_use& use) {
  if (use.attributes.size() != use.shapes.size() + 1) return false;
  bool unused[label_count] = {};
  for (std::size_t k = 0; k < use.shapes.size(); ++k) {
    const subscripts term = unpacked_labels(use.attributes[k]);
    if (term.size() != use.shapes[k]->size()) return false;
    for (const char label : term) {
      if (label < '0' || label > 'z') return false;
      unused[label_index(label)] = true;
    }
  }
  return std::ranges::all_of(unpacked_labels(use.attributes.back()),
                             [&](char label) { return std::exchange(unused[label_index(label)], false); });
}

// Images and attention.

inline bool holds_images(const op_use& use) {
  check_images(use.op.name, *use.shapes[0], 2);
  return true;
}

inline bool is_interpolation(const op_use& use) {
  return rank(use) >= 3 && rank(use) <= 5 && use.attributes.size() == rank(use) &&
         (use.shapes.size() == 1 || use.shapes.size() == rank(use) - 1) &&
         use.attributes[0] <= static_cast<std::int64_t>(filter::area);
}

inline bool is_resampling(const op_use& use) {
  namespace at = resampling;
  const attribute_values values = use.attributes;
  const sym_int given = (*use.shapes[0])[static_cast<std::size_t>(values[at::dim])];
  const bool has_window = values[at::kind] > static_cast<std::int64_t>(filter::area);
  return (values[at::transposed] != 0 ? values[at::size] : given) > 0 &&
         (!has_window || (values[at::stride] > 0 && values[at::taps] > 0)) &&
         (use.shapes.size() == 1 || use.shapes[1]->empty());
}

inline bool has_one_for_each_window(const op_use& use) {
  return equal(*use.shapes[1], op::max_pool2d::infer(use.op, use.shapes, use.attributes));
}

template <std::size_t Axes>
bool is_same_only_with_unit_stride(const op_use& use) {
  for (std::size_t k = 0; k < Axes; ++k) {
    if (use.attributes[Axes + k] == convolution::same_padding && use.attributes[k] != 1) return false;
  }
  return true;
}

/// Whether a transposed convolution could add so many elements to the end of axis `k`.
inline bool is_output_padding(sym_int count, attribute_values values, std::size_t k) {
  return count >= 0 && count < std::max(values[convolution::stride + k], values[convolution::dilation + k]);
}

inline bool pads_output_within_a_step(const op_use& use) {
  for (std::size_t k = 0; k < 2; ++k) {
    if (!is_output_padding(use.attributes[convolution::shared_attributes + k], use.attributes, k))
      return false;
  }
  return is_same_only_with_unit_stride<2>(use);
}

/// The second operand must be the result of convolving the first, or else what the first was made from.
inline bool is_convolved(const op_use& use) {
  const extents &input = *use.shapes[0], &result = *use.shapes[1];
  if (!holds_images(use) || result.size() != input.size()) return false;
  const extents weight = use.op.infer(use.op, use.shapes, use.attributes);
  const extents* const shapes[] = {&input, &weight};
  extents wanted =
      convolution::match_channels(use.op.name, shapes, 2, use.attributes[convolution::groups], false);
  for (std::size_t k = 0, d = input.size() - 2; k < 2; ++k, ++d) {
    const convolution::axis_rule axis(use.attributes, 2, k, weight[2 + k]);
    if (result[d] < 1 || !is_output_padding(input[d] - axis.transposed(result[d]), use.attributes, k))
      return false;
    wanted[d] = result[d];
  }
  return equal(result, wanted) && is_same_only_with_unit_stride<2>(use);
}

inline bool has_one_for_each_score(const op_use& use) {
  return equal(*use.shapes[attention::common_operands], attention::score_sizes(use.shapes, use.attributes));
}

inline bool has_gradient_of_attention(const op_use& use) {
  return use.shapes[attention::scale]->empty() &&
         equal(*use.shapes[attention::common_operands],
               attention::result_sizes(use.op, use.shapes, use.attributes));
}

}  // namespace dyn::detail::io::forms
