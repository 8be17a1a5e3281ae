// Runs a recurrence along one axis, with each line on one thread, so that the thread count changes no result.
#pragma once

#include <algorithm>
#include <dyn/ir/external_call.hpp>
#include <dyn/math/lanes.hpp>

namespace dyn::detail {

/// `Rule::next(total, a, b)` steps from `Rule::start`, on packets. `a` and `b` are elements of the first and
/// the last operand. With `Rule::exclusive`, a result is the total before its own step. The attributes are
/// the axis and, if there is a second, whether to run backwards. Totals are kept in 64 bits.
template <class Rule, class T>
class scan_kernel {
  using total = std::conditional_t<floating<T>, double, std::int64_t>;
  using packet = simd::packet<total>;
  static constexpr auto lanes = static_cast<std::int64_t>(packet::lanes);
  static constexpr std::int64_t widest = 1024;  // lines that advance together, where they lie side by side
  static constexpr std::int64_t bundle_elements = 4096;  // in a bundle of lines that do not lie side by side

  /// Where a bundle of lines starts in one array, and the distances along a line and between lines.
  struct cursor {
    T* at;
    std::int64_t along, across;
  };
  struct bundle {
    cursor out, a, b;
  };

  DYN_INLINE static packet advance(packet& so_far, packet a, packet b) {
    const packet before = so_far;
    so_far = Rule::next(before, a, b);
    return Rule::exclusive ? before : so_far;
  }

  static void side_by_side(const bundle lines, std::int64_t length, std::int64_t packets) {
    packet totals[widest / lanes];
    std::fill_n(totals, packets, packet(Rule::start));
    for (std::int64_t i = 0; i < length; ++i) {
      for (std::int64_t p = 0; p < packets; ++p) {
        const auto at = [&](const cursor& c) { return c.at + i * c.along + p * lanes; };
        simd::store_narrowed<T>(at(lines.out), advance(totals[p], simd::load_widened<total, T>(at(lines.a)),
                                                       simd::load_widened<total, T>(at(lines.b))));
      }
    }
  }

  /// Each step of a line waits for the last, so a few lines go faster interleaved than one after another.
  template <std::int64_t Count>
  static void in_turn(const bundle lines, std::int64_t length, std::int64_t first, std::int64_t last) {
    for (; first < last; first += Count) {
      packet totals[Count];
      std::fill_n(totals, Count, packet(Rule::start));
      for (std::int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
        for (std::int64_t k = 0; k < Count; ++k) {
          const auto at = [&](const cursor& c) { return c.at + i * c.along + (first + k) * c.across; };
          *at(lines.out) = static_cast<T>(advance(totals[k], packet(*at(lines.a)), packet(*at(lines.b)))[0]);
        }
      }
    }
  }

 public:
  static void run(const external_call& job) {
    const per_dim<std::int64_t>& sizes = job.out.sizes;
    const std::size_t rank = sizes.size();
    const std::size_t axis = scan_attributes::of(job.attributes).dim();
    const bool backwards = scan_attributes::of(job.attributes).reverse();
    std::size_t side = rank;  // the axis that bundles are cut from
    std::int64_t line_count = 1;
    for (std::size_t d = 0; d < rank; ++d) {
      if (d == axis || sizes[d] == 1) continue;
      side = d;
      line_count *= sizes[d];
    }
    const std::int64_t length = rank == 0 ? 1 : sizes[axis];
    if (length == 0 || line_count == 0) return;
    const std::int64_t breadth = side == rank ? 1 : sizes[side];
    const auto across = [&](const array_ref& array) { return side == rank ? 0 : array.strides[side]; };
    const bool packed = across(job.out) == 1 && across(job.in.front()) == 1 && across(job.in.back()) == 1;
    // Threads that shared a page of lines side by side would prefetch each other's. Finding a bundle takes
    // divisions, so other lines come many at a time too where they are short.
    const std::int64_t share = line_count / job.threads;
    const std::int64_t width =
        packed ? widest
        : line_count <= std::max(job.threads, 3)
            ? 1
            : std::max<std::int64_t>(std::min(share, bundle_elements / length) / 4 * 4, 4);
    const std::int64_t cuts = ceil_div(breadth, width);
    const std::int64_t tasks = line_count / breadth * cuts;

    const auto locate_bundle = [&](const array_ref& array, std::int64_t task) {
      const std::int64_t along = rank == 0 ? 0 : array.strides[axis];
      std::int64_t offset = task % cuts * width * across(array) + (backwards ? (length - 1) * along : 0);
      task /= cuts;
      for (std::size_t d = rank; d-- > 0;) {
        if (d == axis || d == side) continue;
        offset += task % sizes[d] * array.strides[d];
        task /= sizes[d];
      }
      return cursor{reinterpret_cast<T*>(array.data) + offset, backwards ? -along : along, across(array)};
    };
    const double cycles = static_cast<double>(line_count) * static_cast<double>(length) * (packed ? 1 : 2);
    parallel_for(job.team(cycles, tasks), tasks, [&](int /*member*/, std::int64_t first, std::int64_t last) {
      for (std::int64_t task = first; task < last; ++task) {
        const bundle lines{locate_bundle(job.out, task), locate_bundle(job.in.front(), task),
                           locate_bundle(job.in.back(), task)};
        const std::int64_t count = std::min(width, breadth - task % cuts * width);
        const std::int64_t packets = packed ? count / lanes : 0;
        if (packets != 0) side_by_side(lines, length, packets);
        const std::int64_t rest = (count - packets * lanes) % 4;
        in_turn<4>(lines, length, packets * lanes, count - rest);
        in_turn<1>(lines, length, count - rest, count);
      }
    });
  }
};

}  // namespace dyn::detail
