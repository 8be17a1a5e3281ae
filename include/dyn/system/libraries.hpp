// Loads a shared library, and finds its functions. Only the GPU back ends do that.
#pragma once

#ifdef _WIN32
#error "dyn: the GPU back ends do not support Windows; leave out <dyn/cuda.hpp> and <dyn/opencl.hpp>"
#endif

#include <dlfcn.h>

namespace dyn::detail::system {

/// Null if the library cannot be loaded, and `loading_problem` then says why.
inline void* load_library(const char* file) { return ::dlopen(file, RTLD_NOW | RTLD_LOCAL); }
// NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own message
inline const char* loading_problem() { return ::dlerror(); }

/// The address of a function, or null if the library lacks it.
inline void* find_function(void* library, const char* name) { return ::dlsym(library, name); }

}  // namespace dyn::detail::system
