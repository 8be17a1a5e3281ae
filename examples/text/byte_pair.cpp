// Reads a vocabulary with its merges, and merges the pieces of each word by rank.
#include "byte_pair.hpp"

#include <unicode/unistr.h>

#include <algorithm>
#include <queue>
#include <stdexcept>

#include "read_json.hpp"

namespace {

/// A vocabulary spells a visible byte of Latin-1 as itself, and the others as the characters from U+0100 on.
constexpr std::array<UChar32, 256> spellings = [] {
  std::array<UChar32, 256> result{};
  for (int byte = 0, spare = 0x100; byte < 256; ++byte) {
    const bool is_visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    result[byte] = is_visible ? byte : spare++;
  }
  return result;
}();

constexpr std::int64_t no_token = -1;

std::int64_t pair_key(std::int64_t left, std::int64_t right) { return left << 32 | right; }

std::string spelled(std::string_view bytes) {
  icu::UnicodeString spelling;
  for (const char byte : bytes) spelling.append(spellings[static_cast<std::uint8_t>(byte)]);
  std::string token;
  return spelling.toUTF8String(token);
}

/// Refuses the settings that this tokenizer lacks, since ignoring them would give wrong ids.
void refuse_variants(const json_file& description) {
  require_type(description, "model", "BPE");
  description.require_if_present("model/continuing_subword_prefix", {""});
  description.require_if_present("model/end_of_word_suffix", {""});
}

}  // namespace

byte_pair_tokenizer::byte_pair_tokenizer(const std::filesystem::path& folder) {
  if (has_tokenizer_json(folder, "vocab.json")) {
    const json_file description = read_json(folder / "tokenizer.json");
    splitter_ = word_splitter(description);
    refuse_variants(description);
    prefers_whole_words_ = description.get("model/ignore_merges", false);
    vocabulary_.read_tokens(description, "model/vocab");
    vocabulary_.read_added(description);
    if (description["post_processor/type"] == "Sequence") {
      for (std::size_t i = 0; i < description.list("post_processor/processors").size(); ++i)
        read_start(description, "post_processor/processors/" + std::to_string(i));
    } else {
      read_start(description, "post_processor");
    }
    for (const nlohmann::json& pair : description.list("model/merges")) {
      if (pair.is_string())
        add_merge(pair.get<std::string>());
      else if (pair.is_array() && pair.size() == 2 && pair[0].is_string() && pair[1].is_string())
        add_merge(pair[0].get<std::string>(), pair[1].get<std::string>());
      else
        description.refuse("model/merges/" + std::to_string(merge_count_), "should be two tokens");
    }
  } else {
    splitter_ = word_splitter(tokenizer_settings(folder).get("add_prefix_space", false));
    vocabulary_.read_tokens(read_json(folder / "vocab.json"), "");
    if (const auto id = vocabulary_.find("<|endoftext|>"))
      vocabulary_.added.emplace_back("<|endoftext|>", *id);
    const std::string merges = read_text(folder / "merges.txt");
    for (const std::string_view line : lines_of(merges)) {
      if (!line.empty() && !line.starts_with("#version")) add_merge(line);
    }
  }
  splitter_.marks_spaces() ? read_marked_spellings() : read_spellings();
  for (const auto& [token, id] : vocabulary_.added) bytes_of_id_[id] = token;
}

/// A template may put special tokens before the text, and nothing after it.
void byte_pair_tokenizer::read_start(const json_file& description, const std::string& key) {
  if (!description.has(key + "/single") &&
      description.get<std::string>(key + "/type", "ByteLevel") == "ByteLevel")
    return;
  const std::size_t count = description.has(key + "/single") ? description.list(key + "/single").size() : 0;
  if (count == 0 || !description.has(key + "/single/" + std::to_string(count - 1) + "/Sequence"))
    description.refuse(key, "may add tokens after the text, which is not supported");
  for (std::size_t i = 0; i + 1 < count; ++i) {
    const auto token =
        description.get<std::string>(key + "/single/" + std::to_string(i) + "/SpecialToken/id");
    const auto added =
        std::ranges::find(vocabulary_.added, token, [](const auto& each) { return each.first; });
    start_.push_back(added != vocabulary_.added.end() ? added->second : vocabulary_.at(token));
  }
}

/// SentencePiece spells a token as its text, and has a token such as <0x0A> for each byte.
void byte_pair_tokenizer::read_marked_spellings() {
  for (const auto& [token, id] : vocabulary_.ids) {
    std::string& bytes = bytes_of_id_[id] = token;
    for (std::size_t at = 0; (at = bytes.find(space_mark, at)) != std::string::npos;)
      bytes.replace(at, space_mark.size(), " ");
  }
  for (int byte = 0; byte < 256; ++byte) {
    constexpr std::string_view digits = "0123456789ABCDEF";
    id_of_byte_[byte] = vocabulary_.at(std::string("<0x") + digits[byte / 16] + digits[byte % 16] + '>');
    bytes_of_id_[id_of_byte_[byte]] = static_cast<char>(byte);
  }
}

