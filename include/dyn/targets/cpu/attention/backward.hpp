// The gradients of attention, one block of queries at a time.
//
// A block's scores with all the keys are computed again and kept, so memory is linear in the length, and
// nothing need be saved but the operands.
#pragma once

#include <dyn/targets/cpu/attention/scores.hpp>

namespace dyn::detail::attention {

/// After the common operands comes the result's gradient. For each head, the job's result holds the gradients
/// of the queries, the keys and the values, one after another.
template <class T>
class backward_kernel {
  using packet = simd::packet<T>;
  static constexpr std::int64_t lanes = gemm::lanes<T>;
  static constexpr std::int64_t block_queries = ceil_div(48, query_unit<T>) * query_unit<T>;
  static constexpr std::int64_t block_keys = 128;

  /// What one thread works in.
  struct workspace {
    T *keys, *values;
    T *query_rows, *query_panels, *gradient_rows, *gradient_panels;
    T *weights, *slopes;  // the softmax, and the gradient of the scores
  };

 public:
  static std::size_t scratch(const external_call& job) {
    const backward_kernel kernel(job);
    scratch_arrays memory;
    kernel.workspace_of(kernel.team_ - 1, memory);
    return memory.bytes();
  }

  static void run(const external_call& job) {
    const backward_kernel kernel(job);
    const std::int64_t size = job.out.sizes.end()[-1];
    parallel_for(kernel.team_, kernel.p_.heads, [&](int member, std::int64_t first, std::int64_t last) {
      scratch_arrays memory(job.scratch);
      const workspace own = kernel.workspace_of(member, memory);
      for (std::int64_t head = first; head < last; ++head) {
        T* const out = reinterpret_cast<T*>(job.out.data) + head * size;
        std::fill_n(out, size, T{0});
        kernel.run_head(own, head, out);
      }
    });
  }

 private:
  explicit backward_kernel(const external_call& job)
      : p_(job, job.out.sizes.size() - 1),
        features_(gemm::padded<T>(p_.features)),
        values_(gemm::padded<T>(p_.values)),
        team_(job.team(5 * p_.cycles(), p_.heads)) {}

  workspace workspace_of(int member, scratch_arrays& memory) const {
    return memory.take_up_to(member, [&]() -> workspace {
      const auto take = [&](std::int64_t count) { return memory.take<T>(count); };
      return {take(p_.keys * features_),       take(p_.keys * values_),       take(block_queries * features_),
              take(block_queries * features_), take(block_queries * values_), take(block_queries * values_),
              take(p_.keys * block_queries),   take(p_.keys * block_queries)};
    });
  }

  void run_head(const workspace& own, std::int64_t head, T* out) const {
    using rows = gemm::strided_rows<T>;
    using right = padded_rows<T>;
    gemm::pack_rows<T>(own.keys, features_, p_.operand(key, head), p_.keys, p_.features);
    gemm::pack_rows<T>(own.values, values_, p_.operand(value, head), p_.keys, p_.values);
    const gemm::target<T> of_queries{out, p_.features, true};
    const gemm::target<T> of_keys = of_queries.from(p_.queries, 0);
    const gemm::target<T> of_values{of_keys.from(p_.keys, 0).data, p_.values, true};
    for (std::int64_t first = 0; first < p_.queries; first += block_queries) {
      const std::int64_t count = std::min(block_queries, p_.queries - first);
      const std::int64_t keys = p_.keys_before(first + count);
      weigh(own, head, first, count, keys);
      gemm::pack_rows<T>(own.query_rows, features_, p_.operand(query, head).from(first, 0), count,
                         p_.features);
      gemm::pack_rows<T>(own.gradient_rows, values_, p_.operand(common_operands, head).from(first, 0), count,
                         p_.values);
      gemm::multiply_block(of_values, rows{own.weights, block_queries}, right{own.gradient_rows, values_},
                           keys, count, p_.values);
      gemm::multiply_block(of_keys, rows{own.slopes, block_queries}, right{own.query_rows, features_}, keys,
                           count, p_.features);
      for (std::int64_t k = 0; k < keys; k += block_keys) {
        gemm::multiply_block(
            of_queries.from(first, 0), rows{own.slopes + k * block_queries, 1, block_queries},
            right{own.keys + k * features_, features_}, count, std::min(block_keys, keys - k), p_.features);
      }
    }
  }

  /// Turns a column of packets of scores into weights, and returns their totals.
  packet make_weights(gemm::target<T> scores, std::int64_t keys) const {
    packet largest = minus_infinity<T>;
    T totals[lanes];
    exponentiate(scores, keys, largest, p_.headroom()).store(totals);
    for (std::int64_t q = 0; q < lanes; ++q) {
      if (!p_.discards(totals[q])) continue;
      for (std::int64_t k = 0; k < keys; ++k) *scores.from(k, q).data = 0;
      totals[q] = 0;
    }
    return gemm::load(totals);
  }

  /// Fills the weights and the slopes for `count` queries from `first`. The slopes include the scale.
  void weigh(const workspace& own, std::int64_t head, std::int64_t first, std::int64_t count,
             std::int64_t keys) const {
    const gemm::target<T> weights{own.weights, block_queries}, slopes{own.slopes, block_queries};
    const gemm::packed_panels<T> queries = p_.pack_queries(own.query_panels, head, first, count);
    for (std::int64_t j = 0; j < count; j += gemm::tile_columns<T>) {
      p_.score(weights.from(0, j), {own.keys, features_}, queries.at(j), head, first + j,
               std::min(gemm::tile_columns<T>, count - j), 0, keys);
    }
    const gemm::packed_panels<T> gradients = gemm::pack_panels<T>(
        own.gradient_panels, p_.operand(common_operands, head).from(first, 0).transposed(), p_.values, count);
    gemm::multiply_block(slopes, gemm::strided_rows<T>{own.values, values_}, gradients, keys, p_.values,
                         gemm::padded<T>(count));
    const packet factor = p_.factor();
    for (std::int64_t q = 0; q < count; q += lanes) {
      const packet normal = p_.normaliser(make_weights(weights.from(0, q), keys));
      packet mean = T{0};
      for (std::int64_t k = 0; k < keys; ++k)
        mean = simd::fma(gemm::load(weights.from(k, q).data), gemm::load(slopes.from(k, q).data), mean);
      mean = mean * normal;
      for (std::int64_t k = 0; k < keys; ++k) {
        const packet weight = gemm::load(weights.from(k, q).data) * normal;
        weight.store(weights.from(k, q).data);
        ((gemm::load(slopes.from(k, q).data) - mean) * weight * factor).store(slopes.from(k, q).data);
      }
    }
  }

  problem<T> p_;
  std::int64_t features_, values_;  // in whole packets
  int team_;
};

}  // namespace dyn::detail::attention
