// Finds the EXIF block in a JPEG or PNG file, and the orientation tag in that block.
#include "orientation.hpp"

#include <array>
#include <bit>
#include <cstddef>
#include <stdexcept>

namespace {

/// Throws std::out_of_range where the file ends too soon.
std::size_t number(std::string_view bytes, std::size_t at, std::size_t width,
                   std::endian order = std::endian::big) {
  std::size_t value = 0;
  for (std::size_t i = 0; i < width; ++i) {
    value = value << 8 |
            static_cast<unsigned char>(bytes.at(at + (order == std::endian::big ? i : width - 1 - i)));
  }
  return value;
}

std::string_view exif_in_jpeg(std::string_view file) {
  constexpr std::size_t padding = 0xFFFF, app1 = 0xFFE1, start_of_scan = 0xFFDA;
  constexpr std::string_view label("Exif\0\0", 6);
  for (std::size_t at = jpeg_signature.size();;) {
    while (number(file, at, 2) == padding) ++at;
    const std::size_t marker = number(file, at, 2), length = number(file, at + 2, 2);
    if (marker == start_of_scan) return {};
    const std::string_view segment = file.substr(at + 4, length - 2);
    if (marker == app1 && segment.starts_with(label)) return segment.substr(label.size());
    at += 2 + length;
  }
}

std::string_view exif_in_png(std::string_view file) {
  // A chunk is its length, its type, its data and a checksum.
  for (std::size_t at = png_signature.size(); at < file.size(); at += 12 + number(file, at, 4)) {
    if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8, number(file, at, 4));
  }
  return {};
}

orientation orientation_in(std::string_view exif) {
  if (exif.empty()) return {};
  constexpr std::size_t orientation_tag = 0x0112, entry_size = 12;
  constexpr std::array<orientation, 8> meanings{{{false, false, false},
                                                 {false, false, true},
                                                 {false, true, true},
                                                 {false, true, false},
                                                 {true, false, false},
                                                 {true, false, true},
                                                 {true, true, true},
                                                 {true, true, false}}};
  const std::endian order = exif.starts_with("II") ? std::endian::little : std::endian::big;
  const std::size_t directory = number(exif, 4, 4, order);
  for (std::size_t i = 0; i < number(exif, directory, 2, order); ++i) {
    const std::size_t entry = directory + 2 + i * entry_size;
    if (number(exif, entry, 2, order) == orientation_tag)
      return meanings.at(number(exif, entry + 8, 2, order) - 1);
  }
  return {};
}

}  // namespace

orientation read_orientation(std::string_view file) {
  try {
    return orientation_in(file.starts_with(png_signature) ? exif_in_png(file) : exif_in_jpeg(file));
  } catch (const std::out_of_range&) {
    return {};
  }
}
