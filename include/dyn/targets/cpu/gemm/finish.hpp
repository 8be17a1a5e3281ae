// What follows the sums of a product: the bias, and the report to the op's epilogue.
#pragma once

#include <algorithm>
#include <dyn/targets/cpu/gemm/problem.hpp>
#include <utility>

namespace dyn::detail::gemm {

/// Adds `count` elements that lie `stride` apart to a contiguous row.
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

/// Adds the bias to each part of the result that a thread finishes, and hands that part to the epilogue.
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
