// Matrices where they lie in a tensor: one at a time for Eigen, or one for each lane of a packet.
#pragma once

#include <algorithm>
#include <dyn/core/dtype.hpp>
#include <dyn/core/eigen.hpp>
#include <dyn/core/floats.hpp>
#include <dyn/core/span.hpp>
#include <dyn/math/packet.hpp>
#include <utility>

namespace dyn::detail::matrices {

/// A matrix of this type must keep the size that it is first given: if Eigen 3.4 runs out of memory in a
/// later `resize`, it frees the old elements twice.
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

template <class Real>
matrix_ref ref_to(matrix<Real>& a) {
  return {reinterpret_cast<std::byte*>(a.data()), dtype_of<Real>, a.rows(), a.cols(), 1, a.rows()};
}

template <class Real>
void multiply(matrix<Real>& product, const matrix<Real>& left, const matrix<Real>& right) {
  product.noalias() = left * right;
}

template <class Real>
bool is_all_finite(const matrix<Real>& a) {
  return std::all_of(a.data(), a.data() + a.size(), [](Real x) { return is_finite(x); });
}

/// The most rows of a matrix that is factored in one lane of a packet.
inline constexpr std::int64_t most_small_rows = 8;

/// Matrices that follow one another in a batch, one for each lane of a packet of doubles.
struct lane_ref {
  static constexpr std::int64_t lanes = simd::packet<double>::lanes;
  matrix_ref first;
  std::int64_t stride;         // from one to the next, in elements
  std::int64_t count = lanes;  // the lanes past it repeat the last

  void advance() { first.skip(count * stride); }
  lane_ref transposed(bool wanted = true) const { return {first.transposed(wanted), stride, count}; }
  lane_ref column(std::int64_t j) const {
    lane_ref one = *this;
    one.first.skip(j * std::exchange(one.first.column_stride, 0));
    one.first.columns = 1;
    return one;
  }

  /// Element (i, j) goes to, or comes from, `packets[j * room + i]`. Unless `Rows` is 0, these are the sizes
  /// of the matrix, and every lane has one.
  template <std::size_t Rows, std::size_t Columns, class Real>
  DYN_INLINE void load(simd::packet<Real>* packets, std::size_t room) const {
    for_each_element<Rows, Columns>(room, [&]<class T, std::size_t... L>(
                                              std::size_t k, T* at, auto lane,
                                              std::index_sequence<L...>) __attribute__((always_inline)) {
      packets[k] = simd::packet<Real>(typename simd::packet<Real>::raw{static_cast<Real>(at[lane(L)])...});
    });
  }
  template <std::size_t Rows, std::size_t Columns, class Real>
  DYN_INLINE void store(const simd::packet<Real>* packets, std::size_t room) const {
    for_each_element<Rows, Columns>(
        room, [&]<class T, std::size_t... L>(std::size_t k, T* at, auto lane, std::index_sequence<L...>)
                  __attribute__((always_inline)) { ((at[lane(L)] = static_cast<T>(packets[k][L])), ...); });
  }

 private:
  template <std::size_t Rows, std::size_t Columns, class Visit>
  DYN_INLINE void for_each_element(std::size_t room, Visit visit) const {
    const matrix_ref m = first;  // locals, so that the stores cannot seem to change them
    const auto lane = [last = Rows != 0 ? lanes - 1 : count - 1, gap = stride](std::int64_t number) {
      return std::min(number, last) * gap;
    };
    const auto walk = [&](auto* data) __attribute__((always_inline)) {
      const auto element = [&](std::int64_t i, std::int64_t j) __attribute__((always_inline)) {
        visit(static_cast<std::size_t>(j) * room + static_cast<std::size_t>(i),
              data + i * m.row_stride + j * m.column_stride, lane, std::make_index_sequence<lanes>{});
      };
      if constexpr (Rows != 0) {
#pragma GCC unroll 16
        for (std::size_t k = 0; k < Rows * Columns; ++k) element(k % Rows, k / Rows);
      } else {
        for (std::int64_t j = 0; j < m.columns; ++j) {
          for (std::int64_t i = 0; i < m.rows; ++i) element(i, j);
        }
      }
    };
    m.type == dtype::float32 ? walk(reinterpret_cast<float*>(m.data))
                             : walk(reinterpret_cast<double*>(m.data));
  }
};

/// The operands and the result of a routine on small matrices.
struct lane_job {
  lane_ref a, b, out;
  span<const std::int64_t> attributes;
};

}  // namespace dyn::detail::matrices
