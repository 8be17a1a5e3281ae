// The kernels of a reduction, from its `combine` and `identity`.
//
// Blocks are folded pairwise, so rounding error grows with the logarithm of their length.
#pragma once

#include <algorithm>
#include <dyn/ir/loop_kernel.hpp>
#include <dyn/math/lanes.hpp>
#include <dyn/targets/cpu/refold.hpp>
#include <utility>

// Clang 19 turns a recursive maximum of integer vectors into a loop with a malformed initial value.
#ifdef __clang__
#define DYN_RECURSIVE [[clang::disable_tail_calls]]
#else
#define DYN_RECURSIVE
#endif

namespace dyn::detail {

/// With `Products`, the elements are those of two blocks, multiplied.
template <class Op, class T, bool Products = false>
class fold_kernels {
  using lane = simd::lane_of<T>;
  using packet = simd::packet<lane>;
  using total = std::conditional_t<floating<T>, double, std::int64_t>;
  using total_packet = simd::packet<total>;
  static constexpr std::size_t lanes = packet::lanes;
  using each_lane = std::make_index_sequence<lanes>;
  static constexpr std::size_t chain = longest_ordered_column;  // the most values added one after another
  static constexpr std::size_t strip = 4;  // independent chains, which hide the latency of `combine`

  DYN_INLINE static packet identity() { return Op::template identity<lane>; }

  /// The first `count` elements of a row too short to fill a packet, in the last lanes.
  static packet load_short(const std::byte* row, std::size_t count) {
    std::byte padded[lanes * sizeof(T)]{};
    __builtin_memcpy(padded + (lanes - count) * sizeof(T), row, count * sizeof(T));
    return simd::load<T>(padded);
  }

  /// A position in a block.
  struct cursor {
    const std::byte* in;
    const std::byte* factors;

    DYN_INLINE cursor right(std::size_t columns) const {
      return {in + columns * sizeof(T), Products ? factors + columns * sizeof(T) : nullptr};
    }
    DYN_INLINE cursor left(std::size_t columns) const {
      return {in - columns * sizeof(T), Products ? factors - columns * sizeof(T) : nullptr};
    }
    DYN_INLINE cursor down(const fold_block& block, std::size_t rows) const {
      const auto count = static_cast<std::int64_t>(rows);
      return {in + count * block.row_stride, Products ? factors + count * block.factor_row_stride : nullptr};
    }
    DYN_INLINE packet load(std::size_t i) const {
      const packet x = simd::load<T>(in + i * sizeof(T));
      if constexpr (Products) return x * simd::load<T>(factors + i * sizeof(T));
      return x;
    }
    /// One element, in every lane.
    DYN_INLINE packet load_one(std::size_t i) const {
      const auto at = [i](const std::byte* row) {
        return static_cast<lane>(reinterpret_cast<const T*>(row)[i]);
      };
      if constexpr (Products) return packet(at(in)) * at(factors);
      return at(in);
    }
    DYN_INLINE packet load_few(std::size_t count) const {
      if constexpr (Products) return load_short(in, count) * load_short(factors, count);
      return load_short(in, count);
    }
  };

  DYN_INLINE static packet last_lanes(packet x, std::size_t count) {
    simd::mask<lane> position;
    for (std::size_t i = 0; i < lanes; ++i) position.v[i] = static_cast<simd::int_like<lane>>(lanes - 1 - i);
    return simd::select(position < static_cast<simd::int_like<lane>>(count), x, identity());
  }

  /// Combines lanes that are `Shift` apart: those of `a` where that bit of the lane's number is clear, and
  /// those of `b` where it is set.
  template <std::size_t Shift, std::size_t... L>
  DYN_INLINE static packet merge(packet a, packet b, std::index_sequence<L...> /*each*/) {
    return Op::combine(packet(__builtin_shufflevector(a.v, b.v, (L + (L & Shift ? lanes : 0))...)),
                       packet(__builtin_shufflevector(a.v, b.v, ((L ^ Shift) + (L & Shift ? lanes : 0))...)));
  }

  /// Combines the lanes that are a multiple of `Shift` apart.
  template <std::size_t Shift>
  DYN_INLINE static packet across_lanes(packet x) {
    if constexpr (Shift >= lanes)
      return x;
    else
      return across_lanes<2 * Shift>(merge<Shift>(x, x, each_lane{}));
  }

