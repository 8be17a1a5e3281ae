// Visits the elements of an array with any strides, for the checks that ops make on their operands.
#pragma once

#include <dyn/core/layout.hpp>

namespace dyn::detail {

/// Calls `visit` on the elements, and passes over those that a broadcast repeats.
template <class T, class Visit>
void inspect_elements(const array_ref& array, Visit visit, std::size_t dim = 0, std::int64_t at = 0) {
  const T* const data = reinterpret_cast<const T*>(array.data);
  if (array.sizes.empty()) return visit(*data);
  const std::int64_t stride = array.strides[dim];
  const std::int64_t count = stride == 0 && array.sizes[dim] > 1 ? 1 : array.sizes[dim];
  if (dim + 1 == array.sizes.size()) {
    for (std::int64_t i = 0; i < count; ++i) visit(data[at + i * stride]);
  } else {
    for (std::int64_t i = 0; i < count; ++i) inspect_elements<T>(array, visit, dim + 1, at + i * stride);
  }
}

}  // namespace dyn::detail
