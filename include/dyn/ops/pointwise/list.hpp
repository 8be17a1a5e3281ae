// The ops that work on each element alone.
#pragma once

#include <dyn/ops/pointwise/activation.hpp>
#include <dyn/ops/pointwise/arithmetic.hpp>
#include <dyn/ops/pointwise/compare.hpp>
#include <dyn/ops/pointwise/division.hpp>
#include <dyn/ops/pointwise/math.hpp>
#include <dyn/ops/pointwise/rounding.hpp>

namespace dyn::detail {

inline constexpr auto pointwise_ops =
    type_list<op::add, op::sub, op::mul, op::div, op::neg, op::eq, op::ne, op::lt, op::le, op::gt, op::ge,
              op::logical_and, op::logical_or, op::logical_not, op::where, op::minimum, op::maximum,
              op::clamp, op::abs, op::sqrt, op::rsqrt, op::exp, op::log, op::sin, op::cos, op::tanh, op::erf,
              op::pow, op::floor, op::sigmoid, op::relu, op::gelu, op::cast, op::square, op::reciprocal,
              op::floor_divide, op::remainder, op::fmod, op::logical_xor, op::masked_fill, op::expm1,
              op::log1p, op::sign, op::ceil, op::trunc, op::isnan, op::isinf, op::isfinite, op::logsigmoid,
              op::softplus, op::gelu_backward, op::gelu_tanh_backward>;

}  // namespace dyn::detail
