// What is in force on this thread. It has no destructor, so it works in static destructors too.
#pragma once

#include <cstdint>
#include <dyn/core/linking.hpp>
#include <utility>

namespace dyn::detail {

class tape;
class kernel_listener;
class cast_cache;

/// The modes that an op is recorded under. They are part of a trace's key, which makes them guards.
namespace mode {
inline constexpr std::uint32_t no_grad = 1;
inline constexpr std::uint32_t inference = 2;
inline constexpr std::uint32_t autocast_half = 4;
inline constexpr std::uint32_t autocast_bfloat16 = 8;
inline constexpr std::uint32_t autocast = autocast_half | autocast_bfloat16;
inline constexpr std::uint32_t recomputing = 16;  // keeps an op apart from the one that it repeats
}  // namespace mode

struct thread_state {
  tape* recording = nullptr;  // where ops go, or null to run them at once
  tape* paused = nullptr;     // a trace that runs its graph if one of its values is needed
  std::uint32_t modes = 0;
  std::uint64_t last_history = 0;      // the number of the latest tracked op
  std::uint64_t checkpoint_start = 0;  // the first such number in the open checkpoint, or 0
  bool compiling_disabled = false;     // compiled functions run as plain ones
  bool no_new_plans = false;
  bool overrides_disabled = false;
  kernel_listener* listener = nullptr;  // the innermost profiler
  cast_cache* casts = nullptr;          // of the autocast scope, if it caches
  std::uint64_t launches = 0;           // kernels run so far, for `explain`
  std::uint64_t bytes_copied = 0;       // so far, because a buffer was shared or borrowed
};

DYN_SHARED inline constinit thread_local thread_state this_thread;

/// Gives a variable another value while it lives.
template <class T>
class scoped_value {
 public:
  [[nodiscard]] scoped_value(T& variable, std::type_identity_t<T> value)
      : variable_(variable), outer_(std::exchange(variable, value)) {}
  scoped_value(const scoped_value&) = delete;
  scoped_value& operator=(const scoped_value&) = delete;
  ~scoped_value() { variable_ = outer_; }

 private:
  T& variable_;
  T outer_;
};

/// Ops run at once while it lives.
struct not_recording : scoped_value<tape*> {
  [[nodiscard]] not_recording() : scoped_value(this_thread.recording, nullptr) {}
};

}  // namespace dyn::detail
