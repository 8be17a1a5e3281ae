// Matrix products.
#pragma once

#include <dyn/ops/product/dot.hpp>
#include <dyn/ops/product/einsum.hpp>
#include <dyn/ops/product/linear.hpp>
#include <dyn/ops/product/matmul.hpp>

namespace dyn::detail {

inline constexpr auto product_ops = type_list<op::matmul, op::matmul_like, op::linear, op::einsum, op::outer>;

}  // namespace dyn::detail
