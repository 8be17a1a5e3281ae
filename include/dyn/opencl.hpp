// Adds the devices "opencl", "opencl:1" and so on. It needs OpenCL's headers, and links nothing.
//
// One source file of a program is enough to include it.
#pragma once

#include <dyn/dyn.hpp>
#include <dyn/targets/gpu/target.hpp>
#include <dyn/targets/opencl/driver.hpp>

namespace dyn::detail::opencl {

inline std::unique_ptr<gpu::driver> open_driver(std::size_t index) {
  if (const std::string& problem = loader->library.problem(); !problem.empty())
    fail<device_error>(
        {"OpenCL is not installed: ", problem, "; install an ICD loader and your device's driver"});
  loader->process.check("OpenCL");
  const std::vector<cl_device_id> present = find_devices();
  if (present.empty())
    fail<device_error>({"OpenCL has no device; install your device's driver, or PoCL for the processor"});
  if (index >= present.size())
    fail<device_error>(
        {"there is no device \"opencl:", index, "\": OpenCL has ", present.size(), ", counted from 0"});
  return std::make_unique<driver>(present[index]);
}

inline const bool is_known =
    gpu::add_device_kind({.name = "opencl",
                          .count = [] { return find_devices().size(); },
                          .open =
                              [](std::size_t index) {
                                return gpu::open_target("opencl", index, [&] { return open_driver(index); });
                              },
                          .is_gpu = [](std::size_t index) { return is_real_gpu(find_devices().at(index)); }});

}  // namespace dyn::detail::opencl
