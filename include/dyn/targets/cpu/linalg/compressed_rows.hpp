// A sparse matrix in compressed rows, and the loops over its entries.
//
// Any position may be bad in arrays that come from a file or an `Eigen::Map`. The loops check nothing, since
// a test for each entry would cost as much as its arithmetic. `inspect` checks many at once, before they run.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <dyn/math/packet.hpp>
#include <limits>
#include <utility>

namespace dyn::detail::sparse {

/// Some entries, rows or columns. `last` is one past them.
struct range {
  std::int64_t first, last;
};

/// The least and the greatest of many numbers.
template <class Index>
class bounds {
  using packet = simd::packet<Index>;
  static constexpr auto lanes = static_cast<std::int64_t>(packet::lanes);

 public:
  DYN_INLINE void add(const Index* numbers, range places) {
    std::int64_t k = places.first;
    for (; k + lanes <= places.last; k += lanes) add(packet::load(numbers + k));
    for (; k < places.last; ++k) add(packet(numbers[k]));
  }
  /// If no number was added, the first is the larger.
  std::pair<Index, Index> least_and_greatest() const {
    std::pair<Index, Index> found{least_[0], greatest_[0]};
    for (std::size_t lane = 1; lane < packet::lanes; ++lane)
      found = {std::min(found.first, least_[lane]), std::max(found.second, greatest_[lane])};
    return found;
  }

 private:
  DYN_INLINE void add(packet numbers) {
    least_.v = numbers.v < least_.v ? numbers.v : least_.v;
    greatest_.v = numbers.v > greatest_.v ? numbers.v : greatest_.v;
  }

  packet least_ = std::numeric_limits<Index>::max(), greatest_ = Index{-1};
};

/// Whether none of the numbers from `places.first` to `places.last`, both included, is less than the one
/// before.
template <class Index>
bool ascends(const Index* numbers, range places) {
  using packet = simd::packet<Index>;
  constexpr auto lanes = static_cast<std::int64_t>(packet::lanes);
  packet falls = Index{0};
  std::int64_t k = places.first;
  for (; k + lanes <= places.last; k += lanes)
    falls = falls | (packet::load(numbers + k + 1) < packet::load(numbers + k));
  return !simd::any(falls) && std::is_sorted(numbers + k, numbers + places.last + 1);
}

template <class T, class Index>
struct compressed_rows {
  const T* values;
  const Index *indices, *starts, *counts;  // `counts` is null if each row ends where the next starts
  std::int64_t rows, columns, capacity;

  /// The entries of a valid row.
  range entries_of(std::int64_t row) const {
    return {starts[row], counts != nullptr ? starts[row] + counts[row] : starts[row + 1]};
  }

  /// Returns whether all the positions in these rows are valid. If so, `reach` gets a range that holds their
  /// columns.
  bool inspect(range some, range& reach) const {
    if (starts[some.first] < 0 || starts[some.last] > capacity || !ascends(starts, some)) return false;
    bounds<Index> seen;
    if (counts == nullptr) seen.add(indices, {starts[some.first], starts[some.last]});
    for (std::int64_t row = some.first; counts != nullptr && row < some.last; ++row) {
      if (counts[row] < 0 || counts[row] > starts[row + 1] - starts[row]) return false;
      seen.add(indices, entries_of(row));
    }
    const auto [least, greatest] = seen.least_and_greatest();
    if (least < 0 || greatest >= columns) return false;
    reach = {least, std::int64_t{greatest} + 1};
    return true;
  }
};

/// The thread count decides which copy of a loop adds a term, so the compiler must not choose how each one
/// rounds.
template <class T>
DYN_INLINE T multiply_add(T a, T b, T c) {
  return simd::has_fma ? std::fma(a, b, c) : a * b + c;
}

/// The rows of a block are inspected together, and stay in cache from then until their last use.
inline constexpr std::int64_t block_rows = 512;

/// Up to `block_rows` valid rows, in one form whether or not there are gaps between them.
template <class T, class Index>
class row_block {
 public:
  row_block(const compressed_rows<T, Index>& a, range rows)
      : values_(a.values),
        indices_(a.indices),
        starts_(a.starts + rows.first),
        ends_(a.counts != nullptr ? own_ends_ : starts_ + 1),
        first_(rows.first),
        count_(rows.last - rows.first) {
    for (std::int64_t i = 0; a.counts != nullptr && i < count_; ++i)
      own_ends_[i] = starts_[i] + a.counts[first_ + i];
  }
  row_block(const row_block&) = delete;
  row_block& operator=(const row_block&) = delete;

  /// Sets `Width` neighbouring elements in the block's rows of `out`, which is the matrix times `x`. The rows
  /// of `x` and of `out` are `stride` apart, which may be a constant.
  template <int Width, class Stride>
  [[gnu::noinline]] void gather(const T* x, T* out, Stride stride) const {
    const T* const values = values_;
    const Index* const indices = indices_;
    for (std::int64_t i = 0; i < count_; ++i) {
      T sums[Width] = {};
      for (std::int64_t k = starts_[i], end = ends_[i]; k < end; ++k) {
        const T* const factors = x + indices[k] * std::int64_t{stride};
#pragma GCC unroll 16
        for (int c = 0; c < Width; ++c) sums[c] += values[k] * factors[c];
      }
#pragma GCC unroll 16
      for (int c = 0; c < Width; ++c) out[(first_ + i) * stride + c] = sums[c];
    }
  }

  /// Adds the block's terms to `Width` neighbouring elements in the rows of `out`, which is the transposed
  /// matrix times `x`. It changes only the rows for which `is_owned` holds. The rows of `x` and of `out` are
  /// `stride` apart.
  template <int Width, class Stride, class IsOwned>
  [[gnu::noinline]] void scatter(const T* x, T* out, Stride stride, IsOwned is_owned) const {
    const T* const values = values_;
    const Index* const indices = indices_;
    for (std::int64_t i = 0; i < count_; ++i) {
      T factors[Width];
      for (int c = 0; c < Width; ++c) factors[c] = x[(first_ + i) * stride + c];
      for (std::int64_t k = starts_[i], end = ends_[i]; k < end; ++k) {
        if (!is_owned(indices[k])) continue;
        const T value = values[k];
        T* const sums = out + indices[k] * std::int64_t{stride};
        for (int c = 0; c < Width; ++c) sums[c] = multiply_add(value, factors[c], sums[c]);
      }
    }
  }

 private:
  Index own_ends_[block_rows];
  const T* values_;
  const Index *indices_, *starts_, *ends_;
  std::int64_t first_, count_;
};

}  // namespace dyn::detail::sparse
