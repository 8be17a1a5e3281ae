// Measures how much memory the program holds through operator new.
#pragma once

#include <cstdint>

namespace bench {

/// Counts while it lives, from zero; at other times allocation costs what it always does.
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
