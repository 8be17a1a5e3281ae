// Text as the system has it, in file names and environment variables. dyn's own strings are UTF-8.
#pragma once

#include <cstdlib>
#include <dyn/system/windows.hpp>
#include <string>
#include <string_view>

namespace dyn::detail::system {

#ifndef _WIN32

/// The same types as in `std::filesystem::path`.
using native_char = char;
using native_string = std::string;

inline native_string to_native(std::string_view text) { return native_string(text); }
inline std::string to_utf8(const native_string& text) { return text; }

/// The value of an environment variable, which is empty if it is not set.
inline std::string environment_variable(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): dyn sets none
  return value != nullptr ? value : "";
}

#else

using native_char = wchar_t;
using native_string = std::wstring;

inline native_string to_native(std::string_view text) {
  native_string wide(text.size(), L'\0');
  const auto room = static_cast<int>(text.size());
  wide.resize(
      static_cast<std::size_t>(windows::to_wide(windows::cp_utf8, 0, text.data(), room, wide.data(), room)));
  return wide;
}

inline std::string to_utf8(const native_string& text) {
  std::string narrow(3 * text.size(), '\0');
  const auto length = static_cast<int>(text.size());
  narrow.resize(static_cast<std::size_t>(windows::from_wide(windows::cp_utf8, 0, text.data(), length,
                                                            narrow.data(), 3 * length, nullptr, nullptr)));
  return narrow;
}

/// Calls `fill(buffer, room)`, which returns the length of its text, or else the room that it needs.
template <class Fill>
native_string text_from(Fill fill) {
  native_string text;
  for (;;) {
    const std::size_t room = text.size();
    text.resize(fill(text.data(), static_cast<windows::dword>(room)));
    if (text.size() <= room) return text;
  }
}

inline std::string environment_variable(const char* name) {
  const native_string wide_name = to_native(name);
  return to_utf8(text_from([&](wchar_t* buffer, windows::dword room) {
    return windows::environment_variable(wide_name.c_str(), buffer, room);
  }));
}

#endif

}  // namespace dyn::detail::system
