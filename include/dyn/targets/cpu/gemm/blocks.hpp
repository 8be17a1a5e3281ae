// The general product: a group of rows of a stays in L2, while the panels of b go by one at a time.
#pragma once

#include <dyn/targets/cpu/gemm/finish.hpp>
#include <dyn/targets/cpu/gemm/kept.hpp>

namespace dyn::detail::gemm {

namespace blocking {
/// The size of a block of b that is packed for one use, if it is to stay in L2 beside a group. With more rows
/// than two groups it is larger, since each block brings all of them in again.
inline constexpr std::int64_t block_bytes = std::int64_t{simd::packet_bytes == 64 ? 512 : 256} << 10;
inline constexpr std::int64_t tall_block_bytes = 2 * block_bytes;
/// The size of each row of a in one block. If a is packed, which it is anew for each block, wider blocks are
/// better.
inline constexpr std::int64_t depth_bytes = 2048, packed_depth_bytes = 1024;
/// The most rows in a group: in general, and where the next group is fetched meanwhile.
inline constexpr std::int64_t group_rows = 22 * tile_rows, streamed_rows = 4 * tile_rows;
/// The elements of the result that go to the epilogue together.
inline constexpr std::int64_t box_elements = 16384;
/// A block that spans no more than this is in L1 whatever its strides, so it needs no packing.
inline constexpr std::int64_t near_bytes = half_l1_bytes;
/// Up to this many rows do not pay for packing b. They read it in place, in chains of this few rows.
inline constexpr std::int64_t unpacked_rows = tile_rows, unpacked_depth = 32;
/// The most rows that read b in place, all at once, if it spans no more than `near_bytes`.
inline constexpr std::int64_t unpacked_near_rows = 4 * tile_rows;
/// A b of up to this many panels is narrow: it stays in cache, and each row of a is used only briefly.
inline constexpr std::int64_t narrow_panels = 4;
}  // namespace blocking

/// The operands hold `S`. `kept_` is the packed copy of b, if that is a packed weight.
template <class S>
class blocked_product {
  using T = sum_type<S>;
  static constexpr std::int64_t item = sizeof(T), width = tile_columns<T>;
  static constexpr bool widens = !std::same_as<S, T>;

  /// A right operand with contiguous rows, read in place.
  struct panels_in_place {
    matrix<const T> b;
    panel<T> at(std::int64_t column) const { return {b.data + column, b.row_stride}; }
  };

 public:
  blocked_product(const external_call& job, const problem& p)
      : job_(job),
        p_(p),
        packs_a_(widens || p.widen_a != nullptr ||
                 (p.a.column_stride != 1 && (!has_narrow_b() || !is_near(p.a.column_stride)))),
        chain_(p.m <= blocking::unpacked_rows && p.b.column_stride == 1 && !is_near(p.b.row_stride) &&
                       !widens && p.widen_b == nullptr
                   ? blocking::unpacked_depth
                   : chain_length(p.k)),
        depth_(block_depth()),
        a_stride_(depth_ + 16),
        adds_bias_(!widens && p.bias.data != nullptr && p.bias.row_stride == 0 && p.bias.column_stride == 1 &&
                   p.n % lanes<T> == 0) {
    const std::int64_t bytes =
        p.m > 2 * blocking::group_rows ? blocking::tall_block_bytes : blocking::block_bytes;
    columns_ = width * std::clamp<std::int64_t>(bytes * job.tuned.bytes / 100 / item / depth_ / width, 1,
                                                ceil_div(p.n, width));
  }

  std::size_t scratch() const { return bytes_per_thread() * static_cast<std::size_t>(team()); }

