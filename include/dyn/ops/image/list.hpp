// Convolution, pooling and resampling.
#pragma once

#include <dyn/ops/image/avg_pool.hpp>
#include <dyn/ops/image/conv.hpp>
#include <dyn/ops/image/conv1d.hpp>
#include <dyn/ops/image/interpolate.hpp>
#include <dyn/ops/image/max_pool.hpp>

namespace dyn::detail {

inline constexpr auto image_ops =
    type_list<op::conv1d, op::conv2d, op::conv_transpose2d, op::conv2d_weight_grad, op::max_pool2d,
              op::max_pool2d_with_indices, op::max_pool2d_scatter, op::max_pool2d_gather, op::avg_pool2d,
              op::adaptive_avg_pool2d, op::interpolate, op::resample_axis>;

}  // namespace dyn::detail
