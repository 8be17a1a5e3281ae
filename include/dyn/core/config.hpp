// Build switches and the attributes that the whole library shares.
#pragma once

#include <cstddef>

// The engine's non-template code lives in the *_impl.hpp files. By default they are inline and every program
// includes them. With DYN_SEPARATE_CORE, one source file includes <dyn/core.hpp> and the others only link.
#ifdef DYN_SEPARATE_CORE
#define DYN_HOT
#else
#define DYN_HOT inline
#endif

// Only the path of a warm call is worth inlining. Keeping the rest out of line, and optimising planning and
// reporting for size, shortens every user's build.
#define DYN_CORE [[gnu::noinline]] DYN_HOT
#define DYN_COLD [[gnu::cold]] DYN_CORE

namespace dyn {

/// The most dimensions a tensor can have.
inline constexpr std::size_t max_rank = 8;

}  // namespace dyn
