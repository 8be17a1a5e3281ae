// The settings and the log of the test double, which is one library that stands in for NVIDIA's driver,
// cuBLASLt and cuDNN, and that passes NVRTC's calls on to the real one.
//
// Queued work runs only when it is waited for, so a missing wait shows. Copies, products and convolutions are
// computed on the host. Kernels are checked against their signatures and logged, but compute nothing.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

namespace fake {

/// The devices, by their numbers.
enum device : int { sm_80, sm_90, newer_than_nvrtc, older_than_nvrtc, device_count };

struct launch {
  unsigned groups = 0;
  std::vector<std::uint64_t> words;
  friend bool operator==(const launch&, const launch&) = default;
};

/// A test sets these, and the double reads them.
struct settings {
  int devices = device_count;
  int driver_version = 0;  // 0 for that of the headers
  std::size_t largest_allocation = std::numeric_limits<std::size_t>::max();
  bool has_shut_down = false;  // as the driver has when static destructors run

  /// Injects one failure: the API function of this name succeeds `successes` times, and then returns
  /// `status`.
  struct {
    std::string function;
    int status = 0;
    int successes = 0;
  } failure;
};

/// The double writes these, and a test reads them.
struct history {
  std::vector<std::string> broken_rules;
  std::map<std::string, int> calls;  // by the function's name, without a suffix such as _v2
  std::vector<launch> launches;      // those that have run
  std::vector<std::string> sources;  // that NVRTC was given
  bool may_have_narrowed = false;    // the last library call was allowed to round its floats
};

extern settings wanted;
extern history seen;

/// The handles and allocations that have been made and not destroyed, and the contexts that are retained.
std::size_t live_objects();
/// The copies, launches and library calls that have not run yet.
std::size_t queued_work();

}  // namespace fake
