// Products of bfloat16 with AVX-512's instruction for them, which adds two terms to each sum at once.
//
// Each 32-bit lane of a packed operand holds such a pair: two neighbours along k.
#pragma once

#include <dyn/targets/cpu/gemm/finish.hpp>

namespace dyn::detail::gemm {

template <class S>
class paired_product;

template <class S>
inline constexpr bool multiplies_in_pairs = false;

#if defined(EIGEN_VECTORIZE_AVX512) && defined(__AVX512BW__) && defined(__AVX512BF16__)

template <>
inline constexpr bool multiplies_in_pairs<bfloat16> = true;

/// `S` is bfloat16. A task is one panel of b times one group of rows of a.
template <class S>
class paired_product {
  using T = sum_type<S>;
  using word = simd::int_like<T>;
  using pairs = packet<word>;
  static constexpr std::int64_t width = tile_columns<T>, packets = full_tile.packets;
  /// The terms in a packet of pairs, and in the longest chain.
  static constexpr std::int64_t packet_depth = 2 * lanes<T>, most_depth = 256;
  /// A group stays in L2 if it can, but needs some rows to pay for packing each panel.
  static constexpr std::int64_t group_bytes = 512 << 10, least_tiles = 8, most_tiles = 32;

 public:
  static bool suits(const problem& p) {
    return p.how == path::blocks && p.m >= tile_rows && p.k >= packet_depth && p.a.column_stride == 1 &&
           (p.b.row_stride == 1 || p.b.column_stride == 1);
  }

  paired_product(const external_call& job, const problem& p)
      : job_(job),
        p_(p),
        chain_(even_piece(p.k, most_depth, packet_depth)),
        a_stride_((ceil_div(p.k, packet_depth) | 1) * lanes<T>),
        group_(even_piece(p.m, tile_rows * std::clamp(group_bytes / tile_bytes(), least_tiles, most_tiles),
                          tile_rows)),
        groups_(ceil_div(p.m, group_)),
        panels_(ceil_div(p.n, width)) {}

  std::size_t scratch() const { return static_cast<std::size_t>(bytes_per_thread() * team()); }

  void run() const {
    struct {
      std::int64_t group = -1;
      bool has_tiny = false;
    } packed[max_threads];
    const auto work = [&](int member, std::int64_t first, std::int64_t last) __attribute__((noinline)) {
      finisher<S> finish(job_, p_, member);
      word* const a = reinterpret_cast<word*>(job_.scratch + bytes_per_thread() * member);
      for (std::int64_t group = first / panels_; group * panels_ < last; ++group) {
        const std::int64_t index = group / groups_, top = group % groups_ * group_;
        const std::int64_t rows = std::min(group_, p_.m - top);
        if (packed[member].group != group)
          packed[member] = {group, pack_a(a, p_.at<const S>(p_.a, index).from(top, 0), rows)};
        const std::int64_t right = std::min((last - group * panels_) * width, p_.n);
        for (std::int64_t j = std::max<std::int64_t>(first - group * panels_, 0) * width; j < right;) {
          const std::int64_t left = j, stop = std::min(j + panels_in_box * width, right);
          for (; j < stop; j += width)
            multiply_panel({index, top, j, rows, std::min(width, stop - j)}, a, packed[member].has_tiny);
          finish(index, top, left, rows, stop - left);
        }
      }
    };
    share_work(team(), p_.batch * groups_ * panels_, cycles(), work);
  }

 private:
  static constexpr std::int64_t panels_in_box = 3;

  /// The instruction takes subnormal operands and sums for 0. It meets none if every element is 0 or at least
  /// 2^-55, since all terms are then multiples of 2^-124. This looks for the others.
  class tiny_finder {
   public:
    DYN_INLINE pairs operator()(pairs x) {
      // Doubling drops the sign, and then 0 wraps round to the top.
      const auto both = reinterpret_cast<halves>(x.v), magnitudes = both + both - 1;
      least_ = magnitudes < least_ ? magnitudes : least_;
      return x;
    }
    bool found() const {
      return _mm512_cmplt_epu16_mask(reinterpret_cast<__m512i>(least_), _mm512_set1_epi16(bound)) != 0;
    }

