// Keeps device memory that tensors have let go of, since asking the driver for more is slow and may wait.
//
// The device runs its work in order. So a block may be handed out again as soon as the last work that uses it
// has been queued.
#pragma once

#include <bit>
#include <dyn/core/locks.hpp>
#include <dyn/core/storage.hpp>
#include <dyn/targets/gpu/driver.hpp>
#include <mutex>

namespace dyn::detail::gpu {

/// The owner of a buffer on a device.
struct device_memory : memory_owner {
  memory_handle handle = 0;
};

inline memory_handle handle_of(const storage& buffer) {
  return static_cast<const device_memory*>(buffer.owner)->handle;
}

/// A buffer of `bytes` that `memory` keeps alive.
inline ref<storage> device_storage(owned<device_memory> memory, device_id device, std::size_t bytes,
                                   storage::ownership kind = storage::ownership::owned) {
  ref<storage> buffer = storage::wrap(nullptr, kind);
  buffer->owner = memory.release();
  buffer->device = device;
  buffer->capacity = bytes;
  return buffer;
}

class caching_allocator {
 public:
  caching_allocator(driver& device, device_id number) : driver_(device), number_(number) {}

  /// Throws `device_error` if there is no room even after the cache has been emptied.
  ref<storage> allocate(std::size_t bytes) {
    const std::size_t size = size_class(bytes);
    owned<lease> fresh = make_owned<lease>(*this);
    fresh->held = take(size);
    if (!fresh->held) {
      owned<block> added = make_owned<block>(block{0, size, nullptr});
      added->handle = ask_driver(bytes_in(size));
      fresh->held = std::move(added);
      used_bytes_ += bytes_in(size);
    }
    fresh->handle = fresh->held->handle;
    return device_storage(std::move(fresh), number_, bytes);
  }

  /// Gives the driver every block that is not in use.
  void release_cached() {
    for (block*& first : cached_) {
      std::unique_lock lock(mutex_);
      block* next = std::exchange(first, nullptr);
      for (const block* each = next; each != nullptr; each = each->next)
        cached_bytes_ -= bytes_in(each->size);
      lock.unlock();
      while (next != nullptr) {
        const owned<block> unused(std::exchange(next, next->next));
        driver_.release(unused->handle, bytes_in(unused->size));
      }
    }
  }

  std::size_t used_bytes() const { return used_bytes_; }
  std::size_t cached_bytes() const { return cached_bytes_; }

 private:
  struct block {
    memory_handle handle;
    std::size_t size;  // its class
    block* next;
  };

  struct lease final : device_memory {
    explicit lease(caching_allocator& from) : owner(from) {}
    ~lease() override {
      if (held) owner.give_back(held.release());
    }
    caching_allocator& owner;
    owned<block> held;
  };

  // Sizes go up by a sixteenth to an eighth from one class to the next, so little memory is wasted.
  static constexpr std::size_t steps = 8, least_bytes = 2 * steps;

  static std::size_t size_class(std::size_t bytes) {
    const std::size_t last = std::max(bytes, least_bytes) - 1;
    const auto shift = static_cast<std::size_t>(std::bit_width(last) - std::bit_width(steps));
    return shift * steps + (last >> shift) - steps;
  }
  static std::size_t bytes_in(std::size_t size) { return (size % steps + steps + 1) << size / steps; }

  owned<block> take(std::size_t size) {
    const std::lock_guard lock(mutex_);
    if (cached_[size] == nullptr) return nullptr;
    cached_bytes_ -= bytes_in(size);
    used_bytes_ += bytes_in(size);
    return owned<block>(std::exchange(cached_[size], cached_[size]->next));
  }

  void give_back(block* unused) noexcept {
    const std::lock_guard lock(mutex_);
    used_bytes_ -= bytes_in(unused->size);
    cached_bytes_ += bytes_in(unused->size);
    unused->next = std::exchange(cached_[unused->size], unused);
  }

  memory_handle ask_driver(std::size_t bytes) {
    if (const memory_handle found = driver_.allocate(bytes)) return found;
    release_cached();
    driver_.synchronize();
    if (const memory_handle found = driver_.allocate(bytes)) return found;
    fail<device_error>({"out of memory on ", driver_.facts.description, ": ", bytes,
                        " more bytes do not fit beside the ", used_bytes(),
                        " in use; free some tensors, or work in smaller parts"});
  }

  driver& driver_;
  device_id number_;
  fork_safe_mutex mutex_;  // for the lists
  block* cached_[64 * steps] = {};
  std::atomic<std::size_t> used_bytes_{0}, cached_bytes_{0};
};

}  // namespace dyn::detail::gpu
