// The general product: a block of b stays in L2, and a few rows of a at a time stay in L1 while it goes by.
#pragma once

#include <dyn/kernel/gemm/problem.hpp>

namespace dyn::detail::gemm {

namespace blocking {
/// Half of the L2 cache that processors with this instruction set have.
inline constexpr std::int64_t block_bytes = std::int64_t{simd::packet_bytes == 64 ? 512 : 256} << 10;
/// Of each row of a in one block. If a is packed, which it is anew for each block, wider blocks are better.
inline constexpr std::int64_t depth_bytes = 2048, packed_depth_bytes = 512;
/// The rows of a that are packed together, and the rows of the result that are reported together.
inline constexpr std::int64_t group_rows = 8 * tile_rows;
/// A block that spans no more than this is in L1 whatever its strides, so it needs no packing.
inline constexpr std::int64_t near_bytes = std::int64_t{16} << 10;
/// Up to this many rows do not pay for packing b. They read it in place, this few of its rows at a time.
inline constexpr std::int64_t unpacked_rows = tile_rows, unpacked_depth = 32;
/// A smaller b is not worth keeping packed.
inline constexpr std::int64_t least_kept_elements = 1024;
}  // namespace blocking

/// The size of the fewest equal pieces, of at most `most`, that cover `total`. Both are multiples of `unit`.
constexpr std::int64_t even_piece(std::int64_t total, std::int64_t most, std::int64_t unit) {
  const std::int64_t pieces = std::max<std::int64_t>(ceil_div(total, most), 1);
  return std::max<std::int64_t>(ceil_div(ceil_div(total, pieces), unit), 1) * unit;
}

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
        packs_a_(widens || (p.a.column_stride != 1 && !is_near(p.a.column_stride))),
        depth_(even_piece(
            p.k,
            (packs_a_ ? blocking::packed_depth_bytes : blocking::depth_bytes) * job.tuned.depth / 100 / item,
            16)),
        columns_(blocking::block_bytes * job.tuned.bytes / 100 / item / depth_ / width * width),
        a_stride_(depth_ + 16),
        b_elements_(depth_ * std::min(columns_, ceil_div(p.n, width) * width)) {}

  std::size_t scratch() const { return member_bytes() * static_cast<std::size_t>(team()); }

  void run() {
    const int threads = team();
    if constexpr (!widens) {
      kept_ = find_kept_copy(threads);
      reads_b_in_place_ = kept_ == nullptr && p_.b.column_stride == 1 &&
                          (is_near(p_.b.row_stride) || p_.m <= blocking::unpacked_rows);
      if (reads_b_in_place_ && !is_near(p_.b.row_stride)) depth_ = blocking::unpacked_depth;
    }
    split(threads);
    const std::int64_t parts = row_parts_ * column_parts_, panels = ceil_div(p_.n, width);
    parallel_for(threads, p_.batch * parts,
                 [&](int member, std::int64_t first, std::int64_t last) __attribute__((noinline)) {
                   finisher<S> finish(job_, p_, member);
                   T* const scratch =
                       reinterpret_cast<T*>(job_.scratch + member_bytes() * static_cast<std::size_t>(member));
                   for (std::int64_t task = first; task < last; ++task) {
                     const std::int64_t down = task % parts / column_parts_, across = task % column_parts_;
                     multiply_part(task / parts, p_.m * down / row_parts_, p_.m * (down + 1) / row_parts_,
                                   panels * across / column_parts_ * width,
                                   std::min(panels * (across + 1) / column_parts_ * width, p_.n), scratch,
                                   finish);
                   }
                 });
  }

 private:
  bool is_near(std::int64_t depth_stride) const {
    return std::abs(depth_stride) * std::min(p_.k, blocking::depth_bytes / item) * item <=
           blocking::near_bytes;
  }

  int team() const {
    const double products =
        static_cast<double>(p_.batch * (p_.m + tile_rows) * padded<T>(p_.n)) * static_cast<double>(p_.k + 4);
    return job_.team(products / (2 * lanes<T>), p_.batch * ceil_div(p_.m, tile_rows) * ceil_div(p_.n, width));
  }

  std::size_t member_bytes() const {
    return static_cast<std::size_t>((b_elements_ + (packs_a_ ? blocking::group_rows * a_stride_ : 0)) * item);
  }

