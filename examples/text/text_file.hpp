// Reads text files as people save them.
#pragma once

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

/// Without their endings, which are LF, CRLF or CR.
std::vector<std::string_view> lines_of(std::string_view text);
