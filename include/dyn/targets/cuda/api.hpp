// The functions of NVIDIA's driver that dyn calls, and the devices that it finds.
#pragma once

#include <cuda.h>

#include <dyn/targets/gpu/shared_library.hpp>

static_assert(CUDA_VERSION >= 12000, "<dyn/cuda.hpp> needs the headers of CUDA 12 or later");

namespace dyn::detail::cuda {

/// The toolkit's libraries have this number in their file names.
inline constexpr int toolkit_major = CUDA_VERSION / 1000;

struct api {
  gpu::shared_library library{"libcuda.so.1"};
  gpu::process_guard process;
  DYN_IMPORT(cuInit);
  DYN_IMPORT(cuGetErrorName);
  DYN_IMPORT(cuGetErrorString);
  DYN_IMPORT(cuDriverGetVersion);
  DYN_IMPORT(cuDeviceGetCount);
  DYN_IMPORT(cuDeviceGet);
  DYN_IMPORT(cuDeviceGetName);
  DYN_IMPORT(cuDeviceGetAttribute);
  DYN_IMPORT(cuDevicePrimaryCtxRetain);
  DYN_IMPORT(cuDevicePrimaryCtxRelease);
  DYN_IMPORT(cuCtxPushCurrent);
  DYN_IMPORT(cuCtxPopCurrent);
  DYN_IMPORT(cuCtxSynchronize);
  DYN_IMPORT(cuStreamCreate);
  DYN_IMPORT(cuStreamDestroy);
  DYN_IMPORT(cuStreamSynchronize);
  DYN_IMPORT(cuMemAlloc);
  DYN_IMPORT(cuMemFree);
  DYN_IMPORT(cuMemAllocHost);
  DYN_IMPORT(cuMemFreeHost);
  DYN_IMPORT(cuMemcpyHtoDAsync);
  DYN_IMPORT(cuMemcpyDtoHAsync);
  DYN_IMPORT(cuModuleLoadData);
  DYN_IMPORT(cuModuleGetFunction);
  DYN_IMPORT(cuModuleUnload);
  DYN_IMPORT(cuLaunchKernel);
  DYN_IMPORT(cuStreamBeginCapture);
  DYN_IMPORT(cuStreamEndCapture);
  DYN_IMPORT(cuGraphCreate);
  DYN_IMPORT(cuGraphDestroy);
  DYN_IMPORT(cuGraphAddKernelNode);
  DYN_IMPORT(cuGraphAddChildGraphNode);
  DYN_IMPORT(cuGraphInstantiateWithFlags);
  DYN_IMPORT(cuGraphExecKernelNodeSetParams);
  DYN_IMPORT(cuGraphExecChildGraphNodeSetParams);
  DYN_IMPORT(cuGraphExecDestroy);
  DYN_IMPORT(cuGraphLaunch);
};

DYN_SHARED inline constinit immortal<api> loader;

inline void check(CUresult status, std::string_view doing) {
  if (status == CUDA_SUCCESS) return;
  const char *name = nullptr, *meaning = nullptr;
  if (loader->cuGetErrorName(status, &name) != CUDA_SUCCESS ||
      loader->cuGetErrorString(status, &meaning) != CUDA_SUCCESS)
    fail<device_error>({"CUDA failed to ", doing, " (error ", static_cast<int>(status), ")"});
  fail<device_error>({"CUDA failed to ", doing, ": ", meaning, " (", name, ")"});
}

/// Starts the driver, and gives the number of devices. Throws a `device_error` that says why there is none.
inline std::size_t start_driver() {
  const api& cu = *loader;
  if (!cu.library.problem().empty()) {
    fail<device_error>({"NVIDIA's driver is not installed: ", cu.library.problem(), "; install one for CUDA ",
                        toolkit_major, " or later"});
  }
  cu.process.check("CUDA");
  const CUresult started = cu.cuInit(0);
  if (started == CUDA_ERROR_STUB_LIBRARY) {
    fail<device_error>(
        {"NVIDIA's driver is not installed: libcuda.so.1 is the toolkit's stub; install the driver, and keep "
         "the toolkit's stubs folder off the loader's path"});
  }
  int count = 0, version = 0;
  if (started != CUDA_ERROR_NO_DEVICE) {
    check(started, "start");
    check(cu.cuDeviceGetCount(&count), "count its devices");
  }
  if (count == 0) fail<device_error>({"CUDA has no device; check nvidia-smi and CUDA_VISIBLE_DEVICES"});
  check(cu.cuDriverGetVersion(&version), "give its version");
  if (version / 1000 < toolkit_major) {
    fail<device_error>({"NVIDIA's driver is for CUDA ", version / 1000, ", and this program was built for ",
                        toolkit_major, "; update the driver, or build with an older toolkit"});
  }
  return static_cast<std::size_t>(count);
}

/// The number of devices, or 0 if the driver is missing or does not start.
inline std::size_t count_devices() {
  try {
    return start_driver();
  } catch (const device_error&) {
    return 0;
  }
}

}  // namespace dyn::detail::cuda
