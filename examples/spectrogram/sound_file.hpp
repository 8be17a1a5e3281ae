// Reads sound files into Eigen arrays, through libsndfile.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <filesystem>

struct sound {
  /// A row for each moment, and a column for each channel.
  Eigen::Array<std::int16_t, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> samples;
  int rate = 0;  // in hertz
};

/// A small file can declare a vast length, so this limit is checked before anything is decoded. It counts all
/// channels.
inline constexpr std::int64_t max_samples = 400'000'000;

/// A WAV file, or any other that libsndfile reads, in 16 bits. Throws if it has no samples.
sound read_sound(const std::filesystem::path& path);
