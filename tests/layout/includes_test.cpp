// Under include/dyn, includes point down the manual's table of folders, and never form a cycle.
#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

namespace {

using strings = std::vector<std::string>;
/// What each header includes. dyn's own are named from include/, as they are written.
using include_map = std::map<std::string, strings>;
/// The row of each folder in the table, from the top.
using row_map = std::map<std::string, int>;

strings lines_of(const std::filesystem::path& path) {
  std::ifstream file(path);
  REQUIRE_MESSAGE(file.good(), path);
  strings lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

include_map read_includes() {
  const std::filesystem::path root = DYN_SOURCE_DIR "/include";
  include_map headers;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    if (entry.path().extension() != ".hpp") continue;
    strings& included = headers[entry.path().lexically_relative(root).generic_string()];
    for (const std::string& line : lines_of(entry.path())) {
      if (!line.starts_with("#include")) continue;
      const std::size_t start = line.find_first_of("<\"") + 1;
      INFO(entry.path(), ": ", line);
      if (line[start - 1] != '<') FAIL_CHECK("write it as #include <dyn/...>");
      included.push_back(line.substr(start, line.find('>') - start));
    }
  }
  return headers;
}

row_map read_rows() {
  const strings page = lines_of(DYN_SOURCE_DIR "/docs/development.md");
  row_map rows;
  auto line = std::ranges::find(page, "| Folder | Its job |");
  for (int row = 0; line != page.end() && line->starts_with("|"); ++line, ++row) {
    const std::string cell = line->substr(0, line->find('|', 1));
    for (std::size_t end = cell.find("/`"); end != std::string::npos; end = cell.find("/`", end + 1)) {
      const std::size_t start = cell.rfind('`', end) + 1;
      rows[cell.substr(start, end - start)] = row;
    }
  }
  return rows;
}

/// Empty for the headers that users include, which stand above every folder.
std::string folder_of(const std::string& header) {
  const bool has_own_row =
      header.starts_with("dyn/targets/") || header.starts_with("dyn/transforms/reverse/");
  const std::size_t end = header.find('/', has_own_row ? header.find('/', 4) + 1 : 4);
  return end == std::string::npos || header == "dyn/io/core.hpp" ? "" : header.substr(4, end - 4);
}

strings wrong_way(const include_map& headers, const row_map& rows) {
  strings found;
  for (const auto& [header, included] : headers) {
    const std::string from = folder_of(header);
    if (from.empty()) continue;
    if (!rows.contains(from)) {
      found.push_back(header + " is in no folder of the table");
      continue;
    }
    for (const std::string& other : included) {
      if (!other.starts_with("dyn/") || folder_of(other) == from) continue;
      const auto to = rows.find(folder_of(other));
      if (to == rows.end() || to->second <= rows.at(from)) found.push_back(header + " includes " += other);
    }
  }
  return found;
}

/// Takes away the headers that include none of the others, for as long as there are any.
strings on_or_above_cycles(include_map headers) {
  const auto is_left = [&](const std::string& header) { return headers.contains(header); };
  while (
      std::erase_if(headers, [&](const auto& each) { return std::ranges::none_of(each.second, is_left); })) {
  }
  strings left;
  for (const auto& each : headers) left.push_back(each.first);
  return left;
}

/// Everything that these headers include, directly or not.
strings reached_from(const include_map& headers, strings reached) {
  for (std::size_t next = 0; next < reached.size(); ++next) {
    const auto header = headers.find(reached[next]);
    if (header == headers.end()) continue;
    for (const std::string& other : header->second) {
      if (std::ranges::count(reached, other) == 0) reached.push_back(other);
    }
  }
  return reached;
}

bool is_of_system(const std::string& header) {
  const strings names{"dlfcn.h", "fcntl.h", "io.h", "pthread.h", "sched.h", "unistd.h", "windows.h"};
  return header.starts_with("sys/") || std::ranges::count(names, header) != 0;
}

TEST_CASE("the check of includes finds one to a higher or equal row of the table, and a cycle") {
  const row_map rows{{"io", 0}, {"nn", 0}, {"core", 1}};
  CHECK(wrong_way({{"dyn/io/a.hpp", {"dyn/io/b.hpp", "dyn/core/a.hpp", "vector"}}}, rows).empty());
  CHECK(wrong_way({{"dyn/core/a.hpp", {"dyn/io/a.hpp"}}}, rows).size() == 1);
  CHECK(wrong_way({{"dyn/io/a.hpp", {"dyn/nn/a.hpp", "dyn/dyn.hpp"}}}, rows).size() == 2);
  CHECK(wrong_way({{"dyn/new/a.hpp", {}}}, rows).size() == 1);
  CHECK(on_or_above_cycles({{"a", {"b"}}, {"b", {"a", "c"}}, {"c", {}}}) == strings{"a", "b"});
}

TEST_CASE("includes point one way") {
  const include_map headers = read_includes();
  REQUIRE(headers.contains("dyn/dyn.hpp"));
  for (const std::string& fault : wrong_way(headers, read_rows())) FAIL_CHECK(fault);
  for (const std::string& header : on_or_above_cycles(headers))
    FAIL_CHECK(header, " leads to a cycle of includes");
}

TEST_CASE("every header is reached from one that users include") {
  const include_map headers = read_includes();
  strings entries;
  for (const auto& each : headers) {
    if (folder_of(each.first).empty()) entries.push_back(each.first);
  }
  const strings reached = reached_from(headers, entries);
  for (const auto& each : headers) CHECK_MESSAGE(std::ranges::count(reached, each.first) == 1, each.first);
}

TEST_CASE("only the system layer includes the system's headers") {
  for (const auto& [header, included] : read_includes()) {
    if (folder_of(header) == "system") continue;
    for (const std::string& other : included) CHECK_MESSAGE(!is_of_system(other), header, ": ", other);
  }
}

TEST_CASE("dyn.hpp needs no package but Eigen and Boost.Hana") {
  include_map headers = read_includes();
  // The code generator is included only where Xbyak is found.
  REQUIRE(std::erase(headers.at("dyn/targets/x86/codegen_impl.hpp"), "dyn/targets/x86/generator.hpp") == 1);
  REQUIRE(std::erase(headers.at("dyn/targets/x86/unrolled/kernel.hpp"),
                     "dyn/targets/x86/unrolled_code.hpp") == 1);
  for (const std::string& header : reached_from(headers, {"dyn/dyn.hpp"})) {
    const bool is_standard = header.find_first_of("/.") == std::string::npos;
    const bool is_allowed = is_standard || is_of_system(header) || header == "omp.h" ||
                            header.starts_with("dyn/") || header.starts_with("Eigen/") ||
                            header.starts_with("boost/hana/");
    CHECK_MESSAGE(is_allowed, header);
  }
}

}  // namespace
