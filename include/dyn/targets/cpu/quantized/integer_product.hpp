// The exact product of two matrices of bytes, each less its zero points.
//
// The dot-product instructions want the left operand signed and the right one unsigned. Flipping a byte's top
// bit turns one into the other, and moves its zero point by 128. The zero points are then taken out of the
// finished sums:
//
//     sum (a - za)(b - zb) = sum a b - za sum b - zb (sum a - k za)
#pragma once

#include <cstring>
#include <dyn/ir/attributes.hpp>
#include <dyn/targets/cpu/quantized/byte_dots.hpp>
#include <dyn/targets/cpu/quantized/row_groups.hpp>

namespace dyn::detail::quantized {

/// Each flag says whether that zero point was given. The zero points follow the two matrices, in this order.
DYN_ATTRIBUTES(integer_attributes, (attr::flag, a_zero_point), (attr::flag, b_zero_point));

/// `Word` is `int32_t`. All sums wrap.
template <class Word>
class integer_product {
  using dots = byte_dots<Word, 8>;
  using words = packet<Word>;
  static constexpr std::int64_t width = lanes<Word>, packets = simd::packet_bytes == 64 ? 4 : 2;
  static constexpr Word top_bits = static_cast<Word>(0x80808080U);

 public:
  static constexpr std::int64_t tile_rows = has_dot_instruction ? 6 : 4, tile_columns = packets * width;
  std::int64_t matrices = 1, rows = 1, columns = 1;

  static std::size_t scratch(const external_call& job) {
    if (job.out.is_empty()) return 0;
    const integer_product kernel(job);
    return row_groups(job, kernel).scratch();
  }
  static void run(const external_call& job) {
    if (job.out.is_empty()) return;
    integer_product kernel(job);
    const row_groups groups(job, kernel);
    kernel.find_kept_panels(groups.threads());
    groups.run(job.scratch);
  }

  double cycles() const {
    return static_cast<double>(matrices * (rows + tile_rows) * ceil_div(columns, width)) *
           static_cast<double>(steps_ + 4) / (has_dot_instruction ? 2 : 1);
  }
  std::int64_t spare_bytes() const { return panel_words() * 4; }
  std::int64_t row_bytes() const { return row_words() * 4; }

  void prepare(const row_group& group) const {
    for (std::int64_t i = 0; i < group.count; ++i)
      prepare_row(first_row(group) + i * row_words(), group.matrix * rows + group.first + i);
  }

  void multiply(const row_group& group, std::int64_t column) const {
    const std::int64_t count = std::min(tile_columns, columns - column);
    const Word* panel = reinterpret_cast<Word*>(group.memory);
    if (kept_ != nullptr)
      panel = kept_ + column / tile_columns * panel_words();
    else
      pack_panel(reinterpret_cast<Word*>(group.memory), group.matrix, column);
    alignas(buffer_alignment) Word zeros[tile_columns], partial[tile_rows * tile_columns];
    read_column_zeros(zeros, group.matrix, column, count);

    const std::int64_t tiles = ceil_div(group.count, tile_rows);
    // The next panel is fetched meanwhile, a line or less for each step.
    gemm::lookahead ahead{
        reinterpret_cast<std::uintptr_t>(panel + panel_words()),
        static_cast<std::uintptr_t>(std::min<std::int64_t>(64, tile_columns * 4 / tiles + 1))};
    for (std::int64_t i = 0, left = tiles; left > 0; --left) {
      const std::int64_t height = ceil_div(group.count - i, left);
      Word* const out =
          reinterpret_cast<Word*>(job_.out.data) + (group.matrix * rows + group.first + i) * columns + column;
      const bool is_whole = count == tile_columns;
      kernels[static_cast<std::size_t>(height - 1)](
          {is_whole ? out : partial, is_whole ? columns : tile_columns, first_row(group) + i * row_words(),
           row_words(), plane_words(), panel, zeros, steps_},
          ahead);
      for (std::int64_t r = 0; r < height && !is_whole; ++r)
        std::copy_n(partial + r * tile_columns, count, out + r * columns);
      i += height;
    }
  }

 private:
  /// A prepared row starts with a packet whose first two words are these. Its activations follow.
  enum row_header : std::uint8_t { row_zero, row_sum };

  struct tile {
    Word* out;
    std::int64_t out_stride;
    const Word* rows;
    std::int64_t row_stride, odd_offset;
    const Word* panel;  // the sum of each column, and then four codes of each column for each step
    const Word* column_zeros;
    std::int64_t steps;
  };

