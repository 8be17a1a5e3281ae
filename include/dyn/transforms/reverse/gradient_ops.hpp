// The ops that a transform applies for itself, on tensors of any floating type: it converts, sums and repeats
// gradients. They are templates, so that only a program which differentiates compiles their kernels.
#pragma once

#include <algorithm>
#include <dyn/ops/reduction/reduce.hpp>
#include <dyn/ops/shape/factories.hpp>
#include <dyn/transforms/reverse/backward.hpp>

namespace dyn::detail {

inline bool is_set(const any_tensor& t) { return static_cast<bool>(access::handle(t)); }

/// Whether an op on these would be tracked.
inline bool any_tracked(std::span<const any_tensor> values) {
  return (this_thread.modes & mode::no_grad) == 0 &&
         std::any_of(values.begin(), values.end(),
                     [](const any_tensor& t) { return bool(access::whole(t).past); });
}

struct gradient_ops {
  const op_info *add, *sum, *zeros, *ones;
};

template <class... Floating>
inline constexpr gradient_ops gradient_ops_of[] = {
    {&pointwise_info<op::add, tensor<Floating>, tensor<Floating>>, &reduction_info<op::sum, Floating>,
     &constant_info<op::zeros, Floating>, &constant_info<op::ones, Floating>}...};

template <class Later = void>
const gradient_ops& ops_for(dtype type) {
  const std::size_t row = static_cast<std::size_t>(type) - static_cast<std::size_t>(dtype::half);
  return gradient_ops_of<later<half, Later>, bfloat16, float, double>[row];
}

inline operand expiring_operand(any_tensor& t) {
  return {&access::data(t), {}, true, access::whole(t).past.get()};
}

[[gnu::noinline]] inline any_tensor apply_to(const op_info& op, any_tensor t,
                                             attribute_values attributes = {}) {
  const operand in = expiring_operand(t);
  return access::wrap<any_tensor>(dispatch(op, {&in, 1}, attributes, {}));
}

/// What a factory gives in the shape of `like`, and on its device.
[[gnu::noinline]] inline any_tensor filled(const op_info& op, const tensor_data& like) {
  const making_on there(like.device);
  const extents sizes = like.view.sizes;
  return access::wrap<any_tensor>(dispatch(op, {}, {sizes.begin(), sizes.size()}, {}));
}

template <class Later = void>
any_tensor zero_gradient(const any_tensor& t) {
  return filled(*ops_for<Later>(t.dtype()).zeros, access::data(t));
}

/// Moves a gradient to a device, unless it is there.
template <class Later = void>
[[gnu::noinline]] any_tensor gradient_on(any_tensor gradient, device_id device) {
  if (access::data(gradient).device == device) return gradient;
  const moving_to there(device);
  const extents sizes = sizes_of(gradient);
  const op_info& same_again = overload_for<later<op::expand, Later>>(gradient.dtype());
  return apply_to(same_again, std::move(gradient), as_attributes(sizes));
}

/// Broadcasts or sums a gradient to `sizes`, which are those of its operand.
template <class Later = void>
[[gnu::noinline]] any_tensor fit_gradient(any_tensor gradient, const extents& sizes) {
  const extents given = access::data(gradient).view.sizes;
  if (same(given, sizes)) return gradient;
  const dtype type = gradient.dtype();
  extents full = sizes;
  if (!broadcast_with(full, given))
    fail<shape_error>(
        {"backward: a gradient of the shape ", given, " does not fit an operand of the shape ", sizes});
  if (!same(full, given))
    gradient = apply_to(overload_for<later<op::expand, Later>>(type), std::move(gradient),
                        {full.begin(), full.size()});
  const std::size_t extra = full.size() - sizes.size();
  dim_set repeated = 0;
  for (std::size_t d = 0; d < sizes.size(); ++d)
    repeated |= same(sizes[d], full[extra + d]) ? 0 : dim_bit(extra + d);
  const sym_int reduction[] = {repeated | first_dims(extra), repeated != 0};
  const sym_int leading[] = {first_dims(extra)};
  if (repeated != 0 || extra != 0)
    gradient = apply_to(*ops_for<Later>(type).sum, std::move(gradient), reduction);
  return repeated != 0 && extra != 0
             ? apply_to(overload_for<later<op::squeeze, Later>>(type), std::move(gradient), leading)
             : std::move(gradient);
}

}  // namespace dyn::detail
