// Reads JPEG and PNG files into Eigen arrays, and writes PNG files.
#pragma once

#include <Eigen/Core>
#include <array>
#include <cstdint>
#include <filesystem>

template <class T>
using pixels = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// A small file can declare a vast image, so the size is checked before anything is decoded.
inline constexpr std::int64_t max_megapixels = 200;

/// The image's brightness from 0 to 1, turned upright, with mid-grey behind whatever is transparent.
pixels<float> read_grey(const std::filesystem::path& path);

/// Red, green and blue.
using colour_planes = std::array<pixels<std::uint8_t>, 3>;

/// The image turned upright, with white behind whatever is transparent.
colour_planes read_colour(const std::filesystem::path& path);

/// Throws unless the name ends in .png, so that a program can refuse it before doing any work.
void require_png_name(const std::filesystem::path& path);

void write_png(const std::filesystem::path& path, const pixels<std::uint8_t>& grey);
