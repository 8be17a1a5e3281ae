// The ops that work on each element alone.
#pragma once

#include <dyn/ops/pointwise/arithmetic.hpp>
#include <dyn/ops/pointwise/compare.hpp>
#include <dyn/ops/pointwise/math.hpp>

namespace dyn::detail {

inline constexpr auto pointwise_ops =
    type_list<op::add, op::sub, op::mul, op::div, op::neg, op::eq, op::ne, op::lt, op::le, op::gt, op::ge,
              op::logical_and, op::logical_or, op::logical_not, op::where, op::minimum, op::maximum,
              op::clamp, op::abs, op::sqrt, op::rsqrt, op::exp, op::log, op::sin, op::cos, op::tanh, op::erf,
              op::pow, op::floor, op::sigmoid, op::relu, op::gelu, op::cast>;

}  // namespace dyn::detail