  DYN_INLINE static packet divided(packet x, double divisor) {
    if constexpr (std::floating_point<lane>)
      return divisor == 1 ? x : x / static_cast<lane>(divisor);
    else
      return x;
  }

  static bool is_power_of_two(double x) { return x > 0 && magnitude_bits(x) << 12 == 0; }

  static constexpr std::size_t block_columns = fold_block_packets * lanes;

  /// Folds some blocks of a row into one packet. With `is_short`, the whole row has less than a packet.
  DYN_RECURSIVE [[gnu::noinline]] static packet fold_blocks(cursor row, std::size_t columns, bool is_short) {
    if (columns > block_columns) {
      const std::size_t half = (ceil_div(columns, block_columns) + 1) / 2 * block_columns;
      return Op::combine(fold_blocks(row, half, false), fold_blocks(row.right(half), columns - half, false));
    }
    packet x = identity();
    for (; columns >= fold_group * lanes;
         columns -= fold_group * lanes, row = row.right(fold_group * lanes)) {
      x = Op::combine(x, Op::combine(Op::combine(row.load(0), row.load(lanes)),
                                     Op::combine(row.load(2 * lanes), row.load(3 * lanes))));
    }
    for (; columns >= lanes; columns -= lanes, row = row.right(lanes)) x = Op::combine(x, row.load(0));
    if (columns == 0) return x;
    return Op::combine(
        x, last_lanes(is_short ? row.load_few(columns) : row.left(lanes - columns).load(0), columns));
  }

  /// Gives what `fold_blocks` does, from the total of each block.
  DYN_RECURSIVE static packet fold_partials(const std::byte* totals, std::size_t count) {
    if (count == 1) return packet::load(totals);
    const std::size_t half = (count + 1) / 2;
    return Op::combine(fold_partials(totals, half),
                       fold_partials(totals + half * sizeof(packet), count - half));
  }

  /// Rows of 1 to `chain` packets, four at a time, so that they share the shuffles that fold their lanes.
  DYN_INLINE static void fold_short_rows(const fold_block& block) {
    const std::size_t rest = block.columns % lanes, last = block.columns - lanes;
    const cursor top{block.in, block.factors};
    for (std::size_t r = 0; r < block.rows; r += strip) {
      const std::size_t count = std::min(strip, block.rows - r);  // the missing rows repeat the last
      const cursor first = top.down(block, r), second = first.down(block, count > 1 ? 1 : 0),
                   third = second.down(block, count > 2 ? 1 : 0),
                   fourth = third.down(block, count > 3 ? 1 : 0);
      packet a = identity(), b = a, c = a, d = a;
      for (std::size_t i = 0; i <= last; i += lanes) {
        a = Op::combine(a, first.load(i));
        b = Op::combine(b, second.load(i));
        c = Op::combine(c, third.load(i));
        d = Op::combine(d, fourth.load(i));
      }
      if (rest != 0) {
        a = Op::combine(a, last_lanes(first.load(last), rest));
        b = Op::combine(b, last_lanes(second.load(last), rest));
        c = Op::combine(c, last_lanes(third.load(last), rest));
        d = Op::combine(d, last_lanes(fourth.load(last), rest));
      }
      const packet all = merge<2>(merge<1>(a, b, each_lane{}), merge<1>(c, d, each_lane{}), each_lane{});
      std::byte results[lanes * sizeof(T)];
      simd::store<T>(results, divided(across_lanes<strip>(all), block.divisor));
      __builtin_memcpy(block.out + r * sizeof(T), results, strip * sizeof(T));
    }
  }

  /// Folds at most `chain` rows of `strip` packets, which start at the elements `at`.
  DYN_INLINE static void fold_few_rows(const fold_block& block, cursor row, std::size_t rows,
                                       const std::size_t* at, packet* result) {
    packet a = identity(), b = a, c = a, d = a;
    for (; rows != 0; --rows, row = row.down(block, 1)) {
      a = Op::combine(a, row.load(at[0]));
      b = Op::combine(b, row.load(at[1]));
      c = Op::combine(c, row.load(at[2]));
      d = Op::combine(d, row.load(at[3]));
    }
    result[0] = a, result[1] = b, result[2] = c, result[3] = d;
  }

