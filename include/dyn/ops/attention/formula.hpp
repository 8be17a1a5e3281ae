// Attention and its gradients in simpler ops, with the whole matrix of scores. This serves what the tiled
// kernels do not: dropout, the gradient of a mask, and derivatives of a higher order.
#pragma once

#include <dyn/ops/attention/shapes.hpp>
#include <dyn/ops/pointwise/compare.hpp>
#include <dyn/ops/product/matmul.hpp>
#include <dyn/ops/reduction/list.hpp>
#include <dyn/ops/shape/diagonals.hpp>
#include <dyn/ops/shape/repeats.hpp>

namespace dyn::detail::attention {

/// Gives a key or a value a head for each of the query's.
template <class T>
tensor<T> ungrouped(const tensor<T>& x, const tensor<T>& queries, attributes given) {
  if (!given.enable_gqa() || size_of(x, -3) == size_of(queries, -3)) return x;
  return dyn::repeat_interleave(x, size_of(queries, -3) / size_of(x, -3), -3);
}

/// The gradient of `ungrouped`, for an operand of these sizes.
template <class T>
tensor<T> regrouped(const tensor<T>& gradient, const extents& sizes, attributes given) {
  if (!given.enable_gqa() || size_of(gradient, -3) == from_end(sizes, 3)) return gradient;
  const extents& all = sizes_of(gradient);
  const sym_int heads = from_end(sizes, 3);
  const extents split =
      with_last(all, 3, {heads, from_end(all, 3) / heads, from_end(all, 2) * from_end(all, 1)});
  const tensor<T> added = dyn::sum(dyn::reshape(gradient, split), -2);
  return dyn::reshape(added, with_last(all, 3, {heads, from_end(all, 2), from_end(all, 1)}));
}

template <class T>
class formula {
 public:
  /// `mask` holds bool or `T`. Like `given_scale`, it counts only if the attributes say so.
  formula(const tensor<T>& q, const tensor<T>& k, const tensor<T>& v, const tensor<T>& given_scale,
          const any_tensor& mask, attributes given)
      : factor_(given_scale), keys_(ungrouped(k, q, given)), values_(ungrouped(v, q, given)) {
    constexpr T masked = minus_infinity<T>;
    if (!given.scale()) factor_ = dyn::rsqrt(dyn::cast<T>(size_tensor(size_of(q, -1))));
    queries_ = q * factor_;
    tensor<T> scores = dyn::matmul(queries_, dyn::transpose(keys_, -1, -2));
    const auto allow = [&](const tensor<bool>& allowed) { scores = dyn::where(allowed, scores, masked); };
    if (given.attn_mask() && mask.dtype() == dtype::boolean)
      allow(mask.as<bool>());
    else if (given.attn_mask())
      scores = scores + mask.as<T>();
    if (given.is_causal()) allow(dyn::tril(dyn::ones<bool>({size_of(q, -2), size_of(k, -2)})));
    if (given.nans() == nan_weights::kept) {
      weights_ = dyn::softmax(scores, -1);
      return;
    }
    tensor<bool> has_weights = dyn::any(scores != masked, -1, true);
    if (given.nans() == nan_weights::zeroed) {
      has_weights = has_weights & dyn::all(scores < -masked, -1, true);
      is_defined_ = has_weights;
    }
    scores = dyn::where(has_weights, scores, T{0});
    const tensor<T> shares = dyn::softmax(scores, -1);
    weights_ = dyn::where(has_weights, shares, T{0});
  }

  /// `kept` multiplies the weights.
  tensor<T> result(const tensor<T>& kept) const { return dyn::matmul(tensor<T>(weights_ * kept), values_); }

  /// The gradients of the query, the ungrouped key and value, and the scores.
  std::array<tensor<T>, 4> gradients(const tensor<T>& g) const {
    const tensor<T> of_weights = dyn::matmul(g, dyn::transpose(values_, -1, -2));
    const tensor<T> mean = dyn::sum(of_weights * weights_, -1, true);
    const tensor<T> of_scores = (of_weights - mean) * weights_;
    const tensor<T> of_scaled = dyn::matmul(of_scores, keys_);
    return {of_scaled * factor_, dyn::matmul(dyn::transpose(of_scores, -1, -2), queries_),
            dyn::matmul(dyn::transpose(weights_, -1, -2), g), of_scores};
  }

  /// The tangent of the result, from those of the query, the ungrouped key and value, and the mask if it has
  /// one.
  tensor<T> tangent(const tensor<T>& of_q, const tensor<T>& of_k, const tensor<T>& of_v,
                    const std::optional<tensor<T>>& of_mask) const {
    const tensor<T> by_q = dyn::matmul(tensor<T>(of_q * factor_), dyn::transpose(keys_, -1, -2));
    tensor<T> of_scores = by_q + tensor<T>(dyn::matmul(queries_, dyn::transpose(of_k, -1, -2)));
    if (of_mask) of_scores = of_scores + *of_mask;
    if (is_defined_) of_scores = dyn::where(*is_defined_, of_scores, T{0});
    const tensor<T> mean = dyn::sum(of_scores * weights_, -1, true);
    const tensor<T> of_weights = (of_scores - mean) * weights_;
    return tensor<T>(dyn::matmul(of_weights, values_)) + tensor<T>(dyn::matmul(weights_, of_v));
  }

 private:
  tensor<T> factor_, keys_, values_, queries_, weights_;
  std::optional<tensor<bool>> is_defined_;  // for each query, if weights that are NaN become 0
};

}  // namespace dyn::detail::attention
