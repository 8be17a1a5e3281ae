// Normalises a text with ICU as BERT does, and matches its words against the vocabulary.
#include "word_piece.hpp"

#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <tuple>

#include "read_json.hpp"

namespace {

/// The character's general category, as a mask. Hugging Face's tokenizers takes categories from Unicode 8, so
/// a later character has none.
std::uint32_t category_of(UChar32 c) {
  // These characters have changed their category since Unicode 8.
  if (c == 0x166D || c == 0x111C9) return U_GC_PO_MASK;
  if (c == 0x1734) return U_GC_MN_MASK;
  if (c == 0x1885 || c == 0x1886) return U_GC_LO_MASK;
  if (c == 0xA9BD) return U_GC_MC_MASK;
  UVersionInfo age;
  u_charAge(c, age);
  return age[0] <= 8 ? U_GET_GC_MASK(c) : 0;
}

bool is_dropped(UChar32 c) {
  if (c == '\t' || c == '\n' || c == '\r') return false;
  return c == 0xFFFD || (category_of(c) & (U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK)) != 0;
}

/// In ASCII, symbols count too.
bool is_punctuation(UChar32 c) {
  return (category_of(c) & (U_GC_P_MASK | (c < 0x80 ? U_GC_S_MASK : 0))) != 0;
}

/// The blocks that Hugging Face's tokenizers takes for Chinese.
bool is_ideograph(UChar32 c) {
  constexpr std::array<std::array<UChar32, 2>, 7> blocks{{{0x3400, 0x4DBF},
                                                          {0x4E00, 0x9FFF},
                                                          {0xF900, 0xFAFF},
                                                          {0x20000, 0x2A6DF},
                                                          {0x2A700, 0x2B81F},
                                                          {0x2B920, 0x2CEAF},
                                                          {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(blocks, [&](const auto& block) { return c >= block[0] && c <= block[1]; });
}

/// Decomposes one character, and drops its marks. Normalising the whole text would sort each run of marks,
/// which takes quadratic time.
icu::UnicodeString without_accents(UChar32 c) {
  UErrorCode status = U_ZERO_ERROR;
  static const icu::Normalizer2* const nfd = icu::Normalizer2::getNFDInstance(status);
  if (nfd == nullptr) throw std::runtime_error("ICU lacks its data for normalising");
  icu::UnicodeString parts, kept;
  if (!nfd->getDecomposition(c, parts)) parts = c;
  for (int i = 0; i < parts.length(); i = parts.moveIndex32(i, 1)) {
    if (category_of(parts.char32At(i)) != U_GC_MN_MASK) kept += parts.char32At(i);
  }
  return kept;
}

}  // namespace

word_piece_tokenizer::word_piece_tokenizer(const std::filesystem::path& folder) {
  if (has_tokenizer_json(folder, "vocab.txt")) {
    const json_file description = read_json(folder / "tokenizer.json");
    require_type(description, "normalizer", "BertNormalizer");
    require_type(description, "pre_tokenizer", "BertPreTokenizer");
    require_type(description, "model", "WordPiece");
    cleans_ = description.get("normalizer/clean_text", true);
    lowers_ = description.get("normalizer/lowercase", true);
    strips_accents_ = description.get("normalizer/strip_accents", lowers_);
    splits_ideographs_ = description.get("normalizer/handle_chinese_chars", true);
    continuation_ = description.get("model/continuing_subword_prefix", continuation_);
    longest_word_ = description.integer("model/max_input_chars_per_word", longest_word_);
    vocabulary_.read_tokens(description, "model/vocab");
    vocabulary_.read_added(description);
  } else {
    const json_file settings = tokenizer_settings(folder);
    lowers_ = settings.get("do_lower_case", true);
    strips_accents_ = settings.get("strip_accents", lowers_);
    splits_ideographs_ = settings.get("tokenize_chinese_chars", true);
    const std::string tokens = read_text(folder / "vocab.txt");
    std::int64_t count = 0;
    for (const std::string_view token : lines_of(tokens)) vocabulary_.ids[std::string(token)] = count++;
    for (const char* const token : {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}) {
      if (const auto id = vocabulary_.find(token)) vocabulary_.added.emplace_back(token, *id);
    }
  }
  unknown_ = vocabulary_.at("[UNK]");
  first_ = vocabulary_.at("[CLS]");
  last_ = vocabulary_.at("[SEP]");
}

std::u32string word_piece_tokenizer::normalised(std::string_view text) const {
  std::u32string result;
  const icu::UnicodeString units = icu::UnicodeString::fromUTF8(text);
  for (int at = 0; at < units.length(); at = units.moveIndex32(at, 1)) {
    const UChar32 c = units.char32At(at);
    if (cleans_ && is_dropped(c)) continue;
    icu::UnicodeString form = strips_accents_ ? without_accents(c) : icu::UnicodeString(c);
    // Each character is lowered on its own, so that a final sigma is like any other.
    if (lowers_) form.toLower(icu::Locale::getRoot());
    if (splits_ideographs_ && is_ideograph(c)) form.insert(0, u' ').append(u' ');
    for (int i = 0; i < form.length(); i = form.moveIndex32(i, 1))
      result += static_cast<char32_t>(form.char32At(i));
  }
  return result;
}

void word_piece_tokenizer::encode_word(std::u32string_view word, token_ids& out) const {
  const std::size_t start = out.size();
  while (!word.empty() && word.size() <= longest_word_) {
    std::string piece = out.size() == start ? "" : continuation_;
    std::int64_t longest_id = 0;
    std::size_t longest = 0;
    for (std::size_t i = 0; i < word.size(); ++i) {
      icu::UnicodeString(static_cast<UChar32>(word[i])).toUTF8String(piece);
      if (const auto id = vocabulary_.find(piece)) std::tie(longest_id, longest) = std::pair(*id, i + 1);
    }
    if (longest == 0) break;
    out.push_back(longest_id);
    word.remove_prefix(longest);
  }
  if (word.empty()) return;
  out.resize(start);
  out.push_back(unknown_);
}

void word_piece_tokenizer::encode_plain(std::string_view text, token_ids& out) const {
  const std::u32string characters = normalised(text) + U' ';
  const std::u32string_view all = characters;
  for (std::size_t start = 0, i = 0; i < all.size(); ++i) {
    const auto c = static_cast<UChar32>(all[i]);
    const bool stands_alone = is_punctuation(c);
    if (!stands_alone && !u_isUWhiteSpace(c)) continue;
    encode_word(all.substr(start, i - start), out);
    if (stands_alone) encode_word(all.substr(i, 1), out);
    start = i + 1;
  }
}

token_ids word_piece_tokenizer::encode(std::string_view text) const {
  token_ids ids =
      vocabulary_.encode(text, [&](std::string_view plain, token_ids& out) { encode_plain(plain, out); });
  ids.insert(ids.begin(), first_);
  ids.push_back(last_);
  return ids;
}
