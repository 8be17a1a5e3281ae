// Files: safetensors, npy, Chrome traces, saved graphs and replay. It needs nlohmann/json, and includes
// <dyn/dyn.hpp>.
#pragma once

#include <dyn/chrome_trace.hpp>
#include <dyn/dyn.hpp>
#include <dyn/io/declarations.hpp>
#include <dyn/npy.hpp>
#include <dyn/safetensors.hpp>

#ifndef DYN_SEPARATE_IO
#include <dyn/io/core.hpp>
#endif

namespace dyn::detail::io {

/// Including this header is what lets a program record its failures.
inline const bool records_failures = (record_failure = &write_failure) != nullptr;

}  // namespace dyn::detail::io
