// BERT's tokenizer: normalised words, each cut into the longest pieces that the vocabulary has.
#pragma once

#include "vocabulary.hpp"

class word_piece_tokenizer {
 public:
  /// From tokenizer.json, or else vocab.txt and tokenizer_config.json.
  explicit word_piece_tokenizer(const std::filesystem::path& folder);

  /// Starts with [CLS] and ends with [SEP]. Throws unless `text` is UTF-8.
  token_ids encode(std::string_view text) const;

 private:
  std::u32string normalised(std::string_view text) const;
  void encode_word(std::u32string_view word, token_ids& out) const;
  void encode_plain(std::string_view text, token_ids& out) const;

  vocabulary vocabulary_;
  std::int64_t unknown_ = 0, first_ = 0, last_ = 0;
  std::string continuation_ = "##";
  std::size_t longest_word_ = 100;
  bool cleans_ = true, lowers_ = true, strips_accents_ = true, splits_ideographs_ = true;
};
