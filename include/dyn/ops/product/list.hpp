// Matrix products.
#pragma once

#include <dyn/ops/product/einsum.hpp>
#include <dyn/ops/product/matmul.hpp>

namespace dyn::detail {

inline constexpr auto product_ops = type_list<op::matmul, op::einsum, op::outer>;

}  // namespace dyn::detail
