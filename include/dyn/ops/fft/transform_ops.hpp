// The kernels and derivatives of the three transforms in list.hpp.
#pragma once

#include <dyn/ops/complex/functions.hpp>
#include <dyn/ops/fft/kernel.hpp>

namespace dyn {
namespace detail {
namespace fourier {

/// A memory order in which the last axis, which picks the real or the imaginary part, is the slowest.
inline dim_order parts_apart(std::size_t rank) {
  dim_order order = row_major(rank);
  std::rotate(order.begin(), order.end() - 1, order.end());
  return order;
}

template <class Op, class R>
void run_transform(const external_call& job) {
  const bool is_adjoint = Op::attributes::of(job.attributes).adjoint();
  const direction way = std::same_as<Op, op::fft_r2c>   ? direction::from_real
                        : std::same_as<Op, op::fft_c2r> ? direction::to_real
                        : is_adjoint                    ? direction::backward
                                                        : direction::forward;
  batch_transform<R>(job, way, is_adjoint).run();
}

template <class Op, class R>
inline constexpr op_info transform_info{.name = Op::name,
                                        .kind = op_kind::external,
                                        .result = dtype_of<R>,
                                        .attributes = specs_of<typename Op::attributes>,
                                        .infer = &Op::infer,
                                        .run = &run_transform<Op, R>,
                                        .order = std::same_as<Op, op::fft_c2r> ? nullptr : &parts_apart,
                                        .may_throw = true,  // the library allocates its tables
                                        .derivative = derivative_for<Op, R>()};

template <class R>
complex_of<R> complex_to_complex(const complex_of<R>& z, bool is_adjoint, location where) {
  const sym_int attributes[] = {is_adjoint};
  return dyn::view_as_complex(
      apply_op<tensor<R>>(transform_info<op::fft_c2c, R>, {tensor_operand(re(z)), tensor_operand(im(z))},
                          attributes, where),
      where);
}

template <class R>
complex_of<R> real_to_complex(const tensor<R>& x, bool is_adjoint, location where) {
  const sym_int attributes[] = {is_adjoint};
  return dyn::view_as_complex(
      apply_op<tensor<R>>(transform_info<op::fft_r2c, R>, {tensor_operand(x)}, attributes, where), where);
}

template <class R>
tensor<R> complex_to_real(const complex_of<R>& z, sym_int length, bool is_adjoint, location where) {
  const sym_int attributes[] = {is_adjoint, length};
  return apply_op<tensor<R>>(transform_info<op::fft_c2r, R>, {tensor_operand(re(z)), tensor_operand(im(z))},
                             attributes, where);
}

template <class Op>
concept transform_op = one_of<Op, op::fft_c2c, op::fft_r2c, op::fft_c2r>;

}  // namespace fourier

template <fourier::transform_op Op, class T>
inline constexpr overload_set overloads<Op, T> = {fourier::transform_info<Op, T>};

template <fourier::transform_op Op>
struct derivative<Op> {
  static constexpr unsigned linear_in =
      reads_operand(0) | (std::same_as<Op, op::fft_r2c> ? 0 : reads_operand(1));

  template <class T>
  static void backward(backward_step& step) {
    const bool other = !Op::attributes::of(step.attributes).adjoint();
    const tensor<T> g = step.grad<T>();
    const auto give_parts = [&](const complex_of<T>& gradient) {
      if (step.wants(0)) step.give(0, re(gradient));
      if (step.wants(1)) step.give(1, im(gradient));
    };
    if constexpr (std::same_as<Op, op::fft_c2c>)
      give_parts(fourier::complex_to_complex(dyn::view_as_complex(g), other, {}));
    else if constexpr (std::same_as<Op, op::fft_c2r>)
      give_parts(fourier::real_to_complex(g, other, {}));
    else
      step.give(0, fourier::complex_to_real(dyn::view_as_complex(g), step.sizes(0).back(), other, {}));
  }
};

}  // namespace detail
}  // namespace dyn
