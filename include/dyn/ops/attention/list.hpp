// Attention.
#pragma once

#include <dyn/ops/attention/attention.hpp>

namespace dyn::detail {

inline constexpr auto attention_ops =
    type_list<op::scaled_dot_product_attention, op::scaled_dot_product_attention_grad>;

}  // namespace dyn::detail
