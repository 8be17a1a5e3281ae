// Puts the two parts of a complex tensor side by side in memory, as arrays of `std::complex` and files hold
// them. Such an array has a complex `dtype`, and is never an operand of an op.
#pragma once

#include <cstring>
#include <dyn/trace/dispatch.hpp>

namespace dyn::detail {

/// A row-major copy on the host. The elements of both parts must exist.
inline ref<tensor_data> interleaved(const tensor_data& re, const tensor_data& im) {
  ref<tensor_data> array = allocate_tensor(complex_dtype(re.type), dense(re.view.sizes));
  const std::size_t width = element_size(re.type), count = static_cast<std::size_t>(volume(re.view.sizes));
  for (std::size_t k = 0; k < 2 && count != 0; ++k) {
    const ref<tensor_data> part = copy_of(on_host(k == 0 ? re : im)->elements(), row_major(re.view.rank()));
    const std::byte* const from = part->first_element();
    std::byte* const to = array->first_element() + k * width;
    // With a constant width, each copy is one move.
    for (std::size_t i = 0; i < count && width == 4; ++i) std::memcpy(to + 8 * i, from + 4 * i, 4);
    for (std::size_t i = 0; i < count && width == 8; ++i) std::memcpy(to + 16 * i, from + 8 * i, 8);
  }
  return array;
}

/// Breaks the graph once, so that `op` can use the elements of both parts.
inline void await_parts(std::string_view op, const tensor_data& re, const tensor_data& im,
                        std::source_location where) {
  await_elements(op, re, where);
  require_elements(op, im);
}

/// `await_elements` for a tensor that may be complex.
inline void await_any(std::string_view op, const any_tensor& value, std::source_location where = {}) {
  if (!is_complex(value.dtype())) return static_cast<void>(await_elements(op, access::data(value), where));
  const complex_parts& parts = parts_behind(access::data(value));
  await_parts(op, *parts.re.data, *parts.im.data, where);
}

/// `interleaved` for a complex `any_tensor`.
inline ref<tensor_data> interleaved(const any_tensor& value) {
  const complex_parts& parts = parts_behind(access::data(value));
  return interleaved(*parts.re.data, *parts.im.data);
}

/// The complex tensor that reads an interleaved array in place.
inline any_tensor over_interleaved(const tensor_data& array) {
  return access::wrap<any_tensor>(complex_stand_in(strided_part(array, 0), strided_part(array, 1)));
}

/// An interleaved array seen as real numbers, with one more axis of the size 2.
inline array_ref as_real_pairs(std::string_view op, array_ref array) {
  check_rank(op, array.sizes.size() + 1);
  array.type = part_dtype(array.type);
  for (std::int64_t& stride : array.strides) stride *= 2;
  array.sizes.push_back(2);
  array.strides.push_back(1);
  return array;
}

}  // namespace dyn::detail
