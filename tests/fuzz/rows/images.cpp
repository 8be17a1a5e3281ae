// Convolution, pooling and resampling, on batches of images.
#include <algorithm>

#include "../writer.hpp"

namespace fuzz {
namespace {

/// How a window moves along one axis.
struct window {
  integer taps, stride, padding, dilation;

  integer reach() const { return dilation * (taps - 1) + 1; }
  integer source(integer target, integer tap) const { return target * stride - padding + tap * dilation; }
  integer targets(integer sources, bool ceil_mode = false) const {
    const integer room = sources + 2 * padding - reach(),
                  n = (room + (ceil_mode ? stride - 1 : 0)) / stride + 1;
    return ceil_mode && source(n - 1, 0) >= sources ? n - 1 : n;
  }
};

window some_window(writer& w, bool dilates) {
  const integer taps = w.d.between(1, 3);
  return {taps, w.d.one_in(3) ? 2 : 1, w.d.below(taps / 2 + 1), dilates && w.d.one_in(4) ? 2 : 1};
}

variable some_images(writer& w, unsigned types, integer channels, const window& down, const window& across) {
  const ints sizes{w.size_or_none(2), channels, w.size(14) + down.reach() - 1,
                   w.size(20) + across.reach() - 1};
  return w.exactly(w.some_type(types), sizes);
}

variable with_an_infinity(writer& w, type t, const ints& sizes) {
  array all = tabulate(sizes, [&](ints&) { return stored(t, w.varied.fraction()); });
  if (!all.data.empty()) all.data[w.varied.below(std::ssize(all.data))] = infinity;
  return w.constant(t, all);
}

enum class form : std::uint8_t { plain, line, transposed, weight_grad };

/// The attributes are the strides, the paddings, the dilations and the groups, and then the output padding or
/// the kernel's size.
template <form Form>
void write_convolution(writer& w) {
  const bool is_deep = Form == form::plain && w.d.one_in(60);  // enough channels for Winograd's transform
  const window down = is_deep ? window{3, 1, 1, 1} : some_window(w, true),
               across = is_deep ? down : some_window(w, true);
  const integer groups = !is_deep && w.d.one_in(4) ? w.d.between(2, 3) : 1;
  const integer in = is_deep ? 32 : w.size(9), out = is_deep ? 32 : w.size(9);
  const unsigned types = Form == form::weight_grad ? wide_floating : floating;
  const variable x =
      Form == form::line
          ? w.exactly(w.some_type(types), {w.size_or_none(2), groups * in, w.size(300) + across.reach()})
      : is_deep ? w.exactly(w.some_type(types), {1, in, w.d.between(6, 7), 6})
                : some_images(w, types, groups * in, down, across);
  ints args{down.stride, across.stride, down.padding, across.padding, down.dilation, across.dilation, groups};
  ints kernel{groups * out, in, down.taps, across.taps};
  if (Form == form::weight_grad) {
    const ints result{x.size(0), groups * out, down.targets(x.size(2)), across.targets(x.size(3))};
    w.emit(x.holds, {x, w.exactly(x.holds, result)}, joined(args, {down.taps, across.taps}));
    return;
  }
  if (Form == form::line) {
    args = {across.stride, across.padding, across.dilation, groups};
    kernel.erase(kernel.begin() + 2);
  } else if (Form == form::transposed) {
    args.insert(args.end(), {w.d.below(down.stride), w.d.below(across.stride)});
    kernel = {groups * in, out, down.taps, across.taps};
  }
  std::vector<operand> operands{x, w.exactly(x.holds, kernel)};
  if (w.d.one_in(is_deep ? 2 : 16)) {
    const std::size_t k = w.d.below(2);
    operands[k] = with_an_infinity(w, x.holds, k == 0 ? x.sizes : kernel);
  }
  if (w.d.one_in(2)) operands.emplace_back(w.exactly(x.holds, {groups * out}));
  w.emit(x.holds, operands, args);
}

/// The three arrays of a convolution. `visit` gets the elements of each that meet in a term. With `pads`,
/// it also gets the zeros around `wide`, which an infinite weight turns into NaN.
void each_term(array& wide, array& kernel, array& narrow, const ints& args,
               void (*visit)(real&, real&, real&), bool pads = false) {
  const window down{kernel.size(2), args[0], args[2], args[4]},
      across{kernel.size(3), args[1], args[3], args[5]};
  const integer height = wide.size(2), width = wide.size(3), depth = kernel.size(1);
  const integer per_group = kernel.size(0) / args[6], taps = down.taps * across.taps;
  std::size_t at = 0;
  each_index(narrow.sizes, [&](const ints& i) {
    for (integer tap = 0; tap < taps; ++tap) {
      const integer y = down.source(i[2], tap / across.taps), x = across.source(i[3], tap % across.taps);
      const bool is_inside = y >= 0 && y < height && x >= 0 && x < width;
      for (integer c = 0; c < depth && (is_inside || pads); ++c) {
        real zero = 0;
        const integer plane = i[0] * wide.sizes[1] + i[1] / per_group * depth + c;
        visit(is_inside ? wide.data.at((plane * height + y) * width + x) : zero,
              kernel.data.at((i[1] * depth + c) * taps + tap), narrow.data[at]);
      }
    }
    ++at;
  });
}

array biased(const given& g, const ints& sizes) {
  const integer terms = count(g.x[1].sizes) / g.x[1].size(0) + g.x[0].size(1);
  const array zeros = with_terms(filled(sizes, 0), 2 * g.size() * static_cast<real>(terms));
  return g.x.size() == 2 ? zeros : map(zeros, g.x[2].reshape({sizes[1], 1, 1}), std::plus());
}

array convolved(const given& g, array x, array kernel, const ints& args) {
  const window down{kernel.size(2), args[0], args[2], args[4]},
      across{kernel.size(3), args[1], args[3], args[5]};
  array y = biased(g, {x.size(0), kernel.size(0), down.targets(x.size(2)), across.targets(x.size(3))});
  each_term(x, kernel, y, args, [](real& in, real& weight, real& out) { out += in * weight; }, true);
  return y;
}

array convolved_back(const given& g) {
  array x = g.x[0], kernel = g.x[1];
  ints sizes{x.size(0), kernel.size(1) * g.args[6]};
  for (integer k = 0; k < 2; ++k) {
    const window moving{kernel.size(2 + k), g.args[k], g.args[2 + k], g.args[4 + k]};
    sizes.push_back(moving.source(x.size(2 + k) - 1, moving.taps - 1) + 1 - moving.padding + g.args[7 + k]);
  }
  array y = biased(g, sizes);
  each_term(y, kernel, x, g.args, [](real& out, real& weight, real& in) { out += in * weight; });
  return y;
}

enum class pooling : std::uint8_t { values, indices, scatter, gather, average };

/// The attributes are the kernel's sizes, the strides, the paddings, and then the dilations and ceil_mode, or
/// for an average ceil_mode and whether the padding counts.
template <pooling Kind>
void write_pooling(writer& w) {
  constexpr bool averages = Kind == pooling::average,
                 is_derivative = Kind == pooling::scatter || Kind == pooling::gather;
  const window down = some_window(w, !averages), across = some_window(w, !averages);
  const variable x = some_images(w,
                                 averages        ? floating
                                 : is_derivative ? wide_floating
                                                 : numbers,
                                 w.size(20), down, across);
  const bool ceil_mode = w.d.one_in(3);
  const ints args =
      joined({down.taps, across.taps, down.stride, across.stride, down.padding, across.padding},
             averages ? ints{ceil_mode, w.d.below(2)} : ints{down.dilation, across.dilation, ceil_mode});
  const ints pooled{x.size(0), x.size(1), down.targets(x.size(2), ceil_mode),
                    across.targets(x.size(3), ceil_mode)};
  std::vector<operand> in{x};
  if (is_derivative)
    in = {w.helper("detach", {x}), w.exactly(x.holds, Kind == pooling::scatter ? pooled : x.sizes)};
  w.emit(Kind == pooling::indices ? type::int64 : x.holds, in, args);
}

/// The place in its plane of each window's first maximum, or of its last NaN.
array maxima(const given& g) {
  const array& x = g.x[0];
  const ints& a = g.args;
  const window down{a[0], a[2], a[4], a[6]}, across{a[1], a[3], a[5], a[7]};
  return tabulate(
      {x.size(0), x.size(1), down.targets(x.size(2), a[8] != 0), across.targets(x.size(3), a[8] != 0)},
      [&](ints& i) {
        const real* const plane = &x.data.at((i[0] * x.size(1) + i[1]) * x.size(2) * x.size(3));
        integer best = -1;
        for (integer tap = 0; tap < down.taps * across.taps; ++tap) {
          const integer row = down.source(i[2], tap / across.taps),
                        column = across.source(i[3], tap % across.taps);
          if (row < 0 || row >= x.size(2) || column < 0 || column >= x.size(3)) continue;
          const integer place = row * x.size(3) + column;
          if (best < 0 || plane[place] > plane[best] || std::isnan(plane[place])) best = place;
        }
        return static_cast<real>(best);
      });
}

/// The place of each window's maximum in the whole array.
array places_of_maxima(const given& g) {
  const array found = maxima(g);
  const integer plane = count(trailing(g.x[0].sizes, 2));
  return tabulate(found.sizes, [&](ints& i) {
    return found[i] + static_cast<real>((i[0] * found.size(1) + i[1]) * plane);
  });
}
array at_maxima(const given& g) {
  return map(places_of_maxima(g),
             [&](real place) { return g.x.back().data.at(static_cast<std::size_t>(place)); });
}

/// Each target is `mix(sources, target)`.
array resampled(const array& x, integer dim, integer targets,
                const std::function<real(const line&, integer)>& mix) {
  return with_terms(along(x, dim, targets,
                          [&](const line& in) {
                            line out;
                            for (integer i = 0; i < targets; ++i) out.push_back(mix(in, i));
                            return out;
                          }),
                    std::max(x.terms, x.largest() * static_cast<real>(2 + x.size(dim))));
}

real sum_between(const line& in, integer first, integer past) {
  return total(line(in.begin() + std::max<integer>(first, 0), in.begin() + std::min(past, std::ssize(in))));
}

array pooled_mean(const given& g) {
  array x = g.x[0];
  for (integer k = 0; k < 2; ++k) {
    const window moving{g.args[k], g.args[2 + k], g.args[4 + k], 1};
    const integer margin = g.args[7] != 0 ? moving.padding : 0, sources = x.size(2 + k);
    x = resampled(x, 2 + k, moving.targets(sources, g.args[6] != 0), [&](const line& in, integer i) {
      const integer first = moving.source(i, 0), past = first + moving.taps;
      return sum_between(in, first, past) /
             static_cast<real>(std::min(past, sources + margin) - std::max(first, -margin));
    });
  }
  return x;
}

enum filter : std::uint8_t { nearest = 0, linear = 2, cubic = 3, area = 7 };

array filtered(const array& x, integer dim, integer targets, integer kind, bool aligns_corners) {
  const integer n = x.size(dim);
  return resampled(x, dim, targets, [&](const line& in, integer i) {
    const auto clamped = [&](real place) {
      return in[std::clamp<integer>(static_cast<integer>(place), 0, n - 1)];
    };
    // PyTorch finds the nearest in float, which shows where a position is a whole number.
    if (kind == nearest)
      return clamped(static_cast<float>(i) * (static_cast<float>(n) / static_cast<float>(targets)));
    const integer first = i * n / targets, past = ((i + 1) * n + targets - 1) / targets;
    if (kind == area) return sum_between(in, first, past) / static_cast<real>(past - first);
    const real centre =
        aligns_corners ? static_cast<real>(i * (n - 1)) / static_cast<real>(std::max<integer>(targets - 1, 1))
                       : static_cast<real>((2 * i + 1) * n - targets) / static_cast<real>(2 * targets);
    real sum = 0;
    for (int k = -1; k <= 2; ++k) {
      const real place = std::floor(centre) + k, s = std::abs(place - centre);
      const real keys = s <= 1 ? 1.25L * s * s * s - 2.25L * s * s + 1 : -0.75L * (s - 1) * (s - 2) * (s - 2);
      sum += clamped(place) * (kind == cubic ? keys : std::max<real>(1 - s, 0));
    }
    return sum;
  });
}

/// A filter, and whether it aligns the corners.
ints some_filter(writer& w) {
  const integer kind = ints{linear, cubic, area, nearest}[w.d.below(4)];
  return {kind, kind == linear || kind == cubic ? w.d.below(2) : 0};
}
/// The length to resample to. `nearest` only doubles the size, so that no rounding error can pick another
/// element.
integer some_length(writer& w, integer kind, integer size) { return kind == nearest ? 2 * size : w.size(30); }

}  // namespace

rows image_rows() {
  using enum accuracy;
  static constexpr window point{1, 1, 0, 1};
  // clang-format off
  return {
    {"conv2d", &write_convolution<form::plain>, [](const given& g) { return convolved(g, g.x[0], g.x[1], g.args); }, summed},
    {"conv1d", &write_convolution<form::line>, [](const given& g) {
      const auto as_row = [](const array& x) { return x.reshape({x.size(0), x.size(1), 1, x.size(2)}); };
      return without(convolved(g, as_row(g.x[0]), as_row(g.x[1]), {1, g.args[0], 0, g.args[1], 1, g.args[2], g.args[3]}), 4);
    }, summed},
    {"conv_transpose2d", &write_convolution<form::transposed>, &convolved_back, summed},
    {"conv2d_weight_grad", &write_convolution<form::weight_grad>, [](const given& g) {
      array x = g.x[0], y = g.x[1], kernel = filled({y.size(1), x.size(1) / g.args[6], g.args[7], g.args[8]}, 0);
      each_term(x, kernel, y, g.args, [](real& in, real& weight, real& out) { weight += in * out; });
      const integer terms = count(y.sizes) / y.size(1);
      return with_terms(kernel, g.size() * static_cast<real>(terms));
    }, composed},
    {"max_pool2d", &write_pooling<pooling::values>, &at_maxima},
    {"max_pool2d_with_indices", &write_pooling<pooling::indices>, &maxima},
    {"max_pool2d_gather", &write_pooling<pooling::gather>, &at_maxima},
    {"max_pool2d_scatter", &write_pooling<pooling::scatter>, [](const given& g) {
      array sums = filled(g.x[0].sizes, 0);
      for (std::size_t i = 0; const real place : places_of_maxima(g).data) sums.data.at(static_cast<std::size_t>(place)) += g.x[1].data.at(i++);
      return with_terms(sums, 9 * g.x[1].largest());
    }, summed},
    {"avg_pool2d", &write_pooling<pooling::average>, &pooled_mean, composed},
    {"adaptive_avg_pool2d", [](writer& w) {
      const variable x = some_images(w, floating, w.size(20), point, point);
      w.emit(x.holds, {x}, {w.size(9), w.size(9)});
    }, [](const given& g) { return filtered(filtered(g.x[0], 2, g.args[0], area, false), 3, g.args[1], area, false); }, composed},
    {"interpolate", [](writer& w) {
      const variable x = some_images(w, floating, w.size(20), point, point);
      const ints how = some_filter(w);
      w.emit(x.holds, {x}, joined(how, {some_length(w, how[0], x.size(2)), some_length(w, how[0], x.size(3))}));
    }, [](const given& g) {
      const ints& a = g.args;
      return filtered(filtered(g.x[0], 2, a[2], a[0], a[1] != 0), 3, a[3], a[0], a[1] != 0);
    }, composed},
    {"resample_axis", [](writer& w) {
      const variable x = w.pick(wide_floating, 1);
      const integer dim = w.d.below(x.rank());
      const ints how = some_filter(w);
      writer::require(x.size(dim) > 0 && count(x.sizes) / x.size(dim) < 5000);
      w.emit(x.holds, {x}, {dim, some_length(w, how[0], x.size(dim)), how[0], 0, how[1], 0, 0, 0});
    }, [](const given& g) { return filtered(g.x[0], g.args[0], g.args[1], g.args[2], g.args[4] != 0); }, composed},
  };
  // clang-format on
}

}  // namespace fuzz
