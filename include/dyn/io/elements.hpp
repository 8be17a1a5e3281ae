// Moves the elements of one tensor between a file and memory, for every format.
#pragma once

#include <bit>
#include <cstring>
#include <dyn/io/files.hpp>
#include <dyn/trace/dispatch.hpp>

namespace dyn::detail::io {

static_assert(std::endian::native == std::endian::little, "dyn: files need a little-endian machine");

inline std::size_t byte_count(dtype type, const extents& sizes) {
  return static_cast<std::size_t>(volume(sizes)) * element_size(type);
}

/// A tensor with its elements in row-major order, copied only if they were not.
inline any_tensor in_row_major(const any_tensor& value) {
  const tensor_data& data = access::data(value);
  layout wanted = dense(data.view.sizes);
  wanted.offset = data.view.offset;
  if (same(data.view, wanted)) return value;
  return access::wrap<any_tensor>(copy_of(data.elements(), row_major(data.view.rank())));
}

inline std::span<const std::byte> bytes_of(const any_tensor& row_major_tensor) {
  const tensor_data& data = access::data(row_major_tensor);
  return {data.first_element(), byte_count(data.type, data.view.sizes)};
}

/// How a file holds the elements of a tensor of `type`.
struct stored_type {
  dtype type;
  std::size_t width;  // in bytes; less than the type's for an integer that widens
  bool is_signed = false, is_big_endian = false;

  /// The sizes must have passed `check_sizes`, which leaves room for this product.
  std::uint64_t bytes(const extents& sizes) const {
    return static_cast<std::uint64_t>(volume(sizes)) * width;
  }
  bool is_native() const { return width == element_size(type) && !is_big_endian; }
};

constexpr stored_type stored_as(dtype type) { return {type, element_size(type)}; }
/// The 8- and 16-bit integers that dyn lacks become `int32`.
constexpr stored_type small_integer(std::size_t width, bool is_signed) {
  return {dtype::int32, width, is_signed};
}

/// In place, so it begins at the end.
template <class Small>
void widen_integers(std::byte* data, std::size_t count) {
  while (count-- > 0) {
    Small small = 0;
    std::memcpy(&small, data + count * sizeof small, sizeof small);
    const auto wide =
        static_cast<std::int32_t>(small);  // NOLINT(bugprone-signed-char-misuse): it is a number
    std::memcpy(data + count * sizeof wide, &wide, sizeof wide);
  }
}

/// `view` is dense. The caller has checked that the file is long enough, so nothing is allocated in vain.
inline any_tensor read_tensor(const input_file& file, std::uint64_t offset, stored_type stored,
                              const layout& view) {
  ref<tensor_data> made = allocate_tensor(stored.type, view);
  const std::span<std::byte> bytes(made->first_element(), stored.bytes(view.sizes));
  file.read(offset, bytes);
  for (std::size_t at = 0; stored.is_big_endian && at < bytes.size(); at += stored.width)
    std::reverse(bytes.data() + at, bytes.data() + at + stored.width);
  if (stored.width != element_size(stored.type)) {
    const auto widen = stored.width == 1  ? widen_integers<std::int8_t>
                       : stored.is_signed ? widen_integers<std::int16_t>
                                          : widen_integers<std::uint16_t>;
    widen(bytes.data(), bytes.size() / stored.width);
  }
  if (stored.type == dtype::boolean &&
      std::ranges::any_of(bytes, [](std::byte b) { return b > std::byte{1}; }))
    fail<format_error>({"it holds bools other than 0 and 1"});
  return access::wrap<any_tensor>(std::move(made));
}

}  // namespace dyn::detail::io
