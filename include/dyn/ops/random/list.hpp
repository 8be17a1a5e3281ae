// The random ops.
#pragma once

#include <dyn/ops/random/draw.hpp>

namespace dyn::detail {

inline constexpr auto random_ops = type_list<op::rand, op::randn>;

}  // namespace dyn::detail
