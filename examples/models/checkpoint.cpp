// Reads a model's config.json and finds its weights.
#include "checkpoint.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <dyn/safetensors.hpp>
#include <fstream>
#include <nlohmann/json.hpp>

namespace models {

using nlohmann::json;

struct checkpoint::settings {
  json root;

  /// Null if it is absent.
  const json& operator[](std::string_view key) const {
    static const json absent;
    const json::json_pointer path("/" + std::string(key));
    return root.contains(path) ? root.at(path) : absent;
  }
};

namespace {

bool is_size(const json& value, std::int64_t most) {
  return value.is_number_integer() && value >= 1 && value <= most;
}

}  // namespace

checkpoint::checkpoint(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::ifstream file(folder_ / "config.json");
  if (!file || !std::filesystem::is_regular_file(folder_ / "config.json"))
    refuse("cannot be opened; give the folder that holds it and the weights");
  settings_ = std::make_unique<settings>();
  try {
    settings_->root = json::parse(file);
  } catch (const json::exception& problem) {
    refuse(std::string("is not JSON: ") + problem.what());
  }
  if (!settings_->root.is_object()) refuse("is not a JSON object");
}

checkpoint::~checkpoint() = default;

void checkpoint::refuse(const std::string& problem) const {
  throw dyn::format_error((folder_ / "config.json").string() + " " + problem);
}

std::int64_t checkpoint::size(std::string_view key, std::int64_t fallback, std::int64_t most) const {
  const json& value = (*settings_)[key];
  if (value.is_null()) return fallback;
  if (!is_size(value, most)) {
    refuse("has " + value.dump() + " for " + std::string(key) + ", which must be an integer from 1 to " +
           std::to_string(most));
  }
  return value.get<std::int64_t>();
}

std::vector<std::int64_t> checkpoint::sizes(std::string_view key, const std::vector<std::int64_t>& fallback,
                                            std::int64_t most) const {
  const json& value = (*settings_)[key];
  if (value.is_null()) return fallback;
  if (!value.is_array() || value.size() != fallback.size() ||
      !std::all_of(value.begin(), value.end(), [&](const json& each) { return is_size(each, most); })) {
    refuse("has " + value.dump() + " for " + std::string(key) + ", which must be " +
           std::to_string(fallback.size()) + " integers from 1 to " + std::to_string(most));
  }
  return value.get<std::vector<std::int64_t>>();
}

double checkpoint::number(std::string_view key, double fallback) const {
  const json& value = (*settings_)[key];
  if (value.is_null()) return fallback;
  if (!value.is_number() || value < 0)
    refuse("has " + value.dump() + " for " + std::string(key) + ", which must be a number from 0 up");
  return value.get<double>();
}

std::size_t checkpoint::choice(std::string_view key,
                               std::initializer_list<std::string_view> supported) const {
  const json& value = (*settings_)[key];
  const std::string given = value.is_string() ? value.get<std::string>() : value.dump();
  const auto* const found = std::ranges::find(supported, given);
  if (found != supported.end()) return static_cast<std::size_t>(found - supported.begin());
  std::string choices;
  for (const std::string_view each : supported) choices.append(choices.empty() ? "" : " or ").append(each);
  refuse("has " + (value.is_null() ? "no " : given + " for ") + std::string(key) + ", but this model needs " +
         choices);
}

void checkpoint::require(std::string_view key, std::initializer_list<std::string_view> supported) const {
  if (!(*settings_)[key].is_null()) choice(key, supported);
}

void checkpoint::allow_only(std::string_view key, std::initializer_list<std::string_view> known) const {
  for (const auto& member : (*settings_)[key].items()) {
    if (std::ranges::find(known, member.key()) == known.end())
      refuse("sets " + member.key() + " in " + std::string(key) + ", which this model does not have");
  }
}

std::map<std::string, dyn::any_tensor> checkpoint::weights(std::string_view prefix,
                                                           std::initializer_list<const char*> unused) const {
  std::map<std::string, dyn::any_tensor> kept;
  // Mapping starts sooner, and lets a large model's weights be packed. The hub never rewrites a file in
  // place.
  for (const auto& [stored, value] : dyn::load_safetensors(folder_, dyn::file_access::map)) {
    const std::string key = stored.substr(stored.starts_with(prefix) ? prefix.size() : 0);
    const auto matches = [&](const char* pattern) { return fnmatch(pattern, key.c_str(), 0) == 0; };
    if (std::ranges::none_of(unused, matches)) kept[key] = value;
  }
  return kept;
}

}  // namespace models
