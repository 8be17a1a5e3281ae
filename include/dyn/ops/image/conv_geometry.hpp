// The attributes of the convolutions, and their shape rules.
#pragma once

#include <dyn/ops/image/arguments.hpp>
#include <dyn/targets/cpu/image/convolve.hpp>

namespace dyn::detail::convolution {

/// A padding: one integer, one for each axis, "valid" or "same".
struct padding_argument {
  axis_sizes sizes = 0;
  std::string_view word = "valid";

  // NOLINTBEGIN(google-explicit-constructor)
  padding_argument(std::initializer_list<std::optional<sym_int>> values) : sizes(values) {}
  template <class Given>
    requires std::convertible_to<const Given&, axis_sizes> ||
             std::convertible_to<const Given&, std::string_view>
  padding_argument(const Given& given) {
    if constexpr (std::convertible_to<const Given&, std::string_view>)
      word = given;
    else
      sizes = given;
  }
  // NOLINTEND(google-explicit-constructor)
};

/// The stride, the padding and the dilation of each axis, and then the groups.
inline window_attributes attributes_of(std::string_view op, std::size_t axes, const axis_sizes& stride,
                                       const padding_argument& padding, const axis_sizes& dilation,
                                       std::int64_t groups) {
  window_attributes values(op);
  values.add("stride", stride, axes, 1);
  if (padding.word == "valid") {
    values.add("padding", padding.sizes, axes, 0);
  } else if (padding.word == "same") {
    for (std::size_t k = 0; k < axes; ++k) {
      if (values.all()[k] != 1)
        fail<shape_error>(
            {op, ": \"same\" needs a stride of 1, not ", values.all()[k], "; give the padding as a number"});
      values.add(same_padding);
    }
  } else {
    fail<error>({op, ": there is no padding \"", padding.word, "\"; use \"same\", \"valid\" or a number"});
  }
  values.add("dilation", dilation, axes, 1);
  values.add("groups", groups, 1, 1);
  return values;
}

/// One axis of a convolution, where the sizes may be symbolic.
struct axis_rule {
  sym_int stride, reach, all_padding;

  axis_rule(const window_axis& window, sym_int taps)
      : stride(window.stride),
        reach((taps - 1) * window.dilation + 1),
        all_padding(window.padding == same_padding ? reach - 1 : sym_int(2 * window.padding)) {}

