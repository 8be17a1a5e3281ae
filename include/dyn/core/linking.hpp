// Keeps dyn's state whole in a program that is made of several shared libraries.
#pragma once

#include <dyn/core/config.hpp>

#if defined(__ELF__) && defined(__PIC__) && !defined(__PIE__)
#include <dlfcn.h>
#define DYN_IN_SHARED_LIBRARY
#endif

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
#define DYN_SHARED                                                                                         \
  [[                                                                                                       \
    gnu::visibility("default"),                                                                            \
    gnu::abi_tag(DYN_VERSION_TAG(DYN_VERSION_MAJOR, DYN_VERSION_MINOR, DYN_VERSION_PATCH) DYN_LIBRARY_TAG) \
  ]]
// What each library has for itself, so that a variable's initialiser runs in each.
#define DYN_PER_LIBRARY [[gnu::visibility("hidden")]]

#ifdef DYN_IN_SHARED_LIBRARY
namespace dyn::detail {

// Weak, so that nothing need be linked for them. Where they are missing, no library can be unloaded.
static decltype(::dladdr) find_library __attribute__((weakref("dladdr")));
static decltype(::dlopen) open_library __attribute__((weakref("dlopen")));

/// Not a lambda, for which the dynamic linker could substitute another library's copy.
DYN_PER_LIBRARY inline bool open_library_of(const void* own_variable) {
  Dl_info own{};
  return find_library != nullptr && open_library != nullptr && find_library(own_variable, &own) != 0 &&
         open_library(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}

/// Plans, histories and registries anywhere in the process may point to a library's kernels and names, and
/// the user cannot tell which do. So each library holds a handle on itself, and `dlclose` leaves it mapped.
DYN_PER_LIBRARY inline const bool stays_loaded = open_library_of(&stays_loaded);

}  // namespace dyn::detail
#undef DYN_IN_SHARED_LIBRARY
#endif
