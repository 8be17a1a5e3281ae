// Turns DLPack's description of an array into a tensor and back, and ties their lifetimes together.
//
// DLPack's C interface names no stream. So on CUDA, whichever side hands memory over is waited for first.
#pragma once

#include <dlpack/dlpack.h>

#include <algorithm>
#include <dyn/tensor/interleaved.hpp>
#include <dyn/trace/call.hpp>
#include <memory>

namespace dyn::detail::dlpack {

/// `kDLBool`, which headers before 0.8 lack.
inline constexpr std::uint8_t bool_code = 6;
inline constexpr std::uint8_t complex_code = kDLComplex;
/// DLPack's code for each type, in the order of `dtype`.
inline constexpr std::uint8_t type_codes[] = {bool_code, kDLUInt,      kDLInt,      kDLInt,    kDLUInt,
                                              kDLInt,    kDLInt,       kDLFloat,    kDLBfloat, kDLFloat,
                                              kDLFloat,  complex_code, complex_code};
static_assert(std::size(type_codes) == std::size(dtype_table));

constexpr DLDataType describe(dtype type) {
  return {type_codes[static_cast<std::size_t>(type)], static_cast<std::uint8_t>(8 * element_size(type)), 1};
}

inline dtype type_of(DLDataType given) {
  for (std::size_t k = 0; k < std::size(type_codes); ++k) {
    const DLDataType known = describe(static_cast<dtype>(k));
    if (given.code == known.code && given.bits == known.bits && given.lanes == 1)
      return static_cast<dtype>(k);
  }
  constexpr std::string_view advice =
      "convert it to bool, uint8, uint16, a signed integer, a float of 16 to 64 bits, complex64 or "
      "complex128";
  fail<error>({"from_dlpack: dyn has no element type with the code ", given.code, ", ", given.bits,
               " bits and ", given.lanes, " lanes; ", advice});
}

/// Opens the device that an import lies on.
inline device_id device_of(DLDevice given) {
  const DLDeviceType type = given.device_type;
  if (type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost) return 0;
  if (type != kDLCUDA) {
    fail<device_error>({"from_dlpack: the tensor is on a device of type ", static_cast<int>(type),
                        ", whose memory dyn cannot share; move it to the CPU or to a CUDA device"});
  }
  for (const device_kind& kind : device_kinds) {
    if (kind.name != "cuda" || kind.open == nullptr) continue;
    if (given.device_id < 0) fail<device_error>({"from_dlpack: there is no CUDA device ", given.device_id});
    return kind.open(static_cast<std::size_t>(given.device_id));
  }
  fail<device_error>(
      {"from_dlpack: the tensor is on a CUDA device; include <dyn/cuda.hpp> in the program, or move it to "
       "the CPU"});
}

/// DLPack's name for a device. Throws for one whose memory cannot be shared.
inline DLDevice describe_device(std::string_view op, device_id device) {
  if (device == 0) return {kDLCPU, 0};
  const int index = target_of(device)->cuda_index();
  if (index >= 0) return {kDLCUDA, index};
  fail<device_error>({op, ": the tensor is on ", opened_devices[device].name,
                      ", whose memory other libraries cannot share; move it with dyn::to(t, \"cpu\")"});
}

/// The array that DLPack describes. It checks the description, but must trust that the memory is there.
inline array_ref elements_of(const DLTensor& given) {
  if (given.ndim < 0 || (given.ndim > 0 && given.shape == nullptr))
    fail<shape_error>({"from_dlpack: the tensor has no shape for its rank of ", given.ndim});
  const auto rank = static_cast<std::size_t>(given.ndim);
  check_rank("from_dlpack", rank);
  extents sizes;
  for (std::size_t d = 0; d < rank; ++d) sizes.push_back(given.shape[d]);
  check_sizes("from_dlpack", sizes);
  array_ref array = locate(nullptr, type_of(given.dtype), dense(sizes));
  if (volume(sizes) == 0) return array;
  if (given.data == nullptr) fail<error>({"from_dlpack: the tensor has the shape ", sizes, ", but no data"});
  array.data = static_cast<std::byte*>(given.data) + given.byte_offset;
  for (std::size_t d = 0; d < rank && given.strides != nullptr; ++d) {
    if (array.sizes[d] == 1) continue;  // its stride may be anything
    const std::int64_t most = max_elements / (array.sizes[d] - 1);
    if (given.strides[d] > most || given.strides[d] < -most)
      fail<shape_error>({"from_dlpack: the stride ", given.strides[d], " of axis ", d, " overflows"});
    array.strides[d] = given.strides[d];
  }
  return array;
}

/// A row-major copy of elements that may lie at any address, so they are first moved as bytes.
inline ref<tensor_data> aligned_copy(const array_ref& array) {
  const auto [first, last] = byte_range(array);
  const ref<storage> moved = storage::allocate(static_cast<std::size_t>(last - first));
  std::copy(first, last, moved->data);
  array_ref aligned = array;
  aligned.data = moved->data + (array.data - first);
  return copy_of(aligned, row_major(array.sizes.size()));
}

/// Gives an imported tensor back to its producer.
template <class Managed>
struct imported final : memory_owner {
  imported() = default;
  imported(const imported&) = delete;
  imported& operator=(const imported&) = delete;
  ~imported() override {
    if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
  }

