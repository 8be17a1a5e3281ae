// Times a piece of work for the examples.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>

/// The median of several runs, so that a slow first one does not count.
double milliseconds(const auto& work) {
  std::array<double, 31> runs{};
  for (double& run : runs) {
    const auto start = std::chrono::steady_clock::now();
    work();
    run = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(runs.begin(), runs.end());
  return runs[runs.size() / 2];
}