   private:
    using halves = simd::vector<std::uint16_t, packet_depth>;
    static constexpr short bound = ((127 - 55) << 8) - 1;
    halves least_ = halves{} + bound;
  };

  std::int64_t tile_bytes() const { return tile_rows * a_stride_ * std::int64_t{sizeof(word)}; }
  std::int64_t bytes_per_thread() const { return group_ / tile_rows * tile_bytes(); }
  double cycles() const {
    return static_cast<double>(p_.batch * (p_.m + tile_rows) * padded<T>(p_.n)) * static_cast<double>(p_.k) /
           (2 * packet_depth);
  }
  int team() const { return job_.team(cycles(), p_.batch * groups_ * panels_); }

  /// The elements from `at` of a row of `length`, with zeros past its end.
  DYN_INLINE static pairs load_pairs(const S* row, std::int64_t at, std::int64_t length) {
    const std::int64_t count = std::min(length - at, packet_depth);
    const auto wanted = static_cast<__mmask32>((std::uint64_t{1} << count) - 1);
    return pairs(reinterpret_cast<typename pairs::raw>(_mm512_maskz_loadu_epi16(wanted, row + at)));
  }

  /// Fills the last tile with rows of zeros. Both packing functions return whether an element is tiny.
  bool pack_a(word* to, matrix<const S> a, std::int64_t rows) const {
    tiny_finder tiny;
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t q = 0; q < p_.k; q += packet_depth)
        tiny(load_pairs(a.from(i, 0).data, q, p_.k)).store(to + i * a_stride_ + q / 2);
    }
    std::fill(to + rows * a_stride_, to + ceil_div(rows, tile_rows) * tile_rows * a_stride_, 0);
    return tiny.found();
  }

  /// Takes lanes in turn from the first or the second halves of `a` and `b`.
  template <std::size_t Half, std::size_t... L>
  DYN_INLINE static pairs zip(pairs a, pairs b, std::index_sequence<L...> /*lanes*/) {
    return pairs(__builtin_shufflevector(a.v, b.v, (Half * 8 + L / 2 + L % 2 * 16)...));
  }

  /// Writes rows of `width` pairs. Columns past the last one repeat it, or are zeros.
  [[gnu::noinline]] static bool pack_b(word* to, matrix<const S> b, std::int64_t depth,
                                       std::int64_t columns) {
    tiny_finder tiny;
    for (std::int64_t j = 0; j < width; j += lanes<T>) {
      for (std::int64_t q = 0; q < depth && b.row_stride != 1; q += 2) {
        const auto widened_row = [&](std::int64_t row) __attribute__((always_inline)) {
          if (row >= depth || j >= columns) return pairs(0);
          const auto elements = reinterpret_cast<__m512i>(load_pairs(b.from(row, 0).data, j, columns).v);
          return pairs(
              reinterpret_cast<typename pairs::raw>(_mm512_cvtepu16_epi32(_mm512_castsi512_si256(elements))));
        };
        tiny(widened_row(q) | widened_row(q + 1) << 16).store(to + q / 2 * width + j);
      }
      for (std::int64_t q = 0; q < depth && b.row_stride == 1; q += packet_depth) {
        [&]<std::size_t... I>(std::index_sequence<I...> all) __attribute__((always_inline)) {
          using square = std::array<pairs, sizeof...(I)>;
          const auto zip_all = [&](const square& x) __attribute__((always_inline)) {
            return square{zip<I % 2>(x[I / 2], x[I / 2 + 8], all)...};
          };
          const square read{
              tiny(load_pairs(b.from(0, std::min(j + std::int64_t{I}, columns - 1)).data, q, depth))...};
          // Four rounds transpose 16 by 16.
          const square turned = zip_all(zip_all(zip_all(zip_all(read))));
          (turned[I].store(to + (q / 2 + std::int64_t{I}) * width + j), ...);
        }(std::make_index_sequence<pairs::lanes>{});
      }
    }
    return tiny.found();
  }

  /// With `HasTiny`, the same sums come from ordinary instructions.
  template <bool HasTiny>
  DYN_INLINE static void add_pair(packet<T>& sum, pairs a, pairs b) {
    if constexpr (HasTiny) {
      accumulate<T>(sum, simd::bits_as<T>(a & ~0xffff), simd::bits_as<T>(b & ~0xffff));
      accumulate<T>(sum, simd::bits_as<T>(a << 16), simd::bits_as<T>(b << 16));
    } else {
      __asm__("vdpbf16ps {%2, %1, %0|%0, %1, %2}" : "+v"(sum.v) : "v"(a.v), "v"(b.v));
    }
  }

  /// One whole tile, over `count` pairs.
  template <bool HasTiny, std::int64_t... I>
  [[gnu::noinline]] void multiply_pairs(target<T> c, const word* a, const word* b, std::int64_t count,
                                        lookahead& next_panel,
                                        std::integer_sequence<std::int64_t, I...> /*sums*/) const {
    lookahead ahead = next_panel;
    packet<T> sums[] = {(static_cast<void>(I), packet<T>(T{0}))...};
    const word* const rows[] = {a + I / packets * a_stride_...};
    for (std::int64_t q = 0; q < count; ++q, b += width) {
      ahead.fetch();
      (add_pair<HasTiny>(sums[I], rows[I][q], pairs::load(b + I % packets * lanes<T>)), ...);
    }
    if (c.accumulate) ((sums[I] = sums[I] + load(c.from(I / packets, I % packets * lanes<T>).data)), ...);
    (sums[I].store(c.from(I / packets, I % packets * lanes<T>).data), ...);
    next_panel = ahead;
  }

  [[gnu::noinline]] void multiply_panel(const block& part, const word* a, bool a_has_tiny) const {
    const matrix<const S> b = p_.at<const S>(p_.b, part.matrix).from(0, part.column);
    const matrix<T> c = p_.at<T>(p_.c, part.matrix).from(part.row, part.column);
    alignas(buffer_alignment) word panel[most_depth / 2 * width];
    alignas(buffer_alignment) T partial[tile_rows * width] = {};
    // If the columns lie one after another, the next panel is one run, which is fetched meanwhile.
    lookahead ahead{reinterpret_cast<std::uintptr_t>(b.data), 0};
    if (b.row_stride == 1 && b.column_stride == p_.k) {
      constexpr std::int64_t row_bytes = width * sizeof(word);
      ahead.address += static_cast<std::uintptr_t>(row_bytes * p_.k / 2);
      ahead.step = static_cast<std::uintptr_t>(
          std::min<std::int64_t>(64, ceil_div(row_bytes, ceil_div(part.rows, tile_rows))));
    }
    for (std::int64_t q = 0; q < p_.k; q += chain_) {
      const std::int64_t depth = std::min(chain_, p_.k - q), count = ceil_div(depth, 2);
      const bool has_tiny = pack_b(panel, b.from(q, 0), depth, part.columns) || a_has_tiny;
      for (std::int64_t i = 0; i < part.rows; i += tile_rows) {
        const std::int64_t height = std::min(tile_rows, part.rows - i);
        const bool is_whole = height == tile_rows && part.columns == width;
        const target<T> sums =
            is_whole ? target<T>{c.from(i, 0).data, c.row_stride, q > 0} : target<T>{partial, width};
        constexpr std::make_integer_sequence<std::int64_t, tile_rows * packets> all;
        if (has_tiny)
          multiply_pairs<true>(sums, a + i * a_stride_ + q / 2, panel, count, ahead, all);
        else
          multiply_pairs<false>(sums, a + i * a_stride_ + q / 2, panel, count, ahead, all);
        for (std::int64_t r = 0; r < height && !is_whole; ++r) {
          if (q > 0) add_to_row(partial + r * width, c.from(i + r, 0).data, 1, part.columns);
          std::copy_n(partial + r * width, part.columns, c.from(i + r, 0).data);
        }
      }
    }
  }

  const external_call& job_;
  const problem& p_;
  std::int64_t chain_;     // the terms that are summed from zero
  std::int64_t a_stride_;  // an odd number of cache lines, so that a tile's rows do not compete in L1
  std::int64_t group_, groups_, panels_;  // the rows in a group; how many of each a matrix has
};

#endif

}  // namespace dyn::detail::gemm
