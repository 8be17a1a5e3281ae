// Prepares an image as timm does for evaluation: resize, crop the centre, normalise.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "../edges/image_file.hpp"

class json_file;

class preprocessor {
 public:
  /// From the `pretrained_cfg` of a model's config.json.
  explicit preprocessor(const json_file& config);

  /// The normalised pixels, with the shape [3, size, size].
  std::vector<float> operator()(const colour_planes& image) const;
  std::int64_t size() const { return size_; }

 private:
  std::int64_t size_ = 0, shorter_side_ = 0;
  bool is_cubic_ = true;
  std::array<float, 3> mean_{}, deviation_{};
};
