// Lets the op table, the fuzzer and the device tests run on any device.
#pragma once

#include <cstdlib>
#include <dyn/core/device.hpp>

namespace expect {

/// The device that DYN_TEST_DEVICE names, or the CPU.
inline dyn::device test_device() {
  static const char* const name = std::getenv("DYN_TEST_DEVICE");  // NOLINT(concurrency-mt-unsafe)
  return name != nullptr ? name : "cpu";
}

}  // namespace expect
