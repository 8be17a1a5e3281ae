// The operands of attention, and the masked scores of a panel of queries.
//
// Scores are kept with a row for each key and a query in each lane, so the softmax needs no sum across lanes.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <dyn/core/floats.hpp>
#include <dyn/ir/external_call.hpp>
#include <dyn/math/exp.hpp>
#include <dyn/targets/cpu/gemm/pack.hpp>
#include <dyn/targets/cpu/scratch.hpp>
#include <numeric>

namespace dyn::detail::attention {

/// The positions of the first operands. A mask comes last.
enum slot : std::uint8_t { query, key, value, scale, common_operands };

/// What becomes of a query's weights where their softmax is NaN: because no score is above minus infinity, or
/// because one is NaN or infinity.
enum class nan_weights : std::uint8_t {
  zeroed_if_unseen,  // in the first case only, as in PyTorch
  kept,
  zeroed,
};

/// `scale` and `attn_mask` say whether that operand was given.
DYN_ATTRIBUTES(attributes, (attr::flag, is_causal), (attr::flag, enable_gqa), (attr::flag, scale),
               (attr::flag, attn_mask), (attr::optional<attr::choice<nan_weights::zeroed>>, nans));

template <class T>
inline constexpr T minus_infinity = bottom_value<T>();

/// The fewest queries that make whole tiles both as rows and as columns.
template <class T>
inline constexpr std::int64_t query_unit = std::lcm(gemm::tile_rows, gemm::tile_columns<T>);

/// What to take from scores before `exp`. If they are all masked, that leaves weights of 0 and not NaN.
template <class T>
DYN_INLINE simd::packet<T> shift_for(simd::packet<T> largest) {
  return simd::select(largest == minus_infinity<T>, simd::packet<T>(T{0}), largest);
}

/// A row-major matrix as the right operand of a product. Its rows hold whole packets.
template <class T>
struct padded_rows {
  const T* data;
  std::int64_t stride;

  gemm::panel<T> at(std::int64_t column) const { return {data + column, stride}; }
};

/// One call, on elements of `S`. A head is one position in the dimensions before the last two.
template <class S>
class problem {
  using T = gemm::sum_type<S>;
  using packet = simd::packet<T>;
  static constexpr std::int64_t lanes = gemm::lanes<T>;

 public:
  /// The first `batch_rank` dimensions of the job's result count the heads.
  problem(const external_call& job, std::size_t batch_rank)
      : queries(size(job.in[query], 2)),
        keys(size(job.in[key], 2)),
        features(size(job.in[query], 1)),
        values(size(job.in[value], 1)),
        causal(attributes::of(job.attributes).is_causal()),
        nans(attributes::of(job.attributes).nans()),
        job_(job),
        batch_rank_(batch_rank),
        mask_(attributes::of(job.attributes).attn_mask() ? &job.in.back() : nullptr) {
    for (std::size_t d = 0; d < batch_rank; ++d) heads *= job.out.sizes[d];
  }

  std::int64_t queries, keys, features, values;
  std::int64_t heads = 1;
  bool causal;
  nan_weights nans;

