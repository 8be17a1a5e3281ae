// Allocates and frees buffers. Nothing here has a static destructor, so tensors may outlive main.
#pragma once

#include <dyn/core/storage.hpp>
#include <dyn/core/thread_state.hpp>
#include <dyn/system/memory.hpp>

namespace dyn::detail {

DYN_COLD void discard_pages(std::byte* first, std::byte* last) {
  system::discard_huge_pages(first, static_cast<std::size_t>(last - first));
}

/// A header, with `room` bytes after it.
inline storage* new_storage(std::size_t room) {
  const std::size_t bytes = sizeof(storage) + room;
  auto* const buffer = new (small_blocks.take(bytes)) storage;
  buffer->block_bytes =
      static_cast<std::uint16_t>(bytes <= block_pool::largest ? bytes : block_pool::largest + 1);
  return buffer;
}

inline ref<storage> aligned_storage(std::size_t bytes) {
  // Aligning by hand is several times faster than the aligned operator new for small buffers.
  storage* const buffer = new_storage(buffer_alignment - 1 + bytes);
  const auto after_header = reinterpret_cast<std::uintptr_t>(buffer + 1);
  buffer->data =
      reinterpret_cast<std::byte*>(buffer + 1) + (round_up(after_header, buffer_alignment) - after_header);
  buffer->capacity = bytes;
  return ref<storage>::adopt(buffer);
}

DYN_CORE ref<storage> storage::allocate(std::size_t bytes) {
  ref<storage> buffer = aligned_storage(bytes);
  this_thread.bytes_allocated += bytes;
  if (bytes >= large_buffer_bytes) system::ask_for_huge_pages(buffer->data, bytes);  // as NumPy does
  return buffer;
}

DYN_COLD ref<storage> storage::allocate_sparse(std::size_t bytes) {
  this_thread.bytes_allocated += bytes;
  return aligned_storage(bytes);
}

DYN_CORE ref<storage> storage::wrap(const void* data, ownership kind) {
  storage* const buffer = new_storage(0);
  buffer->data = static_cast<std::byte*>(const_cast<void*>(data));  // only owned buffers are ever written
  buffer->kind = kind;
  return ref<storage>::adopt(buffer);
}

DYN_CORE void storage::destroy(storage* buffer) {
  buffer->before_write();
  delete buffer->owner;
  const std::size_t bytes = buffer->block_bytes;
  buffer->~storage();
  small_blocks.give(buffer, bytes);
}

DYN_COLD void refuse_device_memory() {
  fail<device_error>(
      {"this needs a tensor's elements on the host, but they are on a device; move the tensor "
       "with dyn::to(t, \"cpu\")"});
}

DYN_CORE ref<tensor_data> make_tensor(dtype type, const layout& view, ref<storage> buffer) {
  auto data = ref<tensor_data>::adopt(new tensor_data);
  data->type = type;
  data->view = view;
  data->device = buffer ? buffer->device : 0;
  data->buffer = std::move(buffer);
  return data;
}

DYN_CORE ref<tensor_data> allocate_tensor(dtype type, const layout& view) {
  return make_tensor(type, view,
                     storage::allocate(static_cast<std::size_t>(volume(view.sizes)) * element_size(type)));
}

/// An empty tensor of each type. They are initialised before any code runs, and are never destroyed, since a
/// union does not destroy its member.
union empty_tensors {
  tensor_data of[dtype_count];

  // Two references: never exclusive, never freed.
  template <std::size_t... Row>
  constexpr explicit empty_tensors(std::index_sequence<Row...> /*rows*/)
      : of{{.refs = 2,
            .type = static_cast<dtype>(Row),
            .view = {extents(1, 0), extents(1, 1), 0},
            .buffer = {},
            .mirror = {}}...} {}
  ~empty_tensors() {}  // NOLINT(modernize-use-equals-default): that would be deleted
};
inline constinit empty_tensors empties(std::make_index_sequence<dtype_count>{});

DYN_CORE tensor_data& empty_tensor(dtype type) { return empties.of[static_cast<std::size_t>(type)]; }

}  // namespace dyn::detail
