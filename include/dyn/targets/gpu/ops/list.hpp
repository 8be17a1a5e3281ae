// The whole-array ops that a device has. Gathers are not among them, since they become loops.
#pragma once

#include <dyn/targets/gpu/ops/attention.hpp>
#include <dyn/targets/gpu/ops/choices.hpp>
#include <dyn/targets/gpu/ops/convolution.hpp>
#include <dyn/targets/gpu/ops/pooling.hpp>
#include <dyn/targets/gpu/ops/product.hpp>
#include <dyn/targets/gpu/ops/scan.hpp>
#include <dyn/targets/gpu/ops/scatter.hpp>
#include <dyn/targets/gpu/ops/sort.hpp>

namespace dyn::detail::gpu {

/// Queues the kernels of an op whose result is not empty.
using op_launcher = void (*)(op_job&);

inline constexpr std::pair<std::string_view, op_launcher> device_ops[] = {
    {"matmul", &launch_product},
    {"matmul_like", &launch_product},
    {"linear", &launch_product},
    {"conv2d", &launch_convolution},
    {"conv_transpose2d", &launch_convolution},
    {"conv2d_weight_grad", &launch_convolution},
    {"scaled_dot_product_attention", &launch_attention},
    {"scaled_dot_product_attention_grad", &launch_attention_gradient},
    {"max_pool2d", &launch_max_pool<pool_result::value>},
    {"max_pool2d_with_indices", &launch_max_pool<pool_result::index>},
    {"max_pool2d_scatter", &launch_max_pool<pool_result::scatter>},
    {"max_pool2d_gather", &launch_max_pool<pool_result::pick>},
    {"resample_axis", &launch_resample},
    {"scatter", &launch_scatter},
    {"scatter_add", &launch_scatter},
    {"index_add", &launch_scatter},
    {"sort", &launch_sort},
    {"argsort", &launch_sort},
    {"topk", &launch_sort},
    {"cumsum", &launch_scan<op::cumsum>},
    {"cumprod", &launch_scan<op::cumprod>},
    {"linear_scan", &launch_scan<op::linear_scan>},
    {"exclusive_cumprod", &launch_scan<op::exclusive_cumprod>},
    {"positions", &launch_positions},
    {"randperm", &launch_randperm},
    {"multinomial", &launch_multinomial}};

/// Null for an op that must run on the CPU. A user's op may throw, so it is never taken for one of the same
/// name.
inline op_launcher find_launcher(const op_info& op) {
  for (const auto& [name, launcher] : device_ops) {
    if (name == op.name && !op.may_throw) return launcher;
  }
  return nullptr;
}

}  // namespace dyn::detail::gpu
