// A batch of matrix products in a normal form, and the choice of how to compute it.
#pragma once

#include <cstdlib>
#include <dyn/kernel/external.hpp>
#include <dyn/kernel/gemm/pack.hpp>

namespace dyn::detail::gemm {

/// The most rows that are multiplied as dot products. With more, packing the other operand pays.
inline constexpr std::int64_t few_rows = 6;
/// The deepest products that `path::small` and `path::shallow` take.
inline constexpr std::int64_t small_depth = 16, shallow_depth = 4;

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

/// c = a b + bias, where a is m by k and b is k by n.
struct problem {
  matrices a, b, c, bias;
  std::int64_t m = 1, k = 1, n = 1;
  std::int64_t batch_sizes[max_rank] = {};  // the fastest first
  std::size_t batch_rank = 0;
  std::int64_t batch = 1;
  bool transposed = false;   // b is the op's first operand
  bool b_is_turned = false;  // b is the transpose of the operand that it comes from
  path how = path::blocks;

  /// With `is_linear`, the second operand is stored transposed, and a third is the bias.
  [[gnu::noinline]] problem(const external_call& job, bool is_linear, std::int64_t lane_count) {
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
    choose_path(lane_count);
    b_is_turned = transposed || is_linear;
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

  /// Makes rows of the batch dimensions that continue them, and merges those that continue each other.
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
    if (k <= shallow_depth && n >= 8 * lane_count && b.column_stride == 1) {
      how = path::shallow;
      return;
    }
    const auto thin_path = [&](std::int64_t rows, std::int64_t depth_stride, std::int64_t column_stride) {
      // A dot product ends in a sum across its lanes, which only a long one makes up for.
      return rows <= few_rows && depth_stride == 1 && k >= 16 * rows ? path::dots
             : rows == 1 && column_stride == 1                       ? path::sweep
                                                                     : path::blocks;
    };
    const path as_is = thin_path(m, b.row_stride, b.column_stride);
    const path turned = thin_path(n, a.column_stride, a.row_stride);
    const bool turns = turned != path::blocks && (as_is == path::blocks || n < m);
    if (turns) transpose();
    how = turns ? turned : as_is;
  }
};

template <class T, class S>
void add_to_row(T* row, const S* bias, std::int64_t stride, std::int64_t count) {
  std::int64_t j = 0;
  for (; j + lanes<T> <= count && (stride == 0 || stride == 1); j += lanes<T>)
    (load(row + j) + (stride == 1 ? load(bias + j) : packet<T>(static_cast<T>(*bias)))).store(row + j);
  for (; j < count; j += lanes<T>) {
    const std::int64_t part = std::min(lanes<T>, count - j);
    store_first(row + j, load_first(row + j, part) + load_first(bias + j * stride, part, stride), part);
  }
}

/// Adds the bias to each part of the result that a thread finishes, and reports it.
template <class S>
class finisher {
  using T = sum_type<S>;

 public:
  finisher(const external_call& job, const problem& p, int member, bool bias_is_added = false)
      : job_(job), p_(p), member_(member), adds_bias_(p.bias.data != nullptr && !bias_is_added) {}
  finisher(const finisher&) = delete;
  finisher& operator=(const finisher&) = delete;
  ~finisher() { flush(); }

  void operator()(std::int64_t index, std::int64_t i, std::int64_t j, std::int64_t rows,
                  std::int64_t columns) {
    if (adds_bias_ || job_.tail != nullptr) finish(index, i, j, rows, columns);
  }
  /// For `count` whole matrices that lie one after another.
  void dense_matrices(std::int64_t index, std::int64_t count) {
    for (std::int64_t at = index; adds_bias_ && at < index + count; ++at) finish(at, 0, 0, p_.m, p_.n);
    if (!adds_bias_ && job_.tail != nullptr) report(p_.at<T>(p_.c, index).data, count * p_.m * p_.n);
  }

 private:
  [[gnu::noinline]] void finish(std::int64_t index, std::int64_t i, std::int64_t j, std::int64_t rows,
                                std::int64_t columns) {
    matrix<T> c = p_.at<T>(p_.c, index).from(i, j);
    matrix<const S> bias = p_.at<const S>(p_.bias, index).from(i, j);
    if (columns == 1 ? c.row_stride == 1 : c.column_stride != 1) {
      c = c.transposed();
      bias = bias.transposed();
      std::swap(rows, columns);
    }
    for (std::int64_t r = 0; r < rows && adds_bias_; ++r)
      add_to_row(c.from(r, 0).data, bias.from(r, 0).data, bias.column_stride, columns);

    if (rows > 1 && columns != c.row_stride)
      return job_.finished(member_,
                           {c.data - reinterpret_cast<T*>(job_.out.data), rows, c.row_stride, columns});
    report(c.data, rows * columns);
  }

  /// Small matrices are reported many at a time.
  void report(const T* run, std::int64_t count) {
    constexpr std::int64_t worth_reporting = 4096;
    const std::int64_t first = run - reinterpret_cast<T*>(job_.out.data);
    if (first != first_ + count_) flush();
    if (count_ == 0) first_ = first;
    count_ += count;
    if (count_ >= worth_reporting) flush();
  }

  void flush() {
    if (count_ != 0) job_.finished(member_, {first_, 1, count_, count_});
    count_ = 0;
  }

  const external_call& job_;
  const problem& p_;
  int member_;
  bool adds_bias_;
  std::int64_t first_ = 0, count_ = 0;  // finished, and not yet reported
};

}  // namespace dyn::detail::gemm
