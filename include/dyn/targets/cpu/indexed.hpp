// Gathers and scatters, as a nest of loops around their blocks that threads can share.
#pragma once

#include <algorithm>
#include <dyn/ir/external_call.hpp>
#include <dyn/targets/cpu/indexed_blocks.hpp>

namespace dyn::detail::indexed {

/// A nest of loops in row-major order, so that what goes to one position arrives in the order of the indices.
class walk {
  /// A scatter's threads would fight over the cache lines of an axis that spans fewer bytes.
  static constexpr std::int64_t least_scattered_bytes = 512;
  /// Threads that divide the positions among them each test every index, which a shorter row does not pay
  /// for.
  static constexpr std::int64_t least_shared_row = 32;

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
      if (axes_[d].size > best.tasks && axes_[d].size * axes_[d].to >= (scatters ? least_scattered_bytes : 1))
        best = {d, axes_[d].size};
    }
    if (best.along == max_rank && row_length() >= least_shared_row) best.tasks = start_.last;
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
