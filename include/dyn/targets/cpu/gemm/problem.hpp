// A batch of matrix products in a normal form, and the choice of how to compute it.
#pragma once

#include <cstdlib>
#include <dyn/ir/external_call.hpp>
#include <dyn/targets/cpu/gemm/pack.hpp>

namespace dyn::detail::gemm {

/// The most rows that are multiplied as dot products. With more, packing the other operand pays.
inline constexpr std::int64_t few_rows = 6;
/// The deepest products that `path::small` and `path::shallow` take.
inline constexpr std::int64_t small_depth = 16, shallow_depth = 4;
/// The fewest packets in a row of `path::shallow`.
inline constexpr std::int64_t least_shallow_packets = 8;
/// A dot product ends in a sum across its lanes, which this many terms for each row make up for.
inline constexpr std::int64_t least_dot_depth = 16;

/// The paths add their terms in different orders, so sizes and strides alone choose among them.
enum class path : std::uint8_t {
  blocks,   // register tiles over blocks that stay in cache
  dots,     // a few rows, times a matrix whose columns are contiguous
  sweep,    // one row, times a matrix whose rows are contiguous
  small,    // the right operand is a few packets
  shallow,  // the right operand is a few long rows
};

/// One matrix for each position in the batch. Strides count elements.
struct matrices {
  std::byte* data = nullptr;
  std::int64_t row_stride = 0, column_stride = 0;
  std::int64_t batch_strides[max_rank] = {};
};

/// Some rows and columns of one matrix of a batch.
struct block {
  std::int64_t matrix, row, column, rows, columns;
};

/// c = a b + bias, where a is m by k and b is k by n.
struct problem {
  matrices a, b, c, bias;
  std::int64_t m = 1, k = 1, n = 1;
  std::int64_t batch_sizes[max_rank] = {};  // the fastest first
  std::size_t batch_rank = 0;
  std::int64_t batch = 1;
  bool transposed = false;       // b is the op's first operand
  bool b_is_transposed = false;  // b is the transpose of the operand that it comes from
  path how = path::blocks;
  /// In a product of floats, these read an operand that holds something narrower. They write a block of it as
  /// `pack_rows` and `pack_panels` do. Only `path::blocks` can use the second.
  void (*widen_a)(const problem&, const block&, float* to, std::int64_t to_stride) = nullptr;
  void (*widen_b)(const problem&, const block&, float* to) = nullptr;
  const void* b_format = nullptr;  // for `widen_b`

  /// With `is_linear`, the second operand is stored transposed, and a third is the bias. With `by_blocks`, no
  /// other path is considered.
  [[gnu::noinline]] problem(const external_call& job, bool is_linear, std::int64_t lane_count,
                            bool by_blocks = false) {
    const array_ref& left = job.in[0];
    const array_ref& right = job.in[1];
    const bool has_rows = left.sizes.size() > 1, has_columns = right.sizes.size() > 1;
    const std::size_t rank = job.out.sizes.size() - (has_rows ? 1 : 0) - (has_columns ? 1 : 0);
    k = left.sizes[left.sizes.size() - 1];
    if (has_rows) m = job.out.sizes[rank];
    if (has_columns) n = job.out.sizes[job.out.sizes.size() - 1];
    a = as_matrices(left, has_rows, true);
    b = as_matrices(right, true, has_columns);
    c = as_matrices(job.out, has_rows, has_columns);
    if (is_linear && has_columns) std::swap(b.row_stride, b.column_stride);
    if (is_linear && job.in.size() > 2) bias = as_matrices(job.in[2], has_rows, has_columns);
    if (k == 0) a = b = {};  // they have no elements to point to
    for (std::size_t d = 0; d < rank; ++d) batch_sizes[d] = job.out.sizes[rank - 1 - d];
    if (n > 1 && c.column_stride != 1) transpose();
    merge_batch(rank);
    if (!by_blocks) choose_path(lane_count);
    b_is_transposed = transposed || is_linear;
  }

  template <class S>
  matrix<S> at(const matrices& all, std::int64_t index) const {
    auto* data = reinterpret_cast<S*>(all.data);
    for (std::size_t d = 0; d + 1 < batch_rank; index /= batch_sizes[d++])
      data += index % batch_sizes[d] * all.batch_strides[d];
    return {batch_rank == 0 ? data : data + index * all.batch_strides[batch_rank - 1], all.row_stride,
            all.column_stride};
  }

  bool shares_b() const {
    return std::all_of(b.batch_strides, b.batch_strides + batch_rank, [](std::int64_t s) { return s == 0; });
  }

 private:
  /// Reads the dimensions from the last. One that is missing, or has the size 1, gets the stride 0.
  [[gnu::noinline]] static matrices as_matrices(const array_ref& array, bool has_rows, bool has_columns) {
    matrices all{array.data};
    std::size_t d = array.sizes.size();
    const auto next = [&]() -> std::int64_t {
      if (d == 0) return 0;
      --d;
      return array.sizes[d] != 1 ? array.strides[d] : 0;
    };
    if (has_columns) all.column_stride = next();
    if (has_rows) all.row_stride = next();
    for (std::int64_t& stride : all.batch_strides) stride = next();
    return all;
  }

  void transpose() {
    std::swap(a, b);
    std::swap(m, n);
    for (matrices* all : {&a, &b, &c, &bias}) std::swap(all->row_stride, all->column_stride);
    transposed = !transposed;
  }

  /// Where the strides allow, merges each batch dimension into the rows, or else into the one before it.
  void merge_batch(std::size_t rank) {
    matrices* const arrays[] = {&a, &b, &c, &bias};
    for (std::size_t d = 0; d < rank; ++d) {
      const std::int64_t size = batch_sizes[d];
      if (size == 1) continue;
      bool into_rows = b.batch_strides[d] == 0, into_batch = batch_rank > 0;
      for (const matrices* all : arrays) {
        const std::int64_t stride = all->batch_strides[d];
        into_rows = into_rows && (all == &b || m == 1 || stride == all->row_stride * m);
        into_batch = into_batch && stride == all->batch_strides[batch_rank - 1] * batch_sizes[batch_rank - 1];
      }
      if (into_rows) {
        for (matrices* all : {&a, &c, &bias})
          all->row_stride = m == 1 ? all->batch_strides[d] : all->row_stride;
        m *= size;
        continue;
      }
      batch *= size;
      if (into_batch) {
        batch_sizes[batch_rank - 1] *= size;
        continue;
      }
      for (matrices* all : arrays) all->batch_strides[batch_rank] = all->batch_strides[d];
      batch_sizes[batch_rank++] = size;
    }
  }

  void choose_path(std::int64_t lane_count) {
    if (k <= small_depth && n <= (m <= small_depth ? 2 : 1) * lane_count) {
      how = path::small;
      return;
    }
    if (k <= shallow_depth && n >= least_shallow_packets * lane_count && b.column_stride == 1) {
      how = path::shallow;
      return;
    }
    const auto thin_path = [&](std::int64_t rows, std::int64_t depth_stride, std::int64_t column_stride) {
      return rows <= few_rows && depth_stride == 1 && k >= least_dot_depth * rows ? path::dots
             : rows == 1 && column_stride == 1                                    ? path::sweep
                                                                                  : path::blocks;
    };
    const path as_is = thin_path(m, b.row_stride, b.column_stride);
    const path turned = thin_path(n, a.column_stride, a.row_stride);
    const bool turns = turned != path::blocks && (as_is == path::blocks || n < m);
    if (turns) transpose();
    how = turns ? turned : as_is;
  }
};

}  // namespace dyn::detail::gemm
