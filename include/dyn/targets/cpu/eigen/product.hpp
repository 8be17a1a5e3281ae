// Runs Eigen's matrix product on fixed blocks, each on one thread, so that no result depends on threads.
#pragma once

#include <algorithm>
#include <dyn/core/eigen.hpp>
#include <dyn/targets/cpu/gemm/problem.hpp>
#include <dyn/targets/cpu/scratch.hpp>

namespace dyn::detail {

/// A batch of products of an m by k matrix and a k by n one. A derived class says where their elements are.
template <class T>
class eigen_product {
  static constexpr std::int64_t side = 192, most_depth = 256;
  using index = Eigen::Index;

 public:
  std::size_t scratch() const { return bytes_per_thread() * static_cast<std::size_t>(team()); }

  void run() const {
    parallel_for(team(), tasks(), [&](int member, std::int64_t first, std::int64_t last) {
      const std::int64_t down = ceil_div(m_, side), across = ceil_div(n_, side);
      for (std::int64_t task = first; task < last; ++task) {
        multiply_block(task / (down * across), task / across % down * side, task % across * side,
                       job_.scratch + bytes_per_thread() * static_cast<std::size_t>(member));
      }
    });
  }

 protected:
  /// `count` elements of one row of one matrix in the batch.
  struct run_of {
    std::int64_t matrix, row, column, count;
  };

  explicit eigen_product(const external_call& job) : job_(job) {}
  ~eigen_product() = default;

  virtual void read_left(T* to, const run_of& from) const = 0;
  virtual void read_right(T* to, const run_of& from) const = 0;
  virtual void write(const run_of& to, const T* sums) const = 0;

  const external_call& job_;
  std::int64_t batch_ = 1, m_ = 0, k_ = 0, n_ = 0;

 private:
  /// Eigen packs into this memory, and so allocates none.
  struct fixed_blocking : Eigen::internal::level3_blocking<T, T> {
    fixed_blocking(T* first, T* second) {
      this->m_blockA = first;
      this->m_blockB = second;
      this->m_mc = this->m_nc = side;
      this->m_kc = most_depth;
    }
  };
  struct arrays {
    T *left, *right, *packed_left, *packed_right, *sums;
  };

  arrays lay_out(scratch_arrays& memory) const {
    const std::int64_t rows = std::min(m_, side), columns = std::min(n_, side),
                       depth = std::min(k_, most_depth);
    return {memory.take<T>(rows * depth), memory.take<T>(depth * columns), memory.take<T>(rows * depth),
            memory.take<T>(depth * columns), memory.take<T>(rows * columns)};
  }
  std::size_t bytes_per_thread() const {
    scratch_arrays memory;
    lay_out(memory);
    return memory.bytes();
  }
  std::int64_t tasks() const { return batch_ * ceil_div(m_, side) * ceil_div(n_, side); }
  int team() const {
    return job_.team(static_cast<double>(batch_ * m_ * n_) * static_cast<double>(k_) / 8, tasks());
  }

  void multiply_block(std::int64_t matrix, std::int64_t top, std::int64_t left, std::byte* scratch) const {
    scratch_arrays memory(scratch);
    const arrays own = lay_out(memory);
    const std::int64_t rows = std::min(side, m_ - top), columns = std::min(side, n_ - left);
    std::fill_n(own.sums, rows * columns, T{0});
    for (std::int64_t first = 0; first < k_; first += most_depth) {
      const std::int64_t depth = std::min(most_depth, k_ - first);
      for (std::int64_t i = 0; i < rows; ++i)
        read_left(own.left + i * depth, {matrix, top + i, first, depth});
      for (std::int64_t q = 0; q < depth; ++q)
        read_right(own.right + q * columns, {matrix, first + q, left, columns});
      // Eigen's public product would start threads of its own. It sees these row-major blocks transposed.
      fixed_blocking blocking(own.packed_right, own.packed_left);
      Eigen::internal::general_matrix_matrix_product<index, T, Eigen::ColMajor, false, T, Eigen::ColMajor,
                                                     false, Eigen::ColMajor, 1>::run(columns, rows, depth,
                                                                                     own.right, columns,
                                                                                     own.left, depth,
                                                                                     own.sums, 1, columns,
                                                                                     T{1}, blocking);
    }
    for (std::int64_t i = 0; i < rows; ++i) write({matrix, top + i, left, columns}, own.sums + i * columns);
  }
};

/// Copies `count` elements that are `stride` apart.
template <class T>
void gather_run(T* to, const T* from, std::int64_t stride, std::int64_t count) {
  if (stride == 1) return static_cast<void>(std::copy_n(from, count, to));
  for (std::int64_t j = 0; j < count; ++j) to[j] = from[j * stride];
}

/// Writes a run of one row of a product's result, with its bias.
template <class T>
void write_sums(const gemm::problem& p, std::int64_t matrix, std::int64_t row, std::int64_t column,
                const T* sums, std::int64_t count) {
  const gemm::matrix<T> c = p.at<T>(p.c, matrix).from(row, column);
  const gemm::matrix<const T> bias = p.at<const T>(p.bias, matrix).from(row, column);
  if (bias.data == nullptr && c.column_stride == 1)
    return static_cast<void>(std::copy_n(sums, count, c.data));
  for (std::int64_t j = 0; j < count; ++j)
    c.data[j * c.column_stride] =
        bias.data != nullptr ? sums[j] + bias.data[j * bias.column_stride] : sums[j];
}

/// `matmul` or `linear`.
template <class T>
class eigen_matmul final : public eigen_product<T> {
  using typename eigen_product<T>::run_of;

 public:
  eigen_matmul(const external_call& job, bool is_linear)
      : eigen_product<T>(job), p_(job, is_linear, gemm::lanes<T>) {
    this->batch_ = p_.batch;
    this->m_ = p_.m;
    this->k_ = p_.k;
    this->n_ = p_.n;
  }

 private:
  void read(T* to, const gemm::matrices& all, const run_of& from) const {
    gather_run(to, p_.at<const T>(all, from.matrix).from(from.row, from.column).data, all.column_stride,
               from.count);
  }
  void read_left(T* to, const run_of& from) const override { read(to, p_.a, from); }
  void read_right(T* to, const run_of& from) const override { read(to, p_.b, from); }
  void write(const run_of& to, const T* sums) const override {
    write_sums(p_, to.matrix, to.row, to.column, sums, to.count);
  }

  gemm::problem p_;
};

}  // namespace dyn::detail
