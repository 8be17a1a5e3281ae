// Decompositions and solvers.
#pragma once

#include <dyn/ops/apply.hpp>

namespace dyn::detail {

inline constexpr auto linalg_ops = type_list<>;

}  // namespace dyn::detail
