// The functions of <dyn/npy.hpp>, and the writer of that format.
#pragma once

#include <dyn/io/npy_declarations.hpp>
#include <dyn/io/npy_reader.hpp>

namespace dyn {

namespace detail::io {

/// Writes version 1.0 of the format, whose 16 bits of header length are plenty for `max_rank` sizes.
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
  return detail::io::on_file<format_error>("load_npy", path, [&] {
    const detail::io::input_file file(path);
    return detail::io::read_npy(file);
  });
}

DYN_IO void save_npy(const std::filesystem::path& path, const any_tensor& array) {
  detail::await_any("save_npy", array);
  detail::io::on_file<error>("save_npy", path, [&] { detail::io::write_npy(path, array); });
}

}  // namespace dyn
