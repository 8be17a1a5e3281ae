// The ops that make, rearrange, cut and join tensors.
#pragma once

#include <dyn/ops/shape/axes.hpp>
#include <dyn/ops/shape/diagonals.hpp>
#include <dyn/ops/shape/factories.hpp>
#include <dyn/ops/shape/joins.hpp>
#include <dyn/ops/shape/pad.hpp>
#include <dyn/ops/shape/parts.hpp>
#include <dyn/ops/shape/patterns.hpp>
#include <dyn/ops/shape/repeats.hpp>
#include <dyn/ops/shape/splits.hpp>
#include <dyn/ops/shape/views.hpp>

namespace dyn::detail {

inline constexpr auto shape_ops =
    type_list<op::reshape, op::flatten, op::unflatten, op::transpose, op::permute, op::movedim, op::flip,
              op::expand, op::squeeze, op::unsqueeze, op::index, op::narrow, op::select, op::split, op::chunk,
              op::unbind, op::set, op::cat, op::stack, op::tile, op::repeat_interleave, op::roll, op::pad,
              op::diagonal, op::diagonal_scatter, op::diag_embed, op::tril, op::triu, op::zeros, op::ones,
              op::full, op::arange, op::linspace, op::eye, op::one_hot>;

}  // namespace dyn::detail
