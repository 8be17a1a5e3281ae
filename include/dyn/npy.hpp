// The part of <dyn/io.hpp> that reads and writes NumPy's arrays. It includes <dyn/dyn.hpp>, and needs no
// other library.
#pragma once

#include <dyn/dyn.hpp>
#include <dyn/io/npy_declarations.hpp>

#ifndef DYN_SEPARATE_IO
#include <dyn/io/npy_impl.hpp>
#endif