  explicit integer_product(const external_call& job) : job_(job), a_(job.in[0]), b_(job.in[1]) {
    const auto given = integer_attributes::of(job.attributes);
    if (given.a_zero_point()) a_zero_ = &job.in[2];
    if (given.b_zero_point()) b_zero_ = &job.in.back();
    const std::size_t a_rank = a_.sizes.size(), b_rank = b_.sizes.size();
    batch_rank_ = job.out.sizes.size() - (a_rank > 1 ? 1 : 0) - (b_rank > 1 ? 1 : 0);
    depth_ = a_.sizes[a_rank - 1];
    steps_ = ceil_div(depth_, 4);
    if (a_rank > 1) own_rows_ = a_.sizes[a_rank - 2];
    if (b_rank > 1) columns = b_.sizes[b_rank - 1];
    for (std::size_t d = 0; d < batch_rank_; ++d) matrices *= job.out.sizes[d];
    // With one right operand, the rows of the whole batch are one matrix.
    rows = b_rank <= 2 ? std::exchange(matrices, 1) * own_rows_ : own_rows_;
  }

  std::int64_t plane_words() const { return gemm::padded<Word>(steps_); }
  std::int64_t row_words() const { return width + dots::planes * plane_words(); }
  std::int64_t panel_words() const { return (steps_ + 1) * tile_columns; }
  Word* first_row(const row_group& group) const {
    return reinterpret_cast<Word*>(group.memory) + panel_words();
  }

  /// The stride of the dimension `back` places from the end. It is 0 if the array lacks that, or broadcasts
  /// along it.
  static std::int64_t stride(const array_ref& array, std::size_t back) {
    const std::size_t rank = array.sizes.size();
    return back <= rank && array.sizes[rank - back] != 1 ? array.strides[rank - back] : 0;
  }
  const std::uint8_t* matrix_of(const array_ref& array, std::int64_t matrix) const {
    return reinterpret_cast<const std::uint8_t*>(array.data) +
           batch_offset(array, 2, job_.out.sizes, batch_rank_, matrix);
  }
  static Word value_of(const array_ref& array, std::uint8_t byte) {
    return array.type == dtype::int8 ? (byte ^ 0x80) - 0x80 : byte;
  }
  static words sum_of_bytes(words x) {
    const words pairs = (x & 0x00ff00ff) + ((x >> 8) & 0x00ff00ff);
    return (pairs & 0xffff) + (pairs >> 16);
  }

  void prepare_row(Word* to, std::int64_t index) const {
    const std::int64_t matrix = index / own_rows_, row = index % own_rows_, padded_depth = 4 * plane_words();
    const bool is_signed = a_.type == dtype::int8;
    Word* const activations = to + width;
    auto* const bytes = reinterpret_cast<std::uint8_t*>(activations);
    if (depth_ > 0) {
      const std::uint8_t* const from = matrix_of(a_, matrix) + row * stride(a_, 2);
      const std::int64_t step = stride(a_, 1);
      if (step == 1) std::memcpy(bytes, from, static_cast<std::size_t>(depth_));
      for (std::int64_t k = 0; k < depth_ && step != 1; ++k) bytes[k] = from[k * step];
      std::fill(bytes + depth_, bytes + padded_depth, is_signed ? 0 : 0x80);
    }
    words sums = 0;
    for (std::int64_t at = 0; at < plane_words(); at += width) {
      const words signed_bytes = words::load(activations + at) ^ (is_signed ? 0 : top_bits);
      sums = sums + sum_of_bytes(signed_bytes ^ top_bits);
      dots::store_activations(activations + at, plane_words(), signed_bytes);
    }
    Word zero = is_signed ? 0 : -128;
    if (a_zero_ != nullptr) {
      const std::int64_t at = row * stride(*a_zero_, a_zero_->sizes.size() == 1 ? 1 : 2);
      zero += value_of(*a_zero_, matrix_of(*a_zero_, matrix)[at]);
    }
    to[row_zero] = zero;
    to[row_sum] = static_cast<Word>(gemm::sum_lanes(sums) - 128 * padded_depth - depth_ * zero);
  }

