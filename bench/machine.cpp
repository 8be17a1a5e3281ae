// Measures the two limits of the roofline.
#include "machine.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <limits>
#include <tuple>
#include <utility>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace bench {
namespace {

using lanes [[gnu::vector_size(vector_bits / 8)]] = float;
constexpr std::int64_t line_bytes = 64, page_bytes = 4096;

/// Calls `work` on each thread, with the thread's number and the count of threads.
template <class Work>
void on_all_threads(const Work& work) {
#ifdef _OPENMP
#pragma omp parallel
  work(omp_get_thread_num(), omp_get_num_threads());
#else
  work(0, 1);
#endif
}

/// Runs independent chains of multiply-adds, enough of them to hide the latency of each.
template <int... Chain>
void multiply_and_add(int steps, std::integer_sequence<int, Chain...> /*chains*/) {
  volatile float unknown = 0.5;
  const lanes factor = lanes{} + unknown, term = lanes{} + unknown;
  lanes sums[] = {(term + static_cast<float>(Chain))...};
  for (int i = 0; i < steps; ++i) ((sums[Chain] = sums[Chain] * factor + term), ...);
  const lanes total = (sums[Chain] + ...);
  asm volatile("" : : "m"(total));
}

void copy_lanes(std::byte* to, const std::byte* from, std::int64_t bytes) {
  for (std::int64_t line = 0; line < bytes; line += line_bytes) {
#pragma GCC unroll 4
    for (std::int64_t at = 0; at < line_bytes; at += sizeof(lanes))
      std::memcpy(to + line + at, from + line + at, sizeof(lanes));
    asm volatile("" : : : "memory");  // or the loop becomes a call of memcpy
  }
}

}  // namespace

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double peak_flops() {
  constexpr int chains = 12, steps = 1 << 22;
  int threads = 1;
  const double seconds = seconds_of([&] {
    on_all_threads([&](int member, int members) {
      if (member == 0) threads = members;
      multiply_and_add(steps, std::make_integer_sequence<int, chains>{});
    });
  });
  return 2.0 * chains * steps * threads * vector_bits / 32 / seconds;
}

parallel_copy::parallel_copy(std::int64_t traffic)
    : lines_(traffic / 2 / line_bytes + 1), memory_(2 * lines_ * line_bytes + 2 * page_bytes, std::byte{1}) {
  const int calls = static_cast<int>(std::clamp<std::int64_t>((1 << 17) / lines_, 1, 1000));
  const bool is_large = lines_ > 1 << 18;  // so that one thread cannot win, and a trial takes long
  std::tuple best(std::numeric_limits<double>::max(), true, true);
  for (int trial = 0; trial < (is_large ? 2 : 12); ++trial) {
    uses_memcpy_ = trial % 2 == 0;
    uses_threads_ = trial % 4 < 2;
    copy();
    best = std::min(best, {seconds_per_call(calls), uses_memcpy_, uses_threads_});
  }
  std::tie(std::ignore, uses_memcpy_, uses_threads_) = best;
}

double parallel_copy::seconds_per_call(int calls) {
  const double seconds = seconds_of([&] {
    for (int i = 0; i < calls; ++i) copy();
  });
  return seconds / calls;
}

void parallel_copy::copy() {
  const std::int64_t bytes = lines_ * line_bytes;
  std::byte* const from = memory_.data() + -reinterpret_cast<std::uintptr_t>(memory_.data()) % line_bytes;
  // Half a page apart, a load is never mistaken for a store that has the same low bits.
  std::byte* const to = from + (bytes + page_bytes - 1) / page_bytes * page_bytes + page_bytes / 2;
  const auto share = [&](int member, int members) {
    const std::int64_t first = lines_ * member / members * line_bytes;
    const std::int64_t count = lines_ * (member + 1) / members * line_bytes - first;
    if (uses_memcpy_)
      std::memcpy(to + first, from + first, count);
    else
      copy_lanes(to + first, from + first, count);
  };
  if (uses_threads_)
    on_all_threads(share);
  else
    share(0, 1);
}

}  // namespace bench
