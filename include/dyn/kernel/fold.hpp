// The kernels of a reduction, from its `combine` and `identity`.
//
// Blocks are folded pairwise, so rounding error grows with the logarithm of their length.
#pragma once

#include <dyn/kernel/lanes.hpp>
#include <dyn/kernel/loop_kernel.hpp>
#include <utility>

// Clang 19 turns a recursive maximum of integer vectors into a loop with a malformed initial
// value.
#ifdef __clang__
#define DYN_RECURSIVE [[clang::disable_tail_calls]]
#else
#define DYN_RECURSIVE
#endif

namespace dyn::detail {

template <class Op, class T>
class fold_kernels {
  using lane = simd::lane_of<T>;
  using packet = simd::packet<lane>;
  using total = std::conditional_t<floating<T>, double, std::int64_t>;
  using total_packet = simd::packet<total>;
  static constexpr std::size_t lanes = packet::lanes;
  static constexpr std::size_t chain = 16;  // the most values added one after another
  static constexpr std::size_t strip = 4;   // independent chains, which hide the latency of `combine`

  DYN_INLINE static packet identity() { return Op::template identity<lane>; }
  DYN_INLINE static packet load(const std::byte* row, std::size_t i) {
    return simd::load<T>(row + i * sizeof(T));
  }

  /// The first `count` elements of a row too short to fill a packet, in the last lanes.
  static packet load_short(const std::byte* row, std::size_t count) {
    std::byte padded[lanes * sizeof(T)]{};
    __builtin_memcpy(padded + (lanes - count) * sizeof(T), row, count * sizeof(T));
    return load(padded, 0);
  }

  DYN_INLINE static packet last_lanes(packet x, std::size_t count) {
    simd::mask<lane> position;
    for (std::size_t i = 0; i < lanes; ++i) position.v[i] = static_cast<simd::int_like<lane>>(lanes - 1 - i);
    return simd::select(position < static_cast<simd::int_like<lane>>(count), x, identity());
  }

  template <std::size_t Shift = lanes / 2, std::size_t... L>
  DYN_INLINE static packet across_lanes(packet x, std::index_sequence<L...> each) {
    if constexpr (Shift == 0)
      return x;
    else
      return across_lanes<Shift / 2>(
          Op::combine(x, packet(__builtin_shufflevector(x.v, x.v, (L ^ Shift)...))), each);
  }

  DYN_INLINE static packet divided(packet x, double divisor) {
    if constexpr (std::floating_point<lane>)
      return divisor == 1 ? x : x / static_cast<lane>(divisor);
    else
      return x;
  }

  /// Folds `count` packets of a row into one.
  DYN_RECURSIVE static packet fold_packets(const std::byte* row, std::size_t count) {
    if (count > chain * strip) {
      const std::size_t half = (count / strip + 1) / 2 * strip;
      return Op::combine(fold_packets(row, half), fold_packets(row + half * lanes * sizeof(T), count - half));
    }
    packet a = identity(), b = a, c = a, d = a;
    std::size_t i = 0;
    for (; i + strip <= count; i += strip) {
      a = Op::combine(a, load(row, i * lanes));
      b = Op::combine(b, load(row, (i + 1) * lanes));
      c = Op::combine(c, load(row, (i + 2) * lanes));
      d = Op::combine(d, load(row, (i + 3) * lanes));
    }
    for (; i < count; ++i) a = Op::combine(a, load(row, i * lanes));
    return Op::combine(Op::combine(a, b), Op::combine(c, d));
  }

  /// Folds `rows` rows of `strip` packets, which start at the elements `at`.
  DYN_INLINE static void fold_few_rows(const std::byte* in, std::int64_t row_stride, std::size_t rows,
                                       const std::size_t* at, packet* result) {
    packet a = identity(), b = a, c = a, d = a;
    for (std::size_t r = 0; r < rows; ++r) {
      const std::byte* row = in + static_cast<std::int64_t>(r) * row_stride;
      a = Op::combine(a, load(row, at[0]));
      b = Op::combine(b, load(row, at[1]));
      c = Op::combine(c, load(row, at[2]));
      d = Op::combine(d, load(row, at[3]));
    }
    result[0] = a, result[1] = b, result[2] = c, result[3] = d;
  }

  static void fold_strip(const std::byte* in, std::int64_t row_stride, std::size_t rows,
                         const std::size_t* at, packet* result) {
    if (rows <= chain) return fold_few_rows(in, row_stride, rows, at, result);
    packet lower[strip];
    fold_strip(in, row_stride, rows / 2, at, result);
    fold_strip(in + static_cast<std::int64_t>(rows / 2) * row_stride, row_stride, rows - rows / 2, at, lower);
    for (std::size_t s = 0; s < strip; ++s) result[s] = Op::combine(result[s], lower[s]);
  }

