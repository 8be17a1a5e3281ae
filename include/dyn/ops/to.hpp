// Moves tensors between devices, and waits for a device.
#pragma once

#include <dyn/ops/cast.hpp>
#include <dyn/plan/target.hpp>

namespace dyn {

namespace detail {

/// `x` on `device`. It stays tracked if it was.
inline any_tensor moved_to(const any_tensor& x, device_id device, location where = {}) {
  if (active_freezer() != nullptr)
    break_graph({"dyn::to moves a tensor, and a frozen graph runs on one device"}, where);
  if (access::data(x).device == device) return x;
  const op_info& same_elements =
      *visit(x.dtype(), []<class T>(T /*type*/) { return &identity_cast_info<T>; });
  const moving_to there(device);
  return apply_op<any_tensor>(same_elements, {held_operand(x)}, {}, where);
}

}  // namespace detail

/// A tensor with the values of `x` on `destination`. Its gradient is moved back to the device of `x`.
template <detail::tensor_like X>
tensor<detail::element_of<X>> to(const X& x, device destination,
                                 std::source_location where = std::source_location::current()) {
  return detail::moved_to(x, id_of(destination), where).template as<detail::element_of<X>>();
}

/// An `any_tensor` with the values of `x` on `destination`.
template <std::same_as<any_tensor> X>
any_tensor to(const X& x, device destination, std::source_location where = std::source_location::current()) {
  return detail::moved_to(x, id_of(destination), where);
}

/// Waits until the device has finished all that it was given. Breaks a graph.
inline void synchronize(device which, std::source_location where = std::source_location::current()) {
  detail::break_graph({"synchronize waits for a device"}, where);
  if (detail::target* engine = detail::target_of(id_of(which))) engine->synchronize();
}

}  // namespace dyn
