// Reads the EXIF tag in which a camera records which way up it was held.
#pragma once

#include <string_view>

inline constexpr std::string_view jpeg_signature = "\xFF\xD8", png_signature = "\x89PNG\r\n\x1A\n";

/// What to do to the stored pixels, in this order, to see them upright.
struct orientation {
  bool transpose = false, flip_top_bottom = false, flip_left_right = false;
};

/// `file` is a whole JPEG or PNG. A tag that is missing or damaged means upright, as it does to a viewer.
orientation read_orientation(std::string_view file);
