// XXH64, a checksum that runs at the speed of memory and that other languages have too.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace dyn::detail::io {

inline std::uint64_t xxh64(std::span<const std::byte> bytes, std::uint64_t seed) {
  constexpr std::uint64_t p1 = 0x9e3779b185ebca87, p2 = 0xc2b2ae3d27d4eb4f, p3 = 0x165667b19e3779f9,
                          p4 = 0x85ebca77c2b2ae63, p5 = 0x27d4eb2f165667c5;
  const std::uint64_t length = bytes.size();
  const auto take = [&](std::size_t count) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), count);
    bytes = bytes.subspan(count);
    return word;
  };
  const auto absorb = [](std::uint64_t lane, std::uint64_t word) {
    return std::rotl(lane + word * p2, 31) * p1;
  };

  std::uint64_t hash = seed + p5;
  if (length >= 32) {
    std::uint64_t a = seed + p1 + p2, b = seed + p2, c = seed, d = seed - p1;
    while (bytes.size() >= 32) {
      a = absorb(a, take(8));
      b = absorb(b, take(8));
      c = absorb(c, take(8));
      d = absorb(d, take(8));
    }
    hash = std::rotl(a, 1) + std::rotl(b, 7) + std::rotl(c, 12) + std::rotl(d, 18);
    for (const std::uint64_t lane : {a, b, c, d}) hash = (hash ^ absorb(0, lane)) * p1 + p4;
  }
  hash += length;
  while (bytes.size() >= 8) hash = std::rotl(hash ^ absorb(0, take(8)), 27) * p1 + p4;
  if (bytes.size() >= 4) hash = std::rotl(hash ^ (take(4) * p1), 23) * p2 + p3;
  while (!bytes.empty()) hash = std::rotl(hash ^ (take(1) * p5), 11) * p1;
  hash = (hash ^ (hash >> 33)) * p2;
  hash = (hash ^ (hash >> 29)) * p3;
  return hash ^ (hash >> 32);
}

}  // namespace dyn::detail::io
