// The double's modules, launches and graphs.
#include <cstring>
#include <utility>

#include "machine.hpp"

struct CUfunc_st {
  CUcontext context = nullptr;
  fake::compiled code;
};

/// A module and its one function are the same object, so that unloading the module invalidates both handles.
struct CUmod_st : CUfunc_st {};

struct CUgraphNode_st {
  CUgraph graph = nullptr;
  std::size_t index = 0;
  bool is_child = false;
  std::vector<fake::work> steps;
};

struct CUgraph_st {
  std::vector<std::unique_ptr<CUgraphNode_st>> nodes;
  std::vector<fake::work> captured;
};

struct CUgraphExec_st {
  CUgraph source = nullptr;
  std::vector<std::vector<fake::work>> steps;  // for each node
};

namespace fake {

namespace {

/// The driver is not told an image's size, so this compares up to the first byte that differs.
const compiled* find_binary(const void* image) {
  for (const auto& [bytes, code] : machine.binaries) {
    std::size_t same = 0;
    while (same < bytes.size() && bytes[same] == static_cast<const char*>(image)[same]) ++same;
    if (same == bytes.size()) return &code;
  }
  return nullptr;
}

std::vector<std::uint64_t> words_of(const CUDA_KERNEL_NODE_PARAMS& given) {
  require(given.kernelParams == nullptr && given.extra != nullptr,
          "the double takes arguments as one buffer");
  const std::uint64_t* buffer = nullptr;
  std::size_t bytes = 0;
  for (void** next = given.extra; *next != nullptr; next += 2) {
    if (*next == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<const std::uint64_t*>(next[1]);
    if (*next == CU_LAUNCH_PARAM_BUFFER_SIZE) bytes = *static_cast<const std::size_t*>(next[1]);
  }
  require(buffer != nullptr && bytes == 8 * given.func->code.pointees.size() && bytes <= 4096,
          "the arguments are not the size of the kernel's parameters");
  return {buffer, buffer + bytes / 8};
}

CUgraphNode add_node(CUgraph graph, const CUgraphNode* before, std::size_t count, bool is_child,
                     std::vector<work> steps) {
  auto& nodes = use(graph).nodes;
  require(nodes.empty() ? count == 0 : count == 1 && before[0] == nodes.back().get(),
          "a node does not wait for the one before it");
  nodes.push_back(std::make_unique<CUgraphNode_st>(graph, nodes.size(), is_child, std::move(steps)));
  return nodes.back().get();
}

void replace_node(CUgraphExec runnable, CUgraphNode node, bool is_child, std::vector<work> steps) {
  require(&use(use(runnable).source) == node->graph, "the node is not in the graph that was instantiated");
  require(node->is_child == is_child && node->steps.size() == steps.size(),
          "the update changes the topology");
  runnable->steps[node->index] = std::move(steps);
}

}  // namespace

work checked_launch(const CUDA_KERNEL_NODE_PARAMS& given) {
  require(use(given.func).context == current_context(), "the kernel is another context's");
  require(given.gridDimX >= 1 && given.gridDimX < 1U << 31 && given.gridDimY == 1 && given.gridDimZ == 1,
          "the grid is out of range");
  require(given.blockDimX == 256 && given.blockDimY == 1 && given.blockDimZ == 1 && given.sharedMemBytes == 0,
          "the block is not the one that kernels are written for");
  const launch logged{given.gridDimX, words_of(given)};
  work next{{given.func}, [logged] { seen.launches.push_back(logged); }};
  for (std::size_t k = 0; k < logged.words.size(); ++k) {
    const std::size_t element = given.func->code.pointees[k];
    if (element == 0) continue;
    // Each pointer is followed by the offset of the array's first element.
    require(logged.words[k] % 256 == 0, "a pointer is not aligned");
    require(reach(logged.words[k] + logged.words.at(k + 1) * element, 0, next) -
                    reach(logged.words[k], 0, next) ==
                static_cast<std::ptrdiff_t>(logged.words[k + 1] * element),
            "an array starts outside its allocation");
  }
  return next;
}

extern "C" {

CUresult cuModuleLoadData(CUmodule* loaded, const void* image) {
  return driver_call(__func__, [&] {
    const compiled* const code = find_binary(image);
    const int architecture = architecture_of(current_context());
    if (code == nullptr) throw refusal{CUDA_ERROR_INVALID_IMAGE};
    if (code->is_ptx ? code->architecture > architecture : code->architecture != architecture)
      throw refusal{CUDA_ERROR_NO_BINARY_FOR_GPU};
    *loaded = make<CUmod_st>({{current_context(), *code}});
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule loaded, const char* name) {
  return driver_call(__func__, [&] {
    require(std::strcmp(name, "dyn_kernel") == 0, "the module has no such function");
    *function = &use(loaded);
  });
}

CUresult cuModuleUnload(CUmodule loaded) {
  return driver_call(__func__, [&] {
    require(use(loaded).context == current_context(), "the module is another context's");
    destroy(loaded);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return driver_call(__func__, [&] {
    enqueue(stream, checked_launch({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                                    parameters, extra, nullptr, nullptr}));
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return driver_call(__func__, [&] {
    require(!use(stream).captured_by, "the stream is being captured already");
    require(!stream->is_blocking, "the capture would forbid the user's work on the default stream");
    require(mode != CU_STREAM_CAPTURE_MODE_GLOBAL, "the capture would forbid other threads to allocate");
    stream->captured_by = std::this_thread::get_id();
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  std::vector<work> captured;
  const auto end_capture = [&] {
    require(use(stream).captured_by == std::this_thread::get_id(), "this thread is not capturing the stream");
    stream->captured_by.reset();
    captured = std::exchange(stream->captured, {});
  };
  const std::lock_guard lock(machine.mutex);
  const CUresult status = driver_call(__func__, end_capture, fails::after);
  *graph = status == CUDA_SUCCESS ? make<CUgraph_st>({{}, std::move(captured)}) : nullptr;
  return status;
}

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return driver_call(__func__, [&] {
    require(flags == 0, "the flags must be 0");
    *graph = make<CUgraph_st>();
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return driver_call(__func__, [&] { destroy(graph); });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* before, std::size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* given) {
  return driver_call(__func__,
                     [&] { *node = add_node(graph, before, count, false, {checked_launch(*given)}); });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* before,
                                  std::size_t count, CUgraph child) {
  return driver_call(__func__, [&] { *node = add_node(graph, before, count, true, use(child).captured); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* runnable, CUgraph graph, unsigned long long /*flags*/) {
  return driver_call(__func__, [&] {
    current_context();
    CUgraphExec_st fresh{graph, {}};
    for (const auto& node : use(graph).nodes) fresh.steps.push_back(node->steps);
    *runnable = make(std::move(fresh));
  });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec runnable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* given) {
  return driver_call(__func__, [&] { replace_node(runnable, node, false, {checked_launch(*given)}); });
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec runnable, CUgraphNode node, CUgraph child) {
  return driver_call(__func__, [&] { replace_node(runnable, node, true, use(child).captured); });
}

CUresult cuGraphExecDestroy(CUgraphExec runnable) {
  return driver_call(__func__, [&] { destroy(runnable); });
}

CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream) {
  return driver_call(__func__, [&] {
    for (const std::vector<work>& steps : use(runnable).steps) {
      for (const work& next : steps) enqueue(stream, next);
    }
  });
}

}  // extern "C"

}  // namespace fake
