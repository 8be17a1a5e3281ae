// Factors small matrices several at a time, with one in each lane of a packet.
//
// Only the usual case is done here. A matrix that is nearly singular, or whose pivots are huge, tiny or NaN,
// is left to the general routine.
#pragma once

#include <dyn/math/packet.hpp>
#include <dyn/targets/cpu/linalg/batch.hpp>
#include <limits>

// The rows from `first` on. With a fixed size the loop is unrolled, so that the elements stay in registers.
// NOLINTBEGIN(bugprone-macro-parentheses): `i` is a name
#define DYN_FOR_ROWS(i, first) \
  _Pragma("GCC unroll 4") for (std::size_t i = (first), end_of_##i = rows(); i < end_of_##i; ++i)
// NOLINTEND(bugprone-macro-parentheses)

namespace dyn::detail::matrices {

/// Matrices of `N` rows, or of any number up to `most_small_rows` if that is 0. They are loaded and stored
/// through anything that has those members of `lane_ref`.
template <std::size_t N, class Real, class Packet = simd::packet<Real>>
class lane_matrices {
 public:
  using packet = Packet;
  using mask = simd::mask_of<Packet>;
  static constexpr std::size_t room = N != 0 ? N : most_small_rows;
  using column = packet[room];

  explicit lane_matrices(std::int64_t rows) : rows_(static_cast<std::size_t>(rows)) {}
  DYN_INLINE std::size_t rows() const { return N != 0 ? N : rows_; }

  /// An LU decomposition with partial pivoting. Returns the lanes in which it succeeded.
  DYN_INLINE mask factor(const auto& from) {
    from.template load<N, N>(columns_[0], room);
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

  /// Stores the determinant, or with `Inverts` the inverse. Returns the lanes in which it succeeded.
  ///
  /// Two or three rows need pivots only if the terms of the determinant cancel, or may leave the range.
  /// Otherwise cofactors are as accurate, and take a third of the time.
  template <bool Inverts>
  DYN_INLINE mask store_inverse_or_determinant(const auto& to, const auto& from) {
    column result[room];
    const bool has_cofactors = N != 4 && (rows() == 2 || rows() == 3);
    mask is_done = 0;
    const auto by_pivots = [&]() __attribute__((always_inline)) {
      const mask is_usual = factor(from);
      const auto keep = [&](packet& known, packet found) __attribute__((always_inline)) {
        known = has_cofactors ? simd::select(is_done, known, found) : found;
      };
      if constexpr (Inverts) {
        DYN_FOR_ROWS (j, 0) {
          column x;
          DYN_FOR_ROWS (i, 0) x[i] = Real(i == j ? 1 : 0);
          solve(x);
          DYN_FOR_ROWS (i, 0) keep(result[j][i], x[i]);
        }
      } else {
        keep(result[0][0], determinant());
      }
      is_done = is_done | is_usual;
    };
    if (has_cofactors) {
      from.template load<N, N>(columns_[0], room);
      is_done = by_cofactors<Inverts>(result);
    }
    if constexpr (std::same_as<packet, simd::packet<Real>>) {
      if (!has_cofactors || !simd::all(is_done)) by_pivots();
    } else if (has_cofactors) {
      const auto for_each_result = [&](auto visit) {
        for (std::size_t k = 0; k < (Inverts ? rows() * rows() : 1); ++k)
          visit(result[k / rows()][k % rows()]);
      };
      redo_unless_all(is_done, for_each_result, by_pivots);
    } else {
      by_pivots();
    }
    if constexpr (Inverts)
      to.template store<N, N>(result[0], room);
    else
      to.template store<N != 0, 1>(result[0], 1);
    return is_done;
  }

  /// Stores the lower Cholesky factor of the lower triangle of `from`. Returns the lanes that have one.
  DYN_INLINE mask cholesky(const auto& to, const auto& from) {
    from.template load<N, N>(columns_[0], room);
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
    to.template store<N, N>(columns_[0], room);
    return is_usual;
  }

 private:
  template <bool Inverts>
  DYN_INLINE mask by_cofactors(column* result) const {
    const std::size_t n = rows();
    const auto cofactor = [&](std::size_t i, std::size_t j, packet& size) __attribute__((always_inline)) {
      if (n == 2) {
        size = simd::abs(columns_[1 - j][1 - i]);
        return i == j ? columns_[1 - j][1 - i] : -columns_[1 - j][1 - i];
      }
      const std::size_t a = (i + 1) % n, b = (i + 2) % n, p = (j + 1) % n, q = (j + 2) % n;
      const packet first = columns_[p][a] * columns_[q][b], second = columns_[q][a] * columns_[p][b];
      size = simd::abs(first) + simd::abs(second);
      return first - second;
    };
    packet total = Real{0}, terms = Real{0}, elements = Real{0}, size;
    DYN_FOR_ROWS (j, 0) {
      total = total + columns_[j][0] * cofactor(0, j, size);
      terms = terms + simd::abs(columns_[j][0]) * size;
      DYN_FOR_ROWS (i, 0) elements = Inverts || i == 0 ? elements + simd::abs(columns_[j][i]) : elements;
    }
    result[0][0] = total;
    if constexpr (Inverts) {
      const packet scale = Real{1} / total;
      DYN_FOR_ROWS (j, 0) {
        DYN_FOR_ROWS (i, 0) result[j][i] = cofactor(j, i, size) * scale + Real{0};
      }
    }
    return (simd::abs(total) > terms * Real{0x1p-4} + Real{0x1p-200}) & (elements < Real{0x1p100});
  }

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
