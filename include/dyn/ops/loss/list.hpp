// Losses.
#pragma once

#include <dyn/ops/loss/classes.hpp>
#include <dyn/ops/loss/pairwise.hpp>

namespace dyn::detail {

inline constexpr auto loss_ops =
    type_list<op::mse_loss, op::l1_loss, op::huber_loss, op::binary_cross_entropy_with_logits, op::nll_loss,
              op::cross_entropy>;

}  // namespace dyn::detail
