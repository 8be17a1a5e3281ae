// The table of element types, and what follows from it: their names, their sizes and how they promote.
#pragma once

#include <bit>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <dyn/core/eigen.hpp>
#include <dyn/core/errors.hpp>
#include <string_view>
#include <tuple>

namespace dyn {

/// The 16-bit floating-point types are Eigen's, so that Eigen arrays of them go in without a copy.
using half = Eigen::half;
using bfloat16 = Eigen::bfloat16;

/// An element type known at run time.
enum class dtype : std::uint8_t {
  boolean,
  uint8,
  int8,
  int16,
  uint16,
  int32,
  int64,
  half,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128
};

namespace detail {

template <class T, class... Ts>
concept one_of = (std::same_as<T, Ts> || ...);

/// Any type of a later category holds the values of an earlier one, if only rounded.
enum class type_category : std::uint8_t { boolean, integer, floating, complex };

struct dtype_facts {
  std::string_view name;
  type_category category;
  std::uint8_t bytes;
  bool is_signed;
  std::uint8_t precision;      // in bits, without the sign
  std::uint8_t exponent_bits;  // 0 for an integer
};

/// A row for each `dtype`, in its order.
inline constexpr dtype_facts dtype_table[] = {{"bool", type_category::boolean, 1, false, 1, 0},
                                              {"uint8", type_category::integer, 1, false, 8, 0},
                                              {"int8", type_category::integer, 1, true, 7, 0},
                                              {"int16", type_category::integer, 2, true, 15, 0},
                                              {"uint16", type_category::integer, 2, false, 16, 0},
                                              {"int32", type_category::integer, 4, true, 31, 0},
                                              {"int64", type_category::integer, 8, true, 63, 0},
                                              {"half", type_category::floating, 2, true, 11, 5},
                                              {"bfloat16", type_category::floating, 2, true, 8, 8},
                                              {"float32", type_category::floating, 4, true, 24, 8},
                                              {"float64", type_category::floating, 8, true, 53, 11},
                                              {"complex64", type_category::complex, 8, true, 24, 8},
                                              {"complex128", type_category::complex, 16, true, 53, 11}};
/// The C++ type of each row but the complex ones, which the engine never sees.
using element_types = std::tuple<bool, std::uint8_t, std::int8_t, std::int16_t, std::uint16_t, std::int32_t,
                                 std::int64_t, half, bfloat16, float, double>;

/// The number of real types.
inline constexpr std::size_t dtype_count = std::tuple_size_v<element_types>;
static_assert(static_cast<dtype>(dtype_count) == dtype::complex64);

constexpr const dtype_facts& facts_about(dtype type) { return dtype_table[static_cast<std::size_t>(type)]; }

/// A column of the table as one number, with four bits for each row. A warm call reads some columns, and a
/// shift of a constant is quicker there than a load.
template <class Column>
constexpr std::uint64_t packed_column(Column column) {
  static_assert(std::size(dtype_table) <= 16);
  std::uint64_t packed = 0;
  for (std::size_t row = 0; row < std::size(dtype_table); ++row)
    packed |= static_cast<std::uint64_t>(column(dtype_table[row])) << 4 * row;
  return packed;
}
constexpr std::size_t entry_of(std::uint64_t packed, dtype type) {
  return packed >> 4 * static_cast<unsigned>(type) & 15U;
}

inline constexpr std::uint64_t packed_log_bytes =
    packed_column([](const dtype_facts& row) { return std::countr_zero(row.bytes); });
inline constexpr std::uint64_t packed_is_floating =
    packed_column([](const dtype_facts& row) { return row.category == type_category::floating; });

template <dtype Type>
using type_named = std::tuple_element_t<static_cast<std::size_t>(Type), element_types>;

constexpr std::size_t first_true(std::initializer_list<bool> flags) {
  std::size_t row = 0;
  while (row < flags.size() && !flags.begin()[row]) ++row;
  return row;
}

/// The row of `T` in the table, or `dtype_count` if it has none.
template <class T, class Types = element_types>
inline constexpr std::size_t row_of_type = dtype_count;
template <class T, class... Types>
inline constexpr std::size_t row_of_type<T, std::tuple<Types...>> = first_true({std::is_same_v<T, Types>...});

template <class T>
concept complex_element = one_of<T, std::complex<float>, std::complex<double>>;

constexpr bool is_complex(dtype type) { return type >= dtype::complex64; }
/// The real type of a complex type's parts, and the complex type that has these parts.
constexpr dtype part_dtype(dtype type) { return type == dtype::complex64 ? dtype::float32 : dtype::float64; }
constexpr dtype complex_dtype(dtype part) {
  return part == dtype::float32 ? dtype::complex64 : dtype::complex128;
}

}  // namespace detail

/// A real type that a tensor can hold.
template <class T>
concept element = detail::row_of_type<T> != detail::dtype_count;

namespace detail {
template <class T>
concept any_element = element<T> || complex_element<T>;
}  // namespace detail

/// The run-time name of an element type.
template <detail::any_element T>
inline constexpr dtype dtype_of = element<T> ? static_cast<dtype>(detail::row_of_type<T>)
                                  : sizeof(T) == 2 * sizeof(float) ? dtype::complex64
                                                                   : dtype::complex128;

/// The bytes that one element takes.
constexpr std::size_t element_size(dtype type) {
  return std::size_t{1} << detail::entry_of(detail::packed_log_bytes, type);
}

/// The element type's name, such as "float32".
constexpr std::string_view dtype_name(dtype type) { return detail::facts_about(type).name; }

namespace detail {

template <class T>
concept narrow_float = one_of<T, half, bfloat16>;
template <class T>
concept floating = std::floating_point<T> || narrow_float<T>;
template <class T>
concept number = std::integral<T> || floating<T>;
/// An integer element that arithmetic holds as int32, and wraps after each op.
template <class T>
concept narrow_integer = one_of<T, std::uint8_t, std::int8_t, std::int16_t, std::uint16_t>;
/// The narrow integers that few programs use. Ops whose kernels take long to compile run them as int32.
template <class T>
concept rare_integer = one_of<T, std::int8_t, std::int16_t, std::uint16_t>;

constexpr bool is_floating(dtype type) { return entry_of(packed_is_floating, type) != 0; }
constexpr bool is_integer(dtype type) { return facts_about(type).category == type_category::integer; }
/// Whether the type is an integer with values that a 16-bit float cannot hold.
constexpr bool is_large_integer(dtype type) {
  return is_integer(type) && facts_about(type).precision > facts_about(dtype::bfloat16).precision;
}

/// The order of the promotion lattice: whether `from` promotes to `to`.
constexpr bool promotes_to(dtype from, dtype to) {
  const dtype_facts &low = facts_about(from), &high = facts_about(to);
  if (low.category != high.category) return low.category < high.category;
  return low.precision <= high.precision && low.exponent_bits <= high.exponent_bits &&
         (high.is_signed || !low.is_signed);
}

/// The least type that both promote to, as in PyTorch. For `half` and `bfloat16`, that is `float32`. For
/// `uint16` and a narrow signed integer, which PyTorch refuses, it is `int32`, as in NumPy.
constexpr dtype promote(dtype a, dtype b) {
  if (promotes_to(a, b)) return b;
  if (promotes_to(b, a)) return a;
  dtype least = dtype::float64;
  for (std::size_t row = 0; row < dtype_count; ++row) {
    const auto type = static_cast<dtype>(row);
    if (promotes_to(a, type) && promotes_to(b, type) && promotes_to(type, least)) least = type;
  }
  return least;
}

/// Calls `f(T{})` with the C++ type that `type` names, which must be real.
template <class F>
decltype(auto) visit(dtype type, F&& f) {
  static_assert(dtype_count == 11, "give each row of the table a case");
  switch (type) {
    case dtype::boolean: return f(bool{});
    case dtype::uint8: return f(std::uint8_t{});
    case dtype::int8: return f(std::int8_t{});
    case dtype::int16: return f(std::int16_t{});
    case dtype::uint16: return f(std::uint16_t{});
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
