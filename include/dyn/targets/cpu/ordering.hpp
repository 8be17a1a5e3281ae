// Finds the positions of the smallest or largest elements, in order.
//
// Elements become unsigned keys, so one radix sort serves all types.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <dyn/core/storage.hpp>
#include <dyn/ir/external_call.hpp>
#include <dyn/math/packet.hpp>
#include <dyn/targets/cpu/inspect.hpp>
#include <limits>
#include <utility>

namespace dyn::detail::ordering {

struct entry {
  std::uint64_t key;
  std::int64_t position;
};

template <class T>
using bits_of =
    std::conditional_t<sizeof(T) == 8, std::uint64_t,
                       std::conditional_t<sizeof(T) == 4, std::uint32_t,
                                          std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint8_t>>>;

/// The key of every NaN, above that of any number.
template <class T>
inline constexpr std::uint64_t highest_key = std::numeric_limits<bits_of<T>>::max();

/// Keys compare as their elements do. Both zeros have one key.
template <class T>
DYN_INLINE std::uint64_t key_at(const std::byte* element) {
  using bits = bits_of<T>;
  constexpr bits sign = bits{1} << (8 * sizeof(T) - 1);
  const auto raw = element_at<bits>(element);
  if constexpr (floating<T>) {
    constexpr bits fraction = (bits{1} << (std::numeric_limits<T>::digits - 1)) - 1;
    constexpr bits infinity = sign - 1 - fraction;
    const bits magnitude = raw & (sign - 1);
    // A mask, as a branch on the sign would mispredict.
    const bits negative = 0 - (raw >> (8 * sizeof(T) - 1));
    return magnitude > infinity ? highest_key<T>
                                : static_cast<bits>(sign + ((magnitude ^ negative) - negative));
  } else {
    return std::is_signed_v<T> ? raw ^ sign : raw;
  }
}

/// A stable sort by key. `spare` has as much room as `entries`, and the two may change places.
inline void sort_entries(entry*& entries, entry*& spare, std::int64_t count) {
  constexpr std::int64_t few = 48;  // below this, clearing and summing the counts costs more than insertion
  if (count < few) {
    for (std::int64_t i = 1; i < count; ++i) {
      const entry next = entries[i];
      entry* at = entries + i;
      for (; at != entries && at[-1].key > next.key; --at) *at = at[-1];
      *at = next;
    }
    return;
  }
  std::uint64_t varying = 0;
  for (std::int64_t i = 1; i < count; ++i) varying |= entries[i].key ^ entries[0].key;
  while (varying != 0) {
    const int shift = std::countr_zero(varying);
    varying &= ~(std::uint64_t{0xff} << shift);
    const entry* const from = entries;
    entry* const to = spare;
    std::int64_t starts[256] = {};
    for (std::int64_t i = 0; i < count; ++i) ++starts[(from[i].key >> shift) & 0xff];
    for (std::int64_t total = 0; std::int64_t& start : starts) total += std::exchange(start, total);
    for (std::int64_t i = 0; i < count; ++i) to[starts[(from[i].key >> shift) & 0xff]++] = from[i];
    std::swap(entries, spare);
  }
}

/// One line of elements, and how far it has been read.
struct line {
  const std::byte* data;
  std::int64_t stride, size;
  bool descending;
  std::int64_t next = 0;
};

/// Appends the elements whose keys are at most `limit`, until the line or the room ends. Returns the new end.
using collector = entry* (*)(line&, std::uint64_t limit, entry* to, const entry* room_end);

template <class T>
entry* collect(line& from, std::uint64_t limit, entry* to, const entry* room_end) {
  const line l = from;
  const std::uint64_t flip = l.descending ? highest_key<T> : 0;
  std::int64_t i = l.next;
  while (i < l.size) {
    const std::uint64_t key = key_at<T>(l.data + i++ * l.stride) ^ flip;
    if (key > limit) continue;
    *to++ = {key, i - 1};
    if (to == room_end) break;
  }
  from.next = i;
  return to;
}

/// Picks the first `wanted` of each line in sorted order. Candidates gather in a buffer of about twice that;
/// each time it fills, it is sorted and halved, and the limit on new keys falls. So the time is linear in a
/// line's length.
class selection {
 public:
  selection(const external_call& job, std::size_t dim)
      : job_(job),
        dim_(dim),
        length_(size_along(job.in[0], dim)),
        wanted_(size_along(job.out, dim)),
        room_(std::min(length_, std::max(2 * wanted_, wanted_ + 16))) {
    for (std::size_t d = 0; d < job.out.sizes.size(); ++d) lines_ *= d == dim ? 1 : job.out.sizes[d];
    threads_ = job.team(static_cast<double>(lines_) * static_cast<double>(3 * length_ + 30 * room_), lines_);
  }

  std::size_t scratch() const { return lines_ == 0 ? 0 : static_cast<std::size_t>(threads_) * share(); }

  void run(collector gather, bool descending) const {
    if (wanted_ == 0) return;
    parallel_for(threads_, lines_, [&](int member, std::int64_t first, std::int64_t last) {
      auto* const buffer =
          reinterpret_cast<entry*>(job_.scratch + static_cast<std::size_t>(member) * share());
      const std::int64_t step = byte_stride(job_.out, dim_);
      for (std::int64_t i = first; i < last; ++i) {
        const line from{start_of(job_.in[0], i), byte_stride(job_.in[0], dim_), length_, descending};
        const entry* const best = select(from, gather, buffer, buffer + room_);
        std::byte* const to = start_of(job_.out, i);
        for (std::int64_t k = 0; k < wanted_; ++k)
          std::memcpy(to + k * step, &best[k].position, sizeof(std::int64_t));
      }
    });
  }

 private:
  std::size_t share() const {
    return round_up(2 * static_cast<std::size_t>(room_) * sizeof(entry), buffer_alignment);
  }

  std::byte* start_of(const array_ref& array, std::int64_t number) const {
    std::byte* at = array.data;
    for (std::size_t d = array.sizes.size(); d-- > 0;) {
      if (d == dim_) continue;
      at += number % array.sizes[d] * byte_stride(array, d);
      number /= array.sizes[d];
    }
    return at;
  }

  const entry* select(line from, collector gather, entry* best, entry* spare) const {
    std::uint64_t limit = std::numeric_limits<std::uint64_t>::max();
    for (std::int64_t kept = 0;; kept = wanted_) {
      const std::int64_t count = gather(from, limit, best + kept, best + room_) - best;
      sort_entries(best, spare, count);
      const std::uint64_t worst = best[wanted_ - 1].key;
      if (from.next == from.size || worst == 0) return best;
      limit = worst - 1;  // in a tie, the earlier element stays
    }
  }

  const external_call& job_;
  std::size_t dim_;
  std::int64_t length_, wanted_, room_;
  std::int64_t lines_ = 1;
  int threads_ = 1;
};

}  // namespace dyn::detail::ordering
