// What the engine asks of a device. The implementation is under targets/, and only the device headers include
// it.
#pragma once

#include <dyn/core/device.hpp>
#include <dyn/plan/eager.hpp>
#include <dyn/plan/plan.hpp>

namespace dyn::detail {

/// One opened device. Many threads may use it at once. Its work is asynchronous, and runs in order.
class target {
 public:
  /// Runs one op, whose tensor operands are all on this device.
  virtual ref<tensor_data> run(const op_info& op, span<const operand> operands,
                               attribute_values attributes) = 0;
  /// Runs `op.check` on a tensor of this device, and waits for the answer.
  virtual void check(const op_info& op, const tensor_data& checked, attribute_values attributes) = 0;
  /// Plans a graph whose ops are on this device or on the CPU.
  virtual owned<plan> make_plan(const graph& g, const plan_settings& settings) = 0;

  /// Each of these gives a copy with no gaps, whose dimensions keep their order in memory.
  virtual ref<tensor_data> upload(const tensor_data& on_host) = 0;
  virtual ref<tensor_data> download(const tensor_data& on_device) = 0;
  virtual ref<tensor_data> copy(const tensor_data& on_device) = 0;

  virtual void synchronize() = 0;

  /// CUDA's number for the device, or -1 if it is not CUDA's. The functions below share memory with other
  /// libraries, and only a CUDA device may be asked for them.
  virtual int cuda_index() const = 0;
  /// The address of a buffer in the device's memory.
  virtual std::byte* address_of(const storage& buffer) const = 0;
  /// A tensor over another library's aligned elements on this device. When its buffer is gone, and no queued
  /// work reads it, `lender` is deleted.
  virtual ref<tensor_data> borrow(const array_ref& elements, owned<memory_owner> lender) = 0;
  /// Waits for the work of every library on this device.
  virtual void synchronize_all() = 0;

 protected:
  ~target() = default;
};

inline target* target_of(device_id device) { return opened_devices[device].engine; }

/// A computed tensor itself if it is on the host, and otherwise a copy there.
inline ref<tensor_data> on_host(const tensor_data& tensor) {
  return tensor.device == 0 ? ref<tensor_data>::share(const_cast<tensor_data*>(&tensor))
                            : target_of(tensor.device)->download(tensor);
}

/// A computed tensor itself if it is on that device, and otherwise a copy there.
inline ref<tensor_data> on_device(const tensor_data& tensor, device_id device) {
  if (tensor.device == device) return ref<tensor_data>::share(const_cast<tensor_data*>(&tensor));
  ref<tensor_data> host = on_host(tensor);
  return device == 0 ? host : target_of(device)->upload(*host);
}

/// Whether a tensor may be an operand beside one on any device: it is on the CPU, and has rank 0 or is empty.
inline bool goes_anywhere(const tensor_data& tensor) {
  return tensor.device == 0 && (tensor.view.sizes.empty() || volume(tensor.view.sizes) == 0);
}

[[noreturn]] inline void refuse_two_devices(std::string_view op, const tensor_data& a, const tensor_data& b) {
  fail<device_error>({op, ": one tensor is on ", opened_devices[a.device].name, " and another on ",
                      opened_devices[b.device].name, "; move one with dyn::to, or set the option .device"});
}

/// The device that some of the graph's ops run on, or 0 if they all run on the CPU. No graph has two.
inline device_id device_of(const graph& g) {
  for (const value_details& value : data_of(g).details) {
    if (mode::device_of(value.modes) != 0) return mode::device_of(value.modes);
  }
  return 0;
}

}  // namespace dyn::detail
