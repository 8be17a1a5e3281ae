// Resamples with Pillow's arithmetic, since a model's logits show a difference of one grey level.
#include "preprocess.hpp"

#include <algorithm>
#include <cmath>

#include "../json_file.hpp"

namespace {

constexpr std::int64_t largest_input = 4096;

/// Keys' kernel with a = -1/2.
double cubic(double x) {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

/// The source pixels, along one axis, that make one new pixel.
struct taps {
  Eigen::Index first = 0;
  Eigen::ArrayXd weights;

  Eigen::Index end() const { return first + weights.size(); }
};

/// The taps of the `kept` pixels in the middle of an axis that is resized from `from` to `to`.
std::vector<taps> centre_taps(std::int64_t from, std::int64_t to, std::int64_t kept, bool is_cubic) {
  // In shrinking, the kernel widens so that fine detail does not alias.
  const double scale = static_cast<double>(from) / static_cast<double>(to), stretch = std::max(scale, 1.0);
  const double reach = (is_cubic ? 2 : 1) * stretch;
  // Python rounds a half to even.
  double position = std::nearbyint(static_cast<double>(to - kept) / 2) + 0.5;
  std::vector<taps> all(kept);
  for (taps& each : all) {
    const double centre = position++ * scale;
    const auto nearest = [&](double x) { return std::clamp<std::int64_t>(std::llround(x), 0, from); };
    each.first = nearest(centre - reach);
    each.weights.resize(nearest(centre + reach) - each.first);
    for (Eigen::Index i = 0; i < each.weights.size(); ++i) {
      const double distance = std::abs(static_cast<double>(each.first + i) - centre + 0.5) / stretch;
      each.weights[i] = is_cubic ? cubic(distance) : std::max(1 - distance, 0.0);
    }
    constexpr double fixed_point = 1 << 22;
    each.weights = (each.weights / each.weights.sum() * fixed_point).round() / fixed_point;
  }
  return all;
}

/// Resamples each row, and transposes, so that two calls do both axes. `origin` is where the rows start.
pixels<std::uint8_t> resample(const Eigen::Ref<const pixels<std::uint8_t>>& rows,
                              const std::vector<taps>& all, Eigen::Index origin) {
  pixels<std::uint8_t> result(std::ssize(all), rows.rows());
  for (Eigen::Index row = 0; row < rows.rows(); ++row) {
    for (Eigen::Index i = 0; i < result.rows(); ++i) {
      const auto source = rows.row(row).segment(all[i].first - origin, all[i].weights.size());
      const double value = (source.transpose().cast<double>() * all[i].weights).sum();
      result(i, row) = static_cast<std::uint8_t>(std::lround(std::clamp(value, 0.0, 255.0)));
    }
  }
  return result;
}

std::array<float, 3> per_channel(const json_file& config, const std::string& key) {
  if (config.list(key).size() != 3) config.refuse(key, "should have three numbers");
  return config.get<std::array<float, 3>>(key);
}

}  // namespace

preprocessor::preprocessor(const json_file& config)
    : mean_(per_channel(config, "pretrained_cfg/mean")),
      deviation_(per_channel(config, "pretrained_cfg/std")) {
  if (std::ranges::min(deviation_) <= 0) config.refuse("pretrained_cfg/std", "should be above 0");
  const nlohmann::json& shape = config.list("pretrained_cfg/input_size");
  size_ = shape.size() == 3 ? config.integer("pretrained_cfg/input_size/1", {}, 1, largest_input) : 0;
  if (size_ == 0 || shape[0] != 3 || shape[2] != size_)
    config.refuse("pretrained_cfg/input_size", "should be [3, N, N]");
  const double share = config.get("pretrained_cfg/crop_pct", 0.875);
  if (share < 0.01 || share > 1) config.refuse("pretrained_cfg/crop_pct", "should be from 0.01 to 1");
  shorter_side_ = static_cast<std::int64_t>(static_cast<double>(size_) / share);
  config.require_if_present("pretrained_cfg/crop_mode", {"center"});
  config.require_if_present("pretrained_cfg/interpolation", {"bicubic", "bilinear"});
  is_cubic_ = config["pretrained_cfg/interpolation"] != "bilinear";
}

std::vector<float> preprocessor::operator()(const colour_planes& image) const {
  const std::int64_t height = image[0].rows(), width = image[0].cols(), shorter = std::min(height, width);
  const std::vector<taps> across = centre_taps(width, shorter_side_ * width / shorter, size_, is_cubic_);
  const std::vector<taps> down = centre_taps(height, shorter_side_ * height / shorter, size_, is_cubic_);
  // Only what the crop keeps is resized: a thin strip would otherwise grow vast.
  const Eigen::Index top = down.front().first, bottom = down.back().end();

  std::vector<float> result(3 * size_ * size_);
  for (int channel = 0; channel < 3; ++channel) {
    const auto small = resample(resample(image[channel].middleRows(top, bottom - top), across, 0), down, top);
    pixels<float>::Map(&result[channel * size_ * size_], size_, size_) =
        (small.cast<float>() / 255 - mean_[channel]) / deviation_[channel];
  }
  return result;
}
