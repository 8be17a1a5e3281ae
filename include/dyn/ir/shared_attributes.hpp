// The attributes of the ops that the planner or several targets read. Other ops keep theirs to themselves.
#pragma once

#include <dyn/ir/attributes.hpp>

namespace dyn::detail {

/// Of an op that is given its result's shape: one `size` for each dimension.
DYN_ATTRIBUTES(size_attributes, (attr::size, size));

DYN_ATTRIBUTES(reduction_attributes, (attr::axes, dims), (attr::flag, keepdim));

DYN_ATTRIBUTES(concat_attributes, (attr::between<std::size_t, 0, max_elements>, dim));

/// Of a gather or a scatter. `size` is that of the indexed axis, which the range check needs because it sees
/// only the indices.
DYN_ATTRIBUTES(indexing_attributes, (attr::size, size), (attr::dim, dim));

/// Of `roll`: both fields, once for each shift.
DYN_ATTRIBUTES(roll_attributes, (attr::signed_size, shifts), (attr::axis_or_flat, dims));

enum class pad_mode : std::uint8_t { constant, reflect, replicate, circular };
/// Of `pad`: all three fields, once for each padded axis, from the last one backwards.
DYN_ATTRIBUTES(pad_attributes, (attr::choice<pad_mode::circular>, mode), (attr::signed_size, before),
               (attr::signed_size, after));

/// Of a cumulative op. `cumsum` and `cumprod` have only `dim`.
DYN_ATTRIBUTES(scan_attributes, (attr::dim, dim), (attr::flag, reverse));

/// Of `sort`. The attributes of `topk` start with the same two fields.
DYN_ATTRIBUTES(sort_attributes, (attr::dim, dim), (attr::flag, descending));

DYN_ATTRIBUTES(sampling_attributes, (attr::size, num_samples), (attr::flag, replacement));

/// `left` solves `a x = b`, and otherwise `x a = b`. With `vector`, `b` holds vectors and not matrices.
DYN_ATTRIBUTES(solve_attributes, (attr::flag, left), (attr::flag, vector));

DYN_ATTRIBUTES(triangle_attributes, (attr::flag, upper));

}  // namespace dyn::detail
