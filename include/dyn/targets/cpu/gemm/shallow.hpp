// Products with so few terms that writing the result takes the time: outer products, and points by columns.
#pragma once

#include <dyn/targets/cpu/gemm/finish.hpp>

namespace dyn::detail::gemm {

/// The rows of b and of the result are contiguous, and those of the result are written from end to end.
template <class S>
class shallow_product {
  using T = sum_type<S>;
  static constexpr std::int64_t width = lanes<T>;
  /// The elements of the result in one task, which is a good amount for an epilogue.
  static constexpr std::int64_t task_elements = 8192;

 public:
  static void run(const external_call& job, const problem& p) {
    // A task's part of b fills half of L1.
    const std::int64_t most_columns =
        half_l1_bytes / sizeof(T) / std::max<std::int64_t>(p.k, 2) / (4 * width) * 4 * width;
    const std::int64_t columns = std::min(most_columns, p.n), across = ceil_div(p.n, columns);
    const std::int64_t rows = task_elements / columns, down = ceil_div(p.m, rows),
                       tasks = p.batch * down * across;
    const double cycles =
        static_cast<double>(p.batch * p.m * ceil_div(p.n, width)) * static_cast<double>(p.k + 2);
    share_work(job.team(cycles, tasks), tasks, cycles,
               [&](int member, std::int64_t first, std::int64_t last) {
                 finisher<S> finish(job, p, member);
                 for (std::int64_t task = first; task < last; ++task) {
                   const std::int64_t index = task / across / down, i = task / across % down * rows,
                                      j = task % across * columns;
                   const std::int64_t m = std::min(rows, p.m - i), n = std::min(columns, p.n - j);
                   multiply(p.at<T>(p.c, index).from(i, j), p.at<const S>(p.a, index).from(i, 0),
                            p.at<const S>(p.b, index).from(0, j), m, p.k, n);
                   finish(index, i, j, m, n);
                 }
               });
  }

 private:
  template <std::int64_t... J>
  DYN_INLINE static void whole_packets(T* to, const packet<T>* factors, matrix<const S> b, std::int64_t k) {
    packet<T> sums[] = {(static_cast<void>(J), packet<T>(T{0}))...};
    for (std::int64_t q = 0; q < k; ++q)
      ((sums[J] = multiply_add(factors[q], load(b.data + q * b.row_stride + J * width), sums[J])), ...);
    (sums[J].store(to + J * width), ...);
  }

  [[gnu::noinline]] static void multiply(matrix<T> c, matrix<const S> a, matrix<const S> b, std::int64_t m,
                                         std::int64_t k, std::int64_t n) {
    b.column_stride = 1;
    for (std::int64_t i = 0; i < m; ++i) {
      packet<T> factors[shallow_depth];
      for (std::int64_t q = 0; q < k; ++q) factors[q] = static_cast<T>(*a.from(i, q).data);
      T* const row = c.from(i, 0).data;
      std::int64_t j = 0;
      for (; j + 4 * width <= n; j += 4 * width) whole_packets<0, 1, 2, 3>(row + j, factors, b.from(0, j), k);
      for (; j < n; j += width) {
        const std::int64_t count = std::min(width, n - j);
        packet<T> sum = T{0};
        for (std::int64_t q = 0; q < k; ++q)
          sum = multiply_add(factors[q], load_first(b.from(q, j).data, count), sum);
        store_first(row + j, sum, count);
      }
    }
  }
};

}  // namespace dyn::detail::gemm
