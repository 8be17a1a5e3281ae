// The element type of a result, from the C++ types of the operands alone.
#pragma once

#include <algorithm>
#include <dyn/tensor/tensor.hpp>
#include <span>

namespace dyn::detail {

struct operand_type {
  dtype type;
  bool is_scalar;
};

template <class X>
constexpr operand_type type_of_operand() {
  if constexpr (tensor_like<X>)
    return {dtype_of<element_of<X>>, false};
  else if constexpr (std::same_as<X, bool> || (floating<X> && element<X>))
    return {dtype_of<X>, true};
  else
    return {std::floating_point<X> ? dtype::float64 : dtype::int64, true};
}

/// The type that operands promote to. The tensors decide, unless a scalar is of a higher category: bool, then
/// integer, then floating. `skipped` has a bit for each operand to leave out.
constexpr dtype common_type(std::initializer_list<operand_type> operands, unsigned skipped = 0) {
  dtype of[2] = {dtype::boolean, dtype::boolean};  // the tensors, the scalars
  for (const operand_type& operand : operands) {
    dtype& so_far = of[operand.is_scalar ? 1 : 0];
    if ((skipped & 1) == 0) so_far = promote(so_far, operand.type);
    skipped >>= 1;
  }
  return facts_about(of[1]).category > facts_about(of[0]).category ? of[1] : of[0];
}

template <class T>
using float_if_integral = std::conditional_t<floating<T>, T, float>;

/// The type that sums of `T` are kept in.
template <class T>
using widened = std::conditional_t<narrow_float<T>, float, T>;

/// The type whose kernels serve `T` in products, reductions and sums by index, which are slow to compile.
template <class T>
using kernel_type = std::conditional_t<rare_integer<T>, std::int32_t, T>;

}  // namespace dyn::detail
