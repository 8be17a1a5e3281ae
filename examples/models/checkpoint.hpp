// Reads a model's folder: the settings in its config.json, and its weights.
#pragma once

#include <cstdint>
#include <dyn/core/any_tensor.hpp>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "../json_file.hpp"

namespace models {

/// The limits on the sizes in a config.json.
inline constexpr std::int64_t largest_size = std::int64_t{1} << 24, most_layers = 1000, most_heads = 4096;

json_file read_config(const std::filesystem::path& folder);

/// A setting that is an integer from 1 to `most`.
inline std::int64_t size_setting(const json_file& config, const std::string& key, std::int64_t fallback,
                                 std::int64_t most = largest_size) {
  return config.integer(key, fallback, 1, most);
}

/// The small number that a normalisation adds to the variance.
double epsilon_setting(const json_file& config, const std::string& key, double fallback);

/// Reads the weights from one file or from shards. `prefix` is taken off the keys that have it, and then
/// those that match a wildcard pattern in `unused` are left out.
std::map<std::string, dyn::any_tensor> read_weights(const std::filesystem::path& folder,
                                                    std::string_view prefix = {},
                                                    std::initializer_list<const char*> unused = {});

}  // namespace models
