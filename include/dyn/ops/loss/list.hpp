// The losses.
#pragma once

#include <dyn/ops/apply.hpp>

namespace dyn::detail {

inline constexpr auto loss_ops = type_list<>;

}  // namespace dyn::detail
