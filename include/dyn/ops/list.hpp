// The list of all ops. The rule map and everything else that enumerates ops is derived from it.
#pragma once

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/type.hpp>
#include <dyn/ops/arithmetic.hpp>
#include <dyn/ops/compare.hpp>
#include <dyn/ops/factories.hpp>
#include <dyn/ops/indexing.hpp>
#include <dyn/ops/math.hpp>
#include <dyn/ops/matmul.hpp>
#include <dyn/ops/normalise.hpp>
#include <dyn/ops/random.hpp>
#include <dyn/ops/reduce.hpp>
#include <dyn/ops/views.hpp>

namespace dyn::detail {

template <class... Types>
inline constexpr auto type_list = boost::hana::make_basic_tuple(boost::hana::basic_type<Types>{}...);

// clang-format off
inline constexpr auto all_ops = type_list<
    op::add, op::sub, op::mul, op::div, op::neg,
    op::eq, op::ne, op::lt, op::le, op::gt, op::ge, op::logical_and, op::logical_or, op::logical_not,
    op::where, op::minimum, op::maximum, op::clamp,
    op::abs, op::sqrt, op::rsqrt, op::exp, op::log, op::sin, op::cos, op::tanh, op::erf, op::pow, op::floor,
    op::sigmoid, op::relu, op::gelu, op::cast,
    op::sum, op::mean, op::amax, op::amin, op::all, op::any, op::var, op::softmax, op::layer_norm,
    op::reshape, op::transpose, op::permute, op::flip, op::expand, op::squeeze, op::unsqueeze,
    op::index, op::set, op::cat,
    op::matmul,
    op::zeros, op::ones, op::full, op::arange, op::rand, op::randn>;
// clang-format on

}  // namespace dyn::detail
