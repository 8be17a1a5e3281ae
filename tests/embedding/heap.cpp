// Replaces operator new, and stands between the program and malloc through the linker's --wrap.
#include "heap.hpp"

#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <new>

namespace {

constinit std::atomic<long> blocks, bytes, asked, first_to_fail{-1};
constinit std::atomic<bool> later_ones_fail;

bool is_refused() {
  const long first = first_to_fail;
  if (first < 0) return false;
  const long number = asked++;
  return number == first || (number > first && later_ones_fail);
}

void* counted(void* block, long change) {
  if (block == nullptr) return nullptr;
  blocks += change;
  bytes += change * static_cast<long>(malloc_usable_size(block));
  return block;
}

}  // namespace

long heap::blocks_alive() { return blocks; }
long heap::bytes_alive() { return bytes; }

void heap::fail_at(long which, bool stays) {
  asked = 0;
  later_ones_fail = stays;
  first_to_fail = which;
}

long heap::stop_failing() {
  first_to_fail = -1;
  return asked;
}

extern "C" {
void* __real_malloc(std::size_t size);
void* __real_calloc(std::size_t count, std::size_t size);
void __real_free(void* block);

void* __wrap_malloc(std::size_t size) { return is_refused() ? nullptr : counted(__real_malloc(size), 1); }
void* __wrap_calloc(std::size_t count, std::size_t size) {
  return is_refused() ? nullptr : counted(__real_calloc(count, size), 1);
}
void __wrap_free(void* block) { __real_free(counted(block, -1)); }
}

// ThreadSanitizer's runtime defines these itself. No case that fails an allocation runs under it.
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if !__has_feature(thread_sanitizer)
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return __wrap_malloc(size + 1);
}
void* operator new(std::size_t size) {
  void* const block = operator new(size, std::nothrow);
  return block != nullptr ? block : throw std::bad_alloc();
}
void* operator new[](std::size_t size) { return operator new(size); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  const auto step = static_cast<std::size_t>(alignment);
  void* const block = is_refused() ? nullptr : counted(std::aligned_alloc(step, (size / step + 1) * step), 1);
  return block != nullptr ? block : throw std::bad_alloc();
}
void operator delete(void* block) noexcept { __wrap_free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { __wrap_free(block); }
void operator delete[](void* block) noexcept { __wrap_free(block); }
void operator delete[](void* block, std::size_t /*size*/) noexcept { __wrap_free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { __wrap_free(block); }
void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  __wrap_free(block);
}
#endif
