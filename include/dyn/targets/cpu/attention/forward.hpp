// Attention over tiles of queries and keys, with an online softmax (Dao et al., FlashAttention, 2022).
#pragma once

#include <dyn/targets/cpu/attention/scores.hpp>

namespace dyn::detail::attention {

template <class S>
class forward_kernel {
  using T = gemm::sum_type<S>;
  using packet = simd::packet<T>;
  static constexpr std::int64_t lanes = gemm::lanes<T>;
  static constexpr std::int64_t block_queries = 192 / query_unit<T> * query_unit<T>;
  static constexpr std::int64_t block_keys = 144;
  /// Up to this many queries go one at a time, and read the keys and values where they lie.
  static constexpr std::int64_t few_queries = 3;

  /// What one thread works in.
  struct workspace {
    T *queries, *keys, *values, *scores, *sums;
  };

 public:
  static std::size_t scratch(const external_call& job) {
    const forward_kernel kernel(job);
    scratch_arrays memory;
    kernel.workspace_of(kernel.team_ - 1, memory);
    return memory.bytes();
  }

  static void run(const external_call& job) {
    const forward_kernel kernel(job);
    const std::int64_t blocks = kernel.blocks_;
    share_work(kernel.team_, kernel.p_.heads * blocks, kernel.cycles(),
               [&](int member, std::int64_t first, std::int64_t last) {
                 scratch_arrays memory(job.scratch);
                 const workspace own = kernel.workspace_of(member, memory);
                 for (std::int64_t task = first; task < last; ++task) {
                   // Under a causal mask the later blocks cost more, so they take turns with early ones.
                   const std::int64_t turn = task % blocks;
                   const std::int64_t block = turn % 2 == 0 ? turn / 2 : blocks - 1 - turn / 2;
                   if (kernel.by_rows_)
                     kernel.attend_row(own, task / blocks, block);
                   else
                     kernel.attend_block(own, task / blocks, block * block_queries);
                 }
               });
  }

 private:
  explicit forward_kernel(const external_call& job)
      : p_(job, job.out.sizes.size() - 2),
        out_(job.out),
        by_rows_(p_.queries <= few_queries && job.in[key].strides.end()[-1] == 1 &&
                 job.in[value].strides.end()[-1] == 1),
        blocks_(p_.values == 0 ? 0 : ceil_div(p_.queries, by_rows_ ? 1 : block_queries)),
        team_(job.team(cycles(), p_.heads * blocks_)) {}

  /// A few queries mostly wait for the keys and values.
  double cycles() const {
    const double bytes = static_cast<double>(p_.heads) * static_cast<double>(p_.keys_before(p_.queries)) *
                         static_cast<double>(p_.features + p_.values) * sizeof(S);
    return 2 * p_.cycles() + (by_rows_ ? bytes / gemm::bytes_per_cycle : 0);
  }

  workspace workspace_of(int member, scratch_arrays& memory) const {
    return memory.take_up_to(member, [&]() -> workspace {
      const std::int64_t features = gemm::padded<T>(p_.features), values = gemm::padded<T>(p_.values);
      if (by_rows_)
        return {memory.take<T>(features), {}, {}, memory.take<T>(p_.keys + lanes), memory.take<T>(values)};
      return {memory.take<T>(block_queries * features), memory.take<T>(block_keys * features),
              memory.take<T>(block_keys * values), memory.take<T>(block_keys * block_queries),
              memory.take<T>(block_queries * values)};
    });
  }

