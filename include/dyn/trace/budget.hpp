// How much a compiled function may record, plan and keep.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dyn::detail::budget {

/// The most plans that one function keeps, and the most ops in them. Each limit grows to twice what one call
/// has needed. Past either limit, the least recently used plan is dropped.
inline constexpr std::size_t plans = 256;
inline constexpr std::size_t nodes = std::size_t{1} << 18;
/// The most ops in the plans of one call, or of any function. A small plan counts as `least_nodes`.
inline constexpr std::size_t most_nodes = std::size_t{1} << 21;
inline constexpr std::size_t least_nodes = 256;

/// A function may compile this many graphs in a row, and a call that has begun to compile may go on
/// compiling. After that a new graph runs eagerly, unless it keeps coming back; each `hits_per_compile` runs
/// of a plan earn one more compile.
inline constexpr std::int64_t compiles = 64;
inline constexpr std::int64_t hits_per_compile = 16;
inline constexpr std::uint32_t misses_to_compile = 16;

/// A trace of this many ops is cut at the same point of a loop as the last cut, so that the pieces share a
/// plan. At twice as many it is cut anywhere.
inline constexpr std::size_t trace_length = 32768;
/// A trace is also cut once it keeps this much memory alive that nothing else needs, or has taken this much
/// for snapshots of borrowed memory.
inline constexpr std::size_t wasted_bytes = std::size_t{32} << 20;
inline constexpr std::size_t snapshot_bytes = std::size_t{1} << 30;

/// After each run of this many calls, a function gives back the large buffers that none of them needed.
inline constexpr std::uint32_t recent_calls = 8;

}  // namespace dyn::detail::budget
