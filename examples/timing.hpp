// Times a piece of work for the examples.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>

using stopwatch = std::chrono::steady_clock;

inline double seconds_since(stopwatch::time_point start) {
  return std::chrono::duration<double>(stopwatch::now() - start).count();
}

/// The median time of several runs, so that a slow first one does not count.
template <std::size_t Runs = 31>
double milliseconds(const auto& work) {
  std::array<double, Runs> runs{};
  for (double& run : runs) {
    const auto start = stopwatch::now();
    work();
    run = std::chrono::duration<double, std::milli>(stopwatch::now() - start).count();
  }
  std::sort(runs.begin(), runs.end());
  return runs[runs.size() / 2];
}
