// Moves elements between a tensor and plain C++ values: nested braces, one element, a vector.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <dyn/trace/dispatch.hpp>
#include <initializer_list>
#include <limits>
#include <utility>
#include <vector>

namespace dyn::detail {

/// A C++ number as a `T`. Throws if `T` is an integer that cannot hold it.
template <class T, class From>
T convert_scalar(std::string_view op, From value) {
  if constexpr (std::same_as<From, sym_int>) {
    return convert_scalar<T>(op, value.value());
  } else if constexpr (narrow_float<From>) {
    return convert_scalar<T>(op, static_cast<float>(value));
  } else if constexpr (narrow_float<T>) {
    return T(static_cast<float>(value));
  } else if constexpr (complex_element<T>) {
    return static_cast<typename T::value_type>(value);
  } else if constexpr (std::same_as<T, bool>) {
    return value != From{0};
  } else {
    if constexpr (std::integral<T>) {
      bool fits = false;
      if constexpr (std::integral<From>)
        fits = std::in_range<T>(+value);
      else
        fits = std::trunc(value) >= static_cast<From>(std::numeric_limits<T>::min()) &&
               value < std::ldexp(From{1}, std::numeric_limits<T>::digits);
      if (!fits)
        fail<error>({op, ": the scalar ", value, " does not fit in ", dtype_of<T>,
                     "; cast the tensor to a wider type"});
    }
    return static_cast<T>(value);
  }
}

/// A number, or braces around more of the same. One recursive type tells `{{1}, {2}}` from `{1, 2}`.
template <class T>
struct nested_list {
  template <number From>
  nested_list(From from)
      : value(convert_scalar<T>("tensor", from)), is_number(true) {}  // NOLINT(google-explicit-constructor)
  template <complex_element From>
    requires complex_element<T>
  nested_list(From from) : value(from), is_number(true) {}  // NOLINT(google-explicit-constructor)
  nested_list(std::initializer_list<nested_list> list) : first(std::data(list)), count(list.size()) {}

  T value{};
  bool is_number = false;
  const nested_list* first = nullptr;
  std::size_t count = 0;
};

/// Checks the list against the sizes, and writes its numbers if `next` is not null.
template <class T>
void write_nested_list(const nested_list<T>& list, const extents& sizes, std::size_t depth, T*& next) {
  if (list.is_number != (depth == sizes.size()) || (!list.is_number && sizes[depth] != list.count)) {
    fail<shape_error>({"tensor: the braces are ragged; the first row gives the shape ", sizes,
                       ", so make the others match it"});
  }
  if (list.is_number && next != nullptr) *next++ = list.value;
  for (std::size_t i = 0; i < list.count; ++i) write_nested_list(list.first[i], sizes, depth + 1, next);
}

template <class T>
ref<tensor_data> from_nested_list(const nested_list<T>& list) {
  extents sizes;
  for (const nested_list<T>* at = &list; at != nullptr && !at->is_number;
       at = at->count == 0 ? nullptr : at->first) {
    check_rank("tensor", sizes.size() + 1);
    sizes.push_back(at->count);
  }
  T* next = nullptr;
  write_nested_list(list, sizes, 0, next);
  ref<tensor_data> result = allocate_tensor(dtype_of<T>, dense(sizes));
  next = reinterpret_cast<T*>(result->first_element());
  write_nested_list(list, sizes, 0, next);
  return result;
}

/// Advice for the error of a conversion to `bool`, which is how each of these constructs reads a tensor.
inline constexpr std::string_view elementwise_advice =
    ". To act on each element, write where(c, a, b) for if and ?:, & and | for && and ||, and maximum and "
    "minimum for std::max and std::min";

template <class T>
T only_element(std::string_view op, const tensor_data& tensor, std::source_location where,
               std::string_view alternative) {
  if (volume(tensor.view.sizes) != 1) {
    fail<shape_error>({op, " needs one element, but the tensor has the shape ", tensor.view.sizes,
                       "; reduce it first, as with sum, all or any", alternative});
  }
  return *reinterpret_cast<const T*>(read_elements(op, tensor, where)->first_element());
}

template <class T>
std::vector<T> all_elements(const tensor_data& tensor) {
  layout packed = dense(tensor.view.sizes);
  packed.offset = tensor.view.offset;
  const ref<tensor_data> copy =
      same(packed, tensor.view) ? ref<tensor_data>() : copy_of(tensor.elements(), row_major(packed.rank()));
  const auto* first = reinterpret_cast<const T*>((copy ? *copy : tensor).first_element());
  return std::vector<T>(first, first + volume(packed.sizes));
}

}  // namespace dyn::detail