  void read_column_zeros(Word* to, std::int64_t matrix, std::int64_t column, std::int64_t count) const {
    const Word moved = b_.type == dtype::int8 ? 128 : 0;
    const std::uint8_t* const given = b_zero_ != nullptr ? matrix_of(*b_zero_, matrix) : nullptr;
    std::fill_n(to, tile_columns, moved + (given != nullptr ? value_of(*b_zero_, *given) : 0));
    const std::int64_t step = given != nullptr ? stride(*b_zero_, 1) : 0;
    for (std::int64_t j = 0; j < count && step != 0; ++j)
      to[j] = moved + value_of(*b_zero_, given[(column + j) * step]);
  }

  [[gnu::noinline]] void pack_panel(Word* to, std::int64_t matrix, std::int64_t column) const {
    const bool is_vector = b_.sizes.size() == 1;
    const std::int64_t down = stride(b_, is_vector ? 1 : 2), across = is_vector ? 0 : stride(b_, 1);
    const std::int64_t count = std::min(tile_columns, columns - column);
    const Word flipped = b_.type == dtype::int8 ? top_bits : 0;
    std::fill_n(to, tile_columns, 0);
    for (std::int64_t step = 0; step < steps_; ++step) {
      const std::uint8_t* const from = matrix_of(b_, matrix) + column * across + 4 * step * down;
      const std::int64_t terms = std::min<std::int64_t>(4, depth_ - 4 * step);
      Word* const codes = to + (step + 1) * tile_columns;
      for (std::int64_t j = 0; j < tile_columns; j += width) {
        words four = 0;
        for (int t = 0; t < terms && j < count; ++t) {
          const std::uint8_t* const row = from + t * down + j * across;
          const words bytes = across == 1 && j + width <= count
                                  ? gemm::load(row)
                                  : gemm::gather_first(row, std::min(width, count - j), across);
          four = four | (bytes ^ (flipped & 0xff)) << 8 * t;
        }
        four.store(codes + j);
        (words::load(to + j) + sum_of_bytes(four)).store(to + j);
      }
    }
  }

  void find_kept_panels(int threads) {
    constexpr std::int64_t least_elements = 1024;
    if (matrices != 1 || depth_ * columns < least_elements) return;
    const std::int64_t panels = ceil_div(columns, tile_columns);
    const auto fill = [&](std::byte* memory) {
      parallel_for(threads, panels, [&](int /*member*/, std::int64_t first, std::int64_t last) {
        for (std::int64_t p = first; p < last; ++p)
          pack_panel(reinterpret_cast<Word*>(memory) + p * panel_words(), 0, p * tile_columns);
      });
    };
    kept_ = reinterpret_cast<const Word*>(
        job_.packed(1, pack_format('i'), static_cast<std::size_t>(panels * spare_bytes()), fill));
  }

  template <std::int64_t... I>
  [[gnu::noinline]] static void multiply_tile(const tile& given, gemm::lookahead& next_panel) {
    const tile t = given;
    gemm::lookahead ahead = next_panel;
    const Word* const a[] = {t.rows + I / packets * t.row_stride...};
    words sums[] = {(static_cast<void>(I), words(0))...};
    const Word* b = t.panel;
    for (std::int64_t step = width; step < width + t.steps; ++step) {
      b += tile_columns;
      ahead.fetch();
      (dots::add(sums[I], typename dots::codes(words::load(b + I % packets * width)), a[I] + step,
                 t.odd_offset),
       ...);
    }
    ((sums[I] - words::load(t.panel + I % packets * width) * a[I][row_zero] -
      words::load(t.column_zeros + I % packets * width) * a[I][row_sum])
         .store(t.out + I / packets * t.out_stride + I % packets * width),
     ...);
    next_panel = ahead;
  }

  template <std::int64_t... I>
  static constexpr auto kernel_with(std::integer_sequence<std::int64_t, I...> /*sums*/) {
    return &multiply_tile<I...>;
  }
  /// The kernel for each height of tile, from 1.
  static constexpr auto kernels = []<std::int64_t... R>(std::integer_sequence<std::int64_t, R...>) {
    return std::array{kernel_with(std::make_integer_sequence<std::int64_t, (R + 1) * packets>{})...};
  }(std::make_integer_sequence<std::int64_t, tile_rows>{});

  const external_call& job_;
  const array_ref &a_, &b_;
  const array_ref *a_zero_ = nullptr, *b_zero_ = nullptr;
  std::size_t batch_rank_ = 0;
  std::int64_t own_rows_ = 1;           // of each matrix of the left operand
  std::int64_t depth_ = 0, steps_ = 0;  // a step is four terms
  const Word* kept_ = nullptr;
};

}  // namespace dyn::detail::quantized
