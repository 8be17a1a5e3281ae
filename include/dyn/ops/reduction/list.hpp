// Reductions, scans and norms.
#pragma once

#include <dyn/ops/reduction/batch_norm.hpp>
#include <dyn/ops/reduction/extrema.hpp>
#include <dyn/ops/reduction/normalise.hpp>
#include <dyn/ops/reduction/reduce.hpp>
#include <dyn/ops/reduction/scan.hpp>
#include <dyn/ops/reduction/softmax.hpp>
#include <dyn/ops/reduction/statistics.hpp>
#include <dyn/ops/reduction/vector_norm.hpp>

namespace dyn::detail {

inline constexpr auto reduction_ops =
    type_list<op::sum, op::mean, op::prod, op::amax, op::amin, op::all, op::any, op::argmax, op::argmin,
              op::positions, op::max, op::min, op::var, op::std_dev, op::norm, op::normalize, op::cumsum,
              op::cumprod, op::exclusive_cumprod, op::linear_scan, op::softmax, op::log_softmax,
              op::logsumexp, op::layer_norm, op::rms_norm, op::group_norm, op::batch_norm>;

}  // namespace dyn::detail
