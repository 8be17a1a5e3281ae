// Products of floats in which one operand may hold half or bfloat16, and is read without a cast.
#pragma once

#include <dyn/core/types.hpp>
#include <dyn/targets/cpu/gemm/product.hpp>

namespace dyn::detail::gemm {

/// `T` is `float`, which the result and the bias hold.
template <class T>
class mixed_product {
  using ieee_half = later<half, T>;
  using brain_float = later<bfloat16, T>;

 public:
  static std::size_t scratch(const external_call& job, bool is_linear) {
    if (job.in[0].type == job.in[1].type) return product<T>::scratch(job, is_linear);
    return holds_half(job) ? choose<ieee_half>(job, is_linear, false)
                           : choose<brain_float>(job, is_linear, false);
  }
  static void run(const external_call& job, bool is_linear) {
    if (job.in[0].type == job.in[1].type) return product<T>::run(job, is_linear);
    holds_half(job) ? choose<ieee_half>(job, is_linear, true) : choose<brain_float>(job, is_linear, true);
  }

 private:
  static bool holds_half(const external_call& job) {
    return job.in[0].type == dtype::half || job.in[1].type == dtype::half;
  }

  /// Computes the product if it `runs`, and otherwise returns the scratch memory that it needs.
  template <class S>
  [[gnu::noinline]] static std::size_t choose(const external_call& job, bool is_linear, bool runs) {
    problem p(job, is_linear, lanes<T>);
    if (p.batch * p.m * p.n == 0) return 0;
    if (p.how == path::small || p.how == path::shallow) p.how = path::blocks;
    if (job.in[p.transposed ? 1 : 0].type == dtype_of<S>) {
      p.widen_a = &widen_rows<S>;
    } else if (p.how == path::blocks) {
      p.widen_b = &widen_panels<S>;
    } else {
      if (runs) thin_product<S, T>::run(job, p);
      return runs ? 0 : thin_product<S, T>::scratch(job, p);
    }
    if (runs) product<T>::compute_as_stated(job, p);
    return runs ? 0 : product<T>::scratch_as_stated(job, p);
  }

  template <class S>
  static void widen_rows(const problem& p, const block& part, T* to, std::int64_t to_stride) {
    pack_rows(to, to_stride, p.at<const S>(p.a, part.matrix).from(part.row, part.column), part.rows,
              part.columns);
  }
  template <class S>
  static void widen_panels(const problem& p, const block& part, T* to) {
    pack_panels(to, p.at<const S>(p.b, part.matrix).from(part.row, part.column), part.rows, part.columns);
  }
};

}  // namespace dyn::detail::gemm