  void attend_block(const workspace& own, std::int64_t head, std::int64_t first) const {
    const std::int64_t count = std::min(block_queries, p_.queries - first);
    const std::int64_t features = gemm::padded<T>(p_.features);
    const gemm::packed_panels<T> queries = p_.pack_queries(own.queries, head, first, count);
    const gemm::target<T> scores{own.scores, block_queries};
    const gemm::target<T> sums{own.sums, gemm::padded<T>(p_.values), true};
    std::fill_n(sums.data, count * sums.stride, T{0});
    packet largest[block_queries / lanes], total[block_queries / lanes];
    std::fill_n(largest, block_queries / lanes, minus_infinity<T>);
    std::fill_n(total, block_queries / lanes, T{0});
    for (std::int64_t start = 0; start < p_.keys_before(first + count); start += block_keys) {
      // How many of this block's keys the queries before `end` see.
      const auto seen = [&](std::int64_t end) {
        return std::clamp<std::int64_t>(p_.keys_before(first + std::min(end, count)) - start, 0, block_keys);
      };
      gemm::pack_rows<S>(own.keys, features, p_.operand(key, head).from(start, 0), seen(count), p_.features);
      for (std::int64_t j = 0; j < count; j += gemm::tile_columns<T>) {
        const std::int64_t end = std::min(j + gemm::tile_columns<T>, count);
        p_.score(scores.from(0, j), {own.keys, features}, queries.at(j), head, first + j, end - j, start,
                 seen(end));
        for (std::int64_t q = j; q < end; q += lanes) {
          const packet before = largest[q / lanes];
          const packet added = exponentiate(scores.from(0, q), seen(end), largest[q / lanes], p_.headroom());
          const packet shrink = simd::exp(before - shift_for(largest[q / lanes]));
          total[q / lanes] = simd::fma(total[q / lanes], shrink, added);
          if (start > 0) scale_rows(sums.from(q, 0), std::min(lanes, end - q), shrink);
          // A tile of the product below may go on into the next panel, which sees more keys.
          for (std::int64_t k = seen(end); k < seen(end + gemm::tile_rows); ++k)
            packet(T{0}).store(scores.from(k, q).data);
        }
      }
      const gemm::packed_panels<T> values =
          gemm::pack_panels<S>(own.values, p_.operand(value, head).from(start, 0), seen(count), p_.values);
      for (std::int64_t q = 0, height = 0; q < count; q += height) {
        height = gemm::next_tile_rows(count - q);
        gemm::multiply_block(sums.from(q, 0), gemm::strided_rows<T>{scores.data + q, 1, scores.stride},
                             values, height, seen(q + height), sums.stride);
      }
    }
    const gemm::matrix<T> out = p_.template matrix_of<T>(out_, head);
    for (std::int64_t q = 0; q < count; ++q)
      finish_row(out.from(first + q, 0), sums.from(q, 0).data, total[q / lanes][q % lanes], head);
  }

  static void scale_rows(gemm::target<T> rows, std::int64_t count, packet factors) {
    for (std::int64_t r = 0; r < count; ++r) {
      T* const row = rows.from(r, 0).data;
      for (std::int64_t j = 0; j < rows.stride; j += lanes) (gemm::load(row + j) * factors[r]).store(row + j);
    }
  }

  /// Sums the values with weights of 0, which still gives NaN where one is not finite.
  void sum_without_weights(T* sums, std::int64_t head) const {
    std::fill_n(sums, gemm::padded<T>(p_.values), T{0});
    const gemm::matrix<const S> values = p_.operand(value, head);
    for (std::int64_t k = 0; k < p_.keys; ++k) {
      for (std::int64_t j = 0; j < p_.values; ++j) sums[j] += T{0} * static_cast<T>(*values.from(k, j).data);
    }
  }

  /// Stores a query's result, from its weighted `sums` of the values and the `total` of its weights.
  void finish_row(gemm::matrix<T> to, T* sums, T total, std::int64_t head) const {
    if (p_.discards(total)) {
      sum_without_weights(sums, head);
      total = 1;
    }
    const T factor = p_.normaliser(total)[0];
    std::int64_t j = 0;
    for (; to.column_stride == 1 && j + lanes <= p_.values; j += lanes)
      (gemm::load(sums + j) * factor).store(to.data + j);
    for (; j < p_.values; ++j) *to.from(0, j).data = sums[j] * factor;
  }

