// The ops that work on each element alone.
#pragma once

#include <dyn/ops/pointwise/activation.hpp>
#include <dyn/ops/pointwise/arithmetic.hpp>
#include <dyn/ops/pointwise/bitwise.hpp>
#include <dyn/ops/pointwise/compare.hpp>
#include <dyn/ops/pointwise/division.hpp>
#include <dyn/ops/pointwise/math.hpp>
#include <dyn/ops/pointwise/rounding.hpp>
#include <dyn/ops/pointwise/special.hpp>
#include <dyn/ops/pointwise/trig.hpp>

namespace dyn::detail {

inline constexpr auto pointwise_ops =
    type_list<op::add, op::sub, op::mul, op::div, op::neg, op::square, op::reciprocal, op::lerp,
              op::floor_divide, op::remainder, op::fmod, op::eq, op::ne, op::lt, op::le, op::gt, op::ge,
              op::logical_and, op::logical_or, op::logical_xor, op::logical_not, op::where, op::masked_fill,
              op::minimum, op::maximum, op::clamp, op::bitwise_and, op::bitwise_or, op::bitwise_xor,
              op::bitwise_not, op::bitwise_left_shift, op::bitwise_right_shift, op::abs, op::sign,
              op::copysign, op::floor, op::ceil, op::trunc, op::round, op::isnan, op::isinf, op::isfinite,
              op::nan_to_num, op::sqrt, op::rsqrt, op::pow, op::exp, op::exp2, op::expm1, op::log, op::log2,
              op::log10, op::log1p, op::logaddexp, op::sin, op::cos, op::tan, op::asin, op::acos, op::atan,
              op::atan2, op::hypot, op::sinh, op::cosh, op::tanh, op::asinh, op::acosh, op::atanh, op::erf,
              op::erfc, op::erfinv, op::lgamma, op::digamma, op::trigamma, op::relu, op::leaky_relu, op::elu,
              op::hardtanh, op::hardswish, op::sigmoid, op::logsigmoid, op::softplus, op::mish, op::silu,
              op::silu_backward, op::gelu, op::gelu_backward, op::gelu_tanh_backward, op::cast>;

}  // namespace dyn::detail
