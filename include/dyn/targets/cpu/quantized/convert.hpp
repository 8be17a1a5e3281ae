// Brings weights into the quantized format, from floats or from ready codes, and back to floats.
#pragma once

#include <atomic>
#include <dyn/targets/cpu/quantized/format.hpp>
#include <dyn/targets/cpu/quantized/row_groups.hpp>

namespace dyn::detail::quantized {

/// The largest of a packet's lanes.
template <class T, std::size_t Distance = packet<T>::lanes / 2>
DYN_INLINE T largest_lane(packet<T> x) {
  if constexpr (Distance == 0) {
    return x[0];
  } else {
    return largest_lane<T, Distance / 2>(
        simd::max_or_second(x, gemm::swap_lanes<Distance>(x, std::make_index_sequence<packet<T>::lanes>{})));
  }
}

/// The nearest integer to each lane, ties to even. It is right below 2^22, and harmless on anything else.
template <class T>
DYN_INLINE packet<simd::int_like<T>> nearest_integers(packet<T> x) {
  // Next to 1.5 * 2^23 floats lie 1 apart, so the addition does the rounding.
  return simd::bits_as<simd::int_like<T>>(x + T{0x1.8p23}) - 0x4b400000;
}

/// The packet at `at` of a row of `length` elements, with zeros past its end.
template <class S>
DYN_INLINE packet<gemm::sum_type<S>> load_padded(const S* row, std::int64_t stride, std::int64_t length,
                                                 std::int64_t at) {
  constexpr std::int64_t width = lanes<gemm::sum_type<S>>;
  if (stride == 1 && at + width <= length) [[likely]]
    return gemm::load(row + at);
  if (at >= length) return gemm::sum_type<S>{0};
  return gemm::gather_first(row + at * stride, std::min(width, length - at), stride);
}

/// The bytes of a quantized weight in row-major order. Only a view made by hand needs a copy for that.
class dense_bytes {
 public:
  explicit dense_bytes(const array_ref& packed) : packed_(packed) {}

  std::size_t scratch() const {
    std::int64_t count = 1;
    bool is_dense = true;
    for (std::size_t d = packed_.sizes.size(); d-- > 0; count *= packed_.sizes[d])
      is_dense = is_dense && (packed_.sizes[d] == 1 || packed_.strides[d] == count);
    return is_dense ? 0 : round_up(static_cast<std::size_t>(count), buffer_alignment);
  }
  const std::byte* get(std::byte* scratch_memory) const {
    if (scratch() == 0) return packed_.data;
    for (std::int64_t i = 0; i < packed_.sizes[0] * packed_.sizes[1] * packed_.sizes[2]; ++i)
      scratch_memory[i] = packed_.data[batch_offset(packed_, 0, packed_.sizes, 3, i)];
    return scratch_memory;
  }

