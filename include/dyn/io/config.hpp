// The build switch of the file layer, its options and its limits.
#pragma once

#include <cstddef>
#include <cstdint>

// By default the file layer is inline, like the rest. With DYN_SEPARATE_IO, one source file includes
// <dyn/io/core.hpp>, and the others only link.
#ifdef DYN_SEPARATE_IO
#define DYN_IO
#else
#define DYN_IO inline
#endif

namespace dyn {

/// How the elements of a safetensors file are loaded.
enum class file_access : std::uint8_t {
  map,   // large tensors are read from the file as they are used, so it must not be changed in place
  copy,  // all are read at once, and nothing that then happens to the file matters
};

/// The longest header of a file or index of shards, in bytes. A saved graph is part of its file's header.
inline constexpr std::size_t max_header_bytes = 100'000'000;
/// The deepest that arrays and objects can nest in a file's JSON.
inline constexpr std::size_t max_json_depth = 256;
/// The version of the graph format that `save_graph` writes. `load_graph` reads it and all earlier ones.
inline constexpr int graph_format_version = 1;
/// The most failures that are recorded in one folder.
inline constexpr int max_recorded_failures = 32;

}  // namespace dyn
