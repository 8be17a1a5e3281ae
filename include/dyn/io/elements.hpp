// Moves the elements of one tensor between a file and memory, for every format.
#pragma once

#include <dyn/io/files.hpp>
#include <dyn/io/stored_type.hpp>
#include <dyn/tensor/interleaved.hpp>

namespace dyn::detail::io {

inline std::size_t byte_count(dtype type, const extents& sizes) {
  return static_cast<std::size_t>(volume(sizes)) * element_size(type);
}

/// A tensor with its elements on the host in row-major order, copied only if they were not. A complex one
/// becomes an array of `std::complex`, which only `bytes_of` can take.
inline any_tensor in_row_major(const any_tensor& value) {
  if (is_complex(value.dtype())) return access::wrap<any_tensor>(interleaved(value));
  ref<tensor_data> data = on_host(access::data(value));
  layout wanted = dense(data->view.sizes);
  wanted.offset = data->view.offset;
  if (!same(data->view, wanted)) data = copy_of(data->elements(), row_major(data->view.rank()));
  return access::wrap<any_tensor>(std::move(data));
}

inline std::span<const std::byte> bytes_of(const any_tensor& row_major_tensor) {
  const tensor_data& data = access::data(row_major_tensor);
  return {data.first_element(), byte_count(data.type, data.view.sizes)};
}

/// Reads a tensor whose layout `view` is dense. The caller has checked that the file is long enough, so
/// nothing is allocated in vain.
template <class File>
any_tensor read_tensor(File& file, std::uint64_t offset, stored_type stored, const layout& view) {
  ref<tensor_data> made = allocate_tensor(stored.type, view);
  const std::span<std::byte> bytes(made->first_element(), stored.bytes(view.sizes));
  file.read(offset, bytes);
  const std::size_t word = is_complex(stored.type) ? stored.width / 2 : stored.width;
  for (std::size_t at = 0; stored.is_big_endian && at < bytes.size(); at += word)
    std::reverse(bytes.data() + at, bytes.data() + at + word);
  if (stored.decode != nullptr) stored.decode(bytes.data(), bytes.size() / stored.width);
  return is_complex(stored.type) ? over_interleaved(*made) : access::wrap<any_tensor>(std::move(made));
}

}  // namespace dyn::detail::io
