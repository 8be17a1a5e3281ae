// What comes before byte-pair encoding: a text is normalised, and cut into words that no token crosses.
#pragma once

#include <unicode/regex.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

class json_file;

/// SentencePiece writes a space as this character.
inline constexpr std::string_view space_mark = "\u2581";

class word_splitter {
 public:
  /// Splits as GPT-2 does.
  explicit word_splitter(bool adds_prefix_space = false);
  /// From the normalizer and the pre-tokenizer of a tokenizer.json. Throws on a stage that it lacks.
  explicit word_splitter(const json_file& description);

  /// Whether this is SentencePiece's way, where the whole text is one word and its spaces are `space_mark`.
  bool marks_spaces() const { return marks_spaces_; }
  /// `text` lies between added tokens. `is_start` says that nothing comes before it.
  void split(std::string text, bool is_start, const std::function<void(std::string_view)>& use) const;

 private:
  /// Where a space is put in front of the text.
  enum class prefix : std::uint8_t { never, at_start_if_absent, if_absent, always };

  void read_space_marking(const json_file& description);
  void read_stage(const json_file& description, const std::string& key, bool is_alone);
  bool add_pattern(const std::string& pattern);
  void split_from(std::size_t stage, const icu::UnicodeString& text,
                  const std::function<void(std::string_view)>& use) const;

  /// Each pattern cuts the pieces that the previous pattern left, on both sides of each match.
  std::vector<std::shared_ptr<const icu::RegexPattern>> patterns_;
  prefix prefix_ = prefix::never;
  bool composes_ = false, marks_spaces_ = false;
};
