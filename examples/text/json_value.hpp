// A value in a JSON file, whose errors name the file and the key. It keeps nlohmann/json in one source file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>
#include <vector>

class json_value {
 public:
  /// Null.
  json_value() = default;
  explicit json_value(const std::filesystem::path& file);
  /// Null if there is no such file.
  static json_value optional_file(const std::filesystem::path& file);

  /// A member that is absent is null, and so is every member of null.
  json_value operator[](const std::string& key) const;
  bool is_null() const;
  bool is_text() const;

  // Each throws if the value is of another kind.
  std::string text() const;
  double number() const;
  /// From 0 to 2^31 - 1.
  std::int64_t whole() const;
  std::vector<json_value> items() const;
  std::vector<std::pair<std::string, json_value>> members() const;

  // Null gives the fallback.
  std::string text_or(const std::string& fallback) const { return is_null() ? fallback : text(); }
  std::int64_t whole_or(std::int64_t fallback) const { return is_null() ? fallback : whole(); }
  bool flag_or(bool fallback) const;

  /// Throws "FILE: 'KEY' PROBLEM".
  [[noreturn]] void refuse(const std::string& problem) const;

 private:
  struct document;
  json_value child(const std::string& key, const nlohmann::json* value) const;
  const nlohmann::json& expect(bool is_right, const char* kind) const;

  std::shared_ptr<const document> document_;
  const nlohmann::json* value_ = nullptr;
  std::string key_;
};
