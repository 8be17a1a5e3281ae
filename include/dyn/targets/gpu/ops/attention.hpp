// Attention and its gradients, in tiles. No more than one tile of the scores exists at a time.
//
// A group takes 16 queries and goes over the keys, or for the gradients of the keys and the values, the other
// way round. So each element of a result has one thread, and nothing is added atomically.
#pragma once

#include <dyn/targets/cpu/attention/scores.hpp>
#include <dyn/targets/gpu/op_job.hpp>

namespace dyn::detail::gpu {

inline constexpr std::string_view attention_macros = R"(
#define IS_FORWARD (PASS == 0)
#define FINDS_TOTALS (PASS <= 1)
#define BY_KEYS (PASS >= 3)
#define NEEDS_SLOPES (PASS >= 1 && PASS <= 3)
#define QUERY(i, d) (query_get(query_base + (i) * query_row + (d) * query_column) * factor)
#define KEY(i, d) key_get(key_base + (i) * key_row + (d) * key_column)
#define VALUE(i, d) value_get(value_base + (i) * value_row + (d) * value_column)
#define GRADIENT(i, d) gradient_get(gradient_base + (i) * gradient_row + (d) * gradient_column)
#define IS_HIDDEN(other) (is_causal && (BY_KEYS ? own > (other) : (other) > own))
// The products of the group's 16 rows with 64 others, of which each thread gets four.
#define PRODUCTS(totals, length, OWN, OTHER) \
  UNROLL for (i32 j = 0; j < 4; ++j) totals[j] = 0; \
  for (ix from = 0; from < length; from += 16) { \
    const ix d = from + across; \
    own_tile[down][across] = is_live && d < length ? OWN(own, d) : 0; \
    UNROLL for (i32 j = down; j < 64; j += 16) other_tile[j][across] = start + j < end && d < length ? OTHER(start + j, d) : 0; \
    BARRIER(); \
    UNROLL for (i32 k = 0; k < 16; ++k) UNROLL for (i32 j = 0; j < 4; ++j) \
      totals[j] = fma(own_tile[down][k], other_tile[across + 16 * j][k], totals[j]); \
    BARRIER(); \
  }
)";

/// Pass 0 is attention itself. Pass 1 finds three numbers for each query, from which passes 2, 3 and 4 give
/// the gradients of the queries, the keys and the values.
inline constexpr const char* attention_body = R"(
SHARED out_t own_tile[16][17], other_tile[64][17], weights[16][65], tile_slopes[16][65];
const i32 down = THREAD / 16, across = THREAD % 16;
const ix owners = BY_KEYS ? keys : queries, tiles = (owners + 15) / 16;
const ix slice = GROUP % slices, first = GROUP / slices % tiles * 16, head = GROUP / slices / tiles, own = first + down;
const bool is_live = own < owners;
const ix query_base = query_head(head), key_base = key_head(head), value_base = value_head(head);
#if !IS_FORWARD
const ix gradient_base = gradient_head(head);
#endif
const out_t factor = (out_t)scale_get(0);
// A power of two that cancels later. The weights then add up to less than 1, so no sum of values overflows.
const out_t share = IS_FORWARD ? 1 / (out_t)((i64)1 << headroom) : 1;
const ix begin = BY_KEYS && is_causal ? first : 0;
const ix end = BY_KEYS ? queries : is_causal ? LESSER(keys, first + 16) : keys;
out_t sums[SPAN], largest = -INFINITE, total = 0, slope_total = 0;
UNROLL for (i32 j = 0; j < SPAN; ++j) sums[j] = 0;

