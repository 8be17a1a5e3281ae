// How a quantized weight lies in its one array of bytes.
//
// Products read that array as it is, and it is the same on every processor.
//
// The array's shape is [panels, groups, bytes]. A panel is 16 rows of the weight, and a group is `group_size`
// of their columns; the last of each is padded. One group of one panel is a block:
//
//     16 scales        bfloat16 or float
//     16 zero points   of the same type, if the weight has them; otherwise each is 2^(bits - 1)
//     lines of codes   64 bytes each: 4 bytes of the first row, 4 of the second, and so on
//
// With 8 bits, a line has 4 columns. With 4 bits it has 8: the first four in the low halves of the bytes, and
// the others in the high halves. An element of the weight is (code - zero point) * scale.
#pragma once

#include <bit>
#include <cstring>
#include <dyn/core/types.hpp>
#include <dyn/ir/attributes.hpp>
#include <dyn/targets/cpu/quantized/byte_dots.hpp>

namespace dyn::detail::quantized {

inline constexpr std::int64_t panel_rows = 16, line_bytes = 4 * panel_rows;
/// Every group size is a multiple of the first, and at most the second.
inline constexpr std::int64_t group_unit = 16, largest_group = std::int64_t{1} << 30;

using feature_count = attr::between<std::int64_t, 0, max_elements>;
using bit_count = attr::between<int, 4, 8>;
using group_length = attr::between<std::int64_t, group_unit, largest_group>;

DYN_ATTRIBUTES(weight_attributes, (feature_count, out_features), (feature_count, in_features),
               (bit_count, bits), (group_length, group_size), (attr::flag, zero_points),
               (attr::flag, float_scales));
DYN_ATTRIBUTES(linear_attributes, (feature_count, out_features), (feature_count, in_features),
               (bit_count, bits), (group_length, group_size), (attr::flag, zero_points),
               (attr::flag, float_scales), (attr::flag, round_activations));

struct format {
  std::int64_t out_features = 0, in_features = 0;
  int bits = 8;
  std::int64_t group_size = 32;
  bool has_zero_points = false, has_float_scales = false;
  bool rounds_activations = false;

  /// From either list of attributes.
  template <class Values, class Attributes = linear_attributes>
  static format of(Values values) {
    const auto given = Attributes::of(values);
    return {given.out_features(),     given.in_features(), given.bits(),
            given.group_size(),       given.zero_points(), given.float_scales(),
            given.round_activations()};
  }

  std::int64_t panels() const { return ceil_div(out_features, panel_rows); }
  std::int64_t groups() const { return ceil_div(in_features, group_size); }
  std::int64_t scale_size() const { return has_float_scales ? 4 : 2; }
  std::int64_t header_bytes() const { return panel_rows * scale_size() * (has_zero_points ? 2 : 1); }
  std::int64_t block_bytes() const { return header_bytes() + panel_rows * group_size * bits / 8; }
  std::int64_t panel_bytes() const { return groups() * block_bytes(); }
  int middle_code() const { return 1 << (bits - 1); }
  /// The columns that a kernel takes at a time. Rounded activations have a scale for each such run.
  std::int64_t run_length() const { return group_size % 32 == 0 ? 32 : 16; }

  /// Where a row's scale and its first codes are, in one of its groups.
  std::int64_t scale_at(std::int64_t row, std::int64_t group) const {
    return row / panel_rows * panel_bytes() + group * block_bytes() + row % panel_rows * scale_size();
  }
  std::int64_t codes_at(std::int64_t row, std::int64_t group) const {
    return row / panel_rows * panel_bytes() + group * block_bytes() + header_bytes() + row % panel_rows * 4;
  }
  /// From a scale to its zero point.
  std::int64_t zero_point_offset() const { return panel_rows * scale_size(); }
};

/// A packet of scales or zero points.
template <class T>
DYN_INLINE packet<T> load_scales(const std::byte* from, bool are_floats) {
  return are_floats ? packet<T>::load(from) : simd::load<later<bfloat16, T>>(from);
}

/// For a packet of rows, code `Column` of the 8 that start at `line`, less the zero points.
template <int Bits, int Column, class T>
DYN_INLINE packet<T> centred_codes(const std::byte* line, packet<T> zero_points) {
  using words = packet<simd::int_like<T>>;
  constexpr int shift = 8 * (Column % 4) + (Bits == 4 ? 4 * (Column / 4) : 0), mask = (1 << Bits) - 1;
  const words four = words::load(line + (Bits == 4 ? 0 : Column / 4 * line_bytes));
  if constexpr (shift + Bits == 32) {
    return simd::convert<T>(simd::bits_as<std::int32_t>(simd::bits_as<std::uint32_t>(four) >> shift)) -
           zero_points;
  } else {
    // Scaling by a power of two is exact, and saves a shift.
    return simd::fma(simd::convert<T>(four & mask << shift), T{1} / (1 << shift), -zero_points);
  }
}

/// Writes the `in_features` elements of one row.
template <class T>
void decode_row(T* to, const std::byte* packed, const format& f, std::int64_t row) {
  const auto number_at = [&](std::int64_t offset) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, packed + offset, static_cast<std::size_t>(f.scale_size()));
    return std::bit_cast<T>(f.has_float_scales ? bits : bits << 16);
  };
  for (std::int64_t group = 0; group < f.groups(); ++group, to += f.group_size) {
    const std::int64_t at = f.scale_at(row, group);
    const T scale = number_at(at);
    const T zero =
        f.has_zero_points ? number_at(at + f.zero_point_offset()) : static_cast<T>(f.middle_code());
    const auto* const codes = reinterpret_cast<const std::uint8_t*>(packed + f.codes_at(row, group));
    const auto count = static_cast<std::size_t>(std::min(f.group_size, f.in_features - group * f.group_size));
    for (std::size_t k = 0; k < count; ++k) {
      const int code =
          f.bits == 8 ? codes[k / 4 * line_bytes + k % 4] : codes[k / 8 * line_bytes + k % 4] >> (k & 4) & 15;
      to[k] = (static_cast<T>(code) - zero) * scale;
    }
  }
}

}  // namespace dyn::detail::quantized
