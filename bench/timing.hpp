// Times repeated calls of a function, for the benchmarks that run in one process.
#pragma once

#include <chrono>
#include <functional>

/// Makes `times` calls, and returns the mean seconds of one.
inline double mean_seconds(const std::function<void()>& call, int times) {
  const auto start = std::chrono::steady_clock::now();
  for (int k = 0; k < times; ++k) call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / times;
}
