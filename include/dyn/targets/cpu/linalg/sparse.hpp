// The product of a matrix in compressed rows, or of its transpose, with dense vectors or matrices.
//
// Each element of the result belongs to one thread, which adds its terms in a fixed order. So the thread
// count changes no result.
#pragma once

#include <algorithm>
#include <atomic>
#include <dyn/ir/external_call.hpp>
#include <dyn/plan/eager.hpp>
#include <dyn/targets/cpu/linalg/compressed_rows.hpp>

namespace dyn::detail::sparse {

/// `columns` is the width of the stored matrix, and `dim` the axis of the dense operand that is summed over.
DYN_ATTRIBUTES(product_attributes, (attr::size, columns), (attr::flag, transposed), (attr::axis, dim));

/// The operands of the product. A matrix with no gaps between its rows has no `counts`.
namespace operands {
inline constexpr std::size_t dense = 0, values = 1, indices = 2, starts = 3, counts = 4;
}

[[noreturn, gnu::cold]] inline void refuse_structure() {
  fail<index_error>(
      {"matmul: the sparse matrix has an inner index that is out of range, or outer indices that "
       "do not ascend; check the arrays that it was made from"});
}

/// One run of the product. `x` and the result are row-major, with the sizes `{batch, their rows, width}`.
template <class T, class Index>
class product {
 public:
  product(const external_call& job, const T* x, bool is_trusted)
      : job_(job), is_trusted_(is_trusted), x_(x), out_(reinterpret_cast<T*>(job.out.data)) {
    const auto given = product_attributes::of(job.attributes);
    const auto positions = [&](std::size_t k) {
      return k < job.in.size() ? reinterpret_cast<const Index*>(job.in[k].data) : nullptr;
    };
    a_ = {reinterpret_cast<const T*>(job.in[operands::values].data),
          positions(operands::indices),
          positions(operands::starts),
          positions(operands::counts),
          job.in[operands::starts].sizes[0] - 1,
          given.columns().value(),
          job.in[operands::values].sizes[0]};
    for (std::size_t d = 0; d < job.out.sizes.size(); ++d) {
      if (d != given.dim()) (d < given.dim() ? batch_ : width_) *= job.out.sizes[d];
    }
    x_rows_ = job.in[operands::dense].sizes[given.dim()];
    out_rows_ = job.out.sizes[given.dim()];
    cycles_ = static_cast<double>(a_.capacity + 2 * a_.rows) * static_cast<double>(batch_) *
              (2 + static_cast<double>(width_) / 4);
  }

  void by_matrix() {
    const std::int64_t rows = a_.rows;
    share_work(job_.team(cycles_, rows), rows, cycles_, [&](int, std::int64_t first, std::int64_t last) {
      for (; first < last; first += block_rows) {
        const range some{first, std::min(first + block_rows, last)};
        if (range reach{}; !is_trusted_ && !inspect(some, reach)) return;
        const row_block block(a_, some);
        for_each_strip([&](auto width, const T* x, T* out, auto stride) {
          block.template gather<width()>(x, out, stride);
        });
      }
    });
    if (has_failed_) refuse_structure();
  }

  /// Each thread owns some rows of the result, and skips the blocks of `a` that have no entry for them.
  /// Threads therefore share the work best where the entries lie near the diagonal.
  void by_transpose() {
    const int threads = job_.team(cycles_, out_rows_);
    const std::int64_t blocks = ceil_div(a_.rows, block_rows);
    const auto rows_of = [&](std::int64_t block) {
      return range{block * block_rows, std::min((block + 1) * block_rows, a_.rows)};
    };
    list<range> reach(static_cast<std::size_t>(blocks), {0, out_rows_});
    parallel_for(threads, is_trusted_ && threads <= 1 ? 0 : blocks,
                 [&](int, std::int64_t first, std::int64_t last) {
                   for (; first < last; ++first) inspect(rows_of(first), reach.data()[first]);
                 });
    if (has_failed_) refuse_structure();
    parallel_for(threads, out_rows_, [&](int, std::int64_t first, std::int64_t last) {
      for (std::int64_t b = 0; b < batch_; ++b)
        std::fill_n(out_ + (b * out_rows_ + first) * width_, (last - first) * width_, T{0});
      for (std::int64_t number = 0; number < blocks; ++number) {
        const range touched = reach.data()[number];
        if (touched.last > first && touched.first < last) scatter(rows_of(number), touched, {first, last});
      }
    });
  }

