// Parses the JSON in a file within limits, and reads its fields with errors that name them.
#pragma once

#if !__has_include(<nlohmann/json.hpp>)
#error "dyn: safetensors and saved graphs need nlohmann/json; on Debian, install nlohmann-json3-dev"
#endif

#include <dyn/io/config.hpp>
#include <dyn/io/refusals.hpp>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <vector>

namespace dyn::detail::io {

using json = nlohmann::json;

inline json parse_json(std::string_view what, std::string_view text) {
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\0')
      fail<format_error>({what, " is not JSON: it has a zero byte"});  // the parser would stop there
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++at;
    if (!in_string && (c == ']' || c == '}') && depth > 0) --depth;
    if (!in_string && (c == '[' || c == '{') && ++depth > max_json_depth)
      fail<format_error>({what, " is nested deeper than the limit of ", max_json_depth});
  }
  try {
    return json::parse(text.data(), text.data() + text.size());
  } catch (const json::exception& problem) {
    fail<format_error>(
        {what, depth > 0 ? " is cut off, or" : "", " is not JSON: ", excerpt(problem.what(), 200)});
  }
}

inline std::string json_text(const json& value) {
  try {
    return value.dump();
  } catch (const json::exception&) {
    fail<error>({"a name or a text is not valid UTF-8"});
  }
}

/// A value in a document, with the key that it is under.
class field {
 public:
  field(const json& value, std::string_view key) : value_(&value), key_(key) {}

  std::string_view key() const { return key_; }
  bool is_text() const { return value_->is_string(); }
  bool is_object() const { return value_->is_object(); }
  bool is_null() const { return value_->is_null(); }

  [[noreturn]] void refuse(text wanted) const {
    fail<format_error>(
        {"\"", excerpt(key_), "\" must be ", join(wanted), ", not ",
         value_->is_structured() ? join({"this ", value_->type_name()}) : excerpt(value_->dump())});
  }

  std::optional<field> find(std::string_view key) const {
    if (!is_object()) refuse({"an object"});
    const auto found = value_->find(std::string(key));
    return found != value_->end() ? std::optional(field(*found, found.key())) : std::nullopt;
  }
  field operator[](std::string_view key) const {
    if (const std::optional<field> found = find(key)) return *found;
    fail<format_error>({"\"", key, "\" is missing"});
  }
  /// A member that is false unless it is there.
  bool flag(std::string_view key) const {
    const std::optional<field> found = find(key);
    if (found && !found->value_->is_boolean()) found->refuse({"true or false"});
    return found && *found->value_->get_ptr<const bool*>();
  }

  std::vector<field> members() const {
    if (!is_object()) refuse({"an object"});
    std::vector<field> all;
    for (auto each = value_->begin(); each != value_->end(); ++each) all.emplace_back(*each, each.key());
    return all;
  }
  std::vector<field> items(std::size_t most = max_header_bytes) const {
    if (!value_->is_array()) refuse({"an array"});
    if (value_->size() > most)
      fail<format_error>({"\"", excerpt(key_), "\" has ", value_->size(), " items, but the limit is ", most});
    std::vector<field> all;
    for (const json& each : *value_) all.emplace_back(each, key_);
    return all;
  }

  const std::string& string() const {
    if (!is_text()) refuse({"a string"});
    return *value_->get_ptr<const std::string*>();
  }
  std::int64_t integer(std::int64_t least,
                       std::int64_t most = std::numeric_limits<std::int64_t>::max()) const {
    const std::int64_t number = value_->is_number_integer() ? value_->get<std::int64_t>() : 0;
    if (!value_->is_number_integer() || (value_->is_number_unsigned() && number < 0) || number < least ||
        number > most)
      refuse({"an integer from ", least, " to ", most});
    return number;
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
  const json* value_;
  std::string_view key_;
};

}  // namespace dyn::detail::io