  /// Calls `use(j, load)` for each packet of a row of `count` elements. `load` reads that packet of any row.
  template <class Use>
  DYN_INLINE static void for_each_packet(std::int64_t count, Use use) {
    std::int64_t j = 0;
    for (; j + lanes <= count; j += lanes) use(j, [j](const S* row) { return gemm::load(row + j); });
    if (j < count) use(j, [=](const S* row) { return gemm::load_first(row + j, count - j); });
  }

  /// The scores and then the values of `sizeof...(K)` keys from `first`.
  template <std::int64_t... K>
  DYN_INLINE void score_keys(const workspace& own, gemm::matrix<const S> keys, std::int64_t first) const {
    packet sums[] = {(static_cast<void>(K), packet(T{0}))...};
    for_each_packet(p_.features, [&](std::int64_t j, auto load) __attribute__((always_inline)) {
      ((sums[K] = simd::fma(gemm::load(own.queries + j), load(keys.from(first + K, 0).data), sums[K])), ...);
    });
    ((own.scores[first + K] = gemm::sum_lanes(sums[K])), ...);
  }
  template <std::int64_t... K>
  DYN_INLINE void add_values(const workspace own, gemm::matrix<const S> values, std::int64_t first) const {
    const packet weights[] = {own.scores[first + K]...};
    for_each_packet(p_.values, [&](std::int64_t j, auto load) __attribute__((always_inline)) {
      packet sum = gemm::load(own.sums + j);
      ((sum = simd::fma(weights[K], load(values.from(first + K, 0).data), sum)), ...);
      sum.store(own.sums + j);
    });
  }

  /// Asks for four rows, which may lie past the last one.
  DYN_INLINE static void fetch_rows(gemm::matrix<const S> rows, std::int64_t first, std::int64_t length) {
    for (std::int64_t r = first; r < first + 4; ++r) {
      for (std::int64_t j = 0; j < length; j += gemm::line_elements<S>)
        gemm::prefetch(rows.data, r * rows.row_stride + j);
    }
  }

  void attend_row(const workspace& own, std::int64_t head, std::int64_t row) const {
    const std::int64_t count = p_.keys_before(row + 1);
    gemm::pack_rows<S>(own.queries, 0, p_.operand(query, head).from(row, 0), 1, p_.features);
    scale_rows({own.queries, gemm::padded<T>(p_.features)}, 1, p_.factor());
    const gemm::matrix<const S> keys = p_.operand(key, head), values = p_.operand(value, head);
    std::int64_t k = 0;
    for (; k + 4 <= count; k += 4) {
      // A decoder's weights have pushed its keys and values out of the caches since the last token.
      fetch_rows(keys, k + 16, p_.features);
      fetch_rows(values, k, p_.values);
      score_keys<0, 1, 2, 3>(own, keys, k);
    }
    for (; k < count; ++k) score_keys<0>(own, keys, k);
    p_.apply_mask({own.scores, 0}, head, row, 0, 1, count, false);
    std::fill_n(own.scores + count, lanes, minus_infinity<T>);
    T most = own.scores[0];
    for (k = 1; k < count; ++k) most = own.scores[k] > most ? own.scores[k] : most;
    packet largest = most;
    const T total =
        gemm::sum_lanes(exponentiate<T>({own.scores, lanes}, ceil_div(count, lanes), largest, p_.headroom()));
    std::fill_n(own.sums, gemm::padded<T>(p_.values), T{0});
    for (k = 0; k + 4 <= count; k += 4) add_values<0, 1, 2, 3>(own, values, k);
    for (; k < count; ++k) add_values<0>(own, values, k);
    finish_row(p_.template matrix_of<T>(out_, head).from(row, 0), own.sums, total, head);
  }

  problem<S> p_;
  const array_ref& out_;
  bool by_rows_;
  std::int64_t blocks_;  // of queries, in each head
  int team_;
};

}  // namespace dyn::detail::attention
