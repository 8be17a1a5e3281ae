// Downloads one file over HTTP, with progress on standard error.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

namespace hub {

/// The server could not be reached, or the connection broke.
struct network_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline constexpr long http_ok = 200;

/// Gives the HTTP status. `destination` appears whole, and only if that is `http_ok`. The caller keeps other
/// processes from downloading to it meanwhile.
long download(const std::string& url, const std::filesystem::path& destination, const std::string& title);

/// The variable's value, which is empty if it is not set.
std::string environment_variable(const char* name);

}  // namespace hub