  void run() {
    const int threads = team();
    if constexpr (!widens) {
      if (p_.widen_b == nullptr) kept_ = kept_panels<T>(job_, p_, threads, true);
      const bool has_near_rows = is_near(p_.b.row_stride);
      reads_b_in_place_ = kept_ == nullptr && p_.widen_b == nullptr && p_.b.column_stride == 1 &&
                          p_.m <= (has_near_rows ? blocking::unpacked_near_rows : blocking::unpacked_rows);
      if (reads_b_in_place_ && !has_near_rows) depth_ = chain_;
    }
    const std::int64_t panels = ceil_div(p_.n, width), parts = row_parts(threads);
    // A task is one panel of one part of the rows, and a thread multiplies a run of them at once.
    const auto work = [&](int member, std::int64_t first, std::int64_t last) __attribute__((noinline)) {
      finisher<S> finish(job_, p_, member, adds_bias_);
      T* const scratch =
          reinterpret_cast<T*>(job_.scratch + bytes_per_thread() * static_cast<std::size_t>(member));
      for (std::int64_t row = first / panels; row * panels < last; ++row) {
        const std::int64_t part = row % parts;
        multiply_part(row / parts, part_start(part, parts), part_start(part + 1, parts),
                      std::max<std::int64_t>(first - row * panels, 0) * width,
                      std::min((last - row * panels) * width, p_.n), scratch, finish);
      }
    };
    // Each piece of work would pack a again, or read b in shorter runs.
    if (kept_ == nullptr && p_.batch == 1 && (packs_a_ || reads_b_in_place_))
      parallel_for(threads, parts * panels, work);
    else
      share_work(threads, p_.batch * parts * panels, cycles(), work);
  }

 private:
  /// The depth of a block is whole chains (see `chain_length`), so that no result depends on it.
  std::int64_t block_depth() const {
    const std::int64_t bytes = packs_a_ ? blocking::packed_depth_bytes : blocking::depth_bytes;
    const std::int64_t chains =
        std::max<std::int64_t>((bytes * job_.tuned.depth / 100 / item + chain_ / 2) / chain_, 1);
    return even_piece(p_.k, chains * chain_, chain_);
  }

  bool has_narrow_b() const { return p_.n <= blocking::narrow_panels * width; }
  bool is_near(std::int64_t depth_stride) const {
    return std::abs(depth_stride) * std::min(p_.k, blocking::depth_bytes / item) * item <=
           blocking::near_bytes;
  }

  /// Whether b is too narrow to leave the cache, and the rows of a are one run that is worth fetching ahead.
  bool streams_a() const {
    return !packs_a_ && has_narrow_b() && p_.m > blocking::group_rows && p_.k <= depth_ &&
           p_.a.column_stride == 1 && p_.a.row_stride == p_.k;
  }

  double cycles() const {
    return static_cast<double>(p_.batch * (p_.m + tile_rows) * padded<T>(p_.n)) *
           static_cast<double>(p_.k + 4) / (2 * lanes<T>);
  }
  int team() const {
    return job_.team(cycles(), p_.batch * ceil_div(p_.m, tile_rows) * ceil_div(p_.n, width));
  }

  std::size_t bytes_per_thread() const {
    // `run` may lower `depth_`, but leaves `a_stride_`.
    return static_cast<std::size_t>(
        a_stride_ * (columns_ + (packs_a_ ? std::min(blocking::group_rows, p_.m) : 0)) * item);
  }

  /// Into how many parts to cut the rows of each matrix, so that the slowest thread finishes first.
  std::int64_t row_parts(int threads) const {
    // Where packing b costs nothing or little, a part is a group, whose results then stay in cache.
    const bool by_groups =
        kept_ != nullptr || (threads > 1 && has_narrow_b() && p_.m > 8 * blocking::group_rows);
    const std::int64_t fewest =
        !by_groups ? 1 : ceil_div(p_.m, (kept_ != nullptr ? 1 : 4) * blocking::group_rows);
    if (threads == 1 || p_.batch * fewest >= 4 * threads) return fewest;
    const std::int64_t panels = ceil_div(p_.n, width);
    // Bringing in one element costs about as much as this many products with it.
    const std::int64_t b_cost = kept_ != nullptr ? 4 : 12, a_cost = packs_a_ ? 12 : 4;
    double least = -1;
    std::int64_t best = fewest;
    for (std::int64_t parts = fewest; parts < fewest + threads && parts <= ceil_div(p_.m, tile_rows);
         ++parts) {
      const std::int64_t rows = ceil_div(p_.m, parts), share = ceil_div(p_.batch * parts * panels, threads);
      const double cost = static_cast<double>(rows + b_cost) * static_cast<double>(share * width) +
                          static_cast<double>(a_cost * rows * ceil_div(share, panels));
      if (least >= 0 && cost >= least) continue;
      least = cost;
      best = parts;
    }
    return best;
  }
  std::int64_t part_start(std::int64_t part, std::int64_t parts) const {
    return p_.m / parts * part + std::min(part, p_.m % parts);
  }

