// Keeps one copy of dyn's state in a program that is made of several shared libraries.
#pragma once

#include <dyn/core/config.hpp>
#include <dyn/system/own_library.hpp>

#define DYN_QUOTE(word) #word
#define DYN_VERSION_TAG(major, minor, patch) "dyn_" DYN_QUOTE(major) "_" DYN_QUOTE(minor) "_" DYN_QUOTE(patch)
#if defined(_LIBCPP_VERSION)
#define DYN_LIBRARY_TAG "_libcxx"
#elif defined(_GLIBCXX_DEBUG)
#define DYN_LIBRARY_TAG "_debug"
#elif defined(_GLIBCXX_USE_CXX11_ABI) && !_GLIBCXX_USE_CXX11_ABI
#define DYN_LIBRARY_TAG "_old_abi"
#else
#define DYN_LIBRARY_TAG ""
#endif

// DYN_SHARED marks a variable of which the process must have only one, even under -fvisibility=hidden. Its
// symbol names what its layout depends on, so libraries that disagree on that each keep their own.
#define DYN_SHARED                                                                                   \
  DYN_VISIBLE[[gnu::abi_tag(DYN_VERSION_TAG(DYN_VERSION_MAJOR, DYN_VERSION_MINOR, DYN_VERSION_PATCH) \
                                DYN_LIBRARY_TAG)]]
