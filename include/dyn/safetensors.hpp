// The part of <dyn/io.hpp> that reads and writes safetensors. It needs nlohmann/json, and includes
// <dyn/dyn.hpp>.
#pragma once

#include <dyn/dyn.hpp>
#include <dyn/io/safetensors_declarations.hpp>

#ifndef DYN_SEPARATE_IO
#include <dyn/io/safetensors_impl.hpp>
#endif
