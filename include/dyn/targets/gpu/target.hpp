// A GPU as the engine sees it, and the table that opens each one once.
#pragma once

#include <dyn/targets/gpu/eager.hpp>
#include <dyn/trace/placement.hpp>
#include <map>

namespace dyn {

namespace detail::gpu {

/// Another library's memory. That library may reuse it as soon as it has it back, so the destructor waits for
/// the device.
struct borrowed_memory final : device_memory {
  borrowed_memory(driver& used_by, owned<memory_owner> from) : hardware(used_by), lender(std::move(from)) {}
  ~borrowed_memory() override {
    try {
      hardware.synchronize();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a device that fails runs nothing more
    }
  }

  driver& hardware;
  owned<memory_owner> lender;
};

class gpu_target final : public target {
 public:
  gpu_target(std::unique_ptr<driver> hardware, device_id number, std::string called)
      : name(std::move(called)),
        device(std::move(hardware), number),
        copies_(device),
        eager_(device, copies_) {}

  ref<tensor_data> run(const op_info& op, span<const operand> operands,
                       attribute_values attributes) override {
    return eager_.run(op, operands, attributes);
  }

  void check(const op_info& op, const tensor_data& checked, attribute_values attributes) override {
    const attribute_numbers numbers(attributes);
    const device_array operand = array_of(checked);
    batch work(device);
    const device_array status = work.scratch(dtype::int32, 1);
    {
      const std::lock_guard lock(mutex_);
      const plan_settings usual;
      op_job job{work, checks_, usual, op, {&operand, 1}, status, numbers.all()};
      launch_check(job, 0);
    }
    std::int32_t found = all_passed;
    device.upload(status, &found, sizeof found);
    work.submit();
    device.download(&found, status, sizeof found);
    if (found != all_passed) op.check(op, download(checked)->elements(), numbers.all());
  }

  owned<plan> make_plan(const graph& g, const plan_settings& settings) override {
    return make_owned<device_plan>(g, device, copies_, settings);
  }

  ref<tensor_data> upload(const tensor_data& on_host) override { return copies_.upload(on_host); }
  ref<tensor_data> download(const tensor_data& on_device) override {
    return copies_.download(array_of(on_device));
  }
  ref<tensor_data> copy(const tensor_data& on_device) override { return copies_.copy(array_of(on_device)); }
  void synchronize() override { device.hardware->synchronize(); }

  int cuda_index() const override { return device.hardware->facts.cuda_index; }
  std::byte* address_of(const storage& buffer) const override {
    return std::bit_cast<std::byte*>(handle_of(buffer));
  }
  void synchronize_all() override { device.hardware->synchronize_all(); }

  /// Kernels judge an array's alignment by its offset, so the buffer starts at an aligned address before it.
  ref<tensor_data> borrow(const array_ref& elements, owned<memory_owner> lender) override {
    const auto [first, last] = byte_range(elements);
    const memory_handle start = std::bit_cast<memory_handle>(first) / memory_alignment * memory_alignment;
    const std::uint64_t offset =
        (std::bit_cast<memory_handle>(elements.data) - start) / element_size(elements.type);
    layout view{{}, {}, static_cast<std::int64_t>(offset)};
    for (std::size_t d = 0; d < elements.sizes.size(); ++d)
      view.push_back(elements.sizes[d], elements.strides[d]);
    owned<borrowed_memory> memory = make_owned<borrowed_memory>(*device.hardware, std::move(lender));
    memory->handle = start;
    return make_tensor(
        elements.type, view,
        device_storage(std::move(memory), device.number, std::bit_cast<memory_handle>(last) - start,
                       storage::ownership::borrowed));
  }

  const std::string name;
  device_context device;

 private:
  transfers copies_;
  eager_runner eager_;
  fork_safe_mutex mutex_;
  step_cache checks_;
};

struct target_table {
  fork_safe_mutex mutex;
  std::map<std::string, device_id> numbers;
};
DYN_SHARED inline constinit immortal<target_table> open_targets;

/// The number of a device. `open` gives its driver, and is called only if the device is not open yet.
template <class Open>
device_id open_target(std::string_view kind, std::size_t index, Open open) {
  std::string name = index == 0 ? std::string(kind) : join({kind, ":", index});
  const std::lock_guard lock(open_targets->mutex);
  std::map<std::string, device_id>& numbers = open_targets->numbers;
  if (const auto known = numbers.find(name); known != numbers.end()) return known->second;
  const auto number = static_cast<device_id>(numbers.size() + 1);
  if (number == max_devices)
    fail<device_error>(
        {"cannot open ", name, ": a program can use at most ", max_devices - 1, " devices beside the CPU"});
  auto fresh = std::make_unique<gpu_target>(open(), number, name);
  numbers.emplace(std::move(name), number);
  opened_devices[number] = {fresh.get(), fresh->name.c_str(),
                            fresh->device.hardware->facts.description.c_str()};
  static_cast<void>(fresh.release());  // tensors may use it until the program ends
  return number;
}

/// Makes a kind of device known by its name. A device header calls it before `main`.
inline bool add_device_kind(const device_kind& functions) {
  for (device_kind& kind : device_kinds) {
    if (kind.name == functions.name) kind = functions;
  }
  enable_devices();
  return true;
}

/// The context of a device. Throws if that is the CPU.
inline device_context& context_of(std::string_view caller, dyn::device which) {
  if (id_of(which) == 0) fail<device_error>({caller, " is for a device other than the CPU"});
  return static_cast<gpu_target*>(target_of(id_of(which)))->device;
}

}  // namespace detail::gpu

/// What a device holds and has done.
struct device_statistics {
  std::int64_t bytes_in_use = 0;      // by tensors and plans
  std::int64_t bytes_cached = 0;      // freed, and kept for later tensors
  std::int64_t kernels_compiled = 0;  // not counting those that were found on disk
};

/// The counts of a device other than the CPU.
inline device_statistics device_stats(device which) {
  detail::gpu::device_context& context = detail::gpu::context_of("device_stats", which);
  return {static_cast<std::int64_t>(context.memory.used_bytes()),
          static_cast<std::int64_t>(context.memory.cached_bytes()), context.kernels.compiles()};
}

/// Gives a device's cached memory back to its driver, so that other libraries and programs can use it.
inline void empty_cache(device which) {
  detail::gpu::context_of("empty_cache", which).memory.release_cached();
}

}  // namespace dyn