  /// All of b as blocks of panels, one for each `depth_` rows, if it has proved constant.
  const T* find_kept_copy(int threads) const {
    if (!p_.shares_b() || p_.k * p_.n < blocking::least_kept_elements) return nullptr;
    const auto fill = [&](std::byte* memory) {
      const matrix<const S> b = p_.at<const S>(p_.b, 0);
      parallel_for(threads, ceil_div(p_.n, width),
                   [&](int /*member*/, std::int64_t first, std::int64_t last) {
                     for (std::int64_t q = 0; q < p_.k && first < last; q += depth_) {
                       const std::int64_t depth = std::min(depth_, p_.k - q), j = first * width;
                       pack_panels(reinterpret_cast<T*>(memory) + q * padded<T>(p_.n) + j * depth,
                                   b.from(q, j), depth, std::min(last * width, p_.n) - j);
                     }
                   });
    };
    const std::uint64_t format =
        pack_format('m', static_cast<std::uint64_t>(2 * depth_ + (p_.b_is_turned ? 1 : 0)));
    return reinterpret_cast<const T*>(
        job_.packed(p_.transposed ? 0 : 1, format,
                    static_cast<std::size_t>(packed_panels<T>::elements(p_.k, p_.n) * item), fill));
  }

  /// Cuts each matrix into the parts that let the slowest thread finish first.
  void split(int threads) {
    if (threads == 1) return;
    const std::int64_t panels = ceil_div(p_.n, width);
    // Bringing in one element costs about as much as this many products with it.
    const std::int64_t b_cost = kept_ != nullptr ? 4 : 12, a_cost = packs_a_ ? 12 : 4;
    double least = -1;
    for (std::int64_t down = 1; down <= std::min<std::int64_t>(threads, p_.m); ++down) {
      const std::int64_t most = std::min(threads / down, panels);
      for (const std::int64_t across : {std::int64_t{1}, std::max<std::int64_t>(most / p_.batch, 1), most}) {
        const std::int64_t rows = ceil_div(p_.m, down),
                           columns = std::min(ceil_div(panels, across) * width, p_.n);
        const double cost =
            static_cast<double>(ceil_div(p_.batch * down * across, threads)) *
            static_cast<double>((rows + b_cost) * columns + a_cost * rows * ceil_div(columns, columns_));
        if (least >= 0 && cost >= least) continue;
        least = cost;
        row_parts_ = down;
        column_parts_ = across;
      }
    }
  }

  void multiply_part(std::int64_t index, std::int64_t top, std::int64_t bottom, std::int64_t left,
                     std::int64_t right, T* scratch, finisher<S>& finish) const {
    const matrix<const S> a = p_.at<const S>(p_.a, index), b = p_.at<const S>(p_.b, index);
    const matrix<T> c = p_.at<T>(p_.c, index);
    const std::int64_t step = even_piece(right - left, columns_, width);
    for (std::int64_t j = left; j < right; j += step) {
      const std::int64_t columns = std::min(step, right - j);
      const std::int64_t in_place = reads_b_in_place_ ? columns / lanes<T> * lanes<T> : 0;
      for (std::int64_t q = 0; q == 0 || q < p_.k; q += depth_) {
        const std::int64_t depth = std::min(depth_, p_.k - q);
        const packed_panels<T> block =
            kept_ != nullptr ? packed_panels<T>{kept_ + q * padded<T>(p_.n), depth, p_.n}.from(0, j)
                             : pack_panels(scratch, b.from(q, j + in_place), depth, columns - in_place);
        for (std::int64_t i = top, rows = 0; i < bottom; i += rows) {
          rows = next_group_rows(bottom - i);
          const strided_rows<T> group = rows_of(a.from(i, q), rows, depth, scratch + b_elements_);
          const target<T> sums{c.from(i, j).data, c.row_stride, q > 0};
          if constexpr (!widens) {
            if (in_place > 0)
              multiply_block(sums, group, panels_in_place{b.from(q, j)}, rows, depth, in_place);
          }
          if (in_place < columns)
            multiply_block(sums.from(0, in_place), group, block, rows, depth, columns - in_place);
          if (q + depth_ >= p_.k) finish(index, i, j, rows, columns);
        }
      }
    }
  }

  /// The last group is never less than a tile, unless it is the only one.
  static std::int64_t next_group_rows(std::int64_t left) {
    return left <= blocking::group_rows
               ? left
               : blocking::group_rows - (left < blocking::group_rows + tile_rows ? tile_rows : 0);
  }

  strided_rows<T> rows_of(matrix<const S> a, std::int64_t rows, std::int64_t depth, T* scratch) const {
    if constexpr (!widens) {
      if (!packs_a_) return {a.data, a.row_stride, a.column_stride};
    }
    pack_rows(scratch, a_stride_, a, rows, depth);
    return {scratch, a_stride_};
  }

  const external_call& job_;
  const problem& p_;
  bool packs_a_;
  std::int64_t depth_, columns_;  // of a block of b, at most
  std::int64_t a_stride_;    // packed rows that are not a power of two apart do not compete for one set of L1
  std::int64_t b_elements_;  // in a thread's scratch memory, before the rows of a
  const T* kept_ = nullptr;
  bool reads_b_in_place_ = false;
  std::int64_t row_parts_ = 1, column_parts_ = 1;
};

}  // namespace dyn::detail::gemm
