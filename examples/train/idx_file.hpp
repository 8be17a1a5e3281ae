// Reads the IDX files that MNIST and Fashion-MNIST come in, gzipped or plain.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

inline constexpr int image_side = 28, class_count = 10;

struct labelled_images {
  std::vector<std::uint8_t> pixels;  // image after image, row after row
  std::vector<std::uint8_t> labels;
};

/// Reads `part`-images-idx3-ubyte and `part`-labels-idx1-ubyte. An error names the file and what is wrong.
labelled_images read_images(const std::filesystem::path& folder, const std::string& part);
