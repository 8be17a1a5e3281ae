// An operand of a kernel in one call, and the arithmetic of its sizes and strides.
#pragma once

#include <dyn/targets/gpu/allocator.hpp>

namespace dyn::detail::gpu {

using axis_values = per_dim<std::int64_t>;

/// A size and a stride for each dimension, with the slowest first. It maps a row-major position to an offset.
struct strided {
  axis_values sizes, strides;

  std::size_t rank() const { return sizes.size(); }
  void push_back(std::int64_t size, std::int64_t stride) {
    sizes.push_back(size);
    strides.push_back(stride);
  }

  std::int64_t count() const {
    std::int64_t total = 1;
    for (const std::int64_t size : sizes) total *= size;
    return total;
  }

  /// A dimension that it lacks has the size 1 and the stride 0.
  std::int64_t size(std::size_t dim) const { return dim < rank() ? sizes[dim] : 1; }
  std::int64_t stride(std::size_t dim) const { return size(dim) != 1 ? strides[dim] : 0; }
  /// A size or a stride, counted from the end: `back` is 1 for the last dimension.
  std::int64_t size_from_end(std::size_t back) const { return size(rank() - back); }
  std::int64_t stride_from_end(std::size_t back) const { return stride(rank() - back); }

  /// Its own strides over other sizes, with the dimensions matched from the start and without `skipped`.
  strided over(const axis_values& others, std::size_t skipped = max_rank) const {
    strided result;
    for (std::size_t d = 0; d < others.size(); ++d) {
      if (d != skipped) result.push_back(others[d], stride(d));
    }
    return result;
  }
  strided without(std::size_t dim) const { return over(sizes, dim); }

  /// Its dimensions before the last `own`, broadcast to `others`.
  strided batch_over(const axis_values& others, std::size_t own) const {
    strided result;
    for (std::size_t d = 0; d < others.size(); ++d)
      result.push_back(others[d], stride_from_end(others.size() - d + own));
    return result;
  }

  /// The same offsets in as few dimensions as possible, but at least one.
  strided merged() const {
    strided result;
    for (std::size_t d = 0; d < rank(); ++d) {
      if (sizes[d] == 1) continue;
      if (result.rank() != 0 && result.strides.back() == strides[d] * sizes[d]) {
        result.sizes.back() *= sizes[d];
        result.strides.back() = strides[d];
      } else {
        result.push_back(sizes[d], strides[d]);
      }
    }
    if (result.rank() == 0) result.push_back(1, 0);
    return result;
  }

  /// No offset that it gives is larger than this, in either direction.
  std::int64_t reach() const {
    std::int64_t total = 0;
    for (std::size_t d = 0; d < rank(); ++d)
      total += std::max<std::int64_t>(sizes[d] - 1, 0) * std::abs(strides[d]);
    return total;
  }
};

inline strided row_major_over(const axis_values& sizes) {
  strided result{sizes, sizes};
  std::int64_t stride = 1;
  for (std::size_t d = sizes.size(); d-- > 0; stride *= sizes[d]) result.strides[d] = stride;
  return result;
}

struct device_array : strided {
  enum class source : std::uint8_t {
    memory,    // `word` is the `memory_handle`
    value,     // every element has the bits in `word`
    position,  // each element is its own offset
  };
  source from = source::memory;
  dtype type = dtype::float32;
  std::uint64_t word = 0;
  std::int64_t offset = 0;    // of its first element, in elements
  std::int64_t capacity = 0;  // of its memory, in elements

  bool is_in_memory() const { return from == source::memory; }
  bool starts_with(const device_array& other) const {
    return is_in_memory() && other.is_in_memory() && word == other.word && offset == other.offset;
  }

  /// The same memory through other sizes and strides.
  device_array seen_as(const strided& view) const {
    device_array other = *this;
    static_cast<strided&>(other) = view;
    return other;
  }
};

/// An array of `type` that starts at the start of a buffer.
inline device_array array_in(const storage& buffer, dtype type, const strided& view = {}) {
  return {view, device_array::source::memory,
          type, handle_of(buffer),
          0,    static_cast<std::int64_t>(buffer.capacity / element_size(type))};
}

inline strided strided_of(const layout& view, size_values value_of = {}) {
  strided result;
  for (std::size_t d = 0; d < view.rank(); ++d)
    result.push_back(value_of(view.sizes[d]), value_of(view.strides[d]));
  return result;
}

inline device_array array_of(const tensor_data& tensor) {
  device_array array = array_in(*tensor.buffer, tensor.type, strided_of(tensor.view));
  array.offset = tensor.view.offset.value();
  return array;
}

}  // namespace dyn::detail::gpu
