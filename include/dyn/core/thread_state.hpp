// The modes and the recording state of this thread. The state has no destructor, so it works in static
// destructors too.
#pragma once

#include <cstdint>
#include <dyn/core/linking.hpp>
#include <utility>

namespace dyn::detail {

class tape;
class call_context;
class kernel_listener;
class cast_cache;
class fallback_listener;

/// The modes that an op is recorded under. They are part of a trace's key, which makes them guards.
namespace mode {
inline constexpr std::uint32_t no_grad = 1;
inline constexpr std::uint32_t inference = 2;
inline constexpr std::uint32_t autocast_half = 4;
inline constexpr std::uint32_t autocast_bfloat16 = 8;
inline constexpr std::uint32_t recomputing = 16;  // keeps an op apart from the one that it repeats
/// Some devices have an autocast setting of their own, in `thread_state::device_autocast`.
inline constexpr std::uint32_t autocast_by_device = 32;
inline constexpr std::uint32_t autocast = autocast_half | autocast_bfloat16 | autocast_by_device;

/// Four bits hold the device that factories use. For an op that is recorded or running, it is the op's own.
constexpr std::uint32_t on(device_id device) { return std::uint32_t{device} << 8; }
constexpr device_id device_of(std::uint32_t modes) { return modes >> 8 & (max_devices - 1); }
/// Every op runs on that device, and operands that lie elsewhere are copied to it.
inline constexpr std::uint32_t moves_operands = 1 << 12;
/// Those copies are kept for later ops, as the option `.device` asks.
inline constexpr std::uint32_t keeps_copies = 1 << 13;
inline constexpr std::uint32_t placement = on(max_devices - 1) | moves_operands | keeps_copies;
}  // namespace mode

struct thread_state {
  tape* recording = nullptr;               // where ops go, or null to run them at once
  tape* paused = nullptr;                  // a trace that runs its graph if one of its values is needed
  call_context* innermost_call = nullptr;  // of the compiled calls in progress, recording or not
  std::uint32_t modes = 0;
  std::uint64_t last_history = 0;      // the number of the latest tracked op
  std::uint64_t checkpoint_start = 0;  // the first such number in the open checkpoint, or 0
  bool compiling_disabled = false;     // compiled functions run as plain ones
  bool keeps_operands = false;         // every tracked op saves its operands, for forward mode
  bool no_new_plans = false;
  bool overrides_disabled = false;
  kernel_listener* listener = nullptr;  // the innermost profiler
  cast_cache* casts = nullptr;          // of the autocast scope, if it caches
  std::uint64_t launches = 0;           // kernels run so far, for `explain`
  std::uint64_t bytes_copied = 0;       // so far, because a buffer was shared or borrowed
  std::uint64_t bytes_transferred = 0;  // so far, to and from devices
  std::uint64_t bytes_allocated = 0;    // so far, for buffers
  /// Two bits for each device: 0 for the general setting, 1 for half, 2 for bfloat16 and 3 for off.
  std::uint32_t device_autocast = 0;
  fallback_listener* fallbacks = nullptr;  // hears of the ops that a device left to the CPU, for `explain`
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

/// The autocast bits that are in force for an op on this device.
inline std::uint32_t autocast_on(device_id device) {
  const std::uint32_t general = this_thread.modes & (mode::autocast_half | mode::autocast_bfloat16);
  if ((this_thread.modes & mode::autocast_by_device) == 0) return general;
  const std::uint32_t own = this_thread.device_autocast >> 2 * device & 3;
  return own == 0 ? general : own == 1 ? mode::autocast_half : own == 2 ? mode::autocast_bfloat16 : 0;
}

/// While it lives, factories make their tensors on a device, unless every op is being moved to another.
struct making_on : scoped_value<std::uint32_t> {
  [[nodiscard]] explicit making_on(device_id device)
      : scoped_value(this_thread.modes, (this_thread.modes & mode::moves_operands) != 0
                                            ? this_thread.modes
                                            : (this_thread.modes & ~mode::placement) | mode::on(device)) {}
};

/// While it lives, every op runs on a device, wherever its operands are.
struct moving_to : scoped_value<std::uint32_t> {
  [[nodiscard]] explicit moving_to(device_id device, std::uint32_t more = 0)
      : scoped_value(this_thread.modes, (this_thread.modes & ~mode::placement) | mode::on(device) |
                                            mode::moves_operands | more) {}
};

/// Ops run at once while it lives.
struct not_recording : scoped_value<tape*> {
  [[nodiscard]] not_recording() : scoped_value(this_thread.recording, nullptr) {}
};

}  // namespace dyn::detail
