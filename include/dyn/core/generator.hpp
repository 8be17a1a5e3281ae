// The state behind random ops.
#pragma once

#include <atomic>
#include <dyn/core/containers.hpp>
#include <dyn/core/linking.hpp>

namespace dyn {

/// A seed, and how many numbers have been drawn with it. One thread may use it at a time.
class generator {
 public:
  constexpr explicit generator(std::uint64_t seed = 0) : seed_(seed) {}

  /// Starts again from a seed.
  void manual_seed(std::uint64_t seed) { *this = generator(seed); }
  /// What it last started from.
  std::uint64_t seed() const { return seed_; }
  /// How many numbers have been drawn or skipped.
  std::uint64_t offset() const { return offset_; }
  /// Skips `count` numbers.
  void discard(std::uint64_t count) { offset_ += count; }

 private:
  std::uint64_t seed_;
  std::uint64_t offset_ = 0;
};

/// This thread's generator. Until they are seeded, no two threads draw the same numbers.
DYN_SHARED inline generator& default_generator() {
  static constinit std::atomic<std::uint64_t> threads{0};
  thread_local generator own(detail::mix(1, 2 * threads.fetch_add(1, std::memory_order_relaxed)));
  return own;
}

/// Seeds this thread's generator.
inline void manual_seed(std::uint64_t seed) { default_generator().manual_seed(seed); }

namespace detail {
/// A seed for another generator. It uses up one number of this one.
inline std::uint64_t split_seed(generator& source) {
  source.discard(1);
  return mix(mix(1, source.seed()), source.offset());
}
}  // namespace detail

}  // namespace dyn
