// The matrix product as an op runs it: any strides, any batch, and operands perhaps narrower than the sums.
#pragma once

#include <dyn/targets/cpu/gemm/blocks.hpp>
#include <dyn/targets/cpu/gemm/paired.hpp>
#include <dyn/targets/cpu/gemm/shallow.hpp>
#include <dyn/targets/cpu/gemm/small.hpp>
#include <dyn/targets/cpu/gemm/thin.hpp>

namespace dyn::detail::gemm {

/// The operands hold `S`, and the result `sum_type<S>`. `is_linear` is as for `problem`.
template <class S>
struct product {
  static std::size_t scratch(const external_call& job, bool is_linear);
  static void run(const external_call& job, bool is_linear);
  /// `scratch` and `run` for a problem that the caller has set up.
  static std::size_t scratch_as_stated(const external_call& job, const problem& p);
  static void compute_as_stated(const external_call& job, const problem& p);
};

template <class S>
std::size_t scratch_for(const external_call& job, const problem& p) {
  if constexpr (multiplies_in_pairs<S>) {
    if (paired_product<S>::suits(p)) return paired_product<S>(job, p).scratch();
  }
  return p.how == path::blocks ? blocked_product<S>(job, p).scratch() : thin_product<S>::scratch(job, p);
}

template <class S>
[[gnu::noinline]] void compute(const external_call& job, const problem& p) {
  if constexpr (multiplies_in_pairs<S>) {
    if (paired_product<S>::suits(p)) return paired_product<S>(job, p).run();
  }
  if (p.how == path::blocks)
    blocked_product<S>(job, p).run();
  else if (p.how == path::small)
    small_product<S>::run(job, p);
  else if (p.how == path::shallow)
    shallow_product<S>::run(job, p);
  else
    thin_product<S>::run(job, p);
}

/// Even the sum of many chains drifts. So a deep product is cut along k, by its size alone. Each piece starts
/// from zero, and takes the total of those before it as its bias.
template <class S>
struct deep_product {
  static constexpr std::int64_t least_depth = 32768, piece_depth = 4096;
  /// A small result gives threads little to share, so they take whole pieces, whose results fill this much.
  static constexpr std::int64_t partial_elements = 1 << 18, fewest_partials = 16;

  static bool suits(const problem& p) {
    return std::floating_point<S> && p.k > least_depth && p.how != path::dots;  // those have their own pieces
  }
  static std::size_t scratch(const external_call& job, const problem& p) {
    const std::int64_t last = ceil_div(p.k, piece_depth) - 1;
    return own_bytes(p) + std::max({scratch_for<S>(job, piece(p, 0)), scratch_for<S>(job, piece(p, last)),
                                    partials(p) > 1 ? scratch_for<S>(job, pieces(p, 1, partials(p))) : 0});
  }
  static void run(const external_call& job, problem p) {
    external_call part = job;
    part.scratch += own_bytes(p);
    part.homes[0] = part.homes[1] = nullptr;  // a packed copy stands for a whole operand
    const std::int64_t count = ceil_div(p.k, piece_depth);
    for (std::int64_t i = 0; i < count; ++i) {
      // The totals take turns in two arrays, and end in the result.
      const bool in_result = partials(p) > 1 ? i > 0 : (count - i) % 2 == 1;
      p.c.data = part.out.data = in_result ? job.out.data : job.scratch;
      part.tail = i + 1 == count ? job.tail : nullptr;
      compute<S>(part, piece(p, i));
      p.bias = p.c;
      if (i == 0 && partials(p) > 1) {
        add_pieces(part, p, 1, count - 1);
        i = count - 2;
      }
    }
  }

 private:
  /// How many pieces are computed side by side.
  static std::int64_t partials(const problem& p) {
    const std::int64_t fit = partial_elements / (p.m * p.n);
    return p.batch == 1 && fit >= fewest_partials ? std::min(fit, ceil_div(p.k, piece_depth) - 2) : 0;
  }
  /// The scratch memory for the total, and for the pieces that are computed side by side.
  static std::size_t own_bytes(const problem& p) {
    return round_up(static_cast<std::size_t>((p.batch + partials(p)) * p.m * p.n) * sizeof(S),
                    buffer_alignment);
  }
  static problem piece(problem p, std::int64_t i) {
    p.a.data += i * piece_depth * p.a.column_stride * std::int64_t{sizeof(S)};
    p.b.data += i * piece_depth * p.b.row_stride * std::int64_t{sizeof(S)};
    p.k = std::min(piece_depth, p.k - i * piece_depth);
    return p;
  }
  /// Whole pieces of a lone product, as a batch.
  static problem pieces(const problem& whole, std::int64_t first, std::int64_t count) {
    problem p = piece(whole, first);
    p.batch_rank = 1;
    p.batch = p.batch_sizes[0] = count;
    p.a.batch_strides[0] = piece_depth * p.a.column_stride;
    p.b.batch_strides[0] = piece_depth * p.b.row_stride;
    p.c.batch_strides[0] = p.m * p.n;
    p.bias = {};
    return p;
  }
  /// Computes the pieces from `first` up to `last`, and adds them in order to the total in `p.c`.
  static void add_pieces(const external_call& job, const problem& p, std::int64_t first, std::int64_t last) {
    if constexpr (std::floating_point<S>) {
      const std::int64_t size = p.m * p.n;
      S* const total = reinterpret_cast<S*>(p.c.data);
      for (std::int64_t i = first; i < last; i += partials(p)) {
        problem some = pieces(p, i, std::min(partials(p), last - i));
        some.c.data = reinterpret_cast<std::byte*>(total + size);
        compute<S>(job, some);
        for (std::int64_t at = size; at <= some.batch * size; at += size)
          add_to_row(total, total + at, 1, size);
      }
    }
  }
};

template <class S>
[[gnu::noinline]] std::size_t product<S>::scratch(const external_call& job, bool is_linear) {
  const problem p(job, is_linear, lanes<sum_type<S>>);
  if (p.batch * p.m * p.n == 0) return 0;
  return deep_product<S>::suits(p) ? deep_product<S>::scratch(job, p) : scratch_for<S>(job, p);
}

template <class S>
[[gnu::noinline]] void product<S>::run(const external_call& job, bool is_linear) {
  const problem p(job, is_linear, lanes<sum_type<S>>);
  if (p.batch * p.m * p.n == 0) return;
  if (deep_product<S>::suits(p))
    deep_product<S>::run(job, p);
  else
    compute<S>(job, p);
}

template <class S>
[[gnu::noinline]] std::size_t product<S>::scratch_as_stated(const external_call& job, const problem& p) {
  return scratch_for<S>(job, p);
}

template <class S>
[[gnu::noinline]] void product<S>::compute_as_stated(const external_call& job, const problem& p) {
  compute<S>(job, p);
}

// The kernel that most programs use is part of a separately compiled core.
#ifdef DYN_SEPARATE_CORE
extern template struct product<float>;
#endif

}  // namespace dyn::detail::gemm