  T factor() const {
    T given = static_cast<T>(1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(features, 1))));
    if (attributes::of(job_.attributes).scale()) std::memcpy(&given, job_.in[scale].data, sizeof given);
    return given;
  }

  /// Weights are divided by 2 to this power, which is exact and cancels when they are normalised. They then
  /// add up to less than 1, so a weighted sum of finite values cannot overflow.
  int headroom() const { return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(keys))); }

  /// The factor that makes weights with this total add up to 1. Where they are all 0 it is 0 too, or infinity
  /// if they are to become NaN.
  DYN_INLINE packet normaliser(packet total) const {
    const packet inverse = T{1} / total;
    return nans == nan_weights::kept && keys != 0 ? inverse : simd::select(total == T{0}, total, inverse);
  }
  /// Whether a query's weights, which have this total, must all be replaced by 0.
  bool discards(T total) const { return nans == nan_weights::zeroed && is_nan(total); }

  /// For one product of all the queries with all the keys or values.
  double cycles() const {
    return static_cast<double>(heads * (queries + 2)) * static_cast<double>(keys + 1) *
           static_cast<double>(features + values + 16) / (4 * lanes);
  }

  /// How many keys the queries before `end` see.
  std::int64_t keys_before(std::int64_t end) const { return causal ? std::min(keys, end) : keys; }

  /// A head of an array. If the array has fewer along a dimension, each of its own serves a run of them.
  template <class E>
  gemm::matrix<E> matrix_of(const array_ref& array, std::int64_t head) const {
    E* data = reinterpret_cast<E*>(array.data);
    for (std::size_t back = 1; back <= batch_rank_; ++back) {
      const std::int64_t all = job_.out.sizes[batch_rank_ - back];
      data += head % all / (all / size(array, back + 2)) * stride(array, back + 2);
      head /= all;
    }
    return {data, stride(array, 2), stride(array, 1)};
  }
  gemm::matrix<const S> operand(std::size_t k, std::int64_t head) const {
    return matrix_of<const S>(job_.in[k], head);
  }

  /// Packs `count` scaled queries from `first` on, as the right operand of the keys.
  gemm::packed_panels<T> pack_queries(T* to, std::int64_t head, std::int64_t first,
                                      std::int64_t count) const {
    const auto packed =
        gemm::pack_panels<S>(to, operand(query, head).from(first, 0).transposed(), features, count);
    const packet by = factor();
    for (std::int64_t i = 0; i < packed.elements(features, count); i += lanes)
      (gemm::load(to + i) * by).store(to + i);
    return packed;
  }

  /// The scores of `width` queries from `first`, at most a panel, with `count` keys from `first_key`.
  void score(gemm::target<T> to, gemm::strided_rows<T> key_rows, gemm::panel<T> packed, std::int64_t head,
             std::int64_t first, std::int64_t width, std::int64_t first_key, std::int64_t count) const {
    gemm::multiply_block(to, key_rows, padded_rows<T>{packed.data, packed.stride}, count, features,
                         gemm::padded<T>(width));
    apply_mask(to, head, first, first_key, count, width, true);
    for (std::int64_t k = std::max<std::int64_t>(first + 1 - first_key, 0); causal && k < count; ++k)
      std::fill_n(to.from(k, 0).data, std::min(width, first_key + k - first), minus_infinity<T>);
  }

  /// Masks a block of scores whose corner is that of `first` and `first_key`. Its rows hold whole packets.
  void apply_mask(gemm::target<T> scores, std::int64_t head, std::int64_t first, std::int64_t first_key,
                  std::int64_t rows, std::int64_t columns, bool rows_are_keys) const {
    const auto apply = [&]<class M>(M /*type*/) {
      const gemm::matrix<const M> part = matrix_of<const M>(*mask_, head).from(first, first_key);
      mask_block(scores, rows_are_keys ? part.transposed() : part, rows, columns);
    };
    if (mask_ == nullptr) return;
    if (mask_->type == dtype::boolean) return apply(std::uint8_t{});
    return mask_->type == dtype_of<T> ? apply(T{}) : apply(S{});
  }

 private:
  /// Of the dimension `back` places from the end, which the array need not have.
  static std::int64_t size(const array_ref& array, std::size_t back) {
    return back <= array.sizes.size() ? array.sizes[array.sizes.size() - back] : 1;
  }
  static std::int64_t stride(const array_ref& array, std::size_t back) {
    return size(array, back) != 1 ? array.strides[array.sizes.size() - back] : 0;
  }

  template <class M>
  static void mask_block(gemm::target<T> scores, gemm::matrix<const M> mask, std::int64_t rows,
                         std::int64_t columns) {
    using lane = gemm::sum_type<M>;
    constexpr std::int64_t height = 16, width = 64;
    alignas(buffer_alignment) lane part[height * width];
    for (std::int64_t i = 0; i < rows; i += height) {
      for (std::int64_t j = 0; j < columns; j += width) {
        const std::int64_t m = std::min(height, rows - i), n = std::min(width, columns - j);
        if (mask.column_stride != 0) gemm::pack_rows<M>(part, width, mask.from(i, j), m, n);
        for (std::int64_t r = 0; r < m; ++r) {
          for (std::int64_t c = 0; c < n; c += lanes) {
            using wide = std::conditional_t<std::integral<M>, simd::int_like<T>, T>;
            const simd::packet<wide> given = mask.column_stride != 0
                                                 ? simd::load_widened<wide, lane>(part + r * width + c)
                                                 : static_cast<wide>(*mask.from(i + r, 0).data);
            T* const at = scores.from(i + r, j + c).data;
            if constexpr (std::integral<M>)
              simd::select(given != 0, gemm::load(at), minus_infinity<T>).store(at);
            else
              (gemm::load(at) + given).store(at);
          }
        }
      }
    }
  }

  const external_call& job_;
  std::size_t batch_rank_;
  const array_ref* mask_;
};

/// Replaces `sizeof...(K)` packets of scores, less `shift`, with their exponentials over `2^headroom`, and
/// returns the sum of those.
///
/// No argument is positive, so this has half the work of `simd::exp`, and its long chains run side by side. A
/// weight too small for a normal number is 0, which spares the products after it any slow arithmetic.
template <std::int64_t... K, class T>
DYN_INLINE simd::packet<T> weigh_scores(gemm::target<T> scores, simd::packet<T> shift, int headroom) {
  using packet = simd::packet<T>;
  const int bias = simd::ieee<T>::bias - headroom;
  constexpr auto& ln2 = simd::coefficients<T>::ln2;
  packet x[] = {simd::at_least(gemm::load(scores.from(K, 0).data) - shift,
                               static_cast<T>(-bias) * std::numbers::ln2_v<T>)...};
  const simd::whole<packet> n[] = {simd::round_product(x[K], std::numbers::log2e_v<T>, bias)...};
  ((x[K] = simd::fma(n[K].value, -ln2[0], x[K])), ...);
  ((x[K] = simd::fma(n[K].value, -ln2[1], x[K])), ...);
  ((x[K] = simd::exp_near_zero(x[K])), ...);
  ((x[K] = x[K] * simd::power_of_two(n[K])), ...);
  (x[K].store(scores.from(K, 0).data), ...);
  return (x[K] + ...);
}

/// Turns a column of packets of scores into weights, relative to the largest score so far, which it updates.
/// Returns their sum.
template <class T>
simd::packet<T> exponentiate(gemm::target<T> scores, std::int64_t rows, simd::packet<T>& largest,
                             int headroom) {
  // A NaN is passed over here, and reaches the sum through its own weight.
  simd::packet<T> most = largest;
  simd::packet<T> other = most;
  for (std::int64_t k = 0; 2 * k < rows; ++k) {
    most = simd::max_or_second(gemm::load(scores.from(k, 0).data), most);
    other = simd::max_or_second(gemm::load(scores.from(rows - 1 - k, 0).data), other);
  }
  largest = simd::max_or_second(most, other);
  const simd::packet<T> shift = shift_for(largest);
  simd::packet<T> total = T{0};
  std::int64_t k = 0;
  for (; k + 4 <= rows; k += 4) total = total + weigh_scores<0, 1, 2, 3>(scores.from(k, 0), shift, headroom);
  for (; k < rows; ++k) total = total + weigh_scores<0>(scores.from(k, 0), shift, headroom);
  return total;
}

}  // namespace dyn::detail::attention
