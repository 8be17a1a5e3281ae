// Matrix products.
#pragma once

#include <dyn/ops/product/matmul.hpp>

namespace dyn::detail {

inline constexpr auto product_ops = type_list<op::matmul>;

}  // namespace dyn::detail
