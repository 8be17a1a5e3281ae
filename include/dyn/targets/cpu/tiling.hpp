// The sizes that a loop's tile is chosen by.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dyn::detail::tiling {

/// The bytes of one value in a tile. Half a dozen such values fit in the half of an L1 cache that is left
/// when another thread shares the core.
inline constexpr std::int64_t tile_bytes = 2048;
/// A loop that moves more bytes than this waits for memory. Its tiles are smaller, and prefetch later ones.
inline constexpr double cached_bytes = 12e6;
/// The most that is prefetched for each step of a tile.
inline constexpr std::int64_t prefetched_bytes = 2048;
/// With more ops than this, a tile's calls are worked out anew each time, which a larger tile pays for.
inline constexpr std::size_t long_body = 160;
/// The elements in a tile of a loop of one op, which keeps nothing in cache and only needs to spread the cost
/// of a call.
inline constexpr std::int64_t lone_op_elements = 8192;
/// The most elements in a tile of an epilogue, and in one of its rows.
inline constexpr std::int64_t epilogue_elements = 2048, epilogue_row = 256;
/// Shorter rows than this run several to a kernel call, with repeated operands spread out for it.
inline constexpr std::int64_t short_run = 128;
/// A row of this many packets gets its own call, rather than being copied to join other rows.
inline constexpr std::uint32_t least_row_packets = 4;
/// Rows shorter than this are reduced with the packets running down the columns.
inline constexpr std::int64_t narrow_row = 16;
/// A row of more packets than this is reduced in blocks, which a generated kernel can do in its registers.
inline constexpr std::int64_t long_row_packets = 16;
/// Rows in a tile whose columns are read from memory: a few cache lines of floats.
inline constexpr std::int64_t block_rows = 64;
/// Rows in a tile whose columns are summed.
inline constexpr std::int64_t summed_rows = 8;
/// A reduction that spans tiles is dealt into at most this many parts, for the threads to share.
inline constexpr std::int64_t max_parts = 64;
/// A part has its own accumulators, so it should cover enough tiles to be worth them.
inline constexpr std::int64_t least_part_tiles = 4;
/// A generated kernel that is all of its loop gets tiles of about this many cycles.
inline constexpr std::int64_t generated_tile_cycles = 8192;
/// A generated kernel with shifted loads gets tiles this many times as large, since cutting one into pieces
/// takes time.
inline constexpr std::int64_t shifted_tile_scale = 4;
/// The most copies of an op that unrolling makes.
inline constexpr std::int64_t most_unrolled = 256;
/// A row is cut at a multiple of this, which is whole packets of any type on any machine.
inline constexpr std::int64_t cut_multiple = 64;

}  // namespace dyn::detail::tiling
