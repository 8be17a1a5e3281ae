// Writes a profile as a table and as a Chrome trace. A label stays text in both, whatever it holds.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <dyn/trace/profiler.hpp>
#include <ostream>

namespace dyn {
namespace detail {

/// The length of the well-formed UTF-8 character at the start of `rest`, or 0 (Unicode, table 3-7).
inline std::size_t utf8_length(std::string_view rest) {
  const auto byte = [&](std::size_t i) { return i < rest.size() ? static_cast<unsigned char>(rest[i]) : 0; };
  const std::size_t length = byte(0) < 0x80   ? 1
                             : byte(0) < 0xc2 ? 0
                             : byte(0) < 0xe0 ? 2
                             : byte(0) < 0xf0 ? 3
                             : byte(0) < 0xf5 ? 4
                                              : 0;
  for (std::size_t i = 1; i < length; ++i) {
    const int low = i > 1 ? 0x80 : byte(0) == 0xe0 ? 0xa0 : byte(0) == 0xf0 ? 0x90 : 0x80;
    const int high = i > 1 ? 0xbf : byte(0) == 0xed ? 0x9f : byte(0) == 0xf4 ? 0x8f : 0xbf;
    if (byte(i) < low || byte(i) > high) return 0;
  }
  return length;
}

/// The label on one line: control characters are written as in JSON, and a byte that is not UTF-8 as the
/// replacement character. With `for_json`, quotes and backslashes are escaped too.
DYN_COLD std::string escaped_label(std::string_view label, bool for_json) {
  std::string out;
  while (!label.empty()) {
    const std::size_t length = utf8_length(label);
    const auto c = static_cast<unsigned char>(label[0]);
    char code[8];
    std::snprintf(code, sizeof code, "\\u%04x", length == 0 ? 0xfffdU : c);
    if (for_json && (c == '"' || c == '\\')) out += '\\';
    if (c == '\n')
      out += "\\n";
    else if (length == 0 || c < ' ' || c == 0x7f)
      out += code;
    else
      out += label.substr(0, length);
    label.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return out;
}

}  // namespace detail

DYN_COLD std::vector<profile_row> profiler::rows() const {
  prepare_to_read();
  detail::list<const profile_row*> order;
  for (const profile_row& row : rows_) order.push_back(&row);
  // Unlike std::sort, this adds nothing to the build of a program that has no profiler.
  if (!order.empty()) {
    std::qsort(static_cast<void*>(order.data()), order.size(), sizeof(void*),
               [](const void* a, const void* b) {
                 const double difference = (*static_cast<const profile_row* const*>(b))->seconds -
                                           (*static_cast<const profile_row* const*>(a))->seconds;
                 return difference < 0 ? -1 : difference > 0 ? 1 : 0;
               });
  }
  std::vector<profile_row> sorted;
  for (const profile_row* row : order) sorted.push_back(profile_row(*row));
  return sorted;
}

DYN_COLD std::string profiler::table() const {
  std::string out = "    calls    total ms   each us         bytes  kind    name\n";
  for (const profile_row& row : rows()) {
    char numbers[128];
    std::snprintf(numbers, sizeof numbers, "%9lld %11.3f %9.1f %13lld  ", static_cast<long long>(row.calls),
                  row.seconds * 1e3, row.seconds * 1e6 / static_cast<double>(row.calls),
                  static_cast<long long>(row.bytes));
    detail::append(out, {numbers, row.is_region ? "region  " : "kernel  ",
                         detail::escaped_label(row.name, /*for_json=*/false), "\n"});
  }
  return out;
}

DYN_COLD std::string profiler::chrome_trace() const {
  prepare_to_read();
  // The format counts microseconds. Integers keep the locale's decimal comma out of them.
  const auto microseconds = [](double seconds) {
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is not negative
    const auto nanoseconds = static_cast<std::int64_t>(seconds * 1e9 + 0.5);
    return detail::join(
        {nanoseconds / 1000, ".", nanoseconds / 100 % 10, nanoseconds / 10 % 10, nanoseconds % 10});
  };
  std::string out = "{\"traceEvents\": [";
  for (const event& e : events_) {
    const profile_row& row = rows_[e.row];
    detail::append(out, {&e == events_.begin() ? "\n" : ",\n", R"({"name": ")",
                         detail::escaped_label(row.name, /*for_json=*/true), R"(", "cat": ")",
                         row.is_region ? "region" : "kernel", R"(", "ph": "X", "pid": 1, "tid": 1, "ts": )",
                         microseconds(e.start), R"(, "dur": )", microseconds(e.seconds),
                         R"(, "args": {"bytes": )", e.bytes});
    if (row.is_region) detail::append(out, {R"(, "later_kernels_us": )", microseconds(e.later_seconds)});
    out += "}}";
  }
  return out += "\n]}\n";
}

DYN_COLD void profiler::save_chrome_trace(const std::string& path) const {
  const std::string json = chrome_trace();
  std::FILE* file = std::fopen(path.c_str(), "wb");
  bool written = file != nullptr && std::fwrite(json.data(), 1, json.size(), file) == json.size();
  written = file != nullptr && std::fclose(file) == 0 && written;
  if (!written)
    detail::fail<error>({"save_chrome_trace: cannot write \"", path,
                         "\": ", std::strerror(errno)});  // NOLINT(concurrency-mt-unsafe)
}

DYN_COLD std::ostream& operator<<(std::ostream& out, const profiler& profile) {
  return out << profile.table();
}

}  // namespace dyn
