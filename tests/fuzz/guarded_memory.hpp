// Memory between two pages that fault, since no sanitizer sees what generated code touches.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <stdexcept>

namespace fuzz {

class guarded_memory {
 public:
  static constexpr std::size_t capacity = std::size_t{64} << 20;

  guarded_memory() {
    void* const pages =
        mmap(nullptr, capacity + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) throw std::runtime_error("no address space for guarded memory");
    first_ = static_cast<std::byte*>(pages) + page_;
    if (mprotect(first_, capacity, PROT_READ | PROT_WRITE) != 0)
      throw std::runtime_error("no guarded memory");
  }
  guarded_memory(const guarded_memory&) = delete;
  guarded_memory& operator=(const guarded_memory&) = delete;
  ~guarded_memory() { munmap(first_ - page_, capacity + 2 * page_); }

  /// Room for this many bytes, which touch the guard after them or else the one before.
  std::byte* room(std::size_t bytes, bool at_end) const {
    if (bytes > capacity) throw std::runtime_error("an array is too large for guarded memory");
    return at_end ? first_ + (capacity - bytes) : first_;
  }

 private:
  std::size_t page_ = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::byte* first_;
};

}  // namespace fuzz
