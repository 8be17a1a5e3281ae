// The functions of the OpenCL ICD loader that dyn calls, and the devices that it finds.
#pragma once

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifndef CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#endif
#include <CL/cl.h>

#include <algorithm>
#include <dyn/targets/gpu/shared_library.hpp>
#include <vector>

namespace dyn::detail::opencl {

struct api {
  gpu::shared_library library{"libOpenCL.so.1"};
  gpu::process_guard process;
  DYN_IMPORT(clGetPlatformIDs);
  DYN_IMPORT(clGetDeviceIDs);
  DYN_IMPORT(clGetDeviceInfo);
  DYN_IMPORT(clCreateContext);
  DYN_IMPORT(clReleaseContext);
  DYN_IMPORT(clCreateCommandQueue);
  DYN_IMPORT(clReleaseCommandQueue);
  DYN_IMPORT(clCreateBuffer);
  DYN_IMPORT(clReleaseMemObject);
  DYN_IMPORT(clEnqueueMigrateMemObjects);
  DYN_IMPORT(clEnqueueWriteBuffer);
  DYN_IMPORT(clEnqueueReadBuffer);
  DYN_IMPORT(clSetEventCallback);
  DYN_IMPORT(clWaitForEvents);
  DYN_IMPORT(clReleaseEvent);
  DYN_IMPORT(clCreateProgramWithSource);
  DYN_IMPORT(clCreateProgramWithBinary);
  DYN_IMPORT(clBuildProgram);
  DYN_IMPORT(clGetProgramInfo);
  DYN_IMPORT(clGetProgramBuildInfo);
  DYN_IMPORT(clReleaseProgram);
  DYN_IMPORT(clCreateKernel);
  DYN_IMPORT(clReleaseKernel);
  DYN_IMPORT(clSetKernelArg);
  DYN_IMPORT(clEnqueueNDRangeKernel);
  DYN_IMPORT(clFlush);
  DYN_IMPORT(clFinish);
};

DYN_SHARED inline constinit immortal<api> loader;

inline bool is_out_of_memory(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES ||
         status == CL_OUT_OF_HOST_MEMORY;
}

inline void check(cl_int status, std::string_view doing) {
  if (status == CL_SUCCESS) return;
  fail<device_error>({"OpenCL failed to ", doing,
                      is_out_of_memory(status) ? ": it is out of memory or resources" : "", " (error ",
                      status, ")"});
}

template <class T>
T device_info(cl_device_id device, cl_device_info which) {
  T value{};
  check(loader->clGetDeviceInfo(device, which, sizeof value, &value, nullptr), "describe a device");
  return value;
}

/// Reads a text through one of the functions that first give its size.
template <class Query>
std::string query_text(Query query) {
  std::size_t size = 0;
  check(query(0, nullptr, &size), "give the size of a text");
  std::string text(size, '\0');
  check(query(size, text.data(), nullptr), "give a text");
  return text.substr(0, text.find('\0'));
}

inline std::string device_text(cl_device_id device, cl_device_info which) {
  return query_text([&](std::size_t size, void* to, std::size_t* needed) {
    return loader->clGetDeviceInfo(device, which, size, to, needed);
  });
}

/// A simulator such as Oclgrind claims to be every type of device.
inline bool is_real_gpu(cl_device_id device) {
  cl_device_type type = 0;
  loader->clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, nullptr);
  return (type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU)) == CL_DEVICE_TYPE_GPU;
}

/// The devices of every platform, with the GPUs first. It is empty if OpenCL is missing.
inline std::vector<cl_device_id> find_devices() {
  std::vector<cl_device_id> all;
  cl_uint count = 0;
  if (!loader->library.problem().empty() || !loader->process.is_same_process() ||
      loader->clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS)
    return all;
  std::vector<cl_platform_id> platforms(count);
  if (count == 0 || loader->clGetPlatformIDs(count, platforms.data(), nullptr) != CL_SUCCESS) return all;
  for (cl_platform_id platform : platforms) {
    if (loader->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    std::vector<cl_device_id> own(count);
    if (loader->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, own.data(), nullptr) == CL_SUCCESS)
      all.insert(all.end(), own.begin(), own.end());
  }
  // The GPUs come first. `std::stable_partition` would make Clang warn about libstdc++'s own code.
  for (auto next = all.begin(), each = next; each != all.end(); ++each) {
    if (is_real_gpu(*each)) std::rotate(next++, each, each + 1);
  }
  return all;
}

}  // namespace dyn::detail::opencl
