// Multi-head attention, with PyTorch's arguments and keys.
#pragma once

#include <dyn/core/floats.hpp>
#include <dyn/nn/layers.hpp>

namespace dyn {

namespace detail {

/// A mask as the scores take it: a `true` becomes minus infinity, and a floating mask is added as it is.
template <class T>
struct additive_mask : optional_tensor<T> {
  using optional_tensor<T>::optional_tensor;
  template <tensor_of<bool> X>
  additive_mask(X&& hidden)  // NOLINT(google-explicit-constructor)
      : optional_tensor<T>(
            dyn::masked_fill(dyn::zeros_like<T>(hidden), hidden, detail::bottom_value<double>())) {}
};

}  // namespace detail

namespace nn {

/// The keywords of PyTorch's MultiheadAttention.
struct multihead_attention_options {
  double dropout = 0;
  bool bias = true;
  bool add_bias_kv = false;
  bool add_zero_attn = false;
  std::optional<std::int64_t> kdim = std::nullopt, vdim = std::nullopt;
  /// Inputs are [batch, length, features], not [length, batch, features].
  bool batch_first = false;
};

/// What a `multihead_attention` returns.
template <class T>
struct attention_result {
  tensor<T> output;
  tensor<T> weights;  // empty unless they were asked for
};

/// Projects queries, keys and values, attends with each head on its share of the features, and projects
/// again.
template <class T>
struct basic_multihead_attention {
  parameter<T> in_proj_weight;
  parameter<T> q_proj_weight, k_proj_weight, v_proj_weight;  // used instead if kdim or vdim is not embed_dim
  parameter<T> in_proj_bias, bias_k, bias_v;
  basic_linear<T> out_proj;
  training_flag training;
  DYN_MODULE(basic_multihead_attention, in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight,
             in_proj_bias, bias_k, bias_v, out_proj, training);

  basic_multihead_attention(sym_int embed_dim, sym_int num_heads, const multihead_attention_options& settings)
      : in_proj_bias(detail::constant_parameter<T>({3 * embed_dim}, 0, settings.bias)),
        out_proj(embed_dim, embed_dim, settings.bias),
        features_(embed_dim.value()),
        heads_(num_heads.value()),
        settings_(settings) {
    if (embed_dim < 1 || num_heads < 1 || embed_dim % num_heads != 0)
      detail::fail<shape_error>({"multihead_attention: ", num_heads, " heads do not divide ", embed_dim,
                                 " features; choose a number of heads that does"});
    detail::check_probability("multihead_attention: dropout", settings.dropout);
    const auto xavier = [](sym_int rows, sym_int columns) {
      return uniform_parameter<T>({rows, columns}, std::sqrt(6 / static_cast<double>(rows + columns)));
    };
    const sym_int kdim = settings.kdim.value_or(embed_dim.value());
    const sym_int vdim = settings.vdim.value_or(embed_dim.value());
    if (kdim == embed_dim && vdim == embed_dim) {
      in_proj_weight = xavier(3 * embed_dim, embed_dim);
    } else {
      q_proj_weight = xavier(embed_dim, embed_dim);
      k_proj_weight = xavier(embed_dim, kdim);
      v_proj_weight = xavier(embed_dim, vdim);
    }
    out_proj.bias = detail::constant_parameter<T>({embed_dim}, 0, settings.bias);
    for (parameter<T>* extra : {&bias_k, &bias_v}) {
      if (settings.add_bias_kv)
        *extra = normal_parameter<T>({1, 1, embed_dim}, 1 / std::sqrt(static_cast<double>(embed_dim)));
    }
  }
  basic_multihead_attention(sym_int embed_dim, sym_int num_heads, double dropout = 0, bool bias = true,
                            bool add_bias_kv = false, bool add_zero_attn = false,
                            std::optional<std::int64_t> kdim = std::nullopt,
                            std::optional<std::int64_t> vdim = std::nullopt, bool batch_first = false)
      : basic_multihead_attention(
            embed_dim, num_heads,
            multihead_attention_options{dropout, bias, add_bias_kv, add_zero_attn, kdim, vdim, batch_first}) {
  }

