// What both tokenizers have: tokens with ids, and added tokens such as [SEP], which are never split.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

class json_file;

using token_ids = std::vector<std::int64_t>;

/// Whether the folder has a tokenizer.json. If not, it must have `older_file`, as older models do.
bool has_tokenizer_json(const std::filesystem::path& folder, const std::string& older_file);

/// The tokenizer_config.json of a folder. If there is none, every setting is missing.
json_file tokenizer_settings(const std::filesystem::path& folder);

/// Throws unless a stage of a tokenizer.json, such as "pre_tokenizer", has this type.
void require_type(const json_file& description, const std::string& stage, const std::string& type);

struct vocabulary {
  std::unordered_map<std::string, std::int64_t> ids;
  std::vector<std::pair<std::string, std::int64_t>> added;

  /// Reads `ids` from a JSON object of tokens and their ids.
  void read_tokens(const json_file& file, const std::string& key);
  /// Reads the added tokens of a tokenizer.json.
  void read_added(const json_file& description);

  std::optional<std::int64_t> find(const std::string& token) const;
  /// The token's id. Throws if the vocabulary lacks it.
  std::int64_t at(const std::string& token) const;

  /// Has `encode_plain` append the ids of the text between added tokens. Throws unless `text` is UTF-8.
  token_ids encode(std::string_view text,
                   const std::function<void(std::string_view, token_ids&)>& encode_plain) const;
};
