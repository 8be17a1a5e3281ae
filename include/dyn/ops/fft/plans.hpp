// Fourier transforms of lines of any length, through Eigen's FFT module, and each thread's cache of their
// plans.
#pragma once

#include <algorithm>
#include <dyn/core/eigen.hpp>
#include <dyn/core/locks.hpp>
#include <dyn/core/storage.hpp>
#include <dyn/ops/fft/bundle.hpp>
#include <dyn/ops/fft/list.hpp>
#include <dyn/system/threads.hpp>
#include <memory>
#include <mutex>
#include <numbers>
#include <unsupported/Eigen/FFT>
#include <vector>

namespace dyn::detail::fourier {

/// Whether the module does its own arithmetic, and not through FFTW.
#if defined(EIGEN_FFTW_DEFAULT) || defined(EIGEN_MKL_DEFAULT)
inline constexpr bool is_built_in = false;
#else
inline constexpr bool is_built_in = true;
#endif

/// What a transform reads and writes. A real line has half a spectrum, of n / 2 + 1 bins.
enum class direction : std::uint8_t { forward, backward, from_real, to_real };

/// Whether the length has no prime factor above `largest`.
constexpr bool is_smooth(std::int64_t length, std::int64_t largest) {
  for (std::int64_t factor = 2; factor <= largest; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

/// FFTW lets only one thread at a time make or drop a plan.
DYN_SHARED inline std::unique_lock<fork_safe_mutex> lock_planner() {
  static constinit immortal<fork_safe_mutex> mutex;
  return is_built_in ? std::unique_lock<fork_safe_mutex>() : std::unique_lock(*mutex);
}

/// An unscaled transform of `Lanes` lines, with its own buffers, for one thread at a time. Once made, it
/// allocates nothing.
template <class R, std::size_t Lanes>
class line_plan {
 public:
  using scalar = std::conditional_t<is_built_in, bundle<R, Lanes>, R>;
  using number = std::complex<scalar>;

  line_plan(direction way, std::int64_t length) : way_(way), length_(length), padded_(length) {
    if (is_built_in && !is_smooth(length, largest_direct_factor)) {
      for (padded_ = 2 * length - 1; !is_smooth(padded_, 5);) ++padded_;
    }
    for (ref<storage>& buffer : buffers_) buffer = storage::allocate(sizeof(number) * count(padded_));
    if (padded_ != length_) make_chirp();
    std::fill_n(input(), padded_, number(0));
    const auto lock = lock_planner();
    run();  // the module makes its tables on first use
  }

  bool is_for(direction way, std::int64_t length) const { return way == way_ && length == length_; }
  std::int64_t padded_length() const { return padded_; }

  /// Where the caller puts the lines. Real ones lie there as an array of `scalar`.
  number* input() { return reinterpret_cast<number*>(buffers_[0]->data); }
  /// Where `run` leaves the result. Real lines lie there as an array of `scalar`.
  number* output() { return reinterpret_cast<number*>(buffers_[1]->data); }

  /// Transforms `input()` into `output()`. It may overwrite the input.
  void run() {
    const auto points = static_cast<int>(length_);
    if (length_ == 1)  // the module cannot take this length
      output()[0] = whole_input(0);
    else if (padded_ != length_)
      run_as_convolution();
    else if (way_ == direction::forward)
      module_->fwd(output(), input(), points);
    else if (way_ == direction::backward)
      module_->inv(output(), input(), points);
    else if (way_ == direction::from_real)
      module_->fwd(output(), reinterpret_cast<const scalar*>(input()), points);
    else
      module_->inv(reinterpret_cast<scalar*>(output()), input(), points);
  }

 private:
  /// The work of the module's own transform grows with each prime factor of the length. Past this one, the
  /// longer transforms of Bluestein's algorithm take less.
  static constexpr std::int64_t largest_direct_factor = 23;

  using module_type = Eigen::default_fft_impl<scalar>;
  struct drop_module {
    void operator()(module_type* unused) const {
      const auto lock = lock_planner();
      delete unused;
    }
  };

  static std::size_t count(std::int64_t length) { return static_cast<std::size_t>(length); }

  /// Bluestein's algorithm. As 2jk = j^2 + k^2 - (k - j)^2, a transform is a convolution with a chirp, which
  /// transforms of a longer and more convenient length compute.
  void make_chirp() {
    const double sign = way_ == direction::forward || way_ == direction::from_real ? -1 : 1;
    chirp_.resize(count(length_));
    chirp_spectrum_.resize(count(padded_));
    std::fill_n(input(), padded_, number(0));
    for (std::int64_t k = 0; k < length_; ++k) {
      // Whole turns are taken off in integers, where that is exact.
      const double half_turns = static_cast<double>(k * k % (2 * length_)) / static_cast<double>(length_);
      const double angle = sign * std::numbers::pi * half_turns;
      chirp_[count(k)] = number(static_cast<R>(std::cos(angle)), static_cast<R>(std::sin(angle)));
      input()[k] = input()[(padded_ - k) % padded_] = conj(chirp_[count(k)]);
    }
    module_->fwd(chirp_spectrum_.data(), input(), static_cast<int>(padded_));
    for (number& bin : chirp_spectrum_) bin *= scalar(1 / static_cast<R>(padded_));
  }

  /// Element `k` of the whole complex line that the input stands for.
  number whole_input(std::int64_t k) {
    if (way_ == direction::from_real) return reinterpret_cast<const scalar*>(input())[k];
    return way_ == direction::to_real && 2 * k > length_ ? conj(input()[length_ - k]) : input()[k];
  }

  void run_as_convolution() {
    number *const first = output(), *const second = input();
    for (std::int64_t k = 0; k < length_; ++k) first[k] = whole_input(k) * chirp_[count(k)];
    std::fill(first + length_, first + padded_, number(0));
    module_->fwd(second, first, static_cast<int>(padded_));
    // The conjugates turn a forward transform into the inverse, so one table serves both.
    for (std::int64_t k = 0; k < padded_; ++k) first[k] = conj(second[k] * chirp_spectrum_[count(k)]);
    module_->fwd(second, first, static_cast<int>(padded_));
    for (std::int64_t k = 0; k < length_; ++k) {
      const number bin = conj(second[k]) * chirp_[count(k)];
      if (way_ == direction::to_real)
        reinterpret_cast<scalar*>(first)[k] = bin.real();
      else
        first[k] = bin;
    }
  }

  direction way_;
  std::int64_t length_, padded_;
  ref<storage> buffers_[2];
  std::vector<number> chirp_, chirp_spectrum_;
  std::unique_ptr<module_type, drop_module> module_{new module_type};
};

/// One plan for each thread of a parallel loop.
template <class Plan>
using team_plans = std::vector<std::unique_ptr<Plan>>;

/// Plans for at least `members` threads, valid until this thread asks again. It keeps the latest few.
template <class Plan>
const team_plans<Plan>& plans_for(direction way, std::int64_t length, int members) {
  constexpr std::size_t most_kept = 16;
  // The budget for all plans but the latest, counting one buffer for each. A plan takes up to five times
  // that.
  constexpr std::int64_t most_bytes_kept = std::int64_t{32} << 20;
  auto& kept = system::of_this_thread<std::vector<team_plans<Plan>>>();  // the latest first

  auto found = std::find_if(kept.begin(), kept.end(),
                            [&](const team_plans<Plan>& each) { return each[0]->is_for(way, length); });
  if (found == kept.end()) {
    team_plans<Plan> made;
    made.push_back(std::make_unique<Plan>(way, length));
    found = kept.insert(kept.end(), std::move(made));
  }
  std::rotate(kept.begin(), found, found + 1);
  while (std::ssize(kept[0]) < members) kept[0].push_back(std::make_unique<Plan>(way, length));

  std::size_t count = 1;
  for (std::int64_t bytes = 0; count < std::min(kept.size(), most_kept); ++count) {
    bytes += kept[count][0]->padded_length() * std::ssize(kept[count]) *
             std::int64_t{sizeof(typename Plan::number)};
    if (bytes > most_bytes_kept) break;
  }
  kept.resize(count);
  return kept[0];
}

}  // namespace dyn::detail::fourier