  /// A `true` in a mask hides that key. `is_causal` needs no mask. Without `need_weights` the scores are
  /// never all in memory, which is faster.
  attention_result<T> operator()(const tensor<T>& query, const tensor<T>& key, const tensor<T>& value,
                                 const detail::additive_mask<T>& key_padding_mask = {},
                                 bool need_weights = true, const detail::additive_mask<T>& attn_mask = {},
                                 bool average_attn_weights = true, bool is_causal = false) const {
    const bool batched = query.rank() == 3;
    if ((!batched && query.rank() != 2) || key.rank() != query.rank() || value.rank() != query.rank()) {
      detail::fail<shape_error>({"multihead_attention: the shapes ", detail::sizes_of(query), ", ",
                                 detail::sizes_of(key), " and ", detail::sizes_of(value),
                                 " must all have rank 3, or all rank 2"});
    }
    const detail::making_on beside_them(id_of(query.device()));
    std::array<tensor<T>, 3> qkv = project(query, key, value);
    for (tensor<T>& part : qkv) {
      if (!batched) part = dyn::unsqueeze(part, 0);
      if (batched && !settings_.batch_first) part = dyn::transpose(part, 0, 1);
    }
    auto& [q, k, v] = qkv;
    const sym_int batch = size_of(q, 0), length = size_of(q, 1), keys = size_of(k, 1);
    if (size_of(k, 0) != batch || size_of(v, 0) != batch || size_of(v, 1) != keys) {
      detail::fail<shape_error>({"multihead_attention: the shapes ", detail::sizes_of(query), ", ",
                                 detail::sizes_of(key), " and ", detail::sizes_of(value),
                                 " need one batch size, and a value for each key"});
    }
    const bool has_extra_keys = settings_.add_bias_kv || settings_.add_zero_attn;
    const bool causal_kernel =
        is_causal && !need_weights && !has_extra_keys && !key_padding_mask.value && !attn_mask.value;
    std::optional<tensor<T>> mask =
        merged(key_padding_mask.value, attn_mask.value, is_causal && !causal_kernel, batched,
               {batch, heads_, length, keys});
    const auto add_key = [&](const tensor<T>& extra_key, const tensor<T>& extra_value) {
      k = dyn::cat<T>({k, dyn::expand(extra_key, {batch, 1, features_})}, 1);
      v = dyn::cat<T>({v, dyn::expand(extra_value, {batch, 1, features_})}, 1);
      if (mask)
        mask = dyn::cat<T>(
            {*mask, dyn::zeros<T>({size_of(*mask, 0), size_of(*mask, 1), size_of(*mask, 2), 1})}, 3);
    };
    if (settings_.add_bias_kv) add_key(bias_k, bias_v);
    if (settings_.add_zero_attn) add_key(dyn::zeros<T>({}), dyn::zeros<T>({}));
    for (tensor<T>& part : qkv)
      part = dyn::transpose(dyn::reshape(part, {batch, size_of(part, 1), heads_, features_ / heads_}), 1, 2);

    attention_result<T> result;
    const double dropout = training ? settings_.dropout : 0;
    if (need_weights) {
      result = attend_with_weights(q, k, v, mask, dropout, average_attn_weights);
      if (!batched) result.weights = result.weights[0];
    } else if (mask) {
      result.output = dyn::scaled_dot_product_attention(q, k, v, *mask, dropout);
    } else {
      result.output = dyn::scaled_dot_product_attention(q, k, v, std::nullopt, dropout, causal_kernel);
    }
    result.output = out_proj(dyn::reshape(dyn::transpose(result.output, 1, 2), {batch, length, features_}));
    if (!batched) result.output = result.output[0];
    if (batched && !settings_.batch_first) result.output = dyn::transpose(result.output, 0, 1);
    return result;
  }

