// Limits the size of the gradients before a step.
#pragma once

#include <dyn/nn/cell.hpp>
#include <dyn/ops/reduction/vector_norm.hpp>
#include <dyn/ops/shape/joins.hpp>
#include <vector>

namespace dyn {

/// Scales the gradients so that their norm, taken as one vector, is at most `max_norm`. Returns the norm that
/// they had. Only `error_if_nonfinite` breaks a graph.
template <class T>
tensor<detail::widened<T>> clip_grad_norm(const std::vector<parameter<T>>& parameters, double max_norm,
                                          double norm_type = 2, bool error_if_nonfinite = false) {
  using wide = detail::widened<T>;
  if (!(max_norm >= 0))
    detail::fail<error>({"clip_grad_norm: max_norm is ", max_norm, ", but must be at least 0"});
  const no_grad untracked;
  std::vector<tensor<wide>> norms;
  for (const parameter<T>& each : parameters) {
    if (each.has_grad() && each.numel() != 0)
      norms.emplace_back(dyn::norm(dyn::cast<wide>(each.grad()), norm_type));
  }
  if (norms.empty()) return dyn::zeros<wide>({});
  const tensor<wide> total = dyn::norm(dyn::stack(norms), norm_type);
  if (error_if_nonfinite && !detail::is_finite(total.item()))
    detail::fail<error>({"clip_grad_norm: the norm of the gradients is ", total.item(),
                         ", so they cannot be clipped; skip this step, or lower the learning rate"});
  const tensor<wide> factor = dyn::minimum(max_norm / (total + 1e-6), 1);
  for (const parameter<T>& each : parameters) {
    if (each.has_grad()) each.set_grad(dyn::cast<T>(each.grad() * factor));
  }
  return total;
}

// PyTorch's users look for it in these namespaces.
namespace nn {
using dyn::clip_grad_norm;
}
namespace optim {
using dyn::clip_grad_norm;
}

}  // namespace dyn
