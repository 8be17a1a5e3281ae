// ONNX's Attention and RotaryEmbedding, and what ONNX Runtime's operators share with them.
#pragma once

#include <dyn/io/onnx/operator.hpp>
#include <dyn/targets/cpu/attention/scores.hpp>

namespace dyn::detail::onnx::attention {

using detail::attention::nan_weights;

/// [batch, length, heads * features] as [batch, heads, length, features].
inline value split_heads(const value& x, sym_int heads) {
  if (x.rank() != 3 || heads < 1 || x.size(2) % heads != 0)
    fail<shape_error>({"an input of the shape ", x.shape(), " cannot be split into ", heads, " heads"});
  return transpose(reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), 1, 2);
}
/// The reverse.
inline value join_heads(const value& x) {
  return reshape(transpose(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

/// dyn's op. `mask` is absent, a mask of bool or a bias.
inline value fused(const value& query, const value& key, const value& values, const value& mask, double scale,
                   bool is_causal, bool groups_heads, nan_weights nans = nan_weights::zeroed_if_unseen) {
  require_one_type(query, key);
  require_one_type(query, values);
  const term terms[] = {query, key, values,
                        query.type() == dtype::float64 ? term(scale) : term(static_cast<float>(scale)), mask};
  return call("scaled_dot_product_attention", std::span(terms).first(mask ? 5 : 4),
              {is_causal, groups_heads, /*has a scale=*/1, static_cast<bool>(mask), static_cast<int>(nans)});
}

/// One attention. Its tensors are [batch, heads, length, features], and the key may have fewer heads.
struct problem {
  value query, key, values;
  double scale = 0;  // 0 for the usual one
  double cap = 0;    // if not 0, the scores are squashed to this size
  bool is_causal = false;
  value allowed = {}, bias = {};  // each is absent, or broadcasts to the scores

  /// The positions of the queries among the keys, when `first` of those come before them.
  value query_positions(term first) const { return binary("add", along(arange(query.size(2)), 2, 4), first); }
  value key_positions() const { return along(arange(key.size(2)), 3, 4); }
  void allow_only(const value& condition) { allowed = both(allowed, condition); }
  /// Lets no query see a later key. `earlier` keys come before the first query.
  void hide_future(sym_int earlier) {
    if (same(earlier, 0))
      is_causal = true;
    else if (!same(query.size(2), 1) || !same(earlier + 1, key.size(2)))
      allow_only(key_positions() <= query_positions(earlier));
  }

  double real_scale() const { return scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(query.size(3))); }

  value result() const {
    if (cap != 0) return weighted(stages()[-1]);
    const value mask = allowed && bias ? where(allowed, bias, -infinity) : allowed ? allowed : bias;
    return fused(query, key, values, mask, real_scale(), is_causal, true);
  }

  /// The scores, then capped, then masked, and then their softmax, which is 0 for a query that sees no key.
  onnx::values stages() const {
    const value scores = matmul(as_real(query), transpose(as_real(for_each_head(key)), 2, 3)) * real_scale();
    const value capped = cap != 0 ? unary("tanh", scores / cap) * cap : scores;
    const value seen = both(allowed, is_causal ? key_positions() <= query_positions(0) : value());
    value masked = bias ? capped + as_real(bias) : capped;
    if (seen) masked = where(seen, masked, -infinity);
    const value sees_any = reduce("amax", masked, dim_bit(3)) > -infinity;
    return {scores, capped, masked, where(sees_any, softmax(where(sees_any, masked, 0), 3), 0)};
  }
  value weighted(const value& weights) const {
    return cast(matmul(weights, as_real(for_each_head(values))), query.type());
  }

 private:
  value for_each_head(const value& x) const { return repeat_each(x, 1, query.size(1) / x.size(1)); }
};

inline node_body standard(node_settings& node) {
  if (node.has("softmax_precision") && !is_floating(node.type("softmax_precision")))
    node_settings::refuse(
        {"with a softmax_precision that is not floating"});  // it is computed in `float` or better
  return [heads = node.integer("q_num_heads", 0), key_heads = node.integer("kv_num_heads", 0),
          scale = node.real("scale", 0), cap = node.real("softcap", 0), is_causal = node.flag("is_causal"),
          left = node.integer("left_window_size", -1), right = node.integer("right_window_size", -1),
          stage = node.integer("qk_matmul_output_mode", 0), is_old = node.opset() < 24](const arguments& in) {
    const bool is_joined = in[0].rank() == 3;
    const auto with_past = [&](const value& past, const value& now) {
      const value fresh = is_joined ? split_heads(now, key_heads) : now;
      return past ? concat({past, fresh}, 2) : fresh;
    };
    problem job{is_joined ? split_heads(in[0], heads) : in[0], with_past(in[4], in[1]),
                with_past(in[5], in[2]), scale, cap};
    if (in[3]) {
      const bool is_bool = in[3].type() == dtype::boolean;
      // Since opset 24 a short mask hides the keys past its end, even if it could be broadcast.
      const sym_int hidden = is_old && same(in[3].size(-1), 1) ? 0 : job.key.size(2) - in[3].size(-1);
      (is_bool ? job.allowed : job.bias) =
          pad_axis(is_bool ? in[3] : cast(in[3], in[0].type()), -1, 0, hidden, is_bool ? 0 : -infinity);
    }
    const sym_int past = in[4] ? in[4].size(2) : 0;
    const value lengths = in[6] ? along(in[6], 0, 4) : value(),
                first = in[6] ? lengths - job.query.size(2) : value();
    const auto distances = [&] {
      return job.query_positions(first ? term(first) : term(past)) - job.key_positions();
    };
    if (lengths) job.allow_only(job.key_positions() < lengths);
    if (is_causal && lengths) job.allow_only(distances() >= 0);
    if (is_causal && !lengths) job.hide_future(past);
    if (left >= 0) job.allow_only(distances() <= left);
    if (right >= 0) job.allow_only(distances() >= -right);
    const value y = job.result();
    return results{is_joined ? join_heads(y) : y, job.key, job.values,
                   in.wants(3) ? cast(job.stages()[stage], y.type()) : value()};
  };
}

/// Turns pairs of the first features of `x` by angles, whose cosines and sines are [batch, length, pairs]. A
/// pair is two neighbours if `is_interleaved`, and otherwise has one from each half.
inline value rotated(const value& x, const value& cosines, const value& sines, bool is_interleaved) {
  const sym_int pairs = cosines.size(-1);
  const value c = unsqueeze(cosines, -3), s = unsqueeze(sines, -3);
  const value a = pick(x, 3, is_interleaved ? slice(0, 2 * pairs, 2) : slice(0, pairs));
  const value b = pick(x, 3, is_interleaved ? slice(1, 2 * pairs, 2) : slice(pairs, 2 * pairs));
  const values halves{a * c - b * s, a * s + b * c};
  const value turned =
      reshape(stack(halves, is_interleaved ? -1 : -2), x.sizes().part(0, 3) + integers{2 * pairs});
  return same(2 * pairs, x.size(3)) ? turned
                                    : concat({turned, narrow(x, 3, 2 * pairs, x.size(3) - 2 * pairs)}, 3);
}

/// ONNX Runtime's takes the positions second, and reads a single one as the first of a run.
template <bool PositionsFirst>
node_body rotary_embedding(node_settings& node) {
  if (PositionsFirst) {
    node.require("is_packed_batching", 0);
    if (node.real("scale", 1) != 1) node_settings::refuse({"with a scale"});
  }
  return [is_interleaved = node.flag("interleaved"), given_heads = node.integer("num_heads", 0),
          turned = node.integer("rotary_embedding_dim", 0)](const arguments& in) {
    const value &cosines = in[PositionsFirst ? 2 : 1], &sines = in[PositionsFirst ? 3 : 2];
    const bool is_joined = in[0].rank() == 3;
    const value x = is_joined ? split_heads(in[0], given_heads != 0 ? given_heads
                                                                    : in[0].size(2) / (2 * cosines.size(-1)))
                              : in[0];
    value positions = in[PositionsFirst ? 1 : 3];
    if (PositionsFirst && positions.rank() < 2) positions = reshape(positions, {1, 1}) + arange(x.size(2));
    const auto angles = [&](const value& table) {
      const value used = turned != 0 ? narrow(table, -1, 0, turned / 2) : table;
      return positions ? take(used, 0, positions) : used;
    };
    const value y = rotated(x, angles(cosines), angles(sines), is_interleaved);
    return is_joined ? join_heads(y) : y;
  };
}

inline constexpr operator_row rows[] = {
    {"Attention", "TTTtttt", 4, standard},
    {"RotaryEmbedding", "TFFt", 1, rotary_embedding<false>},
    {"com.microsoft.RotaryEmbedding", "TTFF", 1, rotary_embedding<true>},
};

}  // namespace dyn::detail::onnx::attention
