// The ops that make, rearrange, cut and join tensors.
#pragma once

#include <dyn/ops/shape/factories.hpp>
#include <dyn/ops/shape/parts.hpp>
#include <dyn/ops/shape/views.hpp>

namespace dyn::detail {

inline constexpr auto shape_ops =
    type_list<op::reshape, op::transpose, op::permute, op::flip, op::expand, op::squeeze, op::unsqueeze,
              op::index, op::set, op::cat, op::zeros, op::ones, op::full, op::arange>;

}  // namespace dyn::detail
