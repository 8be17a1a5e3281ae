// The parts that the double's libraries share: live objects, device memory, streams, and how a call is
// checked.
#pragma once

#include <cuda.h>

#include <cstdlib>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <thread>

#include "control.hpp"

namespace fake {

/// Something that a stream runs.
struct work {
  std::vector<const void*> uses;  // the objects that must live until then
  std::function<void()> run;
};

/// What NVRTC has made of a source.
struct compiled {
  int architecture = 0;
  bool is_ptx = false;
  /// For each parameter, the size of the element that it points to, or 0 if it is a number.
  std::vector<std::size_t> pointees;
};

}  // namespace fake

struct CUctx_st {
  int device = 0, retained = 0;
};

struct CUstream_st {
  CUcontext context = nullptr;
  bool is_blocking = false;
  std::vector<fake::work> queue;
  std::optional<std::thread::id> captured_by;
  std::vector<fake::work> captured;
};

namespace fake {

/// A use of the API that NVIDIA's documents forbid, or leave undefined.
struct broken_rule : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An error that a correct program may meet.
struct refusal {
  int status;
};

inline void require(bool holds, const char* rule) {
  if (!holds) throw broken_rule(rule);
}

struct allocation {
  CUcontext context = nullptr;  // null for page-locked host memory
  std::size_t bytes = 0;
  std::unique_ptr<std::byte, void (*)(void*)> data{nullptr, &std::free};
};

struct machine_state {
  std::recursive_mutex mutex;
  std::map<const void*, std::shared_ptr<void>> live;
  std::vector<std::shared_ptr<void>> dead;  // they are kept so that no handle is given out twice
  std::map<CUdeviceptr, allocation*> memory;
  std::vector<CUstream> streams;
  std::map<std::string, compiled> binaries;
};
extern machine_state machine;

template <class T>
T* make(T value = {}) {
  const auto fresh = std::make_shared<T>(std::move(value));
  machine.live[fresh.get()] = fresh;
  return fresh.get();
}

template <class T>
T& use(T* handle) {
  require(machine.live.contains(handle), "a handle is null, unknown or destroyed");
  return *handle;
}

/// Invalidates the handle. Throws if queued work still uses the object.
void destroy(const void* handle);

/// Throws if this thread has no context.
CUcontext current_context();
/// 90 for the compute capability 9.0.
int architecture_of(CUcontext context);

/// The host's copy of some device memory, which must lie in one live allocation of the current context.
std::byte* reach(CUdeviceptr address, std::size_t bytes, work& user);
inline std::byte* reach(const void* address, std::size_t bytes, work& user) {
  return reach(reinterpret_cast<CUdeviceptr>(address), bytes, user);
}

/// Queues the work, or records it if the stream is being captured.
void enqueue(CUstream stream, work next);

/// Checks a launch against the kernel's signature and the live memory.
work checked_launch(const CUDA_KERNEL_NODE_PARAMS& launch);

/// Counts a call, and gives the status that a test has asked it to fail with, or 0.
int count_call(std::string function);

/// Whether an injected failure comes before the function does its work, or after.
enum class fails : std::uint8_t { before, after };

/// The body of each function of the API. `invalid` is the status for a broken rule, and 0 is success.
template <class Status, class Body>
Status answer(const char* function, Status invalid, Body body, fails when = fails::before) {
  const std::lock_guard lock(machine.mutex);
  const int injected = count_call(function);
  try {
    if (injected == 0 || when == fails::after) body();
    return static_cast<Status>(injected);
  } catch (const refusal& refused) {
    return static_cast<Status>(refused.status);
  } catch (const broken_rule& broken) {
    seen.broken_rules.push_back(std::string(function) + ": " + broken.what());
    return invalid;
  }
}

template <class Body>
CUresult driver_call(const char* function, Body body, fails when = fails::before) {
  return wanted.has_shut_down ? CUDA_ERROR_DEINITIALIZED
                              : answer(function, CUDA_ERROR_INVALID_VALUE, body, when);
}

template <class Body>
auto library_call(const char* function, auto invalid, Body body) {
  return answer(function, invalid, [&] {
    require(!wanted.has_shut_down, "a library is called after it has shut down");
    body();
  });
}

}  // namespace fake
