// Convolution, pooling and resampling.
#pragma once

#include <dyn/ops/apply.hpp>

namespace dyn::detail {

inline constexpr auto image_ops = type_list<>;

}  // namespace dyn::detail
