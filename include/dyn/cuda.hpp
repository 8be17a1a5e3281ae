// Adds the devices "cuda", "cuda:1" and so on. It needs the CUDA toolkit's headers, and links nothing.
//
// One source file of a program is enough to include it.
#pragma once

#if !__has_include(<cuda.h>) || !__has_include(<nvrtc.h>) || !__has_include(<cublasLt.h>)
#error "<dyn/cuda.hpp> needs the CUDA toolkit's headers; add -isystem /usr/local/cuda/include"
#endif

#include <dyn/dyn.hpp>
#include <dyn/targets/cuda/driver.hpp>
#include <dyn/targets/gpu/target.hpp>

namespace dyn::detail::cuda {

inline device_id open_numbered(std::size_t index) {
  return gpu::open_target("cuda", index, [&] { return open_driver(index); });
}

inline const bool is_known = gpu::add_device_kind(
    {.name = "cuda", .count = &count_devices, .open = &open_numbered, .is_gpu = [](std::size_t /*index*/) {
       return true;
     }});

}  // namespace dyn::detail::cuda
