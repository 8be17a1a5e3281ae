// Where tensors are stored and ops run: the CPU, or a device that <dyn/cuda.hpp> or <dyn/opencl.hpp> has
// opened.
#pragma once

#include <cstdint>
#include <dyn/core/config.hpp>
#include <dyn/core/errors.hpp>
#include <dyn/core/thread_state.hpp>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace dyn {

namespace detail {

class target;

/// A device API, such as CUDA. Including its header fills in its functions.
struct device_kind {
  std::string_view name;
  /// How many devices there are. It does not throw.
  std::size_t (*count)() = nullptr;
  /// Opens a device, unless it is open already. Throws `device_error` if it cannot.
  device_id (*open)(std::size_t index) = nullptr;
  /// Whether that device is a GPU, and not a processor or a simulator.
  bool (*is_gpu)(std::size_t index) = nullptr;
};

/// In the order that `best_device` prefers them.
DYN_SHARED inline constinit device_kind device_kinds[] = {{"cuda"}, {"opencl"}};

/// A device that has been opened. It stays open until the program ends.
struct opened_device {
  target* engine = nullptr;
  const char* name = "cpu";
  const char* description = "the processor";
};

DYN_SHARED inline constinit opened_device opened_devices[max_devices];

/// The number of a device that is open.
struct known_device {
  device_id id;
};

DYN_LAZY device_id open_device(std::string_view name);

}  // namespace detail

/// The CPU, which is the default, or an accelerator.
class device {
 public:
  constexpr device() = default;
  constexpr explicit device(detail::known_device known) : id_(known.id) {}
  /// Takes "cpu", "cuda", "cuda:1", "opencl" or "opencl:1". Throws a `device_error` that says why a device is
  /// absent.
  template <std::convertible_to<std::string_view> Name>
  device(const Name& name) : id_(detail::open_device(name)) {}  // NOLINT(google-explicit-constructor)

  /// The name that the constructor takes, such as "cuda" or "opencl:1".
  std::string name() const { return detail::opened_devices[id_].name; }
  /// What its maker calls it, such as "NVIDIA H100".
  std::string description() const { return detail::opened_devices[id_].description; }

  friend bool operator==(const device&, const device&) = default;

  friend constexpr detail::device_id id_of(device known) { return known.id_; }

 private:
  detail::device_id id_ = 0;
};

/// Prints its name.
template <std::same_as<device> X>
std::ostream& operator<<(std::ostream& out, X where) {
  return out << where.name();
}

/// The CPU, and then each device that the program's headers can reach and that opens.
DYN_LAZY std::vector<device> devices();

/// The first GPU that opens, or else the CPU.
DYN_LAZY device best_device();

/// While it lives, ops on this thread that have no tensor operand, such as `zeros`, make their results there.
class default_device {
 public:
  static constexpr std::string_view name = "default_device";
  [[nodiscard]] explicit default_device(device where) : scope_(id_of(where)) {}

 private:
  detail::making_on scope_;
};

}  // namespace dyn
