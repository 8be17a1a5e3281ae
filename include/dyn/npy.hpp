// The part of <dyn/io.hpp> that reads and writes NumPy's arrays. It needs no more than <dyn/dyn.hpp>, which
// it gives.
#pragma once

#include <dyn/dyn.hpp>
#include <dyn/io/npy_declarations.hpp>

#ifndef DYN_SEPARATE_IO
#include <dyn/io/npy_impl.hpp>
#endif