  sym_int convolved(sym_int size) const { return (size + all_padding - reach) / stride + 1; }
  /// The least size that is convolved to `size`.
  sym_int transposed(sym_int size) const { return (size - 1) * stride + reach - all_padding; }
};

DYN_ATTRIBUTES(signal_attributes, (attr::window, stride), (padding_or_same, padding),
               (attr::window, dilation), (attr::window, groups));

/// The stride, the padding and the dilation along one of the axes of a signal or an image.
template <std::size_t Axes>
window_axis window_along(attribute_values values, [[maybe_unused]] std::size_t k) {
  if constexpr (Axes == 2) {
    return given_window(attributes::of(values), k);
  } else {
    const auto given = signal_attributes::of(values);
    return {1, given.stride(), given.padding(), given.dilation()};
  }
}

template <std::size_t Axes>
bool is_same_only_with_unit_stride(const op_use& use) {
  for (std::size_t k = 0; k < Axes; ++k) {
    const window_axis window = window_along<Axes>(use.attributes, k);
    if (window.padding == same_padding && window.stride != 1) return false;
  }
  return true;
}

inline sym_int output_padding_of(attribute_values values, std::size_t k) {
  const auto given = transposed_attributes::of(values);
  return k == 0 ? given.output_padding_h() : given.output_padding_w();
}

/// Whether a transposed convolution could add so many elements to the end of axis `k`.
inline bool is_output_padding(sym_int count, attribute_values values, std::size_t k) {
  const window_axis window = window_along<2>(values, k);
  return count >= 0 && count < std::max(window.stride, window.dilation);
}

inline bool pads_output_within_a_step(const op_use& use) {
  for (std::size_t k = 0; k < 2; ++k) {
    if (!is_output_padding(output_padding_of(use.attributes, k), use.attributes, k)) return false;
  }
  return is_same_only_with_unit_stride<2>(use);
}

/// Checks the channels of the input, the weight and the bias. Returns the input's sizes with the result's
/// channels.
inline extents match_channels(std::string_view op, operand_shapes shapes, std::size_t axes, sym_int groups,
                              bool transposed) {
  const extents& weight = *shapes[1];
  check_images(op, *shapes[0], axes);
  if (weight.size() != axes + 2 || std::find(weight.begin(), weight.end(), 0) != weight.end()) {
    fail<shape_error>({op, ": the weight has the shape ", weight, ", but must be [",
                       transposed ? "in_channels, out_channels" : "out_channels, in_channels", " / groups, ",
                       axes == 1 ? "kernel_size" : "height, width", "], and not empty"});
  }
  if (weight[0] % groups != 0) {
    fail<shape_error>({op, ": ", groups, " groups do not divide the first size of the weight's shape ",
                       weight, "; choose a number that does"});
  }
  extents sizes = *shapes[0];
  sym_int& channels = sizes[sizes.size() - axes - 1];
  const sym_int wanted = transposed ? weight[0] : weight[1] * groups;
  if (channels != wanted) {
    fail<shape_error>({op, ": the input of the shape ", sizes, " has ", channels,
                       " channels, but a weight of the shape ", weight, " with groups = ", groups, " needs ",
                       wanted});
  }
  channels = transposed ? weight[1] * groups : weight[0];
  if (shapes.size() > 2 && (shapes[2]->size() != 1 || (*shapes[2])[0] != channels)) {
    fail<shape_error>({op, ": the bias has the shape ", *shapes[2], ", but must be [", channels,
                       "]: one for each output channel"});
  }
  for (std::size_t k = 1; k <= axes; ++k) {  // the kernels multiply these by a stride or a dilation
    if (hint(weight[weight.size() - k]) > max_window ||
        (transposed && hint(sizes[sizes.size() - k]) > max_window))
      fail<shape_error>({op, ": an axis of ", *shapes[0], " or ", weight, " is longer than ", max_window});
  }
  return sizes;
}

/// Whether the second operand has the shape of a convolution of the first. It may lack the last windows, as
/// the input of a transposed convolution with an output padding does.
inline bool is_convolved(const op_use& use) {
  const extents &input = *use.shapes[0], &result = *use.shapes[1];
  if (!holds_images(use) || result.size() != input.size()) return false;
  const extents weight = use.op.infer(use.op, use.shapes, use.attributes);
  const extents* const shapes[] = {&input, &weight};
  extents wanted = match_channels(use.op.name, shapes, 2, attributes::of(use.attributes).groups(), false);
  for (std::size_t k = 0, d = input.size() - 2; k < 2; ++k, ++d) {
    const axis_rule axis(window_along<2>(use.attributes, k), weight[2 + k]);
    if (result[d] < 1 || !is_output_padding(input[d] - axis.transposed(result[d]), use.attributes, k))
      return false;
    wanted[d] = result[d];
  }
  return equal_sizes(result, wanted) && is_same_only_with_unit_stride<2>(use);
}

template <std::size_t Axes>
extents convolved_sizes(const op_info& op, operand_shapes shapes, attribute_values values) {
  using fields = std::conditional_t<Axes == 2, attributes, signal_attributes>;
  extents sizes = match_channels(op.name, shapes, Axes, fields::of(values).groups(), false);
  for (std::size_t k = 0, d = sizes.size() - Axes; k < Axes; ++k, ++d) {
    const axis_rule axis(window_along<Axes>(values, k), (*shapes[1])[2 + k]);
    if (sizes[d] + axis.all_padding < axis.reach) {
      fail<shape_error>({op.name, ": the kernel spans ", axis.reach, " elements, but axis ", d,
                         " of the input ", *shapes[0], " has only ", sizes[d] + axis.all_padding,
                         " with its padding; pad more, or use a smaller kernel or dilation"});
    }
    sizes[d] = axis.convolved(sizes[d]);
  }
  return sizes;
}

inline extents transposed_sizes(const op_info& op, operand_shapes shapes, attribute_values values) {
  extents sizes = match_channels(op.name, shapes, 2, attributes::of(values).groups(), true);
  for (std::size_t k = 0, d = sizes.size() - 2; k < 2; ++k, ++d) {
    const window_axis window = window_along<2>(values, k);
    sizes[d] = axis_rule(window, (*shapes[1])[2 + k]).transposed(sizes[d]) + output_padding_of(values, k);
    if (sizes[d] < 1) {
      fail<shape_error>({op.name, ": a padding of ", window.padding, " leaves ", sizes[d],
                         " elements along axis ", d, " for the input ", *shapes[0], " and the weight ",
                         *shapes[1], "; use less"});
    }
  }
  return sizes;
}

}  // namespace dyn::detail::convolution
