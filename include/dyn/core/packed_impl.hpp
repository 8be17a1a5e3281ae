// Decides when a view of a buffer has proved constant, and keeps the buffer's list of packed copies.
#pragma once

#include <algorithm>
#include <dyn/core/packed.hpp>

namespace dyn::detail {

/// Counts a use of the view with this hash, and returns true for the one caller that should pack it. Each of
/// `storage::uses` holds a view's hash in its high bits and a count in its low byte.
inline bool claims_packing(storage& home, std::uint64_t hash) {
  constexpr std::uint32_t claimed = 0xff;
  // A buffer whose copies have been dropped is being trained, and must be used more often to pay for one.
  constexpr std::uint32_t uses_by_drops[] = {2, 16, 128};
  const std::uint32_t needed = uses_by_drops[home.drops];
  const std::uint32_t tag = static_cast<std::uint32_t>(hash) & ~claimed;
  for (std::atomic<std::uint32_t>& slot : home.uses) {
    std::uint32_t seen = slot.load(std::memory_order_relaxed);
    if (seen != 0 && (seen & ~claimed) != tag) continue;
    const std::uint32_t count = (seen & claimed) + 1;
    return count <= claimed &&
           slot.compare_exchange_strong(seen, tag | (count < needed ? count : claimed),
                                        std::memory_order_relaxed) &&
           count >= needed;
  }
  return false;
}

DYN_CORE const std::byte* known_packed(const storage& home, const array_ref& view, std::uint64_t format) {
  if (!keeps_packed_copies.load(std::memory_order_relaxed)) return nullptr;
  for (const packed_copy* copy = home.packed.load(std::memory_order_acquire); copy != nullptr;
       copy = copy->next) {
    const array_ref& known = copy->view;
    bool equal = copy->format == format && known.data == view.data && known.type == view.type &&
                 known.sizes.size() == view.sizes.size();
    for (std::size_t d = 0; d < view.sizes.size() && equal; ++d)
      equal = known.sizes[d] == view.sizes[d] && known.strides[d] == view.strides[d];
    if (equal) return copy->elements->data;
  }
  return nullptr;
}

DYN_CORE const std::byte* find_packed(storage& home, const array_ref& view, std::uint64_t format,
                                      std::size_t bytes, packed_copy*& to_fill) {
  const std::byte* const known = known_packed(home, view, format);
  if (known != nullptr || !keeps_packed_copies.load(std::memory_order_relaxed)) return known;
  if (is_packing_forbidden(home)) return nullptr;
  std::uint64_t hash = mix(format, reinterpret_cast<std::uintptr_t>(view.data));
  std::size_t covered = element_size(view.type);
  for (std::size_t d = 0; d < view.sizes.size(); ++d) {
    hash = mix(mix(hash, static_cast<std::uint64_t>(view.sizes[d])),
               static_cast<std::uint64_t>(view.strides[d]));
    covered *= view.strides[d] != 0 ? static_cast<std::size_t>(view.sizes[d]) : 1;
  }
  // A small part of a buffer is more likely a batch of a data set than a weight.
  if (covered < home.capacity / std::size(home.uses) || !claims_packing(home, hash)) return nullptr;
  try {
    ref<storage> elements = storage::allocate(bytes);
    to_fill = new packed_copy{nullptr, view, format, std::move(elements)};
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the product can do without
  }
  return nullptr;
}

DYN_CORE const std::byte* keep_packed(storage& home, packed_copy* filled) {
  filled->next = home.packed.load(std::memory_order_acquire);
  while (!home.packed.compare_exchange_weak(filled->next, filled, std::memory_order_acq_rel)) {
  }
  if (home.owner != nullptr) {
    const auto [first, last] = byte_range(filled->view);
    home.owner->release_pages(first, last);
  }
  return filled->elements->data;
}

DYN_CORE void storage::forget_uses() {
  packed_copy* copy = packed.exchange(nullptr, std::memory_order_acquire);
  if (copy != nullptr && drops < 2) ++drops;
  while (copy != nullptr) delete std::exchange(copy, copy->next);
  for (std::atomic<std::uint32_t>& slot : uses) slot.store(0, std::memory_order_relaxed);
}

}  // namespace dyn::detail