 private:
  /// Attention through the whole matrix of scores, which is never rounded to 16 bits. As in
  /// `scaled_dot_product_attention`, a query that sees no key gives zeros.
  attention_result<T> attend_with_weights(const tensor<T>& q, const tensor<T>& k, const tensor<T>& v,
                                          const std::optional<tensor<T>>& mask, double dropout,
                                          bool averages) const {
    using wide = tensor<detail::widened<T>>;
    const double scale = std::sqrt(static_cast<double>(heads_) / static_cast<double>(features_));
    wide scores = dyn::matmul(detail::widen<T>(q) * scale, dyn::transpose(detail::widen<T>(k), 2, 3));
    wide weights;
    if (mask) {
      const wide added = detail::widen<T>(*mask);
      const auto sees_any = dyn::any(added != detail::bottom_value<double>(), -1, true);
      const wide added_if_seeing = dyn::where(sees_any, added, 0);
      weights = dyn::where(sees_any, dyn::softmax(std::move(scores) + added_if_seeing, -1), 0);
    } else {
      weights = dyn::softmax(std::move(scores), -1);
    }
    weights = dyn::dropout(std::move(weights), dropout, dropout != 0);
    wide output = dyn::matmul(weights, detail::widen<T>(v));
    if (averages) weights = dyn::mean(weights, 1);
    return {detail::narrow<T>(std::move(output)).template as<T>(),
            detail::narrow<T>(std::move(weights)).template as<T>()};
  }

  /// Projects the query, the key and the value. Self-attention needs only one matrix product for all three.
  std::array<tensor<T>, 3> project(const tensor<T>& query, const tensor<T>& key,
                                   const tensor<T>& value) const {
    const auto is_query = [&](const tensor<T>& other) {
      return &detail::access::data(other) == &detail::access::data(query) &&
             detail::access::whole(other).past.get() == detail::access::whole(query).past.get();
    };
    const auto third = [&](const tensor<T>& whole, std::int64_t dim, int which) -> tensor<T> {
      return dyn::narrow(whole, dim, which * features_, features_);
    };
    if (in_proj_weight.defined() && is_query(key) && is_query(value)) {
      const tensor<T> all = dyn::linear(query, in_proj_weight, in_proj_bias);
      return {third(all, -1, 0), third(all, -1, 1), third(all, -1, 2)};
    }
    const auto one = [&](const tensor<T>& x, const parameter<T>& own_weight, int which) -> tensor<T> {
      return dyn::linear(
          x, in_proj_weight.defined() ? third(in_proj_weight, 0, which) : own_weight.value(),
          in_proj_bias.defined() ? optional_tensor<T>(third(in_proj_bias, 0, which)) : std::nullopt);
    };
    return {one(query, q_proj_weight, 0), one(key, k_proj_weight, 1), one(value, v_proj_weight, 2)};
  }

  /// The masks as one of rank 4, which broadcasts to `scores`: [batch, heads, length, keys].
  static std::optional<tensor<T>> merged(const std::optional<tensor<T>>& padding,
                                         const std::optional<tensor<T>>& pairs, bool is_causal, bool batched,
                                         const shape& scores) {
    const detail::extents sizes = extents_of(scores);
    std::optional<tensor<T>> mask;
    const auto add = [&](const tensor<T>& part, std::string_view name, const shape& wanted, const shape& as) {
      if (!detail::equal_sizes(detail::sizes_of(part), extents_of(wanted))) {
        detail::fail<shape_error>({"multihead_attention: ", name, " has the shape ", detail::sizes_of(part),
                                   ", but must have ", extents_of(wanted)});
      }
      mask = mask ? tensor<T>(*mask + dyn::reshape(part, as)) : tensor<T>(dyn::reshape(part, as));
    };
    const shape square{sizes[2], sizes[3]}, shared{1, 1, sizes[2], sizes[3]};
    if (padding)
      add(*padding, "key_padding_mask", batched ? shape{sizes[0], sizes[3]} : shape{sizes[3]},
          {sizes[0], 1, 1, sizes[3]});
    if (pairs && pairs->rank() == 3)
      add(*pairs, "attn_mask", {sizes[0] * sizes[1], sizes[2], sizes[3]}, scores);
    if (pairs && pairs->rank() != 3) add(*pairs, "attn_mask", square, shared);
    if (is_causal)
      add(dyn::triu(dyn::full<T>(square, detail::bottom_value<double>()), 1), "", square, shared);
    return mask;
  }

  std::int64_t features_, heads_;
  multihead_attention_options settings_;
};

/// The layer on `float`.
using multihead_attention = basic_multihead_attention<float>;

}  // namespace nn
}  // namespace dyn