  [[gnu::noinline]] static void fold_strip(const fold_block& block, cursor top, std::size_t rows,
                                           const std::size_t* at, packet* result) {
    if (rows <= chain) return fold_few_rows(block, top, rows, at, result);
    packet lower[strip];
    fold_strip(block, top, rows / 2, at, result);
    fold_strip(block, top.down(block, rows / 2), rows - rows / 2, at, lower);
    for (std::size_t s = 0; s < strip; ++s) result[s] = Op::combine(result[s], lower[s]);
  }

  DYN_RECURSIVE [[gnu::noinline]] static packet fold_narrow(const fold_block& block, cursor top,
                                                            std::size_t rows) {
    if (rows > chain) {
      return Op::combine(fold_narrow(block, top, rows / 2),
                         fold_narrow(block, top.down(block, rows / 2), rows - rows / 2));
    }
    packet x = identity();
    for (; rows != 0; --rows, top = top.down(block, 1)) x = Op::combine(x, top.load_few(block.columns));
    return x;
  }

  DYN_INLINE static void store_last(std::byte* out, packet x, std::size_t count) {
    std::byte padded[lanes * sizeof(T)];
    simd::store<T>(padded, x);
    __builtin_memcpy(out, padded + (lanes - count) * sizeof(T), count * sizeof(T));
  }

  DYN_INLINE static total combine_totals(total a, total b) {
    return Op::combine(total_packet(a), total_packet(b))[0];
  }

  DYN_INLINE static void fold_rows_in_order(const fold_block& block) {
    for (std::size_t r = 0; r < block.rows; ++r) {
      const cursor row = cursor{block.in, block.factors}.down(block, r);
      packet x = identity();
      for (std::size_t i = 0; i < block.columns; ++i) x = Op::combine(x, row.load_one(i));
      reinterpret_cast<T*>(block.out)[r] = static_cast<T>(divided(x, block.divisor)[0]);
    }
  }

  DYN_INLINE static void fold_each_row(const fold_block& block) {
    const fold_block b = block;  // a local, so that the stores cannot seem to change it
    const std::size_t packets = b.columns / lanes;
    if constexpr (floating<T>) {
      if (b.order == row_order::by_length && b.columns <= longest_ordered_row) return fold_rows_in_order(b);
    }
    if constexpr (lanes >= strip) {
      if (b.order == row_order::by_length && packets != 0 && packets <= chain) return fold_short_rows(b);
    }
    for (std::size_t r = 0; r < b.rows; ++r) {
      const packet x = !Products && b.order == row_order::from_partials
                           ? fold_partials(b.factors + static_cast<std::int64_t>(r) * b.factor_row_stride,
                                           ceil_div(b.columns, block_columns))
                           : fold_blocks(cursor{b.in, b.factors}.down(b, r), b.columns, packets == 0);
      store_last(b.out + r * sizeof(T), divided(across_lanes<1>(x), b.divisor), 1);
    }
  }

  DYN_INLINE static void fold_each_column(const fold_block& block) {
    const cursor top{block.in, block.factors};
    if (block.columns == 0) return;
    if (block.columns < lanes)
      return store_last(block.out, divided(fold_narrow(block, top, block.rows), block.divisor),
                        block.columns);
    std::size_t first = 0;
    if (block.rows <= chain && is_power_of_two(block.divisor)) {  // the usual tile, which needs no recursion
      const fold_block b = block;
      const auto share = static_cast<lane>(1 / b.divisor);
      for (; first + strip * lanes <= b.columns; first += strip * lanes) {
        const std::size_t at[strip] = {0, lanes, 2 * lanes, 3 * lanes};
        packet result[strip];
        fold_few_rows(b, top.right(first), b.rows, at, result);
#pragma GCC unroll 4
        for (std::size_t s = 0; s < strip; ++s) {
          if constexpr (std::floating_point<lane>) result[s] = result[s] * share;
          simd::store<T>(b.out + (first + at[s]) * sizeof(T), result[s]);
        }
      }
    }
    // Packets past the end move back, and repeat some columns.
    const std::size_t last = block.columns - lanes;
    for (; first < block.columns; first += strip * lanes) {
      std::size_t at[strip];
      packet result[strip];
      for (std::size_t s = 0; s < strip; ++s) at[s] = first + s * lanes < last ? first + s * lanes : last;
      fold_strip(block, top, block.rows, at, result);
      for (std::size_t s = 0; s < strip; ++s)
        simd::store<T>(block.out + at[s] * sizeof(T), divided(result[s], block.divisor));
    }
  }

