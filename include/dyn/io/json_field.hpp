// Reads the fields of a JSON document, with errors that name them.
#pragma once

#include <dyn/io/json_text.hpp>
#include <limits>
#include <optional>
#include <span>
#include <vector>

namespace dyn::detail::io {

/// A value in a document, with the key that it is under.
class field {
 public:
  field(const json& value, std::string_view key) : value_(&value), key_(key) {}

  std::string_view key() const { return key_; }
  bool is_text() const { return value_->get_if<std::string>() != nullptr; }
  bool is_object() const { return value_->get_if<json::members>() != nullptr; }
  bool is_null() const { return value_->is_null(); }

  [[noreturn]] void refuse(text wanted) const {
    fail<format_error>({"\"", excerpt(key_), "\" must be ", join(wanted), ", not ",
                        is_object()                                ? "this object"
                        : value_->get_if<json::items>() != nullptr ? "this array"
                                                                   : excerpt(json_text(*value_))});
  }

  std::optional<field> find(std::string_view key) const {
    const auto& all = as<json::members>("an object");
    const auto found = all.find(key);
    return found != all.end() ? std::optional(field(found->second, found->first)) : std::nullopt;
  }
  field operator[](std::string_view key) const {
    if (const std::optional<field> found = find(key)) return *found;
    fail<format_error>({"\"", key, "\" is missing"});
  }
  /// A member that is false unless it is there.
  bool flag(std::string_view key) const {
    const std::optional<field> found = find(key);
    return found && found->as<bool>("true or false");
  }

  std::vector<field> members() const {
    std::vector<field> all;
    for (const auto& [name, each] : as<json::members>("an object")) all.emplace_back(each, name);
    return all;
  }
  std::vector<field> items(std::size_t most = max_header_bytes) const {
    const auto& held = as<json::items>("an array");
    if (held.size() > most)
      fail<format_error>({"\"", excerpt(key_), "\" has ", held.size(), " items, but the limit is ", most});
    std::vector<field> all;
    all.reserve(held.size());
    for (const json& each : held) all.emplace_back(each, key_);
    return all;
  }

  const std::string& string() const { return as<std::string>("a string"); }
  std::int64_t integer(std::int64_t least,
                       std::int64_t most = std::numeric_limits<std::int64_t>::max()) const {
    const auto* number = value_->get_if<std::int64_t>();
    if (number == nullptr || *number < least || *number > most)
      refuse({"an integer from ", least, " to ", most});
    return *number;
  }
  /// The position of its text among `words`.
  std::size_t choice(std::span<const std::string_view> words) const {
    std::string known;
    for (std::size_t k = 0; k < words.size(); ++k) {
      if (words[k] == string()) return k;
    }
    for (const std::string_view word : words) append(known, {known.empty() ? "" : ", ", word});
    refuse({"one of ", known});
  }

 private:
  template <class T>
  const T& as(const char* wanted) const {
    if (const T* held = value_->get_if<T>()) return *held;
    refuse({wanted});
  }

  const json* value_;
  std::string_view key_;
};

}  // namespace dyn::detail::io
