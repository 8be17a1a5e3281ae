// The matrix product as an op runs it: any strides, any batch, and operands that may be narrower than the
// sums.
#pragma once

#include <dyn/kernel/gemm/blocks.hpp>
#include <dyn/kernel/gemm/thin.hpp>

namespace dyn::detail::gemm {

/// The operands hold `S`, and the result `sum_type<S>`. `is_linear` is as for `problem`.
template <class S>
struct product {
  static std::size_t scratch(const external_call& job, bool is_linear);
  static void run(const external_call& job, bool is_linear);
};

template <class S>
[[gnu::noinline]] std::size_t product<S>::scratch(const external_call& job, bool is_linear) {
  const problem p(job, is_linear, lanes<sum_type<S>>);
  if (p.batch * p.m * p.n == 0) return 0;
  return p.how == path::blocks ? blocked_product<S>(job, p).scratch() : thin_product<S>::scratch(job, p);
}

template <class S>
[[gnu::noinline]] void product<S>::run(const external_call& job, bool is_linear) {
  const problem p(job, is_linear, lanes<sum_type<S>>);
  if (p.batch * p.m * p.n == 0) return;
  if (p.how == path::blocks)
    blocked_product<S>(job, p).run();
  else
    thin_product<S>::run(job, p);
}

// The kernel that most programs use is part of a separately compiled core.
#ifdef DYN_SEPARATE_CORE
extern template struct product<float>;
#endif

}  // namespace dyn::detail::gemm
