// Shares a product among threads, for the kernels that first bring rows of the left operand into a form of
// their own.
//
// A thread prepares a group of rows once, and then multiplies it by one tile of columns after another.
#pragma once

#include <dyn/ir/external_call.hpp>
#include <dyn/targets/cpu/gemm/blocks.hpp>

namespace dyn::detail::quantized {

/// Some rows of one matrix of a batch, and the memory that holds their prepared form.
struct row_group {
  std::int64_t matrix, first, count;
  std::byte* memory;
};

/// The offset in elements of position `index` in a batch. The batch is the first `rank` of `sizes`. The array
/// broadcasts to it, but for its last `own_rank` dimensions.
inline std::int64_t batch_offset(const array_ref& array, std::size_t own_rank,
                                 const per_dim<std::int64_t>& sizes, std::size_t rank, std::int64_t index) {
  std::int64_t offset = 0;
  for (std::size_t d = array.sizes.size(); d > own_rank && index != 0; --d, index /= sizes[rank]) {
    --rank;
    if (array.sizes[d - own_rank - 1] != 1) offset += index % sizes[rank] * array.strides[d - own_rank - 1];
  }
  return offset;
}

/// The result is `matrices` dense matrices of `rows` by `columns`. Besides those three, a `Kernel` has:
///
/// - `tile_rows` and `tile_columns`, which are constants;
/// - `cycles()`, the cost of the whole product;
/// - `row_bytes()` of a prepared row, and `spare_bytes()`, which come before the rows;
/// - `prepare(group)`, and `multiply(group, column)` for the tile that starts at that column.
template <class Kernel>
class row_groups {
  /// A group stays in L2 while the tiles go by.
  static constexpr std::int64_t group_bytes = 192 << 10, most_tiles = 22;
  /// With fewer tiles of rows for each, threads share the columns and each prepares every row.
  static constexpr std::int64_t least_own_tiles = 4;

 public:
  row_groups(const external_call& job, const Kernel& kernel)
      : job_(job), kernel_(kernel), tiles_(ceil_div(kernel.columns, Kernel::tile_columns)) {
    constexpr std::int64_t height = Kernel::tile_rows;
    threads_ = job.team(kernel.cycles(), kernel.matrices * ceil_div(kernel.rows, height) * tiles_);
    const std::int64_t most =
        height * std::clamp<std::int64_t>(group_bytes / (kernel.row_bytes() * height + 1), 1, most_tiles);
    std::int64_t groups = ceil_div(kernel.rows, most);
    if (kernel.matrices == 1 && kernel.rows >= least_own_tiles * height * threads_)
      groups = ceil_div(groups, threads_) * threads_;
    group_rows_ = std::min(kernel.rows, ceil_div(ceil_div(kernel.rows, groups), height) * height);
  }

  int threads() const { return threads_; }
  std::size_t scratch() const { return bytes_per_thread() * static_cast<std::size_t>(threads_); }

  void run(std::byte* scratch) const {
    constexpr std::int64_t width = Kernel::tile_columns;
    const std::int64_t groups = ceil_div(kernel_.rows, group_rows_), n = kernel_.columns;
    const std::int64_t box_columns = (gemm::blocking::box_elements / group_rows_ / width + 1) * width;
    std::int64_t prepared[max_threads];
    std::fill_n(prepared, threads_, -1);
    const auto work = [&](int member, std::int64_t first, std::int64_t last) __attribute__((noinline)) {
      for (std::int64_t index = first / tiles_; index * tiles_ < last; ++index) {
        const std::int64_t top = index % groups * group_rows_;
        const row_group group{index / groups, top, std::min(group_rows_, kernel_.rows - top),
                              scratch + bytes_per_thread() * static_cast<std::size_t>(member)};
        if (prepared[member] != index) {
          kernel_.prepare(group);
          prepared[member] = index;
        }
        const std::int64_t right = std::min((last - index * tiles_) * width, n);
        for (std::int64_t j = std::max<std::int64_t>(first - index * tiles_, 0) * width; j < right;) {
          const std::int64_t left = j, stop = std::min(j + box_columns, right);
          for (; j < stop; j += width) kernel_.multiply(group, j);
          job_.finished(member,
                        {(group.matrix * kernel_.rows + top) * n + left, group.count, n, stop - left});
        }
      }
    };
    share_work(threads_, kernel_.matrices * groups * tiles_, kernel_.cycles(), work);
  }

 private:
  std::size_t bytes_per_thread() const {
    return round_up(static_cast<std::size_t>(kernel_.spare_bytes() + group_rows_ * kernel_.row_bytes()),
                    buffer_alignment);
  }

  const external_call& job_;
  const Kernel& kernel_;
  std::int64_t tiles_, group_rows_ = 1;
  int threads_ = 1;
};

}  // namespace dyn::detail::quantized
