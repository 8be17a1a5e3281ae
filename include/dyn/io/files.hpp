// Reads parts of a file, and replaces a file all at once.
#pragma once

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <dyn/core/errors.hpp>
#include <dyn/system/files.hpp>
#include <dyn/system/process.hpp>
#include <filesystem>
#include <span>
#include <system_error>

namespace dyn::detail::io {

inline std::string system_message() { return std::generic_category().message(errno); }

/// These convert between paths and UTF-8. On Windows, the standard library may use another encoding.
inline std::filesystem::path path_from_utf8(std::string_view text) { return system::to_native(text); }
inline std::string utf8_of(const std::filesystem::path& path) { return system::to_utf8(path.native()); }

/// Whether a name that a file gives stays inside that file's folder. It does not follow links, since Hugging
/// Face's cache is made of them.
inline bool stays_in_folder(const std::string& name) {
  const std::filesystem::path path = path_from_utf8(name);
  return !name.empty() && name.find('\0') == std::string::npos && !path.has_root_path() &&
         std::ranges::none_of(path, [](const std::filesystem::path& part) { return part == ".."; });
}

/// Throws unless the file is a regular one. Call it just after reading the status, while `errno` still has
/// the reason for a failure.
template <class Error>
void require_regular_file(const system::file_status& status) {
  using enum system::file_status::kind;
  if (status.what == regular) return;
  fail<Error>({status.what == folder  ? "it is a folder; name a file in it"
               : status.what == other ? "it is not a regular file"
                                      : system_message()});
}

class input_file {
 public:
  explicit input_file(const std::filesystem::path& path) {
    // Windows cannot open a folder, and does not say that this is why.
    require_regular_file<format_error>(system::status_of(path.c_str()));
    if (!file_.open(path.c_str(), system::file::purpose::read)) fail<format_error>({system_message()});
    const system::file_status status = file_.status();
    require_regular_file<format_error>(status);
    size_ = status.bytes;
  }

  std::uint64_t size() const { return size_; }
  const system::file& file() const { return file_; }

  void read(std::uint64_t offset, std::span<std::byte> into) const {
    while (!into.empty()) {
      const std::int64_t count = file_.read_some(offset, into.data(), into.size());
      if (count <= 0)
        fail<format_error>({count < 0 ? system_message() : "it was cut off while it was being read"});
      into = into.subspan(static_cast<std::size_t>(count));
      offset += static_cast<std::uint64_t>(count);
    }
  }

 private:
  system::file file_;
  std::uint64_t size_ = 0;
};

/// `count` bytes of an `input_file` or of a file in an archive, or as many as there are after `offset`.
template <class File>
std::string read_text(File& file, std::uint64_t offset, std::uint64_t count) {
  std::string text(std::min(count, file.size() - std::min(offset, file.size())), '\0');
  file.read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

/// Writes a temporary file beside the target. `commit` puts it in the target's place; otherwise it is
/// removed.
class replacement_file {
 public:
  explicit replacement_file(const std::filesystem::path& path) {
    std::error_code problem;
    target_ = std::filesystem::absolute(path, problem);
    // A link stays, and its file is replaced, or made if there is none yet.
    constexpr auto missing = system::file_status::kind::missing;
    while (!problem && system::status_of(target_.c_str()).what == missing &&
           system::is_taken(target_.c_str()))
      target_ = target_.parent_path() / std::filesystem::read_symlink(target_, problem);
    if (problem) fail<error>({problem.message()});
    target_ = system::real_name(target_.c_str());
    const system::file_status old = system::status_of(target_.c_str());
    if (old.what != missing) {
      require_regular_file<error>(old);
      if (!system::is_writable(target_.c_str())) fail<error>({system_message()});
    }
    static std::atomic<std::uint64_t> serial{0};
    do {
      temporary_ = target_.parent_path() / join({".dyn-", system::process_id(), "-", serial++, ".tmp"});
    } while (!file_.open(temporary_.c_str(), system::file::purpose::create) && errno == EEXIST);
    if (!file_.is_open()) fail<error>({system_message()});
    if (old.what != missing) file_.set_permissions(old.permissions);
  }
  replacement_file(const replacement_file&) = delete;
  replacement_file& operator=(const replacement_file&) = delete;
  ~replacement_file() {
    file_.close();
    if (!temporary_.empty()) system::remove_file(temporary_.c_str());
  }

  void write(std::span<const std::byte> bytes) const {
    if (!file_.write(bytes.data(), bytes.size())) fail<error>({system_message()});
  }

  /// Replaces the target. The bytes reach the disk first, so that a power cut leaves one whole file or the
  /// other. An exception must mean that the old file is still there, so nothing may allocate after the
  /// rename.
  void commit() {
    const std::filesystem::path parent = target_.parent_path();
    if (!file_.flush()) fail<error>({system_message()});
    file_.close();
    if (!system::replace_file(temporary_.c_str(), target_.c_str())) fail<error>({system_message()});
    temporary_.clear();
    // What the caller does next, such as removing an older file, must not reach the disk before the new name.
    system::flush_folder(parent.c_str());
  }

 private:
  std::filesystem::path target_, temporary_;
  system::file file_;
};

/// Runs `work`, and turns any error of dyn's in it into an `Error` that names the file.
template <class Error, class Work>
auto on_file(std::string_view caller, const std::filesystem::path& path, Work work) {
  try {
    return work();
  } catch (const graph_break_error&) {
    throw;
  } catch (const error& problem) {
    fail<Error>({caller, ": \"", utf8_of(path), "\": ", problem.what()});
  }
}

}  // namespace dyn::detail::io
