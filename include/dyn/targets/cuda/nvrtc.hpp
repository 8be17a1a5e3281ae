// Compiles a kernel's source for one device with NVRTC.
#pragma once

#include <nvrtc.h>

#include <dyn/targets/cuda/api.hpp>
#include <memory>
#include <vector>

namespace dyn::detail::cuda {

struct nvrtc_api {
  gpu::shared_library library{join({"libnvrtc.so.", toolkit_major})};
  DYN_IMPORT(nvrtcVersion);
  DYN_IMPORT(nvrtcGetErrorString);
  DYN_IMPORT(nvrtcGetNumSupportedArchs);
  DYN_IMPORT(nvrtcGetSupportedArchs);
  DYN_IMPORT(nvrtcCreateProgram);
  DYN_IMPORT(nvrtcDestroyProgram);
  DYN_IMPORT(nvrtcCompileProgram);
  DYN_IMPORT(nvrtcGetProgramLogSize);
  DYN_IMPORT(nvrtcGetProgramLog);
  DYN_IMPORT(nvrtcGetCUBINSize);
  DYN_IMPORT(nvrtcGetCUBIN);
  DYN_IMPORT(nvrtcGetPTXSize);
  DYN_IMPORT(nvrtcGetPTX);
};

DYN_SHARED inline constinit immortal<nvrtc_api> nvrtc;

/// NVRTC with the options for one device. Many threads may use it at once.
class compiler {
 public:
  /// `architecture` is 90 for the compute capability 9.0.
  compiler(std::string device_name, int architecture) : device_name_(std::move(device_name)) {
    if (!nvrtc->library.problem().empty()) {
      fail<device_error>({"CUDA's compiler NVRTC is not installed: ", nvrtc->library.problem(),
                          "; install the CUDA ", toolkit_major,
                          " toolkit, and put its lib64 folder on LD_LIBRARY_PATH"});
    }
    check(nvrtc->nvrtcVersion(&major_, &minor_), "give its version");
    const int target = newest_up_to(architecture);
    // For a device that is newer than NVRTC, the driver finishes the work from PTX.
    gives_ptx_ = target != architecture;
    // Every operation rounds as IEEE 754 says, so that results have the CPU's bits.
    options_ = {join({"--gpu-architecture=", gives_ptx_ ? "compute_" : "sm_", target}),
                "--fmad=false",
                "--ftz=false",
                "--prec-div=true",
                "--prec-sqrt=true",
                "--disable-warnings"};
    // This leaves out declarations that no kernel uses, and so saves time.
    if (major_ > 12 || minor_ >= 4) options_.emplace_back("--minimal");
  }

  /// NVRTC's version and options.
  std::string identity() const {
    std::string words = join({"NVRTC ", major_, ".", minor_});
    for (const std::string& option : options_) append(words, {" ", option});
    return words;
  }

  /// Gives a cubin or PTX, either of which the driver loads.
  std::string compile(const std::string& source) const {
    nvrtcProgram program = nullptr;
    check(nvrtc->nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr),
          "read a kernel");
    const std::unique_ptr<nvrtcProgram, decltype(nvrtc->nvrtcDestroyProgram)> destroys(
        &program, nvrtc->nvrtcDestroyProgram);
    const auto read = [&](auto get_size, auto get_bytes) {
      std::size_t size = 0;
      check(get_size(program, &size), "give the size of its output");
      std::string bytes(size, '\0');
      check(get_bytes(program, bytes.data()), "give its output");
      return bytes;
    };

    std::vector<const char*> options;
    options.reserve(options_.size());
    for (const std::string& option : options_) options.push_back(option.c_str());
    const nvrtcResult status =
        nvrtc->nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
    if (status != NVRTC_SUCCESS) {
      const std::string log = read(nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog);
      fail<device_error>({"NVRTC failed to compile a kernel for ", device_name_, " (",
                          nvrtc->nvrtcGetErrorString(status), "):\n", log.substr(0, log.find('\0'))});
    }
    return gives_ptx_ ? read(nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX)
                      : read(nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN);
  }

 private:
  static void check(nvrtcResult status, std::string_view doing) {
    if (status != NVRTC_SUCCESS)
      fail<device_error>({"NVRTC failed to ", doing, " (", nvrtc->nvrtcGetErrorString(status), ")"});
  }

  /// The newest architecture that NVRTC knows and the device can run.
  int newest_up_to(int architecture) const {
    int count = 0, newest = 0;
    check(nvrtc->nvrtcGetNumSupportedArchs(&count), "count its architectures");
    std::vector<int> ascending(static_cast<std::size_t>(count));
    check(nvrtc->nvrtcGetSupportedArchs(ascending.data()), "list its architectures");
    for (const int known : ascending) newest = known <= architecture ? known : newest;
    if (newest != 0) return newest;
    fail<device_error>({device_name_, " has the compute capability ", architecture / 10, ".",
                        architecture % 10, ", which is too old for CUDA ", major_,
                        "; build with an older toolkit, or use the device \"opencl\""});
  }

  std::string device_name_;
  int major_ = 0, minor_ = 0;
  bool gives_ptx_ = false;
  std::vector<std::string> options_;
};

}  // namespace dyn::detail::cuda
