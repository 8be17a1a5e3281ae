// The device that dyn's contenders run on.
#pragma once

#include <cstdlib>
#include <dyn/core/device.hpp>

namespace bench {

/// The value of DYN_BENCH_DEVICE, or null. It may be read before `main`, when no device can be opened yet.
inline const char* device_name() { return std::getenv("DYN_BENCH_DEVICE"); }  // NOLINT(concurrency-mt-unsafe)

inline dyn::device chosen_device() { return device_name() != nullptr ? device_name() : "cpu"; }

}  // namespace bench
