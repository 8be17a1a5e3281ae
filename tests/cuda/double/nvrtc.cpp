// Passes each call on to the real NVRTC, which REAL_NVRTC names, and notes the signature of what it compiles.
#include <dlfcn.h>
#include <nvrtc.h>

#include <sstream>

#include "machine.hpp"

namespace fake {

namespace {

struct program_notes {
  nvrtcProgram real = nullptr;
  std::string source;
  compiled code;
};

program_notes& notes_of(nvrtcProgram program) { return use(reinterpret_cast<program_notes*>(program)); }

template <class Function>
Function* real_function(Function* /*own*/, const char* name) {
  static void* const library = dlopen(std::getenv("REAL_NVRTC"), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  return reinterpret_cast<Function*>(dlsym(library, name));
}

/// `call` takes the real function of the same name as `own`.
template <class Function, class Call>
nvrtcResult forward(Function* own, const char* name, Call call) {
  return answer(name, NVRTC_ERROR_INVALID_INPUT, [&] {
    if (const nvrtcResult status = call(real_function(own, name)); status != NVRTC_SUCCESS)
      throw refusal{status};
  });
}

/// Forwards a call that takes a program and has one output parameter.
template <class Function, class Out>
nvrtcResult query(Function* own, const char* name, nvrtcProgram program, Out* out) {
  return forward(own, name, [&](auto real) { return real(notes_of(program).real, out); });
}

std::vector<std::size_t> pointees_in(const std::string& source) {
  const std::string head = "KERNEL dyn_kernel(";
  const std::size_t first = source.find(head) + head.size();
  std::istringstream parameters(source.substr(first, source.find(')', first) - first));
  std::vector<std::size_t> pointees;
  for (std::string each; std::getline(parameters, each, ',');) {
    std::string qualifier, type;
    std::istringstream(each) >> qualifier >> type;
    const bool is_pointer = type.ends_with('*');
    require(is_pointer || type == "i64" || type == "u64", "a parameter is not of 8 bytes");
    pointees.push_back(is_pointer ? std::stoul(type.substr(1)) / 8 : 0);
  }
  return pointees;
}

template <class Function, class Measure>
nvrtcResult give_binary(Function* own, const char* name, nvrtcProgram program, char* bytes, Measure* measure,
                        const char* measure_name) {
  return forward(own, name, [&](auto real) {
    program_notes& notes = notes_of(program);
    std::size_t size = 0;
    real_function(measure, measure_name)(notes.real, &size);
    const nvrtcResult status = real(notes.real, bytes);
    require(size != 0, "the options gave no such output");
    notes.code.pointees = pointees_in(notes.source);
    machine.binaries[{bytes, size}] = notes.code;
    return status;
  });
}

}  // namespace

extern "C" {

const char* nvrtcGetErrorString(nvrtcResult status) {
  return real_function(nvrtcGetErrorString, __func__)(status);
}

nvrtcResult nvrtcVersion(int* major, int* minor) {
  return forward(nvrtcVersion, __func__, [&](auto real) { return real(major, minor); });
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  return forward(nvrtcGetNumSupportedArchs, __func__, [&](auto real) { return real(count); });
}

nvrtcResult nvrtcGetSupportedArchs(int* all) {
  return forward(nvrtcGetSupportedArchs, __func__, [&](auto real) { return real(all); });
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int header_count,
                               const char* const* headers, const char* const* header_names) {
  return forward(nvrtcCreateProgram, __func__, [&](auto real) {
    program_notes* const notes = make<program_notes>({nullptr, seen.sources.emplace_back(source), {}});
    *program = reinterpret_cast<nvrtcProgram>(notes);
    return real(&notes->real, source, name, header_count, headers, header_names);
  });
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  return forward(nvrtcDestroyProgram, __func__, [&](auto real) {
    const nvrtcResult status = real(&notes_of(*program).real);
    destroy(*program);
    return status;
  });
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  return forward(nvrtcCompileProgram, __func__, [&](auto real) {
    program_notes& notes = notes_of(program);
    for (const std::string& option : std::vector<std::string>(options, options + count)) {
      if (!option.starts_with("--gpu-architecture=")) continue;
      notes.code.is_ptx = option.find("compute_") != std::string::npos;
      notes.code.architecture = std::stoi(option.substr(option.find('_') + 1));
    }
    return real(notes.real, count, options);
  });
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, std::size_t* size) {
  return query(nvrtcGetProgramLogSize, __func__, program, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return query(nvrtcGetProgramLog, __func__, program, log);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  return query(nvrtcGetCUBINSize, __func__, program, size);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, std::size_t* size) {
  return query(nvrtcGetPTXSize, __func__, program, size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* bytes) {
  return give_binary(nvrtcGetCUBIN, __func__, program, bytes, nvrtcGetCUBINSize, "nvrtcGetCUBINSize");
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* bytes) {
  return give_binary(nvrtcGetPTX, __func__, program, bytes, nvrtcGetPTXSize, "nvrtcGetPTXSize");
}

}  // extern "C"

}  // namespace fake