 public:
  static constexpr bool can_leave_range = std::floating_point<T> && requires { Op::can_underflow; };

  static void fold_rows(const fold_block& block) {
    fold_each_row(block);
    if constexpr (can_leave_range) refold<Op, T, Products>::where_needed(block, true);
  }

  static void fold_columns(const fold_block& block) {
    fold_each_column(block);
    if constexpr (can_leave_range) refold<Op, T, Products>::where_needed(block, false);
  }

  [[gnu::cold]] static id trace() {
    using value = simd::symbolic<lane>;
    [[maybe_unused]] const value start = Op::template identity<lane>;
    return Op::combine(value::named(0), value::named(1)).value;
  }

  [[gnu::cold]] static id trace_in_order(span<const id> terms, [[maybe_unused]] bool averages, bool is_row) {
    using value = simd::symbolic<lane>;
    // A longer row is folded in packets, of which the last ends where the row does, and then across lanes.
    const std::size_t count = terms.size(), chains = is_row && count > longest_ordered_row ? lanes : 1;
    value totals[lanes];
    std::fill_n(totals, chains, value(Op::template identity<lane>));
    for (std::size_t k = 0; k < count; ++k) {
      value& own = totals[k < count - count % chains ? k % chains : chains - (count - k)];
      own = Op::combine(own, value::named(terms[k]));
    }
    for (std::size_t gap = 1; gap < chains; gap *= 2) {
      for (std::size_t k = 0; k < chains; k += 2 * gap) totals[k] = Op::combine(totals[k], totals[k + gap]);
    }
    const value total = totals[0];
    if constexpr (can_leave_range) return trace_resummed(total, terms, averages).value;
    return total.value;
  }

  /// Null for a product, whose fallback on overflow and underflow (`refold`) cannot be traced.
  static constexpr decltype(reducer::trace_in_order) ordered_tracer() {
    if constexpr (can_leave_range) {
      if (Op::can_underflow) return nullptr;
    }
    return &trace_in_order;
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

  static void finish(std::byte* out, std::byte* totals, std::size_t count, std::size_t parts,
                     double divisor) {
    auto* const all = reinterpret_cast<total*>(totals);
    for (std::size_t part = 1; part < parts; ++part) {
      const total* const more = all + part * count;
      std::size_t i = 0;
      for (; i + total_packet::lanes <= count; i += total_packet::lanes)
        Op::combine(total_packet::load(all + i), total_packet::load(more + i)).store(all + i);
      for (; i < count; ++i) all[i] = combine_totals(all[i], more[i]);
    }
    for (std::size_t i = 0; i < count; ++i) {
      total sum = all[i];
      if constexpr (floating<T>) sum /= divisor;
      reinterpret_cast<T*>(out)[i] = static_cast<T>(static_cast<lane>(sum));
    }
  }
};

template <class Op, class T, bool Averages = false>
inline constexpr reducer reducer_of{.fold_rows = &fold_kernels<Op, T>::fold_rows,
                                    .fold_columns = &fold_kernels<Op, T>::fold_columns,
                                    .reset = &fold_kernels<Op, T>::reset,
                                    .accumulate = &fold_kernels<Op, T>::accumulate,
                                    .finish = &fold_kernels<Op, T>::finish,
                                    .averages = Averages,
                                    .trace = &fold_kernels<Op, T>::trace,
                                    .trace_in_order = fold_kernels<Op, T>::ordered_tracer(),
                                    .refolds = fold_kernels<Op, T>::can_leave_range};

/// A copy of `plain` that can also fold the results of `product` without storing them.
template <class Op, class T>
constexpr reducer with_products(reducer plain, const loop_kernel* product) {
  plain.product = product;
  plain.fold_product_rows = &fold_kernels<Op, T, true>::fold_rows;
  plain.fold_product_columns = &fold_kernels<Op, T, true>::fold_columns;
  return plain;
}

}  // namespace dyn::detail

#undef DYN_RECURSIVE
