// Attention.
#pragma once

#include <dyn/ops/apply.hpp>

namespace dyn::detail {

inline constexpr auto attention_ops = type_list<>;

}  // namespace dyn::detail
