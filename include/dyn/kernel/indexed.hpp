// The loop behind gathers and scatters: it moves or adds elements between two arrays, one of them at the
// positions that a third holds.
#pragma once

#include <algorithm>
#include <cstring>
#include <dyn/kernel/copy.hpp>
#include <dyn/kernel/external.hpp>
#include <dyn/kernel/packet.hpp>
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

template <class T>
DYN_INLINE T read(const std::byte* at) {
  T value;
  std::memcpy(static_cast<void*>(&value), at, sizeof value);
  return value;
}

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
    const auto at = read<std::int64_t>(index + r * outer.index);
    if (static_cast<std::uint64_t>(at) - first < count)
      row(to + r * outer.to + at * to_step, from + r * outer.from + at * from_step);
  }
}

/// Calls `element(to, from)` for each element. The strides come apart from the block, to be constants.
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
      const auto at = read<std::int64_t>(index + i * inner.index);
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
  const lane scale = b.scale != nullptr ? read<lane>(b.scale) : lane{1};
  const auto add = [scale]<class V>(std::byte* to, const std::byte* from, V total) {
    std::memcpy(&total, to, sizeof total);
    if constexpr (std::same_as<T, bool>)
      total |= read<V>(from) & scale;
    else
      total += read<V>(from) * scale;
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

/// Takes no positions.
template <std::int64_t Size>
void copy_whole_block(const block& b) {
  copy_elements(
      {b.to, b.from, {b.inner.size, b.outer.size}, {b.inner.to, b.outer.to}, {b.inner.from, b.outer.from}},
      Size);
}

inline std::int64_t byte_stride(const array_ref& array, std::size_t dim) {
  return dim < array.sizes.size() ? array.strides[dim] * static_cast<std::int64_t>(element_size(array.type))
                                  : 0;
}
/// An array of rank 0 counts as one element along any dimension.
inline std::int64_t size_along(const array_ref& array, std::size_t dim) {
  return dim < array.sizes.size() ? array.sizes[dim] : 1;
}

/// A nest of loops in row-major order, so that what goes to one position arrives in the order of the indices.
class walk {
 public:
  explicit walk(const block& start) : start_(start) {}

  /// Adds the next inner axis, as part of the one before if the strides allow.
  void add(const axis& next) {
    elements_ *= next.size;
    if (next.size == 1) return;
    if (!axes_.empty()) {
      axis& last = axes_.back();
      if (last.to == next.to * next.size && last.from == next.from * next.size &&
          last.index == next.index * next.size) {
        last = {last.size * next.size, next.to, next.from, next.index};
        return;
      }
    }
    axes_.push_back(next);
  }

  /// How threads share the walk: by an axis on which they cannot collide, or else by the positions
  /// themselves.
  struct sharing {
    std::size_t along = max_rank;
    std::int64_t tasks = 1;
  };

  sharing share_among(int threads) const {
    const bool scatters = start_.to_step != 0;
    // Cutting a row would move the border between its packets and its tail, which may round differently.
    const std::size_t candidates = axes_.size() - (scatters && row_length() > 1 ? 1 : 0);
    sharing best;
    for (std::size_t d = 0; d < candidates && best.tasks < 4 * threads; ++d) {
      // A scatter's threads would fight over the cache lines of a short axis.
      if (axes_[d].size > best.tasks && axes_[d].size * axes_[d].to >= (scatters ? 512 : 1))
        best = {d, axes_[d].size};
    }
    // Each thread then reads every position, and the branch on it costs more than a short row does.
    if (best.along == max_rank && row_length() >= 32) best.tasks = start_.last;
    return best;
  }

  void run(block_kernel kernel, int threads) const {
    if (elements_ == 0 || start_.last == 0) return;
    const sharing plan = share_among(threads);
    // This is less than it takes: a team pays off late, as it must first move the indices between caches.
    const double cycles = static_cast<double>(elements_) * (0.25 + 0.25 / static_cast<double>(row_length()));
    const int team = std::min(threads, team_size(cycles, plan.tasks));
    parallel_for(team, plan.tasks, [&](int /*member*/, std::int64_t first, std::int64_t last) {
      walk part = *this;
      if (plan.along != max_rank) {
        part.axes_[plan.along].size = last - first;
        advance(part.start_, axes_[plan.along], first);
      } else if (plan.tasks > 1) {
        part.start_.first = first;
        part.start_.last = last;
      }
      part.run_from(0, part.start_, kernel);
    });
  }

  std::int64_t elements() const { return elements_; }

 private:
  /// How many elements in a row have one position.
  std::int64_t row_length() const {
    return !axes_.empty() && axes_[axes_.size() - 1].index == 0 ? axes_[axes_.size() - 1].size : 1;
  }

  static void advance(block& b, const axis& along, std::int64_t steps) {
    b.to += steps * along.to;
    b.from += steps * along.from;
    b.index += steps * along.index;
  }

  void run_from(std::size_t depth, block b, block_kernel kernel) const {
    const std::size_t left = axes_.size() - depth;
    if (left <= 2) {
      if (left == 2) b.outer = axes_[depth];
      if (left != 0) b.inner = axes_[axes_.size() - 1];
      return kernel(b);
    }
    for (std::int64_t i = 0; i < axes_[depth].size; ++i) {
      block part = b;
      advance(part, axes_[depth], i);
      run_from(depth + 1, part, kernel);
    }
  }

  block start_;
  per_dim<axis> axes_;
  std::int64_t elements_ = 1;
};

/// Fills the result from `from`, at the positions along `dim` that `index` holds for each of its elements.
template <std::int64_t Size>
void gather(const external_call& job, const array_ref& from, std::size_t dim, const array_ref& index) {
  walk loops({.to = job.out.data,
              .from = from.data,
              .index = index.data,
              .from_step = byte_stride(from, dim),
              .last = size_along(from, dim)});
  for (std::size_t d = 0; d < job.out.sizes.size(); ++d)
    loops.add({job.out.sizes[d], byte_stride(job.out, d), d == dim ? 0 : byte_stride(from, d),
               byte_stride(index, d)});
  loops.run(move_block<Size>, job.threads);
}

/// Copies the first operand to the result, unless that took its place, and then puts or adds `from` at the
/// positions that `index` holds.
template <std::int64_t Size>
void scatter(const external_call& job, std::size_t dim, const array_ref& index, const array_ref& from,
             block_kernel kernel, const std::byte* scale = nullptr) {
  const array_ref& out = job.out;
  walk copy({.to = out.data, .from = job.in[0].data, .last = 1});
  for (std::size_t d = 0; d < out.sizes.size(); ++d)
    copy.add({out.sizes[d], byte_stride(out, d), byte_stride(job.in[0], d), 0});

  walk loops({.to = out.data,
              .from = from.data,
              .index = index.data,
              .to_step = byte_stride(out, dim),
              .last = size_along(out, dim),
              .scale = scale});
  for (std::size_t d = 0; d < index.sizes.size(); ++d)
    loops.add(
        {index.sizes[d], d == dim ? 0 : byte_stride(out, d), byte_stride(from, d), byte_stride(index, d)});
  // One thread that goes on to touch most of the copy should have it in its own cache.
  const bool alone = loops.share_among(job.threads).tasks == 1 && 16 * loops.elements() > copy.elements();
  if (out.data != job.in[0].data) copy.run(copy_whole_block<Size>, alone ? 1 : job.threads);
  loops.run(kernel, job.threads);
}

/// A list of positions along `dim`, repeated along the other dimensions of `like`.
inline array_ref repeated(const array_ref& positions, std::size_t dim, const array_ref& like) {
  array_ref index{positions.data, positions.type, like.sizes, {like.sizes.size(), 0}};
  if (dim < like.sizes.size() && !positions.sizes.empty()) index.strides[dim] = positions.strides[0];
  return index;
}

}  // namespace dyn::detail::indexed
