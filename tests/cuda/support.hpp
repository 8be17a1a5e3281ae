// Starts each case with a clean double, and ends it by checking that no rule of CUDA's was broken.
#pragma once

#include <dyn/cuda.hpp>

#include "double/control.hpp"
#include "support/expect.hpp"

namespace expect {

namespace gpu = dyn::detail::gpu;
namespace cuda = dyn::detail::cuda;

inline CUcontext current_context() {
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  return current;
}

inline int calls(const std::string& function) { return fake::seen.calls[function]; }

struct on_double {
  on_double() {
    cuInit(0);
    fake::seen = {};
  }
  on_double(const on_double&) = delete;
  on_double& operator=(const on_double&) = delete;
  ~on_double() {
    fake::wanted = {};
    for (const dyn::detail::opened_device& each : dyn::detail::opened_devices) {
      if (each.engine != nullptr) each.engine->synchronize();
    }
    for (const std::string& rule : fake::seen.broken_rules) FAIL_CHECK(rule);
    CHECK(current_context() == nullptr);
  }
};

/// A fixture that also checks that the case leaks no CUDA object. It is for cases that open a driver of their
/// own.
struct leaving_nothing : on_double {
  ~leaving_nothing() { CHECK(fake::live_objects() == objects_before); }
  std::size_t objects_before = fake::live_objects();
};

/// A kernel that takes an array and a number.
inline std::string kernel_source(const gpu::driver& device,
                                 std::string_view body = "x_memory[x_start] = n;") {
  return dyn::detail::join({device.facts.dialect,
                            "KERNEL dyn_kernel(GLOBAL f32* const x_memory, const i64 x_start, const i64 n) {",
                            body, "}"});
}

/// Memory that is released when it goes out of scope.
struct device_block {
  device_block(gpu::driver& on, std::size_t size) : device(on), bytes(size), handle(on.allocate(size)) {}
  device_block(const device_block&) = delete;
  device_block& operator=(const device_block&) = delete;
  ~device_block() {
    if (handle != 0) device.release(handle, bytes);
  }

  gpu::driver& device;
  std::size_t bytes;
  gpu::memory_handle handle;
};

struct commands {
  commands& add(gpu::command next, std::initializer_list<std::uint64_t> arguments) {
    next.first_word = static_cast<dyn::detail::id>(words.size());
    next.word_count = static_cast<dyn::detail::id>(arguments.size());
    words.insert(words.end(), arguments);
    list.push_back(std::move(next));
    return *this;
  }

  void submit(gpu::driver& device, std::unique_ptr<gpu::replay_state>* replay = nullptr) const {
    device.submit({{list.data(), list.size()}, {words.data(), words.size()}}, replay);
  }

  std::vector<gpu::command> list;
  std::vector<std::uint64_t> words;
};

/// The product of two dense 2 by 2 matrices of floats.
inline gpu::product_problem small_product() {
  const gpu::library_array matrix{dyn::dtype::float32, {1, 2, 2, 1}, {4, 2, 1, 0}, 16};
  return {matrix, matrix, matrix, std::nullopt};
}

/// Small whole numbers, whose sums of products are exact in any order and type.
template <class T = float>
dyn::tensor<T> small_numbers(const dyn::shape& sizes, int seed = 0) {
  std::vector<T> values(static_cast<std::size_t>(dyn::detail::volume(extents_of(sizes))));
  for (std::size_t k = 0; k < values.size(); ++k)
    values[k] = static_cast<T>(static_cast<float>((k * k + 3 * k + seed) % 7) - 3);
  return dyn::from(values, sizes);
}

/// Whether NVRTC was given this text, other than in the definitions that every source starts with.
inline bool was_compiled(std::string_view text) {
  return std::ranges::any_of(fake::seen.sources, [&](const std::string& source) {
    return source.find(text, gpu::cuda_dialect.size() + gpu::common_definitions.size()) != std::string::npos;
  });
}

}  // namespace expect
