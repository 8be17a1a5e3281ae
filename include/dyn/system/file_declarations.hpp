// What <dyn/system/files.hpp> offers on every system. A call that fails leaves the reason in `errno`.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <dyn/system/text.hpp>

namespace dyn::detail::system {

/// A file's name, as `std::filesystem::path::c_str` gives it.
using file_name = const native_char*;

/// Some systems refuse to move more than 2 GiB in one call.
inline constexpr unsigned longest_transfer = 1U << 30;

struct file_status {
  enum class kind : std::uint8_t { missing, unknown, regular, folder, other };
  kind what = kind::unknown;  // `unknown` is any failure but a missing file
  std::uint64_t bytes = 0;
  unsigned permissions = 0;
};

/// The status of a file, or of the file that a link leads to.
file_status status_of(file_name name);
/// Whether anything has this name, even a broken link.
bool is_taken(file_name name);
bool is_writable(file_name name);
/// The name without links in it. If there is no such file, it is `name` itself.
native_string real_name(file_name name);

/// Renames in one step, in place of any file at `to`. Windows refuses while either file is open.
bool replace_file(file_name from, file_name to);
void remove_file(file_name name);
/// Waits until the names in a folder have reached the disk.
void flush_folder(file_name folder);

/// An open file, which a child program does not inherit.
class file {
 public:
  enum class purpose : std::uint8_t {
    read,
    create,  // to write, and fails with EEXIST if the name is taken
    lock,    // creates the file if there is none
  };

  file() = default;
  file(file_name name, purpose how) { open(name, how); }
  file(const file&) = delete;
  file& operator=(const file&) = delete;
  ~file() { close(); }

  bool open(file_name name, purpose how);
  void close();
  bool is_open() const { return number_ >= 0; }

  file_status status() const;
  void set_permissions(unsigned permissions) const;

  /// Returns how many bytes it has read, which is 0 at the end of the file and -1 for a failure.
  std::int64_t read_some(std::uint64_t offset, void* into, std::size_t bytes) const;
  bool write(const void* data, std::size_t bytes) const {
    for (const char* next = static_cast<const char*>(data); bytes != 0;) {
      const std::int64_t count = write_some(next, bytes);
      if (count < 0) return false;
      next += count;
      bytes -= static_cast<std::size_t>(count);
    }
    return true;
  }
  /// Waits until the bytes have reached the disk.
  bool flush() const;

  /// Waits until no other process holds the lock, and then holds it until the file is closed.
  bool lock() const;

  /// The first bytes as read-only memory, or null. The memory outlives this object.
  std::byte* map(std::size_t bytes) const;

 private:
  static unsigned one_transfer(std::size_t bytes) {
    return bytes < longest_transfer ? static_cast<unsigned>(bytes) : longest_transfer;
  }

  std::int64_t write_some(const void* data, std::size_t bytes) const;

  int number_ = -1;
};

void unmap_file(std::byte* start, std::size_t bytes);
/// Drops whole pages of a mapped file from the process. Reading them brings them back.
void release_mapped_pages(std::byte* first, std::size_t bytes);

/// A file that is read a line at a time.
class line_reader {
 public:
  explicit line_reader(file_name name);
  line_reader(const line_reader&) = delete;
  line_reader& operator=(const line_reader&) = delete;
  ~line_reader() {
    if (is_open()) static_cast<void>(std::fclose(stream_));
  }

  bool is_open() const { return stream_ != nullptr; }
  /// Reads the next line, or returns false. As `fgets` does, it keeps the newline, and gives a long line in
  /// pieces.
  bool next(char* line, int room) const { return is_open() && std::fgets(line, room, stream_) != nullptr; }

 private:
  std::FILE* stream_;
};

}  // namespace dyn::detail::system
