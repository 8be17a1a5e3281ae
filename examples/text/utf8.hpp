// Reads and writes UTF-8, one character at a time.
#pragma once

#include <unicode/utf8.h>

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

/// Takes the first character off `text`. Bytes that make none give a negative number.
inline UChar32 take_character(std::string_view& text) {
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  std::size_t length = 0;
  UChar32 character = 0;
  U8_NEXT(bytes, length, text.size(), character);  // NOLINT(bugprone-inc-dec-in-conditions)
  text.remove_prefix(length);
  return character;
}

inline void append_character(std::string& text, UChar32 character) {
  std::array<char, U8_MAX_LENGTH> bytes{};
  std::size_t length = 0;
  U8_APPEND_UNSAFE(bytes, length, character);
  text.append(bytes.data(), length);
}

inline void require_utf8(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t offset = text.size() - rest.size();
    if (take_character(rest) < 0) {
      throw std::runtime_error("the text is not valid UTF-8, from its byte " + std::to_string(offset + 1));
    }
  }
}

/// Passes on whole characters, since a token may end in the middle of one. What can never be one becomes
/// U+FFFD.
class utf8_stream {
 public:
  std::string add(std::string_view bytes) {
    pending_ += bytes;
    std::string ready;
    std::string_view rest = pending_;
    while (!rest.empty()) {
      std::string_view after = rest;
      const UChar32 character = take_character(after);
      if (character < 0 && after.empty()) break;
      append_character(ready, character < 0 ? replacement : character);
      rest = after;
    }
    pending_.erase(0, pending_.size() - rest.size());
    return ready;
  }

  std::string finish() {
    std::string ready;
    if (!pending_.empty()) append_character(ready, replacement);
    pending_.clear();
    return ready;
  }

 private:
  static constexpr UChar32 replacement = 0xFFFD;
  std::string pending_;
};