 private:
  const array_ref& packed_;
};

/// Calls `write(row, group)` for each group of each row, on a result that starts as zeros. Returns whether
/// every call returned true.
template <class Write>
bool write_groups(const external_call& job, const format& f, const Write& write) {
  if (job.out.is_empty()) return true;
  std::atomic<bool> all_succeeded{true};
  const double cycles = static_cast<double>(f.out_features) * static_cast<double>(f.in_features);
  parallel_for(job.team(cycles, f.panels()), f.panels(),
               [&](int /*member*/, std::int64_t first, std::int64_t last) {
                 std::fill(job.out.data + first * f.panel_bytes(), job.out.data + last * f.panel_bytes(),
                           std::byte{0});
                 for (std::int64_t row = first * panel_rows;
                      row < std::min(last * panel_rows, f.out_features); ++row) {
                   for (std::int64_t group = 0; group < f.groups(); ++group) {
                     if (!write(row, group)) all_succeeded.store(false, std::memory_order_relaxed);
                   }
                 }
               });
  return all_succeeded.load(std::memory_order_relaxed);
}

/// Puts `group_unit` codes, one in each byte of `codes`, from column `first` of a group whose codes of this
/// row start at `to`.
inline void store_codes(std::byte* to, int bits, std::int64_t first, const std::uint32_t (&codes)[4]) {
  to += first * bits / 32 * line_bytes;
  for (int word = 0; word < 4; word += 8 / bits, to += line_bytes) {
    const std::uint32_t four = bits == 8 ? codes[word] : codes[word] | codes[word + 1] << 4;
    std::memcpy(to, &four, sizeof four);
  }
}

/// Quantizes one group of one row, or returns false if it is not finite. The codes reach one step further
/// below their zero point than above it. So a group's scale takes the sign that puts its largest magnitude on
/// that side, and is the least that leaves every element within half a step of a code. It is rounded up to a
/// bfloat16 before the codes are chosen, which therefore costs no accuracy.
template <class S>
bool quantize_group(std::byte* packed, const format& f, std::int64_t row, std::int64_t group,
                    const array_ref& weight) {
  using T = gemm::sum_type<S>;
  using words = packet<simd::int_like<T>>;
  const std::int64_t stride = weight.strides[1], first = group * f.group_size;
  const std::int64_t count = std::min(f.group_size, f.in_features - first);
  const S* const from = reinterpret_cast<const S*>(weight.data) + row * weight.strides[0] + first * stride;
  // As integers, the magnitudes of floats keep their order, and NaN is the largest.
  words above = 0, below = 0;
  for (std::int64_t k = 0; k < count; k += lanes<T>) {
    const words bits = simd::bits_as<std::int32_t>(load_padded(from, stride, count, k));
    above = simd::max_or_second(above, bits);
    below = simd::max_or_second(below, bits ^ std::numeric_limits<std::int32_t>::min());
  }
  const std::int32_t high = largest_lane(above), low = largest_lane(below);
  if (std::max(high, low) >= static_cast<std::int32_t>(infinity_bits<T>)) return false;
  const auto middle = static_cast<T>(f.middle_code());
  const T step = std::max(std::bit_cast<T>(std::max(high, low)) / middle,
                          std::bit_cast<T>(std::min(high, low)) / (middle - T{0.5}));
  const auto scale_bits = static_cast<std::uint16_t>((std::bit_cast<std::uint32_t>(step) + 0xffff) >> 16 |
                                                     (high > low ? 0x8000 : 0));
  std::memcpy(packed + f.scale_at(row, group), &scale_bits, sizeof scale_bits);
  const T divisor = (scale_bits & 0x7fff) != 0 ? std::bit_cast<T>(std::uint32_t{scale_bits} << 16) : T{1};
  for (std::int64_t k = 0; k < count; k += group_unit) {
    std::uint32_t codes[4];
    for (std::int64_t part = 0; part < group_unit; part += lanes<T>) {
      const words code =
          nearest_integers(load_padded(from, stride, count, k + part) / divisor) + f.middle_code();
      simd::store_narrowed<std::uint8_t>(
          codes + part / 4, simd::max_or_second(simd::min_or_second(code, 2 * f.middle_code() - 1), 0));
    }
    store_codes(packed + f.codes_at(row, group), f.bits, k, codes);
  }
  return true;
}

template <class S>
void quantize(const external_call& job) {
  const format f = format::of(job.attributes);
  if (!write_groups(job, f, [&](std::int64_t row, std::int64_t group) {
        return quantize_group<S>(job.out.data, f, row, group, job.in[0]);
      }))
    fail<error>(
        {"quantize: the weight holds NaN or an infinity, which no code can stand for; remove them first"});
}

/// The operands are the codes, the scales, and the zero points if there are any.
template <class T>
void pack_codes(const external_call& job) {
  const format f = format::of(job.attributes);
  const array_ref& codes = job.in[0];
  const bool is_by_group = codes.sizes.size() == 3, in_pairs = is_by_group && f.bits == 4;
  const int moved = codes.type == dtype::int8 ? f.middle_code() : 0;
  const auto write = [&](std::int64_t row, std::int64_t group) {
    const std::int64_t sizes[] = {f.out_features, f.groups()}, position[] = {row, group};
    for (std::size_t k = 1; k < job.in.size(); ++k) {
      const array_ref& numbers = job.in[k];
      const T* at = reinterpret_cast<const T*>(numbers.data);
      for (std::size_t d = 0, own = 2 - numbers.sizes.size(); own < 2; ++d, ++own)
        at += numbers.sizes[d] == sizes[own] ? position[own] * numbers.strides[d] : 0;
      const T number = k == 1 ? *at : *at + static_cast<T>(moved);
      std::memcpy(job.out.data + f.scale_at(row, group) + (k == 1 ? 0 : f.zero_point_offset()), &number,
                  sizeof number);
    }
    const std::int64_t stride = codes.strides[codes.sizes.size() - 1];
    const std::uint8_t* const from = reinterpret_cast<const std::uint8_t*>(codes.data) +
                                     row * codes.strides[0] +
                                     group * (is_by_group ? codes.strides[1] : f.group_size * stride);
    const std::int64_t count = std::min(f.group_size, f.in_features - group * f.group_size);
    unsigned seen = 0;
    for (std::int64_t first = 0; first < count; first += group_unit) {
      std::uint32_t words[4] = {};
      for (std::int64_t k = first; k < std::min(first + group_unit, count); ++k) {
        const unsigned code =
            in_pairs ? ((from[k / 2 * stride] >> k % 2 * 4) + moved) & 15 : (from[k * stride] + moved) & 255;
        seen |= code;
        words[k / 4 % 4] |= code << k % 4 * 8;
      }
      store_codes(job.out.data + f.codes_at(row, group), f.bits, first, words);
    }
    return seen >> f.bits == 0;
  };
  if (!write_groups(job, f, write)) {
    fail<error>({"pack_codes: a code does not fit 4 bits; each must be from ", -moved, " to ", 15 - moved,
                 ". Give pairs of codes in the shape [out_features, groups, group_size / 2]"});
  }
}

/// The last operand is the weight. With indices before it, only those rows are decoded.
template <class T>
struct decoder {
  static std::size_t scratch(const external_call& job) { return dense_bytes(job.in.back()).scratch(); }
  static void run(const external_call& job) {
    if (job.out.is_empty()) return;
    const format f = format::of(job.attributes);
    const std::byte* const packed = dense_bytes(job.in.back()).get(job.scratch);
    const std::size_t rank = job.out.sizes.size() - 1;
    std::int64_t rows = 1;
    for (std::size_t d = 0; d < rank; ++d) rows *= job.out.sizes[d];
    const double cycles = 2 * static_cast<double>(rows * f.in_features);
    parallel_for(job.team(cycles, rows), rows, [&](int /*member*/, std::int64_t first, std::int64_t last) {
      for (std::int64_t i = first; i < last; ++i) {
        const std::int64_t row =
            job.in.size() == 1 ? i
                               : reinterpret_cast<const std::int64_t*>(
                                     job.in[0].data)[batch_offset(job.in[0], 0, job.out.sizes, rank, i)];
        // The op's own check reports an index that is out of range.
        if (row >= 0 && row < f.out_features)
          decode_row(reinterpret_cast<T*>(job.out.data) + i * f.in_features, packed, f, row);
      }
    });
  }
};

}  // namespace dyn::detail::quantized
