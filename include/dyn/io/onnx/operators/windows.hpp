// The windows that ONNX's convolutions and pools slide over the axes after the batch and the channels.
#pragma once

#include <dyn/io/onnx/operator.hpp>

namespace dyn::detail::onnx {

/// A window along one axis of one input. By default it changes nothing.
struct window {
  std::int64_t taps = 1, stride = 1, dilation = 1;
  sym_int before = 0, after = 0;

  sym_int reach() const { return (sym_int(taps) - 1) * dilation + 1; }
  /// How many times it fits an axis.
  sym_int count(sym_int size) const {
    if (size + before + after < reach())
      fail<shape_error>(
          {"a window that spans ", reach(), " does not fit an axis of ", size, " with its padding"});
    return (size + before + after - reach()) / stride + 1;
  }
  bool is_symmetric() const { return !before.is_symbolic() && same(before, after); }
};
using windows = checked_list<window>;

/// Adds the windows' padding to `x`, and takes it off them.
inline value with_padding(const value& x, windows& all, term fill = 0) {
  integers before, after;
  for (window& each : all) {
    before.push_back(std::exchange(each.before, 0));
    after.push_back(std::exchange(each.after, 0));
  }
  return pad(x, before, after, fill);
}

/// The attributes that describe the windows.
struct window_settings {
  enum class padding : std::uint8_t { given, valid, same_upper, same_lower };

  integers kernel, strides, dilations, pads;
  padding how;

  explicit window_settings(node_settings& node)
      : kernel(in_range(node, "kernel_shape", 1)),
        strides(in_range(node, "strides", 1)),
        dilations(in_range(node, "dilations", 1)),
        pads(in_range(node, "pads", 0)),
        how(static_cast<padding>(
            node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""}) % 4)) {}

  bool keeps_size() const { return how >= padding::same_upper; }
  /// Shares the padding between the two sides.
  void share(window& axis, sym_int total) const {
    axis.before = how == padding::same_upper ? total / 2 : total - total / 2;
    axis.after = total - axis.before;
  }

  /// The windows of these taps with the padding as it is given.
  windows as_given(const value& x, const integers& taps) const {
    const auto fits = [&](const integers& list, std::size_t times) {
      return list.empty() || list.size() == times * taps.size();
    };
    if (taps.empty() || x.rank() != taps.length() + 2 || !fits(strides, 1) || !fits(dilations, 1) ||
        !fits(pads, 2) || (!kernel.empty() && kernel != taps)) {
      fail<shape_error>({"an input of the shape ", x.shape(), " does not fit a kernel of ", taps.size(),
                         " axes with these attributes"});
    }
    windows all;
    for (std::int64_t k = 0; k < taps.length(); ++k) {
      const bool is_padded = !pads.empty() && how == padding::given;
      all.push_back({taps[k].value(), strides.empty() ? 1 : strides[k].value(),
                     dilations.empty() ? 1 : dilations[k].value(), is_padded ? pads[k] : 0,
                     is_padded ? pads[k + taps.length()] : 0});
    }
    return all;
  }

  /// The windows of these taps, with the padding that `auto_pad` asks for.
  windows over(const value& x, const integers& taps) const {
    windows all = as_given(x, taps);
    for (std::int64_t k = 0; k < all.length() && keeps_size(); ++k) {
      const std::int64_t stride = all[k].stride;
      const sym_int last_part = stride == 1 ? 1 : (x.size(k + 2) - 1) % stride + 1;
      share(all[k], max_of(all[k].reach() - last_part, 0));
    }
    return all;
  }

 private:
  static integers in_range(node_settings& node, std::string_view name, std::int64_t least) {
    integers all = node.integer_list(name);
    for (const sym_int each : all) {
      if (each < least || each > max_window) node_settings::refuse({"with ", each, " in ", name});
    }
    return all;
  }
};

/// What each tap of the windows reads: [batch, channels, taps, positions...]. Padding reads `fill`.
inline value patches(const value& image, windows all, term fill = 0) {
  value x = unsqueeze(with_padding(image, all, fill), 2);
  for (std::int64_t k = 0; k < all.length(); ++k) {
    const sym_int span = (all[k].count(x.size(k + 3)) - 1) * all[k].stride + 1;
    values taps;
    for (sym_int first = 0; taps.length() < all[k].taps; first = first + all[k].dilation)
      taps.push_back(pick(x, k + 3, slice(first, first + span, all[k].stride)));
    x = stack(taps, 3);
    x = reshape(x, x.sizes().part(0, 2) + integers{x.size(2) * x.size(3)} + x.sizes().part(4));
  }
  return x;
}

}  // namespace dyn::detail::onnx
