// Byte-pair encoding: of a text's UTF-8 bytes, as in GPT-2 (Radford et al., 2019) and Llama 3, or of its
// characters, as in SentencePiece and Llama 2.
#pragma once

#include <array>

#include "vocabulary.hpp"
#include "word_splitter.hpp"

class byte_pair_tokenizer {
 public:
  /// From tokenizer.json, or else vocab.json and merges.txt.
  explicit byte_pair_tokenizer(const std::filesystem::path& folder);

  /// Throws unless `text` is UTF-8.
  token_ids encode(std::string_view text) const;
  /// The tokens that the model expects before a text, if any. `encode_whole` puts them there.
  const token_ids& start() const { return start_; }
  token_ids encode_whole(std::string_view text) const;
  /// The bytes of a token, which need not be whole characters. An id that is not in the vocabulary has none.
  std::string_view bytes_of(std::int64_t id) const;

 private:
  struct merge {
    std::int64_t rank, result;
  };

  void add_merge(const std::string& left, const std::string& right);
  void add_merge(std::string_view both);
  const merge* find_merge(std::int64_t left, std::int64_t right) const;
  void encode_word(std::string_view word, token_ids& out) const;
  token_ids first_pieces(std::string_view word) const;
  void read_start(const json_file& description, const std::string& key);
  void read_spellings();
  void read_marked_spellings();

  vocabulary vocabulary_;
  std::array<std::int64_t, 256> id_of_byte_{};
  std::unordered_map<std::int64_t, std::string> bytes_of_id_;
  std::unordered_map<std::int64_t, merge> merges_;
  std::int64_t merge_count_ = 0;
  word_splitter splitter_;
  token_ids start_;
  bool prefers_whole_words_ = false;  // a word that is a token is not built up by merges
};
