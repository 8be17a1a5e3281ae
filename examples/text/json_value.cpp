// Reads JSON with nlohmann/json.
#include "json_value.hpp"

#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "text_file.hpp"

struct json_value::document {
  std::string file;
  nlohmann::json root;
};

json_value::json_value(const std::filesystem::path& file) {
  try {
    document_ = std::make_shared<document>(file.string(), nlohmann::json::parse(read_text(file)));
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(file.string() + " is not JSON, or is cut short: " + error.what());
  }
  value_ = &document_->root;
}

json_value json_value::optional_file(const std::filesystem::path& file) {
  return std::filesystem::exists(file) ? json_value(file) : json_value();
}

json_value json_value::child(const std::string& key, const nlohmann::json* value) const {
  json_value result;
  result.document_ = document_;
  result.value_ = value;
  result.key_ = key_.empty() ? key : key_ + "/" + key;
  return result;
}

const nlohmann::json& json_value::expect(bool is_right, const char* kind) const {
  if (!is_right) refuse(is_null() ? "is missing" : std::string("should be ") + kind);
  return *value_;
}

json_value json_value::operator[](const std::string& key) const {
  if (is_null()) return child(key, nullptr);
  const auto found = expect(value_->is_object(), "an object").find(key);
  return child(key, found == value_->end() ? nullptr : &*found);
}

bool json_value::is_null() const { return value_ == nullptr || value_->is_null(); }
bool json_value::is_text() const { return !is_null() && value_->is_string(); }
std::string json_value::text() const { return expect(is_text(), "a string").get<std::string>(); }
double json_value::number() const {
  return expect(!is_null() && value_->is_number(), "a number").get<double>();
}

std::int64_t json_value::whole() const {
  const bool fits = !is_null() && value_->is_number_unsigned() && number() <= std::numeric_limits<int>::max();
  return expect(fits, "a whole number from 0 to 2147483647").get<std::int64_t>();
}

bool json_value::flag_or(bool fallback) const {
  return is_null() ? fallback : expect(value_->is_boolean(), "true or false").get<bool>();
}

std::vector<json_value> json_value::items() const {
  std::vector<json_value> result;
  for (const nlohmann::json& item : expect(!is_null() && value_->is_array(), "a list")) {
    result.push_back(child(std::to_string(result.size()), &item));
  }
  return result;
}

std::vector<std::pair<std::string, json_value>> json_value::members() const {
  std::vector<std::pair<std::string, json_value>> result;
  for (const auto& member : expect(!is_null() && value_->is_object(), "an object").items()) {
    result.emplace_back(member.key(), child(member.key(), &member.value()));
  }
  return result;
}

void json_value::refuse(const std::string& problem) const {
  throw std::runtime_error((document_ ? document_->file + ": " : "") +
                           (key_.empty() ? "the whole file " : "'" + key_ + "' ") + problem);
}
