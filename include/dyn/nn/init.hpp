// The first values of a layer's parameters, drawn as PyTorch draws them.
#pragma once

#include <dyn/core/floats.hpp>
#include <dyn/core/linking.hpp>
#include <dyn/nn/members.hpp>
#include <dyn/ops/list.hpp>

namespace dyn {

namespace detail {

DYN_SHARED inline constinit thread_local bool skips_init = false;

/// One NaN that stands for every element, so that a weight which is never loaded shows in the results.
template <class T>
parameter<T> unset_parameter(const shape& sizes) {
  check_sizes("skip_init", extents_of(sizes));
  const ref<tensor_data> one = allocate_tensor(dtype_of<T>, {});
  *reinterpret_cast<T*>(one->first_element()) = T(quiet_nan<float>());
  return access::wrap<tensor<T>>(make_tensor(dtype_of<T>, expanded({}, extents_of(sizes)), one->buffer));
}

}  // namespace detail

/// While it lives, layers that this thread builds draw no random numbers, and those parameters take no
/// memory. They read as NaN until `load_state_dict` or `assign` writes them.
class skip_init {
 public:
  [[nodiscard]] skip_init() : scope_(detail::skips_init, true) {}

 private:
  detail::scoped_value<bool> scope_;
};

namespace nn {

/// A new parameter, uniform between `-bound` and `bound`. It obeys `skip_init`.
template <detail::floating T = float>
parameter<T> uniform_parameter(const shape& sizes, double bound) {
  if (detail::skips_init) return detail::unset_parameter<T>(sizes);
  return dyn::cast<T>(dyn::rand<detail::widened<T>>(sizes) * (2 * bound) - bound);
}

/// A new parameter, normal with the mean 0. It obeys `skip_init`.
template <detail::floating T = float>
parameter<T> normal_parameter(const shape& sizes, double deviation = 1) {
  if (detail::skips_init) return detail::unset_parameter<T>(sizes);
  return dyn::randn<T>(sizes) * deviation;
}

}  // namespace nn
}  // namespace dyn

namespace dyn::detail {

/// A parameter that is uniform within 1 / sqrt(`fan_in`) of 0. With `wanted` false, it has no value.
template <class T>
parameter<T> scaled_parameter(const shape& sizes, sym_int fan_in, bool wanted = true) {
  if (!wanted) return {};
  return nn::uniform_parameter<T>(sizes, fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0);
}

template <class T>
parameter<T> constant_parameter(const shape& sizes, int value, bool wanted = true) {
  return wanted ? parameter<T>(dyn::full<T>(sizes, value)) : parameter<T>();
}

}  // namespace dyn::detail
