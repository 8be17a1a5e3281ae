// What the machine can do at best, on OpenMP's current number of threads: copy bytes, and multiply and add.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace bench {

#if defined(__AVX512F__)
inline constexpr int vector_bits = 512;
#elif defined(__AVX__)
inline constexpr int vector_bits = 256;
#else
inline constexpr int vector_bits = 128;
#endif

double seconds_of(const std::function<void()>& work);

/// Floating-point operations a second on floats in registers. A multiply-add counts as two.
double peak_flops();

/// A copy that reads half of `traffic` bytes and writes the other half, in the fastest of several ways: with
/// memcpy or a loop of vectors, on all threads or on one.
class parallel_copy {
 public:
  explicit parallel_copy(std::int64_t traffic);

  double seconds_per_call(int calls);

 private:
  void copy();

  std::int64_t lines_;
  std::vector<std::byte> memory_;
  bool uses_memcpy_ = true, uses_threads_ = true;
};

}  // namespace bench
