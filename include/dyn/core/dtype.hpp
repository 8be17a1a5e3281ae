// The eight element types, as C++ types and as run-time values.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <dyn/core/eigen.hpp>
#include <dyn/core/errors.hpp>
#include <string_view>

namespace dyn {

/// The 16-bit floating-point types are Eigen's, so that Eigen arrays of them go in without a copy.
using half = Eigen::half;
using bfloat16 = Eigen::bfloat16;

/// An element type known at run time, in the order of type promotion.
enum class dtype : std::uint8_t { boolean, uint8, int32, int64, half, bfloat16, float32, float64 };

namespace detail {
template <class T, class... Ts>
concept one_of = (std::same_as<T, Ts> || ...);
}

/// A type that a tensor can hold.
template <class T>
concept element =
    detail::one_of<T, bool, std::uint8_t, std::int32_t, std::int64_t, half, bfloat16, float, double>;

/// The run-time name of an element type.
template <element T>
inline constexpr dtype dtype_of = std::same_as<T, bool>           ? dtype::boolean
                                  : std::same_as<T, std::uint8_t> ? dtype::uint8
                                  : std::same_as<T, std::int32_t> ? dtype::int32
                                  : std::same_as<T, std::int64_t> ? dtype::int64
                                  : std::same_as<T, half>         ? dtype::half
                                  : std::same_as<T, bfloat16>     ? dtype::bfloat16
                                  : std::same_as<T, float>        ? dtype::float32
                                                                  : dtype::float64;

/// The bytes that one element takes.
constexpr std::size_t element_size(dtype type) {
  return (0x84228411U >> (4 * static_cast<unsigned>(type))) & 0xfU;  // one hexadecimal digit for each type
}

/// The element type's name, such as "float32".
constexpr std::string_view dtype_name(dtype type) {
  constexpr std::string_view names[] = {"bool", "uint8",    "int32",   "int64",
                                        "half", "bfloat16", "float32", "float64"};
  return names[static_cast<std::size_t>(type)];
}

namespace detail {

template <class T>
concept narrow_float = one_of<T, half, bfloat16>;
template <class T>
concept floating = std::floating_point<T> || narrow_float<T>;
template <class T>
concept number = std::integral<T> || floating<T>;

constexpr bool is_floating(dtype type) { return type >= dtype::half; }

/// Calls `f(T{})` with the C++ type that `type` names.
template <class F>
decltype(auto) visit(dtype type, F&& f) {
  switch (type) {
    case dtype::boolean: return f(bool{});
    case dtype::uint8: return f(std::uint8_t{});
    case dtype::int32: return f(std::int32_t{});
    case dtype::int64: return f(std::int64_t{});
    case dtype::half: return f(half{});
    case dtype::bfloat16: return f(bfloat16{});
    case dtype::float32: return f(float{});
    default: return f(double{});
  }
}

template <>
struct formatter<dtype> {
  static void append(std::string& out, const dtype& type) { out += dtype_name(type); }
};

}  // namespace detail
}  // namespace dyn
