// Folds a sum or a product again, slowly and with no limit on the exponent, if its result is out of range.
//
// The mean of 3e38 and 3e38 fits a float, though their sum does not.
#pragma once

#include <dyn/ir/loop_kernel.hpp>
#include <dyn/math/symbolic.hpp>
#include <dyn/targets/cpu/unbounded.hpp>

namespace dyn::detail {

/// `Op` is a reduction that says whether it `can_underflow`. With `Products`, the elements are those of two
/// blocks, multiplied.
template <class Op, std::floating_point T, bool Products>
class refold {
  using packet = simd::packet<T>;
  static constexpr T least = std::numeric_limits<T>::min(), most = std::numeric_limits<T>::max();

 public:
  /// Recomputes the results of a folded block that are out of range. It has a result for each row with
  /// `of_rows`, or else for each column.
  DYN_INLINE static void where_needed(const fold_block& block, bool of_rows) {
    const std::size_t count = of_rows ? block.rows : block.columns;
    const T* const results = reinterpret_cast<const T*>(block.out);
    simd::mask<T> all_fit = -1;
    std::size_t i = 0;
    for (; i + packet::lanes <= count; i += packet::lanes)
      all_fit = all_fit & fits(packet::load(results + i));
    for (; i < count; ++i) all_fit = all_fit & fits(results[i]);
    if (!simd::all(all_fit)) [[unlikely]]
      mend(block, of_rows);
  }

 private:
  DYN_INLINE static simd::mask<T> fits(packet result) {
    const packet size = simd::abs(result);
    if constexpr (Op::can_underflow)
      return (size >= least) & (size <= most);
    else
      return size <= most;
  }

  [[gnu::cold, gnu::noinline]] static void mend(const fold_block& block, bool of_rows) {
    T* const results = reinterpret_cast<T*>(block.out);
    for (std::size_t i = 0; i < (of_rows ? block.rows : block.columns); ++i) {
      if (!simd::all(fits(results[i]))) results[i] = fold_line(block, of_rows, i, results[i]);
    }
  }

  /// The result for one row or column, where the fast kernel has given `found`.
  static T fold_line(const fold_block& block, bool of_rows, std::size_t line, T found) {
    unbounded total = Op::template identity<double>;
    for (std::size_t k = 0; k < (of_rows ? block.columns : block.rows); ++k) {
      const auto row = static_cast<std::int64_t>(of_rows ? line : k);
      const std::size_t column = of_rows ? k : line;
      T x = reinterpret_cast<const T*>(block.in + row * block.row_stride)[column];
      if constexpr (Products)
        x = (packet(x) *
             reinterpret_cast<const T*>(block.factors + row * block.factor_row_stride)[column])[0];
      const bool explains_it = is_nan(x) || (is_infinite(x) && is_infinite(found)) || (x == 0 && found == 0);
      if (explains_it) return found;
      total = Op::combine(total, unbounded(x));
    }
    return static_cast<T>((total / block.divisor).rounded());
  }
};

/// Traces what `refold` makes of a few terms whose plain sum is `total`, to the same bits.
template <std::floating_point T>
[[gnu::cold]] simd::symbolic<T> trace_resummed(simd::symbolic<T> total, span<const id> terms, bool averages) {
  using wide = simd::symbolic<double>;
  const auto fits = []<class U>(simd::symbolic<U> x) {
    return simd::abs(x) <= std::numeric_limits<U>::max();
  };
  const auto divided = [&]<class U>(simd::symbolic<U> x) {
    return averages ? x / static_cast<U>(terms.size()) : x;
  };
  const auto resum = [&]() -> simd::symbolic<T> {
    constexpr double unit = 256;
    wide sum = 0.0, in_units = 0.0;  // the second serves while the first is out of range
    for (const id each : terms) {
      const wide term = simd::convert<double>(simd::symbolic<T>::named(each));
      sum = sum + term;
      if constexpr (std::same_as<T, double>) {
        in_units = in_units + term * (1 / unit);
        sum = simd::select(fits(sum), sum, in_units * unit);
        in_units = simd::select(fits(sum), sum * (1 / unit), in_units);
      }
    }
    if constexpr (std::same_as<T, double>)
      return simd::select(fits(sum), divided(sum), divided(in_units) * unit);
    return simd::convert<T>(divided(sum));
  };
  const simd::symbolic<T> found = divided(total);
  const auto is_in_range = fits(found);
  return simd::if_all(
      is_in_range, [&] { return found; }, [&] { return simd::select(is_in_range, found, resum()); });
}

}  // namespace dyn::detail
