// Reads NumPy's .npy format: a magic string, a version, the length of a header, that header, and the
// elements.
#pragma once

#include <dyn/io/config.hpp>
#include <dyn/io/npy_header.hpp>

namespace dyn::detail::io {

/// Where the header begins and where it ends.
template <class File>
std::pair<std::uint64_t, std::uint64_t> find_npy_header(File& file) {
  const std::string start = read_text(file, 0, 32);
  if (!npy_magic.starts_with(std::string_view(start).substr(0, npy_magic.size()))) {
    if (start.size() > 9 && start.compare(7, 3, std::string_view("\0{\"", 3)) == 0)
      fail<format_error>({"it is a safetensors file; read it with dyn::load_safetensors"});
    refuse_other_formats(start, "load it in Python, and write each array with numpy.save");
    fail<format_error>({"it is not a NumPy array: it does not begin with the format's magic string"});
  }
  constexpr std::size_t length_at = npy_magic.size() + 2;
  // Version 2 has room for a longer header. Version 3 writes that in UTF-8, which only a structure needs.
  const std::size_t begin = length_at + (start.size() > length_at && start[length_at - 2] > 1 ? 4 : 2);
  if (start.size() < begin) fail<format_error>({"it is cut off: it has only ", file.size(), " bytes"});
  const int major = static_cast<unsigned char>(start[length_at - 2]);
  const int minor = static_cast<unsigned char>(start[length_at - 1]);
  if (major < 1 || major > 3 || minor != 0)
    fail<format_error>(
        {"it has version ", major, ".", minor, " of the format, but only 1.0, 2.0 and 3.0 are known"});
  std::uint64_t length = 0;
  std::memcpy(&length, start.data() + length_at, begin - length_at);
  check_header_length(begin, length, file.size());
  return {begin, begin + length};
}

/// Reads an array from an `input_file`, or from a file in an archive.
template <class File>
any_tensor read_npy(File& file) {
  const auto [begin, end] = find_npy_header(file);
  const npy_header header = npy_header_parser(read_text(file, begin, end - begin)).parse();
  const std::uint64_t needed = header.stored.bytes(header.view.sizes), available = file.size() - end;
  if (needed > available) {
    fail<format_error>({"it is cut off: the shape ", header.view.sizes, " takes ", needed,
                        " bytes, past the end of the data at ", available});
  }
  if (needed < available)
    fail<format_error>({"it has ", available - needed, " bytes after its array; save one array to a file"});
  return read_tensor(file, end, header.stored, header.view);
}

}  // namespace dyn::detail::io
