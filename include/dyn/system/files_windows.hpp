// Files on Windows: the C library's descriptors, and Windows's own calls for what those lack.
#pragma once

#ifdef _WIN32

#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>

#include <dyn/system/file_declarations.hpp>

namespace dyn::detail::system {

namespace windows {

/// Passes on whether a call of Windows succeeded, and sets `errno` if it did not.
inline bool succeeded(bool result) {
  if (result) return true;
  switch (last_error()) {
    case error_file_not_found:
    case error_path_not_found: errno = ENOENT; break;
    case error_access_denied:
    case error_sharing_violation: errno = EACCES; break;
    case error_not_enough_memory: errno = ENOMEM; break;
    case error_invalid_name: errno = EINVAL; break;
    default: errno = EIO;
  }
  return false;
}

inline handle handle_of(int descriptor) { return reinterpret_cast<handle>(_get_osfhandle(descriptor)); }

/// A file or a folder, opened only to ask about it. That follows links, and gets in no other process's way.
class file_query {
 public:
  explicit file_query(file_name name)
      : file(create_file(name, 0, file_share_all, nullptr, open_existing, file_flag_backup_semantics,
                         nullptr)),
        is_open(succeeded(reinterpret_cast<std::intptr_t>(file) != -1)) {}
  file_query(const file_query&) = delete;
  file_query& operator=(const file_query&) = delete;
  ~file_query() {
    if (is_open) close_handle(file);
  }

  const handle file;
  const bool is_open;
};

inline file_status status_of(handle file) {
  using enum file_status::kind;
  if (file_type(file) != file_type_disk) return {other};
  file_facts facts{};
  if (!succeeded(file_information(file, &facts))) return {unknown};
  return {(facts.attributes & file_attribute_directory) != 0 ? folder : regular,
          std::uint64_t{facts.bytes_high} << 32 | facts.bytes_low};
}

}  // namespace windows

inline file_status status_of(file_name name) {
  const windows::file_query query(name);
  if (query.is_open) return windows::status_of(query.file);
  return {errno == ENOENT ? file_status::kind::missing : file_status::kind::unknown};
}

inline bool is_taken(file_name name) {
  return windows::file_attributes(name) != windows::invalid_file_attributes;
}
inline bool is_writable(file_name name) { return _waccess(name, W_OK) == 0; }

inline native_string real_name(file_name name) {
  const windows::file_query query(name);
  if (!query.is_open) return name;
  const native_string real = text_from(
      [&](wchar_t* buffer, windows::dword room) { return windows::final_name(query.file, buffer, room, 0); });
  return real.empty() ? name : real;
}

inline bool replace_file(file_name from, file_name to) {
  return windows::succeeded(
      windows::move_file(from, to, windows::movefile_replace_existing | windows::movefile_write_through));
}

inline void remove_file(file_name name) { _wunlink(name); }

/// Does nothing, since on Windows `replace_file` itself waits for the disk.
inline void flush_folder(file_name /*folder*/) {}

inline bool file::open(file_name name, purpose how) {
  close();
  const int flags =
      how == purpose::read ? _O_RDONLY : _O_WRONLY | _O_CREAT | (how == purpose::create ? _O_EXCL : 0);
  number_ = _wopen(name, flags | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
  return is_open();
}

inline void file::close() {
  if (is_open()) _close(number_);
  number_ = -1;
}

inline file_status file::status() const { return windows::status_of(windows::handle_of(number_)); }

/// Does nothing, since on Windows a new file takes its permissions from its folder.
inline void file::set_permissions(unsigned /*permissions*/) const {}

inline std::int64_t file::read_some(std::uint64_t offset, void* into, std::size_t bytes) const {
  windows::file_position position{{}, offset, nullptr};
  windows::dword count = 0;
  const bool has_read =
      windows::read_file(windows::handle_of(number_), into, one_transfer(bytes), &count, &position);
  return windows::succeeded(has_read || windows::last_error() == windows::error_handle_eof)
             ? std::int64_t{count}
             : -1;
}

inline std::int64_t file::write_some(const void* data, std::size_t bytes) const {
  return _write(number_, data, one_transfer(bytes));
}

inline bool file::flush() const { return _commit(number_) == 0; }

inline bool file::lock() const {
  windows::file_position start{};
  return windows::succeeded(
      windows::lock_file(windows::handle_of(number_), windows::lockfile_exclusive_lock, 0, 1, 0, &start));
}

inline std::byte* file::map(std::size_t bytes) const {
  const windows::handle mapping =
      windows::create_mapping(windows::handle_of(number_), nullptr, windows::page_readonly, 0, 0, nullptr);
  if (!windows::succeeded(mapping != nullptr)) return nullptr;
  void* const start = windows::map_view(mapping, windows::file_map_read, 0, 0, bytes);
  windows::succeeded(start != nullptr);
  windows::close_handle(mapping);
  return static_cast<std::byte*>(start);
}

inline void unmap_file(std::byte* start, std::size_t /*bytes*/) { windows::unmap_view(start); }

/// Unlocking pages that are not locked takes them out of the working set.
inline void release_mapped_pages(std::byte* first, std::size_t bytes) {
  windows::virtual_unlock(first, bytes);
}

inline line_reader::line_reader(file_name name) : stream_(_wfopen(name, L"rb")) {}

}  // namespace dyn::detail::system

#endif
