// Runs a matrix routine on each element of a batch, and moves matrices between tensors and Eigen.
//
// Every routine computes in `double`, whatever the tensors hold: a decomposition takes seconds to compile,
// and so is compiled once. Each is a template on `Real` only so that a program which does not use it pays
// nothing.
#pragma once

#include <dyn/core/eigen.hpp>
#include <dyn/core/floats.hpp>
#include <dyn/kernel/external.hpp>
#include <dyn/kernel/linalg/large_stack.hpp>
#include <exception>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace dyn::detail::matrices {

/// Each must keep the size that it is first given: if Eigen 3.4 runs out of memory in a later `resize`, it
/// frees the old elements twice.
template <class Real>
using matrix = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor>;

/// One matrix of `float` or `double` in a tensor. Strides count elements.
struct matrix_ref {
  std::byte* data;
  dtype type;
  std::int64_t rows, columns, row_stride, column_stride;

  matrix_ref transposed(bool wanted = true) const {
    return wanted ? matrix_ref{data, type, columns, rows, column_stride, row_stride} : *this;
  }
  /// Moves on by `count` elements.
  void skip(std::int64_t count) { data += count * static_cast<std::int64_t>(element_size(type)); }
  /// With the rows, and the columns too if `both`, in the opposite order.
  matrix_ref reversed(bool both) const {
    matrix_ref result{data, type, rows, columns, -row_stride, both ? -column_stride : column_stride};
    result.skip((rows - 1) * row_stride + (both ? (columns - 1) * column_stride : 0));
    return result;
  }
  /// Takes a row-major matrix off the front of a packed result.
  matrix_ref take(std::int64_t height, std::int64_t width) {
    const matrix_ref front{data, type, height, width, width, 1};
    skip(height * width);
    return front;
  }

  double get(std::int64_t i, std::int64_t j) const {
    const std::int64_t at = i * row_stride + j * column_stride;
    return type == dtype::float32 ? reinterpret_cast<const float*>(data)[at]
                                  : reinterpret_cast<const double*>(data)[at];
  }
  /// Sets each element to `value(i, j)`.
  template <class Value>
  void fill(const Value& value) const {
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j) {
        const std::int64_t at = i * row_stride + j * column_stride;
        if (type == dtype::float32)
          reinterpret_cast<float*>(data)[at] = static_cast<float>(value(i, j));
        else
          reinterpret_cast<double*>(data)[at] = value(i, j);
      }
    }
  }
};

template <class Real>
void load(matrix<Real>& to, const matrix_ref& from) {
  to.resize(from.rows, from.columns);
  for (std::int64_t j = 0; j < from.columns; ++j) {
    for (std::int64_t i = 0; i < from.rows; ++i) to.coeffRef(i, j) = from.get(i, j);
  }
}

/// Stores the top left corner of `from`.
template <class Real>
void store(const matrix_ref& to, const matrix<Real>& from) {
  to.fill([&](std::int64_t i, std::int64_t j) { return from.coeff(i, j); });
}

/// One element of the batch, which is the first `rank` dimensions of the result.
struct batch_item {
  std::string_view op;
  const external_call& job;
  std::size_t rank;
  std::int64_t number;
  /// For an op that gives a status: the sizes of the matrix that comes before it in the packed result.
  std::int64_t result_rows = -1, result_columns = 0;

  /// The array's last `own` dimensions at this place; the others broadcast. A vector is a column.
  matrix_ref of(const array_ref& array, std::size_t own = 2) const {
    const std::size_t lead = array.sizes.size() - own;
    matrix_ref m{array.data,
                 array.type,
                 own > 0 ? array.sizes[lead] : 1,
                 own > 1 ? array.sizes[lead + 1] : 1,
                 own > 0 ? array.strides[lead] : 0,
                 own > 1 ? array.strides[lead + 1] : 0};
    std::int64_t rest = number;
    for (std::size_t back = 1; back <= lead && array.data != nullptr; ++back) {
      const std::int64_t size = job.out.sizes[rank - back];
      if (array.sizes[lead - back] != 1) m.skip(rest % size * array.strides[lead - back]);
      rest /= size;
    }
    return m;
  }
  matrix_ref input() const { return of(job.in[0]); }
  matrix_ref output() const {
    matrix_ref whole = of(job.out, job.out.sizes.size() - rank);
    return gives_status() ? whole.take(result_rows, result_columns) : whole;
  }

