// The formula behind the layer, group and batch norms, which differ only in their axes, and its derivative.
#pragma once

#include <dyn/ops/optional_tensor.hpp>
#include <dyn/ops/reduction/sum_of_squares.hpp>

namespace dyn::detail {

/// Whether a norm has each parameter. Its operands are the input, eps, and then those that it has.
struct norm_parameters {
  bool weight, bias;
};

/// The shape that a norm views its input in, and the role of each axis.
struct norm_frame {
  extents sizes;   // which the input is reshaped to
  dim_set axes;    // of each mean and variance
  dim_set shared;  // the weight and the bias are the same along these

  template <class T>
  tensor<T> input(const tensor<T>& x) const {
    return reshaped(x, sizes);
  }
  template <class T>
  tensor<T> parameter(const tensor<T>& p) const {
    const bool broadcasts = shared == first_dims(sizes.size() - sizes_of(p).size());
    return broadcasts ? p : reshaped(p, kept_sizes(sizes, shared));
  }

  template <class T>
  static tensor<T> reshaped(const tensor<T>& x, const extents& to) {
    if (same(sizes_of(x), to)) return x;
    return apply_view<op::reshape>(x, as_attributes(to), {});
  }
};

/// Checks the operands from the third on, which hold one number for each channel or feature.
inline void check_parameters(const op_info& op, operand_shapes shapes, const extents& wanted,
                             std::string_view what = "the weight and the bias") {
  for (const extents* sizes : shapes.subspan(2)) {
    if (!equal_sizes(*sizes, wanted)) {
      fail<shape_error>({op.name, ": ", what, " must have the shape ", wanted, ", not ", *sizes,
                         ", for an input of the shape ", *shapes[0]});
    }
  }
}

/// The number of channels of an input of the shape [batch, channels, ...].
inline sym_int channels_of(const op_info& op, const extents& sizes) {
  if (sizes.size() < 2) {
    fail<shape_error>({op.name, ": the input has the shape ", sizes,
                       ", but must be [batch, channels, ...]; add a batch axis with dyn::unsqueeze"});
  }
  return sizes[1];
}

/// `centred * scale`, then the weight and the bias. `centred` is an expression, so that it shares their
/// kernel.
template <class T, class Centred>
tensor<T> scale_and_shift(Centred centred, const tensor<T>& scale, const norm_frame& frame, inputs<T> in,
                          norm_parameters has) {
  const auto parameter = [&](std::size_t k) { return frame.parameter(in[k]); };
  if (has.weight && has.bias) return std::move(centred) * scale * parameter(2) + parameter(3);
  tensor<T> y = std::move(centred) * scale;
  if (has.weight) return std::move(y) * parameter(2);
  if (has.bias) return std::move(y) + parameter(2);
  return y;
}

template <class T>
tensor<T> standardise(const norm_frame& frame, inputs<T> in, norm_parameters has) {
  const tensor<T> x = in[0], eps = in[1];
  // The same sums as in `var`, so that a running variance costs no further pass.
  squared_deviations<T> of(frame.input(x), frame.axes, eps);
  const tensor<T> scale = of.standardising_scales(eps).for_terms;
  return norm_frame::reshaped(scale_and_shift(of.take_terms(), scale, frame, in, has), sizes_of(x));
}

template <class T>
void standardise_backward(const norm_frame& frame, norm_parameters has, backward_step& step) {
  if (product(frame.sizes) == 0) return;  // its statistics are NaN, and its gradients zero
  const std::size_t bias = has.weight ? 3 : 2;
  const bool wants_weight = has.weight && step.wants(2);
  // Every sum of a group norm covers the positions, so each channel's sums over them come first, once.
  const dim_set common = frame.axes & frame.shared;
  const bool in_two_steps = common != 0 && common != frame.axes;
  const auto first_step = [&](tensor<T> each) {
    if (in_two_steps) each = dyn::sum(std::move(each), as_dims(common), true);
    return each;
  };
  const auto give_parameter = [&](std::size_t k, tensor<T> each) {
    if (frame.shared != 0) each = dyn::sum(std::move(each), as_dims(frame.shared), true);
    step.give(k, norm_frame::reshaped(each, step.sizes(k)));
  };
  const tensor<T> g = frame.input(step.grad<T>());
  const tensor<T> for_bias = first_step(g);
  if (step.wants(0) || wants_weight) {
    const T eps = step.scalar<T>(1);
    squared_deviations<T> of(frame.input(step.operand<T>(0)), frame.axes, eps);
    const auto scales = of.standardising_scales(eps);
    const tensor<T> unit = of.take_terms() * scales.for_terms;
    const tensor<T> for_weight = first_step(g * unit);
    if (step.wants(0)) {
      // A weight that is the same throughout each sum is applied after it. The sums are then those that the
      // parameters' gradients need anyway.
      const bool inside = has.weight && common != frame.axes;
      const tensor<T> weight = has.weight ? frame.parameter(step.operand<T>(2)) : tensor<T>();
      const tensor<T> scale =
          has.weight && !inside ? tensor<T>(scales.for_elements * weight) : scales.for_elements;
      const auto weighted = [&](tensor<T> each) {
        if (inside) each = each * weight;
        return each;
      };
      const tensor<T> carried = weighted(g);
      const dims axes = as_dims(frame.axes);
      const tensor<T> offset = dyn::sum(in_two_steps ? weighted(for_bias) : carried, axes, true) / of.count();
      const tensor<T> slope = dyn::sum(weighted(for_weight), axes, true) / of.count();
      step.give(0, norm_frame::reshaped<T>((carried - offset - unit * slope) * scale, step.sizes(0)));
    }
    // Sums over the batch come last, so that those of each sample share a loop with the input's gradient.
    if (wants_weight) give_parameter(2, for_weight);
  }
  if (has.bias && step.wants(bias)) give_parameter(bias, for_bias);
}

/// The derivative of a norm that defines `frame`.
template <class Op>
struct standardising_derivative {
  static constexpr unsigned reads[] = {reads_operand(0) | reads_operand(2), 0, reads_operand(0), 0};
  template <class T>
  static void backward(backward_step& step) {
    const auto given = Op::attributes::of(step.attributes);
    standardise_backward<T>(Op::frame(step.sizes(0), given), {given.weight(), given.bias()}, step);
  }
};

}  // namespace dyn::detail
