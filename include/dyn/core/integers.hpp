// Small arithmetic on integers: rounding up, sets of bits, and hashes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dyn::detail {

constexpr std::size_t round_up(std::size_t n, std::size_t step) { return (n + step - 1) / step * step; }
constexpr std::int64_t ceil_div(std::int64_t n, std::int64_t step) { return (n + step - 1) / step; }

/// A set of dimensions or axes, one bit each.
using dim_set = unsigned;
constexpr dim_set dim_bit(std::size_t dim) { return 1U << dim; }
constexpr bool has(dim_set set, std::size_t dim) { return (set & dim_bit(dim)) != 0; }
/// The lowest of a set's dimensions, as a set.
constexpr dim_set first_of(dim_set set) { return set & (0 - set); }
constexpr dim_set first_dims(std::size_t count) { return dim_bit(count) - 1; }

/// Adds a word to a hash.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;  // 2^64 over the golden ratio
  return hash ^ (hash >> 32);
}
inline std::uint64_t address_hash(const void* address) {
  return mix(0, reinterpret_cast<std::uintptr_t>(address));
}

}  // namespace dyn::detail
