// Factors small matrices several at a time, with one in each lane of a packet.
//
// Only the usual case is done here. A matrix that is nearly singular, or whose pivots are huge, tiny or NaN,
// is left to the general routine.
#pragma once

#include <dyn/kernel/linalg/batch.hpp>
#include <dyn/math/packet.hpp>
#include <limits>

// The rows from `first` on. With a fixed size the loop is unrolled, so that the elements stay in registers.
// NOLINTBEGIN(bugprone-macro-parentheses): `i` is a name
#define DYN_FOR_ROWS(i, first) \
  _Pragma("GCC unroll 4") for (std::size_t i = (first), end_of_##i = rows(); i < end_of_##i; ++i)
// NOLINTEND(bugprone-macro-parentheses)

namespace dyn::detail::matrices {

/// Matrices of `N` rows, or of any number up to `most_small_rows` if that is 0.
template <std::size_t N, class Real>
class lane_matrices {
 public:
  using packet = simd::packet<Real>;
  using mask = simd::mask<Real>;
  static constexpr std::size_t room = N != 0 ? N : most_small_rows;
  using column = packet[room];

  explicit lane_matrices(std::int64_t rows) : rows_(static_cast<std::size_t>(rows)) {}
  DYN_INLINE std::size_t rows() const { return N != 0 ? N : rows_; }

  /// An LU decomposition with partial pivoting. Returns the lanes that it serves.
  DYN_INLINE mask factor(const lane_ref& from) {
    from.load<N, N>(columns_[0], room);
    mask is_usual = -1;
    DYN_FOR_ROWS (k, 0) {
      DYN_FOR_ROWS (i, k + 1) {
        swaps_[k][i] = simd::abs(columns_[k][i]) > simd::abs(columns_[k][k]);
        DYN_FOR_ROWS (j, 0) swap_if(swaps_[k][i], columns_[j][k], columns_[j][i]);
      }
      // The general routine calls a pivot lost if it is below the rounding error of the terms that cancelled.
      constexpr Real margin = 16 * std::numeric_limits<Real>::epsilon();
      packet least = Real{0x1p-120};
      DYN_FOR_ROWS (j, 0) least = j < k ? least + simd::abs(columns_[j][k] * columns_[k][j]) * margin : least;
      const packet pivot = columns_[k][k];
      is_usual = is_usual & (simd::abs(pivot) > least) & (simd::abs(pivot) < Real{0x1p120});
      DYN_FOR_ROWS (i, k + 1) {
        columns_[k][i] = columns_[k][i] / pivot;
        DYN_FOR_ROWS (j, k + 1) columns_[j][i] = columns_[j][i] - columns_[k][i] * columns_[j][k];
      }
    }
    return is_usual;
  }

  DYN_INLINE packet determinant() const {
    packet product = Real{1};
    DYN_FOR_ROWS (k, 0) {
      product = product * columns_[k][k];
      DYN_FOR_ROWS (i, k + 1)
        product = product ^ (simd::bits_as<Real>(swaps_[k][i]) & simd::minus_zero<packet>());
    }
    return product;
  }

  /// Replaces a right side with its solution.
  DYN_INLINE void solve(column& x) const {
    DYN_FOR_ROWS (k, 0) {
      DYN_FOR_ROWS (i, k + 1) swap_if(swaps_[k][i], x[k], x[i]);
    }
    DYN_FOR_ROWS (k, 0) {
      DYN_FOR_ROWS (i, k + 1) x[i] = x[i] - columns_[k][i] * x[k];
    }
    DYN_FOR_ROWS (step, 0) {
      const std::size_t i = rows() - 1 - step;
      DYN_FOR_ROWS (j, i + 1) x[i] = x[i] - columns_[j][i] * x[j];
      x[i] = x[i] / columns_[i][i];
    }
  }

  DYN_INLINE void store_inverse(const lane_ref& to) const {
    column inverse[room];
    DYN_FOR_ROWS (j, 0) {
      DYN_FOR_ROWS (i, 0) inverse[j][i] = Real(i == j ? 1 : 0);
      solve(inverse[j]);
    }
    to.store<N, N>(inverse[0], room);
  }

  /// Stores the lower Cholesky factor of the lower triangle of `from`. Returns the lanes that have one.
  DYN_INLINE mask cholesky(const lane_ref& to, const lane_ref& from) {
    from.load<N, N>(columns_[0], room);
    mask is_usual = -1;
    DYN_FOR_ROWS (k, 0) {
      column& own = columns_[k];
      is_usual = is_usual & (own[k] > Real{0}) & (own[k] <= std::numeric_limits<Real>::max());
      own[k] = simd::sqrt(own[k]);
      DYN_FOR_ROWS (i, k + 1) own[i] = own[i] / own[k];
      DYN_FOR_ROWS (j, k + 1) {
        columns_[j][k] = Real{0};
        DYN_FOR_ROWS (i, j) columns_[j][i] = columns_[j][i] - own[i] * own[j];
      }
    }
    to.store<N, N>(columns_[0], room);
    return is_usual;
  }

 private:
  DYN_INLINE static void swap_if(mask wanted, packet& a, packet& b) {
    const packet first = simd::select(wanted, b, a);
    b = simd::select(wanted, a, b);
    a = first;
  }

  std::size_t rows_;
  column columns_[room];
  mask swaps_[room][room];  // whether step `k` exchanged its row with row `i`
};

}  // namespace dyn::detail::matrices

#undef DYN_FOR_ROWS
