// Keeps a shared library that includes dyn loaded.
#pragma once

#include <dyn/system/visibility.hpp>

#if defined(__ELF__) && defined(__PIC__) && !defined(__PIE__)

#include <dlfcn.h>

namespace dyn::detail::system {

// Weak, so that nothing need be linked for them. Where they are missing, no library can be unloaded.
static decltype(::dladdr) find_library __attribute__((weakref("dladdr")));
static decltype(::dlopen) open_library __attribute__((weakref("dlopen")));

/// Opens the library that holds a variable. It is not a lambda, for which the dynamic linker could substitute
/// another library's copy.
DYN_PER_LIBRARY inline bool open_library_of(const void* own_variable) {
  Dl_info own{};
  return find_library != nullptr && open_library != nullptr && find_library(own_variable, &own) != 0 &&
         open_library(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}

/// Plans, histories and registries anywhere in the process may point to a library's kernels and names, and
/// the user cannot tell which do. So each library holds a handle on itself, and `dlclose` leaves it mapped.
DYN_PER_LIBRARY inline const bool stays_loaded = open_library_of(&stays_loaded);

}  // namespace dyn::detail::system

#endif
