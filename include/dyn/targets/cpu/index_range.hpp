// Checks that int32 or int64 indices lie in a range.
#pragma once

#include <algorithm>
#include <atomic>
#include <dyn/core/parallel.hpp>
#include <dyn/math/packet.hpp>
#include <dyn/targets/cpu/inspect.hpp>
#include <limits>

namespace dyn::detail::indexed {

/// An index is outside if it or its distance from the highest is negative, so one sign bit tells for all.
template <class Index>
bool all_inside(const std::byte* data, std::int64_t count, std::int64_t bound) {
  using packet = simd::packet<Index>;
  constexpr std::int64_t lanes = packet::lanes, size = sizeof(Index);
  const packet highest =
      static_cast<Index>(std::min<std::int64_t>(bound - 1, std::numeric_limits<Index>::max()));
  std::atomic<bool> inside = true;
  const auto check = [&](int /*member*/, std::int64_t first, std::int64_t last) {
    packet signs = Index{0};
    const auto include = [&](packet some) { signs = signs | some | (highest - some); };
    for (; first + lanes <= last; first += lanes) include(packet::load(data + first * size));
    for (; first < last; ++first) include(element_at<Index>(data + first * size));
    if (simd::any(signs < Index{0})) inside.store(false, std::memory_order_relaxed);
  };
  constexpr double cycles_per_byte = 0.06;
  parallel_for(team_size(cycles_per_byte * static_cast<double>(count * size), count), count, check);
  return inside.load(std::memory_order_relaxed);
}

/// A quick test for an array of indices with no gaps in memory. False means only that `find_outside` must
/// decide.
inline bool surely_inside(const array_ref& index, std::int64_t bound) {
  std::int64_t count = 1, span = 1;
  for (std::size_t d = 0; d < index.sizes.size(); ++d) {
    if (index.sizes[d] == 0) return true;
    if (index.strides[d] < 0) return false;
    count *= index.strides[d] != 0 ? index.sizes[d] : 1;
    span += (index.sizes[d] - 1) * index.strides[d];
  }
  if (span > count) return false;
  return index.type == dtype::int64 ? all_inside<std::int64_t>(index.data, span, bound)
                                    : all_inside<std::int32_t>(index.data, span, bound);
}

/// The first of the int32 or int64 indices that is negative or reaches `bound`, if there is one.
inline bool find_outside(const array_ref& index, std::int64_t bound, std::int64_t& found, std::size_t dim = 0,
                         std::int64_t offset = 0) {
  const std::int64_t stride = byte_stride(index, dim);
  const std::int64_t count =
      stride == 0 ? std::min<std::int64_t>(size_along(index, dim), 1) : index.sizes[dim];
  if (dim + 1 < index.sizes.size()) {
    for (std::int64_t i = 0; i < count; ++i) {
      if (find_outside(index, bound, found, dim + 1, offset + i * stride)) return true;
    }
    return false;
  }
  const bool wide = index.type == dtype::int64;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::byte* const at = index.data + offset + i * stride;
    const std::int64_t position = wide ? element_at<std::int64_t>(at) : element_at<std::int32_t>(at);
    if (static_cast<std::uint64_t>(position) >= static_cast<std::uint64_t>(bound)) [[unlikely]] {
      found = position;
      return true;
    }
  }
  return false;
}

}  // namespace dyn::detail::indexed
