// Files: safetensors, saved graphs and replay. This header needs nlohmann/json, and gives <dyn/dyn.hpp> too.
#pragma once

#include <dyn/dyn.hpp>
#include <dyn/io/declarations.hpp>

#ifndef DYN_SEPARATE_IO
#if !__has_include(<nlohmann/json.hpp>)
#error "<dyn/io.hpp> needs nlohmann/json; on Debian, install nlohmann-json3-dev"
#endif
#include <dyn/io/core.hpp>
#endif

namespace dyn::detail::io {

/// Including this header is what lets a program record its failures.
inline const bool records_failures = (record_failure = &write_failure) != nullptr;

}  // namespace dyn::detail::io
