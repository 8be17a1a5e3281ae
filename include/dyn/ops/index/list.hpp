// The ops that take positions from a tensor, or find them.
#pragma once

#include <dyn/ops/index/find.hpp>
#include <dyn/ops/index/gather.hpp>
#include <dyn/ops/index/scatter.hpp>
#include <dyn/ops/index/sort.hpp>

namespace dyn::detail {

inline constexpr auto index_ops =
    type_list<op::gather, op::index_select, op::embedding, op::scatter, op::scatter_add, op::index_add,
              op::sort, op::argsort, op::topk, op::nonzero, op::masked_select, op::unique>;

}  // namespace dyn::detail
