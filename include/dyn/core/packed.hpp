// Copies of a constant weight in the order that a kernel reads it, kept with the weight's buffer.
//
// Readers hold the buffer, and only its last holder may write it. So a copy is never dropped while it is in
// use, and finding one takes no lock.
#pragma once

#include <dyn/core/linking.hpp>
#include <dyn/core/storage.hpp>

namespace dyn {

namespace detail {

DYN_SHARED inline constinit std::atomic<bool> keeps_packed_copies{true};

struct packed_copy {
  packed_copy* next = nullptr;
  array_ref view;
  std::uint64_t format = 0;
  ref<storage> elements;
};

/// The buffer of a tensor, if nothing but the library can change its elements.
inline storage* packing_home(const tensor_data& tensor) {
  return tensor.is_foreign() ? nullptr : tensor.buffer.get();
}

/// This value in `storage::uses[0]` means that no copy is to be kept. No view is ever stored with a count of
/// 0.
inline constexpr std::uint32_t never_packed = 0x100;

/// Until the buffer is next written, products read it unpacked. No other thread may be using it.
inline void forbid_packing(storage& home) { home.uses[0].store(never_packed, std::memory_order_relaxed); }
inline bool is_packing_forbidden(const storage& home) {
  return home.uses[0].load(std::memory_order_relaxed) == never_packed;
}

/// The copy of `view`, or null.
const std::byte* known_packed(const storage& home, const array_ref& view, std::uint64_t format);
/// Counts a use of `view`, and returns its copy if it has one. Otherwise it may set `to_fill`, which the
/// caller must fill and pass to `keep_packed`. It does not throw.
const std::byte* find_packed(storage& home, const array_ref& view, std::uint64_t format, std::size_t bytes,
                             packed_copy*& to_fill);
/// Adds the copy to the buffer's list and returns its elements. If the original is part of a mapped file, its
/// pages are released.
const std::byte* keep_packed(storage& home, packed_copy* filled);

}  // namespace detail

/// If one load reads or converts more bytes of weights than this, products keep no packed copy of them.
inline constexpr std::size_t max_packed_model_bytes = 100'000'000;

/// Whether products keep a packed copy of a weight that they meet twice unchanged, in the whole program. It
/// is on by default, and changes no result. A copy takes as much memory again as its weight, so a large model
/// that was read from a file gets none; the copy of a mapped weight replaces its pages. Turning it off frees
/// nothing: a copy lasts until its weight is changed or destroyed.
inline void set_weight_packing(bool enabled) {
  detail::keeps_packed_copies.store(enabled, std::memory_order_relaxed);
}

}  // namespace dyn
