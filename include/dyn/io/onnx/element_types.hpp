// ONNX's element types, and the type of dyn's that holds each.
#pragma once

#include <dyn/io/stored_type.hpp>
#include <optional>

namespace dyn::detail::onnx {

struct element_type {
  std::string_view name;
  /// Empty if no tensor can hold it.
  std::optional<io::stored_type> stored = std::nullopt;
  /// The bits of a type that is read into a wider one, and otherwise 0. Only the operators that quantize or
  /// convert take such a type.
  int narrow_bits = 0;

  /// The type itself, if dyn has it.
  std::optional<dtype> exact() const {
    return stored && narrow_bits == 0 ? std::optional(stored->type) : std::nullopt;
  }
};

/// In the order of `TensorProto.DataType`.
inline constexpr element_type onnx_types[] = {{"undefined"},
                                              {"float", io::stored_as(dtype::float32)},
                                              {"uint8", io::stored_as(dtype::uint8)},
                                              {"int8", io::stored_as(dtype::int8)},
                                              {"uint16", io::stored_as(dtype::uint16)},
                                              {"int16", io::stored_as(dtype::int16)},
                                              {"int32", io::stored_as(dtype::int32)},
                                              {"int64", io::stored_as(dtype::int64)},
                                              {"string"},
                                              {"bool", io::stored_as(dtype::boolean)},
                                              {"float16", io::stored_as(dtype::half)},
                                              {"double", io::stored_as(dtype::float64)},
                                              {"uint32"},
                                              {"uint64"},
                                              {"complex64"},
                                              {"complex128"},
                                              {"bfloat16", io::stored_as(dtype::bfloat16)},
                                              {"float8e4m3fn", io::stored_float8<io::float8::e4m3fn>, 8},
                                              {"float8e4m3fnuz", io::stored_float8<io::float8::e4m3fnuz>, 8},
                                              {"float8e5m2", io::stored_float8<io::float8::e5m2>, 8},
                                              {"float8e5m2fnuz", io::stored_float8<io::float8::e5m2fnuz>, 8},
                                              {"uint4", io::stored_as(dtype::uint8), 4},
                                              {"int4", io::stored_as(dtype::int8), 4},
                                              {"float4e2m1"},
                                              {"float8e8m0", io::stored_float8<io::float8::e8m0fnu>, 8},
                                              {"uint2", io::stored_as(dtype::uint8), 2},
                                              {"int2", io::stored_as(dtype::int8), 2},
                                              {"float6e2m3"},
                                              {"float6e3m2"}};

inline const element_type& type_numbered(std::int64_t number) {
  return onnx_types[number >= 0 && number < std::ssize(onnx_types) ? number : 0];
}

}  // namespace dyn::detail::onnx
