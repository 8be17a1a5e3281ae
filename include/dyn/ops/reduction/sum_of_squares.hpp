// The sum of squares behind every variance and Euclidean norm, in units in which it neither overflows nor
// underflows.
//
// The plain sum of the squares says whether the elements are huge or tiny. If they are, they are first
// multiplied by a power of two, which is exact. All other elements are multiplied by 1.
#pragma once

#include <dyn/ops/pointwise/math.hpp>
#include <dyn/ops/reduction/reduce.hpp>
#include <optional>

namespace dyn::detail {

/// What the squares are taken about.
enum class squares_about : std::uint8_t { zero, mean };

/// Sums of squares along some axes. Each statistic keeps the reduced axes, with the size 1. A backward pass
/// builds this again and saves nothing: in one graph, its ops are common subexpressions.
template <class T, squares_about About>
class sum_of_squares {
  static constexpr bool single = sizeof(T) == 4;
  /// Between these two, a sum of squares has lost nothing to the limits of the range.
  static constexpr T least = T(single ? 0x1p-80 : 0x1p-800), most = T(single ? 0x1p124 : 0x1p1000);
  /// Below this, elements are scaled up. It leaves room for deviations in their last digits.
  static constexpr T tiny = T(single ? 0x1p-44 : 0x1p-400);
  static constexpr T step = T(single ? 0x1p84 : 0x1p600);

 public:
  /// `eps`, a scalar or a tensor, is what will be added to the mean square.
  template <class Eps = T>
  sum_of_squares(const tensor<T>& x, dim_set axes, const Eps& eps = T{0})
      : axes_(as_dims(axes)), count_(folded_count<T>(sizes_of(x), axes)) {
    tensor<T> centre;
    if constexpr (About == squares_about::mean) centre = dyn::mean(x, axes_, true);
    if (runs_at_once()) {
      if constexpr (About == squares_about::mean)
        add_up(x - centre);
      else
        add_up(x);
      if (is_in_range(total_ + eps)) return;
    }
    const tensor<T> plain = dyn::sum(x * x, axes_, true);
    factor_ = dyn::where(plain > most, 1 / step, dyn::where(plain < tiny, step, T{1}));
    if constexpr (About == squares_about::mean) {
      const tensor<T> scaled_centre = centre * *factor_;
      add_up(x * *factor_ - scaled_centre);
    } else {
      add_up(x * *factor_);
    }
  }

  /// How many elements each sum has.
  const tensor<T>& count() const { return count_; }
  /// The sum of the squares of the terms.
  const tensor<T>& total() const { return total_; }
  /// Moves out the terms: the scaled elements, or their deviations from the mean. The statement that uses the
  /// result may overwrite their memory.
  auto take_terms() {
    if constexpr (About == squares_about::mean)
      return std::move(terms_) - drift_;
    else
      return std::move(terms_);
  }

  /// A length in the units of the terms, from one in those of the elements.
  tensor<T> scaled(const tensor<T>& length) const { return factor_ ? tensor<T>(length * *factor_) : length; }
  /// A length in the units of the elements, from one in those of the terms.
  tensor<T> unscaled(const tensor<T>& length) const {
    return factor_ ? tensor<T>(length / *factor_) : length;
  }

  /// `1 / sqrt(total())`, and 0 where the total is 0.
  tensor<T> inverse_root() const {
    const tensor<bool> is_zero = total_ == 0;
    return dyn::where(is_zero, 0, dyn::rsqrt(dyn::where(is_zero, 1, total_)));
  }

  /// `1 / sqrt(mean square + eps)`, as a factor for the terms and as one for the elements themselves.
  struct scales {
    tensor<T> for_terms, for_elements;
  };
  template <class Eps>
  scales standardising_scales(const Eps& eps) const {
    const tensor<T> mean_square = total_ / count_;
    if (!factor_) {
      const tensor<T> scale = dyn::rsqrt(mean_square + eps);
      return {scale, scale};
    }
    // Scaling could take eps out of range, so the two are added in the elements' units wherever they fit.
    const tensor<T>& factor = *factor_;
    const tensor<T> spread = mean_square / factor / factor + eps;
    const tensor<bool> fits = dyn::logical_and(spread >= least, spread <= most);
    const tensor<T> scale = dyn::rsqrt(dyn::where(fits, spread, mean_square + factor * eps * factor));
    return {dyn::where(fits, scale / factor, scale), dyn::where(fits, scale, scale * factor)};
  }

 private:
  static bool is_in_range(const tensor<T>& totals) {
    for (const T total : totals.to_vector()) {
      if (!is_finite(total) || total < least || total > most) return false;
    }
    return true;
  }

  /// The mean has been rounded, so the deviations have a small mean of their own. Taking that off too makes
  /// equal elements give exactly 0 (Chan, Golub and LeVeque's corrected two-pass algorithm).
  void add_up(tensor<T> terms) {
    terms_ = std::move(terms);
    const tensor<T> squares = dyn::sum(terms_ * terms_, axes_, true);
    if constexpr (About == squares_about::mean) {
      drift_ = dyn::mean(terms_, axes_, true);
      total_ = dyn::clamp(squares - drift_ * drift_ * count_, 0);
    } else {
      total_ = squares;
    }
  }

  dims axes_;
  tensor<T> count_, terms_, drift_, total_;
  std::optional<tensor<T>> factor_;  // not set where it is known to be 1
};

template <class T>
using squared_deviations = sum_of_squares<T, squares_about::mean>;
template <class T>
using squared_elements = sum_of_squares<T, squares_about::zero>;

}  // namespace dyn::detail