 private:
  template <int Number>
  using constant = std::integral_constant<int, Number>;

  bool inspect(range rows, range& reach) {
    const bool is_valid = a_.inspect(rows, reach);
    if (!is_valid) has_failed_ = true;
    return is_valid;
  }

  /// Adds the terms of some rows of `a`, whose columns are within `touched`, to the rows `owned` of the
  /// result.
  void scatter(range rows, range touched, range owned) const {
    const row_block block(a_, rows);
    for_each_strip([&]<class Stride>(auto width, const T* x, T* out, Stride stride) {
      // For a vector, a test of each entry costs about as much as the rest.
      if constexpr (std::same_as<Stride, constant<1>>) {
        if (touched.first >= owned.first && touched.last <= owned.last)
          return block.template scatter<1>(x, out, stride, [](std::int64_t) { return true; });
      }
      block.template scatter<width()>(
          x, out, stride, [owned](std::int64_t row) { return row >= owned.first && row < owned.last; });
    });
  }

  /// Calls `kernel(width, x, out, stride)` for each strip of neighbouring columns, in each matrix of the
  /// batch.
  template <class Kernel>
  void for_each_strip(const Kernel& kernel) const {
    for (std::int64_t b = 0; b < batch_; ++b) {
      const T* const x = x_ + b * x_rows_ * width_;
      T* const out = out_ + b * out_rows_ * width_;
      std::int64_t column = 0;
      const auto strips = [&](auto width, auto stride) {
        for (; column + width() <= width_; column += width()) kernel(width, x + column, out + column, stride);
      };
      if (width_ == 1) strips(constant<1>{}, constant<1>{});
      strips(constant<16>{}, width_);
      strips(constant<4>{}, width_);
      strips(constant<1>{}, width_);
    }
  }

  const external_call& job_;
  bool is_trusted_;
  compressed_rows<T, Index> a_{};
  const T* x_;
  T* out_;
  std::int64_t batch_ = 1, width_ = 1, x_rows_ = 0, out_rows_ = 0;
  double cycles_ = 0;
  std::atomic<bool> has_failed_ = false;
};

inline bool is_row_major(const array_ref& array) {
  std::int64_t next = 1;
  for (std::size_t d = array.sizes.size(); d-- > 0; next *= array.sizes[d]) {
    if (array.sizes[d] > 1 && array.strides[d] != next) return false;
  }
  return true;
}

/// `is_trusted` says that the positions in the matrix are known to be valid.
template <class T>
void multiply(const external_call& job, bool is_trusted) {
  const dtype index_type = job.in[operands::indices].type;
  for (std::size_t k = operands::values; k < job.in.size(); ++k) {
    if (!is_row_major(job.in[k]) || (k != operands::values && job.in[k].type != index_type))
      fail<error>({"sparse_matmul: the matrix's arrays must be contiguous, and its indices of one type"});
  }
  if (job.out.is_empty()) return;
  const array_ref& dense = job.in[operands::dense];
  if (dense.is_empty()) {
    std::int64_t count = 1;
    for (const std::int64_t size : job.out.sizes) count *= size;
    return void(std::fill_n(reinterpret_cast<T*>(job.out.data), count, T{0}));
  }
  // Each entry reads a row of `x`, so a copy that brings the row's elements together soon pays for itself.
  const ref<tensor_data> copy =
      is_row_major(dense) ? ref<tensor_data>() : copy_of(dense, row_major(dense.sizes.size()));
  const auto* const x = reinterpret_cast<const T*>(copy ? copy->first_element() : dense.data);
  const auto run = [&](auto&& work) {
    product_attributes::of(job.attributes).transposed() ? work.by_transpose() : work.by_matrix();
  };
  index_type == dtype::int32 ? run(product<T, std::int32_t>(job, x, is_trusted))
                             : run(product<T, std::int64_t>(job, x, is_trusted));
}

}  // namespace dyn::detail::sparse
