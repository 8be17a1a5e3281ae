// The first values of a layer's parameters, drawn as PyTorch draws them.
#pragma once

#include <dyn/nn/members.hpp>
#include <dyn/ops/list.hpp>

namespace dyn::detail {

/// Uniform between `-bound` and `bound`.
template <class T>
parameter<T> uniform_parameter(const shape& sizes, double bound) {
  return dyn::cast<T>(dyn::rand<widened<T>>(sizes) * (2 * bound) - bound);
}

/// For a layer that sums `fan_in` inputs. With `wanted` false, the parameter has no value.
template <class T>
parameter<T> scaled_parameter(const shape& sizes, sym_int fan_in, bool wanted = true) {
  if (!wanted) return {};
  return uniform_parameter<T>(sizes, fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0);
}

template <class T>
parameter<T> constant_parameter(const shape& sizes, int value, bool wanted = true) {
  return wanted ? parameter<T>(dyn::full<T>(sizes, value)) : parameter<T>();
}

/// A shape, or one size: `768` or `{16, 16}`.
struct last_sizes : shape {
  using shape::shape;
  template <size_like I>
  last_sizes(I size) : shape{size} {}               // NOLINT(google-explicit-constructor)
  last_sizes(const shape& sizes) : shape(sizes) {}  // NOLINT(google-explicit-constructor)
};

}  // namespace dyn::detail