void byte_pair_tokenizer::read_spellings() {
  std::unordered_map<UChar32, char> byte_of;
  for (int byte = 0; byte < 256; ++byte) {
    const std::string token = spelled(std::string(1, static_cast<char>(byte)));
    // A vocabulary may lack the rarest control characters and the bytes that UTF-8 never has.
    const bool is_rare = byte < 0x20 || byte == 0xC0 || byte == 0xC1 || byte > 0xF0;
    id_of_byte_[byte] = is_rare ? vocabulary_.find(token).value_or(no_token) : vocabulary_.at(token);
    byte_of[spellings[byte]] = static_cast<char>(byte);
  }
  for (const auto& [token, id] : vocabulary_.ids) {
    std::string& bytes = bytes_of_id_[id];
    const icu::UnicodeString spelling = icu::UnicodeString::fromUTF8(token);
    for (int i = 0; i < spelling.length(); i = spelling.moveIndex32(i, 1))
      bytes += byte_of[spelling.char32At(i)];
  }
}

void byte_pair_tokenizer::add_merge(const std::string& left, const std::string& right) {
  merges_[pair_key(vocabulary_.at(left), vocabulary_.at(right))] = {merge_count_++,
                                                                    vocabulary_.at(left + right)};
}

void byte_pair_tokenizer::add_merge(std::string_view both) {
  const std::size_t space = both.find(' ');
  if (space == std::string_view::npos) {
    throw std::runtime_error("the tokenizer's merge '" + std::string(both) + "' should be two tokens");
  }
  add_merge(std::string(both.substr(0, space)), std::string(both.substr(space + 1)));
}

const byte_pair_tokenizer::merge* byte_pair_tokenizer::find_merge(std::int64_t left,
                                                                  std::int64_t right) const {
  const auto found = merges_.find(pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

/// What the merges start from: a word's bytes, or with SentencePiece those of its characters that are tokens.
/// A byte that has no token is dropped, as Hugging Face's tokenizers does.
token_ids byte_pair_tokenizer::first_pieces(std::string_view word) const {
  token_ids pieces;
  for (std::size_t at = 0, end = 0; at < word.size(); at = end) {
    for (end = at + 1; end < word.size() && (word[end] & 0xC0) == 0x80;) ++end;
    const std::string character(word.substr(at, end - at));
    if (const auto whole = splitter_.marks_spaces() ? vocabulary_.find(character) : std::nullopt) {
      pieces.push_back(*whole);
      continue;
    }
    for (const char byte : character) {
      if (const std::int64_t id = id_of_byte_[static_cast<std::uint8_t>(byte)]; id != no_token)
        pieces.push_back(id);
    }
  }
  return pieces;
}

/// A linked list of the pieces and a heap of their merges make this O(n log n) in the word's length.
void byte_pair_tokenizer::encode_word(std::string_view word, token_ids& out) const {
  if (prefers_whole_words_) {
    if (const auto whole = vocabulary_.find(splitter_.marks_spaces() ? std::string(word) : spelled(word)))
      return out.push_back(*whole);
  }
  constexpr std::int64_t merged_away = -1;
  struct piece {
    std::int64_t id, previous, next;
  };
  const token_ids first = first_pieces(word);
  const std::int64_t size = std::ssize(first);
  std::vector<piece> pieces(size);
  for (std::int64_t i = 0; i < size; ++i) pieces[i] = {first[i], i - 1, i + 1};

  const auto merge_at = [&](std::int64_t left) -> const merge* {
    if (left < 0 || pieces[left].id == merged_away || pieces[left].next == size) return nullptr;
    return find_merge(pieces[left].id, pieces[pieces[left].next].id);
  };
  using rank_and_place = std::pair<std::int64_t, std::int64_t>;
  std::priority_queue<rank_and_place, std::vector<rank_and_place>, std::greater<>> waiting;
  const auto offer = [&](std::int64_t left) {
    if (const merge* possible = merge_at(left)) waiting.emplace(possible->rank, left);
  };

  for (std::int64_t i = 0; i < size; ++i) offer(i);
  while (!waiting.empty()) {
    const auto [rank, left] = waiting.top();
    waiting.pop();
    const merge* const current = merge_at(left);
    if (current == nullptr || current->rank != rank) continue;  // one of the two has changed since
    piece& right = pieces[pieces[left].next];
    pieces[left].id = current->result;
    pieces[left].next = right.next;
    if (right.next < size) pieces[right.next].previous = left;
    right.id = merged_away;
    offer(pieces[left].previous);
    offer(left);
  }
  for (std::int64_t i = 0; i < size; i = pieces[i].next) out.push_back(pieces[i].id);
}

token_ids byte_pair_tokenizer::encode(std::string_view text) const {
  return vocabulary_.encode(text, [&](std::string_view plain, token_ids& out) {
    splitter_.split(std::string(plain), plain.data() == text.data(),
                    [&](std::string_view word) { encode_word(word, out); });
  });
}

token_ids byte_pair_tokenizer::encode_whole(std::string_view text) const {
  token_ids ids = encode(text);
  ids.insert(ids.begin(), start_.begin(), start_.end());
  return ids;
}

std::string_view byte_pair_tokenizer::bytes_of(std::int64_t id) const {
  const auto found = bytes_of_id_.find(id);
  return found == bytes_of_id_.end() ? std::string_view() : found->second;
}
