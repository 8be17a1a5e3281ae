// Replaces operator new and delete to feed heap_meter; their array and nothrow forms call these.
#include "heap_meter.hpp"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<bool> counting;
std::atomic<std::int64_t> held, peak;

std::int64_t size_of(void* block) { return static_cast<std::int64_t>(malloc_usable_size(block)); }

void* acquired(void* block) {
  if (block == nullptr) throw std::bad_alloc();
  if (counting.load(std::memory_order_relaxed)) {
    const std::int64_t now = held += size_of(block);
    std::int64_t highest = peak;
    while (highest < now && !peak.compare_exchange_weak(highest, now)) continue;
  }
  return block;
}

void release(void* block) {
  if (counting.load(std::memory_order_relaxed)) held -= size_of(block);
  std::free(block);
}

}  // namespace

void* operator new(std::size_t size) { return acquired(std::malloc(std::max<std::size_t>(size, 1))); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return acquired(memalign(static_cast<std::size_t>(alignment), std::max<std::size_t>(size, 1)));
}

void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t) noexcept { release(block); }
void operator delete(void* block, std::align_val_t) noexcept { release(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept { release(block); }

namespace bench {

heap_meter::heap_meter() {
  held = peak = 0;
  counting = true;
}

heap_meter::~heap_meter() { counting = false; }

void heap_meter::restart_peak() { peak = held.load(); }

std::int64_t heap_meter::peak_bytes() const { return peak; }

}  // namespace bench