  bool gives_status() const { return result_rows >= 0; }
  void set_status(std::int64_t status) const {
    matrix_ref rest = of(job.out, 1);
    rest.take(result_rows, result_columns);
    rest.take(1, 1).fill([&](std::int64_t, std::int64_t) { return static_cast<double>(status); });
  }
  /// The matrix has failed at a pivot, counted from 1. That is the status, or else an error.
  [[gnu::cold]] void fail_at(std::int64_t pivot, std::string_view problem) const {
    if (!gives_status()) refuse(problem);
    output().fill([](std::int64_t, std::int64_t) { return quiet_nan<double>(); });
    set_status(pivot);
  }

  [[noreturn, gnu::cold]] void refuse(std::string_view problem) const {
    if (rank == 0) fail<error>({op, ": the matrix ", problem});
    extents place(rank, 0);
    std::int64_t rest = number;
    for (std::size_t d = rank; d-- > 0; rest /= job.out.sizes[d]) place[d] = rest % job.out.sizes[d];
    fail<error>({op, ": the matrix at batch index ", place, " ", problem});
  }
};

/// `Routine`, with a status after its result in place of an error. The result has the shape of the last
/// operand, which is a vector if a second attribute says so.
template <class Routine>
struct with_status {
  Routine routine;

  void operator()(batch_item item) {
    const bool is_vector = item.job.attributes.size() > 1 && item.job.attributes[1] != 0;
    const matrix_ref model = item.of(item.job.in.back(), is_vector ? 1 : 2);
    item.result_rows = model.rows;
    item.result_columns = model.columns;
    item.set_status(0);
    routine(item);
  }
};

/// Keeps Eigen's products on this thread. Their blocking, and so their rounding, depends on the team's size.
class serial_eigen {
 public:
  serial_eigen(const serial_eigen&) = delete;
  serial_eigen& operator=(const serial_eigen&) = delete;
#ifdef _OPENMP
  serial_eigen() : outer_(omp_get_max_threads()) { omp_set_num_threads(1); }
  ~serial_eigen() { omp_set_num_threads(outer_); }

 private:
  int outer_;
#else
  serial_eigen() = default;
#endif
};

/// After `Eigen::setNbThreads`, only being inside a team stops Eigen from starting its own.
inline bool needs_team_to_stay_serial() {
#ifdef _OPENMP
  if (Eigen::nbThreads() <= 1 || omp_get_num_threads() > 1) return false;
  if (!forks.in_child) {
    shareable_cycles += first_team_cycles;  // so this team cannot be put off
    return true;
  }
  Eigen::setNbThreads(1);  // a forked child can start no team, Eigen's or ours
#endif
  return false;
}

/// Calls a `Routine` on each element of the batch. Each thread has its own, which keeps its memory from one
/// matrix to the next. Of several failures, the first in the batch is thrown.
template <class Routine>
void for_each_matrix(std::string_view op, const external_call& job, std::size_t batch_rank) {
  std::int64_t count = 1;
  for (std::size_t d = 0; d < batch_rank; ++d) count *= job.out.sizes[d];
  if (count == 0) return;
  const matrix_ref first = batch_item{op, job, batch_rank, 0}.input();
  const auto area = static_cast<double>(first.rows * first.columns);
  const double cycles = 500 + area * static_cast<double>(20 + std::min(first.rows, first.columns));
  const int team =
      job.team(static_cast<double>(count) * cycles, count);  // while OpenMP's default still holds
  [[maybe_unused]] const serial_eigen one_thread;
  const int threads = std::max(team, needs_team_to_stay_serial() ? 2 : 1);
  constexpr std::int64_t few_elements = 1024;
  const auto is_large = [&](const array_ref& array) {
    std::int64_t elements = 1;
    for (std::size_t back = 1; back <= std::min<std::size_t>(array.sizes.size(), 2); ++back)
      elements *= array.sizes[array.sizes.size() - back];
    return elements > few_elements;
  };
  const bool may_need_large_stack = any_of(job.in, is_large) || is_large(job.out);
  std::vector<std::exception_ptr> failures(static_cast<std::size_t>(threads));
  parallel_for(threads, count, [&](int member, std::int64_t from, std::int64_t to) {
    const auto attempt = [&](const auto& work) {
      try {
        work();
      } catch (...) {
        failures[static_cast<std::size_t>(member)] = std::current_exception();
      }
    };
    auto share = [&]() __attribute__((noinline)) {
      attempt([&] {
        Routine routine;
        for (std::int64_t number = from; number < to; ++number)
          routine(batch_item{op, job, batch_rank, number});
      });
    };
    if (!may_need_large_stack || !has_small_stack()) return share();
    auto on_its_own = [&] {
      [[maybe_unused]] const serial_eigen still_one_thread;
      share();
    };
    attempt([&] { run_on_large_stack(on_its_own); });
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace dyn::detail::matrices
