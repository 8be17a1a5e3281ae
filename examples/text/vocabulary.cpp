// Reads a vocabulary, and finds its added tokens in a text.
#include "vocabulary.hpp"

#include <algorithm>
#include <stdexcept>

#include "utf8.hpp"

json_value tokenizer_description(const std::filesystem::path& folder, const std::string& older_file) {
  if (exists(folder / "tokenizer.json")) return json_value(folder / "tokenizer.json");
  if (!exists(folder / older_file)) {
    throw std::runtime_error(folder.string() + " has neither tokenizer.json nor " + older_file);
  }
  if (exists(folder / "added_tokens.json")) {
    throw std::runtime_error(folder.string() +
                             " has added tokens, which are read only from a tokenizer.json");
  }
  return {};
}

void require_type(const json_value& stage, const std::string& type) {
  // Early files do not name the type of their model.
  if (stage.is_null() ? type.empty() : !type.empty() && stage["type"].text_or(type) == type) return;
  stage.refuse("must be " + (type.empty() ? "null" : "a " + type) + " for this tokenizer");
}

void vocabulary::read_tokens(const json_value& object) {
  for (const auto& [token, id] : object.members()) ids[token] = id.whole();
}

void vocabulary::read_added(const json_value& description) {
  if (description["added_tokens"].is_null()) return;
  for (const json_value& token : description["added_tokens"].items()) {
    for (const char* const way : {"single_word", "lstrip", "rstrip"}) {
      if (token[way].flag_or(false)) token[way].refuse("is not supported");
    }
    if (token["normalized"].flag_or(false) && !description["normalizer"].is_null()) {
      token["normalized"].refuse("is not supported");
    }
    if (!token["content"].text().empty()) added.emplace_back(token["content"].text(), token["id"].whole());
  }
  // Of those that start at one place, the longest counts.
  std::ranges::sort(added, std::greater(), [](const auto& token) { return token.first.size(); });
}

std::optional<std::int64_t> vocabulary::find(const std::string& token) const {
  if (const auto found = ids.find(token); found != ids.end()) return found->second;
  return {};
}

std::int64_t vocabulary::at(const std::string& token) const {
  if (const auto id = find(token)) return *id;
  throw std::runtime_error("the tokenizer's vocabulary lacks '" + token + "'; is its file cut short?");
}

token_ids vocabulary::encode(std::string_view text,
                             const std::function<void(std::string_view, token_ids&)>& encode_plain) const {
  require_utf8(text);
  token_ids result;
  for (std::size_t plain = 0; plain < text.size();) {
    const auto starts_here = [&](const auto& token) { return text.substr(plain).starts_with(token.first); };
    const auto token = std::ranges::find_if(added, starts_here);
    if (token == added.end()) {
      ++plain;
      continue;
    }
    if (plain > 0) encode_plain(text.substr(0, plain), result);
    result.push_back(token->second);
    text.remove_prefix(std::exchange(plain, 0) + token->first.size());
  }
  if (!text.empty()) encode_plain(text, result);
  return result;
}
