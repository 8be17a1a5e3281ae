// The matrix product as an op runs it: any strides, any batch, and operands that may be narrower than the
// sums.
#pragma once

#include <dyn/kernel/gemm/blocks.hpp>
#include <dyn/kernel/gemm/small.hpp>
#include <dyn/kernel/gemm/thin.hpp>

namespace dyn::detail::gemm {

/// The operands hold `S`, and the result `sum_type<S>`. `is_linear` is as for `problem`.
template <class S>
struct product {
  static std::size_t scratch(const external_call& job, bool is_linear);
  static void run(const external_call& job, bool is_linear);
};

template <class S>
std::size_t scratch_for(const external_call& job, const problem& p) {
  return p.how == path::blocks ? blocked_product<S>(job, p).scratch() : thin_product<S>::scratch(job, p);
}

template <class S>
[[gnu::noinline]] void compute(const external_call& job, const problem& p) {
  if (p.how == path::blocks)
    blocked_product<S>(job, p).run();
  else if (p.how == path::small)
    small_product<S>::run(job, p);
  else
    thin_product<S>::run(job, p);
}

/// One chain of float additions drifts: by 1% over ten million terms. So a deep product is cut along k, by
/// its size alone. Each piece starts from zero, and takes the total of those before it as its bias.
template <class S>
struct deep_product {
  static constexpr std::int64_t least_depth = 32768, piece_depth = 4096;

  static bool suits(const problem& p) {
    return std::same_as<S, float> && p.k > least_depth && p.how != path::dots;  // those have their own pieces
  }
  static std::size_t total_bytes(const problem& p) {
    return round_up(static_cast<std::size_t>(p.batch * p.m * p.n) * sizeof(S), buffer_alignment);
  }
  static problem piece(problem p, std::int64_t start) {
    p.a.data += start * p.a.column_stride * std::int64_t{sizeof(S)};
    p.b.data += start * p.b.row_stride * std::int64_t{sizeof(S)};
    p.k = std::min(piece_depth, p.k - start);
    return p;
  }
  static std::size_t scratch(const external_call& job, const problem& p) {
    const std::int64_t last = (p.k - 1) / piece_depth * piece_depth;
    return total_bytes(p) + std::max(scratch_for<S>(job, piece(p, 0)), scratch_for<S>(job, piece(p, last)));
  }
  static void run(const external_call& job, problem p) {
    external_call part = job;
    part.scratch += total_bytes(p);
    part.homes[0] = part.homes[1] = nullptr;  // a packed copy stands for a whole operand
    for (std::int64_t start = 0, left = ceil_div(p.k, piece_depth); left > 0; start += piece_depth, --left) {
      // The totals take turns in two arrays, and end in the result.
      p.c.data = part.out.data = left % 2 == 1 ? job.out.data : job.scratch;
      part.tail = left == 1 ? job.tail : nullptr;
      compute<S>(part, piece(p, start));
      p.bias = p.c;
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

// The kernel that most programs use is part of a separately compiled core.
#ifdef DYN_SEPARATE_CORE
extern template struct product<float>;
#endif

}  // namespace dyn::detail::gemm
