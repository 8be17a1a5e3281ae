// The header of a NumPy array: a Python dictionary of its element type, its order and its shape.
#pragma once

#include <charconv>
#include <dyn/io/elements.hpp>
#include <dyn/io/refusals.hpp>
#include <optional>

namespace dyn::detail::io {

/// NumPy's code for each `dtype`, without the byte order. NumPy has no bfloat16.
inline constexpr std::string_view npy_types[] = {"b1", "u1", "i1", "i2", "u2", "i4", "i8",
                                                 "f2", "",   "f4", "f8", "c8", "c16"};
static_assert(std::size(npy_types) == std::size(dtype_table));

inline stored_type npy_type_named(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto* const known = std::ranges::find(npy_types, code);
  const auto* const widened = std::ranges::find(widened_types, code, &widened_type::in_npy);
  if (code.starts_with('O'))
    fail<unsupported_elements>({"it holds a pickle of Python objects; save an array of numbers"});
  if (code.empty() || (known == std::end(npy_types) && widened == std::end(widened_types))) {
    fail<unsupported_elements>(
        {"it has an unsupported element type, '", excerpt(descr),
         "'; use astype to make it bool, an integer, or a real or complex float of up to 64 bits"});
  }
  stored_type stored =
      known != std::end(npy_types) ? stored_as(static_cast<dtype>(known - npy_types)) : widened->stored;
  stored.is_big_endian = descr.starts_with('>');
  return stored;
}

struct npy_header {
  stored_type stored;
  layout view;
};

/// Reads just the part of Python that a header is written in.
class npy_header_parser {
 public:
  explicit npy_header_parser(std::string_view text) : rest_(text) {}

  npy_header parse() {
    std::optional<stored_type> stored;
    std::optional<bool> is_fortran;
    std::optional<extents> sizes;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr" && !stored)
        stored = element_type();
      else if (key == "fortran_order" && !is_fortran)
        is_fortran = truth();
      else if (key == "shape" && !sizes)
        sizes = shape();
      else
        fail<format_error>({"its header has an unknown or repeated key, '", excerpt(key), "'"});
      if (!accept(",") && !rest_.starts_with('}')) refuse("a comma");
    }
    skip_spaces();
    if (!rest_.empty()) refuse("only spaces");
    if (!stored || !is_fortran || !sizes)
      fail<format_error>({"its header has no '",
                          !stored  ? "descr"
                          : !sizes ? "shape"
                                   : "fortran_order",
                          "'"});
    dim_order order = row_major(sizes->size());
    if (*is_fortran) std::reverse(order.begin(), order.end());
    return {*stored, dense(*sizes, order)};
  }

 private:
  [[noreturn]] void refuse(std::string_view wanted) const {
    fail<format_error>(
        {"its header is malformed: it must have ", wanted, " where it has \"", excerpt(rest_, 20), "\""});
  }
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }
  bool accept(std::string_view word) {
    skip_spaces();
    const bool found = rest_.starts_with(word);
    if (found) rest_.remove_prefix(word.size());
    return found;
  }
  void expect(std::string_view word) {
    if (!accept(word)) refuse(word);
  }

  std::string_view quoted() {
    skip_spaces();
    const std::size_t end =
        rest_.find_first_of("'\"") == 0 ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) refuse("a string");
    const std::string_view inside = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return inside;
  }
  bool truth() {
    if (accept("True")) return true;
    if (!accept("False")) refuse("True or False");
    return false;
  }
  stored_type element_type() {
    if (accept("[") || accept("("))
      fail<unsupported_elements>(
          {"it has an unsupported element type, a structure; save each field as an array"});
    return npy_type_named(quoted());
  }

  extents shape() {
    extents sizes;
    expect("(");
    while (!accept(")")) {
      std::int64_t size = 0;
      const auto [end, problem] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (problem == std::errc::result_out_of_range || size > max_elements)
        fail<format_error>({"its shape overflows the limit of ", max_elements, " elements"});
      if (problem != std::errc() || size < 0) refuse("a size of 0 or more");
      if (sizes.size() == max_rank)
        fail<format_error>({"its shape is past the limit of ", max_rank, " dimensions"});
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      accept("L");  // Python 2 wrote this after a long integer
      sizes.push_back(size);
      if (!accept(",") && !rest_.starts_with(')')) refuse("a comma");
    }
    check_sizes("its shape", sizes);
    return sizes;
  }

  std::string_view rest_;
};

/// The text for a row-major array, without its padding.
inline std::string npy_header_text(dtype type, const extents& sizes) {
  std::string text =
      join({"{'descr': '", element_size(type) == 1 ? "|" : "<", npy_types[static_cast<std::size_t>(type)],
            "', 'fortran_order': False, 'shape': ("});
  for (std::size_t d = 0; d < sizes.size(); ++d) append(text, {d == 0 ? "" : ", ", sizes[d].value()});
  append(text, {sizes.size() == 1 ? "," : "", "), }"});
  return text;
}

}  // namespace dyn::detail::io
