// Build switches and the attributes that the whole library shares.
#pragma once

// The engine's non-template code lives in the *_impl.hpp files. By default they are inline and every program
// includes them. With DYN_SEPARATE_CORE, one source file includes <dyn/core.hpp> and the others only link.
#ifdef DYN_SEPARATE_CORE
#define DYN_CORE
#else
#define DYN_CORE inline
#endif

// Planning and reporting run once for each plan. Optimising them for size shortens every user's build.
#define DYN_COLD [[gnu::cold]] DYN_CORE

#include <cstddef>

namespace dyn {

/// The most dimensions a tensor can have.
inline constexpr std::size_t max_rank = 8;

}  // namespace dyn
