// Turns a file's bytes into UTF-8 with ICU.
#include "text_file.hpp"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

namespace {

std::string all_bytes(const std::filesystem::path& path) {
  const std::string cannot = "cannot read " + path.string() + ": ";
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  for (std::array<char, 1 << 16> block{}; file;) {
    file.read(block.data(), block.size());
    bytes.append(block.data(), file.gcount());
    if (bytes.size() > max_text_mebibytes << 20) {
      throw std::runtime_error(cannot + "the limit on text is " + std::to_string(max_text_mebibytes) +
                               " MiB");
    }
  }
  if (!file.eof()) throw std::runtime_error(cannot + std::strerror(errno));
  return bytes;
}

}  // namespace

std::string read_text(const std::filesystem::path& path, const std::string& encoding) {
  const std::string bytes = all_bytes(path);
  if (bytes.starts_with("version https://git-lfs.")) {
    throw std::runtime_error(path.string() + " is a Git LFS pointer; get the real file with 'git lfs pull'");
  }
  const int size = static_cast<int>(bytes.size());
  UErrorCode status = U_ZERO_ERROR;
  int mark_size = 0;
  const char* const marked = ucnv_detectUnicodeSignature(bytes.data(), size, &mark_size, &status);
  const std::string name = marked != nullptr ? marked : encoding;
  const icu::LocalUConverterPointer converter(ucnv_open(name.c_str(), &status));
  if (U_FAILURE(status)) throw std::runtime_error("there is no encoding '" + name + "'");
  ucnv_setToUCallBack(converter.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);

  // No encoding has more UTF-16 units than bytes.
  std::u16string units(bytes.size() + 1, 0);
  const int length = ucnv_toUChars(converter.getAlias(), units.data(), size + 1, bytes.data() + mark_size,
                                   size - mark_size, &status);
  std::string text;
  icu::UnicodeString(false, units.data(), std::min(length, size)).toUTF8String(text);
  const std::size_t nul = text.find('\0');
  if (U_SUCCESS(status) && nul == std::string::npos) return text;
  const std::size_t line = lines_of(text.substr(0, nul) + '?').size();
  throw encoding_error("line " + std::to_string(line) + " of " + path.string() + " is not " + name + " text" +
                       (nul == std::string::npos ? "" : ": it has a NUL byte"));
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find_first_of("\r\n")));
    text.remove_prefix(lines.back().size());
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
  }
  return lines;
}