  DYN_RECURSIVE static packet fold_narrow(const std::byte* in, std::int64_t row_stride, std::size_t rows,
                                          std::size_t columns) {
    if (rows <= 1) return rows == 0 ? identity() : Op::combine(identity(), load_short(in, columns));
    return Op::combine(fold_narrow(in, row_stride, rows / 2, columns),
                       fold_narrow(in + static_cast<std::int64_t>(rows / 2) * row_stride, row_stride,
                                   rows - rows / 2, columns));
  }

  DYN_INLINE static void store_last(std::byte* out, packet x, std::size_t count) {
    std::byte padded[lanes * sizeof(T)];
    simd::store<T>(padded, x);
    __builtin_memcpy(out, padded + (lanes - count) * sizeof(T), count * sizeof(T));
  }

  DYN_INLINE static total combine_totals(total a, total b) {
    return Op::combine(total_packet(a), total_packet(b))[0];
  }

 public:
  static void fold_rows(const fold_block& block) {
    const std::size_t rest = block.columns % lanes;
    for (std::size_t r = 0; r < block.rows; ++r) {
      const std::byte* row = block.in + static_cast<std::int64_t>(r) * block.row_stride;
      packet x = fold_packets(row, block.columns / lanes);
      if (rest != 0) {
        x = Op::combine(
            x, last_lanes(block.columns > lanes ? load(row, block.columns - lanes) : load_short(row, rest),
                          rest));
      }
      store_last(block.out + r * sizeof(T),
                 divided(across_lanes(x, std::make_index_sequence<lanes>{}), block.divisor), 1);
    }
  }

  static void fold_columns(const fold_block& block) {
    if (block.columns < lanes) {
      const packet x = fold_narrow(block.in, block.row_stride, block.rows, block.columns);
      return store_last(block.out, divided(x, block.divisor), block.columns);
    }
    const std::size_t last =
        block.columns - lanes;  // packets past the end move back, and repeat some columns
    std::size_t first = 0;
    if (block.rows <= chain && block.divisor == 1) {  // the usual tile, which needs no recursion
      const fold_block b = block;
      for (; first + strip * lanes <= b.columns; first += strip * lanes) {
        const std::size_t at[strip] = {0, lanes, 2 * lanes, 3 * lanes};
        packet result[strip];
        fold_few_rows(b.in + first * sizeof(T), b.row_stride, b.rows, at, result);
#pragma GCC unroll 4
        for (std::size_t s = 0; s < strip; ++s)
          simd::store<T>(b.out + (first + at[s]) * sizeof(T), result[s]);
      }
    }
    for (; first < block.columns; first += strip * lanes) {
      std::size_t at[strip];
      packet result[strip];
      for (std::size_t s = 0; s < strip; ++s) at[s] = first + s * lanes < last ? first + s * lanes : last;
      fold_strip(block.in, block.row_stride, block.rows, at, result);
      for (std::size_t s = 0; s < strip; ++s)
        simd::store<T>(block.out + at[s] * sizeof(T), divided(result[s], block.divisor));
    }
  }

  static void reset(std::byte* totals, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i)
      reinterpret_cast<total*>(totals)[i] = Op::template identity<total>;
  }

  static void accumulate(std::byte* totals, std::int64_t total_stride, const std::byte* in,
                         std::size_t count) {
    std::size_t i = 0;
    if constexpr (sizeof(T) >= 4) {
      for (; total_stride == sizeof(total) && i + total_packet::lanes <= count; i += total_packet::lanes) {
        std::byte* at = totals + i * sizeof(total);
        Op::combine(total_packet::load(at), simd::load_widened<total, T>(in + i * sizeof(T))).store(at);
      }
    }
    for (; i < count; ++i) {
      total& sum = *reinterpret_cast<total*>(totals + static_cast<std::int64_t>(i) * total_stride);
      sum = combine_totals(sum, static_cast<total>(static_cast<lane>(reinterpret_cast<const T*>(in)[i])));
    }
  }

  static void finish(std::byte* out, const std::byte* totals, std::size_t count, std::size_t parts,
                     double divisor) {
    const auto* all = reinterpret_cast<const total*>(totals);
    for (std::size_t i = 0; i < count; ++i) {
      total sum = all[i];
      for (std::size_t part = 1; part < parts; ++part) sum = combine_totals(sum, all[part * count + i]);
      if constexpr (floating<T>) sum /= divisor;
      reinterpret_cast<T*>(out)[i] = static_cast<T>(static_cast<lane>(sum));
    }
  }
};

template <class Op, class T, bool Averages = false>
inline constexpr reducer reducer_of{&fold_kernels<Op, T>::fold_rows, &fold_kernels<Op, T>::fold_columns,
                                    &fold_kernels<Op, T>::reset,     &fold_kernels<Op, T>::accumulate,
                                    &fold_kernels<Op, T>::finish,    Averages};

}  // namespace dyn::detail

#undef DYN_RECURSIVE
