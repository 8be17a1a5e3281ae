// The entry points of the backward pass.
#pragma once

#include <dyn/transforms/reverse/node.hpp>

namespace dyn::detail {

/// Adds the gradient of `root` to the leaves behind it. `seed` is its own gradient; null means 1.
DYN_LAZY void accumulate_gradients(const tensor_handle& root, const any_tensor* seed, bool retain_graph);

/// Replaces each of `targets`, which `start_history` made, with the gradient of the scalar `root` by it.
/// Returns whether they are tracked, as they are if gradients are on and `root` has other leaves too.
DYN_LAZY bool differentiate(const any_tensor& root, std::span<any_tensor> targets);

/// Replaces each of `targets` with its gradient, given `seeds`, the gradient of each of `results`. Unless it
/// is empty, `reached` is told for each target whether any gradient came to it.
DYN_LAZY void pull_back(std::span<const any_tensor> results, std::span<const any_tensor> seeds,
                        std::span<any_tensor> targets, std::span<bool> reached = {},
                        bool retain_graph = false);

/// Gives `result` a node whose derivative is the user's. `saved` are the tensors that it asked to keep.
DYN_LAZY void track_custom(any_tensor& result, std::span<const any_tensor> inputs,
                           std::span<const any_tensor> saved, owned<custom_backward> code);

}  // namespace dyn::detail
