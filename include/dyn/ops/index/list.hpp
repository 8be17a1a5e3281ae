// The ops that take positions from a tensor, or find them.
#pragma once

#include <dyn/ops/apply.hpp>

namespace dyn::detail {

inline constexpr auto index_ops = type_list<>;

}  // namespace dyn::detail