  Managed* managed = nullptr;  // it is the caller's until the import has succeeded
};

/// A tensor over the elements, whose buffer holds `lender`. If it is empty it is on the CPU, whatever
/// `device` is.
inline ref<tensor_data> view_on(device_id device, const array_ref& array, owned<memory_owner> lender) {
  if (device == 0 || array.data == nullptr) {
    ref<tensor_data> view = view_of(array);
    view->buffer->owner = lender.release();
    return view;
  }
  if (reinterpret_cast<std::uintptr_t>(array.data) % element_size(array.type) != 0) {
    fail<device_error>({"from_dlpack: the elements on ", opened_devices[device].name,
                        " are not aligned to their ", element_size(array.type),
                        " bytes; have the other library copy them first"});
  }
  target_of(device)->synchronize_all();
  return target_of(device)->borrow(array, std::move(lender));
}

/// Imports a tensor. The producer may still write the elements, so they are borrowed: they are never packed,
/// and whatever must keep them takes a copy.
template <class Managed>
any_tensor adopt(Managed* managed, bool is_read_only) {
  if (managed == nullptr) fail<error>({"from_dlpack: the pointer is null"});
  const device_id device = dlpack::device_of(managed->dl_tensor.device);
  const array_ref array = dlpack::elements_of(managed->dl_tensor);
  auto* const lender = new imported<Managed>;
  const ref<tensor_data> view = view_on(device, array, owned<memory_owner>(lender));
  const auto usable = [&](const tensor_data& lent) {
    ref<tensor_data> kept = on_device(lent, device);
    if (!lent.is_aligned() || this_thread.recording != nullptr) {
      kept = lent.is_aligned() ? copy_of(*kept) : aligned_copy(lent.elements());
      this_thread.bytes_copied += kept->buffer->capacity;
    }
    return kept;
  };
  ref<tensor_data> result = is_complex(array.type) ? complex_stand_in(usable(*strided_part(*view, 0)),
                                                                      usable(*strided_part(*view, 1)))
                                                   : usable(*view);
  view->buffer->exported.store(!is_read_only, std::memory_order_relaxed);
  lender->managed = managed;  // nothing throws after this
  return access::wrap<any_tensor>(std::move(result));
}

/// What an exported tensor points into.
template <class Managed>
struct exported {
  Managed managed{};
  array_ref array;
  ref<storage> buffer;
};

/// Waits for the receiver's kernels, which may still be using the memory that dyn is about to reuse.
inline void await_receiver(const storage* buffer) noexcept {
  if (buffer == nullptr || buffer->device == 0) return;
  try {
    target_of(buffer->device)->synchronize_all();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a device that fails runs nothing more
  }
}

/// Where the elements lie, once they have been computed.
inline array_ref finished_elements(const tensor_data& data) {
  if (data.device == 0) return data.elements();
  target* const device = target_of(data.device);
  device->synchronize();
  return locate(data.buffer ? device->address_of(*data.buffer) : nullptr, data.type, data.view);
}

/// Whether another library may write the elements: no other tensor shares them, and they are either dyn's own
/// or came from `from_dlpack` as writable.
inline bool can_be_written(const tensor_data& data) {
  if (!data.buffer || data.is_exclusive()) return true;
  return data.buffer->kind == storage::ownership::borrowed && data.is_exported() && holders(data) == 1 &&
         holders(*data.buffer) == 1;
}

inline ref<tensor_data> counted_copy(const tensor_data& data) {
  ref<tensor_data> copy = copy_of(data);
  this_thread.bytes_copied += copy->buffer->capacity;
  return copy;
}

/// Describes the elements where they lie, and keeps them alive.
template <class Managed>
Managed* share(const tensor_data& shared, DLDevice device) {
  auto* const holder = new exported<Managed>{{}, finished_elements(shared), shared.buffer};
  holder->managed.manager_ctx = holder;
  holder->managed.deleter = [](Managed* self) {
    const auto* const held = static_cast<exported<Managed>*>(self->manager_ctx);
    await_receiver(held->buffer.get());
    delete held;
  };
  DLTensor& described = holder->managed.dl_tensor;
  // The offset is in the pointer, as not every consumer reads `byte_offset`.
  described.data = volume(shared.view.sizes) != 0 ? holder->array.data : nullptr;
  described.device = device;
  described.ndim = static_cast<int>(shared.view.rank());
  described.dtype = describe(shared.type);
  described.shape = holder->array.sizes.begin();
  described.strides = holder->array.strides.begin();
  return &holder->managed;
}

/// DLPack has the parts of each complex number side by side, so they are copied into that form.
inline ref<tensor_data> complex_copy(std::string_view op, const any_tensor& value,
                                     std::source_location where) {
  await_any(op, value, where);
  if (access::data(value).device != 0)
    fail<device_error>(
        {op, ": a complex tensor can be shared only from the CPU; move it, or share its view_as_real"});
  ref<tensor_data> copy = interleaved(value);
  this_thread.bytes_copied += copy->buffer->capacity;
  return copy;
}

/// Exports a copy of a complex tensor. `value` then refers to the copy, and so sees the other library's
/// writes.
inline DLManagedTensor* export_complex_for_writing(any_tensor& value, std::source_location where) {
  const ref<tensor_data> copy = complex_copy("to_dlpack", value, where);
  const complex_parts& old = parts_behind(access::data(value));
  access::handle(value) =
      complex_stand_in({strided_part(*copy, 0), old.re.past}, {strided_part(*copy, 1), old.im.past});
  copy->buffer->exported.store(true, std::memory_order_relaxed);
  return share<DLManagedTensor>(*copy, {kDLCPU, 0});
}

template <class Managed>
Managed* export_for_reading(const any_tensor& value, std::source_location where) {
  if (is_complex(value.dtype()))
    return share<Managed>(*complex_copy("to_dlpack_versioned", value, where), {kDLCPU, 0});
  const tensor_data& data = await_elements("to_dlpack_versioned", access::data(value), where);
  const DLDevice device = describe_device("to_dlpack_versioned", data.device);
  // An argument's memory is gone after the call.
  return share<Managed>(data.is_lent() || !data.is_aligned() ? *counted_copy(data) : data, device);
}

/// Exports elements that the other library may write. `variable` is the handle that holds `value`, or null if
/// it cannot be changed. If the elements have to be copied, it then refers to the copy, and so sees those
/// writes either way.
inline DLManagedTensor* export_for_writing(const tensor_data& value, ref<tensor_data>* variable,
                                           std::source_location where) {
  const tensor_data& data = await_elements("to_dlpack", value, where);
  const DLDevice device = describe_device("to_dlpack", data.device);
  ref<tensor_data> copy = can_be_written(data) ? ref<tensor_data>() : counted_copy(data);
  const tensor_data& shared = copy ? *copy : data;
  auto* const managed = share<DLManagedTensor>(shared, device);
  if (shared.buffer) shared.buffer->exported.store(true, std::memory_order_relaxed);
  if (copy && variable != nullptr) *variable = std::move(copy);
  return managed;
}

}  // namespace dyn::detail::dlpack