for (ix start = begin; start < end; start += 64) {
  out_t scores[4], slopes[4] = {0, 0, 0, 0};
#if BY_KEYS
  PRODUCTS(scores, features, KEY, QUERY)
#else
  PRODUCTS(scores, features, QUERY, KEY)
#endif
#if NEEDS_SLOPES && BY_KEYS
  PRODUCTS(slopes, values, VALUE, GRADIENT)
#elif NEEDS_SLOPES
  PRODUCTS(slopes, values, GRADIENT, VALUE)
#endif
  UNROLL for (i32 j = 0; j < 4; ++j) {
    const ix other = start + across + 16 * j, q = BY_KEYS ? other : own, k = BY_KEYS ? own : other;
    const bool is_seen = is_live && other < end && !IS_HIDDEN(other);
    if (!is_seen) scores[j] = -INFINITE;
#if MASK == 1
    else if (mask_get(mask_head(head) + q * mask_row + k * mask_column) == 0) scores[j] = -INFINITE;
#elif MASK == 2
    else scores[j] += mask_get(mask_head(head) + q * mask_row + k * mask_column);
#endif
    out_t weight = scores[j];
#if !FINDS_TOTALS
    const ix at = 3 * (head * queries + q);
    weight = is_seen && totals_get(at + 1) != 0 ? exp(weight - totals_get(at)) * totals_get(at + 1) : 0;
    if (NEEDS_SLOPES && is_seen) weight *= slopes[j] - totals_get(at + 2);
#endif
    weights[down][across + 16 * j] = weight;
    tile_slopes[down][across + 16 * j] = slopes[j];
  }
  BARRIER();
#if FINDS_TOTALS
  // The weights are relative to the largest score so far. A NaN is passed over here, and arrives through its weight.
  const out_t before = largest;
  for (i32 k = 0; k < 64; ++k) largest = weights[down][k] > largest ? weights[down][k] : largest;
  const out_t shift = largest == -INFINITE ? 0 : largest, decay = exp(before - shift);
  BARRIER();
  UNROLL for (i32 j = 0; j < 4; ++j) weights[down][across + 16 * j] = exp(scores[j] - shift) * share;
  BARRIER();
  total *= decay;
  slope_total *= decay;
  UNROLL for (i32 j = 0; j < SPAN; ++j) sums[j] *= decay;
#endif
  for (i32 k = 0; is_live && k < 64 && start + k < end; ++k) {
    if (IS_HIDDEN(start + k)) continue;
    const out_t weight = weights[down][k];
    total += weight;
    slope_total = fma(weight, tile_slopes[down][k], slope_total);
#if PASS != 1
    UNROLL for (i32 j = 0; j < SPAN; ++j) {
      const ix d = (slice * SPAN + j) * 16 + across;
      if (d < width) sums[j] = fma(weight, (out_t)SUMMED(start + k, d), sums[j]);
    }
#endif
  }
  BARRIER();
}

// Where no key is seen the sums are 0, and an infinite factor makes them NaN.
const bool discards = zeroes_nan && total != total;
const out_t normal = discards || (total == 0 && !keeps_nan) ? 0 : 1 / total;
#if IS_FORWARD
if (discards) {
  UNROLL for (i32 j = 0; j < SPAN; ++j) {
    const ix d = (slice * SPAN + j) * 16 + across;
    sums[j] = 0;
    for (ix k = 0; d < width && k < keys; ++k) sums[j] += 0 * (out_t)VALUE(k, d);
  }
}
#endif
#if PASS == 1
if (is_live && across == 0) {
  const ix at = 3 * (head * queries + own);
  totals_set(at, largest == -INFINITE ? 0 : largest);
  totals_set(at + 1, normal);
  totals_set(at + 2, discards ? 0 : slope_total * normal);
}
#else
UNROLL for (i32 j = 0; j < SPAN; ++j) {
  const ix d = (slice * SPAN + j) * 16 + across;
  const out_t result = sums[j] * (IS_FORWARD ? normal : PASS == 2 ? factor : 1);
  if (is_live && d < width) out_set(out_head(head) + own * out_row + d * out_column, result);
}
#endif
)";

class attention_kernel {
 public:
  /// The first `batch_rank` dimensions of the job's result count the heads.
  attention_kernel(op_job& job, std::size_t batch_rank)
      : job_(job),
        heads_(job.out.sizes),
        queries_(job.in[attention::query].size_from_end(2)),
        keys_(job.in[attention::key].size_from_end(2)),
        features_(job.in[attention::query].size_from_end(1)),
        values_(job.in[attention::value].size_from_end(1)) {
    heads_.resize(batch_rank);
  }

  void forward() { launch(0, job_.out, "VALUE"); }

