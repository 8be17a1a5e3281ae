// A model's folder: the settings in its config.json, and its weights.
#pragma once

#include <cstdint>
#include <dyn/core/any_tensor.hpp>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace models {

/// A key such as "model_args/layers" reaches into an object. A setting that is absent or null gives
/// `fallback`, and one of the wrong kind throws `dyn::format_error`.
class checkpoint {
 public:
  explicit checkpoint(std::filesystem::path folder);
  ~checkpoint();

  static constexpr std::int64_t largest_size = std::int64_t{1} << 24, most_layers = 1000;

  std::int64_t size(std::string_view key, std::int64_t fallback, std::int64_t most = largest_size) const;
  /// As many as `fallback` has.
  std::vector<std::int64_t> sizes(std::string_view key, const std::vector<std::int64_t>& fallback,
                                  std::int64_t most = largest_size) const;
  double number(std::string_view key, double fallback) const;
  /// Which of `supported` the setting is. They are spelled as in JSON, but without quotes.
  std::size_t choice(std::string_view key, std::initializer_list<std::string_view> supported) const;
  /// The same check, for a setting that may be absent.
  void require(std::string_view key, std::initializer_list<std::string_view> supported) const;
  /// Throws if the object at `key` has a member that is not `known`.
  void allow_only(std::string_view key, std::initializer_list<std::string_view> known) const;
  [[noreturn]] void refuse(const std::string& problem) const;

  /// From one file or from shards. `prefix` is taken off the keys that have it, and then those that match
  /// a wildcard pattern in `unused` are left out.
  std::map<std::string, dyn::any_tensor> weights(std::string_view prefix = {},
                                                 std::initializer_list<const char*> unused = {}) const;

 private:
  struct settings;
  std::filesystem::path folder_;
  std::unique_ptr<settings> settings_;
};

}  // namespace models
