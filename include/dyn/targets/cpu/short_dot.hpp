// The reduction that a small matrix product becomes in a loop.
//
// Like the kernel for large matrices, it takes the terms in order with a fused multiply-add, and has no
// fallback for overflow. So a product has the same bits on either path.
#pragma once

#include <dyn/ir/loop_kernel.hpp>
#include <dyn/math/symbolic.hpp>

namespace dyn::detail {

template <std::floating_point T>
struct short_dot {
  using packet = simd::packet<T>;

  /// One result, whose terms lie this many bytes apart.
  static void fold_one(std::byte* out, const std::byte* a, std::int64_t a_stride, const std::byte* b,
                       std::int64_t b_stride, std::size_t terms) {
    packet total = T{0};
    for (std::int64_t k = 0; k < static_cast<std::int64_t>(terms); ++k)
      total = simd::fma(packet(*reinterpret_cast<const T*>(a + k * a_stride)),
                        *reinterpret_cast<const T*>(b + k * b_stride), total);
    *reinterpret_cast<T*>(out) = total[0];
  }

  static void fold_rows(const fold_block& block) {
    for (std::int64_t r = 0; r < static_cast<std::int64_t>(block.rows); ++r) {
      fold_one(block.out + r * sizeof(T), block.in + r * block.row_stride, sizeof(T),
               block.factors + r * block.factor_row_stride, sizeof(T), block.columns);
    }
  }

  static void fold_columns(const fold_block& block) {
    const fold_block b = block;  // a local, so that the stores cannot seem to change it
    std::size_t at = 0;          // in bytes
    for (; at + sizeof(packet) <= b.columns * sizeof(T); at += sizeof(packet)) {
      packet total = T{0};
      for (std::int64_t r = 0; r < static_cast<std::int64_t>(b.rows); ++r)
        total = simd::fma(packet::load(b.in + r * b.row_stride + at),
                          packet::load(b.factors + r * b.factor_row_stride + at), total);
      total.store(b.out + at);
    }
    for (; at < b.columns * sizeof(T); at += sizeof(T))
      fold_one(b.out + at, b.in + at, b.row_stride, b.factors + at, b.factor_row_stride, b.rows);
  }

  [[gnu::cold]] static id trace() {
    [[maybe_unused]] const simd::symbolic<T> start = T{0};
    return (simd::symbolic<T>::named(0) + simd::symbolic<T>::named(1)).value;
  }

  [[gnu::cold]] static id trace_in_order(span<const id> factors, bool /*averages*/, bool /*is_row*/) {
    simd::symbolic<T> total = T{0};
    for (std::size_t k = 0; k < factors.size(); k += 2)
      total =
          simd::fma(simd::symbolic<T>::named(factors[k]), simd::symbolic<T>::named(factors[k + 1]), total);
    return total.value;
  }

  /// It has no accumulators, since no tile cuts an axis of `longest_ordered_row` elements.
  static constexpr reducer reducer_with(const loop_kernel* product) {
    return {.trace = &trace,
            .trace_in_order = &trace_in_order,
            .product = product,
            .fold_product_rows = &fold_rows,
            .fold_product_columns = &fold_columns,
            .contracts = true};
  }
};

}  // namespace dyn::detail
