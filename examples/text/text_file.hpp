// Reads text files as people save them, and checks UTF-8. ICU does the decoding.
#pragma once

#include <unicode/ucnv.h>

#include <cstddef>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

inline constexpr std::size_t max_text_mebibytes = 256;

/// A file's bytes are not text in the encoding that was assumed.
struct encoding_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The file, which may be a pipe, in UTF-8. A byte-order mark overrules `encoding`, and is left out.
std::string read_text(const std::filesystem::path& path, const std::string& encoding = "UTF-8");

/// The lines of a text, without their endings, which are LF, CRLF or CR.
std::vector<std::string_view> lines_of(std::string_view text);

/// Throws unless `text` is valid UTF-8. The error gives the position of the first bad byte.
void require_utf8(std::string_view text);

/// Turns pieces of UTF-8 into whole characters, since a token may end in the middle of one. Bytes that can
/// never be a character become U+FFFD.
class utf8_stream {
 public:
  utf8_stream();
  /// Returns the characters that are now complete. Pass `is_last` with the final piece, which may be empty.
  std::string add(std::string_view bytes, bool is_last = false);

 private:
  icu::LocalUConverterPointer converter_;
};