  /// Each head's gradients of the queries, the keys and the values lie one after another.
  void backward() {
    totals_ = job_.work.scratch(job_.out.type, 3 * row_major_over(heads_).count() * queries_);
    std::int64_t start = 0;
    const auto next_part = [&](std::int64_t rows, std::int64_t columns) {
      strided view = job_.out.over(heads_);
      view.push_back(rows, columns);
      view.push_back(columns, 1);
      device_array part = job_.out.seen_as(view);
      part.offset += std::exchange(start, start + rows * columns);
      return part;
    };
    const device_array of_queries = next_part(queries_, features_);
    launch(1, of_queries, "KEY");
    launch(2, of_queries, "KEY");
    launch(3, next_part(keys_, features_), "QUERY");
    launch(4, next_part(keys_, values_), "GRADIENT");
  }

 private:
  /// If an array has fewer heads than the result along a dimension, each of its own serves a run of them.
  strided heads_of(const device_array& array) const {
    strided view;
    for (std::size_t d = 0; d < heads_.size(); ++d) {
      const std::int64_t own = array.size_from_end(heads_.size() - d + 2);
      if (own != 1) view.push_back(own, array.stride_from_end(heads_.size() - d + 2));
      if (own != heads_[d]) view.push_back(heads_[d] / own, 0);
    }
    return view;
  }

  void launch(std::int64_t pass, const device_array& out, const char* summed) const {
    kernel_call call = job_.call();
    const auto matrices = [&](const device_array& array, const char* name, const char* head, const char* row,
                              const char* column) {
      call.array(name, array).offsets(head, heads_of(array));
      call.integer(row, array.stride_from_end(2)).integer(column, array.stride_from_end(1));
    };
    matrices(job_.in[attention::query], "query", "query_head", "query_row", "query_column");
    matrices(job_.in[attention::key], "key", "key_head", "key_row", "key_column");
    matrices(job_.in[attention::value], "value", "value_head", "value_row", "value_column");
    matrices(out, "out", "out_head", "out_row", "out_column");
    if (pass != 0) {
      matrices(job_.in[attention::common_operands], "gradient", "gradient_head", "gradient_row",
               "gradient_column");
      call.array("totals", totals_);
    }
    const auto given = attention::attributes::of(job_.attributes);
    const bool has_mask = given.attn_mask();
    if (has_mask) matrices(job_.in.back(), "mask", "mask_head", "mask_row", "mask_column");
    call.constant("MASK", !has_mask                               ? 0
                          : job_.in.back().type == dtype::boolean ? 1
                                                                  : 2)
        .constant("PASS", pass);
    call.array("scale", given.scale() ? job_.in[attention::scale] : usual_scale());

    const std::int64_t width = out.size_from_end(1), span = width > 64 ? 8 : 4;
    const std::int64_t slices = pass == 1 ? 1 : ceil_div(width, 16 * span);
    call.integer("queries", queries_)
        .integer("keys", keys_)
        .integer("features", features_)
        .integer("values", values_);
    call.integer("headroom", static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(keys_))));
    call.integer("is_causal", given.is_causal() ? 1 : 0)
        .integer("keeps_nan", given.nans() == attention::nan_weights::kept && keys_ != 0 ? 1 : 0)
        .integer("zeroes_nan", given.nans() == attention::nan_weights::zeroed ? 1 : 0)
        .integer("width", width)
        .integer("slices", slices);
    const std::int64_t groups = row_major_over(heads_).count() * ceil_div(out.size_from_end(2), 16) * slices;
    call.constant("SPAN", span).launch_groups(groups, attention_body, [&] {
      return kernel_source{join({attention_macros, "#define SUMMED ", summed, "\n"}), attention_body};
    });
  }

  device_array usual_scale() const {
    const double scale = 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(features_, 1)));
    const std::uint64_t bits = job_.out.type == dtype::float64
                                   ? std::bit_cast<std::uint64_t>(scale)
                                   : std::bit_cast<std::uint32_t>(static_cast<float>(scale));
    return {{}, device_array::source::value, job_.out.type, bits};
  }

  op_job& job_;
  axis_values heads_;
  std::int64_t queries_, keys_, features_, values_;
  device_array totals_;
};

inline void launch_attention(op_job& job) { attention_kernel(job, job.out.rank() - 2).forward(); }
inline void launch_attention_gradient(op_job& job) { attention_kernel(job, job.out.rank() - 1).backward(); }

}  // namespace dyn::detail::gpu
