// NumPy's .npy format: a magic string, a version, the length of a header, that header, and the elements.
#pragma once

#include <dyn/io/npy_declarations.hpp>
#include <dyn/io/npy_header.hpp>

namespace dyn {

namespace detail::io {

/// Where the header begins and where it ends.
inline std::pair<std::uint64_t, std::uint64_t> find_npy_header(const input_file& file) {
  const std::string start = file.read_text(0, 32);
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
  if (length > max_header_bytes)
    fail<format_error>({"its header claims ", length, " bytes, but the limit is ", max_header_bytes});
  if (begin + length > file.size())
    fail<format_error>(
        {"it is cut off: its header ends at byte ", begin + length, ", but it has ", file.size()});
  return {begin, begin + length};
}

inline any_tensor read_npy(const std::filesystem::path& path) {
  const input_file file(path);
  const auto [begin, end] = find_npy_header(file);
  const npy_header header = npy_header_parser(file.read_text(begin, end - begin)).parse();
  const std::uint64_t needed = header.stored.bytes(header.view.sizes), available = file.size() - end;
  if (needed > available) {
    fail<format_error>({"it is cut off: the shape ", header.view.sizes, " takes ", needed,
                        " bytes, past the end of the data at ", available});
  }
  if (needed < available)
    fail<format_error>({"it has ", available - needed, " bytes after its array; save one array to a file"});
  return read_tensor(file, end, header.stored, header.view);
}

/// In version 1.0, whose 16 bits of length are plenty for `max_rank` sizes.
inline void write_npy(const std::filesystem::path& path, const any_tensor& array) {
  if (array.dtype() == dtype::bfloat16)
    fail<error>({"NumPy has no bfloat16; use dyn::cast<float> first, or dyn::save_safetensors"});
  constexpr std::size_t begin = npy_magic.size() + 4, alignment = 64;
  std::string header = npy_header_text(array.dtype(), access::data(array).view.sizes);
  header.resize(round_up(begin + header.size() + 1, alignment) - begin, ' ');
  header.back() = '\n';
  const std::uint8_t version_and_length[] = {1, 0, static_cast<std::uint8_t>(header.size()),
                                             static_cast<std::uint8_t>(header.size() >> 8)};
  replacement_file file(path);
  file.write(std::as_bytes(std::span(npy_magic)));
  file.write(std::as_bytes(std::span(version_and_length)));
  file.write(std::as_bytes(std::span(header)));
  file.write(bytes_of(in_row_major(array)));
  file.commit();
}

}  // namespace detail::io

DYN_IO any_tensor load_npy(const std::filesystem::path& path) {
  return detail::io::on_file<format_error>("load_npy", path, [&] { return detail::io::read_npy(path); });
}

DYN_IO void save_npy(const std::filesystem::path& path, const any_tensor& array) {
  detail::read_elements("save_npy", detail::access::data(array), {});
  detail::io::on_file<error>("save_npy", path, [&] { detail::io::write_npy(path, array); });
}

}  // namespace dyn
