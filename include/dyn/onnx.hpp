// Loads ONNX models as compiled functions. It needs protozero and nlohmann/json, and includes <dyn/dyn.hpp>.
//
// Header-only, it compiles every op. With DYN_SEPARATE_IO, <dyn/io/core.hpp> does that once.
#pragma once

#include <dyn/dyn.hpp>
#include <dyn/io/onnx/model.hpp>

#if !__has_include(<protozero/pbf_reader.hpp>)
#error "dyn: <dyn/onnx.hpp> needs protozero; on Debian, install libprotozero-dev"
#elif !defined(DYN_SEPARATE_IO)
#include <dyn/io/onnx/model_impl.hpp>
#endif
