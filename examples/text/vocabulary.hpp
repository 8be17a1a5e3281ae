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

#include "json_value.hpp"

using token_ids = std::vector<std::int64_t>;

/// The folder's tokenizer.json; null if it has only `older_file`, from before there was such a thing.
json_value tokenizer_description(const std::filesystem::path& folder, const std::string& older_file);

/// Throws unless a stage of a tokenizer.json has this type. An empty type stands for no stage at all.
void require_type(const json_value& stage, const std::string& type);

struct vocabulary {
  std::unordered_map<std::string, std::int64_t> ids;
  std::vector<std::pair<std::string, std::int64_t>> added;

  /// From an object of tokens and their ids.
  void read_tokens(const json_value& object);
  /// The added tokens of a tokenizer.json.
  void read_added(const json_value& description);

  std::optional<std::int64_t> find(const std::string& token) const;
  /// Throws if there is none.
  std::int64_t at(const std::string& token) const;

  /// Has `encode_plain` append the ids of the text between added tokens. Throws unless `text` is UTF-8.
  token_ids encode(std::string_view text,
                   const std::function<void(std::string_view, token_ids&)>& encode_plain) const;
};
