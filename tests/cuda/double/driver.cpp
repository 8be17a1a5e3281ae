// The double's devices, contexts, streams and memory.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

#include "machine.hpp"

namespace fake {

settings wanted;
history seen;
machine_state machine;

namespace {

constexpr int architectures[device_count] = {80, 90, 990, 20};
CUctx_st primaries[device_count] = {{0}, {1}, {2}, {3}};
bool has_started = false;
thread_local std::vector<CUcontext> context_stack;

/// No host address is this high, so a read of device memory by the host crashes. None is given out twice.
CUdeviceptr next_address = CUdeviceptr{1} << 60;
std::map<const void*, allocation*> locked_memory;

void require_device(CUdevice number) {
  require(has_started, "cuInit has not been called");
  require(number >= 0 && number < wanted.devices, "there is no such device");
}

void require_no_capture_here() {
  for (CUstream each : machine.streams)
    require(each->captured_by != std::this_thread::get_id(), "this is unsafe while the thread is capturing");
}

void drain(CUstream stream) {
  require(!stream->captured_by, "a stream is waited for during its capture");
  for (const work& next : std::exchange(stream->queue, {})) next.run();
}

allocation* allocate(CUcontext context, std::size_t bytes) {
  require_no_capture_here();
  require(bytes != 0, "no bytes are asked for");
  allocation* const fresh = make<allocation>({context, bytes});
  fresh->data.reset(static_cast<std::byte*>(std::calloc(bytes, 1)));
  return fresh;
}

template <class Address>
void free_from(std::map<Address, allocation*>& table, Address address) {
  current_context();
  require_no_capture_here();
  require(table.contains(address), "the address is not that of a live allocation");
  destroy(table[address]);
  table.extract(address).mapped()->data.reset();
}

void note_host_use(const void* address, work& user) {
  for (const auto& [first, locked] : locked_memory) {
    if (address >= first && address < locked->data.get() + locked->bytes) user.uses.push_back(locked);
  }
}

}  // namespace

int architecture_of(CUcontext context) { return architectures[context->device]; }

std::size_t live_objects() {
  std::size_t count = machine.live.size();
  for (const CUctx_st& each : primaries) count += each.retained;
  return count;
}

std::size_t queued_work() {
  std::size_t count = 0;
  for (CUstream each : machine.streams) count += each->queue.size();
  return count;
}

int count_call(std::string function) {
  if (function.ends_with("_v2")) function.resize(function.size() - 3);
  ++seen.calls[function];
  if (wanted.failure.function != function || wanted.failure.successes-- > 0) return 0;
  return std::exchange(wanted.failure, {}).status;
}

void destroy(const void* handle) {
  use(static_cast<const char*>(handle));
  for (CUstream each : machine.streams) {
    for (const work& next : each->queue)
      require(std::ranges::count(next.uses, handle) == 0, "queued work still uses it");
  }
  machine.dead.push_back(machine.live.extract(handle).mapped());
}

CUcontext current_context() {
  require(!context_stack.empty(), "no context is current");
  return context_stack.back();
}

std::byte* reach(CUdeviceptr address, std::size_t bytes, work& user) {
  const auto after = machine.memory.upper_bound(address);
  require(after != machine.memory.begin(), "an address is not in live device memory");
  const auto& [start, found] = *std::prev(after);
  require(address - start + bytes <= found->bytes, "an address is not in live device memory");
  require(found->context == current_context(), "the memory is another context's");
  user.uses.push_back(found);
  return found->data.get() + (address - start);
}

void enqueue(CUstream stream, work next) {
  require(use(stream).context == current_context(), "the stream is another context's");
  for (const void* each : next.uses)
    require(machine.live.contains(each), "the work uses what has been freed");
  require(!stream->captured_by || stream->captured_by == std::this_thread::get_id(),
          "another thread's capture would swallow the work");
  (stream->captured_by ? stream->captured : stream->queue).push_back(std::move(next));
}

extern "C" {

CUresult cuGetErrorName(CUresult status, const char** name) {
  *name = status == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_OF_THE_DOUBLE";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*status*/, const char** meaning) {
  *meaning = "the double says no";
  return CUDA_SUCCESS;
}

/// NVRTC asks for the driver's cache in this way, and does without.
CUresult cuGetExportTable(const void** table, const CUuuid* /*which*/) {
  *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuInit(unsigned flags) {
  return driver_call(__func__, [&] {
    require(flags == 0, "the flags must be 0");
    if (wanted.devices == 0) throw refusal{CUDA_ERROR_NO_DEVICE};
    has_started = true;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return driver_call(__func__,
                     [&] { *version = wanted.driver_version != 0 ? wanted.driver_version : CUDA_VERSION; });
}

CUresult cuDeviceGetCount(int* count) {
  return driver_call(__func__, [&] {
    require_device(0);
    *count = wanted.devices;
  });
}

CUresult cuDeviceGet(CUdevice* found, int number) {
  return driver_call(__func__, [&] { require_device(*found = number); });
}

CUresult cuDeviceGetName(char* name, int room, CUdevice number) {
  return driver_call(__func__, [&] {
    require_device(number);
    std::snprintf(name, room, "Double of sm_%d", architectures[number]);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice number) {
  return driver_call(__func__, [&] {
    require_device(number);
    const bool is_major = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    require(is_major || which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            "the double lacks the attribute");
    *value = is_major ? architectures[number] / 10 : architectures[number] % 10;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice number) {
  return driver_call(__func__, [&] {
    require_device(number);
    *context = &primaries[number];
    ++primaries[number].retained;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice number) {
  return driver_call(__func__, [&] { require(primaries[number].retained-- > 0, "it was not retained"); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return driver_call(__func__, [&] {
    require(context != nullptr && context->retained > 0, "the context is not retained");
    context_stack.push_back(context);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return driver_call(__func__, [&] {
    *context = current_context();
    context_stack.pop_back();
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = context_stack.empty() ? nullptr : context_stack.back();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  const auto drain_all = [] {
    for (CUstream each : machine.streams) {
      if (each->context == current_context()) drain(each);
    }
  };
  return driver_call(__func__, drain_all, fails::after);
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return driver_call(__func__, [&] {
    *stream = machine.streams.emplace_back(make<CUstream_st>());
    (*stream)->context = current_context();
    (*stream)->is_blocking = flags != CU_STREAM_NON_BLOCKING;
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return driver_call(__func__, [&] {
    drain(&use(stream));
    destroy(stream);
    std::erase(machine.streams, stream);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return driver_call(__func__, [&] { drain(&use(stream)); }, fails::after);
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  return driver_call(__func__, [&] {
    if (bytes > wanted.largest_allocation) throw refusal{CUDA_ERROR_OUT_OF_MEMORY};
    machine.memory[next_address] = allocate(current_context(), bytes);
    *address = std::exchange(next_address, next_address + (bytes / 256 + 17) * 256);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return driver_call(__func__, [&] { free_from(machine.memory, address); });
}

CUresult cuMemAllocHost(void** address, std::size_t bytes) {
  return driver_call(__func__, [&] {
    current_context();
    allocation* const fresh = allocate(nullptr, bytes);
    *address = fresh->data.get();
    locked_memory[*address] = fresh;
  });
}

CUresult cuMemFreeHost(void* address) {
  return driver_call(__func__, [&] { free_from<const void*>(locked_memory, address); });
}

// Both copies touch the host's memory as late as they may.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return driver_call(__func__, [&] {
    work copy;
    note_host_use(from, copy);
    copy.run = [=, target = reach(to, bytes, copy)] { std::memcpy(target, from, bytes); };
    enqueue(stream, copy);
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return driver_call(__func__, [&] {
    work copy;
    note_host_use(to, copy);
    copy.run = [=, source = reach(from, bytes, copy)] { std::memcpy(to, source, bytes); };
    enqueue(stream, copy);
  });
}

}  // extern "C"

}  // namespace fake
