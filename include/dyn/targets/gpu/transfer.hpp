// Copies whole tensors to a device, from it, and within it.
#pragma once

#include <dyn/plan/eager.hpp>
#include <dyn/targets/gpu/pointwise_kernel.hpp>

namespace dyn::detail::gpu {

/// Each copy that it returns is dense, and its dimensions keep their order in memory.
class transfers {
 public:
  explicit transfers(device_context& device) : device_(device) {}

  ref<tensor_data> upload(const tensor_data& on_host) {
    const ref<tensor_data> packed = is_dense(on_host.view) ? ref<tensor_data>() : copy_of(on_host);
    ref<tensor_data> result = allocate_like(on_host.type, on_host.view);
    device_.upload(array_of(*result), (packed ? *packed : on_host).first_element(), result->buffer->capacity);
    return result;
  }

  ref<tensor_data> download(const device_array& array) {
    const layout view = layout_of(array);
    ref<tensor_data> result = allocate_tensor(array.type, dense(view.sizes, memory_order(view)));
    const ref<tensor_data> packed = array.is_in_memory() && is_dense(view) ? ref<tensor_data>() : copy(array);
    device_.download(result->first_element(), packed ? array_of(*packed) : array, result->buffer->capacity);
    return result;
  }

  ref<tensor_data> copy(const device_array& array) {
    ref<tensor_data> result = allocate_like(array.type, layout_of(array));
    copy(array_of(*result), array);
    return result;
  }

  void copy(const device_array& to, const device_array& from) {
    batch work(device_);
    {
      const std::lock_guard lock(mutex_);
      copy_array(work, kernels_, to, from);
    }
    work.submit();
  }

  static layout layout_of(const device_array& array) {
    layout view{{}, {}, array.offset};
    for (std::size_t d = 0; d < array.rank(); ++d) view.push_back(array.sizes[d], array.strides[d]);
    return view;
  }

 private:
  ref<tensor_data> allocate_like(dtype type, const layout& view) {
    const std::size_t bytes = static_cast<std::size_t>(volume(view.sizes)) * element_size(type);
    return make_tensor(type, dense(view.sizes, memory_order(view)), device_.memory.allocate(bytes));
  }

  device_context& device_;
  fork_safe_mutex mutex_;
  step_cache kernels_;
};

}  // namespace dyn::detail::gpu
