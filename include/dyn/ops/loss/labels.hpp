// Class labels: checking them, and picking the element that each one names.
#pragma once

#include <dyn/ops/loss/common.hpp>
#include <dyn/ops/reduction/positions.hpp>

namespace dyn::detail {

/// The attributes of a loss on classes. Its operands are the input, the target, and then the weight and the
/// amount of smoothing where it has them.
inline constexpr attribute_spec class_loss_attributes[] = {
    reduction_of_loss, attr::flag("weight"), attr::flag("smoothing"), attr::integer("ignore_index"),
    attr::size("classes")};
namespace class_loss {
inline constexpr std::size_t has_weight = 1, has_smoothing = 2, ignore_index = 3, classes = 4;
}

/// The axis of the classes in [classes] or [batch, classes, ...].
inline std::size_t class_axis(std::string_view op, const extents& input) {
  if (input.empty())
    fail<shape_error>({op, ": the input has the shape [], but must be [classes] or [batch, classes, ...]"});
  return input.size() == 1 ? 0 : 1;
}

inline bool counts_classes(const op_use& use) {
  const extents& input = *use.shapes[0];
  return !input.empty() && use.attributes[class_loss::classes] == input[class_axis({}, input)];
}

/// `targets` are the element types of the target, which a node holds as `target` says.
constexpr op_form class_loss_form(operand_rule target, dtype_set targets) {
  return {.types = dtypes::floats,
          .overload_types = dtypes::wide_floats,
          .operands = {takes::tensor, target, takes::if_flag(class_loss::has_weight, takes::tensor),
                       takes::if_flag(class_loss::has_smoothing, takes::scalar)},
          .fits = &counts_classes,
          .mixes = mixed_types::promoted,
          .independent = {1, targets}};
}

template <bool Probabilities>
extents class_loss_sizes(const op_info& op, operand_shapes shapes, attribute_values values) {
  const extents& input = *shapes[0];
  const extents& target = *shapes[1];
  const std::size_t axis = class_axis(op.name, input);
  const extents rows = without_dims({input, input, 0}, dim_bit(axis)).sizes;
  if (Probabilities) {
    check_same_shape(op, "a floating target holds probabilities, not labels, so it", target, input);
  } else if (!equal_sizes(target, rows) && !(rows.empty() && target.size() == 1 && target[0] == 1)) {
    fail<shape_error>({op.name, ": the labels must have the shape ", rows, ", not ", target,
                       ": that of the input, ", input, ", without the classes on axis ", axis});
  } else if (input[axis] > std::numeric_limits<std::int32_t>::max()) {
    fail<shape_error>({op.name, ": ", input[axis], " classes are too many; the limit is 2^31 - 1"});
  }
  if (values[class_loss::has_weight] != 0 && (shapes[2]->size() != 1 || (*shapes[2])[0] != input[axis])) {
    fail<shape_error>({op.name, ": the weight must have the shape [", input[axis],
                       "], one for each class, not ", *shapes[2]});
  }
  return reduction_of(values) == loss_reduction::none ? rows : extents{};
}

template <class Label>
void check_labels_from(const op_info& op, const array_ref& labels, span<const std::int64_t> values,
                       std::int64_t offset, std::size_t dim) {
  const bool is_last = dim + 1 >= labels.sizes.size();
  const std::int64_t count = labels.sizes.empty() ? 1 : labels.sizes[dim];
  const std::int64_t stride = labels.sizes.empty() ? 0 : labels.strides[dim];
  for (std::int64_t i = 0; i < count; ++i, offset += stride) {
    if (!is_last) {
      check_labels_from<Label>(op, labels, values, offset, dim + 1);
      continue;
    }
    const std::int64_t label = reinterpret_cast<const Label*>(labels.data)[offset];
    if ((label < 0 || label >= values[class_loss::classes]) && label != values[class_loss::ignore_index]) {
      fail<index_error>({op.name, ": the label ", std::int64_t{label}, " is out of range for ",
                         values[class_loss::classes],
                         " classes; labels count from 0, and only ignore_index, ",
                         values[class_loss::ignore_index], ", may lie outside"});
    }
  }
}

template <class Label>
void check_labels(const op_info& op, const array_ref& labels, span<const std::int64_t> values) {
  check_labels_from<Label>(op, labels, values, 0, 0);
}

/// One overload takes labels of any type, and they are checked before they are cast.
template <class Op, class T>
inline constexpr op_info any_labels_info = [] {
  op_info info = composite_info<Op, T, T, std::int64_t>;
  info.check = [](const op_info& op, const array_ref& labels, span<const std::int64_t> values) {
    if (labels.type == dtype::uint8) return check_labels<std::uint8_t>(op, labels, values);
    if (labels.type == dtype::int32) return check_labels<std::int32_t>(op, labels, values);
    check_labels<std::int64_t>(op, labels, values);
  };
  return info;
}();

/// One number for each class, in a shape that broadcasts against the input.
template <class T>
tensor<T> per_class(const tensor<T>& numbers, const extents& input) {
  if (input.size() <= 2) return numbers;
  return apply_view<op::reshape>(numbers, as_attributes(kept_sizes(input, ~dim_bit(1))), {});
}

/// The labels, compared with each class's number. Unlike a gather, that fuses with the ops around it and
/// survives a bad label. What belongs to a row keeps the class axis, with the size 1.
template <class T>
struct labelled_rows {
  using index = simd::int_like<T>;  // as wide as `T`, so that both fit one kernel
  std::size_t axis;
  tensor<index> classes, labels;
  tensor<bool> kept;
  tensor<T> class_weights;  // if there are any
  tensor<T> weights;        // of each row; 0 if it is ignored

  labelled_rows(const extents& input, tensor<std::int64_t> target, attribute_values values)
      : axis(class_axis({}, input)), classes(positions_along<index>(input, dim_bit(axis))) {
    if (sizes_of(target).size() != input.size()) target = dyn::unsqueeze(std::move(target), axis);
    kept = target != values[class_loss::ignore_index].value();
    labels = converted<index, std::int64_t>(target);
    weights = dyn::cast<T>(kept);
  }

  void weigh(const tensor<T>& weight, const extents& input) {
    class_weights = per_class(weight, input);
    weights = unless_ignored(pick(class_weights));
  }
  /// Selecting, not multiplying by 0, keeps an infinity in another class out of the result.
  tensor<T> pick(const tensor<T>& x) const {
    return dyn::sum(dyn::where(classes == labels, x, 0), axis, true);
  }
  tensor<T> unless_ignored(const tensor<T>& x) const { return dyn::where(kept, x, 0); }
};

}  // namespace dyn::detail
