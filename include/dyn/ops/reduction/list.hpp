// Reductions, scans and norms.
#pragma once

#include <dyn/ops/reduction/normalise.hpp>
#include <dyn/ops/reduction/reduce.hpp>

namespace dyn::detail {

inline constexpr auto reduction_ops =
    type_list<op::sum, op::mean, op::amax, op::amin, op::all, op::any, op::var, op::softmax, op::layer_norm>;

}  // namespace dyn::detail
