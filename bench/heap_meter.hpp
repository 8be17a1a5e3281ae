// Measures how much memory the program holds through operator new.
#pragma once

#include <cstdint>

namespace bench {

/// Counts the allocated bytes from zero while it lives. At other times, allocation has no extra cost.
class heap_meter {
 public:
  heap_meter();
  heap_meter(const heap_meter&) = delete;
  heap_meter& operator=(const heap_meter&) = delete;
  ~heap_meter();

  /// Forgets the peak so far, but not the bytes that are still held.
  void restart_peak();
  std::int64_t peak_bytes() const;
};

}  // namespace bench
