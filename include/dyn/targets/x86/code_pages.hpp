// The memory that generated code runs from. It is writable and then executable, but never both.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dyn/core/containers.hpp>
#include <dyn/core/errors.hpp>
#include <utility>

namespace dyn::detail::x86 {

/// Code that runs wherever it is copied to, at a multiple of 64 bytes.
struct machine_code {
  list<std::uint8_t> bytes;
  /// The rare branches lie apart, so that the usual path has no jumps. The bytes between are not written.
  std::size_t usual_end = 0, rare_start = 0;
  std::size_t entry = 0;
  std::size_t frame_bytes = 0;
};

class code_pages {
 public:
  /// It has no address if the system refuses.
  [[gnu::cold]] explicit code_pages(const machine_code& code) : size_(code.bytes.size()) {
    void* const pages = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return;
    std::memcpy(pages, code.bytes.data(), code.usual_end);
    if (size_ > code.rare_start)
      std::memcpy(static_cast<std::byte*>(pages) + code.rare_start, &code.bytes[code.rare_start],
                  size_ - code.rare_start);
    if (mprotect(pages, size_, PROT_READ | PROT_EXEC) == 0)
      address_ = static_cast<std::byte*>(pages);
    else
      munmap(pages, size_);
  }
  code_pages(code_pages&& other) noexcept
      : address_(std::exchange(other.address_, nullptr)), size_(other.size_) {}
  code_pages& operator=(code_pages&&) = delete;
  ~code_pages() {
    if (address_ != nullptr) munmap(address_, size_);
  }

  std::byte* address() const { return address_; }

  static bool perf_wants_names() {
    const char* const asked = std::getenv("DYN_PERF_MAP");  // NOLINT(concurrency-mt-unsafe)
    return asked != nullptr && std::strcmp(asked, "1") == 0;
  }

  /// Adds a line to the file in which Linux's `perf` looks for the names of generated functions.
  [[gnu::cold]] void name_for_perf(const std::string& name) const {
    const int map = open(join({"/tmp/perf-", getpid(), ".map"}).c_str(),
                         O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (map < 0) return;
    dprintf(map, "%zx %zx %s\n", reinterpret_cast<std::uintptr_t>(address_), size_, name.c_str());
    close(map);
  }

 private:
  std::byte* address_ = nullptr;
  std::size_t size_;
};

}  // namespace dyn::detail::x86
