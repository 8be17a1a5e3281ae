// Build switches and the attributes that the whole library shares.
#pragma once

#include <cstddef>
#include <dyn/core/version.hpp>

// The engine's non-template code lives in the *_impl.hpp files. By default they are inline and every program
// includes them. With DYN_SEPARATE_CORE, one source file includes <dyn/core.hpp> and the others only link.
//
// An inline function instantiates all that it uses, even if nothing calls it, but a template does not. So
// DYN_LAZY goes before the declaration and the definition of a function that many programs never reach. It
// helps only if each caller is a template or lazy too.
#ifdef DYN_SEPARATE_CORE
#define DYN_HOT
#define DYN_LAZY
#else
#define DYN_HOT inline
#define DYN_LAZY template <class...>
#endif

// The instruction set decides the width of a packet and how products round, so a program and its core must
// agree on it. An installed core states its own as DYN_CORE_INSTRUCTION_SET.
#if defined(__AVX512F__)
#define DYN_INSTRUCTION_SET 4
#elif defined(__AVX2__)
#define DYN_INSTRUCTION_SET 3
#elif defined(__AVX__)
#define DYN_INSTRUCTION_SET 2
#else
#define DYN_INSTRUCTION_SET 1
#endif
#if defined(DYN_CORE_INSTRUCTION_SET) && DYN_CORE_INSTRUCTION_SET != DYN_INSTRUCTION_SET
#error \
    "dyn: the installed core was built for another instruction set; drop your -march, or install it with yours"
#endif

// Only the path of a warm call is worth inlining. Keeping the rest out of line, and optimising planning and
// reporting for size, shortens every user's build.
#define DYN_CORE [[gnu::noinline]] DYN_HOT
#define DYN_COLD [[gnu::cold]] DYN_CORE

// `DYN_VIRTUAL(pointer, base::method)(...)` calls into a part of the library that a program may not use. For
// a plain virtual call GCC compiles every override, in case it can inline one, and all that those call.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `method` is a name
#define DYN_VIRTUAL(pointer, method) ((*(pointer)).*&method)

namespace dyn {

/// The most dimensions a tensor can have.
inline constexpr std::size_t max_rank = 8;

namespace detail {

/// The CPU is 0, and other devices are numbered as they are opened.
using device_id = unsigned char;
inline constexpr std::size_t max_devices = 16;

}  // namespace detail

}  // namespace dyn
