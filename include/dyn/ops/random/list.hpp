// The random ops.
#pragma once

#include <dyn/ops/random/choices.hpp>
#include <dyn/ops/random/draw.hpp>
#include <dyn/ops/random/masks.hpp>

namespace dyn::detail {

inline constexpr auto random_ops =
    type_list<op::rand, op::randn, op::randint, op::bernoulli, op::dropout, op::randperm, op::multinomial>;

}  // namespace dyn::detail
