// Turns text into JSON within limits, and back. nlohmann/json does the parsing and the escaping.
#pragma once

#if !__has_include(<nlohmann/json.hpp>)
#error "dyn: safetensors and saved graphs need nlohmann/json; on Debian, install nlohmann-json3-dev"
#endif

#include <dyn/io/config.hpp>
#include <dyn/io/json.hpp>
#include <dyn/io/refusals.hpp>
#include <nlohmann/json.hpp>

namespace dyn::detail::io {

/// Takes the events of nlohmann's SAX parser. Of two members with one key, the later stays.
class json_builder {
 public:
  bool null() { return add({}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(json(value)); }
  bool string(const std::string& text) { return add(text); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }  // text has none
  bool start_array(std::size_t /*count*/) { return open(json::array()); }
  bool start_object(std::size_t /*count*/) { return open(json::object()); }
  bool end_array() { return close(); }
  bool end_object() { return close(); }
  bool key(const std::string& name) {
    next_ = &(*open_.back())[name];
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const std::exception& why) {
    problem = excerpt(why.what(), 200);
    return false;
  }

  json root;
  std::string problem;

 private:
  json& place(json value) {
    return next_ != nullptr ? *std::exchange(next_, nullptr) = std::move(value)
                            : open_.back()->push_back(std::move(value));
  }
  bool add(json value) {
    place(std::move(value));
    return true;
  }
  bool open(json container) {
    open_.push_back(&place(std::move(container)));
    return true;
  }
  bool close() {
    open_.pop_back();
    return true;
  }

  std::vector<json*> open_;
  json* next_ = &root;  // where the next value goes, unless that is the end of an array
};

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
  json_builder builder;
  if (!nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &builder))
    fail<format_error>({what, depth > 0 ? " is cut off, or" : "", " is not JSON: ", builder.problem});
  return std::move(builder.root);
}

struct json_style {
  std::size_t indent = 0;   // with none, there is no white space
  bool mends_text = false;  // bytes that are not UTF-8 become U+FFFD, and are no error
};

inline std::string json_string(const std::string& text, json_style style) {
  using handler = nlohmann::json::error_handler_t;
  try {
    return nlohmann::json(text).dump(-1, ' ', false, style.mends_text ? handler::replace : handler::strict);
  } catch (const nlohmann::json::exception&) {
    fail<error>({"a name or a text is not valid UTF-8"});
  }
}

inline std::string json_scalar(const json& value, json_style style) {
  if (const auto* text = value.get_if<std::string>()) return json_string(*text, style);
  if (const auto* number = value.get_if<std::int64_t>()) return std::to_string(*number);
  if (const auto* number = value.get_if<std::uint64_t>()) return std::to_string(*number);
  if (const auto* number = value.get_if<double>()) return nlohmann::json(*number).dump();
  if (const auto* truth = value.get_if<bool>()) return *truth ? "true" : "false";
  return "null";
}

inline void append_json(std::string& out, const json& value, json_style style, std::size_t depth) {
  const auto new_line = [&](std::size_t level) {
    if (style.indent > 0) out.append(1, '\n').append(level * style.indent, ' ');
  };
  const auto enclose = [&](char opening, char closing, const auto& parts, auto append_part) {
    out += opening;
    for (const auto& part : parts) {
      if (&part != &*parts.begin()) out += ',';
      new_line(depth + 1);
      append_part(part);
    }
    if (!parts.empty()) new_line(depth);
    out += closing;
  };
  if (const auto* items = value.get_if<json::items>()) {
    enclose('[', ']', *items, [&](const json& item) { append_json(out, item, style, depth + 1); });
  } else if (const auto* members = value.get_if<json::members>()) {
    enclose('{', '}', *members, [&](const json::members::value_type& member) {
      out.append(json_string(member.first, style)).append(style.indent > 0 ? ": " : ":");
      append_json(out, member.second, style, depth + 1);
    });
  } else {
    out += json_scalar(value, style);
  }
}

inline std::string json_text(const json& value, json_style style = {}) {
  std::string out;
  append_json(out, value, style, 0);
  return out;
}

}  // namespace dyn::detail::io
