// Shares tensors with other libraries through DLPack. It needs DLPack's header, and includes <dyn/dyn.hpp>.
#pragma once

#if !__has_include(<dlpack/dlpack.h>)
#error "<dyn/dlpack.hpp> needs DLPack; on Debian, install libdlpack-dev"
#endif

#include <dyn/dyn.hpp>
#include <dyn/io/dlpack_exchange.hpp>

namespace dyn {

/// A writable view of the tensor's elements, which it keeps alive until the receiver calls its `deleter`. dyn
/// never writes to them. Elements that another tensor shares, or that dyn may not write, are copied first;
/// `t` then refers to the copy, unless it is const. Breaks a graph.
template <detail::one_tensor X>
[[nodiscard]] DLManagedTensor* to_dlpack(X&& t,
                                         std::source_location where = std::source_location::current()) {
  if constexpr (detail::erased<X>) {
    if (detail::is_complex(t.dtype())) {
      std::conditional_t<std::is_const_v<std::remove_reference_t<X>>, any_tensor, any_tensor&> moved = t;
      return detail::dlpack::export_complex_for_writing(moved, where);
    }
  }
  detail::ref<detail::tensor_data>* variable = nullptr;
  if constexpr (detail::cell_like<X>) {  // a parameter or a buffer is writable even when it is const
    if (t.defined()) variable = &detail::access::handle(detail::cell_access::variable(t));
  } else if constexpr (!std::is_const_v<std::remove_reference_t<X>>) {
    variable = &detail::access::handle(t);
  }
  return detail::dlpack::export_for_writing(detail::access::data(t), variable, where);
}

/// Shares a complex tensor with another library. Its elements are always copied, and `t` then refers to the
/// copy, unless it is const.
template <detail::complex_tensor X>
[[nodiscard]] DLManagedTensor* to_dlpack(X&& t,
                                         std::source_location where = std::source_location::current()) {
  any_tensor moved = t;
  DLManagedTensor* const managed = detail::dlpack::export_complex_for_writing(moved, where);
  if constexpr (!std::is_const_v<std::remove_reference_t<X>>) {
    const detail::complex_parts& parts = detail::parts_behind(detail::access::data(moved));
    detail::access::handle(detail::re(t)) = parts.re.data;
    detail::access::handle(detail::im(t)) = parts.im.data;
  }
  return managed;
}

/// A tensor that reads the elements in place, and calls `deleter` when the last tensor over them is gone. If
/// it throws, the caller still owns `managed`. In a compiled body it copies, as `borrow` does.
inline any_tensor from_dlpack(DLManagedTensor* managed) {
  return detail::dlpack::adopt(managed, /*is_read_only=*/false);
}

#ifdef DLPACK_MAJOR_VERSION
/// A view in the form of DLPack 1. It is marked as read-only, so shared elements need no copy.
[[nodiscard]] inline DLManagedTensorVersioned* to_dlpack_versioned(
    const any_tensor& t, std::source_location where = std::source_location::current()) {
  auto* const managed = detail::dlpack::export_for_reading<DLManagedTensorVersioned>(t, where);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  return managed;
}

/// Imports a tensor in the form of DLPack 1, without a copy. Throws on another major version.
inline any_tensor from_dlpack(DLManagedTensorVersioned* managed) {
  if (managed != nullptr && managed->version.major != DLPACK_MAJOR_VERSION) {
    detail::fail<error>({"from_dlpack: the tensor is of DLPack ", managed->version.major,
                         ", but this program was built for ", DLPACK_MAJOR_VERSION});
  }
  return detail::dlpack::adopt(managed,
                               managed != nullptr && (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0);
}
#endif

}  // namespace dyn
