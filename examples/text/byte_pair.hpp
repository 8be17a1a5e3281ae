// GPT-2's tokenizer: byte-pair encoding of a text's UTF-8 bytes (Radford et al., 2019).
#pragma once

#include <array>

#include "vocabulary.hpp"

class byte_pair_tokenizer {
 public:
  /// From tokenizer.json, or else vocab.json and merges.txt.
  explicit byte_pair_tokenizer(const std::filesystem::path& folder);

  /// Throws unless `text` is UTF-8.
  token_ids encode(std::string_view text) const;
  /// They need not be whole characters. An id that is not in the vocabulary has none.
  std::string_view bytes_of(std::int64_t id) const;

 private:
  struct merge {
    std::int64_t rank, result;
  };

  void add_merge(const std::string& left, const std::string& right);
  void add_merge(std::string_view both);
  const merge* find_merge(std::int64_t left, std::int64_t right) const;
  void encode_word(std::string_view word, token_ids& out) const;
  void encode_plain(std::string text, token_ids& out) const;

  vocabulary vocabulary_;
  std::array<std::int64_t, 256> id_of_byte_{};
  std::unordered_map<std::int64_t, std::string> bytes_of_id_;
  std::unordered_map<std::int64_t, merge> merges_;
  std::int64_t merge_count_ = 0;
  bool adds_prefix_space_ = false;
};
