// Reads parts of a file, and replaces a file all at once.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <dyn/core/errors.hpp>
#include <filesystem>
#include <span>
#include <system_error>

namespace dyn::detail::io {

/// Some systems refuse to move more than 2 GiB in one call.
inline constexpr std::size_t longest_transfer = std::size_t{1} << 30;

inline std::string system_message() { return std::generic_category().message(errno); }

class descriptor {
 public:
  explicit descriptor(int opened = -1) : number(opened) {}
  descriptor(const descriptor&) = delete;
  descriptor& operator=(const descriptor&) = delete;
  ~descriptor() {
    if (number >= 0) ::close(number);
  }

  int number;
};

class input_file {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit input_file(const std::filesystem::path& path)
      : file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat facts = {};
    if (file_.number < 0 || ::fstat(file_.number, &facts) != 0) fail<format_error>({system_message()});
    if (!S_ISREG(facts.st_mode))
      fail<format_error>(
          {S_ISDIR(facts.st_mode) ? "it is a folder; name a file in it" : "it is not a regular file"});
    size_ = static_cast<std::uint64_t>(facts.st_size);
  }

  std::uint64_t size() const { return size_; }
  int number() const { return file_.number; }

  void read(std::uint64_t offset, std::span<std::byte> into) const {
    while (!into.empty()) {
      const ssize_t count = ::pread(file_.number, into.data(), std::min(into.size(), longest_transfer),
                                    static_cast<off_t>(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0)
        fail<format_error>({count < 0 ? system_message() : "it was cut off while it was being read"});
      into = into.subspan(static_cast<std::size_t>(count));
      offset += static_cast<std::uint64_t>(count);
    }
  }

 private:
  descriptor file_;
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
    for (struct stat facts = {}; !problem && ::stat(target_.c_str(), &facts) != 0 && errno == ENOENT &&
                                 ::lstat(target_.c_str(), &facts) == 0;) {
      target_ = target_.parent_path() / std::filesystem::read_symlink(target_, problem);
    }
    if (!problem) target_ = std::filesystem::weakly_canonical(target_, problem);
    if (problem) fail<error>({problem.message()});
    struct stat old = {};
    const bool exists = ::stat(target_.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
      fail<error>({S_ISDIR(old.st_mode) ? "it is a folder; name a file in it" : "it is not a regular file"});
    if (exists && ::access(target_.c_str(), W_OK) != 0) fail<error>({system_message()});
    static std::atomic<std::uint64_t> serial{0};
    do {
      temporary_ = target_.parent_path() / join({".dyn-", ::getpid(), "-", serial++, ".tmp"});
      file_.number = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (file_.number < 0 && errno == EEXIST);
    if (file_.number < 0) fail<error>({system_message()});
    if (exists) ::fchmod(file_.number, old.st_mode & 0777);
  }
  replacement_file(const replacement_file&) = delete;
  replacement_file& operator=(const replacement_file&) = delete;
  ~replacement_file() {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }

  void write(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(file_.number, bytes.data(), std::min(bytes.size(), longest_transfer));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail<error>({system_message()});
      bytes = bytes.subspan(static_cast<std::size_t>(count));
    }
  }

  /// The bytes reach the disk first, so that a power cut leaves one whole file or the other. If it throws,
  /// the old file is still there, so nothing may allocate after the rename.
  void commit() {
    const std::filesystem::path parent = target_.parent_path();
    if ((::fsync(file_.number) != 0 && errno != EINVAL) || ::rename(temporary_.c_str(), target_.c_str()) != 0)
      fail<error>({system_message()});
    temporary_.clear();
    // What the caller does next, such as removing an older file, must not reach the disk before the new name.
    const descriptor folder(::open(parent.c_str(), O_RDONLY | O_CLOEXEC));
    if (folder.number >= 0) ::fsync(folder.number);
  }

 private:
  std::filesystem::path target_, temporary_;
  descriptor file_;
};

/// Runs `work`, and turns any error of dyn's in it into an `Error` that names the file.
template <class Error, class Work>
auto on_file(std::string_view caller, const std::filesystem::path& path, Work work) {
  try {
    return work();
  } catch (const graph_break_error&) {
    throw;
  } catch (const error& problem) {
    fail<Error>({caller, ": \"", path.string(), "\": ", problem.what()});
  }
}

}  // namespace dyn::detail::io
