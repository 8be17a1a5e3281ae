// Reads the figures in docs/limits.md, so that the manual is what the limits are tested against.
#pragma once

#include <doctest/doctest.h>

#include <cctype>
#include <cstdint>
#include <fstream>
#include <map>
#include <string>
#include <vector>

namespace expect {

/// The numbers in a text, each written like 32,768 or 2^48.
inline std::vector<std::int64_t> figures_in(std::string text) {
  std::erase(text, ',');
  std::vector<std::int64_t> figures;
  for (char* at = text.data(); *at != '\0';) {
    if (std::isdigit(*at) == 0) {
      ++at;
      continue;
    }
    const std::int64_t number = std::strtoll(at, &at, 10);
    figures.push_back(number == 2 && *at == '^' ? std::int64_t{1} << std::strtoll(at + 1, &at, 10) : number);
  }
  return figures;
}

/// The figures of each row, by its first cell.
inline std::map<std::string, std::vector<std::int64_t>> table_of_limits() {
  std::map<std::string, std::vector<std::int64_t>> rows;
  std::ifstream page(DYN_SOURCE_DIR "/docs/limits.md");
  for (std::string line; std::getline(page, line);) {
    if (!line.starts_with("| ") || line.starts_with("| **") || line.starts_with("| What |")) continue;
    const std::size_t first = line.find(" | "), second = line.find(" | ", first + 1);
    rows[line.substr(2, first - 2)] = figures_in(line.substr(first, second - first));
  }
  return rows;
}

/// A figure in the one row that starts with these words.
inline std::int64_t stated(const std::string& start, std::size_t figure = 0) {
  const auto rows = table_of_limits();
  const auto row = rows.lower_bound(start);
  REQUIRE_MESSAGE((row != rows.end() && row->first.starts_with(start)), "no row starts with ", start);
  return row->second.at(figure);
}

}  // namespace expect
