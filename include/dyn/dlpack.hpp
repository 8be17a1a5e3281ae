// Shares tensors with other libraries through DLPack. It needs DLPack's header, and gives <dyn/dyn.hpp> too.
#pragma once

#if !__has_include(<dlpack/dlpack.h>)
#error "<dyn/dlpack.hpp> needs DLPack; on Debian, install libdlpack-dev"
#endif

#include <dyn/dyn.hpp>
#include <dyn/io/dlpack_exchange.hpp>

namespace dyn {

/// A view of the tensor's elements, which it keeps alive until the receiver calls its `deleter`. No write of
/// dyn's changes them. A write through the view changes every tensor that shares them. Breaks a graph.
[[nodiscard]] inline DLManagedTensor* to_dlpack(
    const any_tensor& t, std::source_location where = std::source_location::current()) {
  return detail::dlpack::export_as<DLManagedTensor>(t, /*is_read_only=*/false, where);
}

/// A tensor that reads the elements in place, and calls `deleter` when the last tensor over them is gone. If
/// it throws, the caller still owns `managed`. In a compiled body it copies, as `borrow` does.
inline any_tensor from_dlpack(DLManagedTensor* managed) { return detail::dlpack::adopt(managed); }

#ifdef DLPACK_MAJOR_VERSION
/// As `to_dlpack`, in the form of DLPack 1, and marked as read-only.
[[nodiscard]] inline DLManagedTensorVersioned* to_dlpack_versioned(
    const any_tensor& t, std::source_location where = std::source_location::current()) {
  auto* const managed = detail::dlpack::export_as<DLManagedTensorVersioned>(t, /*is_read_only=*/true, where);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  return managed;
}

/// The same for a tensor of DLPack 1. Throws on another major version.
inline any_tensor from_dlpack(DLManagedTensorVersioned* managed) {
  if (managed != nullptr && managed->version.major != DLPACK_MAJOR_VERSION) {
    detail::fail<error>({"from_dlpack: the tensor is of DLPack ", managed->version.major,
                         ", but this program was built for ", DLPACK_MAJOR_VERSION});
  }
  return detail::dlpack::adopt(managed);
}
#endif

}  // namespace dyn
