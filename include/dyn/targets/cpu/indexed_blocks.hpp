// The inner loops of gathers and scatters: they move or add a block of elements, at the positions given.
#pragma once

#include <cstring>
#include <dyn/math/packet.hpp>
#include <dyn/targets/cpu/copy.hpp>
#include <dyn/targets/cpu/inspect.hpp>
#include <type_traits>

namespace dyn::detail::indexed {

/// One axis of a walk, with each array's stride in bytes.
struct axis {
  std::int64_t size = 1;
  std::int64_t to = 0, from = 0, index = 0;
};

/// The innermost two axes of a walk.
struct block {
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  const std::byte* index = nullptr;  // of int64
  /// The bytes from one position to the next. It is 0 for the array that is read or written in order.
  std::int64_t to_step = 0, from_step = 0;
  /// Other positions are passed over: they are out of range, or another thread's rows.
  std::int64_t first = 0, last = 0;
  const std::byte* scale = nullptr;  // multiplies what is added; null means 1
  axis outer = {}, inner = {};
};

/// Calls `row(to, from)` for each inner run, which has one position.
template <class Row>
DYN_INLINE void visit_rows(const block& b, Row row) {
  // Copies, which the stores cannot seem to change.
  const axis outer = b.outer;
  const std::int64_t to_step = b.to_step, from_step = b.from_step;
  const auto first = static_cast<std::uint64_t>(b.first),
             count = static_cast<std::uint64_t>(b.last - b.first);
  std::byte* const to = b.to;
  const std::byte *const from = b.from, *const index = b.index;
  for (std::int64_t r = 0; r < outer.size; ++r) {
    const auto at = element_at<std::int64_t>(index + r * outer.index);
    if (static_cast<std::uint64_t>(at) - first < count)
      row(to + r * outer.to + at * to_step, from + r * outer.from + at * from_step);
  }
}

/// Calls `element(to, from)` for each element. The strides are separate arguments, so that they can be
/// constants.
template <class Element>
DYN_INLINE void visit_strided(const block& b, const axis inner, std::int64_t to_step, std::int64_t from_step,
                              Element element) {
  const auto count = static_cast<std::uint64_t>(b.last);
  for (std::int64_t r = 0; r < b.outer.size; ++r) {
    std::byte* const to = b.to + r * b.outer.to;
    const std::byte* const from = b.from + r * b.outer.from;
    const std::byte* const index = b.index + r * b.outer.index;
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < inner.size; ++i) {
      const auto at = element_at<std::int64_t>(index + i * inner.index);
      if (static_cast<std::uint64_t>(at) < count) [[likely]]
        element(to + i * inner.to + at * to_step, from + i * inner.from + at * from_step);
    }
  }
}

/// Along the last axis of dense arrays, no address needs a multiplication.
template <std::int64_t Size, bool MayGather, class Element>
DYN_INLINE void visit_elements(const block& b, Element element) {
  const axis& inner = b.inner;
  if (MayGather && inner.index == 8 && inner.to == Size && inner.from == 0 && b.from_step == Size &&
      b.to_step == 0)
    return visit_strided(b, {inner.size, Size, 0, 8}, 0, Size, element);
  if (inner.index == 8 && inner.to == 0 && inner.from == Size && b.from_step == 0 && b.to_step == Size)
    return visit_strided(b, {inner.size, 0, Size, 8}, Size, 0, element);
  visit_strided(b, inner, b.to_step, b.from_step, element);
}

using block_kernel = void (*)(const block&);

/// Moves contiguous rows of `Piece` bytes to twice that, as two pieces that may overlap.
template <std::int64_t Piece>
void move_short_rows(const block& b, std::int64_t bytes) {
  visit_rows(b, [last = bytes - Piece](std::byte* to, const std::byte* from) {
    std::memcpy(to, from, Piece);
    std::memcpy(to + last, from + last, Piece);
  });
}

/// Moves contiguous rows of at least 4 bytes. A call of memcpy would cost more than a short one does.
inline void move_rows(const block& b, std::int64_t bytes) {
  if (bytes <= 8) return move_short_rows<4>(b, bytes);
  if (bytes <= 16) return move_short_rows<8>(b, bytes);
  if (bytes <= 32) return move_short_rows<16>(b, bytes);
  if (bytes <= 64) return move_short_rows<32>(b, bytes);
  visit_rows(b, [=](std::byte* to, const std::byte* from) {
    std::memcpy(to, from, static_cast<std::size_t>(bytes));
  });
}

template <std::int64_t Size>
void move_block(const block& b) {
  const auto element = [](std::byte* to, const std::byte* from) { std::memcpy(to, from, Size); };
  if (b.inner.index != 0) return visit_elements<Size, true>(b, element);
  if (b.inner.to == Size && b.inner.from == Size && b.inner.size * Size >= 4)
    return move_rows(b, b.inner.size * Size);
  visit_rows(b, [=, inner = b.inner](std::byte* to, const std::byte* from) {
    for (std::int64_t i = 0; i < inner.size; ++i) element(to + i * inner.to, from + i * inner.from);
  });
}

/// Integers wrap, and bools combine with "or".
template <class T>
void add_block(const block& b) {
  using lane =
      typename std::conditional_t<std::floating_point<T>, std::type_identity<T>,
                                  std::make_unsigned<std::conditional_t<sizeof(T) == 1, char, T>>>::type;
  using lanes = simd::vector<lane, simd::packet_bytes / sizeof(T)>;
  constexpr std::int64_t size = sizeof(T), width = sizeof(lanes) / sizeof(T);
  const lane scale = b.scale != nullptr ? element_at<lane>(b.scale) : lane{1};
  const auto add = [scale]<class V>(std::byte* to, const std::byte* from, V total) {
    std::memcpy(&total, to, sizeof total);
    if constexpr (std::same_as<T, bool>)
      total |= element_at<V>(from) & scale;
    else
      total += element_at<V>(from) * scale;
    std::memcpy(to, &total, sizeof total);
  };
  const auto element = [&](std::byte* to, const std::byte* from) { add(to, from, lane{}); };
  if (b.inner.index != 0) return visit_elements<size, false>(b, element);
  const std::int64_t in_packets =
      b.inner.to == size && b.inner.from == size ? b.inner.size / width * width : 0;
  const auto row = [=, inner = b.inner](std::byte* to, const std::byte* from) {
    for (std::int64_t i = 0; i < in_packets; i += width) add(to + i * size, from + i * size, lanes{});
    for (std::int64_t i = in_packets; i < inner.size; ++i) element(to + i * inner.to, from + i * inner.from);
  };
  visit_rows(b, row);
}

/// A plain copy, which ignores the block's `index`.
template <std::int64_t Size>
void copy_whole_block(const block& b) {
  copy_elements(
      {b.to, b.from, {b.inner.size, b.outer.size}, {b.inner.to, b.outer.to}, {b.inner.from, b.outer.from}},
      Size);
}

}  // namespace dyn::detail::indexed
