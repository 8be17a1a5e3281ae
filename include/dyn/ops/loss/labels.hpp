// Class labels: checking them, and picking the element that each one names.
#pragma once

#include <dyn/ops/loss/common.hpp>
#include <dyn/ops/reduction/positions.hpp>
#include <dyn/targets/cpu/inspect.hpp>

namespace dyn::detail {

/// The attributes of a loss on classes. Its operands are the input, the target, and then the weight and the
/// amount of smoothing where it has them.
DYN_ATTRIBUTES(class_loss_attributes, (reduction_field, reduction), (attr::flag, weight),
               (attr::flag, smoothing), (attr::integer, ignore_index), (attr::size, classes));

/// The axis of the classes in [classes] or [batch, classes, ...].
inline std::size_t class_axis(std::string_view op, const extents& input) {
  if (input.empty())
    fail<shape_error>({op, ": the input has the shape [], but must be [classes] or [batch, classes, ...]"});
  return input.size() == 1 ? 0 : 1;
}

inline bool counts_classes(const op_use& use) {
  const extents& input = *use.shapes[0];
  return !input.empty() &&
         class_loss_attributes::of(use.attributes).classes() == input[class_axis({}, input)];
}

/// The form of a loss on classes. `target` is the rule for the node's target operand, and `targets` are the
/// element types that the function takes for it.
constexpr op_form class_loss_form(operand_rule target, dtype_set targets) {
  return {
      .types = dtypes::floats,
      .overload_types = dtypes::wide_floats,
      .operands = {takes::tensor, target, takes::if_flag(1, takes::tensor), takes::if_flag(2, takes::scalar)},
      .fits = &counts_classes,
      .mixes = mixed_types::promoted,
      .independent = {1, targets}};
}

template <bool Probabilities>
extents class_loss_sizes(const op_info& op, operand_shapes shapes, attribute_values values) {
  const extents& input = *shapes[0];
  const extents& target = *shapes[1];
  const auto given = class_loss_attributes::of(values);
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
  if (given.weight() && (shapes[2]->size() != 1 || (*shapes[2])[0] != input[axis])) {
    fail<shape_error>({op.name, ": the weight must have the shape [", input[axis],
                       "], one for each class, not ", *shapes[2]});
  }
  return given.reduction() == loss_reduction::none ? rows : extents{};
}

/// A target as the op gets it. Labels of a rare type are cast first, or every loss would compile that cast.
template <class Y>
decltype(auto) as_labels(Y&& target, [[maybe_unused]] location where) {
  if constexpr (rare_integer<element_of<Y>>)
    return dyn::cast<std::int32_t>(std::forward<Y>(target), where);
  else
    return std::forward<Y>(target);
}

/// Calls `f` with a value of the integer type that the labels hold.
template <class F>
auto visit_labels(dtype type, F f) {
  return type == dtype::uint8   ? f(std::uint8_t{})
         : type == dtype::int32 ? f(std::int32_t{})
                                : f(std::int64_t{});
}

template <class = void>
void check_labels(const op_info& op, const array_ref& labels, span<const std::int64_t> values) {
  const auto given = class_loss_attributes::of(values);
  const auto check = [&, classes = given.classes().value(),
                      ignored = given.ignore_index()](std::int64_t label) {
    if ((label < 0 || label >= classes) && label != ignored) {
      fail<index_error>({op.name, ": the label ", label, " is out of range for ", classes,
                         " classes; labels count from 0, and only ignore_index, ", ignored,
                         ", may lie outside"});
    }
  };
  visit_labels(labels.type, [&]<class Label>(Label /*type*/) { inspect_elements<Label>(labels, check); });
}

/// One number for each class, in a shape that broadcasts against the input.
template <class T>
tensor<T> per_class(const tensor<T>& numbers, const extents& input) {
  if (input.size() <= 2) return numbers;
  return apply_view<op::reshape>(numbers, as_attributes(kept_sizes(input, ~dim_bit(1))), {});
}

/// The labels, compared with each class's number. Unlike a gather, that fuses with the ops around it and
/// survives a bad label. A tensor with one value for each row keeps the class axis, with the size 1.
template <class T>
struct labelled_rows {
  using index = simd::int_like<T>;  // as wide as `T`, so that both fit one kernel
  std::size_t axis;
  tensor<index> classes, labels;
  tensor<bool> kept;
  tensor<T> class_weights;  // if there are any
  tensor<T> weights;        // of each row; 0 if it is ignored

  labelled_rows(const extents& input, const any_tensor& given, std::int64_t ignore_index)
      : axis(class_axis({}, input)), classes(positions_along<index>(input, dim_bit(axis))) {
    tensor<std::int64_t> target = visit_labels(
        given.dtype(), [&]<class Label>(Label /*type*/) { return converted<std::int64_t, Label>(given); });
    if (sizes_of(target).size() != input.size()) target = dyn::unsqueeze(std::move(target), axis);
    kept = target != ignore_index;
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