  void pack_a(T* to, matrix<const S> a, const gemm::block& part) const {
    if constexpr (std::same_as<S, float>) {
      if (p_.widen_a != nullptr) return p_.widen_a(p_, part, to, a_stride_);
    }
    pack_rows(to, a_stride_, a.from(part.row, part.column), part.rows, part.columns);
  }
  packed_panels<T> pack_b(T* to, matrix<const S> b, const gemm::block& part) const {
    if constexpr (std::same_as<S, float>) {
      if (p_.widen_b != nullptr) {
        p_.widen_b(p_, part, to);
        return {to, part.rows, part.columns};
      }
    }
    return pack_panels(to, b.from(part.row, part.column), part.rows, part.columns);
  }

  void multiply_part(std::int64_t index, std::int64_t top, std::int64_t bottom, std::int64_t left,
                     std::int64_t right, T* scratch, finisher<S>& finish) const {
    const matrix<const S> a = p_.at<const S>(p_.a, index), b = p_.at<const S>(p_.b, index);
    const matrix<T> c = p_.at<T>(p_.c, index);
    const packed_panels<T> kept{kept_, p_.k, p_.n};
    const std::int64_t group =
        even_piece(bottom - top, streams_a() ? blocking::streamed_rows : blocking::group_rows, tile_rows);
    const std::int64_t step = even_piece(right - left,
                                         kept_ != nullptr || reads_b_in_place_
                                             ? blocking::box_elements / group / width * width + width
                                             : columns_,
                                         width);
    T* const packed_a = scratch + a_stride_ * columns_;
    for (std::int64_t q = 0; q == 0 || q < p_.k; q += depth_) {
      const std::int64_t depth = std::min(depth_, p_.k - q);
      const bool is_last = q + depth_ >= p_.k;
      for (std::int64_t j = left; j < right; j += step) {
        const std::int64_t columns = std::min(step, right - j);
        const std::int64_t in_place = reads_b_in_place_ ? columns / lanes<T> * lanes<T> : 0;
        const packed_panels<T> block =
            kept_ != nullptr ? kept.from(q, j)
                             : pack_b(scratch, b, {index, q, j + in_place, depth, columns - in_place});
        std::span<const T> next_block;
        if (kept_ != nullptr) {
          // After its last block, a thread most likely goes on with the panels to the right.
          const std::int64_t row = j + columns < right ? q : is_last ? 0 : q + depth;
          next_block = kept.from(row, row > q ? left : (j + columns) % p_.n).first_rows(depth_);
        }
        for (std::int64_t i = top; i < bottom; i += group) {
          const std::int64_t rows = std::min(group, bottom - i);
          // A lone group stays packed from one block to the next.
          if (packs_a_ && (j == left || rows < bottom - top)) pack_a(packed_a, a, {index, i, q, rows, depth});
          strided_rows<T> from{packed_a, a_stride_};
          target<T> sums{c.from(i, j).data, c.row_stride, q > 0};
          if constexpr (!widens) {
            if (!packs_a_) from = {a.from(i, q).data, a.row_stride, a.column_stride};
            if (adds_bias_ && is_last) sums.bias = p_.at<const T>(p_.bias, index).data + j;
            if (in_place > 0)
              multiply_block(sums, from, panels_in_place{b.from(q, j)}, rows, depth, in_place, {}, chain_);
          }
          if (in_place < columns) {
            std::span<const T> next = i + rows < bottom ? block.first_rows(depth) : next_block;
            if (streams_a())
              next = {from.data + rows * p_.k,
                      static_cast<std::size_t>(std::min(group, p_.m - i - rows) * p_.k)};
            multiply_block(sums.from(0, in_place), from, block, rows, depth, columns - in_place, next,
                           chain_);
          }
          if (is_last) finish(index, i, j, rows, columns);
        }
      }
    }
  }

  const external_call& job_;
  const problem& p_;
  bool packs_a_;
  std::int64_t chain_;
  std::int64_t depth_, columns_ = 0;  // of a block of b, at most
  std::int64_t a_stride_;  // packed rows that are not a power of two apart do not compete for one set of L1
  bool adds_bias_;         // in the micro-kernel
  const T* kept_ = nullptr;
  bool reads_b_in_place_ = false;
};

}  // namespace dyn::detail::gemm
