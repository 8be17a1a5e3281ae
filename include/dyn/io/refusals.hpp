// What every reader needs to say why a file is refused.
#pragma once

#include <dyn/core/errors.hpp>
#include <dyn/io/config.hpp>
#include <string>
#include <string_view>

namespace dyn::detail::io {

/// The start of some text from a file, with nothing in it that could upset a terminal.
inline std::string excerpt(std::string_view text, std::size_t longest = 80) {
  std::string shown(text.substr(0, longest));
  for (char& c : shown) c = static_cast<unsigned char>(c) < ' ' || c == '\x7f' ? '?' : c;
  return text.size() > longest ? shown + "..." : shown;
}

/// Runs `work`, and says where in the file any error of dyn's in it arose.
template <class Work>
auto within(text place, Work work) {
  try {
    return work();
  } catch (const error& problem) {
    fail<format_error>({join(place), ": ", problem.what()});
  }
}

/// Throws if a header of `length` bytes that starts at `begin` is over the limit, or ends past its file.
inline void check_header_length(std::uint64_t begin, std::uint64_t length, std::uint64_t file_bytes) {
  if (length > max_header_bytes)
    fail<format_error>({"its header claims ", length, " bytes, but the limit is ", max_header_bytes});
  if (begin + length > file_bytes)
    fail<format_error>(
        {"it is cut off: its header ends at byte ", begin + length, ", but it has ", file_bytes});
}

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Throws if a file's first bytes are those of a format that is often given by mistake. `advice` says how to
/// convert one.
inline void refuse_other_formats(std::string_view start, std::string_view advice) {
  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  if (start.starts_with("version https://git-lfs"))
    fail<format_error>({"it is a Git LFS pointer, not the file itself; run `git lfs pull`"});
  if (start.starts_with("PK\x03\x04"))
    fail<format_error>(
        {"it is a zip archive. If it is an .npz, read it with dyn::load_npz; if torch.save wrote it, ",
         advice});
  const bool has_protocol = start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
  if (has_protocol || start.starts_with("(dp") || start.starts_with("ccollections\n") ||
      start.starts_with("cnumpy"))
    fail<format_error>({"it is a Python pickle; ", advice});
  if (start.starts_with(npy_magic)) fail<format_error>({"it is a NumPy array; read it with dyn::load_npy"});
  if (start.starts_with("\x89HDF")) fail<format_error>({"it is an HDF5 file; ", advice});
  if (start.starts_with("\x1f\x8b\x08")) fail<format_error>({"it is compressed with gzip; unpack it first"});
  if (start.starts_with("GGUF")) fail<format_error>({"it is a GGUF file; get the model as safetensors"});
  if (start.starts_with("<!") || start.starts_with("<html"))
    fail<format_error>({"it is a web page; download the file itself"});
}

}  // namespace dyn::detail::io
