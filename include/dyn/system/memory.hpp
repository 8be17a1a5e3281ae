// Pages of memory: for generated code, for large buffers, and whether an address has any.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <dyn/system/windows.hpp>

#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace dyn::detail::system {

#ifndef _WIN32

inline std::size_t page_bytes() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

/// Whether all of the range lies in this process's memory.
inline bool is_mapped(const std::byte* first, const std::byte* last) {
  first -= reinterpret_cast<std::uintptr_t>(first) % page_bytes();
  return ::msync(const_cast<std::byte*>(first), static_cast<std::size_t>(last - first), MS_ASYNC) == 0 ||
         errno != ENOMEM;
}

/// Pages that can be read and written, or null.
inline std::byte* allocate_pages(std::size_t bytes) {
  void* const pages = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages != MAP_FAILED ? static_cast<std::byte*>(pages) : nullptr;
}

/// Makes pages executable and no longer writable. Returns false if the system refuses.
inline bool make_executable(std::byte* pages, std::size_t bytes) {
  return ::mprotect(pages, bytes, PROT_READ | PROT_EXEC) == 0;
}

inline void free_pages(std::byte* pages, std::size_t bytes) { ::munmap(pages, bytes); }

#else

inline std::size_t page_bytes() { return 4096; }

inline bool is_mapped(const std::byte* first, const std::byte* last) {
  for (windows::memory_region region{}; first < last; first = region.start + region.bytes) {
    if (windows::virtual_query(first, &region, sizeof region) == 0 || region.state != windows::mem_commit)
      return false;
  }
  return true;
}

inline std::byte* allocate_pages(std::size_t bytes) {
  return static_cast<std::byte*>(windows::virtual_alloc(
      nullptr, bytes, windows::mem_reserve | windows::mem_commit, windows::page_readwrite));
}

inline bool make_executable(std::byte* pages, std::size_t bytes) {
  windows::dword before = 0;
  return windows::virtual_protect(pages, bytes, windows::page_execute_read, &before) != 0 &&
         windows::flush_instruction_cache(windows::current_process(), pages, bytes) != 0;
}

inline void free_pages(std::byte* pages, std::size_t /*bytes*/) {
  windows::virtual_free(pages, 0, windows::mem_release);
}

#endif

#ifdef __linux__
/// Gives `madvise` the whole huge pages within a range.
inline void advise_huge_pages(std::byte* first, std::size_t bytes, int advice) {
  constexpr std::size_t huge = std::size_t{2} << 20;
  const std::size_t before = (0 - reinterpret_cast<std::uintptr_t>(first)) % huge;
  if (bytes >= before + huge) ::madvise(first + before, (bytes - before) / huge * huge, advice);
}
#endif

/// Asks Linux to back a buffer with huge pages, which take fewer faults and fewer address translations.
inline void ask_for_huge_pages([[maybe_unused]] std::byte* first, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  advise_huge_pages(first, bytes, MADV_HUGEPAGE);
#endif
}

/// Lets Linux take back the memory behind a part of a buffer, whose contents are lost.
inline void discard_huge_pages([[maybe_unused]] std::byte* first, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  advise_huge_pages(first, bytes, MADV_DONTNEED);
#endif
}

}  // namespace dyn::detail::system
