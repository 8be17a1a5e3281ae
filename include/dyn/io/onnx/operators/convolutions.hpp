// ONNX's convolutions along any number of axes, as dyn's along two.
#pragma once

#include <dyn/io/onnx/operators/windows.hpp>

namespace dyn::detail::onnx::convolutions {

/// The attributes of `conv2d`, where the padding is the same on both sides.
inline integers planar(const window& down, const window& across, std::int64_t groups) {
  return {down.stride, across.stride, down.before, across.before, down.dilation, across.dilation, groups};
}

/// `x`, which is [batch, channels, depth, ...], as a batch of slices: [batch * depth, channels, ...].
inline value depth_as_batch(const value& x) {
  return reshape(transpose(x, 1, 2), integers{x.size(0) * x.size(2), x.size(1)} + x.sizes().part(3));
}
/// The inverse of `depth_as_batch`.
inline value depth_from_batch(const value& y, sym_int batch, sym_int depth) {
  return transpose(reshape(y, integers{batch, depth} + y.sizes().part(1)), 1, 2);
}

inline value convolve(value x, const value& weight, const value& bias, windows all, std::int64_t groups) {
  if (all.size() == 1)
    return squeeze(convolve(unsqueeze(x, 2), unsqueeze(weight, 2), bias, {{}, all[0]}, groups), 2);
  if (all.size() == 2) {
    if (!all[0].is_symmetric() || !all[1].is_symmetric()) x = with_padding(x, all);
    return call_product("conv2d", x, weight, bias, planar(all[0], all[1], groups));
  }
  // The taps along the first axis become further channels.
  windows first(all.size());
  first[0] = all[0];
  const value taps = patches(x, first);
  const value slices =
      depth_as_batch(reshape(taps, integers{x.size(0), x.size(1) * all[0].taps} + taps.sizes().part(3)));
  const value filters =
      reshape(weight, integers{weight.size(0), weight.size(1) * all[0].taps} + weight.sizes().part(3));
  return depth_from_batch(convolve(slices, filters, bias, all.part(1), groups), x.size(0), taps.size(3));
}

inline node_body convolution(node_settings& node) {
  return [settings = window_settings(node), groups = node.positive("group", 1)](const arguments& in) {
    return convolve(in[0], in[1], in[2], settings.over(in[0], in[1].sizes().part(2)), groups);
  };
}

/// The padding of these windows is cut off the result, and a negative one extends it.
inline value convolve_transposed(const value& x, const value& weight, const value& bias, const windows& all,
                                 std::int64_t groups) {
  if (all.size() == 1)
    return squeeze(convolve_transposed(unsqueeze(x, 2), unsqueeze(weight, 2), bias, {{}, all[0]}, groups), 2);
  const auto suits_op = [](const window& axis) {
    return !axis.before.is_symbolic() && !axis.after.is_symbolic() && axis.after <= axis.before &&
           axis.before - axis.after < std::max(axis.stride, axis.dilation);
  };
  if (all.size() == 2 && suits_op(all[0]) && suits_op(all[1])) {
    const integers added{all[0].before - all[0].after, all[1].before - all[1].after};
    return call_product("conv_transpose2d", x, weight, bias, planar(all[0], all[1], groups) + added);
  }
  windows whole = all;
  integers before, after;
  for (window& each : whole) {
    before.push_back(-std::exchange(each.before, 0));
    after.push_back(-std::exchange(each.after, 0));
  }
  value y;
  if (all.size() == 2) {
    y = convolve_transposed(x, weight, {}, whole, groups);
  } else {
    // Each tap along the first axis gets channels of its own, which are then added where that tap lands.
    const window& first = all[0];
    const sym_int depth = x.size(2), channels = weight.size(1) * groups;
    const value filters =
        reshape(weight, integers{weight.size(0), weight.size(1) * first.taps} + weight.sizes().part(3));
    const value taps = depth_from_batch(
        convolve_transposed(depth_as_batch(x), filters, {}, whole.part(1), groups), x.size(0), depth);
    const integers leading{x.size(0), channels}, trailing = taps.sizes().part(3);
    const value places = unsqueeze(arange(first.taps) * first.dilation, 1) + arange(depth) * first.stride;
    y = index_add(
        full(leading + integers{(depth - 1) * first.stride + first.reach()} + trailing, 0, x.type()), 2,
        flat(places), reshape(taps, leading + integers{depth * first.taps} + trailing));
  }
  y = pad(y, before, after);
  return bias ? y + along(bias, 1, y.rank()) : y;
}

inline node_body transposed_convolution(node_settings& node) {
  return [settings = window_settings(node), groups = node.positive("group", 1),
          added = node.integer_list("output_padding"),
          wanted = node.integer_list("output_shape")](const arguments& in) {
    windows all = settings.as_given(in[0], in[1].sizes().part(2));
    for (std::int64_t k = 0; k < all.length(); ++k) {
      const sym_int size = in[0].size(k + 2), extra = added.empty() ? 0 : added[k];
      if (!wanted.empty() || settings.keeps_size()) {
        const sym_int excess =
            wanted.empty() ? all[k].reach() + extra - all[k].stride
                           : (size - 1) * all[k].stride + all[k].reach() + extra - wanted[k - all.length()];
        settings.share(all[k], max_of(excess, 0));
        all[k].after = all[k].after + min_of(excess, 0);
      }
      all[k].after = all[k].after - extra;
    }
    return convolve_transposed(in[0], in[1], in[2], all, groups);
  };
}

/// The reverse of `patches`, where the taps that read one element are added.
inline node_body columns_to_image(node_settings& node) {
  return [settings = window_settings(node)](const arguments& in) {
    const integers sizes = integers_of(in[1]), taps = integers_of(in[2]);
    const sym_int pixels = product_of(sizes), block = product_of(taps), batch = in[0].size(0);
    const bool has_taps = std::ranges::all_of(taps, [](sym_int each) { return each > 0; });
    if (!has_taps || in[0].count() == 0 || in[0].size(1) % block != 0)
      fail<shape_error>({"its blocks do not fit an input of the shape ", in[0].shape()});
    const value numbers = reshape(arange(pixels), integers{1, 1} + sizes);
    // What falls in the padding goes to one more pixel, which is dropped.
    const value places = flat(patches(numbers, settings.over(numbers, taps), pixels));
    const integers leading{batch, in[0].size(1) / block};
    const value sums = index_add(full(leading + integers{pixels + 1}, 0, in[0].type()), 2, places,
                                 reshape(in[0], leading + integers{places.count()}));
    return reshape(narrow(sums, 2, 0, pixels), leading + sizes);
  };
}

/// A depthwise convolution of a signal that continues an earlier one.
inline node_body causal_convolution(node_settings& node) {
  const bool activates = node.choice("activation", {"none", "silu", "swish"}) != 0;
  return [=, dilation = node.positive("dilation", 1)](const arguments& in) {
    const window axis{.taps = in[1].size(2).value(), .dilation = dilation};
    const sym_int history = axis.reach() - 1;
    const value whole = in[3] ? concat({in[3], in[0]}, 2) : pad_axis(in[0], 2, history, 0);
    const value y =
        same(in[0].size(2), 0) ? in[0] : convolve(whole, in[1], in[2], {axis}, in[0].size(1).value());
    return results{activates ? unary("silu", y) : y, narrow(whole, 2, in[0].size(2), history)};
  };
}

inline constexpr operator_row rows[] = {
    {"CausalConvWithState", "TTtt", 2, causal_convolution},
    {"Col2Im", "THH", 1, columns_to_image},
    {"Conv", "TTt", 1, convolution},
    {"ConvTranspose", "TTt", 1, transposed_convolution},
};

}  // namespace dyn::detail::onnx::convolutions
