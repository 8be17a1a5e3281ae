// Joins the pieces of a message.
#pragma once

#include <cstdio>
#include <dyn/core/config.hpp>
#include <dyn/core/errors.hpp>

namespace dyn::detail {

DYN_COLD void append_integer(std::string& out, std::uint64_t magnitude, bool negative) {
  if (negative) out += '-';
  out += std::to_string(magnitude);
}

DYN_COLD void append_real(std::string& out, double value) {
  char digits[32];
  std::snprintf(digits, sizeof digits, "%g", value);
  out += digits;
}

DYN_COLD void append(std::string& out, text pieces) {
  for (const text_piece& piece : pieces) piece.append_to(out);
}

DYN_COLD std::string join(text pieces) {
  std::string out;
  append(out, pieces);
  return out;
}

}  // namespace dyn::detail
